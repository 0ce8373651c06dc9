//! Undoes one step: its stack last first, then its restarts, then the checks that held before it.

use std::collections::BTreeMap;
use std::sync::Arc;

use kflow_lang::{Check, Kind, Locals, Value, every_line};

use super::attempt::Ticket;
use super::rollback::Lanes;
use super::statements;
use super::step::{Pass, Stop, Walk, is_key_of};
use crate::action::{Change, Op};
use crate::event::{Event, UndoReport};
use crate::failure::{Failure, FailureKind};
use crate::journal::record::{End, Nature, Record, Undo, Unwinding};
use crate::journal::state::{NodeState, UNDO_PREFIX};
use crate::secret::Sealed;

const MOST_SENDS: u32 = 10;

impl Walk {
    /// Unwinds the step and reports it. True if what it depends on may be undone as well.
    pub async fn undo(&mut self, lanes: &Lanes, expires: bool) -> (bool, UndoReport) {
        let context = self.context();
        context.emit(Event::UndoStarted { id: self.id(), host: self.host.clone() });
        let mut report =
            UndoReport { id: self.id(), host: self.host.clone(), temporary: expires, ..UndoReport::default() };
        let ended = self.unwind(lanes, &mut report).await;
        let node = self.node_state();
        let barrier = node.barrier().filter(|_| node.changed() && !node.reverted);
        let how = match ended {
            Err(failure) => {
                report.failure = Some(self.withhold_output(failure));
                report
                    .left
                    .extend(node.stack.iter().rev().filter(|entry| !entry.popped).map(|entry| entry.undo.describe()));
                Unwinding::Stuck
            }
            Ok(()) => {
                report.left.extend(barrier.map(|entry| entry.undo.describe()));
                report.left.extend(self.commands_without_undo(&node));
                match (report.left.is_empty(), expires) {
                    (false, _) => Unwinding::Partial,
                    (true, true) => Unwinding::Expired,
                    (true, false) => Unwinding::Whole,
                }
            }
        };
        context.secrets.clean_undo(&mut report);
        context.journal.record(Record::Unwound { node: self.id(), how, report: Some(Box::new(report.clone())) });
        for finding in std::mem::take(&mut self.findings) {
            context.emit(Event::Finding(finding.clone()));
            context.tally().findings.push(finding);
        }
        context.emit(Event::UndoFinished(report.clone()));
        (how != Unwinding::Stuck && barrier.is_none(), report)
    }

    fn node_state(&self) -> NodeState {
        self.eval.context.journal.state().node(&self.eval.id).cloned().unwrap_or_default()
    }

    async fn unwind(&mut self, lanes: &Lanes, report: &mut UndoReport) -> Result<(), Failure> {
        self.yield_to_later_changes(lanes).await?;
        let _held = self.prepare().await?;
        self.disarm().await?;
        if self.node_state().reverted {
            report.undone.push("the host undid the step by itself".into());
            return self.clear_owed().await;
        }
        self.catch_up().await?;
        let node = self.node_state();
        if !node.changed() {
            return Ok(());
        }
        let barrier = node.barrier().map_or(0, |entry| entry.record);
        let entries: Vec<_> = node.stack.iter().filter(|entry| entry.record > barrier).collect();
        for entry in entries.iter().rev().filter(|entry| !entry.popped) {
            self.begin_keys(format!("{UNDO_PREFIX}{}/", entry.record));
            match &entry.undo {
                Undo::Change(change) => {
                    let turn = lanes.turn(change.lane.as_deref(), entry.record, self.eval.context.stopping().clone());
                    if change.lane.is_some() {
                        self.slot.idle(turn).await?;
                    }
                    if let Some(op) = &change.op {
                        report.undone.push(self.undo_op("op", &change.host, op).await?);
                    }
                    if let Some(leftover) = &change.leftover {
                        self.eval.context.warn(&self.eval.id, leftover);
                        report.notes.push(leftover.clone());
                    }
                    lanes.done(change.lane.as_deref(), entry.record);
                }
                Undo::Block { index, host, locals } => {
                    report.undone.extend(self.undo_block(*index, host, locals).await?)
                }
                Undo::Irreversible { .. } => {}
            }
            self.eval.context.journal.record(Record::Popped { node: self.id(), entry: entry.record });
        }
        let mut restarted = Vec::new();
        for entry in entries {
            if let Undo::Change(change) = &entry.undo
                && let Some(op) = change.afterwards.as_ref().filter(|&op| !restarted.contains(&(&change.host, op)))
            {
                self.begin_keys(format!("{UNDO_PREFIX}{}/", entry.record));
                report.undone.push(self.undo_op("afterwards", &change.host, op).await?);
                restarted.push((&change.host, op));
            }
        }
        if barrier == 0 {
            self.clear_owed().await?;
            self.await_health(&node).await?;
        }
        Ok(())
    }

