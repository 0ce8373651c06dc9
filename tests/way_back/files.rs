//! Files that have several names, that two changes want at once, or that lie on another file system than their backups.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Ran, Running, Sandbox, output_of};

/// Runs kflow in a mount namespace of its own, after a script that mounts what it needs.
pub fn with_mounts(sandbox: &Sandbox, mounts: &str, args: &[&str]) -> Ran {
    let mut command = sandbox.program("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-ec", &format!("{mounts}\nexec \"$@\""), "sh"]);
    Running::start(command.arg(env!("CARGO_BIN_EXE_kflow")).args(args)).wait()
}

#[test]
fn parallel_changes_to_one_file_take_turns_whatever_they_call_it() {
    let sandbox = Sandbox::new();
    sandbox.write("w/f", "first\n");
    symlink("f", sandbox.path("w/soft")).unwrap();
    for names in [r#"["w/f", "./w/f", "w/soft", "$ROOT/w/../w/f"]"#, r#"["w/f", "w/hard", "w/soft", "./w/hard"]"#] {
        if names.contains("hard") {
            fs::hard_link(sandbox.path("w/f"), sandbox.path("w/hard")).unwrap();
        }
        let before = sandbox.snapshot("w");
        let steps = format!(
            "let names = {names}\nparallel {{ for n in 0..12 {{ step \"s{{{{ n }}}}\" {{ line names[n % 4], \"{{{{ n }}}}\" }} }} }}"
        );
        sandbox.run(&steps, &[]).ok();
        assert_eq!(sandbox.lines_of("w/f").len(), 13);
        sandbox.kflow(&["rollback", &sandbox.newest_run(), "--all-or-nothing"]).ok();
        sandbox.snapshot("w").assert_same(&before, names);
    }
}

#[test]
fn recipes_that_run_at_once_lose_no_line_of_a_shared_file() {
    let sandbox = Sandbox::new();
    let start = |name: &str| {
        sandbox.write(name, format!("step s {{ for n in 0..15 {{ line \"f\", \"{name} {{{{ n }}}}\" }} }}"));
        sandbox.spawn(&["run", name])
    };
    ["a.kf", "b.kf", "c.kf"].map(start).into_iter().for_each(|running| drop(running.wait().ok()));
    assert_eq!(sandbox.lines_of("f").len(), 45);
}

#[test]
fn a_folder_is_removed_by_an_undo_only_if_the_run_made_that_very_one() {
    for (existed, again) in [(true, ""), (false, ""), (false, "dir \"w/d\""), (true, "dir \"w/d\"")] {
        let sandbox = Sandbox::new();
        fs::create_dir_all(sandbox.path(if existed { "w/d" } else { "w" })).unwrap();
        let before = sandbox.snapshot("w");
        let steps = format!(
            "step s {{\nfile \"w/d/y\", content: \"\"\nremove \"w/d\"\n{again}\nfile \"w/d/e/x\", content: \"\"\n}}"
        );
        sandbox.run(&steps, &[]).ok();
        sandbox.kflow(&["rollback", &sandbox.newest_run(), "--all-or-nothing"]).ok();
        sandbox.snapshot("w").assert_same(&before, &steps);
    }
}

#[test]
fn a_path_is_looked_at_again_after_it_was_written_under_another_name() {
    let steps = |made: &str, other: &str| {
        format!("step a {{ file \"{made}\", content: \"\" }}\nstep b {{ remove \"{other}\" }}")
    };
    let sandbox = Sandbox::new();
    symlink("dd", sandbox.path("ld")).unwrap();
    assert_eq!(sandbox.run(&steps("dd/x", "ld/x"), &["-n", "--json"]).ok().status("b@local"), "would_change");
    sandbox.run(&steps("dd/x", "ld/x"), &[]).ok();
    assert!(!sandbox.exists("dd/x"));
    for name in ["x", "new/deep/x"] {
        sandbox.recipe(&steps(&format!("dd/{name}"), &format!("bound/{name}")));
        with_mounts(&sandbox, "mkdir -p bound; mount --bind dd bound", &["run", "recipe.kf"]).ok();
        assert!(!sandbox.exists(&format!("dd/{name}")));
    }
}

#[test]
fn an_access_list_outlasts_new_content_with_a_new_mode() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "old");
    let list = || output_of(sandbox.program("getfacl").args(["--numeric", "f"]));
    output_of(sandbox.program("setfacl").args(["-m", "u:1234:rw", "f"]));
    let before = list();
    sandbox.run("step s { file \"f\", content: \"new\", mode: \"0640\" }", &[]).ok();
    assert!(list().contains("user:1234:rw-") && list().contains("mask::r--"), "{}", list());
    sandbox.kflow(&["rollback", &sandbox.newest_run()]).ok();
    assert_eq!(list(), before);
}

#[test]
fn a_tree_that_a_copy_would_not_keep_whole_is_refused_before_it_is_touched() {
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    let mut sandbox = Sandbox::new();
    sandbox.env("KFLOW_HOST_STATE_DIR", elsewhere.path());
    fs::hard_link(sandbox.write("w/tree/a", "a"), sandbox.path("w/tree/b")).unwrap();
    fs::hard_link(sandbox.write("w/shared/a", "a"), sandbox.path("w/outside")).unwrap();
    let before = sandbox.snapshot("w");
    for (line, says) in [
        ("remove \"w/tree\"\ncheck false", "restore "),
        ("remove \"w/shared\"", "KFLOW_HOST_STATE_DIR"),
        ("remove \"w/outside\"", "KFLOW_HOST_STATE_DIR"),
        ("link \"w/outside\", to: \"x\"", "KFLOW_HOST_STATE_DIR"),
    ] {
        sandbox.run(&format!("step s {{\n{line}\n}}"), &[]).exits(1).says(says);
        sandbox.snapshot("w").assert_same(&before, line);
    }
}
