//! The spellings under which a secret commonly turns up. Sealed values name them, so a form's name never changes.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

/// A shorter part of a secret would match ordinary text.
const SHORTEST_PART: usize = 6;

/// How many escapings of one another are recognised, as when JSON is put in a JSON string.
const MOST_LAYERS: usize = 3;
/// Deeper layers of a long secret would cost more than they can find: its lines are recognised by themselves.
const LONGEST_LAYERED: usize = 256;

type Escape = fn(&str) -> String;

const ESCAPES: [(&str, Escape); 7] = [
    ("json", |text| unquoted(&serde_json::Value::from(text).to_string())),
    ("sh", |text| text.replace('\'', r"'\''")),
    ("yaml", |text| text.replace('\'', "''")),
    ("url", |text| percent_encoding::utf8_percent_encode(text, RESERVED).to_string()),
    ("debug", |text| unquoted(&format!("{text:?}"))),
    ("regex", regex::escape),
    ("html", |text| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")),
];

fn unquoted(text: &str) -> String {
    text[1..text.len() - 1].to_owned()
}

pub(super) fn of(secret: &str) -> Vec<(String, String)> {
    if secret.trim().is_empty() {
        return Vec::new();
    }
    let mut forms = vec![("plain".to_owned(), secret.to_owned()), ("trimmed".to_owned(), secret.trim().to_owned())];
    let mut layer: Vec<_> = ESCAPES.iter().map(|(name, escape)| ((*name).to_owned(), escape(secret))).collect();
    let mut seen = HashSet::from([secret.to_owned()]);
    for _ in 1..if secret.len() <= LONGEST_LAYERED { MOST_LAYERS } else { 2 } {
        let new = layer.iter().filter(|(_, text)| seen.insert(text.clone()));
        let next =
            new.flat_map(|(inner, text)| ESCAPES.map(|(name, escape)| (format!("{inner}+{name}"), escape(text))));
        let next = next.collect();
        forms.append(&mut std::mem::replace(&mut layer, next));
    }
    forms.append(&mut layer);
    let lines = secret.lines().enumerate().map(|(number, line)| (format!("line{number}"), line.trim().to_owned()));
    let base64 = (0..3).map(|offset| (format!("base64+{offset}"), base64_core(secret, offset)));
    let in_json = (0..3).map(|offset| (format!("json+base64+{offset}"), base64_core(&ESCAPES[0].1(secret), offset)));
    forms.extend(lines.chain(base64).chain(in_json).filter(|(_, part)| part.len() >= SHORTEST_PART));
    forms
}

const RESERVED: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The base64 digits that depend on the secret alone when `offset` other bytes of a group come before it.
fn base64_core(secret: &str, offset: usize) -> String {
    let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], secret.as_bytes()].concat());
    let (first, end) = ((offset * 8).div_ceil(6), (offset + secret.len()) * 8 / 6);
    encoded.get(first..end).unwrap_or_default().to_owned()
}
