//! Ansible inventories and vars files. The real `ansible-inventory` says what an inventory means.

use std::collections::BTreeSet;

use kflow::inputs::{Site, Vault, read_inventory, read_vars};
use kflow::lang::{Inventory, Value};
use serde_json::{Value as Json, json};

use crate::support::{Sandbox, output_of};

const INI: &str = r#"
; hosts before any section
bastion.example.com:2222
192.0.2.9 note="two words" # a comment

[kube_master]  # control planes
192.0.2.[1:3] k8s_nodename='master' weight=3 ratio=0.5 ready=True off=false zip=007
[2001:db8::1]:2200
2001:db8::2

[kube_node]
web[08:12:2].example.com tags="['a', 2, {'k': None}]"
db-[a:c][1:2] ansible_host=192.0.2.50 ansible_user=ops
192.0.2.1 weight=4

[empty]

[k8s:vars]
level = parent
from_parent=1
[k8s:children]
kube_node   # workers
kube_master

[kube_master:vars]
level=master
tie=master
[kube_node:vars]
tie=node

[all:vars]
level=all
SECURE_PORT="6443"
NODE_PORT_RANGE="30000-32767"
plain=some text # and more
commented="text" # gone
list=[1, 'two']
nothing=
"#;

const YAML: &str = "
all:
  vars: { level: all, enabled: yes, region: n, quoted: 'no' }
  hosts:
    alone:
  children:
    site:
      vars: { level: site }
      hosts: { gateway: }
      children:
        web:
          hosts:
            web[1:3]:2222: &sized { size: 2 }
            canary: { <<: *sized, level: host }
          vars: { level: web, tie: web }
        a_first:
          hosts: { web1: }
          vars: { tie: a_first, ansible_group_priority: 5 }
db:
  hosts:
    192.0.2.7:
empty:
";

fn data(vars: &indexmap::IndexMap<String, Value>) -> Json {
    Value::Map(vars.clone()).to_json().unwrap()
}

fn members(listed: &Json, group: &str) -> BTreeSet<String> {
    let names = |key: &str| serde_json::from_value::<Vec<String>>(listed[group][key].clone()).unwrap_or_default();
    names("hosts").into_iter().chain(names("children").iter().flat_map(|child| members(listed, child))).collect()
}

/// Reads `name` as Ansible does, and reads Ansible's listing of it to the same result.
fn read_like_ansible(sandbox: &Sandbox, name: &str) -> Inventory {
    let mut ansible = sandbox.program("ansible-inventory");
    ansible.env("LC_ALL", "C.UTF-8").env("ANSIBLE_INVENTORY_UNPARSED_FAILED", "1").arg("--list").arg("-i");
    let text = output_of(ansible.arg(sandbox.path(name)));
    let listed: Json = serde_json::from_str(&text).unwrap();
    let ours = read_inventory(&sandbox.path(name)).unwrap();
    let relisted = read_inventory(&sandbox.write("listed/list.json", &text)).unwrap();
    assert_eq!(relisted.hosts, ours.hosts);
    assert_eq!(relisted.groups, ours.groups);
    assert_eq!(ours.hosts.keys().cloned().collect::<BTreeSet<_>>(), members(&listed, "all"));
    for (group, hosts) in &ours.groups {
        assert_eq!(hosts.iter().cloned().collect::<BTreeSet<_>>(), members(&listed, group), "{group}");
    }
    for (name, host) in &ours.hosts {
        assert_eq!(data(&host.vars), *listed["_meta"]["hostvars"].get(name).unwrap_or(&json!({})), "{name}");
    }
    ours
}

fn read(name: &str, text: &str) -> Result<Inventory, String> {
    read_inventory(&Sandbox::new().write(name, text)).map_err(|error| error.message)
}

#[test]
fn ini_means_what_it_does_to_ansible() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts", INI);
    sandbox.write("group_vars/all.yml", "tie: file\nonly_in_file: on\n");
    sandbox.write("group_vars/kube_node/a.yml", "level: folder\n");
    sandbox.write("host_vars/192.0.2.2", "weight: 9\n");
    let inventory = read_like_ansible(&sandbox, "hosts");
    assert_eq!(inventory.groups["kube_master"][..3], ["192.0.2.1", "192.0.2.2", "192.0.2.3"]);
    assert_eq!(inventory.groups["k8s"][0], "web08.example.com");
    assert!(inventory.groups["empty"].is_empty());
}

