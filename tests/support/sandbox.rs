//! A temporary folder in which the kflow binary runs with its own home and state.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::{Snapshot, Sshd, output_of, wait_until};

/// Holds `home/`, `state/` (the journal) and `host-state/` (for `local` hosts). kflow starts in its root.
pub struct Sandbox {
    dir: TempDir,
    env: Vec<(OsString, OsString)>,
}

impl Sandbox {
    pub fn new() -> Self {
        let dir = tempfile::Builder::new().prefix("kflow-test-").tempdir().unwrap();
        // Some tests log in as other users.
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(dir.path().join("home")).unwrap();
        Self { dir, env: Vec::new() }
    }

    /// A sandbox whose `~/.ssh/config` reaches `sshd`, so that kflow needs no SSH flags.
    pub fn with_sshd(sshd: &Sshd) -> Self {
        let sandbox = Self::new();
        sandbox.write("home/.ssh/config", format!("Include {}\n", sshd.config().display()));
        sandbox
    }

    /// Sets a variable for every later run.
    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn root(&self) -> &Path {
        self.dir.path()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root().join(relative)
    }

    /// Writes a file, and its parents if they are missing.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn write_executable(&self, relative: &str, content: &str) -> PathBuf {
        let path = self.write(relative, content);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Writes `recipe.kf`, with `$ROOT` replaced by this sandbox's path.
    pub fn recipe(&self, text: &str) -> PathBuf {
        self.write("recipe.kf", text.replace("$ROOT", self.root().to_str().unwrap()))
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_else(|error| panic!("can't read {relative}: {error}"))
    }

    pub fn exists(&self, relative: &str) -> bool {
        self.path(relative).symlink_metadata().is_ok()
    }

    pub fn snapshot(&self, relative: &str) -> Snapshot {
        Snapshot::of(&self.path(relative))
    }

    /// Any program, in the environment that kflow gets: nothing of the developer's but `PATH`.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.root()).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.path("home"));
        command.env("KFLOW_STATE_DIR", self.path("state")).env("KFLOW_HOST_STATE_DIR", self.path("host-state"));
        command.envs(self.env.iter().cloned());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_kflow"));
        command.args(args);
        command
    }

    /// Runs kflow to its end.
    #[track_caller]
    pub fn kflow(&self, args: &[&str]) -> Ran {
        self.spawn(args).wait()
    }

    /// Writes `recipe.kf` and does `kflow run recipe.kf` with these further arguments.
    #[track_caller]
    pub fn run(&self, recipe: &str, args: &[&str]) -> Ran {
        self.recipe(recipe);
        self.kflow(&[&["run", "recipe.kf"], args].concat())
    }

    /// Runs kflow with a fault in its journal; see `journal_fault.c`.
    #[track_caller]
    pub fn with_fault(&self, fault: &str, on: Option<&str>, args: &[&str]) -> Ran {
        static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
            let library =
                Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("journal_fault-{}.so", std::process::id()));
            let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/support/journal_fault.c");
            output_of(Command::new("cc").args(["-shared", "-fPIC", "-Wall", "-Werror", source, "-o"]).arg(&library));
            library
        });
        let mut command = self.command(args);
        command.env("LD_PRELOAD", &*LIBRARY).env("JOURNAL_FAULT", fault).envs(on.map(|on| ("JOURNAL_FAULT_ON", on)));
        Running::start(&mut command).wait()
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(args))
    }
}

/// A process that is killed if the test ends first.
pub struct Running {
    child: Child,
    // Files, because a pipe would stay open in any daemon that the process leaves behind.
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        let child = command.spawn().unwrap_or_else(|error| panic!("can't start {command:?}: {error}"));
        Self { child, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has printed so far.
    pub fn output(&self) -> Ran {
        let text = |file: &NamedTempFile| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Ran { code: -1, stdout: text(&self.stdout), stderr: text(&self.stderr) }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until `reached`, and fails with the process's output if it ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut reached: impl FnMut() -> bool) {
        wait_until(what, || {
            let ended = self.has_ended();
            let reached = reached();
            assert!(reached || !ended, "the process ended before {what}: {}", self.output());
            reached
        });
    }

    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) {
        let files = [self.stdout.path().to_owned(), self.stderr.path().to_owned()];
        let holds_text = |file: &PathBuf| String::from_utf8_lossy(&fs::read(file).unwrap()).contains(text);
        self.wait_until(&format!("it printed {text:?}"), || files.iter().any(holds_text));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Ctrl-C.
    pub fn interrupt(&self) {
        self.signal(Signal::INT);
    }

    /// `kill -9`.
    pub fn kill(mut self) -> Ran {
        self.child.kill().unwrap();
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Ran {
        wait_until("the process ends", || self.has_ended());
        Ran { code: self.child.wait().unwrap().code().unwrap_or(-1), ..self.output() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.has_ended() {
            eprintln!("killing a process that was still running: {}", self.output());
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

/// How a process ended.
#[derive(Clone, Debug)]
pub struct Ran {
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Asserts that either stream holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text().contains(text), "expected {text:?} in {self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.text().contains(text), "did not expect {text:?} in {self}");
        self
    }

    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// The lines that `--json` printed.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{line:?} is not JSON: {self}"));
        self.stdout.lines().map(parse).collect()
    }

    #[track_caller]
    pub fn events_named(&self, name: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["event"] == name).collect()
    }

    /// How many steps changed something.
    pub fn changed_steps(&self) -> usize {
        self.statuses().iter().filter(|(_, status)| status == "changed").count()
    }

    /// One of the finished run's counts, such as `connections`.
    pub fn cost(&self, name: &str) -> u64 {
        self.outcome()["cost"][name].as_u64().unwrap()
    }

    /// The last `step_finished` event of the node `id`.
    #[track_caller]
    pub fn step(&self, id: &str) -> Value {
        let found = self.events_named("step_finished").into_iter().rfind(|event| event["id"] == id);
        found.unwrap_or_else(|| panic!("{id} did not finish: {self}"))
    }

    #[track_caller]
    pub fn status(&self, id: &str) -> String {
        self.step(id)["status"].as_str().unwrap().to_owned()
    }

    /// Each finished node's id and status, in the order of their ends.
    #[track_caller]
    pub fn statuses(&self) -> Vec<(String, String)> {
        let field = |event: &Value, name| event[name].as_str().unwrap().to_owned();
        self.events_named("step_finished").iter().map(|event| (field(event, "id"), field(event, "status"))).collect()
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit {}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}
