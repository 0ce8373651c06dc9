//! Arms and disarms the timer with which a host undoes a step by itself.

use std::time::Duration;

use super::apply::streams;
use super::interface::{Armed, Deadman};
use super::program::{CHANGING, READING};
use super::render::Wrapping;
use super::session::Session;
use super::wire::Call;
use crate::failure::{Failure, FailureKind};
use crate::op::Op;
use crate::sync::locked;

/// One undo that hangs must not keep the host out of reach for ever.
const UNDO_TIMEOUT: Duration = Duration::from_secs(15 * 60);

impl Session {
    /// Has the host run `undo`, in this order, unless it is disarmed within `after`. Arming again replaces both.
    pub async fn arm(&self, id: &str, after: Duration, undo: &[Op]) -> Result<Armed, Failure> {
        self.claim().await?;
        let mut steps = String::new();
        for (index, op) in undo.iter().enumerate() {
            if streams(op).is_some() {
                return Err(Failure::new(format!(
                    "a dead-man switch can't {}: the content is too large",
                    op.describe()
                )));
            }
            let attempt = format!("deadman-{id}-undo-{index}");
            let wrapping = Wrapping { id: &attempt, timeout: Some(UNDO_TIMEOUT), ..Wrapping::default() };
            steps += &format!("{} || return\n", self.render(op, &wrapping, true).await?.text);
        }
        let program = format!("{}{}", *READING, *CHANGING);
        let call = Call::changing("k_arm").arg(id).time(Some(after)).args([steps + "true", program]);
        let reply = self.query_urgently(call, "arm the dead-man switch").await?;
        match reply.text("decided").as_deref() {
            Some("revert") => Err(Failure::of(FailureKind::Reverted, "the host's dead-man switch has undone the step")),
            Some(_) => Err(Failure::new("the dead-man switch was already disarmed")),
            None => Ok(Armed { survives_reboot: reply.has("persistent") }),
        }
    }

    /// Stops the timer if it has not fired. Waits up to `patience` for a host that is away or a revert under way.
    pub async fn disarm(&self, id: &str, patience: Duration) -> Result<Deadman, Failure> {
        let call = Call::changing("k_disarm").arg(id);
        let reply = self.poll(call, "disarm the dead-man switch", patience, "reverting").await?;
        if reply.has("disarmed") {
            return Ok(Deadman::Disarmed);
        }
        locked(&self.shared.writes).forget_all();
        match reply.text("result").as_deref() {
            Some("reverted") => Ok(Deadman::Reverted),
            Some(failed) => Ok(Deadman::RevertFailed(failed.trim_start_matches("failed").trim().into())),
            None => Err(Failure::of(FailureKind::OutcomeUnknown, "the host is still undoing the step by itself")),
        }
    }
}
