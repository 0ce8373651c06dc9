//! Ansible's YAML inventories, and the JSON that `ansible-inventory --list` prints.

use kflow_lang::Value;

use super::inventory::Draft;
use super::{Vars, into_vars};

pub const DYNAMIC: &str =
    "this is a dynamic inventory; save what `ansible-inventory -i FILE --list` prints as a .json file, and use that";

pub fn read(draft: &mut Draft, mut groups: Vars) -> Result<(), String> {
    if groups.get("plugin").is_some_and(|plugin| plugin.as_text().is_some()) {
        return Err(DYNAMIC.into());
    }
    let mut meta = groups.shift_remove("_meta").map_or(Ok(Vars::new()), into_vars)?;
    let host_vars = meta.shift_remove("hostvars").map_or(Ok(Vars::new()), into_vars)?;
    let mut reader = Reader { draft, host_vars };
    groups.into_iter().try_for_each(|(name, body)| reader.group(&name, body))
}

struct Reader<'a> {
    draft: &'a mut Draft,
    host_vars: Vars,
}

impl Reader<'_> {
    fn group(&mut self, name: &str, body: Value) -> Result<(), String> {
        self.draft.group(name);
        let parts = match body {
            Value::List(_) => Vars::from([("hosts".into(), body)]),
            _ => into_vars(body).map_err(|message| format!("group {name}: {message}"))?,
        };
        let mut children = Vec::new();
        for (key, part) in parts {
            let done = match key.as_str() {
                "hosts" => self.hosts(name, part),
                "vars" => into_vars(part).map(|vars| self.draft.add_group_vars(name, vars)),
                "children" => named(part).map(|found| children = found),
                _ => Err("a group holds only `hosts`, `vars` and `children`".into()),
            };
            done.map_err(|message| format!("group {name}, `{key}`: {message}"))?;
            for (child, body) in children.drain(..) {
                self.draft.add_child(name, &child);
                self.group(&child, body)?;
            }
        }
        Ok(())
    }

    fn hosts(&mut self, group: &str, hosts: Value) -> Result<(), String> {
        for (name, own) in named(hosts)? {
            let in_host = |message| format!("host {name}: {message}");
            match self.host_vars.swap_remove(&name) {
                // `--list` prints names that are already expanded.
                Some(listed) => self.draft.add_host(group, &name, into_vars(listed).map_err(in_host)?)?,
                None => self.draft.add_hosts(group, &name, &into_vars(own).map_err(in_host)?)?,
            }
        }
        Ok(())
    }
}

/// Hosts or children, written as a map of names to their contents, a list of names, or one name.
fn named(value: Value) -> Result<Vec<(String, Value)>, String> {
    let name = |item: &Value| match item.to_text() {
        Some(name) => Ok((name, Value::Unit)),
        None => Err(format!("expected a name, but found {}", item.type_name())),
    };
    match value {
        Value::Unit => Ok(Vec::new()),
        Value::Map(entries) => Ok(entries.into_iter().collect()),
        Value::List(items) => items.iter().map(name).collect(),
        single => Ok(vec![name(&single)?]),
    }
}
