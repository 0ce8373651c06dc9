//! Which of a step's variables outlast the run, and so can serve a rollback block after the run has finished.

use std::collections::HashSet;

use super::Checker;
use crate::source::Span;

#[derive(Default)]
pub(super) struct Lasting {
    secret: HashSet<String>,
    /// Read from a host, or worked out from such a value.
    from_hosts: HashSet<String>,
    pub needed_by_undo: Vec<(String, Span)>,
}

impl Lasting {
    /// `reads` are the variables in the new one's value.
    pub fn declare(&mut self, name: &str, secret: bool, from_host: bool, reads: &[(String, Span)]) {
        for (names, is_one) in [(&mut self.secret, secret), (&mut self.from_hosts, from_host)] {
            if is_one || reads.iter().any(|(read, _)| names.contains(read)) {
                names.insert(name.into());
            }
        }
    }

    /// In a step that `makes_secrets`, anything that a host said may hold one.
    pub fn warn(&self, checker: &mut Checker, makes_secrets: bool) {
        for (name, span) in &self.needed_by_undo {
            if self.secret.contains(name) || (makes_secrets && self.from_hosts.contains(name)) {
                let message =
                    "this value may hold a secret, so it is deleted when the run ends, and a later rollback fails";
                checker.problems.warning(*span, message).hint("look it up in the block, or read it in an earlier step");
            }
        }
    }
}
