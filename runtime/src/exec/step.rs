//! One pass over one step: its settings, its memory across crashes, and its report.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kflow_lang::{Body, Plan, Span, Statement, Step, Value, Work, every_line};
use petgraph::graph::NodeIndex;
use regex::Regex;

use super::context::{Context, paused};
use super::evaluate::{Evaluator, PROBE_TIMEOUT};
use super::locks::{Held, Slot};
use super::observe::Observed;
use super::schedule::enclosing;
use super::statements;
use crate::event::{ChangeReport, Finding, Status, StepReport};
use crate::failure::{Failure, FailureKind};
use crate::journal::record::{Finished, Record, Undo};
use crate::secret::Sealed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    Forward,
    /// Looks and predicts, for a dry run or a rehearsal.
    Preview,
    /// Replays an interrupted step as far as it got, to push the rollback blocks that follow what it did.
    CatchUp,
    Undo,
}

/// Why a block ended before its last line.
pub(super) enum Stop {
    Failed(Failure),
    /// `when` was false.
    Skipped(String),
    /// Catching up reached work that never began.
    CaughtUp,
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

#[derive(Default)]
pub(super) struct Settings {
    pub timeout: Option<Duration>,
    pub retries: u64,
    pub delay: Duration,
    pub matching: Option<Regex>,
    pub deadman: Option<Duration>,
}

/// What is journaled only when a change follows, so that a step that changes nothing costs nothing.
pub(super) enum Unwritten {
    Value { key: String, value: Arc<Value>, hidden: bool },
    Push { key: String, undo: Undo },
}

pub(super) struct Walk {
    pub eval: Evaluator,
    pub body: Arc<Body>,
    pub host: String,
    pub pass: Pass,
    pub slot: Slot,
    pub settings: Settings,
    /// The step is in a batch of a rolling stage.
    pub batch: Option<usize>,
    /// The step makes secrets, so the values that it reads from hosts are kept out of the journal.
    pub secretive: bool,
    /// What commands print may hold a secret that is not marked yet.
    pub withholds: bool,
    pub shows_output_after: Option<Span>,
    /// Variables whose values may hold a secret that can't be recognised.
    pub hidden_locals: HashSet<String>,
    pub key_prefix: String,
    keys_used: HashMap<u32, u32>,
    pub unwritten: Vec<Unwritten>,
    /// `unless` held.
    pub already_done: Option<String>,
    /// A `repeat: true` command ran again, so what was derived from it is stale.
    pub repeated: bool,
    pub reads_changed: bool,
    /// Whether each host that was asked has this step's pending-restart marker.
    pub owed: HashMap<String, bool>,
    /// Under `deadman`: the rollback blocks that follow the current action.
    pub blocks_ahead: Vec<usize>,
    /// Under `deadman`: the connection in use was made before the latest change.
    pub link_is_stale: bool,
    /// In a preview: why it is unknown what the step would change.
    pub changes_unknown: Option<String>,
    /// In a preview: why it is unknown whether the step would pass.
    pub result_unknown: Option<String>,
    /// Present while a rehearsal looks at the step.
    pub observed: Option<Observed>,
    pub changes: Vec<ChangeReport>,
    pub findings: Vec<Finding>,
    pub outputs: BTreeMap<String, Sealed>,
}

pub(crate) fn step_at(plan: &Plan, node: NodeIndex) -> Option<&Step> {
    match &plan.graph()[node].work {
        Work::Step(step) => Some(step),
        _ => None,
    }
}

/// Whether [`Walk::next_key`] made this key from this text, going forward.
pub(super) fn is_key_of(key: &str, text: &str) -> bool {
    key.starts_with(&format!("{:08x}.", crc32fast::hash(text.as_bytes())))
}

fn marks_secrets(eval: &Evaluator, lines: &[Statement]) -> bool {
    every_line(lines).into_iter().flat_map(statements::expressions).any(|expr| eval.uses(expr).secrets)
}

fn has_secret_command(lines: &[Statement]) -> bool {
    statements::actions(lines).any(|call| call.arguments.iter().any(|(name, _)| name == "secret"))
}

impl Walk {
    pub fn new(context: &Arc<Context>, plan: &Plan, node: NodeIndex, pass: Pass, slot: Slot) -> Box<Self> {
        let step = step_at(plan, node).expect("only steps are walked");
        let eval = Evaluator::new(context, plan, &plan.graph()[node].id, &step.env, &step.host);
        let mut blocks = [&step.body.statements].into_iter().chain(&step.body.rollbacks);
        let secretive = blocks.any(|block| marks_secrets(&eval, block) || has_secret_command(block));
        let mut expressions = every_line(&step.body.statements).into_iter().flat_map(statements::expressions);
        let reads_changed = expressions.any(|expr| eval.uses(expr).changed);
        let batch =
            enclosing(plan, plan.graph()[node].section).find(|&section| plan.sections()[section].batch.is_some());
        Box::new(Self {
            eval,
            body: step.body.clone(),
            host: step.host.clone(),
            pass,
            slot,
            settings: Settings::default(),
            batch,
            secretive,
            withholds: secretive,
            shows_output_after: None,
            hidden_locals: HashSet::new(),
            key_prefix: String::new(),
            keys_used: HashMap::new(),
            unwritten: Vec::new(),
            already_done: None,
            repeated: false,
            reads_changed,
            owed: HashMap::new(),
            blocks_ahead: Vec::new(),
            link_is_stale: false,
            changes_unknown: None,
            result_unknown: None,
            observed: None,
            changes: Vec::new(),
            findings: Vec::new(),
            outputs: BTreeMap::new(),
        })
    }

