//! The state of a run. A live run and a replayed journal both build it through `State::apply`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;

use super::node::{DeadmanStatus, Entry, NodeState};
use super::record::{Carried, Record, Started};
use super::status::{Direction, Retreat, RunEvent, StepEvent, StepStatus};
use crate::outcome::{Origin, Outcome, RunState, WatchReport};
use crate::transport::Identity;

#[derive(Clone, Default)]
pub(crate) struct State {
    pub records: u64,
    pub epoch: u64,
    pub revision: u64,
    /// The format that the latest sitting wrote.
    pub format: u32,
    /// Who took the run up, for each sitting that says so.
    pub origins: Vec<Origin>,
    pub nodes: IndexMap<String, NodeState>,
    pub claimed: IndexMap<String, Identity>,
    /// The hosts that the run has claimed, and on which it has left nothing.
    pub vacated: Vec<String>,
    /// The hosts that the run goes on without, each with its steps that a checkpoint keeps.
    pub dropped: IndexMap<String, BTreeSet<String>>,
    pub sourced: HashMap<String, String>,
    pub orders: BTreeMap<String, Vec<String>>,
    pub direction: Direction,
    pub watches: IndexMap<(String, String), WatchReport>,
    pub outcome: Option<Box<Outcome>>,
    pub closed: Option<RunState>,
    /// Diffs and output are most of a journal, and only a reader of its history wants them.
    pub keeps_changes: bool,
}

impl State {
    pub fn node(&self, id: &str) -> Option<&NodeState> {
        self.nodes.get(id)
    }

    pub fn status(&self, id: &str) -> StepStatus {
        self.node(id).map(|node| node.status).unwrap_or_default()
    }

    pub fn is_done(&self, id: &str) -> bool {
        self.status(id).is_done()
    }

    pub fn is_changed(&self, id: &str) -> bool {
        self.node(id).is_some_and(NodeState::changed)
    }

    /// Whether this is a step of a dropped host, and no checkpoint keeps it.
    pub fn is_forfeit(&self, id: &str) -> bool {
        id.rsplit_once('@').and_then(|(_, host)| self.dropped.get(host)).is_some_and(|kept| !kept.contains(id))
    }

    /// Whether this step of a dropped host was to be undone, and its changes are still there.
    pub fn is_undo_owed(&self, id: &str) -> bool {
        self.is_forfeit(id) && self.is_changed(id)
    }

    pub fn has_forfeit_changes(&self) -> bool {
        self.nodes.keys().any(|id| self.is_undo_owed(id))
    }

    pub fn is_going_back(&self) -> bool {
        matches!(self.direction, Direction::Backward(_))
    }

    pub fn has_changes(&self) -> bool {
        self.nodes.values().any(NodeState::changed)
    }

    /// Refuses a record that no run could have made here.
    pub fn apply(&mut self, record: Record) -> Result<(), String> {
        let number = self.records + 1;
        match record {
            Record::Started(started) => self.start(*started)?,
            _ if self.closed.is_some() || self.epoch == 0 => return Err("a record stands outside a sitting".into()),
            Record::Claimed { host, identity } => drop(self.claimed.insert(host, identity)),
            Record::Sourced { path, sha256 } => drop(self.sourced.insert(path, sha256)),
            Record::Ordered { stage, hosts } => drop(self.orders.insert(stage, hosts)),
            Record::Saved { node, key, value } => drop(self.entry(node).saved.insert(key, (number, value))),
            Record::Intent(intent) => self.entry(intent.node.clone()).intend(number, *intent)?,
            Record::Ended { node, key, end } => self.entry(node).end(&key, end)?,
            Record::Pushed { node, key, undo, below } => {
                self.entry(node).push(Entry { record: number, key, undo, popped: false }, below);
            }
            Record::Linked { node, command, link } => self.entry(node).link(command, link),
            Record::Armed { node, switch } => self.entry(node).deadman = DeadmanStatus::Armed(switch),
            Record::Disarmed { node, reverted } => self.entry(node).disarm(reverted)?,
            Record::Finished(mut finished) => {
                if !self.keeps_changes {
                    finished.report.changes = Vec::new();
                }
                self.entry(finished.report.id.clone()).finish(finished)?;
            }
            // A stage's start is passed again when the stage is resumed.
            Record::Passed { node } if self.is_done(&node) => {}
            Record::Passed { node } => self.entry(node).advance(StepEvent::Finishes { failed: false })?,
            Record::WentBack { extent, asked } => self.turn(RunEvent::GoesBack(Retreat { extent, asked }))?,
            Record::Repeated { node } => self.entry(node).repeat()?,
            Record::Dropped { host, kept } => drop(self.dropped.insert(host, kept)),
            Record::Rejoined { host } => {
                self.dropped.shift_remove(&host).ok_or("a host came back that had not been dropped")?;
            }
            Record::Popped { node, entry } => self.entry(node).pop(entry)?,
            Record::Unwound { node, how, report, time } => {
                let has_links = self.format > 1;
                let node = self.entry(node);
                node.unwind(how, has_links)?;
                if report.is_some() {
                    (node.undo, node.undo_time) = (report, time);
                }
            }
            Record::Returned => self.turn(RunEvent::Returns)?,
            Record::Sampled(report) => drop(self.watches.insert((report.id.clone(), report.host.clone()), report)),
            Record::Concluded(outcome) => self.outcome = Some(outcome),
            Record::Closed { state, .. } => self.close(state)?,
        }
        self.records = number;
        Ok(())
    }

    fn start(&mut self, Started { epoch, revision, format, origin, carried }: Started) -> Result<(), String> {
        if epoch <= self.epoch {
            return Err(format!("sitting {epoch} came twice"));
        }
        (self.epoch, self.revision, self.format, self.closed) = (epoch, revision, format, None);
        self.origins.extend(origin);
        for (node, Carried { stems, links }) in carried {
            let node = self.entry(node);
            node.stems = stems;
            links.into_iter().for_each(|(command, link)| node.link(command, link));
        }
        Ok(())
    }

    fn turn(&mut self, event: RunEvent) -> Result<(), String> {
        self.direction = self.direction.next(event)?;
        Ok(())
    }

    fn close(&mut self, state: RunState) -> Result<(), String> {
        // With nothing left on the hosts, a later try may meet machines that were made anew.
        if state == RunState::RolledBack {
            let changed = self.nodes.values().flat_map(|node| node.lines.values());
            let changed: HashSet<_> = changed.map(|line| &line.attempt.host).collect();
            self.vacated.extend(self.claimed.extract_if(.., |host, _| !changed.contains(host)).map(|(host, _)| host));
            self.sourced.clear();
        }
        let lines = self.nodes.values_mut().flat_map(|node| node.lines.values_mut());
        lines.for_each(|line| line.reported = !line.is_open());
        self.closed = Some(state);
        self.turn(RunEvent::IsReported)
    }

    fn entry(&mut self, id: String) -> &mut NodeState {
        self.nodes.entry(id).or_default()
    }
}
