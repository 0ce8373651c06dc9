//! Plans the changes of steps that only write files and folders, journals them with one sync, and sends them together.
//!
//! Each is planned as a dry run would, on top of those before it. The host tests that prediction before each change, and
//! stops at the first that fails or finds its path otherwise.

use std::collections::HashMap;
use std::sync::Arc;

use kflow_lang::lower::{Act, Effect, Line};
use petgraph::graph::NodeIndex;

use super::{Lead, Leads, MOST_AT_ONCE, Made, offline};
use crate::action::Change;
use crate::exec::locks::Held;
use crate::exec::step::apply::turns;
use crate::exec::step::attempt::{Ticket, intend, may_print_secret};
use crate::exec::step::describe::{describe, look};
use crate::exec::step::lockout;
use crate::exec::step::run::StepRun;
use crate::exec::step::settle;
use crate::failure::{Failure, FailureKind};
use crate::host::{self, Answer, Host, LARGEST_INLINE, preview_of};
use crate::journal::record::{Attempt, End, Record, Unwinding};
use crate::op::{Edit, PathOp, Work};

/// The actions whose plan follows from their arguments and their one path.
const VERBS: [&str; 5] = ["file", "dir", "line", "block", "edit"];

struct Bundle {
    host: Arc<dyn Host>,
    /// The host as the changes so far will leave it.
    foreseen: Arc<dyn Host>,
    steps: Vec<(NodeIndex, Box<StepRun>)>,
    members: Vec<Member>,
    turns: HashMap<String, Held>,
    bytes: usize,
}

/// The change of one line.
struct Member {
    /// Its place among the bundle's steps.
    step: usize,
    key: String,
    change: Change,
    summary: String,
    diff: Option<String>,
}

pub(super) async fn make_together(
    host: Arc<dyn Host>,
    steps: impl Iterator<Item = (NodeIndex, Box<StepRun>)>,
) -> Leads {
    let foreseen = preview_of(host.clone());
    let mut bundle = Bundle { host, foreseen, steps: Vec::new(), members: Vec::new(), turns: HashMap::new(), bytes: 0 };
    for (node, mut step) in steps {
        let is_whole = bundle.add_step(&mut step).await.is_some();
        bundle.steps.push((node, step));
        if !is_whole {
            break;
        }
    }
    let Some(last) = bundle.members.last().filter(|_| bundle.members.len() > 1) else { return Leads::new() };
    bundle.steps.truncate(last.step + 1);
    bundle.send().await.unwrap_or_default()
}

pub(super) fn can_join(lines: &[Line]) -> bool {
    !lines.is_empty() && lines.iter().all(|line| writing_action(line).is_some())
}

fn writing_action(line: &Line) -> Option<&Act> {
    // A local `source:` could be a file that an earlier member writes.
    let is_self_contained = |act: &Act| act.call.arguments.iter().all(|(name, _)| name != "source");
    line.as_act().filter(|act| {
        matches!(act.effect, Effect::Planned) && VERBS.contains(&act.call.verb.as_str()) && is_self_contained(act)
    })
}

/// The bytes that a change adds to the request, if it runs no command and changes nothing but its one path.
fn weight(op: &PathOp) -> Option<usize> {
    let bytes = match op.edit {
        Edit::MakeFolder | Edit::Permit if !op.before.is_kernel_setting() => 0,
        _ => op.plain_content()?.0.len(),
    };
    op.touches_one_name().then_some(bytes)
}

impl Bundle {
    /// Gives `None` where the bundle has to end.
    async fn add_step(&mut self, step: &mut StepRun) -> Option<()> {
        let routine = step.body.routine.clone();
        for line in &routine.lines {
            self.add_line(step, line, writing_action(line)?).await?;
        }
        Some(())
    }

