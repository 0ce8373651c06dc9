//! Text that could be read in two ways.

use kflow_lang::{Inputs, Kind};

use crate::support::{FLEET, assert_says, compile, compile_with, ids, plan, step, waits};

pub const SAMPLE: &str = include_str!("sample.kf");

/// The text of each line of a step with this body.
fn lines(body: &str) -> Vec<String> {
    let plan = plan(&format!("let a = true\nlet b = true\nstep it {{\n{body}\nrollback none\n}}"));
    let lines = step(&plan, "it@local").body.statements.iter().filter(|line| !matches!(line.kind, Kind::RollbackNone));
    lines.map(|line| plan.source(line.span).into()).collect()
}

#[test]
fn where_a_statement_ends() {
    for body in [
        &["file \"/a\",\n  content: \"x\",", "reboot"][..],
        &["file \"/a\", # why\n\n  content: \"x\", mode: \"0600\",", "package \"p\",", "run `x`,", "let c = 1"],
        &["let n = 1", "package \"p\",", "n += 1"],
        &["require if a { b } else { a }, else: \"why\"", "check a,\n else: \"why\""],
        &["check a &&\n b\n || a", "check [1]\n .is_empty()"],
        &["check [1].some(|x| x > 0), every: 1s, within: 2s"],
        &["let f = { let g = || 1; g.call() }", "check { a }", "check (a)", "package [\"p\"]"],
        &["if a { reboot }\nelse { reboot }"],
        &["let run = 1", "let r = run `x`, stdin: \"y\"", "let output = run", "output = 2"],
    ] {
        assert_eq!(lines(&body.join("\n")), body);
    }
    assert_eq!(lines("reboot; run `x`;"), ["reboot", "run `x`"]);
}

#[test]
fn modules_groups_and_steps_may_share_a_name() {
    let text = format!(
        r#"use std/net as web
        {FLEET}
        stage switch on db {{ step db {{ output port = web.port }} }}
        call web.wait(target: "{{{{ switch.db.port }}}} {{{{ db.port }}}} {{{{ db.len() }}}} {{{{ web.len() }}}}") on web as web"#
    );
    let plan = plan(&text);
    assert_eq!(ids(&plan), ["switch.db@c", "web.ask@a", "web.ask@b"]);
    assert!(waits(&plan, "web.ask@a", "switch.db@c"));
}

