//! `kflow run` and `kflow rehearse`.

use std::path::Path;

use kflow::render::Diagram;
use kflow::render::terminal::name_list;
use kflow::{Kflow, Plan, Run};

use crate::args::{InputArgs, PaceArgs, RehearseArgs, RunArgs};
use crate::context::Context;
use crate::inputs::{self, Gathered};
use crate::refusal::Refusal;
use crate::screen::Mode;
use crate::screen::summary::Occasion;
use crate::session::Session;
use crate::settings::Settings;
use crate::{keyboard, output};

pub fn run(context: &Context, args: RunArgs) -> Result<u8, Refusal> {
    let occasion = preview_occasion(args.dry_run, args.offline).unwrap_or(Occasion::Run);
    let mode = if occasion.is_preview() { Mode::Preview } else { Mode::Log }.or_json(args.json);
    Session::open(context, mode, async |session| {
        let kflow = session.kflow(&args.ssh, occasion);
        let Gathered { values: plan, secret_files } =
            plan(context, &kflow, &args.file, &args.inputs, args.offline).await?;
        let file_values = inputs::file_values(plan.recipe(), &args.inputs.values);
        let settings = Settings { file_values, ..Settings::default() }.with(args.ssh, &args.pace, secret_files);
        if occasion == Occasion::Run {
            return carry_out(session, kflow.run(plan), &settings, &args.pace, occasion).await;
        }
        let ended = session.drive(settings.apply(preview(&kflow, &plan, occasion), &args.pace), &[]).await?;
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
        let settings = Settings::default().with(args.ssh, &pace, secret_files);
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
    let recipe = kflow.load(file)?;
    let Gathered { values: mut inputs, secret_files } = inputs::for_recipe(context, &recipe, args, use_examples)?;
    inputs::ask_for_missing(&recipe, &mut inputs).await;
    let plan = recipe.plan(inputs)?;
    output::diagnose(context, plan.warnings());
    Ok(Gathered { values: plan, secret_files })
}
