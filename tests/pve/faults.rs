//! What the recipe does when qm fails, says that it succeeded when it did not, or leaves work half done.

use super::host::{Proxmox, RECIPE};

#[test]
fn only_lock_timeouts_are_retried() {
    let pve = Proxmox::new();
    pve.fault("clone", &["lock-timeout", "task-fails"]);
    pve.fault("create", &["storage-lock-timeout"]);
    pve.make(&[]).exits(1).says("clone failed: No space left on device");
    assert_eq!((pve.calls("qm create").len(), pve.calls("qm clone").len()), (2, 2));
    assert!(pve.has_vm(9000) && !pve.has_vm(9001), "the template is behind a checkpoint");
}

#[test]
fn a_template_that_fails_at_any_point_is_removed() {
    let pve = Proxmox::new();
    let before = pve.state();
    for (name, fault, message) in [
        ("boot", "no-agent", "check the gateway, the name servers and the apt mirror"),
        ("boot", "cloud-init-error", "cloud-init failed in VM 9000: ('package_update_upgrade_install'"),
        ("sh", "fails", "can't seal VM 9000: Read-only file system"),
        ("sh", "times-out", "the program in the guest did not finish"),
        ("shutdown", "ignored", "VM quit/powerdown failed"),
        ("template", "task-fails", "`qm template 9000` did not finish"),
    ] {
        pve.fault(name, &[fault]);
        // Only a guest with no agent may use its patience up.
        let within = if fault == "no-agent" { "1s" } else { "10m" };
        let call = format!(
            "call pve.template(vmid: 9000, owner: \"k8s\", image: \"$ROOT/images/cloud.img\", address: \"127.0.1.180\", \
             network: \"127.0.1.0/24\", gateway: \"127.0.1.254\", work_dir: \"$ROOT/pve/host/tmp\", within: {within}) on h1"
        );
        pve.run(&call).exits(1).says(message);
        pve.state().assert_same(&before, message);
    }
}

#[test]
fn a_resize_that_fails_in_silence_is_noticed() {
    let pve = Proxmox::new();
    pve.fault("resize", &["pass", "pass", "task-fails"]);
    pve.make(&["workers=1"]).exits(1).says("the disk of VM 9002 did not become 40 GiB: resize failed");
    assert!(!pve.has_vm(9001) && !pve.has_vm(9002));
}

#[test]
fn a_clone_that_was_cut_off_is_reported_and_never_unlocked() {
    for cut in ["power-cut", "late-power-cut"] {
        let pve = Proxmox::new();
        pve.fault("copy", &[cut]);
        pve.make(&[]).exits(3).says("VM 9001 is half cloned and locked");
        pve.files.kflow(&["abandon"]).ok();
        pve.make(&[]).exits(1).says("VM 9001 is locked (clone)");
        assert_eq!(pve.config(9001)["lock"], "clone");
    }
}

#[test]
fn rollback_spares_a_vm_that_lost_its_mark_and_admits_a_disk_that_stayed() {
    let pve = Proxmox::new();
    pve.fault("boot", &["pass", "cloud-init-warning"]);
    let ran = pve.made(&[]).says("cloud-init on k8s-cp: Failed to resize the root filesystem");
    pve.qm("set 9001 --description adopted");
    pve.roll_back(&ran).exits(3).says("VM 9001 lacks kflow's mark");
    assert_eq!(pve.qm("status 9001"), "status: running\n");

    pve.qm("stop 9001");
    pve.qm("destroy 9001");
    pve.fault("destroy", &["disk-stays"]);
    pve.roll_back(&ran).exits(3).says("a disk of VM 9000 is left");
}

#[test]
fn a_busy_agent_may_miss_any_request() {
    let pve = Proxmox::new();
    // The template and the clone are asked three things each.
    pve.fault("agent", &["misses-ping", "pass", "misses-request", "pass"].repeat(3));
    pve.made(&[]);
    assert_eq!(pve.files.read("pve/faults/agent"), "");
    assert_eq!(pve.calls("qm destroy"), [""; 0]);
}

#[test]
fn what_a_run_left_when_it_was_cut_off_in_the_template_is_cleared_away() {
    let pve = Proxmox::new();
    pve.fault("agent", &["hang"]);
    let mut running = pve.files.spawn(&["run", RECIPE, "--vars", "vars.json", "--until", "vms"]);
    running.wait_until("the template boots", || pve.files.exists("pve/faults/hanging"));
    running.kill();
    std::fs::remove_file(pve.files.path("pve/faults/hanging")).unwrap();
    pve.files.kflow(&["abandon"]).ok();
    assert!(pve.files.read("pve/host/storage.json").contains("kflow-template-9000"));

    pve.built(&[]);
    assert_eq!(pve.config(9000)["template"], 1);
    assert!(
        !pve.files.read("pve/host/storage.json").contains("kflow")
            && !pve.files.exists("pve/host/tmp/kflow-template-9000")
    );

    let refused = pve.make(&["template_id=9001", "first_vmid=9005", "first_address=127.0.1.190"]).exits(1);
    refused.says("VM 9001 is one of the VMs of k8s, and no template");
    assert_eq!(pve.calls("qm destroy"), ["qm destroy 9000 --purge 1"]);
}
