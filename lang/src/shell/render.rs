//! Writes a lexed command out twice: as a script with references to its values, and as text for people.

use super::lexer::{Context, Edit, Item, Layout};
use super::{Command, Hole, ShellError, programs, quote};
use crate::Value;

pub const NUL_HINT: &str = "no shell can hold one; pass such data with `stdin:`";

pub fn render(items: &[Item], layout: &Layout, holes: &[Hole], multiline: bool) -> Result<Command, ShellError> {
    let arithmetic = programs::arithmetic_holes(&layout.commands);
    let removals = programs::removal_holes(&layout.commands);
    // The preamble shares the first line, so that the line numbers in the shell's messages are the author's.
    let mut preamble = String::from(if multiline { "set -eu; " } else { "" });
    let (mut body, mut display) = (String::new(), String::new());
    let mut variables = 0;
    for (position, item) in items.iter().enumerate() {
        let index = match *item {
            Item::Hole(index) => index,
            Item::Char(c) => {
                match layout.edits.get(&position) {
                    Some(Edit::Drop) => {}
                    Some(Edit::Escape) => body.extend(['\\', c]),
                    None => body.push(c),
                }
                display.push(c);
                continue;
            }
        };
        let refuse = |(message, hint): Refusal| ShellError::new(Some(index), message, hint);
        let (Some(Hole::Data(value)), Some(&context)) = (holes.get(index), layout.contexts.get(&index)) else {
            return Err(refuse(("this place in the command has no value".into(), "give one value for each hole")));
        };
        if context == Context::Comment {
            continue;
        }
        if (context == Context::Arithmetic || arithmetic.contains(&index)) && value.as_int().is_none() {
            let message = format!("shell arithmetic needs an int, but this is {}", value.type_name());
            return Err(refuse((message, "convert it with parse_int()")));
        }
        for (count, word) in words(value, context).map_err(refuse)?.iter().enumerate() {
            if word.is_empty() && removals.contains(&index) {
                let message = "this value is empty, so `rm` would remove more than was meant";
                return Err(refuse((message.into(), "give it a value, or guard the step with `when`")));
            }
            if count > 0 {
                body.push(' ');
                display.push(' ');
            }
            variables += 1;
            preamble += &format!("_k{variables}={}; ", quote(word));
            body += &reference(variables, context);
            display += &shown(word, context);
        }
    }
    Ok(Command { script: preamble + body.as_str(), display: display.trim_end_matches('\n').to_owned(), user: None })
}

/// A message and its hint.
type Refusal = (String, &'static str);

fn words(value: &Value, context: Context) -> Result<Vec<String>, Refusal> {
    match value {
        Value::List(items) if context == Context::Word => items.iter().map(word).collect(),
        Value::List(_) => Err((
            "a list in a command must stand alone, outside quotes".into(),
            "put spaces around it to get one word for each item, or make one word with join(list, \",\")",
        )),
        _ => Ok(vec![word(value)?]),
    }
}

fn word(value: &Value) -> Result<String, Refusal> {
    let hint = match value {
        Value::Text(text) if text.contains('\0') => {
            return Err(("this value contains a NUL character".into(), NUL_HINT));
        }
        Value::Text(text) | Value::Host(text) => return Ok(text.clone()),
        Value::Bool(_) | Value::Int(_) | Value::Unsigned(_) | Value::Float(_) | Value::Duration(_) => {
            return Ok(value.to_string());
        }
        Value::Unit => return Err(("this value is `()`, which is no text".into(), "use \"\" for an empty word")),
        Value::List(_) => return Err(("a list in a command cannot hold lists".into(), "join the lists with `+`")),
        Value::Map(_) => "pick one of its keys, or use to_json()",
        Value::Command(_) => "keep the shared words in a list, and interpolate that",
        Value::Result(_) => "use its `.text`",
    };
    Err((format!("{} cannot be put into a command", value.type_name()), hint))
}

fn reference(variable: usize, context: Context) -> String {
    let name = format!("${{_k{variable}}}");
    match context {
        Context::Word | Context::Glued => format!("\"{name}\""),
        Context::Single => format!("'\"{name}\"'"),
        // Without parentheses, `1-{{ n }}` would become a decrement when n is negative.
        Context::Arithmetic => format!("({name})"),
        Context::Double | Context::Comment => name,
    }
}

fn shown(word: &str, context: Context) -> String {
    let needs_quotes = word.contains(|c: char| c.is_whitespace() || "\"$&();<>\\`|*?".contains(c));
    match context {
        Context::Word if word.is_empty() => "''".to_owned(),
        Context::Word | Context::Glued if needs_quotes => format!("'{word}'"),
        _ => word.to_owned(),
    }
}
