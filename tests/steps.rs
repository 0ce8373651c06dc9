//! The lines of a step and the scheduler, seen from outside.

use crate::support::Fleet;

#[test]
fn guards_give_skipped_ok_and_failed() {
    let fleet = Fleet::of(1);
    let steps = "step a on web {\nwhen `false`\nrun `echo a >>$LOG`\nrollback none\n}
      step b on web {\nunless `true`\nrun `echo b >>$LOG`\nrollback none\noutput seen = 5\n}
      step c on web {\nrequire b.seen == 6, else: \"needs six\"\nrun `echo c >>$LOG`\nrollback none\n}";
    let ran = fleet.run(steps, &["--json"]).exits(1).says("needs six").says("b.seen is 5");
    assert_eq!(["a@h1", "b@h1", "c@h1"].map(|id| ran.status(id)), ["skipped", "ok", "failed"]);
    assert!(fleet.log().is_empty());
}

#[test]
fn a_broken_guard_is_an_error_and_not_false() {
    let fleet = Fleet::of(1);
    fleet.run("step a on web {\nwhen `no-such-program`\nreport \"x\"\n}", &[]).exits(1).says("not found");
    fleet.run("step a on web {\nwhen `kill -9 $$`\nreport \"x\"\n}", &[]).exits(1);
    fleet
        .run("step a on web {\nunless `no-such-program`\nrun `echo ran >>$LOG`\nrollback none\n}", &[])
        .ok()
        .says("not found");
    assert_eq!(fleet.log(), ["ran"]);
}

#[test]
fn a_retry_repeats_only_the_failed_line() {
    let fleet = Fleet::of(1);
    let steps = "step a on web {\nretry 3, delay: 1ms\nrun `echo once >>$LOG`
      run `echo try >>$LOG; test $(grep -c try $LOG) = 3`\nrollback none\n}";
    fleet.run(steps, &[]).ok();
    assert_eq!(fleet.log(), ["once", "try", "try", "try"]);
}

#[test]
fn a_retry_with_matching_passes_over_other_failures() {
    let fleet = Fleet::of(1);
    let steps = "step a on web {\nretry 5, delay: 1ms, matching: 'locked'
      run `test -s $LOG && echo broken || echo locked; echo try >>$LOG; false`\nrollback none\n}";
    fleet.run(steps, &[]).exits(1);
    assert_eq!(fleet.log().len(), 2);
}

#[test]
fn a_retry_with_matching_reads_the_commands_in_expressions() {
    let answer = "sh(`test -s $LOG && echo broken >&2 || echo locked >&2; echo try >>$LOG; false`).text";
    for line in [format!("output found = {answer}"), format!("require {answer} == \"\", else: \"no\"")] {
        let fleet = Fleet::of(1);
        fleet.run(&format!("step a on web {{\nretry 5, delay: 1ms, matching: '^locked'\n{line}\n}}"), &[]).exits(1);
        assert_eq!(fleet.log().len(), 2, "{line}");
    }
}

#[test]
fn a_dry_run_marks_a_report_that_follows_a_change() {
    let fleet = Fleet::of(1);
    let steps = "step a on web {\nreport \"begun\"\nrun `true`\nrollback none\n}\nstep b on web { report \"ready\" }";
    let dry = fleet.run(steps, &["--dry-run"]).ok().says("After the changes: ready").says("begun");
    assert!(!dry.stdout.contains("After the changes: begun"));
    assert!(!fleet.run(steps, &[]).ok().says("ready").stdout.contains("After the changes"));
}

#[test]
fn a_check_waits_and_must_keep_holding() {
    let fleet = Fleet::of(1);
    fleet.run("step a on web { check `echo x >>$LOG; test $(wc -l <$LOG) -ge 3`, within: 2m, every: 10ms }", &[]).ok();
    assert_eq!(fleet.log().len(), 3);
    fleet
        .run("step a on web { check `echo x >>$LOG; test $(wc -l <$LOG) -le 4`, holds: 2m, every: 10ms }", &[])
        .exits(1);
    assert_eq!(fleet.log().len(), 5);
}

#[test]
fn hosts_go_at_their_own_pace_and_a_lock_serialises_them() {
    let fleet = Fleet::of(3);
    let steps = "step a on web { check host.name != \"h1\" || exists(\"$ROOT/h2-got-ahead\"), within: 2m, every: 20ms }
      step b on web {\nlock \"one\"\nrun `mkdir $ROOT/held && touch $ROOT/{{ host.name }}-got-ahead && sleep 0.1 && rmdir $ROOT/held`
      rollback none\n}";
    fleet.run(steps, &[]).ok();
}

