//! Undoes steps in the reverse of the graph's order: those of a whole run, of one dropped host, or that are `temporary`.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use kflow_lang::{Plan, Work};
use petgraph::Direction;
use petgraph::graph::NodeIndex;
use tokio_util::sync::CancellationToken;

use super::extent::{Repeats, is_temporary, kept_nodes, last_batches, nodes_within, repeats};
use super::foresee::Foresight;
use super::lanes::Lanes;
use super::unwind::undo;
use crate::event::{Event, UndoPreview, UndoReport};
use crate::exec::context::{Context, Purpose};
use crate::exec::locks::Slot;
use crate::exec::schedule::{Visit, add_ancestors, enclosing, host_of, traverse};
use crate::exec::step::apply::go_forward;
use crate::exec::step::run::StepRun;
use crate::failure::Failure;
use crate::journal::node::Entry;
use crate::journal::record::{Extent, Record, Unwinding};
use crate::journal::status::StepStatus;
use crate::run::RollbackMode;
use crate::sync::locked;

/// What stays because a step or gate that depends on it can't be passed.
#[derive(Default)]
struct Barred {
    nodes: HashSet<NodeIndex>,
    /// Those that have changes, each with the reason.
    steps: Vec<(NodeIndex, String)>,
}

/// One pass backward over some of the graph.
struct Retreat {
    context: Arc<Context>,
    plan: Plan,
    steps: HashSet<NodeIndex>,
    repeats: Repeats,
    lanes: Lanes,
    /// Repeated steps are the newest in the journal, yet are undone after their batch, which must not wait for them.
    repeat_lanes: Lanes,
    barred: Mutex<Barred>,
    expires: bool,
    /// Present in a preview.
    foresight: Option<Foresight>,
    /// In a preview, the nodes behind an obstacle. They are looked at all the same, since they may have their own.
    obstructed: Mutex<HashMap<NodeIndex, Arc<str>>>,
}

impl Retreat {
    fn new(context: &Arc<Context>, plan: &Plan, steps: impl Iterator<Item = NodeIndex>, expires: bool) -> Self {
        let retreat = Self {
            context: context.clone(),
            plan: plan.clone(),
            steps: steps.collect(),
            repeats: HashMap::new(),
            lanes: Lanes::default(),
            repeat_lanes: Lanes::default(),
            barred: Mutex::default(),
            expires,
            foresight: (context.purpose == Purpose::PreviewRollback).then(Foresight::default),
            obstructed: Mutex::default(),
        };
        retreat.steps.iter().for_each(|&node| retreat.join_lanes(node));
        retreat
    }

    /// For a rollback of these steps, with the `temporary` ones that run again for it.
    fn repeating(context: &Arc<Context>, plan: &Plan, steps: Vec<NodeIndex>, repeats: Repeats) -> Arc<Self> {
        let steps = steps.into_iter().chain(repeats.values().flatten().copied().collect::<Vec<_>>());
        Arc::new(Self { repeats, ..Self::new(context, plan, steps, false) })
    }

    /// A step's lanes, and its entries that are yet to be undone.
    fn lanes_of(&self, node: NodeIndex) -> (&Lanes, Vec<Entry>) {
        let state = self.context.journal.state();
        let step = state.node(self.id(node));
        let entries = step.into_iter().flat_map(|step| &step.stack).filter(|entry| !entry.popped).cloned().collect();
        (if step.is_some_and(|step| step.is_repeat) { &self.repeat_lanes } else { &self.lanes }, entries)
    }

    fn join_lanes(&self, node: NodeIndex) {
        let (lanes, entries) = self.lanes_of(node);
        entries.iter().for_each(|entry| lanes.join(entry));
    }

    fn id(&self, node: NodeIndex) -> &str {
        &self.plan.graph()[node].id
    }

    fn visit_step(self: &Arc<Self>, node: NodeIndex) -> Visit {
        let retreat = self.clone();
        Visit::Job(Box::new(move |slot| {
            Box::pin(async move {
                let host = host_of(&retreat.plan, node).unwrap_or_default();
                let at_work = retreat.expires.then(|| retreat.context.admit(host));
                // A dropped host's temporary steps end in their turn, as it is undone alone.
                if matches!(at_work, Some(None)) {
                    return true;
                }
                let (lanes, entries) = retreat.lanes_of(node);
                let mut step = StepRun::new(&retreat.context, &retreat.plan, node, slot);
                let passes = match &retreat.foresight {
                    Some(foresight) => retreat.foresee(foresight, node, &mut step, lanes).await,
                    None => retreat.undo(node, &mut step, lanes).await,
                };
                entries.iter().for_each(|entry| lanes.leave(entry));
                passes
            })
        }))
    }

