//! Input that asks for too much is refused with its limit and its line, under a cap on memory, and never ends kflow.

use kflow::inputs::{Site, Vault, read_inventory};

use crate::support::{Ran, Running, Sandbox};

/// A megabyte of text in `s`.
const LARGE: &str = "let s = { let s = \"x\"; for i in 0..20 { s += s } s }\n";

fn capped(sandbox: &Sandbox, args: &[&str]) -> Ran {
    Running::start(sandbox.program("prlimit").args(["--as=2147483648", env!("CARGO_BIN_EXE_kflow")]).args(args)).wait()
}

#[test]
fn a_helper_does_not_make_what_is_too_large() {
    let sandbox = Sandbox::new();
    let many = format!("[{}]", vec!["s"; 4000].join(", "));
    let cases = [
        "s.replace(\"x\", s)",
        "join(to_list(0..100000), s)",
        "(0..100000).map(|n| s)",
        "lines(\"\".pad(60000000, \"\\n\"))",
        "shell_words(\"\".pad(60000000, \"a \"))",
        "capture_all(s + s, '')",
        "regex_replace(s, '.', s)",
        "regex_replace(s, '.+', \"\".pad(20000, '$0'))",
        "parse_json(\"[\".pad(60000001, \"0,\") + \"0]\")",
        &many,
    ];
    for expression in cases {
        sandbox.recipe(&format!("{LARGE}let n = {expression}\n"));
        let ran = capped(&sandbox, &["check", "recipe.kf"]).exits(2);
        ran.says("more than 1000000 items or 64 MiB of text").says("recipe.kf:2:");
    }
}

#[test]
fn a_jinja_template_stops_when_its_text_is_too_long() {
    let sandbox = Sandbox::new();
    sandbox.write("t.j2", "{% set s = 'x' * 1000000 %}{% for a in range(9999) %}{{ s }}{% endfor %}");
    sandbox.recipe("step s { file \"$ROOT/out\", content: jinja(\"t.j2\") }");
    capped(&sandbox, &["run", "recipe.kf"]).exits(1).says("more than 64 MiB of text").says("recipe.kf:1:");
}

#[test]
fn a_step_keeps_only_so_much() {
    let sandbox = Sandbox::new();
    sandbox.recipe(&format!("{LARGE}step s {{ for n in 0..100000 {{\nlet copy = s + n\n}} }}"));
    capped(&sandbox, &["run", "recipe.kf"]).exits(1).says("more than 512 MiB together").says("recipe.kf:3:");
}

#[test]
fn a_long_evaluation_can_be_interrupted() {
    let sandbox = Sandbox::new();
    let steps = r#"parallel { for n in 0..16 { step "s{{ n }}" {
        dir "$ROOT/begun{{ n }}"
        let endless = { let t = s; loop { sha256_text(t) } }
    } } }"#;
    sandbox.recipe(&format!("{LARGE}{steps}"));
    let mut running = sandbox.spawn(&["run", "recipe.kf"]);
    running.wait_until("every step has begun", || (0..16).all(|n| sandbox.exists(&format!("begun{n}"))));
    running.interrupt();
    running.wait_for_output("Interrupt again");
    running.interrupt();
    running.wait().exits(4).says("stopped at once");
}

#[test]
fn the_hosts_of_a_large_inventory_share_their_variables() {
    let sandbox = Sandbox::new();
    let vars: String = (0..200).map(|n| format!("v{n}=of-{n}\n")).collect();
    let text = format!("[web]\nw[1:1000]\nw900 v7=own extra=1\n[web:vars]\nlabel={{{{ inventory_hostname }}}}\n{vars}");
    let path = sandbox.write("hosts", text);
    let shared = Site::read(&path, None, &Vault::default()).unwrap().inventory;
    assert_eq!(shared.hosts["w1000"].vars.keys().collect::<Vec<_>>(), ["label"]);
    let whole = read_inventory(&path).unwrap();
    assert_eq!([whole.hosts["w1000"].vars.len(), whole.hosts["w900"].vars.len()], [201, 202]);
    assert_eq!(whole.hosts["w900"].vars["v7"], "own".into());

    sandbox.recipe(
        "group web\nstep s on web { report \"{{ host.label }} {{ host.v7 }} {{ host.v8 }} {{ host.vars.len() }}\" }",
    );
    let ran = sandbox.kflow(&["run", "recipe.kf", "--offline", "-i", "hosts", "--limit", "w1,w900,w1000"]).ok();
    ran.says("w1 of-7 of-8 201").says("w900 own of-8 202").says("w1000 of-7 of-8 201");
}

#[test]
fn variables_that_hosts_can_not_share_have_a_limit() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts", format!("w[1:90000] large={}\n", "x".repeat(100_000)));
    sandbox.recipe("step s on all { report \"x\" }");
    capped(&sandbox, &["check", "recipe.kf", "-i", "hosts"]).exits(2).says("more than 256 MiB");
}
