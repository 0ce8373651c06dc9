//! Plain steps in a row share requests, and end as they would have one by one.

use std::fs;

use crate::support::{Fleet, Ran, output_of};

/// The first change of a host goes alone.
const OPENING: &str = r#"step opening on web { dir "{{ host.dir }}/app" }"#;

fn round_trips(ran: &Ran) -> u64 {
    ran.cost("round_trips")
}

fn steps(bodies: &[&str]) -> String {
    let step = |(number, body)| format!("step s{number} on web {{\n{body}\n}}\n");
    format!("{OPENING}\n{}", bodies.iter().enumerate().map(step).collect::<String>())
        .replace("$APP", "{{ host.dir }}/app")
}

/// Each step's events in order, without what differs from run to run.
fn story(ran: &Ran) -> Vec<String> {
    let events = ran.events().into_iter().filter(|event| event["id"].is_string() && event["event"] != "waiting");
    let told = ["event", "id", "summary", "status", "reason", "changes"];
    events.map(|event| told.map(|field| event[field].to_string()).join(" ")).collect()
}

#[test]
fn bundled_changes_are_reported_and_undone_as_single_ones_are() {
    let fleet = Fleet::of(1);
    fleet.write("hosts/h1/app.toml", "port = 80\n");
    let start = fleet.tree();
    let bodies = [
        r#"dir "$APP/conf.d", mode: "0750""#,
        "file \"$APP/conf.d/deep/a\", content: \"one\\n\"\nline \"$APP/conf.d/deep/a\", \"two\"",
        r#"file "$APP/conf.d/deep/a", mode: "0600""#,
        r#"edit "$APP.toml", set: #{ port: 81 }"#,
        r#"line "$APP.toml", "debug = true""#,
    ];
    let run = |setting: &str| {
        let bodies = bodies.map(|body| format!("{setting}\n{body}"));
        let ran = fleet.run(&steps(&bodies.each_ref().map(String::as_str)), &["--json"]).ok();
        let result = fleet.tree();
        fleet.kflow(&["rollback", fleet.runs().last().unwrap()]).ok();
        fleet.tree().assert_same(&start, "after the rollback");
        (ran, result)
    };
    let ((together, result), (alone, expected)) = (run(""), run("timeout 1m"));
    result.assert_same(&expected, "bundled");
    assert_eq!(story(&together), story(&alone));
    assert!(round_trips(&together) + 4 <= round_trips(&alone), "{together}{alone}");
}

#[test]
fn a_bundle_stops_at_its_first_failure() {
    let fleet = Fleet::of(1);
    let recipe = steps(&[
        r#"file "$APP/before", content: """#,
        r#"file "$APP/failing", content: "", owner: "no-such-user""#,
        r#"file "$APP/after", content: """#,
    ]);
    let start = fleet.tree();
    let ran = fleet.run(&recipe, &["--json", "--rollback", "none"]).exits(3).says("no-such-user");
    assert_eq!((ran.status("s0@h1"), ran.status("s1@h1")), ("changed".into(), "failed".into()));
    assert_eq!(ran.outcome()["not_run"], 1);
    assert!(fleet.exists("hosts/h1/app/before") && !fleet.exists("hosts/h1/app/after"));
    assert!(fs::read_to_string(fleet.journal()).unwrap().contains("app/after"), "the last change was not bundled");

    fleet.kflow(&["rollback"]).ok().never_says("s2@h1");
    fleet.tree().assert_same(&start, "after the rollback");
}

#[test]
fn a_change_that_was_planned_on_a_wrong_forecast_is_planned_again() {
    let fleet = Fleet::of(1);
    let user = output_of(fleet.program("id").arg("-un"));
    // The forecast knows this owner by name only, and the host tests the number.
    let owned = format!(r#"file "$APP/list", content: "one\n", owner: "{}""#, user.trim());
    fleet.run(&steps(&[&owned, r#"line "$APP/list", "two""#, r#"line "$APP/list", "three""#]), &[]).ok();
    assert_eq!(fleet.read("hosts/h1/app/list"), "one\ntwo\nthree\n");
    assert!(fs::read_to_string(fleet.journal()).unwrap().contains("never_ran"), "the forecast was right");
}

#[test]
fn a_step_with_nothing_to_change_does_not_undo_a_later_one_on_resume() {
    let fleet = Fleet::of(1);
    let set = |value: &str| format!(r#"file "$APP/value", content: "{value}""#);
    fleet.crash(&steps(&[r#"dir "$APP/d""#, &set("old"), &set("old"), &set("new")]), "before", 2, "\"ended\"");
    fleet.kflow(&["resume"]).ok();
    assert_eq!(fleet.read("hosts/h1/app/value"), "new");
}

#[test]
fn a_power_cut_after_a_bundle_loses_no_record_that_a_later_change_hides() {
    let fleet = Fleet::of(1);
    let recipe =
        steps(&[r#"line "$APP/list", "one""#, r#"file "$APP/other", content: """#, r#"line "$APP/list", "two""#]);
    fleet.crash(&recipe, "before", 2, "\"ended\"");
    // Of the bundle's three records, only that of the first is synced.
    let lose = "find . -name 'attempt-1-[34]' -print -delete";
    assert_eq!(output_of(fleet.sshd.files().program("sh").args(["-c", lose])).lines().count(), 2);
    let ran = fleet.kflow(&["resume", "--json"]).ok();
    assert!(ran.events_named("applying").is_empty(), "{ran}");
    assert_eq!(fleet.read("hosts/h1/app/list"), "one\ntwo\n");
}

fn guarded(name: &str) -> String {
    format!(
        "unless `echo ask {name} >>$LOG; test -e $APP/{name}`\nrun `echo make {name} >>$LOG; touch $APP/{name}`\nrollback none"
    )
}

#[test]
fn guards_are_asked_together_but_never_past_a_change_or_a_check() {
    let fleet = Fleet::of(1);
    for done in ["a", "b", "d", "e", "f", "g"] {
        fleet.write(&format!("hosts/h1/app/{done}"), "");
    }
    let mut bodies = ["a", "b", "c", "d", "e", "f", "g"].map(guarded);
    bodies[5] += "\ncheck `echo check f >>$LOG`";
    let ran = fleet.run(&steps(&bodies.each_ref().map(String::as_str)), &["--json"]).ok();
    assert_eq!(fleet.log(), ["ask a", "ask b", "ask c", "make c", "ask d", "ask e", "ask f", "check f", "ask g"]);
    assert_eq!((ran.status("s1@h1"), ran.status("s2@h1")), ("ok".into(), "changed".into()));

    let again = fleet.kflow(&["run", "recipe.kf", "--json"]).ok();
    // The greeting, the look, a to f, the check, and g.
    assert_eq!(round_trips(&again), 5);
}

#[test]
fn a_guard_that_is_neither_true_nor_false_fails_its_own_step() {
    let fleet = Fleet::of(1);
    fleet.write("hosts/h1/app/a", "");
    let odd = "unless `$APP/a`\nrun `true`\nrollback none";
    let ran =
        fleet.run(&steps(&[&guarded("a"), odd, &guarded("b")]), &["--json"]).exits(1).says("neither true nor false");
    assert_eq!((ran.status("s0@h1"), ran.status("s1@h1")), ("ok".into(), "failed".into()));
    assert_eq!(fleet.log(), ["ask a"]);
}
