//! Visits a graph's nodes in order, as many at once as the edges and `--jobs` allow. It serves both directions.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use futures_util::future::BoxFuture;
use kflow_lang::{Plan, Step, Work};
use petgraph::Direction;
use petgraph::graph::NodeIndex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::locks::Slot;

/// Work ends with whether the nodes behind it may go ahead.
pub(super) type Task = BoxFuture<'static, bool>;

pub(super) enum Visit {
    Pass,
    /// Work that takes no job slot.
    Free(Task),
    Job(Box<dyn FnOnce(Slot) -> Task + Send>),
}

/// Visits `members` along `direction`, starting nothing once `halt` is cancelled. True if all of them let others pass.
pub(super) async fn traverse(
    context: &Context,
    plan: &Plan,
    members: Vec<NodeIndex>,
    direction: Direction,
    halt: &CancellationToken,
    mut visit: impl FnMut(NodeIndex) -> Visit,
) -> bool {
    let mut frontier = Frontier::new(plan, members, direction);
    let mut queue = BinaryHeap::new();
    let mut jobs = HashMap::new();
    let mut running = JoinSet::new();
    loop {
        while let Some((node, continues_host)) = frontier.ready.pop().filter(|_| !halt.is_cancelled()) {
            match visit(node) {
                Visit::Pass => frontier.complete(node),
                Visit::Free(task) => drop(running.spawn(async move { (node, task.await) })),
                Visit::Job(job) => {
                    // A host that is under way goes first, so that a large fleet is not connected over and over.
                    let rank = if direction == Direction::Outgoing { node.index() } else { usize::MAX - node.index() };
                    queue.push((continues_host, Reverse(rank), node));
                    jobs.insert(node, job);
                }
            }
        }
        let wants_slot = !queue.is_empty() && !halt.is_cancelled();
        tokio::select! {
            biased;
            Some(ended) = running.join_next() => match ended {
                Ok((node, true)) => frontier.complete(node),
                Ok((_, false)) => {}
                Err(error) => std::panic::resume_unwind(error.into_panic()),
            },
            Ok(permit) = context.slots.clone().acquire_owned(), if wants_slot => {
                let next = queue.pop().filter(|_| !halt.is_cancelled());
                if let Some((node, job)) = next.and_then(|(.., node)| jobs.remove_entry(&node)) {
                    let task = job(Slot(Some(permit)));
                    running.spawn(async move { (node, task.await) });
                }
            }
            else => return frontier.remaining == 0,
        }
    }
}

struct Frontier<'a> {
    plan: &'a Plan,
    direction: Direction,
    waits_for: HashMap<NodeIndex, usize>,
    /// Each with whether it follows a step on its own host.
    ready: Vec<(NodeIndex, bool)>,
    remaining: usize,
}

impl<'a> Frontier<'a> {
    fn new(plan: &'a Plan, members: Vec<NodeIndex>, direction: Direction) -> Self {
        let mut waits_for: HashMap<_, _> = members.iter().map(|&node| (node, 0)).collect();
        for next in members.iter().flat_map(|&node| plan.graph().neighbors_directed(node, direction)) {
            waits_for.entry(next).and_modify(|count| *count += 1);
        }
        let ready = members.iter().filter(|node| waits_for[node] == 0).map(|&node| (node, false)).collect();
        Self { plan, direction, waits_for, ready, remaining: members.len() }
    }

    fn complete(&mut self, node: NodeIndex) {
        self.remaining -= 1;
        for next in self.plan.graph().neighbors_directed(node, self.direction) {
            let Some(count) = self.waits_for.get_mut(&next) else { continue };
            *count -= 1;
            if *count == 0 {
                self.ready.push((next, host_of(self.plan, node) == host_of(self.plan, next)));
            }
        }
    }
}

pub(super) fn step_at(plan: &Plan, node: NodeIndex) -> Option<&Step> {
    if let Work::Step(step) = &plan.graph()[node].work { Some(step) } else { None }
}

pub(super) fn host_of(plan: &Plan, node: NodeIndex) -> Option<&str> {
    step_at(plan, node).map(|step| step.host.as_str())
}

/// Adds `from` and all that it depends on to `found`, and returns what was new.
pub(super) fn add_ancestors(plan: &Plan, from: NodeIndex, found: &mut HashSet<NodeIndex>) -> Vec<NodeIndex> {
    let (mut added, mut to_visit) = (Vec::new(), vec![from]);
    while let Some(node) = to_visit.pop() {
        if found.insert(node) {
            added.push(node);
            to_visit.extend(plan.graph().neighbors_directed(node, Direction::Incoming));
        }
    }
    added
}

/// A section and those around it, innermost first.
pub(super) fn enclosing(plan: &Plan, section: Option<usize>) -> impl Iterator<Item = usize> {
    std::iter::successors(section, |&section| plan.sections()[section].parent)
}