#[test]
fn yaml_and_folders_mean_what_they_do_to_ansible() {
    let sandbox = Sandbox::new();
    sandbox.write("site/1-hosts", YAML);
    sandbox.write("site/2-more", "[db]\nextra\n[web:vars]\nlevel=later\n");
    let inventory = read_like_ansible(&sandbox, "site");
    assert_eq!(inventory.hosts["web1"].vars["tie"], "a_first".into());
    assert_eq!(inventory.groups["ungrouped"], ["alone"]);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    for (name, text) in [("hosts", INI), ("hosts.YML", YAML)] {
        assert_eq!(read(name, &format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap(), read(name, text).unwrap());
    }
}

#[test]
fn ansible_settings_become_connection_options() {
    let inventory = read(
        "hosts",
        "a ansible_host=192.0.2.1 ansible_port='22' ansible_user=ops ansible_ssh_pass=1234 ansible_become=yes v=1.30\n\
         b ansible_connection=local ansible_become_password='{{ pw }}' pw=hidden\n\
         c ansible_host='{{ inventory_hostname }}.example.com' ansible_ssh_private_key_file=~/key\n\
         [all:vars]\nansible_ssh_common_args='-o ControlMaster=auto -o ProxyCommand=\"ssh -W %h:%p -q ops@gate\"'\n",
    )
    .unwrap();
    let options = |host: &str| data(&inventory.hosts[host].options);
    assert_eq!(
        options("a"),
        json!({ "address": "192.0.2.1", "port": 22, "user": "ops", "password": "1234", "sudo": true, "jump": "ops@gate", "ssh_options": ["ControlMaster auto"] })
    );
    assert_eq!(options("b"), json!({ "local": true, "sudo_password": "hidden" }));
    assert_eq!(
        options("c"),
        json!({ "address": "c.example.com", "identity": "~/key", "jump": "ops@gate", "ssh_options": ["ControlMaster auto"] })
    );
    let vars = inventory.hosts.values().map(|host| data(&host.vars).to_string()).collect::<String>();
    assert!(!vars.contains("1234") && !vars.contains("hidden"), "{vars}");
    assert_eq!(inventory.hosts["a"].vars["v"], "1.30".into());
}

#[test]
fn mistakes_are_named() {
    for (name, text, message) in [
        ("hosts", "# none\n", "no hosts"),
        ("hosts", "[web]\na\n[wbe:vars]\nx=1\n", "line 3: there is no group `wbe`"),
        ("hosts", "a\n[all:children]\nweb\n", "line 3: there is no group `web`"),
        ("hosts", "h\n[a:children]\nb\n[b:children]\na\n", "among its own children"),
        ("hosts", "[web:var]\n", "[web:vars]"),
        ("hosts", "[web\na\n", "line 1: the `[`"),
        ("hosts", "a b\n", "word 2 is not name=value"),
        ("hosts", "a,b\n", "not a host name"),
        ("hosts", "a x='b\n", "never closed"),
        ("hosts", "web[9:1]\n", "not a range"),
        ("hosts", "web[0:99999999999]\n", "over the limit"),
        ("hosts", "a:ssh\n", "port"),
        ("hosts", "#!/usr/bin/env python3\n", "dynamic inventory"),
        ("hosts", "$ANSIBLE_VAULT;1.1;AES256\n", "Vault"),
        ("aws.yml", "plugin: aws_ec2\n", "dynamic inventory"),
        ("hosts.yml", "web:\n  host:\n    a:\n", "group web, `host`"),
    ] {
        let error = read(name, text).unwrap_err();
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn what_kflow_cannot_use_stops_only_a_run_that_needs_it() {
    let sandbox = Sandbox::new();
    let run = |hosts: &str, line: &str| sandbox.run(&format!("step s on {hosts} {{ {line} }}"), &["-i", "hosts"]);
    for (settings, message) in [
        ("ansible_ssh_extra_args='-F other'", "`-F`"),
        ("ansible_port=70000", "not a port"),
        ("ansible_connection=winrm", "ansible_connection is `winrm`"),
        ("ansible_become=true ansible_become_user=app", "only root"),
        ("ansible_host=\"{{ lookup('pipe', 'a') }}\"", "not `pipe`"),
        ("ansible_host={{ansible_host}}", "defined by itself"),
    ] {
        sandbox.write("hosts", format!("a ansible_connection=local\nb {settings}\n"));
        run("all[0]", "report \"fine\"").ok();
        run("all", "report \"fine\"").exits(2).says("can't run on b").says(message);
    }
    sandbox.write("host_vars/a.yml", "odd: !mine 1\nlost: '{{ nowhere }}/data'\n");
    run("all[0]", "report \"fine\"").ok();
    for (value, message) in [("host.odd ?? 1", "YAML tag"), ("get(host.vars, 'lost', 1)", "nowhere")] {
        assert_ne!(run("all[0]", &format!("report \"{{{{ {value} }}}}\"")).says(message).code, 0);
    }
}

#[test]
fn variables_beside_the_recipe_have_the_precedence_that_ansible_gives_them() {
    let sandbox = Sandbox::new();
    sandbox.write("inventory/hosts", "[web]\na d=own e=own\n[web:vars]\na=inline\n");
    let files = ["inventory/group_vars/all", "group_vars/all", "inventory/group_vars/web", "group_vars/web"];
    for (file, names) in
        files.into_iter().zip(["ab", "ab", "bc", "cd"]).chain([("inventory/host_vars/a", "ef"), ("host_vars/a", "f")])
    {
        sandbox.write(file, names.chars().map(|name| format!("{name}: {file}\n")).collect::<String>());
    }
    let mut ansible = sandbox.program("ansible-inventory");
    let listed = output_of(ansible.env("LC_ALL", "C.UTF-8").args([
        "-i",
        "inventory/hosts",
        "--playbook-dir",
        ".",
        "--host",
        "a",
    ]));
    let site = Site::read(&sandbox.path("inventory/hosts"), Some(sandbox.root()), &Vault::default()).unwrap();
    assert_eq!(data(&site.inventory.hosts["a"].vars), serde_json::from_str::<Json>(&listed).unwrap());
}

#[test]
fn group_vars_give_parameters_their_values() {
    let sandbox = Sandbox::new();
    sandbox.write("site/hosts", "[web]\na\nb\n[db]\nc\n[all:vars]\nansible_connection=local\n");
    sandbox.write("group_vars/web.yml", format!("version: 1.30\nport: 81\nnames:\n{}  - x\n", "# note\n".repeat(2000)));
    sandbox.write("group_vars/db.yml", "port: 5432\n");
    let recipe = "group web\nparam version: string\nparam port: int = 80\nparam names: list\n\
                  step s on web[0] { report \"<{{ version }} {{ host.version }} {{ port }} {{ names[0] }}>\" }";
    sandbox.run(recipe, &["-i", "site/hosts"]).ok().says("<1.30 1.30 81 x>");
    sandbox.run(recipe, &["-i", "site/hosts", "--set", "port=82"]).ok().says(" 82 x>");
    sandbox.write("host_vars/b.yml", "port: 83\n");
    sandbox.run(recipe, &["-i", "site/hosts"]).ok().says("a and b have different").says(" 80 x>");
}

#[test]
fn each_file_that_is_passed_over_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("site/hosts", "[web]\na\n");
    sandbox.write("site/group_vars/web.yml", "");
    let files = [
        ("aws_ec2.yml", "plugin: aws_ec2"),
        ("cloud.py", "#!/usr/bin/python3"),
        ("more.toml", ""),
        ("group_vars/all.ini", ""),
        ("group_vars/web.yaml", ""),
    ];
    files.iter().for_each(|(name, text)| drop(sandbox.write(&format!("site/{name}"), text)));
    let warnings = Site::read(&sandbox.path("site"), None, &Vault::default()).unwrap().warnings;
    assert_eq!(warnings.len(), files.len(), "{warnings:?}");
    assert!(
        files
            .iter()
            .all(|(name, _)| warnings.iter().any(|warning| warning.contains(&format!("{name} is passed over")))),
        "{warnings:?}"
    );
}

#[test]
fn vars_files_agree_across_formats() {
    let sandbox = Sandbox::new();
    for (name, text) in [
        ("vars.toml", "country = 'no'\nports = [80]\n[tls]\non = true\n"),
        ("vars.YAML", "\u{feff}country: no\r\nports:\r\n- 80\r\ntls: { on: true }\r\n"),
        ("vars.json", r#"{ "country": "no", "ports": [80], "tls": { "on": true } }"#),
    ] {
        let vars = read_vars(&sandbox.write(name, text)).unwrap();
        assert_eq!(data(&vars), json!({ "country": "no", "ports": [80], "tls": { "on": true } }));
    }
    for (name, bytes, message) in [
        ("vars.txt", &b"a=1"[..], "ends in .toml"),
        ("empty.yaml", b"\n", "is empty"),
        ("list.json", b"[1]", "found a list"),
        ("wide.json", b"\xff\xfe{\0}\0", "not UTF-8"),
        ("secret.toml", b"a = 1\npassword = hunter2\n", "line 2"),
        ("secret.yaml", b"a: 1\npassword: hunter2: x\n", "line 2"),
    ] {
        let error = read_vars(&sandbox.write(name, bytes)).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(message) && !error.contains("hunter2"), "{error}");
    }
}
