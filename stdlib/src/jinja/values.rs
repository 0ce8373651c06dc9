//! Values on their way into a template, and out of one.

use kflow_lang::{Value, limits};
use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind};

use super::{Data, invalid};

pub fn from_kflow(value: &Value) -> Data {
    if let Some(why) = value.why_unusable() {
        return invalid(why).into();
    }
    match value {
        Value::Unit => ().into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::Unsigned(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::List(items) => items.iter().map(from_kflow).collect(),
        Value::Map(entries) => Data::from_pairs(entries.iter().map(|(key, value)| (key.as_str(), from_kflow(value)))),
        Value::Text(_) | Value::Duration(_) | Value::Host(_) => value.to_string().into(),
        Value::Command(_) | Value::Result(_) => invalid(format!("a template can't use {}", value.type_name())).into(),
    }
}

/// Fails for a variable that kflow could not work out.
pub fn usable(value: Data) -> Result<Data, Error> {
    if value.kind() != ValueKind::Invalid {
        return Ok(value);
    }
    // Only a checked walk gives up the error inside.
    Data::from(vec![value]).try_iter()?.checked().next().unwrap_or(Ok(Data::UNDEFINED))
}

/// Fails if the value is undefined, or holds something that is.
pub fn require_defined(value: &Data) -> Result<(), Error> {
    let is_plain = matches!(value.kind(), ValueKind::String | ValueKind::Number | ValueKind::Plain);
    if is_plain { Ok(()) } else { to_kflow(value).map(drop) }
}

pub fn to_kflow(value: &Data) -> Result<Value, Error> {
    let mut room = limits::ITEMS;
    convert(value, 0, &mut room)
}

fn convert(value: &Data, depth: usize, room: &mut usize) -> Result<Value, Error> {
    *room = room.checked_sub(1).ok_or_else(|| invalid(format!("a value has over {} items", limits::ITEMS)))?;
    if depth > limits::VALUE_DEPTH {
        return Err(invalid(format!("lists and maps nest more than {} deep", limits::VALUE_DEPTH)));
    }
    let mut inner = |value: &Data| convert(value, depth + 1, room);
    Ok(match usable(value.clone())?.kind() {
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::None => Value::Unit,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number if value.is_integer() => match value.as_i64() {
            Some(number) => number.into(),
            None => u64::try_from(value.clone())?.into(),
        },
        ValueKind::Number => f64::try_from(value.clone())?.into(),
        ValueKind::Map => {
            let entries = value.try_iter()?.map(|key| Ok((key.to_string(), inner(&value.get_item(&key)?)?)));
            Value::Map(entries.collect::<Result<_, Error>>()?)
        }
        ValueKind::Seq | ValueKind::Iterable => {
            Value::List(value.try_iter()?.map(|item| inner(&item)).collect::<Result<_, _>>()?)
        }
        _ => value.to_string().into(),
    })
}
