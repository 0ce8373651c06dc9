//! The command line as a script sees it: parameters, exit codes, summaries, JSON, and the way out of a stopped run.

use std::process::Stdio;

use rustix::process::Signal;

use crate::support::{Ran, Running, Sandbox, Sshd, wait_until};

const GREET: &str = r#"
param word: string = "default"
param port: int = 1
step write { file "$ROOT/out", content: "{{ word }}\n" }
"#;

const FAILING: &str = r#"
step write { file "$ROOT/out", content: "new\n" }
step boom {
  run `echo last words; exit 7`
  rollback none
}
"#;

const TWO_STAGES: &str = r#"
stage one { step a { file "$ROOT/a", content: "a" } }
stage two { step b { file "$ROOT/b", content: "b" } }
"#;

/// Its first step waits for the file `go`.
pub const GATED: &str = r#"
step first {
  run `touch $ROOT/started; echo knocking; for i in $(seq 1800); do test -e $ROOT/go && break; sleep 0.1; done; touch $ROOT/ended`
  rollback none
}
step second { file "$ROOT/second", content: "x" }
"#;

/// The words of the printed command that begins `kflow VERB`.
#[track_caller]
fn printed(ran: &Ran, verb: &str) -> Vec<String> {
    let text = ran.text();
    let line = text.lines().map(str::trim).find(|line| line.starts_with(&format!("kflow {verb} ")));
    shlex::split(line.unwrap_or_else(|| panic!("no `kflow {verb}` in {ran}"))).unwrap().split_off(1)
}

/// Runs a printed command from another folder, with nothing but its own words to find the run by.
#[track_caller]
fn follow(sandbox: &Sandbox, words: &[String]) -> Ran {
    Running::start(sandbox.command(&[]).args(words).env_remove("KFLOW_STATE_DIR").current_dir(sandbox.path("home")))
        .wait()
}

fn runs(sandbox: &Sandbox) -> Vec<String> {
    sandbox.kflow(&["runs", "--json"]).ok().events().iter().map(|run| run["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn set_wins_over_vars_which_win_over_the_environment() {
    let mut sandbox = Sandbox::new();
    sandbox.env("KFLOW_PARAM_WORD", "environment");
    sandbox.write("a.toml", "word = 'first file'");
    sandbox.write("b.yaml", "word: second file");
    let cases: [(&[&str], &str); 3] = [
        (&[], "environment\n"),
        (&["--vars", "a.toml", "--vars", "b.yaml"], "second file\n"),
        (&["--set", "word=a=b", "--vars", "a.toml"], "a=b\n"),
    ];
    for (flags, expected) in cases {
        sandbox.run(GREET, flags).ok();
        assert_eq!(sandbox.read("out"), expected);
    }
}

#[test]
fn a_misspelt_parameter_is_refused_wherever_it_is_given() {
    let mut sandbox = Sandbox::new();
    sandbox.write("v.json", r#"{"prot": 2}"#);
    sandbox.run(GREET, &["--set", "wrod=x"]).exits(2).says("did you mean `word`?");
    sandbox.run(GREET, &["--vars", "v.json"]).exits(2).says("v.json").says("did you mean `port`?");
    sandbox.env("KFLOW_PARAM_OF_ANOTHER_RECIPE", "x").kflow(&["check", "recipe.kf"]).ok();
    sandbox.env("KFLOW_PARAM_PROT", "2").run(GREET, &[]).exits(2).says("KFLOW_PARAM_PROT").says("`port`?");
    assert!(!sandbox.exists("out"));
}

#[test]
fn examples_serve_only_where_no_host_is_reached() {
    let sandbox = Sandbox::new();
    let recipe =
        "param alpha: string, example: \"a\"\nparam beta: int, example: 1\nstep s { report \"{{ alpha }}{{ beta }}\" }";
    sandbox.run(recipe, &[]).exits(2).says("alpha").says("beta");
    sandbox.run(recipe, &["--dry-run"]).exits(2);
    sandbox.kflow(&["graph", "recipe.kf", "--dry-run"]).exits(2);
    sandbox.run(recipe, &["--offline"]).ok();
    sandbox.kflow(&["check", "recipe.kf"]).ok().says("recipe.kf: ok, 1 step");
    sandbox.kflow(&["graph", "recipe.kf"]).ok();
}

#[test]
fn check_goes_on_after_a_bad_file() {
    let sandbox = Sandbox::new();
    sandbox.write("bad.kf", "step s {\n  fiel \"/x\", content: \"\"\n}\n");
    sandbox.recipe(GREET);
    sandbox
        .kflow(&["check", "bad.kf", "absent.kf", "recipe.kf"])
        .exits(2)
        .says("bad.kf:2:3")
        .says("absent.kf")
        .says("recipe.kf: ok");
    let results = sandbox.kflow(&["check", "--json", "bad.kf", "recipe.kf"]).exits(2).events();
    assert_eq!((&results[0]["ok"], &results[1]["ok"]), (&false.into(), &true.into()));
    assert_eq!(results[0]["diagnostics"].as_array().unwrap().len(), 1);
}

#[test]
fn a_failure_names_its_place_and_what_was_undone() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(FAILING, &[]).exits(1).never_says("\x1b");
    let summary = &ran.stdout[ran.stdout.find("What failed").unwrap()..];
    let parts = [
        "boom@local",
        "recipe.kf:4:3",
        "run `echo last words; exit 7`",
        "exit code 7",
        "> last words",
        "Undone\n  write@local",
    ];
    for part in parts {
        assert!(summary.contains(part), "no {part:?} in {summary}");
    }
    assert!(!sandbox.exists("out"));
    sandbox.kflow(&["show"]).ok().says("↶ write").says("✗ boom").says("> last words");
}

#[test]
fn a_dry_run_prints_verdicts_and_diffs_and_writes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("out", "old\n");
    let recipe = format!("{GREET}step never {{\n when port == 2\n report \"x\" }}");
    sandbox
        .run(&recipe, &["--dry-run"])
        .ok()
        .says("~ write  would change")
        .says("-old")
        .says("+default")
        .says("- never  skipped")
        .says("port == 2");
    assert_eq!(sandbox.read("out"), "old\n");
    assert!(!sandbox.exists("state"));
}

#[test]
fn json_is_one_event_a_line_even_for_a_refusal() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(FAILING, &["--json"]).exits(1);
    assert_eq!([ran.status("write@local"), ran.status("boom@local")], ["changed", "failed"]);
    assert_eq!(ran.events().last().unwrap()["exit_code"], 1);
    assert_eq!(sandbox.run("step {", &["--json"]).exits(2).events()[0]["event"], "refused");
}

