//! Takes one run of the real interpreter over the simulated hosts.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use kflow_lang::{Args, Plan, Value};
use tokio::runtime::Runtime;

use super::{Problem, Tester};
use crate::event::Event;
use crate::failure::Failure;
use crate::operator::Operator;
use crate::outcome::Outcome;
use crate::run::{Outputs, RollbackMode, Run};
use crate::simulation::{Fleet, Heard, Simulation};
use crate::sync::locked;

/// On the simulated clock.
const LONGEST_RUN: Duration = Duration::from_secs(48 * 3600);

/// What one run did.
#[derive(Default)]
pub(super) struct Ran {
    /// `None` if it was refused, for the reason that follows.
    pub outcome: Option<Outcome>,
    pub refusal: String,
    pub events: Vec<Event>,
    pub outputs: Outputs,
    pub heard: Vec<Heard>,
    /// The hosts at the start and at each checkpoint, each with the number of events before it.
    pub checkpoints: Vec<(usize, Fleet)>,
    pub duration: Duration,
}

struct Agreeable;

#[async_trait]
impl Operator for Agreeable {
    async fn confirm(&self, _step: &str, _question: &str) -> bool {
        true
    }
}

/// A runtime whose clock jumps ahead whenever all its tasks wait.
pub(super) fn simulated_time() -> Result<Runtime, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.map_err(|error| Failure::new(format!("can't start the test: {error}")))
}

pub(super) fn with_options(mut run: Run, args: &Args) -> Run {
    run = run.jobs(args.get("jobs").and_then(Value::as_int).and_then(|jobs| jobs.try_into().ok()).unwrap_or(1));
    if let Some(stage) = args.text("until") {
        run = run.until(stage);
    }
    run = match args.text("rollback") {
        Some("all") => run.rollback(RollbackMode::All),
        Some("none") => run.rollback(RollbackMode::None),
        _ => run,
    };
    if args.flag("approve") == Some(false) { run } else { run.operator(Agreeable) }
}

fn is_checkpoint(plan: &Plan, event: &Event) -> bool {
    let id = match event {
        Event::StageFinished { id } => id.clone(),
        Event::BatchStarted { stage, number: number @ 2.., .. } => format!("{stage}#{}", number - 1),
        _ => return false,
    };
    plan.sections().iter().any(|section| section.id == id && section.checkpoint)
}

impl Tester {
    /// The error is a probe that had no answer, or a mistake in an answer.
    pub(super) fn play(&self, runtime: &Runtime, simulation: &Simulation, mut run: Run) -> Result<Ran, Box<Problem>> {
        let ran = Arc::new(Mutex::new(Ran { checkpoints: vec![(0, simulation.snapshot())], ..Ran::default() }));
        let (plan, reached) = (run.plan().clone(), self.reached.clone());
        run.options.trace = Some(Box::new(move |span| _ = locked(&reached).insert(plan.recipe().mark(span))));
        let (sender, mut outputs) = tokio::sync::oneshot::channel();
        run.outputs = Some(sender);
        let (plan, noted, hosts) = (run.plan().clone(), ran.clone(), simulation.clone());
        let run = run.observer(move |event| {
            let mut ran = locked(&noted);
            match event {
                Event::Applying { id, summary } if !is_undoing(&ran.events, id) => {
                    hosts.with(|inner| inner.announced = Some((id.clone(), summary.clone())));
                }
                Event::UndoStarted { .. } | Event::StepFinished(_) => hosts.with(|inner| inner.announced = None),
                _ if is_checkpoint(&plan, event) => {
                    let at = ran.events.len();
                    ran.checkpoints.push((at, hosts.snapshot()));
                }
                _ => {}
            }
            ran.events.push(event.clone());
        });
        simulation
            .with(|inner| (inner.control, inner.heard, inner.changes) = (Some(run.control()), Vec::new(), Vec::new()));
        let (ended, duration) = runtime.block_on(async {
            let began = tokio::time::Instant::now();
            let ended = (tokio::time::timeout(LONGEST_RUN, run).await, began.elapsed());
            // The tasks of a run that was stopped at once hold its journal until they have been dropped.
            tokio::time::sleep(Duration::from_millis(1)).await;
            ended
        });
        let mut ran = Ran {
            duration,
            outputs: outputs.try_recv().unwrap_or_default(),
            heard: simulation.heard(),
            ..std::mem::take(&mut *locked(&ran))
        };
        simulation.with(|inner| (inner.control, inner.announced) = (None, None));
        if let Some(mistake) = simulation.with(|inner| std::mem::take(&mut inner.mistakes).into_iter().next()) {
            return Err(Box::new(ran.explain(Problem::mistake(mistake))));
        }
        if let Some(probe) = ran.heard.iter().find(|heard| heard.code.is_none()) {
            return Err(Box::new(Problem { heard: ran.heard.clone(), ..unanswered(probe, ran.last_step()) }));
        }
        match ended.map_err(|_| ran.explain(Problem::new("the run did not end within 48 simulated hours")))? {
            Ok(outcome) => ran.outcome = Some(outcome),
            Err(refusal) => ran.refusal = refusal.to_string(),
        }
        Ok(ran)
    }
}

/// A rollback block's lines are announced as changes too.
fn is_undoing(events: &[Event], step: &str) -> bool {
    let turn = |event: &Event| match event {
        Event::UndoStarted { id, .. } if id == step => Some(true),
        Event::StepStarted { id, .. } if id == step => Some(false),
        _ => None,
    };
    events.iter().rev().find_map(turn).unwrap_or(false)
}

pub(super) fn unanswered(probe: &Heard, step: Option<String>) -> Problem {
    let step = step.map(|step| format!(", in {step}")).unwrap_or_default();
    let hint = format!("add this to a `given` for {}:\n{}", probe.host, probe.answer_to_add());
    Problem { hint: Some(hint), ..Problem::new(format!("a probe has no answer{step}")) }
}

impl Ran {
    fn last_step(&self) -> Option<String> {
        self.events.iter().rev().find_map(|event| match event {
            Event::StepStarted { id, .. } => Some(id.clone()),
            Event::UndoStarted { id, .. } => Some(format!("the undo of {id}")),
            _ => None,
        })
    }
}
