//! A step in the form that the runtime and the later checks read. Each line has an identity and a known effect, and each
//! command is linked to the rollback blocks that undo it.

mod build;
mod link;
mod matching;

use std::fmt;
use std::sync::Arc;

pub(crate) use build::{Notes, lower};
pub use matching::{Matching, match_lines};

use crate::body::{ActionCall, Kind};
use crate::eval::code::Expr;
use crate::source::Span;

/// The lines of a step, or of an action that is written in kflow.
#[derive(Clone, Debug, Default)]
pub struct Routine {
    pub lines: Vec<Line>,
    /// It has a `rollback` block, `rollback none` or `irreversible`, in an action that it uses too.
    pub declares_undo: bool,
    /// Each place where a local is read, in written order.
    reads: Vec<(Span, String)>,
}

/// Tells a line from the others of its step. It follows from the line's tokens and those of the headers around it, so
/// layout, comments and other lines don't change it. Journals store it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LineId(u64);

#[derive(Clone, Debug)]
pub struct Line {
    pub id: LineId,
    pub span: Span,
    pub form: Form,
    /// A hash of its own tokens. Those of an `if` or `for` are its header's.
    tokens: u64,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Form {
    /// A guard, `let`, `check`, `via` or the like: a line that holds no others, and changes nothing.
    Plain(Kind),
    Act(Act),
    Undo(Block),
    If {
        condition: Expr,
        then: Vec<Line>,
        otherwise: Vec<Line>,
    },
    For {
        name: String,
        list: Expr,
        body: Vec<Line>,
    },
}

#[derive(Clone, Debug)]
pub struct Act {
    pub call: ActionCall,
    pub effect: Effect,
    /// For a command: the rollback blocks that speak of it.
    pub undone_by: Vec<(LineId, Relation)>,
}

#[derive(Clone, Debug)]
pub enum Effect {
    /// It runs a command, which only a rollback block can undo.
    Command,
    /// It looks first, and each change that it makes brings its own undo.
    Planned,
    Defined(Arc<Definition>),
}

/// An action that is written in kflow. Its parameters are its first locals.
#[derive(Debug)]
pub struct Definition {
    /// Its name without the module's.
    pub name: String,
    /// Each parameter's name and default. One with no value and no default is `()`.
    pub parameters: Vec<(String, Option<Expr>)>,
    /// What it did, in the user's terms. It is evaluated after the last line.
    pub summary: Option<Expr>,
    pub routine: Arc<Routine>,
}

/// Where a rollback block stands to a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// The block comes first, and so covers partial work too.
    Before,
    After,
    /// The command's own block follows it, but the step can also be read so that this earlier one undoes it.
    Perhaps,
}

/// `rollback { ... }`, or `rollback none`.
#[derive(Clone, Debug)]
pub struct Block {
    /// Its place among the blocks that hold lines, from 0. `rollback none` has none.
    pub index: Option<usize>,
    pub lines: Vec<Line>,
    /// The commands that name it in their `undone_by`.
    pub undoes: Vec<(LineId, Relation)>,
}

impl fmt::Display for LineId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

impl Line {
    /// The expressions of the line itself that can bind a value or steer the step.
    pub fn expressions(&self) -> Vec<&Expr> {
        match &self.form {
            Form::If { condition: expr, .. }
            | Form::For { list: expr, .. }
            | Form::Plain(
                Kind::Via(expr)
                | Kind::When(expr)
                | Kind::Unless(expr)
                | Kind::Irreversible(expr)
                | Kind::Confirm(expr)
                | Kind::Let { value: expr, .. }
                | Kind::Output { value: expr, .. }
                | Kind::Require { condition: expr, .. },
            ) => vec![expr],
            Form::Plain(Kind::Check(check)) => vec![&check.condition],
            Form::Plain(Kind::Report { text, fields, .. }) => [text].into_iter().chain(fields).collect(),
            Form::Act(act) => act.call.arguments.iter().map(|(_, expr)| expr).collect(),
            Form::Plain(_) | Form::Undo(_) => Vec::new(),
        }
    }

    /// The bodies of an `if` or `for`.
    pub fn branches(&self) -> [&[Line]; 2] {
        match &self.form {
            Form::If { then, otherwise, .. } => [then, otherwise],
            Form::For { body, .. } => [body, &[]],
            _ => [&[], &[]],
        }
    }

    pub fn as_act(&self) -> Option<&Act> {
        if let Form::Act(act) = &self.form { Some(act) } else { None }
    }

    pub fn as_block(&self) -> Option<&Block> {
        if let Form::Undo(block) = &self.form { Some(block) } else { None }
    }

    pub fn is_command(&self) -> bool {
        self.as_act().is_some_and(|act| matches!(act.effect, Effect::Command))
    }

    pub fn definition(&self) -> Option<&Arc<Definition>> {
        if let Effect::Defined(definition) = &self.as_act()?.effect { Some(definition) } else { None }
    }
}

/// The lines in written order, those inside `if` and `for` too, but not those of rollback blocks.
pub fn flatten(lines: &[Line]) -> Vec<&Line> {
    let (mut found, mut pending) = (Vec::new(), lines.iter().rev().collect::<Vec<_>>());
    while let Some(line) = pending.pop() {
        found.push(line);
        pending.extend(line.branches().into_iter().flatten().rev());
    }
    found
}

impl Routine {
    /// Like [`flatten`], with each rollback block followed by its own lines.
    pub fn all_lines(&self) -> Vec<&Line> {
        let inside = |line| Line::as_block(line).map(|block| flatten(&block.lines)).unwrap_or_default();
        flatten(&self.lines).into_iter().flat_map(|line| [line].into_iter().chain(inside(line))).collect()
    }

    /// This routine, and those of the actions that it uses, each once.
    pub fn with_definitions(self: &Arc<Self>) -> Vec<&Arc<Routine>> {
        let (mut found, mut next) = (vec![self], 0);
        while let Some(routine) = found.get(next).copied() {
            for definition in routine.all_lines().into_iter().filter_map(Line::definition) {
                if !found.iter().any(|known| Arc::ptr_eq(known, &definition.routine)) {
                    found.push(&definition.routine);
                }
            }
            next += 1;
        }
        found
    }

    /// The locals that the text at this span reads.
    pub fn locals_in(&self, span: Span) -> impl Iterator<Item = &str> {
        let first = self.reads.partition_point(|(read, _)| read.start < span.start);
        let within = self.reads[first..].iter().take_while(move |(read, _)| read.end <= span.end);
        within.filter(move |(read, _)| read.file == span.file).map(|(_, name)| name.as_str())
    }

    /// The rollback blocks that a dead-man switch must hold before this action, though they come after it. A block that
    /// stands in an `if` or `for` of its own is marked as conditional.
    pub fn blocks_ahead(&self, action: LineId) -> Vec<(&Line, bool)> {
        link::blocks_ahead(&self.lines, action)
    }

    /// The same lines below a first one of `when CONDITION`.
    pub(crate) fn guarded(&self, condition: Expr) -> Routine {
        // No hash is this small, so such guards are simply numbered.
        let depth = self.lines.iter().take_while(|line| line.id.0 < crate::limits::CALL_DEPTH as u64).count() as u64;
        let guard =
            Line { id: LineId(depth), span: condition.span, form: Form::Plain(Kind::When(condition)), tokens: depth };
        Routine { lines: [guard].into_iter().chain(self.lines.iter().cloned()).collect(), ..self.clone() }
    }
}
