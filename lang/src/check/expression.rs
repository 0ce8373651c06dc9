//! Turns a whole expression of the tree into an [`Expr`].

use std::mem::{replace, take};
use std::sync::Arc;

use super::names::Resolved;
use super::{Checker, Phase};
use crate::eval::code::{Checked, Code, Expr, Form, FormKind, Traits};
use crate::shell;
use crate::signature::{Param, Type};
use crate::source::Span;
use crate::syntax::ast::{self, ExprKind, Name};
use crate::value::Value;

/// Says what is wrong if an expression's form alone shows that it is not of a type.
fn wrong_form(expr: &ast::Expr, kind: Type) -> Option<&'static str> {
    let (found, fits): (_, &[Type]) = match expr.kind {
        ExprKind::Text(_) => {
            ("a string", &[Type::String, Type::Secret, Type::Ip, Type::Cidr, Type::Mode, Type::Strings])
        }
        ExprKind::Command(_) => ("a command", &[Type::Command]),
        ExprKind::List(_) => ("a list", &[Type::List, Type::Strings, Type::Hosts, Type::Host]),
        ExprKind::Map(_) => ("a map", &[Type::Map]),
        _ => return None,
    };
    (kind != Type::Any && !fits.contains(&kind)).then_some(found)
}

fn type_hint(expr: &ast::Expr, kind: Type, written: &str) -> Option<String> {
    let is_text = expr.as_text().is_some() || matches!(expr.kind, ExprKind::Text(_));
    Some(match (kind, &expr.kind) {
        (Type::Command, _) if is_text => "put it in backticks; a string is never run as a command".into(),
        (Type::Host | Type::Hosts, _) if is_text => {
            format!("a host is not a string; write its bare name, or hosts[{written}]")
        }
        (Type::Duration, ExprKind::Literal(Value::Int(number))) => format!("add a unit: {number}s, {number}m"),
        (Type::Duration | Type::Int | Type::Bool, ExprKind::Literal(Value::Text(_))) => "leave out the quotes".into(),
        (Type::Mode | Type::String, ExprKind::Literal(Value::Int(_) | Value::Float(_))) => {
            format!("put it in quotes: \"{written}\"")
        }
        (Type::String, ExprKind::Command(_)) => "for a command's output, write sh(`...`).text".into(),
        _ => return None,
    })
}

