//! The graph for Graphviz, with every node of the plan, and stages and batches as clusters.

use std::collections::HashMap;
use std::io::{self, Write};

use petgraph::graph::NodeIndex;

use super::terminal::{printable, via};
use super::{Diagram, Mark, collected};

impl Diagram<'_> {
    /// A `digraph` whose node names are the plan's ids.
    pub fn dot(&self) -> String {
        collected(|out| self.write_dot(out))
    }

    /// Like [`Self::dot`], without holding the text in memory.
    pub fn write_dot(&self, out: &mut dyn Write) -> io::Result<()> {
        let graph = self.plan.graph();
        let mut contents: HashMap<Option<usize>, Contents> = HashMap::new();
        for node in graph.node_indices() {
            contents.entry(graph[node].section).or_default().nodes.push(node);
        }
        for (index, section) in self.plan.sections().iter().enumerate() {
            contents.entry(section.parent).or_default().sections.push(index);
        }
        writeln!(out, "digraph {} {{", quoted(self.plan.recipe().name()))?;
        writeln!(out, "  graph [label={}, labelloc=t, fontname=Helvetica];", label(std::slice::from_ref(&self.title)))?;
        writeln!(out, "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=11];")?;
        writeln!(out, "  edge [color=\"#6e7781\", arrowsize=0.7];")?;
        self.cluster(None, &contents, "  ", out)?;
        for edge in graph.raw_edges() {
            writeln!(out, "  {} -> {};", quoted(&graph[edge.source()].id), quoted(&graph[edge.target()].id))?;
        }
        writeln!(out, "}}")
    }

    fn cluster(
        &self,
        section: Option<usize>,
        all: &HashMap<Option<usize>, Contents>,
        margin: &str,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let Some(contents) = all.get(&section) else { return Ok(()) };
        for &node in &contents.nodes {
            writeln!(out, "{margin}{} [{}];", quoted(&self.plan.graph()[node].id), self.attributes(node))?;
        }
        for &index in &contents.sections {
            let inner = &self.plan.sections()[index];
            let (title, style) = match inner.batch {
                Some(number) => (format!("batch {number}"), "dashed"),
                None => (format!("stage {}", inner.id), "rounded"),
            };
            writeln!(out, "{margin}subgraph cluster_{index} {{")?;
            writeln!(out, "{margin}  graph [label={}, labeljust=l, style={style}];", label(&[title]))?;
            self.cluster(Some(index), all, &format!("{margin}  "), out)?;
            writeln!(out, "{margin}}}")?;
        }
        Ok(())
    }

    fn attributes(&self, node: NodeIndex) -> String {
        let Some(step) = self.step(node) else { return "shape=point, label=\"\"".to_owned() };
        let mark = self.mark(node);
        let badges = &self.folded.item_of(node).badges;
        let mut text = vec![self.plan.graph()[node].id.clone()];
        text.extend(via(&self.plan.via(step), usize::MAX));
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
