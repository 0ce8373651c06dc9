//! Reads and writes whole YAML documents.

use serde_saphyr::{Options, SerializerOptions};

use super::Data;

/// Enough for `kubectl get -o yaml` of thousands of objects. The parser's limits on aliases stay as they are.
const MAX_NODES: usize = 5_000_000;

/// What to do about a tag such as `!vault`, whose meaning is some other program's.
#[derive(Clone, Copy, PartialEq)]
pub enum Tags {
    Refuse,
    /// For an edit, which leaves the tagged text in place.
    Ignore,
}

fn options(tags: Tags) -> Options {
    let mut options = Options::default();
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options.reject_unsupported_tags = tags == Tags::Refuse;
    // The lines around a mistake may hold secrets.
    options.with_snippet = false;
    if let Some(budget) = &mut options.budget {
        budget.max_nodes = MAX_NODES;
        budget.max_events = 2 * MAX_NODES;
        budget.max_documents = MAX_NODES;
        // One anchor of defaults, used by every host of an inventory, is no attack.
        budget.enforce_alias_anchor_ratio = false;
    }
    options
}

fn explain(error: serde_saphyr::Error) -> String {
    error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
}

pub fn read(text: &str, tags: Tags) -> Result<Data, String> {
    serde_saphyr::from_str_with_options(text, options(tags)).map_err(explain)
}

pub fn read_all(text: &str) -> Result<Vec<Data>, String> {
    serde_saphyr::from_multiple_with_options(text, options(Tags::Refuse)).map_err(explain)
}

/// The parser's own 1.1 mode also takes `y` and `n` for bools, which Ansible does not. So the text is read both ways.
pub fn read_1_1(text: &str) -> Result<Data, String> {
    let mut data = read(text, Tags::Refuse)?;
    let mut loose = options(Tags::Refuse);
    loose.strict_booleans = false;
    adopt_bools(&mut data, &serde_saphyr::from_str_with_options(text, loose).map_err(explain)?);
    Ok(data)
}

fn adopt_bools(strict: &mut Data, loose: &Data) {
    match (&mut *strict, loose) {
        (Data::String(word), Data::Bool(_)) if word.len() > 1 => *strict = loose.clone(),
        (Data::Array(items), Data::Array(others)) => items.iter_mut().zip(others).for_each(|(a, b)| adopt_bools(a, b)),
        (Data::Object(table), Data::Object(other)) => {
            table.values_mut().zip(other.values()).for_each(|(a, b)| adopt_bools(a, b));
        }
        _ => {}
    }
}

pub fn write(data: &Data) -> Result<String, String> {
    let mut options = SerializerOptions::default();
    // Long values stay on one line, where grep and a diff can find them.
    options.folded_wrap_chars = u32::MAX as usize;
    serde_saphyr::to_string_with_options(data, options).map_err(|error| error.to_string())
}
