//! Going on and going back after kflow, a link or a host gave out.

use std::fs;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::{Fleet, Running, wait_until};

/// A command that says that it began, and ends when the file `go` appears.
const GATED: &str = "run `echo began >>$LOG; until test -e $ROOT/go; do sleep 0.02; done; echo ended >>$LOG`";

fn start_gated(fleet: &Fleet, steps: &str) -> Running {
    let mut running = fleet.start(&steps.replace("GATED", GATED), &[]);
    running.wait_until("the command begins", || !fleet.log().is_empty());
    running
}

/// Leaves a run whose command died with kflow and its host-side wrapper, as in a power cut.
fn lose_command(fleet: &Fleet, guard: &str, more: &str) {
    let command = "run `echo began >>$LOG; test -e $ROOT/go || { echo $$ $PPID >$ROOT/pids.new; mv $ROOT/pids.new $ROOT/pids; sleep 600; }`";
    let mut running = fleet.start(&format!("step a on web {{\n{guard}\n{command}\n{more}\nrollback none\n}}"), &[]);
    running.wait_until("the command begins", || fleet.exists("pids"));
    running.kill();
    let pids: Vec<_> =
        fleet.read("pids").split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).collect();
    kill_process(pids[1], Signal::KILL).unwrap();
    kill_process_group(pids[0], Signal::KILL).unwrap();
    fleet.write("go", "");
}

#[test]
fn resume_waits_for_a_command_that_outlived_kflow_and_adopts_its_result() {
    let fleet = Fleet::of(1);
    let steps = "step a on web {\nunless `grep -q ended $LOG`\nlet r = GATED\nrollback none\nfile \"$ROOT/code\", content: \"{{ r.code }}\"\n}";
    start_gated(&fleet, steps).kill();
    let mut resumed = fleet.spawn(&["resume"]);
    resumed.wait_for_output("to say how");
    fleet.write("go", "");
    resumed.wait().ok();
    assert_eq!((fleet.log(), fleet.read("code").as_str()), (vec!["began".to_owned(), "ended".to_owned()], "0"));
}

#[test]
fn a_cut_link_does_not_repeat_a_command_even_with_retry() {
    let (fleet, proxy) = Fleet::behind_proxy(1);
    let running = start_gated(&fleet, "step a on h1 {\nretry 3\nGATED\nrollback none\n}");
    proxy.cut();
    wait_until("kflow connects again", || proxy.connections() > 1);
    fleet.write("go", "");
    running.wait().ok();
    assert_eq!(fleet.log(), ["began", "ended"]);
}

#[test]
fn a_command_with_no_recorded_end_needs_a_person() {
    for (decision, runs) in [("--assume-done", 1), ("--rerun", 2)] {
        let fleet = Fleet::of(1);
        lose_command(&fleet, "", "");
        fleet.kflow(&["resume"]).exits(4).says("--assume-done a@h1").says("--rerun a@h1");
        assert_eq!(fleet.log().len(), 1);
        fleet.kflow(&["resume", decision, "b@h1"]).exits(2);
        fleet.kflow(&["resume", decision, "a@h1"]).ok();
        assert_eq!(fleet.log().len(), runs);
    }
}

#[test]
fn a_guard_decides_about_a_lost_command_only_if_it_can() {
    for (guard, more, code, runs) in
        [("unless `test -s $LOG`", "", 0, 1), ("unless `false`", "", 0, 2), ("unless `false`", "run `true`", 4, 1)]
    {
        let fleet = Fleet::of(1);
        lose_command(&fleet, guard, more);
        fleet.kflow(&["resume"]).exits(code);
        assert_eq!(fleet.log().len(), runs, "{guard} {more}");
    }
}

#[test]
fn a_host_that_lost_its_records_needs_a_person() {
    let fleet = Fleet::of(1);
    fleet.crash("step a on web {\nrun `echo ran >>$LOG`\nrollback none\n}", "before", 1, "\"ended\"");
    fs::remove_dir_all(fleet.sshd.files().path("host-state")).unwrap();
    fleet.kflow(&["resume"]).exits(4);
    assert_eq!(fleet.log(), ["ran"]);
}

#[test]
fn a_command_that_failed_unseen_is_not_run_again() {
    for record in ["\"ended\"", "\"finished\""] {
        let fleet = Fleet::of(1);
        fleet.crash("step a on web {\nrun `echo ran >>$LOG; exit 9`\nrollback none\n}", "before", 1, record);
        fleet.kflow(&["resume"]).exits(1).says("9");
        assert_eq!(fleet.log(), ["ran"]);
    }
}

const RESTART: &str = r#"step a on web {
  unless exists("$ROOT/conf") && read("$ROOT/conf") == "new"
  file "$ROOT/conf", content: "new"
  check !exists("$ROOT/broken")
  if changed { run `echo restart >>$LOG` }
  rollback none
}"#;

