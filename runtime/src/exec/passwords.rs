//! `lasting_password`: a random password in a file on this machine, which the first run that needs it makes.

use std::collections::HashMap;
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Mutex;

use crate::sync::locked;

const LARGEST_FILE: u64 = 64 << 10;

/// Those that were made but not stored, by path, so that all hosts of a dry run or a test see the same one.
#[derive(Default)]
pub(super) struct Passwords(Mutex<HashMap<String, String>>);

impl Passwords {
    pub fn get(&self, path: &str, length: usize, may_store: bool) -> Result<String, String> {
        let mut unstored = locked(&self.0);
        let found = match read(path.as_ref()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            Err(_) if may_store => store(path.as_ref(), &random(length)).and_then(|()| read(path.as_ref())),
            Err(_) => Ok(unstored.entry(path.into()).or_insert_with(|| random(length)).clone()),
            found => found,
        };
        found.map_err(|error| format!("can't keep a password in {path}: {error}"))
    }
}

/// Ansible's `password` lookup writes such a file too, with a salt after the password.
fn read(path: &Path) -> io::Result<String> {
    let text = io::read_to_string(File::open(path)?.take(LARGEST_FILE))?;
    let line = text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
    match line.rsplit_once(" salt=").map_or(line, |(password, _)| password) {
        "" => Err(io::Error::other("its first line is empty; remove the file to get a new password")),
        header if header.starts_with("$ANSIBLE_VAULT") => Err(io::Error::other("it is encrypted with Ansible Vault")),
        password => Ok(password.into()),
    }
}

/// Of two runs that try at once, one wins, and both use its password.
fn store(path: &Path, password: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(new, "{password}")?;
    new.as_file().sync_all()?;
    match new.persist_noclobber(path) {
        Err(refusal) if refusal.error.kind() != io::ErrorKind::AlreadyExists => Err(refusal.error),
        _ => File::open(folder)?.sync_all(),
    }
}

fn random(length: usize) -> String {
    let bytes = std::iter::repeat_with(|| getrandom::u32().expect("the system has a source of random numbers") as u8);
    bytes.filter(u8::is_ascii_alphanumeric).take(length).map(char::from).collect()
}
