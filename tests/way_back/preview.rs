//! `kflow rollback --dry-run` and `--all-or-nothing`.

use serde_json::Value;

use crate::support::{Fleet, Sandbox};

const STEPS: &str = r#"step first {
  file "w/conf", content: "one\n"
  dir "w/made"
  file "w/made/deep/inner", content: "x\n"
  remove "w/old"
}
step second {
  file "w/conf", content: "one\n", mode: "0600"
  line "w/conf", "two"
  file "w/other", content: "new\n"
  run `touch w/made/by-command`
  rollback { run `rm w/made/by-command` }
}"#;

fn done() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("w/conf", "original\n");
    sandbox.write("w/old/data", "data\n");
    sandbox.run(STEPS, &[]).ok();
    sandbox
}

fn texts(undos: &[Value], part: &str, field: Option<&str>) -> Vec<String> {
    let items = undos.iter().flat_map(|undo| undo[part].as_array().unwrap());
    items
        .map(|item| field.map_or(item, |field| &item[field]).as_str().unwrap().replace(" (diff not shown)", ""))
        .collect()
}

#[test]
fn the_preview_lists_the_undos_that_then_happen_and_changes_nothing() {
    let sandbox = done();
    let (id, before) = (sandbox.newest_run(), sandbox.snapshot(""));
    let previewed = sandbox.kflow(&["rollback", &id, "--dry-run", "--json"]).ok().events_named("undo_previewed");
    sandbox
        .kflow(&["rollback", &id, "-n"])
        .ok()
        .says("-one")
        .says("+original")
        .says("-two")
        .says("nothing was changed");
    sandbox.snapshot("").assert_same(&before, "after the preview");
    sandbox.kflow(&["rollback", &id, "--all-or-nothing"]).exits(2).says("unless this mends it first");
    let undone = sandbox.kflow(&["rollback", &id, "--json"]).ok().events_named("undo_finished");
    assert_eq!(texts(&previewed, "changes", Some("summary")), texts(&undone, "undone", None));
}

#[test]
fn every_changed_file_is_listed_and_all_or_nothing_then_touches_none() {
    let sandbox = done();
    let meddled = ["w/other", "w/conf", "w/made/foreign", "w/old"];
    meddled.iter().for_each(|path| drop(sandbox.write(path, "someone else's\n")));
    let (id, before) = (sandbox.newest_run(), sandbox.snapshot(""));
    let previewed = sandbox.kflow(&["rollback", &id, "-n", "--json"]).exits(1).events_named("undo_previewed");
    let obstacles = texts(&previewed, "obstacles", None);
    assert_eq!(obstacles.len(), 4, "{obstacles:?}");
    let refused = sandbox.kflow(&["rollback", &id, "--all-or-nothing"]).exits(2);
    meddled.into_iter().fold(refused, |ran, path| ran.says(path));
    sandbox.snapshot("").assert_same(&before, "after the refusal");
}

#[test]
fn a_host_that_can_not_be_reached_is_an_obstacle() {
    let (fleet, proxy) = Fleet::behind_proxy(1);
    let steps =
        "step far on h1 {\nrun `true`\nrollback { run `true` }\n}\nstep near on local { file \"near\", content: \"\" }";
    fleet.run(steps, &[]).ok();
    proxy.refuse(true);
    fleet.kflow(&["rollback", &fleet.runs()[0], "--all-or-nothing"]).exits(2).says("can't connect to h1");
    assert!(fleet.exists("near"));
}

#[test]
fn the_preview_says_what_would_be_left_and_why() {
    let sandbox = Sandbox::new();
    let steps = "stage early { step base { file \"base\", content: \"\" } }\nstage late {\nstep migrate {\nirreversible \"drops a column\"\nrun `true`\n}\nstep bare { run `: bare` }\n}";
    sandbox.run(steps, &[]).ok();
    let id = sandbox.newest_run();
    let ran = sandbox.kflow(&["rollback", &id, "-n"]).ok().says("What would be left").says("drops a column");
    ran.says("declares no rollback").says("stays, because late.migrate@local is irreversible");
    sandbox.kflow(&["rollback", &id, "-n", "--until", "late"]).ok().never_says("early.base");
}

#[test]
fn the_preview_of_a_killed_run_settles_nothing() {
    let fleet = Fleet::of(1);
    fleet.crash("step a on web {\nrun `touch $ROOT/a`\nrollback { run `rm $ROOT/a` }\n}", "before", 1, "\"ended\"");
    let before = (fleet.snapshot("state"), fleet.sshd.files().snapshot("host-state"));
    fleet.kflow(&["rollback", "-n"]).ok().says("was not seen").says("run rm ");
    assert_eq!((fleet.snapshot("state"), fleet.sshd.files().snapshot("host-state")), before);
}

#[test]
fn the_preview_shows_no_diff_of_a_file_that_held_a_secret() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "password=the-old-one\n");
    sandbox.write("source", "hunter2");
    sandbox.run("step s { file \"f\", content: \"password={{ secret(read('source')) }}\\n\" }", &[]).ok();
    sandbox
        .kflow(&["rollback", &sandbox.newest_run(), "-n"])
        .ok()
        .says("restore ")
        .never_says("hunter2")
        .never_says("the-old-one");
}

#[test]
fn all_or_nothing_goes_back_when_nothing_is_in_the_way() {
    let sandbox = Sandbox::new();
    sandbox.run("step a { file \"a\", content: \"1\" }", &[]).ok();
    sandbox.kflow(&["rollback", &sandbox.newest_run(), "--all-or-nothing"]).ok();
    assert!(!sandbox.exists("a"));
}

#[test]
fn a_backup_that_was_overwritten_under_another_of_its_names_is_no_obstacle() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir w; echo old >w/one; ln w/one w/two");
    let before = sandbox.snapshot("w");
    sandbox.run("step s {\nlink \"w/one\", to: \"elsewhere\"\nfile \"w/two\", content: \"new\"\n}", &[]).ok();
    sandbox.kflow(&["rollback", &sandbox.newest_run(), "--all-or-nothing"]).ok();
    sandbox.snapshot("w").assert_same(&before, "after the rollback");
}
