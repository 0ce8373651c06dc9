//! What the tests share: a sandbox for the binary, a real sshd, a faulty link and snapshots of a tree.

#![allow(dead_code, unused_imports)]

mod accounts;
pub mod client;
mod fleet;
mod proxy;
mod sandbox;
mod shells;
mod snapshot;
mod sshd;

use std::process::Command;
use std::time::{Duration, Instant};

pub use accounts::Accounts;
pub use fleet::Fleet;
pub use proxy::Proxy;
pub use sandbox::{Ran, Running, Sandbox};
pub use shells::find_program;
pub use snapshot::Snapshot;
pub use sshd::{Sshd, keygen};

/// Only a hang reaches this limit, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Polls until `done`, and fails the test if that never comes.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !done() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The standard output of a program that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("can't start {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