#[test]
fn a_restart_that_was_owed_is_made_by_resume() {
    let fleet = Fleet::of(1);
    fleet.crash(RESTART, "before", 1, "\"ended\"");
    fleet.kflow(&["resume"]).ok();
    assert_eq!(fleet.log(), ["restart"]);
}

#[test]
fn a_restart_that_was_owed_is_made_once_by_a_later_run() {
    for abandons in [true, false] {
        let fleet = Fleet::of(1);
        if abandons {
            fleet.crash(RESTART, "after", 1, "\"ended\"");
            fleet.run(RESTART, &[]).exits(2).says("kflow resume").says("kflow rollback").says("kflow abandon");
            fleet.kflow(&["abandon"]).ok();
        } else {
            fleet.write("broken", "");
            fleet.run(RESTART, &["--rollback", "none"]).exits(3);
            fs::remove_file(fleet.path("broken")).unwrap();
        }
        fleet.run(RESTART, &[]).ok();
        fleet.run(RESTART, &[]).ok();
        assert_eq!(fleet.log(), ["restart"]);
    }
}

#[test]
fn a_file_that_is_neither_as_before_nor_as_after_is_a_conflict() {
    let fleet = Fleet::of(1);
    fleet.write("conf", "old");
    fleet.crash("step a on web { file \"$ROOT/conf\", content: \"new\" }", "before", 1, "\"ended\"");
    // As after a power cut, the host has no record of the change's end either.
    let pattern = fleet.sshd.files().path("host-state/**/attempt-1-1");
    let record = glob::glob(pattern.to_str().unwrap()).unwrap().next().unwrap().unwrap();
    let lines = fs::read_to_string(&record).unwrap();
    fs::write(&record, lines.split_inclusive('\n').filter(|line| !line.starts_with("exit")).collect::<String>())
        .unwrap();
    fleet.write("conf", "theirs");
    fleet.kflow(&["resume"]).exits(4);
    assert_eq!(fleet.read("conf"), "theirs");
}

#[test]
fn a_repeatable_command_runs_again_and_refreshes_what_was_derived_from_it() {
    let fleet = Fleet::of(1);
    let steps = "step a on web {\nlet r = run `echo x >>$LOG; wc -l <$LOG`, repeat: true\nlet token = r.text
      file \"$ROOT/join\", content: token\nrun `cp $ROOT/join $ROOT/used`\nrollback none\n}";
    fleet.crash(steps, "after", 2, "\"ended\"");
    fleet.kflow(&["resume"]).ok();
    assert_eq!(fleet.read("used"), "2");
}

#[test]
fn two_operators_can_not_hold_one_host() {
    let fleet = Fleet::of(1);
    let running = start_gated(&fleet, "step a on web {\nGATED\nrollback none\n}");
    fleet.kflow(&["run", "recipe.kf"]).exits(2).says("still running");
    fleet.kflow(&["resume", &fleet.runs()[0]]).exits(2).says("still running");
    fleet.kflow(&["run", "recipe.kf", "--state-dir", "elsewhere"]).exits(1).says(&fleet.runs()[0]);
    fleet.write("go", "");
    running.wait().ok();
    fleet.kflow(&["run", "recipe.kf", "--state-dir", "elsewhere"]).ok();
    assert_eq!(fleet.log(), ["began", "ended", "began", "ended"]);
}

#[test]
fn a_superseded_run_is_not_rolled_back() {
    let fleet = Fleet::of(1);
    let steps = "param v: string\nstep a on web { file \"$ROOT/v\", content: v }";
    fleet.run(steps, &["--set", "v=1"]).ok();
    fleet.run(steps, &["--set", "v=2"]).ok();
    let runs = fleet.runs();
    fleet.kflow(&["rollback"]).exits(2);
    fleet.kflow(&["rollback", &runs[0]]).exits(2).says(&runs[1]);
    fleet.kflow(&["rollback", &runs[1]]).ok();
    assert_eq!(fleet.read("v"), "1");
    fleet.kflow(&["rollback", &runs[0]]).ok();
    assert!(!fleet.exists("v"));
}

