//! A cluster's file before anything connects, and the parts of the language that let recipes take one.

use crate::support::{Ran, Sandbox};

/// What `kflow new cluster` writes, with every line in use.
fn whole_file() -> String {
    let sandbox = Sandbox::new();
    sandbox.kflow(&["new", "cluster"]).ok().says("kflow run cluster --vars cluster.toml");
    assert!(!sandbox.exists("cluster.kf"));
    sandbox.read("cluster.toml").replace("\n# ", "\n")
}

fn check(recipe: &str, file: &str, settings: &[&str]) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write("cluster.toml", file);
    let settings = settings.iter().flat_map(|setting| ["--set", setting]);
    sandbox.kflow(&["check", recipe, "--vars", "cluster.toml"].into_iter().chain(settings).collect::<Vec<_>>())
}

#[test]
fn every_recipe_for_a_cluster_takes_the_file() {
    let file = whole_file();
    for recipe in ["doctor", "etcd-backup", "upgrade", "renew-certs", "patch", "restore", "destroy"] {
        check(recipe, &file, &[]).ok();
    }
    check("add-node", &file, &["name=lab-work-2"]).ok();
    check("remove-node", &file, &["name=lab-work-3", "vmid=9013"]).ok();
    check("replace-control-plane", &file, &["old=lab-cp-2", "new=lab-cp-2", "dead=true", "vmid=9002"]).ok();
    check("cluster", &format!("\u{feff}{}", file.replace('\n', "\r\n")), &[]).ok();
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    let file = whole_file();
    for (right, wrong, message) in [
        ("cores = 4", "coers = 4", "did you mean `cores`"),
        ("first_address = \"192.0.2.190\"", "first_address = \"192.0.2.182\"", "which lab-cp-3 has"),
        ("first_vmid = 9011", "first_vmid = 9003", "the VMID 9003"),
        ("endpoint = \"192.0.2.179\"", "endpoint = \"192.0.2.180\"", "can't serve several control planes"),
        ("taints = [\"gpu=true:NoSchedule\"]", "cores = 16", "is for VMs"),
    ] {
        let faulty = file.replace(right, wrong);
        let line = faulty.lines().collect::<Vec<_>>().iter().rposition(|line| *line == wrong).unwrap() + 1;
        check("cluster", &faulty, &[]).exits(2).says(&format!("cluster.toml:{line}: ")).says(message);
    }
}

#[test]
fn a_file_wins_over_a_shipped_recipe_and_a_folder_does_not() {
    let sandbox = Sandbox::new();
    sandbox.write("doctor", "step mine { report \"my own\" }");
    sandbox.kflow(&["run", "doctor"]).ok().says("my own");
    sandbox.write("patch/notes", "");
    sandbox.kflow(&["check", "patch"]).ok();
    sandbox.kflow(&["run", "clustre"]).exits(2).says("did you mean `cluster`");
}

#[test]
fn a_parameter_is_required_unless_another_is_given() {
    let recipe = "param all_in_one: map?\nparam id: string?, unless: \"all_in_one\"\nstep s { report id ?? \"none\" }";
    Sandbox::new().run(recipe, &[]).exits(2).says("`id` has no value");
    Sandbox::new().run(recipe, &["--set", "all_in_one={}"]).ok().says("none");
    Sandbox::new().run(&recipe.replace("string?", "string"), &[]).exits(2).says("needs an optional type");
    Sandbox::new().run(&recipe.replace("\"all_in_one\"", "\"x\""), &[]).exits(2).says("no parameter `x`");
}

#[test]
fn an_unfinished_run_does_not_hold_up_a_recipe_that_is_not_exclusive() {
    let steps = "stage one { step a { run `echo x >>log`; rollback none } }\nstep b { check true }";
    for (exclusive, code, log) in [(true, 2, "x\n"), (false, 0, "x\nx\n")] {
        let (sandbox, recipe) = (Sandbox::new(), format!("recipe \"backup\", exclusive: {exclusive}\n{steps}"));
        sandbox.run(&recipe, &["--until", "one"]).exits(4);
        sandbox.run(&recipe, &[]).exits(code);
        assert_eq!(sandbox.read("log"), log);
    }
}
