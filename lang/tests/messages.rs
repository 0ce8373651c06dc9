//! What the checker says, as a user sees it.

use kflow_lang::{Inputs, Value};

use crate::support::{FLEET, assert_says, compile, said, said_with};

#[test]
fn every_independent_mistake_is_shown_at_once() {
    let text = r#"param prot: itn = 80
host web1, adress: "192.0.2.1"
let broken = (1 +
step größe on web1 { reboot }
step install on web2 {
  pakage "nginx"
  file "/é/{{ port }}" content: "x"
  service "nginx", state: "runing", restart: chnaged
  check broken
}
"#;
    assert_eq!(said(text), include_str!("messages.txt").trim_end());
}

#[test]
fn one_syntax_error_is_one_message() {
    for text in [
        "step a {\n check true &&\n  b c\n}",
        "step a {\n check 1 1\n  || true\n}",
        "step a {\n file \"/a\" x,\n  content: \"\"\n}",
        "fn f( { 1 }\nlet a = f()",
        "let m = #{\n a 1,\n b: 2,\n}\nlet n = m.b",
        "step a { report \"x }\nstep b {}",
    ] {
        assert_eq!(compile(text).unwrap_err().len(), 1, "{}", said(text));
    }
}

#[test]
fn a_cycle_is_printed() {
    let text = "step a { after c }\nstep b {}\nstep c {}";
    let wanted = "\
error: steps wait for each other in a circle: a@local -> c@local -> b@local -> a@local
 --> site.kf:1:1
  |
1 | step a { after c }
  | ^^^^^^^^^^^^^^^^^^
  |
  = hint: each waits for the next, by written order, `after` or an output; reorder them, or put them in `parallel { }`";
    assert_eq!(said(text), wanted);
}

#[test]
fn names() {
    assert_says(&[
        ("use std/nte", "did you mean `net`?"),
        ("use \"./gone.kf\"", "can't read gone.kf"),
        ("call net.wait()", "add `use std/net`"),
        ("use std/net\ncall net.wiat()", "did you mean `wait`?"),
        ("use std/net\ncall net.wait()", "`wait` needs `target:`"),
        ("use std/net\ncall net.wait(target: \"x\", patience: 3)", "`patience` must be a duration"),
        ("use std/net\ncall net.wait(target: 1 + 1)", "`target` must be a string, not an int"),
        ("use std/net\nlet a = net.ulr(1)", "did you mean `url`?"),
        ("use std/net\nlet a = net.prot", "did you mean `port`?"),
        ("use std/net\nlet a = net.url()", "`url` takes 1 argument, not 0"),
        ("let a = \"x\".starts_with()", "`starts_with` takes 1 argument, not 0"),
        ("let a = shuot(\"x\")", "did you mean `shout`?"),
        ("let a = b\nlet b = 1", "`b` is used before it is defined"),
        ("let a = 1\nparam a: int", "`a` is already defined"),
        ("let a = #{ k: 1, k: 2 }", "the key `k` is given twice"),
        ("let a = 1\nfn f() { a = 2 }", "`a` can't be changed here"),
        ("step a { let l = []\n check { l.push(1); true } }", "`l` can't be changed here"),
        ("step a {}\nstep a {}", "the name `a` is already taken"),
        ("step one {}\nstep b { after oen }", "did you mean `one`?"),
        ("stage x { step a {} }\nstage y { step a {} }\nstep b { after a }", "say which: `x.a` or `y.a`"),
        ("step a { output token = 1 }\nstep b { report a.tokn }", "did you mean `token`?"),
        ("step a { output t = 1 }\nstep b { report a }", "a step is not a value"),
        ("step a { file \"/a\" }", "needs exactly one of `content:` or `source:`"),
        ("step a { package \"a\", \"b\" }", "has no place for this value"),
        ("param a: int = \"x\"", "`a` must be an int"),
        ("param a: string = \"x\", one_of: [\"y\"]", "`a` must be \"y\", not \"x\""),
        ("param a: ip = \"192.0.2\"", "must be an IP address"),
        ("param a: hosts", "there is no type `hosts` here"),
    ]);
}

#[test]
fn phases() {
    assert_says(&[
        ("let a = sh(`true`).ok", "`sh`, which probes a host, can't be used while the graph is being built"),
        ("fn f() { g() }\nfn g() { exists(\"/x\") }\nif f() {}", "`f`, which probes a host, can't be used while"),
        ("if `true` {}", "a command as a condition can't be used while"),
        ("let c = `true`\nif c {}", "no host can be probed while the graph is being built"),
        ("step a { output l = [] }\nfor x in a.l {}", "an output can't be used while"),
        ("step a { output n = 1 }\nfn f() { a.n }", "an output can't be used in a `fn`"),
        ("fn f() { host.name }", "`host` can't be used in a `fn`"),
        ("host a, address: read(\"/ip\")", "can't be used in a host's options"),
        ("task t(n: string) { if n == \"\" {} }\ncall t(n: host.name)", "`n` is only known once a step runs"),
        ("step a { let t = 1s\n timeout t }", "can't be used before the step's lines run"),
        ("task t(b: bool) {}\ncall t(b: changed)", "`changed` can't be used"),
    ]);
}

#[test]
fn placement() {
    assert_says(&[
        ("reboot", "`reboot` must be in a step"),
        ("rolling 1", "`rolling` must be in a stage"),
        ("watch w { check true }", "`watch` must be in a stage"),
        ("task t() { watch w { check true } }\ncall t()", "a watch must be in a stage"),
        ("stage s { watch w { reboot } }", "`reboot` can't be in a watch"),
        ("stage s { param a: int }", "`param` must be at the top level"),
        ("step a { step b {} }", "`step` can't be in a step"),
        ("step a { reboot\n when true }", "`when` is a guard, and must come before the step's actions"),
        ("step a { if true { reboot }\n require true }", "`require` is a guard"),
        ("step a { for n in [1] { require true\n reboot } }", "this guard would run after the loop's earlier actions"),
        ("step a { if true { timeout 1s } }", "`timeout` applies to the whole step"),
        ("step a { timeout 1s\n timeout 2s }", "already has `timeout`"),
        ("step a { rollback { rollback none } }", "can't be in a rollback block"),
        ("step a { rollback nothing }", "takes a block, or the word `none`"),
        ("step a { reboot\n deadman 1m }", "`reboot` can't be under `deadman`"),
        ("step a { deadman 1m\n via local }", "`via` can't be under `deadman`"),
        ("step a { deadman 1m\n package \"p\"\n confirm \"?\" }", "`confirm` can't follow an action under `deadman`"),
        ("step a { deadman 1m\n rollback { check true } }", "`check` can't be in a rollback block under `deadman`"),
        ("step a { deadman 1m\n rollback { let r = run `x` } }", "can't be in a rollback block under `deadman`"),
        ("step a { deadman 1m\n rollback { let v = read(\"/x\") } }", "a rollback block can't probe"),
        ("step a { run `sh -c 'rm {{ host.name }}'` }", "would read this value as shell code"),
    ]);
    assert_eq!(said("step a { deadman 1m\n confirm \"?\"\n rollback { let v = 1\n run `x {{ v }}` }\n run `y` }"), "");
    assert_eq!(said("step a { if true { reboot } else { require true } }"), "");
}

#[test]
fn warnings() {
    let rolling = |lines: &str| {
        format!("{FLEET}stage s on web {{ rolling 1\n step a {{ service \"x\", restart: changed\n {lines} }} }}")
    };
    let secret = |line: &str| {
        format!("param key: secret = \"hunter2\"\nlet loud = shout(key)\nstep a {{ rollback none\n {line} }}")
    };
    let undo_needs = |kept: &str, input: &str| {
        format!("step a {{ let kept = {kept}\n run `make`, stdin: {input}\n rollback {{ run `undo`, stdin: kept }} }}")
    };
    assert_eq!(said(&undo_needs("read(\"/name\")", "kept")), "");
    assert_says(&[
        ("step a { run `make` }", "warning: the step a does not say how to undo this command"),
        ("step a { rollback none\n run `pg_dump | gzip > x` }", "warning: "),
        (&secret("run `login {{ key }}`"), "warning: a secret in a command's text"),
        (&secret("check `login {{ loud }}`"), "warning: a secret in a command's text"),
        (&undo_needs("secret(read(\"/key\"))", "kept"), "warning: this value may hold a secret"),
        (&undo_needs("read(\"/name\")", "secret(read(\"/key\"))"), "warning: this value may hold a secret"),
        (&rolling(""), "warning: this stage restarts something on host after host"),
    ]);
    for quiet in
        [secret("run `login`, stdin: key"), rolling("check true"), "step a { irreversible \"x\"\n run `make` }".into()]
    {
        assert_eq!(said(&quiet), "");
    }
}

#[test]
fn inputs() {
    let text = "param port: int\nparam wait: duration = 1s\nparam key: secret\nparam tag: string = \"\"\nrequire port > 0, else: \"{{ key }} is no good\"";
    let bad = said_with(
        text,
        Inputs::new().set_text("prot", "1").set_text("wait", "soon").set("key", 123456).set("tag", 1.3),
    );
    for words in [
        "no parameter `prot`",
        "did you mean `port`?",
        "`port` has no value",
        "not \"soon\"",
        "not an int",
        "put the value in quotes",
    ] {
        assert!(bad.contains(words), "{words} in {bad}");
    }
    let refused = said_with(text, Inputs::new().set("port", 0).secret("key", "hunter2"));
    assert!(refused.starts_with("error: *** is no good") && !bad.contains("123456"), "{refused}");
    assert!(
        said_with("param key: secret\nstep \"s-{{ key }}\" {}", Inputs::new().secret("key", "pw"))
            .contains("a name can't hold a secret")
    );

    let recipe =
        compile("param l: list\nparam m: map\nparam b: bool\nparam e: int, example: 1\nparam s: secret").unwrap();
    let accept = |index: usize, text: &str| {
        recipe.params()[index].accept(&kflow_lang::Input::Text(text.into())).map(|value| value.to_string())
    };
    assert_eq!(
        [accept(0, "a, b"), accept(0, "[1]"), accept(1, r#"{"k": 1}"#), accept(2, "No")].map(Result::unwrap),
        [r#"["a", "b"]"#, "[1]", "#{ k: 1 }", "false"]
    );
    let missing = |use_examples| {
        recipe.missing(&Inputs { use_examples, ..Inputs::new().set("l", Value::List(Vec::new())) }).len()
    };
    assert_eq!((missing(false), missing(true)), (4, 2));
}

#[test]
fn control_characters_stay_text() {
    let said = said("require false, else: \"\\x1b[2J\" # \u{1b}[2J");
    assert!(said.contains("[2J") && !said.contains('\u{1b}'), "{said:?}");
}
