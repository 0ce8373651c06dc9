//! The journal's records. This is a stored format: old journals must open in every later release.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::stored;
use crate::event::{Finding, StepReport, UndoReport};
use crate::failure::Failure;
use crate::outcome::{Origin, Outcome, RunState, WatchReport};
use crate::secret::{Fingerprint, Sealed};
use crate::transport::Identity;

/// The version of everything in a run's folder.
pub(crate) const FORMAT: u32 = 2;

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
    #[serde(default, with = "stored")]
    pub origin: Option<Origin>,
}

/// `node` is a node's id. `key` names one execution of one line within its step.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    #[serde(rename = "sitting")]
    Started(Box<Started>),
    /// The run is about to take hold of a host.
    Claimed {
        host: String,
        #[serde(with = "stored")]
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
        /// The entry that it goes under, if not on top.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        below: Option<u64>,
    },
    /// `command` is the key of a command, which need not have run yet.
    Linked {
        node: String,
        command: String,
        link: Link,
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
    #[serde(rename = "turned")]
    WentBack {
        extent: Extent,
        asked: bool,
    },
    /// A `temporary` step runs again, for the way back.
    Repeated {
        node: String,
    },
    /// The run goes on without this host, and undoes its steps but for those that are `kept` by a checkpoint.
    Dropped {
        host: String,
        kept: BTreeSet<String>,
    },
    /// A dropped host is tried again.
    Rejoined {
        host: String,
    },
    /// One entry of an undo stack is done. Entries are known by the number of the record that pushed them.
    Popped {
        node: String,
        entry: u64,
    },
    Unwound {
        node: String,
        how: Unwinding,
        #[serde(with = "stored")]
        report: Option<Box<UndoReport>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        time: Option<Period>,
    },
    /// The rollback has gone as far as it may, and the run could go forward again.
    Returned,
    Sampled(#[serde(with = "stored")] WatchReport),
    Concluded(#[serde(with = "stored")] Box<Outcome>),
    /// Kept small and last, so that listing runs reads only each journal's end.
    Closed {
        #[serde(with = "stored")]
        state: RunState,
        /// How many steps have changes in place. Format 1 does not say.
        #[serde(default)]
        changed: Option<usize>,
    },
}

/// A process took up the run, with the sources in `sources-REVISION.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Started {
    pub epoch: u64,
    pub revision: u64,
    /// The format of the records from here on. It may be newer than the header's.
    #[serde(default = "first_format")]
    pub format: u32,
    #[serde(default, with = "stored")]
    pub origin: Option<Origin>,
    /// By step.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub carried: BTreeMap<String, Carried>,
}

fn first_format() -> u32 {
    1
}

impl Started {
    pub fn record(epoch: u64, revision: u64, carried: BTreeMap<String, Carried>) -> Record {
        Record::Started(Box::new(Self { epoch, revision, format: FORMAT, origin: Some(Origin::here()), carried }))
    }
}

/// How a step's lines are found under the keys that an earlier recipe or format gave them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Carried {
    pub stems: BTreeMap<String, String>,
    /// The links that format 1 lacked, each with its command's key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<(String, Link)>,
}

/// What is said about undoing one command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Link {
    /// The key of the rollback block. `rollback none` has none.
    pub block: Option<String>,
    /// False if the block may be meant for another command.
    pub sure: bool,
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
    #[serde(rename = "owes")]
    pub marks_restart: bool,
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
    Failed(#[serde(with = "stored")] Box<Failure>),
    /// It is not running, and nobody knows how far it got.
    Lost,
}

/// One entry of a step's undo stack.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Undo {
    Change(Box<UndoChange>),
    /// A rollback block, with the variables that it reads. The entry's key says which; `index` only names it for people.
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
    /// A second lane, which other names of the same file share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// The change's diff was fit to be shown, so that of its undo is.
    #[serde(default)]
    pub shows_diff: bool,
}

/// A dead-man switch on the step's host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Switch {
    pub id: String,
    pub after_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Finished {
    #[serde(with = "stored")]
    pub report: StepReport,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, Sealed>,
    #[serde(default, with = "stored", skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

/// When something happened.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Period {
    /// Milliseconds since the Unix epoch.
    pub started_ms: i64,
    pub duration_ms: u64,
}

impl Period {
    pub fn since(start: jiff::Timestamp) -> Self {
        let started_ms = start.as_millisecond();
        let duration_ms = (jiff::Timestamp::now().as_millisecond() - started_ms).try_into().unwrap_or_default();
        Self { started_ms, duration_ms }
    }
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

impl Undo {
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Change(change) => change.summary.clone(),
            Self::Block { index, .. } => format!("rollback block {}", index + 1),
            Self::Irreversible { why } => format!("irreversible: {why}"),
        }
    }
}
