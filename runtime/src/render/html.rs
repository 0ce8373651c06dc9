//! The graph as one web page that loads nothing. The script builds it from JSON, and only ever as text nodes.

use std::collections::HashSet;

use kflow_lang::{Kind, Span, every_line};
use petgraph::graph::NodeIndex;
use serde_json::{Value, json};

use super::fold::Item;
use super::markup::escaped;
use super::terminal::{Palette, printable};
use super::{Diagram, Mark, layout};

impl Diagram<'_> {
    /// A self-contained page with search, each step's source and results, and a run's timeline.
    pub fn html(&self) -> String {
        let page = Page { diagram: self, secrets: self.plan.secrets(), critical: self.critical_path() };
        let mut data = json!({
            "layout": layout::arrange(&self.folded),
            "items": self.folded.items.iter().map(|item| page.item(item)).collect::<Vec<_>>(),
        });
        spell_out_controls(&mut data);
        format!(
            include_str!("page/page.html"),
            title = escaped(&self.title),
            size = self.size(),
            style = include_str!("page/page.css"),
            // No text can end the script element without a `<`.
            data = data.to_string().replace('<', "\\u003c"),
            script = [include_str!("page/graph.js"), include_str!("page/details.js"), include_str!("page/view.js")]
                .join("\n"),
        )
    }
}

struct Page<'a> {
    diagram: &'a Diagram<'a>,
    secrets: Vec<String>,
    critical: HashSet<NodeIndex>,
}

impl Page<'_> {
    fn item(&self, item: &Item) -> Value {
        let diagram = self.diagram;
        let Some(step) = item.nodes.first().and_then(|&node| diagram.step(node)) else {
            return json!({ "name": item.name, "label": item.label, "notes": item.notes() });
        };
        let lines = every_line(&step.body.statements);
        let sources = |wanted: fn(&Kind) -> bool| -> Vec<String> {
            lines.iter().filter(|line| wanted(&line.kind)).map(|line| self.source(line.span)).collect()
        };
        let at = diagram.plan.locate(step.span);
        json!({
            "name": item.name,
            "label": item.label,
            "caption": diagram.caption(item),
            "mark": mark(diagram.most_pressing(item)),
            "badges": item.badges.iter().map(|badge| json!({ "words": badge.words(), "loud": badge.stands_out() })).collect::<Vec<_>>(),
            "place": format!("{}:{}", at.file, at.line),
            "source": self.source(step.span),
            "guards": sources(|kind| matches!(kind, Kind::When(_) | Kind::Unless(_) | Kind::Require { .. } | Kind::Confirm(_))),
            "undo": sources(|kind| matches!(kind, Kind::Rollback(_) | Kind::RollbackNone | Kind::Irreversible(_))),
            "nodes": item.nodes.iter().zip(&item.hosts).map(|(&node, host)| self.node(node, host)).collect::<Vec<_>>(),
        })
    }

    fn node(&self, node: NodeIndex, host: &str) -> Value {
        let plain = Palette::default();
        let mut value = json!({ "host": host, "mark": mark(self.diagram.mark(node)) });
        if let Some(report) = self.diagram.report(node) {
            value["start"] = json!(report.started_ms);
            value["duration"] = json!(report.duration_ms);
            value["critical"] = json!(self.critical.contains(&node));
            value["reason"] = json!(report.reason);
            value["changes"] = json!(report.changes);
            value["probes"] = json!(report.probes);
            value["failure"] = json!(report.failure.as_ref().map(|failure| plain.failure(failure).join("\n")));
        }
        if let Some(history) = self.diagram.history(node) {
            value["undone"] = json!(history.undo.as_ref().map(|undo| plain.undo(undo).join("\n")));
            value["undoStack"] = json!(history.undo_stack);
        }
        value
    }

    /// Source text without its indentation, and without a secret that was written into it.
    fn source(&self, span: Span) -> String {
        let plan = self.diagram.plan;
        let secrets = self.secrets.iter().filter(|secret| !secret.is_empty());
        let text = secrets.fold(plan.source(span).to_owned(), |text, secret| text.replace(secret, "[secret]"));
        let first_line = plan.locate(span).source_line;
        let margin = &first_line[..first_line.len() - first_line.trim_start().len()];
        text.lines().map(|line| line.strip_prefix(margin).unwrap_or(line)).collect::<Vec<_>>().join("\n")
    }
}

fn mark(mark: Mark) -> Value {
    json!([mark.key(), mark.symbol()])
}

fn spell_out_controls(value: &mut Value) {
    match value {
        Value::String(text) => *text = text.split('\n').map(printable).collect::<Vec<_>>().join("\n"),
        Value::Array(items) => items.iter_mut().for_each(spell_out_controls),
        Value::Object(fields) => fields.values_mut().for_each(spell_out_controls),
        _ => {}
    }
}
