//! Live changes: batches, watches, temporary steps and approvals.

use std::fs;

use crate::support::Fleet;

#[test]
fn by_sorts_the_remaining_hosts_before_each_batch() {
    let fleet = Fleet::of(3);
    fleet.write("leader", "h1");
    let steps = r#"stage s on web {
        rolling 1, by: read("$ROOT/leader") == host.name
        step a {
          run `echo {{ host.name }} >>$LOG; printf h3 >$ROOT/leader`
          rollback { run `echo undo {{ host.name }} >>$LOG` }
        }
      }"#;
    fleet.run(steps, &[]).ok();
    fleet.kflow(&["rollback", &fleet.runs()[0]]).ok();
    assert_eq!(fleet.log(), ["h2", "h1", "h3", "undo h3", "undo h1", "undo h2"]);
}

#[test]
fn a_temporary_step_ends_with_its_batch_and_a_failure_undoes_only_that_batch() {
    let fleet = Fleet::of(3);
    let steps = r#"stage s on web {
        rolling 1
        step drain {
          temporary
          via h3
          run `echo drain {{ host.name }} >>$LOG`
          rollback { run `echo enable {{ host.name }} >>$LOG` }
        }
        step change {
          after drain
          file "{{ host.dir }}/v", content: "2"
          check host.name != "h2"
        }
      }"#;
    let ran = fleet.run(steps, &["--json"]).exits(1);
    assert_eq!(ran.status("s.drain@h1"), "ok");
    assert_eq!(fleet.log(), ["drain h1", "enable h1", "drain h2", "enable h2"]);
    assert_eq!(["h1", "h2", "h3"].map(|host| fleet.exists(&format!("hosts/{host}/v"))), [true, false, false]);
}

#[test]
fn a_watch_that_is_down_stops_the_stage_before_any_change() {
    let fleet = Fleet::of(2);
    let steps =
        "stage s on web {\nwatch up on h1 { check `false`, every: 10ms, tolerate: 2 }\nstep a { dir \"$ROOT/a\" }\n}";
    let ran = fleet.run(steps, &["--json"]).exits(1).says("must pass before its stage starts");
    assert!(ran.statuses().is_empty() && ran.outcome()["watches"][0]["failures"].as_u64().unwrap() >= 3);
}

#[test]
fn the_next_batch_waits_for_a_sample_that_has_seen_the_last_change() {
    let fleet = Fleet::of(2);
    let steps = r#"stage s on web {
        rolling 1
        watch up on h1 { check !exists("$ROOT/broken"), every: 1h }
        step a {
          run `echo {{ host.name }} >>$LOG; touch $ROOT/broken`
          rollback { run `rm $ROOT/broken` }
        }
      }"#;
    fleet.run(steps, &[]).exits(1);
    assert_eq!((fleet.log(), fleet.exists("broken")), (vec!["h1".to_owned()], false));
}

#[test]
fn a_watch_is_sampled_while_its_host_is_busy_and_all_slots_are_taken() {
    let fleet = Fleet::of(1);
    let steps = "stage s on web {\nwatch up { check `echo x >>$LOG`, every: 10ms }
      step a {\nrun `until test $(wc -l <$LOG) -ge 6; do sleep 0.02; done`\nrollback none\n}\n}";
    let watch = fleet.run(steps, &["--jobs", "1", "--json"]).ok().outcome()["watches"][0].clone();
    assert!(
        watch["samples"].as_u64().unwrap() >= 6
            && watch["failures"] == 0
            && watch["longest_gap_ms"].as_u64().unwrap() > 0
    );
}

#[test]
fn a_hung_sample_is_a_failed_one() {
    let steps = "stage s on web {\nwatch up { check `sleep 600` }\nstep a { dir \"$ROOT/a\" }\n}";
    let fleet = Fleet::of(1);
    fleet.run(steps, &[]).exits(1);
    assert!(!fleet.exists("a"));
}

/// An undone member stays down until the probe has been asked three times, as a restarted service would for a while.
const COMES_BACK: &str =
    "`test ! -e $ROOT/down || { echo x >>$ROOT/down; test $(wc -l <$ROOT/down) -ge 3 && rm $ROOT/down; }`";

