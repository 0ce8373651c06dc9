//! The Proxmox recipe up to booted VMs, against the doubles of qm, pvesh and pvesm behind a real sshd.
//!
//! No guest boots. The VMs' addresses are loopback ones at which nothing listens, and ping is a double too.

mod described;
mod faults;
mod host;
mod networks;
mod refusals;
mod tasks;
mod web;

use std::fs;

use host::{Proxmox, RECIPE};

use crate::support::Sandbox;

#[test]
fn the_recipe_is_clean_short_and_plans_with_no_arguments() {
    let sandbox = Sandbox::new();
    sandbox.kflow(&["check", RECIPE]).ok().never_says("warning");
    let plan = sandbox.kflow(&["run", "--dry-run", "--offline", RECIPE]).ok();
    plan.says("k8s-cp").says("k8s-node2").says("workload_test");
    assert!(fs::read_to_string(RECIPE).unwrap().lines().count() < 150);
}

#[test]
fn nodes_are_prepared_and_joined_side_by_side() {
    let graph = Sandbox::new().kflow(&["graph", RECIPE, "--format", "json"]).ok();
    let graph: serde_json::Value = serde_json::from_str(&graph.stdout).unwrap();
    let ends = |edge: &serde_json::Value| ["from", "to"].map(|end| edge[end].as_str().unwrap().to_owned());
    let edges: Vec<_> = graph["edges"].as_array().unwrap().iter().map(ends).collect();
    let after = |start: &str| {
        let (mut reached, mut next) = (vec![start.to_owned()], 0);
        while let Some(id) = reached.get(next).cloned() {
            let new: Vec<_> = edges.iter().filter(|[from, to]| *from == id && !reached.contains(to)).collect();
            reached.extend(new.into_iter().map(|[_, to]| to.clone()));
            next += 1;
        }
        reached
    };
    for step in ["packages.install", "join.node"] {
        let id = |node| edges.iter().flatten().find(|id| id.ends_with(&format!("{step}@{node}"))).unwrap();
        let (first, second) = (id("k8s-node1"), id("k8s-node2"));
        assert!(!after(first).contains(second) && !after(second).contains(first), "{first} and {second} take turns");
    }
}

#[test]
fn a_connected_dry_run_changes_nothing() {
    let pve = Proxmox::new();
    let before = pve.state();
    let ran = pve.files.kflow(&["run", RECIPE, "--vars", "vars.json", "--dry-run", "--json"]).ok();
    assert_eq!(ran.status("preflight.check.room@hypervisor"), "ok");
    assert_eq!(ran.status("template.vm.build.create@hypervisor"), "would_change");
    pve.state().assert_same(&before, "after a dry run");
    assert!(!pve.sshd.files().exists("host-state"));
}

#[test]
fn vms_are_made_once_and_rollback_spares_a_foreign_one() {
    let pve = Proxmox::new();
    pve.qm("create 100 --name someone-elses --ide2 local-lvm:cloudinit");
    let before = pve.state();
    let first = pve.made(&["workers=2", r#"dns=["192.0.2.53"]"#]);

    let template = pve.config(9000);
    assert_eq!(template["template"], 1);
    assert!(template.get("cicustom").is_none() && template.get("ipconfig0").is_none(), "{template}");
    let sealed = pve.disk("base-9000-disk-0");
    assert!(sealed["agent"] == true && sealed.get("machine_id").is_none() && sealed.get("host_key").is_none());
    assert_eq!(sealed["set_up_with"]["size"], 8_u64 << 30, "the disk grows before packages are installed");
    assert_eq!(template["ciupgrade"], 0);
    let worker = pve.config(9003);
    assert_eq!(worker["name"], "k8s-node2");
    assert_eq!(worker["ipconfig0"], "ip=127.0.1.182/24,gw=127.0.1.254");
    assert_eq!(worker["nameserver"], "192.0.2.53");
    assert_eq!(worker["scsi0"], "local-lvm:vm-9003-disk-0,discard=on,size=40G");
    assert_ne!(pve.disk("vm-9002-disk-0")["machine_id"], pve.disk("vm-9003-disk-0")["machine_id"]);
    assert!(!pve.files.read("pve/host/storage.json").contains("kflow"));
    assert_eq!(fs::read_dir(pve.files.path("pve/host/tmp")).unwrap().count(), 0, "the image is left behind");

    pve.roll_back(&first).ok();
    pve.state().assert_same(&before, "after rollback");
    assert_eq!(pve.calls("qm").iter().filter(|call| call.contains(" 100")).count(), 1, "only the test touches VM 100");
}

#[test]
fn a_second_run_changes_nothing_and_a_new_identity_is_refused() {
    let pve = Proxmox::new();
    pve.built(&["linked=true", "full_upgrade=true"]);
    assert_eq!([9000, 9001].map(|vmid| pve.config(vmid)["ciupgrade"].clone()), [1, 0]);
    assert!(pve.config(9001)["scsi0"].as_str().unwrap().starts_with("local-lvm:base-9000-disk-0/vm-9001-disk-0"));
    let built = pve.state();

    let again = pve.built(&["linked=true"]);
    assert!(again.statuses().iter().all(|(_, status)| status == "ok" || status == "skipped"), "{again}");
    pve.make(&["first_address=127.0.1.190"]).exits(1).says("VM 9001 exists with another ipconfig0");
    pve.state().assert_same(&built, "after later runs");
}

#[test]
fn a_run_killed_during_a_clone_resumes_without_cloning_again() {
    let pve = Proxmox::new();
    pve.fault("copy", &["hang"]);
    let mut running = pve.files.spawn(&["run", RECIPE, "--vars", "vars.json", "--until", "vms"]);
    running.wait_until("the clone is under way", || pve.files.exists("pve/faults/hanging"));
    running.kill();
    assert_eq!(pve.config(9001)["lock"], "clone");

    let resumed = pve.files.spawn(&["resume", "--until", "vms"]);
    fs::remove_file(pve.files.path("pve/faults/hanging")).unwrap();
    resumed.wait().exits(4);
    assert_eq!(pve.calls("qm clone").len(), 1);
    assert_eq!(pve.config(9001)["ciuser"], "ubuntu");
    assert_eq!(pve.qm("status 9001"), "status: running\n");
}
