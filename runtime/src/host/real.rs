//! A real host behind the interface. The work is in the files beside this one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kflow_lang::{CommandResult, Value};

use super::interface::{
    Answer, Armed, Attempt, Deadman, Host, Login, Note, Prefetch, ProbeOptions, Release, Search, Settled, StandIn,
};
use super::session::Session;
use super::wire::Call;
use crate::failure::Failure;
use crate::op::entry::{Entry, Status};
use crate::op::{Op, Script};
use crate::transport::Identity;

#[async_trait]
impl Host for Session {
    async fn identity(&self) -> Result<Identity, Failure> {
        Session::identity(self).await
    }

    async fn login(&self) -> Result<Arc<Login>, Failure> {
        self.greeting().await
    }

    async fn sight(&self, path: &str, search: Search) -> Result<Entry, Failure> {
        self.sighting(path, search).await
    }

    async fn survey(&self, folder: &str, names: &[&str]) -> Result<HashMap<String, Status>, Failure> {
        Session::survey(self, folder, names).await
    }

    async fn read(&self, path: &str, urgent: bool) -> Result<Vec<u8>, Failure> {
        self.read_file(path, urgent).await
    }

    async fn hash(&self, path: &str, urgent: bool) -> Result<String, Failure> {
        self.hash_file(path, urgent).await
    }

    async fn sh(&self, script: &Script, options: ProbeOptions) -> Result<CommandResult, Failure> {
        Session::sh(self, script, options).await
    }

    async fn sh_once(&self, script: &Script, options: ProbeOptions) -> Result<CommandResult, Failure> {
        self.send_script(Call::reading("k_probe").once(), script, options).await
    }

    async fn facts(&self, options: ProbeOptions) -> Result<Value, Failure> {
        Session::facts(self, options).await
    }

    async fn prefetch(&self, paths: Vec<Prefetch>) -> Result<(), Failure> {
        Session::prefetch(self, paths).await
    }

    fn here(&self) -> Arc<dyn Host> {
        Session::here(self).clone()
    }

    fn is_local(&self) -> bool {
        self.target.local
    }

    fn epoch(&self) -> u64 {
        self.shared.caller.epoch
    }

    async fn apply(&self, attempt: &Attempt<'_>, op: &Op) -> Result<CommandResult, Failure> {
        Session::apply(self, attempt, op).await
    }

    async fn apply_in_order(&self, changes: &[(Attempt<'_>, &Op)]) -> Result<Vec<Answer>, Failure> {
        Session::apply_in_order(self, changes).await
    }

    async fn settle(&self, attempt: &str, undo: Option<&Op>, patience: Duration) -> Result<Settled, Failure> {
        Session::settle(self, attempt, undo, patience).await
    }

    async fn arm(&self, id: &str, after: Duration, undo: &[Op]) -> Result<Armed, Failure> {
        Session::arm(self, id, after, undo).await
    }

    async fn has_fired(&self, id: &str) -> Result<bool, Failure> {
        let reply = self.query_urgently(Call::changing("k_has_fired").arg(id), "look at the dead-man switch").await?;
        Ok(reply.has("fired"))
    }

    async fn disarm(&self, id: &str, patience: Duration) -> Result<Deadman, Failure> {
        Session::disarm(self, id, patience).await
    }

    async fn claim(&self) -> Result<(), Failure> {
        Session::claim(self).await
    }

    async fn release(&self, how: Release) -> Result<(), Failure> {
        if how == Release::Undone {
            self.mark_undone().await?;
        }
        // Releasing twice does no harm, so a link that drops here is simply tried again.
        if Session::release(self).await.is_err() {
            Session::release(self).await?;
        }
        if how == Release::Pruned { self.prune().await } else { Ok(()) }
    }

    async fn newer_run(&self) -> Result<Option<String>, Failure> {
        Session::newer_run(self).await
    }

    async fn restart_is_due(&self, key: &str) -> Result<bool, Failure> {
        self.is_owed(key).await
    }

    async fn clear_restart(&self, key: &str) -> Result<(), Failure> {
        self.clear_owed(key).await
    }

    async fn note(&self, change: &str, epoch: u64, stand_in: &StandIn<'_>) -> Result<Note, Failure> {
        Session::note(self, change, epoch, stand_in).await
    }
}