    /// A step that waited for its turn in a lane while it held its locks would keep out the very step that it waits for.
    async fn yield_to_later_changes(&mut self, lanes: &Lanes) -> Result<(), Failure> {
        let stack = if self.body.locks.is_empty() { Vec::new() } else { self.node_state().stack };
        let latest = stack.last().map_or(0, |entry| entry.record);
        for entry in stack.iter().filter(|entry| !entry.popped) {
            if let Undo::Change(change) = &entry.undo {
                let turn = lanes.turn(change.lane.as_deref(), latest, self.eval.context.stopping().clone());
                self.slot.idle(turn).await?;
            }
        }
        Ok(())
    }

    /// Learns how an interrupted step's last change ended, and pushes the blocks that follow it.
    async fn catch_up(&mut self) -> Result<(), Failure> {
        let node = self.node_state();
        for key in
            node.lines.iter().filter(|(_, line)| line.end.is_none() && !line.attempt.backward).map(|(key, _)| key)
        {
            self.settled_line(key).await?;
        }
        if node.ended() || self.body.rollbacks.is_empty() && !self.body.declares_undo {
            return Ok(());
        }
        let body = self.body.clone();
        self.pass = Pass::CatchUp;
        let replayed = self.block(&body.statements).await;
        self.pass = Pass::Undo;
        self.unwritten.clear();
        self.findings.clear();
        self.owed.clear();
        match replayed {
            // Any other failure is where the step itself would have ended.
            Err(Stop::Failed(failure)) if matches!(failure.kind, FailureKind::Paused | FailureKind::NotStarted) => {
                Err(failure)
            }
            _ => Ok(()),
        }
    }

    async fn undo_op(&mut self, name: &str, host: &str, sealed: &Sealed) -> Result<String, Failure> {
        let op: Op = self.eval.context.secrets.open(sealed)?;
        let (key, summary) = (format!("{}{name}", self.key_prefix), self.eval.context.secrets.redacted(op.describe()));
        match self.settled_line(&key).await? {
            Some(line) if line.applied() => return Ok(summary),
            Some(line)
                if op.is_command() && matches!(line.end, Some(End::Lost)) && self.judge_lost(&key, &line).await? =>
            {
                return Ok(summary);
            }
            _ => {}
        }
        self.eval.target = host.into();
        let nature = if op.is_command() { Nature::Command } else { Nature::Converges };
        let change = Change::new(summary.clone(), op);
        for send in 1.. {
            let ticket = Ticket {
                key: &key,
                summary: summary.clone(),
                nature,
                last: true,
                bound: false,
                secret: false,
                lane: None,
            };
            match self.attempt(ticket, &change).await {
                Err(failure) if failure.kind == FailureKind::Stale && send < MOST_SENDS => continue,
                result => result?,
            };
            break;
        }
        Ok(summary)
    }

    async fn undo_block(
        &mut self,
        index: usize,
        host: &str,
        locals: &BTreeMap<String, Sealed>,
    ) -> Result<Vec<String>, Failure> {
        let body = self.body.clone();
        let block = body
            .rollbacks
            .get(index)
            .ok_or_else(|| Failure::new(format!("the step has no rollback block {} any more", index + 1)))?;
        self.eval.frame.locals = self.open_locals(locals);
        self.hidden_locals.extend(locals.iter().filter(|(_, sealed)| sealed.is_hidden()).map(|(name, _)| name.clone()));
        let forgotten = self.eval.frame.locals.len() < locals.len();
        (self.eval.target, self.eval.frame.changed, self.already_done) = (host.into(), true, None);
        self.changes.clear();
        match self.block(block).await {
            Err(Stop::Failed(failure)) if forgotten => {
                Err(failure.with_hint("values that may hold secrets are deleted when a run ends"))
            }
            Err(Stop::Failed(failure)) => Err(failure),
            _ => Ok(self.changes.drain(..).map(|change| change.summary).collect()),
        }
    }

