//! The `known_hosts` format: finding a host's lines, and adding one.

use std::collections::HashMap;
use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use russh::keys::PublicKey;
use sha1::Sha1;

use super::files::{Stamp, read_text};
use super::pattern;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Host,
    Authority,
    Revoked,
}

pub(super) struct Entry {
    pub role: Role,
    /// `None` if the line is damaged. It then still says that the host is not new.
    pub key: Option<PublicKey>,
    pub file: Arc<str>,
    pub line: usize,
}

/// One file's lines, indexed by name where the name is written out.
#[derive(Default)]
pub(super) struct Listing {
    source: Arc<str>,
    lines: usize,
    by_name: HashMap<String, Vec<Arc<Entry>>>,
    by_pattern: Vec<(String, Arc<Entry>)>,
    by_hash: Vec<(Hmac<Sha1>, Vec<u8>, Arc<Entry>)>,
    revoked: Vec<Arc<Entry>>,
}

impl Listing {
    pub fn parse(source: &str, text: &str) -> Self {
        let mut listing = Self { source: source.into(), ..Self::default() };
        text.lines().for_each(|line| listing.add(line));
        listing
    }

    pub fn add(&mut self, line: &str) {
        self.lines += 1;
        let mut fields = line.split_whitespace().peekable();
        let role = match fields.next_if(|field| field.starts_with('@')).map(str::to_lowercase).as_deref() {
            None => Role::Host,
            Some("@cert-authority") => Role::Authority,
            Some("@revoked") => Role::Revoked,
            Some(_) => return,
        };
        let Some(names) = fields.next().filter(|names| !names.starts_with('#')) else { return };
        let key = fields.nth(1).and_then(|blob| PublicKey::from_bytes(&BASE64_STANDARD.decode(blob).ok()?).ok());
        let entry = Arc::new(Entry { role, key, file: self.source.clone(), line: self.lines });
        if role == Role::Revoked {
            self.revoked.push(entry);
        } else if let Some(hashed) = names.strip_prefix("|1|") {
            let decoded =
                hashed.split_once('|').map(|(salt, hash)| [salt, hash].map(|part| BASE64_STANDARD.decode(part)));
            if let Some([Ok(salt), Ok(hash)]) = decoded {
                self.by_hash.push((salted(&salt), hash, entry));
            }
        } else if names.contains(['*', '?', '!']) {
            self.by_pattern.push((names.to_lowercase(), entry));
        } else {
            for name in names.to_lowercase().split(',') {
                self.by_name.entry(name.to_owned()).or_default().push(entry.clone());
            }
        }
    }

    /// The lines for `name`, and every revocation: a key that is revoked for one host is trusted for none.
    pub fn find(&self, name: &str) -> Vec<Arc<Entry>> {
        let named = self.by_name.get(name).into_iter().flatten();
        let matched = self.by_pattern.iter().filter(|(patterns, _)| pattern::any_matches(patterns.split(','), name));
        let hashed =
            self.by_hash.iter().filter(|(mac, hash, _)| mac.clone().chain_update(name).verify_slice(hash).is_ok());
        named
            .chain(matched.map(|line| &line.1))
            .chain(hashed.map(|line| &line.2))
            .chain(&self.revoked)
            .cloned()
            .collect()
    }
}

fn salted(salt: &[u8]) -> Hmac<Sha1> {
    Hmac::new_from_slice(salt).expect("HMAC takes a key of any length")
}

pub(super) fn line_for(name: &str, key: &PublicKey, hashed: bool) -> io::Result<String> {
    let key = key.to_openssh().map_err(io::Error::other)?;
    if !hashed {
        return Ok(format!("{name} {key}"));
    }
    let mut salt = [0; 20];
    getrandom::fill(&mut salt).map_err(|error| io::Error::other(error.to_string()))?;
    let hash = salted(&salt).chain_update(name).finalize().into_bytes();
    Ok(format!("|1|{}|{} {key}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(hash)))
}

/// Each file is parsed once, and again only if something else has written to it.
#[derive(Default)]
pub(super) struct Files(HashMap<PathBuf, (Stamp, Listing)>);

impl Files {
    pub fn find(&mut self, path: &Path, name: &str) -> Result<Vec<Arc<Entry>>, String> {
        let stamp = Stamp::of(path);
        if self.0.get(path).is_none_or(|(seen, _)| *seen != stamp) {
            let listing = Listing::parse(&path.to_string_lossy(), &read_text(path)?.unwrap_or_default());
            self.0.insert(path.to_owned(), (stamp, listing));
        }
        Ok(self.0[path].1.find(name))
    }

    pub fn append(&mut self, path: &Path, line: &str) -> io::Result<()> {
        if let Some(folder) = path.parent() {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let mut file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        let mut last = [b'\n'];
        if let Some(end) = file.metadata()?.len().checked_sub(1) {
            file.read_exact_at(&mut last, end)?;
        }
        let separator = if last == [b'\n'] { "" } else { "\n" };
        file.write_all(format!("{separator}{line}\n").as_bytes())?;
        if let Some((stamp, listing)) = self.0.get_mut(path) {
            listing.add(line);
            *stamp = Stamp::of(path);
        }
        Ok(())
    }
}
