//! Tests and fixtures.

use std::mem::replace;
use std::sync::Arc;

use super::items::Container;
use super::names::{Declared, Meaning};
use super::{Checker, Phase};
use crate::eval::code::{Expr, Summary, Variable};
use crate::item::Item;
use crate::signature::{Signature, Type};
use crate::source::Span;
use crate::suggest::did_you_mean;
use crate::syntax::ast::{self, Name, Routine, Statement, StatementKind};
use crate::testing::vocabulary::{OF_ANSWER, OF_GIVEN, OF_TEST};
use crate::testing::{Line, LineKind, Lines, Test, Verb, given_verbs, test_verbs};

/// Which lines a block holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Test,
    Given,
}

/// What kind of test is being checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    /// It names a recipe, whose hosts are known only when the test runs.
    Recipe,
    Inline,
}

/// Whether a statement belongs to the recipe that a test holds, and not to what is done with it.
fn is_item(statement: &Statement) -> bool {
    use StatementKind::{Call, Defaults, Host, Parallel, Stage, Step};
    matches!(statement.kind, Host { .. } | Call(_) | Step { .. } | Stage(_) | Parallel(_) | Defaults(_))
        || statement.nested().any(is_item)
}

fn has_verb(statement: &Statement, verbs: &[&str]) -> bool {
    matches!(&statement.kind, StatementKind::Line(line) if verbs.contains(&line.verb.text.as_str()))
        || statement.nested().any(|nested| has_verb(nested, verbs))
}

fn is_assigned(name: &str, statement: &Statement) -> bool {
    matches!(&statement.kind, StatementKind::Assign(ast::Expr { kind: ast::ExprKind::Assign { target, .. }, .. }) if target.root().as_name() == Some(name))
        || statement.children().any(|child| is_assigned(name, child))
}

