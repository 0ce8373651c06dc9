//! Fleets that need more file descriptors than kflow has.

use crate::support::{Ran, Running, Sandbox, Sshd};

/// Runs the recipe after shell commands that set its limits.
fn run_after(sandbox: &Sandbox, sshd: &Sshd, limits: &str, jobs: usize) -> Ran {
    let command = format!("{limits} && exec \"$0\" run recipe.kf --json --jobs {jobs} --ssh-config \"$1\"");
    let mut limited = sandbox.program("bash");
    Running::start(limited.args(["-c", &command, env!("CARGO_BIN_EXE_kflow")]).arg(sshd.config())).wait().ok()
}

/// Runs a step's lines on each of some hosts. `OUT` is a host's own folder.
fn run_limited(sandbox: &Sandbox, limits: &str, jobs: usize, (hosts, options): (usize, &str), lines: &str) -> Ran {
    let lines = lines.replace("OUT", &sandbox.path("out/{{ host.name }}").to_string_lossy());
    sandbox.recipe(&format!(
        r#"
        for n in 0..{hosts} {{ host "node{{{{ n }}}}", address: "127.0.1.{{{{ n % 15 + 1 }}}}"{options} }}
        step work on all {{ {lines} }}
        "#
    ));
    let ran = run_after(sandbox, &Sshd::start(), limits, jobs);
    assert_eq!(ran.changed_steps(), hosts);
    ran
}

fn logins_of_36_hosts(limits: &str, options: &str) -> u64 {
    run_limited(&Sandbox::new(), limits, 4, (36, options), r#"dir "OUT""#).cost("connections")
}

#[test]
fn more_hosts_than_descriptors_complete() {
    run_limited(&Sandbox::new(), "ulimit -n 64", 64, (80, ""), r#"require exists("/"); dir "OUT""#);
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
fn each_shell_of_a_local_host_is_counted() {
    let (sshd, sandbox) = (Sshd::start(), Sandbox::new());
    sandbox.recipe(
        r#"
        for n in 0..60 { host "node{{ n }}", address: "127.0.1.{{ n % 15 + 1 }}", groups: ["remote"] }
        for n in 0..4 { host "desk{{ n }}", local: true }
        stage connect on remote { step look { require exists("/") } }
        stage work { parallel { for n in 0..4 {
          step "wait{{ n }}" on remote.extract(8 * n, 8) { via hosts["desk{{ n }}"]; run `sleep 1`; rollback none }
        } } }
        "#,
    );
    assert_eq!(run_after(&sandbox, &sshd, "ulimit -n 112", 64).changed_steps(), 32);
}

#[test]
fn a_local_watch_gets_its_shell_while_steps_hold_every_descriptor() {
    let (sshd, sandbox) = (Sshd::start(), Sandbox::new());
    sandbox.recipe(
        r#"
        stage work {
          watch all_began { check `test "$(ls | grep -c ^began)" != 8 || touch seen` }
          parallel { for n in 0..8 {
            step "wait{{ n }}" { timeout 2m; rollback none; run `touch began{{ n }}; until test -e seen; do sleep 0.1; done` }
          } }
        }
        "#,
    );
    let ran = run_after(&sandbox, &sshd, "ulimit -n 64", 64);
    assert_eq!((ran.changed_steps(), ran.cost("connections")), (8, 1));
}

#[test]
fn inherited_descriptors_are_not_given_to_hosts() {
    let limits = r#"ulimit -n 128 && for n in {10..59}; do eval "exec $n</dev/null"; done"#;
    run_limited(&Sandbox::new(), limits, 4, (80, ""), r#"dir "OUT""#);
}

#[test]
fn a_fleet_that_nearly_fits_the_descriptors_logs_in_about_once_per_host() {
    // Connections get 32, and four logins at once reserve two each. The others log in again to be released.
    let logins = logins_of_36_hosts("ulimit -n 64", "");
    assert!((37..=44).contains(&logins), "{logins} logins");
}

#[test]
fn hosts_that_share_a_jump_connection_stay_connected_beyond_the_descriptors() {
    assert_eq!(logins_of_36_hosts("ulimit -n 64", r#", jump: "127.0.0.1""#), 36);
}

#[test]
fn a_low_soft_limit_on_descriptors_is_raised() {
    assert_eq!(logins_of_36_hosts("ulimit -Sn 64", ""), 36);
}
