//! The tasks of std/pve and std/mirrors, used one by one.

use std::fs;

use serde_json::json;

use super::host::Proxmox;
use crate::support::{Sandbox, output_of};

#[test]
fn stop_and_destroy_take_only_vms_with_the_owners_mark() {
    let pve = Proxmox::new();
    pve.built(&[]);
    // A copy by hand inherits the notes.
    pve.qm("clone 9001 500");
    let before = pve.state();
    pve.run("call pve.destroy(vmid: 500, owner: \"k8s\") on h1").exits(1).says("VMID 500 belongs to");
    pve.run("call pve.start(vmid: 500, owner: \"k8s\") on h1").exits(1).says("is not one that kflow made");
    pve.run("call pve.stop(vmid: 9001, owner: \"other\") on h1").exits(1).says("is not one that kflow made");
    pve.state().assert_same(&before, "after the refusals");

    let stopped = pve.run("call pve.stop(vmid: 9001, owner: \"k8s\") on h1").ok();
    assert_eq!(pve.qm("status 9001"), "status: stopped\n");
    pve.roll_back(&stopped).ok();
    assert_eq!(pve.qm("status 9001"), "status: running\n");

    let destroy = "call pve.destroy(vmid: 9001, owner: \"k8s\") on h1";
    pve.qm("set 9001 --protection 1");
    pve.run(destroy).exits(1).says("VM 9001 is protected");
    pve.qm("set 9001 --protection 0");
    pve.run(destroy).ok();
    assert!(!pve.has_vm(9001) && pve.has_vm(500));
    assert_eq!(pve.run(destroy).ok().status("destroy.destroy@h1"), "skipped");
}

#[test]
fn a_vm_is_trusted_only_with_the_host_key_that_the_hypervisor_gives() {
    let pve = Proxmox::new();
    pve.files.write("pve/host/node.json", json!({ "guest_host_key": pve.sshd.host_key() }).to_string());
    pve.built(&[]);
    pve.qm("clone 9000 9002");
    pve.files.write("pve/host/node.json", "{}");
    pve.qm("start 9002");
    let log_in = |vmid| {
        pve.run(&format!(
            "host vm, address: \"127.0.1.2\", host_key: booted.boot.host_keys.vm, vars: #{{ vmid: {vmid} }}\n\
             call pve.booted(vms: vm) on h1\nstep hello on vm {{ check `true` }}"
        ))
    };
    log_in(9001).ok();
    log_in(9002).exits(1).says("host key");
}

#[test]
fn a_preset_is_chosen_and_single_sources_replace_its_own() {
    let recipe = r#"
        use std/mirrors
        let from = mirrors.sources("china", #{ apt: "http://192.0.2.5/ubuntu" })
        step show { report "{{ from.apt }} {{ from.image_repository }} {{ from.ntp[0] }} {{ from.helm }}" }
    "#;
    let expected = "http://192.0.2.5/ubuntu registry.aliyuncs.com/google_containers ntp.aliyun.com https://get.helm.sh";
    Sandbox::new().run(recipe, &[]).ok().says(expected);
}

#[test]
fn a_program_is_installed_only_from_an_archive_with_the_right_checksum() {
    let sandbox = Sandbox::new();
    sandbox.write_executable("linux/tool", "#!/bin/sh\necho tool 1.0\n");
    output_of(sandbox.program("tar").args(["-czf", "tool.tgz", "linux/tool"]));
    let published = output_of(sandbox.program("sha256sum").arg("tool.tgz"));
    let install = |archive: &str, checksum: &str| {
        let call = format!(
            "use std/mirrors\ncall mirrors.program(name: \"tool\", version: \"1.0\", member: \"linux/tool\", \
             prefix: \"$ROOT/prefix\", archive: \"{archive}\", checksum: \"{checksum}\")\n"
        );
        sandbox.run(&call, &["--json"])
    };
    let (url, wrong) = ("file://$ROOT/tool.tgz", "0".repeat(64));
    install(url, "").exits(1).says("set a mirror or a local file");
    sandbox.write("tool.tgz.sha256sum", format!("{wrong}  tool.tgz\n"));
    for (archive, checksum) in [(url, ""), (url, wrong.as_str()), ("$ROOT/tool.tgz", wrong.as_str())] {
        install(archive, checksum).exits(1).says(&wrong);
        assert!(!sandbox.exists("prefix"));
    }

    sandbox.write("tool.tgz.sha256sum", &published);
    for (archive, checksum) in [(url, ""), ("$ROOT/tool.tgz", &published[..64])] {
        install(archive, checksum).ok();
        assert_eq!(output_of(&mut sandbox.program(sandbox.path("prefix/bin/tool"))), "tool 1.0\n");
        assert!(install(archive, checksum).ok().statuses().iter().all(|(_, status)| status == "ok"));
        fs::remove_dir_all(sandbox.path("prefix")).unwrap();
    }
}
