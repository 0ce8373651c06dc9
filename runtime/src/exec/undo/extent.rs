//! Which steps a rollback leaves alone, and which run again for it.

use std::collections::{BTreeSet, HashMap, HashSet};

use kflow_lang::Plan;
use petgraph::Direction;
use petgraph::graph::NodeIndex;

use crate::exec::context::Context;
use crate::exec::schedule::{add_ancestors, enclosing, step_at};
use crate::journal::record::Extent;
use crate::journal::status::StepStatus;

/// For a batch, the `temporary` steps that run again before it is undone.
pub(super) type Repeats = HashMap<usize, Vec<NodeIndex>>;

pub(super) fn is_temporary(plan: &Plan, node: NodeIndex) -> bool {
    step_at(plan, node).is_some_and(|step| step.body.temporary)
}

pub(super) fn nodes_within(plan: &Plan, section: usize) -> Vec<NodeIndex> {
    let (mut found, mut to_visit) = (BTreeSet::new(), vec![plan.sections()[section].end]);
    while let Some(node) = to_visit.pop() {
        if enclosing(plan, plan.graph()[node].section).any(|around| around == section) && found.insert(node) {
            to_visit.extend(plan.graph().neighbors_directed(node, Direction::Incoming));
        }
    }
    found.into_iter().collect()
}

/// The nodes that a rollback of this extent leaves alone.
pub(in crate::exec) fn kept_nodes(context: &Context, plan: &Plan, extent: &Extent) -> HashSet<NodeIndex> {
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

/// For each batch, in the graph's order, the `temporary` steps that are no longer in effect and came before a change that
/// is to be undone.
pub(super) fn repeats(context: &Context, plan: &Plan, steps: &[NodeIndex]) -> Repeats {
    if context.options.skip_temporary {
        return Repeats::new();
    }
    let (graph, state) = (plan.graph(), context.journal.state());
    let batch_of = |node: NodeIndex| {
        enclosing(plan, graph[node].section).find(|&section| plan.sections()[section].batch.is_some())
    };
    let has_ended = |node: NodeIndex| {
        state.node(&graph[node].id).is_some_and(|step| match step.status {
            StepStatus::Done => !step.changed() && step.undo.as_ref().is_some_and(|undo| undo.temporary),
            _ => true,
        })
    };
    // No undo reaches a step that is irreversible from its first line on.
    let can_be_undone = |&node: &NodeIndex| {
        state.node(&graph[node].id).is_some_and(|step| !step.undoable().is_empty()) && !is_temporary(plan, node)
    };
    let (mut seen, mut found) = (HashSet::new(), HashMap::<_, Vec<_>>::new());
    for (batch, step) in steps.iter().copied().filter(can_be_undone).filter_map(|step| Some((batch_of(step)?, step))) {
        let mut to_visit = vec![step];
        while let Some(node) = to_visit.pop() {
            let before = graph.neighbors_directed(node, Direction::Incoming);
            to_visit.extend(before.filter(|&before| batch_of(before) == Some(batch) && seen.insert(before)));
            if is_temporary(plan, node) && has_ended(node) {
                found.entry(batch).or_default().push(node);
            }
        }
    }
    if !found.is_empty() {
        let order = petgraph::algo::toposort(graph, None).expect("a plan has no cycle");
        let rank: HashMap<_, _> = order.into_iter().zip(0..).collect();
        found.values_mut().for_each(|nodes| nodes.sort_by_key(|node| rank[node]));
    }
    found
}

/// For each rolling stage, the last batch that has been changed or undone.
pub(super) fn last_batches(context: &Context, plan: &Plan) -> HashMap<usize, usize> {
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
