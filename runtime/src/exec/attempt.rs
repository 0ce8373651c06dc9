//! One change on one host: journal it, make it, and learn how it ended even if the answer never came.

use std::sync::Arc;
use std::time::Duration;

use kflow_lang::{CommandResult, Kind, Value, every_line};
use tokio::time::{Instant, sleep};

use super::context::paused;
use super::evaluate::printed;
use super::statements;
use super::step::{Pass, Walk};
use crate::action::{Change, Op};
use crate::event::Event;
use crate::failure::{Failure, FailureKind};
use crate::host::{self, Session, Settled};
use crate::journal::record::{Attempt, End, Intent, Nature, Record, Undo, UndoChange};
use crate::journal::state::Line;

/// How long a host may stay out of reach before the run pauses.
const RECONNECT_PATIENCE: Duration = Duration::from_secs(30);
/// How long a command that outlived its connection is waited for, in a step without `timeout`.
const COMMAND_PATIENCE: Duration = Duration::from_secs(15 * 60);
const ASK_AGAIN: Duration = Duration::from_secs(2);

/// What the journal needs to know about a change.
pub(super) struct Ticket<'a> {
    pub key: &'a str,
    pub summary: String,
    pub nature: Nature,
    pub last: bool,
    pub bound: bool,
    pub secret: bool,
    pub lane: Option<String>,
}

impl Walk {
    pub fn line_state(&self, key: &str) -> Option<Line> {
        self.eval.context.journal.state().node(&self.eval.id)?.lines.get(key).cloned()
    }

    /// Makes a change on the current target. `Stale` means that it may safely be planned again.
    pub async fn attempt(&mut self, ticket: Ticket<'_>, change: &Change) -> Result<CommandResult, Failure> {
        let (context, key) = (self.context(), ticket.key);
        let session = context.connect(&self.eval.id, &self.eval.target).await?;
        if self.pass == Pass::Forward {
            Box::pin(self.sample_health()).await?;
        }
        self.note_source(&change.apply)?;
        context.claim(&self.eval.target, &session).await?;
        let attempt = Attempt {
            id: context.new_attempt_id(),
            host: self.eval.target.clone(),
            summary: ticket.summary.clone(),
            nature: ticket.nature,
            ok_codes: change.apply.ok_codes().to_vec(),
            last: ticket.last,
            backward: self.pass == Pass::Undo,
            owes: self.pass == Pass::Forward && self.owed.get(&self.eval.target) == Some(&false),
            hidden: self.secretive,
            bound: ticket.bound,
        };
        let undo = self.undo_of(change, ticket.lane).filter(|_| !attempt.backward);
        self.write_unwritten();
        context.journal.record(Record::Intent(Box::new(Intent {
            node: self.id(),
            key: key.into(),
            attempt: attempt.clone(),
            undo,
        })));

        let switch = match self.get_ready(&session).await {
            Ok(switch) => switch,
            Err(failure) => {
                self.end(key, End::NeverRan);
                return Err(failure);
            }
        };
        context.emit(Event::Applying { id: self.id(), summary: ticket.summary });
        let (id, shown, marker) = (self.id(), !self.withholds, self.marker());
        let output = |line: &str| {
            if shown {
                context.emit(Event::Output { id: id.clone(), line: line.into() });
            }
        };
        let request = host::Attempt {
            id: &attempt.id,
            timeout: self.settings.timeout,
            owes: attempt.owes.then_some(&marker),
            secret: self.secretive || context.secrets.occur_in(&change.summary),
            deadman: switch.as_deref(),
            output: &output,
        };
        let answer = match switch {
            Some(_) => Box::pin(self.apply_watchfully(&session, &request, &change.apply)).await,
            None => Box::pin(session.apply(&request, &change.apply)).await,
        };
        let answer = match answer {
            Err(failure) if failure.kind == FailureKind::OutcomeUnknown => {
                Box::pin(self.recover(key, &attempt)).await?
            }
            answer => answer,
        };
        if let (true, true, Ok(result)) = (ticket.secret, ticket.bound, &answer) {
            context.secrets.generate(result.stdout.trim());
        }
        if self.line_state(key).is_some_and(|line| line.end.is_none()) {
            self.end(key, self.end_of(&attempt, &answer));
        }
        answer
    }

    /// All that must be durable and armed before a change. Gives the dead-man switch's id.
    async fn get_ready(&mut self, session: &Session) -> Result<Option<String>, Failure> {
        let switch = self.note_switch();
        self.eval.context.journal.commit().await?;
        if let Some(switch) = &switch {
            Box::pin(self.arm(session, switch)).await?;
        }
        Ok(switch)
    }

