//! Files for `template()`. Each is compiled by itself, and sees only its `vars` and the helper functions.

use std::sync::Arc;

use super::{Checker, Module, Phase};
use crate::diagnostic::{Diagnostics, Problems};
use crate::files::Files;
use crate::language::Language;
use crate::limits;
use crate::source::{FileId, Source, Sources};
use crate::syntax;
use crate::template::Template;

pub fn load(language: &Language, files: &Files, path: &str) -> Result<Arc<Template>, Diagnostics> {
    files.template(path, || {
        let text = files.read(path, None).map_err(|error| {
            let mut problems = Problems::default();
            problems.error(None, format!("can't read the template {path}: {error}"));
            problems.finish(&Sources::default())
        })?;
        limits::with_deep_stack(|| compile(language, files, path, &text))
    })
}

fn compile(language: &Language, files: &Files, path: &str, text: &str) -> Result<Template, Diagnostics> {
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
