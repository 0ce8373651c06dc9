//! The language through its public API, one file for each feature.

mod editor;
mod expressions;
mod format;
mod limits;
mod messages;
mod modules;
mod planning;
mod records;
mod support;
mod syntax;
