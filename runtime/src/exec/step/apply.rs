//! The mode that makes changes: for a step going forward, and for a rollback block.

use std::sync::Arc;

use async_trait::async_trait;
use kflow_lang::lower::{Act, Effect};
use kflow_lang::{Args, Check, CommandResult, Value};

use super::ahead::Made;
use super::attempt::{Ticket, attempt};
use super::deadman::{self, Deadman};
use super::describe::{describe, look};
use super::interpret::{self, At, Mode, Stopwatch};
use super::run::{StepRun, Stop};
use super::settle::{Way, judge_lost, settled_line};
use super::{health, lockout, replay, restart};
use crate::action::{Action, Change};
use crate::event::{Event, Status};
use crate::exec::context::paused;
use crate::exec::evaluate::printed;
use crate::failure::{Failure, FailureKind};
use crate::host::Host;
use crate::journal::record::{Finished, Nature};
use crate::journal::status::LineStatus;

/// How often an action looks again because its target changed under it, or its request never arrived.
const MOST_LOOKS: u32 = 50;

pub(in crate::exec) struct Apply {
    way: Way,
    deadman: Option<Deadman>,
    /// A `repeat: true` command has run again.
    repeated: bool,
}

/// Takes the step forward. The error is a pause; a failure is in the report.
pub(in crate::exec) async fn go_forward(step: &mut StepRun) -> Result<Box<Finished>, Failure> {
    let stopwatch = Stopwatch::start();
    let ended = async {
        let body = step.body.clone();
        step.read_settings().await?;
        let deadman = step.eval.duration(body.deadman.as_ref()).await?.map(Deadman::after);
        let held = step.take_locks().await?;
        if !held.is_empty() && step.eval.context.interruption().is_cancelled() {
            return Err(paused("the run stopped while this step waited for its lock").into());
        }
        interpret::lines(step, &mut Apply { deadman, ..Apply::new(Way::Forward) }, &body.routine.lines).await?;
        lockout::require_way_in(step).await?;
        deadman::keep_change(step).await?;
        Ok(restart::clear(step).await?)
    };
    let ended = ended.await;
    let verdict = interpret::verdict(step, Status::Changed);
    interpret::finish(step, stopwatch, ended, verdict)
}

impl Apply {
    pub fn new(way: Way) -> Self {
        Self { way, deadman: None, repeated: false }
    }

    /// True if an earlier sitting completed this line.
    async fn replay(&mut self, step: &mut StepRun, key: &str, act: &Act) -> Result<bool, Failure> {
        let line = settled_line(step, key, self.way).await?;
        let is_stale = self.repeated && act.call.arguments.iter().any(|(_, expr)| step.eval.uses(expr).locals);
        let found_right = !is_stale && step.recall(key)?.is_some();
        let Some(line) = line else { return Ok(found_right) };
        let result = match (&line.status, line.attempt.nature) {
            (LineStatus::Applied(_), Nature::Repeatable) => {
                self.repeated = true;
                return Ok(false);
            }
            (LineStatus::Applied(_), Nature::Converges) if is_stale => return Ok(false),
            (LineStatus::Applied(result), _) if line.attempt.last => result.clone(),
            (LineStatus::Failed(failure), Nature::Command) if !line.reported => return Err((**failure).clone()),
            (LineStatus::Lost, Nature::Command) => match judge_lost(step, key, &line, false).await? {
                true => None,
                false => return Ok(false),
            },
            _ if found_right && !line.touched() => return Ok(true),
            _ if found_right => None,
            _ => return Ok(false),
        };
        replay::adopt(step, act, line, result).map(|()| true)
    }