#[test]
fn clashes_get_their_own_hints() {
    assert_says(&[
        ("step a {}\nstep b {\n after a,\n reboot\n}", "`reboot` could be a step to wait for"),
        ("step a { check `docker ps --format {{.Names}}` }", "write `{{{{`"),
        ("step a { check `kubectl -o go-template={{range .items}}` }", "write `{{{{`"),
        (r#"let a = "{{ shout(\"x\") }}""#, "need no backslash"),
        ("step a { timeout 5min }", "durations use ms, s, m and h"),
        ("step a { timeout 5 }", "add a unit: 5s"),
        ("step a { file \"/a\", content: \"\", mode: 0640 }", "a file mode is a string: \"0640\""),
        ("step a { file \"/a\", content: \"\", mode: 640 }", "put it in quotes"),
        ("host web-1", "hosts[\"web-1\"]"),
        ("host a, address: 192.0.2.1", "addresses and versions are strings"),
        ("let m = #{ max-size: 1 }", "put such a key in quotes"),
        ("param port = 80", "a parameter needs a type"),
        ("let m = { a: 1 }", "a map starts with `#{`"),
        ("for n in [\"a\"] { host n }", "write \"{{ n }}\""),
        ("for n in [1, 2] { step s {} }", "make it differ each time"),
        ("step \"a.b\" {}", "can't have a `.`"),
        ("step \"a@b\" {}", "has no `@`"),
        ("step a { run \"make\" }", "a string is never run as a command"),
        ("step a { run make install }", "a command goes in backticks"),
        ("step a { check sh(\"true\").ok }", "a string is never run as a command"),
        ("step a { check \"true\" }", "a condition must be true, false or a command"),
        ("step a { file /etc/motd }", "a path is a string"),
        ("step a { file \"/a\" content: \"\" }", "put a comma before this option"),
        ("step a { file \"/a\", content = \"\" }", "an option is written `name: value`"),
        ("step a { check true and false }", "write `&&`"),
        ("step a { report “hi” }", "use plain quotes"),
        ("step a { report \"\\d\" }", "`\\d` is not an escape"),
        ("step a {\n report \"hi\n}", "this string is never closed"),
        ("step a {\n run `a\n b`\n}", "use three of them"),
        ("step a {\n reboot\n", "this `{` is never closed"),
        ("step a {}\n}", "this `}` closes nothing"),
        ("stpe a {}", "did you mean `step`?"),
        ("param port = 1", "expected `:`, found `=`"),
        ("let a = [1, 2\nlet b = 1", "expected `,` or `]`, found the end of the line"),
        ("let a =", "expected a value, found the end of the line"),
        ("let a = eval(\"1\")", "there is no function `eval`"),
        ("let a = Fn(\"f\")", "there is no function `Fn`"),
        ("let a = { import \"x\" as x; 1 }", "expected"),
        ("let a = sleep(1)", "there is no function `sleep`"),
        ("let a = kf_pick(99, [])", "there is no function `kf_pick`"),
        ("let a = { break }", "`break` is not in a loop"),
    ]);
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let summary = |text: &str| {
        let plan = plan(text);
        let configure = step(&plan, "release.configure@web1");
        (
            ids(&plan).join(" "),
            plan.graph().edge_count(),
            configure.body.fingerprint.clone(),
            plan.locate(configure.span).line,
        )
    };
    let variants = [
        SAMPLE.replace('\n', "\r\n"),
        format!("\u{feff}{SAMPLE}"),
        SAMPLE.replace('\n', "\r"),
        SAMPLE.trim_end().into(),
    ];
    for variant in variants {
        assert_eq!(summary(&variant), summary(SAMPLE));
    }
    assert_eq!(summary(&SAMPLE.replace("  ", "\t")).0, summary(SAMPLE).0);
}

#[test]
fn a_fingerprint_ignores_layout_comments_and_rollbacks() {
    let of = |body: &str| step(&plan(&format!("step it {{{body}}}")), "it@local").body.fingerprint.clone();
    let original = of("file \"/a\", content: \"\"\"\n a\n  b\n \"\"\"\n rollback { run `x` }");
    assert_eq!(
        original,
        of("\n # note\n file  \"/a\",\n content: \"\"\"\n    a\n     b\n \"\"\",\n rollback { run `y` }\n")
    );
    assert_ne!(original, of("file \"/a\", content: \"\"\"\n a\n b\n \"\"\"\n rollback { run `x` }"));
}

#[test]
fn comments_become_documentation() {
    let recipe = compile(SAMPLE).unwrap();
    let task = &recipe.tasks()[0];
    assert_eq!(
        (recipe.doc(), recipe.name()),
        ("Rolls a configuration over the web tier. It uses every statement once.", "site")
    );
    assert_eq!(
        (task.name.as_str(), task.params[0].doc.as_str(), task.params[0].default.as_deref()),
        ("announce", "What to say.", Some("\"done\""))
    );
    assert_eq!(recipe.params()[0].doc, "Port the site listens on");
    assert_eq!(
        recipe.functions().iter().map(|function| function.name.as_str()).collect::<Vec<_>>(),
        ["healthy", "label"]
    );
}

#[test]
fn modules_are_found_from_the_file_that_names_them() {
    let modules =
        [("lib/a.kf", "use \"../b.kf\"\ntask t() { step s { report b.word } }"), ("b.kf", "let word = \"hi\"")];
    let recipe = compile_with("use \"./lib/a.kf\"\nuse \"b.kf\" as again\nuse std/net\ncall a.t()", &modules).unwrap();
    assert_eq!(recipe.snapshot().files.keys().collect::<Vec<_>>(), ["b.kf", "lib/a.kf", "site.kf", "std/net"]);
    let plan = recipe.plan(Inputs::new()).unwrap();
    assert_eq!(plan.resolve_path(step(&plan, "t.s@local").span, "./x.conf"), "lib/x.conf");

    let said = |module| compile_with("use \"./a.kf\"", &[("a.kf", module)]).unwrap_err().to_string();
    assert!(said("use \"./site.kf\"").contains("in a circle: site.kf -> a.kf -> site.kf"));
    assert!(said("step s {}").contains("`step` can't stand at the top of a module"));
    let saved = compile_with("use std/net\nlet a = net.saved", &[("std/net", "let saved = 1")]);
    assert!(saved.is_ok(), "a saved copy of a std module comes before the built-in one");
}
