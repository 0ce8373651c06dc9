//! Folders, the search path, moved and internal names, hosts from tasks, `defaults` and a call's `when`.

use std::sync::Arc;

use kflow_lang::{Inputs, Kind, Language, SEARCH_PATH, Snapshot, Value, WORKING_FOLDER};

use crate::support::*;

/// The first output of `s`, and the warnings. `std/old` has become `std/k8s/client` and `std/k8s/names`.
fn run(files: &[(&str, &str)]) -> (String, String) {
    let mut language = Language::new();
    language.module("k8s/client", "fn ask() { 1 }\ninternal fn words() { 2 }").module("k8s/names", "let admin = 3");
    language.moved("std/old", "std/k8s/client").moved("std/old.root", "std/k8s/names.admin");
    let files = files.iter().map(|&(path, text)| (path.into(), text.into())).collect();
    let env = [(SEARCH_PATH, "none:shared"), (WORKING_FOLDER, "/srv"), ("HOME", "/home/ops")];
    let env = env.map(|(name, value)| (name.into(), Some(value.into()))).into();
    let recipe = kflow_lang::compile(&Arc::new(language), "a/site.kf", Arc::new(Snapshot { files, env }));
    match recipe.and_then(|recipe| recipe.plan(Inputs::new())) {
        Ok(plan) => (first_output(&plan, "s@local", &Arc::default()).unwrap().to_string(), plan.warnings().to_string()),
        Err(errors) => (String::new(), errors.to_string()),
    }
}

#[test]
fn a_moved_name_works_and_gives_its_new_one() {
    let recipe = ("a/site.kf", "use std/old\nstep s { output it = [old.ask(), old.root] }");
    let (value, said) = run(&[recipe]);
    assert_eq!(value, "[1, 3]");
    assert!(
        said.contains("std/old is now std/k8s/client") && said.contains("`old.root` is now `admin` in std/k8s/names"),
        "{said}"
    );
    // A saved run has the module as it was.
    assert_eq!(run(&[recipe, ("std/old", "let root = 8\nfn ask() { 7 }")]), ("[7, 8]".into(), String::new()));
}

#[test]
fn an_internal_name_warns_only_from_another_folder() {
    let recipe = "use std/k8s/client\nuse \"./near.kf\"\nstep s { output it = client.words() + near.x }";
    let (value, said) = run(&[("a/site.kf", recipe), ("a/near.kf", "internal let x = 5")]);
    assert_eq!(value, "7");
    assert!(said.contains("`words` is internal to std/k8s/client") && !said.contains("`x`"), "{said}");
}

#[test]
fn a_module_is_found_on_the_search_path() {
    let recipe = "use team/files\nstep s { output it = [files.key, local_path(\"~/k\"), local_path(\"../k\")] }";
    let (value, _) = run(&[("a/site.kf", recipe), ("shared/team/files.kf", "let key = local_path(\"k\")")]);
    assert_eq!(value, r#"["/srv/shared/team/k", "/home/ops/k", "/srv/k"]"#);
    assert!(run(&[("a/site.kf", recipe)]).1.contains("there is no team/files.kf in none, shared"));
}

#[test]
fn a_task_declares_hosts_that_wait_for_its_outputs() {
    let module = r#"
host jumper, address: "192.0.2.9"
record Vm { name: string, user: string? }
task make(vms: list<Vm>) {
  for vm in vms { host "{{ vm.name }}", user: vm.user, host_key: boot.key, groups: ["nodes"] }
  step boot on jumper { output key = "k" }
  step hello on nodes { report "hello" }
}
task unused() { host spare }"#;
    let recipe = "use \"./vm.kf\"\nstage up { call vm.make(vms: [#{ name: \"x\" }, #{ name: \"y\", user: \"u\" }]) }\nstep last on nodes[1] { report \"end\" }";
    let plan = compile_with(recipe, &[("vm.kf", module)]).and_then(|recipe| recipe.plan(Inputs::new())).unwrap();
    assert_eq!(ids(&plan), ["up.make.boot@jumper", "up.make.hello@x", "up.make.hello@y", "last@y"]);
    let options = |host| plan.connection(host, Arc::new(Recorder::default())).unwrap();
    assert_eq!(options("x").text("host_key"), Some("up.make.boot@jumper/key"));
    assert_eq!([options("x").text("user"), options("y").text("user")], [None, Some("u")]);
}

#[test]
fn defaults_serve_the_steps_below_that_set_none() {
    let plan = plan(
        "task t(limit: duration) {\n step above { report \"\" }\n defaults { timeout limit; retry 2 }\n step plain { report \"\" }\n \
         step own { timeout 1s }\n}\ncall t(limit: 9s)\nstep outside { report \"\" }",
    );
    let timeout = |id| {
        let step = step(&plan, id);
        step.body
            .timeout
            .as_ref()
            .map(|limit| plan.eval(limit, &frame(step), Arc::new(Recorder::default())).unwrap().to_string())
    };
    let found = ["t.above@local", "t.plain@local", "t.own@local", "outside@local"].map(timeout);
    assert_eq!(found, [None, Some("9s".into()), Some("1s".into()), None]);
    assert!(step(&plan, "t.own@local").body.retry.is_some());
    assert_says(&[("defaults { temporary }", "can't be in `defaults`")]);
}

#[test]
fn a_calls_when_guards_each_of_its_steps() {
    let plan = plan(&format!("{FLEET}task t() {{ step s {{ report \"\" }} }}\ncall t() on web when host.weight > 1"));
    let verdict = |id| {
        let step = step(&plan, id);
        let Kind::When(condition) = &step.body.statements[0].kind else { panic!("no guard") };
        plan.eval(condition, &frame(step), Arc::new(Recorder::default())).unwrap()
    };
    assert_eq!([verdict("t.s@a"), verdict("t.s@b")], [Value::Bool(true), Value::Bool(false)]);
    assert_says(&[
        ("task t() { step s { report \"\" } }\ncall t() when exists(\"/a\")", "a call's `when` can't probe"),
        ("task t() { stage s { watch w { check true } } }\ncall t() when true", "can't hold a watch"),
    ]);
}
