//! One step on one host. `interpret` reads its lines, and a `Mode` says what they do: `apply` makes the changes,
//! `predict` foresees them, `observe` looks for a rehearsal, and `catch_up` replays a step that was interrupted.

pub(super) mod ahead;
pub(super) mod apply;
pub(super) mod attempt;
pub(super) mod catch_up;
pub(super) mod deadman;
mod describe;
pub(super) mod health;
pub(super) mod interpret;
mod lockout;
mod memory;
pub(super) mod observe;
pub(super) mod predict;
mod replay;
pub(super) mod restart;
pub(super) mod run;
mod secrecy;
pub(super) mod settle;
mod vet;
