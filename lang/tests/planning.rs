//! Which nodes a recipe has, and which wait for which.

use std::sync::Arc;

use kflow_lang::{Inputs, Inventory, InventoryHost, Plan, Value};

use crate::support::{FLEET, assert_says, first_output, ids, plan, plan_with, said_with, waits};

fn on_fleet(text: &str) -> Plan {
    plan(&format!("{FLEET}{text}"))
}

/// Each case is `later > earlier` if the first must wait for the second, or `one | other` if neither may.
#[track_caller]
fn assert_order(plan: &Plan, cases: &[&str]) {
    for case in cases {
        let [later, relation, earlier] = case.split(' ').collect::<Vec<_>>()[..] else { panic!("{case}") };
        assert_eq!((waits(plan, later, earlier), waits(plan, earlier, later)), (relation == ">", false), "{case}");
    }
}

fn limited(limit: &str) -> Inputs {
    Inputs { limit: Some(limit.into()), ..Inputs::new() }
}

#[test]
fn written_order() {
    let plan = on_fleet(
        "step one on web {}\nstep two on b + a {}\nstep none on [] {}\nstep three on all {}\nstep four on a {}",
    );
    assert_eq!(ids(&plan), ["one@a", "one@b", "two@b", "two@a", "three@a", "three@b", "three@c", "four@a"]);
    assert_order(&plan, &["two@a > one@a", "two@a | one@b", "three@a > two@b", "three@c > two@a", "four@a > three@c"]);
}

#[test]
fn stages_are_barriers_even_when_empty() {
    let plan = on_fleet(
        "step one on web {}\nstage empty {}\nstage s on web { step two {}\nstage inner { step three {} } }\nstep four on web {}",
    );
    assert_order(&plan, &["s.two@a > one@b", "s.inner.three@a > s.two@b", "four@a > s.inner.three@b"]);
    let sections: Vec<_> =
        plan.sections().iter().map(|section| (section.id.as_str(), section.parent, section.hosts.len())).collect();
    assert_eq!(sections, [("empty", None, 0), ("s", None, 2), ("s.inner", Some(1), 2)]);
}

#[test]
fn parallel_after_and_outputs() {
    let plan = on_fleet(
        r#"step first on web {}
        parallel {
          step x on web { output v = 1 }
          step own on web { report x[host].v }
          step any on a { report web.map(|h| x[h].v)[0] }
          step late on c { after y, "turn-1" }
          step y on c { output v = 1 }
          step reads on a { report y.v }
          for n in [1, 2] { step "turn-{{ n }}" on c {}
            step "then-{{ n }}" on c {} }
        }
        step last on web {}"#,
    );
    assert_order(
        &plan,
        &["x@a > first@a", "x@a | first@b", "y@c | x@a", "own@a > x@a", "own@a | x@b", "any@a > x@b", "reads@a > y@c"],
    );
    assert_order(
        &plan,
        &[
            "late@c > y@c",
            "late@c > turn-1@c",
            "turn-1@c | turn-2@c",
            "then-1@c > turn-1@c",
            "last@a > then-2@c",
            "last@a | own@b",
        ],
    );
}

#[test]
fn tasks_take_arguments_that_wait_for_outputs() {
    let plan = on_fleet(
        r#"task inner(text: string, again: string = text) { step use { output it = again } }
        task join(token: string) {
          let greeting = "{{ host.name }}:{{ token }}"
          step quiet {}
          call inner(greeting)
        }
        parallel {
          step init on c { output token = "t" }
          call join(token: init.token) on web as workers
          step end on c { after workers }
        }"#,
    );
    assert_order(&plan, &["workers.quiet@a | init@c", "workers.inner.use@b > init@c", "end@c > workers.inner.use@a"]);
    assert_eq!(first_output(&plan, "workers.inner.use@b", &Arc::default()).unwrap(), "b:init@c/token".into());
}

#[test]
fn rolling_batches() {
    let text = "stage s on all { rolling 2, by: host.name\nwatch w on c { check true }\nparallel { step x {}\nstep y on web { after x } }\nstage in_it { step z {} } }";
    let plan = on_fleet(text);
    assert_eq!(ids(&plan), ["s.x@a", "s.x@b", "s.y@a", "s.y@b", "s.in_it.z@a", "s.in_it.z@b", "s.x@c", "s.in_it.z@c"]);
    assert_order(&plan, &["s.y@a > s.x@b", "s.x@c > s.y@a", "s.x@c > s.in_it.z@b"]);
    let sections: Vec<_> =
        plan.sections().iter().map(|section| (section.id.as_str(), section.batch, section.hosts.concat())).collect();
    let wanted = [
        ("s", None, "abc"),
        ("s#1", Some(1), "ab"),
        ("s#1.in_it", None, "ab"),
        ("s#2", Some(2), "c"),
        ("s#2.in_it", None, "c"),
    ];
    assert_eq!(sections, wanted.map(|(id, batch, hosts)| (id, batch, hosts.into())));
    let stage = &plan.sections()[0];
    assert_eq!(
        (stage.by.is_some(), stage.watches[0].id.as_str(), stage.watches[0].hosts.concat().as_str()),
        (true, "s.w", "c")
    );

    let host_order = [("s".to_owned(), vec!["c".to_owned()])].into();
    assert_eq!(
        plan_with(&format!("{FLEET}{text}"), Inputs { host_order, ..Inputs::new() }).sections()[1].hosts,
        ["c", "a"]
    );
}

#[test]
fn atomic_removes_inner_checkpoints() {
    let plan = on_fleet(
        "stage s on web { atomic\nrolling 1\nstage t { step x {} } }\nstage u on web { rolling 2\nstep x {} }",
    );
    let checkpoints = plan.sections().iter().filter(|section| section.checkpoint).map(|section| section.id.as_str());
    assert_eq!(checkpoints.collect::<Vec<_>>(), ["s", "u", "u#1"]);
}

