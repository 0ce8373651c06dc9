//! A session's connections, and the shells on them that requests borrow.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::SemaphorePermit;

use super::pool::Share;
use super::session::Session;
use super::shell::Shell;
use super::start::StartError;
use crate::failure::{Failure, FailureKind};
use crate::sync::locked;
use crate::transport::{Connection, LinkError, Local, MOST_DESCRIPTORS, Transport};

/// The pauses before connecting again to a host that has answered before, or that let us in and then hung up.
const RETRY_PAUSES: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];

pub(super) struct Link {
    connection: Arc<dyn Connection>,
    idle: Mutex<Vec<Shell>>,
    /// The server allows no more sessions on it.
    full: AtomicBool,
    _share: Share,
}

#[derive(Default)]
pub(super) struct Links {
    open: Vec<Arc<Link>>,
    last_used: Option<Instant>,
    terminal: bool,
    /// The last failure to start a shell, and its time. Without a time it stands for good.
    failure: Option<(Option<Instant>, Failure)>,
}

/// A shell that one request has to itself. Dropping the lease closes the shell, which may be in mid-reply.
pub(super) struct Lease<'a> {
    pub shell: Shell,
    /// The shell was idle before, so its link may have died unnoticed.
    pub reused: bool,
    link: Arc<Link>,
    session: &'a Session,
    _turn: Option<SemaphorePermit<'a>>,
}

impl Lease<'_> {
    pub fn give_back(self) {
        locked(&self.session.links).last_used = Some(Instant::now());
        locked(&self.link.idle).push(self.shell);
    }

    /// Gives up the whole connection, as its other shells are no better off.
    pub fn lose(self) {
        self.session.drop_link(&self.link);
    }
}

