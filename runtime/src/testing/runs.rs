//! Takes one run of the real interpreter over the simulated hosts.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use kflow_lang::{Args, Plan, Value};
use tokio::runtime::Runtime;

use super::lines::Outputs;
use super::{Problem, Tester};
use crate::event::Event;
use crate::exec::Context;
use crate::failure::Failure;
use crate::operator::Operator;
use crate::outcome::Outcome;
use crate::run::{Bookmark, RollbackMode, Run};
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
    pub events: Vec<Arc<Event>>,
    pub outputs: Outputs,
    pub heard: Vec<Heard>,
    /// The hosts at the start and at each checkpoint, each with the number of events before it.
    pub checkpoints: Vec<(usize, Arc<Fleet>)>,
    pub duration: Duration,
    starts: Option<Vec<Start>>,
    /// The steps that are at work, and how many undos.
    going_forward: HashSet<String>,
    going_back: usize,
}

/// A moment at which no step was at work.
pub(super) struct Start {
    /// The number of events before it.
    at: usize,
    pub bookmark: Bookmark,
    pub fleet: Fleet,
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
    /// `ran` is what has happened before the run starts. The error is a probe that had no answer, or a mistake in an answer.
    pub(super) fn play(
        &self,
        runtime: &Runtime,
        simulation: &Simulation,
        mut run: Run,
        ran: Ran,
    ) -> Result<Ran, Box<Problem>> {
        let (ran, recipe, reached) = (Arc::new(Mutex::new(ran)), run.plan().recipe().clone(), self.reached.clone());
        run.options.trace = Some(Box::new(move |span| _ = locked(&reached).insert(recipe.mark(span))));
        let (inside, noted, hosts) = (run.inside.clone(), ran.clone(), simulation.clone());
        let run = run.observer(move |event| {
            if let Some(context) = inside.get().and_then(Weak::upgrade) {
                locked(&noted).note(event, &context, &hosts);
            }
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
        let mut ran = Ran { duration, heard: simulation.heard(), ..std::mem::take(&mut *locked(&ran)) };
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

fn outputs_of(context: &Context) -> Outputs {
    let state = context.journal.state();
    let finished = state.nodes.iter().filter_map(|(id, node)| Some((id, &node.finished.as_ref()?.outputs)));
    let open = |(name, sealed): (&String, _)| Some((name.clone(), context.secrets.open(sealed).ok()?));
    finished.map(|(id, outputs)| (id.clone(), outputs.iter().filter_map(open).collect())).collect()
}

pub(super) fn unanswered(probe: &Heard, step: Option<String>) -> Problem {
    let step = step.map(|step| format!(", in {step}")).unwrap_or_default();
    let hint = format!("add this to a `given` for {}:\n{}", probe.host, probe.answer_to_add());
    Problem { hint: Some(hint), ..Problem::new(format!("a probe has no answer{step}")) }
}

impl Ran {
    fn note(&mut self, event: &Event, context: &Context, hosts: &Simulation) {
        let at = self.events.len();
        match event {
            // A rollback block's lines are announced too, but they are not changes to fail.
            Event::Applying { id, summary } if self.going_forward.contains(id) => {
                hosts.with(|inner| inner.announced = Some((id.clone(), summary.clone())));
            }
            Event::StepStarted { id, .. } => {
                if let Some(starts) =
                    self.starts.as_mut().filter(|_| self.going_forward.is_empty() && self.going_back == 0)
                {
                    starts.push(Start { at, bookmark: Bookmark::of(context), fleet: hosts.snapshot() });
                }
                self.going_forward.insert(id.clone());
            }
            Event::StepFinished(step) => {
                self.going_forward.remove(&step.id);
                hosts.with(|inner| inner.announced = None);
            }
            Event::UndoStarted { .. } => {
                self.going_back += 1;
                hosts.with(|inner| inner.announced = None);
            }
            Event::UndoFinished(_) => self.going_back = self.going_back.saturating_sub(1),
            Event::RunFinished(_) => self.outputs = outputs_of(context),
            _ if self.checkpoints.is_empty() || is_checkpoint(&context.plan(), event) => {
                self.checkpoints.push((at, Arc::new(hosts.snapshot())))
            }
            _ => {}
        }
        self.events.push(Arc::new(event.clone()));
    }

    /// A run that keeps its [`Start`]s.
    pub fn with_starts() -> Ran {
        Ran { starts: Some(Vec::new()), ..Ran::default() }
    }

    /// The last moment before a step from which the run can be repeated, and what had happened by then.
    pub fn before(&self, step: &str) -> Option<(&Start, Ran)> {
        let began =
            self.events.iter().position(|event| matches!(&**event, Event::StepStarted { id, .. } if id == step))?;
        let start = self.starts.iter().flatten().rfind(|start| start.at <= began)?;
        let checkpoints = self.checkpoints.iter().filter(|(at, _)| *at < start.at).cloned().collect();
        Some((start, Ran { events: self.events[..start.at].into(), checkpoints, ..Ran::default() }))
    }

    pub fn refused(why: String) -> Ran {
        Ran { refusal: why, ..Ran::default() }
    }

    fn last_step(&self) -> Option<String> {
        self.events.iter().rev().find_map(|event| match &**event {
            Event::StepStarted { id, .. } => Some(id.clone()),
            Event::UndoStarted { id, .. } => Some(format!("the undo of {id}")),
            _ => None,
        })
    }
}
