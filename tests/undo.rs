//! What a failure undoes, in what order, and what it says about the rest.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use kflow::action::{Action, Change, Inspector, Op, Script};
use kflow::transport::Local;
use kflow::{Args, Failure, Inputs, Kflow, Signature, async_trait};

use crate::support::Fleet;

const STEPS: [&str; 6] = [
    r#"dir "{{ host.dir }}/app/releases", mode: "0750""#,
    r#"file "{{ host.dir }}/app.conf", mode: "0600", content: "port = 81\n""#,
    r#"line "{{ host.dir }}/alias", "host = {{ host.name }}""#,
    r#"link "{{ host.dir }}/current", to: "app/releases""#,
    r#"remove "{{ host.dir }}/old""#,
    "unless `test -e {{ host.dir }}/app/seeded`\nrun `touch {{ host.dir }}/app/seeded`\nrollback { run `rm {{ host.dir }}/app/seeded` }",
];

fn recipe(fails_in: Option<usize>) -> String {
    let step = |(index, lines): (usize, &&str)| {
        let fault = if fails_in == Some(index) { "check host.name != \"h2\"" } else { "" };
        format!("step s{index} on web {{\n{lines}\n{fault}\n}}\n")
    };
    STEPS.iter().enumerate().map(step).collect()
}

fn three_hosts() -> Fleet {
    let fleet = Fleet::of(3);
    for host in ["h1", "h2", "h3"] {
        let conf = fleet.write(&format!("hosts/{host}/app.conf"), "port = 80\n");
        fs::set_permissions(&conf, fs::Permissions::from_mode(0o664)).unwrap();
        // Only root can give a file away; anyone else tests with their own.
        drop(std::os::unix::fs::chown(&conf, Some(1234), Some(1234)));
        fleet.write(&format!("hosts/{host}/old/data"), "data\n");
        fleet.write(&format!("hosts/{host}/real"), "x = 1\n");
        symlink("real", fleet.path(&format!("hosts/{host}/alias"))).unwrap();
        symlink("old", fleet.path(&format!("hosts/{host}/current"))).unwrap();
    }
    fleet
}

#[test]
fn a_dry_run_predicts_the_run_and_a_second_run_changes_nothing() {
    let fleet = three_hosts();
    let start = fleet.tree();
    let dry = fleet.run(&recipe(None), &["--dry-run", "--json"]).ok();
    fleet.tree().assert_same(&start, "after the dry run");
    assert!(!fleet.exists("state") && !fleet.sshd.files().exists("host-state/runs"));

    let real = fleet.run(&recipe(None), &["--json"]).ok();
    assert_eq!(real.statuses().len(), 18);
    for (id, status) in real.statuses() {
        assert_eq!(status, "changed");
        // The last step's guard reads a host that the earlier ones have yet to change.
        assert_eq!(dry.status(&id), if id.starts_with("s5") { "unknown" } else { "would_change" });
        let described = |ran: &crate::support::Ran| ran.step(&id)["changes"].to_string();
        assert_eq!(described(&dry), described(&real));
    }
    let converged = fleet.tree();
    for args in [&["--json"][..], &["--json", "--dry-run"]] {
        let again = fleet.run(&recipe(None), args).ok();
        assert!(again.statuses().iter().all(|(_, status)| status == "ok"), "{again}");
        assert_eq!(again.cost("journal_syncs"), 0);
    }
    fleet.tree().assert_same(&converged, "after the second run");
}

#[test]
fn a_failure_at_any_step_leaves_the_hosts_as_they_were() {
    let fleet = three_hosts();
    let start = fleet.tree();
    for index in 0..STEPS.len() {
        fleet.run(&recipe(Some(index)), &[]).exits(1).says(&format!("s{index}@h2"));
        fleet.tree().assert_same(&start, &format!("after a failure in step {index}"));
    }
}

#[test]
fn a_failure_names_its_place_its_code_and_its_output() {
    let ran = Fleet::of(1)
        .run("step boom on web {\n  run `echo last words >&2; exit 7`\n  rollback none\n}", &["--json"])
        .exits(1);
    let failure = &ran.step("boom@h1")["failure"];
    assert_eq!((&failure["code"], &failure["output"]), (&7.into(), &"last words".into()));
    assert_eq!(failure["location"]["source_line"], "  run `echo last words >&2; exit 7`");
}

