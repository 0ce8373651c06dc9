//! Holds an expression to a type before anything runs, as far as its text and the known types allow.

use std::sync::Arc;

use super::Checker;
use crate::eval::code::Traits;
use crate::eval::program::Site;
use crate::shape::{Field, Record, Shape};
use crate::signature::{Param, Type};
use crate::suggest::did_you_mean;
use crate::syntax::ast::{self, ExprKind};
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
    /// Reports what is plainly not a value for `field`. The expression has been checked, so its parts have their types.
    pub(super) fn expect(&mut self, expr: &ast::Expr, field: &Field) {
        self.expect_at(expr, &field.param.name, &field.shape, &field.param.one_of);
    }

    /// The same for a plain type. `constant` is the expression's value, if that is known.
    pub(super) fn expect_plain(&mut self, expr: &ast::Expr, param: &Param, constant: Option<&Value>) {
        let mistake = match constant {
            Some(value) => param.coerce(value.clone()).err(),
            None => wrong_form(expr, param.kind)
                .map(|found| format!("`{}` must be {}, not {found}", param.name, param.kind.expected())),
        };
        let Some(message) = mistake else { return self.expect_known(expr, &param.name, &Shape::Plain(param.kind)) };
        let choices = param.one_of.iter().filter_map(Value::as_text);
        let nearest = expr.as_text().and_then(|text| did_you_mean(text, choices));
        self.problems
            .error(expr.span, message)
            .suggest(type_hint(expr, param.kind, self.sources.text(expr.span)).or(nearest));
    }

    fn expect_known(&mut self, expr: &ast::Expr, path: &str, wanted: &Shape) {
        let found = self.shape_of(expr);
        if !found.may_fit(wanted) {
            self.problems.error(expr.span, format!("`{path}` must be of type {wanted}, not {found}"));
        }
    }

    pub(super) fn expect_at(&mut self, expr: &ast::Expr, path: &str, wanted: &Shape, one_of: &[Value]) {
        match (&expr.kind, wanted.present()) {
            (ExprKind::Literal(Value::Unit), _) if wanted.is_optional() => {}
            (ExprKind::Block(lines), _) => {
                lines.last().iter().for_each(|last| self.expect_at(last, path, wanted, one_of))
            }
            (ExprKind::If { then, otherwise, .. }, _) => {
                [then].into_iter().chain(otherwise).for_each(|branch| self.expect_at(branch, path, wanted, one_of));
            }
            (ExprKind::Switch { arms, .. }, _) => {
                arms.iter().for_each(|arm| self.expect_at(&arm.value, path, wanted, one_of))
            }
            (ExprKind::List(items), Shape::List(shape)) => {
                for (index, item) in items.iter().enumerate() {
                    self.expect_at(item, &format!("{path}[{index}]"), shape, &[]);
                }
            }
            (ExprKind::Call { name, arguments, .. }, Shape::List(shape))
                if let ("map", [_, ast::Expr { kind: ExprKind::Closure { body, .. }, .. }]) =
                    (name.text.as_str(), &arguments[..]) =>
            {
                self.expect_at(body, &format!("{path}[..]"), shape, &[]);
            }
            (ExprKind::Map(entries), Shape::Map(shape)) => {
                for (key, item) in entries {
                    self.expect_at(item, &format!("{path}.{}", key.as_text().unwrap_or("*")), shape, &[]);
                }
            }
            (ExprKind::Map(entries), Shape::Record(record)) => {
                self.expect_fields(entries, path, record);
                let keys: Option<Vec<_>> = entries.iter().map(|(key, _)| key.as_text()).collect();
                for Field { param, shape, .. } in keys.iter().flat_map(|keys| record.missing(keys)) {
                    let message = format!("`{path}` needs the field `{}` ({shape})", param.name);
                    self.problems.error(expr.span, message).suggest(param.doc.lines().next().map(String::from));
                }
            }
            (ExprKind::Binary { operator, left, right }, Shape::Record(record)) if operator == "+" => {
                for side in [left, right] {
                    if let ExprKind::Map(entries) = &side.kind {
                        self.expect_fields(entries, path, record);
                    }
                }
            }
            (
                ExprKind::Literal(_) | ExprKind::Text(_) | ExprKind::Command(_) | ExprKind::List(_) | ExprKind::Map(_),
                shape,
            ) => {
                let param = Param { one_of: one_of.into(), ..Param::new(path, shape.kind(), "") };
                self.expect_plain(
                    expr,
                    &param,
                    if let ExprKind::Literal(value) = &expr.kind { Some(value) } else { None },
                );
            }
            _ => self.expect_known(expr, path, wanted),
        }
    }

    fn expect_fields(&mut self, entries: &[(ast::Expr, ast::Expr)], path: &str, record: &Record) {
        for (key, value) in entries {
            let Some(name) = key.as_text() else { continue };
            match record.field(name) {
                Some(field) => {
                    self.refer_to(key.span, field.span);
                    self.expect_at(value, &format!("{path}.{name}"), &field.shape, &field.param.one_of);
                }
                None => {
                    _ = self
                        .problems
                        .error(key.span, format!("`{path}` has no field `{name}`"))
                        .hint(record.hint_for(name))
                }
            }
        }
    }

    /// Wraps printed Rhai, so that its value is held to `field` when it runs.
    pub(super) fn conformed(&mut self, printed: &str, field: &Arc<Field>, span: crate::source::Span) -> String {
        if field.shape.is_unknown() {
            return printed.into();
        }
        self.note_secrets_of(&field.shape);
        format!("{}kf_conform({}, {printed})", self.printer.mark(span), self.printer.site(Site::Field(field.clone())))
    }

    /// Conforming a value marks the secrets in it, as `secret()` does.
    pub(super) fn note_secrets_of(&mut self, shape: &Shape) {
        if shape.holds_secret() {
            self.summary.traits |= Traits::SECRETS | Traits::SENSITIVE;
        }
    }
}
