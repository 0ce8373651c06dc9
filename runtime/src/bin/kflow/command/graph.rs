//! `kflow graph`.

use std::path::Path;

use kflow::render::Diagram;
use kflow::transport::SshOptions;
use kflow::{Plan, Resume, SavedRun, Verdict};

use super::run::{plan, preview, preview_occasion};
use crate::args::{Format, GraphArgs, PaceArgs};
use crate::context::Context;
use crate::inputs::{self, Gathered, Need};
use crate::output;
use crate::refusal::Refusal;
use crate::screen::Mode;
use crate::screen::summary::Occasion;
use crate::session::Session;
use crate::settings::Settings;

pub fn graph(context: &Context, args: GraphArgs) -> Result<u8, Refusal> {
    match (&args.run, &args.file) {
        (None, Some(file)) => of_recipe(context, file, &args),
        _ => of_run(context, &args),
    }
}

fn of_recipe(context: &Context, file: &Path, args: &GraphArgs) -> Result<u8, Refusal> {
    let occasion = preview_occasion(args.dry_run, args.offline);
    Session::open(context, Mode::Aside, async |session| {
        let kflow = session.kflow(&args.ssh, Occasion::DryRun);
        // A dry run connects, and so must not take an example address for a real one.
        let plan = plan(context, &kflow, file, &args.inputs, occasion != Some(Occasion::DryRun)).await?.values;
        let Some(occasion) = occasion else { return print(context, &Diagram::new(&plan), args.format).map(|()| 0) };
        let ended = session.drive(preview(&kflow, &plan, occasion), &[]).await?;
        print(context, &Diagram::new(&plan).with_dry_run(ended.reports).with_outcome(&ended.outcome), args.format)?;
        Ok(session.close(&ended.outcome, occasion))
    })
}

fn of_run(context: &Context, args: &GraphArgs) -> Result<u8, Refusal> {
    let saved = context.saved_run(args.run.as_deref())?;
    let summary = saved.summary();
    let names = [Some(summary.recipe.as_ref()), Path::new(&summary.path).file_stem()];
    if let Some(file) = args.file.as_ref().filter(|file| !names.contains(&file.file_stem())) {
        return Err(Refusal::new(format!("run {} is of {}, not of {}", summary.id, summary.recipe, file.display())));
    }
    let plan = context.kflow(SshOptions::default()).plan_of(&saved)?;
    match args.dry_run {
        true => of_rollback(context, saved, &plan, args),
        false => print(context, &Diagram::new(&plan).with_saved_run(&saved), args.format).map(|()| 0),
    }
}

fn of_rollback(context: &Context, saved: SavedRun, plan: &Plan, args: &GraphArgs) -> Result<u8, Refusal> {
    let settings = Settings::of(&saved)?;
    let (saved, given) = inputs::given_again(context, saved, &args.inputs.values, args.inputs.inventory.as_deref())?;
    let forgotten = inputs::new_values(&saved, &settings, &given, false);
    let saved = saved.with_values(forgotten);
    Session::open(context, Mode::Aside, async |session| {
        let Gathered { values, secret_files } = inputs::secrets_for(context, &saved, &given, Need::Required).await?;
        let ssh = settings.with(args.ssh.clone(), &PaceArgs::default(), secret_files).ssh;
        let kflow = session.kflow(&ssh, Occasion::RollbackPreview);
        let preview = kflow.preview_rollback(&saved, Resume { secrets: values, ..Resume::default() })?;
        let outcome = session.drive(preview, &[]).await?.outcome;
        // Half a preview would show the other steps as having nothing to undo.
        if outcome.verdict != Verdict::Paused {
            let diagram = Diagram::new(plan).with_saved_run(&saved).with_rollback_preview(outcome.preview.clone());
            print(context, &diagram, args.format)?;
        }
        Ok(session.close(&outcome, Occasion::RollbackPreview))
    })
}

fn print(context: &Context, diagram: &Diagram, format: Format) -> Result<(), Refusal> {
    match format {
        Format::Text => output::print(diagram.text(context.stdout, context.verbose)),
        Format::Mermaid => output::print(diagram.mermaid()),
        Format::Svg => output::print(diagram.svg()),
        Format::Dot => output::stream(|out| diagram.write_dot(out)),
        Format::Html => output::stream(|out| diagram.write_html(out)),
        Format::Json => output::stream(|out| diagram.write_json(out)),
    }
}
