//! Running a part of a recipe, and asking whether anything would change.

use crate::support::{Fleet, Ran, Sandbox};

const HOSTS: &str = r#"host web1, groups: ["web", "paris"]
host web2, groups: ["web"]
host web10, groups: ["web"]
host db1, groups: ["paris"]
"#;

fn offline(steps: &str, args: &[&str]) -> Ran {
    Sandbox::new().run(&format!("{HOSTS}{steps}"), &[&["--offline", "--json"], args].concat())
}

fn ids(ran: Ran) -> String {
    let mut ids: Vec<_> = ran.ok().statuses().into_iter().map(|(id, _)| id).collect();
    ids.sort();
    ids.join(" ")
}

#[test]
fn a_limit_takes_patterns_exceptions_and_intersections() {
    let limited = |limit| offline("step s on all { report \"x\" }", &["--limit", limit]);
    for (limit, steps) in [
        ("web*,!web2", "s@web1 s@web10"),
        ("!web2, web1*", "s@web1 s@web10"),
        ("!web", "s@db1"),
        ("web,&paris", "s@web1"),
        ("*1", "s@db1 s@web1"),
        ("par*", "s@db1 s@web1"),
    ] {
        assert_eq!(ids(limited(limit)), steps, "{limit}");
    }
    limited("web,!wbe2").exits(2).says("did you mean `web2`");
    limited("app*").exits(2).says("matches no host or group");
    limited("web,!web").exits(2).says("no step runs");
}

#[test]
fn only_keeps_the_gates_and_the_drain_of_its_own_stage() {
    let steps = r#"step gate on db1 { always; report "x" }
      stage a on web1 { step drain { temporary; report "x" }; step one { output n = 1 }; step two { report "x" } }
      stage b on web1 { step drain { temporary; report "x" }; step three { report "{{ a.one.n }}" } }"#;
    assert_eq!(ids(offline(steps, &["--only", "two"])), "a.drain@web1 a.two@web1 gate@db1");
    assert_eq!(ids(offline(steps, &["--only", "a"])), "a.drain@web1 a.one@web1 a.two@web1 gate@db1");
    offline(steps, &["--only", "three"]).exits(2).says("a.one@web1, which --only leaves out");
    offline(steps, &["--only", "thre"]).exits(2).says("did you mean `three`");
}

#[test]
fn a_resume_keeps_to_the_steps_of_only() {
    let fleet = Fleet::of(1);
    let steps = "step a on h1 { dir \"$ROOT/a\" }\nstep b on h1 { confirm \"go?\"\ndir \"$ROOT/b\" }";
    fleet.run(steps, &["--only", "b"]).exits(4);
    fleet.kflow(&["resume", "--approve", "b"]).ok();
    assert_eq!((fleet.exists("a"), fleet.exists("b")), (false, true));
}

#[test]
fn fail_on_change_exits_5_until_nothing_would_change() {
    let (sandbox, drift) = (Sandbox::new(), ["--dry-run", "--fail-on-change", "--json"]);
    let steps = "step a { file \"$ROOT/a\", content: \"1\" }";
    assert_eq!(sandbox.run(steps, &drift).exits(5).outcome()["exit_code"], 5);
    assert!(!sandbox.exists("a"));
    sandbox.run(steps, &[]).ok();
    sandbox.run(steps, &drift).ok();
    sandbox.run("step a { check false }", &drift).exits(1);
    sandbox.run(steps, &["--fail-on-change"]).exits(2).says("--dry-run");
}