    async fn make(
        &mut self,
        step: &mut StepRun,
        (at, act, args): (At<'_>, &Act, &Args),
        changes: Vec<Change>,
        lane: Option<String>,
    ) -> Result<(), Failure> {
        let (count, mut result) = (changes.len(), None);
        for (index, change) in changes.into_iter().enumerate() {
            let (summary, diff) = describe(step, &act.call, &change);
            let nature = match (change.apply.is_command(), args.flag("repeat")) {
                (false, _) => Nature::Converges,
                (true, Some(true)) => Nature::Repeatable,
                (true, _) => Nature::Command,
            };
            if self.way == Way::Forward {
                if nature != Nature::Converges && matches!(act.effect, Effect::Planned) {
                    step.memory.pass_loose_command(at.key);
                }
                Box::pin(health::sample(step)).await;
            }
            let ticket = Ticket {
                nature,
                way: self.way,
                last: index + 1 == count,
                bound: act.call.bind.is_some(),
                secret: args.flag("secret") == Some(true),
                lane: lane.clone(),
                deadman: self.deadman.as_mut().map(|deadman| (deadman, at.line.id)),
                ..Ticket::plain(at.key, summary.clone(), diff.is_some())
            };
            let applied = attempt(step, ticket, &change).await?;
            lockout::notice(step, &change);
            report_made(step, summary, diff, &applied);
            result = Some(applied);
        }
        if let (Some(name), Some(result)) = (&act.call.bind, result) {
            step.bind(name, Arc::new(Value::Result(result)), step.secrecy.makes_secrets);
        }
        Ok(())
    }
}

fn report_made(step: &mut StepRun, summary: String, diff: Option<String>, applied: &CommandResult) {
    step.report_change(summary, diff);
    if let Some(change) = step.product.changes.last_mut().filter(|_| !step.secrecy.withholds) {
        change.output = Some(step.eval.context.secrets.tail(&printed(applied))).filter(|tail| !tail.is_empty());
    }
}

/// The locks that keep other steps of the run from the thing that an action works on, by whatever name.
pub(super) async fn turns(
    step: &StepRun,
    (action, args): (&dyn Action, &Args),
    host: &dyn Host,
) -> Result<Vec<String>, Failure> {
    let Some(lane) = action.lane(args) else { return Ok(Vec::new()) };
    let (context, login) = (step.context(), host.login().await?);
    context.look_ahead(&step.eval.plan, &step.eval.target, host).await?;
    let mut names = vec![lane];
    for wanted in action.paths(args) {
        // The action reports a path that can't be looked at.
        let entries = [host.follow(&wanted.path, wanted.content).await, host.look(&wanted.path).await];
        names.extend(entries.into_iter().flatten().flat_map(|entry| [entry.identity().to_owned(), entry.path]));
    }
    // Taken in one order, so that two steps can't each hold what the other wants.
    names.sort();
    names.dedup();
    Ok(names.iter().map(|name| format!("{} {name}", login.machine)).collect())
}

#[async_trait]
impl Mode for Apply {
    async fn action(&mut self, step: &mut StepRun, at: At<'_>, act: &Act) -> Result<(), Stop> {
        if let Some(Made { summary, diff, answer }) = step.lead.changes.remove(at.key) {
            step.eval.context.emit(Event::Applying { id: step.id(), summary: summary.clone() });
            report_made(step, summary, diff, &answer?);
            return Ok(());
        }
        let changed_before = step.memory.line(at.key).is_some_and(|line| line.touched());
        if self.way == Way::Forward {
            replay::pass_action(step, at, act);
        }
        if at.first_try && self.replay(step, at.key, act).await? {
            if step.eval.context.options.corrected && self.way == Way::Forward && !at.line.is_command() {
                let line = step.eval.source(at.line.span);
                let why = format!("done before the correction, and not again, even if its values differ now: {line}");
                step.eval.context.warn(&step.eval.id, why);
            }
            return Ok(());
        }
        let action = step.eval.context.action(&act.call.verb)?;
        let args = step.eval.arguments(&act.call).await?;
        for looks in 1.. {
            let host = step.connect().await?;
            let mut held = Vec::new();
            for turn in turns(step, (&*action, &args), &*host).await? {
                held.push(step.eval.context.locks.get(turn).lock_owned().await);
            }
            let changes = look(step, at.line, (&*action, &args), &*host, false).await?;
            if changes.is_empty() {
                step.memory.remember(at.key, Value::Unit, false);
            }
            match self.make(step, (at, act, &args), changes, action.lane(&args)).await {
                Err(failure) if failure.kind == FailureKind::Stale && looks < MOST_LOOKS => {}
                Err(failure) => return Err(failure.explained(args.text("else")).into()),
                Ok(()) => break,
            }
        }
        if changed_before && !step.eval.frame.changed {
            step.report_change(step.eval.source(at.line.span), None);
        }
        Ok(())
    }

    async fn check(&mut self, step: &mut StepRun, at: At<'_>, check: &Check) -> Result<(), Stop> {
        // A check that a later change followed described a state that is gone, so it is not tried again.
        if step.recall(at.key)?.is_none() {
            if let Some(deadman) = &mut self.deadman {
                deadman.renew_link(step).await?;
            }
            if let Err(failure) = step.eval.check(check, step.shows_values(&check.condition)).await {
                deadman::require_unfired(step).await?;
                return Err(failure.into());
            }
            step.memory.remember(at.key, Value::Unit, false);
        }
        Ok(())
    }

    async fn confirm(&mut self, step: &mut StepRun, _: At<'_>, question: String) -> Result<(), Stop> {
        let (context, id) = (step.context(), step.id());
        let name = id.split('@').next().unwrap_or(&id);
        // One answer serves all hosts of a step that are asked the same thing, but each batch is asked anew.
        let topic = format!("{name} {:?} {question}", step.batch);
        let ask = async {
            let mut confirmed = context.confirmed.lock().await;
            let operator = context.options.operator.as_ref();
            let yes = confirmed.contains(&topic) || (operator.is_some() && operator?.confirm(&id, &question).await);
            yes.then(|| confirmed.insert(topic))
        };
        let answer = async {
            tokio::select! {
                biased;
                () = context.options.control.approval(&id, name) => true,
                () = context.interruption().cancelled() => false,
                answer = ask => answer.is_some(),
            }
        };
        if step.slot.idle(answer).await {
            return Ok(());
        }
        context.tally().unapproved.push(name.into());
        Err(paused(format!("waits for approval: {question}")).into())
    }

    async fn way_back(&mut self, step: &mut StepRun, at: At<'_>) -> Result<(), Stop> {
        // An action that a rollback block uses has no way back of its own.
        if self.way == Way::Forward { Ok(replay::push_way_back(step, at).await?) } else { Ok(()) }
    }

    fn heeds_restarts(&self) -> bool {
        self.way == Way::Forward
    }

    fn has_repeated(&self) -> bool {
        self.repeated
    }
}
