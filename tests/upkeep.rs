//! What the recipes for a running cluster decide before they connect. `tests/lab/planes/upkeep` runs them.

use crate::support::{Ran, Sandbox};

const HOSTS: &str = "
[control_planes]
cp[1:4] ansible_host=192.0.2.11
[workers]
w[1:3] ansible_host=192.0.2.21
[hypervisors]
pve ansible_host=192.0.2.10
";

fn graph(recipe: &str, hosts: &str, settings: &str) -> Ran {
    graph_with(recipe, hosts, settings, &[])
}

fn graph_with(recipe: &str, hosts: &str, settings: &str, options: &[&str]) -> Ran {
    let sandbox = Sandbox::new();
    let inventory = sandbox.write("hosts", hosts);
    let recipe = format!("{}/../recipes/{recipe}.kf", env!("CARGO_MANIFEST_DIR"));
    let mut words = vec!["graph", &recipe, "--format", "json", "-i", inventory.to_str().unwrap()];
    words.extend(settings.split(' ').flat_map(|setting| ["--set", setting]));
    words.extend(options);
    sandbox.kflow(&words)
}

/// Each step has a path to the next.
#[track_caller]
pub fn assert_order(ran: &Ran, steps: &[&str]) {
    let graph: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let edges = graph["edges"].as_array().unwrap();
    for pair in steps.windows(2) {
        let mut reached = indexmap::IndexSet::from([pair[0]]);
        let mut visited = 0;
        while let Some(&from) = reached.get_index(visited) {
            reached.extend(edges.iter().filter(|edge| edge["from"] == from).filter_map(|edge| edge["to"].as_str()));
            visited += 1;
        }
        assert!(reached.contains(pair[1]), "{} does not lead to {}", pair[0], pair[1]);
    }
}

#[test]
fn a_live_control_plane_goes_last_and_a_dead_one_first() {
    let live =
        graph("replace-control-plane", HOSTS, "old=cp1 new=cp4 endpoint_type=pod endpoint_pods=app=alive vmid=9001")
            .ok();
    assert_order(
        &live,
        &[
            "etcd.backup.fetch@cp2",
            "join.enter.join.node@cp4",
            "gates.serving.serving@cp4",
            "gates.endpoint_covered.pod@cp4",
            "retire.leave.endpoint@cp1",
            "retire.leave.etcd.member@cp2",
            "retire.leave.reset.wipe@cp1",
            "retire.forget.node@cp2",
            "vm.destroy@pve",
        ],
    );
    let dead = graph("replace-control-plane", HOSTS, "old=cp1 new=cp4 dead=true").ok().never_says("@cp1");
    assert_order(&dead, &["etcd.backup.fetch@cp2", "clear.forget.etcd.member@cp2", "join.enter.join.node@cp4"]);
}

#[test]
fn an_upgrade_takes_control_planes_singly_and_then_workers_in_batches() {
    assert_order(
        &graph("upgrade", HOSTS, "batch=2").ok(),
        &[
            "etcd.backup.fetch@cp1",
            "control_planes.node.kubeadm@cp1",
            "control_planes.serving.serving@cp1",
            "control_planes.node.kubeadm@cp2",
            "control_planes.serving.serving@cp4",
            "workers.node.kubelet@w2",
            "workers.node.drain.cordon@w3",
        ],
    );
}

#[test]
fn gates_and_the_backup_stay_under_a_limit() {
    let limited = graph_with("upgrade", HOSTS, "batch=1", &["--limit", "w2"]).ok().never_says("node.kubeadm@cp1");
    let gates = [
        "preflight.identify.own@cp3",
        "preflight.allowed.versions@cp1",
        "hold.planes.held@cp4",
        "etcd.backup.fetch@cp1",
    ];
    assert_order(&limited, &[&gates[..], &["workers.node.kubeadm@w2"]].concat());
}

#[test]
fn every_recipe_that_changes_a_cluster_has_the_one_claim() {
    for (name, text) in kflow_stdlib::recipes() {
        let changes_nothing = ["doctor", "etcd-backup", "import"].contains(name);
        assert_eq!(text.contains("\nclaim \"kubernetes\"\n"), !changes_nothing, "{name}");
    }
}

#[test]
fn a_clone_is_made_before_it_joins() {
    let clone = "name=w9 vmid=9009 address=192.0.2.29/24 gateway=192.0.2.1 ssh_key=/key kubernetes_version=1.34.3";
    assert_order(
        &graph("add-node", HOSTS, clone).ok(),
        &["preflight.clone.vacant@cp1", "vm.clone.create@pve", "vm.booted.boot@pve", "node.enter.join.node@w9"],
    );
}

#[test]
fn impossible_requests_are_refused_while_planning() {
    for (recipe, hosts, settings, message) in [
        ("remove-node", "[control_planes]\ncp1\n[workers]\n", "name=cp1", "last control plane"),
        ("remove-node", HOSTS, "name=w9", "in neither"),
        ("remove-node", HOSTS, "name=cp1", "set endpoint_type"),
        ("add-node", HOSTS, "name=w9 vmid=9009", "a clone needs address"),
        ("add-node", "[control_planes]\ncp1\n[workers]\nw1 k8s_nodename=other\n", "name=w1", "takes its host's name"),
        ("replace-control-plane", HOSTS, "old=cp1 new=cp1", "different names"),
        ("replace-control-plane", HOSTS, "old=cp1 new=cp4 endpoint_type=pod", "endpoint_pods"),
        ("replace-control-plane", "[control_planes]\ncp1\n", "old=cp1 new=cp1 dead=true", "restore from a snapshot"),
        ("upgrade", HOSTS, "kubernetes_version=v1.34", "in full"),
        (
            "kubeadm-cluster",
            "[control_planes]\n192.0.2.1\n[workers]\n192.0.2.2\n",
            "pod_cidr=10.244.0.0/24",
            "room for 1",
        ),
    ] {
        graph(recipe, hosts, settings).exits(2).says(message);
    }
}

#[test]
fn the_skew_policy_allows_one_minor_version_forward() {
    let recipe = r#"
        use std/upgrade
        step skew {
          check upgrade.skew_problems("1.34.3", #{ a: "1.33.4", b: "1.34.3" }, #{ a: "1.31.0" }) == []
          for problem in upgrade.skew_problems("1.34.3", #{ a: "1.32.9", b: "1.34.4" }, #{ c: "1.30.0", d: "1.35.0" }) {
            report problem
          }
        }"#;
    Sandbox::new()
        .run(recipe, &["--json"])
        .ok()
        .says("no minor version can be skipped, so go to 1.33 first")
        .says("b runs 1.34.4, and Kubernetes can't be downgraded")
        .says("kubelet on c runs 1.30.0")
        .says("kubelet on d runs 1.35.0");
}
