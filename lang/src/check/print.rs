//! Prints operators and scripts as Rhai. A script's variable `x` becomes `v_x`, so that no name is reserved.

use std::mem::replace;
use std::sync::Arc;

use super::access::Want;
use super::call::Usage;
use super::names::Meaning;
use super::{Checker, Phase};
use crate::eval::code::{Slot, Traits};
use crate::eval::program::{Site, quoted};
use crate::source::Span;
use crate::syntax::ast::{Arm, Expr, ExprKind, Name, Template};
use crate::value::Value;

/// How many parts of a list or map are computed before they are measured.
const UNMEASURED_PARTS: usize = 8;

/// Prints a list or map. A long one is put together in a variable, where the limits see it grow.
fn gathered(open: &str, parts: &[String], close: &str) -> String {
    let kept = |parts: &[String]| format!("kf_keep({open}{}{close})", parts.join(", "));
    if parts.len() <= UNMEASURED_PARTS {
        return kept(parts);
    }
    let additions: String = parts.chunks(UNMEASURED_PARTS).map(|parts| format!("g += {}; ", kept(parts))).collect();
    format!("kf_keep({{ let g = {open}{close}; {additions}g }})")
}

impl Checker<'_> {
    /// Prints an expression whose value is wanted. The text can stand as an operand.
    pub(super) fn print(&mut self, expr: &Expr) -> String {
        let printed = self.print_value(expr);
        self.infer(expr);
        printed
    }

    fn print_value(&mut self, expr: &Expr) -> String {
        let span = expr.span;
        match &expr.kind {
            ExprKind::Typed { name, kind, value } => {
                let (field, printed) = (Arc::new(self.annotated(name, kind)), self.print(value));
                self.expect(value, &field);
                self.note_shape(span, field.shape.clone());
                self.conformed(&printed, &field, span)
            }
            ExprKind::Literal(Value::Text(text)) => quoted(text),
            ExprKind::Literal(value @ (Value::Unit | Value::Bool(_) | Value::Int(0..))) => value.to_string(),
            ExprKind::Literal(value) => format!("kf_constant({})", self.printer.site(Site::Constant(value.clone()))),
            ExprKind::Name(_) | ExprKind::Member { .. } | ExprKind::Index { .. } => self.access(expr, Want::Value),
            ExprKind::Text(template) => self.print_form(template, span, false),
            ExprKind::Command(template) => {
                self.summary.traits |= Traits::COMMANDS;
                self.print_form(template, span, true)
            }
            ExprKind::List(items) => gathered("[", &items.iter().map(|item| self.print(item)).collect::<Vec<_>>(), "]"),
            ExprKind::Map(entries) => self.print_map(entries),
            ExprKind::Call { name, arguments, method } => self.call(span, name, arguments, *method, Usage::Value),
            ExprKind::Unary { operator, operand } if operator == "!" => format!("(!{})", self.truth(operand)),
            ExprKind::Unary { operator, operand } => {
                format!("({}{operator}({}))", self.printer.mark(span), self.print(operand))
            }
            ExprKind::Binary { operator, left, right } => self.binary(operator, left, right, span),
            ExprKind::Closure { parameters, body } => self.repeated(false, |checker| {
                // A `return` in it leaves only the closure.
                let result = checker.result.take();
                let printed =
                    format!("(|{} | {{ {} }})", checker.declare_parameters(parameters), checker.statement(body, true));
                checker.result = result;
                format!("kf_closure{printed}")
            }),
            _ => format!("({{ {} }})", self.statement(expr, true)),
        }
    }

    pub(super) fn print_all(&mut self, exprs: &[Expr]) -> String {
        exprs.iter().map(|expr| self.print(expr)).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn print_form(&mut self, template: &Template, span: Span, command: bool) -> String {
        let (form, holes) = self.form(template, span, command, |checker, hole| match checker.print(hole) {
            printed if command => printed,
            printed => format!("{}kf_hole({printed})", checker.printer.mark(hole.span)),
        });
        let holes =
            if holes.len() > UNMEASURED_PARTS { gathered("[", &holes, "]") } else { format!("[{}]", holes.join(", ")) };
        format!("{}kf_fill({}, {holes})", self.printer.mark(span), self.printer.site(Site::Form(form)))
    }

    fn print_map(&mut self, entries: &[(Expr, Expr)]) -> String {
        let fixed = self.fixed_keys(entries);
        let entries = entries.iter().map(|(key, value)| (self.print(key), self.print(value)));
        if fixed {
            gathered("#{ ", &entries.map(|(key, value)| format!("{key}: {value}")).collect::<Vec<_>>(), " }")
        } else {
            format!(
                "kf_keep({{ let m = #{{}}; {} m }})",
                entries.map(|(key, value)| format!("m[{key}] = kf_keep({value});")).collect::<String>()
            )
        }
    }

    /// Prints a condition, so that it gives a bool.
    pub(super) fn truth(&mut self, expr: &Expr) -> String {
        let printed = match &expr.kind {
            ExprKind::Literal(Value::Bool(_)) => return self.print(expr),
            ExprKind::Unary { operator, .. } if operator == "!" => return self.print(expr),
            ExprKind::Binary { operator, .. }
                if ["&&", "||", "==", "!=", "<", "<=", ">", ">=", "in", "!in"].contains(&operator.as_str()) =>
            {
                return self.print(expr);
            }
            ExprKind::Command(template) => {
                self.needs(Traits::PROBES, expr.span, "a command as a condition");
                self.print_form(template, expr.span, true)
            }
            ExprKind::Literal(_) | ExprKind::Text(_) | ExprKind::List(_) | ExprKind::Map(_) => {
                let hint = "a command goes in backticks; other values need a comparison";
                self.problems.error(expr.span, "a condition must be true, false or a command").hint(hint);
                self.print(expr)
            }
            kind => {
                self.summary.traits |= Traits::TESTS;
                match kind {
                    ExprKind::Call { name, arguments, method } => {
                        self.call(expr.span, name, arguments, *method, Usage::Condition)
                    }
                    _ => self.print(expr),
                }
            }
        };
        format!("{}kf_truth({printed})", self.printer.mark(expr.span))
    }

    /// Prints something whose value helps to explain a condition that failed.
    pub(super) fn operand(&mut self, expr: &Expr) -> String {
        let printed = self.print(expr);
        if self.noting && !speaks_for_itself(expr) {
            return format!("{}kf_note({printed})", self.printer.mark(expr.span));
        }
        printed
    }

    fn binary(&mut self, operator: &str, left: &Expr, right: &Expr, span: Span) -> String {
        let mark = self.printer.mark(span);
        match operator {
            "&&" | "||" => {
                format!("({} {operator} {})", self.truth(left), self.conditionally(|checker| checker.truth(right)))
            }
            "??" => format!("({} ?? {})", self.optional(left), self.conditionally(|checker| checker.print(right))),
            "==" => format!("{mark}kf_equal({}, {})", self.operand(left), self.operand(right)),
            "!=" => format!("(!{mark}kf_equal({}, {}))", self.operand(left), self.operand(right)),
            "<" | "<=" | ">" | ">=" => {
                format!("({mark}kf_order({}, {}) {operator} 0)", self.operand(left), self.operand(right))
            }
            "in" => self.contains(right, left, span),
            "!in" => format!("(!{})", self.contains(right, left, span)),
            "+" => format!("{mark}kf_add({}, {})", self.print(left), self.print(right)),
            _ => format!("({} {mark}{operator} {})", self.print(left), self.print(right)),
        }
    }

    /// The left side of `??`, where what is missing is `()` and not an error.
    fn optional(&mut self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Member { .. } | ExprKind::Index { .. } => self.access(expr, Want::Optional),
            ExprKind::Binary { operator, left, right } if operator == "??" => {
                format!("({} ?? {})", self.optional(left), self.optional(right))
            }
            ExprKind::Call { name, arguments, method: false } if name.text == "env" && arguments.len() == 1 => {
                let unit = Expr { span: expr.span, kind: ExprKind::Literal(Value::Unit) };
                self.call(expr.span, name, &[arguments[0].clone(), unit], false, Usage::Value)
            }
            _ => self.print(expr),
        }
    }

    pub(super) fn contains(&mut self, whole: &Expr, part: &Expr, span: Span) -> String {
        let mark = self.printer.mark(span);
        let is_group = |name: &&str| {
            self.phase != Phase::Template
                && self.variable(name).is_none()
                && (*name == "all" || self.module().hosts.contains_key(*name))
        };
        match whole.as_name().filter(is_group) {
            // Asked in each step, this must not copy the group.
            Some(group) => {
                self.resolve(group, whole.span);
                format!(
                    "{mark}kf_in_group({}, {})",
                    self.printer.site(Site::Slot(Slot::Named(group.into()))),
                    self.print(part)
                )
            }
            None => format!("{mark}contains({}, {})", self.operand(whole), self.operand(part)),
        }
    }

    /// Checks the body of a loop or closure.
    fn repeated(&mut self, in_loop: bool, print: impl FnOnce(&mut Self) -> String) -> String {
        let outer = (replace(&mut self.in_loop, in_loop), replace(&mut self.noting, false));
        let printed = self.conditionally(|checker| checker.scoped(print));
        (self.in_loop, self.noting) = outer;
        printed
    }

    fn branch(&mut self, body: &Expr, wanted: bool) -> String {
        format!("{{ {} }}", self.conditionally(|checker| checker.statement(body, wanted)))
    }

    /// Prints a statement of a script. `wanted` says whether its value is used.
    fn statement(&mut self, expr: &Expr, wanted: bool) -> String {
        let printed = self.print_statement(expr, wanted);
        self.infer(expr);
        printed
    }

    fn print_statement(&mut self, expr: &Expr, wanted: bool) -> String {
        match &expr.kind {
            ExprKind::Block(statements) => self.scoped(|checker| {
                let statement =
                    |(index, statement)| checker.statement(statement, wanted && index + 1 == statements.len());
                format!("{{ {} }}", statements.iter().enumerate().map(statement).collect::<Vec<_>>().join("; "))
            }),
            ExprKind::If { condition, then, otherwise } => {
                let (condition, then) = (self.truth(condition), self.branch(then, wanted));
                format!(
                    "if {condition} {then} else {}",
                    otherwise.as_ref().map_or("{ }".into(), |other| self.branch(other, wanted))
                )
            }
            ExprKind::Switch { subject, arms } => {
                let subject = self.print(subject);
                format!(
                    "{{ let s = {subject}; {} {{ }} }}",
                    arms.iter().map(|arm| self.arm(arm, wanted)).collect::<String>()
                )
            }
            ExprKind::Let { name, value, constant } => {
                let printed = value.as_ref().map_or("()".into(), |value| self.print(value));
                value.iter().for_each(|value| self.note_named(name, value));
                let mark = self.printer.mark(expr.span);
                format!("let {} = {mark}kf_keep({printed})", self.declare_script_variable(name, *constant))
            }
            ExprKind::Assign { target, operator, value } => {
                let guard = if operator == "=" { "" } else { "kf_addend" };
                let (mark, printed, place) = (self.printer.mark(expr.span), self.print(value), self.place(target));
                self.note_assignment(target, operator, value);
                format!("{place} {mark}{operator} {mark}kf_keep({mark}{guard}({printed}))")
            }
            ExprKind::For { names, list, body } => self.for_loop(names, list, body),
            ExprKind::While { condition, body } => self.repeated(true, |checker| {
                let condition = condition.as_ref().map_or("true".into(), |condition| checker.truth(condition));
                format!("while {condition} {}", checker.branch(body, false))
            }),
            ExprKind::Try { body, name, handler } => self.scoped(|checker| {
                let body = checker.branch(body, wanted);
                let name = name.as_ref().map_or("e".into(), |name| checker.declare_script_variable(name, false));
                format!(
                    "{{ let r = (); try {{ r = {body} }} catch ({name}) {{ r = {} }}; r }}",
                    checker.branch(handler, wanted)
                )
            }),
            ExprKind::Jump { keyword, value } => {
                if !self.in_loop && (keyword == "break" || keyword == "continue") {
                    self.problems
                        .error(expr.span, format!("`{keyword}` is not in a loop"))
                        .hint("to leave a function, use `return`");
                }
                let printed = value.as_ref().map_or(String::new(), |value| self.print(value));
                if let (Some(value), Some(result), "return") = (value, self.result.clone(), keyword.as_str()) {
                    self.expect(value, &result);
                }
                format!("{}{keyword} {printed}", self.printer.mark(expr.span))
            }
            ExprKind::Call { name, arguments, method } if !wanted => {
                self.call(expr.span, name, arguments, *method, Usage::Effect)
            }
            _ => self.print(expr),
        }
    }

    fn for_loop(&mut self, names: &[Name], list: &Expr, body: &Expr) -> String {
        let printed = format!("{}kf_keep({})", self.printer.mark(list.span), self.print(list));
        self.note_item(&names[0], list);
        self.repeated(true, |checker| {
            let declared = checker.declare_parameters(names);
            let names = if names.len() == 1 { declared } else { format!("({declared})") };
            format!("for {names} in {printed} {}", checker.branch(body, false))
        })
    }

    fn arm(&mut self, arm: &Arm, wanted: bool) -> String {
        let pattern = self.pattern(&arm.pattern);
        let guard = arm.guard.as_ref().map_or("true".into(), |guard| self.truth(guard));
        format!("if {pattern} && {guard} {} else ", self.branch(&arm.value, wanted))
    }

    fn pattern(&mut self, pattern: &Expr) -> String {
        let mark = self.printer.mark(pattern.span);
        match &pattern.kind {
            ExprKind::Name(name) if name == "_" => "true".into(),
            ExprKind::Binary { operator, left, right } if operator == "|" => {
                format!("({} || {})", self.pattern(left), self.pattern(right))
            }
            ExprKind::Binary { operator, .. } if operator.starts_with("..") => {
                format!("{mark}contains({}, s)", self.print(pattern))
            }
            _ => format!("{mark}kf_equal(s, {})", self.print(pattern)),
        }
    }

    pub(super) fn is_place(&self, expr: &Expr) -> bool {
        let declared = expr.root().as_name().and_then(|name| self.visible.get(name));
        declared.is_some_and(|declared| matches!(declared.meaning, Meaning::Script { constant: false }))
    }

    /// Prints something that is about to be changed.
    pub(super) fn place(&mut self, target: &Expr) -> String {
        let root = target.root();
        if !self.is_place(target) && root.as_name().is_none_or(|name| self.has_value(name)) {
            let message = format!("`{}` can't be changed here", self.sources.text(root.span));
            self.problems
                .error(root.span, message)
                .hint("only a variable of the same function or block can; copy it with `let` first");
        }
        self.access(target, Want::Place)
    }
}

/// Whether showing the value would only repeat the source.
fn speaks_for_itself(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Literal(_) | ExprKind::Closure { .. } => true,
        ExprKind::List(items) => items.iter().all(speaks_for_itself),
        ExprKind::Map(entries) => entries.iter().all(|(key, value)| speaks_for_itself(key) && speaks_for_itself(value)),
        _ => false,
    }
}
