//! Folds a plan's hosts and batches away, leaving a tree of stages and steps with the order among siblings.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;
use kflow_lang::lower::{Form, flatten};
use kflow_lang::{Body, Kind, Plan, Via, Work};
use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;

use super::terminal::via;
use super::way_back::WayBack;

/// The item that stands for the whole recipe.
pub(super) const ROOT: usize = 0;

pub(super) struct Folded {
    /// In written order, so a parent comes before its members.
    pub items: Vec<Item>,
    /// By the plan's nodes.
    owners: Vec<Owner>,
}

/// A stage, or a step on all of its hosts.
#[derive(Default)]
pub(super) struct Item {
    pub name: String,
    /// The name without that of the enclosing stage.
    pub label: String,
    pub parent: usize,
    pub hosts: Vec<String>,
    /// A step's nodes, one for each of `hosts`.
    pub nodes: Vec<NodeIndex>,
    pub badges: Vec<Badge>,
    /// Of all of a step's nodes together.
    pub via: Via,
    pub way_back: WayBack,
    /// A stage's sections in the plan, and those of its batches.
    pub sections: Vec<usize>,
    pub batches: usize,
    pub watches: IndexSet<String>,
    /// A stage's stages and steps, each after all that it waits for.
    pub members: Vec<usize>,
    /// Positions in `members`, without the edges that others imply.
    pub edges: Vec<(usize, usize)>,
}

/// What a reader should know of a step before it runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Badge {
    Irreversible,
    Approval,
    Temporary,
    Deadman,
}

impl Badge {
    pub fn words(self) -> &'static str {
        match self {
            Self::Irreversible => "irreversible",
            Self::Approval => "needs approval",
            Self::Temporary => "temporary",
            Self::Deadman => "deadman",
        }
    }

    pub fn stands_out(self) -> bool {
        matches!(self, Self::Irreversible | Self::Approval)
    }

    fn of(body: &Body) -> Vec<Self> {
        let lines = body.routine.with_definitions().into_iter().flat_map(|routine| flatten(&routine.lines));
        let lines: Vec<_> = lines.map(|line| &line.form).collect();
        let badges = [
            (Self::Irreversible, lines.iter().any(|line| matches!(line, Form::Plain(Kind::Irreversible(_))))),
            (Self::Approval, lines.iter().any(|line| matches!(line, Form::Plain(Kind::Confirm(_))))),
            (Self::Temporary, body.temporary),
            (Self::Deadman, body.deadman.is_some()),
        ];
        badges.into_iter().filter_map(|(badge, present)| present.then_some(badge)).collect()
    }
}

impl Item {
    pub fn is_stage(&self) -> bool {
        self.nodes.is_empty()
    }

    /// A stage's batches and watches, in words.
    pub fn notes(&self) -> Vec<String> {
        let rolling = match self.batches {
            0 => None,
            1 => Some("rolling, 1 batch".to_owned()),
            batches => Some(format!("rolling, {batches} batches")),
        };
        rolling.into_iter().chain(self.watches.iter().map(|watch| format!("watch {watch}"))).collect()
    }

    /// "via lb", or nothing.
    pub fn via_text(&self) -> String {
        via(&self.via, 32).unwrap_or_default()
    }

    /// "[irreversible] [temporary]".
    pub fn badge_text(&self) -> String {
        self.badges.iter().map(|badge| format!("[{}]", badge.words())).collect::<Vec<_>>().join(" ")
    }
}

impl Folded {
    pub fn of(plan: &Plan) -> Self {
        let mut folding = Folding { plan, items: vec![Item::default()], named: HashMap::new(), stages: HashMap::new() };
        let owners: Vec<Owner> = plan.graph().node_indices().map(|node| folding.place(node)).collect();
        let mut folded = Self { items: folding.items, owners };
        let hosts: IndexSet<&String> =
            folded.items.iter().filter(|item| !item.is_stage()).flat_map(|item| &item.hosts).collect();
        folded.items[ROOT].hosts = hosts.into_iter().cloned().collect();

        let mut edges: Vec<BTreeSet<(usize, usize)>> = vec![BTreeSet::new(); folded.items.len()];
        for (from, to) in item_edges(plan, &folded.owners) {
            if let Some((from, to)) = folded.as_siblings(from, to) {
                edges[folded.items[from].parent].insert((from, to));
            }
        }
        for (item, edges) in folded.items.iter_mut().zip(edges) {
            item.members = in_order(&item.members, &edges);
            item.edges = essential(&item.members, &edges);
        }
        folded
    }

