//! What an editor asks about a file that may be half typed. Nothing here connects or probes.

mod completion;
mod cursor;

use std::sync::Arc;

use self::cursor::is_letter;
use crate::check::{CURSOR, Checker, Reference};
use crate::diagnostic::{Diagnostic, Diagnostics, Problems};
use crate::files::Files;
use crate::inputs::Inputs;
use crate::language::Language;
use crate::limits;
use crate::shape::Shape;
use crate::source::{FileId, Loader, Source, Span};
use crate::syntax::{self, ast::Statement, ast::StatementKind};

pub use completion::Completion;

/// A place as editors count: lines from 0, and UTF-16 units from 0 within the line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Position {
    pub line: usize,
    pub character: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Range {
    pub start: Position,
    pub end: Position,
}

/// What sort of thing a completion or an outline entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Keyword,
    Action,
    Option,
    Variable,
    Host,
    Function,
    Task,
    Module,
    Stage,
    Step,
    Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hover {
    pub range: Range,
    /// How the thing is written or declared.
    pub usage: String,
    pub doc: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    /// `std/NAME` for a module that is built in.
    pub path: String,
    pub range: Range,
}

/// An entry of a file's outline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub name: String,
    pub sort: Sort,
    pub range: Range,
    pub name_range: Range,
    pub children: Vec<Symbol>,
}

/// One file, read through a loader that knows the editor's unsaved text.
pub struct Document {
    pub language: Arc<Language>,
    pub path: String,
    pub loader: Arc<dyn Loader>,
}

/// A loader with other text for one file.
struct Edited {
    path: String,
    text: String,
    rest: Arc<dyn Loader>,
}

impl Loader for Edited {
    fn read(&self, path: &str) -> std::io::Result<String> {
        if path == self.path { Ok(self.text.clone()) } else { self.rest.read(path) }
    }

    fn env(&self, name: &str) -> Option<String> {
        self.rest.env(name)
    }
}

fn position(source: &Source, offset: usize) -> Position {
    let line = source.line_of(offset);
    Position { line, character: source.text[source.line_range(line).start..offset].encode_utf16().count() }
}

fn range(source: &Source, span: Span) -> Range {
    Range { start: position(source, span.start as usize), end: position(source, span.end as usize) }
}

/// A position past the end of its line means the end of the line.
fn offset(source: &Source, position: Position) -> usize {
    let line = source.line_range(position.line);
    let mut units = 0;
    let past = source.text[line.clone()].char_indices().find(|(_, letter)| {
        units += letter.len_utf16();
        units > position.character
    });
    past.map_or(line.end, |(at, _)| line.start + at)
}

impl Document {
    /// What `kflow check` would say, each with its range here. One that lies in a module is shown where it is reached
    /// from, or else on the first line.
    pub fn diagnostics(&self) -> Vec<(Range, Diagnostic)> {
        let inputs = Inputs { use_examples: true, ..Inputs::default() };
        let found: Diagnostics = match crate::compile(&self.language, &self.path, self.loader.clone()) {
            Err(errors) => errors,
            // Without values, or hosts for its groups, planning would only complain of those.
            Ok(recipe)
                if !recipe.missing(&inputs).is_empty()
                    || recipe.groups().iter().any(|group| group.example.is_empty()) =>
            {
                recipe.warnings().clone()
            }
            Ok(recipe) => recipe.plan(inputs).map_or_else(|errors| errors, |plan| plan.warnings().clone()),
        };
        found.iter().map(|diagnostic| (self.range_of(diagnostic), diagnostic.clone())).collect()
    }

    fn range_of(&self, diagnostic: &Diagnostic) -> Range {
        let own = diagnostic.location.as_ref().map(|location| (location, diagnostic.length));
        let related = diagnostic.related.as_ref().map(|(_, location)| (location, location.source_line.len()));
        let Some((location, length)) = own.into_iter().chain(related).find(|(location, _)| location.file == self.path)
        else {
            return Range::default();
        };
        let at = |letters| Position {
            line: location.line - 1,
            character: location.source_line.chars().take(letters).map(char::len_utf16).sum(),
        };
        Range { start: at(location.column - 1), end: at(location.column - 1 + length) }
    }

    /// Checks the file as far as it goes, and hands over the checker with the file's own source.
    fn checked<T>(&self, look: impl FnOnce(&mut Checker, &Source) -> Option<T>) -> Option<T> {
        limits::with_deep_stack(|| {
            let files = Files::new(self.loader.clone());
            let mut checker = Checker::new(&self.language, &files);
            checker.references = Some(Vec::new());
            checker.recipe(&self.path);
            let source = checker.sources.file(checker.sources.find(&self.path)?).clone();
            look(&mut checker, &source)
        })
    }

