//! Finds steps that wait for each other, and shows the circle.

use std::collections::{HashMap, HashSet, VecDeque};

use petgraph::graph::NodeIndex;

use super::Planner;
use super::graph::Work;
use super::order::Layout;

/// The most steps that a message lists.
const SHOWN: usize = 12;

/// The shortest way from a node back to itself, against the edges: each node waits for the next.
fn circle(layout: &Layout, start: NodeIndex, component: &HashSet<NodeIndex>) -> Vec<NodeIndex> {
    let (mut awaited, mut queue) = (HashMap::new(), VecDeque::from([start]));
    while let Some(node) = queue.pop_front().filter(|_| !awaited.contains_key(&start)) {
        for waiter in layout.graph.neighbors(node).filter(|waiter| component.contains(waiter)) {
            awaited.entry(waiter).or_insert_with(|| {
                queue.push_back(waiter);
                node
            });
        }
    }
    std::iter::successors(Some(start), |node| awaited.get(node).copied().filter(|&next| next != start)).collect()
}

impl Planner<'_> {
    pub(super) fn refuse_cycles(&mut self, layout: &Layout) {
        let graph = &layout.graph;
        if petgraph::algo::toposort(graph, None).is_ok() {
            return;
        }
        let mut components = petgraph::algo::kosaraju_scc(graph);
        components.retain(|nodes| nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]));
        components.sort_by_cached_key(|nodes| nodes.iter().min().copied());
        let mut reported = HashSet::new();
        for component in components {
            let place = |&node: &NodeIndex| match &graph[node].work {
                Work::Step(step) => Some((false, node, step.span)),
                Work::Join => None,
                _ => Some((true, node, layout.sections[graph[node].section?].span)),
            };
            // The same circle on every host is one mistake.
            let Some((_, start, span)) =
                component.iter().filter_map(place).min().filter(|(.., span)| reported.insert(*span))
            else {
                continue;
            };
            let nodes = circle(layout, start, &component.into_iter().collect());
            let mut ids: Vec<_> = nodes
                .iter()
                .map(|&node| &graph[node])
                .filter(|node| !matches!(node.work, Work::Join))
                .map(|node| node.id.as_str())
                .collect();
            if ids.len() > SHOWN {
                ids.splice(SHOWN / 2..ids.len() - SHOWN / 2, ["..."]);
            }
            let message = format!("steps wait for each other in a circle: {} -> {}", ids.join(" -> "), graph[start].id);
            let hint = "each waits for the next, by written order, `after` or an output; reorder them, or put them in `parallel { }`";
            self.problems.error(span, message).hint(hint);
        }
    }
}
