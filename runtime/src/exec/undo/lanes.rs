//! Changes that share a file, a folder or a unit are undone in the reverse of the journal's order, whatever steps made them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::exec::context::paused;
use crate::failure::Failure;
use crate::journal::node::Entry;
use crate::journal::record::Undo;
use crate::op::entry::folders_above;
use crate::sync::locked;

#[derive(Default)]
pub(in crate::exec) struct Lanes {
    /// The entries that are yet to be undone in each lane.
    waiting: Mutex<BTreeMap<String, BTreeSet<u64>>>,
    moved: Notify,
}

fn lanes_of(entry: &Entry) -> impl Iterator<Item = &String> {
    let change = if let Undo::Change(change) = &entry.undo { Some(change) } else { None };
    change.into_iter().flat_map(|change| change.lane.iter().chain(&change.place))
}

impl Lanes {
    pub fn join(&self, entry: &Entry) {
        let mut waiting = locked(&self.waiting);
        for lane in lanes_of(entry) {
            waiting.entry(lane.clone()).or_default().insert(entry.record);
        }
    }

    pub fn leave(&self, entry: &Entry) {
        let mut waiting = locked(&self.waiting);
        for lane in lanes_of(entry) {
            if waiting.get_mut(lane).is_some_and(|entries| entries.remove(&entry.record) && entries.is_empty()) {
                waiting.remove(lane);
            }
            self.moved.notify_waiters();
        }
    }

    /// Whether the entry's lanes, and the paths above and below it, hold nothing that came after the record `since`.
    pub fn is_clear(&self, entry: &Entry, since: u64) -> bool {
        let waiting = locked(&self.waiting);
        lanes_of(entry).all(|lane| {
            let above = folders_above(lane).chain([lane.as_str()]).filter_map(|lane| waiting.get(lane));
            // `0` is the character after `/`.
            let below = waiting.range(format!("{lane}/")..format!("{lane}0")).map(|(_, entries)| entries);
            above.chain(below).all(|entries| entries.last() <= Some(&since))
        })
    }

    pub async fn turn(&self, entry: &Entry, since: u64, stopping: CancellationToken) -> Result<(), Failure> {
        loop {
            let moved = self.moved.notified();
            if self.is_clear(entry, since) {
                return Ok(());
            }
            stopping.run_until_cancelled(moved).await.ok_or_else(|| paused("the rollback was stopped"))?;
        }
    }
}
