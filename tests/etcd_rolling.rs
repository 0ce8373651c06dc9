//! examples/etcd-rolling.kf and `std/etcd` against a real three-member etcd behind sshd, while a client writes.

use std::net::TcpListener;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, Sshd, output_of, wait_until};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/etcd-rolling.kf");
const MEMBERS: [usize; 3] = [1, 2, 3];

struct Cluster {
    sandbox: Sandbox,
    client_urls: Vec<String>,
    _sshd: Sshd,
}

impl Cluster {
    fn start() -> Self {
        let sshd = Sshd::start();
        let sandbox = Sandbox::with_sshd(&sshd);
        let ports: Vec<_> = (0..6).map(|n| TcpListener::bind((Sshd::address(n % 3 + 1), 0)).unwrap()).collect();
        let urls: Vec<_> = ports.into_iter().map(|port| format!("http://{}", port.local_addr().unwrap())).collect();
        let peers = MEMBERS.map(|n| format!("m{n}={}", urls[n + 2])).join(",");
        let cluster = Self { sandbox, client_urls: urls[..3].to_vec(), _sshd: sshd };
        for n in MEMBERS {
            let (client, peer) = (&urls[n - 1], &urls[n + 2]);
            // The long election keeps the leader in place on a loaded machine.
            let config = format!(
                "name: m{n}\ndata-dir: data\nlisten-client-urls: {client}\nadvertise-client-urls: {client}\n\
                 listen-peer-urls: {peer}\ninitial-advertise-peer-urls: {peer}\ninitial-cluster: {peers}\n\
                 election-timeout: 5000\nenable-grpc-gateway: true\n"
            );
            cluster.sandbox.write(&format!("m{n}/etcd.yaml"), config);
            cluster.shell(
                n,
                "exec 9>>etcd.lock; flock 9; etcd --config-file etcd.yaml >etcd.log 2>&1 & echo $! >etcd.pid",
            );
        }
        wait_until("etcd is healthy", || cluster.etcdctl(&["endpoint", "health"]).status.success());
        cluster
    }

    fn shell(&self, member: usize, script: &str) {
        output_of(Command::new("sh").args(["-c", script]).current_dir(self.sandbox.path(&format!("m{member}"))));
    }

    fn stop(&self, member: usize) {
        self.shell(member, "flock -n etcd.lock true || kill -9 \"$(cat etcd.pid)\"; flock etcd.lock true");
    }

    fn etcdctl(&self, words: &[&str]) -> Output {
        let endpoints = self.client_urls.join(",");
        Command::new("etcdctl").args(["--endpoints", &endpoints]).args(words).output().expect("etcdctl is installed")
    }

    /// The members in the order that the recipe must take them.
    fn leader_last(&self) -> [usize; 3] {
        let statuses: Value =
            serde_json::from_slice(&self.etcdctl(&["endpoint", "status", "-w", "json"]).stdout).unwrap();
        let mut order = MEMBERS;
        order.sort_by_key(|n| statuses[n - 1]["Status"]["leader"] == statuses[n - 1]["Status"]["header"]["member_id"]);
        order
    }

    fn file(&self, member: usize, name: &str) -> String {
        self.sandbox.read(&format!("m{member}/{name}"))
    }

    /// Runs the example. The `misconfigured` member gets a heartbeat that etcd refuses.
    fn roll(&self, misconfigured: Option<usize>) -> Ran {
        let mut hosts = json!({});
        for n in MEMBERS {
            let settings = if misconfigured == Some(n) { json!({"heartbeat-interval": 4000}) } else { json!({}) };
            hosts[format!("m{n}")] = json!({
                "ansible_host": Sshd::address(n),
                "dir": self.sandbox.path(&format!("m{n}")),
                "client_url": self.client_urls[n - 1],
                "settings": settings,
            });
        }
        self.sandbox.write("members.yml", json!({"members": {"hosts": hosts}}).to_string());
        self.sandbox.kflow(&[
            "run",
            EXAMPLE,
            "-i",
            "members.yml",
            "--json",
            "--set",
            r#"settings={"snapshot-count": 20000}"#,
        ])
    }

