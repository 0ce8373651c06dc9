//! Undoes one step: its stack last first, then its restarts, then the checks that held before it.

use kflow_lang::lower::Relation;

use super::lanes::Lanes;
use super::left::{await_turn, enter_block, key_prefix, remainder, restarts};
use crate::action::{Change, Op};
use crate::event::{Event, UndoReport};
use crate::exec::step::apply::Apply;
use crate::exec::step::attempt::{Ticket, attempt};
use crate::exec::step::catch_up::catch_up;
use crate::exec::step::run::{StepRun, Stop};
use crate::exec::step::settle::{Way, judge_lost, settled_line};
use crate::exec::step::{deadman, health, interpret, restart};
use crate::failure::{Failure, FailureKind};
use crate::journal::node::Entry;
use crate::journal::record::{Link, Nature, Period, Record, Undo, Unwinding};
use crate::journal::status::LineStatus;
use crate::secret::Sealed;

const MOST_SENDS: u32 = 10;

/// Unwinds the step and reports it. True if what it depends on may be undone as well.
pub(in crate::exec) async fn undo(step: &mut StepRun, lanes: &Lanes, expires: bool) -> (bool, UndoReport) {
    let context = step.context();
    context.emit(Event::UndoStarted { id: step.id(), host: step.host.clone() });
    let mut report = UndoReport { id: step.id(), host: step.host.clone(), temporary: expires, ..UndoReport::default() };
    let start = jiff::Timestamp::now();
    let ended = unwind(step, lanes, &mut report).await;
    let node = step.node();
    let how = match ended {
        Err(failure) => {
            report.failure = Some(step.secrecy.withhold_output(failure));
            report
                .left
                .extend(node.stack.iter().rev().filter(|entry| !entry.popped).map(|entry| entry.undo.describe()));
            Unwinding::Stuck
        }
        Ok(()) => {
            let (left, notes) = remainder(step, &node);
            report.left = left;
            report.notes.extend(notes);
            match (report.left.is_empty(), expires) {
                (false, _) => Unwinding::Partial,
                (true, true) => Unwinding::Expired,
                (true, false) => Unwinding::Whole,
            }
        }
    };
    context.secrets.clean_undo(&mut report);
    let time = Some(Period::since(start));
    context.journal.record(Record::Unwound { node: step.id(), how, report: Some(Box::new(report.clone())), time });
    for finding in std::mem::take(&mut step.product.findings) {
        context.emit(Event::Finding(finding.clone()));
        context.tally().findings.push(finding);
    }
    context.emit(Event::UndoFinished(report.clone()));
    (how != Unwinding::Stuck && !(node.barrier().is_some() && node.changed()), report)
}

async fn unwind(step: &mut StepRun, lanes: &Lanes, report: &mut UndoReport) -> Result<(), Failure> {
    yield_to_later_changes(step, lanes).await?;
    step.read_settings().await?;
    let _held = step.take_locks().await?;
    if deadman::disarm(step).await? {
        adopt_hosts_undo(step);
        report.undone.push("the host undid the step by itself".into());
        return restart::clear(step).await;
    }
    let unsettled = step.node();
    for (key, sent) in unsettled.lines.iter().filter(|(_, line)| line.is_open() && !line.attempt.backward) {
        // A change that never ran has nothing to undo, so nothing may wait for it.
        if settled_line(step, key, Way::Back).await?.is_some_and(|line| matches!(line.status, LineStatus::NeverRan)) {
            unsettled.stack.iter().filter(|entry| entry.record == sent.record).for_each(|entry| lanes.leave(entry));
        }
    }
    catch_up(step).await?;
    let node = step.node();
    if !node.changed() {
        return Ok(());
    }
    for entry in node.undoable().iter().rev().filter(|entry| !entry.popped) {
        match &entry.undo {
            Undo::Change(change) => {
                await_turn(step, lanes, entry, entry.record).await?;
                if let Some(op) = &change.op {
                    report.undone.push(undo_op(step, key_prefix(entry) + "op", &change.host, op).await?);
                }
                if let Some(leftover) = &change.leftover {
                    step.eval.context.warn(&step.eval.id, leftover);
                    report.notes.push(leftover.clone());
                }
                lanes.leave(entry);
            }
            _ => report.undone.extend(undo_block(step, entry).await?),
        }
        step.eval.context.journal.record(Record::Popped { node: step.id(), entry: entry.record });
    }
    for (entry, change, op) in restarts(&node) {
        report.undone.push(undo_op(step, key_prefix(entry) + "afterwards", &change.host, op).await?);
    }
    if node.barrier().is_none() {
        restart::clear(step).await?;
        health::await_return(step).await?;
    }
    Ok(())
}

