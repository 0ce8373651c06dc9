//! Reboots a host and waits until it is back.

use std::time::{Duration, Instant};

use kflow_lang::CommandResult;

use super::interface::Attempt;
use super::interface::ProbeOptions;
use super::session::Session;
use crate::failure::{Failure, FailureKind};
use crate::op::{Op, Script};
use crate::sync::locked;

/// The shutdown may end this command before it exits, which is no failure.
pub(super) const COMMAND: &str =
    r#"trap 'exit 0' TERM HUP; PATH=$PATH:/usr/sbin:/sbin; sync; reboot || [ $? -gt 128 ]"#;
/// sshd answers early in the boot, when the next step would find services still starting.
const AWAIT_SYSTEMD: &str = "[ ! -d /run/systemd/system ] || systemctl is-system-running --wait";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const REPLY_PATIENCE: Duration = Duration::from_secs(60);

impl Session {
    pub(super) async fn reboot(&self, attempt: &Attempt<'_>, op: &Op) -> Result<CommandResult, Failure> {
        let (began, timeout) = (Instant::now(), attempt.timeout.unwrap_or(DEFAULT_TIMEOUT));
        let old_boot = self.current_boot().await?;
        match tokio::time::timeout(REPLY_PATIENCE, self.attempt(attempt, op)).await {
            Ok(Err(failure))
                if failure.kind != FailureKind::OutcomeUnknown && failure.code.is_none_or(|code| code <= 128) =>
            {
                return Err(failure);
            }
            _ => (attempt.output)("waiting for the host to come back"),
        }
        let back = async {
            loop {
                self.drop_links();
                tokio::time::sleep(Duration::from_secs(2)).await;
                if self.current_boot().await.is_ok_and(|boot| boot != old_boot) {
                    break;
                }
            }
        };
        let waited = tokio::time::timeout(timeout.saturating_sub(began.elapsed()), back).await;
        locked(&self.shared.writes).forget_all();
        if waited.is_err() {
            let message =
                format!("{} did not come back within {}", self.target.name, humantime::format_duration(timeout));
            return Err(Failure::of(FailureKind::OutcomeUnknown, message));
        }
        // A unit that fails or never finishes starting is for the recipe's own checks to judge.
        let _ = self
            .sh(&Script::new(AWAIT_SYSTEMD), ProbeOptions { timeout: Duration::from_secs(120), watch: false })
            .await;
        Ok(CommandResult::default())
    }

    async fn current_boot(&self) -> Result<Vec<u8>, Failure> {
        self.read_file("/proc/sys/kernel/random/boot_id", true).await
    }
}
