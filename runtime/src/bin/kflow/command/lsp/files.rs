//! The editor's open files, which hide those on disk, and the way between paths and URIs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs, io};

use kflow::lang::{Language, Loader};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// The URI and text of each open file, by its path.
#[derive(Clone)]
pub struct OpenFiles(BTreeMap<String, (String, String)>, Arc<dyn Loader>);

/// A buffer that has no file yet goes by its URI.
pub fn path_of(uri: &str) -> String {
    uri.strip_prefix("file://").map_or(uri.into(), |path| percent_decode_str(path).decode_utf8_lossy().into_owned())
}

impl OpenFiles {
    /// What is not open is read through `disk`.
    pub fn new(disk: Arc<dyn Loader>) -> Self {
        Self(BTreeMap::new(), disk)
    }

    /// `None` closes the file.
    pub fn set(&mut self, uri: &str, text: Option<&str>) {
        match text {
            Some(text) => self.0.insert(path_of(uri), (uri.into(), text.into())),
            None => self.0.remove(&path_of(uri)),
        };
    }

    pub fn text(&self, uri: &str) -> Option<&str> {
        Some(&self.0.get(&path_of(uri))?.1)
    }

    pub fn uris(&self) -> impl Iterator<Item = String> {
        self.0.values().map(|(uri, _)| uri.clone())
    }

    /// A `std` module lives in the binary, so the editor is given a copy in the cache folder.
    pub fn uri_of(&self, language: &Language, path: &str) -> io::Result<String> {
        if let Some((uri, _)) = self.0.get(path) {
            return Ok(uri.clone());
        }
        let mut file = std::path::absolute(path)?;
        if let Some((name, text)) = language.modules().find(|(name, _)| path.strip_prefix("std/") == Some(name)) {
            let xdg = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
            let cache = xdg.or_else(|| Some(env::home_dir()?.join(".cache"))).ok_or(io::ErrorKind::NotFound)?;
            let folder = cache.join(concat!("kflow/std-", env!("CARGO_PKG_VERSION")));
            file = folder.join(format!("{name}.kf"));
            if fs::read_to_string(&file).ok().as_deref() != Some(text) {
                fs::create_dir_all(file.parent().unwrap_or(&folder))?;
                fs::write(&file, text)?;
            }
        }
        Ok(format!("file://{}", utf8_percent_encode(&file.to_string_lossy(), ESCAPED)))
    }
}

impl Loader for OpenFiles {
    fn read(&self, path: &str) -> io::Result<String> {
        match self.0.get(path) {
            Some((_, text)) => Ok(text.clone()),
            None => self.1.read(path),
        }
    }

    fn env(&self, name: &str) -> Option<String> {
        self.1.env(name)
    }
}
