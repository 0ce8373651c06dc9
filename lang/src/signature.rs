//! Types and signatures: one description and one coercion for actions, settings, parameters and tasks.

use std::fmt;
use std::net::IpAddr;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::suggest;
use crate::value::Value;

/// What a parameter accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    String,
    Int,
    Bool,
    Duration,
    Ip,
    Cidr,
    List,
    Map,
    Secret,
    Host,
    Hosts,
    Command,
    /// Octal permissions in a string, such as `"0640"`.
    Mode,
    /// A string or a list of them; it becomes a list.
    Strings,
    Any,
}

impl Type {
    /// The type's name in a recipe.
    pub fn name(self) -> &'static str {
        match self {
            Type::String => "string",
            Type::Int => "int",
            Type::Bool => "bool",
            Type::Duration => "duration",
            Type::Ip => "ip",
            Type::Cidr => "cidr",
            Type::List => "list",
            Type::Map => "map",
            Type::Secret => "secret",
            Type::Host => "host",
            Type::Hosts => "hosts",
            Type::Command => "command",
            Type::Mode => "mode",
            Type::Strings => "strings",
            Type::Any => "any",
        }
    }

    pub(crate) fn expected(self) -> &'static str {
        match self {
            Type::String | Type::Secret => "a string",
            Type::Int => "an int",
            Type::Bool => "true or false",
            Type::Duration => "a duration such as 30s",
            Type::Ip => "an IP address such as \"192.0.2.1\"",
            Type::Cidr => "an address with a prefix, such as \"192.0.2.0/24\"",
            Type::List => "a list",
            Type::Map => "a map",
            Type::Host => "one host",
            Type::Hosts => "hosts",
            Type::Command => "a command in backticks",
            Type::Mode => "octal digits in a string, such as \"0640\"",
            Type::Strings => "a string or a list of strings",
            Type::Any => "a value",
        }
    }

    /// Checks a value and puts it in the type's one form. The error continues a sentence: "must be ..., not ...".
    pub fn coerce(self, value: Value) -> Result<Value, String> {
        if let Some(why) = value.why_unusable() {
            return Err(format!("has no value: {why}"));
        }
        let is_host = |item: &Value| item.as_host().is_some();
        match (self, value) {
            (Type::Any, value)
            | (Type::String | Type::Secret, value @ Value::Text(_))
            | (Type::Int, value @ (Value::Int(_) | Value::Unsigned(_)))
            | (Type::Bool, value @ Value::Bool(_))
            | (Type::Duration, value @ Value::Duration(_))
            | (Type::List, value @ Value::List(_))
            | (Type::Map, value @ Value::Map(_))
            | (Type::Host, value @ Value::Host(_))
            | (Type::Command, value @ Value::Command(_)) => Ok(value),
            (Type::Ip, Value::Text(text)) if text.parse::<IpAddr>().is_ok() => Ok(Value::Text(text)),
            (Type::Cidr, Value::Text(text)) if text.parse::<ipnet::IpNet>().is_ok() => Ok(Value::Text(text)),
            (Type::Mode, Value::Text(text)) if is_mode(&text) => Ok(Value::Text(text)),
            (Type::Strings, value @ Value::Text(_)) | (Type::Hosts, value @ Value::Host(_)) => {
                Ok(Value::List(vec![value]))
            }
            (Type::Strings, Value::List(items)) if items.iter().all(|item| item.as_text().is_some()) => {
                Ok(items.into())
            }
            (Type::Hosts, Value::List(items)) if items.iter().all(is_host) => Ok(items.into()),
            (Type::Host, Value::List(mut items)) if items.len() == 1 && is_host(&items[0]) => Ok(items.remove(0)),
            (_, value) => Err(format!("must be {}, not {}", self.expected(), self.describe(&value))),
        }
    }

    fn describe(self, value: &Value) -> String {
        match (self, value) {
            (Type::Secret, _) => value.type_name().into(),
            (Type::Ip | Type::Cidr | Type::Mode, Value::Text(_)) => value.quoted(),
            (Type::Host, Value::List(items)) => format!("a list of {}", items.len()),
            (Type::Strings | Type::Hosts, Value::List(items)) => {
                let fits = |item: &&Value| {
                    if self == Type::Hosts { item.as_host().is_some() } else { item.as_text().is_some() }
                };
                format!(
                    "a list that holds {}",
                    items.iter().find(|item| !fits(item)).map_or("nothing", Value::type_name)
                )
            }
            _ => value.type_name().into(),
        }
    }
}

