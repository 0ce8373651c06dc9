//! A checked step: what the runtime interprets.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::eval::code::{Expr, StepPath, Summary};
use crate::eval::env::Env;
use crate::lower::Routine;
use crate::source::Span;
use crate::value::Value;

/// The lines of a step. All of its nodes share one.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub statements: Vec<Statement>,
    pub rollbacks: Vec<Vec<Statement>>,
    /// The same lines, lowered.
    pub routine: Arc<Routine>,
    pub timeout: Option<Expr>,
    pub retry: Option<Retry>,
    pub locks: Vec<Expr>,
    pub deadman: Option<Expr>,
    pub temporary: bool,
    /// It stays under `--limit`.
    pub always: bool,
    /// A failed `require` does not keep the next ones from being tested.
    pub require_all: bool,
    /// It has a `rollback` block, `rollback none` or `irreversible`.
    pub declares_undo: bool,
    /// A stable hash of the step's text, without comments, layout and rollback blocks.
    pub fingerprint: String,
    /// The condition of `temporary COND`, until planning has decided it.
    pub(crate) temporary_if: Option<Expr>,
    pub(crate) after: Vec<After>,
    pub(crate) vias: Vec<Expr>,
    /// What all of its expressions read.
    pub(crate) summary: Summary,
    /// Where it restarts a service or the host.
    pub(crate) restart: Option<Span>,
    /// Where it restarts a service before it has changed any file.
    pub(crate) bare_restart: Option<Span>,
    /// Where it first changes a file.
    pub(crate) file_change: Option<Span>,
    pub(crate) has_check: bool,
}

impl Body {
    /// The same step with a first line of `when CONDITION`, for a call that has one.
    pub(crate) fn guarded(&self, condition: Expr) -> Body {
        let mut body = self.clone();
        body.summary.include(condition.summary());
        body.routine = Arc::new(self.routine.guarded(condition.clone()));
        body.statements.insert(0, Statement { span: condition.span, kind: Kind::When(condition) });
        body
    }
}

/// One thing that `after` waits for.
#[derive(Clone, Debug)]
pub enum After {
    Path(StepPath),
    /// A name that is only known while planning.
    Computed(Expr),
}

#[derive(Clone, Debug)]
pub struct Retry {
    pub times: Expr,
    pub delay: Option<Expr>,
    /// A regular expression: only a command whose output matches is tried again.
    pub matching: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub span: Span,
    pub kind: Kind,
}

/// The statements in the order written, those inside `if` and `for` too.
pub fn every_line(statements: &[Statement]) -> Vec<&Statement> {
    let mut lines = Vec::new();
    for statement in statements {
        lines.push(statement);
        match &statement.kind {
            Kind::If { then, otherwise, .. } => lines.extend(every_line(then).into_iter().chain(every_line(otherwise))),
            Kind::For { body, .. } => lines.extend(every_line(body)),
            _ => {}
        }
    }
    lines
}

#[derive(Clone, Debug)]
pub enum Kind {
    Via(Expr),
    When(Expr),
    Unless(Expr),
    Require {
        condition: Expr,
        message: Option<Expr>,
    },
    /// Also an assignment. Names that shadow one another have been made unique.
    Let {
        name: String,
        value: Expr,
    },
    Action(ActionCall),
    Check(Check),
    Output {
        name: String,
        value: Expr,
    },
    Report {
        text: Expr,
        level: Option<Expr>,
        fields: Option<Expr>,
    },
    /// An index into [`Body::rollbacks`].
    Rollback(usize),
    RollbackNone,
    Irreversible(Expr),
    Confirm(Expr),
    If {
        condition: Expr,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    For {
        name: String,
        list: Expr,
        body: Vec<Statement>,
    },
}

#[derive(Clone, Debug)]
pub struct ActionCall {
    pub verb: String,
    /// By their names in the action's signature, the positional ones too.
    pub arguments: Vec<(String, Expr)>,
    /// The local that takes the result, in `let r = run ...`.
    pub bind: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub condition: Expr,
    pub within: Option<Expr>,
    pub every: Option<Expr>,
    pub holds: Option<Expr>,
    pub message: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct WatchCheck {
    pub condition: Expr,
    pub every: Option<Expr>,
    pub tolerate: Option<Expr>,
    pub message: Option<Expr>,
    pub span: Span,
}

/// The values of a step's `let` and `for` names.
pub type Locals = BTreeMap<String, Arc<Value>>;

/// Where an expression is evaluated.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub env: Env,
    pub host: Option<String>,
    pub locals: Locals,
    pub changed: bool,
}

/// The verdict on a condition, and the values that led to it by their source text.
#[derive(Clone, Debug, PartialEq)]
pub struct Tested {
    pub holds: bool,
    pub operands: Vec<(String, Value)>,
}

/// What an expression needs, through the functions it calls and the task arguments it reads too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Uses {
    pub probes: bool,
    pub outputs: bool,
    pub changed: bool,
    pub locals: bool,
    /// It calls `secret()`.
    pub secrets: bool,
    /// Its value may be derived from a secret.
    pub sensitive: bool,
}
