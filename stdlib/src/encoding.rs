//! Helpers that turn values into text and back: data formats, base64, URLs and hashes.

use base64::prelude::{BASE64_STANDARD, Engine};
use kflow_lang::size::Size;
use kflow_lang::{Language, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rhai::{Array, Dynamic, Map};
use sha2::{Digest, Sha256};

use crate::Fallible;
use crate::formats::{self, Format};

const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn install(language: &mut Language) {
    for (suffix, format) in [("json", Format::Json), ("yaml", Format::Yaml), ("toml", Format::Toml)] {
        let (writer, doc) = (format!("to_{suffix}"), format!("The value as {format} text."));
        let parse = move |text: &str| -> Fallible<Dynamic> {
            Size::check_data(text)?;
            Ok(formats::parse(format, text)?.into_dynamic())
        };
        language
            .function(&format!("parse_{suffix}"), &["text"], &format!("The value that {format} text holds."), parse)
            .function(&writer, &["value"], &doc, move |value: Dynamic| write(format, value))
            // Rhai has a `to_json` for maps, which would otherwise be the closer match.
            .function(&writer, &["value"], &doc, move |map: Map| write(format, map.into()));
    }
    let hex_doc = "A number in hexadecimal, as etcd writes its ids.";
    language
        .function(
            "parse_yaml_all",
            &["text"],
            "A list of the documents in YAML text, without empty ones.",
            parse_yaml_all,
        )
        .function("to_yaml_all", &["documents"], "A list as YAML documents, separated by `---`.", to_yaml_all)
        .function("base64", &["text"], "The text in base64.", |text: &str| BASE64_STANDARD.encode(text))
        .function("from_base64", &["text"], "The text that base64 holds. Line breaks are ignored.", from_base64)
        .function("sha256_text", &["text"], "The SHA-256 of the text, in hexadecimal.", |text: &str| {
            hex::encode(Sha256::digest(text))
        })
        .function("url_encode", &["text"], "The text percent-encoded, as one part of a URL.", |text: &str| {
            utf8_percent_encode(text, RESERVED_IN_URLS).to_string()
        })
        .function("url_decode", &["text"], "The text with its percent-encoding undone.", url_decode)
        .function("to_hex", &["id"], hex_doc, |id: i64| format!("{id:x}"))
        .function("to_hex", &["id"], hex_doc, |id: u64| format!("{id:x}"))
        .function("to_hex", &["id"], hex_doc, decimal_to_hex);
}

fn write(format: Format, value: Dynamic) -> Fallible<String> {
    Ok(formats::write(format, &Value::from_dynamic(value)?)?)
}

fn parse_yaml_all(text: &str) -> Fallible<Array> {
    Ok(formats::parse_yaml_all(text)?.into_iter().map(Value::into_dynamic).collect())
}

fn to_yaml_all(documents: Array) -> Fallible<String> {
    let texts = documents.into_iter().map(|document| write(Format::Yaml, document));
    Ok(texts.collect::<Fallible<Vec<_>>>()?.join("---\n"))
}

fn from_base64(text: &str) -> Fallible<String> {
    let compact: String = text.split_ascii_whitespace().collect();
    let bytes = BASE64_STANDARD.decode(compact).map_err(|error| format!("this is not base64: {error}"))?;
    String::from_utf8(bytes).map_err(|_| "this base64 holds binary data, not text".into())
}

fn url_decode(text: &str) -> Fallible<String> {
    let decoded = percent_decode_str(text).decode_utf8().map_err(|_| "this URL text holds binary data, not text")?;
    Ok(decoded.into_owned())
}

/// etcd's HTTP gateway writes ids as decimal strings.
fn decimal_to_hex(id: &str) -> Fallible<String> {
    let id: u64 = id.parse().map_err(|_| format!("\"{id}\" is not a decimal id"))?;
    Ok(format!("{id:x}"))
}
