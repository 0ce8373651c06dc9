//! A dry run's view of hosts: it reads the real ones, shows the predicted changes on top, and can't change anything.

mod overlay;
mod rewind;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use kflow_lang::{CommandResult, Value};
use overlay::{Overlay, Verdict};
pub(crate) use rewind::Rewind;

use super::interface::{
    Armed, Attempt, Deadman, Host, Hosts, Login, Note, Prefetch, ProbeOptions, Release, Search, Settled, StandIn,
    WireCounts,
};
use super::paths::{MOST_LINKS, too_many_links};
use crate::failure::Failure;
use crate::host::Route;
use crate::op::entry::{Access, Entry, Kind, Status, link_destination};
use crate::op::{Op, Script, Work};
use crate::sync::locked;
use crate::transport::Identity;

pub(crate) struct Previews {
    real: Arc<dyn Hosts>,
    hosts: Mutex<HashMap<String, Arc<Preview>>>,
}

impl Previews {
    pub fn of(real: Arc<dyn Hosts>) -> Self {
        Self { real, hosts: Mutex::default() }
    }
}

#[async_trait]
impl Hosts for Previews {
    fn host(&self, target: &Route) -> Arc<dyn Host> {
        locked(&self.hosts).entry(target.name.clone()).or_insert_with(|| Preview::of(self.real.host(target))).clone()
    }

    async fn vet(&self, target: &Route) -> Result<(), Failure> {
        self.real.vet(target).await
    }

    fn is_connected(&self, host: &str) -> bool {
        self.real.is_connected(host)
    }

    fn is_simulated(&self) -> bool {
        self.real.is_simulated()
    }

    fn forget(&self) {
        self.real.forget();
    }

    fn counts(&self) -> WireCounts {
        self.real.counts()
    }

    async fn close(&self) {
        self.real.close().await;
    }
}

/// A view of one host, with nothing pretended yet.
pub(crate) fn preview_of(real: Arc<dyn Host>) -> Arc<dyn Host> {
    Preview::of(real)
}

struct Preview {
    real: Arc<dyn Host>,
    overlay: Mutex<Overlay>,
    /// Known once the host has been looked at, which comes before any prediction.
    login: OnceLock<Arc<Login>>,
    here: OnceLock<Arc<Preview>>,
    mounts: tokio::sync::OnceCell<String>,
}

impl Preview {
    fn of(real: Arc<dyn Host>) -> Arc<Self> {
        Arc::new(Self {
            real,
            overlay: Mutex::default(),
            login: OnceLock::new(),
            here: OnceLock::new(),
            mounts: Default::default(),
        })
    }

    /// The real host's answer, weighed against what is pending.
    async fn ask_host(&self, path: &str, search: Search) -> Result<Verdict, Failure> {
        let seen = self.real.sight(path, search).await?;
        if seen.access == Access::Blocked && path.starts_with(&seen.nearest_folder) {
            // A link that leads nowhere may lead to a pending folder.
            let obstacle = self.real.sight(&seen.nearest_folder, search).await?;
            if let Some(link) = obstacle.status.filter(|status| status.kind() == Kind::Link) {
                let destination = link_destination(&obstacle.path, &link.target);
                let overlay = locked(&self.overlay);
                if overlay.touches(&obstacle.path) || overlay.touches(&destination) {
                    let start = if overlay.touches(&obstacle.path) { obstacle.path } else { destination };
                    return Ok(Verdict::Elsewhere(start + &path[seen.nearest_folder.len()..]));
                }
            }
        }
        let overlay = locked(&self.overlay);
        Ok(match overlay.judge(&seen.path) {
            Verdict::AskHost => Verdict::Found(Box::new(overlay.with_shared(seen))),
            pending => pending,
        })
    }

    /// The file as it would be, unless the host itself has it.
    async fn pending_file(&self, path: &str) -> Result<Result<Entry, String>, Failure> {
        if !locked(&self.overlay).has_paths() {
            return Ok(Err(path.into()));
        }
        let entry = (self as &dyn Host).follow(path, true).await?;
        match &entry.status {
            Some(status) if status.content.is_some() || status.is_awaited => Ok(Ok(entry)),
            None if self.is_pretended(&entry.path) => {
                Err(Failure::new(format!("can't read {path}: it would not exist")))
            }
            _ => Ok(Err(entry.path)),
        }
    }
}

fn refused<T>() -> Result<T, Failure> {
    Err(Failure::new("a dry run changes nothing"))
}

#[async_trait]
impl Host for Preview {
    async fn identity(&self) -> Result<Identity, Failure> {
        self.real.identity().await
    }

    async fn login(&self) -> Result<Arc<Login>, Failure> {
        let login = self.real.login().await?;
        Ok(self.login.get_or_init(|| login).clone())
    }

