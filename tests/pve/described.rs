//! A cluster's file on three Proxmox nodes, up to booted VMs and back.

use std::fs;

use serde_json::json;

use super::host::Proxmox;
use crate::support::{Ran, output_of};

/// The first node's sandbox is where kflow runs. It knows the nodes as h1 to h3.
struct Site([Proxmox; 3]);

impl Site {
    fn new() -> Self {
        let nodes = [(); 3].map(|()| Proxmox::new());
        let include = |(index, node): (usize, &Proxmox)| {
            format!("Host h{}\n  Include {}\n", index + 1, node.sshd.config().display())
        };
        nodes[0].files.write("home/.ssh/config", nodes.iter().enumerate().map(include).collect::<String>());
        Self(nodes)
    }

    #[track_caller]
    fn run(&self, recipe: &str, disk_gb: u32, options: &[&str]) -> Ran {
        let first = &self.0[0];
        let cluster = json!({
            "name": "lab", "kubernetes": "1.36.2", "endpoint": "127.0.1.179", "network_plugin": "other",
            "network": { "subnet": "127.0.1.0/24", "gateway": "127.0.1.254", "vlan": 20 },
            "proxmox": {
                "nodes": ["h1", "h2", "h3"], "ssh_key": "~/.ssh/vm_key", "image": "cloud.img",
                "user": output_of(first.files.program("id").arg("-un")).trim(), "work_dir": first.files.path("pve/host/tmp"),
            },
            "pools": {
                "cp": { "role": "control-plane", "count": 3, "first_address": "127.0.1.180", "first_vmid": 9001, "disk_gb": disk_gb },
                "big": { "count": 1, "first_address": "127.0.1.190", "first_vmid": 9011, "cores": 8 },
            },
            "sources": Proxmox::sources(&first.web.address), "health": { "test_image": "" },
        });
        first.files.write("cluster.json", json!({ "cluster": cluster }).to_string());
        first.files.kflow(&[&["run", recipe, "--vars", "cluster.json"], options].concat())
    }

    fn vms(&self) -> [Vec<u32>; 3] {
        let all = [100, 8998, 8999, 9000, 9001, 9002, 9003, 9011];
        self.0.each_ref().map(|node| all.into_iter().filter(|&vmid| node.has_vm(vmid)).collect())
    }
}

#[test]
fn vms_are_spread_found_after_a_move_and_destroyed_beside_a_foreign_one() {
    let site = Site::new();
    let [first, second, third] = &site.0;
    second.qm("create 100 --name lab-cp-9 --ide2 local-lvm:cloudinit");
    site.run("cluster", 40, &["--until", "machines"]).exits(4);
    first.files.kflow(&["abandon"]).ok();
    assert_eq!(site.vms(), [vec![9000, 9001, 9011], vec![100, 8999, 9002], vec![8998, 9003]]);
    assert_eq!(
        (first.config(9011)["name"].clone(), first.config(9011)["cores"].clone()),
        (json!("lab-big-1"), json!(8))
    );
    assert!(third.config(9003)["net0"].as_str().unwrap().ends_with(",tag=20"));

    for part in
        ["qemu-server/9011", "run/9011", "volumes/local-lvm/vm-9011-disk-0", "volumes/local-lvm/vm-9011-cloudinit"]
    {
        let path = format!("pve/host/{part}");
        fs::rename(first.files.path(&path), third.files.path(&path)).unwrap();
    }
    site.run("cluster", 20, &[]).exits(1).says("scsi0 of lab-cp-3 has 40 GiB, and can't shrink to 20");

    let built = site.vms();
    site.run("destroy", 40, &[]).exits(4).says("9011 (lab-big-1)");
    assert_eq!(site.vms(), built, "nothing goes before the approval");
    first.files.kflow(&["resume", "--approve", "approve"]).ok();
    assert_eq!(site.vms(), [vec![], vec![100], vec![]]);
}
