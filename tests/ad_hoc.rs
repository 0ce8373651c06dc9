//! `kflow exec` and `kflow eval`.

use crate::support::{Fleet, Sandbox};

#[test]
fn exec_groups_equal_answers_and_leaves_nothing_behind() {
    let fleet = Fleet::of(0);
    fleet.write("inventory", "[web]\nh1\nh2\nh3\ndead ansible_host=127.0.0.1 ansible_port=1\n");
    let script = r#"case $SSH_CONNECTION in *127.0.1.2*) echo odd >&2; exit 7 ;; *) echo same ;; esac"#;
    fleet
        .kflow(&["exec", "-i", "inventory", "--", script])
        .exits(1)
        .says("h1, h3 (2 hosts)\n  same\nh2 (1 host)\n  odd\n  exit code 7\ndead (1 host)\n")
        .says("can't connect to dead");
    let ran =
        fleet.kflow(&["exec", "-i", "inventory", "--limit", "h1", "--json", "--", "printf", "%s|", "a b", "$HOME"]);
    assert_eq!(ran.ok().events()[0]["stdout"], "a b|$HOME|");
    assert!(fleet.runs().is_empty() && !fleet.sshd.files().exists("host-state/runs"));
    fleet.kflow(&["exec", "--", "true"]).exits(2).says("-i FILE or --on HOST");
    fleet.kflow(&["exec", "--on", "h1", "--timeout", "300ms", "--", "sleep 60"]).exits(1).says("timed out");
}

#[test]
fn exec_never_sends_a_command_twice() {
    let (fleet, proxy) = Fleet::behind_proxy(0);
    fleet.write("inventory", format!("h1 ansible_host=127.0.0.1 ansible_port={}\n", proxy.port()));
    let script = format!("echo ran >>{}; sleep 5", fleet.path("log").display());
    let mut running = fleet.spawn(&["exec", "-i", "inventory", "--", &script]);
    running.wait_until("the command runs", || !fleet.log().is_empty());
    proxy.cut();
    running.wait().exits(1).says("may or may not have run");
    assert_eq!(fleet.log(), ["ran"]);
}

#[test]
fn eval_works_here_and_on_hosts_and_hides_passwords() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.kflow(&["eval", "ip_add(\"192.0.2.10\", 5)"]).ok().stdout, "192.0.2.15\n");
    assert_eq!(sandbox.kflow(&["eval", "[1, 2].map(|n| n * 2)", "--json"]).ok().events()[0]["value"][1], 4);
    sandbox.kflow(&["eval", "ip_ad(\"192.0.2.10\", 5)"]).exits(2).says("did you mean `ip_add`");
    sandbox.kflow(&["eval", "1)\ndir \"made\"\noutput other = (2"]).exits(2).says("give one expression");

    let fleet = Fleet::of(0);
    fleet.write("inventory", "h1 tier=a ansible_become_password=hunter2hunter2\nh2 tier=b\n");
    let ran = fleet.kflow(&["eval", "-i", "inventory", "host.tier + sh(`echo -hunter2hunter2`).text"]).ok();
    ran.says("h1 (1 host)\n  a-").says("h2 (1 host)\n  b-").never_says("hunter2");
}
