//! The language through its public API, one file for each feature.

mod editor;
mod expressions;
mod format;
mod limits;
mod messages;
mod planning;
mod support;
mod syntax;
