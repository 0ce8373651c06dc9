//! Evaluates a rollback block in a dry run, as far as that needs no host, so that a mistake in it is found before the
//! block is needed.

use std::sync::Arc;

use kflow_lang::lower::{Form, Line, flatten};
use kflow_lang::{Expr, Fault, Frame, Kind, Value};

use super::run::StepRun;
use crate::exec::bridge::{Bridge, failure_of};
use crate::failure::Failure;

/// More turns of a loop than this would find nothing new.
const MOST_TURNS: usize = 100;

struct Vetting<'a> {
    step: &'a StepRun,
    frame: Frame,
    turns: usize,
}

/// A mistake in lines that are not `certain` to run is only a warning: the `if` around them may guard against it.
pub(super) fn vet(step: &StepRun, line: &Line, certain: bool) -> Result<(), Failure> {
    let Some(block) = line.as_block() else { return Ok(()) };
    Vetting { step, frame: Frame { changed: true, ..step.eval.frame.clone() }, turns: 0 }.lines(&block.lines, certain)
}

impl Vetting<'_> {
    fn lines(&mut self, lines: &[Line], certain: bool) -> Result<(), Failure> {
        lines.iter().try_for_each(|line| self.line(line, certain))
    }

    fn line(&mut self, line: &Line, certain: bool) -> Result<(), Failure> {
        match &line.form {
            Form::If { condition, then, otherwise } => match self.value(condition, certain)? {
                Some(Value::Bool(holds)) => self.lines(if holds { then } else { otherwise }, certain),
                _ => self.perhaps(line),
            },
            Form::For { name, list, body } => match self.value(list, certain)? {
                Some(Value::List(items)) if self.turns + items.len() <= MOST_TURNS => {
                    self.turns += items.len();
                    items.into_iter().try_for_each(|item| {
                        self.frame.locals.insert(name.clone(), Arc::new(item));
                        self.lines(body, certain)
                    })
                }
                _ => self.perhaps(line),
            },
            Form::Plain(Kind::Let { name, value }) => {
                match self.value(value, certain)? {
                    Some(value) => self.frame.locals.insert(name.clone(), Arc::new(value)),
                    None => self.frame.locals.remove(name),
                };
                Ok(())
            }
            form => {
                let options = match form {
                    Form::Plain(Kind::Check(check)) => vec![&check.within, &check.every, &check.holds],
                    _ => Vec::new(),
                };
                let mut expressions = line.expressions().into_iter().chain(options.into_iter().flatten());
                expressions.try_for_each(|expr| self.value(expr, certain).map(drop))
            }
        }
    }

    /// Reads the bodies of an `if` or `for` that can't be decided. What they assign is unknown before and after.
    fn perhaps(&mut self, line: &Line) -> Result<(), Failure> {
        for branch in line.branches() {
            self.forget_assigned(line);
            self.lines(branch, false)?;
        }
        self.forget_assigned(line);
        Ok(())
    }

    fn forget_assigned(&mut self, line: &Line) {
        for line in flatten(std::slice::from_ref(line)) {
            if let Form::Plain(Kind::Let { name, .. }) | Form::For { name, .. } = &line.form {
                self.frame.locals.remove(name);
            }
        }
    }

    /// `None` if only the real run can know it.
    fn value(&self, expr: &Expr, certain: bool) -> Result<Option<Value>, Failure> {
        let eval = &self.step.eval;
        if self.step.scope.routine.locals_in(expr.span).any(|name| !self.frame.locals.contains_key(name)) {
            return Ok(None);
        }
        let bridge = Bridge::without_probes(&eval.context);
        match eval.plan.eval(expr, &self.frame, bridge.clone()) {
            Err(error) if matches!(error.fault, Fault::Failed(_)) && !bridge.wanted_thread() => {
                let mut failure = failure_of(&eval.plan, error);
                if certain {
                    failure.message.insert_str(0, "a rollback block would fail: ");
                    return Err(failure);
                }
                let at = eval.plan.locate(expr.span);
                eval.context.warn(&eval.id, format!("a rollback block may fail at {}:{}: {failure}", at.file, at.line));
                Ok(None)
            }
            value => Ok(value.ok()),
        }
    }
}
