//! A Proxmox host for one test: the doubles on the `PATH` of a loopback sshd, with all their state in a sandbox.

use serde_json::{Value, json};

use super::web::Web;
use crate::support::{Ran, Sandbox, Snapshot, Sshd, keygen, output_of};

pub const RECIPE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../recipes/pve-3node.kf");
const IMAGE_BYTES: u64 = 3584 << 20;
const INSTALL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doubles/proxmox/install");

pub struct Proxmox {
    pub files: Sandbox,
    pub sshd: Sshd,
    /// Serves `files`.
    pub web: Web,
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
        files.write("kubernetes/v1.36/deb/InRelease", "");
        files.write(
            "kubernetes/v1.36/deb/Release.key",
            include_str!("../../stdlib/modules/testing/recorded/signing-key.asc"),
        );
        for architecture in ["amd64", "arm64"] {
            files.write(&format!("cilium/v0.19.7/cilium-linux-{architecture}.tar.gz"), "");
        }
        let web = Web::serving(files.root().into());
        let vars = json!({
            "pve_host": "h1", "pve_user": output_of(files.program("id").arg("-un")).trim(), "ssh_key": "~/.ssh/vm_key",
            "network": "127.0.1.0/24", "gateway": "127.0.1.254", "first_address": "127.0.1.180", "workers": 0,
            "sources": Self::sources(&web.address), "image": "cloud.img",
            "test_image": "registry.test/nginx", "cilium_values": { "image": { "repository": "registry.test/cilium" } },
            "work_dir": files.path("pve/host/tmp"),
        });
        files.write("vars.json", vars.to_string());
        Self { files, sshd, web }
    }

    /// Every source at one server, so that preflight never tries a public one.
    pub fn sources(server: &str) -> Value {
        let at = |path| format!("http://{server}/{path}");
        json!({
            "cloud_images": at("images"), "apt": at("ubuntu"), "kubernetes_packages": at("kubernetes"), "helm": at("helm"),
            "cilium_cli": at("cilium"), "image_repository": "registry.test", "registries": { "_default": [at("")] },
        })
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
