//! The mode of a dry run: it looks and predicts, and turns what it can't know into a doubt.

use async_trait::async_trait;
use kflow_lang::lower::{Act, Form, Line, flatten};
use kflow_lang::{Check, Kind};

use super::describe::{describe, look};
use super::interpret::{self, At, Mode, Stopwatch};
use super::run::{StepRun, Stop};
use super::vet::vet;
use crate::event::Status;
use crate::exec::forecast::{Footprint, depends_on};
use crate::failure::{Failure, FailureKind};
use crate::journal::record::Finished;

#[derive(Default)]
pub(in crate::exec) struct Predict {
    /// Why it is unknown what the step would change.
    pub changes_unknown: Option<String>,
    /// Why it is unknown whether the step would pass.
    pub result_unknown: Option<String>,
    /// The latest failure is a mistake in a rollback block, which no pending change can cure.
    found_mistake: bool,
}

/// Previews the whole step in `mode`, which is a [`Predict`] or holds one.
pub(in crate::exec) async fn preview<M: Mode + AsMut<Predict>>(
    step: &mut StepRun,
    mode: &mut M,
) -> Result<Box<Finished>, Failure> {
    let (stopwatch, routine) = (Stopwatch::start(), step.body.routine.clone());
    step.memory.replays = false;
    let ended = match step.read_settings().await {
        Ok(()) => interpret::lines(step, mode, &routine.lines).await,
        Err(failure) if failure.kind == FailureKind::Unknown => {
            mode.as_mut().changes_unknown = Some(failure.message);
            Ok(())
        }
        Err(failure) => Err(failure.into()),
    };
    let Predict { changes_unknown, result_unknown, .. } = std::mem::take(mode.as_mut());
    let verdict = match changes_unknown.or(result_unknown.filter(|_| step.product.changes.is_empty())) {
        Some(why) => (Status::Unknown, Some(why)),
        None => interpret::verdict(step, Status::WouldChange),
    };
    interpret::finish(step, stopwatch, ended, verdict)
}

impl AsMut<Predict> for Predict {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl Predict {
    /// Why the line may not be reached, or may read a variable that is not known.
    fn doubt_about(&self, step: &StepRun, line: &Line) -> Option<&String> {
        let reads_locals = || line.expressions().into_iter().any(|expr| step.eval.uses(expr).locals);
        self.changes_unknown.as_ref().or(self.result_unknown.as_ref().filter(|_| reads_locals()))
    }

    /// Lists what the actions under an unknown `if` or `for` might do. Later steps don't count on any of it.
    async fn list_possible(step: &mut StepRun, unknown: &Line) {
        let lines: Vec<_> = unknown.branches().into_iter().flat_map(flatten).collect();
        let is_here = !lines.iter().any(|line| matches!(line.form, Form::Plain(Kind::Via(_))));
        for (line, act) in lines.into_iter().filter_map(|line| Some((line, line.as_act()?))) {
            let planned = async {
                let action = step.eval.context.action(&act.call.verb).ok().filter(|_| is_here)?;
                let args = step.eval.arguments(&act.call).await.ok()?;
                look(step, line, (&*action, &args), &*step.connect().await.ok()?, true).await.ok()
            };
            let described = match planned.await {
                Some(changes) => changes.iter().map(|change| describe(step, &act.call, change)).collect(),
                None => vec![(step.eval.source(line.span), None)],
            };
            described.into_iter().for_each(|(summary, diff)| step.report_change(summary, diff));
        }
    }
}

fn note_pending(step: &mut StepRun, footprint: Footprint) {
    let eval = &mut step.eval;
    if let Some(outlook) = &mut eval.outlook {
        outlook.predict(&eval.context.forecast, &eval.id, &eval.target, footprint, step.body.temporary);
    }
}

#[async_trait]
impl Mode for Predict {
    async fn action(&mut self, step: &mut StepRun, at: At<'_>, act: &Act) -> Result<(), Stop> {
        // A rollback block that was run in part.
        if step.memory.line(at.key).is_some_and(|line| line.applied()) {
            return Ok(());
        }
        let context = step.context();
        let (action, args) = (context.action(&act.call.verb)?, step.eval.arguments(&act.call).await?);
        let (host, lane) = (step.connect().await?, action.lane(&args));
        if lane.is_some() {
            context.look_ahead(&step.eval.plan, &step.eval.target, &*host).await?;
        }
        let _turn = match &lane {
            Some(lane) => Some(context.locks.get(format!("{} {lane}", step.eval.target)).lock_owned().await),
            None => None,
        };
        if let Some(outlook) = &mut step.eval.outlook {
            outlook.shaky = context.forecast.opaque_on(&step.eval.target);
            // A local file may be one that an earlier step makes or fetches.
            if args.get("source").is_some() && outlook.shaky.is_none() {
                outlook.shaky.clone_from(&outlook.upstream.any_change);
            }
        }
        let changes = look(step, at.line, (&*action, &args), &*host, true).await?;

        let doubt = context.forecast.doubt_action(&step.eval.target, lane.as_deref(), !changes.is_empty());
        match doubt.map(|step| depends_on(&step).message) {
            Some(why) if changes.is_empty() => drop(self.result_unknown.get_or_insert(why)),
            Some(why) if !step.eval.frame.changed => drop(self.changes_unknown.get_or_insert(why)),
            _ => {}
        }
        if let Some(name) = &act.call.bind {
            self.result_unknown.get_or_insert(format!("`{name}` is the result of a command that has not run"));
        }
        for change in changes {
            let footprint = match &lane {
                _ if change.apply.is_command() => Footprint::Command(&change.summary),
                Some(path) if path.starts_with('/') => Footprint::Path(path),
                _ => Footprint::Opaque,
            };
            note_pending(step, footprint);
            host.pretend(&change.apply);
            let (summary, diff) = describe(step, &act.call, &change);
            step.report_change(summary, diff);
        }
        Ok(())
    }

