//! A run's folder on disk: numbered, checksummed JSON lines, and the vault beside them.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::record::{FORMAT, Header, Record};
use super::state::State;
use crate::error::Error;
use crate::outcome::RunState;
use crate::secret::Deposit;
use crate::sync::locked;

const JOURNAL: &str = "journal.jsonl";
const VAULT: &str = "secrets.jsonl";

/// `{"crc":"xxxxxxxx",` begins each line, and the checksum covers the rest of it.
const CHECKSUM_FIELD: usize = 18;

#[derive(Serialize, Deserialize)]
struct Numbered<T> {
    n: u64,
    r: T,
}

pub(super) fn encode(number: u64, record: &impl Serialize) -> String {
    let json = serde_json::to_string(&Numbered { n: number, r: record }).expect("records have string keys");
    format!("{}{}\n", checksum_field(&json.as_bytes()[1..]), &json[1..])
}

fn checksum_field(rest: &[u8]) -> String {
    format!("{{\"crc\":\"{:08x}\",", crc32fast::hash(rest))
}

fn is_whole(line: &[u8]) -> bool {
    let parts = line.strip_suffix(b"\n").and_then(|line| line.split_at_checked(CHECKSUM_FIELD));
    parts.is_some_and(|(field, rest)| field == checksum_field(rest).as_bytes())
}

/// Reads a file's lines in order. A last line that was cut short is the end of the file.
struct Lines {
    path: PathBuf,
    reader: BufReader<File>,
    count: u64,
    /// The length of the lines that were whole.
    length: u64,
}

impl Lines {
    fn open(path: PathBuf) -> Result<Self, Error> {
        let reader = BufReader::new(File::open(&path).map_err(Error::io(&path))?);
        Ok(Self { path, reader, count: 0, length: 0 })
    }

    fn next_line(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let mut line = Vec::new();
        self.reader.read_until(b'\n', &mut line).map_err(Error::io(&self.path))?;
        if !line.ends_with(b"\n") {
            return Ok(None);
        }
        self.count += 1;
        self.length += line.len() as u64;
        Ok(Some(line))
    }

    fn decode<T: DeserializeOwned>(&self, line: &[u8]) -> Result<Numbered<T>, Error> {
        if !is_whole(line) {
            return Err(self.damage("its checksum is wrong"));
        }
        serde_json::from_slice(line).map_err(|error| self.damage(error))
    }

    fn header(&mut self) -> Result<Option<Header>, Error> {
        let Some(line) = self.next_line()? else { return Ok(None) };
        // The version is read first, because a newer format may check its lines in another way.
        let format =
            serde_json::from_slice::<serde_json::Value>(&line).ok().and_then(|json| json["r"]["format"].as_u64());
        self.refuse_newer(format.unwrap_or_default())?;
        Ok(Some(self.decode(&line)?.r))
    }

    fn refuse_newer(&self, format: u64) -> Result<(), Error> {
        let why = || format!("it has format {format}, and this kflow reads up to {FORMAT}; use a newer kflow");
        if format > FORMAT.into() { Err(Error::unreadable(&self.path, why())) } else { Ok(()) }
    }

    fn damage(&self, why: impl std::fmt::Display) -> Error {
        Error::unreadable(&self.path, format!("line {} is damaged: {why}", self.count))
    }
}

/// All that a run's folder holds, sources aside.
#[derive(Clone)]
pub(crate) struct Contents {
    pub header: Header,
    pub state: State,
    pub deposits: Vec<Deposit>,
    journal_length: u64,
    vault_length: u64,
}

pub(super) fn read(folder: &Path, keeps_changes: bool) -> Result<Contents, Error> {
    let mut lines = Lines::open(folder.join(JOURNAL))?;
    let header = lines.header()?.ok_or_else(|| Error::unreadable(&lines.path, "the run ended before it began"))?;
    let mut state = State { keeps_changes, ..State::default() };
    while let Some(line) = lines.next_line()? {
        let Numbered { n, r } = lines.decode(&line)?;
        if n != state.records + 1 {
            return Err(lines.damage(format!("it holds record {n} in the place of {}", state.records + 1)));
        }
        state.apply(r).map_err(|why| lines.damage(why))?;
        lines.refuse_newer(state.format.into())?;
    }
    let (mut deposits, mut vault_length) = (Vec::new(), 0);
    if folder.join(VAULT).exists() {
        let mut vault = Lines::open(folder.join(VAULT))?;
        while let Some(line) = vault.next_line()? {
            deposits.push(vault.decode(&line)?.r);
        }
        vault_length = vault.length;
    }
    Ok(Contents { header, state, deposits, journal_length: lines.length, vault_length })
}

/// What the two ends of a journal say.
pub(super) struct Glance {
    pub header: Header,
    pub state: RunState,
    /// How many steps have changes in place, if the last record says.
    pub changed: Option<usize>,
}

/// `None` if the run never began.
pub(super) fn glance(folder: &Path) -> Result<Option<Glance>, Error> {
    if !folder.join(JOURNAL).exists() {
        return Ok(None);
    }
    let mut lines = Lines::open(folder.join(JOURNAL))?;
    let Some(header) = lines.header()? else { return Ok(None) };
    let file = lines.reader.get_ref();
    if matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
        return Ok(Some(Glance { header, state: RunState::Running, changed: None }));
    }
    let length = file.metadata().map_err(Error::io(&lines.path))?.len();
    let mut end = vec![0; length.min(256) as usize];
    file.read_exact_at(&mut end, length.saturating_sub(256)).map_err(Error::io(&lines.path))?;
    let last = end.split_inclusive(|&byte| byte == b'\n').rfind(|line| line.ends_with(b"\n")).unwrap_or_default();
    match lines.decode(last) {
        Ok(Numbered { r: Record::Closed { state, changed }, .. }) => Ok(Some(Glance { header, state, changed })),
        _ => Ok(Some(Glance { header, state: RunState::Interrupted, changed: None })),
    }
}

