//! The `sh` program that runs on a host, as it is sent.

use std::sync::LazyLock;

/// The version of the state folder's layout.
pub(super) const STATE_FORMAT: &str = "1";

/// All that probes and previews need. It has no function that changes the host.
pub(super) static READING: LazyLock<String> = LazyLock::new(|| {
    without_comments(&[include_str!("sh/session.sh"), include_str!("sh/command.sh"), include_str!("sh/look.sh")])
});

/// Sent to a shell ahead of its first request about the state folder.
pub(super) static CHANGING: LazyLock<String> = LazyLock::new(|| {
    without_comments(&[
        include_str!("sh/state.sh"),
        include_str!("sh/change.sh"),
        include_str!("sh/restore.sh"),
        include_str!("sh/deadman.sh"),
    ])
});

/// Joins shell files without their comments and indentation: bash reads a pipe one byte at a time.
pub(crate) fn without_comments(files: &[&str]) -> String {
    let lines = files.iter().flat_map(|file| file.lines()).map(str::trim_start);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).flat_map(|line| [line, "\n"]).collect()
}
