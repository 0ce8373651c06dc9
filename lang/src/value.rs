//! Plain data: what expressions give, actions take and the journal stores.

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use indexmap::IndexMap;
use rhai::Dynamic;
use serde::{Deserialize, Serialize};

use crate::limits::{ITEMS, VALUE_DEPTH};
use crate::shell::Command;

/// The value of an expression.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    Unit,
    Bool(bool),
    Int(i64),
    /// An id above `i64::MAX`. Smaller numbers are always [`Value::Int`].
    Unsigned(u64),
    Float(f64),
    Text(String),
    Duration(Duration),
    List(Vec<Value>),
    Map(IndexMap<String, Value>),
    /// A host, by name.
    Host(String),
    Command(Command),
    Result(CommandResult),
}

/// What a finished command left behind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandResult {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// The output was too long to keep whole.
    pub truncated: bool,
}

/// A host inside the evaluator.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HostName(pub(crate) rhai::ImmutableString);

/// The only key of a map that stands for a value which could not be worked out.
const UNUSABLE: &str = "kflow can't use this";

impl Value {
    /// Stands for something of an inventory that kflow could not work out. Only reading it is an error.
    pub fn unusable(why: impl Into<String>) -> Value {
        Value::Map(IndexMap::from([(UNUSABLE.into(), Value::Text(why.into()))]))
    }

    pub fn why_unusable(&self) -> Option<&str> {
        self.as_map().filter(|entries| entries.len() == 1)?.get(UNUSABLE)?.as_text()
    }

    /// The type as a message would say it: "a string", "an int".
    pub fn type_name(&self) -> &'static str {
        match self {
            Value::Unit => "nothing",
            Value::Bool(_) => "a bool",
            Value::Int(_) | Value::Unsigned(_) => "an int",
            Value::Float(_) => "a float",
            Value::Text(_) => "a string",
            Value::Duration(_) => "a duration",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
            Value::Host(_) => "a host",
            Value::Command(_) => "a command",
            Value::Result(_) => "a command's result",
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Bool(flag) = self { Some(*flag) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Value::Int(number) = self { Some(*number) } else { None }
    }

    pub fn as_duration(&self) -> Option<Duration> {
        if let Value::Duration(duration) = self { Some(*duration) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Value]> {
        if let Value::List(items) = self { Some(items) } else { None }
    }

    pub fn as_map(&self) -> Option<&IndexMap<String, Value>> {
        if let Value::Map(entries) = self { Some(entries) } else { None }
    }

    pub fn as_command(&self) -> Option<&Command> {
        if let Value::Command(command) = self { Some(command) } else { None }
    }

    /// The name, if this is a host.
    pub fn as_host(&self) -> Option<&str> {
        if let Value::Host(name) = self { Some(name) } else { None }
    }

    /// The value as it is written into `{{ }}`. Nothing, lists, maps, commands and results have no such form.
    pub fn to_text(&self) -> Option<String> {
        match self {
            Value::Unit | Value::List(_) | Value::Map(_) | Value::Command(_) | Value::Result(_) => None,
            scalar => Some(scalar.to_string()),
        }
    }

    pub fn from_json(json: serde_json::Value) -> Value {
        use serde_json::Value as Json;
        match json {
            Json::Null => Value::Unit,
            Json::Bool(flag) => Value::Bool(flag),
            Json::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(unsigned), _) => unsigned.into(),
                (_, Some(signed)) => Value::Int(signed),
                _ => number.as_f64().map_or(Value::Unit, Value::Float),
            },
            Json::String(text) => Value::Text(text),
            Json::Array(items) => Value::List(items.into_iter().map(Value::from_json).collect()),
            Json::Object(entries) => Value::Map(entries.into_iter().map(|(k, v)| (k, Value::from_json(v))).collect()),
        }
    }

