//! A checked expression: its code, and a summary of what it reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::shape::Field;
use crate::signature::Param;
use crate::source::Span;
use crate::value::Value;

/// An expression of a recipe, ready for [`crate::Plan::eval`].
#[derive(Clone, Debug)]
pub struct Expr {
    pub span: Span,
    pub(crate) checked: Arc<Checked>,
}

#[derive(Debug)]
pub struct Checked {
    pub code: Code,
    pub summary: Summary,
    /// What the value is coerced to.
    pub expected: Option<Param>,
    /// It handles a secret, so what it reads from the environment is not saved with the run.
    pub private: bool,
}

impl Expr {
    /// An expression that the planner makes. It reads at most one variable.
    pub(crate) fn of(code: Code, span: Span) -> Expr {
        let mut summary = Summary::default();
        if let Code::Read(Slot::Variable(variable, _), _) = code {
            summary.variables.insert(variable);
        }
        Expr { span, checked: Arc::new(Checked { code, summary, expected: None, private: false }) }
    }

    /// Whether it is an option whose value may be absent, and then counts as not given.
    pub(crate) fn is_left_out(&self, value: &Value) -> bool {
        *value == Value::Unit && matches!(self.checked.code, Code::Conform(..))
    }

    pub(crate) fn summary(&self) -> &Summary {
        &self.checked.summary
    }

    pub(crate) fn constant(&self) -> Option<&Value> {
        self.checked.code.constant()
    }
}

/// The outer shape of an expression. Keeping it out of Rhai makes the usual arguments cheap, and keeps maps in order.
#[derive(Debug)]
pub enum Code {
    Constant(Arc<Value>),
    Read(Slot, Span),
    List(Vec<Code>),
    Map(Vec<(String, Code)>),
    Fill(Arc<Form>, Vec<Code>),
    /// A condition: a bool, or a command to probe.
    Truth(Box<Code>),
    /// A value that is held to a type with an inside.
    Conform(Arc<Field>, Box<Code>),
    /// The name of a printed Rhai function.
    Script(String),
}

impl Code {
    pub fn constant(&self) -> Option<&Value> {
        if let Code::Constant(value) = self { Some(value) } else { None }
    }
}

/// The fixed parts of a string or command.
#[derive(Debug)]
pub struct Form {
    pub literals: Vec<String>,
    pub holes: Vec<Span>,
    pub kind: FormKind,
}

#[derive(Debug)]
pub enum FormKind {
    Text,
    Command { raw: Vec<bool>, multiline: bool },
}

/// A name that gets its value while planning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variable {
    /// A parameter, or a `let` at the top of a file.
    Global(usize),
    /// A task's parameter, or a `for` or `let` in a block: it has a value in each expansion.
    Bound(usize),
}

/// Where a name's value is found.
#[derive(Clone, Debug, PartialEq)]
pub enum Slot {
    Variable(Variable, String),
    Local(String),
    /// A host or group.
    Named(String),
    Host,
    Changed,
    Hosts,
    Groups,
}

/// A step, call or stage, as seen from the block that names it.
#[derive(Clone, Debug)]
pub struct StepPath {
    /// How many stages and calls to leave first. `None` starts at the top of the recipe.
    pub up: Option<usize>,
    pub path: String,
    pub span: Span,
}

/// `STEP.name` or `STEP[host].name`.
#[derive(Debug)]
pub struct OutputRead {
    pub step: StepPath,
    pub name: String,
    pub host: OutputHost,
    /// It may never be evaluated, so a step that does not run is no error yet.
    pub conditional: bool,
}

#[derive(Debug)]
pub enum OutputHost {
    Only,
    /// The planner can try to evaluate it, for an edge from that one node.
    Known(Expr),
    Unknown,
}

bitflags::bitflags! {
    /// What an expression does or reads.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Traits: u16 {
        const PROBES = 1;
        /// It probes a host other than the step's.
        const REMOTE = 1 << 1;
        const OUTPUTS = 1 << 2;
        const HOST = 1 << 3;
        const CHANGED = 1 << 4;
        const LOCALS = 1 << 5;
        /// It calls `secret()`.
        const SECRETS = 1 << 6;
        const SENSITIVE = 1 << 7;
        /// Its value may be a command.
        const COMMANDS = 1 << 8;
        /// It tests a value that is not plainly a bool. With `COMMANDS`, that may be a probe.
        const TESTS = 1 << 9;
        /// It reads a host's address, which may come from an output.
        const ADDRESS = 1 << 10;
        /// It names a host or a group.
        const FLEET = 1 << 11;

        /// What stays with a value once it has been computed.
        const OF_VALUE = Self::SENSITIVE.bits() | Self::COMMANDS.bits();
        /// What only a running step can supply.
        const AT_RUN_TIME = Self::PROBES.bits() | Self::OUTPUTS.bits() | Self::HOST.bits() | Self::CHANGED.bits() | Self::LOCALS.bits();
    }
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub traits: Traits,
    pub variables: BTreeSet<Variable>,
    /// The variables from which the locals that it reads were computed.
    pub origins: BTreeSet<Variable>,
    pub outputs: Vec<Arc<OutputRead>>,
    /// Each `host.NAME` that must exist, with one of its places.
    pub host_members: BTreeMap<String, Span>,
}

impl Summary {
    pub fn include(&mut self, other: &Summary) {
        self.traits |= other.traits;
        self.variables.extend(&other.variables);
        self.origins.extend(&other.origins);
        self.host_members.extend(other.host_members.clone());
        self.outputs.extend(other.outputs.iter().cloned());
    }

    /// Notes that a value is used which `other` computed earlier.
    pub fn include_value_of(&mut self, other: &Summary) {
        self.traits |= other.traits & Traits::OF_VALUE;
        self.origins.extend(other.variables.iter().chain(&other.origins));
    }
}
