//! Learns how a change ended when its answer never came.

use std::time::Duration;

use kflow_lang::lower::{Form, flatten};
use kflow_lang::{CommandResult, Kind, Value};
use tokio::time::{Instant, sleep};

use super::run::StepRun;
use crate::action::Op;
use crate::exec::context::paused;
use crate::exec::evaluate::printed;
use crate::failure::{Failure, FailureKind};
use crate::host::Settled;
use crate::journal::node::{DeadmanStatus, Line};
use crate::journal::record::{Attempt, End, Nature, Record, Undo};

/// How long a host may stay out of reach before the run pauses.
const RECONNECT_PATIENCE: Duration = Duration::from_secs(30);
/// How long a command that outlived its connection is waited for, in a step without `timeout`.
const COMMAND_PATIENCE: Duration = Duration::from_secs(15 * 60);
const ASK_AGAIN: Duration = Duration::from_secs(2);

/// Whether the step is being done or undone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::exec) enum Way {
    Forward,
    Back,
}

pub(in crate::exec) fn end(step: &StepRun, key: &str, end: End) {
    step.eval.context.journal.record(Record::Ended { node: step.id(), key: key.into(), end });
}

pub(super) fn end_of(step: &StepRun, attempt: &Attempt, answer: &Result<CommandResult, Failure>) -> End {
    match answer {
        Ok(result) => {
            End::Applied(attempt.bound.then(|| step.memory.seal(&Value::Result(result.clone()), attempt.hidden)))
        }
        Err(Failure { kind: FailureKind::NotStarted | FailureKind::Stale | FailureKind::Held, .. }) => End::NeverRan,
        Err(failure) => {
            let mut failure = step.secrecy.withhold_output(failure.clone());
            step.eval.context.secrets.clean_failure(&mut failure);
            End::Failed(Box::new(failure))
        }
    }
}

/// After a lost link: the outer error leaves the attempt open, and the inner result is the attempt's own.
pub(super) async fn recover(
    step: &mut StepRun,
    key: &str,
    attempt: &Attempt,
    way: Way,
) -> Result<Result<CommandResult, Failure>, Failure> {
    let again =
        |why| Err(Failure::of(FailureKind::Stale, format!("the link to {} keeps dropping {why}", attempt.host)));
    match ask_host(step, key, attempt, way).await? {
        Settled::Exited(result) => Ok(judge_exit(attempt, result)),
        Settled::NeverRan => Ok(again("before the request arrives")),
        _ => {
            end(step, key, End::Lost);
            let Some(line) = step.memory.line(key).filter(|_| attempt.nature == Nature::Command) else {
                return Ok(again("before the change is complete"));
            };
            let done = judge_lost(step, key, &line, false).await?;
            Ok(if done && !attempt.bound { Ok(CommandResult::default()) } else { again("while the command runs") })
        }
    }
}

/// The journal's line, after the host has said how an attempt without an end came out.
pub(in crate::exec) async fn settled_line(step: &mut StepRun, key: &str, way: Way) -> Result<Option<Line>, Failure> {
    let Some(line) = step.memory.line(key) else { return Ok(None) };
    if line.is_open() {
        let ending = match Box::pin(ask_host(step, key, &line.attempt, way)).await? {
            Settled::Exited(result) => end_of(step, &line.attempt, &judge_exit(&line.attempt, result)),
            Settled::NeverRan => End::NeverRan,
            _ => End::Lost,
        };
        end(step, key, ending);
    }
    Ok(step.memory.line(key))
}

