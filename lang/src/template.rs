//! A checked file for `template()`.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::eval::code::Expr;
use crate::eval::program::Program;
use crate::source::{FileId, Location, Sources, Span};

pub struct Template {
    pub text: Expr,
    pub program: Arc<Program>,
    pub sources: Sources,
    /// The names that it reads from `vars`.
    pub names: BTreeSet<String>,
}

impl Template {
    /// The place of a span, unless it is one of the recipe's.
    pub fn locate(&self, span: Span) -> Option<Location> {
        (span.file == FileId::TEMPLATE).then(|| self.sources.locate(span))
    }
}
