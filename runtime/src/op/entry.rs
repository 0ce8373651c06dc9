//! What is at a path on a host.

use std::sync::Arc;

use sha2::{Digest, Sha256};

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// Absolute, with the links among its folders followed.
    pub path: String,
    /// Nothing is there if this is `None`.
    pub status: Option<Status>,
    /// The nearest folder above it that exists.
    pub nearest_folder: String,
    pub access: Access,
    /// Its other spellings: each starts with the inode of a folder above it, the nearest first. Bind mounts give one
    /// place several paths, but never several of these.
    pub places: Vec<String>,
}

/// What the host's user could do at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Open,
    /// The file may be written, but not the folder that it is in.
    Overwritable,
    Closed,
    /// What `nearest_folder` names is no folder after all.
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Folder,
    Link,
    Special,
}

#[derive(Clone, Debug)]
pub(crate) struct Status {
    /// The kind and the permissions, as in `st_mode`.
    pub(crate) raw_mode: u32,
    pub user: Account,
    pub group: Account,
    pub size: u64,
    /// How many names the file has.
    pub names: u64,
    /// The device and inode, which hard links share. Empty for what a dry run only foresees.
    pub inode: String,
    /// Where a link points.
    pub target: String,
    pub content: Option<Arc<[u8]>>,
    pub sha256: Option<String>,
    /// In a dry run: the content is yet to be uploaded or downloaded, so the host can't be asked for it.
    pub is_awaited: bool,
}

/// A user or a group.
#[derive(Clone, Debug, Default)]
pub(crate) struct Account {
    pub id: String,
    pub name: String,
}

const KIND_BITS: [(Kind, u32); 3] = [(Kind::File, 0o100_000), (Kind::Folder, 0o040_000), (Kind::Link, 0o120_000)];

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Kind::File => "a file",
            Kind::Folder => "a folder",
            Kind::Link => "a link",
            Kind::Special => "a device, pipe or socket",
        }
    }
}

impl Entry {
    pub fn new(path: &str, status: Option<Status>, nearest_folder: &str) -> Entry {
        Entry {
            path: path.into(),
            status,
            nearest_folder: nearest_folder.into(),
            access: Access::Open,
            places: Vec::new(),
        }
    }

    /// Nothing can be at a path below a file, and a change that would put something there says so when it is planned.
    pub fn blocked(path: &str, obstacle: &str) -> Entry {
        Entry { access: Access::Blocked, ..Entry::new(path, None, obstacle) }
    }

    /// The inode of a file that has several names.
    pub fn shared_inode(&self) -> Option<&str> {
        let shared = self.status.as_ref().filter(|status| status.kind() == Kind::File && status.names > 1);
        shared.map(|status| status.inode.as_str())
    }

    /// A name that all paths to this file have in common.
    pub fn identity(&self) -> &str {
        self.shared_inode().or(self.places.first().map(String::as_str)).unwrap_or(&self.path)
    }

    pub fn is_kernel_setting(&self) -> bool {
        self.path.starts_with("/proc/") || self.path.starts_with("/sys/")
    }

    pub fn kind(&self) -> Option<Kind> {
        self.status.as_ref().map(Status::kind)
    }

    /// The start of the fingerprint that the host must find before it changes the path.
    pub fn expected(&self) -> String {
        let Some(status) = &self.status else { return "absent".into() };
        let detail = status.sha256.as_deref().unwrap_or(&status.target);
        format!("{:x} {} {} {detail}", status.raw_mode, status.user.id, status.group.id)
    }

    /// The same without the content, for a change that leaves the content alone.
    pub fn expected_attributes(&self) -> String {
        self.expected().split_inclusive(' ').take(3).collect()
    }
}

impl Status {
    pub fn new(kind: Kind, mode: u32, user: Account, group: Account) -> Status {
        let bits = KIND_BITS.iter().find(|(other, _)| *other == kind).map_or(0, |(_, bits)| *bits);
        Status {
            raw_mode: bits | mode,
            user,
            group,
            size: 0,
            names: 1,
            inode: String::new(),
            target: String::new(),
            content: None,
            sha256: None,
            is_awaited: false,
        }
    }

    /// Reads one line of the host's `stat`, which ends with the path.
    pub(crate) fn parse(line: &str) -> Option<(&str, Status)> {
        let [size, mode, uid, gid, user, group, names, inode, path] = line.splitn(9, ':').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let account =
            |id: &str, name: &str| Account { id: id.into(), name: if name == "UNKNOWN" { id } else { name }.into() };
        let raw_mode = u32::from_str_radix(mode, 16).ok()?;
        let status = Status::new(Kind::Special, raw_mode, account(uid, user), account(gid, group));
        Some((path, Status { size: size.parse().ok()?, names: names.parse().ok()?, inode: inode.into(), ..status }))
    }

    pub fn kind(&self) -> Kind {
        KIND_BITS.iter().find(|(_, bits)| self.raw_mode & 0o170_000 == *bits).map_or(Kind::Special, |(kind, _)| *kind)
    }

    pub fn mode(&self) -> u32 {
        self.raw_mode & 0o7777
    }

    pub fn set_mode(&mut self, mode: u32) {
        self.raw_mode = self.raw_mode & !0o7777 | mode;
    }

    pub fn set_content(&mut self, content: Arc<[u8]>) {
        self.size = content.len() as u64;
        self.sha256 = Some(sha256(&content));
        self.content = Some(content);
    }
}

impl Account {
    /// An account that is known only by what a recipe calls it.
    pub fn called(name: &str) -> Account {
        Account { id: name.into(), name: name.into() }
    }

    /// Finds `uid=0(root)` or `gid=0(root)` in what `id` prints.
    pub(crate) fn from_id_output(output: &str, label: &str) -> Account {
        let field = output.split_once(label).map_or("", |(_, rest)| rest);
        let (id, rest) = field.split_at(field.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(field.len()));
        let name = rest.strip_prefix('(').and_then(|rest| rest.split_once(')')).map_or(id, |(name, _)| name);
        Account { id: id.into(), name: name.into() }
    }

    pub fn is(&self, name_or_id: &str) -> bool {
        self.name == name_or_id || self.id == name_or_id
    }
}

/// The folders above a path, nearest first, without the root.
pub(crate) fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').filter(|(index, _)| *index > 0).map(|(index, _)| &path[..index])
}

/// Where a link at `path` leads. The host's `k_look_at` spells it the same way.
pub(crate) fn link_destination(path: &str, target: &str) -> String {
    let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let joined = if target.starts_with('/') { target.into() } else { format!("{folder}/{target}") };
    Some(joined.trim_end_matches('/')).filter(|path| !path.is_empty()).unwrap_or("/").into()
}
