//! The graph as JSON, with every node and edge of the plan.

use petgraph::graph::NodeIndex;
use serde_json::{Value, json};

use super::fold::Badge;
use super::{Diagram, Mark};

/// Raised when a field changes its meaning or goes away.
const VERSION: u32 = 1;

impl Diagram<'_> {
    /// `{"nodes": [...], "edges": [...], "stages": [...]}`. Nodes are steps on one host, and barriers.
    pub fn json(&self) -> Value {
        let graph = self.plan.graph();
        let sections = self.plan.sections();
        let edge = |edge: &petgraph::graph::Edge<()>| json!({ "from": graph[edge.source()].id, "to": graph[edge.target()].id });
        let stage = |section: &kflow_lang::Section| {
            json!({
                "id": section.id,
                "parent": section.parent.map(|parent| &sections[parent].id),
                "batch": section.batch,
                "hosts": section.hosts,
                "checkpoint": section.checkpoint,
                "watches": section.watches.iter().map(|watch| &watch.id).collect::<Vec<_>>(),
            })
        };
        json!({
            "version": VERSION,
            "recipe": self.plan.recipe().name(),
            "nodes": graph.node_indices().map(|node| self.node_json(node)).collect::<Vec<_>>(),
            "edges": graph.raw_edges().iter().map(edge).collect::<Vec<_>>(),
            "stages": sections.iter().map(stage).collect::<Vec<_>>(),
        })
    }

    fn node_json(&self, index: NodeIndex) -> Value {
        let node = &self.plan.graph()[index];
        let stage = node.section.map(|section| &self.plan.sections()[section].id);
        let Some(step) = self.step(index) else {
            return json!({ "id": node.id, "kind": "barrier", "stage": stage });
        };
        let badges = Badge::of(&step.body);
        let mut value = json!({
            "id": node.id,
            "kind": "step",
            "stage": stage,
            "step": step.name,
            "host": step.host,
            "irreversible": badges.contains(&Badge::Irreversible),
            "approval": badges.contains(&Badge::Approval),
            "temporary": badges.contains(&Badge::Temporary),
            "deadman": badges.contains(&Badge::Deadman),
        });
        if self.mark(index) != Mark::Planned {
            value["status"] = json!(self.mark(index).key());
            value["report"] = json!(self.report(index));
            value["undo"] = json!(self.history(index).and_then(|history| history.undo.as_ref()));
        }
        value
    }
}
