//! Runs kflow recipes.

pub mod action;
mod event;
mod failure;
mod host;
pub mod inputs;
mod operator;
mod outcome;
pub mod transport;

pub use event::{ChangeReport, Event, Finding, Level, Status, StepReport, UndoReport};
pub use failure::{Failure, FailureKind};
pub use kflow_lang as lang;
pub use operator::Operator;
pub use outcome::{Cost, Next, Outcome, Problem, Proof, Rehearsed, StepHistory, Verdict, WatchReport};
