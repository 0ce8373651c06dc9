//! `fail_each`: fails each change of a run in turn, and compares the hosts with the last checkpoint.

use kflow_lang::testing::Pattern;
use kflow_lang::{Args, Plan};

use super::lines::texts;
use super::runs::{Ran, simulated_time, with_options};
use super::{Problem, Tested, Tester, side_by_side};
use crate::event::Event;
use crate::exec::Losses;
use crate::outcome::{Outcome, Verdict};
use crate::run::Bookmark;
use crate::simulation::{Change, Fleet, Sabotage, Simulation, Timing};

/// One fault in an early step's undo fails every later trial too, so only the first few are told.
const MOST_PROBLEMS: usize = 3;

/// How a run ended that was made to fail.
enum Trial {
    Undone,
    Irreversible,
}

impl Tester {
    fn play_on(
        &self,
        simulation: &Simulation,
        plan: &Plan,
        bookmark: Option<Bookmark>,
        so_far: Ran,
    ) -> Result<Ran, Box<Problem>> {
        let mut run = with_options(self.kflow.simulated(simulation).run(plan.clone()), &Args::default());
        // With other hosts going on, there would be no one checkpoint to compare with.
        (run.bookmark, run.options.losses) = (bookmark, Losses::Nowhere);
        self.play(&simulated_time()?, simulation, run, so_far)
    }

    pub(super) fn fail_each(&self, plan: &Plan, start: &Fleet, args: &Args, tested: &mut Tested) {
        let (whole, changes) = match self.changes_to_fail(plan, start, args) {
            Ok(found) => found,
            Err(problem) => return tested.problems.push(*problem),
        };
        let timings =
            |change: &Change| [Some(Timing::BeforeItsEffect), change.has_effect.then_some(Timing::AfterItsEffect)];
        let sabotages: Vec<_> = (changes.iter())
            .flat_map(|change| {
                timings(change).into_iter().flatten().map(|timing| Sabotage {
                    change: change.clone(),
                    timing,
                    has_struck: false,
                })
            })
            .collect();
        let except: Vec<_> = texts(args, "except").map(Pattern::new).collect();
        let trials = side_by_side(&sabotages, |sabotage| {
            self.trial(&whole, sabotage, &except).map_err(|mut problem| {
                let Change { step, summary, .. } = &sabotage.change;
                let when = if sabotage.timing == Timing::AfterItsEffect { " after taking effect" } else { "" };
                let summary = summary.lines().next().unwrap_or_default();
                problem.message = format!("when {step} fails{when} at \"{summary}\": {}", problem.message);
                problem
            })
        });
        tested.sabotaged += trials.len();
        tested.irreversible += trials.iter().filter(|trial| matches!(trial, Ok(Trial::Irreversible))).count();
        let mut problems: Vec<_> = trials.into_iter().filter_map(Result::err).map(|problem| *problem).collect();
        let all = problems.len();
        problems.dedup_by(|a, b| a.hint == b.hint && a.details.first() == b.details.first());
        problems.truncate(MOST_PROBLEMS);
        let more = (all > problems.len()).then(|| {
            Problem::new(format!("{} more of its {} failures went wrong", all - problems.len(), sabotages.len()))
        });
        tested.problems.extend(problems.into_iter().chain(more));
    }

    fn changes_to_fail(&self, plan: &Plan, start: &Fleet, args: &Args) -> Result<(Ran, Vec<Change>), Box<Problem>> {
        let simulation = Simulation::of(start.clone());
        let ran = self.play_on(&simulation, plan, None, Ran::with_starts())?;
        if ran.exit() != 0 {
            return Err(Box::new(ran.explain(Problem::new(format!(
                "with nothing made to fail, the run ends with exit code {}",
                ran.exit()
            )))));
        }
        let steps: Vec<_> = texts(args, "steps").map(Pattern::new).collect();
        let mut changes = simulation.with(|inner| std::mem::take(&mut inner.changes));
        changes.retain(|change| steps.is_empty() || steps.iter().any(|step| step.matches(&change.step)));
        match changes.is_empty() {
            true => {
                Err(Box::new(Problem { is_mistake: true, ..ran.explain(Problem::new("there is no change to fail")) }))
            }
            false => Ok((ran, changes)),
        }
    }

