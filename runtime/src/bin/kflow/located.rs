//! Gives a recipe's complaint about its inputs the line of the vars file that it is about.

use kflow::Diagnostics;
use kflow::inputs::{line_in_vars, read_vars};
use kflow::lang::Key;

use crate::args::ValueArgs;
use crate::refusal::Refusal;

/// A line of a message that starts with a parameter's path in backticks is about that part of the inputs. Where some are, the
/// other errors are likely to follow from them, and are left out.
pub fn refusal(found: Diagnostics, args: &ValueArgs) -> Refusal {
    let locate = |message: &str| Some(format!("{}: {message}", place(message, args)?));
    let located: Vec<_> = found.iter().flat_map(|diagnostic| diagnostic.message.lines()).filter_map(locate).collect();
    if located.is_empty() { Refusal::Recipe(found) } else { Refusal::new(located.join("\n")) }
}

/// `FILE:LINE` of the part, or for a default, of the nearest table around it.
fn place(message: &str, args: &ValueArgs) -> Option<String> {
    let (path, _) = message.strip_prefix('`')?.split_once('`')?;
    let (name, _) = path.split_once(['.', '['])?;
    if args.set.iter().any(|(given, _)| given == name) {
        return None;
    }
    let has_it =
        |file: &&std::path::PathBuf| file.is_file() && read_vars(file).is_ok_and(|vars| vars.contains_key(name));
    let file = args.vars.iter().rev().find(has_it)?;
    let key = |part: &str| match part.strip_suffix(']').and_then(|index| index.parse().ok()) {
        Some(index) => Key::Index(index),
        None => Key::Name(part.into()),
    };
    let keys: Vec<_> = path.split(['.', '[']).map(key).collect();
    let line = (1..=keys.len()).rev().find_map(|length| line_in_vars(file, &keys[..length]))?;
    Some(format!("{}:{line}", file.display()))
}
