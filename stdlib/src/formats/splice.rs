//! Edits YAML, and JSON as a case of it, by replacing the text of the entries that change and copying the rest.

use std::collections::HashSet;
use std::ops::Range;

use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_saphyr::granit_parser::{Event, ScalarStyle, StructureStyle};

use super::{Data, Format, Table, yaml};

/// Where a value stands in the text.
struct Node {
    range: Range<usize>,
    /// The entries, if it is a map.
    entries: Vec<Entry>,
    /// The items, if it is a list.
    items: Vec<Node>,
    /// It is written in brackets.
    flow: bool,
    /// Its text, if it is a scalar.
    scalar: Option<String>,
}

struct Entry {
    key: Node,
    value: Node,
}

impl Entry {
    fn name(&self) -> &str {
        self.key.scalar.as_deref().unwrap_or_default()
    }
}

/// Rewrites the entries of `text`, which holds `before`, that differ in `after`.
pub fn edit(format: Format, text: &str, before: &Table, after: &Table) -> Result<String, String> {
    let whole = || match format {
        Format::Json => pretty_json(&Data::Object(after.clone()), "  "),
        _ => yaml::write(&Data::Object(after.clone())).map(|text| text.trim_end_matches('\n').to_owned()),
    };
    // With a final line end, every line can be handled alike.
    let text = &if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") };
    let Some(root) = outline(text)?.filter(|root| !root.range.is_empty()) else {
        return Ok(format!("{text}{}\n", whole()?));
    };
    let editor = Editor { text };
    let (range, replacement) = match &root.entries[..] {
        [] => (root.range.clone(), whole()?),
        _ if root.flow => (root.range.clone(), editor.flow_map(&root, before, after)?),
        entries => (editor.lines(entries), editor.block_map(entries, before, after)?),
    };
    Ok(format!("{}{replacement}{}", &text[..range.start], &text[range.end..]))
}

/// Puts quotes around the strings of `wanted` that YAML has bare, where a reader of YAML 1.1 takes them for something
/// else, as it does `NO` and `0644`.
pub fn quote_doubtful(text: &str, wanted: &Data) -> Result<String, String> {
    let mut pending: Vec<(&Node, &Data)> = Vec::new();
    let (root, mut doubtful) = (outline(text)?, Vec::new());
    pending.extend(root.iter().map(|root| (root, wanted)));
    while let Some((node, wanted)) = pending.pop() {
        pending.extend(node.entries.iter().filter_map(|entry| Some((&entry.value, wanted.get(entry.name())?))));
        pending.extend(node.items.iter().zip(wanted.as_array().into_iter().flatten()));
        let is_bare = wanted.as_str().is_some_and(|word| !word.is_empty() && *word == text[node.range.clone()]);
        if is_bare && yaml::write(wanted)?.starts_with(['"', '\'']) && yaml::may_be_misread(&text[node.range.clone()]) {
            doubtful.push((node.range.clone(), wanted.to_string()));
        }
    }
    doubtful.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
    let mut text = text.to_owned();
    doubtful.into_iter().for_each(|(range, quoted)| text.replace_range(range, &quoted));
    Ok(text)
}

/// The position of every key and value in the first document.
fn outline(text: &str) -> Result<Option<Node>, String> {
    // Each open collection, with the children that it has so far.
    let mut open: Vec<(Node, Vec<Node>)> = Vec::new();
    let mut last_end = 0;
    for parsed in yaml::events(text) {
        let (event, span) = parsed.map_err(|error| format!("this file's layout can't be edited: {error}"))?;
        let range = span.byte_range().unwrap_or(last_end..last_end);
        let mut node = Node { range: range.clone(), entries: Vec::new(), items: Vec::new(), flow: false, scalar: None };
        match event {
            Event::MappingStart { style, .. } | Event::SequenceStart { style, .. } => {
                node.flow = style == StructureStyle::Flow;
                open.push((node, Vec::new()));
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                let Some((collection, children)) = open.pop() else { continue };
                node = collection;
                node.range.end = if node.flow { range.start + 1 } else { last_end };
                let mut children = children.into_iter();
                if matches!(event, Event::SequenceEnd { .. }) {
                    node.items = children.by_ref().collect();
                }
                while let (Some(key), Some(value)) = (children.next(), children.next()) {
                    node.entries.push(Entry { key, value });
                }
            }
            Event::Scalar { value, style, .. } => {
                let written = text[range.clone()].trim_end();
                node.range.end = range.start + written.len();
                if matches!(style, ScalarStyle::Plain { .. })
                    && (written.is_empty() || (value == "~" && written != "~"))
                {
                    // An absent value has no place of its own. It stands after the colon, if there is one.
                    let rest = &text[last_end..];
                    let end = rest.trim_start().strip_prefix([':', '-']).filter(|_| !open.is_empty());
                    let end = end.map_or(last_end, |after| text.len() - after.len());
                    node.range = end..end;
                }
                node.scalar = Some(value.into_owned());
            }
            Event::Alias { .. } => {}
            _ => continue,
        }
        last_end = node.range.end;
        match open.last_mut() {
            Some((_, children)) => children.push(node),
            None => return Ok(Some(node)),
        }
    }
    Ok(None)
}

enum Change<'a> {
    Keep,
    Remove,
    Descend(&'a Table, &'a Table),
    Replace(&'a Data),
}

