//! Going on without a host: `--keep-going` and `may_lose`.

use crate::support::{Fleet, Ran};

/// It fails on each host that has the file `bad`.
const RELEASE: &str = r#"stage base on web { step mark { file "{{ host.dir }}/base", content: "1" } }
stage release on web {
  RULES
  step write { file "{{ host.dir }}/v", content: "2" }
  step verify { check !exists("{{ host.dir }}/bad") }
}
step finish on web { file "{{ host.dir }}/done", content: "" }"#;

fn release(fleet: &Fleet, rules: &str, bad: &[usize], args: &[&str]) -> Ran {
    for number in bad {
        fleet.write(&format!("hosts/h{number}/bad"), "");
    }
    fleet.run(&RELEASE.replace("RULES", rules), args)
}

/// The numbers of the hosts that have this file.
fn having(fleet: &Fleet, file: &str) -> Vec<usize> {
    (1..=20).filter(|number| fleet.exists(&format!("hosts/h{number}/{file}"))).collect()
}

#[test]
fn with_two_of_twenty_dead_and_one_failing_the_others_finish_and_the_printed_command_retries() {
    let mut fleet = Fleet::of(20);
    let reach = |port| format!(", address: \"127.0.0.1\", port: {port}, groups");
    let alive = fleet.declarations.replace(", groups", &reach(fleet.sshd.port()));
    let dead = |hosts: String, name| {
        hosts.replace(&format!("{name}{}", reach(fleet.sshd.port())), &format!("{name}{}", reach(1)))
    };
    fleet.declarations = ["h4", "h17"].into_iter().fold(alive.clone(), dead);
    let outcome = release(&fleet, "", &[9], &["--keep-going", "--json"]).exits(1).outcome();
    assert_eq!(outcome["dropped"], serde_json::json!(["h4", "h9", "h17"]));
    assert_eq!(having(&fleet, "done").len(), 17);
    assert_eq!(having(&fleet, "v"), having(&fleet, "done"));
    assert!(having(&fleet, "base").contains(&9), "a checkpoint keeps what it has passed");

    fleet.declarations = alive;
    fleet.recipe(&RELEASE.replace("RULES", ""));
    std::fs::remove_file(fleet.path("hosts/h9/bad")).unwrap();
    let retry = outcome["next"][0]["arguments"].as_array().unwrap();
    let retry: Vec<_> = retry.iter().map(|word| word.as_str().unwrap()).collect();
    assert_eq!(fleet.kflow(&retry).ok().statuses().len(), 3 * 4);
    assert_eq!(having(&fleet, "done").len(), 20);
}

#[test]
fn the_summary_names_the_dropped_and_keeps_secrets_out_of_the_retry() {
    let fleet = Fleet::of(3);
    let args = ["--keep-going", "--limit=h1,h2", "--set", "token=hunter2hunter2", "-j1"];
    fleet.write("hosts/h2/bad", "");
    let ran = fleet.run(&format!("param token: secret\n{}", RELEASE.replace("RULES", "")), &args).exits(1);
    ran.says("Failed on the dropped hosts, and done on the others")
        .says("release.verify@h2")
        .says("kflow run recipe.kf --keep-going -j1 --limit h2")
        .never_says("hunter2");
    fleet.kflow(&["show"]).ok().says("Dropped hosts");
}

#[test]
fn a_run_that_dropped_a_host_rolls_back_whole() {
    let fleet = Fleet::of(3);
    fleet.write("hosts/h2/bad", "");
    let before = fleet.tree();
    release(&fleet, "", &[], &["--keep-going"]).exits(1);
    fleet.kflow(&["rollback", &fleet.runs()[0]]).ok().never_says("Dropped");
    assert_eq!(fleet.tree(), before);
}

#[test]
fn may_lose_holds_with_and_without_the_flag() {
    let fleet = Fleet::of(4);
    release(&fleet, "may_lose 1", &[2], &[]).exits(1);
    assert_eq!(having(&fleet, "done"), [1, 3, 4]);
    for rules in ["may_lose 1", "atomic"] {
        let fleet = Fleet::of(4);
        release(&fleet, rules, &[2, 3], &["--keep-going"]).exits(1).says("the stage release may lose");
        assert!(having(&fleet, "v").is_empty() && having(&fleet, "done").is_empty());
    }
    release(&fleet, "may_lose -1", &[], &[]).exits(2).says("can't lose -1 hosts");
}

