//! `package` on a host with dnf, which a double plays. The lab runs the real apt in a guest.

use serde_json::{Value, json};

use crate::support::{Sandbox, find_program};

const FAIL: &str = "\nstep boom { check `false` }";

/// Only BusyBox and the double are on the `PATH`, so no real package manager is in reach.
fn host(installed: Value, locked: Value) -> Sandbox {
    let mut sandbox = Sandbox::with_shell("busybox");
    // BusyBox's own `sh` and `setsid` would prefer its `rpm` to the double.
    let [shell, setsid] = ["dash", "setsid"].map(|name| find_program(name).display().to_string());
    sandbox.sh(&format!("rm -f bin/rpm bin/dpkg; ln -sf {shell} bin/sh; ln -sf {setsid} bin/setsid"));
    let python = sandbox.sh("python3 -c 'import sys; print(sys.executable)'");
    let double = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doubles/dnf");
    for (name, flag) in [("dnf", ""), ("rpm", "--as-rpm")] {
        sandbox.write_executable(
            &format!("bin/{name}"),
            &format!("#!/bin/sh\nexec {} -S {double} {flag} \"$@\"\n", python.trim()),
        );
    }
    let state = json!({
        "installed": installed,
        "locked": locked,
        "cached": {"web": ["0:1.2-1"], "web-lib": ["0:1.0-1"], "agent": ["1:1.35.0-1"]},
        "remote": {"web": ["0:1.2-1"], "web-lib": ["0:1.0-1"], "agent": ["1:1.35.0-1", "1:1.36.2-1", "1:1.36.2-2", "1:1.36.20-1"]},
        "requires": {"web": ["web-lib"]},
    });
    let path = sandbox.write("dnf.json", state.to_string());
    sandbox.env("DNF_DOUBLE", path);
    sandbox
}

fn packages(sandbox: &Sandbox) -> (Value, Value) {
    let state: Value = serde_json::from_str(&sandbox.read("dnf.json")).unwrap();
    (state["installed"].clone(), state["locked"].clone())
}

/// Checks the dry run, the undo and the second run on the way.
fn converge(sandbox: &Sandbox, line: &str) {
    let (recipe, before, untouched) = (format!("step it {{ {line} }}"), packages(sandbox), sandbox.read("dnf.json"));
    assert_eq!(sandbox.run(&recipe, &["--dry-run", "--json"]).ok().status("it@local"), "would_change");
    assert_eq!(sandbox.read("dnf.json"), untouched);
    assert_eq!(sandbox.run(&format!("{recipe}{FAIL}"), &["--json"]).exits(1).status("it@local"), "changed");
    assert_eq!(packages(sandbox), before);
    sandbox.run(&recipe, &[]).ok();
    assert_eq!(sandbox.run(&recipe, &["--json"]).ok().status("it@local"), "ok");
}

#[test]
fn an_install_is_undone_with_its_dependencies_and_a_removal_takes_no_others() {
    let sandbox = host(json!({"base": "0:1-1"}), json!({}));
    converge(&sandbox, r#"package "web""#);
    assert_eq!(packages(&sandbox).0, json!({"base": "0:1-1", "web": "0:1.2-1", "web-lib": "0:1.0-1"}));
    sandbox.run(r#"step it { package "web-lib", absent: true }"#, &[]).exits(1).says("is needed by");
    converge(&sandbox, r#"package ["web", "web-lib"], absent: true"#);
    assert_eq!(packages(&sandbox).0, json!({"base": "0:1-1"}));
}

#[test]
fn a_held_package_moves_to_a_version_pattern_only_when_told() {
    let old = json!({"agent": "1:1.35.0-1"});
    let sandbox = host(old.clone(), old.clone());
    sandbox.run(r#"step it { package "agent", version: "1.36.2-*" }"#, &[]).exits(1).says("is held");
    sandbox
        .run(r#"step it { package "agent", version: "9*", hold: true }"#, &[])
        .exits(1)
        .says("Unable to find a match");
    assert_eq!(packages(&sandbox), (old.clone(), old));
    converge(&sandbox, r#"package "agent", version: "1.36.2-*", hold: true"#);
    assert_eq!(packages(&sandbox), (json!({"agent": "1:1.36.2-2"}), json!({"agent": "1:1.36.2-2"})));
}

#[test]
fn a_dry_run_does_not_fail_on_what_a_pending_package_may_bring() {
    let sandbox = host(json!({}), json!({}));
    let owned = r#"dir "data", owner: "user-of-web""#;
    sandbox.run(&format!("step it {{ {owned} }}"), &["--dry-run"]).says("has no user");
    let ran = sandbox
        .run(&format!("step install {{ package \"web\" }}\nstep it {{ {owned} }}"), &["--dry-run", "--json"])
        .ok();
    assert_eq!(ran.status("it@local"), "unknown");
}
