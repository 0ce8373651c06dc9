//! `line`: one line of a text file.

use async_trait::async_trait;
use kflow_lang::{Args, Signature, Type};

use super::replace::with_file_options;
use super::text::{Anchors, Lines, Pattern, plan_edit, split_end};
use super::{Action, Change, Inspector, Prefetch, path_argument};
use crate::failure::Failure;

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
        Line(with_file_options(Anchors::add_options(signature)))
    }
}

#[async_trait]
impl Action for Line {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let wanted = Wanted::of(args)?;
        plan_edit(host, args, |before| Ok(wanted.apply(before))).await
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
    pattern: Option<Pattern>,
    anchors: Anchors,
    absent: bool,
}

impl<'a> Wanted<'a> {
    fn of(args: &'a Args) -> Result<Wanted<'a>, Failure> {
        let absent = args.flag("absent").unwrap_or(false);
        let text = args.text("text").map(|text| split_end(text.as_bytes()).0);
        let pattern = Pattern::of(args, "match")?;
        match text {
            None if !absent || pattern.is_none() => Err(Failure::new("`line` needs the line's text")),
            Some(text) if text.iter().any(|byte| b"\n\r\0".contains(byte)) => {
                Err(Failure::new("`line` takes one line").with_hint("use `for` over several, or `file`"))
            }
            _ => Ok(Wanted { text, pattern, anchors: Anchors::of(args)?, absent }),
        }
    }

    fn apply(&self, before: &[u8]) -> Vec<u8> {
        let mut lines = Lines::of(before);
        let is_text = |index: usize| Some(lines.rows[index].0) == self.text;
        let is_own = |index: usize| {
            is_text(index) || self.pattern.as_ref().is_some_and(|pattern| pattern.matches(lines.rows[index].0))
        };
        let (part, place) = self.anchors.locate(&lines, is_own);
        let mut own: Vec<_> = part.filter(|&index| is_own(index)).collect();
        match self.text.filter(|_| !self.absent) {
            Some(text) if own.is_empty() => lines.splice(place..place, &[text]),
            Some(_) if own.iter().all(|&index| is_text(index)) => own.clear(),
            Some(text) => lines.rows[own.remove(0)].0 = text,
            None => {}
        }
        let mut indexes = 0..;
        lines.rows.retain(|_| indexes.next().is_some_and(|index| own.binary_search(&index).is_err()));
        lines.to_bytes()
    }
}
