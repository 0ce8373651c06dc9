//! Commands as a test sees them, and the patterns that match them.

use crate::value::Value;

/// Drops quotes and folds white space, so that neither a pattern nor a command has to be quoted in one certain way.
fn fold(text: &str) -> String {
    text.replace("\\\n", " ").replace(['"', '\''], "").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A script with the values of its holes back in their places.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spelled {
    /// Folded, as patterns are.
    pub text: String,
    /// The words that filled its holes, exactly.
    pub values: Vec<String>,
}

impl Spelled {
    /// Takes the text of [`crate::Command::script`], which starts by giving each value to a variable.
    pub fn of(script: &str) -> Spelled {
        let (mut rest, mut values) = (script.strip_prefix("set -eu; ").unwrap_or(script), Vec::new());
        while let Some((value, after)) = rest.strip_prefix(&format!("_k{}=", values.len() + 1)).and_then(unquote) {
            values.push(value);
            rest = after;
        }
        let mut pieces = rest.split("${_k");
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let filled = piece
                .split_once('}')
                .and_then(|(number, after)| Some((values.get(number.parse::<usize>().ok()?.checked_sub(1)?)?, after)));
            text.extend(filled.map_or(["${_k", piece], |(value, after)| [value, after]));
        }
        Spelled { text: fold(&text), values }
    }
}

/// Reads one word as `quote` writes it, and gives what follows its `; `.
fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut word, mut quoted, mut letters) = (String::new(), false, text.char_indices());
    loop {
        match letters.next()? {
            (_, '\'') => quoted = !quoted,
            (_, '\\') if !quoted => word.push(letters.next()?.1),
            (at, ';') if !quoted => return Some((word, text[at + 1..].strip_prefix(' ')?)),
            (_, letter) => word.push(letter),
        }
    }
}

/// Text in which each `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

impl Pattern {
    pub fn new(text: &str) -> Pattern {
        Pattern(fold(text))
    }

    pub fn of(value: &Value) -> Result<Pattern, String> {
        match value {
            Value::Text(text) => Ok(Pattern::new(text)),
            Value::Command(command) => Ok(Pattern(Spelled::of(command.script()).text)),
            other => Err(format!("a pattern is a command or a string, not {}", other.type_name())),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What each `*` stands for, if the whole text matches. Each takes as little as it can.
    pub fn captures<'a>(&self, text: &'a str) -> Option<Vec<&'a str>> {
        let Some((first, others)) = self.0.split_once('*') else { return (self.0 == text).then(Vec::new) };
        let mut rest = text.strip_prefix(first)?;
        let (middle, last) = others.rsplit_once('*').map_or((None, others), |(middle, last)| (Some(middle), last));
        rest = rest.strip_suffix(last)?;
        let mut captures = Vec::new();
        for fixed in middle.into_iter().flat_map(|middle| middle.split('*')) {
            let (captured, after) = rest.split_once(fixed)?;
            captures.push(captured);
            rest = after;
        }
        captures.push(rest);
        Some(captures)
    }

    pub fn matches(&self, text: &str) -> bool {
        self.captures(text).is_some()
    }
}
