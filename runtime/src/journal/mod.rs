//! The write-ahead journal of a run, and the state that follows from it.

pub(crate) mod carry;
mod file;
pub(crate) mod node;
pub(crate) mod record;
pub(crate) mod sources;
pub(crate) mod state;
pub(crate) mod status;
pub(crate) mod store;
mod stored;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) use file::{Contents, RunFiles};
use record::Record;
use state::State;

use crate::failure::{Failure, FailureKind};
use crate::outcome::RunState;
use crate::secret::Secrets;
use crate::sync::locked;

pub(crate) fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    hex::encode(bytes)
}

/// Applies each record to the state and writes it at once; syncing is separate, so that many steps share one.
pub(crate) struct Journal {
    state: Mutex<State>,
    /// Absent when the run is kept in memory only.
    files: Option<Arc<RunFiles>>,
    secrets: Arc<Secrets>,
    /// The first error. Nothing is written after it, since a record may have been cut short.
    broken: Mutex<Option<String>>,
    synced_records: tokio::sync::Mutex<u64>,
    syncs: AtomicU64,
}

impl Journal {
    pub fn new(state: State, files: Option<RunFiles>, secrets: Arc<Secrets>) -> Self {
        Self {
            state: Mutex::new(state),
            files: files.map(Arc::new),
            secrets,
            broken: Mutex::default(),
            synced_records: tokio::sync::Mutex::default(),
            syncs: AtomicU64::default(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    /// After this a killed kflow still knows the record. Only after [`Self::commit`] does a power cut spare it.
    pub fn record(&self, record: Record) {
        let mut state = self.state();
        let line = self.files.as_ref().map(|files| (files, file::encode(state.records + 1, &record)));
        if let Err(why) = state.apply(record) {
            return self.break_off(format!("kflow made an impossible record ({why}); please report this"));
        }
        let deposits = self.secrets.take_unsaved();
        if let Some((files, line)) = line.filter(|_| self.check().is_ok())
            && let Err(error) = files.append(&deposits, &line)
        {
            self.break_off(format!("the journal in {} can't be written: {error}", files.folder.display()));
        }
    }

    /// Makes every record so far durable.
    pub async fn commit(&self) -> Result<(), Failure> {
        let Some(files) = &self.files else { return self.check() };
        let wanted = self.state().records;
        let mut synced = self.synced_records.lock().await;
        if *synced < wanted && self.check().is_ok() {
            let (written, to_sync) = (self.state().records, files.clone());
            self.syncs.fetch_add(1, Ordering::Relaxed);
            match tokio::task::spawn_blocking(move || to_sync.sync()).await.unwrap_or_else(|error| Err(error.into())) {
                Ok(()) => *synced = written,
                Err(error) => {
                    self.break_off(format!("the journal in {} can't be synced: {error}", files.folder.display()));
                }
            }
        }
        self.check()
    }

    pub fn check(&self) -> Result<(), Failure> {
        match &*locked(&self.broken) {
            Some(why) if why.contains("No space left") || why.contains("uota exceeded") => {
                Err(Failure::of(FailureKind::Paused, why)
                    .with_hint("free some space on that disk of this machine, then resume"))
            }
            Some(why) => Err(Failure::of(FailureKind::Paused, why).with_hint("no change is made without its record")),
            None => Ok(()),
        }
    }

    /// Ends the sitting.
    pub fn close(&self, state: RunState) {
        let changed = self.state().nodes.values().filter(|node| node.changed()).count();
        self.record(Record::Closed { state, changed: Some(changed) });
    }

    pub fn syncs(&self) -> u64 {
        self.syncs.load(Ordering::Relaxed)
    }

    pub fn files(&self) -> Option<&RunFiles> {
        self.files.as_deref()
    }

    fn break_off(&self, why: String) {
        locked(&self.broken).get_or_insert(why);
    }
}
