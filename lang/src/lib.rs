//! The kflow language.

mod inputs;
mod language;
pub mod shell;
mod signature;
mod source;
mod suggest;
mod value;
mod world;

pub use inputs::{Input, Inputs, Inventory, InventoryHost};
pub use language::Language;
pub use rhai;
pub use shell::{Command, Hole, ShellError};
pub use signature::{Args, FunctionDoc, Param, Signature, Type};
pub use source::{FileId, Loader, Location, Snapshot, Span};
pub use suggest::did_you_mean;
pub use value::{CommandResult, Value};
pub use world::{EvalError, Fault, Probe, World};
