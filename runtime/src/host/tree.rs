//! Looks at many paths below one folder at once, and packs many new ones for one upload.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};

use indexmap::IndexMap;
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

use super::session::Session;
use super::wire::Call;
use crate::failure::Failure;
use crate::op::entry::Status;
use crate::op::tree::TreeOp;
use crate::op::{Content, Edit};

/// The names of one request become the arguments of one program.
const MOST_NAME_BYTES: usize = 100_000;

impl Session {
    pub(super) async fn survey(&self, folder: &str, names: &[&str]) -> Result<HashMap<String, Status>, Failure> {
        let (mut found, mut bytes) = (HashMap::new(), 0);
        let fits = |_: &&str, next: &&str| {
            bytes += next.len() + 16;
            bytes < MOST_NAME_BYTES || std::mem::take(&mut bytes) == 0
        };
        for names in names.chunk_by(fits).collect::<Vec<_>>() {
            let call = Call::reading("k_survey").arg(folder).args(names.iter().map(|name| format!("./{name}")));
            let reply = self.query(call, &format!("look into {folder}")).await?;
            let [stat, sums, links] = ["stat", "sums", "links"].map(|tag| reply.text(tag).unwrap_or_default());
            let sums: HashMap<_, _> =
                sums.split('\n').filter_map(|line| line.split_once("  ")).map(|(sum, name)| (name, sum)).collect();
            let links: Vec<_> = links.split('\n').collect();
            let targets: HashMap<_, _> = links.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect();
            for (name, mut status) in stat.split('\n').filter_map(Status::parse) {
                status.sha256 = sums.get(name).map(|&sum| sum.into());
                status.target = targets.get(name).copied().unwrap_or_default().into();
                found.insert(name.strip_prefix("./").unwrap_or(name).to_owned(), status);
            }
        }
        Ok(found)
    }
}

/// A tar file in the layout that `k_plant` describes.
pub(super) struct Packed {
    pub file: File,
    pub size: u64,
    pub sha256: String,
    /// The folders on the host that get something, in the order of their numbers in the archive.
    pub destinations: Vec<String>,
}

struct Hashed<T> {
    inner: T,
    hasher: Sha256,
}

impl<T: Read> Read for Hashed<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&length| self.hasher.update(&buffer[..length]))
    }
}

impl<T: Write> Write for Hashed<T> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.inner.write(buffer).inspect(|&length| self.hasher.update(&buffer[..length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header
}

pub(super) fn pack(tree: &TreeOp) -> io::Result<Packed> {
    let mut archive = Builder::new(Hashed { inner: BufWriter::new(tempfile::tempfile()?), hasher: Sha256::new() });
    let (mut destinations, mut new_folders) = (IndexMap::new(), HashMap::new());
    let (mut names, mut details) = (String::new(), String::new());
    for op in &tree.paths {
        let (folder, own_name) = op.before.path.rsplit_once('/').unwrap_or_default();
        let next = destinations.len().to_string();
        let above = new_folders.get(folder).unwrap_or_else(|| destinations.entry(folder).or_insert(next));
        let (name, mode) = (format!("{above}/{own_name}"), op.mode.unwrap_or(0o777));
        match &op.edit {
            Edit::Write { content: Content::Local { path, size, sha256 }, .. } => {
                let mut content = Hashed { inner: File::open(path)?.take(*size), hasher: Sha256::new() };
                archive.append_data(&mut header(EntryType::Regular, mode, *size), &name, &mut content)?;
                if hex::encode(content.hasher.finalize()) != *sha256 {
                    return Err(io::Error::other(format!("{path} changed while kflow was reading it")));
                }
                details += sha256;
            }
            Edit::Link { target } => {
                let mut link = header(EntryType::Symlink, mode, 0);
                // The crate would tidy a target such as `a//b`, which must arrive as it is.
                match link.set_link_name_literal(target) {
                    Ok(()) => archive.append_data(&mut link, &name, io::empty())?,
                    Err(_) => archive.append_link(&mut link, &name, target)?,
                }
                details += target;
            }
            _ => {
                archive.append_data(&mut header(EntryType::Directory, mode, 0), &name, io::empty())?;
                new_folders.insert(op.before.path.as_str(), name.clone());
            }
        }
        names.extend([&name, "\0"]);
        details.push('\n');
    }
    for (name, text) in [("names", names), ("details", details)] {
        archive.append_data(&mut header(EntryType::Regular, 0o600, text.len() as u64), name, text.as_bytes())?;
    }
    let Hashed { inner, hasher } = archive.into_inner()?;
    let mut file = inner.into_inner()?;
    let size = file.stream_position()?;
    file.rewind()?;
    let destinations = destinations.into_keys().map(String::from).collect();
    Ok(Packed { file, size, sha256: hex::encode(hasher.finalize()), destinations })
}
