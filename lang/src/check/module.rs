//! Files: `use`, and the names that a file declares at its top level.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::Checker;
use super::items::Container;
use super::names::{BUILT_IN_NAMES, Declared, Meaning};
use crate::eval::code::Variable;
use crate::item::{Member, MemberKind, Task};
use crate::shape::{Field, Record};
use crate::signature::{Signature, Type};
use crate::source::{Source, Span, normalise};
use crate::syntax::ast::{Call, Expr, ExprKind, Name, Routine, Statement, StatementKind};
use crate::syntax::{self, File};
use crate::testing::Fixture;

#[derive(Clone, Default)]
pub struct Module {
    pub path: String,
    /// It is the recipe, and not one of its modules.
    pub main: bool,
    pub doubtful: BTreeSet<String>,
    /// `None` is a module that could not be read.
    pub imports: BTreeMap<String, Option<usize>>,
    pub globals: BTreeMap<String, Declared>,
    pub functions: BTreeMap<String, usize>,
    pub tasks: BTreeMap<String, (usize, Span)>,
    pub actions: BTreeMap<String, (usize, Span)>,
    pub fixtures: BTreeMap<String, (usize, Span)>,
    pub records: BTreeMap<String, Arc<Record>>,
    pub internal: BTreeSet<String>,
    /// The members that are here only for old recipes, each with the module that has it now and its name there.
    pub moved: BTreeMap<String, (String, String)>,
    /// Hosts and groups: where each is first named, and whether that declares it. The rest must come from an inventory.
    pub hosts: BTreeMap<String, (Span, bool)>,
    /// Those of `hosts` that no variable turned out to hide.
    pub hosts_read: BTreeSet<String>,
    /// In a template, the names that its `vars` must hold.
    pub template_names: BTreeSet<String>,
    /// Its place in the outline.
    pub(super) block: usize,
}

