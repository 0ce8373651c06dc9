//! The lines of a file that a run could reach.

use crate::diagnostic::Problems;
use crate::limits;
use crate::source::{FileId, Source};
use crate::syntax::ast::{Statement, StatementKind};
use crate::syntax::parse;
use crate::vocabulary;

/// The lines of a step that describe it, and so are never run.
const NOT_RUN: [&str; 10] =
    ["after", "timeout", "retry", "lock", "deadman", "temporary", "always", "require_all", "summary", "rollback"];

/// A place in a text, whichever path the text was read from. It means nothing to another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mark(pub(crate) u64, pub(crate) u32);

/// A line of a step or action, or a rollback block.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Runnable {
    /// Counted from 1.
    pub line: usize,
    pub is_rollback_block: bool,
    /// It has run if one of these has.
    pub marks: Vec<Mark>,
}

/// What does not parse is left out.
pub fn runnable_lines(text: &str) -> Vec<Runnable> {
    let (source, mut found) = (Source::new("", text, false), Vec::new());
    limits::with_deep_stack(|| {
        let file = parse(FileId::default(), &source.text, &mut Problems::default());
        file.statements.iter().for_each(|statement| collect(&source, statement, false, &mut found));
    });
    found
}

fn collect(source: &Source, statement: &Statement, in_step: bool, found: &mut Vec<Runnable>) {
    let mark = |statement: &Statement| Mark(source.digest, statement.span.start);
    let (line, is_rollback_block) =
        (source.line_of(statement.span.start as usize) + 1, matches!(statement.kind, StatementKind::Rollback(_)));
    let marks: Vec<_> = match &statement.kind {
        StatementKind::Test { .. } => return,
        StatementKind::Rollback(lines) => {
            let actions = actions_in(statement);
            if actions.is_empty() { lines.iter().map(mark).collect() } else { actions.into_iter().map(mark).collect() }
        }
        StatementKind::Line(line) if NOT_RUN.contains(&line.verb.text.as_str()) => Vec::new(),
        _ => in_step.then(|| mark(statement)).into_iter().collect(),
    };
    found.extend((!marks.is_empty()).then_some(Runnable { line, is_rollback_block, marks }));
    let in_step = in_step || matches!(statement.kind, StatementKind::Step { .. } | StatementKind::Action(_));
    statement.children().for_each(|child| collect(source, child, in_step, found));
}

/// The lines that can change something, however deep in `if` and `for`. A block whose `if` was false has undone nothing.
fn actions_in(statement: &Statement) -> Vec<&Statement> {
    match &statement.kind {
        StatementKind::Line(line) if vocabulary::statement(&line.verb.text).is_none() => vec![statement],
        _ => statement.children().flat_map(actions_in).collect(),
    }
}
