//! The graph for Graphviz, with every node of the plan, and stages and batches as clusters.

use std::collections::HashMap;

use petgraph::graph::NodeIndex;

use super::fold::Badge;
use super::terminal::printable;
use super::{Diagram, Mark};

impl Diagram<'_> {
    /// A `digraph` whose node names are the plan's ids.
    pub fn dot(&self) -> String {
        let graph = self.plan.graph();
        let mut contents: HashMap<Option<usize>, Contents> = HashMap::new();
        for node in graph.node_indices() {
            contents.entry(graph[node].section).or_default().nodes.push(node);
        }
        for (index, section) in self.plan.sections().iter().enumerate() {
            contents.entry(section.parent).or_default().sections.push(index);
        }
        let mut lines = vec![
            format!("digraph {} {{", quoted(self.plan.recipe().name())),
            format!("  graph [label={}, labelloc=t, fontname=Helvetica];", label(std::slice::from_ref(&self.title))),
            "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=11];".to_owned(),
            "  edge [color=\"#6e7781\", arrowsize=0.7];".to_owned(),
        ];
        self.cluster(None, &contents, "  ", &mut lines);
        for edge in graph.raw_edges() {
            lines.push(format!("  {} -> {};", quoted(&graph[edge.source()].id), quoted(&graph[edge.target()].id)));
        }
        lines.join("\n") + "\n}\n"
    }

    fn cluster(
        &self,
        section: Option<usize>,
        all: &HashMap<Option<usize>, Contents>,
        margin: &str,
        lines: &mut Vec<String>,
    ) {
        let Some(contents) = all.get(&section) else { return };
        for &node in &contents.nodes {
            lines.push(format!("{margin}{} [{}];", quoted(&self.plan.graph()[node].id), self.attributes(node)));
        }
        for &index in &contents.sections {
            let inner = &self.plan.sections()[index];
            let (title, style) = match inner.batch {
                Some(number) => (format!("batch {number}"), "dashed"),
                None => (format!("stage {}", inner.id), "rounded"),
            };
            lines.push(format!("{margin}subgraph cluster_{index} {{"));
            lines.push(format!("{margin}  graph [label={}, labeljust=l, style={style}];", label(&[title])));
            self.cluster(Some(index), all, &format!("{margin}  "), lines);
            lines.push(format!("{margin}}}"));
        }
    }

    fn attributes(&self, node: NodeIndex) -> String {
        let Some(step) = self.step(node) else { return "shape=point, label=\"\"".to_owned() };
        let mark = self.mark(node);
        let badges = Badge::of(&step.body);
        let mut text = vec![self.plan.graph()[node].id.clone()];
        text.extend((mark != Mark::Planned).then(|| mark.words().to_owned()));
        text.extend(badges.iter().map(|badge| format!("[{}]", badge.words())));
        let (fill, outline) = mark.colors();
        let outlines = if badges.iter().any(|badge| badge.stands_out()) { ", peripheries=2" } else { "" };
        format!("label={}, fillcolor=\"{fill}\", color=\"{outline}\"{outlines}", label(&text))
    }
}

#[derive(Default)]
struct Contents {
    nodes: Vec<NodeIndex>,
    sections: Vec<usize>,
}

fn escaped(text: &str) -> String {
    printable(text).replace('\\', "\\\\").replace('"', "\\\"")
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", escaped(text))
}

/// Graphviz reads entities in labels, though not in names.
fn label(lines: &[String]) -> String {
    let lines: Vec<String> = lines.iter().map(|line| escaped(line).replace('&', "&amp;")).collect();
    format!("\"{}\"", lines.join("\\n"))
}
