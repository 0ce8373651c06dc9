//! The way back. `extent` picks the steps, `retreat` orders them, `unwind` undoes one, and `foresee` previews that.

mod extent;
mod foresee;
mod lanes;
mod left;
mod retreat;
mod unwind;

pub(super) use extent::kept_nodes;
pub(super) use lanes::Lanes;
pub(super) use retreat::{expire, roll_back, undo_alone};
pub(super) use unwind::undo;
