//! Text for a host's shell.

use serde::{Deserialize, Serialize};

/// A command for POSIX `sh`.
// Journals store it, so each field has its stored name written out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Script {
    #[serde(rename = "text")]
    pub text: String,
    #[serde(rename = "env", skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<(String, String)>,
    #[serde(rename = "stdin", skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
    #[serde(rename = "cwd", skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(rename = "user", skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The exit codes that count as success. None listed means 0.
    #[serde(rename = "ok_codes", skip_serializing_if = "Vec::is_empty")]
    pub ok_codes: Vec<i32>,
}

impl Script {
    pub fn new(text: impl Into<String>) -> Script {
        Script { text: text.into(), ..Script::default() }
    }
}

/// Joins shell files without their comments and indentation: bash reads a pipe one byte at a time.
pub(crate) fn without_comments(files: &[&str]) -> String {
    let lines = files.iter().flat_map(|file| file.lines()).map(str::trim_start);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).flat_map(|line| [line, "\n"]).collect()
}
