//! Narrows a plan to some hosts, with `--limit`, or to some steps, with `--only`.

use std::collections::HashSet;

use super::Planner;
use super::expand::Unit;
use crate::source::Span;
use crate::suggest::did_you_mean;
use crate::testing::Pattern;
use crate::value::Value;

impl Planner<'_> {
    /// The hosts that `--limit` keeps: those of any plain term, that are in each `&` term and in no `!` term.
    pub(super) fn limit(&mut self) -> Option<HashSet<usize>> {
        let (mut any, mut each, mut none) = (Vec::new(), Vec::new(), Vec::new());
        for term in self.inputs.limit.as_ref()?.split(',').map(str::trim).filter(|term| !term.is_empty()) {
            let is_name = self.scene.fleet.named(term, Span::default()).is_ok();
            let (terms, pattern) = match term.split_at_checked(1).filter(|_| !is_name) {
                Some(("!", rest)) => (&mut none, rest),
                Some(("&", rest)) => (&mut each, rest),
                _ => (&mut any, term),
            };
            terms.push(self.hosts_matching(pattern));
        }
        let starts_with_all = any.is_empty() && !(each.is_empty() && none.is_empty());
        let stays = |host: &usize| {
            each.iter().all(|hosts| hosts.contains(host)) && !none.iter().any(|hosts| hosts.contains(host))
        };
        let listed: HashSet<_> = match starts_with_all {
            true => (0..self.scene.fleet.hosts.len()).collect(),
            false => any.iter().flatten().copied().collect(),
        };
        Some(listed.into_iter().filter(stays).collect())
    }

    /// A misspelt exception would otherwise let the very host in that it was meant to keep out.
    fn hosts_matching(&mut self, text: &str) -> HashSet<usize> {
        let (fleet, pattern) = (&self.scene.fleet, Pattern::new(text));
        let known = || fleet.hosts.keys().chain(fleet.group_names()).map(String::as_str);
        let names =
            if text.contains('*') { known().filter(|name| pattern.matches(name)).collect() } else { vec![text] };
        let found: Vec<_> = names.into_iter().filter_map(|name| fleet.named(name, Span::default()).ok()).collect();
        if found.is_empty() {
            let why = if text.contains('*') { "matches no" } else { "is not a" };
            let message = format!("--limit names `{text}`, which {why} host or group");
            self.problems.error(None, message).suggest(did_you_mean(text, known()));
        }
        let hosts: Vec<Value> =
            found.iter().flat_map(|named| named.as_list().unwrap_or(std::slice::from_ref(&**named))).cloned().collect();
        fleet.set_of(&hosts).iter().copied().collect()
    }

    /// Takes out the steps that `--only` does not name.
    pub(super) fn keep_only(&mut self, units: &mut Vec<Unit>, words: &[String]) {
        let steps = || self.scene.steps.keys();
        for word in words.iter().filter(|word| !steps().any(|step| is_named(step, word))) {
            let hint = did_you_mean(word, steps().flat_map(|step| step.split('.').chain([step.as_str()])));
            self.problems
                .error(None, format!("--only names `{word}`, which is not a step, call or stage"))
                .suggest(hint);
        }
        if !words.is_empty() {
            let is_chosen = |step: &str| words.iter().any(|word| is_named(step, word));
            let has_any = has_chosen(units, &is_chosen);
            prune(units, &is_chosen, has_any);
        }
    }
}

/// Whether the word is one or several whole parts of a step's full name.
fn is_named(step: &str, word: &str) -> bool {
    format!(".{step}.").contains(&format!(".{word}."))
}

fn has_chosen(units: &[Unit], is_chosen: &impl Fn(&str) -> bool) -> bool {
    let mut found = false;
    for unit in units {
        unit.visit(&mut |inner| found |= matches!(inner, Unit::Step { name, .. } if is_chosen(name)));
    }
    found
}

/// Gates stay. So does a `temporary` step, such as a drain, if a chosen step is in its stage.
fn prune(units: &mut Vec<Unit>, is_chosen: &impl Fn(&str) -> bool, in_chosen_stage: bool) {
    units.retain_mut(|unit| match unit {
        Unit::Step { name, body, .. } => is_chosen(name) || body.always || (body.temporary && in_chosen_stage),
        Unit::Call { units, .. } | Unit::Sequence(units) | Unit::Parallel(units) => {
            prune(units, is_chosen, in_chosen_stage);
            true
        }
        Unit::Stage(stage) => {
            let is_chosen_stage = has_chosen(&stage.units, is_chosen);
            prune(&mut stage.units, is_chosen, is_chosen_stage);
            let mut has_steps = false;
            stage
                .units
                .iter()
                .for_each(|unit| unit.visit(&mut |inner| has_steps |= matches!(inner, Unit::Step { .. })));
            has_steps
        }
    });
}
