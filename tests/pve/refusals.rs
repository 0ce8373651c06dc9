//! Bad input is refused with its cause and remedy, before anything on the host changes.

use kflow::{Inputs, Kflow};
use serde_json::json;

use super::host::{Proxmox, RECIPE};
use crate::support::Sandbox;

#[track_caller]
fn refuses(pve: &Proxmox, settings: &[&str], message: &str) {
    let before = pve.state();
    pve.make(settings).exits(1).says(message);
    pve.state().assert_same(&before, message);
}

#[test]
fn what_needs_no_host_is_refused_offline() {
    let offline = ["run", "--dry-run", "--offline", RECIPE, "--set", "gateway=198.51.100.1"];
    Sandbox::new().kflow(&offline).exits(2).says("outside the subnet");
    let offline = ["run", "--dry-run", "--offline", RECIPE, "--set", "proxy=http://ops:hunter@2@192.0.2.5:3128"];
    Sandbox::new().kflow(&offline).exits(2).says("%40").never_says("hunter");

    let recipe = Kflow::builder().build().load(RECIPE).unwrap();
    for (setting, message) in [
        ("pod_cidr=192.0.0.0/16", "overlaps the pod range 192.0.0.0/16; change pod_cidr"),
        ("service_cidr=192.0.2.0/25", "overlaps the service range 192.0.2.0/25; change service_cidr"),
        ("pod_cidr=10.96.0.0/16", "the pod range 10.96.0.0/16 overlaps the service range"),
        ("pod_cidr=10.244.0.0/23", "has room for 2 nodes"),
        ("gateway=198.51.100.1", "the gateway 198.51.100.1 is outside the subnet 192.0.2.0/24"),
        ("first_address=192.0.2.253", "k8s-node2 would get 192.0.2.255, which is not a host address"),
        ("gateway=192.0.2.181", "k8s-node1 would get the gateway's address"),
        ("template_id=9002", "need their own VMID"),
        ("first_vmid=99", "VMIDs go from 100"),
        ("kubernetes_version=1.30.4", "Cilium 1.19.5 does not go with Kubernetes 1.30.4"),
        ("kubernetes_version=1.34", "Kubernetes 1.34 is not supported"),
        ("cilium_version=1.16.9", "Cilium 1.16.9 does not go with"),
        ("cores=1", "kubeadm needs 2 CPUs"),
        ("memory_mb=1024", "kubeadm needs 2048 MiB"),
        ("disk_gb=2", "a clone's disk can't shrink"),
        ("name=My_Cluster", "can't name a node"),
        (r#"dns=["dns.example"]"#, "dns.example is not an IP address"),
        ("dns=127.0.0.53", "a VM can't use the name server 127.0.0.53; set dns to one on the network"),
        ("vlan=0", "vlan must be from 1 to 4094"),
        ("vlan=4095", "vlan must be from 1 to 4094"),
        ("mtu=1300", "mtu must be from 1330 to 65520"),
        ("proxy=192.0.2.5:3128", "proxy must be http://HOST:PORT"),
        ("proxy=http://192.0.2.5:99999", "proxy must be http://HOST:PORT"),
        ("proxy=http://localhost:7890", "a VM can't reach a proxy on loopback"),
        (r#"sources={"ubuntu": "x"}"#, "there is no source named ubuntu"),
        (r#"sources={"ntp": "x"}"#, "the source ntp must have the form of"),
        (r#"checksums={"image": "abc"}"#, "must be 64 hexadecimal digits"),
    ] {
        let (name, value) = setting.split_once('=').unwrap();
        let inputs = Inputs { use_examples: true, ..Inputs::new() }.set_text(name, value);
        let Err(refusal) = recipe.plan(inputs) else { panic!("{setting} was accepted") };
        assert!(refusal.to_string().contains(message), "{setting}: {refusal}");
    }
}

#[test]
fn an_address_in_use() {
    let stopped = json!({ "vmid": 200, "type": "lxc", "node": "pve", "name": "dns", "status": "stopped",
        "config": { "net0": "name=eth0,bridge=vmbr0,ip=127.0.1.190/24" } });
    let pve = Proxmox::with_node(json!({ "answering": ["127.0.1.181"], "other_guests": [stopped] }));
    refuses(&pve, &["workers=1"], "a machine answers at 127.0.1.181. Choose addresses that are free");
    refuses(&pve, &["first_address=127.0.1.190"], "the stopped guest 200 has 127.0.1.190");
}

#[test]
fn someone_elses_vmid() {
    let far = json!({ "vmid": 300, "type": "qemu", "node": "pve2", "name": "mail", "status": "running", "config": {} });
    let pve = Proxmox::with_node(json!({ "other_guests": [far] }));
    pve.qm("create 9001 --name k8s-cp");
    refuses(&pve, &[], "VMID 9001 belongs to qemu/9001 on pve");
    refuses(&pve, &["first_vmid=400", "template_id=300"], "VMID 300 belongs to mail on pve2");
}

#[test]
fn a_missing_bridge_or_storage() {
    let pve = Proxmox::new();
    refuses(&pve, &["bridge=vmbr1"], "there is no bridge vmbr1; set `bridge` to one of: vmbr0");
    refuses(&pve, &["storage=local"], "no active storage local for VM disks; set `storage` to one of: local-lvm");
    pve.files
        .write("pve/host/storage.json", json!({ "local-lvm": { "type": "lvm", "content": "images" } }).to_string());
    refuses(&pve, &["linked=true"], "can't hold linked clones");
}

#[test]
fn too_little_memory_or_cpus() {
    let pve = Proxmox::new();
    refuses(&pve, &["workers=1", "memory_mb=16000"], "the VMs need 32000 MiB of memory, and 30720 MiB is free");
    refuses(&pve, &["cores=9"], "the host has 8 CPUs");
}

#[test]
fn only_thin_storage_may_have_less_room_than_the_disks_could_fill() {
    let pve = Proxmox::new();
    let storage = |mut settings: serde_json::Value| {
        settings["content"] = json!("images");
        pve.files.write("pve/host/storage.json", json!({ "local-lvm": settings }).to_string());
    };
    for (kind, free) in [("lvm", 40), ("zfspool", 40), ("lvmthin", 15)] {
        storage(json!({ "type": kind, "free_gb": free }));
        refuses(&pve, &[], &format!("the VMs need 48 GiB, and local-lvm has {free} GiB free; lower disk_gb"));
    }
    for settings in
        [json!({ "type": "lvmthin", "free_gb": 40 }), json!({ "type": "zfspool", "sparse": 1, "free_gb": 40 })]
    {
        storage(settings);
        pve.files
            .kflow(&["run", RECIPE, "--vars", "vars.json", "--dry-run"])
            .ok()
            .says("It is thin, so they fit for now");
    }
}

#[test]
fn a_host_that_is_old_or_broken_or_a_key_that_is_none() {
    let pve = Proxmox::with_node(json!({ "version": "7.4-17" }));
    refuses(&pve, &[], "this is Proxmox VE 7.4-17; kflow needs 8.0 or newer");
    pve.fault("pvesh", &["no-cluster-filesystem"]);
    refuses(&pve, &[], "ipcc_send_rec[1] failed");
    pve.files.write("pve/host/node.json", "{}");
    pve.files.write("home/.ssh/vm_key.pub", "---- BEGIN SSH2 PUBLIC KEY ----\n");
    refuses(&pve, &[], "the SSH public key is not an OpenSSH one");
}

#[test]
fn an_image_with_a_wrong_checksum() {
    let pve = Proxmox::new();
    let wrong = "ab".repeat(32);
    let pinned = format!(r#"checksums={{"image": "{wrong}"}}"#);
    refuses(&pve, &[&pinned], &wrong);
    let mut sources = Proxmox::sources(&pve.web.address);
    sources["cloud_images"] = json!(pve.files.path("images/cloud.img"));
    refuses(&pve, &[&pinned, &format!("sources={sources}")], "does not have the SHA-256");
    pve.files.write("images/SHA256SUMS", format!("{wrong} *cloud.img\n"));
    refuses(&pve, &[], &wrong);
    assert_eq!(pve.calls("qm create"), [""; 0]);
}
