//! The checked statements outside steps: what the planner expands.

use std::sync::Arc;

use crate::body::{After, Body, WatchCheck};
use crate::eval::code::{Expr, Variable};
use crate::inputs::Inputs;
use crate::shape::{Field, Shape};
use crate::signature::Signature;
use crate::source::Span;

#[derive(Debug)]
pub enum Item {
    /// The place of a parameter's declaration, where its default is computed.
    Param(usize),
    Let {
        variable: Variable,
        value: Expr,
    },
    Require {
        condition: Expr,
        message: Option<Expr>,
    },
    Host {
        name: Expr,
        options: Vec<(String, Expr)>,
    },
    For {
        variable: Variable,
        list: Expr,
        body: Vec<Item>,
    },
    If {
        condition: Expr,
        then: Vec<Item>,
        otherwise: Vec<Item>,
    },
    Parallel(Vec<Item>),
    Step {
        header: Header,
        body: Arc<Body>,
    },
    Stage {
        header: Header,
        body: Vec<Item>,
    },
    Watch {
        header: Header,
        checks: Vec<WatchCheck>,
    },
    /// One argument for each of the task's parameters.
    Call {
        header: Header,
        task: usize,
        arguments: Vec<Option<Expr>>,
        when: Option<Expr>,
    },
    Rolling {
        size: Expr,
        by: Option<Expr>,
    },
    Atomic,
    MayLose(Expr),
    After(Vec<After>),
}

impl Item {
    pub fn declares_hosts(&self, tasks: &[Task]) -> bool {
        let any = |items: &[Item]| items.iter().any(|item| item.declares_hosts(tasks));
        match self {
            Item::Host { .. } => true,
            Item::For { body, .. } | Item::Parallel(body) | Item::Stage { body, .. } => any(body),
            Item::If { then, otherwise, .. } => any(then) || any(otherwise),
            Item::Call { task, .. } => tasks[*task].declares_hosts,
            _ => false,
        }
    }
}

/// `NAME on HOSTS`, and the span of the whole statement.
#[derive(Debug)]
pub struct Header {
    pub name: Expr,
    pub on: Option<Expr>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Task {
    pub signature: Signature,
    /// Its parameters with their whole types.
    pub fields: Vec<Field>,
    /// It has a `host` statement, or calls a task that does.
    pub declares_hosts: bool,
    /// The variable and default of each parameter.
    pub parameters: Vec<(Variable, Option<Expr>)>,
    pub body: Vec<Item>,
}

/// The parts of a `param` statement that [`crate::Param`] does not show.
#[derive(Debug)]
pub struct ParamSource {
    pub variable: Variable,
    pub default: Option<Expr>,
    pub example: Option<Expr>,
    /// The parameter that can be given in this one's place.
    pub unless: Option<String>,
    pub field: Field,
}

impl ParamSource {
    pub fn is_required(&self, inputs: &Inputs) -> bool {
        self.field.param.required && !self.unless.as_ref().is_some_and(|other| inputs.values.contains_key(other))
    }
}

/// Something that a file offers to those that use it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Member {
    pub kind: MemberKind,
    pub name: String,
    pub doc: String,
    /// Its parameters, or a record's fields.
    pub fields: Vec<Field>,
    /// The type that a function gives, if it names one.
    pub result: Option<Shape>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum MemberKind {
    Task,
    Action,
    Fixture,
    Record,
    Function,
    Constant,
}

/// A group that a recipe expects from its inventory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupDoc {
    pub name: String,
    pub doc: String,
    /// Addresses that stand in for its hosts when nothing connects.
    pub example: Vec<String>,
}
