//! `kflow lsp`: the language server, on stdin and stdout. The answers come from [`kflow::lang::editor`].

mod files;
mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;

use gen_lsp_types::TextDocumentContentChangeEvent::TextDocumentContentChangeWholeDocument;
use gen_lsp_types::{self as lsp, Uri};
use kflow::lang::editor::Document;
use kflow::lang::{Language, format};
use kflow::transport::SshOptions;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use serde::Deserialize;
use serde_json::{Value, from_value, json};

use crate::context::Context;
use crate::refusal::Refusal;
use files::OpenFiles;

struct Server {
    language: Arc<Language>,
    open: Arc<OpenFiles>,
    /// The URIs whose diagnostics are out of date.
    stale: BTreeSet<String>,
}

pub fn lsp(context: &Context) -> Result<u8, Refusal> {
    let (connection, threads) = Connection::stdio();
    connection.initialize(json!(wire::capabilities())).map_err(Refusal::new)?;
    let kflow = context.kflow(SshOptions::default());
    Server {
        language: kflow.language().clone(),
        open: Arc::new(OpenFiles::new(kflow.loader())),
        stale: BTreeSet::new(),
    }
    .serve(&connection)?;
    drop(connection);
    threads.join().map_err(Refusal::new)?;
    Ok(0)
}

impl Server {
    fn serve(&mut self, connection: &Connection) -> Result<(), Refusal> {
        let send = |message: Message| connection.sender.send(message).map_err(Refusal::new);
        let mut waiting = None;
        while let Some(message) = waiting.take().or_else(|| connection.receiver.recv().ok()) {
            match message {
                Message::Request(request) if connection.handle_shutdown(&request).map_err(Refusal::new)? => break,
                Message::Request(request) => send(self.answer(request).into())?,
                Message::Notification(notification) => _ = self.note(notification),
                Message::Response(_) => {}
            }
            // While keystrokes are queued, only the last text is worth checking.
            waiting = connection.receiver.try_recv().ok();
            if waiting.is_none() {
                for uri in std::mem::take(&mut self.stale) {
                    send(self.diagnostics(uri).into())?;
                }
            }
        }
        Ok(())
    }

    fn document(&self, uri: &str) -> Document {
        Document { language: self.language.clone(), path: files::path_of(uri), loader: self.open.clone() }
    }

    /// A notification has no answer, so one that can't be read is dropped.
    fn note(&mut self, Notification { method, params }: Notification) -> Option<()> {
        let (Uri(uri), text) = match method.as_str() {
            "textDocument/didOpen" => {
                let opened = from_value::<lsp::DidOpenTextDocumentParams>(params).ok()?.text_document;
                (opened.uri, Some(opened.text))
            }
            "textDocument/didChange" => {
                let mut changed: lsp::DidChangeTextDocumentParams = from_value(params).ok()?;
                let TextDocumentContentChangeWholeDocument(whole) = changed.content_changes.pop()? else { return None };
                (changed.text_document.text_document_identifier.uri, Some(whole.text))
            }
            "textDocument/didClose" => {
                (from_value::<lsp::DidCloseTextDocumentParams>(params).ok()?.text_document.uri, None)
            }
            "textDocument/didSave" => {
                // Any open file may use the one that was saved.
                self.stale.extend(self.open.uris());
                return None;
            }
            _ => return None,
        };
        Arc::make_mut(&mut self.open).set(&uri, text.as_deref());
        self.stale.insert(uri);
        Some(())
    }

    fn diagnostics(&self, uri: String) -> Notification {
        let document = self.document(&uri);
        let found = if self.open.text(&uri).is_some() { document.diagnostics() } else { Vec::new() };
        let diagnostics = found.iter().map(|(range, found)| wire::diagnostic(*range, found, &document.path)).collect();
        let params = lsp::PublishDiagnosticsParams { uri: Uri(uri), version: None, diagnostics };
        Notification::new("textDocument/publishDiagnostics".into(), params)
    }

    fn answer(&self, Request { id, method, params }: Request) -> Response {
        match self.result(&method, &params) {
            Ok(result) => Response::new_ok(id, result),
            Err((code, message)) => Response::new_err(id, code as i32, message),
        }
    }

    fn result(&self, method: &str, params: &Value) -> Result<Value, (ErrorCode, String)> {
        let invalid = |why: String| (ErrorCode::InvalidParams, format!("{method}: {why}"));
        let unreadable = |error: serde_json::Error| invalid(error.to_string());
        let place = || {
            let at = lsp::TextDocumentPositionParams::deserialize(params).map_err(unreadable)?;
            Ok((self.document(&at.text_document.uri.0), wire::position(at.position)))
        };
        let uri = || Ok(lsp::TextDocumentIdentifier::deserialize(&params["textDocument"]).map_err(unreadable)?.uri.0);
        Ok(match method {
            "textDocument/completion" => {
                let (document, at) = place()?;
                json!(document.completions(at).into_iter().map(wire::completion).collect::<Vec<_>>())
            }
            "textDocument/hover" => json!(place().map(|(document, at)| document.hover(at))?.map(wire::hover)),
            "textDocument/documentSymbol" => {
                json!(self.document(&uri()?).outline().into_iter().map(wire::symbol).collect::<Vec<_>>())
            }
            "textDocument/definition" => {
                let Some(found) = place().map(|(document, at)| document.definition(at))? else {
                    return Ok(Value::Null);
                };
                let failed =
                    |error| (ErrorCode::RequestFailed, format!("can't save a copy of {}: {error}", found.path));
                let uri = Uri(self.open.uri_of(&self.language, &found.path).map_err(failed)?);
                json!(lsp::Location { uri, range: wire::range(found.range) })
            }
            "textDocument/formatting" => {
                let text = self.open.text(&uri()?).ok_or_else(|| invalid("the document is not open".into()))?;
                // Text that doesn't parse already has its diagnostics.
                json!(format("", text).ok().map(|formatted| wire::edits(text, &formatted)))
            }
            _ => return Err((ErrorCode::MethodNotFound, format!("kflow does not serve {method}"))),
        })
    }
}
