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
use crate::transport::{MOST_DESCRIPTORS, Transport};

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
    /// One for each connection, since even one that runs over another's descriptor takes memory.
    seats: Arc<Semaphore>,
    /// The file descriptors that connections and transfers may hold.
    room: Arc<Semaphore>,
    /// Some for transfers alone, or busy connections could take all the room and wait for each other.
    transfer_room: Arc<Semaphore>,
    connected: Mutex<Vec<Weak<Session>>>,
}

/// The files of this machine that an upload or a download has open at a time.
const TRANSFER_DESCRIPTORS: usize = 2;
/// However few descriptors there are, a thousand hosts behind a jump host stay connected.
const FEWEST_SEATS: usize = 1100;

/// What an open connection takes from the pool.
pub(super) struct Share {
    _seat: OwnedSemaphorePermit,
    descriptors: OwnedSemaphorePermit,
}

impl Share {
    pub fn shrink_to(&mut self, descriptors: usize) {
        drop(self.descriptors.split(self.descriptors.num_permits().saturating_sub(descriptors)));
    }
}

impl Pool {
    /// It leaves `spare` file descriptors to the rest of the program.
    pub fn new(transport: Arc<dyn Transport>, spare: usize, caller: Caller) -> Pool {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let room = descriptors.saturating_sub(spare as u64).clamp(32, 4096) as usize;
        let shared = Shared {
            transport,
            caller,
            connections: AtomicU64::default(),
            round_trips: AtomicU64::default(),
            writes: Mutex::default(),
            attempts: Mutex::default(),
            seats: Arc::new(Semaphore::new(room.max(FEWEST_SEATS))),
            room: Arc::new(Semaphore::new(room)),
            transfer_room: Arc::new(Semaphore::new(2 * TRANSFER_DESCRIPTORS)),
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
    pub async fn room_for_connection(&self, session: &Weak<Session>, descriptors: usize) -> Share {
        let seat = self.make_room(&[&self.seats], 1).await;
        let share = Share { _seat: seat, descriptors: self.make_room(&[&self.room], descriptors).await };
        let mut connected = locked(&self.connected);
        connected.retain(|other| !other.ptr_eq(session) && other.upgrade().is_some_and(|other| other.is_in_use()));
        connected.push(session.clone());
        share
    }

    /// The caller must have its shell already, so that whoever holds this room can finish.
    pub async fn room_for_transfer(&self) -> OwnedSemaphorePermit {
        self.make_room(&[&self.transfer_room, &self.room], TRANSFER_DESCRIPTORS).await
    }

    /// For a further shell on a local host, if busy connections have left any.
    pub async fn room_for_shell(&self) -> Option<OwnedSemaphorePermit> {
        self.try_making_room(&[&self.room], MOST_DESCRIPTORS).await
    }

    async fn make_room(&self, rooms: &[&Arc<Semaphore>], count: usize) -> OwnedSemaphorePermit {
        loop {
            match self.try_making_room(rooms, count).await {
                Some(permit) => return permit,
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    /// Closes the connections that have been idle longest, until one of the rooms has `count` free.
    async fn try_making_room(&self, rooms: &[&Arc<Semaphore>], count: usize) -> Option<OwnedSemaphorePermit> {
        let take = |&room: &&Arc<Semaphore>| room.clone().try_acquire_many_owned(count as u32).ok();
        loop {
            if let Some(permit) = rooms.iter().find_map(take) {
                return Some(permit);
            }
            let connected: Vec<_> = locked(&self.connected).iter().filter_map(Weak::upgrade).collect();
            let idle = connected.into_iter().filter_map(|session| Some((session.idle_since()?, session)));
            let (_, longest) = idle.min_by_key(|(since, _)| *since)?;
            longest.disconnect().await;
        }
    }
}
