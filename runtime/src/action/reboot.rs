//! `reboot`.

use async_trait::async_trait;
use kflow_lang::{Args, Signature};

use super::{Action, Change, Inspector};
use crate::failure::Failure;
use crate::op::{Op, Work};

pub(super) struct Reboot(Signature);

impl Reboot {
    pub fn new() -> Reboot {
        Reboot(Signature::new(
            "reboot",
            "Reboots the host and waits until it answers with a new boot id: for the step's `timeout`, or 15 minutes. It \
             always acts, so put it under `if changed` or a guard. An undo restores files, but does not reboot again.",
        ))
    }
}

#[async_trait]
impl Action for Reboot {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, host: &Inspector<'_>, _args: &Args) -> Result<Vec<Change>, Failure> {
        if host.target.is_local() {
            return Err(Failure::new("refusing to reboot the machine that kflow runs on"));
        }
        let leftover = Some("a reboot is owed: the host started with the changes that were undone".into());
        Ok(vec![Change { leftover, ..Change::new("reboot", Op(Work::Reboot)) }])
    }

    fn lane(&self, _args: &Args) -> Option<String> {
        Some("reboot".into())
    }
}
