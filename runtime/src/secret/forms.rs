//! The spellings under which a secret commonly turns up. Sealed values name them, so a form's name never changes.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

/// A shorter part of a secret would match ordinary text.
const SHORTEST_PART: usize = 6;

pub(super) fn of(secret: &str) -> Vec<(String, String)> {
    if secret.trim().is_empty() {
        return Vec::new();
    }
    let json = serde_json::Value::from(secret).to_string();
    let mut forms = vec![
        ("plain".to_owned(), secret.to_owned()),
        ("trimmed".to_owned(), secret.trim().to_owned()),
        ("json".to_owned(), json[1..json.len() - 1].to_owned()),
        ("sh".to_owned(), secret.replace('\'', r"'\''")),
        ("yaml".to_owned(), secret.replace('\'', "''")),
        ("url".to_owned(), percent_encoding::utf8_percent_encode(secret, RESERVED).to_string()),
    ];
    let lines = secret.lines().enumerate().map(|(number, line)| (format!("line{number}"), line.trim().to_owned()));
    let base64 = (0..3).map(|offset| (format!("base64+{offset}"), base64_core(secret, offset)));
    forms.extend(lines.chain(base64).filter(|(_, part)| part.len() >= SHORTEST_PART));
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
