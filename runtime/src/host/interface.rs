//! All that the interpreter and the actions can ask of a host. A real host, a dry run's view of one, and a simulated
//! one each implement it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kflow_lang::{CommandResult, Value};

use super::route::Route;
use crate::failure::Failure;
use crate::op::entry::{Account, Entry, Status};
use crate::op::{Op, Script};
use crate::transport::Identity;

/// Gives each sitting its hosts.
pub(crate) type Backend = Arc<dyn Fn(Caller) -> Arc<dyn Hosts> + Send + Sync>;

/// How an attempt ended.
pub(crate) type Answer = Result<CommandResult, Failure>;

/// Who asks: one sitting of one run.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub recipe: String,
    /// Whether the recipe's name is claimed too.
    pub exclusive: bool,
    /// The recipe's `claim` names.
    pub claims: Vec<String>,
    pub run: String,
    /// It rises with each resume or rollback of the run, and fences the sittings before it.
    pub epoch: u64,
}

/// The hosts of one sitting. The provided methods suit hosts that have no connections and no cache.
#[async_trait]
pub(crate) trait Hosts: Send + Sync {
    /// Nothing connects until the host is asked something.
    fn host(&self, target: &Route) -> Arc<dyn Host>;

    /// The host, over a newly authenticated connection of its own.
    fn fresh(&self, target: &Route) -> Arc<dyn Host> {
        self.host(target)
    }

    /// Gives up the host's connections, which may be dead.
    fn renew(&self, _target: &Route) {}

    /// Finds the mistakes in the way to a host that show without connecting.
    async fn vet(&self, _target: &Route) -> Result<(), Failure> {
        Ok(())
    }

    fn is_connected(&self, _host: &str) -> bool {
        true
    }

    /// Nothing of this machine may then be changed either.
    fn is_simulated(&self) -> bool {
        false
    }

    /// Drops what is cached of every host.
    fn forget(&self) {}

    fn counts(&self) -> WireCounts {
        WireCounts::default()
    }

    async fn close(&self) {}
}

#[async_trait]
pub(crate) trait Host: Send + Sync {
    // Reading. Paths are absolute. An `urgent` request does not queue behind steps.

    /// Connects, and says who answered.
    async fn identity(&self) -> Result<Identity, Failure>;
    async fn login(&self) -> Result<Arc<Login>, Failure>;
    /// What is at the path itself, even if that is a link.
    async fn sight(&self, path: &str, search: Search) -> Result<Entry, Failure>;
    /// What is at these names below a folder, with the hashes of the files that can be read.
    async fn survey(&self, folder: &str, names: &[&str]) -> Result<HashMap<String, Status>, Failure>;
    async fn read(&self, path: &str, urgent: bool) -> Result<Vec<u8>, Failure>;
    async fn hash(&self, path: &str, urgent: bool) -> Result<String, Failure>;
    /// Runs a command that only reads. Any exit code gives a result; a signal or a timeout is an error.
    async fn sh(&self, script: &Script, options: ProbeOptions) -> Result<CommandResult, Failure>;
    /// The same for a command that may do anything, and so is never sent twice.
    async fn sh_once(&self, script: &Script, options: ProbeOptions) -> Result<CommandResult, Failure> {
        self.sh(script, options).await
    }
    /// The same for a built-in action's own script, which a simulated host answers from what it is about.
    async fn ask(&self, _question: Question<'_>, script: &Script) -> Result<CommandResult, Failure> {
        self.sh(script, ProbeOptions::default()).await
    }
    async fn facts(&self, options: ProbeOptions) -> Result<Value, Failure>;
    /// Says which paths will be looked at soon.
    async fn prefetch(&self, _paths: Vec<Prefetch>) -> Result<(), Failure> {
        Ok(())
    }
    /// The machine that kflow runs on, where `fetch` writes.
    fn here(&self) -> Arc<dyn Host>;
    fn is_local(&self) -> bool;
    fn epoch(&self) -> u64;

