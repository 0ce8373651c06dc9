//! `kflow show`: a saved run's graph, with what became of each step, and its summary.

use kflow::render::Diagram;
use kflow::render::terminal::Tone;
use kflow::transport::SshOptions;
use kflow::{Next, RunState, RunSummary, SavedRun};
use serde_json::json;

use super::runs::{parameters, started, state, tone};
use crate::args::ShowArgs;
use crate::context::Context;
use crate::output;
use crate::refusal::Refusal;
use crate::screen::summary::{Occasion, Summary, next_commands};
use crate::settings::Settings;

pub fn show(context: &Context, args: &ShowArgs) -> Result<u8, Refusal> {
    let saved = choose(context, args.id.as_deref())?;
    let run = saved.summary();
    let listing = context.store()?.listing(run);
    let secret_files = Settings::of(&saved)?.secret_files;
    // The outcome of an earlier sitting says nothing of one that is under way or was cut short.
    let mut outcome =
        saved.outcome().filter(|_| !matches!(run.state, RunState::Running | RunState::Interrupted)).cloned();
    let mut next = outcome.as_ref().map_or_else(|| ways_out(run), |outcome| outcome.next.clone());
    context.complete(&mut next, &secret_files);
    if let Some(outcome) = &mut outcome {
        outcome.next.clone_from(&next);
    }
    if args.json {
        let whole = json!({ "run": listing, "origins": saved.origins(), "steps": saved.steps(), "outcome": outcome, "next": next });
        return output::print(output::json_line(&whole)).map(|()| 0);
    }

    let palette = context.stdout;
    let plan = context.kflow(SshOptions::default()).plan_of(&saved)?;
    let graph = Diagram::new(&plan).with_run(&run.id, saved.steps()).text(palette, context.verbose);
    let state = palette.paint(tone(&run.state), &state(&listing));
    let origin = palette.paint(Tone::Plain, &format!("started {} from {}", started(run), plan.recipe().path()));
    let occasion = match (&run.state, &outcome) {
        (RunState::Abandoned, _) => Occasion::Abandon,
        (RunState::RolledBack, Some(outcome)) if outcome.exit_code == 0 => Occasion::Rollback,
        _ => Occasion::Run,
    };
    let closing = match &outcome {
        Some(outcome) => Summary { outcome, occasion, palette, verbose: context.verbose }.lines(),
        None => next_commands(palette, &next),
    };
    let mut origins: Vec<_> =
        saved.origins().iter().map(|by| format!("{}@{} in {}", by.user, by.machine, by.folder)).collect();
    origins.dedup();
    let facts = [("By", origins.join("; then ")), ("Parameters", parameters(&listing))];
    let facts = facts.iter().filter(|(_, text)| !text.is_empty());
    let facts = facts.map(|(label, text)| format!("{label}: {}", palette.paint(Tone::Plain, text)));
    output::print(format!("{graph}\nState: {state}; {origin}\n{}", output::joined(facts.chain(closing)))).map(|()| 0)
}

/// Showing changes nothing, so with no run unfinished the newest is a safe guess.
fn choose(context: &Context, id: Option<&str>) -> Result<SavedRun, Refusal> {
    if id.is_some() {
        return context.saved_run(id);
    }
    let runs = context.store()?.runs()?;
    let newest = runs.last().filter(|_| runs.iter().all(|run| run.state.is_finished()));
    context.saved_run(newest.map(|run| run.id.as_str()))
}

fn ways_out(run: &RunSummary) -> Vec<Next> {
    let ways = [("go on", "resume"), ("go back", "rollback"), ("leave the hosts as they are", "abandon")];
    let next = |(purpose, command): (&str, &str)| Next {
        purpose: purpose.to_owned(),
        arguments: vec![command.to_owned(), run.id.clone()],
    };
    if matches!(run.state, RunState::Interrupted) { ways.map(next).into() } else { Vec::new() }
}
