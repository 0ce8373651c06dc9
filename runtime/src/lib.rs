//! Runs kflow recipes: checked before anything connects, previewed truthfully, and undone or resumed after a failure.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use kflow::{Inputs, Kflow, Verdict};
//!
//! let kflow = Kflow::default();
//! let recipe = kflow.load_text("hello.kf", "param name: string\nstep greet { report \"hello, {{ name }}\" }")?;
//! let outcome = kflow.run(recipe.plan(Inputs::new().set("name", "world"))?).await?;
//! assert_eq!(outcome.verdict, Verdict::Done);
//! assert_eq!(outcome.findings[0].text, "hello, world");
//! # Ok(())
//! # }
//! ```
//!
//! The library never prints, exits, reads standard input, handles signals or starts a runtime. It needs a tokio
//! runtime of either kind, with IO and time enabled.

pub mod action;
mod builder;
mod control;
mod error;
mod event;
mod exec;
mod failure;
mod host;
pub mod inputs;
mod journal;
mod op;
mod operator;
mod outcome;
pub mod render;
mod resume;
mod run;
mod secret;
pub mod simulation;
mod sync;
pub mod testing;
pub mod transport;

pub use async_trait::async_trait;
pub use builder::{Builder, Kflow};
pub use control::Control;
pub use error::Error;
pub use event::{ChangeReport, Event, Finding, Level, Status, StepReport, UndoPreview, UndoReport};
pub use exec::{Answer, Inquiry};
pub use failure::{Failure, FailureKind};
pub use journal::store::{RunListing, RunSummary, SavedRun, Store};
pub use kflow_lang as lang;
pub use kflow_lang::{Args, Diagnostics, Inputs, Plan, Recipe, Signature, Type, Value};
pub use operator::Operator;
pub use outcome::{
    Cost, Next, Origin, Outcome, Problem, Proof, Rehearsed, RunState, StepHistory, Verdict, WatchReport,
};
pub use resume::Resume;
pub use run::{RollbackMode, Run};
