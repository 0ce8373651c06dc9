//! Works out which rollback blocks undo which commands.
//!
//! Each list of lines is read by itself, and `irreversible` cuts it in parts. A part that begins with a block and ends
//! with a command has its blocks before their commands; any other has them after. An `if` or `for` that holds only
//! commands, or only blocks, passes them out to the list around it.

use std::collections::{HashMap, HashSet};

use super::{Form, Line, LineId, Relation, flatten};
use crate::body::Kind;

#[derive(Clone)]
enum Item {
    /// `fallback` undoes it unless a later block does.
    Command {
        id: LineId,
        fallback: Vec<LineId>,
    },
    Block {
        id: LineId,
        conditional: bool,
    },
}

#[derive(Default)]
struct Links {
    of_command: HashMap<LineId, Vec<(LineId, Relation)>>,
    of_block: HashMap<LineId, Vec<(LineId, Relation)>>,
}

pub(super) fn link(lines: &mut [Line]) {
    let mut links = Links::default();
    for item in links.list(lines, false) {
        if let Item::Command { id, fallback } = item {
            links.add(id, &fallback, Relation::Before);
        }
    }
    links.write_into(lines);
}

impl Item {
    fn is_block(&self) -> bool {
        matches!(self, Item::Block { .. })
    }

    fn id(&self) -> LineId {
        let (Item::Command { id, .. } | Item::Block { id, .. }) = self;
        *id
    }
}

impl Links {
    fn add(&mut self, command: LineId, blocks: &[LineId], relation: Relation) {
        for &block in blocks {
            self.of_command.entry(command).or_default().push((block, relation));
            self.of_block.entry(block).or_default().push((command, relation));
        }
    }

    /// Links what it can within the list, and gives the rest.
    fn list(&mut self, lines: &[Line], mut irreversible: bool) -> Vec<Item> {
        let (mut items, mut rest) = (Vec::new(), Vec::new());
        for line in lines {
            match &line.form {
                Form::Undo(_) => items.push(Item::Block { id: line.id, conditional: false }),
                Form::Plain(Kind::Irreversible(_)) => {
                    rest.extend(self.part(std::mem::take(&mut items), irreversible));
                    irreversible = true;
                }
                _ if line.is_command() => items.push(Item::Command { id: line.id, fallback: Vec::new() }),
                _ => {
                    let nested = line.branches().map(|branch| self.list(branch, irreversible)).concat();
                    items.extend(nested.into_iter().map(|item| match item {
                        Item::Block { id, .. } => Item::Block { id, conditional: true },
                        command => command,
                    }));
                }
            }
        }
        rest.extend(self.part(items, irreversible));
        rest
    }

    fn part(&mut self, items: Vec<Item>, irreversible: bool) -> Vec<Item> {
        let groups: Vec<_> = items.chunk_by(|a, b| a.is_block() == b.is_block()).collect();
        if groups.len() < 2 {
            return items;
        }
        let begins_with_block = items[0].is_block();
        let blocks_come_first = begins_with_block && !items[items.len() - 1].is_block();
        let ids = |group: &[Item]| group.iter().map(Item::id).collect::<Vec<_>>();
        let mut rest = Vec::new();
        for (place, commands) in groups.iter().enumerate().filter(|(_, group)| !group[0].is_block()) {
            let previous = place.checked_sub(1).map_or(&[][..], |place| groups[place]);
            let may_be_absent = previous.iter().all(|block| matches!(block, Item::Block { conditional: true, .. }));
            let (previous, next) = (ids(previous), groups.get(place + 1).map(|next| ids(next)).unwrap_or_default());
            for command in *commands {
                let Item::Command { id, fallback } = command else { continue };
                if blocks_come_first {
                    self.add(*id, &[&previous[..], fallback].concat(), Relation::Before);
                    self.add(*id, if may_be_absent { &next } else { &[] }, Relation::After);
                } else if next.is_empty() {
                    // After `irreversible`, a command with no block of its own is what can't be undone.
                    let inherited = previous.iter().filter(|_| !irreversible);
                    rest.push(Item::Command { id: *id, fallback: inherited.chain(fallback).copied().collect() });
                } else {
                    self.add(*id, &next, Relation::After);
                    self.add(*id, fallback, Relation::Perhaps);
                    let relation = if place == 1 { Relation::Before } else { Relation::Perhaps };
                    self.add(*id, if begins_with_block { &previous } else { &[] }, relation);
                }
            }
        }
        rest
    }

    fn write_into(&mut self, lines: &mut [Line]) {
        for line in lines {
            match &mut line.form {
                Form::Act(act) => act.undone_by = self.of_command.remove(&line.id).unwrap_or_default(),
                Form::Undo(block) => block.undoes = self.of_block.remove(&line.id).unwrap_or_default(),
                Form::If { then, otherwise, .. } => {
                    [then, otherwise].into_iter().for_each(|lines| self.write_into(lines))
                }
                Form::For { body, .. } => self.write_into(body),
                Form::Plain(_) => {}
            }
        }
    }
}

pub(super) fn blocks_ahead(lines: &[Line], action: LineId) -> Vec<(&Line, bool)> {
    let so_far: HashSet<_> =
        flatten(lines).into_iter().map(|line| line.id).take_while(|&id| id != action).chain([action]).collect();
    let is_needed = |line: &Line| {
        line.as_block().is_some_and(|block| {
            let follows = |(command, relation): &(_, _)| *relation == Relation::After && so_far.contains(command);
            block.index.is_some() && (block.undoes.is_empty() || block.undoes.iter().any(follows))
        })
    };
    let mut found = Vec::new();
    for line in following(lines, action).unwrap_or_default() {
        found.extend(is_needed(line).then_some((line, false)));
        for branch in line.branches() {
            // From an action in the branch on, the switch is armed again.
            let before_actions = flatten(branch).into_iter().take_while(|line| line.as_act().is_none());
            found.extend(before_actions.filter(|line| is_needed(line)).map(|line| (line, true)));
        }
    }
    found
}

/// The lines that come after one, in its own list and in those around it.
fn following(lines: &[Line], id: LineId) -> Option<Vec<&Line>> {
    lines.iter().enumerate().find_map(|(place, line)| {
        let inner = match line.id == id {
            true => Vec::new(),
            false => line.branches().into_iter().find_map(|branch| following(branch, id))?,
        };
        Some(inner.into_iter().chain(&lines[place + 1..]).collect())
    })
}