    /// It starts just before the step that is to fail, since all until there would be as in the whole run.
    fn trial(&self, whole: &Ran, sabotage: &Sabotage, except: &[Pattern]) -> Result<Trial, Box<Problem>> {
        let (start, so_far) =
            whole.before(&sabotage.change.step).ok_or_else(|| Problem::new("the step's start was not seen"))?;
        let simulation = Simulation::of(start.fleet.clone());
        simulation.with(|inner| inner.sabotage = Some(sabotage.clone()));
        let ran = self.play_on(&simulation, &start.bookmark.plan, Some(start.bookmark.clone()), so_far)?;
        let wrong = |problem| Err(Box::new(ran.explain(problem)));
        let Some(outcome) = ran
            .outcome
            .as_ref()
            .filter(|_| simulation.with(|inner| inner.sabotage.take().is_some_and(|it| it.has_struck)))
        else {
            return wrong(Problem::new("the run did not reach that change again"));
        };
        match outcome.verdict {
            Verdict::Failed => {}
            Verdict::Incomplete if is_irreversible(outcome) => return Ok(Trial::Irreversible),
            Verdict::Incomplete => return wrong(Problem::new("the undo is incomplete")),
            Verdict::Done | Verdict::Paused => {
                return wrong(Problem::new(format!("the run ends with exit code {}", outcome.exit_code)));
            }
        }
        let now = simulation.snapshot();
        let mut moments = moments_to_return_to(&ran).map(|moment| now.differences_from(moment));
        let mut differences = moments.next().unwrap_or_default();
        for others in moments {
            differences.retain(|one| others.iter().any(|other| (&other.host, &other.name) == (&one.host, &one.name)));
        }
        differences.retain(|difference| !except.iter().any(|pattern| pattern.matches(&difference.name)));
        let Some(first) = differences.first() else { return Ok(Trial::Undone) };
        let hint = format!("if that is as it should be, write `fail_each except: [\"{}\"]`", first.name);
        let details = differences.iter().map(ToString::to_string).collect();
        wrong(Problem {
            details,
            hint: Some(hint),
            ..Problem::new("the hosts are not as they were at the last checkpoint")
        })
    }
}

/// Whether all that stays does so because an `irreversible` line has said so.
fn is_irreversible(outcome: &Outcome) -> bool {
    let mut left = outcome.undos.iter().flat_map(|undo| &undo.left).peekable();
    let is_declared = |left: &String| {
        left.starts_with("irreversible: ")
            || (left.starts_with("stays, because ") && left.ends_with(" is irreversible"))
    };
    outcome.undos.iter().all(|undo| undo.failure.is_none()) && left.peek().is_some() && left.all(is_declared)
}

/// The last checkpoint. A step that began before it and was undone after it, such as a `temporary` one, takes its own
/// changes further back, so the checkpoints since before that step follow.
fn moments_to_return_to(ran: &Ran) -> impl Iterator<Item = &Fleet> {
    let last = ran.checkpoints.last().map_or(0, |(at, _)| *at);
    let is_undone_later = |step: &str| {
        ran.events[last..].iter().any(|event| matches!(&**event, Event::UndoStarted { id, .. } if id == step))
    };
    let began = ran.events[..last]
        .iter()
        .position(|event| matches!(&**event, Event::StepStarted { id, .. } if is_undone_later(id)));
    let earliest = ran.checkpoints.iter().rposition(|(at, _)| *at <= began.unwrap_or(last)).unwrap_or(0);
    ran.checkpoints[earliest..].iter().rev().map(|(_, fleet)| &**fleet)
}