    /// A variable that can't be opened stays unbound, and fails the undo only if it is read.
    pub fn open_locals(&self, locals: &BTreeMap<String, Sealed>) -> Locals {
        let open =
            |(name, sealed): (&String, _)| Some((name.clone(), Arc::new(self.eval.context.secrets.open(sealed).ok()?)));
        locals.iter().filter_map(open).collect()
    }

    /// Commands whose work stays because nothing says how to undo it.
    fn commands_without_undo(&self, node: &NodeState) -> Vec<String> {
        let needs_none = every_line(&self.body.statements).iter().any(|line| matches!(line.kind, Kind::RollbackNone));
        if needs_none || node.reverted || node.barrier().is_some() {
            return Vec::new();
        }
        let last_block = node.stack.iter().rfind(|entry| matches!(entry.undo, Undo::Block { .. }));
        let followed = statements::commands_with_own_block(&self.body.statements);
        let has_own_block = |key: &str| followed.iter().any(|line| is_key_of(key, &self.eval.source(line.span)));
        let is_covered = |key: &str, record| {
            last_block.is_some_and(|block| node.done || block.record > record || !has_own_block(key))
        };
        let has_undo = |record| node.stack.iter().any(|entry| entry.record == record);
        let uncovered = node.lines.iter().filter(|(key, line)| !is_covered(key, line.record)).map(|(_, line)| line);
        let mut commands: Vec<_> = uncovered.filter(|line| line.is_forward_command() && line.touched()).collect();
        commands.sort_by_key(|line| line.record);
        let without_undo = commands.into_iter().filter(|line| !has_undo(line.record)).filter_map(|line| {
            let why = match line.end {
                _ if !self.body.declares_undo => "the step declares no rollback",
                Some(End::Applied(_)) => "the step ended before its rollback block",
                Some(End::Lost) => "nobody saw it end, so the rollback block after it was not used",
                _ => return None,
            };
            Some(format!("{}: {why}", line.attempt.summary))
        });
        without_undo.collect()
    }

    /// The step's waiting checks that can be tried without running the step. Only batches need them: a service that is
    /// not back yet must hold up the next batch's undo.
    fn health_checks(&self) -> Vec<(String, Check)> {
        let statements =
            self.body.statements.iter().take_while(|line| self.batch.is_some() && !matches!(line.kind, Kind::Via(_)));
        let checks = statements.filter_map(|statement| match &statement.kind {
            Kind::Check(check) if check.within.is_some() => Some(check),
            _ => None,
        });
        let standalone = checks.filter(|check| {
            let uses = self.eval.uses(&check.condition);
            !uses.locals && !uses.changed
        });
        let keyed = |check: &Check| {
            (format!("held/{:08x}", crc32fast::hash(self.eval.source(check.condition.span).as_bytes())), check.clone())
        };
        standalone.filter(|_| !self.body.temporary).map(keyed).collect()
    }

    /// Before the step's first change, notes which checks hold. `version == new` does not, and is not asked after an undo.
    pub async fn sample_health(&mut self) -> Result<(), Failure> {
        if self.batch.is_none()
            || self.eval.target != self.host
            || self.eval.context.journal.state().is_changed(&self.eval.id)
        {
            return Ok(());
        }
        for (key, check) in self.health_checks() {
            let timeout = std::mem::replace(&mut self.eval.timeout, super::targets::COURTESY);
            let held = self.eval.test(&check.condition).await.is_ok_and(|tested| tested.holds);
            self.eval.timeout = timeout;
            self.remember(&key, Value::Bool(held), false);
        }
        Ok(())
    }

    async fn await_health(&mut self, node: &NodeState) -> Result<(), Failure> {
        self.eval.target.clone_from(&self.host);
        for (key, check) in self.health_checks().into_iter().filter(|(key, _)| node.saved.contains_key(key)) {
            if self.recall(&key)? == Some(Value::Bool(true)) {
                self.eval.check(&check, !self.withholds).await.map_err(|failure| Failure {
                    message: format!("the step is undone, but what held before it does not hold again: {failure}"),
                    ..failure
                })?;
            }
        }
        Ok(())
    }
}
