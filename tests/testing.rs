//! `kflow test`: that a right recipe passes, and above all that a wrong recipe or test does not.

use crate::support::{Ran, Sandbox};

const GROUPS: &str = r#"
fixture groups() {
  state.groups = #{}
  answer `getent group *`, code: if (state.groups[args[0]] ?? false) { 0 } else { 2 }
  answer `groupadd *` { state.groups[args[0]] = true }
  answer `groupdel *`, code: if (state.groups[args[0]] ?? false) { 0 } else { 6 } { state.groups[args[0]] = () }
}
"#;

fn test(text: &str, flags: &[&str]) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write("testing/linux.kf", GROUPS);
    sandbox.write("a_test.kf", format!("use \"./testing/linux.kf\"\n{text}"));
    sandbox.kflow(&[&["test"], flags].concat())
}

#[track_caller]
fn assert_ends(ran: &Ran, code: i32, words: &[&str]) {
    let said = format!("{}{}", ran.stdout, ran.stderr);
    assert!(ran.code == code && words.iter().all(|word| said.contains(word)), "wanted {code} and {words:?}\n{ran:?}");
}

fn with_undo(undo: &str) -> String {
    format!(
        "test \"t\" {{\n step make {{\n rollback {{ {undo} }}\n run `groupadd {{{{ 'a b' }}}}`\n file \"/etc/x/y\", content: \"\"\n }}\n \
         given {{ linux.groups }}\n fail_each\n}}"
    )
}

#[test]
fn fail_each_passes_only_a_rollback_that_is_right_at_every_point() {
    assert_ends(
        &test(&with_undo("if `getent group 'a b'` { run `groupdel 'a b'` }"), &[]),
        0,
        &["(3 failures)", "1 passed"],
    );
    let intolerant =
        ["when make@local fails at \"run groupadd 'a b'\": the undo is incomplete", "$ groupdel a b  [exit 6]"];
    assert_ends(&test(&with_undo("run `groupdel 'a b'`"), &[]), 1, &intolerant);
    let idle = ["after taking effect", "local: state.groups.a b was absent, and is true"];
    assert_ends(&test(&with_undo("run `true`"), &[]), 1, &idle);
}

#[test]
fn fail_each_goes_back_to_the_last_checkpoint() {
    let text = r#"test "t" {
  host a, groups: ["web"]; host b, groups: ["web"]
  stage prepare on web { step install { package "nginx"; service "nginx", state: "running", enabled: true } }
  stage release on web {
    step mark { temporary; file "/run/busy", content: "" }
    stage each { rolling 1; step configure { file "/etc/n.conf", content: "1"; service "nginx", restart: changed; check true } }
  }
  step wipe on a { irreversible "data"; run `wipe` }
  fail_each
}"#;
    assert_ends(&test(text, &[]), 0, &["(11 failures, 1 irreversible)"]);
}

#[test]
fn a_probe_without_an_answer_fails_even_where_the_recipe_would_shrug() {
    let text = "test \"t\" {\n step s { retry 9; when !`test -f {{ '/a b' }}` }\n expect outcome.exit >= 0\n}";
    assert_ends(&test(text, &[]), 1, &["a probe has no answer, in s@local", "answer `test -f /a b`, stdout: \"\""]);
    assert_ends(&test("test \"t\" { expect sh(`id`).ok }", &[]), 1, &["a probe has no answer", "answer `id`"]);
}

#[test]
fn a_test_that_shows_nothing_is_a_mistake() {
    let cases = [
        ("test \"t\" { run }", "this test expects nothing"),
        ("test \"t\" { for n in [] { expect false } }", "reached no `expect`"),
        ("test \"t\" { step s { report \"\" }; fail_each }", "there is no change to fail"),
        ("test \"t\" { recipe \"./none.kf\"; expect outcome.exit == 2 }", "can't read none.kf"),
        ("test \"t\" { given { linux.group }; expect true }", "did you mean `groups`?"),
        ("test \"t\" { answer `a`; expect true }", "put it in `given HOSTS { ... }`"),
        ("test \"t\" { given { facts #{ cpu: 1 } }; expect true }", "did you mean `cpus`?"),
        ("fixture f() { f }\ntest \"t\" { given { f }; expect true }", "more than 32 deep"),
        (
            "test \"t\" { step s { run `a`; rollback none }; given { answer `a`, stdout: state.x }; expect outcome.exit == 1 }",
            "has no key `x`",
        ),
        ("", "there are no tests"),
    ];
    cases.into_iter().for_each(|(text, words)| assert_ends(&test(text, &[]), 2, &[words]));
}

#[test]
fn a_failed_run_or_expectation_shows_the_step_and_the_values() {
    let failing = "test \"t\" {\n step s { rollback none; run `make` }\n given { answer `make`, code: 2, stderr: \"no rule\" }\n expect true\n}";
    assert_ends(
        &test(failing, &[]),
        1,
        &["the run ended with exit code 1", "s@local failed at a_test.kf:3", "no rule", "$ make  [exit 2]"],
    );
    let wrong = "test \"t\" {\n step s { output n = 1 }\n expect s.n == 2\n expect ran(`x`)\n}";
    assert_ends(&test(wrong, &[]), 1, &["a_test.kf:4: expect s.n == 2", "s.n is 1", "a_test.kf:5"]);
}

