//! The `sh` program that runs on a host, as it is sent.

use std::sync::LazyLock;

use crate::op::without_comments;

/// The version of the state folder's layout.
pub(super) const STATE_FORMAT: &str = "1";

/// All that probes and previews need. It has no function that changes the host.
pub(super) static READING: LazyLock<String> = LazyLock::new(|| {
    without_comments(&[
        include_str!("sh/session.sh"),
        include_str!("sh/command.sh"),
        include_str!("sh/watch.sh"),
        include_str!("sh/look.sh"),
    ])
});

/// Sent to a shell ahead of its first request about the state folder.
pub(super) static CHANGING: LazyLock<String> = LazyLock::new(|| {
    without_comments(&[
        include_str!("sh/state.sh"),
        include_str!("sh/turn.sh"),
        include_str!("sh/parents.sh"),
        include_str!("sh/change.sh"),
        include_str!("sh/batch.sh"),
        include_str!("sh/edits.sh"),
        include_str!("sh/remove.sh"),
        include_str!("sh/restore.sh"),
        include_str!("sh/setting.sh"),
        include_str!("sh/tree.sh"),
        include_str!("sh/deadman.sh"),
    ])
});