    async fn undo(&self, node: NodeIndex, step: &mut StepRun, lanes: &Lanes) -> bool {
        let (passes, report) = undo(step, lanes, self.expires).await;
        if !passes {
            let how = if report.failure.is_some() { "could not be undone" } else { "is irreversible" };
            self.bar(node, format!("{} {how}", report.id));
        }
        match report.failure {
            Some(failure) if self.expires => self.context.problem(&report.id, failure),
            None if self.expires && !report.left.is_empty() => {
                let why = format!("the step is temporary, but can't be undone: {}", report.left.join("; "));
                self.context.problem(&report.id, Failure::new(why));
            }
            None if self.expires => {}
            _ => self.tell(report),
        }
        passes
    }

    fn tell(&self, report: UndoReport) {
        let is_forfeit = self.context.journal.state().is_forfeit(&report.id);
        match is_forfeit {
            true => self.context.tally().replace_undo(report),
            false => self.context.tally().undos.push(report),
        }
    }

    async fn foresee(&self, foresight: &Foresight, node: NodeIndex, step: &mut StepRun, lanes: &Lanes) -> bool {
        let (passes, mut preview) = foresight.undo(step, lanes).await;
        if !passes {
            self.bar(node, format!("{} is irreversible", preview.id));
        }
        if self.repeats.values().flatten().any(|&repeated| repeated == node) && preview.changes.is_empty() {
            preview.notes.push("it is undone again".into());
        }
        self.show(node, preview);
        passes
    }

    fn show(&self, node: NodeIndex, mut preview: UndoPreview) {
        let mut obstructed = locked(&self.obstructed);
        if let Some(step) = obstructed.get(&node) {
            preview.left.push(format!("all of it would stay, because {step} can't be undone"));
        } else if !preview.obstacles.is_empty() {
            let (culprit, mut to_visit) = (Arc::<str>::from(self.id(node)), vec![node]);
            while let Some(node) = to_visit.pop() {
                let before = self.plan.graph().neighbors_directed(node, Direction::Incoming);
                to_visit.extend(before.filter(|&before| obstructed.insert(before, culprit.clone()).is_none()));
            }
        }
        self.context.secrets.clean_preview(&mut preview);
        self.context.emit(Event::UndoPreviewed(preview.clone()));
        self.context.tally().preview.push(preview);
    }

    /// What comes before the steps of a stage or batch are undone. Only the gap between two batches is `gated`, so the
    /// undo that cures an outage is never held up.
    async fn enter(&self, section: usize, gated: bool) -> Result<(), Failure> {
        let Self { context, plan, .. } = self;
        if self.foresight.is_none() {
            context.watches.start(context, plan, section).await?;
            if gated {
                context.watches.recover(context, plan, section).await?;
            }
        }
        self.repeat_for(section).await
    }

    async fn repeat_for(&self, section: usize) -> Result<(), Failure> {
        let Self { context, plan, .. } = self;
        let repeats = self.repeats.get(&section).map_or(&[][..], Vec::as_slice);
        for (index, &node) in repeats.iter().enumerate() {
            if !self.repeat(node).await {
                // The batch stays as it is, so nothing may stay drained for it.
                for &node in repeats[..=index].iter().rev() {
                    undo(&mut StepRun::new(context, plan, node, Slot::default()), &Lanes::default(), true).await;
                }
                let why = format!("the temporary step {} could not run again for the way back", self.id(node));
                return Err(
                    Failure::new(why).with_hint("mend the cause and resume, or roll back with `--skip-temporary`")
                );
            }
        }
        Ok(())
    }

