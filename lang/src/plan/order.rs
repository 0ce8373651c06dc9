//! Turns the tree of units into nodes, with the edges of written order, stages and batches.
//!
//! Where many nodes wait for many, they meet in a join, so that edges grow as the sum of the two and not the product.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexSet;
use petgraph::graph::{DiGraph, NodeIndex};

use super::Planner;
use super::expand::{Stage, Unit};
use super::fleet::{Fleet, HostSet};
use super::graph::{Node, Section, Step, Watch, Work};
use crate::inputs::Inputs;
use crate::limits;

/// After a `parallel` with more branches than this, all of them meet in one join.
const WIDEST_FRONTIER: usize = 16;

#[derive(Default)]
pub struct Layout {
    pub graph: DiGraph<Node, ()>,
    pub sections: Vec<Section>,
    pub ids: HashMap<String, NodeIndex>,
    /// By section, for the stages that say so.
    pub may_lose: HashMap<usize, usize>,
    /// The words of `--only`.
    pub only: Vec<String>,
    pub edges: HashSet<(NodeIndex, NodeIndex)>,
}

impl Layout {
    fn add(&mut self, id: String, section: Option<usize>, work: Work) -> NodeIndex {
        let node = self.graph.add_node(Node { id: id.clone(), section, work });
        self.ids.insert(id, node);
        node
    }

    pub fn link(&mut self, from: NodeIndex, to: NodeIndex) {
        if self.edges.insert((from, to)) {
            self.graph.add_edge(from, to, ());
        }
    }

    /// A node that finishes when all of these have: the only one, or a new join.
    pub fn join(&mut self, nodes: &[NodeIndex], section: Option<usize>) -> NodeIndex {
        if let [only] = nodes {
            return *only;
        }
        let join = self.add(format!("join:{}", self.graph.node_count()), section, Work::Join);
        nodes.iter().for_each(|&node| self.link(node, join));
        join
    }
}

/// The latest nodes of one branch.
struct Strand {
    /// For a step: its hosts as written, and those that have a node here.
    hosts: Option<(HostSet, IndexSet<usize>)>,
    nodes: Vec<NodeIndex>,
    join: Cell<Option<NodeIndex>>,
}

/// Everything that the next unit waits for.
type Frontier = Vec<Rc<Strand>>;

fn barrier(node: NodeIndex) -> Frontier {
    vec![Rc::new(Strand { hosts: None, nodes: vec![node], join: Cell::new(None) })]
}

/// Where a unit is being placed.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    section: Option<usize>,
    /// The id of the innermost section, and the full name of its stage. In a batch the two differ.
    ids: (&'a str, &'a str),
    batch: Option<&'a IndexSet<usize>>,
    atomic: bool,
}

/// One placing of a unit. In a rolling stage there is one for each batch.
pub struct Placed<'a> {
    pub unit: &'a Unit,
    pub nodes: Range<usize>,
    pub section: Option<usize>,
}

pub struct Placer<'a> {
    pub layout: Layout,
    pub placed: Vec<Placed<'a>>,
    /// The full name of each section's stage.
    pub stage_names: Vec<&'a str>,
    fleet: &'a Fleet,
    inputs: &'a Inputs,
    limit: Option<HashSet<usize>>,
}

impl Planner<'_> {
    pub(super) fn lay_out(&mut self, units: &[Unit], limit: Option<HashSet<usize>>) -> Option<Layout> {
        let scene = self.scene.clone();
        let mut placer = Placer {
            layout: Layout::default(),
            placed: Vec::new(),
            stage_names: Vec::new(),
            fleet: &scene.fleet,
            inputs: self.inputs,
            limit,
        };
        placer.sequence(units, Frontier::new(), Place::default());
        if placer.is_full() {
            self.problems
                .error(None, format!("the graph would have more than {} nodes", limits::NODES))
                .hint("use fewer, larger steps");
            return None;
        }
        if let Some(limit) = &self.inputs.limit
            && !placer
                .layout
                .graph
                .node_weights()
                .any(|node| matches!(&node.work, Work::Step(step) if placer.is_within_limit(&step.host)))
        {
            self.problems.error(None, format!("no step runs on the hosts of --limit {limit}"));
            return None;
        }
        Some(self.add_dependencies(placer))
    }
}

impl<'a> Placer<'a> {
    fn is_full(&self) -> bool {
        self.layout.graph.node_count() > limits::NODES
    }

    fn sequence(&mut self, units: &'a [Unit], frontier: Frontier, place: Place) -> Frontier {
        units.iter().fold(frontier, |frontier, unit| self.unit(unit, frontier, place))
    }

