//! A step's part of the page's data.

use indexmap::IndexMap;
use kflow_lang::lower::{Form, Line, Routine, flatten};
use kflow_lang::{Kind, Step};
use petgraph::graph::NodeIndex;
use serde_json::{Value, json};

use super::page::{Page, failure};
use crate::render::Mark;
use crate::render::fold::Item;
use crate::render::terminal::Palette;
use crate::render::way_back::{self, WayBack};
use crate::{ChangeReport, Finding, UndoPreview};

pub(super) fn describe(page: &Page, item: &Item) -> Value {
    let diagram = page.diagram;
    let step = |node| diagram.step(node).expect("a step's nodes are steps");
    let Step { body, span, .. } = step(item.nodes[0]);
    let is_guard = |line: &&Line| {
        matches!(line.form, Form::Plain(Kind::When(_) | Kind::Unless(_) | Kind::Require { .. } | Kind::Confirm(_)))
    };
    let guards = flatten(&body.routine.lines).into_iter().filter(is_guard).map(|line| page.source(line.span));
    let badges = item.badges.iter().map(|badge| json!({ "words": badge.words(), "loud": badge.stands_out() }));
    let mut actions = IndexMap::new();
    for routine in body.routine.with_definitions() {
        let used = routine.all_lines().into_iter().filter_map(Line::definition);
        actions.extend(used.map(|action| (std::sync::Arc::as_ptr(action), action)));
    }
    let actions = actions.values().map(|action| {
        let lines = &action.routine.lines;
        json!({
            "name": action.name,
            "place": lines.first().map(|line| page.place(line.span)),
            "source": lines.iter().map(|line| page.source(line.span)).collect::<Vec<_>>().join("\n"),
            "changes": changes(page, &action.routine),
        })
    });

    // Most hosts of a fleet have the same result, which is written once.
    let mut results = IndexMap::new();
    let mut node = |&node: &NodeIndex| {
        let result = result(page, node);
        let entry = results.entry(result.to_string());
        let number = entry.index();
        entry.or_insert(result);
        on_host(page, node, step(node), number)
    };
    let nodes: Value = item.nodes.iter().map(&mut node).collect();
    json!({
        "name": item.name,
        "label": item.label,
        "parent": item.parent,
        "caption": diagram.caption(item),
        "via": item.via_text(),
        "badges": badges.collect::<Value>(),
        "wayBack": way(item.way_back),
        "changes": changes(page, &body.routine),
        "actions": actions.collect::<Value>(),
        "place": page.place(*span),
        "source": page.source(*span),
        "guards": guards.collect::<Value>(),
        "results": results.into_values().collect::<Value>(),
        "nodes": nodes,
    })
}

fn way(way_back: WayBack) -> Value {
    json!({ "words": way_back.words(), "mayStay": way_back.may_stay() })
}

fn changes(page: &Page, routine: &Routine) -> Value {
    let change = |change: way_back::Change| json!({ "source": page.source(change.span), "wayBack": way(change.way_back), "action": change.action });
    way_back::changes(routine).into_iter().map(change).collect()
}

fn on_host(page: &Page, node: NodeIndex, step: &Step, result: usize) -> Value {
    let diagram = page.diagram;
    let (report, via) = (diagram.report(node), diagram.plan.via(step).hosts);
    let journaled = diagram.saved.and_then(|saved| saved.contents.state.node(&diagram.plan.graph()[node].id));
    let undo_time = journaled.filter(|step| step.undo.is_some()).and_then(|step| step.undo_time);
    json!({
        "host": page.host(&step.host),
        "via": (!via.is_empty()).then(|| page.host_list(&via)),
        "result": result,
        "time": report.map(|report| (report.started_ms, report.duration_ms)),
        "undoTime": undo_time.map(|time| (time.started_ms, time.duration_ms)),
        "critical": page.critical.contains(&node),
    })
}

fn result(page: &Page, node: NodeIndex) -> Value {
    let diagram = page.diagram;
    let mut value = json!({ "mark": diagram.mark(node).key() });
    if let Some(report) = diagram.report(node) {
        value["reason"] = json!(report.reason);
        value["changes"] = json!(report.changes);
        value["probes"] = json!(report.probes);
        value["failure"] = json!(report.failure.as_ref().map(failure));
        value["findings"] = json!(page.findings.get(report.id.as_str()).map(|found| findings(found)));
    }
    let history = diagram.history(node);
    if let Some(undo) = history.and_then(|history| history.undo.as_ref())
        && let Some(mark) = Mark::of_undo(undo)
    {
        value["undo"] = json!({ "mark": mark.key(), "text": Palette::default().undo(undo).join("\n") });
    }
    let stack = history.map_or(&[][..], |history| &history.undo_stack);
    let of_stack = || {
        let changes = stack.iter().map(|summary| ChangeReport { summary: summary.clone(), diff: None, output: None });
        (!stack.is_empty()).then(|| UndoPreview { changes: changes.collect(), ..UndoPreview::default() })
    };
    if let Some(UndoPreview { changes, left, obstacles, doubts, notes, .. }) =
        diagram.rollback(node).cloned().or_else(of_stack)
    {
        value["rollback"] =
            json!({ "changes": changes, "left": left, "obstacles": obstacles, "doubts": doubts, "notes": notes });
    }
    value
}

fn findings(findings: &[&Finding]) -> String {
    let lines = findings.iter().flat_map(|finding| {
        let fields = finding.fields.iter().map(|(name, value)| format!("  {name}: {value}"));
        [format!("{}: {}", json!(finding.level).as_str().unwrap_or_default(), finding.text)].into_iter().chain(fields)
    });
    lines.collect::<Vec<_>>().join("\n")
}
