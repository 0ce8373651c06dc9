//! What a rollback of a saved run would undo and leave, as far as its journal says. No host is asked.

use std::collections::HashMap;

use kflow_lang::Plan;
use petgraph::visit::{Dfs, Reversed};

use crate::journal::node::{Cover, NodeState};
use crate::journal::record::Undo;
use crate::journal::state::State;
use crate::journal::status::LineStatus;
use crate::{ChangeReport, UndoPreview};

/// By the ids of the steps that have changes in place.
pub(super) fn foresee(plan: &Plan, state: &State) -> HashMap<String, UndoPreview> {
    let changed = || state.nodes.iter().filter(|(_, node)| node.changed());
    let mut previews: HashMap<_, _> =
        changed().map(|(id, node)| (id.clone(), of_step(id, node, state.format > 1))).collect();
    let graph = Reversed(plan.graph());
    let mut before = Dfs::empty(graph);
    for (id, _) in changed().filter(|(_, node)| node.barrier().is_some()) {
        let Some(barrier) = plan.node(id) else { continue };
        before.stack.extend(plan.graph().neighbors_directed(barrier, petgraph::Direction::Incoming));
        while let Some(node) = before.next(graph) {
            if let Some(preview) = previews.get_mut(&plan.graph()[node].id) {
                (preview.changes, preview.notes) = Default::default();
                preview.left = vec![format!("all of it, because {id} is irreversible")];
            }
        }
    }
    previews
}

/// Format 1 does not record which block is for which command.
fn of_step(id: &str, node: &NodeState, has_links: bool) -> UndoPreview {
    let host = id.split_once('@').map_or("", |(_, host)| host);
    let mut preview = UndoPreview { id: id.into(), host: host.into(), ..UndoPreview::default() };
    for entry in node.undoable().iter().rev().filter(|entry| !entry.popped) {
        let summary = match &entry.undo {
            Undo::Change(change) => {
                preview.notes.extend(change.leftover.clone());
                (change.op.is_some() || change.afterwards.is_some()).then(|| change.summary.clone())
            }
            block => Some(format!("run its {}", block.describe())),
        };
        preview.changes.extend(summary.map(|summary| ChangeReport { summary, diff: None, output: None }));
    }
    preview.left.extend(node.barrier().map(|barrier| barrier.undo.describe()));
    for (_, line, cover) in node.commands().into_iter().filter(|(.., cover)| *cover < Cover::Needless) {
        let why = match &line.status {
            _ if !has_links => "an older kflow ran it, so only a preview on the hosts can tell",
            LineStatus::Applied(_) if cover == Cover::Perhaps => {
                "the rollback block above it may be for another command"
            }
            LineStatus::Applied(_) => "no rollback block that the step reached is for it",
            LineStatus::Sent | LineStatus::Lost => "nobody saw it end, and no rollback block comes before it",
            LineStatus::Failed(_) | LineStatus::NeverRan => "it failed, and no rollback block comes before it",
        };
        preview.left.push(format!("{}: {why}", line.attempt.summary));
    }
    preview
}