impl Checker<'_> {
    pub(super) fn test(&mut self, name: &ast::Expr, body: &[Statement], span: Span) {
        let is_broken = body.iter().any(|statement| matches!(statement.kind, StatementKind::Broken));
        if !is_broken && !body.iter().any(|statement| has_verb(statement, &["expect", "fail_each"])) {
            self.problems.error(name.span, "this test expects nothing").hint("add an `expect` line, or `fail_each`");
        }
        let Some(text) = name.as_text() else {
            self.problems.error(name.span, "a test's name can't be computed").hint("put a `for` inside the test");
            return;
        };
        if let Some(first) = self.declared.tests.iter().find(|test| test.name == text && test.span.file == span.file) {
            self.problems.error(name.span, "another test has this name").related("the first is at", first.span);
        }
        let names_recipe = body.iter().any(|statement| has_verb(statement, &["recipe"]));
        if let Some(item) = body.iter().find(|statement| names_recipe && is_item(statement)) {
            self.misplaced::<()>(item, "can't be in a test that names a recipe", "remove it, or the `recipe` line");
        }
        let block = self.outline.add_block(None);
        self.outline_block(block, body);
        let outer = (replace(&mut self.block, block), self.defaults.clone());
        // The `let`s that the recipe inside can read must be known before it is planned.
        let is_opening =
            |statement: &&Statement| is_item(statement) || matches!(statement.kind, StatementKind::Let { .. });
        let opening = body.iter().take_while(is_opening).enumerate().filter(|(_, statement)| is_item(statement));
        let (opening, rest) = body.split_at(opening.last().map_or(0, |(last, _)| last + 1));
        let (items, lines) = self.scoped(|checker| {
            let (mut items, mut lines) = (Vec::new(), Vec::new());
            for (index, statement) in body.iter().enumerate() {
                match &statement.kind {
                    StatementKind::Let { name, value }
                        if index < opening.len() && !rest.iter().any(|later| is_assigned(&name.text, later)) =>
                    {
                        items.push(checker.test_constant(name, value));
                    }
                    _ if is_item(statement) => items.extend(checker.item(statement, Container::TASK)),
                    _ => {
                        checker.subject = Some(if names_recipe { Subject::Recipe } else { Subject::Inline });
                        checker.supply(&OF_TEST, span);
                        lines.extend(checker.test_line(statement, Place::Test));
                        checker.subject = None;
                    }
                }
            }
            (items, lines.into())
        });
        (self.block, self.defaults) = outer;
        let reads_exit = self.sources.text(span).contains("outcome.exit");
        if self.module().main {
            self.declared.tests.push(Test { name: text.into(), span, lines, reads_exit, items });
        }
    }

    fn test_constant(&mut self, name: &Name, value: &ast::Expr) -> Item {
        let (value, secret) = self.named_value(name, value, Phase::Planning);
        let variable = Variable::Global(self.declared.globals);
        self.declared.globals += 1;
        self.visible.push(Declared { secret, ..Declared::new(name, Meaning::Planned(variable)) });
        Item::Let { variable, value }
    }

    /// Declares the names whose values the test runner supplies. One that the file has declared keeps its meaning.
    fn supply(&mut self, names: &[&str], span: Span) {
        for &text in names {
            if self.variable(text).is_none() {
                let name = Name { text: text.into(), span: Span { end: span.start, ..span } };
                self.visible.push(Declared::new(&name, Meaning::Local(text.into(), Summary::default())));
            }
        }
    }

    fn declare_local(&mut self, name: &Name) -> String {
        let unique = format!("{}#{}", name.text, name.span.start);
        self.visible.push(Declared::new(name, Meaning::Local(unique.clone(), Summary::default())));
        unique
    }

    pub(super) fn fixture(&mut self, Routine { name, parameters, body }: &Routine) {
        let (number, span) = self.module().fixtures[&name.text];
        if span != name.span {
            return;
        }
        self.refuse_repeats(parameters.iter().map(|parameter| &parameter.name), "parameter");
        self.scoped(|checker| {
            for (parameter, field) in parameters.iter().zip(checker.declared.fixtures[number].fields.clone()) {
                let default = checker.parameter_default(parameter, &field, Phase::Step);
                let local = checker.declare_local(&parameter.name);
                checker.declared.fixtures[number].parameters.push((local, default));
            }
            checker.declared.fixtures[number].lines = checker.given_lines(body, span);
        });
    }

    fn given_lines(&mut self, statements: &[Statement], span: Span) -> Lines {
        self.scoped(|checker| {
            checker.supply(&OF_GIVEN, span);
            checker.test_lines(statements, Place::Given)
        })
    }

    fn test_lines(&mut self, statements: &[Statement], place: Place) -> Lines {
        self.scoped(|checker| statements.iter().filter_map(|statement| checker.test_line(statement, place)).collect())
    }

    fn test_line(&mut self, statement: &Statement, place: Place) -> Option<Line> {
        let kind = match (&statement.kind, place) {
            (StatementKind::Broken, _) => return None,
            (StatementKind::Let { name, value }, _) => {
                let (value, _) = self.named_value(name, value, Phase::Step);
                LineKind::Let { name: self.declare_local(name), value }
            }
            (StatementKind::Assign(assignment), _) => {
                let (name, value) = self.assignment(assignment)?;
                if !(name.contains('#') || (place == Place::Given && OF_GIVEN[..2].contains(&name.as_str()))) {
                    return self.misplaced(
                        statement,
                        "can't be changed here",
                        "a `given` changes `state` and `shared`, and has lines such as `service`",
                    );
                }
                LineKind::Let { name, value }
            }
            (StatementKind::If { condition, then, otherwise }, _) => LineKind::If {
                condition: self.condition(condition, Phase::Step, false),
                then: self.test_lines(then, place),
                otherwise: self.test_lines(otherwise, place),
            },
            (StatementKind::For { name, list, body }, _) => self.scoped(|checker| LineKind::For {
                list: checker.loop_list(name, list, Phase::Step),
                name: checker.declare_local(name),
                lines: checker.test_lines(body, place),
            }),
            (StatementKind::Given { hosts, body }, _) => LineKind::Given {
                hosts: hosts.as_ref().map(|hosts| self.typed(hosts, Phase::Step, "given", Type::Hosts)),
                lines: self.given_lines(body, statement.span),
            },
            (StatementKind::Invoke { module, line }, Place::Given) => self.use_fixture(Some(module), line)?,
            (StatementKind::Line(line), Place::Given) if self.module().fixtures.contains_key(&line.verb.text) => {
                self.use_fixture(None, line)?
            }
            (StatementKind::Line(line), _) => self.verb(line, &[], place)?,
            (StatementKind::Answer { line, body }, _) => self.verb(line, body, place)?,
            (StatementKind::Invoke { .. }, Place::Test) => {
                return self.misplaced(
                    statement,
                    "can't be used here",
                    "a fixture goes in `given { ... }`, and an action in a step",
                );
            }
            _ => return self.misplaced(statement, "can't be used here", "`kflow doc tests` lists the lines of a test"),
        };
        Some(Line { span: statement.span, kind })
    }

    fn verb(&mut self, line: &ast::Line, block: &[Statement], place: Place) -> Option<LineKind> {
        let (name, span) = (line.verb.text.as_str(), line.verb.span);
        let (own, others, what, remedy) = match place {
            Place::Test => (test_verbs(), given_verbs(), "test", "put it in `given HOSTS { ... }`"),
            Place::Given => (given_verbs(), test_verbs(), "`given`", "close the `given` above it"),
        };
        let Some(signature) = own.iter().find(|signature| signature.name == name) else {
            let is_other = others.iter().any(|other| other.name == name) || self.module().fixtures.contains_key(name);
            let known = own.iter().map(|signature| &signature.name).chain(self.module().fixtures.keys());
            let hint = is_other.then(|| remedy.into()).or_else(|| did_you_mean(name, known));
            self.problems
                .error(span, format!("a {what} has no line `{name}`"))
                .hint("`kflow doc tests` lists them")
                .suggest(hint);
            return None;
        };
        self.refer(span, None, |_| (signature.usage(), signature.doc.clone()));
        self.scoped(|checker| {
            let mut given = checker.arguments(signature, &line.arguments, span, |checker, param, value| {
                match param.name.as_str() {
                    "condition" => checker.condition(value, Phase::Step, true),
                    "pattern" => checker.expression(value, Phase::Step, None),
                    _ => checker.scoped(|checker| {
                        checker.supply(if name == "answer" && param.name != "times" { &OF_ANSWER } else { &[] }, span);
                        checker.option(value, Phase::Step, param)
                    }),
                }
            });
            for choices in [&["stdout", "json", "from"][..], &["content", "source"], &["inventory", "groups"]] {
                if let [first, second, ..] =
                    given.0.iter().filter(|(name, _)| choices.contains(&name.as_str())).collect::<Vec<_>>()[..]
                {
                    checker.problems.error(second.1.span, format!("give `{}:` or `{}:`, not both", first.0, second.0));
                }
            }
            checker.supply(&OF_ANSWER, span);
            let (arguments, block) = (std::mem::take(&mut given.0), checker.test_lines(block, Place::Given));
            Some(LineKind::Verb(Arc::new(Verb { name: name.into(), arguments, block })))
        })
    }

    fn use_fixture(&mut self, alias: Option<&Name>, line: &ast::Line) -> Option<LineKind> {
        let (number, definition) = self.find_routine(alias, &line.verb, "fixture", |module| &module.fixtures)?;
        let fixture = &self.declared.fixtures[number];
        let (signature, fields) =
            (Signature::of_routine(&line.verb.text, &fixture.doc, &fixture.fields), fixture.fields.clone());
        let arguments: Vec<Option<Expr>> = self.routine_arguments(&signature, &fields, line, definition);
        Some(LineKind::Fixture { number, arguments })
    }
}
