//! Takes a step forward, back and forward again, to prove its rollback and that a second run changes nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use kflow_lang::shell::Hole;
use kflow_lang::{Command, Plan, Probe, Value};
use petgraph::graph::NodeIndex;

use super::context::Context;
use super::evaluate::PROBE_TIMEOUT;
use super::locks::Slot;
use super::step::apply::go_forward;
use super::step::observe::Observe;
use super::step::predict::preview;
use super::step::run::StepRun;
use super::undo::{Lanes, undo};
use crate::event::{Status, StepReport};
use crate::failure::Failure;
use crate::host::ProbeOptions;
use crate::journal::record::Finished;
use crate::outcome::{Proof, Rehearsed};

/// Lists the type, mode, owner, link target and checksum of each path and of what lies a few levels below it.
const SURVEY: &str = include_str!("survey.sh");

/// What a step would do now, by its own guards and actions, and which of its checks hold.
#[derive(PartialEq)]
struct Standing {
    status: Status,
    /// Each change that the step would make, with its diff.
    wants: Vec<(String, Option<String>)>,
    checks: Vec<(String, bool)>,
    /// The paths that its commands and actions name, by host.
    paths: BTreeSet<(String, String)>,
}

pub(super) async fn rehearse(
    context: &Arc<Context>,
    plan: &Plan,
    node: NodeIndex,
    _slot: Slot,
) -> Result<Box<Finished>, Failure> {
    let id = &plan.graph()[node].id;
    let step = || StepRun::new(context, plan, node, Slot::default());
    let before = standing(context, plan, node).await?;
    // A host that can't be reached is the step's own failure to report.
    let files_before = survey(context, id, &before.paths).await.unwrap_or_default();
    let mut finished = go_forward(&mut step()).await?;
    let state = context.journal.state().node(id).cloned().unwrap_or_default();
    if finished.report.status == Status::Failed || !state.changed() {
        return Ok(finished);
    }
    let (after, files_after) = (standing(context, plan, node).await?, survey(context, id, &before.paths).await?);
    let idempotent = match after.wants.first() {
        _ if step().body.temporary => Proof::Unproved("it is temporary".into()),
        Some((summary, _)) => Proof::Disproved(format!("a second run would {summary}")),
        None if after.status == Status::Failed => Proof::Disproved("a second run would fail".into()),
        None if after.status == Status::Unknown => Proof::Unproved("its guards could not be evaluated".into()),
        None => Proof::Proved,
    };
    let rollback = if let Some(barrier) = state.barrier() {
        Proof::Unproved(barrier.undo.describe())
    } else if state.stack.is_empty() && step().body.routine.declares_undo {
        Proof::Unproved("it declares that there is nothing to undo".into())
    } else {
        let (_, undo) = undo(&mut step(), &Lanes::default(), false).await;
        if let Some(failure) = undo.failure {
            let rollback = Proof::Disproved(format!("the undo failed: {failure}"));
            context.tally().rehearsal.push(Rehearsed { id: id.clone(), rollback, idempotent });
            (finished.report.status, finished.report.failure) = (Status::Failed, Some(failure));
            return Ok(finished);
        }
        let (back, files_back) = (standing(context, plan, node).await?, survey(context, id, &before.paths).await?);
        let proof = match undo
            .left
            .first()
            .cloned()
            .or(file_difference(&files_before, &files_back))
            .or(difference(&before, &back))
        {
            Some(why) => Proof::Disproved(why),
            None if before == after && files_before == files_after => {
                Proof::Unproved("no guard, check or named path shows what the step changes".into())
            }
            None => Proof::Proved,
        };
        let again = go_forward(&mut step()).await?;
        if again.report.status == Status::Failed || proof == Proof::Proved {
            finished = again;
        }
        proof
    };
    let clean = |proof| match proof {
        Proof::Disproved(why) => Proof::Disproved(context.secrets.redacted(why)),
        other => other,
    };
    context.tally().rehearsal.push(Rehearsed {
        id: id.clone(),
        rollback: clean(rollback),
        idempotent: clean(idempotent),
    });
    Ok(finished)
}

fn file_difference(before: &BTreeSet<String>, after: &BTreeSet<String>) -> Option<String> {
    let path = before.symmetric_difference(after).next()?.split('\t').next()?;
    let lists = |lines: &BTreeSet<String>| lines.iter().any(|line| line.split('\t').next() == Some(path));
    Some(match (lists(before), lists(after)) {
        (false, _) => format!("{path} is left behind"),
        (_, false) => format!("{path} is gone"),
        _ => format!("{path} is not as it was"),
    })
}

fn difference(before: &Standing, after: &Standing) -> Option<String> {
    if let Some(((check, held), _)) = before.checks.iter().zip(&after.checks).find(|(before, after)| before != after) {
        let (then, now) = if *held { ("held", "does not") } else { ("did not hold", "does") };
        return Some(format!("{check} {then} before the step, and {now} after its undo"));
    }
    let missing = before.wants.iter().find(|want| !after.wants.contains(want));
    missing.map(|(summary, _)| format!("after its undo, the step no longer finds the state that made it {summary}"))
}

async fn standing(context: &Arc<Context>, plan: &Plan, node: NodeIndex) -> Result<Standing, Failure> {
    context.hosts.forget();
    let (mut step, mut observe) = (StepRun::new(context, plan, node, Slot::default()), Observe::default());
    let StepReport { status, changes, .. } = preview(&mut step, &mut observe).await?.report;
    let wants = changes.into_iter().map(|change| (change.summary, change.diff)).collect();
    Ok(Standing { status, wants, checks: observe.checks, paths: observe.paths })
}

/// One line for each file at or below `paths`.
async fn survey(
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
            ProbeOptions { timeout: PROBE_TIMEOUT, watch: false },
        );
        if let Value::Result(result) = context.connect(id, host).await?.probe(&probe, options).await? {
            lines.extend(result.stdout.lines().map(String::from));
        }
    }
    Ok(lines)
}