    /// The step or stage that a node has been folded into.
    pub fn item_of(&self, node: NodeIndex) -> &Item {
        &self.items[if let Owner::Item(item) = self.owners[node.index()] { item } else { ROOT }]
    }

    /// The two ancestors that lie side by side, unless one item holds the other.
    fn as_siblings(&self, mut from: usize, mut to: usize) -> Option<(usize, usize)> {
        while from != to {
            let parents = (self.items[from].parent, self.items[to].parent);
            match parents.0.cmp(&parents.1) {
                std::cmp::Ordering::Equal => return Some((from, to)),
                std::cmp::Ordering::Greater => from = parents.0,
                std::cmp::Ordering::Less => to = parents.1,
            }
        }
        None
    }
}

/// What a node of the plan becomes.
#[derive(Clone, Copy)]
enum Owner {
    Item(usize),
    /// A join hands on the edges that reach it.
    Join,
    /// The edges at a batch's start and end say only that batches take turns.
    BatchBoundary,
}

struct Folding<'a> {
    plan: &'a Plan,
    items: Vec<Item>,
    /// Items by parent, name and whether they are stages.
    named: HashMap<(usize, String, bool), usize>,
    /// Items by section.
    stages: HashMap<usize, usize>,
}

impl Folding<'_> {
    fn place(&mut self, index: NodeIndex) -> Owner {
        let node = &self.plan.graph()[index];
        let stage = self.stage(node.section);
        match &node.work {
            Work::Join => Owner::Join,
            Work::Start | Work::End => match node.section.and_then(|section| self.plan.sections()[section].batch) {
                Some(_) => Owner::BatchBoundary,
                None => Owner::Item(stage),
            },
            Work::Step(step) => {
                let found = self.item(stage, step.name.clone(), false);
                let item = &mut self.items[found];
                if item.nodes.is_empty() {
                    item.badges = Badge::of(&step.body);
                    item.way_back = WayBack::of_step(&step.body.routine);
                }
                let via = self.plan.via(step);
                item.via.has_unknown |= via.has_unknown;
                item.via.hosts.extend(via.hosts);
                item.nodes.push(index);
                item.hosts.push(step.host.clone());
                Owner::Item(found)
            }
        }
    }

    fn stage(&mut self, section: Option<usize>) -> usize {
        let Some(index) = section else { return ROOT };
        if let Some(&known) = self.stages.get(&index) {
            return known;
        }
        let section = &self.plan.sections()[index];
        let parent = self.stage(section.parent);
        let found = match section.batch {
            Some(_) => parent,
            None => self.item(parent, without_batch_numbers(&section.id), true),
        };
        let item = &mut self.items[found];
        item.sections.push(index);
        item.batches = item.batches.max(section.batch.unwrap_or(0));
        for watch in &section.watches {
            item.watches.insert(watch_label(&watch.id));
        }
        self.stages.insert(index, found);
        found
    }

    fn item(&mut self, parent: usize, name: String, stage: bool) -> usize {
        let next = self.items.len();
        let found = *self.named.entry((parent, name.clone(), stage)).or_insert(next);
        if found == next {
            let prefix = format!("{}.", self.items[parent].name);
            let label = name.strip_prefix(&prefix).unwrap_or(&name).to_owned();
            self.items[parent].members.push(next);
            self.items.push(Item { name, label, parent, ..Item::default() });
        }
        found
    }
}

pub(super) fn watch_label(id: &str) -> String {
    without_batch_numbers(id).rsplit('.').next().unwrap_or(id).to_owned()
}

