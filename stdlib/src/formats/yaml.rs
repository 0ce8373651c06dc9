//! Reads and writes whole YAML documents.

use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, ScanError, Span};
use serde_saphyr::{NonFiniteFloatPolicy, Options, SerializerOptions};

use super::{Data, UNKNOWN_TAG, UNSAFE_TAG, VAULT_TAG};

/// Enough for `kubectl get -o yaml` of thousands of objects. The parser's limits on aliases stay as they are.
const MAX_NODES: usize = 5_000_000;

/// What to do about a tag such as `!vault`, whose meaning is some other program's.
#[derive(Clone, Copy, PartialEq)]
pub enum Tags {
    Refuse,
    /// For an edit, which leaves the tagged text in place.
    Ignore,
}

pub fn options(tags: Tags) -> Options {
    let mut options = Options::default();
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options.reject_unsupported_tags = tags == Tags::Refuse;
    // The parser allows only so many comments in a row if it has to report them.
    options.emit_comments = false;
    if tags == Tags::Ignore {
        options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    }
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
    match error.without_snippet() {
        serde_saphyr::Error::NonFiniteFloat { .. } => {
            super::NOT_FINITE.to_owned()
                + error.location().map(|at| format!(", at line {}", at.line())).unwrap_or_default().as_str()
        }
        _ => error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
    }
}

/// The parser's events, without comments.
pub fn events(text: &str) -> impl Iterator<Item = Result<(Event<'_>, Span), ScanError>> {
    let mut options = granit_parser::Options::default();
    options.set_emit_comments(false);
    Parser::new_from_str_with_options(text, options)
}

pub fn has_several_documents(text: &str) -> bool {
    events(text).map_while(Result::ok).filter(|(event, _)| matches!(event, Event::DocumentStart { .. })).count() > 1
}

/// Gives tags names that no key of a map has, and perhaps puts quotes around numbers. No line moves.
fn for_ansible(text: &str, keeps_spellings: bool) -> String {
    let (mut changed, mut copied) = (String::new(), 0);
    for (event, span) in events(text).map_while(Result::ok) {
        let (start, length, replacement) = match (&event, event.tag()) {
            (_, Some(tag)) if tag.handle() == "!" && !tag.suffix().is_empty() => {
                let name = match tag.suffix() {
                    "vault" | "vault-encrypted" => VAULT_TAG,
                    "unsafe" => UNSAFE_TAG,
                    _ => UNKNOWN_TAG,
                };
                (span.tag_start().and_then(|start| start.byte_offset()), tag.original().len(), format!("!{name}"))
            }
            (Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. }, None)
                if keeps_spellings
                    && value.parse::<i128>().is_err()
                    && value.parse::<f64>().is_ok_and(|number| format!("{number:?}") != *value) =>
            {
                (span.start.byte_offset(), value.len(), format!("'{value}'"))
            }
            _ => continue,
        };
        if let Some(before) = start.and_then(|start| text.get(copied..start)) {
            changed.extend([before, &replacement]);
            copied += before.len() + length;
        }
    }
    changed + text.get(copied..).unwrap_or_default()
}

pub fn read(text: &str, tags: Tags) -> Result<Data, String> {
    serde_saphyr::from_str_with_options(text, options(tags)).map_err(explain)
}

pub fn read_all(text: &str) -> Result<Vec<Data>, String> {
    serde_saphyr::from_multiple_with_options(text, options(Tags::Refuse)).map_err(explain)
}

/// The parser's own 1.1 mode also takes `y` and `n` for bools, which Ansible does not. So the text is read both ways.
pub fn read_1_1(text: &str) -> Result<Data, String> {
    read_both_ways(text, || options(Tags::Refuse))
}

fn tagged_options() -> Options {
    let mut options = options(Tags::Ignore);
    options.local_tags_as_maps = true;
    options
}

/// `!vault text` becomes a map with [`VAULT_TAG`] as its only key, and so on.
pub fn read_tagged(text: &str) -> Result<Data, String> {
    serde_saphyr::from_str_with_options(&for_ansible(text, false), tagged_options()).map_err(explain)
}

/// Both [`read_1_1`] and [`read_tagged`]. A number that would lose its spelling, such as the version 1.30, stays text.
pub fn read_for_ansible(text: &str) -> Result<Data, String> {
    read_both_ways(&for_ansible(text, true), tagged_options)
}

fn read_both_ways(text: &str, options: impl Fn() -> Options) -> Result<Data, String> {
    let mut data = serde_saphyr::from_str_with_options(text, options()).map_err(explain)?;
    let mut loose = options();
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

/// Whether a bare word has the look of a bool, a number or a time in YAML 1.1.
pub fn may_be_misread(word: &str) -> bool {
    static FORMS: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        let forms = r"(?i)^(y|n|yes|no|on|off|[-+]?(0[box][\da-f_]+|[\d_]+(:[0-5]?\d)*(\.[\d_]*)?(e[-+]?\d+)?|\.inf|\.nan)|\d{4}-\d\d?-\d\d?([t ].*)?)$";
        regex::Regex::new(forms).expect("the pattern is valid")
    });
    FORMS.is_match(word)
}
