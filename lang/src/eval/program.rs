//! The Rhai that a recipe is printed as, and the way back from it to the recipe's text.
//!
//! Rhai reports only a line and column. So each printed part that can fail starts a new line, with a comment that
//! numbers its span.

use std::fmt::Write;
use std::sync::Arc;

use rhai::{AST, Engine, Position};

use super::code::{Form, OutputRead, Slot};
use crate::diagnostic::Problems;
use crate::shape::Field;
use crate::source::Span;
use crate::value::Value;

/// Data that printed code names by number, so that nothing a user wrote is ever escaped twice.
#[derive(Debug)]
pub enum Site {
    Constant(Value),
    Slot(Slot),
    Form(Arc<Form>),
    Output(Arc<OutputRead>),
    Field(Arc<Field>),
}

#[derive(Default)]
pub struct Printer {
    text: String,
    marks: Vec<Span>,
    sites: Vec<Site>,
    functions: usize,
}

impl Printer {
    /// Text to put before a token, so that a failure there is reported at `span`.
    pub fn mark(&mut self, span: Span) -> String {
        self.marks.push(span);
        format!("\n/*{}*/", self.marks.len() - 1)
    }

    pub fn site(&mut self, site: Site) -> usize {
        self.sites.push(site);
        self.sites.len() - 1
    }

    pub fn function(&mut self, name: &str, parameters: &str, body: &str) {
        let _ = write!(self.text, "fn {name}({parameters}) {{ {body} }} ");
    }

    /// Adds a function that computes one expression, and gives its name.
    pub fn expression(&mut self, body: &str) -> String {
        self.functions += 1;
        let name = format!("e{}", self.functions);
        self.function(&name, "", body);
        name
    }

    pub fn finish(self, engine: &Engine, problems: &mut Problems) -> Program {
        let span_of = |line: &str| Some(self.marks[line.strip_prefix("/*")?.split_once('*')?.0.parse::<usize>().ok()?]);
        // Rhai stops counting at its last line number, which therefore says nothing.
        let lines = self.text.lines().take(usize::from(u16::MAX) - 1).map(span_of).collect();
        let mut program = Program { ast: AST::empty(), lines, sites: self.sites };
        if !problems.has_errors() {
            match engine.compile(&self.text) {
                Ok(ast) => program.ast = ast,
                Err(error) => {
                    let hint = "this is a fault in kflow; write it in simpler parts, with `let`";
                    problems.error(program.span_at(error.position()), "this expression can't be compiled").hint(hint);
                }
            }
        }
        program
    }
}

pub struct Program {
    pub ast: AST,
    pub sites: Vec<Site>,
    lines: Vec<Option<Span>>,
}

impl Program {
    pub fn span_at(&self, position: Position) -> Option<Span> {
        *self.lines.get(position.line()? - 1)?
    }
}

/// A Rhai string literal.
pub fn quoted(text: &str) -> String {
    let escape = |letter: char| match letter {
        ' '..='~' if !matches!(letter, '"' | '\\') => letter.to_string(),
        _ => format!("\\U{:08x}", letter as u32),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
