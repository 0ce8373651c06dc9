//! The formatter. It sets indentation and spacing, and leaves the author's line breaks and comments where they are.

use std::collections::HashMap;

use pest::Parser;

use super::statement::meaning;
use super::text::{is_text, margin};
use super::{Grammar, Pair, Rule};
use crate::diagnostic::{Diagnostics, Problems};
use crate::limits;
use crate::source::{Source, Sources};

const INDENT: &str = "  ";

/// Formats the text of a recipe or module. Its line ends and byte-order mark stay as they are. `path` is for messages.
pub fn format(path: &str, saved: &str) -> Result<String, Diagnostics> {
    limits::with_deep_stack(|| {
        let (mut sources, mut problems) = (Sources::default(), Problems::default());
        let file = sources.add(Source::new(path, saved, false));
        let text = &sources.file(file).text;
        if saved.len() > limits::FILE_BYTES {
            problems.error(None, format!("{path} is larger than {} MiB", limits::FILE_BYTES >> 20));
        } else {
            super::parse(file, text, &mut problems);
        }
        if !problems.has_errors() {
            match lay_out(text) {
                Some(formatted) => {
                    let mark = if saved.starts_with('\u{feff}') { "\u{feff}" } else { "" };
                    let line_end = if saved.split_inclusive('\n').next().is_some_and(|line| line.ends_with("\r\n")) {
                        "\r\n"
                    } else {
                        "\n"
                    };
                    return Ok(format!("{mark}{}", formatted.replace('\n', line_end)));
                }
                None => {
                    _ = problems
                        .error(None, format!("formatting {path} would change its meaning"))
                        .hint("this is a fault in kflow")
                }
            }
        }
        Err(problems.finish(&sources))
    })
}

fn tree(text: &str) -> Option<Pair<'_>> {
    Grammar::parse(Rule::file, text).ok()?.next()
}

/// `None` if the result would not parse to the same tree.
fn lay_out(text: &str) -> Option<String> {
    let file = tree(text)?;
    let mut writer = Writer { text, ..Writer::default() };
    writer.walk(file.clone(), Rule::file, 0);
    writer.gap(text.len(), None);
    let formatted = if writer.out.is_empty() { writer.out } else { writer.out + "\n" };
    (formatted == text || meaning(tree(&formatted)?, |_| false) == meaning(file, |_| false)).then_some(formatted)
}

#[derive(Clone, Copy)]
struct Token {
    rule: Rule,
    parent: Rule,
}

impl Token {
    fn opens(self) -> bool {
        matches!(self.rule, Rule::open_paren | Rule::open_bracket | Rule::open_brace | Rule::open_map)
    }

    fn closes(self) -> bool {
        matches!(self.rule, Rule::close_paren | Rule::close_bracket | Rule::close_brace)
    }
}

/// An open bracket.
#[derive(Clone, Copy, Default)]
struct Level {
    /// The indentation of its closing bracket.
    outer: usize,
    /// The indentation of the line on which the current statement or item began.
    item: usize,
}

#[derive(Default)]
struct Writer<'a> {
    text: &'a str,
    out: String,
    /// How much of the text has been written.
    done: usize,
    previous: Option<(Token, &'a str)>,
    levels: Vec<Level>,
    /// The indentation of the line being written.
    indent: usize,
    /// The next token starts a statement, or an item of a list.
    item_starts: bool,
    /// The indentation of the line that holds each token, by the token's offset.
    indents: HashMap<usize, usize>,
}

impl<'a> Writer<'a> {
    /// `owner` is where the construct starts whose `{` this may be: `step`, `if`, `fn` and so on.
    fn walk(&mut self, pair: Pair<'a>, parent: Rule, owner: usize) {
        let (rule, start) = (pair.as_rule(), pair.as_span().start());
        let is_mark = matches!(rule, Rule::close_brace | Rule::statement_end | Rule::open_brace | Rule::semicolon);
        self.item_starts |= matches!(rule, Rule::arm | Rule::field)
            || matches!(parent, Rule::file | Rule::block | Rule::script) && !is_mark;
        if is_text(rule) || pair.clone().into_inner().is_empty() {
            return self.token(&pair, Token { rule, parent }, owner);
        }
        let has_header =
            matches!(parent, Rule::function | Rule::if_else | Rule::for_loop | Rule::while_loop | Rule::try_catch);
        let owner = if rule == Rule::block || rule == Rule::script && has_header { owner } else { start };
        pair.into_inner().for_each(|child| self.walk(child, rule, owner));
    }

    fn inner_indent(&self) -> usize {
        self.levels.last().map_or(0, |level| level.outer + 1)
    }

    fn token(&mut self, pair: &Pair<'a>, token: Token, owner: usize) {
        let span = pair.as_span();
        if span.as_str().is_empty() {
            return;
        }
        self.gap(span.start(), Some((token, span.as_str())));
        self.indents.insert(span.start(), self.indent);
        if std::mem::take(&mut self.item_starts)
            && let Some(level) = self.levels.last_mut()
        {
            level.item = self.indent;
        }
        if token.opens() {
            let outer = if token.rule == Rule::open_brace { self.indents.get(&owner).copied() } else { None };
            self.levels.push(Level { outer: outer.unwrap_or(self.indent), item: self.indent });
        } else if token.closes() {
            self.levels.pop();
        }
        let continues = matches!(token.parent, Rule::line | Rule::param | Rule::declaration | Rule::field);
        self.item_starts = token.opens() || token.rule == Rule::comma && !continues;
        let written = if is_text(token.rule) { self.quoted(pair) } else { span.as_str().into() };
        self.out += &written;
        (self.done, self.previous) = (span.end(), Some((token, span.as_str())));
    }

