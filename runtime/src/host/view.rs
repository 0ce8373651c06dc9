//! The cache of what was seen at a host's paths, and the record of writes that tells when it is out of date.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use super::interface::Prefetch;
use crate::failure::Failure;
use crate::op::entry::{Access, Entry, folders_above};

/// Others change hosts too, so nothing older than this is believed.
const FRESH_FOR: Duration = Duration::from_secs(5);
const MOST_PATHS_AT_ONCE: usize = 256;

/// When this run last changed what. It is shared, because several host names may be one machine.
#[derive(Default)]
pub(super) struct Writes {
    clock: u64,
    forgotten: u64,
    machines: HashMap<String, MachineWrites>,
}

#[derive(Default)]
struct MachineWrites {
    /// The last change that may have moved any path.
    reshaped: u64,
    latest: u64,
    /// By the hash of each spelling of what was written, or made on the way. A collision only costs a second look.
    names: HashMap<u64, u64>,
}

fn hash(name: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(name)
}

impl Writes {
    pub fn now(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn forget_all(&mut self) {
        self.forgotten = self.now();
    }

    pub fn is_forgotten(&self, time: u64) -> bool {
        time < self.forgotten
    }

    pub fn note_reshaped(&mut self, machine: &str) {
        self.machines.entry(machine.into()).or_default().reshaped = self.now();
    }

    pub fn note_path(&mut self, machine: &str, entry: &Entry) {
        let now = self.now();
        let writes = self.machines.entry(machine.into()).or_default();
        let missing = entry.path[entry.nearest_folder.len()..].matches('/').count().saturating_sub(1);
        let spellings = entry.places.iter().chain([&entry.path]);
        let names = spellings.flat_map(|name| folders_above(name).take(missing).chain([name.as_str()]));
        let inode = entry.status.as_ref().map(|status| status.inode.as_str());
        writes.names.extend(names.chain(inode).map(|name| (hash(name), now)));
        writes.latest = now;
    }

    fn outdates(&self, machine: &str, time: u64, entry: Option<&Entry>) -> bool {
        let Some(writes) = self.machines.get(machine) else { return self.is_forgotten(time) };
        let written = match entry.filter(|entry| entry.access != Access::Blocked) {
            Some(entry) => {
                let inode = entry.status.as_ref().map(|status| &status.inode);
                let names = [&entry.path].into_iter().chain(entry.places.first()).chain(inode);
                names.filter_map(|name| writes.names.get(&hash(name)).copied()).max().unwrap_or(0)
            }
            // What was in the way may be a link to any folder that has been made since.
            None => writes.latest,
        };
        self.forgotten.max(writes.reshaped).max(written) > time
    }
}

struct Sighting {
    found: Result<Entry, Failure>,
    /// When the host was asked, on the clock of `Writes` and on the real one.
    time: u64,
    instant: Instant,
}

#[derive(Default)]
pub(super) struct View {
    sightings: HashMap<String, Sighting>,
    /// When a command last ended on the host.
    dropped: u64,
    /// What coming actions will look at, by its place in their order.
    unread: BTreeMap<usize, Prefetch>,
    places: HashMap<String, usize>,
    /// How many paths were looked up since the last request, if there has been one.
    lookups: Option<usize>,
}

impl View {
    pub fn expect(&mut self, path: String, content: bool) {
        let end = self.unread.last_key_value().map_or(0, |(last, _)| last + 1);
        let place = *self.places.entry(path.clone()).or_insert(end);
        self.unread.entry(place).or_insert(Prefetch { path, content }).content |= content;
    }

    pub fn get(&mut self, path: &str, writes: &Writes, machine: &str) -> Option<Result<Entry, Failure>> {
        if let Some(place) = self.places.remove(path) {
            self.unread.remove(&place);
            self.lookups = self.lookups.map(|count| count + 1);
        }
        self.fresh(path, writes, machine).map(|sighting| sighting.found.clone())
    }

    fn fresh(&self, path: &str, writes: &Writes, machine: &str) -> Option<&Sighting> {
        self.sightings.get(path).filter(|sighting| {
            sighting.time > self.dropped
                && sighting.instant.elapsed() < FRESH_FOR
                && !writes.outdates(machine, sighting.time, sighting.found.as_ref().ok())
        })
    }

    /// The coming paths to read along with one that is needed now. Where commands keep emptying the cache, few of
    /// them would be used, so their number follows how many were used last time.
    pub fn next_batch(&mut self, writes: &Writes, machine: &str) -> Vec<Prefetch> {
        let most = self.lookups.replace(0).map_or(MOST_PATHS_AT_ONCE, |used| (used * 4).clamp(8, MOST_PATHS_AT_ONCE));
        let missing = self.unread.values().take(most).filter(|next| self.fresh(&next.path, writes, machine).is_none());
        missing.map(|next| Prefetch { path: next.path.clone(), content: next.content }).collect()
    }

    pub fn store(&mut self, found: impl IntoIterator<Item = (String, Result<Entry, Failure>)>, time: u64) {
        let instant = Instant::now();
        self.sightings.retain(|_, sighting| sighting.instant.elapsed() < FRESH_FOR);
        self.sightings.extend(found.into_iter().map(|(path, found)| (path, Sighting { found, time, instant })));
    }

    /// The fresh names of the file at a real path.
    pub fn names_of(&self, real: &str, writes: &Writes, machine: &str) -> Vec<String> {
        let leads_there = |sighting: &Sighting| sighting.found.as_ref().is_ok_and(|entry| entry.path == real);
        let names = self.sightings.iter().filter(|(_, sighting)| leads_there(sighting)).map(|(name, _)| name);
        names.filter(|name| self.fresh(name, writes, machine).is_some()).cloned().collect()
    }

    pub fn drop_before(&mut self, time: u64) {
        self.dropped = time;
        self.drop_entries();
    }

    pub fn is_dropped(&self, time: u64) -> bool {
        time < self.dropped
    }

    pub fn drop_entries(&mut self) {
        self.sightings = HashMap::new();
    }
}
