//! Files and folders on this machine, as the `source:` of a change.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use super::replace::LARGEST_DIFF;
use crate::op::Content;
use crate::op::entry::{Account, Kind, Status};
use crate::sync::locked;

const MOST_ENTRIES: usize = 100_000;

/// A file's device, inode, size and time of last change.
type Version = (u64, u64, u64, i64, i64);

/// Remembers hashes, so that a file is read for its hash once however many hosts get it.
#[derive(Clone, Default)]
pub(super) struct Sources(Arc<Mutex<HashMap<Version, String>>>);

impl Sources {
    /// A small file is read whole, so that its change can have a diff.
    pub async fn file(&self, path: &str) -> io::Result<Content> {
        let found = tokio::fs::metadata(path).await?;
        if !found.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if found.len() <= LARGEST_DIFF {
            return Ok(Content::bytes(tokio::fs::read(path).await?));
        }
        let (this, path) = (self.clone(), path.to_owned());
        let hash = move || Ok(Content::Local { sha256: this.hash(path.as_ref(), &found)?, size: found.len(), path });
        tokio::task::spawn_blocking(hash).await?
    }

    /// All that a folder holds, by relative name, each folder before its content. Links are not followed.
    pub async fn folder(&self, path: &str) -> io::Result<Vec<(String, Status)>> {
        let (this, path, mut entries) = (self.clone(), path.to_owned(), Vec::new());
        tokio::task::spawn_blocking(move || this.list(path.as_ref(), "", &mut entries).map(|()| entries)).await?
    }

    fn list(&self, folder: &Path, prefix: &str, entries: &mut Vec<(String, Status)>) -> io::Result<()> {
        let mut children = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        children.sort_by_cached_key(fs::DirEntry::file_name);
        for child in children {
            let name = format!("{prefix}{}", one_line(child.file_name().as_ref())?);
            let named = |error: io::Error| io::Error::other(format!("{name}: {error}"));
            let status = self.describe(&child).map_err(named)?;
            let is_folder = status.kind() == Kind::Folder;
            entries.push((name.clone(), status));
            if entries.len() > MOST_ENTRIES {
                return Err(io::Error::other(format!("it holds more than {MOST_ENTRIES} files")));
            }
            if is_folder {
                self.list(&child.path(), &format!("{name}/"), entries)?;
            }
        }
        Ok(())
    }

    fn describe(&self, child: &fs::DirEntry) -> io::Result<Status> {
        let found = child.metadata()?;
        let mut status = Status::new(Kind::Special, found.mode(), Account::default(), Account::default());
        match status.kind() {
            Kind::File => (status.size, status.sha256) = (found.len(), Some(self.hash(&child.path(), &found)?)),
            Kind::Link => status.target = one_line(&fs::read_link(child.path())?)?.into(),
            Kind::Folder => {}
            Kind::Special => return Err(io::Error::other(format!("{} can't be copied", Kind::Special.noun()))),
        }
        Ok(status)
    }

    fn hash(&self, path: &Path, found: &Metadata) -> io::Result<String> {
        let version = (found.dev(), found.ino(), found.len(), found.ctime(), found.ctime_nsec());
        // The lock is kept while the file is read, so that other hosts wait for the hash.
        let mut sums = locked(&self.0);
        if let Some(sum) = sums.get(&version) {
            return Ok(sum.clone());
        }
        let (mut file, mut hasher) = (fs::File::open(path)?, Sha256::new());
        let mut buffer = vec![0; found.len().clamp(1, 256 << 10) as usize];
        while let length @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
        }
        Ok(sums.entry(version).or_insert(hex::encode(hasher.finalize())).clone())
    }
}

fn one_line(name: &Path) -> io::Result<&str> {
    let text = name.to_str().filter(|text| !text.contains('\n'));
    text.ok_or_else(|| io::Error::other(format!("the name {name:?} is not UTF-8, or holds a newline")))
}
