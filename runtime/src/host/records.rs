//! The host's own records: who holds it, what is owed, and how an attempt whose end was not seen came out.

use std::time::{Duration, Instant};

use kflow_lang::CommandResult;

use super::interface::{Note, Settled, Stand, StandIn, superseded};
use super::program::STATE_FORMAT;
use super::session::{Session, key};
use super::wire::{Call, Reply};
use crate::failure::{Failure, FailureKind};
use crate::op::{Op, Work};
use crate::sync::locked;

impl Session {
    /// Takes the host for this run of the recipe, and fences the run's earlier sittings. Only the first call costs.
    pub async fn claim(&self) -> Result<(), Failure> {
        let _only_claimer = self.claiming.lock().await;
        if locked(&self.known).claimed {
            return Ok(());
        }
        let controller = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let call = Call::changing("k_claim_host").args([STATE_FORMAT, &controller]);
        let claims = &self.shared.caller.claims;
        let own_name = self.shared.caller.exclusive.then(|| key(&[&self.shared.caller.recipe]));
        let call = call.args(own_name.into_iter().chain(claims.iter().map(|claim| claim_key(claim))));
        let reply = match self.query(call, &format!("keep records on {}", self.target.name)).await {
            Err(failure) => return Err(self.name_full_disk(failure, None).await),
            Ok(reply) => reply,
        };
        if let Some(held) = reply.text("held") {
            let (holder, record) = held.split_once('\n').unwrap_or((&held, ""));
            let (run, controller) = holder.split_once(' ').unwrap_or((holder, "another machine"));
            let what = match claims.iter().find(|claim| record.ends_with(&claim_key(claim))) {
                Some(claim) => format!("under the claim \"{claim}\""),
                None => "of this recipe".into(),
            };
            let message = format!("{} is held by run {run} {what}, started on {controller}", self.target.name);
            return Err(Failure::of(FailureKind::Held, message).with_hint(format!(
                "wait for it, or run `kflow resume {run}`, `kflow rollback {run}` or `kflow abandon {run}` there; \
                 if its journal is lost, remove {record} on the host"
            )));
        }
        if let Some(newer) = reply.text("newer") {
            return Err(Failure::of(FailureKind::Held, superseded(&newer, &self.target.name, &self.shared.caller.run)));
        }
        locked(&self.known).claimed = true;
        Ok(())
    }

    /// Makes the run's folder without taking the host.
    pub(super) async fn enter(&self) -> Result<(), Failure> {
        self.query(Call::changing("k_enter").arg(STATE_FORMAT), "keep records on this machine").await.map(drop)
    }

    /// Lets other runs have the host, if this run holds it.
    pub async fn release(&self) -> Result<(), Failure> {
        let read = std::mem::take(&mut locked(&self.known).read_output);
        self.query(Call::changing("k_release").args(read), &format!("release {}", self.target.name)).await?;
        locked(&self.known).claimed = false;
        Ok(())
    }

    pub(super) async fn erase_output(&self) -> Result<(), Failure> {
        let read = std::mem::take(&mut locked(&self.known).read_output);
        if read.is_empty() || !self.is_connected() {
            return Ok(());
        }
        self.query(Call::changing("k_erase").args(read), "erase output").await.map(drop)
    }

    /// A run of this recipe, from any controller, that changed the host after this one did and was not undone.
    pub async fn newer_run(&self) -> Result<Option<String>, Failure> {
        Ok(self.query(Call::changing("k_newer_run"), "read the host's history").await?.text("newer"))
    }

    /// Notes that this run was wholly undone, so that it doesn't stand in the way of undoing the run before it.
    pub async fn mark_undone(&self) -> Result<(), Failure> {
        self.query(Call::changing("k_mark_undone"), "write the host's history").await.map(drop)
    }

    /// Removes this run's records and backups.
    pub async fn prune(&self) -> Result<(), Failure> {
        self.query(Call::changing("k_prune"), &format!("prune {}", self.target.name)).await?;
        locked(&self.known).claimed = false;
        Ok(())
    }

