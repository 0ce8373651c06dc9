//! A run that uses every action a loopback host can take is killed, or loses its link, at each possible moment.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, Instant};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::{Fleet, Ran, Snapshot};

const STEPS: &str = r#"
stage prepare on web {
  step layout {
    dir "{{ host.dir }}/app", mode: "0750"
    file "{{ host.dir }}/app/deep/new.conf", mode: "0640", content: "new\n"
    file "{{ host.dir }}/old.conf", source: "payload"
    link "{{ host.dir }}/current", to: "app"
    remove "{{ host.dir }}/obsolete"
  }
  # These five are sent together: a folder, a batch of new files, and a batch of edits.
  step folder { dir "{{ host.dir }}/etc" }
  step key { file "{{ host.dir }}/etc/keys/key", mode: "0600", content: "key\n" }
  step first { file "{{ host.dir }}/etc/list", content: "first\n" }
  step second { line "{{ host.dir }}/etc/list", "second" }
  step third { line "{{ host.dir }}/etc/list", "third" }
}
stage release on web {
  rolling 1
  step drain {
    temporary
    run `echo drain {{ host.name }} >>$LOG; touch {{ host.dir }}/drained`
    rollback { run `echo enable {{ host.name }} >>$LOG; rm {{ host.dir }}/drained` }
  }
  step configure {
    let old = read("{{ host.dir }}/version")
    line "{{ host.dir }}/hosts", "192.0.2.7 db"
    edit "{{ host.dir }}/app.toml", set: #{ server: #{ port: 81 } }
    download "$URL", to: "{{ host.dir }}/hello", sha256: sha256_text("hello\n")
    fetch "{{ host.dir }}/hosts", to: "{{ host.dir }}/fetched"
    let r = run `echo migrate {{ host.name }} >>$LOG; echo 2 | tee {{ host.dir }}/version`
    rollback { run `echo revert {{ host.name }} >>$LOG; printf %s {{ old }} >{{ host.dir }}/version` }
    if changed {
      file "{{ host.dir }}/restarted", content: "from {{ old }} to {{ r.text }}\n"
    }
    check `grep -q 81 {{ host.dir }}/app.toml`
  }
}
"#;

struct Trial {
    fleet: Fleet,
    hosts: usize,
    start: Snapshot,
    goal: Snapshot,
    undisturbed_log: Vec<String>,
    /// The undisturbed run's journal.
    records: Vec<String>,
    took: Duration,
}

impl Trial {
    fn new(fleet: Fleet, hosts: usize) -> Self {
        fleet.write("payload", "replaced\n");
        fleet.recipe(&STEPS.replace("$URL", &serve_hello()));
        reset(&fleet, hosts);
        let (start, begun) = (fleet.tree(), Instant::now());
        fleet.kflow(&["run", "recipe.kf"]).ok();
        let records = fs::read_to_string(fleet.journal()).unwrap().lines().map(String::from).collect();
        Self { took: begun.elapsed(), goal: fleet.tree(), undisturbed_log: fleet.log(), records, start, fleet, hosts }
    }

    fn reset(&self) {
        reset(&self.fleet, self.hosts);
    }

    /// Goes on or back from wherever the run stopped, and compares the result.
    fn recover(&self, forward: bool, context: &str) {
        let runs = kflow::Store::new(self.fleet.path("state")).runs().unwrap();
        let ended = |ran: Ran| assert_eq!(ran.code, 0, "{context}: {ran}");
        match runs.last() {
            None if forward => ended(self.fleet.kflow(&["run", "recipe.kf"])),
            None => {}
            Some(run) if forward && run.state == kflow::RunState::Done => {}
            Some(run) => ended(self.fleet.kflow(&[if forward { "resume" } else { "rollback" }, &run.id])),
        }
        self.fleet.tree().assert_same(if forward { &self.goal } else { &self.start }, context);
        let mut log = self.fleet.log();
        if forward {
            assert_eq!(log, self.undisturbed_log, "{context}");
        }
        // A host is drained again for the way back, but never twice in a row.
        for host in 1..=self.hosts {
            let pair = [format!("drain h{host}"), format!("enable h{host}")];
            let seen: Vec<_> = log.extract_if(.., |line| pair.contains(line)).collect();
            assert!(seen.len() <= 4 && seen.chunks(2).all(|seen| seen == pair), "{context}: {seen:?}");
        }
        let count = log.len();
        log.sort();
        log.dedup();
        assert_eq!(log.len(), count, "{context}: a command ran twice: {:?}", self.fleet.log());
    }
}

