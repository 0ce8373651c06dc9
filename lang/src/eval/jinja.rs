//! `jinja()`: shows a template the plan's hosts and the recipe's files.

use std::io;
use std::sync::Arc;

use indexmap::IndexMap;
use rhai::{Dynamic, Engine, NativeCallContext as Call};

use super::context::{Context, Trouble, serve};
use crate::jinja::Scope;
use crate::plan::fleet::ALL;
use crate::value::Value;
use crate::world::Probe;

impl Scope for Context {
    fn groups(&self) -> IndexMap<String, Vec<String>> {
        let fleet = &self.scene().fleet;
        let members = |name: &String| {
            let hosts = fleet.group(name, self.expr.span)?;
            Some((name.clone(), hosts.as_list()?.iter().map(Value::to_string).collect()))
        };
        fleet.group_names().filter_map(members).collect()
    }

    fn groups_of(&self, host: &str) -> Option<Vec<String>> {
        Some(self.scene().fleet.hosts.get(host)?.groups.iter().filter(|group| *group != ALL).cloned().collect())
    }

    fn variable_names(&self, host: &str) -> Vec<String> {
        self.scene().fleet.hosts.get(host).into_iter().flat_map(|host| host.variables().into_keys()).collect()
    }

    fn variable(self: Arc<Self>, host: &str, name: &str) -> Option<Value> {
        let known = self.scene().fleet.hosts.get(host)?;
        let own = known.unread_vars.as_ref().map(Value::unusable).or_else(|| known.variable(name).cloned());
        let address = || Some(self.member(&Value::Host(host.into()), &"address".into()).ok()?.ok()?.into_owned());
        own.or_else(|| if name == "ansible_host" { address() } else { None })
    }

    fn facts(&self, host: &str) -> Result<Value, String> {
        self.evaluation.world.probe(Some(host), Probe::Facts).map_err(|fault| {
            self.state().fault.get_or_insert(Trouble::Fatal(fault.clone()).at(self.expr.span));
            fault.to_string()
        })
    }

    fn env(&self, name: &str) -> Option<String> {
        self.env_value(name)
    }

    fn read(&self, path: &str) -> io::Result<String> {
        self.scene().recipe.compiled().files.read(path, None)
    }

    fn secret(&self, text: &str) {
        self.mark_secret(&text.into());
    }
}

fn render(context: &Context, call: &Call, path: &str, vars: Dynamic, sees_host: bool) -> Result<String, Trouble> {
    let compiled = context.scene().recipe.compiled();
    let engine = compiled.language.jinja_engine()?;
    let vars = match Value::from_dynamic(vars)? {
        Value::Map(vars) => vars,
        other => return Err(format!("`jinja` takes its values as a map, not {}", other.type_name()).into()),
    };
    let path = compiled.sources.resolve_path(context.span_of(call), path);
    let host = context.evaluation.host.as_deref().filter(|_| sees_host);
    Ok(crate::limits::with_deep_stack(|| engine.render(&path, vars, host, Arc::new(context.clone())))?)
}

pub fn register(engine: &mut Engine) {
    engine.register_fn("kf_jinja", |call: Call, path: &str, vars: Dynamic, sees_host: bool| {
        serve(&call, |context| render(context, &call, path, vars, sees_host))
    });
}
