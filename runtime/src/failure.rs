//! Why a line of a step did not succeed, as data.

use std::fmt;

use kflow_lang::Location;
use serde::{Deserialize, Serialize};

/// What kind of failure it is. The runtime decides from this whether a line may be repeated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// Anything that has no kind of its own.
    #[default]
    Other,
    /// A command ended with a code that was not accepted.
    Exit,
    /// A command ran out of time, and its processes are known to be gone.
    Timeout,
    /// The host could not be reached, so the request certainly did not run.
    NotStarted,
    /// The request may have run: only the host's own record can tell.
    OutcomeUnknown,
    /// The target changed between looking and writing. Nothing was written.
    Stale,
    /// Someone else has changed what an undo would restore.
    Drift,
    /// Another run of this recipe holds the host.
    Held,
    /// The host's dead-man switch has undone the step.
    Reverted,
    /// A dry run can't tell.
    Unknown,
    /// The run stopped here and can be resumed.
    Paused,
}

/// A failure with its cause, its place in the recipe and what the command last printed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Box<Location>>,
    /// The exit code, if a command ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<i32>,
    /// The command's output. The runtime redacts it and then keeps the end.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self::of(FailureKind::Other, message)
    }

    pub fn of(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), ..Self::default() }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Puts the text of an author's `else:` before the cause.
    pub(crate) fn explained(mut self, text: Option<&str>) -> Self {
        if let Some(text) = text.filter(|_| self.can_be_explained()) {
            self.message = format!("{} ({})", text.trim_end(), self.message);
        }
        self
    }

    pub(crate) fn can_be_explained(&self) -> bool {
        !matches!(self.kind, FailureKind::Unknown | FailureKind::Paused | FailureKind::Held | FailureKind::NotStarted)
    }

    pub fn with_output(self, code: Option<i32>, output: impl Into<String>) -> Self {
        Self { code, output: output.into(), ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