    /// Does `work` while a client writes, and proves that every acknowledged write is still there.
    fn while_writing<T>(&self, prefix: &str, work: impl FnOnce() -> T) -> T {
        let done = AtomicBool::new(false);
        let (result, acknowledged) = std::thread::scope(|scope| {
            let keys = (0..20_000).take_while(|_| !done.load(Ordering::Relaxed)).map(|n| format!("{prefix}/{n}"));
            let write = |key: &String| {
                std::thread::sleep(Duration::from_millis(50));
                self.etcdctl(&["put", key, "written"]).status.success()
            };
            let writer = scope.spawn(move || keys.filter(write).collect::<Vec<_>>());
            let result = work();
            done.store(true, Ordering::Relaxed);
            (result, writer.join().unwrap())
        });
        let stored = String::from_utf8(self.etcdctl(&["get", prefix, "--prefix", "--keys-only"]).stdout).unwrap();
        let lost: Vec<_> = acknowledged.iter().filter(|key| !stored.lines().any(|line| line == *key)).collect();
        assert!(!acknowledged.is_empty() && lost.is_empty(), "lost {lost:?} of {} writes", acknowledged.len());
        result
    }

    fn run_steps(&self, member: usize, steps: &str) -> Ran {
        let (address, url) = (Sshd::address(member), &self.client_urls[member - 1]);
        let head = format!(
            "use std/etcd\nhost m, address: \"{address}\"\nlet client = etcd.client(\"etcdctl\", \"{url}\", #{{}})"
        );
        self.sandbox.run(&format!("{head}\n{steps}\n"), &[])
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for member in MEMBERS {
            self.stop(member);
        }
    }
}

fn changed_members(ran: &Ran) -> Vec<String> {
    let changed = ran.statuses().into_iter().filter(|(_, status)| status == "changed");
    changed.filter_map(|(id, _)| Some(id.strip_prefix("reconfigure.configure@")?.to_owned())).collect()
}

#[test]
fn a_bad_configuration_on_the_second_member_is_undone_and_no_write_is_lost() {
    let cluster = Cluster::start();
    let [first, second, leader] = cluster.leader_last();
    let (config, leader_pid) = (cluster.file(second, "etcd.yaml"), cluster.file(leader, "etcd.pid"));

    let ran =
        cluster.while_writing("bad", || cluster.roll(Some(second))).exits(1).says("etcd refused its configuration");
    assert_eq!(changed_members(&ran), [format!("m{first}")]);
    assert!(cluster.file(first, "etcd.yaml").contains("snapshot-count: 20000"));
    assert_eq!(cluster.file(second, "etcd.yaml"), config);
    assert_eq!(cluster.file(leader, "etcd.pid"), leader_pid);
    assert!(cluster.etcdctl(&["endpoint", "health"]).status.success());

    let ran = cluster.while_writing("good", || cluster.roll(None)).ok();
    assert_eq!(changed_members(&ran), [format!("m{second}"), format!("m{leader}")]);
}

#[test]
fn the_leader_steps_down_and_alarms_and_dead_members_are_named() {
    let cluster = Cluster::start();
    let [follower, other, leader] = cluster.leader_last();
    cluster.run_steps(leader, "call etcd.step_down(client: client) on m").ok();
    assert_ne!(cluster.leader_last()[2], leader);

    cluster
        .run_steps(follower, "call etcd.healthy(client: client, at_least: 5) on m")
        .exits(1)
        .says("fewer than 5 members");
    cluster.stop(leader);
    let healthy = "call etcd.healthy(client: client, within: 1s) on m";
    cluster.run_steps(follower, healthy).exits(1).says(&format!("member m{leader} is unhealthy"));

    let url = &cluster.client_urls[other - 1];
    let alarm = r#"{"action": "ACTIVATE", "memberID": "1", "alarm": "NOSPACE"}"#;
    cluster.shell(other, &format!("curl -fsS --noproxy '*' {url}/v3/maintenance/alarm -d '{alarm}'"));
    cluster.run_steps(follower, healthy).exits(1).says("an alarm is raised: memberID:1 alarm:NOSPACE");
}