    fn referred<T>(&self, at: Position, look: impl FnOnce(&Reference, &Checker, &Source) -> Option<T>) -> Option<T> {
        self.checked(|checker, source| {
            let at = offset(source, at) as u32;
            let covers = |reference: &&Reference| {
                reference.span.file == FileId::default() && (reference.span.start..=reference.span.end).contains(&at)
            };
            let reference = checker
                .references
                .iter()
                .flatten()
                .filter(covers)
                .min_by_key(|reference| reference.span.range().len())?;
            look(reference, checker, source)
        })
    }

    pub fn hover(&self, at: Position) -> Option<Hover> {
        self.referred(at, |reference, _, source| {
            let (usage, doc) = reference.about.clone();
            Some(Hover { range: range(source, reference.span), usage, doc })
        })
    }

    pub fn definition(&self, at: Position) -> Option<Definition> {
        self.referred(at, |reference, checker, _| {
            let source = checker.sources.file(reference.definition?.file);
            Some(Definition { path: source.path.clone(), range: range(source, reference.definition?) })
        })
    }

    pub fn completions(&self, at: Position) -> Vec<Completion> {
        let complete = |checker: &mut Checker, source: &Source| {
            let offset = offset(source, at);
            Some(completion::complete(&self.language, checker, source, offset, self.type_before_dot(source, offset)))
        };
        self.checked(complete).unwrap_or_default()
    }

    /// Checks the file with a member typed in at the cursor. If that doesn't parse, the line is ended there too.
    fn type_before_dot(&self, source: &Source, offset: usize) -> Option<Shape> {
        let before = Some(source.text[..offset].trim_end_matches(is_letter)).filter(|before| before.ends_with('.'))?;
        let after = source.text[offset..].trim_start_matches(is_letter);
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let ended = cursor::closers(&before[line_start..]) + &after[after.find('\n').unwrap_or(after.len())..];
        [after, &ended].into_iter().find_map(|after| {
            let edited =
                Edited { path: self.path.clone(), text: format!("{before}{CURSOR}{after}"), rest: self.loader.clone() };
            let document =
                Document { language: self.language.clone(), path: self.path.clone(), loader: Arc::new(edited) };
            document.checked(|checker, _| checker.at_cursor.take())
        })
    }

    pub fn outline(&self) -> Vec<Symbol> {
        let Ok(text) = Files::new(self.loader.clone()).read(&self.path, None) else { return Vec::new() };
        let source = Source::new(&self.path, &text, false);
        limits::with_deep_stack(|| tree(&source).iter().flat_map(|statement| symbols(&source, statement)).collect())
    }
}

fn tree(source: &Source) -> Vec<Statement> {
    syntax::parse(FileId::default(), &source.text, &mut Problems::default()).statements
}

fn symbols(source: &Source, statement: &Statement) -> Vec<Symbol> {
    let (name, sort) = match &statement.kind {
        StatementKind::Use { path, .. } => (path.span, Sort::Module),
        StatementKind::Param { parameter, .. } => (parameter.name.span, Sort::Option),
        StatementKind::Let { name, .. } | StatementKind::Output { name, .. } => (name.span, Sort::Variable),
        StatementKind::Host { label, .. } | StatementKind::Group { label, .. } => (label.value.span, Sort::Host),
        StatementKind::Function { name, .. } => (name.span, Sort::Function),
        StatementKind::Action(routine) | StatementKind::Fixture(routine) => (routine.name.span, Sort::Action),
        StatementKind::Test { name, .. } => (name.span, Sort::Stage),
        StatementKind::Record { name, .. } => (name.span, Sort::Value),
        StatementKind::Task { name, .. } => (name.span, Sort::Task),
        StatementKind::Call(call) => (call.label.as_ref().map_or(call.task.span, |label| label.value.span), Sort::Task),
        StatementKind::Stage(section) => (section.label.value.span, Sort::Stage),
        StatementKind::Step { section, .. } | StatementKind::Watch(section) => (section.label.value.span, Sort::Step),
        _ => return statement.nested().flat_map(|nested| symbols(source, nested)).collect(),
    };
    let children = statement.children().flat_map(|child| symbols(source, child)).collect();
    vec![Symbol {
        name: source.text[name.range()].into(),
        sort,
        range: range(source, statement.span),
        name_range: range(source, name),
        children,
    }]
}
