//! Which block undoes which command, and what is said of a command that none does.

use crate::support::{Fleet, Sandbox, wait_until};

#[test]
fn a_dead_man_switch_holds_the_block_of_a_nested_command() {
    for command in ["if true { run `echo new >net` }", "for i in [1] { if i == 1 { run `echo new >net` } }"] {
        let sandbox = Sandbox::new();
        sandbox.recipe(&format!(
            "step network {{\ndeadman 1s\n{command}\nrollback {{ run `echo old >net` }}\ncheck `false`, within: 10m\n}}"
        ));
        let mut running = sandbox.spawn(&["run", "recipe.kf"]);
        running.wait_until("the command has run", || sandbox.exists("net"));
        running.kill();
        wait_until("the host undoes the step", || sandbox.read("net") == "old\n");
        sandbox.kflow(&["rollback"]).ok().says("by itself");
    }
}

#[test]
fn a_dead_man_switch_does_not_claim_a_command_that_it_had_no_block_for() {
    let sandbox = Sandbox::new();
    let recipe = "step s {\ndeadman 1s\nfile \"f\", content: \"\"\nrun `touch a`\ncheck !exists(\"f\"), within: 1m\n}";
    sandbox.run(recipe, &[]).exits(3).says("dead-man switch").says("run touch a: the step declares no rollback");
}

#[test]
fn a_block_that_a_dead_man_switch_could_not_decide_is_refused() {
    let recipe = "step s {\ndeadman 5s\nrun `true`\nif exists(\"x\") { rollback { run `true` } }\n}";
    Sandbox::new().run(recipe, &[]).exits(2).says("must hold this block");
}

#[test]
fn a_check_under_a_dead_man_switch_waits_for_sshd_to_come_back() {
    let (fleet, proxy) = Fleet::behind_proxy(1);
    let steps = "step reload on h1 {\ndeadman 10m\nrollback none\nrun `echo began >>$LOG; until test -e $ROOT/go; do sleep 0.02; done`\ncheck `true`\n}";
    let mut running = fleet.start(steps, &["--json"]);
    running.wait_until("the reload begins", || !fleet.log().is_empty());
    let before = proxy.connections();
    proxy.refuse(true);
    fleet.write("go", "");
    running.wait_for_output("a new connection");
    proxy.refuse(false);
    running.wait().ok();
    assert!(proxy.connections() > before);
}

#[test]
fn after_a_partial_undo_exactly_what_was_undone_runs_again() {
    for first in [
        "irreversible \"why\"\nrun `echo c >>log`\nrollback { run `echo undo-c >>log` }\nrun `echo d >>log`",
        "if true {\nrun `echo c >>log`\nrollback { run `echo undo-c >>log` }\n}\nrun `echo d >>log`",
    ] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("step s {{\n{first}\ncheck `test -e go`\n}}"), &[]).exits(3);
        sandbox.write("go", "");
        sandbox.kflow(&["resume"]).ok();
        assert_eq!(sandbox.lines_of("log"), ["c", "d", "undo-c", "c"], "{first}");
    }
}

#[test]
fn what_is_left_is_exactly_the_commands_whose_block_did_not_run() {
    let undo = |name: &str| format!("rollback {{ run `rm -f {name}` }}");
    let (a, b, c) = ("run `touch a`", "run `touch b`", "run `touch c`");
    for (lines, left) in [
        (format!("{a}\ncheck false\nrollback none"), &["a"][..]),
        (format!("{a}\n{}\n{b}\n{c}\ncheck false\n{}", undo("a"), undo("b c")), &["b", "c"]),
        (format!("if true {{\n{a}\n{}\n}}\n{b}\ncheck false", undo("a")), &["b"]),
        (format!("if true {{ {a} }}\nfor i in [1] {{ {b} }}\n{}\ncheck false", undo("a b")), &[]),
        (format!("{}\nif true {{ {a} }}\n{}\n{b}\ncheck false", undo("a"), undo("b")), &[]),
        (
            format!(
                "for n in [\"a\", \"b\"] {{\nrun `touch {{{{ n }}}}`\nif n == \"b\" {{ {} }}\n}}\ncheck false",
                undo("b")
            ),
            &["a"],
        ),
    ] {
        let sandbox = Sandbox::new();
        let ran =
            sandbox.run(&format!("step s {{\n{lines}\n}}"), &["--json"]).exits(if left.is_empty() { 1 } else { 3 });
        let listed = ran.outcome()["undos"][0]["left"].to_string();
        for name in ["a", "b", "c"] {
            let expected = left.contains(&name);
            assert_eq!(
                (sandbox.exists(name), listed.contains(&format!("touch {name}"))),
                (expected, expected),
                "{lines}"
            );
        }
    }
}

