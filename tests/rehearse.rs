//! `kflow rehearse` on steps whose faults are known.

use crate::support::Fleet;

#[test]
fn it_tells_right_rollbacks_from_wrong_ones_and_finds_a_step_that_is_not_idempotent() {
    let fleet = Fleet::of(1);
    fleet.write("hosts/h1/setting", "old\n");
    fleet.recipe(
        r#"step conf on web { file "{{ host.dir }}/conf", content: "x" }
        step right on web {
          unless `test -e {{ host.dir }}/right`
          run `touch {{ host.dir }}/right`
          rollback { run `rm {{ host.dir }}/right` }
        }
        step wrong on web {
          unless `grep -q new {{ host.dir }}/setting`
          run `echo new >{{ host.dir }}/setting`
          rollback { run `echo default >{{ host.dir }}/setting` }
        }
        step appends on web {
          run `echo x >>{{ host.dir }}/list`
          rollback { run `rm {{ host.dir }}/list` }
        }
        step burns on web {
          unless `test -e {{ host.dir }}/burnt`
          irreversible "a fuse"
          run `touch {{ host.dir }}/burnt`
        }"#,
    );
    fleet.kflow(&["rehearse", "recipe.kf"]).exits(2).says("--yes");
    let outcome = fleet.kflow(&["rehearse", "recipe.kf", "--yes", "--json"]).exits(1).outcome();
    let row = |row: &serde_json::Value| {
        ["rollback", "idempotent"].map(|proof| row[proof]["result"].as_str().unwrap().to_owned())
    };
    let table: Vec<_> = outcome["rehearsal"].as_array().unwrap().iter().map(row).collect();
    let expected = [
        ["proved", "proved"],
        ["proved", "proved"],
        ["disproved", "proved"],
        ["proved", "disproved"],
        ["unproved", "proved"],
    ];
    assert_eq!(table, expected, "{outcome:#}");
    assert!(outcome["rehearsal"][2]["rollback"]["why"].as_str().unwrap().ends_with("setting is not as it was"));
}

#[test]
fn it_reaches_no_host_that_was_not_declared_disposable() {
    let fleet = Fleet::of(2);
    for (via, limit) in [("local", "web"), ("h2", "h1")] {
        fleet.recipe(&format!("step a on h1 {{\nvia {via}\ndir \"$ROOT/touched\"\n}}"));
        fleet.kflow(&["rehearse", "recipe.kf", "--yes", "--limit", limit]).exits(1).says("a rehearsal does not touch");
        assert!(!fleet.exists("touched"));
    }
}

#[test]
fn a_step_that_would_fail_a_second_time_is_not_idempotent() {
    let fleet = Fleet::of(1);
    fleet.recipe("step a on web {\nrequire !exists(\"$ROOT/a\")\ndir \"$ROOT/a\"\n}");
    fleet.kflow(&["rehearse", "recipe.kf", "--yes"]).exits(1).says("a second run would fail");
}
