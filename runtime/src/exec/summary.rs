//! Derives a sitting's outcome from the journal's state.

use std::collections::BTreeMap;
use std::time::Duration;

use kflow_lang::{Plan, Work};

use super::context::{Context, Purpose};
use crate::event::{Level, Status};
use crate::failure::FailureKind;
use crate::journal::record::Extent;
use crate::outcome::{Cost, Next, Outcome, Problem, Proof, RunState, Verdict};

/// More questions than this are not each given a command.
const MOST_OFFERS: usize = 5;
/// The exit code of a dry run that was to fail on a change.
const WOULD_CHANGE: u8 = 5;

pub(super) fn steps_not_done(context: &Context, plan: &Plan) -> usize {
    let state = context.journal.state();
    let steps = plan.graph().node_weights().filter(|node| matches!(node.work, Work::Step(_)));
    steps.filter(|step| !state.is_done(&step.id) && !state.is_forfeit(&step.id)).count()
}

/// `went_back` says that this sitting's last movement was a rollback.
pub(super) fn judge(context: &Context, went_back: bool) -> (Verdict, RunState) {
    let (failed, rest) = (context.has_failed(), steps_not_done(context, &context.plan()));
    let (tally, state) = (context.tally(), context.journal.state());
    let paused = tally.problems.iter().any(|problem| problem.failure.kind == FailureKind::Paused);
    let left = tally.undos.iter().any(|undo| undo.failure.is_some() || !undo.left.is_empty());
    let undo_paused =
        tally.undos.iter().flat_map(|undo| &undo.failure).any(|failure| failure.kind == FailureKind::Paused);
    let stopped = context.stopping().is_cancelled();
    let findings = state.nodes.values().flat_map(|node| &node.finished).flat_map(|finished| &finished.findings);
    let found_fault = findings.chain(&tally.findings).any(|finding| finding.level == Level::Fail);
    let disproved = tally
        .rehearsal
        .iter()
        .flat_map(|row| [&row.rollback, &row.idempotent])
        .any(|proof| matches!(proof, Proof::Disproved(_)));
    let asked = state.direction.retreat().filter(|retreat| retreat.asked).map(|retreat| &retreat.extent);
    let is_obstructed = tally.preview.iter().any(|undo| !undo.obstacles.is_empty());
    let has_dropped = !state.dropped.is_empty();
    match context.purpose {
        _ if context.journal.check().is_err() => (Verdict::Paused, RunState::Paused),
        Purpose::Abandon | Purpose::Prune if failed => (Verdict::Failed, RunState::Abandoned),
        Purpose::Abandon | Purpose::Prune => (Verdict::Done, RunState::Abandoned),
        Purpose::PreviewRollback if stopped => (Verdict::Paused, RunState::Paused),
        Purpose::PreviewRollback if is_obstructed => (Verdict::Failed, RunState::Done),
        Purpose::PreviewRollback => (Verdict::Done, RunState::Done),
        Purpose::DryRun | Purpose::Offline if failed || found_fault || has_dropped => (Verdict::Failed, RunState::Done),
        Purpose::DryRun | Purpose::Offline if !stopped => (Verdict::Done, RunState::Done),
        _ if went_back && state.is_going_back() && (stopped || undo_paused) => (Verdict::Paused, RunState::Paused),
        _ if went_back && (left || state.is_going_back()) => (Verdict::Incomplete, RunState::Failed),
        _ if went_back && asked == Some(&Extent::All) && state.has_changes() => (Verdict::Incomplete, RunState::Failed),
        // A run that was taken back only to a stage is meant to go on from there.
        _ if went_back && matches!(asked, Some(Extent::Stage(_))) && state.has_changes() => {
            (Verdict::Done, RunState::Paused)
        }
        _ if went_back && asked.is_some() => (Verdict::Done, RunState::RolledBack),
        _ if went_back => (Verdict::Failed, RunState::RolledBack),
        _ if failed && state.has_changes() => (Verdict::Incomplete, RunState::Failed),
        _ if failed => (Verdict::Failed, RunState::Failed),
        _ if paused
            || (stopped && (rest > 0 || state.has_forfeit_changes() || !in_effect(context, &state).is_empty())) =>
        {
            (Verdict::Paused, RunState::Paused)
        }
        _ if state.has_forfeit_changes() => (Verdict::Incomplete, RunState::Failed),
        _ if found_fault && state.has_changes() => (Verdict::Incomplete, RunState::Done),
        _ if found_fault || disproved || has_dropped => (Verdict::Failed, RunState::Done),
        _ => (Verdict::Done, RunState::Done),
    }
}

