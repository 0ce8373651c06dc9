//! A recipe that has been parsed and checked.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::check::{self, Declarations};
use crate::diagnostic::Diagnostics;
use crate::eval::program::Program;
use crate::files::Files;
use crate::inputs::Inputs;
use crate::item::{GroupDoc, Member};
use crate::language::Language;
use crate::limits;
use crate::plan::{self, Plan};
use crate::shape::Field;
use crate::signature::{FunctionDoc, Param, Signature, Type};
use crate::source::{FileId, Loader, Snapshot, Sources};

/// A recipe without static errors. It is cheap to clone.
#[derive(Clone)]
pub struct Recipe(Arc<Compiled>);

pub(crate) struct Compiled {
    pub language: Arc<Language>,
    pub files: Files,
    pub sources: Sources,
    pub program: Arc<Program>,
    pub declared: Declarations,
    warnings: Diagnostics,
}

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
        Ok(Recipe(Arc::new(Compiled {
            language: language.clone(),
            files,
            sources,
            program,
            declared,
            warnings: diagnostics,
        })))
    })
}

impl Recipe {
    pub(crate) fn compiled(&self) -> &Compiled {
        &self.0
    }

    /// The name that `recipe "NAME"` gives, or else the file's without its folder and extension.
    pub fn name(&self) -> &str {
        let of_file = || Path::new(self.path()).file_stem().and_then(|stem| stem.to_str());
        self.0.declared.name.as_deref().or_else(of_file).unwrap_or(self.path())
    }

    /// The names of its `claim` statements.
    pub fn claims(&self) -> &[String] {
        &self.0.declared.claims
    }

    pub fn path(&self) -> &str {
        &self.0.sources.file(FileId::default()).path
    }

    pub fn language(&self) -> &Arc<Language> {
        &self.0.language
    }

    /// The comment that opens the file.
    pub fn doc(&self) -> &str {
        &self.0.declared.doc
    }

    pub fn warnings(&self) -> &Diagnostics {
        &self.0.warnings
    }

    pub fn params(&self) -> &[Param] {
        &self.0.declared.params
    }

    /// The groups declared with `group`.
    pub fn groups(&self) -> &[GroupDoc] {
        &self.0.declared.groups
    }

    /// The tasks of the file itself.
    pub fn tasks(&self) -> Vec<Signature> {
        self.0.declared.tasks[self.0.declared.first_own_task..].iter().map(|task| task.signature.clone()).collect()
    }

    /// The functions of the file itself.
    pub fn functions(&self) -> Vec<FunctionDoc> {
        self.0.declared.own_functions.clone()
    }

    /// What the file declares for others to use, in the order written. What is `internal` is left out.
    pub fn members(&self) -> &[Member] {
        &self.0.declared.members
    }

    /// The parameters with their whole types.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.0.declared.param_sources.iter().map(|source| &source.field)
    }

    /// Every file and environment value read so far. A `std` module is there as `std/NAME`.
    pub fn snapshot(&self) -> Snapshot {
        self.0.files.snapshot()
    }

    /// The environment values that were read for a secret, and so are not in the snapshot.
    pub fn secret_env(&self) -> std::collections::BTreeMap<String, String> {
        self.0.files.unsaved_env()
    }

    /// The parameters that need a value and have none.
    pub fn missing(&self, inputs: &Inputs) -> Vec<&Param> {
        let stands_in = |param: &Param| inputs.use_examples && (param.example.is_some() || param.kind == Type::Secret);
        self.params()
            .iter()
            .filter(|param| param.required && !inputs.values.contains_key(&param.name) && !stands_in(param))
            .collect()
    }

    /// Expands the recipe into its graph. Nothing connects.
    pub fn plan(&self, inputs: Inputs) -> Result<Plan, Diagnostics> {
        limits::with_deep_stack(|| plan::build(self, inputs))
    }
}

impl fmt::Debug for Recipe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Recipe({})", self.path())
    }
}
