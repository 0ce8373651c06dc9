//! Named locks, and the job slot that a running step holds.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit};

use crate::sync::locked;

#[derive(Default)]
pub(super) struct Locks(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

pub(super) type Held = OwnedMutexGuard<()>;

impl Locks {
    pub fn get(&self, name: String) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = locked(&self.0);
        if locks.len() == locks.capacity() {
            locks.retain(|_, lock| lock.strong_count() > 0);
            let live = locks.len();
            locks.reserve(live);
        }
        let entry = locks.entry(name).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let lock = Arc::default();
            *entry = Arc::downgrade(&lock);
            lock
        })
    }
}

/// One of the `--jobs` slots.
#[derive(Default)]
pub(super) struct Slot(pub Option<OwnedSemaphorePermit>);

impl Slot {
    /// Gives the slot up while waiting for a person, a delay or another step, which may need it.
    pub async fn idle<T>(&mut self, wait: impl Future<Output = T>) -> T {
        let slots = self.0.take().map(|permit| permit.semaphore().clone());
        let result = wait.await;
        if let Some(slots) = slots {
            self.0 = slots.acquire_owned().await.ok();
        }
        result
    }
}
