//! `kflow graph`.

use kflow::render::Diagram;
use kflow::transport::SshOptions;

use super::run::{plan, preview, preview_occasion};
use crate::args::{Format, GraphArgs};
use crate::context::Context;
use crate::output;
use crate::refusal::Refusal;
use crate::screen::Mode;
use crate::screen::summary::Occasion;
use crate::session::Session;

pub fn graph(context: &Context, args: GraphArgs) -> Result<u8, Refusal> {
    let print = |diagram: Diagram| {
        output::print(match args.format {
            Format::Text => diagram.text(context.stdout, context.verbose),
            Format::Dot => diagram.dot(),
            Format::Mermaid => diagram.mermaid(),
            Format::Svg => diagram.svg(),
            Format::Html => diagram.html(),
            Format::Json => output::json_line(&diagram.json()),
        })
    };
    let (None, Some(file)) = (&args.run, &args.file) else {
        let saved = context.saved_run(args.run.as_deref())?;
        let summary = saved.summary();
        if let Some(file) = args.file.as_ref().filter(|file| file.file_stem() != Some(summary.recipe.as_ref())) {
            return Err(Refusal::new(format!(
                "run {} is of {}, not of {}",
                summary.id,
                summary.recipe,
                file.display()
            )));
        }
        let plan = context.kflow(SshOptions::default()).plan_of(&saved)?;
        return print(Diagram::new(&plan).with_run(&summary.id, saved.steps())).map(|()| 0);
    };
    let occasion = preview_occasion(args.dry_run, args.offline);
    Session::open(context, Mode::Aside, async |session| {
        let kflow = session.kflow(&args.ssh, Occasion::DryRun);
        // A dry run connects, and so must not take an example address for a real one.
        let plan = plan(context, &kflow, file, &args.inputs, occasion != Some(Occasion::DryRun)).await?.values;
        let Some(occasion) = occasion else { return print(Diagram::new(&plan)).map(|()| 0) };
        let ended = session.drive(preview(&kflow, &plan, occasion), &[]).await?;
        print(Diagram::new(&plan).with_dry_run(ended.reports))?;
        Ok(session.close(&ended.outcome, occasion))
    })
}
