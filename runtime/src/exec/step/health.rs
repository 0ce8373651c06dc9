//! After a step of a batch is undone, the waiting checks that held before it must hold again: a service that is not back
//! yet has to hold up the next batch's undo.

use kflow_lang::lower::Form;
use kflow_lang::{Check, Kind, Value};

use super::run::StepRun;
use crate::exec::targets::SIDE_TIMEOUT;
use crate::failure::{Failure, FailureKind};
use crate::journal::carry::health_stem;
use crate::journal::node::NodeState;

/// The step's waiting checks that can be tried without running the step, each with its key.
fn checks(step: &StepRun) -> Vec<(String, Check)> {
    let applies = step.batch.is_some() && !step.body.temporary;
    let lines =
        step.body.routine.lines.iter().take_while(|line| applies && !matches!(line.form, Form::Plain(Kind::Via(_))));
    let checks = lines.filter_map(|line| {
        let Form::Plain(Kind::Check(check)) = &line.form else { return None };
        let uses = step.eval.uses(&check.condition);
        (check.within.is_some() && !uses.locals && !uses.changed)
            .then(|| (step.memory.stem(health_stem(line.id)), check.clone()))
    });
    checks.collect()
}

/// Before the step's first change, notes which checks hold. `version == new` does not, and is not asked after an undo.
pub(super) async fn sample(step: &mut StepRun) {
    if step.batch.is_none() || step.eval.target != step.host || step.memory.with_node(NodeState::changed) == Some(true)
    {
        return;
    }
    for (key, check) in checks(step) {
        let timeout = std::mem::replace(&mut step.eval.timeout, SIDE_TIMEOUT);
        // A slow answer may have been a yes, and the undo must not be let off for it.
        let held = match step.eval.test(&check.condition).await {
            Ok(tested) => tested.holds,
            Err(failure) => failure.kind == FailureKind::Timeout,
        };
        step.eval.timeout = timeout;
        step.memory.remember(&key, Value::Bool(held), false);
    }
}

pub(in crate::exec) async fn await_return(step: &mut StepRun) -> Result<(), Failure> {
    step.eval.target.clone_from(&step.host);
    for (key, check) in checks(step) {
        if step.recall(&key)? == Some(Value::Bool(true)) {
            step.eval.check(&check, !step.secrecy.withholds).await.map_err(|failure| Failure {
                message: format!("the step is undone, but what held before it does not hold again: {failure}"),
                ..failure
            })?;
        }
    }
    Ok(())
}
