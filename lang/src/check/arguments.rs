//! Matches a statement's arguments to its signature.

use super::{Checker, Phase};
use crate::eval::code::Expr;
use crate::signature::{Param, Signature, Type};
use crate::source::Span;
use crate::suggest::{did_you_mean, either};
use crate::syntax::ast::{self, Argument, Line, Name};

/// Checked arguments, by the names of their parameters.
#[derive(Default)]
pub struct Given(pub Vec<(String, Expr)>);

impl Given {
    pub fn take(&mut self, name: &str) -> Option<Expr> {
        let at = self.0.iter().position(|(given, _)| given == name)?;
        Some(self.0.remove(at).1)
    }
}

impl Checker<'_> {
    pub(super) fn line_arguments(&mut self, signature: &Signature, line: &Line, phase: Phase) -> Given {
        self.refer(line.verb.span, None, |_| (signature.usage(), signature.doc.clone()));
        self.arguments(signature, &line.arguments, line.verb.span, |checker, param, value| match param.name.as_str() {
            "condition" if param.kind == Type::Any => {
                checker.condition(value, phase, ["check", "require"].contains(&line.verb.text.as_str()))
            }
            "else" => checker.conditionally(|checker| checker.expression(value, phase, Some(param))),
            name if checker.language.signature(&signature.name).is_some()
                && !signature.alternatives.iter().flatten().any(|other| other == name) =>
            {
                checker.option(value, phase, param)
            }
            _ => checker.expression(value, phase, Some(param)),
        })
    }

    /// Pairs arguments with parameters, and checks each value with `check`. `span` is where to report what is missing.
    pub(super) fn arguments(
        &mut self,
        signature: &Signature,
        arguments: &[Argument],
        span: Span,
        mut check: impl FnMut(&mut Self, &Param, &ast::Expr) -> Expr,
    ) -> Given {
        self.refuse_repeats(arguments.iter().filter_map(|argument| argument.name.as_ref()), "option");
        let is_named = |param: &Param| {
            arguments.iter().any(|argument| argument.name.as_ref().is_some_and(|name| name.text == param.name))
        };
        let mut positions = signature.params.iter().filter(|param| param.positional && !is_named(param));
        let (mut given, mut all_matched) = (Given::default(), true);
        for Argument { name, value } in arguments {
            let Some(param) = name.as_ref().map_or_else(|| positions.next(), |name| signature.param(&name.text)) else {
                self.unmatched(signature, name.as_ref(), value);
                all_matched = false;
                continue;
            };
            if let Some(name) = name {
                self.refer(name.span, None, |_| (format!("{}: {}", param.name, param.kind), param.doc.clone()));
            }
            given.0.push((param.name.clone(), check(self, param, value)));
        }
        // What seems to be missing after a misspelt option is usually that option.
        if all_matched {
            self.refuse_missing(signature, &given, span);
        }
        given
    }

    fn unmatched(&mut self, signature: &Signature, name: Option<&Name>, value: &ast::Expr) {
        let (verb, usage) = (&signature.name, format!("it is written as: {}", signature.usage()));
        match name {
            Some(name) => {
                let nearest = did_you_mean(&name.text, signature.params.iter().map(|param| &param.name));
                self.problems
                    .error(name.span, format!("`{verb}` has no option `{}`", name.text))
                    .hint(usage)
                    .suggest(nearest)
            }
            None => self.problems.error(value.span, format!("`{verb}` has no place for this value")).hint(usage),
        };
    }

    fn refuse_missing(&mut self, signature: &Signature, given: &Given, span: Span) {
        let has = |name: &str| given.0.iter().any(|(given, _)| given == name);
        let (verb, usage) = (&signature.name, format!("it is written as: {}", signature.usage()));
        for param in signature.params.iter().filter(|param| param.required && !has(&param.name)) {
            let what = if param.positional { format!("its {}", param.name) } else { format!("`{}:`", param.name) };
            self.problems.error(span, format!("`{verb}` needs {what}")).hint(&usage);
        }
        let least = usize::from(!signature.stand_ins().iter().any(|name| has(name)));
        let is_met = |names: &[String]| (least..=1).contains(&names.iter().filter(|name| has(name)).count());
        for names in signature.alternatives.iter().filter(|names| !is_met(names)) {
            let choices = either(names.iter().map(|name| format!("`{name}:`")));
            self.problems.error(span, format!("`{verb}` needs exactly one of {choices}")).hint(&usage);
        }
    }
}
