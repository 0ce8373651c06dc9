//! `std` as a whole: what was released still works, public names are described, and a misspelt member is caught.

use std::collections::BTreeMap;
use std::fs;

use crate::support::Sandbox;

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/released");

fn module(name: &str) -> &'static str {
    kflow_stdlib::modules().iter().find(|(known, _)| *known == name).unwrap_or_else(|| panic!("no std/{name}")).1
}

#[test]
fn every_released_name_resolves_with_its_parameters() {
    let mut uses: BTreeMap<&str, (String, String)> = BTreeMap::new();
    for (number, row) in include_str!("fixtures/released/names.txt").lines().enumerate().skip(1) {
        let [module, kind, name, parameters @ ..] = &row.split(' ').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let (values, calls) = uses.entry(module).or_default();
        match *kind {
            "let" => *values += &format!("  {module}.{name},\n"),
            "fn" => *values += &format!("  {module}.{name}({}),\n", vec!["it"; parameters.len()].join(", ")),
            _ => {
                for (suffix, with_optional) in [("all", true), ("least", false)] {
                    let given = parameters.iter().filter(|parameter| with_optional || !parameter.ends_with('?'));
                    let given: Vec<_> =
                        given.map(|parameter| format!("{}: it", parameter.trim_end_matches('?'))).collect();
                    *calls += &format!("  call {module}.{name}({}) as {suffix}{number}\n", given.join(", "));
                }
            }
        }
    }
    assert_eq!(uses.len(), 28);
    for (module, (values, calls)) in uses {
        let sandbox = Sandbox::new();
        let recipe = format!("use std/{module}\nfn values(it) {{ [\n{values}] }}\ntask calls(it: any) {{\n{calls}}}\n");
        sandbox.kflow(&["check", sandbox.recipe(&recipe).to_str().unwrap()]).ok().says(&format!("std/{module} is now"));
    }
}

#[test]
fn every_released_recipe_and_example_checks_and_plans() {
    let files = fs::read_dir(RELEASED).unwrap().map(|entry| entry.unwrap().path().to_str().unwrap().to_owned());
    let recipes: Vec<_> = files.filter(|path| path.ends_with(".kf")).collect();
    assert_eq!(recipes.len(), 15);
    for recipe in recipes {
        Sandbox::new().kflow(&["run", "--dry-run", "--offline", &recipe]).ok();
    }
}

#[test]
fn every_public_name_has_a_description() {
    for (name, text) in kflow_stdlib::modules() {
        let lines: Vec<_> = text.lines().collect();
        assert!(lines[0].starts_with("# "), "std/{name} does not say what it is for");
        for pair in lines.windows(2) {
            let is_public = ["fn ", "let ", "task ", "record ", "action "].iter().any(|word| pair[1].starts_with(word));
            assert!(!is_public || pair[0].starts_with('#'), "std/{name}: {}", pair[1]);
        }
    }
    let page = Sandbox::new().kflow(&["doc", "std/k8s/kubeadm"]).ok();
    page.says("The first control plane").never_says("has_foreign_etcd");
}

#[test]
fn a_misspelt_member_fails_the_check() {
    for (name, right, wrong) in [
        ("takeover/control", "rollback { check works(site, component), within: site.patience", "patiense"),
        ("takeover/kube_proxy", "within: site.patience * site.nodes", "node"),
        ("takeover/coredns", "check kubeasz.resolves(dns.address", "adress"),
        ("takeover/blockers", "if cluster.stacked", "staked"),
        ("takeover/discover", "room[h].found.findings", "fndings"),
        ("k8s/membership", "when old.member", "membre"),
        ("k8s/membership", "apt_mirror: sources.apt", "apts"),
        ("k8s/documents", "imageRepository: cluster.image_repository", "image_repo"),
        ("k8s/kubeadm", "|member| member.peer_urls", "peer_url"),
        ("k8s/etcd", "own.member_id == own.leader_id", "leader"),
        ("pve/machines", "for warning in findings.warnings", "warning"),
        ("doctor/diagnosis", "if may_fail && pod.serious", "serius"),
    ] {
        let text = module(name);
        assert!(text.contains(right), "std/{name} no longer has {right}");
        let planted = text.replacen(right, &format!("{}.{wrong}", right.rsplit_once('.').unwrap().0), 1);
        let sandbox = Sandbox::new();
        let path = sandbox.write(&format!("{name}.kf"), planted);
        sandbox.kflow(&["check", path.to_str().unwrap()]).exits(2).says(&format!("has no field `{wrong}`"));
    }
}
