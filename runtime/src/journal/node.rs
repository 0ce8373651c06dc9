//! What the journal knows of one step: its lines, its saved values and its undo stack.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexMap;

use super::record::{Attempt, End, Finished, Intent, Link, Nature, Period, Switch, Undo, Unwinding};
use super::status::{LineEvent, LineStatus, StepEvent, StepStatus};
use crate::event::{Status, UndoReport};
use crate::failure::Failure;
use crate::secret::Sealed;

/// Begins the key of each line that runs as part of an undo.
pub(crate) const UNDO_PREFIX: &str = "undo/";

#[derive(Clone, Default)]
pub(crate) struct NodeState {
    pub status: StepStatus,
    /// Each value with the number of its record.
    pub saved: HashMap<String, (u64, Sealed)>,
    pub lines: IndexMap<String, Line>,
    pub stack: Vec<Entry>,
    /// By the command's key.
    pub links: BTreeMap<String, Vec<Link>>,
    /// What a line's keys begin with, where that is not its identity: it was journaled under an earlier one.
    pub stems: BTreeMap<String, String>,
    pub deadman: DeadmanStatus,
    /// It is `temporary`, and this is its run for the way back.
    pub is_repeat: bool,
    pub finished: Option<Box<Finished>>,
    pub undo: Option<Box<UndoReport>>,
    /// When `undo` was made. Format 1 does not say.
    pub undo_time: Option<Period>,
}

#[derive(Clone, Default)]
pub(crate) enum DeadmanStatus {
    #[default]
    Off,
    Armed(Switch),
    /// The host has undone the step by itself.
    Fired,
}

/// The latest attempt at one line.
#[derive(Clone)]
pub(crate) struct Line {
    pub attempt: Attempt,
    pub record: u64,
    pub status: LineStatus,
    /// The sitting that made the attempt was closed, so a person has seen how it ended.
    pub reported: bool,
    /// An earlier attempt at this line may have changed something.
    touched_before: bool,
    /// An earlier attempt may have done all of its work.
    pub may_have_ended_before: bool,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub record: u64,
    pub key: String,
    pub undo: Undo,
    pub popped: bool,
}

/// What unwinding the stack does about a command. The later of two is the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cover {
    Nothing,
    /// A block runs that may or may not be meant for it.
    Perhaps,
    /// It has `rollback none`.
    Needless,
    Undone,
}

/// The part of a key that names a line of the recipe.
pub(crate) fn stem_of(key: &str) -> &str {
    let last = key.rsplit('/').next().unwrap_or(key);
    last.split('.').next().unwrap_or(last)
}

impl Line {
    /// An intent with no end counts as a change.
    pub fn touched(&self) -> bool {
        self.touched_before || !matches!(self.status, LineStatus::NeverRan)
    }

    pub fn applied(&self) -> bool {
        matches!(self.status, LineStatus::Applied(_))
    }

    pub fn is_open(&self) -> bool {
        matches!(self.status, LineStatus::Sent)
    }

    pub fn is_undecided(&self) -> bool {
        matches!(self.status, LineStatus::Sent | LineStatus::Lost)
    }

    fn is_forward_command(&self) -> bool {
        !self.attempt.backward && self.attempt.nature != Nature::Converges
    }
}

impl Entry {
    pub fn lost_block(&self) -> Failure {
        Failure::new(format!("the step no longer has its {}", self.undo.describe()))
    }
}

impl NodeState {
    /// Something that this step did may still be on a host.
    pub fn changed(&self) -> bool {
        !matches!(self.deadman, DeadmanStatus::Off)
            || self.lines.values().any(|line| !line.attempt.backward && line.touched())
    }

    /// The entry past which the stack does not unwind.
    pub fn barrier(&self) -> Option<&Entry> {
        self.stack.iter().rfind(|entry| matches!(entry.undo, Undo::Irreversible { .. }))
    }

    /// The entries above the barrier, the oldest first.
    pub fn undoable(&self) -> &[Entry] {
        self.stack.rsplit(|entry| matches!(entry.undo, Undo::Irreversible { .. })).next().unwrap_or_default()
    }

    /// Each command after the barrier that may have done something, with its key, in the order in which they ran.
    pub fn commands(&self) -> Vec<(&str, &Line, Cover)> {
        let barrier = self.barrier().map_or(0, |entry| entry.record);
        let own_undos: HashSet<_> = self.undoable().iter().map(|entry| entry.record).collect();
        let blocks: HashSet<_> = self.undoable().iter().map(|entry| &entry.key).collect();
        let by_link = |link: &Link| match &link.block {
            Some(block) if !blocks.contains(block) => Cover::Nothing,
            Some(_) if link.sure => Cover::Undone,
            Some(_) => Cover::Perhaps,
            None if !link.sure => Cover::Nothing,
            None if matches!(self.deadman, DeadmanStatus::Fired) => Cover::Undone,
            None => Cover::Needless,
        };
        let cover = |key, line: &Line| match own_undos.contains(&line.record) {
            true => Cover::Undone,
            false => self.links.get(key).into_iter().flatten().map(by_link).max().unwrap_or(Cover::Nothing),
        };
        let commands =
            self.lines.iter().filter(|(_, line)| line.is_forward_command() && line.touched() && line.record > barrier);
        let mut commands: Vec<_> = commands.map(|(key, line)| (key.as_str(), line, cover(key, line))).collect();
        commands.sort_by_key(|(_, line, _)| line.record);
        commands
    }

    pub(super) fn advance(&mut self, event: StepEvent) -> Result<(), String> {
        self.status = self.status.next(event).map_err(|why| format!("a step {why}"))?;
        Ok(())
    }

