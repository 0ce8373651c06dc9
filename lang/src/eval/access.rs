//! Reads names, members and outputs.

use std::borrow::Cow;
use std::sync::Arc;

use super::code::{OutputRead, Slot};
use super::context::{Context, Trouble};
use super::env::Held;
use crate::plan::fleet::{Host, Setting};
use crate::suggest::did_you_mean;
use crate::value::{CommandResult, Value};
use crate::world::Fault;

/// A member's value, or else the message that says it is not there.
pub type Found<'a> = Result<Cow<'a, Value>, String>;

fn missing<S: AsRef<str>>(owner: &str, key: &str, known: impl IntoIterator<Item = S>) -> String {
    let hint = did_you_mean(key, known).unwrap_or_else(|| "if it is optional, give a fallback with `??`".into());
    format!("{owner} `{key}`; {hint}")
}

impl Context {
    pub fn read(&self, slot: &Slot) -> Result<Arc<Value>, Trouble> {
        let (scene, evaluation) = (self.scene(), &self.evaluation);
        match slot {
            Slot::Variable(variable, name) => match scene.binding(*variable, &self.env).map(|binding| &binding.held) {
                Some(Held::Ready(value)) => Ok(value.clone()),
                Some(Held::Deferred(_)) if scene.planning && evaluation.host.is_none() => {
                    Err(Fault::Unknown(format!("`{name}` is only known once a step runs")).into())
                }
                Some(Held::Deferred(deferred)) => self.deferred(deferred),
                Some(Held::Failed) => Err(Fault::Cancelled.into()),
                None => Err(format!("`{name}` is used before it is defined; move its definition up").into()),
            },
            Slot::Local(name) => self.locals.get(name).cloned().ok_or_else(|| {
                Fault::Failed(format!("`{}` has no value here", name.split('#').next().unwrap_or(name))).into()
            }),
            Slot::Named(name) => Ok(scene.fleet.named(name, self.expr.span)?),
            Slot::Host => match &evaluation.host {
                Some(name) => Ok(Arc::new(Value::Host(name.clone()))),
                None => Err(Fault::Unknown("`host` is only known in a step".into()).into()),
            },
            Slot::Changed => Ok(Arc::new(evaluation.changed.into())),
            Slot::Hosts => Ok(Arc::new(scene.fleet.hosts_by_name(self.expr.span))),
            Slot::Groups => Ok(Arc::new(scene.fleet.groups_by_name(self.expr.span))),
        }
    }

    /// Follows keys from a name and looks at what is there, without copying the rest of a large value.
    pub fn pick<T>(
        &self,
        slot: &Slot,
        keys: &[Value],
        look: impl FnOnce(Found) -> Result<T, Trouble>,
    ) -> Result<T, Trouble> {
        let fleet = &self.scene().fleet;
        let (start, keys) = match (slot, keys) {
            (Slot::Groups, [Value::Text(name), rest @ ..]) => {
                (fleet.group(name, self.expr.span).unwrap_or_else(|| Arc::new(Vec::new().into())), rest)
            }
            (Slot::Hosts, [Value::Text(name) | Value::Host(name), rest @ ..]) => {
                if !fleet.hosts.contains_key(name) {
                    return look(Err(missing("there is no host", name, fleet.hosts.keys())));
                }
                (Arc::new(Value::Host(name.clone())), rest)
            }
            _ => (self.read(slot)?, keys),
        };
        let mut value = Cow::Borrowed(&*start);
        for key in keys {
            let next = match value {
                Cow::Borrowed(outer) => self.member(outer, key)?,
                Cow::Owned(outer) => self.member(&outer, key)?.map(|inner| Cow::Owned(inner.into_owned())),
            };
            match next {
                Ok(inner) => value = inner,
                absent => return look(absent),
            }
        }
        look(Ok(value))
    }

    pub fn member<'a>(&'a self, object: &'a Value, key: &Value) -> Result<Found<'a>, Trouble> {
        let found = self.any_member(object, key)?;
        // It is there, so `??` must not put something else in its place.
        match object.why_unusable().or_else(|| found.as_ref().ok()?.why_unusable()) {
            Some(why) => Err(Fault::Failed(why.into()).into()),
            None => Ok(found),
        }
    }

