//! `run` and probes: commands as they really behave, none of which may disturb the next.

use crate::support::{Sandbox, wait_until};

#[test]
fn options_reach_the_command() {
    for sandbox in Sandbox::each_shell() {
        sandbox.sh("mkdir ./-d");
        let recipe = r#"step it {
            rollback none
            let r = run `cat >got; printf %s "$A$N" >>got; exit 4`, env: #{ A: "it's $x", N: 2 }, stdin: "%s\\\n", cwd: "-d", ok_codes: [4]
            check r.code == 4
            check sh(`cat; echo "$B"`, #{ stdin: "a", env: #{ B: "b" } }).text == "ab"
        }"#;
        sandbox.run(recipe, &[]).ok();
        assert_eq!(sandbox.read("-d/got"), "%s\\\nit's $x2");
        sandbox.run("step it {\nrollback none\nrun `touch ran`, cwd: \"missing\"\n}", &[]).exits(1).says("missing");
        assert!(!sandbox.exists("ran"));
    }
}

#[test]
fn unruly_commands_leave_the_session_intact() {
    for sandbox in Sandbox::each_shell() {
        let recipe = r#"step it {
            rollback none
            run `head -n 1; cat`
            check sh(`cat`).stdout == ""
            run `(until [ -e go ]; do sleep 0.05; done; echo late; touch spoke) &`
            check `(until [ -e go ]; do sleep 0.05; done; echo late; touch spoke-too) &`
            check sh(`touch go; until [ -e spoke ] && [ -e spoke-too ]; do sleep 0.05; done; echo mine`).stdout == "mine\n"
            check sh(`if then`).code == 2
            check sh(`printf 'a\377\0b'`).stdout.len() == 4
            check !sh(`echo forged >&3`).ok
            run `cd /; umask 777; exec >&- 2>&-; trap '' TERM`
            check exists("recipe.kf")
        }"#;
        sandbox.run(recipe, &[]).ok();
    }
}

#[test]
fn a_command_starts_as_it_would_in_a_login() {
    for sandbox in Sandbox::each_shell() {
        let show = "umask; grep SigIgn /proc/self/status; env | grep -c ^k_ || true";
        sandbox.run(&format!("step it {{\nrollback none\nrun `({show}) >got`\n}}"), &[]).ok();
        assert_eq!(sandbox.read("got"), sandbox.sh(&format!("PATH=$PWD/bin:$PATH sh -c '{show}'")));
    }
}

#[test]
fn huge_output_is_cut_and_can_not_pass_for_whole() {
    for sandbox in ["dash", "busybox"].map(Sandbox::with_shell) {
        let flood = "echo first; yes 0123456789012345678901234567890123456789 | head -c 40000000; echo; echo last";
        sandbox.run(&format!("step it {{\nrollback none\nrun `{flood}; exit 9`\n}}"), &[]).exits(1).says("last");
        assert_eq!(sandbox.sh("find host-state -size +1k"), sandbox.sh("find host-state -type d"));
        sandbox
            .run(&format!("step it {{ check sh(`{flood}`).text != \"\" }}"), &[])
            .exits(1)
            .says("more than kflow keeps");
    }
}

#[test]
fn a_signal_or_a_timeout_is_never_a_false_condition() {
    for sandbox in Sandbox::each_shell() {
        sandbox.run("step it {\nwhen `kill -9 $$`\nfile \"x\", content: \"\"\n}", &[]).exits(1).says("signal 9");
        sandbox
            .run("step it {\ntimeout 1s\nwhen `sleep 600`\nfile \"x\", content: \"\"\n}", &[])
            .exits(1)
            .says("timed out");
    }
}

#[test]
fn a_timeout_ends_even_a_command_that_ignores_the_first_signal() {
    let sandbox = Sandbox::new();
    sandbox
        .run("step it {\ntimeout 2s\nrollback none\nrun `trap '' TERM; sleep 600 & echo $! >pid; wait`\n}", &[])
        .says("timed out");
    let status = std::fs::read_to_string(format!("/proc/{}/stat", sandbox.read("pid").trim())).unwrap_or_default();
    assert!(status.is_empty() || status.contains(") Z "), "{status}");
}

#[test]
fn a_long_command_shows_its_latest_whole_line() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        "step it {\nrollback none\nrun `printf 'step %s\\nhal%s' 1 f; until [ -e go ]; do sleep 0.05; done`\n}",
    );
    let mut running = sandbox.spawn(&["run", "recipe.kf", "--json"]);
    running.wait_for_output(r#""line":"step 1""#);
    sandbox.write("go", "");
    assert_eq!(running.wait().ok().events_named("output").len(), 1);
}

#[test]
fn probes_leave_nothing_behind() {
    let mut sandbox = Sandbox::new();
    sandbox.sh("mkdir tmp");
    sandbox.env("TMPDIR", sandbox.path("tmp"));
    let recipe = r#"step it {
        check sh(`ls tmp`).text.starts_with("kflow.")
        check facts().cpus > 0 && facts().memory_mb > 0 && facts().boot_id == read("/proc/sys/kernel/random/boot_id").trim()
        check facts().kernel == sh(`uname -r`).text && facts().home == "$ROOT/home"
        check sha256("recipe.kf") == sh(`sha256sum <recipe.kf`).text.split(" ")[0] && !exists("recipe.kf/below")
    }"#;
    sandbox.run(recipe, &[]).ok();
    wait_until("the temporary folder is gone", || sandbox.sh("ls tmp").is_empty());
    assert!(!sandbox.exists("host-state"));
}

#[test]
fn output_that_is_being_shown_as_the_command_ends_is_not_doubled() {
    let mut sandbox = Sandbox::new();
    // The command ends while its progress is being sent, because it waits for the `tail` that sends it.
    let slow_tail = "#!/bin/sh\ntouch showing\nsleep 1\nPATH=${PATH#*:} exec tail \"$@\"\n";
    sandbox.write_executable("bin/tail", slow_tail);
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    sandbox.env("PATH", path);
    let recipe = "step a {\nlet r = run `echo once; until test -e showing; do sleep 0.02; done`\nrollback none
      file \"$ROOT/result\", content: r.stdout\n}";
    sandbox.run(recipe, &[]).ok();
    assert_eq!(sandbox.read("result"), "once\n");
}

#[test]
fn a_probe_runs_as_the_user_that_it_names() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("step it { report \"I am {{ sh(`id -un`, #{ user: 'nobody' }).text }}\" }", &[]);
    // Whoever may not become that user must get a failure, and never an answer as themselves.
    assert!(ran.stdout.contains("I am nobody") || ran.code == 1 && !rustix::process::geteuid().is_root(), "{ran:?}");
}
