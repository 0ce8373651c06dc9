//! Why a run was refused. Nothing has been touched when one of these is returned.

use std::io;
use std::path::{Path, PathBuf};

use kflow_lang::Diagnostics;

use crate::outcome::Next;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    Recipe(#[from] Diagnostics),
    /// An earlier run of this recipe must first go on, go back or be given up.
    #[error("run {run} of this recipe is not finished")]
    Unfinished { run: String, next: Vec<Next> },
    #[error("{}: {source}{}", path.display(), advice(source))]
    Io { path: PathBuf, source: io::Error },
    /// A saved run is damaged, or comes from a newer kflow. It is left as it is.
    #[error("{}: {why}", path.display())]
    Unreadable { path: PathBuf, why: String },
    #[error("{0}")]
    Refused(String),
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "; free some space on that disk of this machine, as `kflow runs --prune` does, or give another --state-dir"
        }
        _ => "",
    }
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    pub(crate) fn unreadable(path: &Path, why: impl ToString) -> Self {
        Self::Unreadable { path: path.to_owned(), why: why.to_string() }
    }
}
