//! Previews the undos of paths on one machine. What an earlier undo would have put at a path still lies among the
//! backups, so the next undo is tried against that.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::failure::Failure;
use crate::host::interface::{Host, Note, Stand, StandIn};
use crate::op::entry::{Entry, Kind, folders_above};

/// Larger files get no diff.
const LARGEST_DIFF: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct Rewind {
    /// For a path, where the thing is now that would be there. `None` if nothing would be.
    locations: BTreeMap<String, Option<String>>,
    /// The same for a file that would be overwritten under all of its names, by inode.
    overwritten: HashMap<String, String>,
    /// The mode and owners that a file would have, by inode.
    attributes: HashMap<String, String>,
}

/// What one undo would do.
#[derive(Default)]
pub(crate) struct Rewound {
    /// The path is already as it was.
    pub is_needless: bool,
    /// A file's content now, and afterwards.
    pub contents: Option<[Arc<[u8]>; 2]>,
    /// Why the undo would fail, with the path that is to blame.
    pub obstacles: Vec<(String, String)>,
}

impl Rewind {
    pub async fn undo(&mut self, host: &dyn Host, path: &str, change: &str, epoch: u64) -> Result<Rewound, Failure> {
        let own = Self::look(host, self.locate(path)).await?;
        let now = self.with_former_content(host, own.clone()).await?;
        let attributes = inode(&now).and_then(|inode| self.attributes.get(&inode)).map_or("", String::as_str);
        let location = now.as_ref().map(|entry| entry.path.as_str());
        let stand_in = StandIn { path, location, attributes, backup: None };
        let mut note = host.note(change, epoch, &stand_in).await?;
        // The backup of a file with several names is one more name, so it too gets its content back from an earlier undo.
        if matches!(note.stand, Stand::Obstructed(_)) && note.how == "replace" {
            let kept = Self::look(host, Some(note.backup.clone())).await?;
            if let Some(former) = inode(&kept).and_then(|inode| self.overwritten.get(&inode)) {
                note = host.note(change, epoch, &StandIn { backup: Some(former), ..stand_in }).await?;
            }
        }
        let Note { stand, how, before, backup, leftovers } = note;

        let mut rewound = Rewound::default();
        match stand {
            Stand::Before => return Ok(Rewound { is_needless: true, ..rewound }),
            Stand::Obstructed(why) => rewound.obstacles.push((path.into(), why.trim().into())),
            Stand::After => {
                let staying = leftovers.into_iter().filter(|leftover| self.locate(leftover).is_some());
                let why = |leftover: &str| format!("{path} is not empty: it holds {leftover}");
                rewound.obstacles.extend(staying.map(|leftover| (leftover.clone(), why(&leftover))));
            }
        }
        // Even past an obstacle the undo is taken as done, so that it is reported once and not for each earlier change.
        let backup = Some(backup).filter(|_| before != "absent");
        match (how.as_str(), inode(&own).zip(backup.clone())) {
            ("", _) => return Ok(rewound),
            ("attributes" | "setting", _) => {
                self.attributes.extend(inode(&now).map(|inode| (inode, before)));
                return Ok(rewound);
            }
            ("overwrite", Some((inode, backup))) => drop(self.overwritten.insert(inode, backup)),
            _ => {
                // `0` is the character after `/`.
                self.locations.extract_if(format!("{path}/")..format!("{path}0"), |_, _| true).for_each(drop);
                self.locations.insert(path.into(), backup.clone());
            }
        }
        let restored = self.with_former_content(host, Self::look(host, backup).await?).await?;
        rewound.contents = Self::content(host, now).await.zip(Self::content(host, restored).await).map(Into::into);
        Ok(rewound)
    }

    /// The entry, or the backup that an earlier undo would have written over it.
    async fn with_former_content(&self, host: &dyn Host, entry: Option<Entry>) -> Result<Option<Entry>, Failure> {
        match inode(&entry).and_then(|inode| self.overwritten.get(&inode)) {
            Some(backup) => Self::look(host, Some(backup.clone())).await,
            None => Ok(entry),
        }
    }

    fn locate(&self, path: &str) -> Option<String> {
        let mut moved = [path].into_iter().chain(folders_above(path));
        match moved.find_map(|above| Some((above, self.locations.get(above)?))) {
            Some((above, location)) => Some(location.clone()? + &path[above.len()..]),
            None => Some(path.into()),
        }
    }

    async fn look(host: &dyn Host, location: Option<String>) -> Result<Option<Entry>, Failure> {
        let Some(location) = location else { return Ok(None) };
        host.look(&location).await.map(Some)
    }

    /// Empty where there is nothing, and `None` for what has no diff.
    async fn content(host: &dyn Host, entry: Option<Entry>) -> Option<Arc<[u8]>> {
        let Some(mut entry) = entry.filter(|entry| entry.status.is_some()) else { return Some(Arc::default()) };
        entry.status.as_ref().filter(|status| status.kind() == Kind::File && status.size <= LARGEST_DIFF)?;
        host.content(&mut entry).await.ok()
    }
}

fn inode(entry: &Option<Entry>) -> Option<String> {
    Some(entry.as_ref()?.status.as_ref()?.inode.clone())
}
