//! The kflow language. It does no IO: files come through a [`Loader`], and hosts are reached through a [`World`].
//!
//! [`compile`] parses and checks a recipe against a [`Language`]. [`Recipe::plan`] expands it into a [`Plan`], a graph of
//! steps on hosts, and the plan evaluates each step's expressions when the runtime reaches them.

mod body;
mod check;
mod compile;
mod conform;
mod declarations;
mod diagnostic;
pub mod editor;
mod eval;
mod files;
mod inputs;
mod item;
pub mod jinja;
mod language;
pub mod limits;
pub mod lower;
mod plan;
mod recipe;
mod shape;
pub mod shell;
mod signature;
pub mod size;
mod source;
mod suggest;
mod syntax;
mod template;
pub mod testing;
mod value;
mod vocabulary;
mod world;

pub use body::{ActionCall, Body, Check, Frame, Kind, Locals, Retry, Statement, Tested, Uses, WatchCheck, every_line};
pub use compile::compile;
pub use conform::{Key, Misfit};
pub use diagnostic::{Diagnostic, Diagnostics, Severity};
pub use eval::code::Expr;
pub use eval::env::Env;
pub use eval::probes::keep_secret;
pub use inputs::{Input, Inputs, Inventory, InventoryHost, REDACTED};
pub use item::{GroupDoc, Member, MemberKind};
pub use language::Language;
pub use plan::fleet::Host;
pub use plan::{Comparison, Node, Plan, Section, Step, Via, Watch, Work};
pub use recipe::Recipe;
pub use rhai;
pub use shape::{Field, Record, Shape};
pub use shell::{Command, Hole, ShellError};
pub use signature::{Args, FunctionDoc, Param, Signature, Type};
pub use source::{FileId, Loader, Location, SEARCH_PATH, Snapshot, Span, WORKING_FOLDER};
pub use suggest::did_you_mean;
pub use syntax::format;
pub use value::{CommandResult, Value};
pub use vocabulary::statements;
pub use world::{EvalError, Fault, Probe, World};