    pub fn context(&self) -> Arc<Context> {
        self.eval.context.clone()
    }

    pub fn id(&self) -> String {
        self.eval.id.clone()
    }

    /// Evaluates the step's settings and takes its locks.
    pub async fn prepare(&mut self) -> Result<Vec<Held>, Failure> {
        let body = self.body.clone();
        self.settings.timeout = self.eval.duration(body.timeout.as_ref()).await?;
        self.eval.timeout = self.settings.timeout.unwrap_or(PROBE_TIMEOUT);
        if let Some(retry) = &body.retry {
            self.settings.retries = self.eval.count(Some(&retry.times)).await?.unwrap_or_default();
            self.settings.delay = self.eval.duration(retry.delay.as_ref()).await?.unwrap_or(Duration::from_secs(1));
            if let Some(matching) = &retry.matching {
                let pattern = Regex::new(&self.eval.text(matching).await?);
                let invalid = |error: regex::Error| self.eval.at(matching.span, Failure::new(error.to_string()));
                self.settings.matching = Some(pattern.map_err(invalid)?);
            }
        }
        if self.pass == Pass::Forward {
            self.settings.deadman = self.eval.duration(body.deadman.as_ref()).await?;
        }
        let mut names = Vec::new();
        for lock in body.locks.iter().filter(|_| matches!(self.pass, Pass::Forward | Pass::Undo)) {
            names.push(self.eval.text(lock).await?);
        }
        // Taken in one order, so that two steps can't each hold what the other wants.
        names.sort();
        names.dedup();
        let (context, mut held) = (self.context(), Vec::new());
        for name in names {
            let lock = context.locks.get(format!("lock {name}")).lock_owned();
            held.push(self.slot.idle(context.waiting(&self.eval.id, || format!("the lock \"{name}\""), lock)).await);
        }
        Ok(held)
    }

    /// Takes the step forward, or previews it. The error is a pause; a failure is in the report.
    pub async fn run(&mut self) -> Result<Box<Finished>, Failure> {
        let (started_ms, begun) = (jiff::Timestamp::now().as_millisecond(), Instant::now());
        let ended = match self.prepare().await {
            Ok(held) if !held.is_empty() && self.eval.context.halt.is_cancelled() => {
                return Err(paused("the run stopped while this step waited for its lock"));
            }
            Ok(_held) => self.run_body().await,
            Err(failure) => Err(failure.into()),
        };
        let (status, reason, failure) = match ended {
            Err(Stop::Failed(failure)) if failure.kind == FailureKind::Paused => return Err(failure),
            Err(Stop::Failed(failure)) if failure.kind == FailureKind::Unknown && self.pass == Pass::Preview => {
                (Status::Unknown, Some(failure.message), None)
            }
            Err(Stop::Failed(failure)) => (Status::Failed, None, Some(self.withhold_output(failure))),
            Err(Stop::Skipped(reason)) => (Status::Skipped, Some(reason), None),
            Ok(()) | Err(Stop::CaughtUp) => {
                let (status, reason) = self.verdict();
                (status, reason, None)
            }
        };
        let mut report = StepReport {
            id: self.id(),
            host: self.host.clone(),
            status,
            reason,
            changes: std::mem::take(&mut self.changes),
            failure,
            probes: self.eval.outlook.as_mut().map(|outlook| std::mem::take(&mut outlook.probes)).unwrap_or_default(),
            started_ms,
            duration_ms: begun.elapsed().as_millis() as u64,
        };
        self.eval.context.secrets.clean_step(&mut report);
        let (outputs, findings) = (std::mem::take(&mut self.outputs), std::mem::take(&mut self.findings));
        Ok(Box::new(Finished { report, outputs, findings }))
    }

