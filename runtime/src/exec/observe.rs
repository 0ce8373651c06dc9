//! What a rehearsal compares before a step and after its undo.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use kflow_lang::shell::Hole;
use kflow_lang::{Command, Kind, Plan, Probe, Value};
use petgraph::graph::NodeIndex;
use regex::Regex;

use super::context::Context;
use super::locks::Slot;
use super::step::{Pass, Walk};
use crate::event::{Status, StepReport};
use crate::failure::Failure;
use crate::host::ProbeOptions;

/// Lists the type, mode, owner, link target and checksum of each path and of what lies a few levels below it.
const SURVEY: &str = include_str!("survey.sh");

/// What a step would do now, by its own guards and actions, and which of its checks hold.
#[derive(PartialEq)]
pub(super) struct Standing {
    pub status: Status,
    /// Each change that the step would make, with its diff.
    pub wants: Vec<(String, Option<String>)>,
    pub checks: Vec<(String, bool)>,
    /// The paths that its commands and actions name, by host.
    pub paths: BTreeSet<(String, String)>,
}

pub(super) async fn standing(context: &Arc<Context>, plan: &Plan, node: NodeIndex) -> Result<Standing, Failure> {
    context.hosts.forget();
    let mut walk = Walk::new(context, plan, node, Pass::Preview, Slot::default());
    walk.observed = Some(Observed::default());
    let StepReport { status, changes, .. } = walk.run().await?.report;
    let Observed { checks, paths } = walk.observed.take().unwrap_or_default();
    Ok(Standing {
        status,
        wants: changes.into_iter().map(|change| (change.summary, change.diff)).collect(),
        checks,
        paths,
    })
}

#[derive(Default)]
pub(super) struct Observed {
    checks: Vec<(String, bool)>,
    paths: BTreeSet<(String, String)>,
}

impl Walk {
    /// While a rehearsal looks at a step, a check is sampled once rather than awaited, and named paths are noted.
    /// True if that is all there is to do for the line.
    pub async fn observe(&mut self, kind: &Kind) -> bool {
        static PATH: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?:^|[\s='"<>])(/[\w.@+-]+(?:/[\w.@+-]+)+)"#).expect("valid"));
        let mut observed = self.observed.take().unwrap_or_default();
        match kind {
            Kind::Check(check) => {
                let holds = self.eval.test(&check.condition).await.is_ok_and(|tested| tested.holds);
                observed.checks.push((self.eval.source(check.condition.span), holds));
            }
            Kind::Action(call) => {
                let args = self.eval.arguments(call).await.unwrap_or_default();
                for (_, value) in args.iter().take(1).chain(args.get("cwd").map(|cwd| ("cwd", cwd))) {
                    let text = value.as_command().map_or_else(|| value.to_string(), |command| command.display().into());
                    let paths = PATH.captures_iter(&text).map(|found| (self.eval.target.clone(), found[1].to_owned()));
                    observed.paths.extend(
                        paths.filter(|(_, path)| {
                            !["/dev/", "/proc/", "/sys/"].iter().any(|live| path.starts_with(live))
                        }),
                    );
                }
            }
            _ => {}
        }
        self.observed = Some(observed);
        matches!(kind, Kind::Check(_) | Kind::Confirm(_))
    }
}

/// One line for each file at or below `paths`.
pub(super) async fn survey(
    context: &Arc<Context>,
    id: &str,
    paths: &BTreeSet<(String, String)>,
) -> Result<BTreeSet<String>, Failure> {
    let mut lines = BTreeSet::new();
    for (host, path) in paths {
        let literals = ["path=".to_owned(), format!("\n{SURVEY}")];
        let command = Command::build(&literals, &[Hole::Data(path.as_str().into())], false)
            .map_err(|error| Failure::new(error.message))?;
        let (probe, options) = (
            Probe::Sh { command, stdin: None, env: Vec::new() },
            ProbeOptions { timeout: super::evaluate::PROBE_TIMEOUT, watch: false },
        );
        if let Value::Result(result) = context.connect(id, host).await?.probe(&probe, options).await? {
            lines.extend(result.stdout.lines().map(String::from));
        }
    }
    Ok(lines)
}
