//! The changes that a dry run has predicted, laid over what the host really shows.

use std::collections::{BTreeMap, HashMap};

use crate::op::entry::{Account, Entry, Kind, Status, folders_above, link_destination};
use crate::op::{Edit, Op, PathOp};

#[derive(Default)]
pub(super) struct Overlay {
    paths: BTreeMap<String, Foreseen>,
    /// Files with several names, by inode: a change shows under all of them.
    shared: HashMap<String, Status>,
    /// Pending commands, packages and services, in order.
    pub others: Vec<Op>,
}

struct Foreseen {
    status: Option<Status>,
    /// The folder is there now, so the host knows what it holds.
    is_old_folder: bool,
}

pub(super) enum Verdict {
    /// Nothing pending touches the path.
    AskHost,
    Found(Box<Entry>),
    /// A pending link among its folders makes it another path.
    Elsewhere(String),
    /// This pending file is where a folder would have to be.
    Blocked(String),
}

impl Overlay {
    pub fn judge(&self, path: &str) -> Verdict {
        let found =
            |status, nearest: &str| Verdict::Found(Box::new(self.with_shared(Entry::new(path, status, nearest))));
        if let Some(foreseen) = self.paths.get(path) {
            return found(foreseen.status.clone(), folders_above(path).next().unwrap_or("/"));
        }
        let mut above = folders_above(path).filter_map(|folder| Some((folder, self.paths.get(folder)?)));
        match above.find(|(_, foreseen)| !foreseen.is_old_folder).map(|(folder, foreseen)| (folder, &foreseen.status)) {
            None => Verdict::AskHost,
            Some((folder, None)) => found(None, folders_above(folder).next().unwrap_or("/")),
            Some((folder, Some(status))) => match status.kind() {
                Kind::Folder => found(None, folder),
                Kind::Link => Verdict::Elsewhere(link_destination(folder, &status.target) + &path[folder.len()..]),
                Kind::File | Kind::Special => Verdict::Blocked(folder.into()),
            },
        }
    }

    pub fn with_shared(&self, entry: Entry) -> Entry {
        match entry.shared_inode().and_then(|inode| self.shared.get(inode)) {
            Some(status) => Entry { status: Some(status.clone()), ..entry },
            None => entry,
        }
    }

    pub fn has_paths(&self) -> bool {
        !self.paths.is_empty()
    }

    pub fn paths(&self) -> Vec<(String, bool)> {
        self.paths.iter().map(|(path, foreseen)| (path.clone(), foreseen.status.is_some())).collect()
    }

    pub fn touches(&self, path: &str) -> bool {
        folders_above(path).chain([path]).any(|path| self.paths.contains_key(path))
    }

    pub fn add(&mut self, op: &PathOp, (user, group): (Account, Account)) {
        let (path, before) = (&op.before.path, &op.before);
        let was_old_folder = self.paths.get(path).map_or(before.kind() == Some(Kind::Folder), |old| old.is_old_folder);
        if op.after.is_none() {
            // `0` is the character after `/`.
            self.paths.extract_if(format!("{path}/")..format!("{path}0"), |_, _| true).for_each(drop);
        }
        if let (Some(inode), Some(after), Edit::Write { .. } | Edit::Permit) =
            (before.shared_inode(), &op.after, &op.edit)
        {
            self.shared.insert(inode.into(), after.clone());
        }
        for parent in folders_above(path).take_while(|folder| folder.len() > before.nearest_folder.len()) {
            let status = Some(Status::new(Kind::Folder, 0o755, user.clone(), group.clone()));
            if self.paths.get(parent).is_none_or(|foreseen| foreseen.status.is_none()) {
                self.paths.insert(parent.into(), Foreseen { status, is_old_folder: false });
            }
        }
        let is_old_folder = was_old_folder && op.after.is_some();
        self.paths.insert(path.clone(), Foreseen { status: op.after.clone(), is_old_folder });
    }
}
