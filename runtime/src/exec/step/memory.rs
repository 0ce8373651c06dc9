//! A step's memory across crashes: the keys of its lines, and what the journal holds under them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kflow_lang::Value;
use kflow_lang::lower::{self, Act, Block, Effect, LineId, Relation, Routine};

use crate::exec::context::Context;
use crate::journal::node::{Line, NodeState, stem_of};
use crate::journal::record::{Link, Record, Undo};
use crate::secret::Sealed;

pub(in crate::exec) struct Memory {
    context: Arc<Context>,
    id: String,
    /// False for a look at the step that must not be swayed by what it did before.
    pub replays: bool,
    place: Place,
    /// What is journaled only when a change follows, so that a step that changes nothing costs nothing.
    unwritten: Vec<Unwritten>,
    /// The keys that this pass has come to.
    reached: HashSet<String>,
    /// Commands that no block is written for: those of an embedder's action, or of one in kflow that has no undo.
    /// Any block of the step counts for them.
    loose_commands: Vec<String>,
    latest_block: Option<Link>,
}

/// Where the interpreter is within one routine or rollback block.
#[derive(Default)]
pub(in crate::exec) struct Place {
    prefix: String,
    counts: HashMap<String, u32>,
    /// Which item each loop around the line is at.
    turn: Vec<(LineId, usize)>,
    passed: HashMap<LineId, Vec<Passage>>,
}

/// One execution of a command or a block. `rollback none` has no key.
struct Passage {
    turn: Vec<(LineId, usize)>,
    key: Option<String>,
}

enum Unwritten {
    Value { key: String, value: Arc<Value>, hidden: bool },
    Record(Record),
}

impl Memory {
    pub fn new(context: &Arc<Context>, id: &str) -> Self {
        Self {
            context: context.clone(),
            id: id.into(),
            replays: true,
            place: Place::default(),
            unwritten: Vec::new(),
            reached: HashSet::new(),
            loose_commands: Vec::new(),
            latest_block: None,
        }
    }

    pub fn with_node<T>(&self, read: impl FnOnce(&NodeState) -> T) -> Option<T> {
        self.context.journal.state().node(&self.id).map(read)
    }

    pub fn line(&self, key: &str) -> Option<Line> {
        self.with_node(|node| node.lines.get(key).cloned()).flatten().filter(|_| self.replays)
    }

    pub fn saved(&self, key: &str) -> Option<Sealed> {
        self.with_node(|node| node.saved.get(key).map(|(_, value)| value.clone())).flatten().filter(|_| self.replays)
    }

    /// What the journal calls a line that is now called `name`.
    pub fn stem(&self, name: String) -> String {
        self.with_node(|node| node.stems.get(&name).cloned()).flatten().unwrap_or(name)
    }

    /// Names one execution of a line.
    pub fn next_key(&mut self, line: LineId) -> String {
        let stem = self.stem(line.to_string());
        let count = self.place.counts.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
        format!("{}{stem}.{count}", self.place.prefix)
    }

    /// Begins a routine or block whose keys start with `prefix`, and gives the place to return to.
    pub fn enter(&mut self, prefix: String) -> Place {
        std::mem::replace(&mut self.place, Place { prefix, ..Place::default() })
    }

    pub fn return_to(&mut self, place: Place) {
        self.place = place;
    }

    pub fn begin_turn(&mut self, loop_line: LineId, index: usize) {
        self.place.turn.push((loop_line, index));
    }

    pub fn end_turn(&mut self) {
        self.place.turn.pop();
    }

    pub fn remember(&mut self, key: &str, value: impl Into<Arc<Value>>, hidden: bool) {
        if self.replays {
            self.unwritten.push(Unwritten::Value { key: key.into(), value: value.into(), hidden });
        }
    }

    pub fn seal(&self, value: &Value, hidden: bool) -> Sealed {
        if hidden { self.context.secrets.hide(value) } else { self.context.secrets.seal(value) }
    }

    pub fn write_unwritten(&mut self) {
        for unwritten in std::mem::take(&mut self.unwritten) {
            self.context.journal.record(match unwritten {
                Unwritten::Value { key, value, hidden } => {
                    Record::Saved { node: self.id.clone(), key, value: self.seal(&value, hidden) }
                }
                Unwritten::Record(record) => record,
            });
        }
    }

