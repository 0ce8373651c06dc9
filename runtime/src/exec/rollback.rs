//! Which steps a rollback undoes, and in what order.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use kflow_lang::{Plan, Work};
use petgraph::Direction;
use petgraph::graph::NodeIndex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::context::{Context, Purpose, paused};
use super::schedule::{Visit, add_ancestors, enclosing, traverse};
use super::step::{Pass, Walk, step_at};
use crate::event::{Event, UndoReport};
use crate::failure::Failure;
use crate::journal::record::{Extent, Record, Undo, Unwinding};
use crate::journal::state::State;
use crate::sync::locked;

/// Changes that share a path or a unit are undone in the reverse of the journal's order, whatever steps made them.
#[derive(Default)]
pub(super) struct Lanes {
    waiting: Mutex<HashMap<String, BTreeSet<u64>>>,
    moved: Notify,
}

impl Lanes {
    pub async fn turn(&self, lane: Option<&str>, entry: u64, stopping: CancellationToken) -> Result<(), Failure> {
        loop {
            let moved = self.moved.notified();
            if lane.and_then(|lane| locked(&self.waiting).get(lane)?.last().copied()).is_none_or(|last| last <= entry) {
                return Ok(());
            }
            stopping.run_until_cancelled(moved).await.ok_or_else(|| paused("the rollback was stopped"))?;
        }
    }

    pub fn done(&self, lane: Option<&str>, entry: u64) {
        if let Some(lane) = lane {
            locked(&self.waiting).get_mut(lane).map(|entries| entries.remove(&entry));
            self.moved.notify_waiters();
        }
    }
}

/// What stays because a step or gate that depends on it can't be passed.
#[derive(Default)]
struct Barred {
    nodes: HashSet<NodeIndex>,
    /// Those that have changes, each with the reason.
    steps: Vec<(NodeIndex, String)>,
}

/// One pass backward over some of the graph.
struct Retreat {
    context: Arc<Context>,
    plan: Plan,
    /// The steps to undo, each with its entries in lanes.
    steps: HashMap<NodeIndex, Vec<(String, u64)>>,
    lanes: Lanes,
    barred: Mutex<Barred>,
    expires: bool,
}

impl Retreat {
    fn new(context: &Arc<Context>, plan: &Plan, steps: impl Iterator<Item = NodeIndex>, expires: bool) -> Arc<Self> {
        let lanes = Lanes::default();
        let with_entries = |node: NodeIndex| {
            let state = context.journal.state();
            let stack = state.node(&plan.graph()[node].id).map_or(&[][..], |node| &node.stack);
            let in_lanes = stack.iter().filter(|entry| !entry.popped).filter_map(|entry| match &entry.undo {
                Undo::Change(change) => Some((change.lane.clone()?, entry.record)),
                _ => None,
            });
            (node, in_lanes.collect::<Vec<_>>())
        };
        let steps: HashMap<_, _> = steps.map(with_entries).collect();
        for (lane, entry) in steps.values().flatten() {
            locked(&lanes.waiting).entry(lane.clone()).or_default().insert(*entry);
        }
        Arc::new(Self { context: context.clone(), plan: plan.clone(), steps, lanes, barred: Mutex::default(), expires })
    }

    fn undo(self: &Arc<Self>, node: NodeIndex) -> Visit {
        let retreat = self.clone();
        Visit::Job(Box::new(move |slot| {
            Box::pin(async move {
                let Retreat { context, plan, lanes, expires, .. } = &*retreat;
                let (passes, report) = Walk::new(context, plan, node, Pass::Undo, slot).undo(lanes, *expires).await;
                retreat.leave_lanes(node);
                if !passes {
                    let how = if report.failure.is_some() { "could not be undone" } else { "is irreversible" };
                    retreat.bar(node, format!("{} {how}", report.id));
                }
                match report.failure {
                    Some(failure) if *expires => context.problem(&report.id, failure),
                    None if *expires && !report.left.is_empty() => {
                        let why = format!("the step is temporary, but can't be undone: {}", report.left.join("; "));
                        context.problem(&report.id, Failure::new(why));
                    }
                    None if *expires => {}
                    _ => context.tally().undos.push(report),
                }
                passes
            })
        }))
    }

