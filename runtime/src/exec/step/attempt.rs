//! One change on one host: journal it, make it, and record how it ended.

use kflow_lang::CommandResult;
use kflow_lang::lower::LineId;

use super::deadman::{self, Deadman};
use super::restart;
use super::run::StepRun;
use super::settle::{self, Way};
use crate::action::{Change, Op};
use crate::event::Event;
use crate::exec::context::paused;
use crate::failure::{Failure, FailureKind};
use crate::host;
use crate::journal::record::{Attempt, End, Intent, Nature, Record, Undo, UndoChange};

/// What there is to know about a change, besides the change itself.
pub(in crate::exec) struct Ticket<'a> {
    pub key: &'a str,
    pub summary: String,
    pub nature: Nature,
    pub way: Way,
    /// No other change of the same line follows.
    pub last: bool,
    /// A `let` binds its result.
    pub bound: bool,
    pub secret: bool,
    pub lane: Option<String>,
    pub shows_diff: bool,
    /// With the line that makes the change.
    pub deadman: Option<(&'a mut Deadman, LineId)>,
}

impl<'a> Ticket<'a> {
    /// For the only change of a line that is no command, on the way forward.
    pub fn plain(key: &'a str, summary: String, shows_diff: bool) -> Self {
        let (nature, way) = (Nature::Converges, Way::Forward);
        Self {
            key,
            summary,
            nature,
            way,
            last: true,
            bound: false,
            secret: false,
            lane: None,
            shows_diff,
            deadman: None,
        }
    }
}

/// Makes a change on the step's current target. `Stale` means that it may safely be planned again.
pub(in crate::exec) async fn attempt(
    step: &mut StepRun,
    mut ticket: Ticket<'_>,
    change: &Change,
) -> Result<CommandResult, Failure> {
    let (context, key, host) = (step.context(), ticket.key, step.connect().await?);
    note_source(step, &change.apply)?;
    context.claim(&step.eval.target, &*host).await?;
    let login = host.login().await?;
    let attempt = intend(step, &ticket, change, &login.machine);

    let switch = ticket.deadman.as_ref().map(|(deadman, _)| deadman.note_switch(step));
    let ready = async {
        context.journal.commit().await?;
        match ticket.deadman.as_mut().zip(switch.as_ref()) {
            Some(((deadman, line), switch)) => Box::pin(deadman.arm(step, &*host, switch, *line)).await,
            None => Ok(()),
        }
    };
    if let Err(failure) = ready.await {
        settle::end(step, key, End::NeverRan);
        return Err(failure);
    }
    context.emit(Event::Applying { id: step.id(), summary: ticket.summary });
    let (id, shown, marker) = (step.id(), !step.secrecy.withholds, restart::marker(step));
    let output = |line: &str| {
        if shown {
            context.emit(Event::Output { id: id.clone(), line: line.into() });
        }
    };
    let request = host::Attempt {
        id: &attempt.id,
        timeout: step.settings.timeout,
        owes: attempt.marks_restart.then_some(&marker),
        secret: may_print_secret(step, change),
        deadman: switch.as_deref(),
        output: &output,
    };
    let answer = match switch {
        Some(_) => Box::pin(deadman::apply_watchfully(step, &*host, &request, &change.apply)).await,
        None => host.apply(&request, &change.apply).await,
    };
    let answer = match answer {
        Err(failure) if failure.kind == FailureKind::OutcomeUnknown => {
            Box::pin(settle::recover(step, key, &attempt, ticket.way)).await?
        }
        answer => answer,
    };
    if let (true, true, Ok(result)) = (ticket.secret, ticket.bound, &answer) {
        context.secrets.generate(result.stdout.trim());
    }
    if step.memory.line(key).is_some_and(|line| line.is_open()) {
        settle::end(step, key, settle::end_of(step, &attempt, &answer));
    }
    answer
}

/// Journals that the change is about to be made, with its undo.
pub(super) fn intend(step: &mut StepRun, ticket: &Ticket, change: &Change, machine: &str) -> Attempt {
    let forward = ticket.way == Way::Forward;
    let attempt = Attempt {
        id: step.eval.context.new_attempt_id(),
        host: step.eval.target.clone(),
        summary: ticket.summary.clone(),
        nature: ticket.nature,
        ok_codes: change.apply.ok_codes().to_vec(),
        last: ticket.last,
        backward: !forward,
        marks_restart: forward && step.restarts_due.get(&step.eval.target) == Some(&false),
        hidden: step.secrecy.makes_secrets,
        bound: ticket.bound,
    };
    let undo = if forward { undo_of(step, change, ticket, machine) } else { None };
    step.memory.write_unwritten();
    let intent = Intent { node: step.id(), key: ticket.key.into(), attempt: attempt.clone(), undo };
    step.eval.context.journal.record(Record::Intent(Box::new(intent)));
    attempt
}

pub(super) fn may_print_secret(step: &StepRun, change: &Change) -> bool {
    step.secrecy.makes_secrets || step.eval.context.secrets.occur_in(&change.summary)
}

fn undo_of(step: &StepRun, change: &Change, ticket: &Ticket, machine: &str) -> Option<Undo> {
    let secrets = &step.eval.context.secrets;
    let described =
        change.undo.as_ref().or(change.after_undo.as_ref()).map(Op::describe).or(change.leftover.clone())?;
    let on_machine = |name: &str| secrets.redacted(format!("{machine} {name}"));
    let entry = change.apply.entry();
    Some(Undo::Change(Box::new(UndoChange {
        host: step.eval.target.clone(),
        summary: secrets.redacted(described),
        op: change.undo.as_ref().map(|op| secrets.seal(op)),
        afterwards: change.after_undo.as_ref().map(|op| secrets.seal(op)),
        leftover: change.leftover.as_ref().map(|text| secrets.redacted(text)),
        lane: entry.map(|entry| entry.path.as_str()).or(ticket.lane.as_deref()).map(on_machine),
        shows_diff: ticket.shows_diff,
        place: entry.map(|entry| on_machine(entry.identity())),
    })))
}

/// Hosts that one run served must not get different content because a local file changed in between.
fn note_source(step: &StepRun, op: &Op) -> Result<(), Failure> {
    let Some((path, sha256)) = op.source() else { return Ok(()) };
    let journal = &step.eval.context.journal;
    let before = journal.state().sourced.get(path).cloned();
    match before {
        None => {
            journal.record(Record::Sourced { path: path.into(), sha256: sha256.into() });
            Ok(())
        }
        Some(before) if before == sha256 => Ok(()),
        Some(_) => Err(paused(format!("{path} has changed since this run first sent it to a host"))
            .with_hint("put the file back and resume, or roll back")),
    }
}
