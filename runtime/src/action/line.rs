//! `line`: one line of a text file.

use async_trait::async_trait;
use kflow_lang::{Args, Signature, Type};
use regex::bytes::Regex;

use super::replace::{Target, require_byte_text, with_file_options};
use super::{Action, Change, Inspector, Prefetch, path_argument, required};
use crate::failure::Failure;
use crate::op::Content;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Line(Signature);

impl Line {
    pub fn new() -> Line {
        let signature = Signature::new(
            "line",
            "Makes sure that a file has a line, adding it at the end if need be. The rest of the file, its line ends and \
             its byte-order mark stay as they are. A missing file is made.",
        )
        .value("path", Type::String, "The file on the host.")
        .optional_value("text", Type::String, "The line. It may be left out only with `match` and `absent`.")
        .option(
            "match",
            Type::String,
            "A regular expression for the line to replace. If several lines match, the first is replaced and the others go.",
        )
        .option("absent", Type::Bool, "Removes every line that is the text or matches instead.");
        Line(with_file_options(signature))
    }
}

#[async_trait]
impl Action for Line {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let wanted = Wanted::of(args)?;
        let path = required(args, "path");
        let mut target = Target::find(host, path, args).await?;
        let before = target.content().await?;
        require_byte_text(path, &before)?;
        let after = wanted.apply(&before);
        if *before == after { target.keep().await } else { target.replace(Content::bytes(after)).await }
    }

    fn lane(&self, args: &Args) -> Option<String> {
        args.text("path").map(String::from)
    }

    fn paths(&self, args: &Args) -> Vec<Prefetch> {
        path_argument(args, "path", true)
    }
}

struct Wanted<'a> {
    text: Option<&'a [u8]>,
    pattern: Option<Regex>,
    absent: bool,
}

impl<'a> Wanted<'a> {
    fn of(args: &'a Args) -> Result<Wanted<'a>, Failure> {
        let absent = args.flag("absent").unwrap_or(false);
        let text = args.text("text").map(|text| split_end(text.as_bytes()).0);
        let bad_pattern = |error| Failure::new(format!("`match` is not a regular expression: {error}"));
        let pattern = args.text("match").map(Regex::new).transpose().map_err(bad_pattern)?;
        match text {
            _ if args.text("match") == Some("") => Err(Failure::new("`match` is empty, so it would match every line")),
            None if !absent || pattern.is_none() => Err(Failure::new("`line` needs the line's text")),
            Some(text) if text.iter().any(|byte| b"\n\r\0".contains(byte)) => {
                Err(Failure::new("`line` takes one line").with_hint("use `for` over several, or `file`"))
            }
            _ => Ok(Wanted { text, pattern, absent }),
        }
    }

    fn apply(&self, before: &[u8]) -> Vec<u8> {
        let body = before.strip_prefix(BYTE_ORDER_MARK).unwrap_or(before);
        let lines: Vec<_> = body.split_inclusive(|&byte| byte == b'\n').map(split_end).collect();
        let is_text = |line: &[u8]| Some(line) == self.text;
        let matches = |line: &[u8]| self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(line));
        if !self.absent
            && lines.iter().any(|(line, _)| is_text(line))
            && lines.iter().all(|(line, _)| is_text(line) || !matches(line))
        {
            return before.into();
        }

        let mut after = before[..before.len() - body.len()].to_vec();
        let mut unplaced = self.text.filter(|_| !self.absent);
        for &(line, end) in &lines {
            let kept = if is_text(line) || matches(line) { unplaced.take() } else { Some(line) };
            after.extend(kept.into_iter().flat_map(|line| [line, end]).flatten());
        }
        if let Some(text) = unplaced {
            let end = lines.iter().map(|(_, end)| *end).rfind(|end| !end.is_empty()).unwrap_or(b"\n");
            if lines.last().is_some_and(|(_, end)| end.is_empty()) {
                after.extend(end);
            }
            after.extend([text, end].concat());
        }
        after
    }
}

/// A line and its end.
fn split_end(line: &[u8]) -> (&[u8], &[u8]) {
    let text = line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n")).unwrap_or(line);
    line.split_at(text.len())
}