fn change<'a>(entry: &Entry, before: &'a Table, after: &'a Table) -> Change<'a> {
    match (before.get(entry.name()), after.get(entry.name())) {
        (old, new) if old == new => Change::Keep,
        (_, None) => Change::Remove,
        (Some(Data::Object(old)), Some(Data::Object(new))) if !entry.value.entries.is_empty() && !new.is_empty() => {
            Change::Descend(old, new)
        }
        (_, Some(new)) => Change::Replace(new),
    }
}

/// The keys to append: new ones, and those that must now override a merge key.
fn additions<'a>(entries: &[Entry], before: &Table, after: &'a Table) -> Vec<(&'a String, &'a Data)> {
    let written: HashSet<_> = entries.iter().map(Entry::name).collect();
    after.iter().filter(|(key, new)| !written.contains(key.as_str()) && before.get(*key) != Some(new)).collect()
}

struct Editor<'a> {
    text: &'a str,
}

impl Editor<'_> {
    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |newline| newline + 1)
    }

    /// The whole lines that these entries of a block map take up.
    fn lines(&self, entries: &[Entry]) -> Range<usize> {
        let start = entries.first().map_or(0, |first| self.line_start(first.key.range.start));
        let end = entries.last().map_or(0, |last| last.value.range.end);
        start..self.text[end..].find('\n').map_or(self.text.len(), |newline| end + newline + 1)
    }

    /// The white space that the line of `at` begins with.
    fn indentation(&self, at: usize) -> &str {
        let line = &self.text[self.line_start(at)..at];
        &line[..line.len() - line.trim_start().len()]
    }

    /// New text for the lines of a map that is written with indentation.
    fn block_map(&self, entries: &[Entry], before: &Table, after: &Table) -> Result<String, String> {
        let text = self.text;
        let indent = entries.first().map_or("", |first| self.indentation(first.key.range.start));
        let mut out = String::new();
        let mut copied = self.lines(entries).start;
        for entry in entries {
            let Entry { key, value } = entry;
            let lines = self.lines(std::slice::from_ref(entry));
            out += text.get(copied..lines.start).ok_or("this file's layout can't be edited")?;
            copied = lines.end;
            match change(entry, before, after) {
                Change::Keep => out += &text[lines],
                Change::Remove => {}
                Change::Descend(old, new) if value.flow => {
                    out += &text[lines.start..value.range.start];
                    out += &self.flow_map(value, old, new)?;
                    out += &text[value.range.end..lines.end];
                }
                Change::Descend(old, new) => {
                    out += &text[lines.start..self.lines(&value.entries).start];
                    out += &self.block_map(&value.entries, old, new)?;
                }
                Change::Replace(new) => {
                    // A comment after the old value moves to the first line, where no block of text can swallow it.
                    let comment = &text[value.range.end..lines.end];
                    let written = block_entry("k", new, indent)?;
                    out += &text[lines.start..key.range.end];
                    out += &written[indent.len() + 1..].replacen('\n', comment, 1);
                }
            }
        }
        for (key, value) in additions(entries, before, after) {
            out += &block_entry(key, value, indent)?;
        }
        Ok(out)
    }

    /// New text for a map that is written in braces. New values are JSON, which YAML reads too.
    fn flow_map(&self, map: &Node, before: &Table, after: &Table) -> Result<String, String> {
        let text = self.text;
        let (Some(first), Some(last)) = (map.entries.first(), map.entries.last()) else { return Ok("{}".into()) };
        let opening = &text[map.range.start..first.key.range.start];
        let indent = opening.contains('\n').then(|| self.indentation(first.key.range.start));
        let write = |value: &Data| match indent {
            Some(indent) => {
                let step = indent.strip_prefix(self.indentation(map.range.start)).unwrap_or("  ");
                pretty_json(value, step).map(|json| json.replace('\n', &format!("\n{indent}")))
            }
            None => Ok(value.to_string()),
        };
        let mut out = String::new();
        let mut previous_end = first.key.range.start;
        for entry in &map.entries {
            let Entry { key, value } = entry;
            let separator = &text[std::mem::replace(&mut previous_end, value.range.end)..key.range.start];
            let written = match change(entry, before, after) {
                Change::Keep => text[value.range.clone()].to_owned(),
                Change::Remove => continue,
                Change::Descend(old, new) => self.flow_map(value, old, new)?,
                Change::Replace(new) => format!("{}{}", if value.range.is_empty() { " " } else { "" }, write(new)?),
            };
            out += if out.is_empty() { "" } else { separator };
            out += &text[key.range.start..value.range.start];
            out += &written;
        }
        for (key, value) in additions(&map.entries, before, after) {
            if !out.is_empty() {
                out += &indent.map_or_else(|| ", ".into(), |indent| format!(",\n{indent}"));
            }
            out += &format!("{}: {}", Data::from(key.as_str()), write(value)?);
        }
        if out.is_empty() {
            return Ok("{}".into());
        }
        Ok(format!("{opening}{out}{}", &text[last.value.range.end..map.range.end]))
    }
}

fn block_entry(key: &str, value: &Data, indent: &str) -> Result<String, String> {
    let text = yaml::write(&Data::Object(Table::from_iter([(key.to_owned(), value.clone())])))?;
    Ok(text.split_inclusive('\n').flat_map(|line| [if line == "\n" { "" } else { indent }, line]).collect())
}

fn pretty_json(value: &Data, step: &str) -> Result<String, String> {
    let mut bytes = Vec::new();
    let mut serializer = Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(step.as_bytes()));
    value.serialize(&mut serializer).map_err(|error| error.to_string())?;
    String::from_utf8(bytes).map_err(|error| error.to_string())
}
