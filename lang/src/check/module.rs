//! Files: `use`, and the names that a file declares at its top level.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use petgraph::graph::{DiGraph, NodeIndex};

use super::items::Container;
use super::names::{BUILT_IN_NAMES, Declared, Meaning};
use super::{Checker, Phase};
use crate::eval::code::{Summary, Variable};
use crate::item::Task;
use crate::limits;
use crate::signature::{FunctionDoc, Signature};
use crate::source::{Source, Span};
use crate::suggest::did_you_mean;
use crate::syntax::ast::{Call, Expr, ExprKind, Name, Statement, StatementKind};
use crate::syntax::{self, File};

#[derive(Default)]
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
    /// Hosts and groups: where each is first named, and whether that declares it. The rest must come from an inventory.
    pub hosts: BTreeMap<String, (Span, bool)>,
    /// Those of `hosts` that no variable turned out to hide.
    pub hosts_read: BTreeSet<String>,
    /// In a template, the names that its `vars` must hold.
    pub template_names: BTreeSet<String>,
    /// Its place in the outline.
    pub(super) block: usize,
}

pub struct Function {
    pub span: Span,
    pub doc: FunctionDoc,
    /// What it reads, through the functions that it calls too.
    pub summary: Summary,
}

/// Removes `.` and `..`, so that one file has one path.
fn normalise(path: &str) -> String {
    let mut plain = PathBuf::new();
    for part in Path::new(path).components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir && plain.file_name().is_some() {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain.to_string_lossy().into_owned()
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
    fn file(&mut self, source: Source, chain: &mut Vec<String>) {
        let id = self.sources.add(source);
        let source = self.sources.file(id).clone();
        let File { statements, doubtful } = syntax::parse(id, &source.text, &mut self.problems);
        let mut module = Module { path: source.path.clone(), main: chain.len() == 1, doubtful, ..Module::default() };
        for statement in &statements {
            if let StatementKind::Use { path, standard, alias } = &statement.kind {
                let stem = Path::new(&path.text).file_stem().unwrap_or_default().to_string_lossy().replace('-', "_");
                let name = alias.as_ref().map_or(stem, |alias| alias.text.clone());
                if module.imports.insert(name.clone(), self.import(path, *standard, chain)).is_some() {
                    self.problems
                        .error(path.span, format!("a module is already named `{name}`"))
                        .hint("name this one with `as NAME`");
                }
            }
        }
        module.block = self.outline.add_block(None);
        self.modules.push(module);
        self.declared.first_own_task = self.declared.tasks.len();
        let first_function = self.functions.len();
        statements.iter().for_each(|statement| self.hoist(statement, &source));
        statements.iter().for_each(|statement| self.find_hosts(statement));
        self.block = self.module().block;
        self.outline_block(self.block, &statements);
        for statement in &statements {
            if let StatementKind::Task { name, body, .. } = &statement.kind {
                self.outline_block(self.outline.tasks[self.module().tasks[&name.text].0], body);
            }
        }
        self.check_functions(&statements, first_function);
        let items = self.items(&statements, Container::TOP);
        self.declared.items.extend(items);
    }

    fn import(&mut self, path: &Name, standard: bool, chain: &mut Vec<String>) -> Option<usize> {
        let full =
            if standard { path.text.clone() } else { normalise(&self.sources.resolve_path(path.span, &path.text)) };
        if let Some(at) = chain.iter().position(|open| *open == full) {
            let message = format!("modules use each other in a circle: {} -> {full}", chain[at..].join(" -> "));
            self.problems.error(path.span, message).hint("move what they share into a third module");
            return None;
        }
        let known = self.modules.iter().position(|module| module.path == full);
        let index = known.or_else(|| {
            let text = self.read_module(path, standard.then(|| &path.text["std/".len()..]), &full, chain.len())?;
            chain.push(full.clone());
            self.file(Source::new(&full, &text, standard), chain);
            chain.pop();
            Some(self.modules.len() - 1)
        })?;
        let file = self.sources.find(&full)?;
        self.refer(path.span, Some(Span::new(file, 0..0)), |checker| {
            (full, checker.sources.file(file).opening_comment())
        });
        Some(index)
    }

    fn read_module(&mut self, path: &Name, standard: Option<&str>, full: &str, open: usize) -> Option<String> {
        if self.modules.len() + open > limits::MODULES {
            self.problems.error(path.span, format!("a recipe can't use more than {} modules", limits::MODULES));
            return None;
        }
        let built_in = self.language.modules().find(|(name, _)| Some(*name) == standard).map(|(_, text)| text);
        let error = match self.files.read(full, built_in) {
            Ok(text) => return Some(text),
            Err(error) => error,
        };
        match standard.filter(|_| built_in.is_none()) {
            Some(name) => {
                let all = format!("the modules are {}", self.language.module_names().collect::<Vec<_>>().join(", "));
                let problem = self.problems.error(path.span, format!("there is no module {full}"));
                problem.hint(all).suggest(did_you_mean(name, self.language.module_names()))
            }
            None => self
                .problems
                .error(path.span, format!("can't read {full}: {error}"))
                .hint("the path starts from this file's folder"),
        };
        None
    }

    /// Declares a top-level name, so that it can be used above its definition.
    fn hoist(&mut self, statement: &Statement, source: &Source) {
        let doc = || source.doc_above(statement.span.start as usize);
        let (name, first) = match &statement.kind {
            StatementKind::Param { parameter, .. } => {
                (&parameter.name, self.hoist_global(&parameter.name, parameter.kind.text == "secret"))
            }
            StatementKind::Let { name, .. } => (name, self.hoist_global(name, false)),
            StatementKind::Function { name, parameters, .. } => {
                let params = parameters.iter().map(|parameter| parameter.text.clone()).collect();
                let (doc, index) = (FunctionDoc { name: name.text.clone(), params, doc: doc() }, self.functions.len());
                self.functions.push(Function { span: name.span, doc, summary: Summary::default() });
                (
                    name,
                    self.module_mut()
                        .functions
                        .insert(name.text.clone(), index)
                        .map(|first| self.functions[first].span),
                )
            }
            StatementKind::Task { name, parameters, .. } => {
                let params = parameters.iter().map(|parameter| self.parameter(parameter, true)).collect();
                let (signature, index) =
                    (Signature { params, ..Signature::new(&name.text, &doc()) }, self.declared.tasks.len());
                self.declared.tasks.push(Task { signature, parameters: Vec::new(), body: Vec::new() });
                let block = self.outline.add_block(None);
                self.outline.tasks.push(block);
                (name, self.module_mut().tasks.insert(name.text.clone(), (index, name.span)).map(|(_, span)| span))
            }
            _ => return,
        };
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
    fn find_hosts(&mut self, statement: &Statement) {
        if !self.module().main {
            return;
        }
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
                    self.declared.joined_groups.extend(groups.iter().filter_map(Expr::as_text).map(String::from));
                }
            }
            StatementKind::Step { section, .. } | StatementKind::Stage(section) | StatementKind::Watch(section) => {
                section.on.iter().for_each(|on| self.expect_hosts(on));
            }
            StatementKind::Call(call) => call.on.iter().for_each(|on| self.expect_hosts(on)),
            StatementKind::Line(line) if line.verb.text == "via" => {
                line.arguments.iter().for_each(|via| self.expect_hosts(&via.value))
            }
            _ => {}
        }
        statement.children().for_each(|child| self.find_hosts(child));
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

    /// Checks a file's functions, and then gives each the summaries of those that it calls.
    fn check_functions(&mut self, statements: &[Statement], first: usize) {
        let mut graph = DiGraph::<(), ()>::new();
        (first..self.functions.len()).for_each(|_| _ = graph.add_node(()));
        self.phase = Phase::Function;
        let mut index = first;
        for statement in statements {
            let StatementKind::Function { parameters, body, .. } = &statement.kind else { continue };
            let (parameters, body) =
                self.scoped(|checker| (checker.declare_parameters(parameters), checker.print(body)));
            self.printer.function(&format!("f{index}"), &parameters, &body);
            self.functions[index].summary = std::mem::take(&mut self.summary);
            for callee in self.calls.drain(..).filter(|&callee| callee >= first) {
                graph.add_edge(NodeIndex::new(index - first), NodeIndex::new(callee - first), ());
            }
            index += 1;
        }
        self.env_names.clear();
        // Components come callees first.
        for component in petgraph::algo::kosaraju_scc(&graph) {
            let mut summary = Summary::default();
            for reached in component.iter().flat_map(|&member| graph.neighbors(member).chain([member])) {
                summary.include(&self.functions[first + reached.index()].summary);
            }
            component.iter().for_each(|member| self.functions[first + member.index()].summary = summary.clone());
        }
        self.declared.own_functions = self.functions[first..].iter().map(|function| function.doc.clone()).collect();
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
