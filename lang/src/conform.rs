//! Holds a value to a type with an inside: fills in a record's defaults, and finds every part that doesn't fit.

use std::fmt;

use indexmap::IndexMap;

use crate::inputs::Input;
use crate::limits;
use crate::shape::{Field, Record, Shape};
use crate::signature::{Param, Type};
use crate::suggest::{did_you_mean, either};
use crate::syntax::parse_duration;
use crate::value::Value;

/// One step from a value to a part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    Name(String),
    Index(usize),
}

/// A part of a value that is not of its type.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Misfit {
    /// From the parameter's name to the part. For a missing field, to the record that lacks it.
    pub path: Vec<Key>,
    pub message: String,
    pub hint: Option<String>,
}

impl fmt::Display for Misfit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(out, "; {hint}"))
    }
}

/// `site.disks[0].size`.
fn written(path: &[Key]) -> String {
    let part = |(index, key): (usize, &Key)| match key {
        Key::Name(name) if index == 0 => name.clone(),
        Key::Name(name) => format!(".{name}"),
        Key::Index(index) => format!("[{index}]"),
    };
    path.iter().enumerate().map(part).collect()
}

/// What conforming needs of the evaluation around it.
pub trait Surroundings {
    /// The value of a field's default, by its number.
    fn default_value(&mut self, number: usize) -> Value;
    fn secret(&mut self, value: &Value);
}

/// For finding mistakes before anything can be evaluated.
pub struct Unplanned;

impl Surroundings for Unplanned {
    fn default_value(&mut self, _: usize) -> Value {
        Value::Unit
    }

    fn secret(&mut self, _: &Value) {}
}

struct Conformer<'a> {
    surroundings: &'a mut dyn Surroundings,
    path: Vec<Key>,
    misfits: Vec<Misfit>,
}

impl Field {
    pub(crate) fn conform(&self, value: Value, surroundings: &mut dyn Surroundings) -> Result<Value, Vec<Misfit>> {
        let mut conformer = Conformer { surroundings, path: Vec::new(), misfits: Vec::new() };
        let value = conformer.field(self, value);
        if conformer.misfits.is_empty() { Ok(value) } else { Err(conformer.misfits) }
    }

    /// The value that an input gives this parameter, before it is held to the type.
    pub(crate) fn read(&self, input: &Input) -> Result<Value, Vec<Misfit>> {
        let text = match input {
            Input::Value(value) => return Ok(value.clone()),
            Input::Text(text) => text,
        };
        let item = self.shape.item();
        let read_item = |word: Value| parse(item.kind(), &word.to_string()).unwrap_or(word);
        match parse(self.param.kind, text) {
            Ok(Value::List(words)) if !text.trim_start().starts_with('[') => {
                Ok(Value::List(words.into_iter().map(read_item).collect()))
            }
            parsed => parsed.map_err(|why| {
                let name = &self.param.name;
                vec![Misfit { path: vec![Key::Name(name.clone())], message: format!("`{name}` {why}"), hint: None }]
            }),
        }
    }

    /// Everything that is wrong with an input for this parameter.
    pub fn misfits(&self, input: &Input) -> Vec<Misfit> {
        self.read(input).and_then(|value| self.conform(value, &mut Unplanned)).err().unwrap_or_default()
    }
}

