//! Many new files, folders and links as one change, and its undo.

use serde::{Deserialize, Serialize};

use super::PathOp;

#[derive(Clone, Debug)]
pub(crate) struct TreeOp {
    /// Names the host's notes.
    pub change: String,
    /// The folder that they go into. It exists.
    pub folder: String,
    /// Nothing is at any of them yet. Each folder comes before its content.
    pub paths: Vec<PathOp>,
    /// The folder on this machine, and a hash of all that it holds.
    pub source: (String, String),
}

/// Removes what a [`TreeOp`] made. Each path is undone as a change of its own would be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Uproot {
    pub change: String,
    pub folder: String,
    pub paths: Vec<String>,
    pub epoch: u64,
}

impl TreeOp {
    /// The name of one path's change. The host finds its note by the number.
    pub fn change_of(change: &str, index: usize) -> String {
        format!("{change}-{}", index + 1)
    }

    pub fn undo(&self, epoch: u64) -> Uproot {
        let paths = self.paths.iter().map(|op| op.before.path.clone()).collect();
        Uproot { change: self.change.clone(), folder: self.folder.clone(), paths, epoch }
    }
}

impl Uproot {
    /// Each path with the name of its change, in the order of the undo.
    pub fn changes(&self) -> impl Iterator<Item = (&str, String)> {
        let numbered = self.paths.iter().enumerate().rev();
        numbered.map(|(index, path)| (path.as_str(), TreeOp::change_of(&self.change, index)))
    }
}
