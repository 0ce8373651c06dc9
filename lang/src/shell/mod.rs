//! Commands for POSIX `sh` in which every interpolated value is data, never syntax.
//!
//! A value never enters the command's text. It is assigned to an unexported variable, and its hole becomes a
//! reference that suits the quotes around it. If the lexer misjudges those quotes, the result is a wrong word, but the
//! value is still not run.

mod lexer;
mod programs;
mod render;
mod second_shell;

use serde::{Deserialize, Serialize};

use crate::Value;
use lexer::Item;

/// A command with its values filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    script: String,
    display: String,
    /// From the `user:` of `sh()`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<String>,
}

/// What stands between `{{` and `}}` in a command.
#[derive(Clone, Debug, PartialEq)]
pub enum Hole {
    /// A value that arrives unchanged.
    Data(Value),
    /// Text from `raw()`, which becomes part of the command.
    Raw(String),
}

/// Why a command is refused, or what is doubtful about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ShellError {
    /// The hole at fault, counted from 0.
    pub hole: Option<usize>,
    pub message: String,
    pub hint: Option<String>,
}

impl ShellError {
    fn new(hole: Option<usize>, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { hole, message: message.into(), hint: Some(hint.into()) }
    }
}

impl Command {
    /// Whom a probe is to run as, if not the host's own user.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// Joins `literals` and the `holes` between them. A `multiline` command runs under `set -eu`.
    pub fn build(literals: &[String], holes: &[Hole], multiline: bool) -> Result<Command, ShellError> {
        let items = interleave(literals, |index| match holes.get(index) {
            Some(Hole::Raw(text)) => text.chars().map(Item::Char).collect(),
            _ => vec![Item::Hole(index)],
        });
        if items.contains(&Item::Char('\0')) {
            return Err(ShellError::new(None, "this command contains a NUL character", render::NUL_HINT));
        }
        let layout = lexer::scan(&items);
        if let Some(error) = refusals(&layout).chain(layout.unbalanced.clone()).next() {
            return Err(error);
        }
        render::render(&items, &layout, holes, multiline)
    }

    /// The text to give to `sh`.
    pub fn script(&self) -> &str {
        &self.script
    }

    /// The command for people to read. Values are not escaped, so that redaction finds secrets among them.
    pub fn display(&self) -> &str {
        &self.display
    }
}

/// The refusals that can be made before the values are known. `raw[i]` says that hole `i` is a call of `raw()`.
pub fn check(literals: &[String], raw: &[bool]) -> Vec<ShellError> {
    let is_raw = |index: usize| raw.get(index) == Some(&true);
    let layout = lexer::scan(&interleave(literals, |index| vec![Item::Hole(index)]));
    let mut errors: Vec<_> = refusals(&layout).filter(|error| !error.hole.is_some_and(is_raw)).collect();
    errors.sort_by_key(|error| error.hole);
    errors.dedup_by_key(|error| error.hole);
    // Raw text may close what looks open, so such a command is judged when it is built.
    if !raw.contains(&true) {
        errors.extend(layout.unbalanced);
    }
    errors
}

/// What is allowed but probably not meant, in a command whose exit code matters.
pub fn warnings(literals: &[String]) -> Vec<ShellError> {
    let layout = lexer::scan(&interleave(literals, |index| vec![Item::Hole(index)]));
    programs::hidden_failures(&layout.commands)
}

/// The holes that may reach a second shell, though [`check`] can't show that they do.
pub(crate) fn doubts(literals: &[String]) -> Vec<ShellError> {
    second_shell::near_second_shell(&lexer::scan(&interleave(literals, |index| vec![Item::Hole(index)])).commands)
}

/// `text` as one word for `sh`.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn refusals(layout: &lexer::Layout) -> impl Iterator<Item = ShellError> {
    layout.misplaced.iter().cloned().chain(second_shell::parsed_twice(&layout.commands))
}

fn interleave(literals: &[String], hole: impl Fn(usize) -> Vec<Item>) -> Vec<Item> {
    let mut items = Vec::new();
    for (index, literal) in literals.iter().enumerate() {
        if index > 0 {
            items.extend(hole(index - 1));
        }
        items.extend(literal.chars().map(Item::Char));
    }
    items
}
