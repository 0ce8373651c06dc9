//! The language's answers in the protocol's types.

use gen_lsp_types as lsp;
use gen_lsp_types::{CompletionItemKind as Item, SymbolKind};
use kflow::lang::editor::{Completion, Hover, Position, Range, Sort, Symbol};
use kflow::lang::{Diagnostic, Severity};

fn kinds(sort: Sort) -> (Item, SymbolKind) {
    match sort {
        Sort::Keyword => (Item::Keyword, SymbolKind::Key),
        Sort::Action | Sort::Step => (Item::Method, SymbolKind::Method),
        Sort::Option => (Item::Property, SymbolKind::Property),
        Sort::Variable => (Item::Variable, SymbolKind::Variable),
        Sort::Host => (Item::Struct, SymbolKind::Object),
        Sort::Function => (Item::Function, SymbolKind::Function),
        Sort::Task => (Item::Class, SymbolKind::Class),
        Sort::Module => (Item::Module, SymbolKind::Module),
        Sort::Stage => (Item::Module, SymbolKind::Namespace),
        Sort::Value => (Item::Value, SymbolKind::Constant),
    }
}

pub fn capabilities() -> lsp::ServerCapabilities {
    let sync = lsp::TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(lsp::TextDocumentSyncKind::Full),
        save: Some(true.into()),
        ..Default::default()
    };
    lsp::ServerCapabilities {
        text_document_sync: Some(sync.into()),
        completion_provider: Some(lsp::CompletionOptions {
            trigger_characters: Some(vec![".".into(), "/".into()]),
            ..Default::default()
        }),
        hover_provider: Some(true.into()),
        definition_provider: Some(true.into()),
        document_symbol_provider: Some(true.into()),
        document_formatting_provider: Some(true.into()),
        ..Default::default()
    }
}

pub fn position(at: lsp::Position) -> Position {
    Position { line: at.line as usize, character: at.character as usize }
}

pub fn range(Range { start, end }: Range) -> lsp::Range {
    // Files are far smaller than 4 GiB.
    let [start, end] = [start, end].map(|at| lsp::Position { line: at.line as u32, character: at.character as u32 });
    lsp::Range { start, end }
}

pub fn diagnostic(at: Range, found: &Diagnostic, path: &str) -> lsp::Diagnostic {
    let is_here = found.location.as_ref().is_some_and(|location| location.file == path);
    let mut lines = vec![if is_here { found.message.clone() } else { found.headline() }];
    lines.extend(found.related.iter().map(|(what, place)| format!("{what} {}:{}", place.file, place.line)));
    lines.extend(found.hint.iter().map(|hint| format!("hint: {hint}")));
    let severity = if found.severity == Severity::Error {
        lsp::DiagnosticSeverity::Error
    } else {
        lsp::DiagnosticSeverity::Warning
    };
    lsp::Diagnostic {
        range: range(at),
        severity: Some(severity),
        source: Some("kflow".into()),
        message: lines.join("\n").into(),
        ..Default::default()
    }
}

pub fn completion(Completion { label, sort, detail, doc }: Completion) -> lsp::CompletionItem {
    lsp::CompletionItem {
        label,
        kind: Some(kinds(sort).0),
        detail: Some(detail),
        documentation: Some(doc.into()),
        ..Default::default()
    }
}

pub fn hover(found: Hover) -> lsp::Hover {
    // Four backticks, since the usage may hold a script's three.
    let value = format!("````kflow\n{}\n````\n\n{}", found.usage, found.doc).trim_end().into();
    lsp::Hover {
        range: Some(range(found.range)),
        contents: lsp::MarkupContent { kind: lsp::MarkupKind::Markdown, value }.into(),
    }
}

pub fn symbol(found: Symbol) -> lsp::DocumentSymbol {
    let (whole, name, children) =
        (range(found.range), range(found.name_range), found.children.into_iter().map(symbol).collect());
    lsp::DocumentSymbol::new(found.name, None, kinds(found.sort).1, None, None, whole, name, Some(children))
}

/// Replaces only the lines that differ, so that the editor keeps its cursor, marks and folds.
pub fn edits(before: &str, after: &str) -> Vec<lsp::TextEdit> {
    let diff = similar::TextDiff::from_lines(before, after);
    let (old, new): (Vec<_>, Vec<_>) = (diff.iter_old_slices().collect(), diff.iter_new_slices().collect());
    let start_of = |line: usize| match old.last() {
        Some(last) if line == old.len() && !last.ends_with(['\n', '\r']) => {
            Position { line: line - 1, character: last.encode_utf16().count() }
        }
        _ => Position { line, character: 0 },
    };
    let changes = diff.ops().iter().filter(|change| change.tag() != similar::DiffTag::Equal);
    let edit = |change: &similar::DiffOp| {
        let old = Range { start: start_of(change.old_range().start), end: start_of(change.old_range().end) };
        lsp::TextEdit { range: range(old), new_text: new[change.new_range()].concat() }
    };
    changes.map(edit).collect()
}
