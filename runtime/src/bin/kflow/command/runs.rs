//! `kflow runs`: lists saved runs, and prunes those that the same flags would list.

use std::collections::HashMap;

use jiff::Timestamp;
use kflow::render::terminal::{Tone, count, indent};
use kflow::{Resume, RunListing, RunState, RunSummary, Store, Verdict};
use serde_json::json;

use crate::args::{PaceArgs, RunsArgs, Selection};
use crate::context::Context;
use crate::refusal::Refusal;
use crate::screen::Mode;
use crate::screen::summary::Occasion;
use crate::screen::table::{plain, table};
use crate::session::Session;
use crate::settings::Settings;
use crate::{inputs, output};

pub fn runs(context: &Context, args: RunsArgs) -> Result<u8, Refusal> {
    let store = context.store()?;
    let runs = select(&store, &args.selection)?;
    if runs.is_empty() {
        output::eprint(if args.prune { "There is nothing to prune.\n" } else { "There are no runs to list.\n" });
    } else if args.prune {
        return prune(context, &store, &runs, &args);
    } else if args.json {
        output::print(runs.iter().map(|run| output::json_line(&store.listing(run))).collect::<String>())?;
    } else {
        let row = |run: &RunSummary| {
            let listing = store.listing(run);
            let given = parameters(&listing);
            let given = if context.verbose { given } else { console::truncate_str(&given, 40, "…").into_owned() };
            let by = listing.origin.as_ref().map(|origin| format!("{}@{}", origin.user, origin.machine));
            let state = (tone(&run.state), state(&listing));
            vec![
                plain(&run.id),
                plain(&run.recipe),
                plain(started(run)),
                state,
                plain(by.unwrap_or_default()),
                plain(given),
            ]
        };
        let headings = ["id", "recipe", "started", "state", "by", "parameters"];
        output::print(output::joined(table(context.stdout, &headings, runs.iter().map(row))))?;
    }
    Ok(0)
}

pub fn state(run: &RunListing) -> String {
    match (&run.summary.state, run.changed_steps) {
        (RunState::RolledBack, Some(1)) => "undone to a checkpoint; 1 step stays".into(),
        (RunState::RolledBack, Some(steps @ 2..)) => format!("undone to a checkpoint; {} stay", count(steps, "step")),
        (state, _) => state.to_string(),
    }
}

pub fn parameters(run: &RunListing) -> String {
    let pairs = run.parameters.iter().map(|(name, value)| format!("{name}={}", value.replace('\n', " ")));
    pairs.collect::<Vec<_>>().join(" ")
}

pub fn started(run: &RunSummary) -> String {
    run.started.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

pub fn tone(state: &RunState) -> Tone {
    match state {
        RunState::Done => Tone::Good,
        RunState::Running => Tone::Note,
        RunState::Interrupted | RunState::Paused => Tone::Change,
        RunState::Failed | RunState::Damaged(_) => Tone::Bad,
        _ => Tone::Plain,
    }
}

/// The runs that every given condition holds for, oldest first.
fn select(store: &Store, selection: &Selection) -> Result<Vec<RunSummary>, Refusal> {
    let named = selection.ids.iter().map(|id| Ok(store.open(id)?.summary().id.clone()));
    let named: Vec<String> = named.collect::<Result<_, Refusal>>()?;
    let now = Timestamp::now();
    let mut newer: HashMap<String, usize> = HashMap::new();
    let mut selected = Vec::new();
    for run in store.runs()?.into_iter().rev() {
        let finished = run.state.is_finished();
        let rank = newer.entry(run.recipe.clone()).or_default();
        *rank += usize::from(finished);
        let age = now.duration_since(run.started).try_into().unwrap_or_default();
        if (named.is_empty() || named.contains(&run.id))
            && selection.keep.is_none_or(|keep| finished && *rank > keep)
            && selection.older_than.is_none_or(|limit| finished && limit < age)
        {
            selected.push(run);
        }
    }
    selected.reverse();
    Ok(selected)
}

/// A run that can't be pruned is kept whole, and doesn't stop the others.
fn prune(context: &Context, store: &Store, runs: &[RunSummary], args: &RunsArgs) -> Result<u8, Refusal> {
    if let Some(run) = runs.iter().find(|run| !run.state.is_finished()) {
        return Err(Refusal::new(format!(
            "run {} is not finished ({}): resume it, roll it back or abandon it first",
            run.id, run.state
        )));
    }
    Session::open(context, Mode::Aside, async |session| {
        let mut exit_code = 0;
        for run in runs {
            if session.is_stopping() {
                return Ok(Verdict::Paused.exit_code());
            }
            let obstacles =
                prune_one(session, store, run, args).await.unwrap_or_else(|refusal| vec![refusal.message()]);
            let palette = context.stdout;
            let verdict = if obstacles.is_empty() {
                palette.paint(Tone::Good, "pruned")
            } else {
                palette.paint(Tone::Bad, "kept")
            };
            let heading = format!("{verdict} {}", palette.paint(Tone::Plain, &format!("{} ({})", run.id, run.recipe)));
            output::print(match args.json {
                true => {
                    output::json_line(&json!({ "id": run.id, "pruned": obstacles.is_empty(), "problems": obstacles }))
                }
                false => output::joined(
                    [heading].into_iter().chain(indent(palette.lines(Tone::Plain, &obstacles.join("\n")))),
                ),
            })?;
            if !obstacles.is_empty() {
                exit_code = Verdict::Failed.exit_code();
            }
        }
        Ok(exit_code)
    })
}

/// Gives what stood in the way.
async fn prune_one(
    session: &Session,
    store: &Store,
    run: &RunSummary,
    args: &RunsArgs,
) -> Result<Vec<String>, Refusal> {
    let saved = store.open(&run.id)?;
    let settings = Settings::of(&saved)?.with(args.ssh.clone(), &PaceArgs::default(), Vec::new());
    let (saved, given) = inputs::given_again(&session.context, saved, &args.secrets, None)?;
    let secrets = inputs::secrets_for(&session.context, &saved, &given, inputs::Need::IfGiven).await?.values;
    let pruning =
        session.kflow(&settings.ssh, Occasion::Abandon).prune(&saved, Resume { secrets, ..Resume::default() })?;
    let outcome = session.drive(pruning, &[]).await?.outcome;
    let mut obstacles: Vec<String> =
        outcome.problems.iter().map(|problem| format!("{}: {}", problem.id, problem.failure)).collect();
    if outcome.verdict != Verdict::Done && obstacles.is_empty() {
        obstacles.push("it was stopped".to_owned());
    }
    Ok(obstacles)
}