    fn undo_of(&self, change: &Change, lane: Option<String>) -> Option<Undo> {
        let secrets = &self.eval.context.secrets;
        let described =
            change.undo.as_ref().or(change.after_undo.as_ref()).map(Op::describe).or(change.leftover.clone())?;
        Some(Undo::Change(Box::new(UndoChange {
            host: self.eval.target.clone(),
            summary: secrets.redacted(described),
            op: change.undo.as_ref().map(|op| secrets.seal(op)),
            afterwards: change.after_undo.as_ref().map(|op| secrets.seal(op)),
            leftover: change.leftover.as_ref().map(|text| secrets.redacted(text)),
            lane: lane.map(|lane| secrets.redacted(lane)),
        })))
    }

    /// Hosts that one run served must not get different content because a local file changed in between.
    fn note_source(&self, op: &Op) -> Result<(), Failure> {
        let Some((path, sha256)) = op.source() else { return Ok(()) };
        let journal = &self.eval.context.journal;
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

    fn end(&self, key: &str, end: End) {
        self.eval.context.journal.record(Record::Ended { node: self.id(), key: key.into(), end });
    }

    fn end_of(&self, attempt: &Attempt, answer: &Result<CommandResult, Failure>) -> End {
        match answer {
            Ok(result) => {
                End::Applied(attempt.bound.then(|| self.seal(&Value::Result(result.clone()), attempt.hidden)))
            }
            Err(Failure { kind: FailureKind::NotStarted | FailureKind::Stale | FailureKind::Held, .. }) => {
                End::NeverRan
            }
            Err(failure) => {
                let mut failure = self.withhold_output(failure.clone());
                self.eval.context.secrets.clean_failure(&mut failure);
                End::Failed(Box::new(failure))
            }
        }
    }

    /// After a lost link: the outer error leaves the attempt open, and the inner result is the attempt's own.
    async fn recover(&mut self, key: &str, attempt: &Attempt) -> Result<Result<CommandResult, Failure>, Failure> {
        let again =
            |why| Err(Failure::of(FailureKind::Stale, format!("the link to {} keeps dropping {why}", attempt.host)));
        match self.ask_host(key, attempt).await? {
            Settled::Exited(result) => Ok(judge_exit(attempt, result)),
            Settled::NeverRan => Ok(again("before the request arrives")),
            _ => {
                self.end(key, End::Lost);
                let Some(line) = self.line_state(key).filter(|_| attempt.nature == Nature::Command) else {
                    return Ok(again("before the change is complete"));
                };
                let done = self.judge_lost(key, &line).await?;
                Ok(if done && !attempt.bound { Ok(CommandResult::default()) } else { again("while the command runs") })
            }
        }
    }

    /// The journal's line, after the host has said how an attempt without an end came out.
    pub async fn settled_line(&mut self, key: &str) -> Result<Option<Line>, Failure> {
        let Some(line) = self.line_state(key) else { return Ok(None) };
        if line.end.is_none() {
            let end = match Box::pin(self.ask_host(key, &line.attempt)).await? {
                Settled::Exited(result) => self.end_of(&line.attempt, &judge_exit(&line.attempt, result)),
                Settled::NeverRan => End::NeverRan,
                _ => End::Lost,
            };
            self.end(key, end);
        }
        Ok(self.line_state(key))
    }

    /// Waits until the attempt is certainly over. From then on it can't start either.
    async fn ask_host(&mut self, key: &str, attempt: &Attempt) -> Result<Settled, Failure> {
        let context = self.context();
        let undo = self.undo_op_at(key)?;
        let decided =
            context.options.assume_done.contains(&self.eval.id) || context.options.rerun.contains(&self.eval.id);
        let (begun, mut last_reached) = (Instant::now(), Instant::now());
        let out_of_reach = RECONNECT_PATIENCE + self.settings.deadman.unwrap_or_default();
        let unknown =
            |why: String| paused(format!("the end of {} on {} was not seen: {why}", attempt.summary, attempt.host));
        loop {
            let asked = async {
                context.connect(&self.eval.id, &attempt.host).await?.settle(&attempt.id, undo.as_ref(), ASK_AGAIN).await
            };
            let what = || format!("{} to say how {} ended", attempt.host, attempt.summary);
            let (why, gave_up) = match context.waiting(&self.eval.id, what, asked).await {
                Ok(Settled::Running) => {
                    last_reached = Instant::now();
                    ("it is still running".into(), begun.elapsed() > self.settings.timeout.unwrap_or(COMMAND_PATIENCE))
                }
                Ok(Settled::Conflict(why)) if !decided && self.pass == Pass::Forward => {
                    context.tally().undecided.push(self.id());
                    return Err(unknown(why));
                }
                Ok(Settled::StateMissing) if !decided && self.pass == Pass::Forward => {
                    context.tally().undecided.push(self.id());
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

    fn undo_op_at(&self, key: &str) -> Result<Option<Op>, Failure> {
        let context = &self.eval.context;
        let sealed = context.journal.state().node(&self.eval.id).and_then(|node| {
            let record = node.lines.get(key)?.record;
            match &node.stack.iter().rfind(|entry| entry.record == record)?.undo {
                Undo::Change(change) => change.op.clone(),
                _ => None,
            }
        });
        Ok(sealed.map(|sealed| context.secrets.open(&sealed)).transpose()?)
    }

    /// Decides about a command whose end the host can't tell: true if it is done, false if it may run again.
    pub async fn judge_lost(&mut self, key: &str, line: &Line) -> Result<bool, Failure> {
        let (context, body) = (self.context(), self.body.clone());
        let guards = body.statements.iter().filter_map(|statement| match &statement.kind {
            Kind::Unless(condition) if !line.attempt.backward => Some(condition),
            _ => None,
        });
        let mut done = context.options.assume_done.contains(&self.eval.id);
        let mut may_repeat = context.options.rerun.contains(&self.eval.id) || self.pass == Pass::CatchUp;
        for guard in guards.filter(|_| !context.options.rerun.contains(&self.eval.id)).collect::<Vec<_>>() {
            self.eval.in_unless = true;
            let tested = self.eval.test(guard).await;
            self.eval.in_unless = false;
            let Ok(tested) = tested else { continue };
            done |= tested.holds;
            // A guard speaks of the whole step, so "not done" clears a command only if it is the step's only one.
            let in_loop = every_line(&body.statements).iter().any(|line| matches!(line.kind, Kind::For { .. }));
            may_repeat |=
                !in_loop && statements::actions(&body.statements).filter(|call| call.verb == "run").count() == 1;
        }
        if done {
            self.end(key, End::Applied(None));
        } else if !may_repeat {
            context.tally().undecided.push(self.id());
            let Attempt { summary, host, .. } = &line.attempt;
            return Err(paused(format!("{summary} began on {host}, and the host has no record of its end"))
                .with_hint("look at the host, then say whether the command is done or should run again"));
        }
        Ok(done)
    }

    /// The name of this step's pending-restart marker.
    fn marker(&self) -> String {
        use sha2::Digest;
        hex::encode(&sha2::Sha256::digest(&self.eval.id)[..12])
    }

    /// If a run that changed this step's files ended before the restart, `changed` is true from the start.
    pub async fn notice_owed(&mut self) -> Result<(), Failure> {
        let target = self.eval.target.clone();
        if self.pass == Pass::Undo || self.owed.contains_key(&target) || !self.reads_changed {
            return Ok(());
        }
        let key = format!("owed@{target}");
        let owed = match self.recall(&key)? {
            Some(owed) => owed == Value::Bool(true),
            None => {
                let owed = self.context().connect(&self.eval.id, &target).await?.is_owed(&self.marker()).await?;
                self.remember(&key, Value::Bool(owed), false);
                owed
            }
        };
        self.eval.frame.changed |= owed;
        self.owed.insert(target, owed);
        Ok(())
    }

    /// Removes the markers that this run set and, going forward, those that it found and has now honoured.
    pub async fn clear_owed(&mut self) -> Result<(), Failure> {
        let context = self.context();
        let mut hosts: Vec<_> = self.owed.iter().filter(|(_, owed)| **owed).map(|(host, _)| host.clone()).collect();
        if let Some(node) = context.journal.state().node(&self.eval.id) {
            hosts.extend(node.lines.values().filter(|line| line.attempt.owes).map(|line| line.attempt.host.clone()));
        }
        hosts.sort();
        hosts.dedup();
        for host in hosts {
            let session: Arc<Session> = context.connect(&self.eval.id, &host).await?;
            // Removing a marker twice does no harm, so a link that drops here is simply tried again.
            if session.clear_owed(&self.marker()).await.is_err() {
                session.clear_owed(&self.marker()).await?;
            }
        }
        Ok(())
    }
}

fn judge_exit(attempt: &Attempt, result: CommandResult) -> Result<CommandResult, Failure> {
    if attempt.ok_codes.contains(&result.code) {
        return Ok(result);
    }
    let failure = Failure::of(FailureKind::Exit, format!("{} exited with {}", attempt.summary, result.code));
    Err(failure.with_output(Some(result.code), printed(&result)))
}
