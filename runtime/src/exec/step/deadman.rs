//! `deadman`: the host holds the step's undo, and runs it unless a new connection confirms the step in time.

use std::sync::Arc;
use std::time::Duration;

use kflow_lang::lower::{Form, Line, LineId};
use kflow_lang::{CommandResult, Kind, Locals};
use tokio::time::{Instant, sleep};

use super::run::StepRun;
use crate::action::{Inspector, Op};
use crate::event::Event;
use crate::exec::context::paused;
use crate::failure::{Failure, FailureKind};
use crate::host::{self, Attempt, Host, Settled};
use crate::journal::node::DeadmanStatus;
use crate::journal::record::{Record, Switch, Undo};

/// How long after its switch fires a host may need to undo the step and answer again.
const COMEBACK: Duration = Duration::from_secs(120);
/// How long a change may stay silent before a second connection asks about it.
const SILENCE: Duration = Duration::from_secs(5);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

pub(in crate::exec) struct Deadman {
    after: Duration,
    /// When the timer was last started, if the connection in use was made before that.
    armed_since_connecting: Option<Instant>,
}

fn status(step: &StepRun) -> DeadmanStatus {
    step.memory.with_node(|node| node.deadman.clone()).unwrap_or_default()
}

impl Deadman {
    pub fn after(after: Duration) -> Self {
        Self { after, armed_since_connecting: None }
    }

    /// Journals the step's switch ahead of arming it, and gives its id.
    pub(super) fn note_switch(&self, step: &StepRun) -> String {
        if let DeadmanStatus::Armed(switch) = status(step) {
            return switch.id;
        }
        let switch = Switch { id: step.eval.context.new_attempt_id(), after_ms: self.after.as_millis() as u64 };
        step.eval.context.journal.record(Record::Armed { node: step.id(), switch: switch.clone() });
        switch.id
    }

    /// Gives the host the whole undo, and starts its timer afresh. `action` is the line that is about to make a change.
    pub(super) async fn arm(
        &mut self,
        step: &mut StepRun,
        host: &dyn Host,
        id: &str,
        action: LineId,
    ) -> Result<(), Failure> {
        let (context, routine, node) = (step.context(), step.body.routine.clone(), step.node());
        // A block that is written after a command can't be sent once that command has cut the link.
        let mut levels = vec![(step.scope.routine.clone(), action, step.eval.frame.locals.clone())];
        let callers = std::iter::successors(step.scope.caller.as_deref(), |(scope, ..)| scope.caller.as_deref());
        levels.extend(callers.map(|(scope, line, locals)| (scope.routine.clone(), *line, locals.clone())));
        let (mut ops, mut afterwards) = (Vec::new(), Vec::new());
        for (routine, line, locals) in levels.iter().rev() {
            for (block, conditional) in routine.blocks_ahead(*line).into_iter().rev() {
                if conditional {
                    return Err(step.eval.at(block.span, Failure::new("a host can't tell whether to run this block")));
                }
                ops.extend(render(step, block, locals.clone(), host).await?);
            }
        }
        for entry in node.undoable().iter().rev() {
            match &entry.undo {
                Undo::Change(change) => {
                    ops.extend(change.op.as_ref().map(|op| context.secrets.open(op)).transpose()?);
                    afterwards.extend(change.afterwards.as_ref().map(|op| context.secrets.open::<Op>(op)).transpose()?);
                }
                Undo::Block { locals, .. } => {
                    let (_, block) = step.memory.find(&routine, &entry.key).ok_or_else(|| entry.lost_block())?;
                    ops.extend(render(step, block, step.open_locals(locals), host).await?);
                }
                Undo::Irreversible { .. } => {}
            }
        }
        ops.extend(afterwards.into_iter().rev());
        let armed = host.arm(id, self.after, &ops).await?;
        if !armed.survives_reboot && step.product.changes.is_empty() {
            let why = "this host offers no systemd timer, so its dead-man switch will not survive a reboot";
            context.warn(&step.eval.id, why);
        }
        self.armed_since_connecting = Some(Instant::now());
        Ok(())
    }

    /// Only a connection made after the change proves that the host can still be reached. sshd may be restarting, so it
    /// is tried for as long as the timer runs.
    pub(super) async fn renew_link(&mut self, step: &StepRun) -> Result<(), Failure> {
        let Some(armed) = self.armed_since_connecting.take() else { return Ok(()) };
        let context = step.context();
        let can_wait = || armed.elapsed() < self.after && !context.stopping().is_cancelled();
        let connect = async {
            loop {
                match reconnect(step).await {
                    Err(failure) if failure.kind == FailureKind::NotStarted && can_wait() => {}
                    Err(mut failure) if failure.kind == FailureKind::NotStarted && armed.elapsed() >= self.after => {
                        let cause = failure.message;
                        failure.message = format!("the dead-man switch ran out with no new connection made: {cause}");
                        return Err(failure);
                    }
                    Err(failure) => return Err(failure),
                    Ok(_) => return require_unfired(step).await,
                }
                sleep(RECONNECT_PAUSE).await;
            }
        };
        context.waiting(&step.eval.id, || format!("a new connection to {}", step.host), connect).await
    }
}

