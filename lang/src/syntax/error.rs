//! Says in plain words why a statement did not parse.

use std::ops::Range;

use pest::error::{Error, ErrorVariant, InputLocation};

use super::{Builder, Rule};
use crate::source::Span;
use crate::suggest::did_you_mean;

/// Each statement that starts with a keyword, and how it is written.
pub const FORMS: [(&str, &str); 22] = [
    ("use", "use std/NAME, or use \"./file.kf\" as NAME"),
    ("param", "param NAME: TYPE = DEFAULT, doc: \"...\""),
    ("let", "let NAME = VALUE"),
    ("output", "output NAME = VALUE"),
    ("host", "host NAME, address: \"...\", user: \"...\""),
    ("group", "group NAME, doc: \"...\""),
    ("fn", "fn NAME(a, b) { ... }"),
    ("task", "task NAME(name: TYPE = DEFAULT) { ... }"),
    ("record", "record NAME { field: TYPE = DEFAULT }, with a field on each line"),
    ("internal", "internal fn ..., or the same before let, task, record or action"),
    ("defaults", "defaults { retry 3; timeout 2m }"),
    ("action", "action NAME(name: TYPE, option: TYPE = DEFAULT) { ... }"),
    ("fixture", "fixture NAME(name: TYPE = DEFAULT) { ... }"),
    ("test", "test \"what it shows\" { ... }"),
    ("given", "given HOSTS { ... }"),
    ("call", "call MODULE.TASK(name: VALUE) on HOSTS as NAME"),
    ("step", "step NAME on HOSTS { ... }"),
    ("stage", "stage NAME on HOSTS { ... }"),
    ("watch", "watch NAME on HOSTS { check ... }"),
    ("parallel", "parallel { ... }"),
    ("for", "for NAME in LIST { ... }"),
    ("if", "if CONDITION { ... } else { ... }"),
];

/// What a rule is to a reader. The first that the parser would have accepted is named.
const EXPECTED: [(&[Rule], &str); 16] = [
    (&[Rule::end_hole], "`}}`"),
    (&[Rule::colon], "`:`"),
    (&[Rule::arrow], "`=>`"),
    (&[Rule::close_paren], "`)`"),
    (&[Rule::close_bracket], "`]`"),
    (&[Rule::close_bar], "`|`"),
    (&[Rule::close_angle], "`>`"),
    (&[Rule::close_brace], "`}`"),
    (&[Rule::statement_end], "the end of the line"),
    (&[Rule::block, Rule::script, Rule::open_brace], "`{`"),
    (&[Rule::equals], "`=`"),
    (&[Rule::kw_in], "`in`"),
    (&[Rule::kw_catch], "`catch`"),
    (&[Rule::type_name, Rule::written_type], "a type"),
    (&[Rule::module_path], "a module"),
    (&[Rule::name, Rule::key, Rule::label, Rule::bare_label, Rule::parameter, Rule::input], "a name"),
];

const UNCLOSED: [(Rule, &str, &str, &str); 5] = [
    (Rule::end_text, "\"", "string", "end it with \", or use \"\"\" for text of several lines"),
    (Rule::end_raw_text, "'", "string", "end it with ', or use \"\"\" for text of several lines"),
    (Rule::end_command, "`", "command", "end it with a backtick, or use three of them for a script of several lines"),
    (Rule::end_long_text, "\"\"\"", "text", "end it with \"\"\""),
    (Rule::end_long_command, "```", "script", "end it with three backticks"),
];

pub const LITERAL_BRACES: &str = "`{{` starts a value; for the braces themselves write `{{{{`, as in {{{{.Names}}";

/// Where parsing stopped: the statement's text on both sides, and what would have been accepted.
struct Stop<'a> {
    before: &'a str,
    after: &'a str,
    accepted: &'a [Rule],
}

impl Builder<'_> {
    /// Reports an error from parsing a statement. The parser may have run on past the `extent` that it seems to have.
    pub(super) fn explain(&mut self, extent: Range<usize>, error: &Error<Rule>) {
        let (InputLocation::Pos(offset) | InputLocation::Span((offset, _))) = error.location;
        let (start, at) = (extent.start, extent.start + offset);
        let ErrorVariant::ParsingError { positives, .. } = &error.variant else {
            return self.nests_too_deeply(Span::new(self.file, at..at));
        };
        let stop = Stop { before: &self.text[start..at], after: &self.text[at..], accepted: positives };
        if let Some((_, quote, what, hint)) = UNCLOSED.iter().find(|(rule, ..)| positives.contains(rule)) {
            let opening = start + stop.before.rfind(quote).unwrap_or(0);
            let span = Span::new(self.file, opening..at);
            self.problems.error(span, format!("this {what} is never closed")).hint(*hint);
            return;
        }
        if at > extent.end && !self.text[extent.end..at].trim().is_empty() && !self.text[extent.clone()].ends_with(',')
        {
            let end = Span::new(self.file, extent.end..extent.end);
            self.problems.error(end, "this statement is not finished").hint("a value or a closing bracket is missing");
            return;
        }
        // What is missing from the end of a line is shown there, and not at whatever comes next.
        let written = stop.before.trim_end();
        let line_ended =
            stop.before[written.len()..].contains('\n') || stop.after.is_empty() || stop.after.starts_with('\n');
        let (range, found) = if line_ended && !written.is_empty() {
            (start + written.len()..start + written.len(), "the end of the line".into())
        } else {
            (at..at + stop.found().len(), describe(stop.found()))
        };
        let message = format!("expected {}, found {found}", stop.expected());
        self.problems.error(Span::new(self.file, range), message).hint(stop.hint());
    }
}

