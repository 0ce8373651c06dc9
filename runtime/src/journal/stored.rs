//! How the API's types are laid out in a journal. Each has a twin here, so that a change to the API stops the build
//! and never changes the format.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{event, failure, outcome, transport};

pub(super) trait Stored: Sized {
    type Twin: Serialize + DeserializeOwned;
    fn store(&self) -> Self::Twin;
    fn load(twin: Self::Twin) -> Self;
}

/// For `#[serde(with = "stored")]`.
pub(super) fn serialize<T: Stored, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
    value.store().serialize(serializer)
}

pub(super) fn deserialize<'de, T: Stored, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::Twin::deserialize(deserializer).map(T::load)
}

macro_rules! as_they_are {
    ($($plain:ty),*) => {$(
        impl Stored for $plain {
            type Twin = Self;
            fn store(&self) -> Self { self.clone() }
            fn load(twin: Self) -> Self { twin }
        }
    )*};
}

/// A field after `..` is not stored, and loads as its default.
macro_rules! twin_struct {
    ($twin:ident = $api:path { $($(#[$how:meta])* $field:ident: $kind:ty,)* $(..$unstored:ident)? }) => {
        #[derive(Serialize, Deserialize)]
        pub(super) struct $twin { $($(#[$how])* $field: $kind,)* }

        impl Stored for $api {
            type Twin = $twin;
            fn store(&self) -> $twin { $twin { $($field: self.$field.store(),)* } }
            fn load(twin: $twin) -> Self {
                Self { $($field: Stored::load(twin.$field),)* $($unstored: Default::default())? }
            }
        }
    };
}

macro_rules! twin_enum {
    ($(#[$how:meta])* $twin:ident = $api:path { $($variant:ident $(($text:ident))?),* }) => {
        #[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
        #[serde(rename_all = "snake_case")]
        $(#[$how])*
        pub(super) enum $twin { $($variant $((twin_enum!(@text $text)))?,)* }

        impl Stored for $api {
            type Twin = $twin;
            fn store(&self) -> $twin {
                match self { $(Self::$variant $(($text))? => $twin::$variant $(($text.clone()))?,)* }
            }
            fn load(twin: $twin) -> Self {
                match twin { $($twin::$variant $(($text))? => Self::$variant $(($text))?,)* }
            }
        }
    };
    (@text $text:ident) => { String };
}

as_they_are!(bool, u8, u16, i32, i64, u64, usize, String, IndexMap<String, String>);

impl<T: Stored> Stored for Option<T> {
    type Twin = Option<T::Twin>;

    fn store(&self) -> Self::Twin {
        self.as_ref().map(T::store)
    }

    fn load(twin: Self::Twin) -> Self {
        twin.map(T::load)
    }
}

impl<T: Stored> Stored for Vec<T> {
    type Twin = Vec<T::Twin>;

    fn store(&self) -> Self::Twin {
        self.iter().map(T::store).collect()
    }

    fn load(twin: Self::Twin) -> Self {
        twin.into_iter().map(T::load).collect()
    }
}

impl<T: Stored> Stored for Box<T> {
    type Twin = T::Twin;

    fn store(&self) -> Self::Twin {
        T::store(self)
    }

    fn load(twin: Self::Twin) -> Self {
        Box::new(T::load(twin))
    }
}

impl Stored for BTreeMap<event::Status, usize> {
    type Twin = BTreeMap<Status, usize>;

    fn store(&self) -> Self::Twin {
        self.iter().map(|(status, &count)| (status.store(), count)).collect()
    }

    fn load(twin: Self::Twin) -> Self {
        twin.into_iter().map(|(status, count)| (Stored::load(status), count)).collect()
    }
}

twin_enum! { Status = event::Status { Ok, Changed, Skipped, Failed, WouldChange, Unknown } }
twin_enum! { Level = event::Level { Info, Warn, Fail } }
twin_enum! { Verdict = outcome::Verdict { Done, Failed, Incomplete, Paused } }
twin_enum! { #[serde(tag = "result", content = "why")] Proof = outcome::Proof { Proved, Disproved(why), Unproved(why) } }
twin_enum! { RunState = outcome::RunState {
    Running, Interrupted, Paused, Failed, Done, RolledBack, Abandoned, Damaged(why)
} }
twin_enum! { FailureKind = failure::FailureKind {
    Other, Exit, Timeout, NotStarted, OutcomeUnknown, Stale, Drift, Held, Reverted, Unknown, Paused
} }

twin_struct! { Identity = transport::Identity { address: String, port: u16, user: String, host_key: String, } }
twin_struct! { Location = kflow_lang::Location { file: String, line: usize, column: usize, source_line: String, } }
twin_struct! { Failure = failure::Failure {
    kind: FailureKind,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")] location: Option<Location>,
    #[serde(default, skip_serializing_if = "Option::is_none")] code: Option<i32>,
    #[serde(default, skip_serializing_if = "String::is_empty")] output: String,
    #[serde(default, skip_serializing_if = "Option::is_none")] hint: Option<String>,
} }
twin_struct! { ChangeReport = event::ChangeReport {
    summary: String,
    #[serde(default, skip_serializing_if = "Option::is_none")] diff: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")] output: Option<String>,
} }
twin_struct! { StepReport = event::StepReport {
    id: String,
    host: String,
    status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")] reason: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")] changes: Vec<ChangeReport>,
    #[serde(default, skip_serializing_if = "Option::is_none")] failure: Option<Failure>,
    started_ms: i64,
    duration_ms: u64,
    ..probes
} }
twin_struct! { UndoReport = event::UndoReport {
    id: String,
    host: String,
    temporary: bool,
    undone: Vec<String>,
    left: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")] notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")] failure: Option<Failure>,
} }
twin_struct! { Finding = event::Finding {
    id: String,
    host: String,
    level: Level,
    text: String,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")] fields: IndexMap<String, String>,
} }
twin_struct! { WatchReport = outcome::WatchReport {
    id: String, host: String, samples: u64, failures: u64, longest_gap_ms: u64,
} }
twin_struct! { Problem = outcome::Problem { id: String, #[serde(flatten)] failure: Failure, } }
twin_struct! { Rehearsed = outcome::Rehearsed { id: String, rollback: Proof, idempotent: Proof, } }
twin_struct! { Next = outcome::Next { purpose: String, arguments: Vec<String>, } }
twin_struct! { Cost = outcome::Cost { connections: u64, round_trips: u64, journal_syncs: u64, } }
twin_struct! { Origin = outcome::Origin { user: String, machine: String, folder: String, } }
twin_struct! { Outcome = outcome::Outcome {
    run: String,
    verdict: Verdict,
    exit_code: u8,
    counts: BTreeMap<Status, usize>,
    not_run: usize,
    problems: Vec<Problem>,
    undos: Vec<UndoReport>,
    kept: usize,
    in_effect: Vec<String>,
    findings: Vec<Finding>,
    watches: Vec<WatchReport>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")] rehearsal: Vec<Rehearsed>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")] dropped: Vec<String>,
    next: Vec<Next>,
    cost: Cost,
    duration_ms: u64,
    ..preview
} }
