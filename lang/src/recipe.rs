//! A recipe that has been parsed and checked.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::declarations::Declarations;
use crate::diagnostic::Diagnostics;
use crate::eval::program::Program;
use crate::files::Files;
use crate::inputs::Inputs;
use crate::item::{GroupDoc, Item, Member};
use crate::language::Language;
use crate::shape::Field;
use crate::signature::{FunctionDoc, Param, Signature, Type};
use crate::source::{FileId, Location, Snapshot, Sources, Span};
use crate::testing::{Fixture, Mark, Test};

/// A recipe without static errors. It is cheap to clone.
#[derive(Clone)]
pub struct Recipe {
    compiled: Arc<Compiled>,
    /// The test whose own hosts and steps follow those of the file.
    test: Option<usize>,
}

pub(crate) struct Compiled {
    pub language: Arc<Language>,
    pub files: Files,
    pub sources: Sources,
    pub program: Arc<Program>,
    pub declared: Declarations,
    pub warnings: Diagnostics,
}

impl Recipe {
    pub(crate) fn new(compiled: Compiled) -> Recipe {
        Recipe { compiled: Arc::new(compiled), test: None }
    }

    pub(crate) fn compiled(&self) -> &Compiled {
        &self.compiled
    }

    /// The name that `recipe "NAME"` gives, or else the file's without its folder and extension.
    pub fn name(&self) -> &str {
        let of_file = || Path::new(self.path()).file_stem().and_then(|stem| stem.to_str());
        self.compiled.declared.name.as_deref().or_else(of_file).unwrap_or(self.path())
    }

    /// Whether its runs exclude each other, as they do without `exclusive: false`.
    pub fn is_exclusive(&self) -> bool {
        !self.compiled.declared.overlaps
    }

    /// The names of its `claim` statements.
    pub fn claims(&self) -> &[String] {
        &self.compiled.declared.claims
    }

    pub fn path(&self) -> &str {
        &self.compiled.sources.file(FileId::default()).path
    }

    pub fn language(&self) -> &Arc<Language> {
        &self.compiled.language
    }

    /// The comment that opens the file.
    pub fn doc(&self) -> &str {
        &self.compiled.declared.doc
    }

    pub fn warnings(&self) -> &Diagnostics {
        &self.compiled.warnings
    }

    pub fn params(&self) -> &[Param] {
        &self.compiled.declared.params
    }

    /// The groups declared with `group`.
    pub fn groups(&self) -> &[GroupDoc] {
        &self.compiled.declared.groups
    }

    /// The tasks of the file itself.
    pub fn tasks(&self) -> Vec<Signature> {
        self.compiled.declared.tasks[self.compiled.declared.first_own_task..]
            .iter()
            .map(|task| task.signature.clone())
            .collect()
    }

    /// The functions of the file itself.
    pub fn functions(&self) -> Vec<FunctionDoc> {
        self.compiled.declared.own_functions.clone()
    }

    /// What the file declares for others to use, in the order written. What is `internal` is left out.
    pub fn members(&self) -> &[Member] {
        &self.compiled.declared.members
    }

    pub fn tests(&self) -> &[Test] {
        &self.compiled.declared.tests
    }

    pub fn fixture(&self, number: usize) -> &Fixture {
        &self.compiled.declared.fixtures[number]
    }

    /// The file, with the hosts, steps and calls that one of its [`Self::tests`] holds.
    pub fn with_test(&self, index: usize) -> Recipe {
        Recipe { test: Some(index), ..self.clone() }
    }

    /// What the planner expands, block by block.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = &[Item]> {
        let of_test = self.test.map(|index| self.tests()[index].items.as_slice());
        std::iter::once(self.compiled.declared.items.as_slice()).chain(of_test)
    }

    pub fn mark(&self, span: Span) -> Mark {
        Mark(self.compiled.sources.file(span.file).digest, span.start)
    }

    pub fn locate(&self, span: Span) -> Location {
        self.compiled.sources.locate(span)
    }

    /// The parameters with their whole types.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.compiled.declared.param_sources.iter().map(|source| &source.field)
    }

    /// Every file and environment value read so far. A `std` module is there as `std/NAME`.
    pub fn snapshot(&self) -> Snapshot {
        self.compiled.files.snapshot()
    }

    /// The environment values that were read for a secret, and so are not in the snapshot.
    pub fn secret_env(&self) -> std::collections::BTreeMap<String, String> {
        self.compiled.files.unsaved_env()
    }

    /// The parameters that need a value and have none.
    pub fn missing(&self, inputs: &Inputs) -> Vec<&Param> {
        let stands_in = |param: &Param| inputs.use_examples && (param.example.is_some() || param.kind == Type::Secret);
        let sources = self.compiled.declared.param_sources.iter();
        sources
            .filter(|source| source.is_required(inputs))
            .map(|source| &source.field.param)
            .filter(|param| !inputs.values.contains_key(&param.name) && !stands_in(param))
            .collect()
    }
}

impl fmt::Debug for Recipe {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Recipe({})", self.path())
    }
}