fn is_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn first_word(text: &str) -> &str {
    &text[..text.find(|letter| !is_letter(letter)).unwrap_or(text.len())]
}

fn describe(token: &str) -> String {
    match token.chars().next() {
        Some('"' | '\'') => "a string".into(),
        Some('`') => "a command".into(),
        Some(letter) if letter.is_control() || !letter.is_ascii() => format!("the character U+{:04X}", letter as u32),
        _ => format!("`{token}`"),
    }
}

impl Stop<'_> {
    fn found(&self) -> &str {
        let length = first_word(self.after).len().max(self.after.chars().next().map_or(0, char::len_utf8));
        &self.after[..length]
    }

    fn accepts(&self, rule: Rule) -> bool {
        self.accepted.contains(&rule)
    }

    fn expected(&self) -> String {
        if self.before.is_empty() {
            return "a statement".into();
        }
        if [Rule::expr, Rule::operand, Rule::argument, Rule::effect].into_iter().any(|rule| self.accepts(rule)) {
            return "a value".into();
        }
        match EXPECTED.iter().find(|(rules, _)| rules.iter().any(|&rule| self.accepts(rule))) {
            Some((_, what)) if self.accepts(Rule::comma) => format!("`,` or {what}"),
            Some((_, what)) => (*what).into(),
            None if self.accepts(Rule::open_paren) => "`(`".into(),
            None => "a value".into(),
        }
    }

    fn hint(&self) -> String {
        let verb = first_word(if self.before.is_empty() { self.after } else { self.before });
        let (written, found) = (self.before.trim_end(), self.found());
        let in_hole = self.before.rfind("{{") > self.before.rfind("}}");
        let form =
            FORMS.iter().find(|(keyword, _)| *keyword == verb).map(|(_, form)| format!("it is written as: {form}"));
        let particular = match found {
            "\\" if in_hole => "quotes inside `{{ }}` need no backslash",
            _ if in_hole => LITERAL_BRACES,
            "“" | "”" | "‘" | "’" => "use plain quotes: \" or '",
            _ if found.starts_with(|letter: char| letter.is_alphabetic() && !letter.is_ascii()) => {
                "a bare name has only ASCII letters, digits and `_`; other text needs quotes"
            }
            "else" if self.before.is_empty() => "`else {` follows the `}` of an `if`; `else:` follows a comma",
            "=" if verb == "param" && !written.contains(':') => "a parameter needs a type: param port: int = 80",
            "=" if self.accepts(Rule::infix) || self.accepts(Rule::colon) => {
                "`==` compares, and an option is written `name: value`"
            }
            "-" | "." if self.accepts(Rule::colon) && written.contains("#{") => {
                "put such a key in quotes: #{ \"max-size\": 1 }"
            }
            ":" if written.rfind('{').is_some_and(|at| !written[..at].ends_with('#'))
                && self.accepts(Rule::semicolon) =>
            {
                "a map starts with `#{`"
            }
            ":" if written.trim_end_matches(|c: char| is_letter(c) || c == '"').trim_end().ends_with(" {") => {
                "a map starts with `#{`"
            }
            "and" | "or" | "not" => "write `&&`, `||` and `!`",
            "/" | "~" => "a path is a string: put it in quotes",
            "$" => "a variable is written without `$`, and in text as {{ name }}",
            "." if written == verb => "a line starts with a verb; to add to a list, write `list += [item]`",
            _ if self.accepts(Rule::comma) && self.after[found.len()..].starts_with(':') => {
                "put a comma before this option"
            }
            _ if verb == "run" && !written.contains('`') => "a command goes in backticks: run `make install`",
            _ if written.ends_with(',') && found.starts_with(is_letter) => {
                "the comma above carries its statement on to here"
            }
            _ if self.accepts(Rule::close_paren) || self.accepts(Rule::close_bracket) => {
                "check the commas and the closing bracket"
            }
            _ => "",
        };
        if !particular.is_empty() {
            return particular.into();
        }
        let keywords = FORMS.iter().map(|(keyword, _)| *keyword).chain(["rollback"]);
        form.or_else(|| did_you_mean(verb, keywords))
            .unwrap_or_else(|| "a statement is written as: verb value, name: value".into())
    }
}
