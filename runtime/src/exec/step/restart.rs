//! A host remembers that a step changed its files, until the step has come past the restart that reads `changed`.

use kflow_lang::Value;
use sha2::{Digest, Sha256};

use super::run::StepRun;
use crate::failure::Failure;

/// The name of this step's marker on a host.
pub(super) fn marker(step: &StepRun) -> String {
    hex::encode(&Sha256::digest(&step.eval.id)[..12])
}

/// If a run that changed this step's files ended before the restart, `changed` is true from the start.
pub(super) async fn notice(step: &mut StepRun) -> Result<(), Failure> {
    let target = step.eval.target.clone();
    if !step.scope.reads_changed || step.restarts_due.contains_key(&target) {
        return Ok(());
    }
    let key = format!("owed@{target}");
    let is_due = match step.recall(&key)? {
        Some(is_due) => is_due == Value::Bool(true),
        None => {
            let is_due = step.connect().await?.restart_is_due(&marker(step)).await?;
            step.memory.remember(&key, Value::Bool(is_due), false);
            is_due
        }
    };
    step.eval.frame.changed |= is_due;
    step.restarts_due.insert(target, is_due);
    Ok(())
}

/// Removes the markers that this run set and, going forward, those that it found and has now honoured.
pub(in crate::exec) async fn clear(step: &StepRun) -> Result<(), Failure> {
    let mut hosts: Vec<_> = step.restarts_due.iter().filter(|(_, due)| **due).map(|(host, _)| host.clone()).collect();
    step.memory.with_node(|node| {
        let marking = node.lines.values().filter(|line| line.attempt.marks_restart);
        hosts.extend(marking.map(|line| line.attempt.host.clone()));
    });
    hosts.sort();
    hosts.dedup();
    for host in hosts {
        let host = step.eval.context.connect(&step.eval.id, &host).await?;
        // Removing a marker twice does no harm, so a link that drops here is simply tried again.
        if host.clear_restart(&marker(step)).await.is_err() {
            host.clear_restart(&marker(step)).await?;
        }
    }
    Ok(())
}
