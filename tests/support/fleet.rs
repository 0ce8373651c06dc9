//! Hosts behind a real sshd, with a sandbox for kflow, for the tests of failure and recovery.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::{Proxy, Ran, Running, Sandbox, Snapshot, Sshd};

/// `h1` to `hN`, in the group `web`, each with its folder `host.dir` under `hosts/`.
pub struct Fleet {
    pub sandbox: Sandbox,
    pub sshd: Sshd,
    pub declarations: String,
}

impl std::ops::Deref for Fleet {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Fleet {
    pub fn of(count: usize) -> Self {
        let sshd = Sshd::start();
        let sandbox = Sandbox::with_sshd(&sshd);
        let declarations = sshd.hosts(count, &sandbox.path("hosts"));
        Self { sandbox, sshd, declarations }
    }

    /// Like [`Self::of`], with a link to the hosts that the test can cut.
    pub fn behind_proxy(count: usize) -> (Self, Proxy) {
        let mut fleet = Self::of(count);
        let proxy = Proxy::to(fleet.sshd.port());
        let route = format!(
            ", address: \"127.0.0.1\", port: {}, host_key: {:?}, groups",
            proxy.port(),
            fleet.sshd.host_key().trim()
        );
        fleet.declarations = fleet.declarations.replace(", groups", &route);
        (fleet, proxy)
    }

    /// Writes `recipe.kf`: the hosts, then `steps`. `$LOG` is a file outside the hosts' folders.
    pub fn recipe(&self, steps: &str) {
        self.sandbox.recipe(&format!("{}\n{}", self.declarations, steps.replace("$LOG", "$ROOT/log")));
    }

    #[track_caller]
    pub fn run(&self, steps: &str, args: &[&str]) -> Ran {
        self.start(steps, args).wait()
    }

    pub fn start(&self, steps: &str, args: &[&str]) -> Running {
        self.recipe(steps);
        self.spawn(&[&["run", "recipe.kf"], args].concat())
    }

    /// The lines of `$LOG`.
    pub fn log(&self) -> Vec<String> {
        fs::read_to_string(self.path("log")).unwrap_or_default().lines().map(String::from).collect()
    }

    pub fn tree(&self) -> Snapshot {
        self.snapshot("hosts")
    }

    /// Kills a run of `steps` just before or after the `nth` journal record that holds `text`.
    #[track_caller]
    pub fn crash(&self, steps: &str, when: &str, nth: usize, text: &str) {
        self.recipe(steps);
        self.with_fault(&format!("{when} {nth}"), Some(text), &["run", "recipe.kf"]).exits(-1);
    }

    /// The ids of the saved runs, oldest first.
    pub fn runs(&self) -> Vec<String> {
        let runs = kflow::Store::new(self.path("state")).runs().unwrap();
        runs.into_iter().map(|run| run.id).collect()
    }

    pub fn journal(&self) -> PathBuf {
        self.path(&format!("state/runs/{}/journal.jsonl", self.runs().last().expect("a saved run")))
    }
}

impl Ran {
    /// The closing event of `--json`.
    #[track_caller]
    pub fn outcome(&self) -> Value {
        self.events_named("run_finished").pop().unwrap_or_else(|| panic!("the run did not finish: {self}"))
    }
}
