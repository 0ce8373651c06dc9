//! The steps, stages and calls that have fixed names, so that `after` and outputs can be checked before planning.

use std::collections::{BTreeMap, HashMap};

use super::Checker;
use crate::eval::code::StepPath;
use crate::source::Span;
use crate::suggest::did_you_mean;
use crate::syntax::ast::{Name, Statement, StatementKind};

/// A file, task or stage.
#[derive(Default)]
pub struct Block {
    parent: Option<usize>,
    /// The branches of an `if` may each have an entry of one name.
    entries: BTreeMap<String, Vec<Entry>>,
}

#[derive(Clone)]
pub struct Entry {
    pub span: Span,
    pub outputs: Vec<Name>,
    /// The block of a stage, or of a call's task.
    pub inner: Option<usize>,
    /// It is a call of a task that could not be found, so anything may be in it.
    pub opaque: bool,
    is_stage: bool,
}

#[derive(Default)]
pub struct Outline {
    blocks: Vec<Block>,
    /// The block of each stage, by the stage's span.
    pub stages: HashMap<Span, usize>,
    /// The block of each task, by the task's number.
    pub tasks: Vec<usize>,
}

impl Outline {
    pub fn add_block(&mut self, parent: Option<usize>) -> usize {
        self.blocks.push(Block { parent, entries: BTreeMap::new() });
        self.blocks.len() - 1
    }

    pub fn has_step_named(&self, name: &str) -> bool {
        self.blocks.iter().any(|block| block.entries.contains_key(name))
    }

    /// The entries called `name` inside any of these.
    pub fn inside(&self, entries: &[Entry], name: &str) -> Vec<Entry> {
        entries.iter().filter_map(|entry| self.blocks[entry.inner?].entries.get(name)).flatten().cloned().collect()
    }

    /// Everything that may follow these entries after a dot.
    pub fn members<'a>(&'a self, entries: &'a [Entry]) -> impl Iterator<Item = &'a String> {
        let steps = entries.iter().filter_map(|entry| entry.inner).flat_map(|inner| self.blocks[inner].entries.keys());
        steps.chain(entries.iter().flat_map(|entry| &entry.outputs).map(|output| &output.text))
    }

    fn outward(&self, block: usize) -> impl Iterator<Item = &Block> {
        std::iter::successors(Some(&self.blocks[block]), |block| Some(&self.blocks[block.parent?]))
    }

    /// The paths to `name` through the stages of a block.
    fn search(&self, block: &Block, name: &str, prefix: &str, found: &mut Vec<(String, Vec<Entry>)>) {
        found.extend(block.entries.get(name).map(|entries| (format!("{prefix}{name}"), entries.clone())));
        for (stage, entries) in &block.entries {
            for inner in entries.iter().filter(|entry| entry.is_stage).filter_map(|entry| entry.inner) {
                self.search(&self.blocks[inner], name, &format!("{prefix}{stage}."), found);
            }
        }
    }
}

fn collect_outputs(statement: &Statement, outputs: &mut Vec<Name>) {
    match &statement.kind {
        StatementKind::Output { name, .. } => outputs.push(name.clone()),
        _ => statement.children().for_each(|child| collect_outputs(child, outputs)),
    }
}

impl Checker<'_> {
    pub(super) fn outline_block(&mut self, block: usize, statements: &[Statement]) {
        let names: Vec<_> =
            statements.iter().filter_map(|statement| self.outline_statement(block, statement)).collect();
        let mut seen = HashMap::new();
        for name in &names {
            if let Some(first) = seen.insert(&name.text, name.span) {
                let problem = self.problems.error(name.span, format!("the name `{}` is already taken here", name.text));
                problem
                    .related("the first is at", first)
                    .hint("rename one of them; a call takes a name with `as NAME`");
            }
        }
    }

    fn outline_statement(&mut self, block: usize, statement: &Statement) -> Option<Name> {
        let mut entry =
            Entry { span: statement.span, outputs: Vec::new(), inner: None, opaque: false, is_stage: false };
        let (text, span) = match &statement.kind {
            StatementKind::Step { section, .. } => {
                collect_outputs(statement, &mut entry.outputs);
                (section.label.value.as_text(), section.label.value.span)
            }
            StatementKind::Stage(section) => {
                let inner = self.outline.add_block(Some(block));
                self.outline.stages.insert(statement.span, inner);
                self.outline_block(inner, &section.body);
                (entry.inner, entry.is_stage) = (Some(inner), true);
                (section.label.value.as_text(), section.label.value.span)
            }
            StatementKind::Call(call) => {
                entry.inner = self.find_task(call).map(|task| self.outline.tasks[task]);
                entry.opaque = entry.inner.is_none();
                call.label.as_ref().map_or((Some(call.task.text.as_str()), call.task.span), |label| {
                    (label.value.as_text(), label.value.span)
                })
            }
            _ => {
                statement.nested().for_each(|nested| drop(self.outline_statement(block, nested)));
                return None;
            }
        };
        let name = Name { text: text?.into(), span };
        self.outline.blocks[block].entries.entry(name.text.clone()).or_default().push(Entry { span, ..entry });
        Some(name)
    }

    /// Finds a step, stage or call: in the enclosing blocks, or else in the only other stage that has one of that name.
    pub(super) fn find_step(&self, name: &str, span: Span) -> Option<(StepPath, Vec<Entry>)> {
        let top = (None, &self.outline.blocks[self.module().block]);
        let blocks = || self.outline.outward(self.block).enumerate().map(|(up, block)| (Some(up), block)).chain([top]);
        let near = blocks().find_map(|(up, block)| Some((up, (name.into(), block.entries.get(name)?.clone()))));
        let (up, (path, entries)) = near.or_else(|| {
            blocks().find_map(|(up, block)| {
                let mut found = Vec::new();
                self.outline.search(block, name, "", &mut found);
                found.pop().filter(|_| found.is_empty()).map(|only| (up, only))
            })
        })?;
        Some((StepPath { up, path, span }, entries))
    }

    /// For an editor: the steps that can be named inside the stage or task `within`, or the members of the one at `path`.
    pub fn step_names(&mut self, within: Option<&Statement>, path: &[&str]) -> Vec<String> {
        self.block = match within.map(|statement| (&statement.kind, statement.span)) {
            Some((StatementKind::Task { name, .. }, _)) => {
                self.module().tasks.get(&name.text).map(|(task, _)| self.outline.tasks[*task])
            }
            other => other.and_then(|(_, span)| self.outline.stages.get(&span).copied()),
        }
        .unwrap_or(self.module().block);
        let Some((first, rest)) = path.split_first() else {
            return self.outline.outward(self.block).flat_map(|block| block.entries.keys().cloned()).collect();
        };
        let entries = self.find_step(first, Span::default()).map(|(_, entries)| entries).unwrap_or_default();
        let entries = rest.iter().fold(entries, |entries, name| self.outline.inside(&entries, name));
        self.outline.members(&entries).cloned().collect()
    }

    pub(super) fn nearest_step(&self, name: &str) -> Option<String> {
        let mut found = Vec::new();
        self.outline.search(self.outline.outward(self.block).last()?, name, "", &mut found);
        match found.as_slice() {
            [] => did_you_mean(name, self.outline.outward(self.block).flat_map(|block| block.entries.keys())),
            _ => Some(format!(
                "say which: {}",
                crate::suggest::either(found.into_iter().map(|(path, _)| format!("`{path}`")))
            )),
        }
    }
}
