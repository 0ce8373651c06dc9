//! Evaluates checked expressions. Literals, variables and templates are handled here; the rest runs as Rhai.

mod access;
pub mod code;
pub mod context;
mod engine;
pub mod env;
mod error;
mod growth;
mod jinja;
mod meter;
mod natives;
mod operators;
pub mod probes;
pub mod program;
