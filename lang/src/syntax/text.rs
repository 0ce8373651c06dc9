//! Strings and commands: their holes, escapes and indentation.

use super::ast::{Expr, ExprKind, Template};
use super::{Builder, Pair, Rule, first_child};
use crate::value::Value;

impl Builder<'_> {
    pub(super) fn text(&mut self, pair: Pair) -> Expr {
        let (span, rule) = (self.span(&pair), pair.as_rule());
        let mut literals = literals(&pair);
        if rule == Rule::text {
            for literal in &mut literals {
                match unescape(literal) {
                    Ok(plain) => *literal = plain,
                    Err(escape) => {
                        let hint = "write \\\\ for a backslash, or use 'single quotes', which have no escapes";
                        self.problems.error(span, format!("`{escape}` is not an escape")).hint(hint);
                    }
                }
            }
        }
        let holes = pair.into_inner().filter(|part| part.as_rule() == Rule::filled_hole);
        let holes: Vec<_> = holes.map(|hole| self.expr(first_child(hole))).collect();
        let mut template = Template { literals, holes, multiline: rule == Rule::long_command };
        let kind = match rule {
            Rule::command | Rule::long_command => ExprKind::Command(template),
            _ if template.holes.is_empty() => ExprKind::Literal(Value::Text(template.literals.remove(0))),
            _ => ExprKind::Text(template),
        };
        Expr { span, kind }
    }
}

pub(super) fn is_text(rule: Rule) -> bool {
    matches!(rule, Rule::text | Rule::long_text | Rule::raw_text | Rule::command | Rule::long_command)
}

/// The parts around the holes, with `{{{{` and indentation dealt with.
pub(super) fn literals(pair: &Pair) -> Vec<String> {
    let quote = match pair.as_rule() {
        Rule::template => 0,
        Rule::long_text | Rule::long_command => 3,
        _ => 1,
    };
    let (whole, base) = (pair.as_str(), pair.as_span().start());
    if pair.as_rule() == Rule::raw_text {
        return vec![whole[1..whole.len() - 1].into()];
    }
    let mut literals = Vec::new();
    let mut from = quote;
    for hole in pair.clone().into_inner().filter(|part| part.as_rule() == Rule::filled_hole) {
        literals.push(whole[from..hole.as_span().start() - base].replace("{{{{", "{{"));
        from = hole.as_span().end() - base;
    }
    literals.push(whole[from..whole.len() - quote].replace("{{{{", "{{"));
    if quote == 3 { dedent(&literals) } else { literals }
}

/// Removes the common indentation and the blank lines that hold the quotes, and ends the text with a newline.
fn dedent(literals: &[String]) -> Vec<String> {
    // Line ends are all `\n` by now, so `\r` is free to stand for a hole.
    let joined = literals.join("\r");
    let is_blank = |line: &str| indentation(line).len() == line.len();
    let mut lines: Vec<&str> = joined.split('\n').collect();
    let opening = lines.remove(0);
    lines.pop_if(|last| is_blank(last));
    let margin = margin(lines.iter().copied());
    let lines = lines.iter().map(|line| line.strip_prefix(margin).unwrap_or(""));
    let text: String =
        Some(opening).filter(|line| !is_blank(line)).into_iter().chain(lines).flat_map(|line| [line, "\n"]).collect();
    text.split('\r').map(String::from).collect()
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// The indentation that all lines with text share.
pub(super) fn margin<'a>(lines: impl Iterator<Item = &'a str>) -> &'a str {
    let indents = lines.filter(|line| indentation(line).len() < line.len()).map(indentation);
    indents.reduce(|a, b| &a[..a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count()]).unwrap_or("")
}

/// The error is the escape that means nothing.
fn unescape(text: &str) -> Result<String, String> {
    let mut plain = String::with_capacity(text.len());
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        if letter != '\\' {
            plain.push(letter);
            continue;
        }
        let code = letters.next().unwrap_or('\\');
        let mut hex = |count| {
            let digits: String = letters.by_ref().take(count).collect();
            u32::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == count).and_then(char::from_u32)
        };
        let meant = match code {
            'n' => Some('\n'),
            't' => Some('\t'),
            'r' => Some('\r'),
            '\\' | '"' | '\'' => Some(code),
            'x' => hex(2),
            'u' => hex(4),
            'U' => hex(8),
            _ => None,
        };
        plain.push(meant.ok_or_else(|| format!("\\{code}"))?);
    }
    Ok(plain)
}
