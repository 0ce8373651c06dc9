//! The files of a simulated host. A test holds what happens here to what the same actions do on a real one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::failure::{Failure, FailureKind};
use crate::op::entry::{Account, Entry, Kind, Status, folders_above, link_destination};
use crate::op::{Edit, PathOp};

const MOST_LINKS: usize = 40;
const FOLDERS: [&str; 12] = [
    "/boot",
    "/dev",
    "/etc/systemd/system",
    "/home",
    "/opt",
    "/root",
    "/run",
    "/tmp",
    "/usr/bin",
    "/usr/local/bin",
    "/var/lib",
    "/var/tmp",
];

#[derive(Clone)]
pub(crate) struct Disk {
    paths: BTreeMap<String, Status>,
    /// By the name of the change.
    notes: HashMap<String, Arc<Note>>,
    /// The folders that were made on the way to a path, and go with its undo if they are empty.
    made: BTreeSet<String>,
}

/// What the undo of a change needs.
struct Note {
    /// The path, and all below it if it was removed.
    before: Vec<(String, Status)>,
    after: Option<Status>,
    only_attributes: bool,
    made_below: Vec<String>,
}

pub(crate) fn root_account() -> Account {
    Account { id: "0".into(), name: "root".into() }
}

fn new_status(kind: Kind, mode: u32) -> Status {
    Status::new(kind, mode, root_account(), root_account())
}

fn parent(path: &str) -> &str {
    folders_above(path).next().unwrap_or("/")
}

/// Text that is the same for two things that are.
pub(crate) fn describe(status: &Status) -> String {
    let what = match (status.kind(), status.content.as_deref().map(String::from_utf8_lossy)) {
        (Kind::Link, _) => return format!("a link to {}", status.target),
        (Kind::File, Some(text)) if (1..=60).contains(&text.len()) => format!("{text:?}"),
        (Kind::File, _) => {
            format!("a file of {} bytes, {:.12}", status.size, status.sha256.as_deref().unwrap_or_default())
        }
        (kind, _) => kind.noun().into(),
    };
    format!("{what} ({:04o} {}:{})", status.mode(), status.user.name, status.group.name)
}

impl Disk {
    pub fn new(folders: &[&str]) -> Disk {
        let all = FOLDERS.iter().chain(folders).flat_map(|&folder| folders_above(folder).chain([folder, "/"]));
        let paths = all.map(|folder| (folder.to_owned(), new_status(Kind::Folder, 0o755))).collect();
        Disk { paths, notes: HashMap::new(), made: BTreeSet::new() }
    }

    pub fn paths(&self) -> &BTreeMap<String, Status> {
        &self.paths
    }

    /// What is at the path itself. The links among its folders are followed.
    pub fn sight(&self, path: &str) -> Result<Entry, Failure> {
        let mut pending: Vec<_> = path.split('/').rev().map(String::from).collect();
        let (mut at, mut links) = (String::new(), 0);
        while let Some(name) = pending.pop() {
            let next = match name.as_str() {
                "" | "." => continue,
                ".." => parent(&at).trim_end_matches('/').to_owned(),
                name => format!("{at}/{name}"),
            };
            match self.paths.get(&next).filter(|_| !pending.is_empty()).map(|status| (status.kind(), &status.target)) {
                Some((Kind::Link, _)) if links == MOST_LINKS => return Ok(Entry::blocked(path, &next)),
                Some((Kind::Link, target)) => {
                    let destination = link_destination(&next, target);
                    if self.leads_nowhere(&destination) {
                        return Ok(Entry::blocked(path, &next));
                    }
                    pending.extend(destination.split('/').rev().map(String::from));
                    (at, links) = (String::new(), links + 1);
                }
                Some((Kind::File | Kind::Special, _)) => return Ok(Entry::blocked(path, &next)),
                _ => at = next,
            }
        }
        let path = if at.is_empty() { "/" } else { &at };
        let nearest = folders_above(path).find(|folder| self.paths.contains_key(*folder)).unwrap_or("/");
        Ok(Entry::new(path, self.paths.get(path).cloned(), nearest))
    }

    /// Whether it is plain that nothing is at a link's destination. Nothing can be made below such a link.
    fn leads_nowhere(&self, destination: &str) -> bool {
        let is_link = |folder| self.paths.get(folder).is_some_and(|status| status.kind() == Kind::Link);
        !self.paths.contains_key(destination) && !destination.contains("/.") && !folders_above(destination).any(is_link)
    }

    /// What is at the end of the path's links.
    pub fn follow(&self, path: &str) -> Result<Entry, Failure> {
        let mut entry = self.sight(path)?;
        for _ in 0..MOST_LINKS {
            let Some(link) = entry.status.as_ref().filter(|status| status.kind() == Kind::Link) else {
                return Ok(entry);
            };
            entry = self.sight(&link_destination(&entry.path, &link.target))?;
        }
        Err(Failure::new(format!("the links at {path} form a circle")))
    }

    pub fn file(&self, path: &str) -> Result<Status, Failure> {
        match self.follow(path)?.status {
            Some(status) if status.kind() == Kind::File => Ok(status),
            Some(status) => Err(Failure::new(format!("can't read {path}: it is {}", status.kind().noun()))),
            None => Err(Failure::new(format!("can't read {path}: No such file or directory"))),
        }
    }