impl Conformer<'_> {
    fn refuse(&mut self, message: String, hint: Option<String>) {
        if self.misfits.len() < limits::DIAGNOSTICS {
            self.misfits.push(Misfit { path: self.path.clone(), message, hint });
        }
    }

    fn inside(&mut self, key: Key, conform: impl FnOnce(&mut Self) -> Value) -> Value {
        self.path.push(key);
        let value = conform(self);
        self.path.pop();
        value
    }

    fn field(&mut self, field: &Field, value: Value) -> Value {
        self.inside(Key::Name(field.param.name.clone()), |conformer| {
            let (value, choices) = (conformer.value(&field.shape, value), &field.param.one_of);
            if !choices.is_empty() && value != Value::Unit && !choices.contains(&value) {
                let nearest = value.as_text().and_then(|text| did_you_mean(text, choices.iter().map(Value::to_string)));
                let (path, choices) = (written(&conformer.path), either(choices.iter().map(Value::quoted)));
                conformer.refuse(format!("`{path}` must be {choices}, not {}", value.quoted()), nearest);
            }
            value
        })
    }

    fn value(&mut self, shape: &Shape, value: Value) -> Value {
        match (shape, value) {
            (Shape::Optional(_), Value::Unit) => Value::Unit,
            (Shape::Optional(inner), value) => self.value(inner, value),
            (Shape::List(shape), Value::List(items)) => {
                let item = |(index, item)| self.inside(Key::Index(index), |conformer| conformer.value(shape, item));
                Value::List(items.into_iter().enumerate().map(item).collect())
            }
            (Shape::Map(shape), Value::Map(entries)) => {
                let entry = |(key, item): (String, _)| {
                    (key.clone(), self.inside(Key::Name(key), |conformer| conformer.value(shape, item)))
                };
                Value::Map(entries.into_iter().map(entry).collect())
            }
            (Shape::Record(record), Value::Map(entries)) => self.record(record, entries),
            (shape, value) => self.plain(shape.kind(), value),
        }
    }

    fn plain(&mut self, kind: Type, value: Value) -> Value {
        let is_bare = matches!(value, Value::Int(_) | Value::Float(_) | Value::Bool(_));
        let hint = match (kind, &value) {
            (Type::String | Type::Secret | Type::Mode, _) if is_bare => Some("put the value in quotes"),
            (Type::Duration, Value::Int(_)) => Some("add a unit, as in \"30s\""),
            (Type::Int | Type::Bool, Value::Text(text)) if parse(kind, text).is_ok() => Some("leave out the quotes"),
            _ => None,
        };
        match from_data(kind, value).and_then(|value| kind.coerce(value)) {
            Ok(value) => {
                if kind == Type::Secret {
                    self.surroundings.secret(&value);
                }
                value
            }
            Err(why) => {
                self.refuse(format!("`{}` {why}", written(&self.path)), hint.map(String::from));
                Value::Unit
            }
        }
    }

    fn record(&mut self, record: &Record, mut entries: IndexMap<String, Value>) -> Value {
        let keys: Vec<_> = entries.keys().map(String::as_str).collect();
        for key in keys.iter().filter(|key| record.field(key).is_none()) {
            let message = format!("`{}` has no field `{key}`", written(&self.path));
            self.path.push(Key::Name((*key).into()));
            self.refuse(message, Some(record.hint_for(key)));
            self.path.pop();
        }
        for Field { param, shape, .. } in record.missing(&keys) {
            let message = format!("`{}` needs the field `{}` ({shape})", written(&self.path), param.name);
            self.refuse(message, param.doc.lines().next().map(String::from));
        }
        let complete = |field: &Field| {
            let value = match (entries.swap_remove(&field.param.name), field.default) {
                (Some(given), _) => self.field(field, given),
                (None, Some(default)) => self.surroundings.default_value(default),
                (None, None) => Value::Unit,
            };
            (field.param.name.clone(), value)
        };
        Value::Map(record.fields.iter().map(complete).collect())
    }
}

/// TOML, YAML and JSON have no durations, so there one is text.
fn from_data(kind: Type, value: Value) -> Result<Value, String> {
    match value {
        Value::Text(text) if kind == Type::Duration => parse(kind, &text),
        value => Ok(value),
    }
}

/// Reads text as a value of a type. What doesn't fit stays text, for the coercion to refuse.
fn parse(kind: Type, text: &str) -> Result<Value, String> {
    let word = text.trim();
    let parsed = match kind {
        Type::Int => word.parse().map(Value::Int).or_else(|_| word.parse().map(Value::Unsigned)).ok(),
        Type::Bool => match word.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true.into()),
            "false" | "no" | "off" | "0" => Some(false.into()),
            _ => None,
        },
        Type::Duration => parse_duration(word).map(Value::Duration),
        Type::List if !word.starts_with('[') => {
            Some(Value::List(word.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Value::from).collect()))
        }
        Type::List | Type::Map => {
            Some(Value::from_json(serde_json::from_str(word).map_err(|error| format!("is not valid JSON: {error}"))?))
        }
        Type::Ip | Type::Cidr => Some(word.into()),
        _ => Some(text.into()),
    };
    parsed.ok_or_else(|| format!("must be {}, not \"{text}\"", kind.expected()))
}

impl Param {
    /// The value that an input gives this parameter. The error is a whole sentence.
    pub fn accept(&self, input: &Input) -> Result<Value, String> {
        let value = match input {
            Input::Value(value) => from_data(self.kind, value.clone()),
            Input::Text(text) => parse(self.kind, text),
        };
        self.coerce(value.map_err(|why| format!("`{}` {why}", self.name))?)
    }
}
