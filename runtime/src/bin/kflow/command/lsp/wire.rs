//! The language's answers as the protocol's JSON.

use kflow::lang::editor::{Completion, Hover, Position, Range, Sort, Symbol};
use kflow::lang::{Diagnostic, Severity};
use serde_json::{Value, json};

/// The protocol's `CompletionItemKind` and `SymbolKind`.
fn kinds(sort: Sort) -> (u8, u8) {
    match sort {
        Sort::Keyword => (14, 20),
        Sort::Action | Sort::Step => (2, 6),
        Sort::Option => (10, 7),
        Sort::Variable => (6, 13),
        Sort::Host => (22, 19),
        Sort::Function => (3, 12),
        Sort::Task => (7, 5),
        Sort::Module => (9, 2),
        Sort::Stage => (9, 3),
        Sort::Value => (12, 14),
    }
}

pub fn diagnostic(range: Range, found: &Diagnostic, path: &str) -> Value {
    let is_here = found.location.as_ref().is_some_and(|location| location.file == path);
    let mut lines = vec![if is_here { found.message.clone() } else { found.headline() }];
    lines.extend(found.related.iter().map(|(what, place)| format!("{what} {}:{}", place.file, place.line)));
    lines.extend(found.hint.iter().map(|hint| format!("hint: {hint}")));
    let severity = if found.severity == Severity::Error { 1 } else { 2 };
    json!({ "range": range, "severity": severity, "source": "kflow", "message": lines.join("\n") })
}

pub fn completion(found: &Completion) -> Value {
    json!({ "label": found.label, "kind": kinds(found.sort).0, "detail": found.detail, "documentation": found.doc })
}

pub fn hover(found: &Hover) -> Value {
    // Four backticks, since the usage may hold a script's three.
    let text = format!("````kflow\n{}\n````\n\n{}", found.usage, found.doc);
    json!({ "range": found.range, "contents": { "kind": "markdown", "value": text.trim_end() } })
}

pub fn symbol(found: &Symbol) -> Value {
    json!({
        "name": found.name,
        "kind": kinds(found.sort).1,
        "range": found.range,
        "selectionRange": found.name_range,
        "children": found.children.iter().map(symbol).collect::<Value>(),
    })
}

/// Replaces only the lines that differ, so that the editor keeps its cursor, marks and folds.
pub fn edits(before: &str, after: &str) -> Value {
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
        let range = Range { start: start_of(change.old_range().start), end: start_of(change.old_range().end) };
        json!({ "range": range, "newText": new[change.new_range()].concat() })
    };
    changes.map(edit).collect()
}