#[test]
fn findings_with_fields_share_one_table() {
    let recipe = r#"step look {
      report "behind", level: "warn", fields: #{ component: "etcd", next: "upgrade it" }
      report "fine", fields: #{ component: "dns" }
    }"#;
    let table = "  LEVEL  HOST   COMPONENT  FINDING  NEXT\n  warn   local  etcd       behind   upgrade it\n  info   local  dns        fine\n";
    Sandbox::new().run(recipe, &[]).ok().says(table);
}

#[test]
fn control_characters_stay_text() {
    let sandbox = Sandbox::new();
    sandbox.write("out", "old \x1b[2J\n");
    let recipe = r#"
      param word: string
      step write { file "$ROOT/out", content: word
        report word, fields: #{ seen: word } }
      step boom { run `printf %s {{ word }}; exit 1`
        rollback none }"#;
    let flag = "word=\x1b]0;title\x07\u{9b}";
    for ran in [
        sandbox.run(recipe, &["--set", flag, "-n"]),
        sandbox.run(recipe, &["--set", flag, "-v"]),
        sandbox.kflow(&["show", "-v"]),
    ] {
        let ran = ran.says("\\x1b]0;title\\x07\\u{9b}").says("old \\x1b[2J");
        assert!(!ran.text().contains(|c: char| c.is_control() && c != '\n'), "{ran}");
    }
    let mistake = sandbox.run("step s { \x1b[2J }", &[]).exits(2);
    mistake.never_says("\x1b");
}

#[test]
fn printed_commands_work_as_printed() {
    let sandbox = Sandbox::new();
    sandbox.write("secrets.toml", "key = 'correct-horse'");
    let recipe = format!("param key: secret\n{TWO_STAGES}");
    let flags = ["--until", "one", "--state-dir", "my state", "--vars", "secrets.toml"];
    sandbox.run(&recipe, &flags).exits(4);
    assert!(sandbox.exists("a") && !sandbox.exists("b"));
    sandbox.kflow(&["resume", "--state-dir", "my state"]).exits(2).says("KFLOW_PARAM_KEY");

    let refused = sandbox.run(&recipe, &flags).exits(2);
    follow(&sandbox, &printed(&refused, "rollback")).ok().says("Rolled back");
    assert!(!sandbox.exists("a"));

    let paused = sandbox.run(&recipe, &flags).exits(4);
    follow(&sandbox, &printed(&paused, "resume")).ok();
    assert!(sandbox.exists("b"));
}

#[test]
fn ssh_flags_are_saved_with_the_run() {
    let (sshd, sandbox) = (Sshd::start(), Sandbox::new());
    let stages = r#"
      stage one on web { step a { file "{{ host.dir }}/a", content: "a" } }
      stage two on web { step b { file "{{ host.dir }}/b", content: "b" } }"#;
    sandbox.write("ssh_config", format!("Include {}\n", sshd.config().display()));
    let recipe = sshd.hosts(1, sandbox.root()) + stages;
    let paused = sandbox.run(&recipe, &["--until", "one", "--ssh-config", "ssh_config"]).exits(4);
    follow(&sandbox, &printed(&paused, "resume")).ok();
    assert_eq!(sandbox.read("h1/b"), "b");
    sandbox.kflow(&["rollback", &runs(&sandbox)[0], "--until", "two"]).ok();
    assert!(sandbox.exists("h1/a") && !sandbox.exists("h1/b"));
}

#[test]
fn abandon_leaves_the_changes_and_allows_a_new_run() {
    let sandbox = Sandbox::new();
    sandbox.run(FAILING, &["--rollback", "none"]).exits(3).says("changes left in place");
    sandbox.kflow(&["abandon"]).ok().says("Abandoned");
    assert!(sandbox.exists("out"));
    sandbox.run(GREET, &[]).ok();
}

#[test]
fn pruning_takes_only_the_chosen_finished_runs_and_their_backups() {
    let sandbox = Sandbox::new();
    sandbox.write("out", "the original\n");
    for word in ["word=one", "word=two", "word=three"] {
        sandbox.run(GREET, &["--set", word]).ok();
    }
    sandbox.run(TWO_STAGES, &["--until", "one"]).exits(4);
    let before = runs(&sandbox);
    let is_backed_up =
        || sandbox.program("grep").args(["-rq", "the original", "host-state"]).status().unwrap().success();
    assert!(is_backed_up());

    sandbox.kflow(&["runs", "--prune"]).exits(2);
    sandbox.kflow(&["runs", "--prune", &before[3]]).exits(2).says("not finished");
    sandbox.kflow(&["runs", "--prune", "--older-than", "1d"]).ok();
    assert_eq!(runs(&sandbox), before);
    sandbox.kflow(&["runs", "--prune", "--keep", "1"]).ok().says(&format!("pruned {}", before[0]));
    assert_eq!(runs(&sandbox), before[2..]);
    assert!(!is_backed_up());
}

#[test]
fn a_rehearsal_needs_a_yes() {
    let sandbox = Sandbox::new();
    sandbox.recipe(GREET);
    sandbox.kflow(&["rehearse", "recipe.kf"]).exits(2).says("--yes");
    assert!(!sandbox.exists("out"));
    sandbox.kflow(&["rehearse", "recipe.kf", "--yes"]).ok().says("write@local  ✓ restored  ✓ idempotent");
}

fn start_gated(sandbox: &Sandbox) -> Running {
    sandbox.recipe(GATED);
    let mut running = sandbox.spawn(&["run", "recipe.kf"]);
    running.wait_until("the command has started", || sandbox.exists("started"));
    running
}

#[test]
fn one_signal_lets_the_step_finish() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let sandbox = Sandbox::new();
        let mut running = start_gated(&sandbox);
        running.signal(signal);
        running.wait_for_output("Stopping when");
        sandbox.write("go", "");
        running.wait().exits(4).says("kflow resume");
        assert!(sandbox.exists("ended") && !sandbox.exists("second"));
        sandbox.kflow(&["resume"]).ok();
        assert!(sandbox.exists("second"));
    }
}

