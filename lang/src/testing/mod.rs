//! Checked tests and fixtures: what `kflow test` interprets.

mod coverage;
mod pattern;
pub(crate) mod vocabulary;

use std::sync::Arc;

use crate::eval::code::Expr;
use crate::item::Item;
use crate::shape::Field;
use crate::source::Span;

pub use coverage::{Mark, Runnable, runnable_lines};
pub use pattern::{Pattern, Spelled};
pub use vocabulary::{given_verbs, test_verbs};

pub type Lines = Arc<[Line]>;

#[derive(Debug)]
pub struct Test {
    pub name: String,
    pub span: Span,
    pub lines: Lines,
    /// It looks at how a run ended, so a run that fails does not fail it.
    pub reads_exit: bool,
    /// The hosts, steps and calls that it holds itself, and its opening `let`s.
    pub(crate) items: Vec<Item>,
}

/// Lines of a `given`, with parameters.
#[derive(Debug)]
pub struct Fixture {
    /// The local that takes each parameter, and its default.
    pub parameters: Vec<(String, Option<Expr>)>,
    pub lines: Lines,
    pub(crate) fields: Vec<Field>,
    pub(crate) doc: String,
}

#[derive(Debug)]
pub struct Line {
    pub span: Span,
    pub kind: LineKind,
}

#[derive(Debug)]
#[non_exhaustive]
pub enum LineKind {
    /// Also an assignment.
    Let {
        name: String,
        value: Expr,
    },
    If {
        condition: Expr,
        then: Lines,
        otherwise: Lines,
    },
    For {
        name: String,
        list: Expr,
        lines: Lines,
    },
    /// Without hosts, it is for all of them and this machine.
    Given {
        hosts: Option<Expr>,
        lines: Lines,
    },
    /// A number for [`crate::Recipe::fixture`], and one argument for each of its parameters.
    Fixture {
        number: usize,
        arguments: Vec<Option<Expr>>,
    },
    /// One of [`test_verbs`] or [`given_verbs`].
    Verb(Arc<Verb>),
}

#[derive(Debug)]
pub struct Verb {
    pub name: String,
    pub arguments: Vec<(String, Expr)>,
    /// An answer's block.
    pub block: Lines,
}

impl Verb {
    pub fn argument(&self, name: &str) -> Option<&Expr> {
        self.arguments.iter().find(|(given, _)| given == name).map(|(_, value)| value)
    }
}
