//! The races and crashes that a recipe can't stage, against real shells on this machine.

mod batches;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kflow_lang::{Args, CommandResult, Value};
use tempfile::TempDir;

use super::session::Session;
use super::{Attempt, Caller, Deadman, Host, Hosts, Pool, Prefetch, ProbeOptions, Settled};
use crate::action::{Change, Inspector, Op, Script, built_in};
use crate::failure::{Failure, FailureKind};
use crate::transport::{Local, Target};

const PATIENCE: Duration = Duration::from_secs(120);

/// A machine whose `sh` is the given shell. With BusyBox, every utility is BusyBox's too.
struct Machine {
    root: TempDir,
    path: String,
}

impl Machine {
    fn all() -> [Machine; 3] {
        ["dash", "bash", "busybox"].map(Machine::new)
    }

    fn new(shell: &str) -> Machine {
        let (root, path) = (TempDir::with_prefix(shell).unwrap(), std::env::var("PATH").unwrap());
        let program = std::env::split_paths(&path).map(|folder| folder.join(shell)).find(|file| file.exists());
        let (program, bin) = (program.unwrap_or_else(|| panic!("these tests need {shell}")), root.path().join("bin"));
        fs::create_dir(&bin).unwrap();
        fs::create_dir(root.path().join("tmp")).unwrap();
        if shell == "busybox" {
            assert!(
                std::process::Command::new(program).args(["--install", "-s"]).arg(&bin).status().unwrap().success()
            );
            return Machine { path: bin.display().to_string(), root };
        }
        symlink(program, bin.join("sh")).unwrap();
        Machine { path: format!("{}:{path}", bin.display()), root }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.file(name)).unwrap_or_default()
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.file(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn sitting(&self, run: &str, epoch: u64) -> (Pool, Arc<Session>) {
        let local = Local::default().env("PATH", &self.path).env("KFLOW_HOST_STATE_DIR", self.file("state"));
        let local = local.env("TMPDIR", self.file("tmp"));
        let caller = Caller { recipe: "recipe".into(), exclusive: true, claims: Vec::new(), run: run.into(), epoch };
        let hosts = Pool::new(Arc::new(local.current_dir(self.root.path())), 0, caller);
        let session = hosts.session(&alias("a"));
        (hosts, session)
    }

    async fn await_file(&self, name: &str) {
        let appears = async {
            while !self.file(name).exists() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(PATIENCE, appears).await.unwrap_or_else(|_| panic!("{name} did not appear"));
    }
}

fn alias(name: &str) -> super::Route {
    Target { name: name.into(), ..Target::default() }.into()
}

fn attempt(id: &str) -> Attempt<'_> {
    Attempt { id, timeout: None, owes: None, secret: false, deadman: None, output: &|_| {} }
}

async fn run(session: &Session, id: &str, script: &str) -> Result<CommandResult, Failure> {
    session.apply(&attempt(id), &Op::script(Script::new(script))).await
}

async fn plan(host: &dyn Host, verb: &str, args: &[(&str, &str)]) -> Vec<Change> {
    let action = built_in().into_iter().find(|action| action.signature().name == verb).unwrap();
    let args: Args = args.iter().map(|&(name, value)| (name.to_owned(), Value::from(value))).collect();
    action.plan(&Inspector::new(host, &str::to_owned, false), &args).await.unwrap()
}

async fn plan_file(session: &Session, path: &str, content: &str) -> Change {
    plan(session, "file", &[("path", path), ("content", content)]).await.remove(0)
}

#[tokio::test]
async fn a_settled_attempt_never_starts() {
    for machine in Machine::all() {
        let (_hosts, first) = machine.sitting("run", 1);
        first.claim().await.unwrap();
        let (_hosts, second) = machine.sitting("run", 2);
        assert_eq!(second.settle("late", None, PATIENCE).await.unwrap(), Settled::NeverRan);
        assert_eq!(run(&first, "late", "touch ran").await.unwrap_err().kind, FailureKind::OutcomeUnknown);

        second.claim().await.unwrap();
        assert!(run(&first, "other", "touch ran").await.unwrap_err().message.contains("taken over"));
        assert!(!machine.file("ran").exists());
    }
}

#[tokio::test]
async fn a_command_outlives_its_link_and_is_adopted() {
    for machine in Machine::all() {
        let (hosts, first) = machine.sitting("run", 1);
        let script = "echo before; touch began; until [ -e go ]; do sleep 0.05; done; echo after; exit 7";
        tokio::select! {
            ended = run(&first, "long", script) => panic!("{ended:?}"),
            () = machine.await_file("began") => drop((hosts, first.clone())),
        }
        let (_hosts, second) = machine.sitting("run", 2);
        second.claim().await.unwrap();
        assert_eq!(second.settle("long", None, Duration::ZERO).await.unwrap(), Settled::Running);
        fs::write(machine.file("go"), "").unwrap();
        let result = CommandResult { code: 7, stdout: "before\nafter\n".into(), ..CommandResult::default() };
        assert_eq!(second.settle("long", None, PATIENCE).await.unwrap(), Settled::Exited(result));
    }
}

#[tokio::test]
async fn a_reboot_whose_end_was_not_seen_is_over_once_the_boot_id_differs() {
    let this_boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    for machine in Machine::all() {
        let (_hosts, session) = machine.sitting("run", 1);
        session.claim().await.unwrap();
        for (boot, expected) in
            [(this_boot.trim(), Settled::Running), ("old", Settled::Exited(CommandResult::default()))]
        {
            let record = format!("claim {boot} 1 0 reboot\nexit 0 ok quiet\n");
            fs::write(machine.file("state/runs/run/attempt-boot"), record).unwrap();
            assert_eq!(session.settle("boot", None, Duration::ZERO).await.unwrap(), expected);
        }
    }
}

#[tokio::test]
async fn an_attempt_from_another_boot_has_died_unless_its_path_tells() {
    for machine in Machine::all() {
        let (_hosts, session) = machine.sitting("run", 1);
        let cut_power = |id: &str| {
            fs::write(machine.file(&format!("state/runs/run/attempt-{id}")), "claim old 1 1 path\n").unwrap()
        };
        fs::write(machine.file("conf"), "old").unwrap();
        let change = plan_file(&session, "conf", "new").await;
        session.apply(&attempt("write"), &change.apply).await.unwrap();
        cut_power("write");
        assert_eq!(session.settle("write", None, PATIENCE).await.unwrap(), Settled::Died);
        let settle = async || session.settle("write", change.undo.as_ref(), PATIENCE).await.unwrap();
        assert_eq!(settle().await, Settled::Exited(CommandResult::default()));
        fs::remove_file(machine.file("state/runs/run/attempt-write")).unwrap();
        assert_eq!(settle().await, Settled::Exited(CommandResult::default()));
        fs::write(machine.file("conf"), "half").unwrap();
        assert!(matches!(settle().await, Settled::Conflict(why) if why.contains("the original is in")));
        fs::write(machine.file("conf"), "old").unwrap();
        assert_eq!(settle().await, Settled::NeverRan);
    }
}

#[tokio::test]
async fn a_rebuilt_host_is_not_taken_for_one_where_nothing_happened() {
    let machine = Machine::new("dash");
    let (_hosts, first) = machine.sitting("run", 1);
    let change = plan_file(&first, "conf", "new").await;
    first.apply(&attempt("write"), &change.apply).await.unwrap();
    fs::remove_dir_all(machine.file("state")).unwrap();
    for epoch in [2, 3] {
        let (_hosts, later) = machine.sitting("run", epoch);
        later.claim().await.unwrap();
        assert_eq!(later.settle("write", None, PATIENCE).await.unwrap(), Settled::StateMissing);
        let undone = later.apply(&attempt(&format!("undo-{epoch}")), change.undo.as_ref().unwrap()).await;
        assert!(undone.unwrap_err().message.contains("lost this run's records"));
    }
}

#[tokio::test]
async fn a_write_checks_what_it_replaces_and_an_undo_checks_its_backup() {
    for machine in Machine::all() {
        let (_hosts, session) = machine.sitting("run", 1);
        fs::write(machine.file("conf"), "one").unwrap();
        let stale = plan_file(&session, "conf", "new").await;
        fs::write(machine.file("conf"), "two").unwrap();
        assert_eq!(session.apply(&attempt("a"), &stale.apply).await.unwrap_err().kind, FailureKind::Stale);
        session.apply(&attempt("b"), stale.undo.as_ref().unwrap()).await.unwrap();
        assert_eq!(machine.read("conf"), "two");

        let change = plan_file(&session, "conf", "new").await;
        assert_eq!(change.diff.unwrap().before, "two");
        session.apply(&attempt("c"), &change.apply).await.unwrap();
        run(&session, "d", "for backup in state/runs/run/backup-*; do printf t >$backup; done").await.unwrap();
        assert_eq!(session.apply(&attempt("e"), &change.undo.unwrap()).await.unwrap_err().kind, FailureKind::Drift);
        assert_eq!(machine.read("conf"), "new");
    }
}

#[tokio::test]
async fn one_run_holds_a_host_under_any_of_its_names() {
    for machine in Machine::all() {
        let ((hosts, first), (_hosts, second)) = (machine.sitting("first", 1), machine.sitting("second", 1));
        let other_name = hosts.session(&alias("b"));
        tokio::try_join!(first.claim(), other_name.claim()).unwrap();
        let held = second.claim().await.unwrap_err();
        assert!(held.kind == FailureKind::Held && held.message.contains("run first"), "{held:?}");
        second.release().await.unwrap();
        assert!(second.claim().await.is_err());

        first.apply(&Attempt { owes: Some("step"), ..attempt("a") }, &Op::script(Script::new("true"))).await.unwrap();
        first.release().await.unwrap();
        run(&second, "a", "true").await.unwrap();
        assert_eq!(first.newer_run().await.unwrap().as_deref(), Some("second"));
        second.mark_undone().await.unwrap();
        assert_eq!(first.newer_run().await.unwrap(), None);

        let (hosts, third) = machine.sitting("third", 1);
        assert!(third.is_owed("step").await.unwrap());
        assert!(!hosts.session(&alias("b")).is_owed("step").await.unwrap());
        third.clear_owed("step").await.unwrap();
        assert!(!machine.sitting("fourth", 1).1.is_owed("step").await.unwrap());
        first.prune().await.unwrap();
        assert!(!machine.file("state/runs/first").exists());
    }
}

#[tokio::test]
async fn a_timeout_ends_the_whole_tree() {
    for machine in Machine::all() {
        let (_hosts, session) = machine.sitting("run", 1);
        let script =
            Op::script(Script::new("setsid sleep 600 & echo $! >pids; sleep 600 & echo $! >>pids; echo waiting; wait"));
        let timed = Attempt { timeout: Some(Duration::from_secs(2)), ..attempt("slow") };
        let failure = session.apply(&timed, &script).await.unwrap_err();
        assert_eq!((failure.kind, failure.output.as_str()), (FailureKind::Timeout, "waiting\n"));
        for pid in machine.read("pids").lines() {
            let status = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
            assert!(status.is_empty() || status.contains(") Z "), "{status}");
        }
    }
}

#[tokio::test]
async fn commands_that_share_a_watcher_keep_their_own_deadlines() {
    for machine in Machine::all() {
        let (_hosts, session) = machine.sitting("run", 1);
        session.claim().await.unwrap();
        let probe = async |script: &str, seconds| {
            session.sh(&Script::new(script), ProbeOptions { timeout: Duration::from_secs(seconds), watch: false }).await
        };
        // A probe that has printed removes its files, and any command may.
        let emptying = "rm -r tmp/*; sleep 30";
        for (id, quick, slow) in [("a", "true", "sleep 30"), ("b", "echo printed", "sleep 30"), ("c", "true", emptying)]
        {
            probe(quick, 120).await.unwrap();
            let timed = Attempt { timeout: Some(Duration::from_secs(1)), ..attempt(id) };
            let failure = session.apply(&timed, &Op::script(Script::new(slow))).await.unwrap_err();
            assert_eq!(failure.kind, FailureKind::Timeout);
        }
        drop(probe("true", 1).await);
        run(&session, "untimed", "sleep 1.5").await.unwrap();
    }
}

#[tokio::test]
async fn a_dead_mans_switch_is_either_disarmed_or_reverts() {
    for machine in Machine::all() {
        let (_hosts, session) = machine.sitting("run", 1);
        let undo = [Op::script(Script::new("touch undone"))];
        session.arm("kept", PATIENCE, &undo).await.unwrap();
        assert_eq!(session.disarm("kept", PATIENCE).await.unwrap(), Deadman::Disarmed);
        assert_eq!(session.disarm("kept", PATIENCE).await.unwrap(), Deadman::Disarmed);
        assert!(!machine.file("undone").exists() && !machine.file("state/runs/run/deadman-kept/undo").exists());

        fs::write(machine.file("conf"), "old").unwrap();
        let change = plan_file(&session, "conf", "new").await;
        let undo = [undo[0].clone(), change.undo.unwrap()];
        session.arm("fired", PATIENCE, &undo).await.unwrap();
        session.apply(&Attempt { deadman: Some("fired"), ..attempt("a") }, &change.apply).await.unwrap();
        let (hang, guarded) =
            (Op::script(Script::new("touch began; sleep 600")), Attempt { deadman: Some("fired"), ..attempt("b") });
        let expire = async {
            machine.await_file("began").await;
            session.arm("fired", Duration::ZERO, &undo).await.ok();
        };
        assert_eq!(tokio::join!(session.apply(&guarded, &hang), expire).0.unwrap_err().kind, FailureKind::Reverted);
        assert_eq!(session.disarm("fired", PATIENCE).await.unwrap(), Deadman::Reverted);
        assert_eq!((machine.read("conf").as_str(), machine.file("undone").exists()), ("old", true));
        assert_eq!(session.arm("fired", PATIENCE, &undo).await.unwrap_err().kind, FailureKind::Reverted);

        session
            .arm("broken", Duration::ZERO, &[Op::script(Script::new("touch tried; echo no way >&2; false"))])
            .await
            .ok();
        machine.await_file("tried").await;
        assert_eq!(session.disarm("broken", PATIENCE).await.unwrap(), Deadman::RevertFailed("no way".into()));
    }
}

#[tokio::test]
async fn a_change_costs_one_round_trip_and_the_cache_follows_it() {
    for machine in Machine::all() {
        let (hosts, session) = machine.sitting("run", 1);
        fs::write(machine.file("a"), "same").unwrap();
        let other_name = hosts.session(&alias("b"));
        assert_eq!(plan(&*other_name, "file", &[("path", "a"), ("content", "same")]).await.len(), 0);
        assert!(!machine.file("state").exists());
        session.claim().await.unwrap();

        let (before, began) = (hosts.counts().round_trips, std::time::Instant::now());
        session
            .prefetch(["a", "new/b"].map(|path| Prefetch { path: path.into(), content: true }).into())
            .await
            .unwrap();
        session.apply(&attempt("1"), &plan_file(&session, "new/b", "-x%s\\ \u{1}é'\n").await.apply).await.unwrap();
        let line = plan(&*session, "line", &[("path", "new/b"), ("text", "y")]).await.remove(0);
        session.apply(&attempt("2"), &line.apply).await.unwrap();
        session.apply(&attempt("3"), &plan_file(&session, "a", "other").await.apply).await.unwrap();
        // On a machine slow enough, the cache has rightly aged.
        let aged = began.elapsed().as_secs() / 5;
        assert!((4..=4 + aged).contains(&(hosts.counts().round_trips - before)));
        assert_eq!(machine.read("new/b"), "-x%s\\ \u{1}é'\ny\n");
        assert_eq!(plan(&*other_name, "file", &[("path", "a"), ("content", "same")]).await.len(), 1);
    }
}

#[tokio::test]
async fn a_state_folder_of_a_later_format_is_refused() {
    let machine = Machine::new("dash");
    fs::create_dir(machine.file("state")).unwrap();
    fs::write(machine.file("state/format"), "2\n").unwrap();
    assert!(machine.sitting("run", 1).1.claim().await.unwrap_err().message.contains("has format 2"));
}
