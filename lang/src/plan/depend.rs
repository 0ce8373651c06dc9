//! Adds the edges that come from `after`, from reading an output, and from reaching a host that an output describes.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use petgraph::graph::NodeIndex;

use super::Planner;
use super::expand::Unit;
use super::graph::Work;
use super::order::{Layout, Placed, Placer};
use super::scene::Scene;
use crate::body::After;
use crate::body::Body;
use crate::eval::code::{Expr, OutputHost, OutputRead, Summary, Traits};
use crate::eval::env::Env;
use crate::suggest::did_you_mean;
use crate::value::Value;

/// A step, call or stage by its full name, and the batch to which it is narrowed.
type Target = (String, Option<usize>);

/// A node that waits, and the host for which its expressions are evaluated.
type Reader = (NodeIndex, String);

/// A node whose output a host's connection reads, and whether it reads it only under a condition.
type Source = (NodeIndex, bool);

struct Linker<'a, 'p> {
    planner: &'a mut Planner<'p>,
    scene: Arc<Scene>,
    layout: Layout,
    stage_names: Vec<&'a str>,
    ranges: HashMap<(&'a str, Option<usize>), Vec<Range<usize>>>,
    joins: HashMap<Target, Option<NodeIndex>>,
    /// For each host, the nodes whose outputs its connection needs.
    connections: HashMap<String, Vec<Source>>,
    /// Every node that some connection needs, in order, each with a join of those up to it.
    all_connections: Option<Vec<(NodeIndex, NodeIndex)>>,
}

/// An argument that was passed on may be read under a condition that its own text doesn't show.
fn may_go_unread(read: &Arc<OutputRead>, reader: &Summary) -> bool {
    read.conditional
        || !reader.outputs.iter().any(|own| Arc::ptr_eq(own, read)) && reader.traits.contains(Traits::TESTS)
}

impl Planner<'_> {
    pub(super) fn add_dependencies(&mut self, placer: Placer) -> Layout {
        let Placer { layout, placed, stage_names, .. } = placer;
        let mut linker = Linker {
            scene: self.scene.clone(),
            planner: self,
            layout,
            stage_names,
            ranges: HashMap::new(),
            joins: HashMap::new(),
            connections: HashMap::new(),
            all_connections: None,
        };
        placed.iter().for_each(|placed| linker.index(placed));
        placed.iter().for_each(|placed| linker.link(placed));
        linker.layout
    }
}

