//! The kflow language.

mod source;

pub use source::Location;