fn is_mode(text: &str) -> bool {
    (3..=4).contains(&text.len()) && text.bytes().all(|digit| (b'0'..=b'7').contains(&digit))
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// One parameter of an action, task or recipe.
#[derive(Clone, Debug, PartialEq)]
pub struct Param {
    pub name: String,
    pub kind: Type,
    pub doc: String,
    /// Given by position, as the path in `file PATH`.
    pub positional: bool,
    pub required: bool,
    /// The default, as written in the recipe.
    pub default: Option<String>,
    /// The example, as written in the recipe.
    pub example: Option<String>,
    /// The values allowed; empty allows any.
    pub one_of: Vec<Value>,
}

impl Param {
    pub(crate) fn new(name: &str, kind: Type, doc: &str) -> Param {
        Param {
            name: name.into(),
            kind,
            doc: doc.into(),
            positional: false,
            required: false,
            default: None,
            example: None,
            one_of: Vec::new(),
        }
    }

    /// Whether a value, which may be large, needs no coercion and so no copy.
    pub(crate) fn takes_unchanged(&self, value: &Value) -> bool {
        self.one_of.is_empty()
            && match (self.kind, value) {
                (Type::Any, _) | (Type::List, Value::List(_)) | (Type::Map, Value::Map(_)) => true,
                (Type::Hosts, Value::List(items)) => items.iter().all(|item| item.as_host().is_some()),
                _ => false,
            }
    }

    /// Checks a value against the type and the choices. The error is a whole sentence.
    pub fn coerce(&self, value: Value) -> Result<Value, String> {
        let value = self.kind.coerce(value).map_err(|why| format!("`{}` {why}", self.name))?;
        if self.one_of.is_empty() || self.one_of.contains(&value) {
            return Ok(value);
        }
        let choices = suggest::either(self.one_of.iter().map(Value::quoted));
        Err(format!("`{}` must be {choices}, not {}", self.name, value.quoted()))
    }
}

/// The name and parameters of an action or task.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub name: String,
    pub doc: String,
    pub params: Vec<Param>,
    /// Sets of options of which exactly one must be given.
    pub alternatives: Vec<Vec<String>>,
}

impl Signature {
    pub fn new(name: &str, doc: &str) -> Signature {
        Signature { name: name.into(), doc: doc.into(), params: Vec::new(), alternatives: Vec::new() }
    }

    /// Adds a required value that is given by position.
    pub fn value(self, name: &str, kind: Type, doc: &str) -> Signature {
        self.with(Param { positional: true, required: true, ..Param::new(name, kind, doc) })
    }

    /// Adds a value that is given by position and may be left out.
    pub fn optional_value(self, name: &str, kind: Type, doc: &str) -> Signature {
        self.with(Param { positional: true, ..Param::new(name, kind, doc) })
    }

    /// Adds a `name: value` option that may be left out.
    pub fn option(self, name: &str, kind: Type, doc: &str) -> Signature {
        self.with(Param::new(name, kind, doc))
    }

    /// Adds a `name: value` option that must be given.
    pub fn required(self, name: &str, kind: Type, doc: &str) -> Signature {
        self.with(Param { required: true, ..Param::new(name, kind, doc) })
    }

    /// Limits a parameter that was already added to these strings.
    pub fn one_of(mut self, name: &str, choices: &[&str]) -> Signature {
        let param = self.params.iter_mut().find(|param| param.name == name);
        param.expect("one_of names a parameter added before it").one_of = choices.iter().map(|&c| c.into()).collect();
        self
    }

    /// Requires exactly one of these options.
    pub fn exactly_one(mut self, names: &[&str]) -> Signature {
        self.alternatives.push(names.iter().map(|&name| name.into()).collect());
        self
    }

    /// The options that make a whole statement by themselves, without one of the `alternatives`.
    pub fn stand_ins(&self) -> &[&str] {
        if self.name == "file" && !self.alternatives.is_empty() { &["mode", "owner", "group"] } else { &[] }
    }

    pub fn param(&self, name: &str) -> Option<&Param> {
        self.params.iter().find(|param| param.name == name)
    }

    /// How the statement is written: `link PATH, to: string, [mode: mode]`.
    pub fn usage(&self) -> String {
        let parts = self.params.iter().map(|param| {
            let part =
                if param.positional { param.name.to_uppercase() } else { format!("{}: {}", param.name, param.kind) };
            if param.required { part } else { format!("[{part}]") }
        });
        format!("{} {}", self.name, parts.collect::<Vec<_>>().join(", ")).trim_end().into()
    }

    fn with(mut self, param: Param) -> Signature {
        self.params.push(param);
        self
    }
}

/// The description of a function that expressions can call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionDoc {
    pub name: String,
    pub params: Vec<String>,
    pub doc: String,
}

/// Evaluated arguments, each already of the type that its signature asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Args(IndexMap<String, Value>);

impl Args {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_text()
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.get(name)?.as_bool()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}

impl FromIterator<(String, Value)> for Args {
    fn from_iter<I: IntoIterator<Item = (String, Value)>>(entries: I) -> Args {
        Args(entries.into_iter().collect())
    }
}