    fn leave_lanes(&self, node: NodeIndex) {
        self.steps.get(&node).into_iter().flatten().for_each(|(lane, entry)| self.lanes.done(Some(lane), *entry));
    }

    fn bar(&self, node: NodeIndex, why: String) {
        let Barred { nodes: found, steps: barred } = &mut *locked(&self.barred);
        for ancestor in add_ancestors(&self.plan, node, found).into_iter().filter(|&ancestor| ancestor != node) {
            self.leave_lanes(ancestor);
            barred.extend(self.steps.contains_key(&ancestor).then(|| (ancestor, why.clone())));
        }
    }

    fn report_barred(&self) {
        for (node, why) in std::mem::take(&mut locked(&self.barred).steps) {
            let Some(step) = step_at(&self.plan, node) else { continue };
            let (id, left) = (self.plan.graph()[node].id.clone(), vec![format!("stays, because {why}")]);
            let report = UndoReport { id: id.clone(), host: step.host.clone(), left, ..UndoReport::default() };
            self.context.journal.record(Record::Unwound {
                node: id,
                how: Unwinding::Stuck,
                report: Some(Box::new(report.clone())),
            });
            self.context.emit(Event::UndoFinished(report.clone()));
            self.context.tally().undos.push(report);
        }
    }
}

fn is_temporary(plan: &Plan, node: NodeIndex) -> bool {
    step_at(plan, node).is_some_and(|step| step.body.temporary)
}

/// Undoes the `temporary` steps of a stage or batch, or of the whole run. True if all of them are gone.
pub(super) async fn expire(context: &Arc<Context>, plan: &Plan, section: Option<usize>) -> bool {
    let members = match section {
        Some(section) => nodes_within(plan, section),
        None => plan.graph().node_indices().collect(),
    };
    let in_effect =
        |&node: &NodeIndex| is_temporary(plan, node) && context.journal.state().is_changed(&plan.graph()[node].id);
    let retreat = Retreat::new(context, plan, members.iter().copied().filter(in_effect), true);
    let visit = |node| if retreat.steps.contains_key(&node) { retreat.undo(node) } else { Visit::Pass };
    retreat.steps.is_empty()
        || traverse(context, plan, members, Direction::Incoming, &CancellationToken::new(), visit).await
}

fn nodes_within(plan: &Plan, section: usize) -> Vec<NodeIndex> {
    let (mut found, mut to_visit) = (BTreeSet::new(), vec![plan.sections()[section].end]);
    while let Some(node) = to_visit.pop() {
        if enclosing(plan, plan.graph()[node].section).any(|around| around == section) && found.insert(node) {
            to_visit.extend(plan.graph().neighbors_directed(node, Direction::Incoming));
        }
    }
    found.into_iter().collect()
}

/// The nodes that a rollback of this extent leaves alone.
fn kept_nodes(context: &Context, plan: &Plan, extent: &Extent) -> HashSet<NodeIndex> {
    let mut kept = HashSet::new();
    for section in plan.sections() {
        match extent {
            Extent::Checkpoint
                if section.checkpoint && context.journal.state().is_done(&plan.graph()[section.end].id) =>
            {
                add_ancestors(plan, section.end, &mut kept);
            }
            Extent::Stage(stage) if section.id == *stage => {
                add_ancestors(plan, section.start, &mut kept);
                kept.remove(&section.start);
            }
            _ => {}
        }
    }
    kept
}

