//! Actions that are written in kflow, on this machine and on simulated hosts.

use crate::support::Sandbox;

const MODULE: &str = r#"
# Makes sure that a folder has a stamp.
action stamp(folder: string, text: string = "made", mode: mode?) {
  summary "stamp {{ basename(folder) }}"
  unless exists("{{ folder }}/stamp")
  place folder
  rollback { run `rm -f {{ folder }}/stamp` }
  run `echo {{ text }} >{{ folder }}/stamp`
  file "{{ folder }}/note", content: text, mode:
}

internal action place(folder: string) { dir folder }
"#;

const RECIPE: &str = r#"use "./marks.kf"
step s {
  for name in ["a", "b"] { marks.stamp "$ROOT/tree/{{ name }}" }
  if changed { report "stamped" }
}
"#;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("marks.kf", MODULE);
    sandbox.write("tree/a/stamp", "old");
    sandbox
}

#[test]
fn an_action_is_previewed_run_and_undone_as_one_change() {
    let sandbox = sandbox();
    let before = sandbox.snapshot("tree");
    let preview = sandbox.run(RECIPE, &["--dry-run"]).ok().stdout;
    assert!(preview.contains("stamp b") && !preview.contains("stamp a") && !preview.contains("echo"), "{preview}");
    let ran = sandbox.run(RECIPE, &["-v"]).ok().stdout;
    assert!(ran.contains("stamp b") && ran.contains("run echo made") && ran.contains("stamped"), "{ran}");
    assert_eq!([sandbox.read("tree/a/stamp"), sandbox.read("tree/b/stamp")], ["old", "made\n"]);
    let run = std::fs::read_dir(sandbox.path("state/runs")).unwrap().next().unwrap().unwrap().file_name();
    sandbox.kflow(&["rollback", run.to_str().unwrap()]).ok();
    assert_eq!(sandbox.snapshot("tree"), before);
    assert!(sandbox.kflow(&["doc", "marks.kf"]).ok().stdout.contains("stamp FOLDER, ..."));
}

#[test]
fn an_action_is_resumed_and_undone_at_each_of_its_changes() {
    let sandbox = sandbox();
    let tests = r#"use "./marks.kf"
step s { for name in ["a", "b"] { marks.stamp "/{{ name }}", mode: "0600" } }
fixture shell() {
  answer `echo * >*` { file args[1], content: args[0] }
  answer `rm -f *` { remove args[0] }
}
test "each" { given { shell }; fail_each }
test "crash" {
  given { shell; answer `echo made >/b/stamp`, crash: true { file "/b/stamp" } }
  expect outcome.exit == 4
  resume
  expect outcome.exit == 0 && commands == [] && read("/b/note") == "made"
  rollback
  expect differences == []
}"#;
    sandbox.write("marks_test.kf", tests);
    let said = sandbox.kflow(&["test", "--require-rollbacks"]).ok().stdout;
    assert!(said.contains("(8 failures)") && said.contains("1 of 1 rollback block"), "{said}");
}

#[test]
fn mistakes_in_and_around_actions_are_refused() {
    let cases = [
        ("action a() { b }\naction b() { if true { a } }", "an action can't contain itself: a -> b -> a"),
        ("action a() { timeout 1s }", "`timeout` can't be in an action"),
        ("action a() { output x = 1 }", "`output` can't be in an action"),
        ("step o { output x = 1 }\naction a() { report o.x }", "an action can't read an output"),
        ("action a() { run `x` }", "the action a does not say how to undo"),
        ("step s { marks.stmp \"/a\" }", "did you mean `stamp`?"),
        ("step s { marks.stamp \"/a\", txt: \"\" }", "did you mean `text`?"),
        ("step s { marks.stamp }", "`stamp` needs its folder"),
        ("step s { marks.stamp \"/a\"; when true }", "`when` is a guard"),
        ("step s { deadman 1m; marks.stamp \"/a\" }", "`marks.stamp` can't be under `deadman`"),
        ("action a() { confirm \"?\" }\nstep s { rollback { a }; run `x` }", "`a` can't be in a rollback block"),
        ("marks.stamp \"/a\"", "must be in a step"),
    ];
    let sandbox = sandbox();
    for (text, words) in cases {
        sandbox.recipe(&format!("use \"./marks.kf\"\n{text}"));
        let said = sandbox.kflow(&["check", "recipe.kf"]).stderr;
        assert!(said.contains(words), "{text}\n{said}");
    }
}