/// A step that waited for its turn in a lane while it held its locks would keep out the very step that it waits for.
async fn yield_to_later_changes(step: &mut StepRun, lanes: &Lanes) -> Result<(), Failure> {
    let stack = if step.body.locks.is_empty() { Vec::new() } else { step.node().stack };
    let latest = stack.iter().map(|entry| entry.record).max().unwrap_or_default();
    for entry in stack.iter().filter(|entry| !entry.popped) {
        await_turn(step, lanes, entry, latest).await?;
    }
    Ok(())
}

/// The host has run the stack, and the blocks that follow each command. A command with neither stays.
fn adopt_hosts_undo(step: &StepRun) {
    let (node, journal) = (step.node(), &step.eval.context.journal);
    for (key, ..) in node.commands() {
        let act = step.memory.find(&step.body.routine, key).and_then(|(_, line)| line.as_act());
        if act.is_some_and(|act| act.undone_by.iter().any(|(_, relation)| *relation == Relation::After)) {
            journal.record(Record::Linked {
                node: step.id(),
                command: key.into(),
                link: Link { block: None, sure: true },
            });
        }
    }
    for entry in node.undoable().iter().filter(|entry| !entry.popped) {
        journal.record(Record::Popped { node: step.id(), entry: entry.record });
    }
}

async fn undo_op(step: &mut StepRun, key: String, host: &str, sealed: &Sealed) -> Result<String, Failure> {
    let op: Op = step.eval.context.secrets.open(sealed)?;
    let summary = step.eval.context.secrets.redacted(op.describe());
    if let Some(line) = settled_line(step, &key, Way::Back).await? {
        let is_lost_command = op.is_command() && matches!(line.status, LineStatus::Lost);
        if line.applied() || (is_lost_command && judge_lost(step, &key, &line, false).await?) {
            return Ok(summary);
        }
    }
    step.eval.target = host.into();
    let nature = if op.is_command() { Nature::Command } else { Nature::Converges };
    let (change, mut sends) = (Change::new(summary.clone(), op), 0);
    loop {
        let ticket = Ticket {
            key: &key,
            summary: summary.clone(),
            nature,
            way: Way::Back,
            last: true,
            bound: false,
            secret: false,
            lane: None,
            shows_diff: false,
            deadman: None,
        };
        sends += 1;
        match attempt(step, ticket, &change).await {
            Err(failure) if failure.kind == FailureKind::Stale && sends < MOST_SENDS => {}
            result => return result.map(|_| summary),
        }
    }
}

async fn undo_block(step: &mut StepRun, entry: &Entry) -> Result<Vec<String>, Failure> {
    let routine = step.body.routine.clone();
    let lines = enter_block(step, &routine, entry)?;
    let forgotten = matches!(&entry.undo, Undo::Block { locals, .. } if step.eval.frame.locals.len() < locals.len());
    match interpret::lines(step, &mut Apply::new(Way::Back), lines).await {
        Err(Stop::Failed(failure)) if forgotten => {
            Err(failure.with_hint("values that may hold secrets are deleted when a run ends"))
        }
        Err(Stop::Failed(failure)) => Err(failure),
        _ => Ok(step.product.changes.drain(..).map(|change| change.summary).collect()),
    }
}