    /// A line that has nothing to change ends the bundle. It leaves no record, so after a crash it would look again, and
    /// could undo what a later member did.
    async fn add_line(&mut self, step: &mut StepRun, line: &Line, act: &Act) -> Option<()> {
        let action = step.eval.context.action(&act.call.verb).ok().filter(|_| self.members.len() < MOST_AT_ONCE)?;
        let args = offline::arguments(&step.eval, &act.call)?;
        // Waiting for one turn while holding others could deadlock.
        for turn in turns(step, (&*action, &args), &*self.host).await.ok()? {
            if !self.turns.contains_key(&turn) {
                self.turns.insert(turn.clone(), step.eval.context.locks.get(turn).try_lock_owned().ok()?);
            }
        }
        let planned = look(step, line, (&*action, &args), &*self.foreseen, false).await.ok()?;
        let [mut change] = <[Change; 1]>::try_from(planned).ok()?;
        lockout::notice(step, &change);
        let Work::Path(op) = &mut change.apply.0 else { return None };
        self.bytes += weight(op)?;
        if self.bytes > LARGEST_INLINE || !step.product.logins_changed.is_empty() {
            return None;
        }
        // A foreseen path lacks the other spellings, by which the cache and the undo know it.
        op.before.places = self.host.follow(&action.lane(&args)?, false).await.ok()?.places;
        self.foreseen.pretend(&change.apply);
        let (summary, diff) = describe(step, &act.call, &change);
        let key = step.memory.next_key(line.id);
        self.members.push(Member { step: self.steps.len(), key, change, summary, diff });
        Some(())
    }

    async fn send(mut self) -> Result<Leads, Failure> {
        let (context, login) = (self.steps[0].1.context(), self.host.login().await?);
        if context.halt.is_cancelled() {
            return Ok(Leads::new());
        }
        let mut attempts = Vec::new();
        for Member { step, key, change, summary, diff, .. } in &self.members {
            let ticket = Ticket::plain(key, summary.clone(), diff.is_some());
            attempts.push(intend(&mut self.steps[*step].1, &ticket, change, &login.machine));
        }
        let answers = match context.journal.commit().await {
            Ok(()) => self.request(&attempts).await,
            Err(failure) => Err(failure),
        };
        Ok(match answers {
            // The intents stay open, and each step settles its own.
            Err(failure) if failure.kind == FailureKind::OutcomeUnknown => {
                self.steps.iter().map(|(node, _)| (*node, Lead { has_begun: true, ..Lead::default() })).collect()
            }
            answers => self.share_out(&attempts, answers.unwrap_or_default()),
        })
    }

    async fn request(&self, attempts: &[Attempt]) -> Result<Vec<Answer>, Failure> {
        let mut changes = Vec::new();
        for (Member { step, change, .. }, Attempt { id, .. }) in self.members.iter().zip(attempts) {
            let secret = may_print_secret(&self.steps[*step].1, change);
            let request = host::Attempt { id, timeout: None, owes: None, secret, deadman: None, output: &|_| {} };
            changes.push((request, &change.apply));
        }
        let first = &self.steps[0].1.eval;
        let what = || format!("{} changes that were sent together", changes.len());
        first.context.waiting(&first.id, what, self.host.apply_in_order(&changes)).await
    }

    /// Journals how each change ended. A step whose changes never ran is as if it had not begun.
    fn share_out(self, attempts: &[Attempt], answers: Vec<Answer>) -> Leads {
        let mut leads: Leads = self.steps.iter().map(|(node, _)| (*node, Lead::default())).collect();
        let mut answers = answers.into_iter();
        for (member, attempt) in self.members.into_iter().zip(attempts) {
            let (step, lead) = (&self.steps[member.step].1, &mut leads[member.step].1);
            let Some(answer) = answers.next() else {
                settle::end(step, &member.key, End::NeverRan);
                continue;
            };
            if answer.as_ref().is_err_and(|failure| failure.kind == FailureKind::OutcomeUnknown) {
                lead.has_begun = true;
                continue;
            }
            let end = settle::end_of(step, attempt, &answer);
            if !matches!(end, End::NeverRan) {
                lead.changes.insert(member.key.clone(), Made { summary: member.summary, diff: member.diff, answer });
                lead.has_begun = true;
            }
            settle::end(step, &member.key, end);
        }
        let begun = leads.iter().take_while(|(_, lead)| lead.has_begun).count();
        for (_, step) in &self.steps[begun..] {
            let reset = Record::Unwound { node: step.id(), how: Unwinding::Whole, report: None, time: None };
            step.eval.context.journal.record(reset);
        }
        // The step at which the bundle stopped goes by itself, and those after it may form the next.
        leads.truncate(begun + 1);
        leads
    }
}