impl Session {
    /// Borrows a shell for one request. An urgent one does not wait for its turn behind steps.
    pub(super) async fn lease(&self, urgent: bool) -> Result<Lease<'_>, Failure> {
        self.shared.round_trips.fetch_add(1, Ordering::Relaxed);
        self.borrow_shell(urgent).await
    }

    pub(super) async fn borrow_shell(&self, urgent: bool) -> Result<Lease<'_>, Failure> {
        let turn = if urgent { None } else { self.turns.acquire().await.ok() };
        let lease = |(link, shell), reused| Lease { shell, reused, link, session: self, _turn: turn };
        if let Some(idle) = self.take_idle() {
            return Ok(lease(idle, true));
        }
        let asked = Instant::now();
        let _only_opener = self.opening.lock().await;
        if let Some(idle) = self.take_idle() {
            return Ok(lease(idle, true));
        }
        // Those who queued behind a failed connection share its failure instead of each waiting for their own.
        if let Some((when, failure)) = &locked(&self.links).failure
            && when.is_none_or(|when| when >= asked)
        {
            return Err(failure.clone());
        }
        Box::pin(self.open_shell()).await.map(|opened| lease(opened, false)).map_err(|error| self.note_failure(error))
    }

    fn take_idle(&self) -> Option<(Arc<Link>, Shell)> {
        locked(&self.links).open.iter().find_map(|link| {
            let mut idle = locked(&link.idle);
            std::iter::from_fn(|| idle.pop()).find_map(|mut shell| (!shell.has_ended()).then(|| (link.clone(), shell)))
        })
    }

    async fn open_shell(&self) -> Result<(Arc<Link>, Shell), StartError> {
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let has_room = |link: &&Arc<Link>| !link.full.load(Ordering::Relaxed) || Arc::strong_count(link) == 1;
            let old = locked(&self.links).open.iter().find(has_room).cloned();
            let is_new = old.is_none();
            let link = match old {
                Some(link) => link,
                None => match self.connect().await {
                    Ok(link) => link,
                    Err(error @ LinkError::Unreachable(_)) if locked(&self.identity).is_some() => {
                        tokio::time::sleep(pauses.next().ok_or(StartError::Link(error))?).await;
                        continue;
                    }
                    Err(error) => return Err(StartError::Link(error)),
                },
            };
            // A local shell has pipes of its own. It never waits for them, or a watch would wait behind steps.
            let room = if self.target.local && !is_new { self.shared.room_for_shell().await } else { None };
            let terminal = locked(&self.links).terminal;
            self.shared.round_trips.fetch_add(1, Ordering::Relaxed);
            let error = match Shell::start(&*link.connection, &self.target, terminal, |mark| self.hello(mark)).await {
                Ok((mut shell, reply)) => {
                    shell.room = room;
                    self.note_greeting(reply).map_err(|message| StartError::Failed { message, hint: None })?;
                    *locked(&self.identity) = Some(link.connection.identity());
                    return Ok((link, shell));
                }
                Err(error) => error,
            };
            // The session's list and this function each hold the link; any more are other requests.
            let is_shared = Arc::strong_count(&link) > 2;
            match error {
                StartError::NeedsTerminal if !terminal => locked(&self.links).terminal = true,
                StartError::Link(LinkError::SessionLimit) if is_shared => link.full.store(true, Ordering::Relaxed),
                StartError::Link(_) if !is_new => self.drop_link(&link),
                StartError::Link(LinkError::Unreachable(_)) => {
                    self.drop_link(&link);
                    tokio::time::sleep(pauses.next().ok_or(error)?).await;
                }
                error => return Err(error),
            }
        }
    }

    async fn connect(&self) -> Result<Arc<Link>, LinkError> {
        let (target, transport) = (&self.target, &self.shared.transport);
        let descriptors =
            if target.local { MOST_DESCRIPTORS } else { transport.login_descriptors(target, &target.ssh) };
        let mut share = self.shared.room_for_connection(&self.this, descriptors.min(MOST_DESCRIPTORS)).await;
        let connection = match target.local {
            true => Local::default().connect(target).await?,
            false => transport.connect_with(target, &target.ssh).await?,
        };
        share.shrink_to(connection.descriptors());
        self.shared.connections.fetch_add(1, Ordering::Relaxed);
        let link = Arc::new(Link { connection, idle: Mutex::default(), full: AtomicBool::default(), _share: share });
        locked(&self.links).open.push(link.clone());
        Ok(link)
    }

    fn note_failure(&self, error: StartError) -> Failure {
        let (name, program) = (&self.target.name, self.target.elevation.program());
        let when = (!matches!(error, StartError::WrongPassword)).then(Instant::now);
        let not_started = |message: String| Failure::of(FailureKind::NotStarted, message);
        let failure = match error {
            StartError::Link(error) => not_started(format!("can't connect to {name}: {error}")),
            StartError::NeedsTerminal => {
                not_started(format!("{program} on {name} wants a terminal, and refused the one it got"))
            }
            StartError::WrongPassword => not_started(format!("{program} on {name} refused the password")).with_hint(
                "correct the host's `sudo_password:`; it was tried only once, so as not to lock the account",
            ),
            StartError::Failed { message, hint } => {
                Failure { hint: hint.map(String::from), ..not_started(format!("on {name}, {message}")) }
            }
        };
        locked(&self.links).failure = Some((when, failure.clone()));
        failure
    }

    fn drop_link(&self, link: &Arc<Link>) {
        locked(&self.links).open.retain(|other| !Arc::ptr_eq(other, link));
    }

    /// Forgets every connection without a word, for when they can't be expected to answer.
    pub(super) fn drop_links(&self) {
        locked(&self.links).open.clear();
    }

    pub(super) fn is_in_use(&self) -> bool {
        !locked(&self.links).open.is_empty() || self.opening.try_lock().is_err()
    }

    pub(super) fn is_connected(&self) -> bool {
        locked(&self.links).open.iter().any(|link| !locked(&link.idle).is_empty())
    }

    /// Since when the session has had a connection that no request uses.
    pub(super) fn idle_since(&self) -> Option<Option<Instant>> {
        let links = locked(&self.links);
        links.open.iter().any(|link| Arc::strong_count(link) == 1).then_some(links.last_used)
    }

    /// Closes the connections that no request uses.
    pub(super) async fn disconnect(&self) {
        let idle: Vec<_> = locked(&self.links).open.extract_if(.., |link| Arc::strong_count(link) == 1).collect();
        locked(&self.known).view.drop_entries();
        for link in idle {
            locked(&link.idle).clear();
            let _ = tokio::time::timeout(Duration::from_secs(2), link.connection.close()).await;
        }
    }
}
