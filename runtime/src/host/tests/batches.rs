//! Writes that share their processes.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::*;
use crate::host::{Rewind, preview_of};
use crate::op::Work;

fn in_order(changes: &[Change]) -> Vec<(Attempt<'_>, &Op)> {
    ["0", "1", "2"].map(attempt).into_iter().zip(changes.iter().map(|change| &change.apply)).collect()
}

async fn settle(session: &Session, changes: &[Change], number: usize) -> Settled {
    session.settle(&number.to_string(), changes[number].undo.as_ref(), PATIENCE).await.unwrap()
}

async fn undo(session: &Session, changes: &[Change], number: usize) {
    session.apply(&attempt(&format!("undo-{number}")), changes[number].undo.as_ref().unwrap()).await.unwrap();
}

fn mode(machine: &Machine, name: &str) -> u32 {
    fs::metadata(machine.file(name)).unwrap().mode() & 0o7777
}

fn put_double(machine: &Machine, program: &str, script: &str) -> PathBuf {
    let double = machine.file(&format!("bin/{program}"));
    fs::write(&double, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(&double, fs::Permissions::from_mode(0o755)).unwrap();
    double
}

/// Sends the changes to a shell that is killed just before or just after its first rename.
async fn die_at_rename(machine: &Machine, changes: &[Change], renames: bool) {
    let rename = if renames { r#"/bin/mv "$@""# } else { "" };
    let double = put_double(machine, "mv", &format!("{rename}\nkill -s KILL $PPID"));
    let (_hosts, session) = machine.sitting("run", 1);
    assert_eq!(session.apply_in_order(&in_order(changes)).await.unwrap_err().kind, FailureKind::OutcomeUnknown);
    fs::remove_file(double).unwrap();
}

/// Three new files, of which the second is in a folder that has to be made.
async fn plan_new_files(session: &Session) -> Vec<Change> {
    let mut changes = Vec::new();
    for (path, mode) in [("out/a *", "0644"), ("out/deep/b", "0755"), ("out/c", "0640")] {
        changes.extend(plan(session, "file", &[("path", path), ("content", path), ("mode", mode)]).await);
    }
    changes
}

#[tokio::test]
async fn new_files_that_are_made_together_are_undone_one_by_one() {
    for machine in Machine::all() {
        let (_hosts, session) = machine.sitting("run", 1);
        let changes = plan_new_files(&session).await;
        let answers = session.apply_in_order(&in_order(&changes)).await.unwrap();
        assert_eq!(answers.iter().flatten().count(), 3);
        for (path, wanted) in [("out/a *", 0o644), ("out/deep/b", 0o755), ("out/c", 0o640)] {
            assert_eq!((machine.read(path).as_str(), mode(&machine, path)), (path, wanted));
        }
        assert!(plan_new_files(&session).await.is_empty());
        for number in (0..3).rev() {
            undo(&session, &changes, number).await;
        }
        assert!(!machine.file("out").exists());
    }
}

#[tokio::test]
async fn new_files_stop_at_one_that_somebody_else_has_made() {
    for machine in Machine::all() {
        let (_hosts, session) = machine.sitting("run", 1);
        let changes = plan_new_files(&session).await;
        fs::create_dir_all(machine.file("out/deep")).unwrap();
        fs::write(machine.file("out/deep/b"), "theirs").unwrap();
        assert_eq!(session.apply_in_order(&in_order(&changes)).await.unwrap().len(), 1);
        for number in [1, 2] {
            assert_eq!(settle(&session, &changes, number).await, Settled::NeverRan);
        }
        assert_eq!(machine.list("out"), ["a *", "deep"]);
        assert_eq!((machine.list("out/deep").len(), machine.read("out/deep/b").as_str()), (1, "theirs"));
    }
}

#[tokio::test]
async fn new_files_stop_at_one_that_appears_just_before_its_rename() {
    let machine = Machine::new("dash");
    put_double(&machine, "mv", r#"/bin/mv "$@" && printf theirs >out/deep/b"#);
    let (_hosts, session) = machine.sitting("run", 1);
    let changes = plan_new_files(&session).await;
    assert_eq!(session.apply_in_order(&in_order(&changes)).await.unwrap().len(), 1);
    assert_eq!(settle(&session, &changes, 1).await, Settled::NeverRan);
    assert_eq!(machine.list("out"), ["a *", "deep"]);
    assert_eq!((machine.list("out/deep").len(), machine.read("out/deep/b").as_str()), (1, "theirs"));
}

#[tokio::test]
async fn a_shell_that_dies_among_new_files_leaves_each_to_be_settled() {
    let machine = Machine::new("dash");
    let (_hosts, session) = machine.sitting("run", 1);
    let changes = plan_new_files(&session).await;
    die_at_rename(&machine, &changes, true).await;
    // Somebody else makes the very file that the last change would have.
    fs::write(machine.file("out/c"), "out/c").unwrap();
    fs::set_permissions(machine.file("out/c"), fs::Permissions::from_mode(0o640)).unwrap();
    let expected = [Settled::Exited(CommandResult::default()), Settled::NeverRan, Settled::NeverRan];
    for (number, expected) in expected.into_iter().enumerate() {
        assert_eq!(settle(&session, &changes, number).await, expected);
    }
    assert_eq!(machine.list("out"), ["a *", "c"]);
}

/// The file at the start and after each edit. It passes through its first content again, which no single note can tell.
const CONTENTS: [&str; 4] = ["start", "100% \\n", "start", "end"];

async fn plan_edits(machine: &Machine, session: &Arc<Session>) -> Vec<Change> {
    fs::create_dir(machine.file("out")).unwrap();
    fs::write(machine.file("out/conf"), CONTENTS[0]).unwrap();
    fs::set_permissions(machine.file("out/conf"), fs::Permissions::from_mode(0o604)).unwrap();
    let (foreseen, mut changes) = (preview_of(session.clone()), Vec::new());
    for content in &CONTENTS[1..] {
        changes.extend(plan(&*foreseen, "file", &[("path", "out/conf"), ("content", content)]).await);
        foreseen.pretend(&changes.last().unwrap().apply);
    }
    changes
}

/// Each is settled only when its turn to be undone has come.
async fn settle_and_undo_edits(machine: &Machine, session: &Session, changes: &[Change]) {
    for number in (0..3).rev() {
        assert_eq!(machine.read("out/conf"), CONTENTS[number + 1]);
        assert_eq!(settle(session, changes, number).await, Settled::Exited(CommandResult::default()));
        undo(session, changes, number).await;
        assert_eq!((machine.read("out/conf").as_str(), mode(machine, "out/conf")), (CONTENTS[number], 0o604));
    }
    assert_no_litter(machine);
}

fn assert_no_litter(machine: &Machine) {
    assert_eq!(machine.list("out"), ["conf"]);
    let kept = machine.list("state/runs/run");
    assert!(!kept.iter().any(|name| name.starts_with("backup-") || name.starts_with("change-")), "{kept:?}");
}

#[tokio::test]
async fn edits_that_replace_a_file_once_are_undone_one_by_one() {
    for machine in ["dash", "bash"].map(Machine::new) {
        let (_hosts, session) = machine.sitting("run", 1);
        let changes = plan_edits(&machine, &session).await;
        assert_eq!(session.apply_in_order(&in_order(&changes)).await.unwrap().iter().flatten().count(), 3);
        assert_eq!(machine.list("state/runs/run").iter().filter(|name| name.ends_with(".whole")).count(), 1);
        settle_and_undo_edits(&machine, &session, &changes).await;
    }
}

#[tokio::test]
async fn edits_go_singly_once_a_host_has_left_out_a_batch() {
    let machine = Machine::new("busybox");
    let (_hosts, session) = machine.sitting("run", 1);
    let changes = plan_edits(&machine, &session).await;
    let first_try: Vec<_> = ["a", "b"].map(attempt).into_iter().zip(changes.iter().map(|edit| &edit.apply)).collect();
    assert!(session.apply_in_order(&first_try).await.unwrap().is_empty());
    assert_eq!(session.apply_in_order(&in_order(&changes)).await.unwrap().iter().flatten().count(), 3);
    settle_and_undo_edits(&machine, &session, &changes).await;
}

#[tokio::test]
async fn no_edit_is_made_if_the_file_has_changed_or_has_got_another_name() {
    let rewrite = |machine: &Machine| fs::write(machine.file("out/conf"), "other").unwrap();
    let link = |machine: &Machine| fs::hard_link(machine.file("out/conf"), machine.file("twin")).unwrap();
    for (disturb, left) in [(rewrite as fn(&Machine), "other"), (link, CONTENTS[0])] {
        let machine = Machine::new("dash");
        let (_hosts, session) = machine.sitting("run", 1);
        let changes = plan_edits(&machine, &session).await;
        disturb(&machine);
        assert!(session.apply_in_order(&in_order(&changes)).await.unwrap().is_empty());
        for number in 0..3 {
            assert_eq!(settle(&session, &changes, number).await, Settled::NeverRan);
        }
        assert_eq!((machine.read("out/conf").as_str(), machine.list("out").len()), (left, 1));
    }
}

#[tokio::test]
async fn after_a_crash_all_edits_count_as_made_or_none_does() {
    for (renames, loses_records) in [(true, false), (true, true), (false, false), (false, true)] {
        let machine = Machine::new("dash");
        let (_hosts, session) = machine.sitting("run", 1);
        let changes = plan_edits(&machine, &session).await;
        die_at_rename(&machine, &changes, renames).await;
        // As a power cut may.
        for number in (0..3).filter(|_| loses_records) {
            fs::remove_file(machine.file(&format!("state/runs/run/attempt-{number}"))).unwrap();
        }
        let (_hosts, session) = machine.sitting("run", 2);
        session.claim().await.unwrap();
        if renames {
            settle_and_undo_edits(&machine, &session, &changes).await;
            continue;
        }
        assert_eq!(machine.read("out/conf"), CONTENTS[0]);
        let Some(Op(Work::Restore { path, change, epoch, .. })) = &changes[1].undo else { panic!("it is no restore") };
        let foreseen = Rewind::default().undo(&*session, path, change, *epoch).await.unwrap();
        assert!(foreseen.is_needless);
        for number in [1, 0, 2] {
            assert_eq!(settle(&session, &changes, number).await, Settled::NeverRan);
            // As the resumed step would. The last content must not make the others pass for done.
            fs::write(machine.file("out/conf"), CONTENTS[3]).unwrap();
        }
        assert_no_litter(&machine);
    }
}
