//! What the benchmark's work costs, in the counts that no load on the machine can change.

use std::fs;

use crate::support::{Ran, Sandbox, Sshd, output_of};

const WORK: &str = include_str!("../bench/work/work.kf");
const CHANGES: u64 = 40;
/// Each has a guard.
const COMMANDS: u64 = 10;

/// Programs that the host's side may start. Each is wrapped by a script that counts it.
const PROGRAMS: [&str; 17] = [
    "cat",
    "chmod",
    "chown",
    "cp",
    "head",
    "id",
    "ln",
    "mkdir",
    "mktemp",
    "mv",
    "readlink",
    "rm",
    "sed",
    "setsid",
    "sha256sum",
    "stat",
    "sync",
];

fn run(sandbox: &Sandbox, hosts: &str) -> Ran {
    sandbox.write("hosts.ini", format!("[web]\n{hosts}\n"));
    sandbox
        .run(WORK, &["-i", "hosts.ini", "--set", &format!("root={}", sandbox.path("hosts").display()), "--json"])
        .ok()
}

#[track_caller]
fn assert_at_most(what: &str, count: u64, most: u64) {
    assert!(count <= most, "{count} {what}, where {most} were enough");
}

#[test]
fn plain_changes_share_a_round_trip_and_a_journal_sync_and_a_rerun_syncs_nothing() {
    let tools = Sandbox::new();
    let log = tools.write("started", "");
    for program in PROGRAMS {
        let real = output_of(tools.program("sh").args(["-c", "command -v $0", program]));
        let wrapper = format!("#!/bin/sh\necho {program} $# >>{}\nexec {} \"$@\"\n", log.display(), real.trim());
        tools.write_executable(&format!("bin/{program}"), &wrapper);
    }
    let sshd = Sshd::with_path(&format!("{}:/usr/bin:/bin", tools.path("bin").display()));
    let sandbox = Sandbox::with_sshd(&sshd);
    fs::create_dir_all(sandbox.path("hosts/h1")).unwrap();
    let take_programs_and_syncs = || {
        let started = tools.read("started");
        tools.write("started", "");
        let synced_paths = started.lines().filter_map(|line| line.strip_prefix("sync ")?.parse::<u64>().ok());
        (started.lines().count() as u64, synced_paths.sum::<u64>())
    };

    let first = run(&sandbox, "h1");
    let (programs, syncs) = take_programs_and_syncs();
    assert_eq!(first.changed_steps() as u64, CHANGES);
    assert_eq!((first.cost("connections"), sshd.logins()), (1, 1));
    // On a slow machine, what was read grows old and is read again a few times.
    assert_at_most("round trips", first.cost("round_trips"), 2 * COMMANDS + 12);
    assert_at_most("journal syncs", first.cost("journal_syncs"), COMMANDS + 6);
    assert_at_most("programs on the host", programs, 3 * CHANGES);
    assert_eq!(syncs, 112, "paths synced on the host: with fewer, a change may not be durable");

    let again = run(&sandbox, "h1");
    let (programs, syncs) = take_programs_and_syncs();
    assert_at_most("round trips", again.cost("round_trips"), 5);
    assert_at_most("programs on the host", programs, 10);
    assert_eq!((again.cost("journal_syncs"), syncs), (0, 0));
}