impl Checker<'_> {
    pub(super) fn expression(&mut self, expr: &ast::Expr, phase: Phase, expected: Option<&Param>) -> Expr {
        let checked = self.whole(expr.span, phase, expected, |checker| checker.code(expr));
        let Some(param) = expected else { return checked };
        let mistake = match checked.constant() {
            Some(value) => param.coerce(value.clone()).err(),
            None => wrong_form(expr, param.kind)
                .map(|found| format!("`{}` must be {}, not {found}", param.name, param.kind.expected())),
        };
        if let Some(message) = mistake {
            let choices = param.one_of.iter().filter_map(Value::as_text);
            let nearest = expr.as_text().and_then(|text| crate::did_you_mean(text, choices));
            self.problems
                .error(expr.span, message)
                .suggest(type_hint(expr, param.kind, self.sources.text(expr.span)).or(nearest));
        }
        checked
    }

    /// An expression that must give a `kind`, which messages call `name`.
    pub(super) fn typed(&mut self, expr: &ast::Expr, phase: Phase, name: &str, kind: Type) -> Expr {
        self.expression(expr, phase, Some(&Param::new(name, kind, "")))
    }

    pub(super) fn condition(&mut self, expr: &ast::Expr, phase: Phase, noting: bool) -> Expr {
        self.noting = noting;
        let checked = self.whole(expr.span, phase, None, |checker| match &expr.kind {
            ExprKind::Command(template) => {
                checker.needs(Traits::PROBES, expr.span, "a command as a condition");
                Code::Truth(checker.fill(template, expr, true).into())
            }
            ExprKind::Name(_) => {
                checker.summary.traits |= Traits::TESTS;
                Code::Truth(checker.code(expr).into())
            }
            _ => {
                let printed = checker.truth(expr);
                Code::Script(checker.printer.expression(&printed))
            }
        });
        self.noting = false;
        checked
    }

    fn whole(
        &mut self,
        span: Span,
        phase: Phase,
        expected: Option<&Param>,
        build: impl FnOnce(&mut Self) -> Code,
    ) -> Expr {
        let outer = (replace(&mut self.phase, phase), take(&mut self.summary), take(&mut self.env_names));
        let code = build(self);
        self.phase = outer.0;
        let (summary, env_names) = (replace(&mut self.summary, outer.1), replace(&mut self.env_names, outer.2));
        let private =
            summary.traits.contains(Traits::SECRETS) || expected.is_some_and(|param| param.kind == Type::Secret);
        if !private {
            env_names.iter().for_each(|name| drop(self.files.env(name, true)));
        }
        Expr { span, checked: Arc::new(Checked { code, summary, expected: expected.cloned(), private }) }
    }

    fn code(&mut self, expr: &ast::Expr) -> Code {
        let printed = match &expr.kind {
            ExprKind::Literal(value) => return Code::Constant(Arc::new(value.clone())),
            ExprKind::Text(template) => return self.fill(template, expr, false),
            ExprKind::Command(template) => {
                self.summary.traits |= Traits::COMMANDS;
                return self.fill(template, expr, true);
            }
            ExprKind::List(items) => {
                let items: Vec<_> = items.iter().map(|item| self.code(item)).collect();
                let constants: Option<Vec<_>> = items.iter().map(|item| item.constant().cloned()).collect();
                return constants.map_or(Code::List(items), |values| Code::Constant(Arc::new(values.into())));
            }
            ExprKind::Map(entries) if self.fixed_keys(entries) => {
                let entry = |(key, value): &(ast::Expr, _)| Some((key.as_text()?.to_owned(), self.code(value)));
                let entries: Vec<_> = entries.iter().filter_map(entry).collect();
                let constants: Option<_> =
                    entries.iter().map(|(key, code)| Some((key.clone(), code.constant()?.clone()))).collect();
                return constants.map_or(Code::Map(entries), |values| Code::Constant(Arc::new(Value::Map(values))));
            }
            ExprKind::Name(name) => match self.resolve(name, expr.span) {
                Resolved::Slot(slot) => return Code::Read(slot, expr.span),
                Resolved::Printed(printed) => printed,
            },
            _ => self.print(expr),
        };
        Code::Script(self.printer.expression(&printed))
    }

    /// Whether no key of a map has a hole. A key that is there twice is reported.
    pub(super) fn fixed_keys(&mut self, entries: &[(ast::Expr, ast::Expr)]) -> bool {
        let keys: Vec<_> =
            entries.iter().filter_map(|(key, _)| Some(Name { text: key.as_text()?.into(), span: key.span })).collect();
        self.refuse_repeats(&keys, "key");
        keys.len() == entries.len()
    }

    fn fill(&mut self, template: &ast::Template, whole: &ast::Expr, command: bool) -> Code {
        let (form, holes) = self.form(template, whole.span, command, Self::code);
        Code::Fill(form, holes)
    }

    /// Checks a string or command, and each of its holes with `check`.
    pub(super) fn form<T>(
        &mut self,
        template: &ast::Template,
        span: Span,
        command: bool,
        mut check: impl FnMut(&mut Self, &ast::Expr) -> T,
    ) -> (Arc<Form>, Vec<T>) {
        let (mut raw, mut holes) = (Vec::new(), Vec::new());
        for hole in &template.holes {
            let raw_text = match &hole.kind {
                ExprKind::Call { name, arguments, .. } if command && name.text == "raw" && arguments.len() == 1 => {
                    arguments.first()
                }
                _ => None,
            };
            let secrets_before = self.secret_reads;
            raw.push(raw_text.is_some());
            holes.push(check(self, raw_text.unwrap_or(hole)));
            if command && self.secret_reads > secrets_before {
                let message = "a secret in a command's text can be seen in the host's process list";
                self.problems.warning(hole.span, message).hint("pass it with `stdin:` or `env:`");
            }
        }
        let spans: Vec<_> = template.holes.iter().map(|hole| hole.span).collect();
        let mut kind = FormKind::Text;
        if command {
            for error in shell::check(&template.literals, &raw) {
                self.problems
                    .error(*error.hole.and_then(|hole| spans.get(hole)).unwrap_or(&span), error.message)
                    .suggest(error.hint);
            }
            kind = FormKind::Command { raw, multiline: template.multiline };
        }
        (Arc::new(Form { literals: template.literals.clone(), holes: spans, kind }), holes)
    }
}
