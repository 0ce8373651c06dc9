//! The statements outside steps.

use std::mem::replace;

use super::arguments::Given;
use super::names::Meaning;
use super::{Checker, Phase};
use crate::body::WatchCheck;
use crate::eval::code::{Expr, Traits, Variable};
use crate::item::{GroupDoc, Header, Item, ParamSource};
use crate::shape::{Field, Shape};
use crate::signature::{Signature, Type};
use crate::source::Span;
use crate::suggest::did_you_mean;
use crate::syntax::FORMS;
use crate::syntax::ast::{self, Argument, Label, Line, Name, Statement, StatementKind};
use crate::value::Value;
use crate::vocabulary::{self, WATCH_CHECK};

/// What a statement stands in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Container {
    owner: Owner,
    /// There is a `for`, `if` or `parallel` in between.
    nested: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    File,
    Task,
    Stage,
}

impl Container {
    pub const TOP: Container = Container { owner: Owner::File, nested: false };
    pub const TASK: Container = Container { owner: Owner::Task, nested: false };
}

pub fn signature(verb: &str) -> &'static Signature {
    vocabulary::statement(verb).expect("the vocabulary has this statement")
}

impl Checker<'_> {
    pub(super) fn items(&mut self, statements: &[Statement], container: Container) -> Vec<Item> {
        self.refuse_ambiguous_commas(statements);
        let outer = self.defaults.clone();
        let items = self
            .scoped(|checker| statements.iter().filter_map(|statement| checker.item(statement, container)).collect());
        self.defaults = outer;
        items
    }

    /// The statement's first word.
    pub(super) fn keyword(&self, statement: &Statement) -> Name {
        let text: String =
            self.sources.text(statement.span).chars().take_while(|&c| c.is_ascii_alphanumeric() || c == '_').collect();
        Name { span: Span { end: statement.span.start + text.len() as u32, ..statement.span }, text }
    }

    /// Reports a statement that is in the wrong place.
    pub(super) fn misplaced<T>(&mut self, statement: &Statement, why: &str, hint: &str) -> Option<T> {
        let keyword = self.keyword(statement);
        self.problems.error(keyword.span, format!("`{}` {why}", keyword.text)).hint(hint);
        None
    }

    pub(super) fn item(&mut self, statement: &Statement, container: Container) -> Option<Item> {
        let (span, top) = (statement.span, container == Container::TOP);
        let nested = Container { nested: true, ..container };
        let recipe_only = container.owner == Owner::File && !self.module().main;
        Some(match &statement.kind {
            StatementKind::Broken => return None,
            _ if statement.internal && !top => {
                return self.misplaced(
                    statement,
                    "must be at the top level of the file",
                    "only there can other files see a name",
                );
            }
            StatementKind::Record { name, fields } if top => {
                self.check_field_defaults(name, fields);
                return None;
            }
            StatementKind::Test { name, body } if top => {
                self.test(name, body, span);
                return None;
            }
            StatementKind::Fixture(fixture) if top => {
                self.fixture(fixture);
                return None;
            }
            StatementKind::Given { .. } | StatementKind::Answer { .. } => {
                return self.misplaced(
                    statement,
                    "must be in a test or a fixture",
                    "put it in `test \"NAME\" { ... }`",
                );
            }
            StatementKind::Defaults(lines) => {
                self.take_defaults(lines);
                return None;
            }
            StatementKind::Host { label, options } => self.host(label, options),
            StatementKind::Use { .. } | StatementKind::Function { .. } | StatementKind::Action(_) if top => {
                return None;
            }
            StatementKind::Task { name, parameters, body } if top => {
                self.task(name, parameters, body);
                return None;
            }
            StatementKind::Let { name, value } => self.constant(name, value, top),
            StatementKind::Line(line) => return self.item_line(statement, line, container),
            _ if recipe_only && !matches!(statement.kind, StatementKind::For { .. } | StatementKind::If { .. }) => {
                return self.misplaced(
                    statement,
                    "can't stand at the top of a module",
                    "a module holds `use`, `let`, `fn`, `record`, `action`, `task` and `host`",
                );
            }
            StatementKind::Param { parameter, options } if top => self.param(parameter, options, span),
            StatementKind::Group { label, options } if top => {
                self.group(label, options);
                return None;
            }
            StatementKind::Step { section, fingerprint } => Item::Step {
                header: self.header(&section.label, section.on.as_ref(), span),
                body: {
                    let body = self.step(&section.body, section.label.value.span, fingerprint);
                    self.defaults.fill(body).into()
                },
            },
            StatementKind::Stage(section) => {
                let header = self.header(&section.label, section.on.as_ref(), span);
                let outer = replace(&mut self.block, self.outline.stages[&span]);
                let body = self.items(&section.body, Container { owner: Owner::Stage, nested: false });
                self.block = outer;
                Item::Stage { header, body }
            }
            StatementKind::Watch(_) if container.owner == Owner::File => {
                return self.misplaced(statement, "must be in a stage", "it is sampled for as long as its stage runs");
            }
            StatementKind::Watch(section) => Item::Watch {
                header: self.header(&section.label, section.on.as_ref(), span),
                checks: self.watch(section),
            },
            StatementKind::Call(call) => return self.task_call(call, span),
            StatementKind::Parallel(body) => Item::Parallel(self.items(body, nested)),
            StatementKind::For { name, list, body } => self.scoped(|checker| Item::For {
                list: checker.loop_list(name, list, Phase::Planning),
                variable: checker.declare_bound(name, false, true),
                body: checker.items(body, nested),
            }),
            StatementKind::If { condition, then, otherwise } => Item::If {
                condition: self.condition(condition, Phase::Planning, false),
                then: self.items(then, nested),
                otherwise: self.items(otherwise, nested),
            },
            StatementKind::Assign(_) => {
                return self.misplaced(
                    statement,
                    "can't be changed outside a step",
                    "compute it in one `let`, or in a `fn`",
                );
            }
            StatementKind::LetRun { .. } => {
                return self.misplaced(statement, "with `run` must be in a step", "put it in `step NAME { ... }`");
            }
            StatementKind::Output { .. } | StatementKind::Rollback(_) | StatementKind::Invoke { .. } => {
                return self.misplaced(statement, "must be in a step", "put it in `step NAME { ... }`");
            }
            _ => return self.misplaced(statement, "must be at the top level of the file", "move it out of this block"),
        })
    }

    fn item_line(&mut self, statement: &Statement, line: &Line, container: Container) -> Option<Item> {
        let verb = line.verb.text.as_str();
        match verb {
            "require" => {
                let mut given = self.line_arguments(signature(verb), line, Phase::Planning);
                Some(Item::Require { condition: given.take("condition")?, message: given.take("else") })
            }
            "recipe" | "claim" if container != Container::TOP || !self.module().main => {
                self.misplaced(statement, "must be at the top level of a recipe", "move it there")
            }
            "recipe" | "claim" => {
                let mut given = self.line_arguments(signature(verb), line, Phase::Planning);
                let name = self.literal(&mut given, "name")?.to_string();
                self.declared.overlaps |= self.literal(&mut given, "exclusive") == Some(Value::Bool(false));
                if name.trim().is_empty() || name.contains(char::is_control) {
                    self.misplaced::<()>(
                        statement,
                        "needs a name",
                        "a name is not empty, and has no control characters",
                    );
                } else if verb == "claim" {
                    self.declared.claims.push(name);
                } else if self.declared.name.replace(name).is_some() {
                    self.misplaced::<()>(statement, "is given twice", "keep one");
                }
                None
            }
            "rolling" | "atomic" | "may_lose" | "after" if container.owner != Owner::Stage => {
                let why = if verb == "after" { "must be in a step or a stage" } else { "must be in a stage" };
                self.misplaced(statement, why, "put it in `stage NAME on HOSTS { ... }`")
            }
            "after" => Some(Item::After(self.after(line))),
            "atomic" => {
                self.line_arguments(signature(verb), line, Phase::Planning);
                Some(Item::Atomic)
            }
            "may_lose" => self.line_arguments(signature(verb), line, Phase::Planning).take("hosts").map(Item::MayLose),
            "rolling" => {
                self.refer(line.verb.span, None, |_| (signature(verb).usage(), signature(verb).doc.clone()));
                let mut given =
                    self.arguments(signature(verb), &line.arguments, line.verb.span, |checker, param, value| {
                        checker.expression(
                            value,
                            if param.name == "by" { Phase::OnHost } else { Phase::Planning },
                            Some(param),
                        )
                    });
                Some(Item::Rolling { size: given.take("size")?, by: given.take("by") })
            }
            _ if verb == "rollback"
                || self.module().actions.contains_key(verb)
                || vocabulary::statement(verb).or(self.language.signature(verb)).is_some() =>
            {
                self.misplaced(statement, "must be in a step", "put it in `step NAME { ... }`")
            }
            _ => self.unknown_verb(&line.verb),
        }
    }

    pub(super) fn unknown_verb<T>(&mut self, verb: &Name) -> Option<T> {
        let signatures =
            self.language.actions().chain(vocabulary::statements()).map(|signature| signature.name.as_str());
        let nearest = did_you_mean(
            &verb.text,
            signatures
                .chain(FORMS.map(|(keyword, _)| keyword))
                .chain(["rollback"])
                .chain(self.module().actions.keys().map(String::as_str)),
        );
        let hint = if self.module().tasks.contains_key(&verb.text) {
            format!("it is a task; write `call {}(...)` outside a step", verb.text)
        } else {
            nearest.unwrap_or_else(|| "`kflow doc` lists the actions; a shell command is written as run `...`".into())
        };
        self.problems.error(verb.span, format!("there is no statement or action `{}`", verb.text)).hint(hint);
        None
    }

    /// Checks a `let`'s value, and says whether it holds a secret. What a command printed is taken not to.
    pub(super) fn let_value(&mut self, value: &ast::Expr, phase: Phase) -> (Expr, bool) {
        let before = self.secret_reads;
        let value = self.expression(value, phase, None);
        let traits = value.summary().traits;
        (value, self.secret_reads > before && (traits.contains(Traits::SECRETS) || !traits.contains(Traits::PROBES)))
    }

    /// The same, and gives the name its value's type.
    pub(super) fn named_value(&mut self, name: &Name, value: &ast::Expr, phase: Phase) -> (Expr, bool) {
        let checked = self.let_value(value, phase);
        self.note_named(name, value);
        checked
    }

    /// Checks the list of `for NAME in LIST`, and gives the name its items' type.
    pub(super) fn loop_list(&mut self, name: &Name, list: &ast::Expr, phase: Phase) -> Expr {
        let checked = self.typed(list, phase, "for", Type::List);
        self.note_item(name, list);
        checked
    }

    fn global(&self, name: &Name) -> Variable {
        let Meaning::Planned(variable) = self.module().globals[&name.text].meaning else {
            unreachable!("globals are planned")
        };
        variable
    }

    fn constant(&mut self, name: &Name, value: &ast::Expr, top: bool) -> Item {
        let (value, secret) = self.named_value(name, value, if top { Phase::Planning } else { Phase::OnHost });
        if !top {
            return Item::Let { variable: self.declare_bound(name, secret, false), value };
        }
        self.module_mut().globals.entry(name.text.clone()).and_modify(|global| global.secret = secret);
        Item::Let { variable: self.global(name), value }
    }

    /// An option that tools read without planning, so that it must be written out.
    fn literal(&mut self, given: &mut Given, name: &str) -> Option<Value> {
        let expr = given.take(name)?;
        if expr.constant().is_none() {
            self.problems.error(expr.span, format!("`{name}:` can't be computed")).hint("write the value out");
        }
        expr.constant().cloned()
    }

    fn param(&mut self, parameter: &ast::Parameter, options: &[Argument], span: Span) -> Item {
        let unlimited = self.parameter(parameter, true);
        let mut param = unlimited.param.clone();
        let mut given =
            self.arguments(signature("param"), options, span, |checker, option, value| match option.name.as_str() {
                "example" => checker.shaped(value, Phase::Planning, &unlimited),
                _ => checker.expression(value, Phase::Planning, Some(option)),
            });
        let above = self.sources.file(span.file).doc_above(span.start as usize);
        param.doc = self.literal(&mut given, "doc").map_or(above, |doc| doc.to_string());
        param.one_of =
            self.literal(&mut given, "one_of").and_then(|list| list.as_list().map(Vec::from)).unwrap_or_default();
        if let Some(why) = param.one_of.iter().find_map(|choice| unlimited.param.coerce(choice.clone()).err()) {
            self.problems.error(parameter.name.span, format!("in `one_of:`, {why}"));
        }
        let example = given.take("example");
        param.example = example.as_ref().map(|example| self.sources.text(example.span).into());
        let unless = self.literal(&mut given, "unless").map(|other| other.to_string());
        if let Some(other) = &unless {
            param.required = true;
            let span = parameter.name.span;
            if !matches!(unlimited.shape, Shape::Optional(_)) || parameter.default.is_some() {
                self.problems.error(span, "`unless:` needs an optional type and no default").hint("write `TYPE?`");
            } else if !self.declared.params.iter().any(|earlier| earlier.name == *other) {
                self.problems.error(span, format!("no parameter `{other}` is declared above this one"));
            }
        }
        let field = Field { param: param.clone(), ..unlimited };
        let default = parameter.default.as_ref().map(|default| self.shaped(default, Phase::Planning, &field));
        let variable = self.global(&parameter.name);
        self.declared.params.push(param);
        self.declared.param_sources.push(ParamSource { variable, default, example, unless, field });
        Item::Param(self.declared.params.len() - 1)
    }

    fn group(&mut self, label: &Label, options: &[Argument]) {
        let span = label.value.span;
        let mut given = self.arguments(signature("group"), options, span, |checker, param, value| {
            checker.expression(value, Phase::Planning, Some(param))
        });
        given.0.push(("name".into(), self.label(label, true)));
        let [name, doc] = ["name", "doc"]
            .map(|option| self.literal(&mut given, option).map_or(String::new(), |text| text.to_string()));
        let example = self.literal(&mut given, "example").and_then(|example| Type::Strings.coerce(example).ok());
        let example = example.iter().filter_map(Value::as_list).flatten().map(Value::to_string).collect();
        self.declared.groups.push(GroupDoc { name, doc, example });
    }

    fn host(&mut self, label: &Label, options: &[Argument]) -> Item {
        let given = self.arguments(signature("host"), options, label.value.span, |checker, param, value| {
            let planned = ["groups", "vars", "local"].contains(&param.name.as_str());
            checker.option(value, if planned { Phase::Planning } else { Phase::Connection }, param)
        });
        Item::Host { name: self.label(label, true), options: given.0 }
    }

    fn label(&mut self, label: &Label, of_host: bool) -> Expr {
        let (text, span) = (label.value.as_text().unwrap_or_default(), label.value.span);
        if label.bare && self.variable(text).is_some_and(|variable| of_host || variable.loop_variable) {
            let hint = format!("for the variable's value, write \"{{{{ {text} }}}}\"; otherwise choose another name");
            self.problems.error(span, format!("`{text}` is also a variable")).hint(hint);
        } else if !label.bare && !of_host && text.contains('.') {
            self.problems.error(span, "this name can't have a `.`").hint("dots separate stages, calls and steps");
        }
        self.typed(&label.value, Phase::Planning, "name", Type::String)
    }

    pub(super) fn header(&mut self, label: &Label, on: Option<&ast::Expr>, span: Span) -> Header {
        Header {
            name: self.label(label, false),
            on: on.map(|on| self.typed(on, Phase::Planning, "on", Type::Hosts)),
            span,
        }
    }

    fn watch(&mut self, section: &ast::Section) -> Vec<WatchCheck> {
        if section.body.is_empty() {
            self.problems.error(section.label.value.span, "this watch has nothing to check").hint("add a `check` line");
        }
        let mut check = |statement: &Statement| match &statement.kind {
            StatementKind::Line(line) if line.verb.text == "check" => {
                let mut given = self.line_arguments(&WATCH_CHECK, line, Phase::OnHost);
                let (every, tolerate, message) = (given.take("every"), given.take("tolerate"), given.take("else"));
                Some(WatchCheck { condition: given.take("condition")?, every, tolerate, message, span: statement.span })
            }
            StatementKind::Broken => None,
            _ => self.misplaced(statement, "can't be in a watch", "a watch holds only `check` lines"),
        };
        section.body.iter().filter_map(&mut check).collect()
    }
}
