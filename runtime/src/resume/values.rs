//! New values for the parameters of a saved run.

use indexmap::IndexMap;
use kflow_lang::{Comparison, Input, Plan, Type, did_you_mean};

use crate::error::Error;
use crate::journal::carry::{lines_of, step_of};
use crate::journal::node::{NodeState, stem_of};
use crate::journal::record::Header;
use crate::journal::sources::{Sources, text_of};
use crate::journal::state::State;
use crate::journal::status::LineStatus;
use crate::secret::{REDACTED, Secrets};

type Values = IndexMap<String, Input>;

/// Splits values into those that the run has forgotten, because a step made secrets of them, and those that differ.
pub(super) fn split(
    sources: &Sources,
    given: &Values,
    header: &Header,
    secrets: &Secrets,
    all_needed: bool,
) -> Result<(Values, Values), Error> {
    let saved = sources.inputs(secrets, None)?.values;
    let is_forgotten = |name: &String| {
        saved.get(name).is_some_and(|value| text_of(value).contains(REDACTED))
            && !header.secrets.contains_key(&format!("param:{name}"))
    };
    if let Some(name) = saved.keys().find(|name| all_needed && is_forgotten(name) && !given.contains_key(*name)) {
        return Err(Error::Refused(format!("the parameter `{name}` held a secret, so it was not kept; give it again")));
    }
    let differing = given.iter().filter(|(name, value)| saved.get(*name) != Some(value));
    let (forgotten, changed): (Values, Values) =
        differing.map(|(name, value)| (name.clone(), value.clone())).partition(|(name, _)| is_forgotten(name));
    forgotten.values().for_each(|value| secrets.generate(&text_of(value)));
    Ok((forgotten, changed))
}

/// Refuses a value that is for no parameter, or that a step which stays has used. Gives the names of those that change.
pub(super) fn admit(saved: &Plan, plan: &Plan, changed: Values, state: &State) -> Result<Vec<String>, Error> {
    let params = plan.recipe().params();
    for name in changed.keys() {
        let why = match params.iter().find(|param| param.name == *name) {
            Some(param) if param.kind == Type::Secret => {
                "a secret can't be changed or added once a run has begun".into()
            }
            Some(_) => continue,
            None => {
                let hint = did_you_mean(name, params.iter().map(|param| param.name.as_str()));
                format!("the recipe has no such parameter{}", hint.map(|hint| format!("; {hint}")).unwrap_or_default())
            }
        };
        return Err(Error::Refused(format!("`{name}`: {why}")));
    }
    // The same recipe is planned once more, since only plans of one recipe can be compared.
    let is_old = |name: &String| saved.recipe().params().iter().any(|param| param.name == *name);
    let mut inputs = saved.inputs().clone();
    inputs.values.extend(changed.clone().into_iter().filter(|(name, _)| is_old(name)));
    if inputs != *saved.inputs() {
        let other = saved.with_inputs(inputs)?;
        let comparison = Comparison::new(saved, &other);
        let users = state.nodes.iter().filter(|(id, node)| has_used(saved, &comparison, id, node));
        let users: Vec<_> = users.map(|(id, _)| id.as_str()).take(5).collect();
        if !users.is_empty() {
            let names: Vec<_> = changed.keys().map(|name| format!("`{name}`")).collect();
            return Err(Error::Refused(format!(
                "{} can't be changed, because what stays was made with the old value: {}\n\
                 roll those steps back first, or start a new run",
                names.join(", "),
                users.join(", ")
            )));
        }
    }
    Ok(changed.into_keys().collect())
}

fn has_used(plan: &Plan, comparison: &Comparison, id: &str, node: &NodeState) -> bool {
    let Some(step) = step_of(plan, id) else { return false };
    if node.status.is_done() {
        return comparison.affects_step(id);
    }
    // A line that failed is tried again. Any other that the journal knows is replayed as it was.
    let made =
        node.lines.iter().filter(|(_, line)| !matches!(line.status, LineStatus::Failed(_) | LineStatus::NeverRan));
    let keys: Vec<_> = made.map(|(key, _)| key).chain(node.saved.keys()).collect();
    let is_journaled = |name: String| {
        let stem = node.stems.get(&name).unwrap_or(&name);
        keys.iter().any(|key| key.split('/').any(|part| stem_of(part) == stem))
    };
    let mut replayed = lines_of(step).filter(|line| is_journaled(line.id.to_string()));
    replayed.any(|line| line.expressions().into_iter().any(|expr| comparison.affects(id, expr)))
}
