//! The language through its public API, one file for each feature.

mod expressions;
mod support;
