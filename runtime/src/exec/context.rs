//! What every task of one sitting shares. A sitting is one process's turn at a run.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use kflow_lang::{Plan, Span};
use tokio::sync::{OwnedRwLockReadGuard, Semaphore};
use tokio_util::sync::CancellationToken;

use super::fleet::Fleet;
use super::forecast::Forecast;
use super::gauge::Watches;
use super::locks::Locks;
use crate::action::Action;
use crate::builder::Kflow;
use crate::control::Control;
use crate::event::{Event, Finding, UndoPreview, UndoReport};
use crate::failure::{Failure, FailureKind};
use crate::host::{Caller, Hosts, Previews, Route};
use crate::journal::Journal;
use crate::journal::record::{Finished, Record};
use crate::operator::Operator;
use crate::outcome::{Problem, Rehearsed};
use crate::run::RollbackMode;
use crate::secret::Secrets;
use crate::sync::locked;

/// What a sitting is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Go on in the direction that the journal has.
    Run,
    DryRun,
    Offline,
    Rehearse,
    RollBack,
    PreviewRollback,
    Abandon,
    Prune,
}

impl Purpose {
    pub fn is_preview(self) -> bool {
        matches!(self, Self::DryRun | Self::Offline)
    }

    pub fn changes_nothing(self) -> bool {
        self.is_preview() || self == Self::PreviewRollback
    }

    /// It only lets go of the hosts.
    pub fn only_releases(self) -> bool {
        matches!(self, Self::Abandon | Self::Prune)
    }
}

pub(crate) type Observer = Box<dyn Fn(&Event) + Send + Sync>;

/// Where the run may go on without a host that has failed.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Losses {
    /// In the stages that have `may_lose`.
    #[default]
    AsWritten,
    Anywhere,
    Nowhere,
}

#[derive(Default)]
pub(crate) struct Options {
    pub losses: Losses,
    /// The words after `kflow` that begin this run anew.
    pub command_line: Vec<String>,
    /// A dry run ends with its own exit code unless it is sure that nothing would change.
    pub fails_on_change: bool,
    pub jobs: Option<usize>,
    pub until: Option<String>,
    pub rollback: Option<RollbackMode>,
    pub assume_done: HashSet<String>,
    pub rerun: HashSet<String>,
    /// This sitting brings a corrected recipe.
    pub corrected: bool,
    /// A rollback does not run `temporary` steps again.
    pub skip_temporary: bool,
    /// By step: what to warn of when the sitting begins.
    pub warnings: Vec<(String, String)>,
    /// Is told of each line that is read, and of each rollback block that runs.
    pub trace: Option<Box<dyn Fn(Span) + Send + Sync>>,
    pub observer: Option<Observer>,
    pub operator: Option<Box<dyn Operator>>,
    pub control: Control,
    /// What the recipe's relative paths are relative to.
    pub working_folder: PathBuf,
}

pub(super) const DEFAULT_JOBS: usize = 64;

pub(crate) struct Context {
    pub run: String,
    pub purpose: Purpose,
    pub options: Options,
    pub journal: Journal,
    pub secrets: Arc<Secrets>,
    pub(super) hosts: Arc<dyn Hosts>,
    pub(super) targets: Targets,
    pub(super) fleet: Fleet,
    pub(super) watches: Watches,
    pub(super) forecast: Forecast,
    pub(super) locks: Locks,
    pub(super) passwords: super::passwords::Passwords,
    pub(super) slots: Arc<Semaphore>,
    /// Once cancelled, no step starts going forward.
    pub(super) halt: CancellationToken,
    /// Ends the sitting's background tasks.
    pub(super) over: CancellationToken,
    /// Questions that were answered with yes. Holding it also keeps questions apart.
    pub(super) confirmed: tokio::sync::Mutex<HashSet<String>>,
    /// Replaced when `rolling by:` reorders a stage's hosts.
    plan: Mutex<Plan>,
    actions: Arc<HashMap<String, Arc<dyn Action>>>,
    tally: Mutex<Tally>,
    epoch: u64,
    attempts: AtomicU64,
}

#[derive(Default)]
pub(super) struct Targets {
    pub resolved: Mutex<HashMap<String, Arc<Route>>>,
    /// The hosts whose coming paths have been read.
    pub looked_at: Mutex<HashSet<String>>,
}

/// What this sitting adds to the closing summary.
#[derive(Default)]
pub(super) struct Tally {
    pub problems: Vec<Problem>,
    pub undos: Vec<UndoReport>,
    pub preview: Vec<UndoPreview>,
    /// What rollback blocks reported.
    pub findings: Vec<Finding>,
    pub rehearsal: Vec<Rehearsed>,
    pub kept: usize,
    /// Steps with a command whose end only a person can judge.
    pub undecided: Vec<String>,
    /// Steps that wait at a `confirm`.
    pub unapproved: Vec<String>,
}

impl Tally {
    /// A dropped host's undo that was stuck may be tried again when the whole run goes back.
    pub fn replace_undo(&mut self, report: UndoReport) {
        self.undos.retain(|earlier| earlier.id != report.id);
        self.undos.push(report);
    }
}

