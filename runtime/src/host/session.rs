//! One host: what it said in its greeting, and the plain way to ask it something.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use kflow_lang::Value;
use tokio::sync::Semaphore;

use super::interface::Login;
use super::link::Links;
use super::pool::Shared;
use super::program::STATE_FORMAT;
use super::route::Route;
use super::view::View;
use super::wire::{Call, Reply, last_line};
use crate::failure::{Failure, FailureKind};
use crate::op::entry::{Account, sha256};
use crate::sync::locked;
use crate::transport::{Identity, Target};

/// Requests at once on one host. sshd allows ten sessions by default, and watches need some.
const MOST_SHELLS: usize = 8;
/// For kflow's own requests, the longest of which hashes a large file. The transport notices a dead link sooner.
pub(super) const PATIENCE: Duration = Duration::from_secs(30 * 60);

/// The way to one host.
pub struct Session {
    pub(super) this: Weak<Session>,
    pub(super) shared: Arc<Shared>,
    pub(super) target: Route,
    pub(super) known: Arc<Mutex<Known>>,
    pub(super) identity: Mutex<Option<Identity>>,
    pub(super) links: Mutex<Links>,
    pub(super) opening: tokio::sync::Mutex<()>,
    pub(super) claiming: tokio::sync::Mutex<()>,
    pub(super) turns: Semaphore,
    here: OnceLock<Arc<Session>>,
}

/// What is known of a host, whichever connection learnt it.
#[derive(Default)]
pub(super) struct Known {
    pub greeting: Option<Arc<Login>>,
    pub owed: HashSet<String>,
    pub claimed: bool,
    /// A batch of edits was left out, as all are where `cp` can't copy attributes or a file can't be renamed.
    pub edits_singly: bool,
    /// Attempts whose output is still on the host although it has been read.
    pub read_output: Vec<String>,
    /// With the time of asking, on the clock of `Writes`.
    pub facts: Option<(u64, Value)>,
    pub view: View,
}

impl Session {
    pub(super) fn new(shared: Arc<Shared>, target: Route, known: Arc<Mutex<Known>>) -> Arc<Session> {
        Arc::new_cyclic(|this| Session {
            this: this.clone(),
            shared,
            target,
            known,
            identity: Mutex::default(),
            links: Mutex::default(),
            opening: tokio::sync::Mutex::default(),
            claiming: tokio::sync::Mutex::default(),
            turns: Semaphore::new(MOST_SHELLS),
            here: OnceLock::new(),
        })
    }

    /// Connects, and says who answered.
    pub async fn identity(&self) -> Result<Identity, Failure> {
        if locked(&self.identity).is_none() {
            self.borrow_shell(true).await?.give_back();
        }
        Ok(locked(&self.identity).clone().expect("starting a shell sets the identity"))
    }

    pub(super) async fn greeting(&self) -> Result<Arc<Login>, Failure> {
        if locked(&self.known).greeting.is_none() {
            self.identity().await?;
        }
        Ok(locked(&self.known).greeting.clone().expect("starting a shell sets the greeting"))
    }

    /// This machine, where `fetch` writes.
    pub(super) fn here(&self) -> &Arc<Session> {
        let target = || Target { name: "local".into(), local: true, ..Target::default() }.into();
        self.here.get_or_init(|| Session::new(self.shared.clone(), target(), Arc::default()))
    }

    /// The run's id as a file name.
    pub(super) fn run_name(&self) -> String {
        let run = &self.shared.caller.run;
        let is_plain = run.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if is_plain && (1..=100).contains(&run.len()) { run.clone() } else { key(&[run]) }
    }

    /// Markers belong to a recipe and to one name of the host.
    pub(super) fn alias_key(&self) -> String {
        key(&[&self.shared.caller.recipe, &self.target.name])
    }

    /// The call that greets a new shell, whose first argument is the state folder from the host's environment.
    pub(super) fn hello(&self, mark: &str) -> String {
        let (alias, run, recipe) = (self.alias_key(), self.run_name(), key(&[&self.shared.caller.recipe]));
        format!("k_hello {mark} {alias} \"$1\" {run} {} {recipe}", self.shared.caller.epoch)
    }

    pub(super) fn note_greeting(&self, reply: Reply) -> Result<(), String> {
        let hello = reply.text("hello").filter(|_| reply.succeeded);
        let hello = hello.ok_or_else(|| last_line(&reply.complaint).unwrap_or("`sh` gave no greeting").to_owned())?;
        // Whatever the login printed last comes before the fields.
        let fields: Vec<_> = hello.rsplit('\n').collect();
        let [id, working_folder, home, state_folder, boot, machine, format, ..] = fields[..] else {
            return Err("`sh` gave a garbled greeting".into());
        };
        if !format.is_empty() && format != STATE_FORMAT {
            return Err(format!("{state_folder} has format {format}, and this kflow reads only format {STATE_FORMAT}"));
        }
        let mut known = locked(&self.known);
        if known.greeting.is_none() {
            known.owed = reply.frames.iter().filter(|frame| frame.tag == "owed").map(|frame| frame.text()).collect();
            known.greeting = Some(Arc::new(Login {
                // Cloned machines can share the first id, and containers the second.
                machine: format!("{machine}/{boot}"),
                state_folder: state_folder.into(),
                home: home.into(),
                working_folder: working_folder.into(),
                user: Account::from_id_output(id, "uid="),
                group: Account::from_id_output(id, "gid="),
            }));
        }
        Ok(())
    }

    /// Makes a request that is safe to repeat, and repeats it if an idle link turns out to be dead.
    pub(super) async fn ask(&self, call: &Call, urgent: bool, patience: Duration) -> Result<Reply, Failure> {
        loop {
            let mut lease = self.lease(urgent).await?;
            let answer = tokio::time::timeout(patience, lease.shell.call(call, &mut |_| false)).await;
            if let Ok(Ok(reply)) = answer {
                lease.give_back();
                return Ok(reply);
            }
            let reused = lease.reused;
            lease.lose();
            let name = &self.target.name;
            match answer {
                _ if !call.is_repeatable => {
                    let why = format!("the link to {name} was lost, so the command may or may not have run");
                    return Err(Failure::of(FailureKind::OutcomeUnknown, why));
                }
                Ok(_) if reused => {}
                Ok(_) => return Err(Failure::of(FailureKind::NotStarted, format!("the link to {name} was lost"))),
                Err(_) => return Err(Failure::of(FailureKind::NotStarted, format!("{name} stopped answering"))),
            }
        }
    }

    /// Makes one of kflow's own requests, and fails with the host's complaint.
    pub(super) async fn query(&self, call: Call, doing: &str) -> Result<Reply, Failure> {
        self.ask(&call.query(), false, PATIENCE).await?.checked(doing)
    }

    /// Like `query`, for a request that must not wait for running commands.
    pub(super) async fn query_urgently(&self, call: Call, doing: &str) -> Result<Reply, Failure> {
        self.ask(&call.query(), true, PATIENCE).await?.checked(doing)
    }
}

/// A file name that stands for some texts.
pub(super) fn key(texts: &[&str]) -> String {
    sha256(texts.join("\0").as_bytes())[..20].into()
}