#[test]
fn a_second_signal_stops_now() {
    let sandbox = Sandbox::new();
    let mut running = start_gated(&sandbox);
    running.interrupt();
    running.wait_for_output("Stopping when");
    running.interrupt();
    running.wait().exits(4).says("kflow resume");
    assert!(!sandbox.exists("ended"));
    sandbox.write("go", "");
    sandbox.kflow(&["resume"]).ok();
}

#[test]
fn a_hangup_is_ignored_under_nohup() {
    let sandbox = Sandbox::new();
    sandbox.recipe(GATED);
    let mut running = Running::start(sandbox.program("nohup").args([env!("CARGO_BIN_EXE_kflow"), "run", "recipe.kf"]));
    running.wait_until("the command has started", || sandbox.exists("started"));
    running.signal(Signal::HUP);
    sandbox.write("go", "");
    running.wait().ok().never_says("Stopping");
}

#[test]
fn a_stalled_or_closed_stdout_does_not_hold_up_the_run() {
    for flags in [&["run", "recipe.kf"][..], &["run", "recipe.kf", "--json"]] {
        let sandbox = Sandbox::new();
        sandbox.write("lines", "a line of a diff that no pipe has room for\n".repeat(150));
        let steps = r#"for n in 0..20 { step "s{{ n }}" { file "$ROOT/f{{ n }}", source: "lines" } }"#;
        sandbox.recipe(&format!("{steps}\nstep last {{ file \"$ROOT/last\", content: \"x\" }}"));
        let mut child = sandbox.command(flags).stdout(Stdio::piped()).spawn().unwrap();
        wait_until("the run has ended", || sandbox.kflow(&["runs"]).stdout.contains("done"));
        assert!(child.try_wait().unwrap().is_none(), "the output fitted in the pipe, so nothing was tested");
        drop(child.stdout.take());
        assert_eq!(child.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn library_authors_can_replace_std() {
    let mut sandbox = Sandbox::new();
    sandbox.write("modules/draft.kf", "fn word() { \"from the draft\" }");
    let recipe = "use std/draft\nstep s { report draft.word() }";
    sandbox.run(recipe, &[]).exits(2);
    sandbox.env("KFLOW_STD_DIR", "modules").run(recipe, &[]).ok().says("from the draft");
}
