//! Runs the commands that only read. They never touch the state folder.

use std::time::Duration;

use kflow_lang::CommandResult;

use super::interface::ProbeOptions;
use super::render::script_text;
use super::session::Session;
use super::wire::{Call, printed};
use crate::failure::{Failure, FailureKind};
use crate::op::Script;

/// How long after a deadline the host may take to end a command's processes and say so.
pub(super) const KILL_PATIENCE: Duration = Duration::from_secs(45);

impl Session {
    pub(crate) async fn sh(&self, script: &Script, options: ProbeOptions) -> Result<CommandResult, Failure> {
        self.send_script(Call::reading("k_probe"), script, options).await
    }

    pub(super) async fn send_script(
        &self,
        call: Call,
        script: &Script,
        options: ProbeOptions,
    ) -> Result<CommandResult, Failure> {
        let call = call.time(Some(options.timeout)).arg(script_text(script)?);
        let call = call.args(&script.user);
        let mut reply = self.ask(&call, options.watch, options.timeout.saturating_add(KILL_PATIENCE)).await?;
        let ending = reply.ending().ok_or_else(|| reply.failure("run the probe"))?;
        let result = ending.result;
        let failure = match (ending.verdict.as_str(), result.code) {
            ("timeout" | "survived", _) => {
                let time = humantime::format_duration(options.timeout);
                Failure::of(FailureKind::Timeout, format!("the probe timed out after {time}"))
            }
            (_, code @ 129..=159) => Failure::new(format!("the probe was ended by signal {}", code - 128)),
            _ => return Ok(result),
        };
        Err(failure.with_output(None, printed(&result)))
    }
}
