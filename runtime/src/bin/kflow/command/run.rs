//! `kflow run` and `kflow rehearse`.

use std::path::Path;

use kflow::render::Diagram;
use kflow::render::terminal::name_list;
use kflow::{Kflow, Plan, Recipe, Run, Type};

use crate::args::{InputArgs, PaceArgs, RehearseArgs, RunArgs};
use crate::context::Context;
use crate::inputs::{self, Gathered};
use crate::refusal::Refusal;
use crate::screen::Mode;
use crate::screen::summary::Occasion;
use crate::session::Session;
use crate::settings::Settings;
use crate::vault::SecretSources;
use crate::{keyboard, located, output, shipped};

pub fn run(context: &Context, args: RunArgs) -> Result<u8, Refusal> {
    let occasion = preview_occasion(args.dry_run, args.offline).unwrap_or(Occasion::Run);
    let mode = if occasion.is_preview() { Mode::Preview } else { Mode::Log }.or_json(args.json);
    Session::open(context, mode, async |session| {
        let kflow = session.kflow(&args.ssh, occasion);
        let Gathered { values: plan, secret_files } =
            plan_only(context, &kflow, &args.file, &args.inputs, args.offline, &args.only).await?;
        let file_values = inputs::file_values(plan.recipe(), &args.inputs.values);
        let secret_sources = SecretSources::of(&plan, &args.inputs);
        let command_line = if occasion == Occasion::Run { command_line(plan.recipe()) } else { Vec::new() };
        let settings = Settings { file_values, command_line, secret_sources, ..Settings::default() }.with(
            args.ssh,
            &args.pace,
            secret_files,
        );
        if occasion == Occasion::Run {
            return carry_out(session, kflow.run(plan), &settings, &args.pace, occasion).await;
        }
        let run = settings.apply(preview(&kflow, &plan, occasion), &args.pace);
        let ended = session.drive(if args.fail_on_change { run.fail_on_change() } else { run }, &[]).await?;
        if !args.json {
            session.write(Diagram::new(&plan).with_dry_run(ended.reports).text(context.stdout, context.verbose));
        }
        Ok(session.close(&ended.outcome, occasion))
    })
}

pub fn rehearse(context: &Context, args: RehearseArgs) -> Result<u8, Refusal> {
    Session::open(context, Mode::Log.or_json(args.json), async |session| {
        let kflow = session.kflow(&args.ssh, Occasion::Rehearsal);
        let Gathered { values: plan, secret_files } = plan(context, &kflow, &args.file, &args.inputs, false).await?;
        let hosts = name_list(&plan.hosts().keys().collect::<Vec<_>>(), 200);
        let warning =
            format!("a rehearsal really makes each change, undoes it and makes it again, and can reach {hosts}");
        if !args.yes && !keyboard::confirm(&format!("Note that {warning}.\nAre all of these hosts disposable?")).await {
            return Err(Refusal::new(format!("{warning}\nif all of these hosts are disposable, say so with --yes")));
        }
        let pace = PaceArgs { until: args.until, approve: args.approve, ..PaceArgs::default() };
        let secret_sources = SecretSources::of(&plan, &args.inputs);
        let settings = Settings { secret_sources, ..Settings::default() }.with(args.ssh, &pace, secret_files);
        carry_out(session, kflow.rehearse(plan), &settings, &pace, Occasion::Rehearsal).await
    })
}

async fn carry_out(
    session: &Session,
    run: Run,
    settings: &Settings,
    pace: &PaceArgs,
    occasion: Occasion,
) -> Result<u8, Refusal> {
    let run = settings.save_with(settings.apply(run, pace))?.store(session.context.store()?);
    let ended = session.drive(run, &settings.secret_files).await?;
    Ok(session.close(&ended.outcome, occasion))
}

/// This command's own words, to which a new `--limit` can be added. They are saved and shown, so secrets are left out.
fn command_line(recipe: &Recipe) -> Vec<String> {
    let is_secret = |assignment: &str| {
        let name = assignment.split('=').next();
        recipe.params().iter().any(|param| Some(param.name.as_str()) == name && param.kind == Type::Secret)
    };
    let mut given = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut words = Vec::new();
    while let Some(word) = given.next() {
        let (flag, attached) =
            word.split_once('=').map_or((&*word, None), |(flag, value)| (flag, Some(value.to_owned())));
        if !["--limit", "--state-dir", "--set"].contains(&flag) {
            words.push(word);
        } else if let Some(value) =
            attached.or_else(|| given.next()).filter(|value| flag == "--set" && !is_secret(value))
        {
            words.extend([flag.to_owned(), value]);
        }
    }
    words
}

pub fn preview_occasion(dry_run: bool, offline: bool) -> Option<Occasion> {
    if offline { Some(Occasion::Offline) } else { dry_run.then_some(Occasion::DryRun) }
}

pub fn preview(kflow: &Kflow, plan: &Plan, occasion: Occasion) -> Run {
    if occasion == Occasion::Offline { kflow.offline(plan.clone()) } else { kflow.dry_run(plan.clone()) }
}

/// Loads a recipe, shows its warnings, gathers its inputs and plans it.
pub async fn plan(
    context: &Context,
    kflow: &Kflow,
    file: &Path,
    args: &InputArgs,
    use_examples: bool,
) -> Result<Gathered<Plan>, Refusal> {
    plan_only(context, kflow, file, args, use_examples, &[]).await
}

async fn plan_only(
    context: &Context,
    kflow: &Kflow,
    file: &Path,
    args: &InputArgs,
    use_examples: bool,
    only: &[String],
) -> Result<Gathered<Plan>, Refusal> {
    let recipe = shipped::load(kflow, file)?;
    let Gathered { values: mut inputs, secret_files } = inputs::for_recipe(context, &recipe, args, use_examples)?;
    inputs::ask_for_missing(&recipe, &mut inputs).await;
    let plan = recipe.plan_only(inputs, only).map_err(|found| located::refusal(found, &args.values))?;
    output::diagnose(context, plan.warnings());
    Ok(Gathered { values: plan, secret_files })
}
