//! The graph for a terminal: stages as an outline, their order as lanes, and under each step what became of it.

use indexmap::IndexMap;
use petgraph::graph::NodeIndex;

use super::fold::{Item, ROOT};
use super::lanes::{self, Margin};
use super::terminal::{Palette, Tone, count, indent, name_list, padding, via, width};
use super::{Diagram, Mark};

/// How many different results of one step are shown, unless all are asked for.
const MOST_RESULTS: usize = 10;
/// A longer name pushes its own line out, and not the whole column.
const WIDEST_NAME: usize = 40;

impl Diagram<'_> {
    /// The graph as lines of text. `verbose` adds every host's name and result, probes and the output of commands.
    pub fn text(&self, palette: Palette, verbose: bool) -> String {
        let heading = format!("{}: {}", palette.paint(Tone::Strong, &self.title), self.size());
        let body = Text { diagram: self, palette, verbose }.members(&self.folded.items[ROOT]);
        [heading, String::new()].iter().chain(&body).flat_map(|line| [line.trim_end(), "\n"]).collect()
    }
}

struct Text<'a> {
    diagram: &'a Diagram<'a>,
    palette: Palette,
    verbose: bool,
}

impl Text<'_> {
    fn members(&self, stage: &Item) -> Vec<String> {
        let members: Vec<&Item> = stage.members.iter().map(|&member| &self.diagram.folded.items[member]).collect();
        let mut orders = vec![String::new(); members.len()];
        let (margins, closing) = lanes::draw(members.len(), &stage.edges).unwrap_or_else(|| {
            orders = orders_in_words(&members, &stage.edges);
            let plain = |_| Margin { right: " ".to_owned(), below: "  ".to_owned(), ..Margin::default() };
            ((0..members.len()).map(plain).collect(), Vec::new())
        });
        let lane_columns = margins.iter().map(|margin| width(&margin.below)).max().unwrap_or(0);
        let steps = members.iter().filter(|item| !item.is_stage());
        let name_columns =
            steps.map(|item| width(&item.label)).filter(|&columns| columns <= WIDEST_NAME).max().unwrap_or(0);

        let faint = |text: &str| self.palette.paint(Tone::Faint, text);
        let mut lines = Vec::new();
        for (position, ((item, margin), order)) in members.iter().zip(&margins).zip(&orders).enumerate() {
            let (symbol, heading, details) =
                if item.is_stage() { self.stage(item) } else { self.step(item, name_columns) };
            let fill = padding(&margin.below, lane_columns);
            let is_last = position + 1 == members.len() && closing.is_empty();
            let below = if is_last { " ".repeat(lane_columns) } else { faint(&margin.below) + fill.as_str() };
            lines.extend(margin.above.iter().map(|row| faint(row)));
            lines.push(format!(
                "{}{symbol}{}{fill}{heading}  {}",
                faint(&margin.left),
                faint(&margin.right),
                faint(order)
            ));
            lines.extend(details.iter().map(|line| format!("{below}{line}")));
            if item.is_stage() && !is_last {
                lines.push(below);
            }
        }
        lines.extend(closing.iter().map(|row| faint(row)));
        lines
    }

    fn stage(&self, item: &Item) -> (String, String, Vec<String>) {
        let notes = item.notes();
        let mut heading = self.palette.paint(Tone::Strong, &format!("stage {}", item.label));
        if !notes.is_empty() {
            heading.push_str(&format!("  {}", self.palette.paint(Tone::Note, &notes.join(" · "))));
        }
        ("■".to_owned(), heading, self.members(item))
    }

    fn step(&self, item: &Item, name_columns: usize) -> (String, String, Vec<String>) {
        let palette = self.palette;
        let mark = self.diagram.most_pressing(item);
        let mut results: IndexMap<(Mark, Vec<String>), Vec<&String>> = IndexMap::new();
        for (&node, host) in item.nodes.iter().zip(&item.hosts) {
            results.entry((self.diagram.mark(node), self.details(node))).or_default().push(host);
        }
        results.sort_by(|one, _, other, _| one.0.cmp(&other.0));

        let mut heading = palette.paint(Tone::Plain, &item.label) + padding(&item.label, name_columns).as_str();
        if mark != Mark::Planned {
            let verdict = self.diagram.verdict(item);
            let columns = Mark::WouldChange.words().len();
            heading.push_str(&format!("  {}{}", palette.paint(mark.tone(), &verdict), padding(&verdict, columns)));
        }
        if results.len() == 1 {
            heading.push_str(&format!("  {}", self.hosts(&item.hosts)));
        }
        if let Some(via) = via(&item.via, self.host_columns()) {
            heading.push_str(&format!("  {}", palette.paint(Tone::Faint, &via)));
        }
        for badge in &item.badges {
            let tone = if badge.stands_out() { Tone::Strong } else { Tone::Note };
            heading.push_str(&format!("  {}", palette.paint(tone, &format!("[{}]", badge.words()))));
        }

        let shown = if self.verbose { results.len() } else { MOST_RESULTS };
        let mut lines = Vec::new();
        for ((mark, details), hosts) in results.iter().take(shown) {
            if results.len() == 1 {
                lines.clone_from(details);
            } else {
                let verdict = palette.paint(mark.tone(), &format!("{} {}", mark.symbol(), mark.words()));
                lines.push(format!("{verdict} on {}", self.hosts(hosts)));
                lines.extend(indent(indent(details.iter().cloned())));
            }
        }
        let hidden: usize = results.values().skip(shown).map(Vec::len).sum();
        if hidden > 0 {
            lines.push(palette.paint(Tone::Faint, &format!("and {}: --verbose shows all", count(hidden, "more host"))));
        }
        (palette.paint(mark.tone(), mark.symbol()), heading, indent(lines).collect())
    }

    fn hosts(&self, hosts: &[impl AsRef<str>]) -> String {
        self.palette.paint(Tone::Faint, &name_list(hosts, self.host_columns()))
    }

    fn host_columns(&self) -> usize {
        if self.verbose { usize::MAX } else { 40 }
    }

    fn details(&self, node: NodeIndex) -> Vec<String> {
        let palette = self.palette;
        let mut lines = Vec::new();
        if let Some(report) = self.diagram.report(node) {
            for change in &report.changes {
                lines.extend(palette.change(change));
                lines.extend(indent(
                    change.output.iter().filter(|_| self.verbose).flat_map(|text| palette.output(text)),
                ));
            }
            lines.extend(report.reason.iter().flat_map(|reason| palette.lines(Tone::Faint, reason)));
            lines.extend(report.failure.iter().flat_map(|failure| palette.failure(failure)));
            let probes = report.probes.iter().filter(|_| self.verbose);
            lines.extend(probes.flat_map(|probe| palette.lines(Tone::Faint, &format!("probed: {probe}"))));
        }
        let Some(history) = self.diagram.history(node) else { return lines };
        if let Some(undo) = history.undo.as_ref().filter(|undo| Mark::of_undo(undo).is_some()) {
            lines.push(palette.paint(Tone::Note, "undo:"));
            lines.extend(indent(palette.undo(undo)));
        }
        let is_wanted = self.verbose || history.report.is_none();
        let rollback = match self.diagram.rollback(node) {
            Some(undo) if is_wanted || self.diagram.rollback_asked_hosts || !undo.left.is_empty() => {
                palette.undo_preview(undo)
            }
            None if is_wanted => history.undo_stack.iter().flat_map(|undo| palette.lines(Tone::Plain, undo)).collect(),
            _ => Vec::new(),
        };
        if !rollback.is_empty() {
            lines.push(palette.paint(Tone::Note, "a rollback would:"));
            lines.extend(indent(rollback));
        }
        lines
    }
}

/// What each member waits for, where lanes can't show it.
fn orders_in_words(members: &[&Item], edges: &[(usize, usize)]) -> Vec<String> {
    let mut before = vec![Vec::new(); members.len()];
    for &(from, to) in edges {
        before[to].push(members[from].label.as_str());
    }
    let words = |before: Vec<&str>| match before.is_empty() {
        true => "(at the start)".to_owned(),
        false => format!("(after {})", name_list(&before, 48)),
    };
    before.into_iter().map(words).collect()
}
