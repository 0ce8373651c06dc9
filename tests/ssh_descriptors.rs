//! Fleets that need more file descriptors than kflow has.

use crate::support::{Ran, Running, Sandbox, Sshd};

/// Runs a step's lines on each of some hosts, after shell commands that set its limits. `OUT` is a host's own folder.
fn run_limited(sandbox: &Sandbox, limits: &str, jobs: usize, (hosts, options): (usize, &str), lines: &str) -> Ran {
    let sshd = Sshd::start();
    let lines = lines.replace("OUT", &sandbox.path("out/{{ host.name }}").to_string_lossy());
    sandbox.recipe(&format!(
        r#"
        for n in 0..{hosts} {{ host "node{{{{ n }}}}", address: "127.0.1.{{{{ n % 15 + 1 }}}}"{options} }}
        step work on all {{ {lines} }}
        "#
    ));
    let command = format!("{limits} && exec \"$0\" run recipe.kf --json --jobs {jobs} --ssh-config \"$1\"");
    let mut limited = sandbox.program("bash");
    let ran =
        Running::start(limited.args(["-c", &command, env!("CARGO_BIN_EXE_kflow")]).arg(sshd.config())).wait().ok();
    assert_eq!(ran.statuses().iter().filter(|(_, status)| status == "changed").count(), hosts);
    ran
}

fn logins_of_48_hosts(limits: &str, options: &str) -> u64 {
    let ran = run_limited(&Sandbox::new(), limits, 4, (48, options), r#"dir "OUT""#);
    ran.events_named("run_finished")[0]["cost"]["connections"].as_u64().unwrap()
}

#[test]
fn more_hosts_than_descriptors_complete() {
    run_limited(&Sandbox::new(), "ulimit -n 64", 64, (80, ""), r#"dir "OUT""#);
}

#[test]
fn transfers_wait_for_descriptors() {
    let sandbox = Sandbox::new();
    let large = "x".repeat(2 << 20);
    sandbox.write("large", &large);
    sandbox.write("tree/a/b/c/small", "small");
    let lines =
        r#"dir "OUT/tree", source: "tree"; file "OUT/large", source: "large"; fetch "OUT/large", to: "OUT/back""#;
    run_limited(&sandbox, "ulimit -n 80", 64, (48, ""), lines);
    assert_eq!(sandbox.read("out/node47/tree/a/b/c/small"), "small");
    assert!(sandbox.read("out/node47/back") == large);
}

#[test]
fn inherited_descriptors_are_not_given_to_hosts() {
    let limits = r#"ulimit -n 128 && for n in {10..59}; do eval "exec $n</dev/null"; done"#;
    run_limited(&Sandbox::new(), limits, 4, (80, ""), r#"dir "OUT""#);
}

#[test]
fn a_fleet_that_nearly_fits_the_descriptors_logs_in_about_once_per_host() {
    // About 44 are left for connections, and four logins at once reserve two each. The others log in again to be released.
    let logins = logins_of_48_hosts("ulimit -n 88", "");
    assert!((49..=60).contains(&logins), "{logins} logins");
}

#[test]
fn hosts_that_share_a_jump_connection_stay_connected_beyond_the_descriptors() {
    assert_eq!(logins_of_48_hosts("ulimit -n 88", r#", jump: "127.0.0.1""#), 48);
}

#[test]
fn a_low_soft_limit_on_descriptors_is_raised() {
    assert_eq!(logins_of_48_hosts("ulimit -Sn 88", ""), 48);
}
