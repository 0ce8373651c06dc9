//! The filters that read and write JSON and YAML. They lay text out as Python does, so a file that Ansible wrote stays.

use std::fmt::Write;

use kflow_lang::Value;
use minijinja::value::Kwargs;
use minijinja::{Environment, Error};

use super::values::{from_kflow, to_kflow};
use super::{Data, invalid};
use crate::formats::{self, Format};

const WIDEST_INDENT: usize = 16;

struct Layout {
    indent: Option<usize>,
    sorted: bool,
}

impl Layout {
    /// The options win over these defaults.
    fn of(options: &Kwargs, indent: Option<usize>, sorted: bool) -> Result<Layout, Error> {
        let indent = options.get::<Option<usize>>("indent")?.or(indent).map(|indent| indent.min(WIDEST_INDENT));
        let sorted = options.get::<Option<bool>>("sort_keys")?.unwrap_or(sorted);
        options.assert_all_used().map(|()| Layout { indent, sorted })
    }

    /// The items of a list without keys, or those of a map with them.
    fn parts<'a>(&self, value: &'a Value) -> Vec<(Option<&'a str>, &'a Value)> {
        let entries = value.as_map().into_iter().flatten().map(|(key, value)| (Some(key.as_str()), value));
        let mut parts: Vec<_> = value.as_list().into_iter().flatten().map(|item| (None, item)).chain(entries).collect();
        if self.sorted {
            parts.sort_by_key(|(key, _)| *key);
        }
        parts
    }
}

pub fn install(environment: &mut Environment) {
    for (name, default, sorted) in [("to_json", None, false), ("to_nice_json", Some(4), true)] {
        environment.add_filter(name, move |value: Data, indent: Option<usize>, options: Kwargs| {
            Ok::<_, Error>(json(&to_kflow(&value)?, &Layout::of(&options, indent.or(default), sorted)?, 0))
        });
    }
    for (name, default, is_nice) in [("to_yaml", 2, false), ("to_nice_yaml", 4, true)] {
        environment.add_filter(name, move |value: Data, indent: Option<usize>, options: Kwargs| {
            // Long lines are never folded here.
            options.get::<Option<usize>>("width")?;
            let flows = options.get::<Option<bool>>("default_flow_style")?;
            let layout = Layout::of(&options, indent.or(Some(default)), true)?;
            Ok::<_, Error>(
                Yaml { layout, flows: flows.or(is_nice.then_some(false)) }.write(&to_kflow(&value)?, 0)? + "\n",
            )
        });
    }
    environment.add_filter("from_json", |text: &str| {
        formats::parse(Format::Json, text).map(|value| from_kflow(&value)).map_err(invalid)
    });
    environment.add_filter("from_yaml", |text: &str| {
        formats::parse_yaml_1_1(text).map(|value| from_kflow(&value)).map_err(invalid)
    });
}

fn brackets(value: &Value) -> Option<(char, char)> {
    match value {
        Value::List(_) => Some(('[', ']')),
        Value::Map(_) => Some(('{', '}')),
        _ => None,
    }
}

fn json_string(text: &str) -> String {
    let mut ascii = String::new();
    for unit in serde_json::Value::from(text).to_string().encode_utf16() {
        match u8::try_from(unit).ok().filter(u8::is_ascii) {
            Some(byte) => ascii.push(byte.into()),
            None => write!(ascii, "\\u{unit:04x}").expect("a String takes any text"),
        }
    }
    ascii
}

fn json(value: &Value, layout: &Layout, depth: usize) -> String {
    let Some((open, close)) = brackets(value) else {
        return match value {
            Value::Unit => "null".into(),
            Value::Text(text) => json_string(text),
            other => other.to_string(),
        };
    };
    let part = |(key, value): (Option<&str>, &Value)| {
        key.map(|key| json_string(key) + ": ").unwrap_or_default() + json(value, layout, depth + 1).as_str()
    };
    let parts: Vec<_> = layout.parts(value).into_iter().map(part).collect();
    match layout.indent.filter(|_| !parts.is_empty()) {
        None => format!("{open}{}{close}", parts.join(", ")),
        Some(indent) => {
            let [outer, inner] = [depth, depth + 1].map(|depth| " ".repeat(indent * depth));
            format!("{open}\n{inner}{}\n{outer}{close}", parts.join(&format!(",\n{inner}")))
        }
    }
}

struct Yaml {
    layout: Layout,
    /// Whether lists and maps are written in brackets. By default those are that hold no others.
    flows: Option<bool>,
}

impl Yaml {
    fn is_block(&self, value: &Value) -> bool {
        let parts = self.layout.parts(value);
        !parts.is_empty() && !self.flows.unwrap_or_else(|| parts.iter().all(|(_, part)| brackets(part).is_none()))
    }

    /// The text from the place where the value starts. Its later lines start at `column`.
    fn write(&self, value: &Value, column: usize) -> Result<String, Error> {
        if !self.is_block(value) {
            return self.flow(value, false);
        }
        let step = self.layout.indent.unwrap_or_default().max(2);
        let part = |(key, part): (Option<&str>, &Value)| {
            let Some(key) = key else {
                let width = if self.is_block(part) { step } else { 2 };
                return Ok(format!("{:width$}{}", "-", self.write(part, column + step)?));
            };
            let inner = if part.as_map().is_some() { column + step } else { column };
            let gap = if self.is_block(part) { format!("\n{:inner$}", "") } else { " ".into() };
            Ok(format!("{}:{gap}{}", scalar(key, false)?, self.write(part, inner)?))
        };
        let parts = self.layout.parts(value).into_iter().map(part).collect::<Result<Vec<_>, Error>>()?;
        Ok(parts.join(&format!("\n{:column$}", "")))
    }

    fn flow(&self, value: &Value, in_brackets: bool) -> Result<String, Error> {
        let Some((open, close)) = brackets(value) else {
            return value.as_text().map_or_else(|| Ok(json(value, &self.layout, 0)), |text| scalar(text, in_brackets));
        };
        let part = |(key, value): (Option<&str>, &Value)| {
            let key = key.map(|key| scalar(key, true)).transpose()?.map(|key| key + ": ");
            Ok(key.unwrap_or_default() + self.flow(value, true)?.as_str())
        };
        let parts = self.layout.parts(value).into_iter().map(part).collect::<Result<Vec<_>, Error>>()?;
        Ok(format!("{open}{}{close}", parts.join(", ")))
    }
}

fn scalar(text: &str, in_brackets: bool) -> Result<String, Error> {
    let is_plain = formats::write(Format::Yaml, &text.into()).map_err(invalid)?.strip_suffix('\n') == Some(text);
    Ok(if text.contains(char::is_control) {
        serde_json::Value::from(text).to_string()
    } else if (is_plain || ["y", "n"].contains(&text))
        && !(in_brackets && text.contains([',', '[', ']', '{', '}', '?', ':']))
    {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', "''"))
    })
}
