//! The lines of an action that is written in kflow, and a step's use of one.

use super::StepChecker;
use crate::body::{Body, Kind};
use crate::check::{Checker, Phase};
use crate::eval::code::{Summary, Traits};
use crate::lower::{Definition, Effect, lower};
use crate::shape::Field;
use crate::signature::Type;
use crate::syntax::ast::{self, Line, Name};

impl Checker<'_> {
    /// The lines of an action. The body has what they add to a step.
    pub(in crate::check) fn action_lines(&mut self, action: &ast::Routine, fields: &[Field]) -> (Definition, Body) {
        let (mut step, conditional) = (StepChecker { in_action: true, ..StepChecker::default() }, self.conditional);
        self.refuse_repeats(action.parameters.iter().map(|parameter| &parameter.name), "parameter");
        self.local_reads.clear();
        let parameters = self.scoped(|checker| {
            let declare = |(parameter, field): (&ast::Parameter, &Field)| {
                let default = checker
                    .parameter_default(parameter, field, Phase::Step)
                    .map(|default| step.reads(checker, default));
                let secret = field.param.kind == Type::Secret;
                let traits = if field.shape.holds_secret() { Traits::SENSITIVE } else { Traits::empty() };
                let name = step.declare(checker, &parameter.name, &Summary { traits, ..Summary::default() }, secret);
                step.lasting.declare(&name, secret, false, &[]);
                (name, default)
            };
            let parameters = action.parameters.iter().zip(fields).map(declare).collect();
            step.body.statements = step.block(checker, &action.body);
            parameters
        });
        self.conditional = conditional;
        for read in &step.body.summary.outputs {
            self.problems
                .error(read.step.span, "an action can't read an output")
                .hint("pass the value in as an argument");
        }
        step.notes.reads = self.local_reads.drain(..).map(|(name, span)| (span, name)).collect();
        let routine = lower(&step.body, step.notes, &action.name.text);
        if !step.has_broken_line {
            self.warn_of_commands_without_undo(&routine, "action", action.name.span);
        }
        step.lasting.warn(self, step.body.summary.traits.contains(Traits::SECRETS));
        (Definition { name: action.name.text.clone(), parameters, summary: step.action_summary, routine }, step.body)
    }
}

impl StepChecker {
    /// A line that uses an action which is written in kflow.
    pub(super) fn defined_action(
        &mut self,
        checker: &mut Checker,
        statement: &ast::Statement,
        alias: Option<&Name>,
        line: &Line,
    ) -> Option<Kind> {
        self.acted.get_or_insert(line.verb.span);
        let (call, action) = checker.use_action(alias, line)?;
        if self.has_deadman {
            let hint = "the host can only undo what the step itself spells out; write the action's lines here";
            checker.problems.error(line.verb.span, format!("`{}` can't be under `deadman`", call.verb)).hint(hint);
        } else if self.in_rollback && action.only_forward {
            let message = format!("`{}` can't be in a rollback block: it has `confirm` or `irreversible`", call.verb);
            checker.problems.error(line.verb.span, message);
        }
        call.arguments.iter().for_each(|(_, value)| self.body.summary.include(value.summary()));
        self.body.summary.include(&action.body.summary);
        self.body.vias.extend(action.body.vias.iter().cloned());
        self.body.vias.sort_by_key(|via| via.span);
        self.body.vias.dedup_by_key(|via| via.span);
        if !self.in_rollback {
            self.body.restart = self.body.restart.or(action.body.restart);
            self.body.has_check |= action.body.has_check;
        }
        self.notes.effects.insert(statement.span, Effect::Defined(action.definition.clone()));
        Some(Kind::Action(call))
    }
}