#[test]
fn a_gate_and_a_steps_last_host_are_never_dropped() {
    for (step, why) in [
        ("step gate on web { always\ncheck host.name != \"h1\" }", "has `always`"),
        ("step migrate on h1 { check false }", "has no other host left"),
    ] {
        let fleet = Fleet::of(3);
        let steps = format!("{step}\nstep later on h3 {{ dir \"$ROOT/later\" }}");
        fleet.run(&steps, &["--keep-going"]).exits(1).says(why).never_says("Dropped");
        assert!(!fleet.exists("later"));
    }
}

#[test]
fn in_a_rolling_stage_a_host_is_undone_and_enabled_before_the_next_is_drained() {
    let fleet = Fleet::of(3);
    let steps = r#"stage s on web {
        rolling 1
        step drain {
          temporary
          run `echo drain {{ host.name }} >>$LOG`
          rollback { run `echo enable {{ host.name }} >>$LOG` }
        }
        step change {
          run `echo change {{ host.name }} >>$LOG`
          rollback { run `echo undo {{ host.name }} >>$LOG` }
          check host.name != "h1"
        }
      }"#;
    fleet.run(steps, &["--keep-going", "-j1"]).exits(1);
    assert_eq!(fleet.log()[..5], ["drain h1", "change h1", "undo h1", "enable h1", "drain h2"]);
    assert_eq!(fleet.log().len(), 10);
}

#[test]
fn a_dropped_host_that_is_not_undone_is_exit_3_until_it_is() {
    let fleet = Fleet::of(2);
    let steps = r#"stage s on web { step a {
        run `touch {{ host.dir }}/x`
        rollback { run `test -e $ROOT/mended && rm {{ host.dir }}/x` }
        check host.name != "h1"
      } }"#;
    fleet.run(steps, &["--keep-going"]).exits(3).says("Not undone");
    assert_eq!(having(&fleet, "x"), [1, 2]);
    fleet.write("mended", "");
    fleet.kflow(&["resume"]).exits(1).says("--limit h1");
    assert_eq!(having(&fleet, "x"), [2]);
}

#[test]
fn a_rolling_stage_stops_at_a_host_that_is_not_undone() {
    let fleet = Fleet::of(3);
    let steps = r#"stage s on web {
        rolling 1
        step a { run `touch {{ host.dir }}/x`; rollback { run `false` }; check false }
      }"#;
    fleet.run(steps, &["--keep-going"]).exits(3).says("takes no further host");
    assert_eq!(having(&fleet, "x"), [1]);
}

#[test]
fn what_an_irreversible_step_on_another_host_depends_on_stays() {
    let fleet = Fleet::of(2);
    let steps = r#"step a on web { dir "{{ host.dir }}/a" }
      step migrate on local { irreversible "the schema"; run `true` }
      step b on web { dir "{{ host.dir }}/b"; check host.name == "h1" }"#;
    fleet.run(steps, &["--keep-going"]).exits(3).says("stays, because migrate@local is irreversible");
    assert_eq!((having(&fleet, "a"), having(&fleet, "b")), (vec![1, 2], vec![1]));
}

#[test]
fn a_kill_at_the_drop_is_resumed_and_the_host_comes_back_if_nothing_has_overtaken_it() {
    for is_mended in [false, true] {
        let fleet = Fleet::of(2);
        fleet.write("hosts/h1/bad", "");
        fleet.crash(&RELEASE.replace("RULES", "may_lose 1"), "after", 1, "\"dropped\"");
        if is_mended {
            std::fs::remove_file(fleet.path("hosts/h1/bad")).unwrap();
        }
        fleet.kflow(&["resume"]).exits(i32::from(!is_mended));
        let finished = if is_mended { vec![1, 2] } else { vec![2] };
        assert_eq!((having(&fleet, "v"), having(&fleet, "done")), (finished.clone(), finished));
    }
}

#[test]
fn a_host_that_fails_while_the_run_pauses_is_still_dropped_alone() {
    let fleet = Fleet::of(2);
    let steps = r#"step a on web {
        dir "{{ host.dir }}/a"
        check host.name == "h1", within: 3s
      }
      step b on web { confirm "go?" }"#;
    fleet.run(steps, &["--keep-going"]).exits(4);
    assert_eq!(having(&fleet, "a"), [1]);
}

#[test]
fn a_dry_run_goes_on_as_the_run_would() {
    let fleet = Fleet::of(2);
    let ran = release(&fleet, "", &[1], &["--keep-going", "--dry-run", "--json"]).exits(1);
    assert_eq!(ran.status("finish@h2"), "would_change");
    assert!(ran.statuses().iter().all(|(id, _)| id != "finish@h1"));
}
