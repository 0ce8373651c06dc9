//! Carries out a plan: forward, backward, as a preview or as a rehearsal.

mod ad_hoc;
mod apart;
mod bridge;
mod condition;
mod context;
mod drive;
mod evaluate;
mod fleet;
mod forecast;
mod forward;
mod gauge;
mod locks;
mod losses;
mod passwords;
mod rehearse;
mod schedule;
mod step;
mod summary;
mod targets;
mod undo;
mod watch;

pub use ad_hoc::{Answer, Inquiry};
pub(crate) use context::{Context, Losses, Options, Purpose};
pub(crate) use drive::drive;
pub(crate) use summary::ways_on;
pub(crate) use targets::reach;
