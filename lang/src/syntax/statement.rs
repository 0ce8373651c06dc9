//! Builds statements.

use pest::Parser;
use sha2::{Digest, Sha256};

use super::ast::{Argument, Call, Expr, ExprKind, Label, Line, Name, Parameter, Section, Statement, StatementKind};
use super::{Builder, Grammar, Pair, Parts, Rule, first_child, text};
use crate::source::Span;

impl Builder<'_> {
    /// The statements of a file or block.
    pub(super) fn statements(&mut self, pair: Pair) -> Vec<Statement> {
        let whole = self.span(&pair);
        let mut statements = Vec::new();
        for part in pair.into_inner() {
            match part.as_rule() {
                Rule::statement => statements.extend(self.statement(first_child(part))),
                Rule::broken => statements.push(self.broken(&part)),
                // After a statement that did not parse, the braces can't be trusted to pair up.
                Rule::unclosed if self.doubtful.is_empty() => {
                    let brace = Span { end: whole.start + 1, ..whole };
                    self.problems
                        .error(brace, "this `{` is never closed")
                        .hint("a `}` is missing, here or in a block inside");
                }
                Rule::stray_brace if self.doubtful.is_empty() => {
                    self.problems
                        .error(self.span(&part), "this `}` closes nothing")
                        .hint("remove it, or add the `{` that is missing above");
                }
                _ => {}
            }
        }
        statements
    }

    fn broken(&mut self, pair: &Pair) -> Statement {
        let span = self.span(pair);
        if !self.problems.is_full() {
            match Grammar::parse(Rule::statement, &self.text[span.start as usize..]) {
                Err(error) => self.explain(span.range(), &error),
                Ok(_) => self.nests_too_deeply(span),
            }
        }
        let words = pair.as_str().split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        self.doubtful.extend(words.map(String::from));
        Statement { span, kind: StatementKind::Broken }
    }

    fn statement(&mut self, pair: Pair) -> Option<Statement> {
        let span = self.span(&pair);
        self.deeper(1, span, |builder| Statement { span, kind: builder.statement_kind(pair) })
    }

    fn statement_kind(&mut self, pair: Pair) -> StatementKind {
        let mut parts = Parts::of(pair.clone());
        match pair.as_rule() {
            Rule::use_module => self.use_module(parts),
            Rule::param => StatementKind::Param {
                parameter: self.parameter(parts.one(Rule::parameter)),
                options: self.arguments(&mut parts),
            },
            Rule::let_run => StatementKind::LetRun {
                name: self.name(&parts.one(Rule::name)),
                line: self.line(parts.one(Rule::line)),
            },
            Rule::let_value => {
                StatementKind::Let { name: self.name(&parts.one(Rule::name)), value: self.expr(parts.one(Rule::expr)) }
            }
            Rule::assignment => StatementKind::Assign(self.expr(pair)),
            Rule::output => StatementKind::Output {
                name: self.name(&parts.one(Rule::key)),
                value: self.expr(parts.one(Rule::expr)),
            },
            Rule::declaration => {
                let (label, options) = (self.label(parts.one(Rule::label)), self.arguments(&mut parts));
                match parts.take(Rule::kw_host) {
                    Some(_) => StatementKind::Host { label, options },
                    None => StatementKind::Group { label, options },
                }
            }
            Rule::function => StatementKind::Function {
                name: self.name(&parts.one(Rule::name)),
                parameters: self.names(&mut parts),
                body: self.expr(parts.one(Rule::script)),
            },
            Rule::task => StatementKind::Task {
                name: self.name(&parts.one(Rule::key)),
                parameters: parts.all(Rule::parameter).into_iter().map(|parameter| self.parameter(parameter)).collect(),
                body: self.block(&mut parts),
            },
            Rule::call_task => StatementKind::Call(self.call(parts)),
            Rule::section => self.section(parts),
            Rule::parallel => StatementKind::Parallel(self.block(&mut parts)),
            Rule::rollback => StatementKind::Rollback(self.block(&mut parts)),
            Rule::for_statement => StatementKind::For {
                name: self.name(&parts.one(Rule::name)),
                list: self.expr(parts.one(Rule::expr)),
                body: self.block(&mut parts),
            },
            Rule::if_statement => StatementKind::If {
                condition: self.expr(parts.one(Rule::expr)),
                then: self.block(&mut parts),
                otherwise: match parts.take(Rule::if_statement) {
                    Some(next) => self.statement(next).into_iter().collect(),
                    None => self.block(&mut parts),
                },
            },
            _ => StatementKind::Line(self.line(pair)),
        }
    }

    fn block(&mut self, parts: &mut Parts) -> Vec<Statement> {
        parts.take(Rule::block).map(|block| self.statements(block)).unwrap_or_default()
    }

    fn use_module(&mut self, mut parts: Parts) -> StatementKind {
        let alias = self.names(&mut parts).pop();
        if let Some(path) = parts.take(Rule::std_module) {
            return StatementKind::Use { path: self.name(&path), standard: true, alias };
        }
        let path = self.expr(parts.0.remove(1));
        let Some(text) = path.as_text() else {
            self.problems
                .error(path.span, "a module's path can't have `{{ }}`")
                .hint("modules are read before any value is known");
            return StatementKind::Broken;
        };
        StatementKind::Use { path: Name { text: text.into(), span: path.span }, standard: false, alias }
    }

    fn parameter(&mut self, pair: Pair) -> Parameter {
        let mut parts = Parts::of(pair);
        Parameter {
            name: self.name(&parts.one(Rule::name)),
            kind: self.name(&parts.one(Rule::type_name)),
            default: parts.take(Rule::expr).map(|default| self.expr(default)),
        }
    }

    fn line(&mut self, pair: Pair) -> Line {
        let mut parts = Parts::of(pair);
        Line { verb: self.name(&parts.one(Rule::verb)), arguments: self.arguments(&mut parts) }
    }

    fn arguments(&mut self, parts: &mut Parts) -> Vec<Argument> {
        let build = |mut argument: Parts| Argument {
            name: argument.take(Rule::key).map(|key| self.name(&key)),
            value: self.expr(argument.one(Rule::expr)),
        };
        parts.all(Rule::argument).into_iter().map(Parts::of).map(build).collect()
    }

    fn on_hosts(&mut self, parts: &mut Parts) -> Option<Expr> {
        parts.take(Rule::on_hosts).map(|on| self.expr(Parts::of(on).one(Rule::expr)))
    }

    fn call(&mut self, mut parts: Parts) -> Call {
        let first = self.name(&parts.one(Rule::key));
        let (module, task) = match parts.take(Rule::key) {
            Some(second) => (Some(first), self.name(&second)),
            None => (None, first),
        };
        let label = parts.take(Rule::as_name).map(|name| self.label(Parts::of(name).one(Rule::label)));
        Call { module, task, arguments: self.arguments(&mut parts), on: self.on_hosts(&mut parts), label }
    }

    fn section(&mut self, mut parts: Parts) -> StatementKind {
        let (opener, block) = (parts.0[0].as_rule(), parts.one(Rule::block));
        let (label, on) = (self.label(parts.one(Rule::label)), self.on_hosts(&mut parts));
        let section = Section { label, on, body: self.statements(block.clone()) };
        match opener {
            Rule::kw_stage => StatementKind::Stage(section),
            Rule::kw_watch => StatementKind::Watch(section),
            _ => StatementKind::Step { section, fingerprint: fingerprint(block) },
        }
    }

    fn label(&mut self, pair: Pair) -> Label {
        let inner = first_child(pair);
        if inner.as_rule() != Rule::bare_label {
            return Label { value: self.expr(inner), bare: false };
        }
        let Name { text, span } = self.name(&inner);
        if text.contains(['-', '.', '@']) || text.starts_with(|letter: char| letter.is_ascii_digit()) {
            let hint = format!("write \"{text}\"; a host of that name is reached as hosts[\"{text}\"]");
            self.problems.error(span, format!("the name `{text}` needs quotes")).hint(hint);
        }
        Label { value: Expr { span, kind: ExprKind::Literal(text.into()) }, bare: true }
    }
}

