//! The lines of a test.

use std::sync::Arc;

use kflow_lang::testing::{Line, LineKind, Verb};
use kflow_lang::{Args, Diagnostics, Frame, Input, Inputs, Plan, Recipe, Span, Value};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::lines::{Scope, list, map, texts};
use super::runs::{Ran, simulated_time, unanswered, with_options};
use super::{Problem, Tested, Tester};
use crate::builder::Kflow;
use crate::failure::Failure;
use crate::journal::store::Store;
use crate::resume::Resume;
use crate::simulation::{Fleet, Simulation};

/// A test that is being run.
struct Script<'a> {
    tester: &'a Tester,
    tested: &'a mut Tested,
    reads_exit: bool,
    runtime: Runtime,
    simulation: Simulation,
    scope: Scope,
    /// The error is the recipe's refusal of its inputs.
    subject: Result<Plan, Diagnostics>,
    /// Only a test that resumes or rolls back pays for a journal.
    store: Option<TempDir>,
    last: Option<Ran>,
    last_id: Option<String>,
    before_first_run: Option<Fleet>,
    /// How many `expect` and `fail_each` lines have been reached.
    judged: usize,
}

/// It ends the test.
type Stop = Box<Problem>;

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Stop {
        Box::new(Problem::mistake(failure))
    }
}

pub(super) fn run(tester: &Tester, file: &Recipe, index: usize, tested: &mut Tested) {
    let ended = Script::new(tester, file, index, tested).and_then(|mut script| {
        script.lines(&file.tests()[index].lines)?;
        if script.judged == 0 {
            Err(Failure::new("this test reached no `expect`, so it shows nothing").into())
        } else {
            Ok(())
        }
    });
    tested.problems.extend(ended.err().map(|problem| *problem));
}

fn reopens(lines: &[Line]) -> bool {
    lines.iter().any(|line| match &line.kind {
        LineKind::Verb(verb) => verb.name == "resume" || verb.name == "rollback",
        LineKind::If { then, otherwise, .. } => reopens(then) || reopens(otherwise),
        LineKind::For { lines, .. } => reopens(lines),
        _ => false,
    })
}

