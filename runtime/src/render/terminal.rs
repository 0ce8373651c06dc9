//! Lines for a terminal or a log. Whatever a recipe or a host wrote passes through [`printable`].

use std::borrow::Cow;

use kflow_lang::Via;
use unicode_width::UnicodeWidthStr;

use crate::{ChangeReport, Failure, UndoPreview, UndoReport};

/// What a piece of text means to the reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Change,
    Bad,
    Doubt,
    Note,
}

/// Writes text with ANSI colours, or without.
#[derive(Clone, Copy, Debug, Default)]
pub struct Palette {
    pub color: bool,
}

impl Palette {
    /// One line of text in a tone, with its control characters spelt out.
    pub fn paint(self, tone: Tone, text: &str) -> String {
        let text = printable(text);
        let code = match tone {
            _ if !self.color || text.is_empty() => return text.into_owned(),
            Tone::Plain => return text.into_owned(),
            Tone::Strong => 1,
            Tone::Faint => 2,
            Tone::Bad => 31,
            Tone::Good => 32,
            Tone::Change => 33,
            Tone::Doubt => 35,
            Tone::Note => 36,
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }

    /// Text that may have several lines.
    pub fn lines(self, tone: Tone, text: &str) -> Vec<String> {
        text.lines().map(|line| self.paint(tone, line)).collect()
    }

    /// A unified diff.
    pub fn diff(self, diff: &str) -> Vec<String> {
        let mut in_header = true;
        let paint = |line: &str| {
            in_header &= !line.starts_with("@@");
            let tone = match line.bytes().next() {
                _ if in_header => Tone::Faint,
                Some(b'+') => Tone::Good,
                Some(b'-') => Tone::Bad,
                Some(b'@') => Tone::Note,
                _ => Tone::Plain,
            };
            self.paint(tone, line)
        };
        // Not `lines`, which would hide a carriage return that is the whole difference.
        diff.split_terminator('\n').map(paint).collect()
    }

    /// What a command printed, set off by a bar.
    pub fn output(self, output: &str) -> Vec<String> {
        let bar = self.paint(Tone::Faint, ">");
        output.lines().map(|line| format!("{bar} {}", printable(line))).collect()
    }

    /// A change's summary, and under it its diff.
    pub fn change(self, change: &ChangeReport) -> Vec<String> {
        let mut lines = self.lines(Tone::Plain, &change.summary);
        if let Some(diff) = &change.diff {
            // The two header lines would only repeat a path that the summary has.
            let path = diff.lines().next().and_then(|line| line.strip_prefix("--- "));
            let repeated = if path.is_some_and(|path| change.summary.contains(path)) { 2 } else { 0 };
            lines.extend(indent(self.diff(diff).into_iter().skip(repeated)));
        }
        lines
    }

    /// A failure's cause, source line, exit code, last output and hint.
    pub fn failure(self, failure: &Failure) -> Vec<String> {
        let mut lines = self.lines(Tone::Bad, &failure.message);
        if let Some(at) = &failure.location {
            lines.push(self.paint(Tone::Note, &format!("at {}:{}:{}", at.file, at.line, at.column)));
            let number = self.paint(Tone::Faint, &format!("{} |", at.line));
            lines.push(format!("  {number} {}", printable(at.source_line.trim())));
        }
        let output = failure.output.trim_end();
        match (failure.code, output.is_empty()) {
            (Some(code), true) => lines.push(format!("exit code {code}, no output")),
            (Some(code), false) => lines.push(format!("exit code {code}, last output:")),
            (None, false) => lines.push("last output:".to_owned()),
            (None, true) => {}
        }
        lines.extend(indent(self.output(output)));
        lines.extend(failure.hint.iter().flat_map(|hint| self.lines(Tone::Note, &format!("hint: {hint}"))));
        lines
    }

    /// What an undo put back, what it left, and why it failed.
    pub fn undo(self, undo: &UndoReport) -> Vec<String> {
        let undone = undo.undone.iter().flat_map(|text| self.lines(Tone::Plain, text));
        let left = undo.left.iter().flat_map(|text| self.lines(Tone::Bad, &format!("left in place: {text}")));
        let failure = undo.failure.iter().flat_map(|failure| self.failure(failure));
        undone.chain(self.undo_notes(undo)).chain(left).chain(failure).collect()
    }

    /// What an undo would put back, what it would leave, and what is in its way.
    pub fn undo_preview(self, undo: &UndoPreview) -> Vec<String> {
        let kinds = [
            (Tone::Faint, "note", &undo.notes),
            (Tone::Change, "left in place", &undo.left),
            (Tone::Doubt, "perhaps in the way", &undo.doubts),
            (Tone::Bad, "in the way", &undo.obstacles),
        ];
        let texts = kinds.into_iter().flat_map(|(tone, label, texts)| {
            texts.iter().flat_map(move |text| self.lines(tone, &format!("{label}: {text}")))
        });
        undo.changes.iter().flat_map(|change| self.change(change)).chain(texts).collect()
    }

    pub fn undo_notes(self, undo: &UndoReport) -> Vec<String> {
        undo.notes.iter().flat_map(|note| self.lines(Tone::Change, &format!("note: {note}"))).collect()
    }
}

/// Spells out the characters that a terminal would obey, or that reorder text, as `\x1b` or `\u{202e}`. Tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let obeyed = |c: char| {
        (c.is_control() && c != '\t')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(obeyed) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            _ if !obeyed(c) => safe.push(c),
            '\n' | '\r' => safe.extend(c.escape_default()),
            _ if c.is_ascii() => safe.push_str(&format!("\\x{:02x}", c as u32)),
            _ => safe.extend(c.escape_unicode()),
        }
    }
    Cow::Owned(safe)
}

