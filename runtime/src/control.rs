//! Stops or approves a run from outside, while it runs.

use std::collections::HashSet;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// A handle on a run. Clones act on the same run, from any thread.
#[derive(Clone, Default)]
pub struct Control {
    pub(crate) stopping: CancellationToken,
    pub(crate) stopping_now: CancellationToken,
    approved: watch::Sender<HashSet<String>>,
}

impl Control {
    /// Lets running steps finish and starts no others. The run can be resumed.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    /// Stops waiting for running steps too. Their commands go on, and resume learns from the hosts how they ended.
    pub fn stop_now(&self) {
        self.stopping.cancel();
        self.stopping_now.cancel();
    }

    /// Answers a step's `confirm` with yes, now or when it is reached.
    pub fn approve(&self, step: impl Into<String>) {
        self.approved.send_modify(|approved| approved.extend([step.into()]));
    }

    pub(crate) fn approved(&self) -> HashSet<String> {
        self.approved.borrow().clone()
    }

    /// Ends when the node is approved.
    pub(crate) async fn approval(&self, id: &str, name: &str) {
        let mut approved = self.approved.subscribe();
        drop(approved.wait_for(|approved| approved.iter().any(|word| names_step(word, id, name))).await);
    }
}

/// A step is named by its node's id, by its name on all hosts, or by the end of that name.
pub(crate) fn names_step(word: &str, id: &str, name: &str) -> bool {
    [id, name]
        .iter()
        .any(|whole| whole.strip_suffix(word).is_some_and(|before| before.is_empty() || before.ends_with('.')))
}
