//! Evaluates a test's expressions against the simulated hosts.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use kflow_lang::testing::Verb;
use kflow_lang::{Args, Command, EvalError, Expr, Fault, Frame, Plan, Probe, Span, Tested, Value, World};

use crate::failure::Failure;
use crate::op::Script;
use crate::simulation::Simulation;

/// Fixtures using fixtures, and answers asking commands.
const MOST_LEVELS: usize = 32;

/// By the id of the step.
pub(super) type Outputs = BTreeMap<String, IndexMap<String, Value>>;

/// The place where some lines of a test are being run.
#[derive(Clone)]
pub(super) struct Scope {
    pub plan: Plan,
    pub frame: Frame,
    pub outputs: Arc<Outputs>,
}

struct View {
    simulation: Simulation,
    host: String,
    outputs: Arc<Outputs>,
}

/// Runs something that may come back here, unless that has gone too deep.
pub(super) fn nested<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    thread_local!(static LEVELS: Cell<usize> = const { Cell::new(0) });
    let outer = LEVELS.get();
    if outer == MOST_LEVELS {
        return Err(Failure::new(format!("fixtures and answers use one another more than {MOST_LEVELS} deep")));
    }
    LEVELS.set(outer + 1);
    let result = work();
    LEVELS.set(outer);
    result
}

impl Scope {
    pub fn host(&self) -> &str {
        self.frame.host.as_deref().unwrap_or("local")
    }

    pub fn set(&mut self, name: &str, value: impl Into<Arc<Value>>) {
        self.frame.locals.insert(name.into(), value.into());
    }

    fn world(&self, simulation: &Simulation) -> Arc<dyn World> {
        Arc::new(View { simulation: simulation.clone(), host: self.host().into(), outputs: self.outputs.clone() })
    }

    /// Gives a failure the place of a line, unless it has one.
    pub fn placed(&self, span: Span, failure: Failure) -> Failure {
        Failure { location: failure.location.clone().or_else(|| Some(Box::new(self.plan.locate(span)))), ..failure }
    }

    fn failure(&self, error: EvalError) -> Failure {
        self.placed(error.span, Failure::new(error.fault.to_string()))
    }

    pub fn eval(&self, simulation: &Simulation, expr: &Expr) -> Result<Value, Failure> {
        self.plan.eval(expr, &self.frame, self.world(simulation)).map_err(|error| self.failure(error))
    }

    pub fn test(&self, simulation: &Simulation, expr: &Expr) -> Result<Tested, Failure> {
        self.plan.test(expr, &self.frame, self.world(simulation)).map_err(|error| self.failure(error))
    }

    pub fn option(&self, simulation: &Simulation, verb: &Verb, name: &str) -> Result<Option<Value>, Failure> {
        let Some(expr) = verb.argument(name) else { return Ok(None) };
        self.plan.option(expr, &self.frame, self.world(simulation)).map_err(|error| self.failure(error))
    }

    pub fn arguments(&self, simulation: &Simulation, verb: &Verb) -> Result<Args, Failure> {
        let argument = |(name, _): &(String, Expr)| {
            self.option(simulation, verb, name).map(|value| Some((name.clone(), value?))).transpose()
        };
        verb.arguments.iter().filter_map(argument).collect()
    }

    /// A file that a line names, from the folder of the file that holds the line.
    pub fn read_file(&self, span: Span, path: &str) -> Result<String, Failure> {
        let path = self.plan.resolve_path(span, path);
        let text = std::fs::read_to_string(&path).map_err(|error| Failure::new(format!("can't read {path}: {error}")));
        text.map_err(|failure| self.placed(span, failure))
    }
}

pub(super) fn texts<'a>(args: &'a Args, name: &str) -> impl Iterator<Item = &'a str> {
    args.get(name).and_then(Value::as_list).unwrap_or_default().iter().filter_map(Value::as_text)
}

pub(super) fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Map(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}

pub(super) fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Value {
    Value::List(items.into_iter().map(Into::into).collect())
}

impl World for View {
    fn probe(&self, host: Option<&str>, probe: Probe) -> Result<Value, Fault> {
        let (host, simulation) = (host.unwrap_or(&self.host), &self.simulation);
        let found = match probe {
            Probe::Sh { command, stdin, env } => {
                let script =
                    Script { stdin, env, user: command.user().map(String::from), ..Script::new(command.script()) };
                nested(|| simulation.respond(host, &script, true)).map(|reply| reply.result.into())
            }
            Probe::Facts => Ok(simulation.on(host, |machine| machine.facts.clone())),
            Probe::Read(path) => simulation.on(host, |machine| {
                Ok(String::from_utf8_lossy(&machine.disk.read(&machine.login.absolute(&path)?)?).as_ref().into())
            }),
            Probe::Exists(path) => simulation
                .on(host, |machine| Ok(machine.disk.follow(&machine.login.absolute(&path)?)?.status.is_some().into())),
            Probe::Sha256(path) => simulation.on(host, |machine| {
                Ok(machine.disk.file(&machine.login.absolute(&path)?)?.sha256.unwrap_or_default().into())
            }),
        };
        found.map_err(|failure| Fault::Failed(failure.message))
    }

    fn holds(&self, command: &Command) -> Result<bool, Fault> {
        let result = self.probe(None, Probe::Sh { command: command.clone(), stdin: None, env: Vec::new() })?;
        Ok(matches!(result, Value::Result(result) if result.code == 0))
    }

    fn output(&self, node: &str, name: &str) -> Result<Value, Fault> {
        let output = self.outputs.get(node).and_then(|outputs| outputs.get(name));
        output.cloned().ok_or_else(|| Fault::Failed(format!("{node} has not given its output `{name}`")))
    }

    fn secret(&self, _text: &str) {}
}