/// Hashes a step's tokens. Resume accepts a corrected recipe only if its finished steps hash as they did, so this leaves
/// out what may be mended afterwards: comments, layout and rollback blocks.
fn fingerprint(block: Pair) -> String {
    let mut hash = Sha256::new();
    for (_, token) in
        meaning(block, &[Rule::rollback, Rule::comma, Rule::semicolon]).iter().filter(|(_, token)| !token.is_empty())
    {
        hash.update([token.as_bytes(), b"\xff"].concat());
    }
    hex::encode(&hash.finalize()[..12])
}

/// Every rule under a pair, in order, with the text of those that are tokens. Comments and layout leave no trace in it.
pub(super) fn meaning(root: Pair, left_out: &[Rule]) -> Vec<(Rule, String)> {
    let (mut found, mut pending) = (Vec::new(), vec![root]);
    while let Some(pair) = pending.pop() {
        let rule = pair.as_rule();
        if left_out.contains(&rule) {
            continue;
        }
        if text::is_text(rule) {
            found.extend(text::literals(&pair).into_iter().map(|literal| (rule, format!("'{literal}"))));
        } else {
            found.push((rule, if pair.clone().into_inner().is_empty() { pair.as_str().into() } else { String::new() }));
        }
        pending.extend(pair.into_inner().rev());
    }
    found
}
