//! Compares two plans of one recipe that were made from different inputs.

use std::sync::Arc;

use super::fleet::{Host, Setting};
use super::graph::{Plan, Step, Work};
use super::scene::Scene;
use crate::eval::code::{Expr, Summary, Traits};
use crate::eval::env::{Env, Held};

/// What a change of inputs means for each step.
pub struct Comparison<'a> {
    plans: [&'a Plan; 2],
    /// Any expression can read any host's variables and groups.
    members_differ: bool,
    addresses_differ: bool,
}

impl<'a> Comparison<'a> {
    /// Both plans must come from the same [`crate::Recipe`].
    pub fn new(old: &'a Plan, new: &'a Plan) -> Self {
        let shared = || old.hosts().values().filter_map(|host| Some((host, new.hosts().get(&host.name)?)));
        let is_regrouped = old.hosts().len() != new.hosts().len() || shared().count() != old.hosts().len();
        Self {
            plans: [old, new],
            members_differ: is_regrouped || shared().any(|(a, b)| a.vars != b.vars || a.groups != b.groups),
            addresses_differ: shared().any(|(a, b)| !same_setting(a, b, "address")),
        }
    }

    /// Whether the step with this id reads anything that differs, or goes to another machine. How long it waits and how
    /// often it tries leave no trace, and so don't count.
    pub fn affects_step(&self, id: &str) -> bool {
        let Some([old, new]) = self.steps(id) else { return true };
        let hosts = self.plans[0].hosts().get(&old.host).zip(self.plans[1].hosts().get(&new.host));
        let lines = old.body.routine.with_definitions().into_iter().flat_map(|routine| routine.all_lines());
        let mut expressions = lines.flat_map(|line| {
            let parameters = line.definition().into_iter().flat_map(|definition| &definition.parameters);
            line.expressions().into_iter().chain(parameters.filter_map(|(_, default)| default.as_ref()))
        });
        hosts.is_some_and(|(a, b)| !["address", "port", "user"].iter().all(|option| same_setting(a, b, option)))
            || expressions.any(|expr| self.differs(expr.summary(), [&old.env, &new.env]))
    }

    /// Whether one expression of that step does.
    pub fn affects(&self, id: &str, expr: &Expr) -> bool {
        self.steps(id).is_none_or(|[old, new]| self.differs(expr.summary(), [&old.env, &new.env]))
    }

    fn steps(&self, id: &str) -> Option<[&'a Step; 2]> {
        let step = |plan: &'a Plan| match &plan.graph()[plan.node(id)?].work {
            Work::Step(step) => Some(step),
            _ => None,
        };
        Some([step(self.plans[0])?, step(self.plans[1])?])
    }

    fn differs(&self, summary: &Summary, envs: [&Env; 2]) -> bool {
        let scenes: [&Scene; 2] = self.plans.map(Plan::scene);
        let held = |side: usize, variable| scenes[side].binding(variable, envs[side]).map(|binding| &binding.held);
        (self.members_differ && summary.traits.intersects(Traits::HOST | Traits::FLEET))
            || (self.addresses_differ && summary.traits.contains(Traits::ADDRESS))
            || summary.variables.iter().any(|&variable| match (held(0, variable), held(1, variable)) {
                (Some(Held::Ready(a)), Some(Held::Ready(b))) => {
                    (!Arc::ptr_eq(a, b) && a != b) || (self.members_differ && names_host(a))
                }
                (Some(Held::Deferred(a)), Some(Held::Deferred(b))) => self.differs(a.expr.summary(), [&a.env, &b.env]),
                (None, None) => false,
                _ => true,
            })
    }
}

fn names_host(value: &crate::Value) -> bool {
    match value {
        crate::Value::Host(_) => true,
        crate::Value::List(items) => items.iter().any(names_host),
        crate::Value::Map(entries) => entries.values().any(names_host),
        _ => false,
    }
}

fn same_setting(a: &Host, b: &Host, option: &str) -> bool {
    match (a.setting(option), b.setting(option)) {
        (Some(Setting::Known(a)), Some(Setting::Known(b))) => a == b,
        (a, b) => a.is_some() == b.is_some(),
    }
}
