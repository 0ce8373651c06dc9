//! Gives every name its meaning, applies the static rules, and prints expressions as Rhai, all in one pass.

mod access;
mod action;
mod after;
mod arguments;
mod assign;
mod call;
mod defaults;
mod expect;
mod expression;
mod function;
mod import;
mod infer;
mod items;
mod lasting;
mod module;
mod names;
mod outline;
mod print;
mod routine;
mod step;
mod task;
pub mod template;
mod test;
mod types;

use std::collections::HashMap;

use crate::declarations::Declarations;
use crate::diagnostic::Problems;
use crate::eval::code::{Summary, Traits};
use crate::eval::program::Printer;
use crate::files::Files;
use crate::language::Language;
use crate::shape::Shape;
use crate::source::{Sources, Span};

pub use infer::CURSOR;
pub use module::Module;
pub use names::BUILT_IN_NAMES;
pub use types::{PARAM_TYPES, TASK_ONLY_TYPES};

/// When an expression is evaluated, which decides what it may read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Planning,
    /// When its host first connects.
    Connection,
    /// For a host, but outside the lines of a step: a task's argument, a setting, a watch.
    OnHost,
    Step,
    Function,
    Template,
}

impl Phase {
    fn allows(self) -> Traits {
        match self {
            Phase::Planning => Traits::empty(),
            Phase::Connection => Traits::OUTPUTS,
            Phase::OnHost => Traits::PROBES | Traits::OUTPUTS | Traits::HOST,
            Phase::Step => Traits::AT_RUN_TIME,
            Phase::Function => Traits::PROBES,
            Phase::Template => Traits::LOCALS,
        }
    }
}

/// A name in the text and what it means, for editors.
pub struct Reference {
    pub span: Span,
    pub definition: Option<Span>,
    /// How it is written, and its description.
    pub about: (String, String),
}

pub struct Checker<'a> {
    language: &'a Language,
    files: &'a Files,
    pub sources: Sources,
    pub problems: Problems,
    pub printer: Printer,
    pub declared: Declarations,
    /// Filled only if an editor asks.
    pub references: Option<Vec<Reference>>,

    /// Each module comes after those that it uses, so the one being checked is the last.
    pub modules: Vec<Module>,
    pub functions: Vec<function::Function>,
    pub actions: Vec<action::Action>,
    outline: outline::Outline,
    visible: names::Visible,
    /// The outline's block that is being checked.
    block: usize,
    bound_variables: usize,
    field_defaults: usize,
    /// The types that are known, by the span of the expression or of the declared name.
    shapes: HashMap<Span, Shape>,
    /// The type of which [`CURSOR`] is read.
    pub at_cursor: Option<Shape>,
    /// What a function gives, by the span at which its name stands for a closure.
    results: HashMap<Span, Shape>,
    /// What the `defaults` blocks above say, for the steps below.
    defaults: defaults::Defaults,
    /// What the function being checked must give.
    result: Option<std::sync::Arc<crate::shape::Field>>,

    /// Set in the lines of a test.
    subject: Option<test::Subject>,
    phase: Phase,
    /// What the expression being checked has read so far.
    summary: Summary,
    /// The functions that the function being checked calls.
    calls: Vec<usize>,
    /// Above zero, what is being checked may be passed over at run time.
    conditional: usize,
    in_loop: bool,
    /// Operands are recorded, to be shown if the condition fails.
    noting: bool,
    /// How often a secret has been read. Comparing it before and after tells whether something holds one.
    secret_reads: usize,
    /// The same for a script's own variables.
    script_reads: usize,
    /// Each reading of a step's `let`, by its unique name, since the step began.
    local_reads: Vec<(String, Span)>,
    /// The environment variables that the expression names outright.
    env_names: Vec<String>,
}

impl<'a> Checker<'a> {
    pub fn new(language: &'a Language, files: &'a Files) -> Checker<'a> {
        Checker {
            language,
            files,
            sources: Sources::default(),
            problems: Problems::default(),
            printer: Printer::default(),
            declared: Declarations::default(),
            references: None,
            modules: Vec::new(),
            functions: Vec::new(),
            actions: Vec::new(),
            outline: outline::Outline::default(),
            visible: names::Visible::default(),
            block: 0,
            bound_variables: 0,
            field_defaults: 0,
            shapes: HashMap::new(),
            results: HashMap::new(),
            at_cursor: None,
            defaults: defaults::Defaults::default(),
            result: None,
            subject: None,
            phase: Phase::Planning,
            summary: Summary::default(),
            calls: Vec::new(),
            conditional: 0,
            in_loop: false,
            noting: false,
            secret_reads: 0,
            script_reads: 0,
            local_reads: Vec::new(),
            env_names: Vec::new(),
        }
    }

    pub fn module(&self) -> &Module {
        self.modules.last().expect("a module is being checked")
    }

    fn module_mut(&mut self) -> &mut Module {
        self.modules.last_mut().expect("a module is being checked")
    }

    fn refer(&mut self, span: Span, definition: Option<Span>, about: impl FnOnce(&Self) -> (String, String)) {
        if let Some(mut references) = self.references.take() {
            references.push(Reference { span, definition, about: about(self) });
            self.references = Some(references);
        }
    }

    /// Refers to something declared in the text, and describes it by its line and the comment above that.
    fn refer_to(&mut self, span: Span, definition: Span) {
        self.refer(span, Some(definition), |checker| {
            let source = checker.sources.file(definition.file);
            let line = source.line_range(source.line_of(definition.start as usize));
            (source.text[line.clone()].trim().trim_end_matches([' ', '{', ',']).into(), source.doc_above(line.start))
        });
    }

    /// Notes that `what` needs something of a running step, and refuses it where there is none.
    fn needs(&mut self, need: Traits, span: Span, what: &str) {
        if self.phase.allows().contains(need) {
            self.summary.traits |= need;
            return;
        }
        let (place, hint) = match self.phase {
            Phase::Planning => ("while the graph is being built", "move it into a step"),
            Phase::Connection => {
                ("in a host's options", "compute it in a step on another host, and read that step's output here")
            }
            Phase::Function => ("in a `fn`", "pass the value in as an argument"),
            Phase::Template => ("in a template", "pass the value in through `vars`"),
            Phase::OnHost | Phase::Step => {
                ("before the step's lines run", "use parameters, constants, outputs and `host` here")
            }
        };
        self.problems.error(span, format!("{what} can't be used {place}")).hint(hint);
    }

    fn conditionally<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        self.conditional += 1;
        let checked = check(self);
        self.conditional -= 1;
        checked
    }

    /// Checks something whose variables end with it.
    fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.visible.len();
        let checked = check(self);
        self.visible.truncate(before);
        checked
    }
}
