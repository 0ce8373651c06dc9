//! Works out what the variables of an inventory stand for: it decrypts them, renders their Jinja, and finds the secrets
//! among them. One that can't be worked out becomes [`Value::unusable`].

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use indexmap::{IndexMap, IndexSet};
use kflow_lang::Value;
use kflow_lang::jinja::Scope;
use kflow_stdlib::formats::{UNKNOWN_TAG, UNSAFE_TAG, VAULT_TAG};
use kflow_stdlib::jinja;

use super::sharing::Written;
use super::{Vars, Vault, connection, read_text};
use crate::sync::locked;

/// Wraps a value that comes from an encrypted file.
const DECRYPTED: &str = "__kflow_decrypted";
const MOST_REFERENCES: usize = 32;
/// A shorter text, or a number with fewer digits, would be found in all kinds of output.
const SHORTEST_SECRET: usize = 4;
const SHORTEST_SECRET_NUMBER: usize = 6;
const SECRET_ENDINGS: [&str; 5] = ["password", "passwd", "_pass", "secret", "token"];

/// A host and one of its variables.
type Place = (String, String);

pub(super) struct Resolver {
    /// Each host's variables, as they are written.
    pub hosts: IndexMap<String, Written>,
    pub groups: IndexMap<String, Vec<String>>,
    /// `inventory_dir` and `playbook_dir`.
    pub folders: Vars,
    pub vault: Vault,
    pub found: Mutex<Found>,
}

#[derive(Default)]
pub(super) struct Found {
    /// Only the variables that were not plain.
    values: HashMap<Place, Value>,
    open: Vec<Place>,
    /// For a variable, those that its Jinja has read.
    read: HashMap<Place, HashSet<Place>>,
    sensitive: HashSet<Place>,
    pub secrets: IndexSet<String>,
    /// The values that no password opens.
    pub locked: IndexSet<String>,
}

pub(super) fn mark_decrypted(vars: Vars) -> Vars {
    // The address and the user are in every message about a host.
    let mark = |(name, value): (String, Value)| match name.starts_with("ansible_") {
        true => (name, value),
        false => (name, Vars::from([(DECRYPTED.into(), value)]).into()),
    };
    vars.into_iter().map(mark).collect()
}

/// The tag and the content of a value that has one.
pub(super) fn tagged(value: &Value) -> Option<(&str, &Value)> {
    let (tag, content) = value.as_map().filter(|entries| entries.len() == 1)?.first()?;
    [DECRYPTED, VAULT_TAG, UNSAFE_TAG, UNKNOWN_TAG].contains(&tag.as_str()).then_some((tag, content))
}

/// A list or map with each of its parts changed; a part of a map comes with its key.
pub(super) fn map_parts(
    value: &Value,
    mut change: impl FnMut(&str, &Value) -> Result<Value, String>,
) -> Result<Value, String> {
    Ok(match value {
        Value::List(items) => Value::List(items.iter().map(|item| change("", item)).collect::<Result<_, _>>()?),
        Value::Map(entries) => {
            let entries = entries.iter().map(|(key, part)| Ok((key.clone(), change(key, part)?)));
            Value::Map(entries.collect::<Result<_, String>>()?)
        }
        other => other.clone(),
    })
}

fn has_secret_name(name: &str) -> bool {
    let ends_with = |ending: &&str| {
        name.len()
            .checked_sub(ending.len())
            .and_then(|at| name.get(at..))
            .is_some_and(|end| end.eq_ignore_ascii_case(ending))
    };
    SECRET_ENDINGS.iter().any(ends_with)
}

fn is_plain(name: &str, value: &Value) -> bool {
    match value {
        _ if has_secret_name(name) || tagged(value).is_some() => false,
        Value::Text(text) => !jinja::is_template(text),
        Value::List(items) => items.iter().all(|item| is_plain("", item)),
        Value::Map(entries) => entries.iter().all(|(key, part)| is_plain(key, part)),
        _ => true,
    }
}

impl Resolver {
    /// A host's variables, and the names of those among them that its passwords are made from.
    pub fn variables(self: &Arc<Self>, host: &str) -> (Vars, HashSet<String>) {
        let names = self.hosts[host].keys();
        let vars = names.clone().filter_map(|name| Some((name.clone(), self.clone().variable(host, name)?))).collect();
        let passwords = names.filter(|name| connection::is_password(name));
        let mut sources: IndexSet<Place> = passwords.map(|name| (host.into(), name.clone())).collect();
        let (found, mut visited) = (locked(&self.found), 0);
        while let Some(place) = sources.get_index(visited) {
            let read = found.read.get(place).into_iter().flatten().filter(|(other, _)| other == host);
            sources.extend(read.cloned().collect::<Vec<_>>());
            visited += 1;
        }
        (vars, sources.into_iter().map(|(_, name)| name).collect())
    }

