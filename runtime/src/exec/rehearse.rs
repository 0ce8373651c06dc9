//! Takes a step forward, back and forward again, to prove its rollback and that a second run changes nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use kflow_lang::Plan;
use petgraph::graph::NodeIndex;

use super::context::Context;
use super::locks::Slot;
use super::observe::{Standing, standing, survey};
use super::rollback::Lanes;
use super::schedule::host_of;
use super::step::{Pass, Walk};
use crate::event::Status;
use crate::failure::Failure;
use crate::journal::record::Finished;
use crate::outcome::{Proof, Rehearsed};

/// Only the hosts that the rehearsal was aimed at were declared disposable. `via` and `HOST.sh` can name others.
pub(super) fn require_disposable(plan: &Plan, host: &str) -> Result<(), Failure> {
    if host == "local" && plan.hosts().values().any(|other| !other.local) {
        return Err(Failure::new("a rehearsal does not touch this machine, which is not disposable")
            .with_hint("declare a host with `local: true` and use it by name, if it really is"));
    }
    if plan.inputs().limit.is_some() && !plan.graph().node_indices().any(|node| host_of(plan, node) == Some(host)) {
        return Err(Failure::new(format!("a rehearsal does not touch {host}, which `--limit` leaves out")));
    }
    Ok(())
}

pub(super) async fn rehearse(
    context: &Arc<Context>,
    plan: &Plan,
    node: NodeIndex,
    _slot: Slot,
) -> Result<Box<Finished>, Failure> {
    let id = &plan.graph()[node].id;
    let walk = |pass| Walk::new(context, plan, node, pass, Slot::default());
    let before = standing(context, plan, node).await?;
    // A host that can't be reached is the step's own failure to report.
    let files_before = survey(context, id, &before.paths).await.unwrap_or_default();
    let mut finished = walk(Pass::Forward).run().await?;
    let state = context.journal.state().node(id).cloned().unwrap_or_default();
    if finished.report.status == Status::Failed || !state.changed() {
        return Ok(finished);
    }
    let (after, files_after) = (standing(context, plan, node).await?, survey(context, id, &before.paths).await?);
    let idempotent = match after.wants.first() {
        _ if walk(Pass::Preview).body.temporary => Proof::Unproved("it is temporary".into()),
        Some((summary, _)) => Proof::Disproved(format!("a second run would {summary}")),
        None if after.status == Status::Failed => Proof::Disproved("a second run would fail".into()),
        None if after.status == Status::Unknown => Proof::Unproved("its guards could not be evaluated".into()),
        None => Proof::Proved,
    };
    let rollback = if let Some(barrier) = state.barrier() {
        Proof::Unproved(barrier.undo.describe())
    } else if state.stack.is_empty() && walk(Pass::Preview).body.declares_undo {
        Proof::Unproved("it declares that there is nothing to undo".into())
    } else {
        let (_, undo) = walk(Pass::Undo).undo(&Lanes::default(), false).await;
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
        let again = walk(Pass::Forward).run().await?;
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