    async fn repeat(&self, node: NodeIndex) -> bool {
        let Self { context, plan, .. } = self;
        let (id, step) = (self.id(node), || StepRun::new(context, plan, node, Slot::default()));
        if let Some(foresight) = &self.foresight {
            self.show(node, foresight.repeat(&mut step()).await);
            return true;
        }
        let status = || context.journal.state().status(id);
        let (lanes, entries) = self.lanes_of(node);
        entries.iter().for_each(|entry| lanes.leave(entry));
        if matches!(status(), StepStatus::Undoing { .. }) && !undo(&mut step(), &Lanes::default(), true).await.0 {
            return false;
        }
        if matches!(status(), StepStatus::Done | StepStatus::Pending) {
            context.journal.record(Record::Repeated { node: id.into() });
        }
        context.emit(Event::StepStarted { id: id.into(), host: host_of(plan, node).unwrap_or_default().into() });
        let passes = context.conclude_step(id, go_forward(&mut step()).await) && status().is_done();
        if passes {
            self.join_lanes(node);
        }
        passes
    }

    fn bar(&self, node: NodeIndex, why: String) {
        let Barred { nodes: found, steps: barred } = &mut *locked(&self.barred);
        let ancestors = add_ancestors(&self.plan, node, found).into_iter();
        for ancestor in ancestors.filter(|ancestor| *ancestor != node && self.steps.contains(ancestor)) {
            let (lanes, entries) = self.lanes_of(ancestor);
            entries.iter().for_each(|entry| lanes.leave(entry));
            barred.extend(self.context.journal.state().is_changed(self.id(ancestor)).then(|| (ancestor, why.clone())));
        }
    }

    fn report_barred(&self) {
        for (node, why) in std::mem::take(&mut locked(&self.barred).steps) {
            let (id, host) = (self.id(node).to_owned(), host_of(&self.plan, node).unwrap_or_default().to_owned());
            let left = vec![format!("stays, because {why}")];
            if self.foresight.is_some() {
                self.show(node, UndoPreview { id, host, left, ..UndoPreview::default() });
                continue;
            }
            let report = UndoReport { id: id.clone(), host, left, ..UndoReport::default() };
            let stuck =
                Record::Unwound { node: id, how: Unwinding::Stuck, report: Some(Box::new(report.clone())), time: None };
            self.context.journal.record(stuck);
            self.context.emit(Event::UndoFinished(report.clone()));
            self.tell(report);
        }
    }
}

/// Undoes the `temporary` steps of a stage or batch, or of the whole run. True if all of them are gone.
pub(in crate::exec) async fn expire(context: &Arc<Context>, plan: &Plan, section: Option<usize>) -> bool {
    let members = match section {
        Some(section) => nodes_within(plan, section),
        None => plan.graph().node_indices().collect(),
    };
    let in_effect =
        |&node: &NodeIndex| is_temporary(plan, node) && context.journal.state().is_changed(&plan.graph()[node].id);
    let retreat = Arc::new(Retreat::new(context, plan, members.iter().copied().filter(in_effect), true));
    let visit = |node| if retreat.steps.contains(&node) { retreat.visit_step(node) } else { Visit::Pass };
    retreat.steps.is_empty()
        || traverse(context, plan, members, Direction::Incoming, &CancellationToken::new(), visit).await
}

/// Undoes what no checkpoint keeps of a dropped host, while the run goes on with the others.
pub(in crate::exec) async fn undo_alone(context: &Arc<Context>, plan: &Plan, host: &str) {
    let _alone = context.fleet.have_alone(host).await;
    let is_due = |id: &&String| context.journal.state().is_undo_owed(id);
    let steps: Vec<_> =
        context.fleet.steps_on(plan, host).iter().filter(is_due).filter_map(|id| plan.node(id)).collect();
    if steps.is_empty() || context.options.rollback == Some(RollbackMode::None) {
        return;
    }
    let mut repeats = repeats(context, plan, &steps);
    repeats.values_mut().for_each(|nodes| nodes.retain(|&node| host_of(plan, node) == Some(host)));
    let retreat = Retreat::repeating(context, plan, steps, repeats);
    let is_barrier = |node: NodeIndex| {
        context.journal.state().node(retreat.id(node)).is_some_and(|step| step.changed() && step.barrier().is_some())
    };
    let visit = |node: NodeIndex| match (&plan.graph()[node].work, plan.graph()[node].section) {
        _ if retreat.steps.contains(&node) => retreat.visit_step(node),
        (Work::Step(_), _) if is_barrier(node) => {
            retreat.bar(node, format!("{} is irreversible", retreat.id(node)));
            Visit::Free(Box::pin(async { false }))
        }
        (Work::End, Some(batch)) if retreat.repeats.contains_key(&batch) => {
            let retreat = retreat.clone();
            Visit::Free(Box::pin(async move {
                retreat.repeat_for(batch).await.map_err(|failure| retreat.bar(node, failure.message)).is_ok()
            }))
        }
        _ => Visit::Pass,
    };
    let all = plan.graph().node_indices().collect();
    traverse(context, plan, all, Direction::Incoming, context.stopping(), visit).await;
    retreat.report_barred();
}

