//! What one pass over a step works with, whatever its mode.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kflow_lang::lower::{LineId, Routine};
use kflow_lang::size::Total;
use kflow_lang::{Body, Expr, Locals, Plan, Value};
use petgraph::graph::NodeIndex;
use regex::Regex;

use super::ahead::Lead;
use super::memory::Memory;
use super::secrecy::Secrecy;
use crate::event::{ChangeReport, Finding};
use crate::exec::context::Context;
use crate::exec::evaluate::{Evaluator, PROBE_TIMEOUT};
use crate::exec::locks::{Held, Slot};
use crate::exec::schedule::{enclosing, step_at};
use crate::failure::Failure;
use crate::host::Host;
use crate::journal::node::NodeState;
use crate::secret::Sealed;

pub(in crate::exec) struct StepRun {
    pub eval: Evaluator,
    pub body: Arc<Body>,
    pub host: String,
    /// The batch of a rolling stage that the step is in.
    pub batch: Option<usize>,
    pub slot: Slot,
    pub settings: Settings,
    pub memory: Memory,
    pub lead: Lead,
    pub secrecy: Secrecy,
    pub scope: Scope,
    /// For each host that was asked, whether an earlier run left this step's restart undone there.
    pub restarts_due: HashMap<String, bool>,
    pub product: Product,
    /// How many turns its loops have taken.
    pub turns: usize,
    /// What it has computed and reported, all of which is kept.
    pub held: Total,
    /// Under `require_all`: the requirements that have failed so far.
    pub unmet: Option<Failure>,
}

#[derive(Default)]
pub(in crate::exec) struct Settings {
    pub timeout: Option<Duration>,
    pub retries: u64,
    pub delay: Duration,
    pub matching: Option<Regex>,
}

/// Whose lines are being read: the step's own, or those of an action that is written in kflow.
pub(in crate::exec) struct Scope {
    pub routine: Arc<Routine>,
    /// `unless` held.
    pub already_done: Option<String>,
    /// One of its lines reads `changed`.
    pub reads_changed: bool,
    /// The line that uses this action, with the variables there.
    pub caller: Option<Box<(Scope, LineId, Locals)>>,
}

/// What goes into the step's report.
#[derive(Default)]
pub(in crate::exec) struct Product {
    pub changes: Vec<ChangeReport>,
    pub findings: Vec<Finding>,
    pub outputs: BTreeMap<String, Sealed>,
    /// The hosts on which a change may bear on kflow's own login.
    pub logins_changed: std::collections::BTreeSet<String>,
}

/// Why a list of lines ended before its last.
pub(in crate::exec) enum Stop {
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

impl Scope {
    pub fn new(eval: &Evaluator, routine: &Arc<Routine>) -> Self {
        let lines =
            routine.with_definitions().into_iter().flat_map(|routine| kflow_lang::lower::flatten(&routine.lines));
        let reads_changed = lines.flat_map(|line| line.expressions()).any(|expr| eval.uses(expr).changed);
        Self { routine: routine.clone(), already_done: None, reads_changed, caller: None }
    }
}

impl StepRun {
    pub fn new(context: &Arc<Context>, plan: &Plan, node: NodeIndex, slot: Slot) -> Box<Self> {
        let (step, id) = (step_at(plan, node).expect("only steps are run"), &plan.graph()[node].id);
        let eval = Evaluator::new(context, plan, id, &step.env, &step.host);
        let mut around = enclosing(plan, plan.graph()[node].section);
        Box::new(Self {
            body: step.body.clone(),
            host: step.host.clone(),
            batch: around.find(|&section| plan.sections()[section].batch.is_some()),
            slot,
            settings: Settings::default(),
            memory: Memory::new(context, id),
            lead: Lead::default(),
            secrecy: Secrecy::new(&eval, &step.body.routine),
            scope: Scope::new(&eval, &step.body.routine),
            restarts_due: HashMap::new(),
            product: Product::default(),
            turns: 0,
            held: Total::default(),
            unmet: None,
            eval,
        })
    }

    pub fn context(&self) -> Arc<Context> {
        self.eval.context.clone()
    }

