//! A change of a systemd unit, and its undo.

use kflow_lang::shell::quote;
use serde::{Deserialize, Serialize};

use super::script::{Script, without_comments};

/// Some calls of systemctl on one unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ServiceOp {
    pub unit: String,
    pub phase: Phase,
    pub verbs: Vec<String>,
}

/// Each is a function of `sh/service.sh`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    Forward,
    Undo,
    Repeat,
}

impl ServiceOp {
    pub fn script(&self, stopped_marker: &str) -> Script {
        let function = match self.phase {
            Phase::Forward => "forward",
            Phase::Undo => "undo",
            Phase::Repeat => "repeat",
        };
        let verbs: Vec<_> = self.verbs.iter().map(|verb| quote(verb)).collect();
        let (unit, marker, functions) =
            (quote(&self.unit), quote(stopped_marker), without_comments(&[include_str!("sh/service.sh")]));
        Script::new(format!("unit={unit} stopped={marker}\n{functions}{function} {}", verbs.join(" ")))
    }

    pub fn describe(&self) -> String {
        let verbs: Vec<_> = self.verbs.iter().map(String::as_str).filter(|&verb| verb != "daemon-reload").collect();
        match verbs.split_last() {
            None => format!("have systemd reread {}", self.unit),
            Some((only, [])) => format!("{only} {}", self.unit),
            Some((last, others)) => format!("{} and {last} {}", others.join(", "), self.unit),
        }
    }
}
