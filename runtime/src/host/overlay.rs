//! The changes that a dry run has predicted, laid over what the host really shows.

use std::collections::HashMap;

use super::entry::{Access, Account, Entry, Kind, Status, folders_above, link_destination};
use super::session::Session;
use crate::action::op::{Op, PathOp, Work};
use crate::sync::locked;

#[derive(Default)]
pub(super) struct Overlay {
    paths: HashMap<String, Foreseen>,
    /// Pending commands, packages and services, in order.
    others: Vec<Op>,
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
        let found = |status, nearest: &str| {
            Verdict::Found(Box::new(Entry {
                path: path.into(),
                status,
                nearest_folder: nearest.into(),
                access: Access::Open,
            }))
        };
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

    fn add(&mut self, op: &PathOp, (user, group): (Account, Account)) {
        let (path, before) = (&op.before.path, &op.before);
        let was_old_folder = self.paths.get(path).map_or(before.kind() == Some(Kind::Folder), |old| old.is_old_folder);
        if op.after.is_none() {
            self.paths.retain(|other, _| folders_above(other).all(|folder| folder != path));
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

impl Session {
    /// For a dry run: makes later plans on this host see the operation's effect.
    pub fn pretend(&self, op: &Op) {
        let mut known = locked(&self.known);
        match &op.0 {
            Work::Path(change) => {
                let accounts = known.greeting.as_ref().map(|greeting| (greeting.user.clone(), greeting.group.clone()));
                known.overlay.add(change, accounts.unwrap_or_default());
            }
            Work::Fetch { write, .. } => self.here().pretend(&Op(Work::Path(write.clone()))),
            _ => known.overlay.others.push(op.clone()),
        }
    }

    /// The pending operations that are not about one path.
    pub(crate) fn pretended(&self) -> Vec<Op> {
        locked(&self.known).overlay.others.clone()
    }

    /// The paths that pending operations would write or remove, and whether each would exist.
    pub(crate) fn pretended_paths(&self) -> Vec<(String, bool)> {
        let known = locked(&self.known);
        known.overlay.paths.iter().map(|(path, foreseen)| (path.clone(), foreseen.status.is_some())).collect()
    }
}
