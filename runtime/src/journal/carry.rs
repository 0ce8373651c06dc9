//! Carries what the journal knows of each step's lines over to a corrected recipe, and from format 1 to this one.

use std::collections::{BTreeMap, HashMap, HashSet};

use kflow_lang::lower::{Form, Line, LineId, Relation, match_lines};
use kflow_lang::{Kind, Plan, Step, Work};

use super::node::{NodeState, stem_of};
use super::record::{Carried, Link, Undo};
use super::state::State;

/// What the next sitting needs in order to find its place.
#[derive(Default)]
pub(crate) struct Carriage {
    pub steps: BTreeMap<String, Carried>,
    /// Why the corrected recipe can't be used.
    pub refusals: Vec<String>,
    /// By step: what a correction comes too late for.
    pub warnings: Vec<(String, String)>,
}

/// The stem under which it is saved whether a `check` held before its step.
pub(crate) fn health_stem(check: LineId) -> String {
    format!("held/{check}")
}

pub(crate) fn step_of<'a>(plan: &'a Plan, id: &str) -> Option<&'a Step> {
    if let Work::Step(step) = &plan.graph()[plan.node(id)?].work { Some(step) } else { None }
}

/// `saved` is the plan that the journal was last written with.
pub(crate) fn carry(state: &State, saved: &Plan, corrected: Option<&Plan>) -> Carriage {
    let mut carriage = Carriage::default();
    let has_lines = |node: &NodeState| !node.lines.is_empty() || !node.saved.is_empty() || !node.stack.is_empty();
    let is_needed = state.format == 1 || corrected.is_some();
    for (id, node) in state.nodes.iter().filter(|(_, node)| is_needed && has_lines(node)) {
        let Some(old) = step_of(saved, id) else { continue };
        let mut carried = match state.format {
            1 => from_format_1(saved, old, node),
            _ => Carried { stems: node.stems.clone(), links: Vec::new() },
        };
        if let Some((plan, new)) = corrected.and_then(|plan| Some((plan, step_of(plan, id)?))) {
            carried.stems = carriage.correct(id, node, (old, &carried.stems), (plan, new), state.revision + 1);
        }
        carriage.steps.insert(id.clone(), carried);
    }
    carriage
}

pub(crate) fn lines_of(step: &Step) -> impl Iterator<Item = &Line> {
    step.body.routine.with_definitions().into_iter().flat_map(|routine| routine.all_lines())
}

impl Carriage {
    fn correct(
        &mut self,
        id: &str,
        node: &NodeState,
        (old, old_stems): (&Step, &BTreeMap<String, String>),
        (plan, new): (&Plan, &Step),
        revision: u64,
    ) -> BTreeMap<String, String> {
        let matching = match_lines(&old.body.routine, &new.body.routine);
        let old_stem = |name: String| old_stems.get(&name).cloned().unwrap_or(name);
        let in_use: HashSet<_> = lines_of(old).map(|line| old_stem(line.id.to_string())).collect();
        let mut stems = BTreeMap::new();
        for line in lines_of(new) {
            let name = line.id.to_string();
            match matching.get(&line.id) {
                Some(&was) => {
                    stems.insert(name, old_stem(was.to_string()));
                    if matches!(line.form, Form::Plain(Kind::Check(_))) {
                        stems.insert(health_stem(line.id), old_stem(health_stem(was)));
                    }
                }
                None if in_use.contains(&name) => drop(stems.insert(name.clone(), format!("{name}r{revision}"))),
                None => {}
            }
            if node.status.is_done() && line.as_block().is_some() && !matching.contains_key(&line.id) {
                let at = plan.locate(line.span);
                let why = format!(
                    "the rollback block at {}:{} is new, and a finished step does not use it",
                    at.file, at.line
                );
                self.warnings.push((id.into(), why));
            }
        }
        let found: HashSet<_> = stems.values().map(String::as_str).collect();
        let waiting = node.stack.iter().filter(|entry| !entry.popped && matches!(entry.undo, Undo::Block { .. }));
        if let Some(lost) = waiting.into_iter().find(|entry| !found.contains(stem_of(&entry.key))) {
            self.refusals.push(format!(
                "{id} has yet to run its {}, and kflow can't tell which block that is now; correct it where it stands, \
                 with no new block beside it, or put `rollback none` in its place",
                lost.undo.describe()
            ));
        }
        stems.retain(|name, stem| name != stem);
        stems
    }
}

/// Format 1 knew a line by the CRC of its text, and a block by its number. It had no links.
fn from_format_1(plan: &Plan, step: &Step, node: &NodeState) -> Carried {
    let crc = |text: &str| format!("{:08x}", crc32fast::hash(text.as_bytes()));
    let crc_at = |span| crc(&plan.source(span).split_whitespace().collect::<Vec<_>>().join(" "));
    let mut stems = BTreeMap::new();
    for line in lines_of(step) {
        let stem = match &line.form {
            Form::If { condition: header, .. } | Form::For { list: header, .. } => crc_at(header.span),
            Form::Undo(block) => {
                block.index.map_or_else(|| crc_at(line.span), |index| crc(&format!("rollback {index}")))
            }
            _ => crc_at(line.span),
        };
        stems.insert(line.id.to_string(), stem);
        if let Form::Plain(Kind::Check(check)) = &line.form {
            stems.insert(health_stem(line.id), format!("held/{}", crc_at(check.condition.span)));
        }
    }
    let stem = |id: LineId| stems[&id.to_string()].as_str();
    let blocks: HashMap<_, _> = lines_of(step).filter_map(|line| Some((line.id, line.as_block()?))).collect();
    let mut links = Vec::new();
    for (key, command, _) in node.commands() {
        for act in lines_of(step).filter(|line| stem(line.id) == stem_of(key)).filter_map(Line::as_act) {
            let any_block = blocks.keys().flat_map(|&id| [(id, Relation::Before), (id, Relation::After)]);
            let is_command = matches!(act.effect, kflow_lang::lower::Effect::Command);
            for (block, relation) in if is_command { act.undone_by.clone() } else { any_block.collect() } {
                let mut pushes = node.stack.iter().filter(|entry| stem_of(&entry.key) == stem(block));
                let push = match relation {
                    Relation::After => pushes.find(|entry| entry.record > command.record),
                    _ => pushes.rfind(|entry| entry.record < command.record),
                };
                // Under format 1, `rollback none` held wherever it stood.
                if push.is_some() || blocks[&block].index.is_none() {
                    let link = Link { block: push.map(|entry| entry.key.clone()), sure: relation != Relation::Perhaps };
                    links.push((key.to_owned(), link));
                }
            }
        }
    }
    Carried { stems, links }
}