impl<'a> Script<'a> {
    fn new(tester: &'a Tester, file: &Recipe, index: usize, tested: &'a mut Tested) -> Result<Script<'a>, Stop> {
        let test = &file.tests()[index];
        let inputs = Inputs { use_examples: true, ..Inputs::default() };
        let subject = file.with_test(index).plan(inputs.clone());
        let own = match &subject {
            Err(refusal) if !test.reads_exit => {
                return Err(Failure::new(format!("the test can't be planned:\n{refusal}")).into());
            }
            planned => {
                planned.clone().or_else(|_| file.plan(inputs)).map_err(|mistakes| Failure::new(mistakes.to_string()))?
            }
        };
        let store = reopens(&test.lines).then(tempfile::tempdir).transpose();
        let mut script = Script {
            tester,
            tested,
            reads_exit: test.reads_exit,
            runtime: simulated_time()?,
            simulation: Simulation::default(),
            scope: Scope { plan: own.clone(), frame: Frame::default(), outputs: Arc::default() },
            subject,
            store: store.map_err(|error| Failure::new(format!("can't make a folder for the journal: {error}")))?,
            last: None,
            last_id: None,
            before_first_run: None,
            judged: 0,
        };
        script.adopt_hosts(&own);
        Ok(script)
    }

    fn adopt_hosts(&mut self, subject: &Plan) {
        self.scope.plan = self.scope.plan.among_hosts_of(subject);
        let mut names = self.scope.plan.hosts().keys();
        self.scope.frame.host = names.find(|name| *name != "local").cloned().or(Some("local".into()));
    }

    fn lines(&mut self, lines: &[Line]) -> Result<(), Stop> {
        lines.iter().try_for_each(|line| {
            self.line(line).map_err(|mut problem| {
                // A probe of the test's own that has no answer is told as one of a run is.
                if let Some(probe) =
                    self.simulation.heard().last().filter(|probe| probe.code.is_none() && problem.is_mistake)
                {
                    *problem = Problem { location: problem.location.take(), ..unanswered(probe, None) };
                }
                problem.location.get_or_insert_with(|| self.scope.plan.locate(line.span));
                problem
            })
        })
    }

    /// Gives the names that a line can read their present values. One that reads a run's has it started first.
    fn refresh(&mut self, line: &Line) -> Result<(), Stop> {
        let is_expect = matches!(&line.kind, LineKind::Verb(verb) if verb.name == "expect");
        let reads_run =
            matches!(line.kind, LineKind::Let { .. }) && self.scope.plan.source(line.span).contains("outcome.");
        if self.last.is_none() && (is_expect || reads_run) {
            self.play("run", &Args::default())?;
        }
        let Some(ran) = &self.last else { return Ok(()) };
        let mut fleet = self.simulation.snapshot();
        let differences = self.before_first_run.iter().flat_map(|before| fleet.differences_from(before));
        let differences = list(differences.map(|difference| difference.to_string()));
        let machines = map(self.scope.plan.hosts().keys().map(|name| {
            let machine = fleet.machine(name);
            let (state, services, packages) =
                (Value::clone(&machine.state), machine.services_value(), machine.packages_value());
            (
                name.as_str(),
                map([
                    ("state", state),
                    ("services", services),
                    ("packages", packages),
                    ("commands", ran.commands(Some(name))),
                ]),
            )
        }));
        let values = [
            ("outcome", ran.value()),
            ("commands", ran.commands(None)),
            ("differences", differences),
            ("machines", machines),
        ];
        values.into_iter().for_each(|(name, value)| self.scope.set(name, value));
        self.scope.set("shared", fleet.shared);
        Ok(())
    }

    fn line(&mut self, line: &Line) -> Result<(), Stop> {
        self.refresh(line)?;
        let (scope, simulation) = (&self.scope, &self.simulation);
        match &line.kind {
            LineKind::Let { name, value } => {
                let value = scope.eval(simulation, value)?;
                self.scope.set(name, value);
            }
            LineKind::If { condition, then, otherwise } => {
                self.lines(if scope.test(simulation, condition)?.holds { then } else { otherwise })?;
            }
            LineKind::For { name, list, lines } => {
                for item in scope.eval(simulation, list)?.as_list().unwrap_or_default() {
                    self.scope.set(name, item.clone());
                    self.lines(lines)?;
                }
            }
            // A recipe that refuses its inputs has no hosts to set up.
            LineKind::Given { .. } if self.subject.is_err() => {}
            LineKind::Given { hosts, lines } => scope.given(simulation, hosts.as_ref(), lines)?,
            LineKind::Verb(verb) if verb.name == "expect" => self.expect(verb, line.span)?,
            LineKind::Verb(verb) => self.verb(&verb.name, &scope.arguments(simulation, verb)?, line.span)?,
            _ => return Err(Failure::new("a test can't run this line").into()),
        }
        Ok(())
    }

    fn verb(&mut self, verb: &str, args: &Args, span: Span) -> Result<(), Stop> {
        match verb {
            "via" => self.scope.frame.host = args.get("host").map(Value::to_string),
            "recipe" => {
                self.subject = self.tester.plan(&self.scope, span, args)?;
                self.last = None;
                match self.subject.clone() {
                    Ok(subject) => self.adopt_hosts(&subject),
                    Err(_) => self.play("run", args)?,
                }
            }
            "fail_each" => {
                let subject = self
                    .subject
                    .as_ref()
                    .map_err(|refusal| Failure::new(format!("the recipe is refused:\n{refusal}")))?;
                let (at, first) = (self.scope.plan.locate(span), self.tested.problems.len());
                self.judged += 1;
                self.tester.fail_each(subject, &self.simulation.snapshot(), args, self.tested);
                self.tested.problems[first..]
                    .iter_mut()
                    .for_each(|problem| _ = problem.location.get_or_insert(at.clone()));
            }
            _ => self.play(verb, args)?,
        }
        Ok(())
    }

    fn expect(&mut self, verb: &Verb, span: Span) -> Result<(), Stop> {
        let (scope, simulation) = (&self.scope, &self.simulation);
        let condition = verb.argument("condition").ok_or_else(|| Failure::new("`expect` needs a condition"))?;
        self.judged += 1;
        let (message, details) = match scope.test(simulation, condition) {
            Ok(verdict) if verdict.holds => return Ok(()),
            Ok(verdict) => {
                let operands = verdict.operands.iter().map(|(text, value)| format!("{text} is {}", shown(value)));
                (
                    scope.option(simulation, verb, "else")?.map_or("this does not hold".into(), |why| why.to_string()),
                    operands.collect(),
                )
            }
            Err(failure) if simulation.heard().last().is_some_and(|probe| probe.code.is_none()) => {
                return Err(failure.into());
            }
            // A file or an output that is not there is as likely the recipe's fault as the test's.
            Err(failure) => (failure.message, Vec::new()),
        };
        let problem = Problem { details, location: Some(scope.plan.locate(span)), ..Problem::new(message) };
        let is_first = self.tested.problems.is_empty();
        self.tested.problems.push(match self.last.as_ref().filter(|_| is_first) {
            Some(ran) => ran.explain(problem),
            None => problem,
        });
        Ok(())
    }

    fn play(&mut self, verb: &str, args: &Args) -> Result<(), Stop> {
        self.before_first_run.get_or_insert_with(|| self.simulation.snapshot());
        let ran = match self.subject.clone() {
            Ok(plan) => self.play_plan(plan, verb, args)?,
            Err(refusal) => Ran::refused(refusal.to_string()),
        };
        if ran.exit() != 0 && !self.reads_exit {
            let hint = format!("if it should, add `expect outcome.exit == {}`", ran.exit());
            return Err(Box::new(ran.explain(Problem {
                hint: Some(hint),
                ..Problem::new(format!("the {verb} ended with exit code {}", ran.exit()))
            })));
        }
        self.scope.outputs = Arc::new(ran.outputs.clone());
        self.last = Some(ran);
        Ok(())
    }

    fn play_plan(&mut self, plan: Plan, verb: &str, args: &Args) -> Result<Ran, Stop> {
        let kflow = Kflow { planned: Some(plan.recipe().clone()), ..self.tester.kflow.simulated(&self.simulation) };
        let store = self.store.as_ref().map(|folder| Store::new(folder.path()));
        let run = match (verb, store) {
            ("dry_run", _) => Ok(kflow.dry_run(plan)),
            ("run", Some(store)) => Ok(kflow.run(plan).store(store)),
            ("run", None) | (_, None) => Ok(kflow.run(plan)),
            (_, Some(store)) => {
                let id = self
                    .last_id
                    .as_ref()
                    .ok_or_else(|| Failure::new(format!("`{verb}` needs a `run` line above it")))?;
                let saved = store.open(id).map_err(|error| Failure::new(error.to_string()))?;
                let secret = |name: String| match plan.inputs().values.get(&name)? {
                    Input::Text(text) | Input::Value(Value::Text(text)) => Some((name, text.clone())),
                    Input::Value(_) => None,
                };
                let [assume_done, rerun] =
                    ["assume_done", "rerun"].map(|name| texts(args, name).map(String::from).collect());
                let with = Resume {
                    secrets: saved.secret_params().into_iter().filter_map(secret).collect(),
                    assume_done,
                    rerun,
                    recipe: None,
                };
                if verb == "resume" { kflow.resume(&saved, with) } else { kflow.roll_back(&saved, with) }
            }
        };
        let ran = match run {
            Ok(run) => self.tester.play(&self.runtime, &self.simulation, with_options(run, args), Ran::default())?,
            Err(refusal) => Ran::refused(refusal.to_string()),
        };
        if let Some(outcome) = ran.outcome.as_ref().filter(|_| verb == "run") {
            self.last_id = Some(outcome.run.clone());
        }
        Ok(ran)
    }
}

/// A long list has an item on each line.
fn shown(value: &Value) -> String {
    match value {
        Value::Text(text) if !text.trim_end().contains('\n') => format!("{text:?}"),
        Value::List(items) if value.quoted().len() > 100 => {
            items.iter().fold("a list of".to_owned(), |text, item| format!("{text}\n  {}", item.quoted()))
        }
        value => value.quoted(),
    }
}
