//! The one transition function. A live run and a replayed journal pass through it alike.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use super::record::{Attempt, End, Extent, Finished, Intent, Nature, Record, RunState, Switch, Undo, Unwinding};
use crate::event::{Status, UndoReport};
use crate::outcome::{Outcome, WatchReport};
use crate::secret::Sealed;
use crate::transport::Identity;

#[derive(Clone, Default)]
pub(crate) struct State {
    pub records: u64,
    pub epoch: u64,
    pub revision: u64,
    pub nodes: IndexMap<String, NodeState>,
    pub claimed: IndexMap<String, Identity>,
    pub sourced: HashMap<String, String>,
    pub orders: BTreeMap<String, Vec<String>>,
    /// Set while the run goes backward.
    pub turned: Option<Extent>,
    /// The rollback is over. The run faces forward again only once that has been reported, by closing the sitting.
    pub returned: bool,
    /// The extent of the latest rollback, if a person asked for it.
    pub asked_back: Option<Extent>,
    pub watches: IndexMap<(String, String), WatchReport>,
    pub outcome: Option<Box<Outcome>>,
    pub closed: Option<RunState>,
    /// Diffs and output are most of a journal, and only a reader of its history wants them.
    pub keeps_changes: bool,
}

#[derive(Clone, Default)]
pub(crate) struct NodeState {
    /// Going forward has nothing more to do here.
    pub done: bool,
    pub saved: HashMap<String, Sealed>,
    pub lines: IndexMap<String, Line>,
    pub stack: Vec<Entry>,
    pub switch: Option<Switch>,
    /// The host's switch fired and undid the stack.
    pub reverted: bool,
    pub finished: Option<Box<Finished>>,
    pub undo: Option<Box<UndoReport>>,
}

/// The latest attempt at one line.
#[derive(Clone)]
pub(crate) struct Line {
    pub attempt: Attempt,
    pub record: u64,
    pub end: Option<End>,
    /// The sitting that made the attempt was closed, so a person has seen how it ended.
    pub reported: bool,
    /// An earlier attempt at this line may have changed something.
    touched_before: bool,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub record: u64,
    pub key: String,
    pub undo: Undo,
    pub popped: bool,
}

impl Line {
    /// An intent with no end counts as a change.
    pub fn touched(&self) -> bool {
        self.touched_before || !matches!(self.end, Some(End::NeverRan))
    }

    pub fn applied(&self) -> bool {
        matches!(self.end, Some(End::Applied(_)))
    }

    pub fn is_undecided(&self) -> bool {
        matches!(self.end, None | Some(End::Lost))
    }

    pub fn is_forward_command(&self) -> bool {
        !self.attempt.backward && self.attempt.nature != Nature::Converges
    }
}

impl NodeState {
    /// Something that this step did may still be on a host.
    pub fn changed(&self) -> bool {
        self.switch.is_some()
            || self.reverted
            || self.lines.values().any(|line| !line.attempt.backward && line.touched())
    }

    /// The entry past which the stack does not unwind.
    pub fn barrier(&self) -> Option<&Entry> {
        self.stack.iter().rfind(|entry| matches!(entry.undo, Undo::Irreversible { .. }))
    }

    /// Its latest try at going forward came to an end that was seen.
    pub fn ended(&self) -> bool {
        self.done || self.finished.is_some() || self.undo.is_some()
    }

    fn intend(&mut self, record: u64, Intent { key, attempt, undo, .. }: Intent) -> Result<(), String> {
        let earlier = self.lines.get(&key);
        if earlier.is_some_and(|line| line.end.is_none()) {
            return Err(format!("line {key} began again before its last attempt ended"));
        }
        if !attempt.backward {
            (self.finished, self.undo) = (None, None);
        }
        let touched_before = earlier.is_some_and(Line::touched);
        self.stack.extend(undo.map(|undo| Entry { record, key: key.clone(), undo, popped: false }));
        self.lines.insert(key, Line { attempt, record, end: None, reported: false, touched_before });
        Ok(())
    }

    fn end(&mut self, key: &str, end: End) -> Result<(), String> {
        let line = self.lines.get_mut(key).filter(|line| line.is_undecided());
        let line = line.ok_or_else(|| format!("line {key} ended without having begun"))?;
        if matches!(end, End::NeverRan) {
            self.stack.retain(|entry| entry.record != line.record);
        }
        line.end = Some(end);
        Ok(())
    }

    fn unwind(&mut self, how: Unwinding) {
        match how {
            Unwinding::Stuck => {}
            Unwinding::Whole | Unwinding::Expired => {
                let done = self.done && how == Unwinding::Expired;
                *self = Self { done, finished: self.finished.take(), undo: self.undo.take(), ..Self::default() };
            }
            Unwinding::Partial => {
                let barrier = self.barrier().map_or(0, |entry| entry.record);
                let popped = |entry: &&Entry| entry.popped;
                // A block says what it does, not which of the commands before it that undoes.
                let block_ran = self.stack.iter().filter(popped).any(|entry| matches!(entry.undo, Undo::Block { .. }));
                self.done &= !self.stack.iter().any(|entry| entry.popped);
                self.stack.retain(|entry| !entry.popped);
                self.lines.retain(|_, line| line.is_forward_command() || line.record < barrier);
                for line in self.lines.values_mut().filter(|line| block_ran && line.record > barrier) {
                    line.end = line.end.take().map(|end| if matches!(end, End::Applied(_)) { End::Lost } else { end });
                }
                self.saved.retain(|key, _| !key.starts_with(UNDO_PREFIX));
            }
        }
    }
}