    // Changing.

    /// Makes the change. After `FailureKind::OutcomeUnknown`, only `settle` can tell whether it was made.
    async fn apply(&self, attempt: &Attempt<'_>, op: &Op) -> Result<CommandResult, Failure>;
    /// Makes small changes of single paths in one request, and stops after the first that fails. Those without an answer
    /// never ran. After an error none has, unless it is `FailureKind::OutcomeUnknown`.
    async fn apply_in_order(&self, _changes: &[(Attempt<'_>, &Op)]) -> Result<Vec<Answer>, Failure> {
        Err(Failure::new("this host takes one change at a time"))
    }
    /// Asks how an attempt came out, and stops it from starting if it has not. `undo` was planned with it.
    async fn settle(&self, attempt: &str, undo: Option<&Op>, patience: Duration) -> Result<Settled, Failure>;
    /// Has the host run `undo`, in this order, unless it is disarmed within `after`. Arming again replaces both.
    async fn arm(&self, id: &str, after: Duration, undo: &[Op]) -> Result<Armed, Failure>;
    /// Whether the switch has fired. Asking decides nothing.
    async fn has_fired(&self, _id: &str) -> Result<bool, Failure> {
        Ok(false)
    }
    async fn disarm(&self, id: &str, patience: Duration) -> Result<Deadman, Failure>;

    // The host's own records.

    /// Takes the host for this run. It fails with `FailureKind::Held` if another run holds it, or has changed it since.
    async fn claim(&self) -> Result<(), Failure>;
    async fn release(&self, how: Release) -> Result<(), Failure>;
    /// A run of this recipe, from any machine, that changed the host after this one did and was not undone.
    async fn newer_run(&self) -> Result<Option<String>, Failure>;
    /// Whether a change under this key still waits for its restart, from this run or an earlier one.
    async fn restart_is_due(&self, key: &str) -> Result<bool, Failure>;
    async fn clear_restart(&self, key: &str) -> Result<(), Failure>;
    /// What the undo of a path's change would find. It changes nothing.
    async fn note(&self, _change: &str, _epoch: u64, _stand_in: &StandIn<'_>) -> Result<Note, Failure> {
        Err(Failure::new("this host can't preview an undo"))
    }

    // What only a dry run's view has.

    /// Makes later looks see the operation's effect.
    fn pretend(&self, _op: &Op) {}
    /// The pretended operations that are not about one path.
    fn pretended(&self) -> Vec<Op> {
        Vec::new()
    }
    /// The paths that pretended operations write or remove, and whether each would exist.
    fn pretended_paths(&self) -> Vec<(String, bool)> {
        Vec::new()
    }
    /// The text of `/proc/mounts`.
    async fn mount_table(&self) -> Result<&str, Failure> {
        Ok("")
    }
    /// Whether a pretended operation changes this path or a folder above it.
    fn is_pretended(&self, _path: &str) -> bool {
        false
    }
}

/// What a built-in action wants to know.
#[derive(Clone, Copy)]
pub(crate) enum Question<'a> {
    /// A unit's state, as `systemctl show` gives it.
    Unit(&'a str),
    /// The installed packages.
    Packages,
    /// The versions that the index has of these packages. `version` is one that would do.
    Offers { names: &'a [String], version: &'a str },
    /// Whether something stands in the way of a change. It succeeds with no output if nothing does.
    Obstacle,
}

/// The machine, and the user that kflow acts as there.
pub(crate) struct Login {
    /// The same for two names of one machine.
    pub machine: String,
    pub state_folder: String,
    pub home: String,
    pub working_folder: String,
    pub user: Account,
    pub group: Account,
}

impl Login {
    /// Starts a path at the root, the home folder or the login's working folder, and tidies it.
    pub fn absolute(&self, path: &str) -> Result<String, Failure> {
        if path.is_empty() {
            return Err(Failure::new("the path is empty"));
        }
        if path.contains(['\n', '\0']) {
            return Err(Failure::new(format!("the path {path:?} holds a newline or NUL")));
        }
        let (base, rest) = match path.split_once('/').unwrap_or((path, "")) {
            ("", rest) => ("", rest),
            ("~", rest) => (self.home.as_str(), rest),
            _ => (self.working_folder.as_str(), path),
        };
        let parts: Vec<_> = base.split('/').chain(rest.split('/')).filter(|part| !matches!(*part, "" | ".")).collect();
        Ok(format!("/{}", parts.join("/")))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Search {
    /// The file's content will be needed too.
    pub content: bool,
    /// An earlier sighting will do, if nothing has changed the path since.
    pub cached: bool,
    pub urgent: bool,
}

/// A path that an action will look at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefetch {
    pub path: String,
    /// The action needs the file's content too.
    pub content: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct ProbeOptions {
    pub timeout: Duration,
    /// The probe is a watch's sample, which never queues behind steps.
    pub watch: bool,
}

impl Default for ProbeOptions {
    fn default() -> Self {
        ProbeOptions { timeout: Duration::from_secs(300), watch: false }
    }
}

/// One try at one operation. The host keeps a record under its id, by which it can be settled later.
pub struct Attempt<'a> {
    /// Lower-case letters, digits and `-`; unique in the run.
    pub id: &'a str,
    pub timeout: Option<Duration>,
    /// A marker to set before the change, which says that a restart is owed.
    pub owes: Option<&'a str>,
    /// The output is not shown as it comes, and leaves the host once it has been sent.
    pub secret: bool,
    /// The dead-man switch whose revert ends this attempt.
    pub deadman: Option<&'a str>,
    /// Takes recent whole lines of a long command.
    pub output: &'a (dyn Fn(&str) + Sync),
}

/// What the host knows of an attempt.
#[derive(Clone, Debug, PartialEq)]
pub enum Settled {
    /// It changed nothing, and now never will.
    NeverRan,
    Exited(CommandResult),
    Running,
    /// It began, and its processes are gone without a record of its end.
    Died,
    /// The run's records are gone: the host was rebuilt, or its state folder removed.
    StateMissing,
    /// The path is neither as before the change nor as after it.
    Conflict(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Armed {
    /// The timer is a systemd unit, which reverts at the next boot too.
    pub survives_reboot: bool,
}

/// Who won: kflow, or the host's timer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deadman {
    Disarmed,
    Reverted,
    RevertFailed(String),
}

/// How a run lets go of a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Release {
    Changed,
    /// Nothing of the run is left, so it doesn't stand in the way of undoing the run before it.
    Undone,
    /// Its records and backups go too.
    Pruned,
}

/// What stands for a path while a rollback is previewed, because the undos before this one have not really happened.
#[derive(Clone, Copy)]
pub(crate) struct StandIn<'a> {
    pub path: &'a str,
    /// Where the thing is now that would be at the path by then, if there would be any.
    pub location: Option<&'a str>,
    /// The start of the fingerprint that it would have by then, if that differs.
    pub attributes: &'a str,
    /// Where the content is now that the change's backup would have by then, if that differs.
    pub backup: Option<&'a str>,
}

/// The host's note of one change of a path.
pub(crate) struct Note {
    pub stand: Stand,
    /// `replace`, `overwrite`, `attributes`, `setting`, `directory` or `remove`.
    pub how: String,
    /// The path's fingerprint before the change.
    pub before: String,
    pub backup: String,
    /// What lies in a folder that the undo needs gone.
    pub leftovers: Vec<String>,
}

pub(crate) enum Stand {
    /// There is nothing to undo.
    Before,
    After,
    /// The undo would fail for this reason.
    Obstructed(String),
}

/// What a run has cost on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct WireCounts {
    pub connections: u64,
    pub round_trips: u64,
}

pub(crate) fn superseded(newer: &str, host: &str, run: &str) -> String {
    format!("run {newer} has changed {host} since run {run}; roll that one back first")
}