impl Checker<'_> {
    pub fn recipe(&mut self, path: &str) {
        match self.files.read(path, None) {
            Ok(text) => self.file(Source::new(path, &text, false), &mut vec![normalise(path)]),
            Err(error) => {
                self.problems.error(None, format!("can't read {path}: {error}"));
                return;
            }
        }
        self.declared.doc = self.sources.file(Default::default()).opening_comment();
        // A name that no inventory has had the chance to supply is no error yet, but a likely slip is shown with the others.
        if self.problems.has_errors() {
            for (name, (span, _)) in self.module().hosts.clone().into_iter().filter(|(_, (_, declared))| !declared) {
                if let Some(hint) = self
                    .nearest_value(&name)
                    .filter(|_| !self.excused(&name) && self.module().hosts_read.contains(&name))
                {
                    self.problems.error(span, format!("there is no host or group `{name}`")).hint(hint);
                }
            }
        }
    }

    /// `chain` is the files that are being read, from the recipe to this one.
    pub(super) fn file(&mut self, source: Source, chain: &mut Vec<String>) {
        let id = self.sources.add(source);
        let source = self.sources.file(id).clone();
        let File { statements, doubtful } = syntax::parse(id, &source.text, &mut self.problems);
        let mut module = Module { path: source.path.clone(), main: chain.len() == 1, doubtful, ..Module::default() };
        for statement in &statements {
            if let StatementKind::Use { path, by_name, alias } = &statement.kind {
                let stem = Path::new(&path.text).file_stem().unwrap_or_default().to_string_lossy().replace('-', "_");
                let name = alias.as_ref().map_or(stem, |alias| alias.text.clone());
                if module.imports.insert(name.clone(), self.import(path, *by_name, chain)).is_some() {
                    self.problems
                        .error(path.span, format!("a module is already named `{name}`"))
                        .hint("name this one with `as NAME`");
                }
            }
        }
        for used in module.imports.values().flatten() {
            module.hosts.extend(self.modules[*used].hosts.clone());
        }
        module.block = self.outline.add_block(None);
        self.modules.push(module);
        self.declared.first_own_task = self.declared.tasks.len();
        let first_function = self.functions.len();
        self.declare_records(&statements);
        statements.iter().for_each(|statement| self.hoist(statement, &source));
        statements.iter().for_each(|statement| self.find_hosts(statement, false));
        self.block = self.module().block;
        self.outline_block(self.block, &statements);
        for statement in &statements {
            if let StatementKind::Task { name, body, .. } = &statement.kind {
                self.outline_block(self.outline.tasks[self.module().tasks[&name.text].0], body);
            }
        }
        self.check_functions(&statements, first_function);
        self.check_actions(&statements);
        let items = self.items(&statements, Container::TOP);
        self.declared.items.extend(items);
        self.find_declaring_tasks();
        if self.module().main {
            let public = statements.iter().filter(|statement| !statement.internal);
            self.declared.members = public.filter_map(|statement| self.member(statement, &source)).collect();
        }
    }

    fn member(&self, statement: &Statement, source: &Source) -> Option<Member> {
        let module = self.module();
        let (kind, name, fields, result) = match &statement.kind {
            StatementKind::Let { name, .. } => (MemberKind::Constant, name, Vec::new(), None),
            StatementKind::Record { name, .. } => {
                (MemberKind::Record, name, module.records.get(&name.text)?.fields.clone(), None)
            }
            StatementKind::Task { name, .. } => {
                (MemberKind::Task, name, self.declared.tasks[module.tasks[&name.text].0].fields.clone(), None)
            }
            StatementKind::Action(Routine { name, .. }) => {
                (MemberKind::Action, name, self.actions[module.actions[&name.text].0].fields.clone(), None)
            }
            StatementKind::Fixture(Routine { name, .. }) => {
                (MemberKind::Fixture, name, self.declared.fixtures[module.fixtures[&name.text].0].fields.clone(), None)
            }
            StatementKind::Function { name, .. } => {
                let function = &self.functions[module.functions[&name.text]];
                let fields = function.fields.iter().map(|field| Field::clone(field)).collect();
                (MemberKind::Function, name, fields, function.result.as_ref().map(|result| result.shape.clone()))
            }
            _ => return None,
        };
        Some(Member {
            kind,
            name: name.text.clone(),
            doc: source.doc_above(statement.span.start as usize),
            fields,
            result,
        })
    }

    /// Marks the file's tasks that declare hosts, by themselves or through the tasks that they call.
    fn find_declaring_tasks(&mut self) {
        let (own, tasks) = (self.declared.first_own_task, &mut self.declared.tasks);
        let is_new = |task: &Task, tasks: &[Task]| {
            !task.declares_hosts && task.body.iter().any(|item| item.declares_hosts(tasks))
        };
        loop {
            let found: Vec<_> = (own..tasks.len()).filter(|&index| is_new(&tasks[index], tasks)).collect();
            if found.is_empty() {
                return;
            }
            found.into_iter().for_each(|index| tasks[index].declares_hosts = true);
        }
    }

    /// Declares a top-level name, so that it can be used above its definition.
    fn hoist(&mut self, statement: &Statement, source: &Source) {
        let doc = || source.doc_above(statement.span.start as usize);
        let (name, first) = match &statement.kind {
            StatementKind::Param { parameter, .. } => {
                let field = self.parameter(parameter, true);
                self.note_parameter(&parameter.name, &field.shape);
                (&parameter.name, self.hoist_global(&parameter.name, field.param.kind == Type::Secret))
            }
            StatementKind::Let { name, value } => {
                if let ExprKind::Typed { kind, .. } = &value.kind {
                    let shape = self.annotated(name, kind).shape;
                    self.note_shape(name.span, shape);
                }
                (name, self.hoist_global(name, false))
            }
            StatementKind::Function { name, parameters, result, .. } => {
                let index = self.declare_function(name, parameters, result.as_ref(), doc());
                let first = self.module_mut().functions.insert(name.text.clone(), index);
                (name, first.map(|first| self.functions[first].span))
            }
            StatementKind::Record { name, .. } => (name, None),
            StatementKind::Action(action @ Routine { name, .. }) => {
                let number = self.declare_action(action, &doc());
                (name, self.module_mut().actions.insert(name.text.clone(), (number, name.span)).map(|(_, span)| span))
            }
            StatementKind::Fixture(Routine { name, parameters, .. }) => {
                let fields = parameters.iter().map(|parameter| self.parameter(parameter, false)).collect();
                let number = self.declared.fixtures.len();
                self.declared.fixtures.push(Fixture {
                    parameters: Vec::new(),
                    lines: Arc::default(),
                    fields,
                    doc: doc(),
                });
                (name, self.module_mut().fixtures.insert(name.text.clone(), (number, name.span)).map(|(_, span)| span))
            }
            StatementKind::Task { name, parameters, .. } => {
                let fields: Vec<_> = parameters.iter().map(|parameter| self.parameter(parameter, false)).collect();
                let params = fields.iter().map(|field| field.param.clone()).collect();
                let (signature, index) =
                    (Signature { params, ..Signature::new(&name.text, &doc()) }, self.declared.tasks.len());
                self.declared.tasks.push(Task {
                    signature,
                    fields,
                    declares_hosts: false,
                    parameters: Vec::new(),
                    body: Vec::new(),
                });
                let block = self.outline.add_block(None);
                self.outline.tasks.push(block);
                (name, self.module_mut().tasks.insert(name.text.clone(), (index, name.span)).map(|(_, span)| span))
            }
            _ => return,
        };
        if statement.internal {
            self.module_mut().internal.insert(name.text.clone());
        }
        if first.is_some() {
            self.problems
                .error(name.span, format!("`{}` is already defined", name.text))
                .related("the first is at", first)
                .hint("rename one of them");
        }
    }

    fn hoist_global(&mut self, name: &Name, secret: bool) -> Option<Span> {
        if name.text == "host" || name.text == "changed" {
            self.problems
                .error(name.span, format!("`{}` already has a meaning in every step", name.text))
                .hint("choose another name");
        }
        let declared =
            Declared { secret, ..Declared::new(name, Meaning::Planned(Variable::Global(self.declared.globals))) };
        self.declared.globals += 1;
        self.module_mut().globals.insert(name.text.clone(), declared).map(|first| first.name.span)
    }

    /// Collects the names of hosts and groups: those declared, and those that stand where only hosts can.
    fn find_hosts(&mut self, statement: &Statement, in_task: bool) {
        match &statement.kind {
            StatementKind::Host { label, options } | StatementKind::Group { label, options } => {
                self.declare_host(&label.value);
                for option in
                    options.iter().filter(|option| option.name.as_ref().is_some_and(|name| name.text == "groups"))
                {
                    let groups = if let ExprKind::List(items) = &option.value.kind {
                        items
                    } else {
                        std::slice::from_ref(&option.value)
                    };
                    groups.iter().for_each(|group| self.declare_host(group));
                    // A task that is never called must leave no group behind.
                    let joined = groups.iter().filter_map(Expr::as_text).filter(|_| !in_task);
                    self.declared.joined_groups.extend(joined.map(String::from));
                }
            }
            // Only a recipe takes hosts from an inventory.
            _ if !self.module().main => {}
            StatementKind::Step { section, .. } | StatementKind::Stage(section) | StatementKind::Watch(section) => {
                section.on.iter().for_each(|on| self.expect_hosts(on));
            }
            StatementKind::Call(call) => call.on.iter().for_each(|on| self.expect_hosts(on)),
            StatementKind::Line(line) if line.verb.text == "via" => {
                line.arguments.iter().for_each(|via| self.expect_hosts(&via.value))
            }
            _ => {}
        }
        let in_task = in_task || matches!(statement.kind, StatementKind::Task { .. } | StatementKind::Test { .. });
        statement.children().for_each(|child| self.find_hosts(child, in_task));
    }

    fn declare_host(&mut self, name: &Expr) {
        let Some(text) = name.as_text() else { return };
        let entry = self.module_mut().hosts.entry(text.into()).or_insert((name.span, true));
        if !entry.1 {
            *entry = (name.span, true);
        }
    }

    fn expect_hosts(&mut self, hosts: &Expr) {
        match &hosts.kind {
            ExprKind::Name(name) if !BUILT_IN_NAMES.iter().any(|(built_in, _)| built_in == name) => {
                self.module_mut().hosts.entry(name.clone()).or_insert((hosts.span, false));
            }
            ExprKind::Index { object, .. } => self.expect_hosts(object),
            ExprKind::Call { arguments, method: true, .. } => self.expect_hosts(&arguments[0]),
            ExprKind::List(items) => items.iter().for_each(|item| self.expect_hosts(item)),
            ExprKind::Binary { left, right, .. } => [left, right].into_iter().for_each(|side| self.expect_hosts(side)),
            _ => {}
        }
    }

    /// The module in which a call looks for its task.
    pub(super) fn module_of(&self, call: &Call) -> Option<&Module> {
        match &call.module {
            Some(name) => Some(&self.modules[(*self.module().imports.get(&name.text)?)?]),
            None => Some(self.module()),
        }
    }

    pub(super) fn find_task(&self, call: &Call) -> Option<usize> {
        Some(self.module_of(call)?.tasks.get(&call.task.text)?.0)
    }
}