    async fn run_body(&mut self) -> Result<(), Stop> {
        let body = self.body.clone();
        // Once the last `secret()` has been passed, redaction knows every secret, and output can be shown again.
        let unmarked = match self.secretive && !has_secret_command(&body.statements) {
            true => (0..body.statements.len()).rfind(|&line| marks_secrets(&self.eval, &body.statements[line..=line])),
            false => None,
        };
        self.shows_output_after = unmarked.map(|line| body.statements[line].span);
        self.block(&body.statements).await?;
        if self.pass == Pass::Forward {
            self.keep_change().await?;
            self.clear_owed().await?;
        }
        Ok(())
    }

    fn verdict(&mut self) -> (Status, Option<String>) {
        let changes = !self.changes.is_empty();
        match self.changes_unknown.take().or(self.result_unknown.take().filter(|_| !changes)) {
            Some(why) => (Status::Unknown, Some(why)),
            None if changes && self.body.temporary => (Status::Ok, Some("temporary".into())),
            None if changes && self.pass == Pass::Preview => (Status::WouldChange, None),
            None if changes => (Status::Changed, None),
            None => (Status::Ok, self.already_done.take()),
        }
    }

    pub fn withhold_output(&self, mut failure: Failure) -> Failure {
        if self.withholds && !failure.output.is_empty() {
            failure.output = "(withheld, because this step handles secrets)".into();
        }
        failure
    }

    /// Names one execution of a line by its text, so that a corrected recipe still finds what its other lines did.
    pub fn next_key(&mut self, text: &str) -> String {
        let hash = crc32fast::hash(text.as_bytes());
        let count = self.keys_used.entry(hash).or_default();
        *count += 1;
        format!("{}{hash:08x}.{count}", self.key_prefix)
    }

    pub fn begin_keys(&mut self, prefix: String) {
        self.key_prefix = prefix;
        self.keys_used.clear();
    }

    /// What an earlier sitting saved under this key.
    pub fn recall(&mut self, key: &str) -> Result<Option<Value>, Failure> {
        let context = &self.eval.context;
        let saved = context.journal.state().node(&self.eval.id).and_then(|node| node.saved.get(key).cloned());
        self.eval.read_hidden |= saved.as_ref().is_some_and(Sealed::is_hidden);
        Ok(saved.filter(|_| self.pass != Pass::Preview).map(|sealed| context.secrets.open(&sealed)).transpose()?)
    }

    pub fn remember(&mut self, key: &str, value: impl Into<Arc<Value>>, hidden: bool) {
        self.unwritten.push(Unwritten::Value { key: key.into(), value: value.into(), hidden });
    }

    pub fn seal(&self, value: &Value, hidden: bool) -> Sealed {
        let secrets = &self.eval.context.secrets;
        if hidden { secrets.hide(value) } else { secrets.seal(value) }
    }

    pub fn write_unwritten(&mut self) {
        for unwritten in std::mem::take(&mut self.unwritten) {
            self.eval.context.journal.record(match unwritten {
                Unwritten::Value { key, value, hidden } => {
                    Record::Saved { node: self.id(), key, value: self.seal(&value, hidden) }
                }
                Unwritten::Push { key, undo } => Record::Pushed { node: self.id(), key, undo },
            });
        }
    }

    pub fn push(&mut self, key: &str, undo: Undo) {
        let context = self.context();
        let state = context.journal.state();
        let node = state.node(&self.eval.id);
        let (pushed, changed) =
            node.map_or((false, false), |node| (node.stack.iter().any(|entry| entry.key == key), node.changed()));
        drop(state);
        match pushed {
            false if changed => context.journal.record(Record::Pushed { node: self.id(), key: key.into(), undo }),
            false => self.unwritten.push(Unwritten::Push { key: key.into(), undo }),
            true => {}
        }
    }
}
