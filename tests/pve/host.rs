//! A Proxmox host for one test: the doubles on the `PATH` of a loopback sshd, with all their state in a sandbox.

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, Snapshot, Sshd, keygen, output_of};

pub const RECIPE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../recipes/pve-3node.kf");
pub const IMAGE_BYTES: u64 = 3584 << 20;
const INSTALL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doubles/proxmox/install");

pub struct Proxmox {
    pub files: Sandbox,
    pub sshd: Sshd,
}

impl Proxmox {
    /// An empty host, and `vars.json` for a cluster of one VM on it.
    pub fn new() -> Self {
        let files = Sandbox::new();
        output_of(files.program(INSTALL).arg(files.path("pve")).args(["qm", "pvesh", "pvesm", "ping"]));
        std::fs::create_dir(files.path("pve/host/tmp")).unwrap();
        let root = files.root().display();
        let sshd = Sshd::with_path(&format!("{root}/pve/bin:/usr/sbin:/usr/bin:/sbin:/bin"));
        files.write("home/.ssh/config", format!("Include {}\n", sshd.config().display()));
        keygen(&files.path("home/.ssh/vm_key"), &[]);

        files.write("images/cloud.img", json!({ "size": IMAGE_BYTES }).to_string());
        let sums = output_of(files.program("sha256sum").args(["-b", "cloud.img"]).current_dir(files.path("images")));
        files.write("images/SHA256SUMS", sums);
        let vars = json!({
            "pve_host": "h1", "pve_user": output_of(files.program("id").arg("-un")).trim(), "ssh_key": "~/.ssh/vm_key",
            "network": "127.0.1.0/24", "gateway": "127.0.1.254", "first_address": "127.0.1.180", "workers": 0,
            "sources": { "cloud_images": format!("file://{root}/images") }, "image": "cloud.img",
            "work_dir": files.path("pve/host/tmp"),
        });
        files.write("vars.json", vars.to_string());
        Self { files, sshd }
    }

    /// Replaces the node's settings; tests/doubles/proxmox/host.py lists them.
    pub fn with_node(settings: Value) -> Self {
        let pve = Self::new();
        pve.files.write("pve/host/node.json", settings.to_string());
        pve
    }

    /// Runs the recipe until its VMs have booted, with each `NAME=VALUE` set.
    #[track_caller]
    pub fn make(&self, settings: &[&str]) -> Ran {
        let mut args = vec!["run", RECIPE, "--vars", "vars.json", "--until", "vms", "--json"];
        args.extend(settings.iter().flat_map(|setting| ["--set", setting]));
        self.files.kflow(&args)
    }

    /// Makes the VMs, which leaves the run paused.
    #[track_caller]
    pub fn made(&self, settings: &[&str]) -> Ran {
        self.make(settings).exits(4).says("stopped after the stage vms")
    }

    /// Makes the VMs, and gives the run up so that another can start.
    #[track_caller]
    pub fn built(&self, settings: &[&str]) -> Ran {
        let ran = self.made(settings);
        self.files.kflow(&["abandon"]).ok();
        ran
    }

    /// Runs `lines` of a recipe that has std/pve and the host `h1`.
    #[track_caller]
    pub fn run(&self, lines: &str) -> Ran {
        self.files.run(&format!("use std/pve\nhost h1\n{lines}\n"), &["--json"])
    }

    #[track_caller]
    pub fn roll_back(&self, ran: &Ran) -> Ran {
        let id = ran.events().iter().find_map(|event| event["run"].as_str().map(str::to_owned)).unwrap();
        self.files.kflow(&["rollback", &id])
    }

    /// What the next calls of `name` do; each double lists its faults.
    pub fn fault(&self, name: &str, faults: &[&str]) {
        self.files.write(&format!("pve/faults/{name}"), faults.join("\n"));
    }

    #[track_caller]
    pub fn qm(&self, words: &str) -> String {
        output_of(self.files.program(self.files.path("pve/bin/qm")).args(words.split(' ')))
    }

    pub fn calls(&self, start: &str) -> Vec<String> {
        self.files.read("pve/calls").lines().filter(|call| call.starts_with(start)).map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn config(&self, vmid: u32) -> Value {
        serde_json::from_str(&self.files.read(&format!("pve/host/qemu-server/{vmid}"))).unwrap()
    }

    pub fn has_vm(&self, vmid: u32) -> bool {
        self.files.exists(&format!("pve/host/qemu-server/{vmid}"))
    }

    /// What a simulated guest keeps on this volume.
    #[track_caller]
    pub fn disk(&self, volume: &str) -> Value {
        serde_json::from_str(&self.files.read(&format!("pve/host/volumes/local-lvm/{volume}"))).unwrap()
    }

    /// Every VM, volume, storage and downloaded file.
    pub fn state(&self) -> Snapshot {
        self.files.snapshot("pve/host")
    }
}
