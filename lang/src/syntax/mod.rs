//! From text to a syntax tree. A statement that doesn't parse is reported and skipped, so that the rest is checked too.

pub mod ast;
mod error;
mod expr;
mod format;
mod number;
mod statement;
mod text;

use std::collections::BTreeSet;

use pest::Parser;

use crate::diagnostic::Problems;
use crate::limits;
use crate::source::{FileId, Span};

pub use error::{FORMS, LITERAL_BRACES};
pub use format::format;
pub use grammar::{Grammar, Rule};
pub use number::{duration_of, parse_duration};

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "syntax/kflow.pest"]
    #[grammar = "syntax/expr.pest"]
    pub struct Grammar;
}

pub type Pair<'a> = pest::iterators::Pair<'a, Rule>;

#[derive(Debug, Default)]
pub struct File {
    pub statements: Vec<ast::Statement>,
    /// The words of the statements that did not parse. One of them may be a declaration, so none is called unknown.
    pub doubtful: BTreeSet<String>,
}

/// Turns pest's pairs into the tree.
struct Builder<'a> {
    file: FileId,
    text: &'a str,
    problems: &'a mut Problems,
    doubtful: BTreeSet<String>,
    depth: usize,
    too_deep: bool,
}

pub fn parse(file: FileId, text: &str, problems: &mut Problems) -> File {
    let mut builder = Builder::new(file, text, problems);
    let statements = builder.whole(Rule::file).map(|pair| builder.statements(pair)).unwrap_or_default();
    File { statements, doubtful: builder.doubtful }
}

/// Parses a file for `template()`: text with holes, and nothing else.
pub fn parse_template(file: FileId, text: &str, problems: &mut Problems) -> Option<ast::Expr> {
    let mut builder = Builder::new(file, text, problems);
    builder.whole(Rule::template).map(|pair| builder.text(pair))
}

impl<'a> Builder<'a> {
    fn new(file: FileId, text: &'a str, problems: &'a mut Problems) -> Builder<'a> {
        Builder { file, text, problems, doubtful: BTreeSet::new(), depth: 0, too_deep: false }
    }

    fn whole(&mut self, rule: Rule) -> Option<Pair<'a>> {
        Grammar::parse(rule, self.text).map_err(|error| self.explain(0..self.text.len(), &error)).ok()?.next()
    }

    fn span(&self, pair: &Pair) -> Span {
        Span::new(self.file, pair.as_span().start()..pair.as_span().end())
    }

    fn name(&self, pair: &Pair) -> ast::Name {
        ast::Name { text: pair.as_str().into(), span: self.span(pair) }
    }

    /// Builds something that is `levels` deeper, unless that passes the limit which keeps later passes on the stack.
    fn deeper<T>(&mut self, levels: usize, span: Span, build: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth + levels > limits::NESTING {
            if !std::mem::replace(&mut self.too_deep, true) {
                self.nests_too_deeply(span);
            }
            return None;
        }
        self.depth += levels;
        let built = build(self);
        self.depth -= levels;
        Some(built)
    }

    fn nests_too_deeply(&mut self, span: Span) {
        let message = format!("this nests more than {} levels deep", limits::NESTING);
        self.problems.error(span, message).hint("name some of its parts with `let`");
    }
}

/// The children of a pair, taken by their rule.
struct Parts<'a>(Vec<Pair<'a>>);

impl<'a> Parts<'a> {
    fn of(pair: Pair<'a>) -> Parts<'a> {
        Parts(pair.into_inner().collect())
    }

    fn take(&mut self, rule: Rule) -> Option<Pair<'a>> {
        let at = self.0.iter().position(|pair| pair.as_rule() == rule)?;
        Some(self.0.remove(at))
    }

    fn one(&mut self, rule: Rule) -> Pair<'a> {
        self.take(rule).expect("the grammar requires this part")
    }

    fn all(&mut self, rule: Rule) -> Vec<Pair<'a>> {
        self.0.extract_if(.., |pair| pair.as_rule() == rule).collect()
    }
}

fn first_child(pair: Pair<'_>) -> Pair<'_> {
    pair.into_inner().next().expect("the grammar gives this rule a child")
}
