//! What actions and fixtures have in common: lines with parameters, which another line uses by their name.

use std::collections::BTreeMap;

use super::{Checker, Module, Phase};
use crate::eval::code::Expr;
use crate::shape::Field;
use crate::signature::Signature;
use crate::source::Span;
use crate::suggest::did_you_mean;
use crate::syntax::ast::{self, ExprKind, Line, Name, Parameter};
use crate::value::Value;

impl Signature {
    /// The first parameter is the value after the verb.
    pub(super) fn of_routine(name: &str, doc: &str, fields: &[Field]) -> Signature {
        let mut params: Vec<_> = fields.iter().map(|field| field.param.clone()).collect();
        params.iter_mut().take(1).for_each(|first| first.positional = true);
        Signature { params, ..Signature::new(name, doc) }
    }
}

impl Checker<'_> {
    /// The value of a parameter that is left out, if it may be. Also gives the parameter's name its type.
    pub(super) fn parameter_default(&mut self, parameter: &Parameter, field: &Field, phase: Phase) -> Option<Expr> {
        let absent = ast::Expr { span: parameter.name.span, kind: ExprKind::Literal(Value::Unit) };
        let default = parameter.default.as_ref().or(field.shape.is_optional().then_some(&absent));
        let default = default.map(|default| self.shaped(default, phase, field));
        self.note_parameter(&parameter.name, &field.shape);
        default
    }

    /// The number and the place of `alias.name`, among those that `table` gives. One that is not there is reported.
    pub(super) fn find_routine(
        &mut self,
        alias: Option<&Name>,
        name: &Name,
        what: &str,
        table: impl Fn(&Module) -> &BTreeMap<String, (usize, Span)>,
    ) -> Option<(usize, Span)> {
        let Some(alias) = alias else { return table(self.module()).get(&name.text).copied() };
        let module = self.module_named(alias)?;
        self.use_member(&alias.text, name);
        let module = &self.modules[module];
        let found = table(module).get(&name.text).copied();
        if found.is_none() && !module.doubtful.contains(&name.text) {
            let task = module
                .tasks
                .contains_key(&name.text)
                .then(|| format!("it is a task; write `call {}.{}(...)`", alias.text, name.text));
            let hint = task.or_else(|| did_you_mean(&name.text, table(module).keys()));
            self.problems
                .error(name.span, format!("the module `{}` has no {what} `{}`", alias.text, name.text))
                .suggest(hint);
        }
        found
    }

    /// One argument for each of the fields.
    pub(super) fn routine_arguments(
        &mut self,
        signature: &Signature,
        fields: &[Field],
        line: &Line,
        definition: Span,
    ) -> Vec<Option<Expr>> {
        self.refer(line.verb.span, Some(definition), |_| (signature.usage(), signature.doc.clone()));
        let mut given = self.arguments(signature, &line.arguments, line.verb.span, |checker, param, value| {
            let field = fields.iter().find(|field| field.param.name == param.name);
            match field.filter(|field| !field.shape.is_plain()) {
                Some(field) => checker.shaped(value, Phase::Step, field),
                None => checker.option(value, Phase::Step, param),
            }
        });
        fields.iter().map(|field| given.take(&field.param.name)).collect()
    }
}