#[test]
fn a_host_waits_for_the_outputs_that_describe_it() {
    let plan = plan(
        r#"host behind, jump: vm
        host vm, address: create.ip, host_key: [create.key, "second"], password: create.key
        host pve, address: "192.0.2.1"
        parallel {
          step create on pve { output ip = "x"
            output key = "k" }
          step direct on vm {}
          step hop on behind {}
          step through on pve { via vm }
          step probing on pve { check vm.sh(`true`).ok }
          step reading on pve { output it = vm.address }
          step apart on pve { via local }
        }"#,
    );
    assert_order(
        &plan,
        &["direct@vm > create@pve", "hop@behind > create@pve", "through@pve > create@pve", "apart@pve | create@pve"],
    );
    assert_order(&plan, &["probing@pve > create@pve", "reading@pve > create@pve"]);
    let world = Arc::<crate::support::Recorder>::default();
    let options = plan.connection("vm", world.clone()).unwrap();
    assert_eq!(
        (options.get("address"), options.text("host_key")),
        (Some(&vec!["create@pve/ip".into()].into()), Some("create@pve/key\nsecond"))
    );
    assert_eq!(*world.secrets.lock().unwrap(), ["create@pve/key"]);
    assert_eq!(plan.connection("behind", world.clone()).unwrap().text("jump"), Some("vm"));
    assert_eq!(first_output(&plan, "reading@pve", &world).unwrap(), "create@pve/ip".into());
}

#[test]
fn limit_removes_nodes_and_leaves_groups() {
    let text = format!("{FLEET}stage s on web {{ rolling 1\nstep x {{ output it = web }} }}\nstep y on db {{}}");
    let plan = plan_with(&text, limited("b, db"));
    assert_eq!((ids(&plan), plan.sections().len()), (vec!["s.x@b", "y@c"], 2));
    assert_eq!(first_output(&plan, "s.x@b", &Arc::default()).unwrap().to_string(), "[a, b]");
    assert!(said_with(&text, limited("wbe")).contains("did you mean `web`?"));
    assert!(
        said_with(&format!("{FLEET}step x on a {{}}"), limited("b")).contains("no step runs on the hosts of --limit b")
    );
    let reads = format!("{FLEET}step x on a {{ output v = 1 }}\nstep y on b {{ report x.v }}");
    assert!(said_with(&reads, limited("b")).contains("an output of x@a, which --limit leaves out"));
}

#[test]
fn inventories_and_examples() {
    let text = "group nodes, example: [\"192.0.2.1\"]\ngroup spare\nstep x on nodes + spare { output it = host.role }";
    let host = InventoryHost {
        options: [("port".to_owned(), 2222.into())].into(),
        vars: [("role".to_owned(), Value::from("db"))].into(),
    };
    let inventory = Inventory {
        hosts: [("n-1".to_owned(), host)].into(),
        groups: [("nodes".to_owned(), vec!["n-1".to_owned()])].into(),
    };
    let given = Inputs { inventory, use_examples: true, ..Inputs::new() };
    assert_eq!(first_output(&plan_with(text, given.clone()), "x@n-1", &Arc::default()).unwrap(), "db".into());
    assert_eq!(ids(&plan_with("step x on nodes {}", given.clone())), ["x@n-1"]);
    assert_eq!(ids(&plan_with(text, Inputs { use_examples: true, ..Inputs::new() })), ["x@192.0.2.1"]);
    assert_eq!(ids(&plan(text)), [""; 0]);
    assert!(said_with("step x {}", given.clone()).contains("the step `x` has no hosts"));
    assert!(said_with("host \"n-1\"", given).contains("declared here and in the inventory"));
}

#[test]
fn hosts_may_be_declared_below_their_steps() {
    assert_eq!(ids(&plan(&format!("step x on web {{}}\n{FLEET}"))), ["x@a", "x@b"]);
}

#[test]
fn refusals() {
    let cases = [
        ("step x {}", "the step `x` has no hosts"),
        ("step x on wbe {}", "there is no host or group `wbe`; did you mean `web`?"),
        ("step x on \"a\" {}", "a host is not a string"),
        (
            "step x on web { output v = 1 }\nstep y on c { report x.v }",
            "runs on 2 hosts; say which, as in x[host].NAME",
        ),
        ("step x on web { output v = 1 }\nstep y on c { report x[host].v }", "the step `x` does not run on c"),
        ("stage s on web { rolling 1\nstep x on c {} }", "not a host of the rolling stage"),
        ("stage s on web { rolling 0 }", "a batch needs at least 1 host"),
        ("stage s on web { rolling 1\nstep x { output v = 1 }\nstep y { report x[b].v } }", "in a circle"),
        ("step x on a { after x }", "in a circle: x@a -> x@a"),
        ("let first = web[0]\nhost d, groups: \"web\"", "joins `web` after that group has been read"),
        ("host a", "the host `a` is declared twice"),
        ("host web", "has the name of a group"),
        ("host d, port: 70000", "needs a port from 1 to 65535"),
        ("host d, local: true, address: \"192.0.2.4\"", "is this machine, so it can't have `address:`"),
        ("host d, jump: e\nhost e, jump: d", "jump hosts that form a circle"),
        (
            "task t(n: int) { require n > 1, else: \"{{ n }} is too few\" }\ncall t(n: 1)",
            "reached from the call at site.kf:6:1",
        ),
    ];
    let cases = cases.map(|(text, words)| (format!("{FLEET}{text}"), words));
    assert_says(&cases.iter().map(|(text, words)| (text.as_str(), *words)).collect::<Vec<_>>());
}
