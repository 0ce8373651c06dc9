//! Tests that use kflow as its users do, one file per feature.

mod support;
mod inventory;
mod quoting;
