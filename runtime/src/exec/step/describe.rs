//! Looks at a host for an action, and puts the changes that it plans into words.

use kflow_lang::lower::Line;
use kflow_lang::{ActionCall, Args};

use super::run::StepRun;
use crate::action::{Action, Change, Inspector};
use crate::failure::Failure;
use crate::host::Host;

const WITHHELD_DIFF: &str = " (diff withheld: it holds a secret)";

pub(super) async fn look(
    step: &StepRun,
    line: &Line,
    (action, args): (&dyn Action, &Args),
    host: &dyn Host,
    is_preview: bool,
) -> Result<Vec<Change>, Failure> {
    let (folder, plan) = (&step.eval.context.options.working_folder, &step.eval.plan);
    let local_path = |path: &str| folder.join(plan.resolve_path(line.span, path)).to_string_lossy().into_owned();
    action.plan(&Inspector::new(host, &local_path, is_preview), args).await
}

/// A change's summary and diff, fit to be shown.
pub(super) fn describe(step: &StepRun, call: &ActionCall, change: &Change) -> (String, Option<String>) {
    let secrets = &step.eval.context.secrets;
    let is_derived = |(_, expr): &&(String, _)| step.eval.uses(expr).secrets || step.is_derived(expr);
    let summary = secrets.redacted(match call.arguments.first().filter(is_derived) {
        Some((_, expr)) => format!("{} {}", call.verb, step.eval.source(expr.span)),
        None => change.summary.clone(),
    });
    let any_derived = || call.arguments.iter().any(|argument| is_derived(&argument));
    match &change.diff {
        // The old secret, in a removed line or beside it, is one that kflow does not know.
        Some(diff) if any_derived() || secrets.occur_in(&diff.before) || secrets.occur_in(&diff.after) => {
            (summary + WITHHELD_DIFF, None)
        }
        diff => (summary, diff.as_ref().map(|diff| diff.unified())),
    }
}
