//! The first pass over a recipe: constants, hosts and groups. Steps wait for the second, when every host is known.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::fleet::{ALL, Host, LOCAL, Setting};
use super::order::Layout;
use super::{Planner, Work};
use crate::declarations::Declarations;
use crate::eval::code::{Expr, Traits, Variable};
use crate::eval::env::{Binding, Env, Held};
use crate::inputs::InventoryHost;
use crate::item::Item;
use crate::recipe::Recipe;
use crate::suggest::did_you_mean;
use crate::value::Value;
use crate::vocabulary;
use crate::world::World;

/// A `jump:` waits until the end of the pass, so that it can name a host declared further down.
type Jumps<'a> = Vec<(String, &'a Expr, Env)>;

impl Planner<'_> {
    pub(super) fn declare_hosts(&mut self, recipe: &Recipe) {
        let declared = &recipe.compiled().declared;
        let fleet = &mut self.scene_mut().fleet;
        declared
            .groups
            .iter()
            .map(|group| &group.name)
            .chain(&declared.joined_groups)
            .for_each(|name| _ = fleet.add_group(name));
        if declared.mentions_local {
            fleet.add_local();
        }
        self.take_inventory(declared);
        let mut jumps = Jumps::new();
        recipe.blocks().for_each(|items| self.declare(declared, items, Env::default(), &mut jumps));
        self.scene_mut().fleet.freeze();
        for (host, jump, env) in jumps {
            let setting = self.setting(jump, &env);
            self.scene_mut().fleet.hosts[&host].settings.extend(setting.map(|setting| ("jump".into(), setting)));
        }
        self.check_fleet();
        let has_hosts = self.scene.fleet.members(ALL).is_some_and(|all| !all.is_empty());
        self.hostless = !has_hosts
            && declared.groups.is_empty()
            && !recipe.blocks().flatten().any(|item| item.declares_hosts(&declared.tasks));
        if self.hostless {
            self.scene_mut().fleet.add_local();
        }
    }

    fn take_inventory(&mut self, declared: &Declarations) {
        let inventory = &self.inputs.inventory;
        let mut shared = HashMap::new();
        for (name, given) in &inventory.hosts {
            let mut host = Host { vars: given.vars.clone(), ..Host::new(name, None) };
            if let Some(model) = given.options.get(InventoryHost::VARS_OF).map(Value::to_string) {
                if let Some(known) = inventory.hosts.get(&model) {
                    let vars = shared.entry(model).or_insert_with(|| Arc::new(known.vars.clone()));
                    host.shared_vars = Some(Arc::clone(vars));
                } else {
                    let message =
                        format!("the inventory's host {name} takes its variables from `{model}`, which is no host");
                    self.problems.error(None, message);
                }
            }
            self.inventory_host(name, host, given);
        }
        for (group, members) in inventory.groups.iter().filter(|(group, _)| *group != ALL) {
            self.scene_mut().fleet.add_group(group);
            for member in members {
                if !inventory.hosts.contains_key(member) {
                    let message =
                        format!("the inventory's group `{group}` names `{member}`, which is not one of its hosts");
                    self.problems.error(None, message).suggest(did_you_mean(member, inventory.hosts.keys()));
                }
                self.scene_mut().fleet.join(member, group);
            }
        }
        // Examples never mix with real hosts.
        for group in declared.groups.iter().filter(|_| self.inputs.use_examples && inventory.hosts.is_empty()) {
            self.example_groups.push(group.name.clone());
            for address in &group.example {
                if !self.scene.fleet.hosts.contains_key(address) {
                    self.add_host(Host::new(address, None), Vec::new());
                }
                self.scene_mut().fleet.join(address, &group.name);
            }
        }
    }

    fn inventory_host(&mut self, name: &str, mut host: Host, given: &InventoryHost) {
        let signature = vocabulary::statement("host").expect("the vocabulary has `host`");
        if name.is_empty() || name.contains(|letter: char| letter == '@' || letter.is_control()) {
            let hint = "a name is not empty, and has no `@` or control characters; the login goes in `user`";
            self.problems.error(None, format!("the inventory has a host named \"{name}\"")).hint(hint);
        }
        let mut settings = Vec::new();
        let is_for_connecting = |option: &str| ![InventoryHost::SECRETS, InventoryHost::VARS_OF].contains(&option);
        for (option, value) in given.options.iter().filter(|(option, _)| is_for_connecting(option)) {
            if let Some(why) = value.why_unusable() {
                host.refusal.get_or_insert_with(|| why.into());
                host.unread_vars = host.unread_vars.or((option == "vars").then(|| why.into()));
                continue;
            }
            let Some(param) = signature.param(option) else {
                let hint = did_you_mean(option, signature.params.iter().map(|param| &param.name));
                self.problems
                    .error(None, format!("the inventory's host {name} has an unknown option `{option}`"))
                    .suggest(hint);
                continue;
            };
            if param.kind == crate::Type::Secret {
                self.world.secret(&value.to_string());
            }
            match param.coerce(value.clone()) {
                Ok(value) => settings.push((option.clone(), Setting::Known(Arc::new(value)))),
                Err(why) => _ = self.problems.error(None, format!("in the inventory's host {name}, {why}")),
            }
        }
        self.add_host(host, settings);
    }

    /// Declares the hosts of a block. What follows the last of them is left to the second pass, and may read any group.
    fn declare_in<'i>(&mut self, declared: &'i Declarations, items: &'i [Item], env: Env, jumps: &mut Jumps<'i>) {
        let end = items.iter().rposition(|item| item.declares_hosts(&declared.tasks)).map_or(0, |last| last + 1);
        self.declare(declared, &items[..end], env, jumps);
    }

    fn declare<'i>(&mut self, declared: &'i Declarations, items: &'i [Item], mut env: Env, jumps: &mut Jumps<'i>) {
        for item in items {
            match item {
                Item::Param(index) => self.default_parameter(declared, *index),
                Item::Let { variable, value } => self.define(*variable, value, &mut env),
                Item::Require { condition, message } => self.require(condition, message.as_ref(), &env),
                Item::Host { name, options } if self.proceed(name.span) => {
                    self.declare_host(name, options, &env, jumps)
                }
                _ if !item.declares_hosts(&declared.tasks) => {}
                Item::Parallel(body) => self.declare_in(declared, body, env.clone(), jumps),
                Item::Stage { header, body } if let Some(name) = self.name(&header.name, &env) => {
                    self.declare_in(declared, body, env.in_stage(&env.full_name(&name)), jumps);
                }
                Item::Call { header, task, arguments, .. } if let Some(name) = self.name(&header.name, &env) => {
                    let task = &declared.tasks[*task];
                    self.in_call(header, &env.full_name(&name), task, arguments, &env, |planner, env| {
                        planner.declare_in(declared, &task.body, env, jumps);
                    });
                }
                Item::For { variable, list, body } => {
                    self.each(*variable, list, &env, |planner, env| planner.declare_in(declared, body, env, jumps));
                }
                Item::If { condition, then, otherwise } => {
                    if let Some(holds) = self.evaluate(condition, &env).and_then(|holds| holds.as_bool()) {
                        self.declare_in(declared, if holds { then } else { otherwise }, env.clone(), jumps);
                    }
                }
                _ => {}
            }
        }
    }

    pub(super) fn define(&mut self, variable: Variable, value: &Expr, env: &mut Env) {
        let binding = self.bind(value, env, matches!(variable, Variable::Bound(_)));
        match variable {
            Variable::Global(_) => self.set_global(variable, binding),
            Variable::Bound(id) => *env = env.with(id, binding),
        }
    }

    /// Expands the body of a `for` once for each item.
    pub(super) fn each(&mut self, variable: Variable, list: &Expr, env: &Env, mut body: impl FnMut(&mut Self, Env)) {
        let (Some(items), Variable::Bound(id)) = (self.evaluate(list, env), variable) else { return };
        let traits = self.scene.traits(list.summary(), env) & Traits::OF_VALUE;
        for item in items.as_list().unwrap_or_default() {
            if !self.proceed(list.span) {
                return;
            }
            match self.hold(Arc::new(item.clone()), list.span) {
                Ok(item) => body(self, env.with(id, Binding { held: Held::Ready(item), traits })),
                Err(error) => return self.report(error),
            }
        }
    }

    fn setting(&mut self, expr: &Expr, env: &Env) -> Option<Setting> {
        match self.bind(expr, env, true).held {
            Held::Ready(value) => (!expr.is_left_out(&value)).then_some(Setting::Known(value)),
            Held::Deferred(deferred) => Some(Setting::Deferred(deferred)),
            Held::Failed => None,
        }
    }

    fn declare_host<'i>(&mut self, name: &Expr, options: &'i [(String, Expr)], env: &Env, jumps: &mut Jumps<'i>) {
        let Some(text) = self.name(name, env) else { return };
        let mut settings = Vec::new();
        for (option, expr) in options {
            match option.as_str() {
                "jump" => jumps.push((text.clone(), expr, env.clone())),
                "groups" | "vars" | "local" => {
                    let value = self.evaluate(expr, env).filter(|value| !expr.is_left_out(value));
                    // The host gets a copy of its own.
                    let copy = value.map(|value| self.hold(Arc::new(Arc::unwrap_or_clone(value)), expr.span));
                    let value = copy.and_then(|copy| copy.map_err(|error| self.report(error)).ok());
                    settings.extend(value.map(|value| (option.clone(), Setting::Known(value))))
                }
                _ => settings.extend(self.setting(expr, env).map(|setting| (option.clone(), setting))),
            }
        }
        self.add_host(Host::new(&text, Some(name.span)), settings);
    }

    fn add_host(&mut self, mut host: Host, settings: Vec<(String, Setting)>) {
        let (name, span) = (host.name.clone(), host.span);
        let mut groups = vec![ALL.to_owned()];
        for (option, setting) in settings {
            match (option.as_str(), if let Setting::Known(value) = &setting { value } else { &Value::Unit }) {
                ("groups", Value::List(names)) => {
                    groups.extend(names.iter().map(Value::to_string).filter(|group| group != ALL))
                }
                ("vars", Value::Map(vars)) => host.vars.extend(vars.clone()),
                ("local", Value::Bool(local)) => host.local = *local,
                _ => host.settings.push((option, setting)),
            }
        }
        if groups.iter().any(|group| self.example_groups.contains(group)) {
            let examples = std::mem::take(&mut self.example_groups);
            self.scene_mut().fleet.remove_members(&examples);
        }
        host.local |= name == LOCAL;
        self.scene_mut().fleet.has_deferred_address |= matches!(host.setting("address"), Some(Setting::Deferred(_)));
        if let Some(first) = self
            .scene_mut()
            .fleet
            .hosts
            .insert(name.clone(), host)
            .filter(|first| name != LOCAL || first.span.is_some())
        {
            let place = if first.span.is_some() { "declared twice" } else { "declared here and in the inventory" };
            let problem = self
                .problems
                .error(span, format!("the host `{name}` is {place}"))
                .hint("each host needs a name of its own");
            problem.related("the first is at", first.span.filter(|&first| Some(first) != span));
            return;
        }
        for group in groups {
            if let Some(reader) = self.scene_mut().fleet.join(&name, &group) {
                let problem =
                    self.problems.error(span, format!("a host joins `{group}` after that group has been read"));
                problem.related("it is read at", reader).hint("declare the hosts first");
            }
        }
    }

    fn check_fleet(&mut self) {
        let fleet = &self.scene.fleet;
        for host in fleet.hosts.values() {
            let known =
                |option| if let Some(Setting::Known(value)) = host.setting(option) { Some(&**value) } else { None };
            let remote_option = host.settings.iter().find(|(option, _)| !option.starts_with("sudo") && option != "env");
            let mut hops = HashSet::new();
            let why = if fleet.members(&host.name).is_some() {
                "has the name of a group".into()
            } else if let Some((option, _)) = remote_option.filter(|_| host.local) {
                format!("is this machine, so it can't have `{option}:`")
            } else if known("port").is_some_and(|port| !port.as_int().is_some_and(|port| (1..=65535).contains(&port))) {
                "needs a port from 1 to 65535".into()
            } else if known("sudo_with")
                .and_then(Value::as_text)
                .is_some_and(|way| !["sudo", "doas", "su"].contains(&way))
            {
                "needs `sudo`, `doas` or `su` as its `sudo_with:`".into()
            } else if known("address")
                .and_then(Value::as_list)
                .is_some_and(|list| list.is_empty() || list.contains(&"".into()))
            {
                "has an empty address".into()
            } else if known("jump")
                .is_some_and(|jump| *jump != Value::Unit && jump.as_host().or(jump.as_text()).is_none())
            {
                "needs one host or a string as its `jump:`".into()
            } else if !std::iter::successors(Some(host), |hop| fleet.jump_of(hop)).all(|hop| hops.insert(&hop.name)) {
                "is reached through jump hosts that form a circle".into()
            } else {
                continue;
            };
            self.problems.error(host.span, format!("the host `{}` {why}", host.name));
        }
    }

    /// An inventory's host that kflow can't use stops only a run with a step there.
    pub(super) fn refuse_unusable_hosts(&mut self, layout: &Layout) {
        let steps = layout.graph.node_weights().filter_map(|node| match &node.work {
            Work::Step(step) => Some((self.scene.fleet.hosts.get(&step.host)?.refusal.as_ref()?, step)),
            _ => None,
        });
        let mut seen = HashSet::new();
        for (why, step) in steps.filter(|(why, _)| seen.insert(*why)) {
            self.problems.error(step.span, format!("this step can't run on {}: {why}", step.host));
        }
    }
}
