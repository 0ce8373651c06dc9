//! What the real undo of a step and its preview have in common: its blocks, its restarts, and what stays.

use kflow_lang::lower::{Line, Routine};
use std::sync::Arc;

use super::lanes::Lanes;
use crate::exec::step::run::{Scope, StepRun};
use crate::failure::Failure;
use crate::journal::node::{Cover, Entry, NodeState, UNDO_PREFIX};
use crate::journal::record::{Undo, UndoChange};
use crate::journal::status::LineStatus;
use crate::secret::Sealed;

pub(super) fn key_prefix(entry: &Entry) -> String {
    format!("{UNDO_PREFIX}{}/", entry.record)
}

/// Waits for the later changes of other steps to the same thing, and lets them have the job slot.
pub(super) async fn await_turn(step: &mut StepRun, lanes: &Lanes, entry: &Entry, since: u64) -> Result<(), Failure> {
    if lanes.is_clear(entry, since) {
        return Ok(());
    }
    step.slot.idle(lanes.turn(entry, since, step.eval.context.stopping().clone())).await
}

/// Makes the step ready to read an entry's rollback block, and gives its lines.
pub(super) fn enter_block<'a>(
    step: &mut StepRun,
    routine: &'a Arc<Routine>,
    entry: &Entry,
) -> Result<&'a [Line], Failure> {
    let Undo::Block { host, locals, .. } = &entry.undo else { return Ok(&[]) };
    let (routine, line) = step.memory.find(routine, &entry.key).ok_or_else(|| entry.lost_block())?;
    let block = line.as_block().ok_or_else(|| entry.lost_block())?;
    step.eval.context.trace(line.span);
    step.memory.enter(key_prefix(entry));
    step.scope = Scope { reads_changed: false, ..Scope::new(&step.eval, routine) };
    step.eval.frame.locals = step.open_locals(locals);
    step.secrecy.hidden_locals =
        locals.iter().filter(|(_, value)| value.is_hidden()).map(|(name, _)| name.clone()).collect();
    (step.eval.target, step.eval.frame.changed) = (host.clone(), true);
    Ok(&block.lines)
}

/// The restarts and reloads to repeat once the stack has unwound, each once.
pub(super) fn restarts(node: &NodeState) -> Vec<(&Entry, &UndoChange, &Sealed)> {
    let mut found: Vec<(_, &UndoChange, _)> = Vec::new();
    for entry in node.undoable() {
        if let Undo::Change(change) = &entry.undo
            && let Some(op) = &change.afterwards
            && !found.iter().any(|(_, other, known)| other.host == change.host && *known == op)
        {
            found.push((entry, change, op));
        }
    }
    found
}

/// What stays when the whole stack has unwound, and notes on what may.
pub(super) fn remainder(step: &StepRun, node: &NodeState) -> (Vec<String>, Vec<String>) {
    if let Some(barrier) = node.barrier().filter(|_| node.changed()) {
        return (vec![barrier.undo.describe()], Vec::new());
    }
    let (routine, mut left, mut notes) = (&step.body.routine, Vec::new(), Vec::new());
    for (key, line, cover) in node.commands().into_iter().filter(|(.., cover)| *cover < Cover::Needless) {
        let written = step.memory.find(routine, key).and_then(|(routine, line)| Some((routine, line.as_act()?)));
        let blocks = written.map_or(&[][..], |(_, act)| &act.undone_by);
        let summary = &line.attempt.summary;
        let why = match &line.status {
            _ if !routine.declares_undo => "the step declares no rollback",
            LineStatus::Applied(_) if cover == Cover::Perhaps => {
                "the step ended before its rollback block, and the one above it may be for another command"
            }
            LineStatus::Applied(_) if node.finished.as_ref().is_some_and(|end| end.report.failure.is_none()) => {
                "no rollback block that the step reached is for it"
            }
            LineStatus::Applied(_) => "the step ended before its rollback block",
            LineStatus::Lost | LineStatus::Sent => "nobody saw it end, so the rollback block after it was not used",
            _ if line.may_have_ended_before => "an earlier try may have run to its end, and no rollback block was used",
            _ if blocks.is_empty() => "it failed, and no rollback block is for it",
            LineStatus::Failed(_) | LineStatus::NeverRan => {
                let is_real = |line: &&Line| line.as_block().is_some_and(|block| block.index.is_some());
                let real_blocks = written.into_iter().flat_map(|(routine, _)| routine.all_lines()).filter(is_real);
                if real_blocks.into_iter().any(|block| blocks.iter().any(|(id, _)| *id == block.id)) {
                    notes.push(format!(
                        "{summary} failed, so the rollback block after it was not used; any part that it did stays"
                    ));
                }
                continue;
            }
        };
        left.push(format!("{summary}: {why}"));
    }
    (left, notes)
}
