//! The world before anything connects: it knows nothing, and collects secrets.

use std::sync::{Mutex, PoisonError};

use crate::shell::Command;
use crate::value::Value;
use crate::world::{Fault, Probe, World};

#[derive(Default)]
pub(super) struct Unconnected {
    pub secrets: Mutex<indexmap::IndexSet<String>>,
}

impl Unconnected {
    fn unknown<T>() -> Result<T, Fault> {
        Err(Fault::Unknown("no host can be probed while the graph is being built".into()))
    }

    pub fn secrets(&self) -> Vec<String> {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}

impl World for Unconnected {
    fn probe(&self, _: Option<&str>, _: Probe) -> Result<Value, Fault> {
        Unconnected::unknown()
    }

    fn holds(&self, _: &Command) -> Result<bool, Fault> {
        Unconnected::unknown()
    }

    fn output(&self, _: &str, _: &str) -> Result<Value, Fault> {
        Unconnected::unknown()
    }

    fn secret(&self, text: &str) {
        if !text.is_empty() {
            self.secrets.lock().unwrap_or_else(PoisonError::into_inner).insert(text.into());
        }
    }
}