    fn unit(&mut self, unit: &'a Unit, frontier: Frontier, place: Place) -> Frontier {
        if self.is_full() {
            return frontier;
        }
        let first = self.layout.graph.node_count();
        let frontier = match unit {
            Unit::Sequence(units) => return self.sequence(units, frontier, place),
            Unit::Parallel(units) => return self.parallel(units, frontier, place),
            Unit::Call { units, .. } => self.sequence(units, frontier, place),
            Unit::Stage(stage) => self.stage(stage, &frontier, place),
            Unit::Step { name, hosts, body, env, span } => {
                let step = |host: &str| Step {
                    name: name.clone(),
                    host: host.into(),
                    body: body.clone(),
                    env: env.clone(),
                    span: *span,
                };
                self.step(hosts, body.always, step, frontier, place)
            }
        };
        let nodes = first..self.layout.graph.node_count();
        if !nodes.is_empty() {
            self.placed.push(Placed { unit, nodes, section: place.section });
        }
        frontier
    }

    /// Those of `hosts` that are in the batch, and within the limit or `exempt` from it.
    fn present(&self, hosts: &HostSet, place: Place, exempt: impl Fn(usize) -> bool) -> IndexSet<usize> {
        let stays = |host: &usize| self.limit.as_ref().is_none_or(|limit| limit.contains(host) || exempt(*host));
        match place.batch {
            Some(batch) => batch.intersection(hosts).copied().filter(stays).collect(),
            None => hosts.iter().copied().filter(stays).collect(),
        }
    }

    fn is_within_limit(&self, host: &str) -> bool {
        self.limit.as_ref().zip(self.fleet.hosts.get_index_of(host)).is_none_or(|(limit, host)| limit.contains(&host))
    }

    fn join_of(&mut self, strand: &Strand, place: Place) -> NodeIndex {
        let join = strand.join.get().unwrap_or_else(|| self.layout.join(&strand.nodes, place.section));
        strand.join.set(Some(join));
        join
    }

    fn step(
        &mut self,
        hosts: &HostSet,
        always: bool,
        step: impl Fn(&str) -> Step,
        frontier: Frontier,
        place: Place,
    ) -> Frontier {
        let present = self.present(hosts, place, |_| always);
        if present.is_empty() {
            return frontier;
        }
        // Comparing whole sets again for each batch would be quadratic, so a batch compares its own members.
        let keeps_pace = |strand: &&Rc<Strand>| {
            strand.hosts.as_ref().is_some_and(|(written, here)| {
                *here == present && written.len() == hosts.len() && (place.batch.is_some() || written == hosts)
            })
        };
        let (paced, others): (Vec<_>, Vec<_>) = frontier.iter().partition(keeps_pace);
        let barriers: Vec<_> = match present.len() {
            1 if others.iter().all(|strand| strand.nodes.len() <= WIDEST_FRONTIER) => {
                others.iter().flat_map(|strand| strand.nodes.clone()).collect()
            }
            _ => others.iter().map(|strand| self.join_of(strand, place)).collect(),
        };
        let mut nodes = Vec::new();
        for host in &present {
            let step = step(&self.fleet.hosts[*host].name);
            let node = self.layout.add(format!("{}@{}", step.name, step.host), place.section, Work::Step(step));
            let own =
                paced.iter().filter_map(|strand| Some(strand.nodes[strand.hosts.as_ref()?.1.get_index_of(host)?]));
            own.chain(barriers.iter().copied()).for_each(|before| self.layout.link(before, node));
            nodes.push(node);
        }
        vec![Rc::new(Strand { hosts: Some((hosts.clone(), present)), nodes, join: Cell::new(None) })]
    }

    fn parallel(&mut self, units: &'a [Unit], frontier: Frontier, place: Place) -> Frontier {
        let mut ends = Frontier::new();
        for unit in units {
            let branch = self.unit(unit, frontier.clone(), place);
            ends.extend(branch.into_iter().filter(|end| !frontier.iter().any(|start| Rc::ptr_eq(start, end))));
        }
        if ends.len() > WIDEST_FRONTIER {
            let nodes: Vec<_> = ends.iter().flat_map(|strand| strand.nodes.clone()).collect();
            return barrier(self.layout.join(&nodes, place.section));
        }
        if ends.is_empty() { frontier } else { ends }
    }

    fn gather(&mut self, frontier: &Frontier, node: NodeIndex) {
        frontier.iter().flat_map(|strand| &strand.nodes).for_each(|&before| self.layout.link(before, node));
    }

