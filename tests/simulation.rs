//! Holds the simulated host's file actions to a real host's: the same lines must report, leave and undo the same.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::support::Sandbox;

const PATHS: [&str; 12] = [
    "file",
    "folder",
    "folder/inner",
    "folder/new",
    "new",
    "new/a/b",
    "to-file",
    "to-folder",
    "to-folder/inner",
    "dangling",
    "file/below",
    "folder/../file",
];
/// Where the lines can have had an effect.
const WATCHED: [&str; 13] = [
    "file",
    "folder",
    "folder/inner",
    "folder/new",
    "new",
    "new/a",
    "new/a/b",
    "to-file",
    "to-folder",
    "to-folder/inner",
    "dangling",
    "nowhere",
    "file/below",
];
const ACTIONS: [&str; 10] = [
    r#"file "PATH", content: "one\n""#,
    r#"file "PATH", content: "old\n", mode: "0600""#,
    r#"line "PATH", text: "added""#,
    r#"dir "PATH""#,
    r#"dir "PATH", mode: "0750""#,
    r#"link "PATH", to: "folder""#,
    r#"link "PATH", to: "file""#,
    r#"remove "PATH""#,
    r#"remove "PATH""#,
    r#"file "PATH", content: """#,
];

fn make_real_tree(sandbox: &Sandbox) {
    for file in ["tree/file", "tree/folder/inner"] {
        fs::set_permissions(sandbox.write(file, "old\n"), fs::Permissions::from_mode(0o644)).unwrap();
    }
    fs::set_permissions(sandbox.path("tree/folder"), fs::Permissions::from_mode(0o755)).unwrap();
    for (name, target) in [("to-file", "file"), ("to-folder", "folder"), ("dangling", "nowhere")] {
        symlink(target, sandbox.path(&format!("tree/{name}"))).unwrap();
    }
}

/// What a test must expect of each watched path, going by the real tree.
fn expectations(sandbox: &Sandbox) -> String {
    let expect = |name: &&str| {
        let path = sandbox.path(&format!("tree/{name}"));
        match fs::read_to_string(&path) {
            Ok(text) => format!("expect read({path:?}) == {text:?}\n"),
            Err(_) => format!("expect exists({path:?}) == {}\n", path.exists()),
        }
    };
    WATCHED.iter().map(expect).collect()
}

fn compare(lines: &[(&str, &str)]) {
    let sandbox = Sandbox::new();
    make_real_tree(&sandbox);
    let (tree, before) = (sandbox.path("tree").display().to_string(), sandbox.snapshot("tree"));
    let lines: Vec<_> = lines.iter().map(|(action, path)| action.replace("PATH", &format!("{tree}/{path}"))).collect();
    let steps: String =
        lines.iter().enumerate().map(|(number, line)| format!("step s{number} {{ {line} }}\n")).collect();

    // The summaries of changes tell of modes and links, which the probes can't see.
    let real = sandbox.run(&steps, &["--json", "--rollback", "none"]);
    let events: Vec<Value> = real.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let finished = events.iter().filter(|event| event["event"] == "step_finished");
    let changes: Vec<_> = finished
        .flat_map(|step| step["changes"].as_array().into_iter().flatten())
        .map(|change| &change["summary"])
        .collect();
    let (exit, run) = (&events.last().unwrap()["exit_code"], events[0]["run"].as_str().unwrap());
    let after_run = expectations(&sandbox);
    sandbox.kflow(&["rollback", run]).ok();
    assert_eq!(sandbox.snapshot("tree"), before);

    let test = format!(
        r#"test "as on a real host" {{
  recipe "./recipe.kf"
  given {{
    file "{tree}/file", content: "old\n"; file "{tree}/folder/inner", content: "old\n"
    link "{tree}/to-file", to: "file"; link "{tree}/to-folder", to: "folder"; link "{tree}/dangling", to: "nowhere"
  }}
  run rollback: "none"
  expect outcome.exit == {exit}
  expect outcome.changes == {}
  {after_run}
  rollback
  expect outcome.exit == 0 && differences == []
}}"#,
        serde_json::to_string(&changes).unwrap()
    );
    sandbox.write("same_test.kf", test);
    let simulated = sandbox.kflow(&["test"]);
    assert!(simulated.stdout.contains("1 passed"), "{steps}\n{}{}", simulated.stdout, simulated.stderr);
}

proptest! {
    #![proptest_config(Config { cases: 40, max_shrink_iters: 20, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Config::default() })]

    #[test]
    fn file_actions_do_what_they_do_on_a_real_host(
        lines in prop::collection::vec((prop::sample::select(&ACTIONS[..]), prop::sample::select(&PATHS[..])), 1..7)
    ) {
        compare(&lines);
    }
}