/// Waits until the attempt is certainly over. From then on it can't start either.
async fn ask_host(step: &StepRun, key: &str, attempt: &Attempt, way: Way) -> Result<Settled, Failure> {
    let (context, id, undo) = (step.context(), &step.eval.id, undo_op_at(step, key)?);
    let needs_a_person =
        way == Way::Forward && !context.options.assume_done.contains(id) && !context.options.rerun.contains(id);
    let (begun, mut last_reached) = (Instant::now(), Instant::now());
    let out_of_reach = match step.memory.with_node(|node| node.deadman.clone()) {
        Some(DeadmanStatus::Armed(switch)) => RECONNECT_PATIENCE + Duration::from_millis(switch.after_ms),
        _ => RECONNECT_PATIENCE,
    };
    let unknown =
        |why: String| paused(format!("the end of {} on {} was not seen: {why}", attempt.summary, attempt.host));
    loop {
        let asked =
            async { context.connect(id, &attempt.host).await?.settle(&attempt.id, undo.as_ref(), ASK_AGAIN).await };
        let what = || format!("{} to say how {} ended", attempt.host, attempt.summary);
        let (why, gave_up) = match context.waiting(id, what, asked).await {
            Ok(Settled::Running) => {
                last_reached = Instant::now();
                ("it is still running".into(), begun.elapsed() > step.settings.timeout.unwrap_or(COMMAND_PATIENCE))
            }
            Ok(Settled::Conflict(why)) if needs_a_person => {
                context.tally().undecided.push(step.id());
                return Err(unknown(why));
            }
            Ok(Settled::StateMissing) if needs_a_person => {
                context.tally().undecided.push(step.id());
                return Err(unknown("the host has lost this run's records; it may have been rebuilt".into()));
            }
            Ok(settled) => return Ok(settled),
            Err(failure) if failure.kind == FailureKind::Paused => return Err(failure),
            Err(failure) => {
                sleep(ASK_AGAIN / 4).await;
                (failure.message, last_reached.elapsed() > out_of_reach)
            }
        };
        if gave_up || context.stopping().is_cancelled() {
            return Err(unknown(why));
        }
    }
}

fn undo_op_at(step: &StepRun, key: &str) -> Result<Option<Op>, Failure> {
    let sealed = step.memory.with_node(|node| {
        let record = node.lines.get(key)?.record;
        match &node.stack.iter().rfind(|entry| entry.record == record)?.undo {
            Undo::Change(change) => change.op.clone(),
            _ => None,
        }
    });
    Ok(sealed.flatten().map(|sealed| step.eval.context.secrets.open(&sealed)).transpose()?)
}

/// Decides about a command whose end the host can't tell: true if it is done. Otherwise it pauses for a person, unless
/// the command may run again or `may_stay_undecided`.
pub(in crate::exec) async fn judge_lost(
    step: &mut StepRun,
    key: &str,
    line: &Line,
    may_stay_undecided: bool,
) -> Result<bool, Failure> {
    let (context, routine) = (step.context(), step.scope.routine.clone());
    let reruns = context.options.rerun.contains(&step.eval.id);
    let guards = routine.lines.iter().filter_map(|guard| match &guard.form {
        Form::Plain(Kind::Unless(condition)) if !line.attempt.backward && !reruns => Some(condition),
        _ => None,
    });
    // A guard speaks of the whole step, so "not done" clears a command only if it is the step's only one.
    let lines = flatten(&routine.lines);
    let is_only_command = lines.iter().filter(|line| line.is_command() || line.definition().is_some()).count() == 1
        && !lines.iter().any(|line| matches!(line.form, Form::For { .. }));
    let (mut done, mut may_go_on) = (context.options.assume_done.contains(&step.eval.id), reruns || may_stay_undecided);
    for guard in guards.collect::<Vec<_>>() {
        step.eval.in_unless = true;
        let tested = step.eval.test(guard).await;
        step.eval.in_unless = false;
        let Ok(tested) = tested else { continue };
        done |= tested.holds;
        may_go_on |= is_only_command;
    }
    if done {
        end(step, key, End::Applied(None));
    } else if !may_go_on {
        context.tally().undecided.push(step.id());
        let Attempt { summary, host, .. } = &line.attempt;
        return Err(paused(format!("{summary} began on {host}, and the host has no record of its end"))
            .with_hint("look at the host, then say whether the command is done or should run again"));
    }
    Ok(done)
}

fn judge_exit(attempt: &Attempt, result: CommandResult) -> Result<CommandResult, Failure> {
    if attempt.ok_codes.contains(&result.code) {
        return Ok(result);
    }
    let failure = Failure::of(FailureKind::Exit, format!("{} exited with {}", attempt.summary, result.code));
    Err(failure.with_output(Some(result.code), printed(&result)))
}