#[test]
fn answers_go_by_turn_and_time_is_simulated() {
    let text = r#"test "t" {
  step s { timeout 5m; check sh(`status`).json().up, within: 10h, every: 1h; rollback none; run `slow` }
  given {
    answer `status`, json: #{ up: turn > 2 }
    answer `status`, code: 1, times: 3
    answer `slow`, takes: 1h
  }
  expect outcome.exit == 1 && outcome.error.contains("timed out after 5m")
  expect outcome.duration >= 5h + 5m && outcome.duration < 6h
}"#;
    assert_ends(&test(text, &[]), 0, &[]);
}

#[test]
fn a_watch_samples_during_a_slow_probe() {
    let text = r#"test "t" {
  stage s { watch w { check `ping`, every: 1m }; step x { require `slow` } }
  given { answer `slow`, takes: 10m + 30s; answer `ping` { state.pings = turn } }
  expect machines.local.state.pings >= 11 && outcome.duration < 11m
}"#;
    assert_ends(&test(text, &[]), 0, &[]);
}

#[test]
fn time_passes_between_tries_that_have_no_pause() {
    let text = r#"test "t" {
  stage s { watch w { check `ping`, every: 0s }; step x { check `up`, within: 1s, every: 0s } }
  given { answer `up`, code: 1; answer `ping` }
  expect outcome.exit == 1 && outcome.duration >= 1s
}"#;
    assert_ends(&test(text, &[]), 0, &[]);
}

#[test]
fn a_run_can_crash_and_be_resumed_or_rolled_back() {
    let text = r#"test "t" {
  host a
  step s on a { rollback { run `groupdel g` }; run `groupadd g`; file "/etc/g", content: "g" }
  given { linux.groups; answer `groupadd g`, crash: true, times: 1 { state.groups.g = true } }
  dry_run
  expect outcome.changes.len() == 2 && differences == []
  run
  expect outcome.exit == 4 && !exists("/etc/g")
  resume
  expect outcome.exit == 0 && read("/etc/g") == "g" && !ran(`groupadd *`)
  rollback
  expect a.ran(`groupdel g`) && differences == []
}
test "the switch" {
  host a
  step s on a { deadman 1m; file "/etc/net", content: "new"; service "net", restart: true; check true }
  given {
    file "/etc/net", content: "old"; service "net", state: "running"
    answer `systemctl restart net` { unreachable read("/etc/net") == "new" }
  }
  expect outcome.exit == 1 && differences == []
}"#;
    assert_ends(&test(text, &[]), 0, &["2 passed"]);
}

#[test]
fn coverage_lists_what_no_test_ran() {
    let sandbox = Sandbox::new();
    let recipe = "param n: int\ngroup web\nrequire n > 0, else: \"too few\"\nstep s on web {\n  rollback { run `undo` }\n  run `do`\n  if n > 5 {\n    report \"many\"\n  }\n}\n";
    sandbox.write("site/r.kf", recipe);
    let start = "recipe \"./r.kf\", groups: #{ web: [\"w1\"] }, set: #{ n:";
    let tests = format!(
        "test \"runs\" {{ {start} 1 }}; expect w1.ran(`do`) }}\ntest \"undoes\" {{ {start} 1 }}; fail_each }}\n\
         test \"refuses\" {{ {start} 0 }}; expect outcome.exit == 2 && \"too few\" in outcome.error }}"
    );
    sandbox.write("site/r_test.kf", format!("\u{feff}{}", tests.replace('\n', "\r\n")));
    let partly = sandbox.kflow(&["test", "--coverage", "--require-rollbacks", "-k", "runs"]);
    assert_ends(&partly, 1, &["site/r.kf:5: no test ran this rollback block", "site/r.kf: no test ran lines 5, 8"]);
    assert_ends(
        &sandbox.kflow(&["test", "site", "--require-rollbacks"]),
        0,
        &["3 of 4 lines, and 1 of 1 rollback block", "3 passed"],
    );
}

#[test]
fn require_all_tells_of_every_unmet_requirement_and_a_probe_can_name_its_user() {
    let text = r#"test "t" {
  step s {
    require_all
    require sh(`id -un`, #{ user: "etcd" }).text == "etcd", else: "not etcd"
    for n in [1, 2, 3] { require n == 2, else: "no {{ n }}" }
    file "/a", content: ""
  }
  given { answer `id -un`, stdout: command.user }
  expect outcome.exit == 1 && differences == []
  expect "no 1" in outcome.error && "no 3" in outcome.error && "not etcd" !in outcome.error
}
test "before a line that fails" {
  step s { require_all; require false, else: "first"; require false, else: "second"; let x = [][0] }
  dry_run
  expect outcome.exit == 1 && "first" in outcome.error && "second" in outcome.error && "no item" !in outcome.error
}
test "as its last line" {
  step s { require_all; require false, else: "last" }
  expect outcome.exit == 1 && "last" in outcome.error
}"#;
    assert_ends(&test(text, &[]), 0, &["3 passed"]);
}

#[test]
fn the_tests_that_the_manual_shows_pass() {
    let project = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let library = project.join("examples/library");
    assert_ends(&Sandbox::new().kflow(&["test", "--require-rollbacks", library.to_str().unwrap()]), 0, &["5 passed"]);
    let page = std::fs::read_to_string(project.join("docs/guides/testing.md")).unwrap();
    let tests = std::fs::read_to_string(library.join("site_test.kf")).unwrap();
    assert!(tests.split_inclusive("\n}\n").all(|test| page.contains(test.trim())));
}