    pub fn read(&self, path: &str) -> Result<Vec<u8>, Failure> {
        Ok(self.file(path)?.content.as_deref().unwrap_or_default().to_vec())
    }

    /// Gives the folders that were missing.
    fn make_parents(&mut self, path: &str) -> Vec<String> {
        let missing: Vec<_> =
            folders_above(path).filter(|folder| !self.paths.contains_key(*folder)).map(String::from).collect();
        self.paths.extend(missing.iter().map(|folder| (folder.clone(), new_status(Kind::Folder, 0o755))));
        missing
    }

    /// Makes sure that something of this kind is at the path, for a test to fill in.
    pub fn put(&mut self, path: &str, kind: Kind) -> Result<&mut Status, Failure> {
        let entry = if kind == Kind::Link { self.sight(path)? } else { self.follow(path)? };
        if entry.access == crate::op::entry::Access::Blocked {
            return Err(Failure::new(format!("can't make {path}: {} is not a folder", entry.nearest_folder)));
        }
        if entry.kind() != Some(kind) {
            self.take(&entry.path);
        }
        self.make_parents(&entry.path);
        let mode = match kind {
            Kind::Folder => 0o755,
            Kind::Link => 0o777,
            Kind::File | Kind::Special => 0o644,
        };
        Ok(self.paths.entry(entry.path).or_insert_with(|| new_status(kind, mode)))
    }

    pub fn put_file(&mut self, path: &str, content: &[u8]) -> Result<&mut Status, Failure> {
        let status = self.put(path, Kind::File)?;
        status.set_content(content.into());
        Ok(status)
    }

    /// Removes a path and all below it.
    pub fn take(&mut self, path: &str) -> Vec<(String, Status)> {
        let below: Vec<_> = self.paths.extract_if(format!("{path}/")..format!("{path}0"), |_, _| true).collect();
        self.paths.remove_entry(path).into_iter().chain(below).collect()
    }

    fn is_empty(&self, folder: &str) -> bool {
        self.paths.range(format!("{folder}/")..format!("{folder}0")).next().is_none()
    }

    /// `after` is what the change puts at its path, with its content.
    pub fn change(&mut self, change: &PathOp, after: Option<Status>) -> Result<(), Failure> {
        let path = &change.before.path;
        if self.paths.get(path).map(describe) != change.before.status.as_ref().map(describe) {
            return Err(Failure::of(FailureKind::Stale, format!("{path} has changed since it was looked at")));
        }
        let (before, made_below) = match after.clone() {
            None => (
                self.take(path),
                self.made.extract_if(.., |made| format!("{made}/").starts_with(&format!("{path}/"))).collect(),
            ),
            Some(status) => {
                let made = self.make_parents(path);
                self.made.extend(made);
                (
                    self.paths.insert(path.clone(), status).map(|old| (path.clone(), old)).into_iter().collect(),
                    Vec::new(),
                )
            }
        };
        let note = Note { before, after, only_attributes: matches!(change.edit, Edit::Permit), made_below };
        self.notes.insert(change.change.clone(), Arc::new(note));
        Ok(())
    }

    /// A change that never began, or that has been undone, has no note and needs nothing.
    pub fn restore(&mut self, path: &str, change: &str) -> Result<(), Failure> {
        let Some(note) = self.notes.get(change).cloned() else { return Ok(()) };
        let (now, before) = (self.paths.get(path).cloned(), note.before.first().map(|(_, status)| status));
        let is_new_folder = before.is_none() && note.after.as_ref().is_some_and(|after| after.kind() == Kind::Folder);
        let seen = |status: Option<&Status>| match status {
            Some(status) if is_new_folder => Some(status.kind().noun().to_owned()),
            Some(status) if note.only_attributes => {
                Some(format!("{:x} {} {}", status.raw_mode, status.user.name, status.group.name))
            }
            status => status.map(describe),
        };
        let drift = |why: &str| Err(Failure::of(FailureKind::Drift, format!("{path} {why}")));
        match now {
            _ if seen(now.as_ref()) == seen(before) && note.after.is_some() => {}
            _ if seen(now.as_ref()) != seen(note.after.as_ref()) && !self.is_made_and_empty(path) => {
                return drift("is neither as it was nor as this run left it");
            }
            _ if is_new_folder && !self.is_empty(path) => return drift("is not empty, so it stays"),
            Some(now) if let Some(old) = before.filter(|_| note.only_attributes) => {
                self.paths.insert(
                    path.into(),
                    Status { raw_mode: old.raw_mode, user: old.user.clone(), group: old.group.clone(), ..now },
                );
            }
            _ => {
                self.paths.remove(path);
                if before.is_some() {
                    self.make_parents(path);
                }
                self.paths.extend(note.before.iter().cloned());
                self.made.extend(note.made_below.iter().cloned());
            }
        }
        self.notes.remove(change);
        for folder in folders_above(path) {
            if !self.is_made_and_empty(folder) {
                break;
            }
            self.paths.remove(folder);
            self.made.remove(folder);
        }
        Ok(())
    }

    fn is_made_and_empty(&self, folder: &str) -> bool {
        self.made.contains(folder) && self.is_empty(folder)
    }
}
