//! Rewrites the few things in a template's text that minijinja would read otherwise than Ansible does.

use std::sync::LazyLock;

use minijinja::Environment;
use regex::{Captures, Regex};

use super::Data;

const STRING: &str = r#"(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"#;

/// What a backslash means in a string inside `{{ }}`.
#[derive(Clone, Copy, PartialEq)]
pub enum Escapes {
    /// In a template file.
    Python,
    /// In a variable, where YAML has had its turn at them.
    Literal,
}

pub struct Source {
    pub text: String,
    pub trim_blocks: bool,
    pub lstrip_blocks: bool,
    line_ends: usize,
}

fn pattern(text: &str) -> Regex {
    let accessor = r#"(?:\.\w+|\[(?:STRING|[^\[\]:'"]|\[[^\[\]]*\])+\])"#;
    Regex::new(&text.replace("ACCESSOR", accessor).replace("STRING", STRING)).expect("the pattern is valid")
}

static TAG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?s)\{%[-+]?\s*raw\s*[-+]?%\}.*?\{%[-+]?\s*endraw\s*[-+]?%\}|\{#.*?#\}|",
        r#"(?<code>\{\{(?:STRING|[^'"])*?\}\}|\{%(?:STRING|[^'"])*?%\})"#
    ))
});

/// A string, perhaps with Python's `%` after it; or a chain of members that is then tested for being defined.
static PART: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?s)(?<string>STRING)(?<percent>\s*%\s*(?:\(|(?<operand>\w+ACCESSOR*)(?<next>\s*[(|])?))?|",
        r"(?<start>\w+)(?<chain>ACCESSOR+)(?<test>\s*\|\s*(?:default|d)\b|\s+is\s+(?:not\s+)?(?:un)?defined\b)"
    ))
});

fn line_ends(text: &str) -> usize {
    text.len() - text.trim_end_matches('\n').len()
}

impl Source {
    pub fn of(saved: &str, escapes: Escapes) -> Result<Source, String> {
        let mut text = saved.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (mut trim_blocks, mut lstrip_blocks) = (true, false);
        if let Some(rest) = text.strip_prefix("#jinja2:") {
            let (header, body) = rest.split_once('\n').unwrap_or((rest, ""));
            for setting in header.split(',') {
                let (name, value) = setting.split_once(':').unwrap_or((setting, ""));
                // Ansible takes the string "False" for true, as Python does.
                let flag = !["False", "0", "None"].contains(&value.trim());
                match name.trim() {
                    "trim_blocks" => trim_blocks = flag,
                    "lstrip_blocks" => lstrip_blocks = flag,
                    other => return Err(format!("`#jinja2:` can set trim_blocks and lstrip_blocks, not {other}")),
                }
            }
            // The comment keeps the numbers of the lines.
            text = String::from(if trim_blocks { "{# #}\n" } else { "{#\n#}" }) + body;
        }
        let rewritten = TAG.replace_all(&text, |tag: &Captures| match tag.name("code") {
            Some(code) if escapes == Escapes::Literal && code.as_str().starts_with("{{") => {
                rewrite(&code.as_str().replace('\\', r"\\"))
            }
            Some(code) => rewrite(code.as_str()),
            None => tag[0].to_owned(),
        });
        Ok(Source { text: rewritten.into_owned(), trim_blocks, lstrip_blocks, line_ends: line_ends(&text) })
    }

    pub fn only_expression(&self) -> Option<&str> {
        let whole = TAG.find(&self.text).filter(|tag| tag.len() == self.text.len())?;
        let inside = whole.as_str().strip_prefix("{{")?.strip_suffix("}}")?;
        Some(inside).filter(|inside| !inside.starts_with('-') && !inside.ends_with('-'))
    }

    /// Ansible gives the output as many line ends at its end as the template has.
    pub fn with_line_ends(&self, output: String) -> String {
        let missing = self.line_ends.saturating_sub(line_ends(&output));
        output + "\n".repeat(missing).as_str()
    }
}

fn rewrite(code: &str) -> String {
    static ACCESSOR: LazyLock<Regex> = LazyLock::new(|| pattern("ACCESSOR"));
    let rewrite_part = |part: &Captures| match (part.name("chain"), part.name("percent"), part.name("operand")) {
        (Some(chain), ..) => {
            let steps = ACCESSOR.find_iter(chain.as_str()).map(|step| match step.as_str().strip_prefix('.') {
                Some(index) if index.parse::<usize>().is_ok() => format!("|kf_member({index})"),
                Some(name) => format!("|kf_member('{name}')"),
                None => format!("|kf_member({})", &step.as_str()[1..step.len() - 1]),
            });
            format!("{}{}{}", &part["start"], steps.collect::<String>(), &part["test"])
        }
        (_, Some(_), None) => format!("{}|format(", &part["string"]),
        (_, _, Some(operand)) if part.name("next").is_none() => {
            format!("{}|format({})", &part["string"], operand.as_str())
        }
        _ => part[0].to_owned(),
    };
    PART.replace_all(code, rewrite_part).into_owned()
}

pub fn install(environment: &mut Environment) {
    // In Ansible, `a.b.c | default(1)` is 1 even if there is no `a`.
    environment.add_filter("kf_member", |owner: Data, key: Data| {
        if owner.is_undefined() { Ok(owner) } else { owner.get_item(&key).and_then(super::values::usable) }
    });
}
