//! Input that asks for too much is refused with its limit and its line, under a cap on memory, and never ends kflow.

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
