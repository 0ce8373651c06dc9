//! The way back. `retreat` picks the steps and their order, `unwind` undoes one, and `foresee` previews that.

mod foresee;
mod lanes;
mod left;
mod retreat;
mod unwind;

pub(super) use lanes::Lanes;
pub(super) use retreat::{expire, roll_back};
pub(super) use unwind::undo;
