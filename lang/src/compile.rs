//! From a path to a checked recipe.

use std::sync::Arc;

use crate::diagnostic::Diagnostics;
use crate::files::Files;
use crate::language::Language;
use crate::recipe::{Compiled, Recipe};
use crate::source::Loader;
use crate::{check, limits};

/// Reads the recipe at `path` and its modules, and reports every mistake that can be found without its inputs.
pub fn compile(language: &Arc<Language>, path: &str, loader: Arc<dyn Loader>) -> Result<Recipe, Diagnostics> {
    limits::with_deep_stack(|| {
        let files = Files::new(loader);
        let mut checker = check::Checker::new(language, &files);
        checker.recipe(path);
        let check::Checker { sources, mut problems, printer, declared, .. } = checker;
        let program = Arc::new(printer.finish(&language.engine, &mut problems));
        let diagnostics = problems.finish(&sources);
        if diagnostics.has_errors() {
            return Err(diagnostics);
        }
        Ok(Recipe::new(Compiled {
            language: language.clone(),
            files,
            sources,
            program,
            declared,
            warnings: diagnostics,
        }))
    })
}
