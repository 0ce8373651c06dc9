//! `kflow lsp`: the language server, on stdin and stdout. The answers come from [`kflow::lang::editor`].

mod files;
mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;

use kflow::lang::editor::{Document, Position};
use kflow::lang::{Language, format};
use kflow::transport::SshOptions;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use serde_json::{Value, json};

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
    let capabilities = json!({
        "textDocumentSync": { "openClose": true, "change": 1, "save": true },
        "completionProvider": { "triggerCharacters": [".", "/"] },
        "hoverProvider": true,
        "definitionProvider": true,
        "documentSymbolProvider": true,
        "documentFormattingProvider": true,
    });
    connection.initialize(capabilities).map_err(Refusal::new)?;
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
                Message::Notification(notification) => self.note(&notification),
                Message::Response(_) => {}
            }
            // While keystrokes are queued, only the last text is worth checking.
            waiting = connection.receiver.try_recv().ok();
            if waiting.is_none() {
                for uri in std::mem::take(&mut self.stale) {
                    send(self.diagnostics(&uri).into())?;
                }
            }
        }
        Ok(())
    }

    fn document(&self, uri: &str) -> Document {
        Document { language: self.language.clone(), path: files::path_of(uri), loader: self.open.clone() }
    }

    fn note(&mut self, Notification { method, params }: &Notification) {
        let Some(uri) = params["textDocument"]["uri"].as_str() else { return };
        let text = match method.as_str() {
            "textDocument/didOpen" => params["textDocument"]["text"].as_str(),
            "textDocument/didChange" => {
                params["contentChanges"].as_array().and_then(|changes| changes.last()?["text"].as_str())
            }
            "textDocument/didClose" => None,
            // Any open file may use the one that was saved.
            "textDocument/didSave" => return self.stale.extend(self.open.uris()),
            _ => return,
        };
        Arc::make_mut(&mut self.open).set(uri, text);
        self.stale.insert(uri.into());
    }

    fn diagnostics(&self, uri: &str) -> Notification {
        let document = self.document(uri);
        let found = if self.open.text(uri).is_some() { document.diagnostics() } else { Vec::new() };
        let diagnostics: Vec<_> =
            found.iter().map(|(range, found)| wire::diagnostic(*range, found, &document.path)).collect();
        Notification::new("textDocument/publishDiagnostics".into(), json!({ "uri": uri, "diagnostics": diagnostics }))
    }

    fn answer(&self, Request { id, method, params }: Request) -> Response {
        match self.result(&method, &params) {
            Ok(result) => Response::new_ok(id, result),
            Err((code, message)) => Response::new_err(id, code as i32, message),
        }
    }

    fn result(&self, method: &str, params: &Value) -> Result<Value, (ErrorCode, String)> {
        let invalid = |what: &str| (ErrorCode::InvalidParams, format!("{method} needs {what}"));
        let uri = || params["textDocument"]["uri"].as_str().ok_or_else(|| invalid("a document"));
        let at = || serde_json::from_value::<Position>(params["position"].clone()).map_err(|_| invalid("a position"));
        let document = || uri().map(|uri| self.document(uri));
        Ok(match method {
            "textDocument/completion" => document()?.completions(at()?).iter().map(wire::completion).collect(),
            "textDocument/hover" => document()?.hover(at()?).as_ref().map(wire::hover).into(),
            "textDocument/documentSymbol" => document()?.outline().iter().map(wire::symbol).collect(),
            "textDocument/definition" => {
                let Some(found) = document()?.definition(at()?) else { return Ok(Value::Null) };
                let failed =
                    |error| (ErrorCode::RequestFailed, format!("can't save a copy of {}: {error}", found.path));
                json!({ "uri": self.open.uri_of(&self.language, &found.path).map_err(failed)?, "range": found.range })
            }
            "textDocument/formatting" => {
                let text = self.open.text(uri()?).ok_or_else(|| invalid("an open document"))?;
                // Text that doesn't parse already has its diagnostics.
                format("", text).ok().map(|formatted| wire::edits(text, &formatted)).into()
            }
            _ => return Err((ErrorCode::MethodNotFound, format!("kflow does not serve {method}"))),
        })
    }
}
