//! `deadman`: the host holds the step's undo, and runs it unless a new connection confirms the step in time.

use std::sync::Arc;
use std::time::Duration;

use kflow_lang::{CommandResult, Kind, Locals};
use tokio::time::{Instant, sleep};

use super::step::Walk;
use crate::action::{Inspector, Op};
use crate::event::Event;
use crate::failure::{Failure, FailureKind};
use crate::host::{Attempt, Deadman, Session, Settled};
use crate::journal::record::{Record, Switch, Undo};

/// How long after its switch fires a host may need to undo the step and answer again.
const COMEBACK: Duration = Duration::from_secs(120);
/// How long a change may stay silent before a second connection asks about it.
const SILENCE: Duration = Duration::from_secs(5);

impl Walk {
    pub fn switch(&self) -> Option<Switch> {
        self.eval.context.journal.state().node(&self.eval.id)?.switch.clone()
    }

    /// Journals the step's switch ahead of arming it, and gives its id.
    pub fn note_switch(&mut self) -> Option<String> {
        let after_ms = self.settings.deadman?.as_millis() as u64;
        let switch = self.switch().unwrap_or_else(|| {
            let switch = Switch { id: self.eval.context.new_attempt_id(), after_ms };
            self.eval.context.journal.record(Record::Armed { node: self.id(), switch: switch.clone() });
            switch
        });
        Some(switch.id)
    }

    /// Gives the host the whole undo stack, and starts its timer afresh.
    pub async fn arm(&mut self, session: &Session, id: &str) -> Result<(), Failure> {
        let context = self.context();
        let stack = context.journal.state().node(&self.eval.id).map(|node| node.stack.clone()).unwrap_or_default();
        let (mut ops, mut afterwards) = (Vec::new(), Vec::new());
        // A block written after a command can't be sent once that command has cut the link.
        for index in self.blocks_ahead.clone().into_iter().rev() {
            ops.extend(self.render(index, self.eval.frame.locals.clone(), session).await?);
        }
        for entry in stack.iter().rev() {
            match &entry.undo {
                Undo::Change(change) => {
                    ops.extend(change.op.as_ref().map(|op| context.secrets.open(op)).transpose()?);
                    afterwards.extend(change.afterwards.as_ref().map(|op| context.secrets.open::<Op>(op)).transpose()?);
                }
                Undo::Block { index, locals, .. } => {
                    ops.extend(self.render(*index, self.open_locals(locals), session).await?)
                }
                Undo::Irreversible { .. } => break,
            }
        }
        ops.extend(afterwards.into_iter().rev());
        let armed = session.arm(id, self.settings.deadman.unwrap_or_default(), &ops).await?;
        if !armed.survives_reboot && self.changes.is_empty() {
            context.warn(
                &self.eval.id,
                "this host offers no systemd timer, so its dead-man switch will not survive a reboot",
            );
        }
        self.link_is_stale = true;
        Ok(())
    }

    /// A rollback block as plain commands. `kflow check` has seen to it that the block holds nothing else.
    async fn render(&mut self, index: usize, locals: Locals, session: &Session) -> Result<Vec<Op>, Failure> {
        let step_locals = std::mem::replace(&mut self.eval.frame.locals, locals);
        let body = self.body.clone();
        let mut ops = Vec::new();
        for statement in &body.rollbacks[index] {
            match &statement.kind {
                Kind::Let { name, value } => {
                    let value = self.eval.value(value).await?;
                    self.eval.frame.locals.insert(name.clone(), Arc::new(value));
                }
                Kind::Action(call) => {
                    let (action, args) = (self.eval.context.action(&call.verb)?, self.eval.arguments(call).await?);
                    let changes = action.plan(&Inspector::new(session, &str::to_owned, false), &args).await?;
                    ops.extend(changes.into_iter().map(|change| change.apply));
                }
                _ => return Err(self.eval.at(statement.span, Failure::new("a host can't run this line by itself"))),
            }
        }
        self.eval.frame.locals = step_locals;
        Ok(ops)
    }

    /// Applies a change that may silently kill the link that carries it, as a new address does.
    pub async fn apply_watchfully(
        &self,
        session: &Session,
        request: &Attempt<'_>,
        op: &Op,
    ) -> Result<CommandResult, Failure> {
        let context = self.context();
        let target = context.target(&self.eval.target)?;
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
            answer = session.apply(request, op) => answer,
            () = ended_unseen => Err(Failure::of(FailureKind::OutcomeUnknown, "the link went silent")),
        };
        if answer.is_err() {
            context.hosts.renew(&target);
        }
        answer
    }

    /// Only a connection made after the change proves that the host can still be reached.
    pub fn renew_link(&mut self) -> Result<(), Failure> {
        if std::mem::take(&mut self.link_is_stale) {
            let context = self.context();
            context.hosts.renew(&*context.target(&self.host)?);
        }
        Ok(())
    }

    /// At the step's end: wins the race against the host's timer, or fails.
    pub async fn keep_change(&mut self) -> Result<(), Failure> {
        self.disarm().await?;
        if self.eval.context.journal.state().node(&self.eval.id).is_some_and(|node| node.reverted) {
            let why = "no new connection confirmed the step in time, so the host has undone it";
            return Err(Failure::of(FailureKind::Reverted, why));
        }
        Ok(())
    }

    /// Settles who undoes the step: the host, if its switch has fired, and otherwise nobody but kflow.
    pub async fn disarm(&mut self) -> Result<(), Failure> {
        let Some(switch) = self.switch() else { return Ok(()) };
        let (context, begun) = (self.context(), Instant::now());
        let patience = Duration::from_millis(switch.after_ms) + COMEBACK;
        let mut announced = false;
        let outcome = loop {
            self.link_is_stale = true;
            self.renew_link()?;
            let asked = async { context.connect(&self.eval.id, &self.host).await?.disarm(&switch.id, COMEBACK).await };
            match asked.await {
                Ok(outcome) => break outcome,
                Err(failure) if begun.elapsed() > patience || context.stopping().is_cancelled() => {
                    let why = format!("{} has not answered since its dead-man switch was armed: {failure}", self.host);
                    return Err(super::context::paused(why));
                }
                Err(_) if std::mem::replace(&mut announced, true) => {}
                Err(_) => {
                    let what = format!("{} to undo the step by itself and answer again", self.host);
                    context.emit(Event::Waiting { id: self.id(), what });
                }
            }
            sleep(Duration::from_secs(1)).await;
        };
        context.journal.record(Record::Disarmed { node: self.id(), reverted: matches!(outcome, Deadman::Reverted) });
        match outcome {
            Deadman::RevertFailed(why) => Err(Failure::new(format!("the host's own undo of the step failed: {why}"))),
            Deadman::Disarmed | Deadman::Reverted => Ok(()),
        }
    }
}
