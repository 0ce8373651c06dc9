//! Carries out a plan: forward, backward, as a preview or as a rehearsal.

mod action;
mod attempt;
mod condition;
mod context;
mod deadman;
mod evaluate;
mod forecast;
mod forward;
mod line;
mod locks;
mod observe;
mod rehearse;
mod rollback;
mod schedule;
mod sitting;
mod statements;
mod step;
mod summary;
mod targets;
mod unwind;
mod watch;

pub(crate) use context::{Context, Options, Purpose};
pub(crate) use sitting::sit;
pub(crate) use step::step_at;
pub(crate) use summary::ways_on;
pub(crate) use targets::reach;