    pub fn drop_unwritten(&mut self) {
        self.unwritten.clear();
    }

    fn write(&mut self, record: Record, now: bool) {
        if now { self.context.journal.record(record) } else { self.unwritten.push(Unwritten::Record(record)) }
    }

    /// Notes that the interpreter has come to an action, and links a command to the blocks that stand before it.
    pub fn pass_action(&mut self, id: LineId, act: &Act, key: &str) {
        self.reached.insert(key.into());
        if !matches!(act.effect, Effect::Command) {
            return;
        }
        for &(block, relation) in act.undone_by.iter().filter(|(_, relation)| *relation != Relation::After) {
            for block in self.passages(block) {
                self.link(key, Link { block, sure: relation == Relation::Before });
            }
        }
        self.note_passage(id, Some(key));
    }

    /// Notes a command that is in the place of no `run` with a block.
    pub fn pass_loose_command(&mut self, key: &str) {
        self.latest_block.clone().into_iter().for_each(|link| self.link(key, link));
        self.loose_commands.push(key.into());
    }

    /// Notes that the interpreter has come to a block, and links it to the commands that stand before it.
    pub fn pass_block(&mut self, id: LineId, block: &Block, key: &str) {
        let link = Link { block: block.index.map(|_| key.into()), sure: true };
        let before = block.undoes.iter().filter(|(_, relation)| *relation == Relation::After);
        let mut commands: Vec<_> = before.flat_map(|&(command, _)| self.passages(command)).flatten().collect();
        // An action's block speaks only of that action.
        if self.place.prefix.is_empty() {
            commands.append(&mut self.loose_commands);
            self.latest_block = Some(link.clone());
        }
        commands.iter().for_each(|command| self.link(command, link.clone()));
        self.note_passage(id, link.block.as_deref());
    }

    fn note_passage(&mut self, line: LineId, key: Option<&str>) {
        let passage = Passage { turn: self.place.turn.clone(), key: key.map(String::from) };
        self.place.passed.entry(line).or_default().push(passage);
    }

    /// The keys of a line's executions, apart from those in earlier turns of a loop that is still going.
    fn passages(&self, line: LineId) -> Vec<Option<String>> {
        let is_current = |passage: &&Passage| {
            let shared = passage.turn.iter().zip(&self.place.turn).take_while(|(then, now)| then.0 == now.0);
            shared.into_iter().all(|(then, now)| then == now)
        };
        let passages = self.place.passed.get(&line).into_iter().flatten().rev();
        passages.take_while(is_current).map(|passage| passage.key.clone()).collect()
    }

    fn link(&mut self, command: &str, link: Link) {
        let is_known = |node: &NodeState| node.links.get(command).is_some_and(|links| links.contains(&link));
        let (known, has_run) =
            self.with_node(|node| (is_known(node), node.lines.contains_key(command))).unwrap_or_default();
        if !known {
            self.write(Record::Linked { node: self.id.clone(), command: command.into(), link }, has_run);
        }
    }

    /// The line that a key belongs to, with the routine that it stands in.
    pub fn find<'a>(&self, step: &'a Arc<Routine>, key: &str) -> Option<(&'a Arc<Routine>, &'a lower::Line)> {
        let has_key = |line: &&lower::Line| self.stem(line.id.to_string()) == stem_of(key);
        step.with_definitions()
            .into_iter()
            .find_map(|routine| Some((routine, routine.all_lines().into_iter().find(has_key)?)))
    }

    /// Pushes a block or a barrier, unless an earlier sitting has. One that a correction has added goes below what the
    /// lines after it have pushed.
    pub fn push(&mut self, key: &str, undo: Undo, step: &Arc<Routine>) {
        self.reached.insert(key.into());
        let found = self.with_node(|node| {
            let unreached = node.stack.iter().rev().take_while(|entry| !self.reached.contains(&entry.key));
            let unreached: Vec<_> = unreached.map(|entry| (entry.record, entry.key.clone())).collect();
            (node.stack.iter().any(|entry| entry.key == key), node.changed(), unreached)
        });
        let (pushed, changed, unreached) = found.unwrap_or_default();
        if !pushed {
            let below =
                unreached.into_iter().rfind(|(_, key)| self.find(step, key).is_some()).map(|(record, _)| record);
            self.write(Record::Pushed { node: self.id.clone(), key: key.into(), undo, below }, changed);
        }
    }
}
