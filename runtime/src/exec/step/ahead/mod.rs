//! Saves round trips where plain steps follow one another on a host. The first of them has the host do the work of
//! several in one request, in their order and no further than they would have got one by one. Then each is interpreted as
//! usual, and finds its answers waiting.

mod bundle;
mod guards;
mod offline;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use kflow_lang::Plan;
use kflow_lang::lower::Line;
use petgraph::Direction;
use petgraph::graph::NodeIndex;

use super::run::StepRun;
use crate::exec::context::Context;
use crate::exec::locks::Slot;
use crate::exec::schedule::{host_of, step_at};
use crate::host::Answer;
use crate::journal::node::NodeState;
use crate::journal::status::StepStatus;

/// How many changes or guards go in one request.
const MOST_AT_ONCE: usize = 64;

/// What was done for a step before its turn.
#[derive(Default)]
pub(in crate::exec) struct Lead {
    /// Whether the `unless` in its first line holds.
    pub guard: Option<bool>,
    /// By the line's key.
    pub changes: HashMap<String, Made>,
    /// It may have changed the host.
    pub has_begun: bool,
}

pub(in crate::exec) struct Made {
    pub summary: String,
    pub diff: Option<String>,
    pub answer: Answer,
}

/// Steps in their order.
pub(in crate::exec) type Leads = VecDeque<(NodeIndex, Lead)>;

/// Gives no leads, or the first for `first` itself. A step is guessed to go like the one before it, so a run that finds
/// everything in place plans nothing twice. Any trouble is left for the step to meet and report by itself.
pub(in crate::exec) async fn work_ahead(context: &Arc<Context>, plan: &Plan, first: NodeIndex) -> Leads {
    let (id, host) = (&plan.graph()[first].id, host_of(plan, first).unwrap_or_default());
    if context.hosts.is_simulated() || !context.hosts.is_connected(host) {
        return Leads::new();
    }
    let before = only_neighbour(plan, first, Direction::Incoming).filter(|&before| host_of(plan, before) == Some(host));
    let follows_no_change = before.is_some_and(|before| !context.journal.state().is_changed(&plan.graph()[before].id));
    let is_claimed = context.journal.state().claimed.contains_key(host);
    let can_join = |lines: &[Line]| match follows_no_change {
        true => guards::can_join(lines),
        false => is_claimed && bundle::can_join(lines),
    };
    let mut steps = std::iter::successors(Some(first), |&node| next_in_line(plan, node))
        .take_while(|&node| step_at(plan, node).is_some_and(|step| can_join(&step.body.routine.lines)))
        .take_while(|&node| is_plain(context, plan, node))
        .map(|node| (node, StepRun::new(context, plan, node, Slot::default())))
        .take_while(|(_, step)| !step.scope.reads_changed && !step.secrecy.makes_secrets)
        .peekable();
    if steps.peek().is_none() {
        return Leads::new();
    }
    match context.connect(id, host).await {
        Ok(session) if follows_no_change => guards::ask_together(&*session, steps).await,
        Ok(session) => bundle::make_together(session, steps).await,
        Err(_) => Leads::new(),
    }
}

fn only_neighbour(plan: &Plan, node: NodeIndex, direction: Direction) -> Option<NodeIndex> {
    let mut neighbours = plan.graph().neighbors_directed(node, direction);
    neighbours.next().filter(|&first| neighbours.all(|other| other == first))
}

/// The step on the same host that alone waits for this one, and waits for nothing else.
fn next_in_line(plan: &Plan, node: NodeIndex) -> Option<NodeIndex> {
    only_neighbour(plan, node, Direction::Outgoing).filter(|&next| {
        host_of(plan, next) == host_of(plan, node) && only_neighbour(plan, next, Direction::Incoming).is_some()
    })
}

/// It has no settings, and no past in this run.
fn is_plain(context: &Context, plan: &Plan, node: NodeIndex) -> bool {
    let is_new =
        |past: &NodeState| past.status == StepStatus::Pending && past.lines.is_empty() && past.saved.is_empty();
    step_at(plan, node).map(|step| &step.body).is_some_and(|body| {
        body.timeout.is_none()
            && body.retry.is_none()
            && body.deadman.is_none()
            && body.locks.is_empty()
            && !body.temporary
    }) && context.journal.state().node(&plan.graph()[node].id).is_none_or(is_new)
}
