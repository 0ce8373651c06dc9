//! What the parts of the page's data share, and what it says of the run as a whole.

use std::collections::{HashMap, HashSet};

use kflow_lang::Span;
use petgraph::graph::NodeIndex;
use serde_json::{Value, json};

use crate::render::terminal::Palette;
use crate::render::{Diagram, Mark};
use crate::secret::Secrets;
use crate::{Failure, Finding, Problem, RunState};

pub(super) struct Page<'a> {
    pub diagram: &'a Diagram<'a>,
    pub critical: HashSet<NodeIndex>,
    /// By the step's id.
    pub findings: HashMap<&'a str, Vec<&'a Finding>>,
    secrets: Secrets,
}

impl<'a> Page<'a> {
    pub fn of(diagram: &'a Diagram<'a>) -> Self {
        let secrets = Secrets::default();
        diagram.plan.secrets().iter().for_each(|secret| secrets.generate(secret));
        let mut findings = HashMap::<_, Vec<_>>::new();
        for finding in diagram.outcome.iter().flat_map(|outcome| &outcome.findings) {
            findings.entry(finding.id.as_str()).or_default().push(finding);
        }
        Self { diagram, critical: diagram.critical_path(), findings, secrets }
    }

    /// Everything else names a host by its place in this list.
    pub fn hosts(&self) -> Value {
        let hosts = self.diagram.plan.hosts().values();
        hosts.map(|host| json!({ "name": host.name, "groups": host.groups })).collect()
    }

    pub fn host(&self, name: &str) -> Option<usize> {
        self.diagram.plan.hosts().get_index_of(name)
    }

    pub fn host_list<'n>(&self, names: impl IntoIterator<Item = &'n String>) -> Value {
        names.into_iter().filter_map(|name| self.host(name)).collect()
    }

    pub fn problems(&self) -> &'a [Problem] {
        self.diagram.outcome.map_or(&[], |outcome| &outcome.problems)
    }

    pub fn run(&self) -> Value {
        let Diagram { saved, outcome, rollback_asked_hosts, .. } = self.diagram;
        let state = saved.map(|saved| &saved.summary().state);
        let notice = state.and_then(|state| match state {
            RunState::Running => Some("This run was still under way when the page was drawn."),
            RunState::Interrupted => Some("This run was cut off. The hosts may have more changes than it shows."),
            RunState::Paused => Some("This run is paused, and has not finished."),
            _ => None,
        });
        let problem = |problem: &Problem| json!({ "id": problem.id, "text": failure(&problem.failure) });
        let next = outcome.iter().flat_map(|outcome| &outcome.next);
        json!({
            "id": saved.map(|saved| &saved.summary().id),
            "state": state.map(RunState::to_string),
            "notice": notice,
            "dropped": self.host_list(outcome.iter().flat_map(|outcome| &outcome.dropped)),
            "askedHosts": rollback_asked_hosts,
            "problems": self.problems().iter().map(problem).collect::<Value>(),
            "next": next.map(|next| format!("{next}  # {}", next.purpose)).collect::<Value>(),
        })
    }

    pub fn place(&self, span: Span) -> String {
        let at = self.diagram.plan.locate(span);
        format!("{}:{}", at.file, at.line)
    }

    /// Source text without its indentation, and without a secret that was written into it.
    pub fn source(&self, span: Span) -> String {
        let plan = self.diagram.plan;
        let (text, first_line) = (self.secrets.redacted(plan.source(span)), plan.locate(span).source_line);
        let margin = &first_line[..first_line.len() - first_line.trim_start().len()];
        text.lines().map(|line| line.strip_prefix(margin).unwrap_or(line)).collect::<Vec<_>>().join("\n")
    }
}

pub(super) fn failure(failure: &Failure) -> String {
    Palette::default().failure(failure).join("\n")
}

/// The most pressing first.
pub(super) fn marks() -> Value {
    Mark::ALL.iter().map(|mark| json!({ "key": mark.key(), "symbol": mark.symbol(), "words": mark.words() })).collect()
}