    pub(super) fn intend(&mut self, record: u64, Intent { key, attempt, undo, .. }: Intent) -> Result<(), String> {
        let earlier = self.lines.get(&key);
        let status = earlier.map_or(Ok(LineStatus::Sent), |line| line.status.next(LineEvent::SentAgain));
        let (status, touched_before) =
            (status.map_err(|why| format!("line {key} {why}"))?, earlier.is_some_and(Line::touched));
        let may_have_ended_before =
            earlier.is_some_and(|line| line.may_have_ended_before || line.applied() || line.is_undecided());
        self.advance(if attempt.backward { StepEvent::Undoes } else { StepEvent::Changes })?;
        if !attempt.backward {
            (self.finished, self.undo) = (None, None);
        }
        self.stack.extend(undo.map(|undo| Entry { record, key: key.clone(), undo, popped: false }));
        self.lines
            .insert(key, Line { attempt, record, status, reported: false, touched_before, may_have_ended_before });
        Ok(())
    }

    pub(super) fn end(&mut self, key: &str, end: End) -> Result<(), String> {
        let line = self.lines.get_mut(key).ok_or_else(|| format!("line {key} ended without having begun"))?;
        line.status = line.status.next(LineEvent::Ended(end)).map_err(|why| format!("line {key} {why}"))?;
        if matches!(line.status, LineStatus::NeverRan) {
            self.stack.retain(|entry| entry.record != line.record);
        }
        Ok(())
    }

    pub(super) fn push(&mut self, entry: Entry, below: Option<u64>) {
        let place = below.and_then(|below| self.stack.iter().position(|entry| entry.record == below));
        self.stack.insert(place.unwrap_or(self.stack.len()), entry);
    }

    pub(super) fn pop(&mut self, record: u64) -> Result<(), String> {
        let entry = self.stack.iter_mut().rfind(|entry| entry.record == record && !entry.popped);
        entry.ok_or("an undo was done that was not pushed")?.popped = true;
        self.advance(StepEvent::Undoes)
    }

    pub(super) fn repeat(&mut self) -> Result<(), String> {
        self.is_repeat = true;
        self.advance(StepEvent::Repeats)
    }

    pub(super) fn link(&mut self, command: String, link: Link) {
        self.links.entry(command).or_default().push(link);
    }

    pub(super) fn disarm(&mut self, reverted: bool) -> Result<(), String> {
        if !matches!(self.deadman, DeadmanStatus::Armed(_)) {
            return Err("a switch was disarmed that was not armed".into());
        }
        self.deadman = if reverted { DeadmanStatus::Fired } else { DeadmanStatus::Off };
        Ok(())
    }

    pub(super) fn finish(&mut self, finished: Box<Finished>) -> Result<(), String> {
        self.advance(StepEvent::Finishes { failed: finished.report.status == Status::Failed })?;
        (self.finished, self.undo) = (Some(finished), None);
        // Most steps have one change, and room for four would be most of a large run's memory.
        self.lines.shrink_to_fit();
        self.stack.shrink_to_fit();
        Ok(())
    }

    /// Format 1 has no links, so under it any block that ran casts doubt on every command.
    pub(super) fn unwind(&mut self, how: Unwinding, has_links: bool) -> Result<(), String> {
        self.advance(StepEvent::IsUnwound(how))?;
        match how {
            Unwinding::Stuck => {}
            Unwinding::Whole | Unwinding::Expired => {
                let (status, finished, undo) = (self.status, self.finished.take(), self.undo.take());
                *self = Self { status, finished, undo, undo_time: self.undo_time, ..Self::default() };
            }
            Unwinding::Partial if self.status == StepStatus::Done => {}
            Unwinding::Partial => self.forget_undone(has_links)?,
        }
        Ok(())
    }

    /// Keeps what stays on the hosts, so that going forward again repeats exactly what was undone.
    fn forget_undone(&mut self, has_links: bool) -> Result<(), String> {
        let barrier = self.barrier().map_or(0, |entry| entry.record);
        let block_ran = self.stack.iter().any(|entry| entry.popped && matches!(entry.undo, Undo::Block { .. }));
        let is_gone = |line: &&Line| line.record > barrier && !line.is_forward_command();
        let mut first_gone = self.lines.values().filter(is_gone).map(|line| line.record).min().unwrap_or(u64::MAX);
        let mut staying = HashMap::new();
        for (key, line, cover) in self.commands() {
            match cover {
                _ if !has_links => drop(staying.insert(key.to_owned(), block_ran)),
                Cover::Undone => first_gone = first_gone.min(line.record),
                // What it built on is gone.
                Cover::Needless if first_gone < line.record => {}
                _ => drop(staying.insert(key.to_owned(), cover == Cover::Perhaps)),
            }
        }
        self.lines.retain(|key, line| line.record < barrier || staying.contains_key(key));
        for (_, line) in self.lines.iter_mut().filter(|(key, _)| staying.get(*key) == Some(&true)) {
            line.status = line.status.next(LineEvent::PerhapsUndone)?;
        }
        // The values that led to what stays must lead there again. Later ones may have come from what is gone.
        let stale_after = self.lines.values().map(|line| line.record).chain([first_gone]).max().unwrap_or_default();
        self.saved.retain(|key, (record, _)| !key.starts_with(UNDO_PREFIX) && *record <= stale_after);
        self.links.retain(|command, _| self.lines.contains_key(command));
        self.stack.retain(|entry| !entry.popped);
        self.deadman = DeadmanStatus::Off;
        Ok(())
    }
}
