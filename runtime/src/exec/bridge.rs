//! What an expression can ask of the run: outputs, and probes that the step's task carries out.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use kflow_lang::{Command, EvalError, Fault, Plan, Probe, Value, World};

use super::apart::{Ask, Asker};
use super::context::Context;
use crate::event::Status;
use crate::failure::{Failure, FailureKind};
use crate::secret::Sealed;

/// A longer evaluation would hold up other steps, and the signal that is meant to stop it.
pub(super) const IN_PLACE: Duration = Duration::from_millis(100);

pub(super) fn failure_of(plan: &Plan, error: EvalError) -> Failure {
    let failure = match error.fault {
        Fault::Failed(message) => Failure::new(message),
        Fault::Unknown(why) => Failure::of(FailureKind::Unknown, why),
        Fault::Cancelled => Failure::new("the evaluation was cancelled"),
    };
    Failure { location: Some(Box::new(plan.locate(error.span))), ..failure }
}

/// The run as an expression sees it.
#[derive(Default)]
pub(super) struct Bridge {
    /// A cancelled evaluation may take a moment to end, and must not keep the journal locked meanwhile.
    context: Weak<Context>,
    asker: Option<Asker>,
    /// Until when it may keep one of the runtime's own threads.
    deadline: Option<Instant>,
    wanted_thread: AtomicBool,
    read_hidden: AtomicBool,
}

impl Bridge {
    pub fn without_probes(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: Arc::downgrade(context), ..Self::default() })
    }

    /// For a first try, on the step's own task.
    pub fn in_place(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self {
            context: Arc::downgrade(context),
            deadline: Some(Instant::now() + IN_PLACE),
            ..Self::default()
        })
    }

    pub fn asking(context: Weak<Context>, asker: Asker) -> Arc<Self> {
        Arc::new(Self { context, asker: Some(asker), ..Self::default() })
    }

    /// It has been cancelled because it probes, or takes long.
    pub fn wanted_thread(&self) -> bool {
        self.wanted_thread.load(Ordering::Relaxed)
    }

    /// It has given an output that may hold a secret in a form that redaction would miss.
    pub fn read_hidden(&self) -> bool {
        self.read_hidden.load(Ordering::Relaxed)
    }

    /// For what can be known before a run exists.
    pub fn detached() -> Arc<Self> {
        Arc::default()
    }

    fn ask(&self, host: Option<&str>, probe: Probe, as_condition: bool) -> Result<Value, Fault> {
        self.wanted_thread.store(true, Ordering::Relaxed);
        self.asker.as_ref().ok_or(Fault::Cancelled)?.ask(Ask { host: host.map(String::from), probe, as_condition })
    }
}

impl World for Bridge {
    fn probe(&self, host: Option<&str>, probe: Probe) -> Result<Value, Fault> {
        self.ask(host, probe, false)
    }

    fn holds(&self, command: &Command) -> Result<bool, Fault> {
        let probe = Probe::Sh { command: command.clone(), stdin: None, env: Vec::new() };
        Ok(self.ask(None, probe, true)? == Value::Bool(true))
    }

    fn output(&self, node: &str, name: &str) -> Result<Value, Fault> {
        let context = self.context.upgrade().ok_or(Fault::Cancelled)?;
        let state = context.journal.state();
        // The host's own rollback blocks still read the steps that are undone after them.
        if state.is_forfeit(node) && !state.is_done(node) {
            return Err(Fault::Failed(format!("the host of {node} was dropped, so it has no `{name}`")));
        }
        let finished = state.node(node).and_then(|node| node.finished.as_ref());
        let (sealed, status) =
            (finished.and_then(|end| end.outputs.get(name)).cloned(), finished.map(|end| end.report.status));
        drop(state);
        self.read_hidden.fetch_or(sealed.as_ref().is_some_and(Sealed::is_hidden), Ordering::Relaxed);
        match (sealed, status) {
            (Some(sealed), _) => context.secrets.open(&sealed).map_err(|why| Fault::Failed(why.to_string())),
            (None, Some(Status::Skipped)) => Err(Fault::Failed(format!("{node} was skipped, so it has no `{name}`"))),
            (None, Some(_)) if context.purpose.is_preview() => {
                Err(Fault::Unknown(format!("needs `{name}` from {node}, which has not run")))
            }
            (None, Some(_)) => Err(Fault::Failed(format!("{node} did not reach its `output {name}`"))),
            (None, None) => Err(Fault::Failed(format!("{node} has not run, so it has no `{name}`"))),
        }
    }

    fn lasting_password(&self, path: &str, length: usize) -> Result<String, Fault> {
        let context = self.context.upgrade().ok_or(Fault::Cancelled)?;
        let may_store = !context.purpose.changes_nothing() && !context.hosts.is_simulated();
        context.passwords.get(path, length, may_store).map_err(Fault::Failed)
    }

    fn is_cancelled(&self) -> bool {
        let is_late = self.deadline.is_some_and(|deadline| Instant::now() > deadline);
        if is_late {
            self.wanted_thread.store(true, Ordering::Relaxed);
        }
        is_late || self.asker.as_ref().is_some_and(Asker::is_cancelled)
    }

    fn secret(&self, text: &str) {
        if let Some(context) = self.context.upgrade() {
            context.secrets.generate(text);
        }
    }
}