    fn any_member<'a>(&'a self, object: &'a Value, key: &Value) -> Result<Found<'a>, Trouble> {
        let place =
            |index: i64, length: usize| usize::try_from(if index < 0 { index + length as i64 } else { index }).ok();
        Ok(match (object, key) {
            (Value::Map(map), Value::Text(key)) => {
                map.get(key).map(Cow::Borrowed).ok_or_else(|| missing("the map has no key", key, map.keys()))
            }
            (Value::List(items), Value::Int(index)) => {
                let item = place(*index, items.len()).and_then(|at| items.get(at));
                item.map(Cow::Borrowed).ok_or_else(|| format!("there is no item {index} in a list of {}", items.len()))
            }
            (Value::Text(text), Value::Int(index)) => {
                let letter = place(*index, text.chars().count()).and_then(|at| text.chars().nth(at));
                letter
                    .map(|letter| Cow::Owned(letter.to_string().into()))
                    .ok_or_else(|| format!("the string has no character {index}"))
            }
            (Value::List(_) | Value::Text(_), Value::Text(name)) if name == "len" || name == "is_empty" => {
                let length = length(object)?;
                Ok(Cow::Owned(if name == "len" { length.into() } else { (length == 0).into() }))
            }
            (Value::Host(name), Value::Text(key)) => {
                let host = self.scene().fleet.hosts.get(name).ok_or_else(|| format!("there is no host `{name}`"))?;
                return self.host_member(host, key);
            }
            (Value::Result(result), Value::Text(key)) => Ok(Cow::Owned(result_member(result, key)?)),
            (Value::Unit, _) => Err(format!("there is nothing here to read `{key}` from")),
            (Value::List(_), Value::Text(name)) => {
                return Err(format!("a list has no member `{name}`; pick an item first, as in list[0].{name}").into());
            }
            (_, Value::Text(name)) => return Err(format!("{} has no member `{name}`", object.type_name()).into()),
            _ => return Err(format!("{} can't be indexed by {}", object.type_name(), key.type_name()).into()),
        })
    }

    fn host_member<'a>(&self, host: &'a Host, key: &str) -> Result<Found<'a>, Trouble> {
        let value = match (key, host.variable(key), host.setting(key)) {
            ("name", ..) => host.name.as_str().into(),
            ("groups", ..) => Value::List(host.groups.iter().map(|group| group.as_str().into()).collect()),
            ("vars", ..) => host.unread_vars.as_ref().map_or_else(|| Value::Map(host.variables()), Value::unusable),
            ("address", _, None) if let Some(why) = &host.refusal => return Err(Fault::Failed(why.clone()).into()),
            ("address", _, setting) => {
                let addresses = setting.map(|setting| self.setting(setting)).transpose()?;
                let first = addresses.as_ref().and_then(|addresses| addresses.as_list()?.first().cloned());
                first.unwrap_or_else(|| if host.local { "127.0.0.1" } else { host.name.as_str() }.into())
            }
            (_, Some(var), _) => return Ok(Ok(Cow::Borrowed(var))),
            ("port" | "user", _, Some(Setting::Known(value))) => Value::clone(value),
            _ if let Some(why) = &host.unread_vars => return Err(Fault::Failed(why.clone()).into()),
            _ => {
                let shared = host.shared_vars.iter().flat_map(|shared| shared.keys());
                let known =
                    shared.chain(host.vars.keys()).map(String::as_str).chain(["name", "address", "groups", "vars"]);
                return Ok(Err(missing(&format!("the host {} has no variable", host.name), key, known)));
            }
        };
        Ok(Ok(Cow::Owned(value)))
    }

    fn setting(&self, setting: &Setting) -> Result<Arc<Value>, Trouble> {
        match setting {
            Setting::Known(value) => Ok(value.clone()),
            Setting::Deferred(deferred) => self.deferred(deferred),
        }
    }

    pub fn output(&self, read: &OutputRead, host: Option<Value>) -> Result<Value, Trouble> {
        let scene = self.scene();
        if scene.planning {
            return Err(Fault::Unknown(format!("`{}` is only known once its step has run", read.name)).into());
        }
        let step = self.env.resolve(&read.step);
        let host = scene.producer(&step, host.as_ref())?;
        Ok(self.evaluation.world.output(&format!("{step}@{host}"), &read.name)?)
    }
}

pub fn length(value: &Value) -> Result<i64, String> {
    match value {
        Value::List(items) => Ok(items.len() as i64),
        Value::Map(entries) => Ok(entries.len() as i64),
        Value::Text(text) => Ok(text.chars().count() as i64),
        other => Err(format!("{} has no length", other.type_name())),
    }
}

pub fn result_member(result: &CommandResult, key: &str) -> Result<Value, String> {
    match key {
        "ok" => Ok((result.code == 0).into()),
        "code" => Ok(result.code.into()),
        "stdout" => whole_stdout(result).map(Value::from),
        "stderr" => Ok(result.stderr.as_str().into()),
        "text" => good_stdout(result).map(|text| text.trim().into()),
        _ => Err(format!(
            "a command's result has no `{key}`; it has .ok .code .stdout .stderr .text .lines() and .json()"
        )),
    }
}

fn whole_stdout(result: &CommandResult) -> Result<&str, String> {
    if result.truncated {
        return Err("the command printed more than kflow keeps; filter its output, or write it to a file".into());
    }
    Ok(&result.stdout)
}

/// The output of a command that succeeded. That of one which failed must not pass for an answer.
pub fn good_stdout(result: &CommandResult) -> Result<&str, String> {
    if result.code == 0 {
        return whole_stdout(result);
    }
    let said: Vec<_> = result.stderr.trim().lines().collect();
    let last = said[said.len().saturating_sub(3)..].join("\n");
    Err(format!("the command exited with {}{}{last}", result.code, if last.is_empty() { "" } else { ": " }))
}
