//! Evaluates what is the same before a step's turn as in it.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use kflow_lang::{ActionCall, Args, Command, Expr, Fault, Probe, Value, World};

use crate::exec::bridge::IN_PLACE;
use crate::exec::evaluate::Evaluator;
use crate::sync::locked;

/// It has no hosts and no outputs.
struct Offline {
    /// What a command says that stands as a condition.
    verdict: Option<bool>,
    asked: Mutex<Vec<Command>>,
    deadline: Instant,
}

impl Offline {
    fn new(verdict: Option<bool>) -> Arc<Self> {
        Arc::new(Self { verdict, asked: Mutex::default(), deadline: Instant::now() + IN_PLACE })
    }
}

impl World for Offline {
    fn probe(&self, _: Option<&str>, _: Probe) -> Result<Value, Fault> {
        Err(Fault::Cancelled)
    }

    fn holds(&self, command: &Command) -> Result<bool, Fault> {
        locked(&self.asked).push(command.clone());
        self.verdict.ok_or(Fault::Cancelled)
    }

    fn output(&self, _: &str, _: &str) -> Result<Value, Fault> {
        Err(Fault::Cancelled)
    }

    /// A step that makes secrets is never worked ahead for.
    fn secret(&self, _: &str) {}

    fn is_cancelled(&self) -> bool {
        Instant::now() > self.deadline
    }
}

pub(super) fn arguments(eval: &Evaluator, call: &ActionCall) -> Option<Args> {
    eval.plan.arguments(call, &eval.frame, Offline::new(None)).ok()
}

/// The command, if a condition asks just one and holds exactly when that does.
pub(super) fn command_of(eval: &Evaluator, condition: &Expr) -> Option<Command> {
    let asked_when = |verdict| {
        let world = Offline::new(Some(verdict));
        let tested = eval.plan.test(condition, &eval.frame, world.clone()).ok()?;
        let [command] = <[Command; 1]>::try_from(std::mem::take(&mut *locked(&world.asked))).ok()?;
        (tested.holds == verdict).then_some(command)
    };
    asked_when(true).filter(|_| asked_when(false).is_some())
}
