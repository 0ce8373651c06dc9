//! Helpers for lines, words and the paths of hosts.

use kflow_lang::Language;
use kflow_lang::size::list_of;
use rhai::Array;

use crate::Fallible;

pub fn install(language: &mut Language) {
    language
        .function("lines", &["text"], "The lines of the text, without their line ends.", |text: &str| {
            list_of(text.lines())
        })
        .function("shell_words", &["text"], "The words that a shell would make of the text, with no expansion.", words)
        .function("basename", &["path"], "The last part of a path.", |path: &str| split_path(path).1.to_owned())
        .function("dirname", &["path"], "A path without its last part.", |path: &str| split_path(path).0.to_owned());
}

fn words(text: &str) -> Fallible<Array> {
    let mut reader = shlex::Shlex::new(text);
    let words = list_of(&mut reader)?;
    if reader.had_error {
        Err("this text has a quote that is never closed, or ends in a backslash".into())
    } else {
        Ok(words)
    }
}

/// Splits as the POSIX utilities of the same names do.
fn split_path(path: &str) -> (&str, &str) {
    let trimmed = path.trim_end_matches('/');
    match trimmed.rsplit_once('/') {
        None if trimmed.is_empty() && !path.is_empty() => ("/", "/"),
        None => (".", trimmed),
        Some((folder, name)) => match folder.trim_end_matches('/') {
            "" => ("/", name),
            folder => (folder, name),
        },
    }
}
