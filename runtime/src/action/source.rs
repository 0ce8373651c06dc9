//! Files and folders on this machine, as the `source:` of a change.

use std::collections::{BTreeSet, HashMap};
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
pub(super) struct Sources {
    sums: Arc<Mutex<HashMap<Version, String>>>,
    /// Held while a small file or a folder is open, so that any number of steps take one descriptor.
    reading: Arc<Mutex<()>>,
}

impl Sources {
    /// A small file is read whole, so that its change can have a diff.
    pub async fn file(&self, path: &str) -> io::Result<Content> {
        let (this, path) = (self.clone(), path.to_owned());
        tokio::task::spawn_blocking(move || this.content(path)).await?
    }

    fn content(&self, path: String) -> io::Result<Content> {
        let found = fs::metadata(&path)?;
        if !found.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if found.len() <= LARGEST_DIFF {
            return self.in_turn(|| fs::read(path)).map(Content::bytes);
        }
        Ok(Content::Local { sha256: self.hash(path.as_ref(), &found)?, size: found.len(), path })
    }

    fn in_turn<T>(&self, read: impl FnOnce() -> T) -> T {
        let _turn = locked(&self.reading);
        read()
    }

    /// All that a folder holds, by relative name, each folder before its content. Links are not followed.
    pub async fn folder(&self, path: &str) -> io::Result<Vec<(String, Status)>> {
        let (this, path, mut entries) = (self.clone(), path.to_owned(), Vec::new());
        tokio::task::spawn_blocking(move || this.list(path.as_ref(), "", &mut entries).map(|()| entries)).await?
    }

    fn list(&self, folder: &Path, prefix: &str, entries: &mut Vec<(String, Status)>) -> io::Result<()> {
        // An entry would keep its folder open.
        let names = || fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<BTreeSet<_>>>();
        for own_name in self.in_turn(names)? {
            let (name, child) = (format!("{prefix}{}", one_line(own_name.as_ref())?), folder.join(&own_name));
            let named = |error: io::Error| io::Error::other(format!("{name}: {error}"));
            let status = self.describe(&child).map_err(named)?;
            let is_folder = status.kind() == Kind::Folder;
            entries.push((name.clone(), status));
            if entries.len() > MOST_ENTRIES {
                return Err(io::Error::other(format!("it holds more than {MOST_ENTRIES} files")));
            }
            if is_folder {
                self.list(&child, &format!("{name}/"), entries)?;
            }
        }
        Ok(())
    }

    fn describe(&self, child: &Path) -> io::Result<Status> {
        let found = child.symlink_metadata()?;
        let mut status = Status::new(Kind::Special, found.mode(), Account::default(), Account::default());
        match status.kind() {
            Kind::File => (status.size, status.sha256) = (found.len(), Some(self.hash(child, &found)?)),
            Kind::Link => status.target = one_line(&fs::read_link(child)?)?.into(),
            Kind::Folder => {}
            Kind::Special => return Err(io::Error::other(format!("{} can't be copied", Kind::Special.noun()))),
        }
        Ok(status)
    }

    fn hash(&self, path: &Path, found: &Metadata) -> io::Result<String> {
        let version = (found.dev(), found.ino(), found.len(), found.ctime(), found.ctime_nsec());
        // The lock is kept while the file is read, so that other hosts wait for the hash.
        let mut sums = locked(&self.sums);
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
