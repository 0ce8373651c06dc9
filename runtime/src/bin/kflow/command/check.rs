//! `kflow check`: compiles and plans each recipe, and connects to nothing.

use std::path::Path;

use kflow::lang::Work;
use kflow::render::terminal::{Tone, count};
use kflow::transport::SshOptions;
use kflow::{Diagnostics, Kflow};
use serde_json::json;

use crate::args::{CheckArgs, InputArgs};
use crate::context::Context;
use crate::refusal::{self, Refusal};
use crate::{inputs, located, output, shipped};

pub fn check(context: &Context, args: &CheckArgs) -> Result<u8, Refusal> {
    let kflow = context.kflow(SshOptions::default());
    let mut exit_code = 0;
    for file in &args.files {
        let mut found = Vec::new();
        let result = count_steps(context, &kflow, file, &args.inputs, &mut found);
        let name = file.display().to_string();
        if result.is_err() {
            exit_code = refusal::EXIT_CODE;
        }
        if args.json {
            let mut message = None;
            let ok = result.is_ok();
            match result {
                Err(Refusal::Recipe(diagnostics)) => found.push(diagnostics),
                Err(refusal) => message = Some(refusal.message()),
                Ok(_) => {}
            }
            let diagnostics: Vec<_> = found.iter().flat_map(|diagnostics| diagnostics.iter()).collect();
            output::print(output::json_line(
                &json!({ "file": name, "ok": ok, "diagnostics": diagnostics, "message": message }),
            ))?;
            continue;
        }
        found.iter().for_each(|diagnostics| output::diagnose(context, diagnostics));
        match result {
            Ok(steps) => {
                let warnings = match found.iter().flat_map(|diagnostics| diagnostics.iter()).count() {
                    0 => String::new(),
                    warnings => format!(", {}", count(warnings, "warning")),
                };
                let (name, ok) = (context.stdout.paint(Tone::Plain, &name), context.stdout.paint(Tone::Good, "ok"));
                output::print(format!("{name}: {ok}, {}{warnings}\n", count(steps, "step")))?;
            }
            Err(refusal) => drop(refusal.report(context, false)),
        }
    }
    Ok(exit_code)
}

/// Warnings are added to `found`, since they are worth showing beside an error too.
fn count_steps(
    context: &Context,
    kflow: &Kflow,
    file: &Path,
    args: &InputArgs,
    found: &mut Vec<Diagnostics>,
) -> Result<usize, Refusal> {
    let recipe = shipped::load(kflow, file)?;
    found.push(recipe.warnings().clone());
    let inputs = inputs::for_recipe(context, &recipe, args, true)?.values;
    let plan = recipe.plan(inputs).map_err(|found| located::refusal(found, &args.values))?;
    // They include the recipe's.
    *found = vec![plan.warnings().clone()];
    Ok(plan.graph().node_weights().filter(|node| matches!(node.work, Work::Step(_))).count())
}
