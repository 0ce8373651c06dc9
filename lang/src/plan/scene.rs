//! What planning has settled, and every evaluation reads: constants, hosts, and the hosts of each step.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::fleet::{Fleet, HostSet};
use crate::eval::code::{OutputRead, Summary, Traits, Variable};
use crate::eval::env::{Binding, Deferred, Env, Held};
use crate::recipe::Recipe;
use crate::value::Value;

#[derive(Clone)]
pub struct Scene {
    pub recipe: Recipe,
    pub globals: Vec<Option<Binding>>,
    pub fleet: Fleet,
    /// The hosts of each step by its full name, whatever `--limit` says.
    pub steps: HashMap<String, HostSet>,
    pub planning: bool,
}

impl Scene {
    pub fn new(recipe: &Recipe) -> Scene {
        let globals = vec![None; recipe.compiled().declared.globals];
        Scene { recipe: recipe.clone(), globals, fleet: Fleet::new(), steps: HashMap::new(), planning: true }
    }

    pub fn binding<'a>(&'a self, variable: Variable, env: &'a Env) -> Option<&'a Binding> {
        match variable {
            Variable::Global(index) => self.globals[index].as_ref(),
            Variable::Bound(id) => env.get(id),
        }
    }

    /// A summary's traits, with those of the variables that it reads.
    pub fn traits(&self, summary: &Summary, env: &Env) -> Traits {
        let of = |&variable| self.binding(variable, env).map_or(Traits::empty(), |binding| binding.traits);
        let read =
            summary.variables.iter().map(of).chain(summary.origins.iter().map(|origin| of(origin) & Traits::OF_VALUE));
        summary.traits | read.collect()
    }

    pub fn deferred_in<'a>(&'a self, summary: &'a Summary, env: &'a Env) -> impl Iterator<Item = &'a Arc<Deferred>> {
        summary.variables.iter().filter_map(|&variable| match &self.binding(variable, env)?.held {
            Held::Deferred(deferred) => Some(deferred),
            _ => None,
        })
    }

    /// The outputs that a summary reads, through deferred values too, each with the place from which it is read.
    pub fn outputs(&self, summary: &Summary, env: &Env) -> Vec<(Arc<OutputRead>, Env)> {
        let own = summary.outputs.iter().map(|read| (read.clone(), env.clone()));
        let inherited = self.deferred_in(summary, env).flat_map(|deferred| deferred.outputs.iter().cloned());
        let mut seen = HashSet::new();
        own.chain(inherited).filter(|(read, env)| seen.insert((Arc::as_ptr(read), env.identity()))).collect()
    }

    /// The host whose output is meant by `step.x` or `step[host].x`.
    pub fn producer(&self, step: &str, host: Option<&Value>) -> Result<&str, String> {
        let hosts = self.steps.get(step).filter(|hosts| !hosts.is_empty());
        let hosts = hosts.ok_or_else(|| format!("the step `{step}` runs on no host, so it has no outputs"))?;
        let index = match host {
            None if hosts.len() == 1 => hosts[0],
            None => {
                let short = step.rsplit('.').next().unwrap_or(step);
                return Err(format!(
                    "the step `{step}` runs on {} hosts; say which, as in {short}[host].NAME",
                    hosts.len()
                ));
            }
            Some(Value::Host(name) | Value::Text(name)) => {
                let index = self.fleet.hosts.get_index_of(name).filter(|index| hosts.contains(index));
                index.ok_or_else(|| format!("the step `{step}` does not run on {name}"))?
            }
            Some(other) => return Err(format!("a step's outputs are picked by a host, not by {}", other.type_name())),
        };
        Ok(&self.fleet.hosts[index].name)
    }
}
