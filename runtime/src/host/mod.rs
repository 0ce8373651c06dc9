//! Everything between an operation and a transport: connections, the shell on each host, and its state folder.

mod apply;
mod deadman;
mod entry;
mod facts;
mod link;
mod look;
mod overlay;
mod pool;
mod probe;
mod program;
mod reboot;
mod records;
mod render;
mod session;
mod shell;
#[cfg(test)]
mod tests;
mod view;
mod wire;

pub use apply::Attempt;
pub use deadman::Deadman;
pub(crate) use entry::{Access, Account, Entry, Kind, Status, sha256};
pub use pool::Hosts;
pub use probe::ProbeOptions;
pub(crate) use program::without_comments;
pub use records::Settled;
pub use session::Session;
pub(crate) use shell::random_name;
pub use view::Prefetch;
