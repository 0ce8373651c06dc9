//! A text file as lines, for `line` and `block`. What they don't change keeps its bytes.

use std::ops::Range;

use kflow_lang::{Args, Signature, Type};
use regex::bytes::Regex;

use super::replace::{Target, require_byte_text};
use super::{Change, Inspector, required};
use crate::failure::Failure;
use crate::op::Content;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Lines<'a> {
    mark: &'a [u8],
    /// Each with its end, which only the last can lack.
    pub rows: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> Lines<'a> {
    pub fn of(content: &'a [u8]) -> Lines<'a> {
        let body = content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(content);
        let rows = body.split_inclusive(|&byte| byte == b'\n').map(split_end).collect();
        Lines { mark: &content[..content.len() - body.len()], rows }
    }

    /// Puts lines in the place of a range of them. They end as the nearest line above does.
    pub fn splice(&mut self, range: Range<usize>, texts: &[&'a [u8]]) {
        let nearest_first = self.rows[..range.start].iter().rev().chain(&self.rows[range.start..]);
        let end = nearest_first.map(|(_, end)| *end).find(|end| !end.is_empty()).unwrap_or(b"\n");
        if let Some((_, above)) = self.rows[..range.start].last_mut() {
            *above = end;
        }
        self.rows.splice(range, texts.iter().map(|&text| (text, end)));
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.rows.iter().flat_map(|&(text, end)| [text, end]).fold(self.mark.to_vec(), |mut bytes, part| {
            bytes.extend(part);
            bytes
        })
    }
}

/// A line and its end.
pub(super) fn split_end(line: &[u8]) -> (&[u8], &[u8]) {
    let text = line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n")).unwrap_or(line);
    line.split_at(text.len())
}

/// A regular expression for lines.
pub(super) struct Pattern(Regex);

impl Pattern {
    pub fn of(args: &Args, option: &str) -> Result<Option<Pattern>, Failure> {
        let compile = |text: &str| match text {
            "" => Err(Failure::new(format!("`{option}` is empty, so it would match every line"))),
            _ => Regex::new(text)
                .map_err(|error| Failure::new(format!("`{option}` is not a regular expression: {error}"))),
        };
        Ok(args.text(option).map(compile).transpose()?.map(Pattern))
    }

    /// `.` matches only whole characters, so a line that is not UTF-8 is also tried as Latin-1.
    pub fn matches(&self, line: &[u8]) -> bool {
        let as_latin_1 = || line.iter().map(|&byte| char::from(byte)).collect::<String>();
        self.0.is_match(line) || str::from_utf8(line).is_err() && self.0.is_match(as_latin_1().as_bytes())
    }
}

/// The `after:` and `before:` options.
pub(super) struct Anchors {
    after: Option<Pattern>,
    before: Option<Pattern>,
}

impl Anchors {
    pub fn add_options(signature: Signature) -> Signature {
        let after = "A regular expression. Only what follows the first line that matches counts, and new text goes \
                     right below the last such line. It has no effect if no line matches.";
        let before = "A regular expression. Only what precedes the first line that matches counts, and new text goes \
                      right above it. With `after`, the first such line below that one ends a section.";
        signature.option("after", Type::String, after).option("before", Type::String, before)
    }

    pub fn of(args: &Args) -> Result<Anchors, Failure> {
        Ok(Anchors { after: Pattern::of(args, "after")?, before: Pattern::of(args, "before")? })
    }

    /// The part of the file that counts, and where new text goes. A line that `is_own` is no anchor, or a second run
    /// would find another place.
    pub fn locate(&self, lines: &Lines, is_own: impl Fn(usize) -> bool) -> (Range<usize>, usize) {
        let is = |anchor: &Option<Pattern>, index: usize| {
            !is_own(index) && anchor.as_ref().is_some_and(|anchor| anchor.matches(lines.rows[index].0))
        };
        let count = lines.rows.len();
        let start = (0..count).find(|&index| is(&self.after, index)).map_or(0, |index| index + 1);
        let end = (start..count).find(|&index| is(&self.before, index)).unwrap_or(count);
        (start..end, (0..end).rfind(|&index| is(&self.after, index)).map_or(end, |index| index + 1))
    }
}

/// Plans what `change` does to the lines of the file that `args` name.
pub(super) async fn plan_edit(
    host: &Inspector<'_>,
    args: &Args,
    change: impl FnOnce(&[u8]) -> Result<Vec<u8>, Failure>,
) -> Result<Vec<Change>, Failure> {
    let path = required(args, "path");
    let mut target = Target::find(host, path, args).await?;
    let before = target.content().await?;
    require_byte_text(path, &before)?;
    let after = change(&before)?;
    if *before == after { target.keep().await } else { target.replace(Content::bytes(after)).await }
}