    async fn check(&mut self, step: &mut StepRun, at: At<'_>, check: &Check) -> Result<(), Stop> {
        let shows_values = step.shows_values(&check.condition);
        // Waiting can't bind a variable that a preview does not know.
        match self.doubt_about(step, at.line) {
            Some(_) => Ok(step.eval.insist(&check.condition, shows_values).await?),
            None => Ok(step.eval.check(check, shows_values).await?),
        }
    }

    async fn confirm(&mut self, step: &mut StepRun, _: At<'_>, question: String) -> Result<(), Stop> {
        step.eval.context.warn(&step.eval.id, format!("the run will stop here and ask: {question}"));
        Ok(())
    }

    async fn way_back(&mut self, step: &mut StepRun, at: At<'_>) -> Result<(), Stop> {
        let vetted = vet(step, at.line, true);
        self.found_mistake = vetted.is_err();
        Ok(vetted?)
    }

    async fn begin_line(&mut self, step: &mut StepRun, line: &Line) -> Result<(), Failure> {
        if let Some(outlook) = &mut step.eval.outlook {
            outlook.shaky = None;
        }
        // The real run may find another value in `changed`.
        let doubt = self.changes_unknown.as_ref().or(self.result_unknown.as_ref().filter(|_| !step.eval.frame.changed));
        match (&line.form, doubt) {
            (Form::Plain(Kind::Let { value, .. } | Kind::Output { value, .. }), Some(why))
                if step.eval.uses(value).changed =>
            {
                Err(Failure::of(FailureKind::Unknown, why))
            }
            _ => Ok(()),
        }
    }

    /// Turns a failure that the real run might not meet into a doubt, and goes on.
    async fn failed(&mut self, step: &mut StepRun, line: &Line, failure: Failure) -> Result<(), Stop> {
        let outlook = step.eval.outlook.as_ref();
        let curable_by = match failure.kind {
            FailureKind::NotStarted => outlook.and_then(|outlook| outlook.upstream.any_change.clone()),
            _ => outlook.and_then(|outlook| outlook.shaky.clone()),
        };
        let why = match (self.doubt_about(step, line), curable_by) {
            _ if self.found_mistake => return Err(failure.into()),
            _ if failure.kind == FailureKind::Unknown => failure.message,
            (Some(why), _) => why.clone(),
            (_, Some(step)) => format!("{}; now: {}", depends_on(&step), failure.message),
            _ => return Err(failure.into()),
        };
        // What the line may assign is no longer known.
        let inside = flatten(std::slice::from_ref(line));
        for line in &inside {
            match &line.form {
                Form::Plain(Kind::Let { name, .. }) | Form::For { name, .. } => {
                    drop(step.eval.frame.locals.remove(name))
                }
                _ => {}
            }
        }
        if step.scope.already_done.is_none() {
            inside.iter().try_for_each(|line| vet(step, line, false))?;
            Self::list_possible(step, line).await;
        }
        if line.as_act().is_some() {
            step.report_change(step.eval.source(line.span), None);
        }
        let skips_actions = inside.iter().any(|line| line.as_act().is_some());
        if skips_actions {
            note_pending(step, Footprint::Opaque);
        }
        let steers = skips_actions || matches!(line.form, Form::Plain(Kind::When(_) | Kind::Unless(_) | Kind::Via(_)));
        if steers { &mut self.changes_unknown } else { &mut self.result_unknown }.get_or_insert(why);
        Ok(())
    }

    fn retries(&self) -> bool {
        false
    }
}
