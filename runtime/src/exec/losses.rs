//! Goes on without a host that has failed: whether that is allowed, and when the host may come back.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use kflow_lang::Plan;
use petgraph::graph::NodeIndex;

use super::context::{Context, DEFAULT_JOBS, Losses, Purpose};
use super::schedule::{add_ancestors, enclosing, step_at};
use super::undo::{kept_nodes, undo_alone};
use crate::failure::{Failure, FailureKind};
use crate::journal::record::{Extent, Finished, Record};
use crate::journal::state::State;
use crate::run::RollbackMode;
use crate::sync::locked;

/// Drops the host of a step that has failed, if the run can do without it. True if the host is dropped.
pub(super) fn drop_host(context: &Context, plan: &Plan, node: NodeIndex, finished: &mut Finished) -> bool {
    let host = &finished.report.host;
    let Some(failure) = finished.report.failure.as_mut().filter(|failure| failure.kind != FailureKind::Paused) else {
        return false;
    };
    let has_failed = context.has_failed();
    let mut remaining = locked(&context.fleet.remaining);
    let state = context.journal.state();
    if state.dropped.contains_key(host) {
        return true;
    }
    let mut around = enclosing(plan, plan.graph()[node].section);
    let is_wanted = match context.options.losses {
        _ if context.purpose == Purpose::Rehearse || has_failed => false,
        Losses::Nowhere => false,
        Losses::Anywhere => true,
        Losses::AsWritten => around.any(|stage| plan.may_lose(stage).is_some_and(|hosts| hosts > 0)),
    };
    if !is_wanted {
        return false;
    }
    let nodes: Vec<_> = context.fleet.steps_on(plan, host).iter().filter_map(|id| plan.node(id)).collect();
    let remaining = remaining.get_or_insert_with(|| hosts_by_step(plan, &state));
    let mut coming = nodes.iter().filter(|&&node| !state.is_done(&plan.graph()[node].id));
    if let Some(why) = coming.find_map(|&node| need_for(plan, node, &state, remaining)) {
        let why = format!("the run can't go on without {host}: {why}");
        failure.hint = Some(failure.hint.iter().chain([&why]).cloned().collect::<Vec<_>>().join("\n"));
        return false;
    }
    for step in nodes.iter().filter_map(|&node| step_at(plan, node)) {
        remaining.entry(step.name.clone()).and_modify(|hosts| *hosts -= 1);
    }
    let changed: Vec<_> = nodes.into_iter().filter(|&node| state.is_changed(&plan.graph()[node].id)).collect();
    drop(state);
    context.journal.record(Record::Dropped { host: host.clone(), kept: kept(context, plan, changed) });
    true
}

fn hosts_by_step(plan: &Plan, state: &State) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for step in plan.graph().node_indices().filter_map(|node| step_at(plan, node)) {
        *counts.entry(step.name.clone()).or_default() += usize::from(!state.dropped.contains_key(&step.host));
    }
    counts
}

/// Why this step, which has not finished, can't do without its host.
fn need_for(plan: &Plan, node: NodeIndex, state: &State, remaining: &HashMap<String, usize>) -> Option<String> {
    let step = step_at(plan, node)?;
    let exhausted = |section: usize| {
        let (stage, most) = (&plan.sections()[section], plan.may_lose(section)?);
        let lost = stage.hosts.iter().filter(|host| state.dropped.contains_key(*host)).count();
        (lost >= most).then(|| format!("the stage {} may lose {most}, and has lost {lost}", stage.id))
    };
    if step.body.always {
        Some(format!("the step {} has `always`", step.name))
    } else if remaining[&step.name] <= 1 {
        Some(format!("the step {} has no other host left", step.name))
    } else {
        enclosing(plan, plan.graph()[node].section).find_map(exhausted)
    }
}

fn kept(context: &Context, plan: &Plan, changed: Vec<NodeIndex>) -> BTreeSet<String> {
    if changed.is_empty() || context.options.rollback == Some(RollbackMode::All) {
        return BTreeSet::new();
    }
    let behind_checkpoints = kept_nodes(context, plan, &Extent::Checkpoint);
    let stays = |node: &NodeIndex| {
        behind_checkpoints.contains(node) && step_at(plan, *node).is_some_and(|step| !step.body.temporary)
    };
    changed.into_iter().filter(stays).map(|node| plan.graph()[node].id.clone()).collect()
}

/// Undoes a host that this step's failure has dropped. False if the run must stop after all.
pub(super) async fn undo_dropped(context: &Arc<Context>, plan: &Plan, node: NodeIndex, host: &str) -> bool {
    undo_alone(context, plan, host).await;
    let around = || enclosing(plan, plan.graph()[node].section);
    let is_left = |id: &String| context.journal.state().is_undo_owed(id);
    // Otherwise a release whose undo fails would take down one host after another.
    let must_stop = around().any(|section| plan.sections()[section].batch.is_some())
        && around().all(|section| plan.may_lose(section).is_none())
        && !context.stopping().is_cancelled()
        && context.fleet.steps_on(plan, host).iter().any(is_left);
    if must_stop {
        let failure = Failure::new(format!("{host} was not undone, so the rolling stage takes no further host"));
        context.problem(host, failure.with_hint("`may_lose N` in the stage lets it go on without that many"));
    }
    !must_stop
}

/// Finishes the undos that an earlier sitting owes its dropped hosts, and takes back those that nothing has overtaken.
pub(super) async fn take_up_dropped(context: &Arc<Context>) {
    let (plan, hosts) = (context.plan(), context.journal.state().dropped.keys().cloned().collect::<Vec<_>>());
    if hosts.is_empty() {
        return;
    }
    let undos: Vec<_> = hosts.iter().map(|host| undo_alone(context, &plan, host)).collect();
    stream::iter(undos).buffer_unordered(DEFAULT_JOBS).collect::<()>().await;
    let (state, mut overtaken) = (context.journal.state(), HashSet::new());
    for done in plan.graph().node_indices().filter(|&node| state.is_done(&plan.graph()[node].id)) {
        add_ancestors(&plan, done, &mut overtaken);
    }
    let is_in_the_way = |id: &String| {
        (state.is_undo_owed(id) && context.options.rollback != Some(RollbackMode::None))
            || (!state.is_done(id) && plan.node(id).is_some_and(|node| overtaken.contains(&node)))
    };
    let can_rejoin = |host: &String| !context.fleet.steps_on(&plan, host).iter().any(is_in_the_way);
    let rejoining: Vec<_> = hosts.into_iter().filter(can_rejoin).collect();
    drop(state);
    for host in rejoining {
        context.tally().undos.retain(|undo| undo.host != host);
        context.journal.record(Record::Rejoined { host });
    }
}