#[test]
fn batches_are_undone_one_at_a_time_with_health_between_them() {
    let watch = format!("watch quorum on h1 {{ check {COMES_BACK}, every: 10ms }}");
    let check = format!("check {COMES_BACK}, within: 2m, every: 10ms");
    for (watch, check) in [(watch.as_str(), ""), ("", check.as_str())] {
        let fleet = Fleet::of(3);
        let steps = format!(
            "stage s on web {{\nrolling 1\natomic\n{watch}\nstep a {{\nrun `true`
            rollback {{ run `test ! -e $ROOT/down && touch $ROOT/down && echo {{{{ host.name }}}} >>$LOG` }}
            {check}\ncheck host.name != \"h3\"\n}}\n}}"
        );
        fleet.run(&steps, &[]).exits(1);
        assert_eq!(fleet.log(), ["h3", "h2", "h1"], "{watch}{check}");
    }
}

#[test]
fn a_member_that_stays_down_after_its_undo_stops_the_rollback() {
    let fleet = Fleet::of(2);
    let steps = r#"stage s on web {
        rolling 1
        atomic
        step a {
          run `true`
          rollback { run `touch $ROOT/down; echo {{ host.name }} >>$LOG` }
          check !exists("$ROOT/down"), within: 100ms
          check host.name != "h2"
        }
      }"#;
    fleet.run(steps, &[]).exits(3).says("does not hold again");
    assert_eq!(fleet.log(), ["h2"]);
}

#[test]
fn a_watchs_failures_add_up_over_a_resume() {
    let fleet = Fleet::of(1);
    let steps = "stage s on web {\nwatch up { check `test ! -e $ROOT/down && ! rm $ROOT/blip`, every: 2s, tolerate: 1 }\nstep a { confirm \"go?\" }\n}";
    fleet.write("blip", "");
    fleet.run(steps, &[]).exits(4);
    fleet.write("down", "");
    let resumed = fleet.kflow(&["resume", "--approve", "a", "--json"]).exits(1).says("failed samples: 2");
    assert_eq!(resumed.events_named("watch_failed").len(), 1);
}

#[test]
fn confirm_pauses_reports_what_is_drained_and_takes_an_approval() {
    let fleet = Fleet::of(1);
    let steps = r#"stage s on web {
        step drain {
          temporary
          file "$ROOT/drained", content: ""
        }
        step wipe {
          confirm "Delete the data?"
          remove "$ROOT/data"
        }
      }"#;
    fleet.write("data", "");
    fleet.run(steps, &["--approve", "wip"]).exits(2);
    let paused = fleet.run(steps, &["--json"]).exits(4).says("Delete the data?").outcome();
    assert_eq!(paused["in_effect"][0], "s.drain@h1");
    assert!(fleet.exists("data") && fleet.exists("drained"));
    fleet.kflow(&["resume", "--approve", "s.wipe"]).ok();
    assert!(!fleet.exists("data") && !fleet.exists("drained"));
}

#[test]
fn a_rolling_stage_claims_all_its_hosts_before_its_first_change() {
    let fleet = Fleet::of(2);
    let steps = "stage s on web {\nrolling 1\nstep a { dir \"{{ host.dir }}/a\" }\nstep b { confirm \"next?\" }\n}";
    fleet.run(steps, &[]).exits(4);
    fleet.run(steps, &["--limit", "h2", "--state-dir", "elsewhere", "--approve", "b"]).exits(1);
    assert!(fs::metadata(fleet.path("hosts/h2/a")).is_err());
}

#[test]
fn a_temporary_step_that_can_not_be_undone_fails_its_stage() {
    for undo in ["", "irreversible \"a fuse\""] {
        let fleet = Fleet::of(1);
        let steps = format!(
            "stage s on web {{\nstep a {{\ntemporary\n{undo}\nrun `true`\n}}\n}}\nstep b on web {{ dir \"$ROOT/b\" }}"
        );
        fleet.run(&steps, &[]).exits(3).says("temporary, but can't be undone");
        assert!(!fleet.exists("b"));
    }
}

#[test]
fn an_inner_stage_is_no_checkpoint_until_the_watches_around_it_pass() {
    let fleet = Fleet::of(2);
    let steps = r#"stage s on web {
        rolling 1
        watch up on h1 { check !exists("$ROOT/broken"), every: 1h }
        stage inner { step a { dir "$ROOT/broken" } }
      }"#;
    fleet.run(steps, &[]).exits(1).says("failed samples: 1");
    assert!(!fleet.exists("broken"));
}