fn fired() -> Failure {
    Failure::of(
        FailureKind::Reverted,
        "no new connection confirmed the step in time, so the host's dead-man switch has undone it",
    )
}

/// Once the host has undone the step, its checks would only describe that.
pub(super) async fn require_unfired(step: &StepRun) -> Result<(), Failure> {
    let DeadmanStatus::Armed(switch) = status(step) else { return Ok(()) };
    let asked = async { step.eval.context.connect(&step.eval.id, &step.host).await?.has_fired(&switch.id).await };
    // Only disarming decides, so a host that does not answer here has confirmed nothing.
    if asked.await == Ok(true) { Err(fired()) } else { Ok(()) }
}

async fn reconnect(step: &StepRun) -> Result<Arc<dyn Host>, Failure> {
    let context = &step.eval.context;
    context.hosts.renew(&*context.target(&step.host)?);
    context.connect(&step.eval.id, &step.host).await
}

/// A rollback block as plain commands.
async fn render(step: &mut StepRun, block: &Line, locals: Locals, host: &dyn Host) -> Result<Vec<Op>, Failure> {
    let step_locals = std::mem::replace(&mut step.eval.frame.locals, locals);
    let mut ops = Vec::new();
    for line in block.as_block().map_or(&[][..], |block| &block.lines) {
        match &line.form {
            Form::Plain(Kind::Let { name, value }) if !step.eval.uses(value).probes => {
                let value = step.eval.value(value).await?;
                step.eval.frame.locals.insert(name.clone(), Arc::new(value));
            }
            Form::Act(act) if line.is_command() => {
                let (action, args) = (step.eval.context.action(&act.call.verb)?, step.eval.arguments(&act.call).await?);
                let changes = action.plan(&Inspector::new(host, &str::to_owned, false), &args).await?;
                ops.extend(changes.into_iter().map(|change| change.apply));
            }
            _ => return Err(step.eval.at(line.span, Failure::new("a host can't run this line by itself"))),
        }
    }
    step.eval.frame.locals = step_locals;
    Ok(ops)
}

/// Applies a change that may silently kill the link that carries it, as a new address does.
pub(super) async fn apply_watchfully(
    step: &StepRun,
    host: &dyn Host,
    request: &Attempt<'_>,
    op: &Op,
) -> Result<CommandResult, Failure> {
    let context = step.context();
    let target = context.target(&step.eval.target)?;
    let ended_unseen = async {
        loop {
            sleep(SILENCE).await;
            let settled = context.hosts.fresh(&target).settle(request.id, None, SILENCE).await;
            if !matches!(settled, Ok(Settled::Running) | Err(_)) {
                // The answer on the old link is the fuller one, if it still comes.
                break sleep(Duration::from_secs(1)).await;
            }
        }
    };
    let answer = tokio::select! {
        answer = host.apply(request, op) => answer,
        () = ended_unseen => Err(Failure::of(FailureKind::OutcomeUnknown, "the link went silent")),
    };
    if answer.is_err() {
        context.hosts.renew(&target);
    }
    answer
}

/// At the step's end: wins the race against the host's timer, or fails.
pub(super) async fn keep_change(step: &StepRun) -> Result<(), Failure> {
    if disarm(step).await? {
        return Err(fired());
    }
    Ok(())
}

/// Settles who undoes the step. True if the host has, and otherwise nobody but kflow will.
pub(in crate::exec) async fn disarm(step: &StepRun) -> Result<bool, Failure> {
    let switch = match status(step) {
        DeadmanStatus::Armed(switch) => switch,
        settled => return Ok(matches!(settled, DeadmanStatus::Fired)),
    };
    let (context, begun) = (step.context(), Instant::now());
    let patience = Duration::from_millis(switch.after_ms) + COMEBACK;
    let mut announced = false;
    let outcome = loop {
        match async { reconnect(step).await?.disarm(&switch.id, COMEBACK).await }.await {
            Ok(outcome) => break outcome,
            Err(failure) if begun.elapsed() > patience || context.stopping().is_cancelled() => {
                let why = format!("{} has not answered since its dead-man switch was armed: {failure}", step.host);
                return Err(paused(why));
            }
            Err(_) if std::mem::replace(&mut announced, true) => {}
            Err(_) => {
                let what = format!("{} to undo the step by itself and answer again", step.host);
                context.emit(Event::Waiting { id: step.id(), what });
            }
        }
        sleep(Duration::from_secs(1)).await;
    };
    let reverted = outcome == host::Deadman::Reverted;
    context.journal.record(Record::Disarmed { node: step.id(), reverted });
    match outcome {
        host::Deadman::RevertFailed(why) => Err(Failure::new(format!("the host's own undo of the step failed: {why}"))),
        _ => Ok(reverted),
    }
}
