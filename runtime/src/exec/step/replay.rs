//! What the modes that follow the journal have in common: finding a line done, and pushing the way back.

use std::sync::Arc;

use kflow_lang::Kind;
use kflow_lang::lower::{Act, Effect, Form};

use super::interpret::At;
use super::run::StepRun;
use crate::failure::Failure;
use crate::journal::node::Line;
use crate::journal::record::{Nature, Undo};
use crate::secret::Sealed;

/// Tells the step's memory of an action, before it is replayed or made.
pub(super) fn pass_action(step: &mut StepRun, at: At<'_>, act: &Act) {
    if !at.first_try {
        return;
    }
    step.memory.pass_action(at.line.id, act, at.key);
    let is_loose = match act.effect {
        Effect::Command => step.scope.caller.is_some() && act.undone_by.is_empty(),
        _ => step.memory.line(at.key).is_some_and(|line| line.attempt.nature != Nature::Converges),
    };
    if is_loose {
        step.memory.pass_loose_command(at.key);
    }
}

/// Takes over the change that an earlier sitting made, with its result.
pub(super) fn adopt(step: &mut StepRun, act: &Act, line: Line, result: Option<Sealed>) -> Result<(), Failure> {
    step.report_change(line.attempt.summary, None);
    if let (Some(name), Some(result)) = (&act.call.bind, result) {
        let result = step.eval.context.secrets.open(&result)?;
        step.bind(name, Arc::new(result), step.secrecy.makes_secrets);
    }
    Ok(())
}

pub(super) async fn push_way_back(step: &mut StepRun, at: At<'_>) -> Result<(), Failure> {
    let undo = match &at.line.form {
        Form::Plain(Kind::Irreversible(why)) => {
            let why = step.eval.text(why).await?;
            Undo::Irreversible { why: step.eval.context.secrets.redacted(why) }
        }
        Form::Undo(block) => {
            step.memory.pass_block(at.line.id, block, at.key);
            let Some(index) = block.index else { return Ok(()) };
            // The block takes along the variables that it reads, as they are now.
            let read = step.scope.routine.locals_in(at.line.span);
            let locals = read.filter_map(|name| step.eval.frame.locals.get_key_value(name)).map(|(name, value)| {
                (name.clone(), step.memory.seal(value, step.secrecy.hidden_locals.contains(name)))
            });
            Undo::Block { index, host: step.eval.target.clone(), locals: locals.collect() }
        }
        _ => return Ok(()),
    };
    step.memory.push(at.key, undo, &step.body.routine);
    Ok(())
}
