//! How a step's changes would be undone, as far as its text says.

use kflow_lang::lower::{Act, Effect, Form, Line, LineId, Routine};
use kflow_lang::{Kind, Span};
use serde::Serialize;

/// The least reassuring comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum WayBack {
    Irreversible,
    /// A command that no block is for, or a reboot.
    #[serde(rename = "none")]
    Missing,
    /// Some of its changes have an undo, and some have none.
    Partial,
    /// Its block stands in an `if` or `for` that the command is not in.
    Conditional,
    Block,
    Automatic,
    /// `rollback none`.
    Needless,
    #[default]
    NoChange,
}

/// A line that changes something, or says that it can't be undone.
pub(super) struct Change<'a> {
    pub span: Span,
    pub way_back: WayBack,
    /// The action that it uses, if that is written in kflow.
    pub action: Option<&'a str>,
}

impl WayBack {
    pub fn of_step(routine: &Routine) -> Self {
        Walk::default().whole(routine)
    }

    fn of_all(changes: &[Change]) -> Self {
        let has_undo = |change: &Change| (Self::Partial..=Self::Automatic).contains(&change.way_back);
        match changes.iter().map(|change| change.way_back).min().unwrap_or_default() {
            Self::Missing if changes.iter().any(has_undo) => Self::Partial,
            worst => worst,
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Irreversible | Self::Missing => "No undo",
            Self::Partial => "No undo for a part",
            Self::Conditional => "Undone only on a condition",
            Self::Block => "Undone by its rollback block",
            Self::Automatic => "Undone automatically",
            Self::Needless => "Needs no undo",
            Self::NoChange => "Changes nothing",
        }
    }

    /// A rollback may leave some of it in place.
    pub fn may_stay(self) -> bool {
        self <= Self::Conditional
    }
}

/// The lines of a step or action that change something, in written order.
pub(super) fn changes(routine: &Routine) -> Vec<Change<'_>> {
    Walk::default().changes(routine)
}

#[derive(Default)]
struct Walk<'a> {
    /// Actions that use each other several times would otherwise be read exponentially often.
    known: Vec<(&'a Routine, WayBack)>,
}

impl<'a> Walk<'a> {
    fn whole(&mut self, routine: &'a Routine) -> WayBack {
        if let Some(&(_, known)) = self.known.iter().find(|(other, _)| std::ptr::eq(*other, routine)) {
            return known;
        }
        let way_back = WayBack::of_all(&self.changes(routine));
        self.known.push((routine, way_back));
        way_back
    }

    fn changes(&mut self, routine: &'a Routine) -> Vec<Change<'a>> {
        let mut found = Vec::new();
        self.list(&routine.lines, &[], &mut found);
        found
    }

    /// `outer` are the blocks of the lists around this one, which are reached whenever it is.
    fn list(&mut self, lines: &'a [Line], outer: &[&'a Line], found: &mut Vec<Change<'a>>) {
        let blocks: Vec<_> =
            outer.iter().copied().chain(lines.iter().filter(|line| line.as_block().is_some())).collect();
        for line in lines {
            let way_back = match &line.form {
                Form::Plain(Kind::Irreversible(_)) => WayBack::Irreversible,
                Form::Act(act) => self.action(act, &blocks),
                _ => {
                    line.branches().into_iter().for_each(|branch| self.list(branch, &blocks, found));
                    continue;
                }
            };
            found.push(Change { span: line.span, way_back, action: line.definition().map(|action| &*action.name) });
        }
    }

    fn action(&mut self, act: &'a Act, reached: &[&Line]) -> WayBack {
        let is_linked = |id: LineId| act.undone_by.iter().any(|(block, _)| *block == id);
        let own = reached.iter().filter(|line| is_linked(line.id)).filter_map(|line| line.as_block());
        match (&act.effect, own.map(|block| block.index.is_some()).max()) {
            (Effect::Defined(action), _) => self.whole(&action.routine),
            (Effect::Planned, _) if act.call.verb == "reboot" => WayBack::Missing,
            (Effect::Planned, _) => WayBack::Automatic,
            (Effect::Command, Some(true)) => WayBack::Block,
            (Effect::Command, Some(false)) => WayBack::Needless,
            (Effect::Command, None) if act.undone_by.is_empty() => WayBack::Missing,
            (Effect::Command, None) => WayBack::Conditional,
        }
    }
}
