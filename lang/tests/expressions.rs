//! What expressions give, where kflow differs from Rhai and where it must not.

use std::sync::Arc;

use kflow_lang::rhai::{Dynamic, Engine};
use kflow_lang::{Inputs, Kind, Value};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{
    FLEET, Recorder, assert_values, compile_with, first_output, frame, plan, plan_with, step, value_after,
};

#[test]
fn strings() {
    assert_values(
        r#"let m = #{ k: "v", default: 1 }"#,
        &[
            (r#""a {{ 1 + 2 }} {{ m["k"] }}""#, r#""a 3 v""#),
            (r#""{{ #{a: #{b: 1}}.a.b }} }}""#, r#""1 }}""#),
            (r#""{{{{.Names}}""#, r#""{{.Names}}""#),
            (r#""${{{ m.k }}}""#, r#""${v}""#),
            (r"'raw \n {{ x }}'", r#""raw \n {{ x }}""#),
            (r#""\t\"\\\x41\u00e9""#, "\"\t\"\\Aé\""),
            (r#"["é\"\\\n"].map(|s| s + "é\"\\\n")"#, "[\"é\"\\\né\"\\\n\"]"),
            ("\"\"\"\n    a\n      {{ \"x\\ny\" }}\n\n    \\n\n    \"\"\"", "\"a\n  x\ny\n\n\\n\n\""),
            ("\"\"\"one \"line\"\"\"\"", "\"one \"line\"\n\""),
            ("\"\"\"\n\ta\n\t\tb\n\t\"\"\"", "\"a\n\tb\n\""),
            (r#""abc"[0] == 'a'"#, "true"),
            (r#"{ let s = "abc"; s[0] == 'a' }"#, "true"),
            (r#""a,b".split(',')"#, r#"["a", "b"]"#),
            (r##""# not a comment""##, r##""# not a comment""##),
            ("`echo ${HOME} {{ m.k }} \\n`", "`echo ${HOME} v \\n`"),
        ],
    );
}

#[test]
fn reserved_words_are_ordinary_names() {
    assert_values(
        "let package = #{ default: 1, match: 2, if: 3 }\nfn use(static, this) { static + this }",
        &[
            ("package.default + package.match + package.if", "6"),
            ("{ let new = #{ package: 1 }; new.package }", "1"),
            ("use(1, 2)", "3"),
            ("{ let switch = 4; switch }", "4"),
        ],
    );
}

#[test]
fn nothing_is_silently_empty_or_false() {
    assert_values(
        "let app = #{ dir: \"x\" }\nfn pick(m) { m.dri }",
        &[
            (r#""/srv/{{ app.dri }}""#, "error: the map has no key `dri`; did you mean `dir`?"),
            ("pick(app)", "error: the map has no key `dri`"),
            (r#""/srv/{{ () }}""#, "error: nothing can't be put in text"),
            (r#""/srv/" + ()"#, "error: nothing can't be put in text"),
            (r#"{ let s = "/srv/"; s += (); s }"#, "error: there is nothing here to add"),
            (r#""{{ [1] }}""#, "error: a list can't be put in text"),
            (r#""3" == 3"#, "error: a string can't be compared with an int"),
            (r#""9" > 3"#, "error: a string can't be compared with an int"),
            (r#"true != "true""#, "error: a bool can't be compared with a string"),
            (r#"host == "a""#, "error: a host can't be compared with a string; use the host's .name"),
            (r#""a" in web"#, "error: `web` holds hosts"),
            (r#"sh(`echo 1`) == "1""#, "error: a command's result can't be compared with a string"),
            ("{ let own = host; own.wieght }", "error: the host a has no variable `wieght`; did you mean `weight`?"),
            ("web[2]", "error: there is no item 2 in a list of 2"),
            ("web.name", "error: a list has no member `name`"),
            ("hosts[\"d\"]", "error: there is no host `d`"),
            ("if app { 1 }", "error: a condition must be true, false or a command, not a map"),
            ("9223372036854775807 + 1", "error: the sum is too large"),
            ("\"a\" * 2", "error: `*` can't be used with a string and an int"),
            ("shout(1)", "error: `shout` can't be used with an int"),
            ("[1].map(|a, b, c| a)", "error: the closure has the wrong number of parameters"),
            ("app == ()", "false"),
            ("app.port ?? 80", "80"),
            ("app.a.b ?? host.nope ?? 80", "80"),
            ("{ let m = #{}; [m.a.b ?? 1, m?.a == ()] }", "[1, true]"),
            ("env(\"NOPE\") ?? env(\"HOME\")", "\"/home/ops\""),
            ("env(\"NOPE\")", "error: the environment variable NOPE is not set"),
        ],
    );
}

#[test]
fn methods_that_rhai_runs_in_place_give_their_value() {
    assert_values(
        "let names = [\"b\", \"a\", \"a\"]",
        &[
            (r#""/srv/" + " x ".trim()"#, r#""/srv/x""#),
            (r#""a-b".replace("-", "_")"#, r#""a_b""#),
            ("names.sort().dedup().reverse()", r#"["b", "a"]"#),
            ("[names.sort(), names][1]", r#"["b", "a", "a"]"#),
            (r#"{ let s = " x "; let t = s.trim(); [s, t] }"#, r#"[" x ", "x"]"#),
            (r#"{ let s = " x "; s.trim(); s }"#, r#""x""#),
            ("{ let out = []; for n in 0..2 { if true { out.push(n) } } out }", "[0, 1]"),
            ("{ let m = #{ l: [] }; m.l.push(1); m.k = 2; m }", "#{ k: 2, l: [1] }"),
            ("web.sort(|x, y| x.weight - y.weight)", "[b, a]"),
            ("web.sort(|x, y| x.nope - y.nope)", "error: the host a has no variable `nope`"),
            ("{ let l = [1, 2]; l.filter(|x| l.contains(x)) }", "[1, 2]"),
        ],
    );
}

#[test]
fn hosts_durations_and_large_ids() {
    assert_values(
        "fn weight_of(h) { h.weight }",
        &[
            (
                "[host.name, host.address, host.groups, host.weight, host.vars]",
                r#"["a", "192.0.2.1", ["web"], 2, #{ weight: 2 }]"#,
            ),
            ("web + db + a", "[a, b, c]"),
            ("all - web", "[c]"),
            ("web - host", "[b]"),
            ("web.filter(|h| h.weight > 1)", "[a]"),
            ("web.map(weight_of)", "[2, 1]"),
            (
                "[host in web, host in db, db.contains(c), [a].contains(host), host == a, web.len, db.is_empty()]",
                "[true, false, true, true, true, 2, false]",
            ),
            ("[hosts[\"b\"].weight, groups[\"db\"], groups[\"none\"], web[-1], groups.web[0]]", "[1, [c], [], b, a]"),
            (
                "[1h30m, 1.5s, 500ms, 2 * 45s, 1m - 1s, 1m / 4, 1m / 20s, 1s + 1s]",
                "[1h30m, 1s500ms, 500ms, 1m30s, 59s, 15s, 3, 2s]",
            ),
            (
                "[90s > 1m, 60s == 1m, 2m.seconds(), \"{{ 90s }}\", 1s.to_string()]",
                r#"[true, true, 120, "1m30s", "1s"]"#,
            ),
            ("1s - 2s", "error: a duration must be between"),
            ("sh(`echo [18446744073709551615]`).json()[0]", "18446744073709551615"),
            ("parse_int(\"18446744073709551615\") == 18446744073709551615", "true"),
            ("[18446744073709551615 > 1, 18446744073709551615 == 18446744073709551614]", "[true, false]"),
            ("\"{{ 18446744073709551615 }}\"", "\"18446744073709551615\""),
            ("[(1..3).map(|n| n * 2), 1..=2, range(6, 0, -3)]", "[[2, 4], [1, 2], [6, 3]]"),
            ("#{ z: host.name, a: 1, \"{{ host.name }}-x\": 2 }.len()", "3"),
            ("#{ z: host.name, a: 1 }", r#"#{ z: "a", a: 1 }"#),
        ],
    );
}

#[test]
fn probes_and_results() {
    assert_values(
        "use std/net\nlet port = 1\nfn on_port(port) { port }",
        &[
            (
                "{ let r = sh(`echo hi`); [r.ok, r.code, r.stdout, r.text, r.lines()] }",
                "[true, 0, \"hi\n\", \"hi\", [\"hi\"]]",
            ),
            ("[sh(`false`).ok, sh(`false`).stderr]", "[false, \"no\n\"]"),
            ("sh(`false`).text", "error: the command exited with 1: no"),
            ("sh(`false`).lines()", "error: the command exited with 1: no"),
            ("sh(`echo x`).json()", "error: the command's output is not JSON"),
            ("!`false` && `true`", "true"),
            ("b.read(\"/x\")", r#""Read("/x") on Some("b")""#),
            ("facts()", r#""Facts on None""#),
            ("web.sh(`true`)", "error: `sh` asks one host, not a list"),
            ("[net.url(b), net.port, on_port(2)]", r#"["https://192.0.2.2:443", 443, 2]"#),
            ("{ try { throw \"x\" } catch (e) { e + \"!\" } }", "\"x!\""),
            ("{ throw \"why {{ port }}\" }", "error: why 1"),
        ],
    );
}

#[test]
fn a_lost_link_cannot_be_swallowed() {
    let lost = "error: the link was lost";
    assert_values(
        "",
        &[
            ("{ try { sh(`cut`) } catch { } 1 }", lost),
            ("{ try { web.map(|h| h.sh(`cut`)) } catch { } 1 }", lost),
            ("{ try { let l = web.sort(|x, y| x.sh(`cut`).code) } catch { } 1 }", lost),
            ("{ try { web.filter(|h| !`cut`) } catch { } 1 }", lost),
        ],
    );
}

#[test]
fn an_error_is_placed_at_the_part_that_failed() {
    let text = format!(
        "{FLEET}fn f(h) {{\n  let n = 1;\n  [h].map(|x|\n    n / (x.weight - 2))\n}}\nstep it on a {{ output it = f(host) }}"
    );
    let plan = plan(&text);
    let error = first_output(&plan, "it@a", &Arc::default()).unwrap_err();
    assert_eq!((plan.source(error.span), plan.locate(error.span).line), ("n / (x.weight - 2)", 8));
}

#[test]
fn a_failed_check_shows_its_operands_without_probing_twice() {
    let plan =
        plan("let want = \"2\"\nstep it { check sh(`echo 1`).text == want || sh(`echo abc`).text.contains(\"z\") }");
    let (step, world) = (step(&plan, "it@local"), Arc::new(Recorder::default()));
    let Kind::Check(check) = &step.body.statements[0].kind else { panic!("not a check") };
    let tested = plan.test(&check.condition, &frame(step), world.clone()).unwrap();
    let operands = [("sh(`echo 1`).text", "1"), ("want", "2"), ("sh(`echo abc`).text", "abc")];
    assert_eq!(
        (tested.holds, tested.operands),
        (false, operands.map(|(text, value)| (text.into(), value.into())).into())
    );
    assert_eq!(world.asked.lock().unwrap().len(), 2);
}

#[test]
fn locals_can_be_shadowed_and_changed() {
    let plan = plan(
        "step it {\n let l = [1]\n l += [2]\n let m = #{}\n m.l = l\n let l = 3\n l = l * 2\n output it = [m, l]\n}",
    );
    assert_eq!(first_output(&plan, "it@local", &Arc::default()).unwrap().to_string(), "[#{ l: [1, 2] }, 6]");
}

#[test]
fn uses_follows_functions_arguments_and_locals() {
    let text = r#"
        param key: secret
        let derived = shout(key)
        fn outer() { inner() }
        fn inner() { sh(`true`).ok }
        task t(probed: any, command: any, plain: int) {
          step it {
            let copy = derived
            output a = outer()
            output b = probed
            output c = !command
            output d = plain > 1
            output e = "{{ copy }}"
            output f = secret("x")
          }
        }
        call t(probed: read("/x"), command: `true`, plain: 1)"#;
    let plan = plan_with(text, Inputs::new().secret("key", "hunter2"));
    let step = step(&plan, "t.it@local");
    let uses = step.body.statements.iter().filter_map(|line| match &line.kind {
        Kind::Output { value, .. } => Some(plan.uses(value, &step.env)),
        _ => None,
    });
    let found: Vec<_> = uses.map(|uses| (uses.probes, uses.sensitive, uses.secrets)).collect();
    let (probes, plain) = ((true, false, false), (false, false, false));
    assert_eq!(found, [probes, probes, probes, plain, (false, true, false), (false, true, true)]);
    assert_eq!(plan.secrets(), ["x", "hunter2"]);
}

#[test]
fn templates_and_the_environment_are_saved_unless_secret() {
    let text =
        r#"step it { output it = template("t/a.conf", #{ n: env("HOME"), h: host }) + secret(env("TOKEN", "t")) }"#;
    let recipe = compile_with(text, &[("t/a.conf", "\u{feff}{{ shout(n) }} {{ h.name }} {{{{\r\n")]).unwrap();
    let saved = recipe.snapshot();
    assert_eq!((saved.files.len(), saved.env.len()), (2, 0));
    let world = Arc::default();
    let value = first_output(&recipe.plan(Inputs::new()).unwrap(), "it@local", &world).unwrap();
    assert_eq!((value, recipe.snapshot()), ("/HOME/OPS local {{\nt".into(), saved));
    assert_eq!(*world.secrets.lock().unwrap(), ["t"]);
    let plain = compile_with("step it { output it = env(\"HOME\") }", &[]).unwrap();
    assert_eq!(plain.snapshot().env["HOME"].as_deref(), Some("/home/ops"));
}

#[test]
fn a_template_names_its_own_mistakes() {
    let with = |vars: &str, template| {
        compile_with(&format!("step it {{ output it = template(\"t\", {vars}) }}"), &[("t", template)])
    };
    assert!(
        with("#{}", "{{ port }}")
            .unwrap_err()
            .to_string()
            .contains("the template reads `port`, which this map does not have")
    );
    assert!(
        with("#{}", "a\n{{ sh(`true`) }}")
            .unwrap_err()
            .to_string()
            .contains("t:2:4: `sh`, which probes a host, can't be used in a template")
    );
    let plan = with("#{ m: #{} }", "a\n{{ m.x }}").unwrap().plan(Inputs::new()).unwrap();
    let error = first_output(&plan, "it@local", &Arc::default()).unwrap_err();
    assert!(error.to_string().starts_with("t:2:4: the map has no key `x`"), "{error}");
    assert_eq!(plan.source(error.span), "template");
}

/// What plain Rhai makes of a snippet, in the form of `value_after`.
fn by_rhai(snippet: &str) -> Option<String> {
    thread_local!(static ENGINE: Engine = {
        let mut engine = Engine::new();
        engine.set_max_expr_depths(0, 0);
        engine
    });
    let value = ENGINE.with(|engine| engine.eval::<Dynamic>(snippet)).ok()?;
    Some(Value::from_dynamic(value).unwrap().quoted())
}

#[test]
fn scripts_mean_what_they_mean_in_rhai() {
    for snippet in [
        "2 ** 3 ** 2",
        "-2 ** 2",
        "1 << 2 + 1",
        "7 - 2 - 1",
        "1 + 2 in [3] == true",
        "3 !in 1..3",
        "() ?? 1 + 1 > 1",
        "true || false && false",
        "6 & 3 | 8 ^ 1",
        "0x1f + 0o7 + 0b11 + 1_000",
        "1.5e3 + 1 - 0.25",
        "\"a\" + 1 + true",
        "[1] + [2]",
        "(#{ a: 1 } + #{ b: 2 }).keys()",
        "if 1 > 2 { 1 } else if false { 2 } else { 3 }",
        "let x = 0; while x < 5 { x += 1; if x == 3 { break; } } x",
        "let t = 0; for (x, i) in [5, 6, 7] { if i == 1 { continue; } t += x; } t",
        "let x = 1; loop { x *= 3; if x > 20 { break; } } x",
        "let x = 1; { let x = 2; } x",
        "let x = 5; if x > 1 { x = 2; } -1",
        "switch 3 { 1 | 2 => \"low\", 3..5 if true => \"mid\", _ => \"high\" }",
        "switch \"b\" { \"a\" => 1 }",
        "let n = 2; let f = |x| x * n; f.call(4)",
        "[1, 2, 3].reduce(|sum, x| sum + x, 0)",
        "[3, 1, 2].filter(|x| x > 1).map(|x, i| x * i)",
        "let l = [1, 2, 3]; l[-1] = 9; [l.pop(), l.shift(), l, l.len]",
        "let s = \"héllo\"; [s.len(), s.sub_string(1, 2), s.to_upper(), s.index_of(\"l\"), s.is_empty]",
        "let r = 0; try { throw 4; } catch (e) { r = e; } r",
        "const k = 2; /* a */ k // b\n",
        "[type_of(1), type_of(\"\"), type_of([]), type_of(#{}), type_of(())]",
        "let n = 0; for c in \"ab\".chars() { n += 1; } return n;",
    ] {
        assert_eq!(Some(value_after("", &format!("{{ {snippet} }}"))), by_rhai(snippet), "{snippet}");
    }
}

fn operator_chain() -> impl Strategy<Value = String> {
    let chain = |operand: BoxedStrategy<String>, operators: &'static [&str]| {
        let rest = prop::collection::vec((prop::sample::select(operators), operand.clone()), 0..4);
        (operand, rest)
            .prop_map(|(first, rest)| {
                rest.iter().fold(first, |all, (operator, next)| format!("{all} {operator} {next}"))
            })
            .boxed()
    };
    let sum = chain(
        (-2..5i32).prop_map(|number| number.to_string()).boxed(),
        &["+", "-", "*", "/", "%", "**", "<<", ">>", "??"],
    );
    let comparison = (sum.clone(), prop::sample::select(&["==", "!=", "<", ">=", "in 0 .."][..]), sum.clone());
    let comparison = comparison.prop_map(|(left, operator, right)| format!("{left} {operator} {right}"));
    prop_oneof![chain(sum, &["&", "|", "^"]), chain(comparison.boxed(), &["&&", "||", "&", "|", "^"])]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn operators_bind_as_in_rhai(chain in operator_chain()) {
        let ours = value_after("", &chain);
        match by_rhai(&chain) {
            Some(theirs) => prop_assert_eq!(ours, theirs),
            None => prop_assert!(ours.starts_with("error: "), "{ours}"),
        }
    }
}