fn reset(fleet: &Fleet, hosts: usize) {
    for leftover in ["hosts", "state"] {
        drop(fs::remove_dir_all(fleet.path(leftover)));
    }
    fleet.write("log", "");
    for host in (1..=hosts).map(|number| format!("hosts/h{number}")) {
        let old = fleet.write(&format!("{host}/old.conf"), "original\n");
        fs::set_permissions(old, fs::Permissions::from_mode(0o604)).unwrap();
        fleet.write(&format!("{host}/obsolete/inner/file"), "keep me\n");
        fleet.write(&format!("{host}/version"), "1\n");
        fleet.write(&format!("{host}/hosts"), "127.0.0.1 localhost\n");
        fleet.write(&format!("{host}/app.toml"), "# the user's own\n[server]\nport = 80\n");
        symlink("obsolete", fleet.path(&format!("{host}/current"))).unwrap();
    }
}

fn serve_hello() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hello", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            drop(client.read(&mut [0; 4096]));
            drop(client.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 6\r\n\r\nhello\n"));
        }
    });
    url
}

/// Dying just before a record leaves all that the previous one led to. Dying just after differs only if the record
/// announces something.
fn crash_at_every_boundary(forward: bool) {
    let trial = Trial::new(Fleet::of(1), 1);
    assert!(trial.records.len() > 40, "the recipe no longer makes the records that this test is about");
    for (index, record) in trial.records.iter().enumerate() {
        let announces = record.contains("\"intent\"") || record.contains("\"claimed\"");
        for kind in [if index % 2 == 0 { "before" } else { "torn" }].into_iter().chain(announces.then_some("after")) {
            trial.reset();
            trial.fleet.with_fault(&format!("{kind} {}", index + 1), None, &["run", "recipe.kf"]).exits(-1);
            trial.recover(forward, &format!("killed {kind} {record}"));
        }
    }
}

#[test]
fn a_crash_at_every_journal_boundary_resumes_to_the_undisturbed_state() {
    crash_at_every_boundary(true);
}

#[test]
fn a_crash_at_every_journal_boundary_rolls_back_to_the_starting_state() {
    crash_at_every_boundary(false);
}

#[test]
fn a_crash_at_every_boundary_of_a_rollback_resumes_backward() {
    let trial = Trial::new(Fleet::of(1), 1);
    // The first record of the sitting and the one that turns the run come before there is a rollback to resume.
    for record in 3.. {
        trial.reset();
        trial.fleet.kflow(&["run", "recipe.kf"]).ok();
        let id = trial.fleet.runs().remove(0);
        let ran = trial.fleet.with_fault(&format!("before {record}"), None, &["rollback", &id]);
        if ran.code == 0 {
            return assert!(record > 20, "a rollback makes more records than {record}");
        }
        let resumed = trial.fleet.kflow(&["resume"]);
        assert_eq!(resumed.code, 0, "killed before record {record} of the rollback: {resumed}");
        trial.fleet.tree().assert_same(&trial.start, &format!("killed before record {record} of the rollback"));
        assert_eq!(trial.fleet.log(), ["drain h1", "migrate h1", "enable h1", "drain h1", "revert h1", "enable h1"]);
    }
}

/// `KFLOW_CRASHES` sets the number of trials, and `KFLOW_CRASH_SEED` their seed.
#[test]
fn kills_and_link_cuts_at_random_moments() {
    let setting = |name, default| std::env::var(name).map_or(default, |number: String| number.parse::<u64>().unwrap());
    let (trials, seed) = (setting("KFLOW_CRASHES", 12), setting("KFLOW_CRASH_SEED", 1));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let (fleet, proxy) = Fleet::behind_proxy(2);
    let trial = Trial::new(fleet, 2);
    let traffic = proxy.bytes();
    assert!(traffic > 0, "the hosts are not behind the proxy");
    let mut disturbed = 0;
    for number in 0..trials {
        trial.reset();
        let (moment, forward, kills) = (random.random_range(0.0..1.0), random.random::<bool>(), number % 2 == 0);
        let connections = proxy.connections();
        let ran = if kills {
            let running = trial.fleet.spawn(&["run", "recipe.kf"]);
            std::thread::sleep(trial.took.mul_f64(moment));
            running.kill()
        } else {
            proxy.cut_after((traffic as f64 * moment) as usize);
            let ran = trial.fleet.kflow(&["run", "recipe.kf", "--rollback", "none"]);
            proxy.cut_after(usize::MAX / 2);
            ran
        };
        disturbed += u64::from(ran.code != 0 || proxy.connections() > connections + 2);
        trial.recover(forward, &format!("trial {number} of seed {seed}, after {ran}"));
    }
    println!("{disturbed} of {trials} trials hit a run that was under way");
    assert!(disturbed > 0);
}
