//! Operations: changes as data, which the runtime can preview, journal, apply, or hand to a host to run later.

pub(crate) mod entry;
pub(crate) mod package;
mod script;
pub(crate) mod service;
pub(crate) mod tree;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use entry::{Entry, Kind, Status, sha256};
use package::PackageOp;
pub use script::Script;
pub(crate) use script::without_comments;
use service::ServiceOp;
use tree::{TreeOp, Uproot};

pub(crate) fn random_name() -> String {
    let mut bytes = [0; 12];
    getrandom::fill(&mut bytes).expect("the system has a source of random numbers");
    hex::encode(bytes)
}

/// Something to do on a host. Undo operations are stored in the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Op(pub(crate) Work);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Script(Script),
    /// Undoes a `Path` from the note and backup that the host keeps, so the journal holds no content and no hash.
    Restore {
        path: String,
        change: String,
        epoch: u64,
        /// The change made the path, so its undo removes it.
        #[serde(default)]
        made: bool,
    },
    Uproot(Uproot),
    Packages(PackageOp),
    Service(ServiceOp),
    Reboot,
    /// An operation on the machine where kflow runs.
    Here(Box<Op>),
    #[serde(skip)]
    Path(Box<PathOp>),
    #[serde(skip)]
    Tree(Box<TreeOp>),
    #[serde(skip)]
    Fetch {
        from: String,
        write: Box<PathOp>,
    },
}

/// The change of one path.
#[derive(Clone, Debug)]
pub(crate) struct PathOp {
    /// Names the host's note and backup.
    pub change: String,
    pub before: Entry,
    /// What will be there, as far as can be told ahead.
    pub after: Option<Status>,
    pub edit: Edit,
    /// The mode to set, if it must change.
    pub mode: Option<u32>,
    /// The argument for `chown`; empty if nothing must change.
    pub owner: String,
    /// The path and SHA-256 of the local file that the content comes from.
    pub source: Option<(String, String)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Edit {
    Write {
        content: Content,
        validator: Option<String>,
    },
    Link {
        target: String,
    },
    MakeFolder,
    /// Only the mode or the owner changes.
    Permit,
    Remove,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Bytes {
        bytes: Arc<[u8]>,
        sha256: String,
    },
    /// A file on the machine where kflow runs.
    Local {
        path: String,
        size: u64,
        sha256: String,
    },
    /// A script that fills the file `$1`.
    Download {
        script: String,
        sha256: Option<String>,
    },
}

impl Content {
    pub fn bytes(bytes: impl Into<Arc<[u8]>>) -> Content {
        let bytes = bytes.into();
        Content::Bytes { sha256: sha256(&bytes), bytes }
    }

    pub fn sha256(&self) -> Option<&str> {
        match self {
            Content::Bytes { sha256, .. } | Content::Local { sha256, .. } => Some(sha256),
            Content::Download { sha256, .. } => sha256.as_deref(),
        }
    }

    pub fn size(&self) -> Option<u64> {
        match self {
            Content::Bytes { bytes, .. } => Some(bytes.len() as u64),
            Content::Local { size, .. } => Some(*size),
            Content::Download { .. } => None,
        }
    }
}

impl PathOp {
    /// The bytes and their SHA-256, if it writes an ordinary file from memory and runs no command.
    pub fn plain_content(&self) -> Option<(&[u8], &str)> {
        let Edit::Write { content: Content::Bytes { bytes, sha256 }, validator: None } = &self.edit else {
            return None;
        };
        (!self.before.is_kernel_setting()).then_some((bytes, sha256))
    }

    /// Whether all other paths, but for missing parents, stay as they were seen.
    pub fn touches_one_name(&self) -> bool {
        let has_other_names = self.before.shared_inode().is_some();
        // A folder's mode decides what can be seen below it.
        let is_old_folder = self.before.kind() == Some(Kind::Folder);
        !has_other_names && !is_old_folder && !matches!(self.edit, Edit::Link { .. } | Edit::Remove)
    }
}

impl Work {
    /// Whether it only changes paths, which kflow's own program does without a command.
    pub fn is_about_paths(&self) -> bool {
        matches!(self, Work::Path(_) | Work::Restore { .. } | Work::Tree(_) | Work::Uproot(_))
    }
}

impl Op {
    pub fn script(script: Script) -> Op {
        Op(Work::Script(script))
    }

    /// Whether this is an arbitrary command, which must never be repeated blindly.
    pub fn is_command(&self) -> bool {
        matches!(self.0, Work::Script(_))
    }

    /// The exit codes that count as success.
    pub fn ok_codes(&self) -> &[i32] {
        match &self.0 {
            Work::Script(script) if !script.ok_codes.is_empty() => &script.ok_codes,
            _ => &[0],
        }
    }

    /// The path and SHA-256 of the local file that the operation uploads.
    pub fn source(&self) -> Option<(&str, &str)> {
        let source = match &self.0 {
            Work::Path(change) => change.source.as_ref(),
            Work::Tree(tree) => Some(&tree.source),
            _ => None,
        };
        source.map(|(path, sum)| (path.as_str(), sum.as_str()))
    }

    /// What was seen at the path that the operation changes.
    pub(crate) fn entry(&self) -> Option<&Entry> {
        match &self.0 {
            Work::Path(change) => Some(&change.before),
            _ => None,
        }
    }

    /// What it does, starting with a verb: "restore /etc/hosts".
    pub fn describe(&self) -> String {
        match &self.0 {
            Work::Script(_) => "run a command".into(),
            Work::Restore { path, made: true, .. } => format!("remove {path}"),
            Work::Restore { path, .. } => format!("restore {path}"),
            Work::Tree(tree) => format!("copy files into {}", tree.folder),
            Work::Uproot(tree) => format!("remove what was copied into {}", tree.folder),
            Work::Packages(packages) => packages.describe(),
            Work::Service(service) => service.describe(),
            Work::Reboot => "reboot".into(),
            Work::Here(op) => format!("{} on this machine", op.describe()),
            Work::Fetch { from, .. } => format!("fetch {from}"),
            Work::Path(change) => {
                let verb = match &change.edit {
                    Edit::Write { content: Content::Download { .. }, .. } => "download",
                    Edit::Write { .. } => "write",
                    Edit::Link { .. } => "make the link",
                    Edit::MakeFolder => "make the folder",
                    Edit::Permit => "set the mode or owner of",
                    Edit::Remove => "remove",
                };
                format!("{verb} {}", change.before.path)
            }
        }
    }
}