    /// Writes the comments and line breaks up to `end`, and then what must come before the `next` token.
    fn gap(&mut self, end: usize, next: Option<(Token, &str)>) {
        let closes = next.is_some_and(|(token, _)| token.closes());
        let indent = match self.levels.last() {
            _ if self.item_starts || closes || next.is_none() => self.inner_indent(),
            level => level.map_or(0, |level| level.item) + 1,
        };
        let (mut rest, mut breaks, mut commented) = (&self.text[self.done..end], 0, false);
        let mut after_opening = self.previous.is_some_and(|(token, _)| token.opens());
        loop {
            let comment = rest.trim_start_matches([' ', '\t', '\n']);
            breaks += rest[..rest.len() - comment.len()].matches('\n').count();
            if comment.is_empty() {
                break;
            }
            let length = match comment.strip_prefix("/*") {
                Some(inside) => inside.find("*/").map(|at| at + 4),
                None => comment.find('\n'),
            };
            let (comment, after) = comment.split_at(length.unwrap_or(comment.len()));
            self.separate(if after_opening { breaks.min(1) } else { breaks }, indent, true);
            self.out += comment.trim_end();
            (rest, breaks, commented, after_opening) = (after, 0, true, false);
        }
        let Some((token, written)) = next else { return };
        let spaced = commented || self.previous.is_some_and(|previous| is_spaced(previous, (token, written)));
        let has_header = token.rule == Rule::open_brace
            && !self.item_starts
            && self.previous.is_some_and(|(previous, _)| previous.rule != Rule::colon);
        let joins = has_header || matches!(token.rule, Rule::kw_else | Rule::kw_catch) || closes && after_opening;
        let breaks = if joins && !commented {
            0
        } else if closes || after_opening {
            breaks.min(1)
        } else {
            breaks
        };
        let under_header = closes || matches!(token.rule, Rule::kw_else | Rule::kw_catch);
        self.separate(breaks, if under_header { indent - 1 } else { indent }, spaced);
    }

    fn separate(&mut self, breaks: usize, indent: usize, spaced: bool) {
        if self.out.is_empty() {
            return;
        }
        if breaks > 0 {
            self.out += &"\n".repeat(breaks.min(2));
            self.out += &INDENT.repeat(indent);
            self.indent = indent;
        } else if spaced {
            self.out.push(' ');
        }
    }

    /// A string or command, with one space inside each `{{ }}` and, if it is long, indented under its statement.
    fn quoted(&self, pair: &Pair) -> String {
        let (mut written, mut from, mut has_long_hole) = (String::new(), pair.as_span().start(), false);
        for hole in pair.clone().into_inner().filter(|part| part.as_rule() == Rule::filled_hole) {
            let (span, inside) = (hole.as_span(), &hole.as_str()[2..hole.as_str().len() - 2]);
            has_long_hole |= inside.contains('\n');
            written += &self.text[from..span.start()];
            written +=
                &if inside.contains('\n') { span.as_str().into() } else { format!("{{{{ {} }}}}", inside.trim()) };
            from = span.end();
        }
        written += &self.text[from..pair.as_span().end()];
        let is_long = matches!(pair.as_rule(), Rule::long_text | Rule::long_command);
        if is_long && !has_long_hole { reindent(&written, &INDENT.repeat(self.indent + 1)) } else { written }
    }
}

fn reindent(written: &str, indent: &str) -> String {
    let (body, quotes) = written.split_at(written.len() - 3);
    let mut lines: Vec<_> = body.split('\n').collect();
    let mut out = lines.remove(0).to_owned();
    let is_blank = |line: &str| line.trim_start_matches([' ', '\t']).is_empty();
    if lines.iter().all(|line| is_blank(line)) {
        return written.into();
    }
    let closing_line = lines.pop_if(|last| is_blank(last));
    let margin = margin(lines.iter().copied());
    for line in lines.iter().map(|line| line.strip_prefix(margin).unwrap_or("")) {
        out.extend(["\n", if line.is_empty() { "" } else { indent }, line]);
    }
    out.extend(closing_line.into_iter().flat_map(|_| ["\n", indent]));
    out + quotes
}

fn is_spaced((before, before_text): (Token, &str), (after, after_text): (Token, &str)) -> bool {
    let is_range = |token: Token, text: &str| token.rule == Rule::infix && text.starts_with("..");
    match (before.rule, after.rule) {
        (Rule::open_brace | Rule::open_map, Rule::close_brace) => false,
        (Rule::open_paren | Rule::open_bracket | Rule::open_bar | Rule::dot | Rule::optional_dot | Rule::prefix, _) => {
            false
        }
        (_, Rule::comma | Rule::semicolon | Rule::colon | Rule::dot | Rule::optional_dot) => false,
        (_, Rule::close_paren | Rule::close_bracket | Rule::close_bar) => false,
        (Rule::open_angle, _) | (_, Rule::open_angle | Rule::close_angle | Rule::question) => false,
        (_, Rule::open_paren)
            if matches!(
                after.parent,
                Rule::call_arguments | Rule::function | Rule::task | Rule::routine | Rule::call_task
            ) =>
        {
            false
        }
        (_, Rule::open_bracket) if after.parent == Rule::index => false,
        _ => !is_range(before, before_text) && !is_range(after, after_text),
    }
}
