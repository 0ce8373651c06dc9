//! The recipe on the networks that people have: VLANs, proxies, private resolvers, and sources that are out of reach.

use std::process::Command;

use serde_json::{Value, json};

use super::host::{Proxmox, RECIPE};
use crate::support::Sandbox;

#[test]
fn vlan_mtu_and_search_domain_reach_the_vms_and_the_hosts_domain_does_not() {
    let pve = Proxmox::with_node(json!({ "bridge_mtu": 1500 }));
    pve.make(&["mtu=9000"]).exits(1).says("the bridge vmbr0 has an MTU of 1500; lower mtu");
    pve.built(&["vlan=30", "mtu=1400"]);
    pve.built(&["vlan=30", "mtu=1400", "workers=1", "search_domain=lab.example"]);
    for vmid in [9000, 9001, 9002] {
        assert!(pve.config(vmid)["net0"].as_str().unwrap().ends_with(",bridge=vmbr0,tag=30,mtu=1400"));
    }
    assert_eq!([9000, 9001, 9002].map(|vmid| pve.config(vmid)["searchdomain"].clone()), [" ", " ", "lab.example"]);
}

#[test]
fn with_jump_the_vms_are_reached_through_the_hypervisor() {
    let pve = Proxmox::new();
    pve.built(&[]);
    // Nothing listens at the VM's address, so the try is all there is to see.
    let was_forwarded = |jump| {
        pve.files.kflow(&["run", RECIPE, "--vars", "vars.json", "--dry-run", "--set", jump, "--set", "patience=1s"]);
        pve.sshd.log().contains("connect_to 127.0.1.180")
    };
    assert!(!was_forwarded("jump=false") && was_forwarded("jump=true"));
}

#[test]
fn a_resolver_that_guests_cannot_use_is_refused_and_the_printed_option_mends_it() {
    for server in ["127.0.0.1", "100.100.100.100"] {
        let pve = Proxmox::with_node(json!({ "resolver": { "dns1": server } }));
        pve.make(&[]).exits(1).says(server).says("Run the recipe again with --set dns=ADDRESS");
        assert_eq!(pve.calls("qm create"), [""; 0]);
        pve.made(&["dns=192.0.2.53"]);
        assert_eq!(pve.config(9000)["nameserver"], "192.0.2.53");
    }
}

#[test]
fn every_download_goes_through_the_proxy_and_its_password_stays_secret() {
    let pve = Proxmox::new();
    let before = pve.state();
    let proxy = format!("proxy=http://ops:hunter%402@{}", pve.web.address);
    let ran = pve.built(&[&proxy, &format!("sources={}", Proxmox::sources("mirror.test"))]).never_says("hunter");

    let requests = pve.web.requests();
    assert!(requests.iter().any(|head| head.starts_with("GET http://mirror.test/images/cloud.img")), "{requests:?}");
    assert!(requests.iter().all(|head| head.contains("Proxy-Authorization: Basic b3BzOmh1bnRlckAy")), "{requests:?}");
    let vendor_data = pve.disk("base-9000-disk-0")["set_up_with"]["vendor_data"].to_string();
    assert!(vendor_data.contains("https_proxy") && vendor_data.contains("ops:hunter%402@"), "{vendor_data}");
    assert!(!pve.calls("").concat().contains("hunter"));

    // The run is over, so the secret has to be given again.
    let id = ran.events()[0]["run"].as_str().unwrap().to_owned();
    pve.files.kflow(&["rollback", &id, "--set", &proxy]).ok().never_says("hunter");
    pve.state().assert_same(&before, "after rollback");
    for files in [&pve.files, pve.sshd.files()] {
        let found = Command::new("grep").args(["-rl", "hunter"]).arg(files.root()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&found.stdout), "");
    }
}

