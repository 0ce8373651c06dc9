//! Source files and places in them.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

/// Gives the compiler its files and environment, so that this crate does no IO of its own.
pub trait Loader: Send + Sync {
    /// The text of a recipe, module or template.
    fn read(&self, path: &str) -> io::Result<String>;
    /// An environment variable, for `env(name)`.
    fn env(&self, name: &str) -> Option<String>;
}

/// Every file and environment value that a recipe has read. As a [`Loader`] it gives the same recipe again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub files: BTreeMap<String, String>,
    pub env: BTreeMap<String, Option<String>>,
}

impl Loader for Snapshot {
    fn read(&self, path: &str) -> io::Result<String> {
        self.files.get(path).cloned().ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "no such file"))
    }

    fn env(&self, name: &str) -> Option<String> {
        self.env.get(name).cloned().flatten()
    }
}

/// One of a recipe's files. The default is the recipe itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub(crate) u32);

/// A range of bytes in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub(crate) file: FileId,
    pub(crate) start: u32,
    pub(crate) end: u32,
}

/// A place in a recipe, as people count: lines and columns start at 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub source_line: String,
}