impl<'a> Linker<'a, '_> {
    /// The batches around a section, innermost first.
    fn batches(&self, section: Option<usize>) -> impl Iterator<Item = usize> {
        let sections = &self.layout.sections;
        std::iter::successors(section, |&index| sections[index].parent).filter(|&index| sections[index].batch.is_some())
    }

    fn index(&mut self, placed: &Placed<'a>) {
        let (name, nodes) = match placed.unit {
            Unit::Step { name, .. } | Unit::Call { name, .. } => (name, placed.nodes.clone()),
            Unit::Stage(stage) => (&stage.name, placed.nodes.end - 1..placed.nodes.end),
            Unit::Sequence(_) | Unit::Parallel(_) => return,
        };
        for batch in self.batches(placed.section).map(Some).chain([None]).collect::<Vec<_>>() {
            self.ranges.entry((name, batch)).or_default().push(nodes.clone());
        }
    }

    fn link(&mut self, placed: &Placed) {
        if self.planner.problems.is_full() {
            return;
        }
        match placed.unit {
            Unit::Step { body, env, .. } => {
                let reader = |node: NodeIndex| match &self.layout.graph[node].work {
                    Work::Step(step) => Some((node, step.host.clone())),
                    _ => None,
                };
                let readers: Vec<_> = placed.nodes.clone().map(NodeIndex::new).filter_map(reader).collect();
                self.link_step(&readers, body, env, placed.section);
            }
            Unit::Stage(stage) => {
                let start = NodeIndex::new(placed.nodes.start);
                let Some(index) = self.layout.graph[start].section else { return };
                for (target, env) in &stage.after {
                    self.after(target, env, placed.section)
                        .into_iter()
                        .for_each(|before| self.layout.link(before, start));
                }
                let section = self.layout.sections[index].clone();
                let readers = |hosts: &[String]| hosts.iter().map(|host| (start, host.clone())).collect::<Vec<_>>();
                if let Some(by) = &section.by {
                    self.link_reads(&readers(&section.hosts), by.summary(), &section.env, placed.section);
                }
                for watch in &section.watches {
                    let exprs = watch.checks.iter().flat_map(|check| {
                        [&check.every, &check.tolerate, &check.message].into_iter().flatten().chain([&check.condition])
                    });
                    let mut summary = Summary::default();
                    exprs.for_each(|expr| summary.include(expr.summary()));
                    self.link_reads(&readers(&watch.hosts), &summary, &watch.env, placed.section);
                }
            }
            _ => {}
        }
    }

    fn link_step(&mut self, readers: &[Reader], body: &Body, env: &Env, section: Option<usize>) {
        for target in &body.after {
            if let Some(before) = self.after(target, env, section) {
                readers.iter().for_each(|(node, _)| self.layout.link(before, *node));
            }
        }
        self.link_reads(readers, &body.summary, env, section);
        for (via, (node, host)) in body.vias.iter().flat_map(|via| readers.iter().map(move |reader| (via, reader))) {
            match self.try_evaluate(via, env, Some(host)) {
                Some(other) => self.link_connection(&other.to_string(), *node),
                None => self.link_earlier_connections(*node),
            }
        }
    }

    fn link_reads(&mut self, readers: &[Reader], summary: &Summary, env: &Env, section: Option<usize>) {
        let traits = self.scene.traits(summary, env);
        let reaches_others = traits.contains(Traits::REMOTE)
            || traits.contains(Traits::ADDRESS) && self.scene.fleet.has_deferred_address;
        let outputs = self.scene.outputs(summary, env);
        for (node, host) in readers {
            for (read, env) in &outputs {
                self.producer(read, env, Some(host), section, may_go_unread(read, summary))
                    .into_iter()
                    .for_each(|before| self.layout.link(before, *node));
            }
            self.link_connection(host, *node);
            if reaches_others {
                self.link_earlier_connections(*node);
            }
        }
    }

    fn try_evaluate(&self, expr: &Expr, env: &Env, host: Option<&str>) -> Option<Arc<Value>> {
        let waits = self.scene.traits(expr.summary(), env).intersects(Traits::AT_RUN_TIME - Traits::HOST);
        if waits { None } else { self.planner.context(expr, env, host).evaluate().ok() }
    }

    fn after(&mut self, target: &After, env: &Env, section: Option<usize>) -> Option<NodeIndex> {
        let name = match target {
            After::Path(path) => env.resolve(path),
            After::Computed(expr) => {
                let name = self.planner.evaluate(expr, env)?.to_string();
                let found = env.full_names(&name).find(|full| self.planner.names.contains_key(full));
                if found.is_none() && !self.planner.problems.is_full() {
                    let hint = did_you_mean(&env.full_name(&name), self.planner.names.keys());
                    self.planner
                        .problems
                        .error(expr.span, format!("there is no step, call or stage `{name}` here"))
                        .suggest(hint);
                }
                found?
            }
        };
        self.whole(name, section)
    }

    /// The node at which all of a step, call or stage has finished. From inside its rolling stage that means this batch,
    /// which itself follows the earlier ones.
    fn whole(&mut self, name: String, section: Option<usize>) -> Option<NodeIndex> {
        let holds_target =
            |&batch: &usize| name.strip_prefix(self.stage_names[batch]).is_some_and(|rest| rest.starts_with('.'));
        let batch = self.batches(section).find(holds_target);
        let target = (name, batch);
        if let Some(known) = self.joins.get(&target) {
            return *known;
        }
        let ranges = { &self.ranges as &HashMap<(&str, _), _> }.get(&(target.0.as_str(), batch));
        let nodes = ranges.into_iter().flatten().flat_map(|range: &Range<usize>| range.clone()).map(NodeIndex::new);
        let nodes: Vec<_> = nodes.filter(|&node| !matches!(self.layout.graph[node].work, Work::Join)).collect();
        let join = (!nodes.is_empty()).then(|| self.layout.join(&nodes, batch));
        self.joins.insert(target, join);
        join
    }

    /// The node that must finish before an output is read. Unless `lenient`, an output that can't exist is an error.
    fn producer(
        &mut self,
        read: &OutputRead,
        env: &Env,
        host: Option<&str>,
        section: Option<usize>,
        lenient: bool,
    ) -> Option<NodeIndex> {
        let step = env.resolve(&read.step);
        let chosen = match &read.host {
            OutputHost::Only => None,
            OutputHost::Known(expr) if let Some(chosen) = self.try_evaluate(expr, env, host) => Some(chosen),
            _ => return self.whole(step, section),
        };
        let is_ambiguous = chosen.is_none() && self.scene.steps.get(&step).is_some_and(|hosts| hosts.len() > 1);
        let why = match self.scene.producer(&step, chosen.as_deref()).map(|host| format!("{step}@{host}")) {
            Ok(id) if let Some(&node) = self.layout.ids.get(&id) => return Some(node),
            Ok(id) if self.planner.inputs.limit.is_none() => {
                format!("this reads an output of {id}, which --only leaves out")
            }
            Ok(id) => format!("this reads an output of {id}, which --limit leaves out"),
            Err(why) => why,
        };
        if !lenient || is_ambiguous {
            self.planner.problems.error(read.step.span, why);
        }
        None
    }

    fn connection(&mut self, host: &str, lenient: bool) -> Vec<Source> {
        let scene = self.scene.clone();
        let hops = std::iter::successors(scene.fleet.hosts.get(host), |hop| scene.fleet.jump_of(hop));
        let mut sources = Vec::new();
        for deferred in hops.flat_map(|hop| hop.deferred()) {
            for (read, env) in &deferred.outputs {
                let conditional = may_go_unread(read, deferred.expr.summary());
                sources.extend(
                    self.producer(read, env, None, None, lenient || conditional).map(|node| (node, conditional)),
                );
            }
        }
        sources
    }

    /// A step does not wait for a later one that its host's connection may not need. So a machine can be looked at if it
    /// exists, and made afterwards if it does not.
    fn link_connection(&mut self, host: &str, node: NodeIndex) {
        if !self.connections.contains_key(host) {
            let producers = self.connection(host, false);
            self.connections.insert(host.into(), producers);
        }
        for &(before, conditional) in &self.connections[host] {
            let is_later_step = before > node && matches!(self.layout.graph[before].work, Work::Step(_));
            if !(conditional && is_later_step) {
                self.layout.link(before, node);
            }
        }
    }

    /// For a step that reaches hosts which can't be named yet: it waits for all that is written above it and that any
    /// host's connection needs.
    fn link_earlier_connections(&mut self, node: NodeIndex) {
        let chain = self.all_connections.take().unwrap_or_else(|| {
            let scene = self.scene.clone();
            let producers: BTreeSet<_> =
                scene.fleet.hosts.keys().flat_map(|host| self.connection(host, true)).map(|(node, _)| node).collect();
            let graph = &self.layout.graph;
            let steps_of = |&producer: &NodeIndex| match graph[producer].work {
                Work::Join => graph.neighbors_directed(producer, petgraph::Incoming).collect(),
                _ => vec![producer],
            };
            let mut chain: Vec<(NodeIndex, NodeIndex)> = Vec::new();
            for step in producers.iter().flat_map(steps_of).collect::<BTreeSet<_>>() {
                let so_far: Vec<_> = chain.last().map(|&(_, join)| join).into_iter().chain([step]).collect();
                chain.push((step, self.layout.join(&so_far, None)));
            }
            chain
        });
        if let Some(&(_, join)) = chain[..chain.partition_point(|&(step, _)| step < node)].last() {
            self.layout.link(join, node);
        }
        self.all_connections = Some(chain);
    }
}