#[test]
fn the_nodes_and_the_clusters_ranges_bypass_the_proxy() {
    let recipe = r#"
        use std/k8s/cluster
        host a, address: "192.0.2.11"
        let proxy = cluster.through_proxy("http://192.0.2.5:3128", [a], ["10.244.0.0/16", "10.96.0.0/12"])
        step show on local { report "{{ proxy.HTTPS_PROXY }} {{ proxy.NO_PROXY }}" }
    "#;
    let ran = Sandbox::new().run(recipe, &[]).ok();
    ran.says("http://192.0.2.5:3128 localhost,127.0.0.1,::1,.svc,.cluster.local,192.0.2.11,10.244.0.0/16,10.96.0.0/12");
}

#[test]
fn preflight_lists_every_problem_at_once_and_its_printed_option_works() {
    let pve = Proxmox::with_node(json!({ "hvm": false }));
    let before = pve.state();
    let proxy = format!("proxy=http://{}", pve.web.address);
    let mut sources = Proxmox::sources("mirror.test");
    sources["cilium_cli"] = json!("https://blocked.test/cilium");
    sources["apt"] = json!("http://blocked.test/ubuntu");
    sources["registries"]["blocked.test"] = json!(["http://blocked.test"]);
    let settings = [proxy.as_str(), "test_image=blocked.test/nginx", "helm_version=3.18.4"];
    let make = |sources: &str, more: &[&str]| pve.make(&[&settings[..], &[sources], more].concat());

    let refused = make(&format!("sources={sources}"), &["bridge=vmbr1", "cores=9"]).exits(1);
    let refused = refused.says("this host can't run VMs").says("there is no bridge vmbr1").says("the host has 8 CPUs");
    let refused = refused.says("apt: http://blocked.test/ubuntu: HTTP status 502").says("registries, for blocked.test");
    let refused = refused.says("cilium_cli: https://blocked.test/cilium/v0").says("helm: http://mirror.test/helm");
    pve.state().assert_same(&before, "after the refusal");
    assert!(pve.web.requests().iter().all(|head| !head.starts_with("GET") || head.contains("Release.key")));

    let failure = refused.step("preflight.sources.answer@hypervisor").to_string().replace("\\\"", "\"");
    let printed = failure.split_once("--set 'sources=").unwrap().1.split_once('\'').unwrap().0;
    let mut mended: Value = serde_json::from_str(&printed.replace("URL", "http://mirror.test")).unwrap();
    mended["cilium_cli"] = json!("http://mirror.test/cilium");
    mended["helm"] = json!(pve.files.write("helm.tar.gz", ""));
    pve.files.write("pve/host/node.json", "{}");
    make(&format!("sources={mended}"), &[]).exits(4);
}

#[test]
fn an_expired_signing_key_is_named_with_its_date_and_can_be_replaced() {
    let pve = Proxmox::new();
    pve.files.write("kubernetes/v1.36/deb/Release.key", include_str!("../fixtures/expired-key.asc"));
    pve.make(&[]).exits(1).says("Release.key expired on 2021-03-04").says("kubernetes_key");
    assert_eq!(pve.calls("qm create"), [""; 0]);

    let mut sources = Proxmox::sources(&pve.web.address);
    sources["kubernetes_key"] = json!(pve.files.write("not.key", "<html>"));
    pve.make(&[&format!("sources={sources}")]).exits(1).says("not.key is not an ASCII-armoured OpenPGP public key");
    let saved_on_windows = include_str!("../../stdlib/modules/testing/recorded/signing-key.asc").replace('\n', "\r\n");
    sources["kubernetes_key"] = json!(pve.files.write("new.key", saved_on_windows));
    pve.made(&[&format!("sources={sources}")]);
}

#[test]
fn images_are_pulled_before_cilium_is_installed_and_a_checkpoint_comes_before_the_wait() {
    let graph = Sandbox::new().kflow(&["graph", RECIPE, "--format", "json"]).ok();
    let order = [
        "cilium.chart.install.pull.images@k8s-node2",
        "cilium.chart.install.release@k8s-cp",
        "cilium.ready.ready@k8s-cp",
    ];
    crate::upkeep::assert_order(&graph, &order);
}
