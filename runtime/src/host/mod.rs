//! Hosts: the interface, a dry run's view through it, and the real thing, which is a shell and a state folder.

mod apply;
mod bundle;
mod deadman;
mod disk_full;
mod facts;
mod interface;
mod link;
mod look;
mod paths;
mod pool;
mod preview;
mod probe;
mod program;
mod real;
mod reboot;
mod records;
mod render;
mod route;
mod session;
mod shell;
mod start;
#[cfg(test)]
mod tests;
mod tree;
mod view;
mod wire;

pub use interface::Prefetch;
pub(crate) use interface::*;
pub(crate) use pool::Pool;
pub(crate) use preview::{Previews, Rewind, preview_of};
pub(crate) use render::LARGEST_INLINE;
pub(crate) use route::{Elevation, Route};
