//! Whole folders: a copy from this machine, an archive and a git checkout, with the real tar and git.

use crate::actions_files::{converge_and_stay, refuses};
use crate::support::Sandbox;

const TREE: &str = "cd t/copy; find . -mindepth 1 | sort | xargs -d '\\n' stat -c '%a %N'";

fn make_source(sandbox: &Sandbox) {
    sandbox.sh(
        r#"mkdir -p t src/sub/empty src/old; cd src; echo a >a; echo b >"sub/-it's * b"; echo c >old/c; echo d >.d
           echo 'x' >'back\slash'; chmod 775 a; chmod 600 .d; ln -s ..//a sub/link; echo long >sub/$(printf %0150d 0)"#,
    );
}

#[test]
fn a_folder_is_copied_into_nothing_or_over_what_is_there() {
    for sandbox in Sandbox::each_shell() {
        make_source(&sandbox);
        converge_and_stay(&sandbox, r#"dir "t/copy", source: "src""#);
        sandbox.sh("diff -r --no-dereference src t/copy");
        let fresh = sandbox.sh(TREE);
        assert!(fresh.starts_with("600 './.d'\n755 './a'\n"), "{fresh}");

        sandbox.sh(
            "cd t/copy; rm -r sub/empty sub/link .d; echo edited >a; chmod 600 old/c; mv old ../real; ln -s ../real old
                    rm ../real/c; echo theirs >extra",
        );
        let ran = converge_and_stay(&sandbox, "dir \"t/copy\", source: \"src\"\nline \"t/copy/extra\", \"theirs\"");
        assert!(ran.step("it@local")["changes"][0]["diff"].as_str().unwrap().ends_with("-edited\n+a\n"));
        assert_eq!(sandbox.sh("diff -r src t/copy || true"), "Only in t/copy: extra\n");
    }
}

#[test]
fn the_undo_of_a_copy_is_previewed_and_spares_what_others_wrote() {
    let sandbox = Sandbox::new();
    make_source(&sandbox);
    let ran = sandbox.run(r#"step it { dir "t/copy", source: "src"; line "t/copy/a", "more" }"#, &["--json"]).ok();
    let run = ran.events()[0]["run"].as_str().unwrap().to_owned();
    sandbox.kflow(&["rollback", &run, "--dry-run"]).ok().says("remove what was copied into");
    sandbox.write("t/copy/old/c", "theirs");
    assert_ne!(sandbox.kflow(&["rollback", &run, "--dry-run"]).says("old/c is neither").code, 0);
    sandbox.kflow(&["rollback", &run]).exits(3).says("old/c is neither");
    sandbox.write("t/copy/old/c", "c\n");
    sandbox.kflow(&["rollback", &run]).ok();
    assert!(!sandbox.exists("t/copy"));
}

#[test]
fn a_thousand_files_take_few_round_trips() {
    let sandbox = Sandbox::new();
    (0..1000).for_each(|number| drop(sandbox.write(&format!("src/{}/{number}", number % 20), number.to_string())));
    for status in ["changed", "ok"] {
        let ran = sandbox.run(r#"step it { dir "copy", source: "src" }"#, &["--json"]).ok();
        let trips = ran.cost("round_trips");
        assert!(ran.status("it@local") == status && (1..20).contains(&trips), "{ran}");
    }
    sandbox.sh("diff -r src copy");
}

#[test]
fn a_copy_works_on_a_simulated_host() {
    let sandbox = Sandbox::new();
    make_source(&sandbox);
    sandbox.write(
        "copy_test.kf",
        r#"step it { dir "/srv/copy", source: "src", owner: "app" }
           test "it converges" {
             given { file "/srv/copy/a", content: "old" }
             expect read("/srv/copy/sub/link") == "a\n" && read("/srv/copy/old/c") == "c\n"
             run
             expect outcome.changes == []
           }
           test "it is undone" { fail_each }"#,
    );
    sandbox.kflow(&["test"]).ok().says("2 passed");
}

#[test]
fn a_source_that_cannot_be_copied_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir -p t/a/f odd src; mkfifo odd/pipe; echo x >src/f");
    refuses(&sandbox, r#"dir "t/new", source: "odd""#, "pipe: a device, pipe or socket");
    refuses(&sandbox, r#"dir "t/new", source: "missing""#, "can't read the source");
    refuses(&sandbox, r#"dir "t/a", source: "src""#, "is a folder, not a file");
    refuses(&sandbox, r#"dir "t", source: "src", owner: "no-such-user""#, "no-such-user");
}

/// Fails after the line, and then runs it twice.
#[track_caller]
fn undoes_and_stays(sandbox: &Sandbox, module: &str, line: &str) {
    let (recipe, before) = (format!("use std/system/{module}\nstep it {{ {module}.{line} }}\n"), sandbox.sh(CONTENT));
    let failed = sandbox.run(&format!("{recipe}step boom {{ check `false` }}"), &["--json"]).exits(1);
    assert_eq!(failed.status("it@local"), "changed", "{failed}");
    sandbox.run(&recipe, &["--dry-run"]).ok();
    assert_eq!(sandbox.sh(CONTENT), before);
    sandbox.run(&recipe, &[]).ok();
    assert_eq!(sandbox.run(&recipe, &["--json"]).ok().status("it@local"), "ok");
}

const CONTENT: &str = "{ find t -name .git -prune -o -printf '%p %m %l\\n' -type f -exec cksum {} +
                         cat t/app/.git/HEAD 2>/dev/null || true; } | sort";

#[test]
fn an_archive_is_unpacked_and_never_writes_outside() {
    let sandbox = Sandbox::new();
    sandbox.sh(
        "mkdir -p t/app/bin v1/bin v1/dóc outside; echo old >t/app/bin/run; echo own >t/app/own; chmod 700 t/app/bin
         echo new >v1/bin/run; echo 1 >'v1/dóc/-a b'; ln -s bin/run v1/start; ln v1/bin/run v1/twin; tar -czf app.tgz v1
         cd v1; python3 -m zipfile -c ../app.zip bin; cd ..
         tar -Pcf up.tar v1/../v1/twin; tar -Pcf root.tar $PWD/v1/twin; tar -cf into.tar -C v1 bin
         ln -s $PWD/outside way; touch outside/x; tar -cf link.tar way way/x; rm outside/x
         mkdir t/linked; ln -s ../../outside t/linked/bin",
    );
    undoes_and_stays(&sandbox, "archives", r#"unarchive "app.tgz", to: "$ROOT/t/app", strip: 1"#);
    assert_eq!(sandbox.sh("cd t/app; cat start own dóc/*; stat -c %a bin"), "new\nown\n1\n700\n");
    undoes_and_stays(&sandbox, "archives", r#"unarchive "$ROOT/app.zip", to: "$ROOT/t/new/zip", on_host: true"#);
    assert_eq!(sandbox.read("t/new/zip/bin/run"), "new\n");

    let before = sandbox.snapshot("t");
    for archive in ["up", "root", "link", "into"] {
        let line = format!(r#"archives.unarchive "{archive}.tar", to: "$ROOT/t/linked""#);
        sandbox.run(&format!("use std/system/archives\nstep it {{ {line} }}"), &[]).exits(1).says("write outside");
    }
    sandbox.snapshot("t").assert_same(&before, "after the refusals");
    assert_eq!(sandbox.sh("ls outside"), "");
}

#[test]
fn a_repository_is_cloned_and_updated() {
    let sandbox = Sandbox::new();
    sandbox
        .sh("mkdir t; git init -q origin; cd origin; git config user.name test; git config user.email test@example.com
         echo 1 >version; git add version; git commit -qm first; git tag -am first v1");
    undoes_and_stays(&sandbox, "checkouts", r#"git "$ROOT/origin", to: "$ROOT/t/app", version: "v1""#);
    sandbox.sh("cd origin; echo 2 >version; git commit -qam second");
    undoes_and_stays(&sandbox, "checkouts", r#"git "$ROOT/origin", to: "$ROOT/t/app""#);
    assert_eq!(sandbox.read("t/app/version"), "2\n");
}
