//! Files for `template()`. Each is compiled by itself, and sees only its `vars` and the helper functions.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Checker, Module, Phase};
use crate::diagnostic::Diagnostics;
use crate::eval::code::Expr;
use crate::eval::program::Program;
use crate::files::Files;
use crate::language::Language;
use crate::source::{FileId, Location, Source, Sources, Span};
use crate::syntax;

pub struct Template {
    pub text: Expr,
    pub program: Arc<Program>,
    sources: Sources,
    /// The names that it reads from `vars`.
    pub names: BTreeSet<String>,
}

impl Template {
    /// The place of a span, unless it is one of the recipe's.
    pub fn locate(&self, span: Span) -> Option<Location> {
        (span.file == FileId::TEMPLATE).then(|| self.sources.locate(span))
    }
}

pub fn compile(language: &Language, files: &Files, path: &str, text: &str) -> Result<Template, Diagnostics> {
    let mut checker = Checker::new(language, files);
    let file = FileId::TEMPLATE;
    checker.sources.add(Source::new(path, text, false));
    let block = checker.outline.add_block(None);
    checker.modules.push(Module { block, ..Module::default() });
    let tree = syntax::parse_template(file, &checker.sources.file(file).text, &mut checker.problems);
    let text = tree.map(|tree| checker.expression(&tree, Phase::Template, None));
    let names = std::mem::take(&mut checker.module_mut().template_names);
    let Checker { sources, mut problems, printer, .. } = checker;
    let program = Arc::new(printer.finish(&language.engine, &mut problems));
    match text {
        Some(text) if !problems.has_errors() => Ok(Template { text, program, sources, names }),
        _ => Err(problems.finish(&sources)),
    }
}
