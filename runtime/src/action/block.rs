//! `block`: some lines of a text file, between two marker lines.

use std::ops::Range;

use async_trait::async_trait;
use kflow_lang::{Args, Signature, Type};

use super::replace::with_file_options;
use super::text::{Anchors, Lines, plan_edit};
use super::{Action, Change, Inspector, Prefetch, path_argument, required};
use crate::failure::Failure;

const MARK: &str = "{mark}";

pub(super) struct Block(Signature);

impl Block {
    pub fn new() -> Block {
        let signature = Signature::new(
            "block",
            "Keeps some lines of a file between two marker lines, adding them at the end if need be. The rest of the \
             file stays as it is. A missing file is made.",
        )
        .value("path", Type::String, "The file on the host.")
        .option("content", Type::String, "The lines.")
        .option(
            "marker",
            Type::String,
            "A name for the block, which gives `# BEGIN name` and `# END name`; `kflow` by default. Or the whole line, \
             with `{mark}` for BEGIN and END, as in `# {mark} ANSIBLE MANAGED BLOCK`.",
        )
        .option("absent", Type::Bool, "Removes the block and its markers instead.");
        Block(with_file_options(Anchors::add_options(signature)))
    }
}

#[async_trait]
impl Action for Block {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let (markers, anchors) = (markers(args.text("marker").unwrap_or("kflow"))?, Anchors::of(args)?);
        let wanted = match args.text("content") {
            _ if args.flag("absent") == Some(true) => Vec::new(),
            None => return Err(Failure::new("`block` needs `content:` or `absent: true`")),
            Some(content) if content.contains('\0') => return Err(Failure::new("a block can't hold NUL")),
            Some(content) if content.lines().any(|line| markers.iter().any(|marker| marker == line.trim())) => {
                return Err(Failure::new("the content holds the block's own marker").with_hint("choose another"));
            }
            Some(content) => [&*markers[0]].into_iter().chain(content.lines()).chain([&*markers[1]]).collect(),
        };
        let wanted: Vec<_> = wanted.into_iter().map(str::as_bytes).collect();
        let change = |before: &[u8]| {
            let mut lines = Lines::of(before);
            let everywhere = spans(&lines, &markers).ok_or_else(|| {
                let ([begin, end], path) = (&markers, required(args, "path"));
                Failure::new(format!("in {path}, `{begin}` and `{end}` don't come in pairs"))
                    .with_hint("mend the file by hand; kflow can't tell where the block ends")
            })?;
            let (part, place) = anchors.locate(&lines, |index| everywhere.iter().any(|span| span.contains(&index)));
            let mut found: Vec<_> = everywhere.into_iter().filter(|span| part.contains(&span.start)).collect();
            let first = if found.is_empty() { place..place } else { found.remove(0) };
            found.into_iter().rev().for_each(|repeat| drop(lines.rows.drain(repeat)));
            if !lines.rows[first.clone()].iter().map(|(text, _)| *text).eq(wanted.iter().copied()) {
                lines.splice(first, &wanted);
            }
            Ok(lines.to_bytes())
        };
        plan_edit(host, args, change).await
    }

    fn lane(&self, args: &Args) -> Option<String> {
        args.text("path").map(String::from)
    }

    fn paths(&self, args: &Args) -> Vec<Prefetch> {
        path_argument(args, "path", true)
    }
}

fn markers(marker: &str) -> Result<[String; 2], Failure> {
    let marker = marker.trim();
    if marker.is_empty() || marker.contains(['\n', '\r', '\0']) {
        return Err(Failure::new("`marker` must be one line, and not empty"));
    }
    let line = if marker.contains(MARK) { marker.into() } else { format!("# {MARK} {marker}") };
    Ok(["BEGIN", "END"].map(|word| line.replace(MARK, word)))
}

/// The lines of each block with these markers, unless a marker lacks its partner.
fn spans(lines: &Lines, [begin, end]: &[String; 2]) -> Option<Vec<Range<usize>>> {
    let (mut spans, mut open) = (Vec::new(), None);
    for (index, (text, _)) in lines.rows.iter().enumerate() {
        if text.trim_ascii() == end.as_bytes() {
            spans.push(open.take()?..index + 1);
        } else if text.trim_ascii() == begin.as_bytes() && open.replace(index).is_some() {
            return None;
        }
    }
    open.is_none().then_some(spans)
}
