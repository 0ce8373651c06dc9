//! `file`: a file with given content.

use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;

use async_trait::async_trait;
use kflow_lang::{Args, Signature, Type};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use super::replace::{LARGEST_DIFF, Target, with_file_options};
use super::{Action, Change, Inspector, Prefetch, path_argument, required};
use crate::failure::Failure;
use crate::op::Content;

/// A local file's device, inode, size and time of last change.
type Version = (u64, u64, u64, i64, i64);

pub(super) struct File {
    signature: Signature,
    /// The hashes of large sources, so that one is read once however many hosts get it.
    sums: Mutex<HashMap<Version, String>>,
}

impl File {
    pub fn new() -> File {
        let signature = Signature::new(
            "file",
            "Makes a file hold exactly this content. It is replaced in one step, keeps its mode and owner unless they are \
             given, and is reached through any links. Missing parent folders are made.",
        )
        .value("path", Type::String, "The file on the host.")
        .option("content", Type::String, "The text.")
        .option("source", Type::String, "A file on this machine, relative to the recipe. It may be of any size.")
        .exactly_one(&["content", "source"]);
        File { signature: with_file_options(signature), sums: Mutex::default() }
    }

    async fn read_source(&self, path: &str) -> io::Result<Content> {
        let found = tokio::fs::metadata(path).await?;
        if !found.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if found.len() <= LARGEST_DIFF {
            return Ok(Content::bytes(tokio::fs::read(path).await?));
        }
        let version = (found.dev(), found.ino(), found.len(), found.ctime(), found.ctime_nsec());
        let mut sums = self.sums.lock().await;
        if let Entry::Vacant(unknown) = sums.entry(version) {
            let file = std::fs::File::open(path)?;
            unknown.insert(tokio::task::spawn_blocking(|| hash(file)).await??);
        }
        Ok(Content::Local { path: path.into(), size: found.len(), sha256: sums[&version].clone() })
    }
}

fn hash(mut file: std::fs::File) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 256 << 10]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

#[async_trait]
impl Action for File {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let mut target = Target::find(host, required(args, "path"), args).await?;
        let Some(source) = args.text("source") else {
            return target.replace(Content::bytes(required(args, "content").as_bytes())).await;
        };
        let source = host.local_path(source);
        let unreadable = |error| Failure::new(format!("can't read the source {source}: {error}"));
        let content = self.read_source(&source).await.map_err(unreadable)?;
        target.source = content.sha256().map(|sum| (source, sum.into()));
        target.replace(content).await
    }

    fn lane(&self, args: &Args) -> Option<String> {
        args.text("path").map(String::from)
    }

    fn paths(&self, args: &Args) -> Vec<Prefetch> {
        path_argument(args, "path", true)
    }
}
