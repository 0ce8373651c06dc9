//! Dry runs that must not be sure of what is wrong.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use super::files::with_mounts;
use crate::support::{Running, Sandbox};

#[test]
fn a_mistake_in_a_rollback_block_is_found_before_it_is_needed() {
    let sandbox = Sandbox::new();
    let recipe = |block: &str| {
        format!(
            "let site = #{{ patience: 1 }}\nstep s {{\nunless `false`\nlet old = sh(`echo 1`).text\nlet r = run `true`\nrollback {{\n{block}\n}}\n}}"
        )
    };
    for mode in ["--offline", "--dry-run"] {
        for block in [
            "run `sleep {{ site.patiense }}`",
            "for key in [\"patiense\"] {\nlet s = site\nrun `sleep {{ s[key] }}`\n}",
        ] {
            let ran = sandbox.run(&recipe(block), &[mode]).says("patiense");
            assert_ne!(ran.code, 0, "{ran}");
        }
        let unknowable = "run `echo {{ old }} {{ r.text }} {{ read(\"missing\") }}`\nif exists(\"x\") { run `true` }";
        sandbox.run(&recipe(unknowable), &[mode]).ok().never_says("rollback block");
        sandbox
            .run(&recipe("let s = site\nif exists(\"x\") { run `echo {{ s[\"nope\"] }}` }"), &[mode])
            .ok()
            .says("may fail");
    }
}

#[test]
fn a_change_shows_under_every_name_of_a_file() {
    let sandbox = Sandbox::new();
    fs::hard_link(sandbox.write("a", "old"), sandbox.path("b")).unwrap();
    let recipe = "step one { file \"a\", content: \"new\" }\nstep two { file \"b\", content: \"old\" }\nstep three { file \"a\", content: \"old\" }";
    let ran = sandbox.run(recipe, &["-n", "--json"]).ok();
    assert_eq!([ran.status("two@local"), ran.status("three@local")], ["would_change", "ok"]);
}

#[test]
fn what_the_host_would_refuse_fails_the_dry_run_too() {
    let sandbox = Sandbox::new();
    sandbox.recipe("step s { remove \"tree\" }");
    for point in ["tree", "tree/inner"] {
        let mounts = format!("mkdir -p {point}; mount -t tmpfs none {point}");
        with_mounts(&sandbox, &mounts, &["run", "recipe.kf", "-n"]).exits(1).says("mount point");
    }

    // Only root can stage another user's files, and then become someone else.
    if !rustix::process::geteuid().is_root() {
        return;
    }
    let kflow = sandbox.path("kflow");
    fs::copy(env!("CARGO_BIN_EXE_kflow"), &kflow).unwrap();
    for (path, mode) in [("open/theirs", 0o644), ("open/shared", 0o666), ("sticky/theirs", 0o666), ("own/keep", 0o644)]
    {
        fs::set_permissions(sandbox.write(path, "old"), fs::Permissions::from_mode(mode)).unwrap();
    }
    for (folder, mode) in [("open", 0o777), ("sticky", 0o1777), ("own", 0o777)] {
        fs::set_permissions(sandbox.path(folder), fs::Permissions::from_mode(mode)).unwrap();
    }
    for (line, code) in [
        ("file \"open/theirs\", content: \"new\"", 1),
        ("file \"open/shared\", content: \"old\", mode: \"0600\"", 1),
        ("file \"open/mine\", content: \"\", owner: \"root\"", 1),
        ("file \"open/mine\", content: \"\", group: \"root\"", 1),
        ("dir \"own\", mode: \"0700\"", 1),
        ("remove \"sticky/theirs\"", 1),
        ("file \"open/shared\", content: \"new\"", 0),
        ("remove \"open/theirs\"", 0),
    ] {
        sandbox.recipe(&format!("step s {{ {line} }}"));
        for args in [&["run", "recipe.kf", "-n"][..], &["run", "recipe.kf"]] {
            let mut command = sandbox.program(&kflow);
            command
                .env("KFLOW_STATE_DIR", sandbox.path("own/state"))
                .env("KFLOW_HOST_STATE_DIR", sandbox.path("own/host"));
            let ran = Running::start(command.uid(65534).gid(65534).args(args)).wait();
            assert_eq!(ran.code, code, "{line} {args:?}: {ran}");
        }
    }
}

#[test]
fn an_unknown_branch_lists_what_it_might_do() {
    let recipe = "step a {\nrollback none\nrun `true`\n}\nstep b { if sh(`true`).ok { file \"z\", content: \"z\" } else { run `: other`; rollback none } }";
    let step = Sandbox::new().run(recipe, &["-n", "--json"]).ok().step("b@local");
    assert_eq!(step["status"], "unknown");
    assert!(step["changes"][0]["diff"].as_str().unwrap().contains("+z"), "{step}");
    assert_eq!(step["changes"][1]["summary"], "run : other");
}

#[test]
fn no_form_of_a_secret_is_shown_or_kept() {
    const SECRET: &str = "hunter2";
    for (lines, inventory) in [
        ("let t = secret(\"hunter2-literal\")\ncheck t == \"\"", ""),
        ("report \"r\", fields: #{ \"{{ key }}\": 1 }", ""),
        ("report to_json(to_json(to_json(key)))\nreport url_encode(to_json(key))\nreport to_yaml(to_json(key))", ""),
        ("file \"f\", content: secret(host.db_password)", "db_password=hunter2-inventory"),
    ] {
        let mut sandbox = Sandbox::new();
        sandbox.env("KFLOW_PARAM_KEY", "\"hunter2'\\ &");
        sandbox.write("hosts", format!("[db]\nhere ansible_connection=local {inventory}\n"));
        let ran = sandbox
            .run(&format!("param key: secret\ngroup db\nstep s on db {{\n{lines}\n}}"), &["-i", "hosts", "--json"]);
        assert!(ran.code < 2, "{ran}");
        ran.never_says(SECRET);
        sandbox.kflow(&["graph", "recipe.kf", "-i", "hosts", "-f", "html"]).ok().never_says(SECRET);
        sandbox.kflow(&["show", "-v"]).ok().never_says(SECRET);
        for file in glob::glob(sandbox.path("state/runs/*/*").to_str().unwrap()).unwrap().flatten() {
            assert!(!fs::read_to_string(&file).unwrap().contains(SECRET), "{lines}: {file:?}");
        }
        sandbox.kflow(&["rollback", &sandbox.newest_run()]).ok().never_says(SECRET);
    }
}

#[test]
fn a_wait_says_what_it_last_saw() {
    let recipe = "step s { check sh(`echo starting`).text == \"ready\", within: 1s }";
    let waits = Sandbox::new().run(recipe, &["--json"]).exits(1).events_named("waiting");
    assert!(
        waits
            .iter()
            .any(|wait| wait["what"].as_str().unwrap().contains("last seen: sh(`echo starting`).text is \"starting\"")),
        "{waits:?}"
    );
}

#[test]
fn a_wait_leaves_out_what_adds_nothing() {
    let functions = "fn listed() { sh(`printf '[\\n1\\n]'`).json() }\nfn is_clear() { listed().is_empty() }";
    for (condition, end) in [("listed() == []", "listed() is [1]"), ("is_clear()", "(up to 1s)")] {
        let recipe = format!("{functions}\nstep s {{ check {condition}, within: 1s }}");
        let waits = Sandbox::new().run(&recipe, &["--json"]).exits(1).events_named("waiting");
        assert!(waits[0]["what"].as_str().unwrap().ends_with(end), "{waits:?}");
    }
}
