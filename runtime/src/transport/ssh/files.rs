//! Reading the user's SSH files, and noticing when a step has rewritten one.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

/// The file's text, or `None` if it doesn't exist.
pub(super) fn read_text(path: &Path) -> Result<Option<String>, String> {
    match fs::read(path) {
        Ok(bytes) if bytes.contains(&0) => Err(format!("{} is not plain text; save it as UTF-8", path.display())),
        Ok(bytes) => Ok(Some(
            String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"),
        )),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(format!("can't read {}: {error}", path.display())),
    }
}

/// Differs once the file has been written, replaced, made or removed.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Stamp(Option<(u64, u64, i64, i64)>);

impl Stamp {
    pub fn of(path: &Path) -> Self {
        Self(fs::metadata(path).ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
    }
}
