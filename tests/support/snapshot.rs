//! Everything about a tree that a rollback must put back.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The kind, mode, owner and content or link target of each path. Times are left out.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot(BTreeMap<PathBuf, String>);

impl Snapshot {
    /// Paths are relative to `root`, so two trees can be compared. A missing root gives an empty snapshot.
    pub fn of(root: &Path) -> Self {
        let mut entries = BTreeMap::new();
        let mut pending: Vec<PathBuf> = root.symlink_metadata().map(|_| root.to_owned()).into_iter().collect();
        while let Some(path) = pending.pop() {
            let metadata = path.symlink_metadata().unwrap();
            let what = if metadata.is_symlink() {
                format!("link to {}", fs::read_link(&path).unwrap().display())
            } else if metadata.is_dir() {
                pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
                "folder".to_owned()
            } else if metadata.is_file() {
                format!("file, {} names: {}", metadata.nlink(), fs::read(&path).unwrap().escape_ascii())
            } else {
                "special".to_owned()
            };
            let entry = format!("{:04o} {}:{} {what}", metadata.mode() & 0o7777, metadata.uid(), metadata.gid());
            entries.insert(path.strip_prefix(root).unwrap().to_owned(), entry);
        }
        Self(entries)
    }

    /// Like `assert_eq!`, but shows only the paths that differ.
    #[track_caller]
    pub fn assert_same(&self, expected: &Snapshot, context: &str) {
        let added = self.0.keys().filter(|path| !expected.0.contains_key(*path));
        let differences: Vec<String> = (expected.0.keys().chain(added))
            .filter(|path| self.0.get(*path) != expected.0.get(*path))
            .map(|path| format!("{path:?}\n  expected {:?}\n  found    {:?}", expected.0.get(path), self.0.get(path)))
            .collect();
        assert!(differences.is_empty(), "{context}: the trees differ\n{}", differences.join("\n"));
    }
}