#[test]
fn after_a_failure_running_steps_finish_and_none_starts() {
    let fleet = Fleet::of(2);
    let steps = "parallel {
        step slow on h1 {\nrun `echo began >>$LOG; until test -e $ROOT/go; do sleep 0.02; done; echo ended >>$LOG`\nrollback none\n}
        step boom on h2 {\ncheck exists(\"$LOG\"), within: 2m, every: 20ms\ncheck false\n}
      }\nstep later on h1 {\nrun `echo later >>$LOG`\nrollback none\n}";
    let mut running = fleet.start(steps, &["--json"]);
    running.wait_for_output("\"status\":\"failed\"");
    fleet.write("go", "");
    running.wait().exits(1);
    assert_eq!(fleet.log(), ["began", "ended"]);
}

#[test]
fn limit_leaves_groups_whole() {
    let fleet = Fleet::of(3);
    let steps = "step a on web { file \"{{ host.dir }}/peers\", content: join(web.map(|h| h.name), \",\") }";
    fleet.run(steps, &["--limit", "h2"]).ok();
    assert_eq!((fleet.read("hosts/h2/peers").as_str(), fleet.exists("hosts/h1/peers")), ("h1,h2,h3", false));
    fleet.run(steps, &["--limit", "nobody"]).exits(2);
}

#[test]
fn a_dry_run_says_unknown_for_what_follows_a_command() {
    let fleet = Fleet::of(1);
    let steps = "step make on web {\nlet r = run `echo ran >>$LOG; echo 7`\nrollback none\ncheck r.ok, within: 1h\noutput n = r.text\n}
      step use on web { file \"$ROOT/n\", content: make.n }
      step edit on web { line \"$LOG\", \"x\" }
      step prove on web { check `test -s $LOG`, within: 1h }";
    let ran = fleet.run(steps, &["--dry-run", "--json"]).ok();
    assert_eq!(
        ["make@h1", "use@h1", "edit@h1", "prove@h1"].map(|id| ran.status(id)),
        ["would_change", "unknown", "unknown", "unknown"]
    );
    assert!(ran.step("prove@h1")["reason"].as_str().unwrap().contains("make@h1"));
    assert!(fleet.log().is_empty());
}

#[test]
fn a_dry_run_finds_the_failure_that_the_run_would_meet() {
    let fleet = Fleet::of(1);
    let steps = "step a on web { file \"$ROOT/a\", content: \"\" }
      step b on web { require facts().os.family == \"plan9\" }\nstep c on web { dir \"$ROOT/c\" }";
    let ran = fleet.run(steps, &["--dry-run", "--json"]).exits(1);
    assert_eq!(["a@h1", "b@h1", "c@h1"].map(|id| ran.status(id)), ["would_change", "failed", "unknown"]);
}

#[test]
fn offline_connects_to_nothing() {
    let fleet = Fleet::of(1);
    let ran =
        fleet.run("step a on web {\nunless `true`\ndir \"$ROOT/a\"\n}", &["--dry-run", "--offline", "--json"]).ok();
    assert_eq!((ran.status("a@h1").as_str(), fleet.sshd.logins()), ("unknown", 0));
}

#[test]
fn a_dry_run_does_not_build_on_an_output_that_may_turn_out_otherwise() {
    for lines in [
        "file \"$ROOT/x\", content: \"1\"\noutput differs = changed",
        "let found = false\nif read(\"$ROOT/x\") == \"2\" { found = true }\noutput differs = found",
    ] {
        let fleet = Fleet::of(1);
        fleet.write("x", "1");
        let steps = format!(
            "step a on web {{\nrun `printf 2 >$ROOT/x`\nrollback none\n}}\nstep b on web {{\n{lines}\n}}
            step c on web {{\nwhen b.differs\ndir \"$ROOT/c\"\n}}"
        );
        assert_eq!(fleet.run(&steps, &["--dry-run", "--json"]).ok().status("c@h1"), "unknown", "{lines}");
        assert_eq!(fleet.run(&steps, &["--json"]).ok().status("c@h1"), "changed");
    }
}

#[test]
fn offline_tries_a_waiting_check_once() {
    let steps = "step a on web { check host.name == \"other\", within: 1h }";
    Fleet::of(1).run(steps, &["--dry-run", "--offline"]).exits(1).says("does not hold").never_says("after 1h");
}
