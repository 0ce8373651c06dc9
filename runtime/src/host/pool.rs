//! The sessions of one run, and the limit on how many connections they keep open.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::interface::{Caller, Host, Hosts, WireCounts};
use super::route::Route;
use super::session::Session;
use super::view::Writes;
use crate::failure::Failure;
use crate::sync::locked;
use crate::transport::Transport;

/// The hosts of one sitting of a run. Nothing is written on a host until it is claimed.
pub struct Pool {
    shared: Arc<Shared>,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
}

pub(super) struct Shared {
    pub transport: Arc<dyn Transport>,
    pub caller: Caller,
    pub connections: AtomicU64,
    pub round_trips: AtomicU64,
    pub writes: Mutex<Writes>,
    /// The attempts of this sitting. The record of any other must be older than this sitting.
    pub attempts: Mutex<HashSet<String>>,
    /// The file descriptors that connections may hold, in the unit of `permits_for`.
    room: Arc<Semaphore>,
    connected: Mutex<Vec<Weak<Session>>>,
}

/// A connection that runs over another's descriptor still takes memory, so it counts as half of one.
pub(super) fn permits_for(descriptors: usize) -> usize {
    (2 * descriptors).max(1)
}

impl Pool {
    pub fn new(transport: Arc<dyn Transport>, caller: Caller) -> Pool {
        // The rest of the program needs some too.
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let room = descriptors.saturating_sub(128).clamp(32, 4096);
        let shared = Shared {
            transport,
            caller,
            connections: AtomicU64::default(),
            round_trips: AtomicU64::default(),
            writes: Mutex::default(),
            attempts: Mutex::default(),
            room: Arc::new(Semaphore::new(permits_for(room as usize))),
            connected: Mutex::default(),
        };
        Pool { shared: Arc::new(shared), sessions: Mutex::default() }
    }

    /// The host's session. It connects on first use, and again when its link has dropped.
    pub fn session(&self, target: &Route) -> Arc<Session> {
        let mut sessions = locked(&self.sessions);
        let new = || Session::new(self.shared.clone(), target.clone(), Arc::default());
        sessions.entry(target.name.clone()).or_insert_with(new).clone()
    }

    fn new_session(&self, target: &Route) -> Arc<Session> {
        Session::new(self.shared.clone(), target.clone(), self.session(target).known.clone())
    }
}

#[async_trait]
impl Hosts for Pool {
    fn host(&self, target: &Route) -> Arc<dyn Host> {
        self.session(target)
    }

    fn fresh(&self, target: &Route) -> Arc<dyn Host> {
        self.new_session(target)
    }

    fn renew(&self, target: &Route) {
        let session = self.new_session(target);
        locked(&self.sessions).insert(target.name.clone(), session);
    }

    async fn vet(&self, target: &Route) -> Result<(), Failure> {
        self.shared.transport.vet(target, &target.ssh).await.map_err(|error| Failure::new(error.to_string()))
    }

    fn is_connected(&self, host: &str) -> bool {
        locked(&self.sessions).get(host).is_some_and(|session| session.is_connected())
    }

    fn forget(&self) {
        locked(&self.shared.writes).forget_all();
    }

    fn counts(&self) -> WireCounts {
        WireCounts {
            connections: self.shared.connections.load(Ordering::Relaxed),
            round_trips: self.shared.round_trips.load(Ordering::Relaxed),
        }
    }

    /// Erases the output that was read from the hosts, and ends the connections.
    async fn close(&self) {
        let connected = std::mem::take(&mut *locked(&self.shared.connected));
        let closing = connected.iter().filter_map(Weak::upgrade).map(|session| async move {
            // A host that does not answer keeps the output until the run is pruned.
            let _ = tokio::time::timeout(Duration::from_secs(5), session.erase_output()).await;
            session.disconnect().await;
        });
        join_all(closing).await;
    }
}

impl Shared {
    /// Waits for room for one more connection, closing those that have been idle longest.
    pub async fn make_room(&self, session: &Weak<Session>, descriptors: usize) -> OwnedSemaphorePermit {
        let permit = loop {
            if let Ok(permit) = self.room.clone().try_acquire_many_owned(permits_for(descriptors) as u32) {
                break permit;
            }
            let connected: Vec<_> = locked(&self.connected).iter().filter_map(Weak::upgrade).collect();
            let idle = connected.into_iter().filter_map(|session| Some((session.idle_since()?, session)));
            match idle.min_by_key(|(since, _)| *since) {
                Some((_, session)) => session.disconnect().await,
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        };
        let mut connected = locked(&self.connected);
        connected.retain(|other| !other.ptr_eq(session) && other.upgrade().is_some_and(|other| other.is_in_use()));
        connected.push(session.clone());
        permit
    }
}
