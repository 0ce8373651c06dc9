//! Builds statements.

use pest::Parser;
use sha2::{Digest, Sha256};

use super::ast::{
    Argument, Call, Expr, ExprKind, Label, Line, Name, Parameter, Routine, Section, Statement, StatementKind,
    WrittenType,
};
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
        Statement { span, kind: StatementKind::Broken, internal: false, tokens: 0 }
    }

    fn statement(&mut self, pair: Pair) -> Option<Statement> {
        let span = self.span(&pair);
        let internal = pair.as_rule() == Rule::internal;
        let pair = if internal { Parts::of(pair).0.remove(1) } else { pair };
        let tokens = line_hash(&pair);
        self.deeper(1, span, |builder| Statement { span, kind: builder.statement_kind(pair), internal, tokens })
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
                let name = self.name(&parts.one(Rule::name));
                StatementKind::Let { value: self.named_value(&name, &mut parts), name }
            }
            Rule::assignment => StatementKind::Assign(self.expr(pair)),
            Rule::output => {
                let name = self.name(&parts.one(Rule::key));
                StatementKind::Output { value: self.named_value(&name, &mut parts), name }
            }
            Rule::declaration => {
                let (label, options) = (self.label(parts.one(Rule::label)), self.arguments(&mut parts));
                match parts.take(Rule::kw_host) {
                    Some(_) => StatementKind::Host { label, options },
                    None => StatementKind::Group { label, options },
                }
            }
            Rule::function => StatementKind::Function {
                name: self.name(&parts.one(Rule::name)),
                parameters: (parts.all(Rule::input).into_iter().map(Parts::of))
                    .map(|mut input| (self.name(&input.one(Rule::name)), self.annotation(&mut input)))
                    .collect(),
                result: self.annotation(&mut parts),
                body: self.expr(parts.one(Rule::script)),
            },
            Rule::record => StatementKind::Record {
                name: self.name(&parts.one(Rule::name)),
                fields: parts.all(Rule::field).into_iter().map(|field| self.field(field)).collect(),
            },
            Rule::defaults => StatementKind::Defaults(self.block(&mut parts)),
            Rule::task => StatementKind::Task {
                name: self.name(&parts.one(Rule::key)),
                parameters: parts.all(Rule::parameter).into_iter().map(|parameter| self.parameter(parameter)).collect(),
                body: self.block(&mut parts),
            },
            Rule::routine => {
                let routine = Routine {
                    name: self.name(&parts.one(Rule::key)),
                    parameters: parts
                        .all(Rule::parameter)
                        .into_iter()
                        .map(|parameter| self.parameter(parameter))
                        .collect(),
                    body: self.block(&mut parts),
                };
                match parts.take(Rule::kw_action) {
                    Some(_) => StatementKind::Action(routine),
                    None => StatementKind::Fixture(routine),
                }
            }
            Rule::test => StatementKind::Test { name: self.expr(parts.0.remove(1)), body: self.block(&mut parts) },
            Rule::given => StatementKind::Given {
                hosts: parts.take(Rule::expr).map(|hosts| self.expr(hosts)),
                body: self.block(&mut parts),
            },
            Rule::answer => {
                StatementKind::Answer { line: self.line(parts.one(Rule::line)), body: self.block(&mut parts) }
            }
            Rule::invoke => StatementKind::Invoke {
                module: self.name(&parts.one(Rule::key)),
                line: self.line(parts.one(Rule::line)),
            },
            Rule::call_task => StatementKind::Call(self.call(parts).into()),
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
        if let Some(path) = parts.take(Rule::module_path) {
            return StatementKind::Use { path: self.name(&path), by_name: true, alias };
        }
        let path = self.expr(parts.0.remove(1));
        let Some(text) = path.as_text() else {
            self.problems
                .error(path.span, "a module's path can't have `{{ }}`")
                .hint("modules are read before any value is known");
            return StatementKind::Broken;
        };
        StatementKind::Use { path: Name { text: text.into(), span: path.span }, by_name: false, alias }
    }

    fn parameter(&mut self, pair: Pair) -> Parameter {
        let mut parts = Parts::of(pair);
        Parameter {
            name: self.name(&parts.0.remove(0)),
            kind: self.written_type(parts.one(Rule::written_type)),
            default: parts.take(Rule::expr).map(|default| self.expr(default)),
        }
    }

    fn field(&mut self, pair: Pair) -> (Parameter, Option<Expr>) {
        let one_of = self.arguments(&mut Parts::of(pair.clone())).pop();
        (self.parameter(pair), one_of.map(|argument| argument.value))
    }

    fn written_type(&mut self, pair: Pair) -> WrittenType {
        let (span, mut parts) = (self.span(&pair), Parts::of(pair));
        let first = self.name(&parts.one(Rule::type_name));
        let (module, name) = match parts.take(Rule::type_name) {
            Some(second) => (Some(first), self.name(&second)),
            None => (None, first),
        };
        let item = self.deeper(1, span, |builder| builder.annotation(&mut parts)).flatten().map(Box::new);
        WrittenType { module, name, item, optional: parts.take(Rule::question).is_some() }
    }

    fn annotation(&mut self, parts: &mut Parts) -> Option<WrittenType> {
        parts.take(Rule::written_type).map(|kind| self.written_type(kind))
    }

    /// The value of a `let` or `output`, held to its type if one is written.
    pub(super) fn named_value(&mut self, name: &Name, parts: &mut Parts) -> Expr {
        let value = self.expr(parts.one(Rule::expr));
        match self.annotation(parts) {
            Some(kind) => {
                Expr { span: value.span, kind: ExprKind::Typed { name: name.clone(), kind, value: value.into() } }
            }
            None => value,
        }
    }

    /// What follows `key:` in an option or a map. Where nothing does, it is the variable of that name.
    pub(super) fn keyed_value(&mut self, key: &Pair, parts: &mut Parts) -> Expr {
        match parts.take(Rule::expr) {
            Some(value) => self.expr(value),
            None => Expr { span: self.span(key), kind: ExprKind::Name(key.as_str().into()) },
        }
    }

    fn line(&mut self, pair: Pair) -> Line {
        let mut parts = Parts::of(pair);
        Line { verb: self.name(&parts.one(Rule::verb)), arguments: self.arguments(&mut parts) }
    }

    fn arguments(&mut self, parts: &mut Parts) -> Vec<Argument> {
        let build = |mut argument: Parts| match argument.take(Rule::key) {
            Some(key) => Argument { name: Some(self.name(&key)), value: self.keyed_value(&key, &mut argument) },
            None => Argument { name: None, value: self.expr(argument.one(Rule::expr)) },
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
        let when = parts.take(Rule::call_guard).map(|guard| self.expr(Parts::of(guard).one(Rule::expr)));
        Call { module, task, arguments: self.arguments(&mut parts), on: self.on_hosts(&mut parts), label, when }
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
    let is_undo = |pair: &Pair| {
        pair.as_rule() == Rule::rollback
            || (pair.as_rule() == Rule::line && pair.as_str().split_whitespace().eq(["rollback", "none"]))
    };
    hex::encode(&token_hash([block], is_undo)[..12])
}

/// Journals know a line by this hash, so it must stay the same in every release.
fn line_hash(pair: &Pair) -> u64 {
    let hash = match pair.as_rule() {
        Rule::if_statement | Rule::for_statement => {
            token_hash(pair.clone().into_inner().take_while(|part| part.as_rule() != Rule::block), |_| false)
        }
        Rule::line
        | Rule::invoke
        | Rule::let_run
        | Rule::let_value
        | Rule::assignment
        | Rule::output
        | Rule::rollback => token_hash([pair.clone()], |_| false),
        _ => return 0,
    };
    u64::from_be_bytes(hash[..8].try_into().expect("a digest has more than eight bytes"))
}

fn token_hash<'a>(pairs: impl IntoIterator<Item = Pair<'a>>, left_out: impl Fn(&Pair) -> bool) -> [u8; 32] {
    let left_out = |pair: &Pair| matches!(pair.as_rule(), Rule::comma | Rule::semicolon) || left_out(pair);
    let mut hash = Sha256::new();
    for (_, token) in pairs.into_iter().flat_map(|pair| meaning(pair, left_out)).filter(|(_, token)| !token.is_empty())
    {
        hash.update(token);
        hash.update(b"\xff");
    }
    hash.finalize().into()
}

/// Every rule under a pair, in order, with the text of those that are tokens. Comments and layout leave no trace in it.
pub(super) fn meaning(root: Pair, left_out: impl Fn(&Pair) -> bool) -> Vec<(Rule, String)> {
    let (mut found, mut pending) = (Vec::new(), vec![root]);
    while let Some(pair) = pending.pop() {
        let rule = pair.as_rule();
        if left_out(&pair) {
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