/// The columns that [`printable`] text takes.
pub fn width(text: &str) -> usize {
    printable(text).width()
}

/// The spaces that bring `text` to `columns`.
pub fn padding(text: &str, columns: usize) -> String {
    " ".repeat(columns.saturating_sub(width(text)))
}

/// Moves lines two columns to the right.
pub fn indent(lines: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

/// "1 host", "3 hosts".
pub fn count(number: usize, noun: &str) -> String {
    match number {
        1 => format!("1 {noun}"),
        _ => format!("{number} {noun}s"),
    }
}

/// "web1, web2 and 998 more": as many names as fit in about `columns`, and at least one.
pub fn name_list(names: &[impl AsRef<str>], columns: usize) -> String {
    let mut list = String::new();
    for (shown, name) in names.iter().map(AsRef::as_ref).enumerate() {
        if shown > 0 {
            // The last name is always written: "and 1 more" would be no shorter.
            if width(&list) + 2 + width(name) + " and 9 more".len() > columns && shown + 1 < names.len() {
                return format!("{list} and {} more", names.len() - shown);
            }
            list.push_str(", ");
        }
        list.push_str(name);
    }
    list
}

/// "via lb", or nothing for a step that stays on its own host.
pub fn via(via: &Via, columns: usize) -> Option<String> {
    let known = name_list(&via.hosts.iter().collect::<Vec<_>>(), columns);
    match (known.is_empty(), via.has_unknown) {
        (true, false) => None,
        (true, true) => Some("via a host chosen at run time".to_owned()),
        (false, false) => Some(format!("via {known}")),
        (false, true) => Some(format!("via {known} and a host chosen at run time")),
    }
}

/// "240ms", "3.2s", "4m05s", "1h12m".
pub fn duration(milliseconds: u64) -> String {
    let seconds = milliseconds / 1000;
    match seconds {
        0 => format!("{milliseconds}ms"),
        1..60 => format!("{seconds}.{}s", milliseconds % 1000 / 100),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable("a\x1b[2J\r\n\u{9b}\u{202e}\té"), "a\\x1b[2J\\r\\n\\u{9b}\\u{202e}\té");
    }

    #[test]
    fn long_lists_are_counted() {
        let names: Vec<String> = (1..=1000).map(|number| format!("web{number}")).collect();
        assert_eq!(name_list(&names, 24), "web1, web2 and 998 more");
        assert_eq!(name_list(&names[..3], 24), "web1, web2, web3");
    }

    #[test]
    fn a_removed_line_that_looks_like_a_header_is_a_removal() {
        let lines = Palette { color: true }.diff("--- a\n+++ a\n@@ -1 +0,0 @@\n--- comment\r\n");
        assert_eq!(lines[3], "\x1b[31m--- comment\\r\x1b[0m");
    }
}
