//! The mode that replays an interrupted step as far as it got, to push the rollback blocks that follow what it did.

use async_trait::async_trait;
use kflow_lang::Check;
use kflow_lang::lower::Act;

use super::interpret::{self, At, Mode};
use super::replay;
use super::run::{Product, StepRun, Stop};
use super::settle::judge_lost;
use crate::failure::{Failure, FailureKind};
use crate::journal::record::Nature;
use crate::journal::status::{LineStatus, StepStatus};

struct CatchUp;

/// Every attempt must have been settled.
pub(in crate::exec) async fn catch_up(step: &mut StepRun) -> Result<(), Failure> {
    let routine = step.body.routine.clone();
    if step.memory.with_node(|node| node.status) != Some(StepStatus::Underway) || !routine.declares_undo {
        return Ok(());
    }
    let replayed = interpret::lines(step, &mut CatchUp, &routine.lines).await;
    step.memory.drop_unwritten();
    step.restarts_due.clear();
    step.product = Product::default();
    match replayed {
        // Any other failure is where the step itself would have ended.
        Err(Stop::Failed(failure)) if matches!(failure.kind, FailureKind::Paused | FailureKind::NotStarted) => {
            Err(failure)
        }
        _ => Ok(()),
    }
}

#[async_trait]
impl Mode for CatchUp {
    async fn action(&mut self, step: &mut StepRun, at: At<'_>, act: &Act) -> Result<(), Stop> {
        let found_right = step.recall(at.key)?.is_some();
        let Some(line) = step.memory.line(at.key).filter(|line| line.touched()) else {
            return if found_right { Ok(()) } else { Err(Stop::CaughtUp) };
        };
        replay::pass_action(step, at, act);
        let result = match (&line.status, line.attempt.nature) {
            (LineStatus::Applied(result), _) if line.attempt.last => result.clone(),
            (LineStatus::Lost, Nature::Command) if judge_lost(step, at.key, &line, true).await? => None,
            _ if found_right => None,
            _ => return Err(Stop::CaughtUp),
        };
        Ok(replay::adopt(step, act, line, result)?)
    }

    async fn check(&mut self, _: &mut StepRun, _: At<'_>, _: &Check) -> Result<(), Stop> {
        Ok(())
    }

    async fn confirm(&mut self, _: &mut StepRun, _: At<'_>, _: String) -> Result<(), Stop> {
        Err(Stop::CaughtUp)
    }

    async fn way_back(&mut self, step: &mut StepRun, at: At<'_>) -> Result<(), Stop> {
        Ok(replay::push_way_back(step, at).await?)
    }
}