/// The open files of a run. The journal's lock says that a process is at work on it.
pub(crate) struct RunFiles {
    pub folder: PathBuf,
    journal: File,
    vault: Mutex<Option<File>>,
    /// Files and folders that the next sync covers besides the journal.
    unsynced: Mutex<Vec<PathBuf>>,
}

impl RunFiles {
    pub fn create(folder: PathBuf) -> Result<Self, Error> {
        let made = folder.ancestors().take_while(|folder| !folder.exists()).filter_map(Path::parent);
        let unsynced = made.filter(|parent| parent != &Path::new("")).map(Path::to_owned).collect();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(Error::io(&folder))?;
        let files = Self::lock(folder)?;
        *locked(&files.unsynced) = unsynced;
        Ok(files)
    }

    /// Locks a saved run and reads it. Nothing is written yet.
    pub fn reopen(folder: PathBuf) -> Result<(Self, Contents), Error> {
        let files = Self::lock(folder)?;
        let contents = read(&files.folder, false)?;
        Ok((files, contents))
    }

    fn lock(folder: PathBuf) -> Result<Self, Error> {
        let path = folder.join(JOURNAL);
        let journal = private().append(true).open(&path).map_err(Error::io(&path))?;
        // Someone who lists runs holds the lock for a moment.
        for _ in 0..20 {
            match journal.try_lock() {
                Ok(()) => return Ok(Self { folder, journal, vault: Mutex::default(), unsynced: Mutex::default() }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(std::time::Duration::from_millis(5)),
                Err(TryLockError::Error(error)) => return Err(Error::io(&path)(error)),
            }
        }
        let id = folder.file_name().unwrap_or_default().display();
        Err(Error::Refused(format!("run {id} is still running in another process")))
    }

    /// Cuts off a last record that was torn, so that the next one starts its own line.
    pub fn drop_torn_ends(&self, contents: &Contents) -> Result<(), Error> {
        self.journal.set_len(contents.journal_length).map_err(Error::io(&self.folder))?;
        let vault = self.folder.join(VAULT);
        if vault.exists() {
            let truncate = |file: File| file.set_len(contents.vault_length);
            private().append(true).open(&vault).and_then(truncate).map_err(Error::io(&vault))?;
        }
        Ok(())
    }

    pub fn begin(&self, header: &Header) -> Result<(), Error> {
        (&self.journal).write_all(encode(0, header).as_bytes()).map_err(Error::io(&self.folder))
    }

    pub fn put(&self, name: &str, content: &str) -> Result<(), Error> {
        let path = self.folder.join(name);
        let write = |mut file: File| file.write_all(content.as_bytes());
        private().write(true).truncate(true).open(&path).and_then(write).map_err(Error::io(&path))?;
        self.sync_next(path);
        Ok(())
    }

    /// Like `put` for a file that the journal already counts on: a crash leaves the old content or the new.
    pub fn replace(&self, name: &str, content: &str) -> Result<(), Error> {
        let path = self.folder.join(name);
        let swap = || {
            let mut new = tempfile::NamedTempFile::new_in(&self.folder)?;
            new.write_all(content.as_bytes())?;
            new.as_file().sync_all()?;
            new.persist(&path).map(drop).map_err(io::Error::from)
        };
        swap().map_err(Error::io(&path))
    }

    pub(crate) fn append(&self, deposits: &[Deposit], line: &str) -> io::Result<()> {
        if !deposits.is_empty() {
            let mut vault = locked(&self.vault);
            let path = self.folder.join(VAULT);
            let file = match &mut *vault {
                Some(file) => file,
                None => vault.insert(private().append(true).open(&path)?),
            };
            file.write_all(deposits.iter().map(|deposit| encode(0, deposit)).collect::<String>().as_bytes())?;
            self.sync_next(path);
        }
        (&self.journal).write_all(line.as_bytes())
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        let others = std::mem::take(&mut *locked(&self.unsynced));
        others.iter().try_for_each(|path| File::open(path)?.sync_all())?;
        self.journal.sync_data()
    }

    pub fn has_vault(&self) -> bool {
        self.folder.join(VAULT).exists()
    }

    pub fn delete_vault(&self) -> io::Result<()> {
        if self.has_vault() { fs::remove_file(self.folder.join(VAULT)) } else { Ok(()) }
    }

    fn sync_next(&self, file: PathBuf) {
        let mut unsynced = locked(&self.unsynced);
        for path in [file, self.folder.clone()] {
            if !unsynced.contains(&path) {
                unsynced.push(path);
            }
        }
    }
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).mode(0o600);
    options
}

/// Reads a file that is one checksummed line.
pub(super) fn read_single<T: DeserializeOwned>(path: PathBuf) -> Result<T, Error> {
    let mut lines = Lines::open(path)?;
    let line = lines.next_line()?.ok_or_else(|| Error::unreadable(&lines.path, "the file was cut short"))?;
    Ok(lines.decode(&line)?.r)
}