/// Goes backward as far as `extent` says and barriers allow.
pub(in crate::exec) async fn roll_back(context: &Arc<Context>, extent: Extent) {
    let plan = &context.plan();
    let graph = plan.graph();
    let was_asked = context.journal.state().direction.retreat().is_some_and(|retreat| retreat.asked);
    let asked = was_asked || matches!(context.purpose, Purpose::RollBack | Purpose::PreviewRollback);
    context.journal.record(Record::WentBack { extent: extent.clone(), asked });
    context.watches.stop_tripping();
    context.hosts.forget();
    let kept = kept_nodes(context, plan, &extent);
    let changed = graph.node_indices().filter(|&node| context.journal.state().is_changed(&graph[node].id));
    // A step whose undo has begun is neither done nor undone, so it can't be kept.
    let has_begun = |node: NodeIndex| {
        let (state, id) = (context.journal.state(), &graph[node].id);
        matches!(state.status(id), StepStatus::Undoing { .. }) || state.is_forfeit(id)
    };
    let (steps, stay): (Vec<_>, Vec<_>) =
        changed.partition(|&node| !kept.contains(&node) || is_temporary(plan, node) || has_begun(node));
    context.tally().kept = stay.len();
    if !steps.is_empty() {
        context.emit(Event::RollbackStarted { steps: steps.len() });
    }
    let with_changes: HashSet<_> = steps.iter().flat_map(|&node| enclosing(plan, graph[node].section)).collect();
    let last_batches = last_batches(context, plan);
    let repeats = repeats(context, plan, &steps);
    let retreat = Retreat::repeating(context, plan, steps, repeats);

    let visit = |node: NodeIndex| {
        if retreat.steps.contains(&node) {
            return retreat.visit_step(node);
        }
        let (retreat, id) = (retreat.clone(), graph[node].id.clone());
        let was_done = !kept.contains(&node) && context.journal.state().is_done(&id);
        let reopen = move |context: &Context| {
            if was_done {
                context.journal.record(Record::Unwound { node: id, how: Unwinding::Whole, report: None, time: None });
            }
        };
        let Some(index) = graph[node].section.filter(|section| with_changes.contains(section)) else {
            reopen(context);
            return Visit::Pass;
        };
        let section = &plan.sections()[index];
        let gated = section
            .batch
            .zip(section.parent.and_then(|stage| last_batches.get(&stage)))
            .is_some_and(|(batch, &last)| batch < last);
        match graph[node].work {
            Work::End => Visit::Free(Box::pin(async move {
                let Retreat { context, plan, .. } = &*retreat;
                let ready = retreat.enter(index, gated).await;
                match &ready {
                    Ok(()) => reopen(context),
                    Err(failure) => {
                        retreat.bar(node, failure.message.clone());
                        context.problem(&plan.sections()[index].id, failure.clone());
                    }
                }
                ready.is_ok()
            })),
            Work::Start => Visit::Free(Box::pin(async move {
                retreat.context.watches.stop(&retreat.plan.sections()[index].id).await;
                reopen(&retreat.context);
                true
            })),
            _ => {
                reopen(context);
                Visit::Pass
            }
        }
    };
    let problems_before = context.tally().problems.len();
    let all = graph.node_indices().collect();
    let complete = traverse(context, plan, all, Direction::Incoming, context.stopping(), visit).await;
    retreat.report_barred();
    let tally = context.tally();
    let stuck = tally.problems.len() > problems_before || tally.undos.iter().any(|undo| undo.failure.is_some());
    drop(tally);
    if complete || !(stuck || context.stopping().is_cancelled()) {
        context.journal.record(Record::Returned);
    }
}
