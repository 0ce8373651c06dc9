//! The critical path of a run: the chain of steps that decided how long it took.

use std::collections::HashSet;

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;

use super::Diagram;

impl Diagram<'_> {
    /// The step that ended last, the last to end of those that it waited for, and so on back to the start.
    pub(super) fn critical_path(&self) -> HashSet<NodeIndex> {
        let graph = self.plan.graph();
        let ended =
            |node: NodeIndex| self.report(node).map(|report| (report.started_ms + report.duration_ms as i64, node));
        // For each node, the last step to end before it could start, seen through barriers.
        let mut waited_for: Vec<Option<(i64, NodeIndex)>> = vec![None; graph.node_count()];
        for node in petgraph::algo::toposort(graph, None).expect("a plan has no cycle") {
            let before = graph.neighbors_directed(node, Incoming);
            waited_for[node.index()] = before.filter_map(|before| ended(before).or(waited_for[before.index()])).max();
        }
        let last = graph.node_indices().filter_map(ended).max();
        std::iter::successors(last, |(_, node)| waited_for[node.index()]).map(|(_, node)| node).collect()
    }
}