    /// Durations and hosts become text. Commands and results have no JSON form.
    pub fn to_json(&self) -> Result<serde_json::Value, String> {
        use serde_json::Value as Json;
        self.why_unusable().map_or(Ok(()), Err)?;
        Ok(match self {
            Value::Unit => Json::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Int(number) => (*number).into(),
            Value::Unsigned(number) => (*number).into(),
            Value::Float(number) => {
                serde_json::Number::from_f64(*number).ok_or_else(|| format!("{number} is not a finite number"))?.into()
            }
            Value::Text(_) | Value::Duration(_) | Value::Host(_) => self.to_string().into(),
            Value::List(items) => Json::Array(items.iter().map(Value::to_json).collect::<Result<_, _>>()?),
            Value::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| Ok((key.clone(), value.to_json()?)));
                Json::Object(entries.collect::<Result<_, String>>()?)
            }
            Value::Command(_) | Value::Result(_) => {
                return Err(format!("{} can't be written as data", self.type_name()));
            }
        })
    }

    pub fn from_dynamic(dynamic: Dynamic) -> Result<Value, String> {
        Value::convert(dynamic, 0, &mut 0)
    }

    /// `numbers` counts those that ranges have given, since a range takes no room until it is converted.
    fn convert(dynamic: Dynamic, depth: usize, numbers: &mut usize) -> Result<Value, String> {
        if depth > VALUE_DEPTH {
            return Err(format!("lists and maps nest more than {VALUE_DEPTH} deep"));
        }
        let dynamic = dynamic.flatten();
        macro_rules! cast {
            ($type:ty, $convert:expr) => {
                if dynamic.is::<$type>() {
                    return Ok($convert(dynamic.cast::<$type>()));
                }
            };
        }
        cast!(rhai::ImmutableString, |text: rhai::ImmutableString| Value::Text(text.into_owned()));
        cast!(bool, Value::Bool);
        cast!(i64, Value::Int);
        cast!((), |()| Value::Unit);
        cast!(HostName, |host: HostName| Value::Host(host.0.into_owned()));
        cast!(Command, Value::Command);
        cast!(Duration, Value::Duration);
        cast!(CommandResult, Value::Result);
        cast!(u64, Value::from);
        cast!(char, |letter: char| Value::Text(letter.into()));
        if let Ok(number) = dynamic.as_float() {
            return if number.is_finite() {
                Ok(Value::Float(number))
            } else {
                Err(format!("{number} is not a finite number"))
            };
        }
        if dynamic.is_array() {
            let items = dynamic.cast::<rhai::Array>().into_iter().map(|item| Value::convert(item, depth + 1, numbers));
            return items.collect::<Result<_, _>>().map(Value::List);
        }
        if dynamic.is_map() {
            let entries = dynamic.cast::<rhai::Map>().into_iter();
            let entries = entries.map(|(key, value)| Ok((key.to_string(), Value::convert(value, depth + 1, numbers)?)));
            return entries.collect::<Result<_, String>>().map(Value::Map);
        }
        let open = dynamic.read_lock::<Range<i64>>().map(|range| Value::numbers(range.clone()));
        let closed = || dynamic.read_lock::<RangeInclusive<i64>>().map(|range| Value::numbers(range.clone()));
        if let Some(list) = open.or_else(closed).transpose()? {
            *numbers += list.as_list().map_or(0, <[_]>::len);
            return if *numbers > ITEMS { Err(format!("the ranges have more than {ITEMS} numbers")) } else { Ok(list) };
        }
        Err(format!("{} can't be kept as a value", if dynamic.is_fnptr() { "a closure" } else { "an iterator" }))
    }

    pub(crate) fn numbers(range: impl Iterator<Item = i64>) -> Result<Value, String> {
        let numbers: Vec<_> = range.take(ITEMS + 1).collect();
        if numbers.len() > ITEMS {
            return Err(format!("the range has more than {ITEMS} numbers"));
        }
        Ok(Value::List(numbers.into_iter().map(Value::Int).collect()))
    }

    pub fn into_dynamic(self) -> Dynamic {
        match self {
            Value::Unit => Dynamic::UNIT,
            Value::Bool(flag) => flag.into(),
            Value::Int(number) => number.into(),
            Value::Unsigned(number) => Dynamic::from(number),
            Value::Float(number) => number.into(),
            Value::Text(text) => text.into(),
            Value::Duration(duration) => Dynamic::from(duration),
            Value::List(items) => Dynamic::from_array(items.into_iter().map(Value::into_dynamic).collect()),
            Value::Map(entries) => {
                Dynamic::from_map(entries.into_iter().map(|(key, value)| (key.into(), value.into_dynamic())).collect())
            }
            Value::Host(name) => Dynamic::from(HostName(name.into())),
            Value::Command(command) => Dynamic::from(command),
            Value::Result(result) => Dynamic::from(result),
        }
    }

    /// Like `Display`, but a string has quotes, so that `"3"` and `3` differ. Nothing is escaped: secrets are
    /// redacted by value later.
    pub fn quoted(&self) -> String {
        match self {
            Value::Text(text) => format!("\"{text}\""),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Unit => out.write_str("()"),
            Value::Bool(flag) => write!(out, "{flag}"),
            Value::Int(number) => write!(out, "{number}"),
            Value::Unsigned(number) => write!(out, "{number}"),
            Value::Float(number) => write!(out, "{number:?}"),
            Value::Text(text) | Value::Host(text) => out.write_str(text),
            Value::Duration(duration) => write_duration(out, *duration),
            Value::List(items) => write!(out, "[{}]", items.iter().map(Value::quoted).collect::<Vec<_>>().join(", ")),
            Value::Map(entries) if entries.is_empty() => out.write_str("#{}"),
            Value::Map(entries) => {
                let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{key}: {}", value.quoted())).collect();
                write!(out, "#{{ {} }}", entries.join(", "))
            }
            Value::Command(command) => write!(out, "`{}`", command.display()),
            Value::Result(result) => write!(out, "exit {}", result.code),
        }
    }
}

/// Writes a duration as a recipe would: `1h30m`, `500ms`. Go programs such as kubectl read this form too.
fn write_duration(out: &mut fmt::Formatter<'_>, duration: Duration) -> fmt::Result {
    let mut millis = duration.as_millis();
    if millis == 0 {
        return out.write_str("0s");
    }
    for (unit, size) in [("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)] {
        if millis >= size {
            write!(out, "{}{unit}", millis / size)?;
            millis %= size;
        }
    }
    Ok(())
}

macro_rules! value_from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i32 => Int, i64 => Int, f64 => Float, &str => Text, String => Text, Duration => Duration);
value_from!(Vec<Value> => List, IndexMap<String, Value> => Map, Command => Command, CommandResult => Result);

impl From<u64> for Value {
    fn from(number: u64) -> Value {
        i64::try_from(number).map_or(Value::Unsigned(number), Value::Int)
    }
}
