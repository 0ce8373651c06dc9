//! Commands for POSIX `sh`, in which interpolated values are data.

use serde::{Deserialize, Serialize};

use crate::value::Value;

/// A command with its values filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    script: String,
    display: String,
}

impl Command {
    /// The text for `sh`.
    pub fn script(&self) -> &str {
        &self.script
    }

    /// The text for people.
    pub fn display(&self) -> &str {
        &self.display
    }
}

/// What fills one `{{ }}`.
#[derive(Clone, Debug, PartialEq)]
pub enum Hole {
    Data(Value),
    Raw(String),
}

/// Why a command is refused.
#[derive(Clone, Debug, PartialEq)]
pub struct ShellError {
    pub hole: Option<usize>,
    pub message: String,
    pub hint: Option<String>,
}