    pub fn id(&self) -> String {
        self.eval.id.clone()
    }

    /// A copy of what the journal knows of the step.
    pub fn node(&self) -> NodeState {
        self.memory.with_node(NodeState::clone).unwrap_or_default()
    }

    /// The host that probes and actions now go to.
    pub async fn connect(&self) -> Result<Arc<dyn Host>, Failure> {
        self.eval.context.connect(&self.eval.id, &self.eval.target).await
    }

    pub async fn read_settings(&mut self) -> Result<(), Failure> {
        let body = self.body.clone();
        self.settings.timeout = self.eval.duration(body.timeout.as_ref()).await?;
        self.eval.timeout = self.settings.timeout.unwrap_or(PROBE_TIMEOUT);
        let Some(retry) = &body.retry else { return Ok(()) };
        self.settings.retries = self.eval.count(Some(&retry.times)).await?.unwrap_or_default();
        self.settings.delay = self.eval.duration(retry.delay.as_ref()).await?.unwrap_or(Duration::from_secs(1));
        if let Some(matching) = &retry.matching {
            let pattern = Regex::new(&self.eval.text(matching).await?);
            let invalid = |error: regex::Error| self.eval.at(matching.span, Failure::new(error.to_string()));
            self.settings.matching = Some(pattern.map_err(invalid)?);
        }
        Ok(())
    }

    pub async fn take_locks(&mut self) -> Result<Vec<Held>, Failure> {
        let (context, body, mut names) = (self.context(), self.body.clone(), Vec::new());
        for lock in &body.locks {
            names.push(self.eval.text(lock).await?);
        }
        // Taken in one order, so that two steps can't each hold what the other wants.
        names.sort();
        names.dedup();
        let mut held = Vec::new();
        for name in names {
            let lock = context.locks.get(format!("lock {name}")).lock_owned();
            held.push(self.slot.idle(context.waiting(&self.eval.id, || format!("the lock \"{name}\""), lock)).await);
        }
        Ok(held)
    }

    /// What an earlier sitting saved under this key.
    pub fn recall(&mut self, key: &str) -> Result<Option<Value>, Failure> {
        let saved = self.memory.saved(key);
        self.eval.read_hidden |= saved.as_ref().is_some_and(Sealed::is_hidden);
        Ok(saved.map(|sealed| self.eval.context.secrets.open(&sealed)).transpose()?)
    }

    pub fn bind(&mut self, name: &str, value: Arc<Value>, hidden: bool) {
        if hidden {
            self.secrecy.hidden_locals.insert(name.into());
        }
        self.eval.frame.locals.insert(name.into(), value);
    }

    /// A variable that can't be opened stays unbound, and fails a rollback block only if it is read.
    pub fn open_locals(&self, locals: &BTreeMap<String, Sealed>) -> Locals {
        let open =
            |(name, sealed): (&String, _)| Some((name.clone(), Arc::new(self.eval.context.secrets.open(sealed).ok()?)));
        locals.iter().filter_map(open).collect()
    }

    /// Whether the value may hold a secret in a form that redaction would miss.
    pub fn is_hidden(&self, expr: &Expr) -> bool {
        self.is_derived(expr) || (self.secrecy.makes_secrets && self.eval.uses(expr).probes)
    }

    /// Whether the value was worked out from a secret.
    pub fn is_derived(&self, expr: &Expr) -> bool {
        self.eval.is_sensitive(expr) || self.reads_hidden(expr)
    }

    /// Whether a condition that does not hold may show its operands.
    pub fn shows_values(&self, condition: &Expr) -> bool {
        !self.secrecy.withholds && !self.reads_hidden(condition)
    }

    fn reads_hidden(&self, expr: &Expr) -> bool {
        self.scope.routine.locals_in(expr.span).any(|name| self.secrecy.hidden_locals.contains(name))
    }

    pub fn report_change(&mut self, summary: String, diff: Option<String>) {
        self.eval.frame.changed = true;
        self.product.changes.push(ChangeReport { summary, diff, output: None });
    }
}