/// Goes backward as far as `extent` says and barriers allow.
pub(super) async fn roll_back(context: &Arc<Context>, extent: Extent) {
    let plan = &context.plan();
    let graph = plan.graph();
    let continues_asked = |state: &State| state.turned.is_some() && state.asked_back.is_some();
    let asked = context.purpose == Purpose::RollBack || continues_asked(&context.journal.state());
    context.journal.record(Record::Turned { extent: extent.clone(), asked });
    context.watches.stop_tripping();
    context.hosts.forget();
    let kept = kept_nodes(context, plan, &extent);
    let changed = graph.node_indices().filter(|&node| context.journal.state().is_changed(&graph[node].id));
    let (steps, stay): (Vec<_>, Vec<_>) = changed.partition(|node| !kept.contains(node) || is_temporary(plan, *node));
    context.tally().kept = stay.len();
    if !steps.is_empty() {
        context.emit(Event::RollbackStarted { steps: steps.len() });
    }
    let with_changes: HashSet<_> = steps.iter().flat_map(|&node| enclosing(plan, graph[node].section)).collect();
    let last_batches = last_batches(context, plan);
    let retreat = Retreat::new(context, plan, steps.into_iter(), false);

    let visit = |node: NodeIndex| {
        if retreat.steps.contains_key(&node) {
            return retreat.undo(node);
        }
        let (retreat, id) = (retreat.clone(), graph[node].id.clone());
        let was_done = !kept.contains(&node) && context.journal.state().is_done(&id);
        let reopen = move |context: &Context| {
            if was_done {
                context.journal.record(Record::Unwound { node: id, how: Unwinding::Whole, report: None });
            }
        };
        let Some(index) = graph[node].section.filter(|section| with_changes.contains(section)) else {
            reopen(context);
            return Visit::Pass;
        };
        let section = &plan.sections()[index];
        // Only the gap between two batches is gated, so the undo that cures an outage is never held up.
        let gated = section
            .batch
            .zip(section.parent.and_then(|stage| last_batches.get(&stage)))
            .is_some_and(|(batch, &last)| batch < last);
        match graph[node].work {
            Work::End => Visit::Free(Box::pin(async move {
                let Retreat { context, plan, .. } = &*retreat;
                let mut ready = context.watches.start(context, plan, index).await;
                if ready.is_ok() && gated {
                    ready = context.watches.recover(context, plan, index).await;
                }
                match &ready {
                    Ok(()) => reopen(context),
                    Err(failure) => {
                        retreat.bar(node, failure.message.clone());
                        context.problem(&plan.sections()[index].id, failure.clone());
                    }
                }
                ready.is_ok()
            })),
            Work::Start => Visit::Free(Box::pin(async move {
                retreat.context.watches.stop(&retreat.plan.sections()[index].id).await;
                reopen(&retreat.context);
                true
            })),
            _ => {
                reopen(context);
                Visit::Pass
            }
        }
    };
    let problems_before = context.tally().problems.len();
    let all = graph.node_indices().collect();
    let complete = traverse(context, plan, all, Direction::Incoming, context.stopping(), visit).await;
    retreat.report_barred();
    let tally = context.tally();
    let stuck = tally.problems.len() > problems_before || tally.undos.iter().any(|undo| undo.failure.is_some());
    drop(tally);
    if complete || !(stuck || context.stopping().is_cancelled()) {
        context.journal.record(Record::Returned);
    }
}

/// For each rolling stage, the last batch that has been changed or undone.
fn last_batches(context: &Context, plan: &Plan) -> HashMap<usize, usize> {
    let (state, mut last) = (context.journal.state(), HashMap::new());
    for node in plan.graph().node_weights() {
        if state
            .node(&node.id)
            .is_some_and(|node| node.changed() || node.undo.as_ref().is_some_and(|undo| !undo.temporary))
        {
            let batches = enclosing(plan, node.section).map(|section| &plan.sections()[section]);
            for (stage, batch) in batches.filter_map(|section| section.parent.zip(section.batch)) {
                last.entry(stage).and_modify(|last: &mut usize| *last = batch.max(*last)).or_insert(batch);
            }
        }
    }
    last
}
