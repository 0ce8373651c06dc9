//! The graph as a Mermaid flowchart. Hosts are folded, since Mermaid refuses more than 500 edges.

use std::collections::BTreeSet;

use super::fold::{Item, ROOT};
use super::terminal::printable;
use super::{Diagram, Mark};

impl Diagram<'_> {
    /// A `flowchart` with a subgraph for each stage.
    pub fn mermaid(&self) -> String {
        let mut lines = vec!["flowchart TD".to_owned()];
        self.subgraph(&self.folded.items[ROOT], "  ", &mut lines);
        let steps = self.folded.items.iter().filter(|item| !item.is_stage());
        for mark in steps.map(|item| self.most_pressing(item)).collect::<BTreeSet<Mark>>() {
            let (fill, outline) = mark.colors();
            lines.push(format!("  classDef {} fill:{fill},stroke:{outline},color:#1f2328", mark.key()));
        }
        lines.join("\n") + "\n"
    }

    fn subgraph(&self, stage: &Item, margin: &str, lines: &mut Vec<String>) {
        for &member in &stage.members {
            let item = &self.folded.items[member];
            if item.is_stage() {
                let title = [format!("stage {}", item.label)].into_iter().chain(item.notes()).collect::<Vec<_>>();
                lines.push(format!("{margin}subgraph n{member}[\"{}\"]", escaped(&title.join(" · "))));
                lines.push(format!("{margin}  direction TB"));
                self.subgraph(item, &format!("{margin}  "), lines);
                lines.push(format!("{margin}end"));
            } else {
                let parts = [item.label.clone(), self.caption(item), item.via_text(), item.badge_text()];
                let text: Vec<String> =
                    parts.iter().filter(|part| !part.is_empty()).map(|part| escaped(part)).collect();
                let (open, close) =
                    if item.badges.iter().any(|badge| badge.stands_out()) { ("{{", "}}") } else { ("(", ")") };
                let class = self.most_pressing(item).key();
                lines.push(format!("{margin}n{member}{open}\"{}\"{close}:::{class}", text.join("<br>")));
            }
        }
        for &(from, to) in &stage.edges {
            lines.push(format!("{margin}n{} --> n{}", stage.members[from], stage.members[to]));
        }
    }
}

/// Mermaid reads HTML, Markdown, icons and formulas in a label, so all but plain characters become entities.
fn escaped(text: &str) -> String {
    let text: Vec<char> = printable(text).chars().collect();
    let inside_word =
        |at: usize| at > 0 && text[at - 1].is_alphanumeric() && text.get(at + 1).is_some_and(|c| c.is_alphanumeric());
    let plain = |at: usize, c: char| {
        !c.is_ascii() || c.is_ascii_alphanumeric() || " ,".contains(c) || ("._-".contains(c) && inside_word(at))
    };
    text.iter()
        .enumerate()
        .map(|(at, &c)| if plain(at, c) { c.to_string() } else { format!("#{};", c as u32) })
        .collect()
}