    async fn sight(&self, path: &str, search: Search) -> Result<Entry, Failure> {
        let mut next = path.to_owned();
        for _ in 0..=MOST_LINKS {
            let mut verdict = locked(&self.overlay).judge(&next);
            if let Verdict::AskHost = verdict {
                verdict = self.ask_host(&next, search).await?;
            }
            match verdict {
                Verdict::Found(entry) => return Ok(*entry),
                Verdict::Blocked(file) => return Ok(Entry::blocked(&next, &file)),
                Verdict::Elsewhere(other) => next = other,
                Verdict::AskHost => unreachable!("the host has answered"),
            }
        }
        Err(too_many_links(path))
    }

    /// It shows nothing that is pending, so the caller looks again where [`Host::is_pretended`].
    async fn survey(&self, folder: &str, names: &[&str]) -> Result<HashMap<String, Status>, Failure> {
        self.real.survey(folder, names).await
    }

    async fn read(&self, path: &str, urgent: bool) -> Result<Vec<u8>, Failure> {
        match self.pending_file(path).await? {
            Ok(mut entry) => Ok(self.real.content(&mut entry).await?.to_vec()),
            Err(path) => self.real.read(&path, urgent).await,
        }
    }

    async fn hash(&self, path: &str, urgent: bool) -> Result<String, Failure> {
        match self.pending_file(path).await? {
            Ok(mut entry) => self.real.digest(&mut entry).await,
            Err(path) => self.real.hash(&path, urgent).await,
        }
    }

    async fn sh(&self, script: &Script, options: ProbeOptions) -> Result<CommandResult, Failure> {
        self.real.sh(script, options).await
    }

    async fn ask(&self, question: super::Question<'_>, script: &Script) -> Result<CommandResult, Failure> {
        self.real.ask(question, script).await
    }

    async fn facts(&self, options: ProbeOptions) -> Result<Value, Failure> {
        self.real.facts(options).await
    }

    async fn prefetch(&self, paths: Vec<Prefetch>) -> Result<(), Failure> {
        self.real.prefetch(paths).await
    }

    fn here(&self) -> Arc<dyn Host> {
        self.here.get_or_init(|| Preview::of(self.real.here())).clone()
    }

    fn is_local(&self) -> bool {
        self.real.is_local()
    }

    fn epoch(&self) -> u64 {
        self.real.epoch()
    }

    async fn apply(&self, _: &Attempt<'_>, _: &Op) -> Result<CommandResult, Failure> {
        refused()
    }

    async fn settle(&self, _: &str, _: Option<&Op>, _: Duration) -> Result<Settled, Failure> {
        refused()
    }

    async fn arm(&self, _: &str, _: Duration, _: &[Op]) -> Result<Armed, Failure> {
        refused()
    }

    async fn disarm(&self, _: &str, _: Duration) -> Result<Deadman, Failure> {
        refused()
    }

    async fn claim(&self) -> Result<(), Failure> {
        refused()
    }

    async fn release(&self, _: Release) -> Result<(), Failure> {
        refused()
    }

    async fn newer_run(&self) -> Result<Option<String>, Failure> {
        self.real.newer_run().await
    }

    async fn restart_is_due(&self, key: &str) -> Result<bool, Failure> {
        self.real.restart_is_due(key).await
    }

    async fn clear_restart(&self, _: &str) -> Result<(), Failure> {
        refused()
    }

    async fn note(&self, change: &str, epoch: u64, stand_in: &StandIn<'_>) -> Result<Note, Failure> {
        self.real.note(change, epoch, stand_in).await
    }

    fn pretend(&self, op: &Op) {
        match &op.0 {
            Work::Path(change) => {
                let accounts = self.login.get().map(|login| (login.user.clone(), login.group.clone()));
                locked(&self.overlay).add(change, accounts.unwrap_or_default());
            }
            Work::Tree(tree) => {
                tree.paths.iter().for_each(|path| self.pretend(&Op(Work::Path(Box::new(path.clone())))))
            }
            Work::Fetch { write, .. } => self.here().pretend(&Op(Work::Path(write.clone()))),
            _ => locked(&self.overlay).others.push(op.clone()),
        }
    }

    fn pretended(&self) -> Vec<Op> {
        locked(&self.overlay).others.clone()
    }

    fn pretended_paths(&self) -> Vec<(String, bool)> {
        locked(&self.overlay).paths()
    }

    async fn mount_table(&self) -> Result<&str, Failure> {
        let read = async || Ok(String::from_utf8_lossy(&self.real.read("/proc/mounts", false).await?).into_owned());
        self.mounts.get_or_try_init(read).await.map(String::as_str)
    }

    fn is_pretended(&self, path: &str) -> bool {
        locked(&self.overlay).touches(path)
    }
}
