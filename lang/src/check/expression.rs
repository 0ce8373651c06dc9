//! Turns a whole expression of the tree into an [`Expr`].

use std::mem::{replace, take};
use std::sync::Arc;

use super::names::Resolved;
use super::{Checker, Phase};
use crate::eval::code::{Checked, Code, Expr, Form, FormKind, Traits};
use crate::shape::{Field, Shape};
use crate::shell;
use crate::signature::{Param, Type};
use crate::source::Span;
use crate::syntax::ast::{self, ExprKind, Name};
use crate::value::Value;

impl Checker<'_> {
    pub(super) fn expression(&mut self, expr: &ast::Expr, phase: Phase, expected: Option<&Param>) -> Expr {
        let checked = self.whole(expr.span, phase, expected, |checker| checker.code(expr));
        expected.into_iter().for_each(|param| self.expect_plain(expr, param, checked.constant()));
        checked
    }

    /// An expression whose value goes to a parameter or field that a recipe has declared.
    pub(super) fn shaped(&mut self, expr: &ast::Expr, phase: Phase, field: &Field) -> Expr {
        if field.shape.is_plain() {
            return self.expression(expr, phase, Some(&field.param));
        }
        self.whole(expr.span, phase, None, |checker| checker.conforming(expr, field.clone()))
    }

    fn conforming(&mut self, expr: &ast::Expr, field: Field) -> Code {
        let code = self.code(expr);
        self.expect(expr, &field);
        self.note_secrets_of(&field.shape);
        Code::Conform(Arc::new(field), code.into())
    }

    /// The option of an action or host. If it may be left out, so may it be given a value of an optional type.
    pub(super) fn option(&mut self, expr: &ast::Expr, phase: Phase, param: &Param) -> Expr {
        let mut option = self.expression(expr, phase, Some(param));
        if let Some(checked) =
            Arc::get_mut(&mut option.checked).filter(|_| !param.required && self.shape_of(expr).is_optional())
        {
            let field = Field { shape: Shape::Plain(param.kind).optional(), ..Field::plain(param) };
            let code = replace(&mut checked.code, Code::List(Vec::new()));
            (checked.code, checked.expected) = (Code::Conform(Arc::new(field), code.into()), None);
            if param.kind == Type::Secret {
                checked.summary.traits |= Traits::SECRETS | Traits::SENSITIVE;
            }
        }
        option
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
        let code = self.outer_code(expr);
        self.infer(expr);
        code
    }

    fn outer_code(&mut self, expr: &ast::Expr) -> Code {
        let printed = match &expr.kind {
            ExprKind::Typed { name, kind, value } => {
                let field = self.annotated(name, kind);
                let (shape, code) = (field.shape.clone(), self.conforming(value, field));
                self.note_shape(expr.span, shape);
                return code;
            }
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
            for doubt in
                shell::doubts(&template.literals).into_iter().filter(|doubt| doubt.hole.is_some_and(|hole| !raw[hole]))
            {
                self.problems.warning(doubt.hole.map_or(span, |hole| spans[hole]), doubt.message).suggest(doubt.hint);
            }
            kind = FormKind::Command { raw, multiline: template.multiline };
        }
        (Arc::new(Form { literals: template.literals.clone(), holes: spans, kind }), holes)
    }
}
