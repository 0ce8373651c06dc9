//! How a run ended, and what can be done next.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::event::{Finding, Status, StepReport, UndoPreview, UndoReport};
use crate::failure::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// What was asked for is complete, be it a run or a rollback.
    Done,
    /// It failed, and nothing that it changed since the last checkpoint remains.
    Failed,
    /// It failed with changes left in place.
    Incomplete,
    /// It stopped and can be resumed.
    Paused,
}

impl Verdict {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::Incomplete => 3,
            Self::Paused => 4,
        }
    }
}

/// The closing summary of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    pub run: String,
    pub verdict: Verdict,
    pub exit_code: u8,
    /// Steps by the status that they ended with.
    pub counts: BTreeMap<Status, usize>,
    /// Steps that were not reached.
    pub not_run: usize,
    /// What failed or paused the run: steps, watches and the journal.
    pub problems: Vec<Problem>,
    /// Each step that was undone or should have been. Planned ends of `temporary` steps are left out.
    pub undos: Vec<UndoReport>,
    /// Changed steps that stay because a checkpoint came after them.
    pub kept: usize,
    /// `temporary` steps that are still in effect.
    pub in_effect: Vec<String>,
    pub findings: Vec<Finding>,
    pub watches: Vec<WatchReport>,
    /// One row for each step that `rehearse` took forward, back and forward again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rehearsal: Vec<Rehearsed>,
    /// From the preview of a rollback: each step's undo, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preview: Vec<UndoPreview>,
    /// The hosts that the run went on without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<String>,
    pub next: Vec<Next>,
    pub cost: Cost,
    pub duration_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub id: String,
    #[serde(flatten)]
    pub failure: Failure,
}

/// One watch on one host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WatchReport {
    pub id: String,
    pub host: String,
    pub samples: u64,
    pub failures: u64,
    /// The longest time between two passing samples.
    pub longest_gap_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rehearsed {
    pub id: String,
    pub rollback: Proof,
    pub idempotent: Proof,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "result", content = "why", rename_all = "snake_case")]
pub enum Proof {
    Proved,
    Disproved(String),
    /// It could not be tried or observed.
    Unproved(String),
}

/// A command that goes on or goes back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Next {
    pub purpose: String,
    /// The words after `kflow`.
    pub arguments: Vec<String>,
}

impl fmt::Display for Next {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = shlex::try_join(self.arguments.iter().map(String::as_str)).map_err(|_| fmt::Error)?;
        write!(formatter, "kflow {words}")
    }
}

/// The counts that decide how fast a run is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    pub connections: u64,
    pub round_trips: u64,
    pub journal_syncs: u64,
}

/// What the journal says of one step.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StepHistory {
    pub id: String,
    /// Absent if the step began a change and its end was not seen.
    pub report: Option<StepReport>,
    /// What a rollback would do, in its order.
    pub undo_stack: Vec<String>,
    pub undo: Option<UndoReport>,
}

/// Where a run stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Running,
    /// Its process ended without a word.
    Interrupted,
    Paused,
    /// It failed and left changes in place.
    Failed,
    Done,
    RolledBack,
    Abandoned,
    Damaged(String),
}

impl RunState {
    pub fn is_finished(&self) -> bool {
        matches!(self, Self::Done | Self::RolledBack | Self::Abandoned)
    }
}

impl fmt::Display for RunState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Paused => "paused",
            Self::Failed => "failed",
            Self::Done => "done",
            Self::RolledBack => "rolled back",
            Self::Abandoned => "abandoned",
            Self::Damaged(_) => "damaged",
        })
    }
}

/// Who started a run or took it up, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Origin {
    pub user: String,
    pub machine: String,
    pub folder: String,
}

impl Origin {
    pub(crate) fn here() -> Self {
        let named = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        Self {
            user: named.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw())),
            machine: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            folder: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }
}
