//! A stage's part of the page's data, with its batches and watches.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use kflow_lang::{Section, Watch};
use serde_json::{Value, json};

use super::page::{Page, failure};
use crate::WatchReport;
use crate::render::fold::{Item, watch_label};

pub(super) fn describe(page: &Page, item: &Item) -> Value {
    let sections = item.sections.iter().map(|&section| &page.diagram.plan.sections()[section]);
    // A stage inside a rolling one has a section for each of that one's batches.
    let (batches, stages): (Vec<&Section>, Vec<&Section>) = sections.partition(|section| section.batch.is_some());
    let Some(first) = stages.first() else { return Value::Null };
    let mut watches = IndexMap::<_, Vec<_>>::new();
    for watch in stages.iter().chain(&batches).flat_map(|section| &section.watches) {
        watches.entry(watch_label(&watch.id)).or_default().push(watch);
    }
    let hosts: IndexSet<_> = stages.iter().flat_map(|stage| &stage.hosts).collect();
    let problems =
        page.problems().iter().filter(|problem| stages.iter().chain(&batches).any(|section| section.id == problem.id));
    json!({
        "name": item.name,
        "label": item.label,
        "parent": item.parent,
        "notes": item.notes(),
        "place": page.place(first.span),
        "hosts": page.host_list(hosts),
        "checkpoint": first.checkpoint,
        "by": first.by.as_ref().map(|by| page.source(by.span)),
        "batches": batches.iter().map(|batch| page.host_list(&batch.hosts)).collect::<Value>(),
        "failures": problems.map(|problem| failure(&problem.failure)).collect::<Value>(),
        "watches": watches.iter().map(|(label, copies)| watch(page, label, copies)).collect::<Value>(),
    })
}

fn watch(page: &Page, label: &str, copies: &[&Watch]) -> Value {
    // Each check is sampled by itself, and is numbered if there are several.
    let checks = copies.iter().flat_map(|watch| {
        let several = watch.checks.len() > 1;
        (0..watch.checks.len())
            .map(move |check| (if several { format!("{}#{}", watch.id, check + 1) } else { watch.id.clone() }, check))
    });
    let checks: HashMap<String, usize> = checks.collect();
    let reports: Vec<&WatchReport> = match (page.diagram.saved, page.diagram.outcome) {
        (Some(saved), _) => saved.contents.state.watches.values().collect(),
        (None, outcome) => outcome.iter().flat_map(|outcome| &outcome.watches).collect(),
    };
    let samples = reports.into_iter().filter_map(|report| {
        Some(json!({
            "check": checks.get(&report.id)?,
            "host": page.host(&report.host)?,
            "samples": report.samples,
            "failures": report.failures,
            "longestGap": report.longest_gap_ms,
        }))
    });
    let failures = page.problems().iter().filter_map(|problem| {
        let (_, host) = problem.id.split_once('@').filter(|(id, _)| checks.contains_key(*id))?;
        Some(json!({ "host": page.host(host)?, "text": failure(&problem.failure) }))
    });
    let hosts: IndexSet<_> = copies.iter().flat_map(|watch| &watch.hosts).collect();
    json!({
        "label": label,
        "place": page.place(copies[0].span),
        "hosts": page.host_list(hosts),
        "checks": copies[0].checks.iter().map(|check| page.source(check.span)).collect::<Value>(),
        "samples": samples.collect::<Value>(),
        "failures": failures.collect::<Value>(),
    })
}
