//! A plan's graph as text, DOT, Mermaid, JSON, SVG or a web page, with or without what a run made of it.

mod dot;
mod fold;
mod html;
mod json;
mod lanes;
mod layout;
mod mark;
mod markup;
mod mermaid;
mod remains;
mod svg;
pub mod terminal;
mod text;
mod timeline;
mod way_back;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use kflow_lang::{Plan, Step, Work};
use petgraph::graph::NodeIndex;

use self::fold::{Folded, Item, ROOT};
pub use self::mark::Mark;
use self::terminal::{count, name_list};
use crate::{Outcome, SavedRun, StepHistory, StepReport, UndoPreview};

/// A plan made ready for drawing.
///
/// DOT and JSON hold every node. The other formats draw each step once, with its hosts and batches folded into it,
/// so that their size follows the recipe and not the fleet.
pub struct Diagram<'a> {
    plan: &'a Plan,
    folded: Folded,
    title: String,
    /// Absent when only the plan is drawn.
    history: Option<HashMap<String, StepHistory>>,
    saved: Option<&'a SavedRun>,
    outcome: Option<&'a Outcome>,
    /// What a rollback would do to each step that has changes in place.
    rollback: HashMap<String, UndoPreview>,
    /// Otherwise `rollback` follows from the journal alone.
    rollback_asked_hosts: bool,
}

impl<'a> Diagram<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self {
            plan,
            folded: Folded::of(plan),
            title: plan.recipe().name().to_owned(),
            history: None,
            saved: None,
            outcome: None,
            rollback: HashMap::new(),
            rollback_asked_hosts: false,
        }
    }

    /// Marks each step with its verdict in a dry run.
    pub fn with_dry_run(self, reports: impl IntoIterator<Item = StepReport>) -> Self {
        let entry = |report: StepReport| StepHistory {
            id: report.id.clone(),
            report: Some(report),
            undo_stack: Vec::new(),
            undo: None,
        };
        self.with("dry run", reports.into_iter().map(entry))
    }

    /// Marks each step with what happened to it in the run called `run`.
    pub fn with_run(self, run: &str, steps: impl IntoIterator<Item = StepHistory>) -> Self {
        self.with(&format!("run {run}"), steps)
    }

    /// Like [`Self::with_run`], with the run's state, its watches, the times of its undos, and what its journal says a
    /// rollback would undo and leave.
    pub fn with_saved_run(self, saved: &'a SavedRun) -> Self {
        let rollback = remains::foresee(self.plan, &saved.contents.state);
        Self {
            saved: Some(saved),
            outcome: saved.outcome(),
            rollback,
            ..self.with_run(&saved.summary().id, saved.steps())
        }
    }

    /// Adds a run's problems and findings to the page.
    pub fn with_outcome(self, outcome: &'a Outcome) -> Self {
        Self { outcome: Some(outcome), ..self }
    }

    /// Shows what [`crate::Kflow::preview_rollback`] found on the hosts.
    pub fn with_rollback_preview(self, previews: impl IntoIterator<Item = UndoPreview>) -> Self {
        let mut rollback = HashMap::<_, UndoPreview>::new();
        for preview in previews {
            // A `temporary` step comes twice: it runs again, and is undone again.
            let whole = rollback.entry(preview.id.clone()).or_default();
            (whole.id, whole.host) = (preview.id, preview.host);
            whole.changes.extend(preview.changes);
            whole.left.extend(preview.left);
            whole.obstacles.extend(preview.obstacles);
            whole.doubts.extend(preview.doubts);
            whole.notes.extend(preview.notes);
        }
        Self { rollback, rollback_asked_hosts: true, ..self }
    }

    fn with(self, occasion: &str, steps: impl IntoIterator<Item = StepHistory>) -> Self {
        Self {
            title: format!("{}, {occasion}", self.plan.recipe().name()),
            history: Some(steps.into_iter().map(|step| (step.id.clone(), step)).collect()),
            ..self
        }
    }

    fn step(&self, node: NodeIndex) -> Option<&'a Step> {
        match &self.plan.graph()[node].work {
            Work::Step(step) => Some(step),
            _ => None,
        }
    }

    fn history(&self, node: NodeIndex) -> Option<&StepHistory> {
        self.history.as_ref()?.get(&self.plan.graph()[node].id)
    }

    fn report(&self, node: NodeIndex) -> Option<&StepReport> {
        self.history(node)?.report.as_ref()
    }

    fn rollback(&self, node: NodeIndex) -> Option<&UndoPreview> {
        self.rollback.get(&self.plan.graph()[node].id)
    }

    fn mark(&self, node: NodeIndex) -> Mark {
        match (&self.history, self.history(node)) {
            (None, _) => Mark::Planned,
            (Some(_), None) => Mark::NotRun,
            (Some(_), Some(history)) => Mark::of_history(history),
        }
    }

    /// How many of a step's hosts have each mark, the most pressing mark first.
    fn tally(&self, item: &Item) -> BTreeMap<Mark, usize> {
        let mut tally = BTreeMap::new();
        for &node in &item.nodes {
            *tally.entry(self.mark(node)).or_default() += 1;
        }
        tally
    }

    fn most_pressing(&self, item: &Item) -> Mark {
        item.nodes.iter().map(|&node| self.mark(node)).min().unwrap_or(Mark::Planned)
    }

    /// "changed", or "1 failed, 2 ok" where the hosts differ.
    fn verdict(&self, item: &Item) -> String {
        let tally = self.tally(item);
        let words = |(mark, hosts): (&Mark, &usize)| match tally.len() {
            1 => mark.words().to_owned(),
            _ => format!("{hosts} {}", mark.words()),
        };
        tally.iter().map(words).collect::<Vec<_>>().join(", ")
    }

    /// A step's hosts and verdict, or a stage's batches and watches.
    fn caption(&self, item: &Item) -> String {
        if item.is_stage() {
            return item.notes().join(" · ");
        }
        let hosts = name_list(&item.hosts, 32);
        match self.history {
            Some(_) => format!("{} · {hosts}", self.verdict(item)),
            None => hosts,
        }
    }

    /// "12 steps on 3 hosts".
    fn size(&self) -> String {
        let steps = self.folded.items.iter().map(|item| item.nodes.len()).sum();
        format!("{} on {}", count(steps, "step"), count(self.folded.items[ROOT].hosts.len(), "host"))
    }
}

fn collected(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).expect("memory takes every write");
    String::from_utf8(bytes).expect("only text was written")
}