    pub(super) fn marker(&self, name: &str) -> String {
        format!("{}.{}", self.alias_key(), key(&[name]))
    }

    /// Whether a change under this key still waits for its restart, from this run or an earlier one.
    pub async fn is_owed(&self, key: &str) -> Result<bool, Failure> {
        self.greeting().await?;
        Ok(locked(&self.known).owed.contains(&self.marker(key)))
    }

    pub async fn clear_owed(&self, key: &str) -> Result<(), Failure> {
        if self.is_owed(key).await? {
            self.query(Call::changing("k_clear_owed").arg(self.marker(key)), "clear a restart marker").await?;
            locked(&self.known).owed.remove(&self.marker(key));
        }
        Ok(())
    }

    /// Asks how an attempt came out, and stops it from starting if it has not. Waits up to `patience` for a host that
    /// is away or an attempt that still runs. `undo` is the undo that was planned with the attempt.
    pub async fn settle(&self, attempt: &str, undo: Option<&Op>, patience: Duration) -> Result<Settled, Failure> {
        let is_earlier = !locked(&self.shared.attempts).contains(attempt);
        let (session, undo, is_earlier) = match undo.map(|op| &op.0) {
            // This machine's records begin with the write itself, so their absence proves nothing was written.
            Some(Work::Here(op)) => self.here().enter().await.map(|()| (&**self.here(), Some(&**op), false))?,
            _ => (self, undo, is_earlier),
        };
        let mut call = Call::changing("k_settle").args([attempt, if is_earlier { "earlier" } else { "" }]);
        if let Some(Op(Work::Restore { path, change, .. })) = undo {
            call = call.args([change, path]);
        }
        let reply = session.poll(call, "settle the change", patience, "running").await?;
        locked(&self.shared.writes).forget_all();
        locked(&session.known).read_output.push(attempt.into());
        Ok(settled(reply))
    }

    pub(super) async fn note(&self, change: &str, epoch: u64, stand_in: &StandIn<'_>) -> Result<Note, Failure> {
        let StandIn { path, location, attributes, backup } = *stand_in;
        let call = Call::changing("k_foresee").args([change, path, location.unwrap_or_default(), attributes]);
        let call = call.arg(epoch.to_string()).arg(backup.unwrap_or_default());
        let reply = self.query(call, &format!("look at {path}")).await?;
        let text = |tag| reply.text(tag).unwrap_or_default();
        let leftovers = reply.frames.iter().filter(|frame| frame.tag == "holds").map(|frame| frame.text()).collect();
        let stand = match text("stand").as_str() {
            "before" => Stand::Before,
            "after" => Stand::After,
            _ => Stand::Obstructed(text("why")),
        };
        Ok(Note { stand, how: text("how"), before: text("before"), backup: text("backup"), leftovers })
    }

    /// Repeats a request while the host is away or answers with the tag `busy`.
    pub(super) async fn poll(&self, call: Call, doing: &str, patience: Duration, busy: &str) -> Result<Reply, Failure> {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(50));
        loop {
            let answer = self.query_urgently(call.clone(), doing).await;
            let is_final = answer
                .as_ref()
                .map_or_else(|failure| failure.kind != FailureKind::NotStarted, |reply| !reply.has(busy));
            if is_final || began.elapsed() >= patience {
                return answer;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }
}

fn claim_key(claim: &str) -> String {
    key(&["claim", claim])
}

fn settled(mut reply: Reply) -> Settled {
    match reply.ending() {
        Some(ending) => match ending.verdict.as_str() {
            "stale" | "interrupted" => Settled::NeverRan,
            "survived" => Settled::Died,
            "reverted" if ending.result.code == 0 => Settled::Exited(CommandResult { code: 1, ..ending.result }),
            _ => Settled::Exited(ending.result),
        },
        None if reply.has("cancelled") => Settled::NeverRan,
        None if reply.has("running") => Settled::Running,
        None if reply.has("missing") => Settled::StateMissing,
        None => reply.text("conflict").map_or(Settled::Died, Settled::Conflict),
    }
}