const STAGES: &str = r#"stage one on web { step a { file "$ROOT/a", content: template("a.txt", #{ v: env("FLAVOUR") }) } }
stage two on web { step b { file "$ROOT/b", content: template("a.txt", #{ v: env("FLAVOUR") }) } }"#;

#[test]
fn until_pauses_and_resume_uses_the_saved_sources_from_any_folder() {
    let mut fleet = Fleet::of(1);
    fleet.write("a.txt", "saved {{ v }}");
    fleet.sandbox.env("FLAVOUR", "first");
    fleet.run(STAGES, &["--until", "on"]).exits(2).says("one, two");
    fleet.run(STAGES, &["--until", "one"]).exits(4).says("kflow resume");
    assert!(fleet.exists("a") && !fleet.exists("b"));
    fleet.sandbox.env("FLAVOUR", "second");
    fleet.write("a.txt", "edited");
    fs::remove_file(fleet.path("recipe.kf")).unwrap();
    Running::start(fleet.command(&["resume"]).current_dir("/")).wait().ok();
    assert_eq!(fleet.read("b"), "saved first");

    let id = fleet.runs().remove(0);
    fleet.kflow(&["rollback", &id, "--until", "two"]).ok();
    assert!(fleet.exists("a") && !fleet.exists("b"));
    fleet.kflow(&["resume"]).ok();
    assert!(fleet.exists("b"));
}

#[test]
fn a_local_host_stays_in_the_folder_where_the_run_began() {
    let fleet = Fleet::of(1);
    let steps = "stage one on local { step a { dir \"kept\" } }
stage two on local { step b {\nrun `touch made`\nrollback { run `rm made` }\n} }";
    fleet.run(steps, &["--until", "one"]).exits(4);
    fleet.write("other/made", "not the run's");
    let id = fleet.runs().remove(0);
    let elsewhere = |verb| Running::start(fleet.command(&[verb, &id]).current_dir(fleet.path("other"))).wait().ok();
    elsewhere("resume");
    assert!(fleet.exists("made"));
    elsewhere("rollback");
    assert!(!fleet.exists("made") && fleet.exists("other/made"));
}

#[test]
fn a_corrected_recipe_must_agree_with_what_has_finished() {
    let fleet = Fleet::of(1);
    let steps = |first: &str, undo: &str, last: &str| {
        format!(
            "step a on web {{\nrun `echo {first} >>$LOG`\nrollback {{ run `{undo}` }}\n}}\nstep b on web {{\nrun `echo b >>$LOG`\nrun `{last}`\nrollback none\n}}"
        )
    };
    fleet.run(&steps("a", "typo", "false"), &["--rollback", "none"]).exits(3);
    fleet.recipe(&steps("other", "typo", "true"));
    fleet.kflow(&["resume", "--recipe", "recipe.kf"]).exits(2).says("a@h1");
    fleet.recipe(&steps("a", "echo undone >>$LOG", "true"));
    fleet.kflow(&["resume", "--recipe", "recipe.kf"]).ok();
    fleet.kflow(&["rollback", &fleet.runs()[0]]).ok();
    assert_eq!(fleet.log(), ["a", "b", "undone"]);
}

#[test]
fn a_source_file_that_changed_between_hosts_is_refused() {
    let fleet = Fleet::of(2);
    fleet.write("payload", "one");
    let steps = "stage first on h1 { step a { file \"$ROOT/a\", source: \"payload\" } }\nstep b on h2 { file \"$ROOT/b\", source: \"payload\" }";
    fleet.run(steps, &["--until", "first"]).exits(4);
    fleet.write("payload", "two");
    fleet.kflow(&["resume"]).exits(4).says("has changed");
    assert!(!fleet.exists("b"));
}

#[test]
fn a_name_that_now_leads_elsewhere_is_not_rolled_back() {
    let mut fleet = Fleet::of(1);
    fleet.declarations = "host app".into();
    let config =
        |address| format!("Host app\n  HostName {address}\nMatch all\nInclude {}\n", fleet.sshd.config().display());
    fleet.write("home/.ssh/config", config("127.0.1.1"));
    fleet.run("step a on app { dir \"$ROOT/made\" }", &[]).ok();
    fleet.write("home/.ssh/config", config("127.0.1.2"));
    fleet.kflow(&["rollback", &fleet.runs()[0]]).exits(4).says("127.0.1.2");
    assert!(fleet.exists("made"));
}

#[test]
fn one_ctrl_c_stops_at_the_step_boundary_and_a_second_at_once() {
    let steps = "step a on web {\nGATED\nrollback none\n}\nstep b on web {\nrun `echo b >>$LOG`\nrollback none\n}";
    for twice in [false, true] {
        let fleet = Fleet::of(1);
        let mut running = start_gated(&fleet, steps);
        running.interrupt();
        running.wait_for_output("Interrupt again");
        if twice {
            running.interrupt()
        } else {
            drop(fleet.write("go", ""))
        }
        running.wait().exits(4).says("kflow resume");
        assert_eq!(fleet.log().len(), if twice { 1 } else { 2 });
        fleet.write("go", "");
        fleet.kflow(&["resume"]).ok();
        assert_eq!(fleet.log(), ["began", "ended", "b"]);
    }
}

#[test]
fn a_correction_names_the_lines_that_it_came_too_late_for() {
    let fleet = Fleet::of(1);
    let steps = |port| {
        format!(
            "step a on web {{\nlet port = {port}\nfile \"$ROOT/conf\", content: \"{{{{ port }}}}\"\ncheck port == 81\n}}"
        )
    };
    fleet.run(&steps(80), &["--rollback", "none"]).exits(3);
    fleet.recipe(&steps(81));
    fleet.kflow(&["resume", "--recipe", "recipe.kf"]).ok().says("done before the correction");
    assert_eq!(fleet.read("conf"), "80");
}