    fn work_out(self: &Arc<Self>, place: &Place, key: &str, written: &Value) -> Result<Value, String> {
        let value = match (tagged(written), written) {
            (Some((UNSAFE_TAG, content)), _) => content.clone(),
            (Some((DECRYPTED, content)), _) => self.conceal(place, &self.work_out(place, "", content)?),
            (Some((VAULT_TAG, content)), _) => {
                let opened = self.vault.open(&content.to_string()).inspect_err(|why| {
                    locked(&self.found).locked.insert(format!("the variable `{}` {why}", place.1));
                });
                self.conceal(place, &opened?.into())
            }
            (Some(_), _) => return Err("has a YAML tag other than !vault and !unsafe".into()),
            (None, Value::Text(text)) if jinja::is_template(text) => {
                let value = jinja::resolve(text, &place.0, self.clone());
                let value = value.map_err(|why| format!("has Jinja that fails: {why}"))?;
                let found = locked(&self.found);
                let is_derived = found.read.get(place).into_iter().flatten().any(|read| found.sensitive.contains(read));
                // Where the secret itself shows, it is recognised, and the rest need not be hidden.
                let text = is_derived.then(|| value.to_string());
                let is_disguised = text.is_some_and(|text| !found.secrets.iter().any(|secret| text.contains(secret)));
                drop(found);
                locked(&self.found).sensitive.extend(is_derived.then(|| place.clone()));
                if is_disguised && value.as_text().is_some() { self.conceal(place, &value) } else { value }
            }
            (None, other) => map_parts(other, |key, part| self.work_out(place, key, part))?,
        };
        Ok(if has_secret_name(key) && value.to_text().is_some() { self.conceal(place, &value) } else { value })
    }

    /// Notes the secrets in a value. A number among them becomes text, since only text can be kept out of records.
    fn conceal(&self, place: &Place, value: &Value) -> Value {
        let shortest = match value {
            Value::Text(_) => SHORTEST_SECRET,
            Value::Int(_) | Value::Unsigned(_) | Value::Float(_) => SHORTEST_SECRET_NUMBER,
            other => return map_parts(other, |_, part| Ok(self.conceal(place, part))).unwrap_or(Value::Unit),
        };
        let text = value.to_string();
        if text.trim().len() < shortest {
            return value.clone();
        }
        let mut found = locked(&self.found);
        found.sensitive.insert(place.clone());
        found.secrets.insert(text.clone());
        text.into()
    }
}

impl Scope for Resolver {
    fn groups(&self) -> IndexMap<String, Vec<String>> {
        let all = ("all".to_owned(), self.hosts.keys().cloned().collect());
        [all].into_iter().chain(self.groups.clone()).collect()
    }

    fn groups_of(&self, host: &str) -> Option<Vec<String>> {
        let joined = self.groups.iter().filter(|(_, members)| members.iter().any(|member| member == host));
        self.hosts.contains_key(host).then(|| joined.map(|(name, _)| name.clone()).collect())
    }

    fn variable_names(&self, host: &str) -> Vec<String> {
        self.hosts.get(host).into_iter().flat_map(|vars| vars.keys().cloned()).collect()
    }

    fn variable(self: Arc<Self>, host: &str, name: &str) -> Option<Value> {
        let Some(written) = self.hosts.get(host)?.get(name) else {
            return self.folders.get(name).cloned().or_else(|| (name == "ansible_host").then(|| host.into()));
        };
        let (place, mut found) = ((host.to_owned(), name.to_owned()), locked(&self.found));
        if let Some(reader) = found.open.last().cloned() {
            found.read.entry(reader).or_default().insert(place.clone());
        }
        if is_plain(name, written) {
            return Some(written.clone());
        }
        if let Some(known) = found.values.get(&place) {
            return Some(known.clone());
        }
        if found.open.contains(&place) || found.open.len() == MOST_REFERENCES {
            return Some(Value::unusable(format!("`{name}` is defined by itself, or by too many other variables")));
        }
        found.open.push(place.clone());
        drop(found);
        let value = self.work_out(&place, name, written);
        let value = value.unwrap_or_else(|why| Value::unusable(format!("the variable `{name}` {why}")));
        let mut found = locked(&self.found);
        found.open.pop();
        found.values.insert(place, value.clone());
        Some(value)
    }

    fn facts(&self, _host: &str) -> Result<Value, String> {
        Err("an inventory is read before any host is asked, so it can't use facts".into())
    }

    fn env(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn read(&self, path: &str) -> io::Result<String> {
        let start = self.folders.get("playbook_dir").map(|folder| PathBuf::from(folder.to_string()));
        read_text(&start.unwrap_or_default().join(path)).map_err(|error| io::Error::other(error.message))
    }

    fn secret(&self, text: &str) {
        locked(&self.found).secrets.insert(text.into());
    }
}
