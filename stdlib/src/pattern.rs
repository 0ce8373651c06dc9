//! Regular expressions, in the syntax of the `regex` crate. Matching takes time linear in the text.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use kflow_lang::Language;
use kflow_lang::size::{Size, list_of};
use regex::{Captures, Regex};
use rhai::Array;

use crate::Fallible;

const CACHED_PATTERNS: usize = 64;
/// A longer text is left out of a message rather than cut, since half a secret would escape redaction.
const LONGEST_TEXT_SHOWN: usize = 300;

pub fn install(language: &mut Language) {
    language
        .function("matches", &["text", "pattern"], "Whether the pattern matches anywhere in the text.", matches)
        .function(
            "capture",
            &["text", "pattern"],
            "The first group of the first match, or the whole match if there is no group. No match is an error.",
            capture,
        )
        .function("capture", &["text", "pattern", "default"], "As `capture`, with a value for no match.", capture_or)
        .function("captures", &["text", "pattern"], "Every group of the first match; empty if there is none.", captures)
        .function("capture_all", &["text", "pattern"], "What `capture` gives, for every match.", capture_all)
        .function(
            "regex_replace",
            &["text", "pattern", "with"],
            "The text with every match replaced. In `with`, `$1` or `${1}` is a group and `$$` a dollar sign.",
            replace,
        )
        .function("regex_escape", &["text"], "A pattern that matches exactly this text.", |text: &str| {
            regex::escape(text)
        });
}

/// Compiling costs far more than matching, and recipes match in loops over thousands of objects.
fn compiled(pattern: &str) -> Fallible<Rc<Regex>> {
    thread_local!(static CACHE: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default());
    CACHE.with_borrow_mut(|cache| {
        if let Some(regex) = cache.get(pattern) {
            return Ok(regex.clone());
        }
        let regex = Rc::new(Regex::new(pattern).map_err(|error| error.to_string())?);
        if cache.len() >= CACHED_PATTERNS {
            cache.clear();
        }
        cache.insert(pattern.into(), regex.clone());
        Ok(regex)
    })
}

fn first_group(found: Captures<'_>) -> String {
    found.get(usize::from(found.len() > 1)).map_or("", |group| group.as_str()).into()
}

fn matches(text: &str, pattern: &str) -> Fallible<bool> {
    Ok(compiled(pattern)?.is_match(text))
}

fn capture(text: &str, pattern: &str) -> Fallible<String> {
    compiled(pattern)?.captures(text).map(first_group).ok_or_else(|| {
        let shown = if text.len() > LONGEST_TEXT_SHOWN { "the text".into() } else { format!("\"{text}\"") };
        format!("nothing in {shown} matches '{pattern}'").into()
    })
}

fn capture_or(text: &str, pattern: &str, default: &str) -> Fallible<String> {
    Ok(compiled(pattern)?.captures(text).map_or_else(|| default.into(), first_group))
}

fn captures(text: &str, pattern: &str) -> Fallible<Array> {
    let found = compiled(pattern)?.captures(text);
    let groups = found.iter().flat_map(|found| found.iter().skip(usize::from(found.len() > 1)));
    list_of(groups.map(|group| group.map_or("", |group| group.as_str())))
}

fn capture_all(text: &str, pattern: &str) -> Fallible<Array> {
    list_of(compiled(pattern)?.captures_iter(text).map(first_group))
}

fn replace(text: &str, pattern: &str, with: &str) -> Fallible<String> {
    let (mut replaced, mut copied) = (String::new(), 0);
    // A group may be named any number of times, so `with` is filled in one name at a time.
    let parts = split_before_groups(with);
    for found in compiled(pattern)?.captures_iter(text) {
        let whole = found.get_match();
        replaced.push_str(&text[copied..whole.start()]);
        for part in &parts {
            found.expand(part, &mut replaced);
            Size::of_text(replaced.len())?;
        }
        copied = whole.end();
    }
    Ok(replaced + &text[copied..])
}

/// Cuts before each run of dollar signs, unless braces are open.
fn split_before_groups(with: &str) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, _) in with.match_indices('$') {
        let part = &with[start..at];
        let may_end = !part.ends_with('$') && (!part.contains("${") || part.contains('}'));
        if may_end && !part.is_empty() {
            parts.push(part);
            start = at;
        }
    }
    parts.push(&with[start..]);
    parts
}