#[test]
fn the_stack_unwinds_last_first_and_a_block_after_a_failed_command_is_not_used() {
    let fleet = Fleet::of(1);
    let steps = "step a on web {
        rollback { run `echo before >>$LOG` }
        run `true`
        rollback { run `echo after-success >>$LOG` }
        run `false`
        rollback { run `echo after-failure >>$LOG` }
      }";
    fleet.run(steps, &[]).exits(1);
    assert_eq!(fleet.log(), ["after-success", "before"]);
}

#[test]
fn a_step_that_changed_nothing_is_not_undone() {
    let fleet = Fleet::of(1);
    let steps = "step a on web {\nunless `true`\nrun `true`\nrollback { run `echo a >>$LOG` }\n}
      step b on web {\nrollback { run `echo b >>$LOG` }\ncheck false\n}";
    fleet.run(steps, &[]).exits(1);
    assert!(fleet.log().is_empty());
}

#[test]
fn checkpoints_atomic_and_rollback_modes() {
    let steps = |atomic| {
        format!(
            "stage outer on web {{\n{atomic}\nstage first {{ step a {{ file \"$ROOT/a\", content: \"\" }} }}
            step b {{ file \"$ROOT/b\", content: \"\" }}\nstep c {{ check false }}\n}}"
        )
    };
    for (atomic, mode, code, kept) in [
        ("", "checkpoint", 1, [true, false]),
        ("atomic", "checkpoint", 1, [false, false]),
        ("", "all", 1, [false, false]),
        ("", "none", 3, [true, true]),
    ] {
        let fleet = Fleet::of(1);
        fleet.run(&steps(atomic), &["--rollback", mode]).exits(code);
        assert_eq!([fleet.exists("a"), fleet.exists("b")], kept, "{atomic} {mode}");
    }
}

#[test]
fn commands_without_an_undo_are_reported_as_left() {
    let fleet = Fleet::of(1);
    fleet.run("step a on web { run `true` }\nstep b on web { check false }", &[]).exits(3).says("declares no rollback");
    let late_block = "step a on web {\nrun `true`\ncheck false\nrollback { run `true` }\n}";
    fleet.run(late_block, &[]).exits(3).says("ended before its rollback block");
}

#[test]
fn irreversible_keeps_what_it_depends_on_and_the_run_can_go_on() {
    let fleet = Fleet::of(1);
    let steps = r#"step base on web { file "$ROOT/base", content: "" }
      step migrate on web {
        file "$ROOT/before", content: ""
        irreversible "drops a column"
        run `echo migrate >>$LOG`
        file "$ROOT/after", content: ""
        check exists("$ROOT/fixed")
      }"#;
    fleet.run(steps, &[]).exits(3).says("drops a column");
    assert_eq!(["base", "before", "after"].map(|file| fleet.exists(file)), [true, true, false]);
    fleet.write("fixed", "");
    fleet.kflow(&["resume"]).ok();
    assert!(fleet.exists("after"));
    assert_eq!(fleet.log(), ["migrate"]);
}

#[test]
fn a_file_that_someone_else_changed_is_a_failed_undo_and_a_barrier() {
    let fleet = Fleet::of(1);
    fleet.write("conf", "original\n");
    let steps = r#"step base on web { file "$ROOT/base", content: "" }
      step conf on web { file "$ROOT/conf", content: "ours\n" }
      step meddle on web {
        run `echo theirs >$ROOT/conf; false`
        rollback none
      }"#;
    fleet.run(steps, &[]).exits(3).says("conf@h1 could not be undone");
    assert_eq!((fleet.read("conf").as_str(), fleet.exists("base")), ("theirs\n", true));
    fleet.write("conf", "ours\n");
    fleet.kflow(&["resume"]);
    assert_eq!((fleet.read("conf").as_str(), fleet.exists("base")), ("original\n", false));
}

#[test]
fn many_hosts_edit_one_shared_file_and_undo_it() {
    let fleet = Fleet::of(8);
    fleet.write("pool", "# members\n");
    let steps = "step join on web {\nvia h1\nline \"$ROOT/pool\", \"a {{ host.name }}\"\nline \"$ROOT/pool\", \"b {{ host.name }}\"\n}";
    fleet.run(steps, &[]).ok();
    assert_eq!(fleet.read("pool").lines().count(), 17);
    fleet.kflow(&["rollback", &fleet.runs()[0]]).ok();
    assert_eq!(fleet.read("pool"), "# members\n");
}

#[test]
fn a_fail_finding_undoes_nothing_but_sets_the_exit_code() {
    let fleet = Fleet::of(1);
    fleet.run("step a on web { report \"bad\", level: \"fail\" }", &[]).exits(1).says("bad");
    fleet.run("step a on web {\nfile \"$ROOT/f\", content: \"\"\nreport \"bad\", level: \"fail\"\n}", &[]).exits(3);
    assert!(fleet.exists("f"));
}

#[test]
fn a_command_whose_own_block_was_not_reached_is_left_despite_an_earlier_block() {
    let fleet = Fleet::of(1);
    let after = "step a on web {\nrun `: first`\nrollback { run `true` }\nrun `: second`\ncheck false\nrollback { run `true` }\n}";
    let left = fleet.run(after, &["--json"]).exits(3).outcome()["undos"][0]["left"].clone();
    assert_eq!(left, serde_json::json!(["run : second: the step ended before its rollback block"]));
    let before = "step a on web {\nrollback { run `true` }\nrun `: first`\ncheck false\nrollback { run `true` }\nrun `: second`\n}";
    fleet.run(before, &[]).exits(1);
}

#[test]
fn steps_that_share_a_lock_and_a_file_are_undone_in_whatever_order_they_ran() {
    for order in [["h1", "h3", "h2"], ["h2", "h3", "h1"]] {
        let fleet = Fleet::of(3);
        fleet.write("pool", "first\n");
        let steps = format!(
            r#"step wait on web {{
              check read("$ROOT/pool").contains(#{{ {0}: "first", {1}: "{0}", {2}: "{1}" }}[host.name]), within: 2m, every: 20ms
            }}
            step join on web {{
              lock "pool"
              line "$ROOT/pool", host.name
            }}
            step boom on h1 {{ check false }}"#,
            order[0], order[1], order[2]
        );
        fleet.run(&steps, &[]).exits(1).says("rolling back 3 steps");
        assert_eq!(fleet.read("pool"), "first\n");
    }
}

#[test]
fn a_report_in_a_rollback_block_is_a_finding() {
    let steps = "step a on web {\nrun `true`\nrollback { report \"spared\", level: \"warn\" }\ncheck false\n}";
    let ran = Fleet::of(1).run(steps, &["--json"]).exits(1);
    assert_eq!(ran.events_named("finding").len(), 1);
    assert_eq!(ran.outcome()["findings"][0]["text"], "spared");
}

struct Ring(Signature);

#[async_trait]
impl Action for Ring {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, _: &Inspector<'_>, _: &Args) -> Result<Vec<Change>, Failure> {
        let change = Change::new("ring", Op::script(Script::new("true")));
        Ok(vec![Change { leftover: Some("the bell was heard".into()), ..change }])
    }
}

#[tokio::test]
async fn what_no_undo_can_put_back_is_a_note() {
    let state = tempfile::tempdir().unwrap();
    let local = Local::default().env("KFLOW_HOST_STATE_DIR", state.path());
    let ring = Ring(Signature::new("ring", "Rings a bell."));
    let kflow = Kflow::builder().transport(local).action(ring).build();
    let recipe = kflow.load_text("bell.kf", "step a {\nring\ncheck false\n}").unwrap();
    let outcome = kflow.run(recipe.plan(Inputs::new()).unwrap()).await.unwrap();
    assert_eq!((outcome.exit_code, outcome.undos[0].undone.len()), (1, 0));
    assert_eq!(outcome.undos[0].notes, ["the bell was heard"]);
}
