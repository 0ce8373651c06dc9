//! The journal's records. This is a stored format: old journals must open in every later release.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::event::{Finding, StepReport, UndoReport};
use crate::failure::Failure;
use crate::outcome::{Outcome, WatchReport};
use crate::secret::{Fingerprint, Sealed};
use crate::transport::Identity;

/// The version of everything in a run's folder.
pub(crate) const FORMAT: u32 = 1;

/// The journal's first line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub format: u32,
    pub id: String,
    pub recipe: String,
    pub path: String,
    pub started: jiff::Timestamp,
    /// The addresses that the run's steps go to, as far as planning knew them.
    pub reach: BTreeSet<String>,
    /// The secrets that resume asks for again: `param:NAME` and `env:NAME`.
    pub secrets: BTreeMap<String, Fingerprint>,
    pub notes: BTreeMap<String, serde_json::Value>,
}

/// `node` is a node's id. `key` names one execution of one line within its step.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    /// A process took up the run, with the sources in `sources-REVISION.json`.
    Sitting {
        epoch: u64,
        revision: u64,
    },
    /// The run is about to take hold of a host.
    Claimed {
        host: String,
        identity: Identity,
    },
    /// A local file was used as a `source:`.
    Sourced {
        path: String,
        sha256: String,
    },
    /// `rolling by:` settled the order of a stage's hosts.
    Ordered {
        stage: String,
        hosts: Vec<String>,
    },
    /// What a guard, `let` or branch gave, for resume to replay.
    Saved {
        node: String,
        key: String,
        value: Sealed,
    },
    Intent(Box<Intent>),
    Ended {
        node: String,
        key: String,
        end: End,
    },
    Pushed {
        node: String,
        key: String,
        undo: Undo,
    },
    Armed {
        node: String,
        switch: Switch,
    },
    Disarmed {
        node: String,
        reverted: bool,
    },
    Finished(Box<Finished>),
    /// A stage's or batch's start or end was passed.
    Passed {
        node: String,
    },
    /// From here the run goes backward: because someone `asked`, or else because it failed.
    Turned {
        extent: Extent,
        asked: bool,
    },
    /// One entry of an undo stack is done. Entries are known by the number of the record that pushed them.
    Popped {
        node: String,
        entry: u64,
    },
    Unwound {
        node: String,
        how: Unwinding,
        report: Option<Box<UndoReport>>,
    },
    /// The rollback has gone as far as it may, and the run could go forward again.
    Returned,
    Sampled(WatchReport),
    Concluded(Box<Outcome>),
    /// Kept small and last, so that listing runs reads only each journal's end.
    Closed {
        state: RunState,
    },
}

/// A change that is about to be attempted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub node: String,
    pub key: String,
    pub attempt: Attempt,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undo: Option<Undo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub id: String,
    pub host: String,
    pub summary: String,
    pub nature: Nature,
    pub ok_codes: Vec<i32>,
    /// No other change of the same line follows.
    pub last: bool,
    /// It is part of an undo.
    pub backward: bool,
    /// It set a pending-restart marker on the host.
    pub owes: bool,
    /// Its result goes to the vault.
    pub hidden: bool,
    /// Its result is bound by a `let`.
    pub bound: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Nature {
    /// It looks first, so it can always be planned again.
    Converges,
    /// An arbitrary command.
    Command,
    /// A command that the recipe declares safe to repeat.
    Repeatable,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum End {
    /// With the command's result, if a `let` binds it and it is known.
    Applied(Option<Sealed>),
    NeverRan,
    /// It may have done part of its work, and may be tried again.
    Failed(Box<Failure>),
    /// It is not running, and nobody knows how far it got.
    Lost,
}

/// One entry of a step's undo stack.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Undo {
    Change(Box<UndoChange>),
    /// The step's rollback block of that number, with the variables that it could see.
    Block {
        index: usize,
        host: String,
        locals: BTreeMap<String, Sealed>,
    },
    Irreversible {
        why: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UndoChange {
    pub host: String,
    pub summary: String,
    pub op: Option<Sealed>,
    /// The restart or reload to repeat once the stack has unwound.
    pub afterwards: Option<Sealed>,
    pub leftover: Option<String>,
    /// What the change shares with others, whose undos must keep their order.
    pub lane: Option<String>,
}

/// A dead-man switch on the step's host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Switch {
    pub id: String,
    pub after_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Finished {
    pub report: StepReport,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, Sealed>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

/// How far a rollback goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Extent {
    Checkpoint,
    All,
    /// To the start of this stage.
    Stage(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unwinding {
    /// The node is as if it had never run.
    Whole,
    /// A `temporary` step came to its planned end, and stays finished.
    Expired,
    /// A command without an undo, or what came before `irreversible`, stays.
    Partial,
    /// An undo failed or was barred. The stack waits for another try.
    Stuck,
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