#[test]
fn a_command_that_may_have_been_undone_is_a_question_and_not_a_guess() {
    let sandbox = Sandbox::new();
    let recipe = "step s {\nrollback { run `true` }\nrun `: a`\nrollback { run `true` }\nrun `: b`\ncheck exists(\"go\")\nrollback { run `true` }\n}";
    sandbox.run(recipe, &[]).exits(3).says("may be for another command");
    sandbox.write("go", "");
    sandbox.kflow(&["resume"]).exits(4).says("--rerun");
}

#[test]
fn a_failed_command_whose_block_follows_it_is_noted() {
    let recipe = "step s {\nrun `touch a; false`, else: \"no luck\"\nrollback { run `rm a` }\n}";
    Sandbox::new().run(recipe, &[]).exits(1).says("no luck (").says("any part that it did stays");
}

const DRAINED: &str = r#"stage release on web {
  rolling 1
  step drain {
    temporary
    require !exists("$ROOT/no-drain")
    run `echo drain {{ host.name }} >>$LOG`
    rollback { run `echo enable {{ host.name }} >>$LOG` }
  }
  step deploy {
    run `true`
    rollback { run `echo undo {{ host.name }} >>$LOG` }
  }
}"#;

fn released() -> Fleet {
    let fleet = Fleet::of(2);
    fleet.run(DRAINED, &[]).ok();
    fleet.write("log", "");
    fleet
}

const WAY_BACK: [&str; 6] = ["drain h2", "undo h2", "enable h2", "drain h1", "undo h1", "enable h1"];

#[test]
fn a_finished_batch_is_drained_for_the_way_back() {
    let fleet = released();
    fleet.kflow(&["rollback", &fleet.runs()[0], "-n"]).ok().says("run echo drain h2").says("runs again first");
    assert!(fleet.log().is_empty());
    fleet.kflow(&["rollback", &fleet.runs()[0]]).ok();
    assert_eq!(fleet.log(), WAY_BACK);
}

#[test]
fn the_drain_for_the_way_back_survives_a_kill_at_any_record() {
    for record in 2.. {
        let fleet = released();
        let killed = fleet.with_fault(&format!("before {record}"), None, &["rollback", &fleet.runs()[0]]);
        if killed.code == 0 {
            return assert!(record > 20);
        }
        fleet.kflow(&["rollback", &fleet.runs()[0]]).ok();
        assert_eq!(fleet.log(), WAY_BACK, "killed before record {record}");
    }
}

#[test]
fn a_batch_that_can_not_be_drained_stays_until_that_is_waived() {
    let fleet = released();
    fleet.write("no-drain", "");
    fleet.kflow(&["rollback", &fleet.runs()[0]]).exits(3).says("--skip-temporary");
    assert!(fleet.log().is_empty());
    fleet.kflow(&["rollback", &fleet.runs()[0], "--skip-temporary"]).ok();
    assert_eq!(fleet.log(), ["undo h2", "undo h1"]);
}

#[test]
fn temporary_can_have_a_condition() {
    for (keep, exists) in [("true", true), ("false", false)] {
        let sandbox = Sandbox::new();
        let recipe = "param keep: bool\nstage s { step a {\ntemporary !keep\nfile \"f\", content: \"\"\n} }";
        sandbox.run(recipe, &["--set", &format!("keep={keep}")]).ok();
        assert_eq!(sandbox.exists("f"), exists);
    }
}

#[test]
fn hosts_that_drain_through_one_file_are_undone_in_their_order() {
    let fleet = Fleet::of(4);
    fleet.write("lb/pool", "# drained\n");
    let steps = r#"stage release on web {
      rolling 4
      step drain { temporary; via h1; line "$ROOT/lb/pool", host.name }
      step deploy { via h1; dir "$ROOT/lb", mode: "0700"; file "{{ host.dir }}/version", content: "2" }
    }"#;
    let before = fleet.snapshot("lb");
    for killed_at in [None, Some("before 1")] {
        fleet.run(steps, &[]).ok();
        let id = fleet.runs().pop().unwrap();
        if let Some(fault) = killed_at {
            fleet.with_fault(fault, Some("\"popped\""), &["rollback", &id]).exits(-1);
        }
        fleet.kflow(&["rollback", &id]).ok();
        fleet.snapshot("lb").assert_same(&before, "after the rollback");
    }
}

#[test]
fn a_failed_command_that_no_block_is_for_is_left_even_if_an_action_of_the_step_has_one() {
    let steps = r#"action mark() {
        run `touch a`
        rollback { run `rm a` }
      }
      step s {
        mark
        run `touch b; false`
      }"#;
    Sandbox::new().run(steps, &[]).exits(3).says("it failed, and no rollback block is for it");
}
