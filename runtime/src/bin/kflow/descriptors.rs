//! The process's file descriptors, whose number decides how many hosts stay connected.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// For the journal, a recipe's files, signals and the terminal.
const OWN: usize = 24;
/// For the moment in which one of the runtime's threads starts a program or reads a key.
const FOR_EACH_CORE: usize = 4;
const MOST_CORES: usize = 24;

/// The usual soft limit of 1,024 can't keep a thousand hosts connected. Each connection costs memory, so it rises little.
pub fn allow_more() {
    const WANTED: u64 = 1200;
    let limit = getrlimit(Resource::Nofile);
    let allowed = limit.maximum.map_or(WANTED, |most| most.min(WANTED));
    if limit.current.is_some_and(|current| current < allowed) {
        // With fewer, hosts merely log in more often.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(allowed), ..limit });
    }
}

/// How many can't go to hosts. The open ones include all that the parent process has passed on.
pub fn spare() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_CORES);
    OWN + FOR_EACH_CORE * cores + std::fs::read_dir("/dev/fd").map_or(OWN, Iterator::count)
}
