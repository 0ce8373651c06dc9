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

const NOT_FINITE: &str = "kflow has no infinite numbers, and no NaN; put the value in quotes";

/// The only keys of the maps that stand for tagged values. Ansible's own JSON has the first two.
pub const VAULT_TAG: &str = "__ansible_vault";
pub const UNSAFE_TAG: &str = "__ansible_unsafe";
pub const UNKNOWN_TAG: &str = "__unknown_tag";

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

/// As [`parse`], but a tagged value becomes a map with [`VAULT_TAG`], [`UNSAFE_TAG`] or [`UNKNOWN_TAG`] as its key.
pub fn parse_yaml_tagged(text: &str) -> Result<Value, String> {
    yaml::read_tagged(without_mark(text)).map(Value::from_json).map_err(|error| invalid(Format::Yaml, &error))
}

/// Both [`parse_yaml_1_1`] and [`parse_yaml_tagged`]. A number that would lose its spelling, such as 1.30, stays text.
pub fn parse_for_ansible(text: &str) -> Result<Value, String> {
    yaml::read_for_ansible(without_mark(text)).map(Value::from_json).map_err(|error| invalid(Format::Yaml, &error))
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
    if format == Format::Yaml && yaml::has_several_documents(body) {
        return Err(
            "it holds several YAML documents, and kflow edits only a file with one; use `line`, or `file` with \
                    parse_yaml_all() and to_yaml_all()"
                .into(),
        );
    }
    let before = read_table(format, body)?;
    let mut after = before.clone();
    for path in unset {
        remove(&mut after, path)?;
    }
    for (key, value) in set {
        merge(after.entry(key).or_insert(Data::Null), value.to_json()?);
    }
    let saved = body.replace("\r\n", "\n");
    let plain = match format {
        Format::Yaml => splice::quote_doubtful(&saved, &Value::Map(set.clone()).to_json()?)?,
        Format::Json | Format::Toml => saved.clone(),
    };
    let edited = match format {
        _ if after == before && plain == saved => return Ok(text.to_owned()),
        _ if after == before => plain,
        Format::Toml => toml::edit(&plain, &before, &after)?,
        Format::Json | Format::Yaml => splice::edit(format, &plain, &before, &after)?,
    };
    let edited = with_line_ends_of(body, &edited);
    if read_table(format, &edited).as_ref() != Ok(&after) {
        let cause = if format == Format::Yaml { ", as when an anchor or a merge key shares the value" } else { "" };
        return Err(format!(
            "this edit would also change other data in the {format}{cause}; write the whole file instead"
        ));
    }
    Ok(format!("{}{edited}", &text[..text.len() - body.len()]))
}

/// Gives each line of `edited` the end that it has in `original`, and a new line that of the line above it.
fn with_line_ends_of(original: &str, edited: &str) -> String {
    if !original.contains("\r\n") {
        return edited.into();
    }
    let (old, new): (Vec<_>, Vec<_>) = (original.lines().collect(), edited.lines().collect());
    let saved = original.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let ends: Vec<_> = saved.map(|line| if line.ends_with("\r\n") { "\r\n" } else { "\n" }).collect();
    let mut text = String::new();
    for operation in similar::capture_diff_slices(similar::Algorithm::Myers, &old, &new) {
        let was = operation.old_range();
        for (offset, line) in new[operation.new_range()].iter().enumerate() {
            let nearest = (was.start + offset).min(was.end.saturating_sub(1));
            text.extend([line, ends[nearest.min(ends.len() - 1)]]);
        }
    }
    if edited.ends_with('\n') { text } else { text.trim_end_matches(['\r', '\n']).into() }
}

fn without_mark(text: &str) -> &str {
    text.trim_start_matches(BYTE_ORDER_MARK)
}

fn invalid(format: Format, error: &str) -> String {
    if error.starts_with(NOT_FINITE) { error.into() } else { format!("not valid {format}: {}", error.trim_end()) }
}

fn read(format: Format, text: &str, tags: yaml::Tags) -> Result<Data, String> {
    let text = without_mark(text);
    let data = match format {
        Format::Json => json::read(text),
        Format::Yaml => yaml::read(text, tags),
        Format::Toml => toml::read(&text.replace("\r\n", "\n"), tags == yaml::Tags::Ignore),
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