/// Begins the key of each line that runs as part of an undo.
pub(crate) const UNDO_PREFIX: &str = "undo/";

impl State {
    pub fn node(&self, id: &str) -> Option<&NodeState> {
        self.nodes.get(id)
    }

    pub fn is_done(&self, id: &str) -> bool {
        self.node(id).is_some_and(|node| node.done)
    }

    pub fn is_changed(&self, id: &str) -> bool {
        self.node(id).is_some_and(NodeState::changed)
    }

    pub fn is_going_back(&self) -> bool {
        self.turned.is_some() && !self.returned
    }

    pub fn has_changes(&self) -> bool {
        self.nodes.values().any(NodeState::changed)
    }

    /// Refuses a record that no run could have made here.
    pub fn apply(&mut self, record: Record) -> Result<(), String> {
        let number = self.records + 1;
        match record {
            Record::Sitting { epoch, .. } if epoch <= self.epoch => return Err(format!("sitting {epoch} came twice")),
            Record::Sitting { epoch, revision } => (self.epoch, self.revision, self.closed) = (epoch, revision, None),
            _ if self.closed.is_some() || self.epoch == 0 => return Err("a record stands outside a sitting".into()),
            Record::Claimed { host, identity } => drop(self.claimed.insert(host, identity)),
            Record::Sourced { path, sha256 } => drop(self.sourced.insert(path, sha256)),
            Record::Ordered { stage, hosts } => drop(self.orders.insert(stage, hosts)),
            Record::Saved { node, key, value } => drop(self.entry(node).saved.insert(key, value)),
            Record::Intent(intent) => self.entry(intent.node.clone()).intend(number, *intent)?,
            Record::Ended { node, key, end } => self.entry(node).end(&key, end)?,
            Record::Pushed { node, key, undo } => {
                self.entry(node).stack.push(Entry { record: number, key, undo, popped: false });
            }
            Record::Armed { node, switch } => self.entry(node).switch = Some(switch),
            Record::Disarmed { node, reverted } => {
                let node = self.entry(node);
                node.switch.take().ok_or("a switch was disarmed that was not armed")?;
                node.reverted = reverted;
            }
            Record::Finished(finished) => self.finish(finished)?,
            Record::Passed { node } => self.entry(node).done = true,
            Record::Turned { extent, asked } => {
                (self.turned, self.returned) = (Some(extent.clone()), false);
                self.asked_back = asked.then_some(extent);
            }
            Record::Popped { node, entry } => {
                let entry = self.entry(node).stack.iter_mut().rfind(|pushed| pushed.record == entry && !pushed.popped);
                entry.ok_or("an undo was done that was not pushed")?.popped = true;
            }
            Record::Unwound { node, how, report } => {
                let node = self.entry(node);
                node.unwind(how);
                node.undo = report.or(node.undo.take());
            }
            Record::Returned if self.turned.is_none() => return Err("a rollback ended that had not begun".into()),
            Record::Returned => self.returned = true,
            Record::Sampled(report) => drop(self.watches.insert((report.id.clone(), report.host.clone()), report)),
            Record::Concluded(outcome) => self.outcome = Some(outcome),
            Record::Closed { state } => self.close(state),
        }
        self.records = number;
        Ok(())
    }

    fn finish(&mut self, mut finished: Box<Finished>) -> Result<(), String> {
        if !self.keeps_changes {
            finished.report.changes = Vec::new();
        }
        let node = self.entry(finished.report.id.clone());
        if node.done {
            return Err(format!("{} finished twice", finished.report.id));
        }
        node.done = finished.report.status != Status::Failed;
        (node.finished, node.undo) = (Some(finished), None);
        // Most steps have one change, and room for four would be most of a large run's memory.
        node.lines.shrink_to_fit();
        node.stack.shrink_to_fit();
        Ok(())
    }

    fn close(&mut self, state: RunState) {
        // With nothing left on the hosts, a later try may meet machines that were made anew.
        if state == RunState::RolledBack {
            let changed = self.nodes.values().flat_map(|node| node.lines.values());
            let changed: std::collections::HashSet<_> = changed.map(|line| &line.attempt.host).collect();
            self.claimed.retain(|host, _| changed.contains(host));
            self.sourced.clear();
        }
        let lines = self.nodes.values_mut().flat_map(|node| node.lines.values_mut());
        lines.for_each(|line| line.reported = line.end.is_some());
        self.turned.take_if(|_| self.returned);
        self.closed = Some(state);
    }

    fn entry(&mut self, id: String) -> &mut NodeState {
        self.nodes.entry(id).or_default()
    }
}