impl Context {
    pub fn new(
        kflow: &Kflow,
        (run, recipe): (String, &str),
        purpose: Purpose,
        plan: Plan,
        journal: Journal,
        secrets: Arc<Secrets>,
        options: Options,
    ) -> Self {
        let epoch = journal.state().epoch;
        let real = (kflow.backend)(Caller {
            recipe: recipe.into(),
            exclusive: plan.recipe().is_exclusive(),
            claims: plan.recipe().claims().to_vec(),
            run: run.clone(),
            epoch,
        });
        Self {
            hosts: if purpose.changes_nothing() { Arc::new(Previews::of(real)) } else { real },
            targets: Targets::default(),
            fleet: Fleet::default(),
            watches: Watches::default(),
            forecast: Forecast::default(),
            passwords: Default::default(),
            locks: Locks::default(),
            slots: Arc::new(Semaphore::new(options.jobs.unwrap_or(DEFAULT_JOBS).clamp(1, Semaphore::MAX_PERMITS))),
            halt: options.control.stopping.child_token(),
            over: CancellationToken::new(),
            confirmed: tokio::sync::Mutex::default(),
            plan: Mutex::new(plan),
            actions: kflow.actions.clone(),
            tally: Mutex::default(),
            attempts: AtomicU64::default(),
            epoch,
            run,
            purpose,
            options,
            journal,
            secrets,
        }
    }

    pub(crate) fn plan(&self) -> Plan {
        locked(&self.plan).clone()
    }

    pub(super) fn replace_plan(&self, plan: Plan) {
        *locked(&self.plan) = plan;
    }

    pub(super) fn action(&self, verb: &str) -> Result<Arc<dyn Action>, Failure> {
        let missing = || Failure::new(format!("the recipe was loaded with an action `{verb}` that this run lacks"));
        self.actions.get(verb).cloned().ok_or_else(missing)
    }

    pub(super) fn tally(&self) -> MutexGuard<'_, Tally> {
        locked(&self.tally)
    }

    pub(super) fn new_attempt_id(&self) -> String {
        format!("{}-{}", self.epoch, self.attempts.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub(super) fn stopping(&self) -> &CancellationToken {
        &self.options.control.stopping
    }

    /// What ends a step's wait for a lock or a person. On the way back, a failure has already halted the run.
    pub(super) fn interruption(&self) -> &CancellationToken {
        if self.journal.state().is_going_back() { self.stopping() } else { &self.halt }
    }

    pub(super) fn trace(&self, line: Span) {
        self.options.trace.iter().for_each(|trace| trace(line));
    }

    pub(super) fn emit(&self, mut event: Event) {
        if let Some(observer) = &self.options.observer {
            self.secrets.clean_event(&mut event);
            observer(&event);
        }
    }

    pub(super) fn warn(&self, id: &str, text: impl Into<String>) {
        self.emit(Event::Warning { id: id.into(), text: text.into() });
    }

    /// Notes what went wrong. In a real run nothing new starts after it.
    pub(super) fn problem(&self, id: &str, mut failure: Failure) {
        self.secrets.clean_failure(&mut failure);
        self.tally().problems.push(Problem { id: id.into(), failure });
        if !self.purpose.is_preview() {
            self.halt.cancel();
        }
    }

    /// Records and reports the end of a pass forward. True if the steps behind it may go ahead.
    pub(super) fn conclude_step(&self, id: &str, ended: Result<Box<Finished>, Failure>) -> bool {
        let finished = match ended {
            Ok(finished) => finished,
            Err(pause) => {
                self.problem(id, pause);
                return false;
            }
        };
        let (report, findings) = (finished.report.clone(), finished.findings.clone());
        self.journal.record(Record::Finished(finished));
        // The journal keeps a dropped host's failure, and the run does not halt for it.
        let is_tolerated = self.journal.state().is_forfeit(id);
        let failure = report.failure.clone().filter(|_| !is_tolerated).or(self.journal.check().err());
        let passes = failure.is_none() || self.purpose.is_preview();
        failure.into_iter().for_each(|failure| self.problem(id, failure));
        findings.into_iter().for_each(|finding| self.emit(Event::Finding(finding)));
        self.emit(Event::StepFinished(report));
        passes
    }

    /// Lets a step work on a host, unless the run has dropped it.
    pub(super) fn admit(&self, host: &str) -> Option<OwnedRwLockReadGuard<()>> {
        self.fleet.share(host).filter(|_| !self.journal.state().dropped.contains_key(host))
    }

    pub(super) fn has_failed(&self) -> bool {
        self.tally().problems.iter().any(|problem| problem.failure.kind != FailureKind::Paused)
    }

    /// Awaits `work`, and says what it is if it takes long enough to notice.
    pub(super) async fn waiting<T>(&self, id: &str, what: impl Fn() -> String, work: impl Future<Output = T>) -> T {
        let mut work = Box::pin(work);
        if let Ok(result) = tokio::time::timeout(Duration::from_millis(700), &mut work).await {
            return result;
        }
        self.emit(Event::Waiting { id: id.into(), what: what() });
        work.await
    }
}

pub(super) fn paused(why: impl Into<String>) -> Failure {
    Failure::of(FailureKind::Paused, why)
}