/// `release#2.inner` as `release.inner`.
fn without_batch_numbers(id: &str) -> String {
    let bare = |part: &'_ str| match part.rsplit_once('#') {
        Some((name, number)) if number.parse::<usize>().is_ok() => name.to_owned(),
        _ => part.to_owned(),
    };
    id.split('.').map(bare).collect::<Vec<_>>().join(".")
}

/// Which items wait for which, looking through joins.
fn item_edges(plan: &Plan, owners: &[Owner]) -> BTreeSet<(usize, usize)> {
    let graph = plan.graph();
    let mut behind_join: HashMap<NodeIndex, BTreeSet<usize>> = HashMap::new();
    let mut edges = BTreeSet::new();
    for node in petgraph::algo::toposort(graph, None).expect("a plan has no cycle") {
        let mut sources = BTreeSet::new();
        for before in graph.neighbors_directed(node, Incoming) {
            match owners[before.index()] {
                Owner::Item(item) => sources.extend([item]),
                Owner::Join => sources.extend(&behind_join[&before]),
                Owner::BatchBoundary => {}
            }
        }
        match owners[node.index()] {
            Owner::Item(item) => edges.extend(sources.into_iter().map(|source| (source, item))),
            Owner::Join => drop(behind_join.insert(node, sources)),
            Owner::BatchBoundary => {}
        }
    }
    edges
}

/// Sorts members so that edges point forward, keeping the written order where it can. Folding may make a cycle
/// (a later batch that reads an earlier one), which the written order breaks.
fn in_order(members: &[usize], edges: &BTreeSet<(usize, usize)>) -> Vec<usize> {
    let mut waits: HashMap<usize, usize> = HashMap::new();
    for &(_, to) in edges {
        *waits.entry(to).or_default() += 1;
    }
    let mut left: BTreeSet<usize> = members.iter().copied().collect();
    let mut ready: BTreeSet<usize> = members.iter().copied().filter(|member| !waits.contains_key(member)).collect();
    let mut sorted = Vec::with_capacity(members.len());
    while let Some(next) = ready.pop_first().or_else(|| left.first().copied()) {
        left.remove(&next);
        sorted.push(next);
        for &(_, to) in edges.range((next, 0)..(next + 1, 0)) {
            waits.entry(to).and_modify(|count| *count -= 1);
            if waits[&to] == 0 && left.contains(&to) {
                ready.insert(to);
            }
        }
    }
    sorted
}

/// The forward edges that no longer path implies, as positions in `members`.
fn essential(members: &[usize], edges: &BTreeSet<(usize, usize)>) -> Vec<(usize, usize)> {
    let position: HashMap<usize, usize> =
        members.iter().enumerate().map(|(position, &item)| (item, position)).collect();
    let mut before: Vec<Vec<usize>> = vec![Vec::new(); members.len()];
    for (from, to) in edges.iter().map(|(from, to)| (position[from], position[to])).filter(|(from, to)| from < to) {
        before[to].push(from);
    }
    let mut kept = Vec::new();
    let mut reached_from = vec![usize::MAX; members.len()];
    for to in 0..members.len() {
        let mut candidates = std::mem::take(&mut before[to]);
        candidates.sort_unstable();
        let earliest = candidates.first().copied().unwrap_or(to);
        for &from in candidates.iter().rev() {
            if reached_from[from] == to {
                continue;
            }
            kept.push((from, to));
            before[to].push(from);
            let mut pending = vec![from];
            while let Some(next) = pending.pop() {
                if next >= earliest && std::mem::replace(&mut reached_from[next], to) != to {
                    pending.extend(&before[next]);
                }
            }
        }
    }
    kept.sort_unstable();
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn implied_edges_are_dropped() {
        let edges = BTreeSet::from([(1, 2), (2, 3), (1, 3), (1, 4)]);
        assert_eq!(essential(&[1, 2, 3, 4], &edges), [(0, 1), (0, 3), (1, 2)]);
    }

    #[test]
    fn a_cycle_made_by_folding_keeps_the_written_order() {
        let edges = BTreeSet::from([(1, 2), (2, 1), (2, 3)]);
        assert_eq!(in_order(&[1, 2, 3], &edges), [1, 2, 3]);
    }
}
