//! What a run tells its observer. Secrets are removed before an event leaves the runtime.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::outcome::Outcome;

/// One thing that happened. `id` is a node's id, such as `release.configure@web1`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// `steps` counts the plan's steps, and `finished` those that an earlier sitting completed.
    RunStarted {
        run: String,
        recipe: String,
        dry_run: bool,
        steps: usize,
        finished: usize,
        hosts: Vec<String>,
    },
    StageStarted {
        id: String,
    },
    StageFinished {
        id: String,
    },
    BatchStarted {
        stage: String,
        number: usize,
        hosts: Vec<String>,
    },
    StepStarted {
        id: String,
        host: String,
    },
    /// The step began a change.
    Applying {
        id: String,
        summary: String,
    },
    /// The step or stage waits for a condition, a lock, a retry or a host.
    Waiting {
        id: String,
        what: String,
    },
    /// A recent line of a long command's output.
    Output {
        id: String,
        line: String,
    },
    StepFinished(StepReport),
    Finding(Finding),
    Warning {
        id: String,
        text: String,
    },
    WatchFailed {
        id: String,
        host: String,
        reason: String,
    },
    /// The step failed, and the run goes on without its host.
    HostDropped {
        id: String,
        host: String,
    },
    RollbackStarted {
        steps: usize,
    },
    UndoStarted {
        id: String,
        host: String,
    },
    UndoFinished(UndoReport),
    /// In the preview of a rollback, in the place of the two before.
    UndoPreviewed(UndoPreview),
    RunFinished(Box<Outcome>),
}

/// How a step ended. The last two appear only in a dry run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Changed,
    Skipped,
    Failed,
    WouldChange,
    Unknown,
}

/// The end of one step on one host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepReport {
    pub id: String,
    pub host: String,
    pub status: Status,
    /// Why it was skipped, already done or unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<ChangeReport>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The commands that a dry run executed as probes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<String>,
    /// Milliseconds since the Unix epoch.
    pub started_ms: i64,
    pub duration_ms: u64,
}

/// One change, made or predicted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeReport {
    pub summary: String,
    /// A unified diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The last lines that a command printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

/// The end of one step's undo.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UndoReport {
    pub id: String,
    pub host: String,
    /// The step was `temporary`, and this is its planned end.
    pub temporary: bool,
    pub undone: Vec<String>,
    /// What stays in place, each with its reason.
    pub left: Vec<String>,
    /// What no undo can put back, such as a reboot that is owed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

/// What the undo of one step would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UndoPreview {
    pub id: String,
    pub host: String,
    /// In their order.
    pub changes: Vec<ChangeReport>,
    /// What would stay in place, each with its reason.
    pub left: Vec<String>,
    /// Why the undo would fail: a file that someone has changed, or a host that can't be reached.
    pub obstacles: Vec<String>,
    /// Files that differ now, and that a command of an earlier undo may or may not put right.
    pub doubts: Vec<String>,
    pub notes: Vec<String>,
}

/// What a `report` line said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub host: String,
    pub level: Level,
    pub text: String,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub fields: IndexMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warn,
    Fail,
}
