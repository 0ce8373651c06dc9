//! The graph as JSON, with every node and edge of the plan.

use std::io::{self, Write};

use petgraph::graph::NodeIndex;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::fold::Badge;
use super::{Diagram, Mark};

/// Raised when a field changes its meaning or goes away.
const VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'a, Nodes, Edges, Stages> {
    version: u32,
    recipe: &'a str,
    nodes: Nodes,
    edges: Edges,
    stages: Stages,
}

/// A list whose items are made one by one as they are written.
pub(super) struct Lazy<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Lazy<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

impl Diagram<'_> {
    /// `{"nodes": [...], "edges": [...], "stages": [...]}`. Nodes are steps on one host, and barriers.
    pub fn json(&self) -> Value {
        json!(self.document())
    }

    /// Like [`Self::json`], as one line, without holding it in memory.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer(&mut *out, &self.document())?;
        writeln!(out)
    }

    fn document(&self) -> impl Serialize {
        let graph = self.plan.graph();
        let sections = self.plan.sections();
        let edge = move |edge: &petgraph::graph::Edge<()>| json!({ "from": graph[edge.source()].id, "to": graph[edge.target()].id });
        let stage = move |section: &kflow_lang::Section| {
            json!({
                "id": section.id,
                "parent": section.parent.map(|parent| &sections[parent].id),
                "batch": section.batch,
                "hosts": section.hosts,
                "checkpoint": section.checkpoint,
                "watches": section.watches.iter().map(|watch| &watch.id).collect::<Vec<_>>(),
            })
        };
        Document {
            version: VERSION,
            recipe: self.plan.recipe().name(),
            nodes: Lazy(graph.node_indices().map(move |node| self.node_json(node))),
            edges: Lazy(graph.raw_edges().iter().map(edge)),
            stages: Lazy(sections.iter().map(stage)),
        }
    }

    fn node_json(&self, index: NodeIndex) -> Value {
        let node = &self.plan.graph()[index];
        let stage = node.section.map(|section| &self.plan.sections()[section].id);
        let Some(step) = self.step(index) else {
            return json!({ "id": node.id, "kind": "barrier", "stage": stage });
        };
        let (item, via) = (self.folded.item_of(index), self.plan.via(step));
        let badges = &item.badges;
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
            "via": via.hosts,
            "via_unknown": via.has_unknown,
            "way_back": item.way_back,
        });
        if self.mark(index) != Mark::Planned {
            value["status"] = json!(self.mark(index).key());
            value["report"] = json!(self.report(index));
            value["undo"] = json!(self.history(index).and_then(|history| history.undo.as_ref()));
        }
        if let Some(rollback) = self.rollback(index) {
            value["rollback"] = json!(rollback);
        }
        value
    }
}