    /// Adds a section with its start and end around what `fill` places.
    fn section(
        &mut self,
        stage: &'a Stage,
        id: String,
        frontier: &Frontier,
        place: Place,
        fill: impl FnOnce(&mut Self, Frontier, Place) -> Frontier,
    ) -> usize {
        let index = self.layout.sections.len();
        let start = self.layout.add(format!("{id}:start"), Some(index), Work::Start);
        self.gather(frontier, start);
        self.stage_names.push(&stage.name);
        self.layout.sections.push(Section {
            id: id.clone(),
            parent: place.section,
            start,
            end: start,
            hosts: Vec::new(),
            batch: None,
            checkpoint: !place.atomic,
            by: None,
            env: stage.env.clone(),
            watches: Vec::new(),
            span: stage.span,
        });
        let last = fill(
            self,
            barrier(start),
            Place { section: Some(index), ids: (&id, &stage.name), atomic: place.atomic || stage.atomic, ..place },
        );
        let end = self.layout.add(format!("{id}:end"), Some(index), Work::End);
        self.gather(&last, end);
        let inside = self.layout.graph.raw_nodes()[start.index()..].iter();
        let hosts: IndexSet<_> = inside
            .filter_map(|node| if let Work::Step(step) = &node.weight.work { Some(&step.host) } else { None })
            .collect();
        self.layout.sections[index].hosts = hosts.into_iter().cloned().collect();
        self.layout.sections[index].end = end;
        index
    }

    fn stage(&mut self, stage: &'a Stage, frontier: &Frontier, place: Place) -> Frontier {
        let id = format!("{}{}", place.ids.0, &stage.name[place.ids.1.len()..]);
        let members =
            stage.rolling.as_ref().and(stage.hosts.as_ref()).map(|hosts| self.batch_order(stage, &id, hosts, place));
        let index = self.section(stage, id.clone(), frontier, place, |placer, frontier, inside| {
            match (&stage.rolling, &members) {
                (Some(rolling), Some(members)) => placer.batches(stage, members.chunks(rolling.size), frontier, inside),
                _ => placer.sequence(&stage.units, frontier, inside),
            }
        });
        self.layout.may_lose.extend(stage.may_lose.or(stage.atomic.then_some(0)).map(|hosts| (index, hosts)));
        let names = |hosts: &mut dyn Iterator<Item = &usize>| {
            hosts.map(|&host| self.fleet.hosts[host].name.clone()).collect::<Vec<_>>()
        };
        let section = &mut self.layout.sections[index];
        // With nothing to change, there is nothing to watch over.
        for watch in stage.watches.iter().filter(|_| !section.hosts.is_empty()) {
            let hosts = match place.batch.filter(|_| watch.inherits) {
                Some(batch) => names(&mut batch.intersection(&watch.hosts)),
                None => names(&mut watch.hosts.iter()),
            };
            section.watches.push(Watch {
                id: format!("{id}.{}", watch.name),
                hosts,
                env: watch.env.clone(),
                checks: watch.checks.clone(),
                span: watch.span,
            });
        }
        if let Some(members) = members {
            section.hosts = names(&mut members.iter());
            section.by = stage.rolling.as_ref().and_then(|rolling| rolling.by.clone());
        }
        barrier(section.end)
    }

    fn batch_order(&self, stage: &Stage, id: &str, hosts: &HostSet, place: Place) -> Vec<usize> {
        let present = self.present(hosts, place, |host| always_runs_on(&stage.units, host));
        let first =
            self.inputs.host_order.get(id).into_iter().flatten().filter_map(|name| self.fleet.hosts.get_index_of(name));
        first
            .filter(|host| present.contains(host))
            .chain(present.iter().copied())
            .collect::<IndexSet<_>>()
            .into_iter()
            .collect()
    }

    fn batches<'b>(
        &mut self,
        stage: &'a Stage,
        batches: impl Iterator<Item = &'b [usize]>,
        mut frontier: Frontier,
        place: Place,
    ) -> Frontier {
        for (hosts, number) in batches.zip(1..) {
            let batch = hosts.iter().copied().collect();
            let index = self.section(
                stage,
                format!("{}#{number}", place.ids.0),
                &frontier,
                place,
                |placer, frontier, inside| {
                    placer.sequence(&stage.units, frontier, Place { batch: Some(&batch), ..inside })
                },
            );
            let section = &mut self.layout.sections[index];
            section.batch = Some(number);
            section.hosts = hosts.iter().map(|&host| self.fleet.hosts[host].name.clone()).collect();
            frontier = barrier(section.end);
        }
        frontier
    }
}

fn always_runs_on(units: &[Unit], host: usize) -> bool {
    units.iter().any(|unit| match unit {
        Unit::Step { hosts, body, .. } => body.always && hosts.contains(&host),
        Unit::Sequence(units) | Unit::Parallel(units) | Unit::Call { units, .. } => always_runs_on(units, host),
        Unit::Stage(stage) => always_runs_on(&stage.units, host),
    })
}
