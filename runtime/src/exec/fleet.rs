//! Which steps each host has, and whether any of them is at work.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use kflow_lang::{Plan, Work};
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use crate::sync::locked;

#[derive(Default)]
pub(super) struct Fleet {
    turns: Mutex<HashMap<String, Arc<RwLock<()>>>>,
    steps: OnceLock<HashMap<String, Vec<String>>>,
    /// For each step's name, how many of its hosts have not been dropped. Holding it keeps two drops apart.
    pub remaining: Mutex<Option<HashMap<String, usize>>>,
}

impl Fleet {
    /// The ids of a host's steps. `rolling by:` changes their order in the graph, but not the ids.
    pub fn steps_on(&self, plan: &Plan, host: &str) -> &[String] {
        let by_host = self.steps.get_or_init(|| {
            let mut steps = HashMap::<_, Vec<_>>::new();
            for node in plan.graph().node_weights() {
                if let Work::Step(step) = &node.work {
                    steps.entry(step.host.clone()).or_default().push(node.id.clone());
                }
            }
            steps
        });
        by_host.get(host).map_or(&[], Vec::as_slice)
    }

    /// Held while a step works on the host. There is none while the host is being undone alone.
    pub fn share(&self, host: &str) -> Option<OwnedRwLockReadGuard<()>> {
        self.turn(host).try_read_owned().ok()
    }

    /// Waits until no step works on the host.
    pub async fn have_alone(&self, host: &str) -> OwnedRwLockWriteGuard<()> {
        self.turn(host).write_owned().await
    }

    fn turn(&self, host: &str) -> Arc<RwLock<()>> {
        locked(&self.turns).entry(host.into()).or_default().clone()
    }
}
