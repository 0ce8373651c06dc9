//! Questions about a step's text that are asked before it runs.

use kflow_lang::{ActionCall, Expr, Kind, Statement, every_line};

pub(super) fn actions(statements: &[Statement]) -> impl Iterator<Item = &ActionCall> {
    every_line(statements).into_iter().filter_map(|statement| match &statement.kind {
        Kind::Action(call) => Some(call),
        _ => None,
    })
}

/// The expressions of the statement itself that can bind a value or steer the step.
pub(super) fn expressions(statement: &Statement) -> Vec<&Expr> {
    match &statement.kind {
        Kind::Via(expr) | Kind::When(expr) | Kind::Unless(expr) | Kind::Irreversible(expr) | Kind::Confirm(expr) => {
            vec![expr]
        }
        Kind::Let { value, .. } | Kind::Output { value, .. } => vec![value],
        Kind::Require { condition, .. } | Kind::If { condition, .. } => vec![condition],
        Kind::For { list, .. } => vec![list],
        Kind::Action(call) => call.arguments.iter().map(|(_, expr)| expr).collect(),
        Kind::Check(check) => vec![&check.condition],
        Kind::Report { text, fields, .. } => [text].into_iter().chain(fields).collect(),
        Kind::Rollback(_) | Kind::RollbackNone => Vec::new(),
    }
}

/// The first run of rollback blocks among `statements`.
pub(super) fn next_blocks(statements: &[Statement]) -> Vec<usize> {
    let block = |statement: &Statement| match statement.kind {
        Kind::Rollback(index) => Some(index),
        _ => None,
    };
    statements.iter().map(block).skip_while(Option::is_none).map_while(|index| index).collect()
}

/// In a step that writes each rollback block after its command, the commands that have one.
pub(super) fn commands_with_own_block(statements: &[Statement]) -> Vec<&Statement> {
    let is_block = |line: &Statement| matches!(line.kind, Kind::Rollback(_));
    let mut lines = every_line(statements);
    lines.retain(|line| is_block(line) || matches!(&line.kind, Kind::Action(call) if call.verb == "run"));
    if lines.first().is_some_and(|line| is_block(line)) {
        return Vec::new();
    }
    lines.windows(2).filter(|pair| !is_block(pair[0]) && is_block(pair[1])).map(|pair| pair[0]).collect()
}
