//! Reading, writing and editing JSON, YAML and TOML.

mod json;
mod locate;
mod splice;
#[cfg(test)]
mod tests;
mod toml;
mod yaml;

use std::fmt;
use std::path::Path;

use indexmap::IndexMap;
use kflow_lang::Value;
use serde_json::Value as Data;

pub use locate::line_of;

type Table = serde_json::Map<String, Data>;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A data format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Yaml,
    Toml,
}

impl Format {
    /// The format that a file's extension names, in any case.
    pub fn of_path(path: impl AsRef<Path>) -> Option<Format> {
        match path.as_ref().extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "json" => Some(Format::Json),
            "yaml" | "yml" => Some(Format::Yaml),
            "toml" => Some(Format::Toml),
            _ => None,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Format::Json => "JSON",
            Format::Yaml => "YAML",
            Format::Toml => "TOML",
        })
    }
}

/// The value that `text` holds. A repeated key is an error. In YAML only `true` and `false` are bools, and a number
/// with a leading zero, such as a file mode, stays a string.
pub fn parse(format: Format, text: &str) -> Result<Value, String> {
    read(format, text, yaml::Tags::Refuse).map(Value::from_json)
}

/// Each document of a YAML stream that is not empty.
pub fn parse_yaml_all(text: &str) -> Result<Vec<Value>, String> {
    let documents = yaml::read_all(without_mark(text)).map_err(|error| invalid(Format::Yaml, &error))?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).map(Value::from_json).collect())
}

/// As [`parse`], but unquoted `yes`, `no`, `on` and `off` are bools, as they are to Ansible.
pub fn parse_yaml_1_1(text: &str) -> Result<Value, String> {
    yaml::read_1_1(without_mark(text)).map(Value::from_json).map_err(|error| invalid(Format::Yaml, &error))
}

/// `value` as text: JSON on one line, YAML and TOML as a file would hold them.
pub fn write(format: Format, value: &Value) -> Result<String, String> {
    match (format, value.to_json()?) {
        (Format::Json, data) => Ok(data.to_string()),
        (Format::Yaml, data) => yaml::write(&data),
        (Format::Toml, Data::Object(table)) => toml::edit("", &Table::new(), &table),
        (Format::Toml, _) => Err(format!("TOML holds a map, not {}", value.type_name())),
    }
}

/// Removes the key paths in `unset` from a document, then merges `set` into it. Maps merge; all else is replaced.
///
/// Only the entries that change are rewritten, so comments and layout elsewhere stay. The result is read back, and an
/// edit that would alter any other value is refused.
pub fn edit(
    format: Format,
    text: &str,
    set: &IndexMap<String, Value>,
    unset: &[Vec<String>],
) -> Result<String, String> {
    let body = without_mark(text);
    let before = read_table(format, body)?;
    let mut after = before.clone();
    for path in unset {
        remove(&mut after, path)?;
    }
    for (key, value) in set {
        merge(after.entry(key).or_insert(Data::Null), value.to_json()?);
    }
    if after == before {
        return Ok(text.to_owned());
    }
    let plain = body.replace("\r\n", "\n");
    let mut edited = match format {
        Format::Toml => toml::edit(&plain, &before, &after)?,
        Format::Json | Format::Yaml => splice::edit(format, &plain, &before, &after)?,
    };
    if body.split_once('\n').is_some_and(|(first_line, _)| first_line.ends_with('\r')) {
        edited = edited.replace('\n', "\r\n");
    }
    if read_table(format, &edited).as_ref() != Ok(&after) {
        let cause = if format == Format::Yaml { ", as when an anchor or a merge key shares the value" } else { "" };
        return Err(format!(
            "this edit would also change other data in the {format}{cause}; write the whole file instead"
        ));
    }
    Ok(format!("{}{edited}", &text[..text.len() - body.len()]))
}

fn without_mark(text: &str) -> &str {
    text.trim_start_matches(BYTE_ORDER_MARK)
}

fn invalid(format: Format, error: &str) -> String {
    format!("not valid {format}: {}", error.trim_end())
}

fn read(format: Format, text: &str, tags: yaml::Tags) -> Result<Data, String> {
    let text = without_mark(text);
    let data = match format {
        Format::Json => json::read(text),
        Format::Yaml => yaml::read(text, tags),
        Format::Toml => toml::read(&text.replace("\r\n", "\n")),
    };
    data.map_err(|error| invalid(format, &error))
}

fn read_table(format: Format, text: &str) -> Result<Table, String> {
    if text.trim().is_empty() {
        return Ok(Table::new());
    }
    match read(format, text, yaml::Tags::Ignore)? {
        Data::Object(table) => Ok(table),
        Data::Null => Ok(Table::new()),
        other => {
            Err(format!("only a map can be edited, and this {format} holds {}", Value::from_json(other).type_name()))
        }
    }
}

fn remove(table: &mut Table, path: &[String]) -> Result<(), String> {
    match path {
        [] => return Err("a key path to unset is empty".into()),
        [key] => drop(table.shift_remove(key)),
        [key, rest @ ..] => match table.get_mut(key) {
            Some(Data::Object(inner)) => remove(inner, rest)?,
            Some(Data::Array(_)) => return Err(format!("`{key}` is a list, which can only be set as a whole")),
            _ => {}
        },
    }
    Ok(())
}

fn merge(target: &mut Data, value: Data) {
    match (target, value) {
        (Data::Object(table), Data::Object(entries)) => {
            for (key, value) in entries {
                merge(table.entry(key).or_insert(Data::Null), value);
            }
        }
        (target, value) => *target = value,
    }
}