fn in_effect(context: &Context, state: &crate::journal::state::State) -> Vec<String> {
    let plan = context.plan();
    let temporary =
        plan.graph().node_weights().filter(|node| matches!(&node.work, Work::Step(step) if step.body.temporary));
    temporary.filter(|node| state.is_changed(&node.id)).map(|node| node.id.clone()).collect()
}

pub(super) fn outcome(context: &Context, verdict: Verdict, run_state: &RunState, took: Duration) -> Outcome {
    let plan = context.plan();
    let tally = std::mem::take(&mut *context.tally());
    let state = context.journal.state();
    let steps = plan.graph().node_weights().filter(|node| matches!(node.work, Work::Step(_)));
    let (mut counts, mut not_run, mut findings) = (BTreeMap::new(), 0, Vec::new());
    for finished in steps.map(|step| state.node(&step.id).and_then(|node| node.finished.as_ref())) {
        match finished {
            Some(finished) => {
                *counts.entry(finished.report.status).or_default() += 1;
                findings.extend(finished.findings.iter().cloned());
            }
            None => not_run += 1,
        }
    }
    findings.extend(tally.findings);
    let mut next = match run_state {
        _ if context.journal.files().is_none() => Vec::new(),
        RunState::Paused | RunState::Failed => {
            ways_on(&context.run, state.is_going_back(), &tally.unapproved, &tally.undecided)
        }
        RunState::RolledBack if state.has_changes() => vec![
            offer("go on from the checkpoint", &["resume", &context.run]),
            offer("undo the rest as well", &["rollback", &context.run]),
        ],
        RunState::Done if state.has_changes() => vec![offer("undo this run", &["rollback", &context.run])],
        _ => Vec::new(),
    };
    let was_asked_back = state.direction.retreat().is_some_and(|retreat| retreat.asked);
    let goes_forward = matches!(context.purpose, Purpose::Run | Purpose::DryRun | Purpose::Offline) && !was_asked_back;
    let mut dropped: Vec<_> = state.dropped.keys().filter(|_| goes_forward).cloned().collect();
    dropped.sort_by_key(|host| plan.hosts().get_index_of(host));
    let failure_of = |id: &String| {
        let failure = state.node(id)?.finished.as_ref()?.report.failure.clone()?;
        Some(Problem { id: id.clone(), failure })
    };
    let lost_steps = dropped.iter().flat_map(|host| context.fleet.steps_on(&plan, host));
    let problems = lost_steps.filter_map(failure_of).chain(tally.problems).collect();
    if *run_state == RunState::Done && !dropped.is_empty() && !context.options.command_line.is_empty() {
        let arguments = context.options.command_line.iter().cloned().chain(["--limit".into(), dropped.join(",")]);
        next.insert(0, Next { purpose: "try the dropped hosts again".into(), arguments: arguments.collect() });
    }
    let may_change = [Status::WouldChange, Status::Unknown].iter().any(|status| counts.contains_key(status));
    let has_drifted = context.options.fails_on_change && verdict == Verdict::Done && may_change;
    let wire = context.hosts.counts();
    Outcome {
        run: context.run.clone(),
        verdict,
        exit_code: if has_drifted { WOULD_CHANGE } else { verdict.exit_code() },
        counts,
        not_run,
        problems,
        undos: tally.undos,
        kept: tally.kept,
        in_effect: in_effect(context, &state),
        findings,
        watches: state.watches.values().cloned().collect(),
        rehearsal: tally.rehearsal,
        preview: tally.preview,
        dropped,
        next,
        cost: Cost {
            connections: wire.connections,
            round_trips: wire.round_trips,
            journal_syncs: context.journal.syncs(),
        },
        duration_ms: took.as_millis() as u64,
    }
}

/// The commands for a run that is not finished.
pub(crate) fn ways_on(run: &str, going_back: bool, unapproved: &[String], undecided: &[String]) -> Vec<Next> {
    let mut next = Vec::new();
    let unapproved: indexmap::IndexSet<_> = unapproved.iter().collect();
    for step in unapproved.iter().take(MOST_OFFERS) {
        next.push(offer("approve and go on", &["resume", run, "--approve", step]));
    }
    for id in undecided.iter().take(MOST_OFFERS) {
        next.push(offer("if the command did its work", &["resume", run, "--assume-done", id]));
        next.push(offer("if it should run again", &["resume", run, "--rerun", id]));
    }
    if next.is_empty() {
        next.push(offer(if going_back { "go on with the rollback" } else { "go on" }, &["resume", run]));
    }
    next.push(offer("go back to the start", &["rollback", run]));
    next.push(offer("leave the hosts as they are", &["abandon", run]));
    next
}

fn offer(purpose: &str, arguments: &[&str]) -> Next {
    Next { purpose: purpose.into(), arguments: arguments.iter().map(|&word| word.into()).collect() }
}
