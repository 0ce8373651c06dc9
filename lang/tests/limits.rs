//! Past a limit comes a refusal, and below it the graph grows no faster than the job.

use std::sync::Arc;

use kflow_lang::{Inputs, Kind, Work, limits};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{Recorder, assert_values, compile, frame, plan, said};
use crate::syntax::SAMPLE;

#[test]
fn deep_or_huge_text_is_refused() {
    let deep = |open: &str, close: &str, levels| format!("let a = {}1{}", open.repeat(levels), close.repeat(levels));
    for levels in [300, 100_000] {
        let blocks = format!("{}{}", "stage s {".repeat(levels), "}".repeat(levels));
        let others = [
            ("(", ")"),
            ("[", "]"),
            ("{", "}"),
            ("\"{{ ", " }}\""),
            ("!", ""),
            ("", "+1"),
            ("", ".a"),
            ("|x| ", ""),
            ("if true { 1 } else { ", " }"),
        ];
        for text in others.map(|(open, close)| deep(open, close, levels)).into_iter().chain([blocks]) {
            let said = said(&text);
            assert!(said.contains("nests more than 200 levels"), "{}: {}", &text[..30], &said[..said.len().min(200)]);
        }
    }
    assert_eq!(said(&deep("(", ")", 150)), "");
    assert!(said(&deep("[(", "", 50)).starts_with("error: "), "unclosed brackets must not backtrack");
    assert!(said(&"#".repeat(limits::FILE_BYTES + 1)).contains("larger than 4 MiB"));
    let many = compile(&"?\n".repeat(5000)).unwrap_err();
    assert_eq!(many.len(), limits::DIAGNOSTICS + 1);
}

#[test]
fn runaway_scripts_are_stopped() {
    assert_values(
        "fn down(n) { down(n + 1) }\nfn wide(n) { [1].map(|x| [1].map(|y| wide(n))) }",
        &[
            ("{ loop { } }", "error: the expression did not end within"),
            ("down(0)", "error: functions call one another too deeply"),
            ("wide(0)", "error: functions call one another too deeply"),
            ("{ let s = \"x\"; loop { s += s } }", "error: the value has more than"),
            ("{ let l = []; loop { l = [l] } }", "error: lists and maps nest more than 50 deep"),
            ("{ let l = []; loop { let m = []; m.push(l); l = m } }", "error: lists and maps nest more than 50 deep"),
            ("0..9223372036854775807", "error: the range has more than"),
        ],
    );
}

/// None of these may take the memory that it asks for.
#[test]
fn what_would_grow_too_large_is_refused_first() {
    let large = "error: the value has more than 1000000 items or 64 MiB of text";
    let many = |part: &str| vec![part; 4000].join(", ");
    let grown = |script: &str| format!("{{ let s = \"x\"; for i in 0..20 {{ s += s }}; {script} }}");
    let cases = [
        (grown("s.replace(\"x\", s).len()"), large),
        (grown("s.replace(\"\", s).len()"), large),
        (grown("(0..100000).map(|n| s + n).len()"), large),
        (grown("(0..100000).zip(to_list(0..100000), |a, b| s + a).len()"), large),
        (grown("(0..100000).map(|n| `echo {{ s }}`).len()"), large),
        (grown("let l = []; loop { l.push(s + l.len()) }"), large),
        (grown("let m = #{}; for n in 0..100000 { m[s + n] = s }"), large),
        (grown("let m = #{}; for n in 0..100000 { m[s + n] = 1 }"), large),
        (grown(&format!("[{}].len()", many("s + 1"))), large),
        (grown(&format!("\"{}\".len()", many("{{ s }}"))), large),
        (grown("(s + s).split(\"\").len()"), large),
        (grown("(s + s).to_chars().len()"), large),
        (grown("[].pad(100000, s).len()"), large),
        (grown("try { s.replace(\"x\", s).len() } catch { 0 }"), large),
        ("\"\".pad(9223372036854775807, \"x\")".into(), large),
        ("[].pad(9223372036854775807, 0)".into(), large),
        ("\"\".pad(3, \"\")".into(), "error: `pad` can't fill with an empty string"),
        ("(0..100000).map(|n| 0..1000000)".into(), "error: the ranges have more than 1000000 numbers"),
        ("{ let f = || 0; for i in 0..300000 { let g = f; f = || g; } 1 }".into(), "error: closures hold one another"),
        (
            "{ let f = || 0; for i in 0..300000 { let g = [f]; f = || g; } 1 }".into(),
            "error: closures hold one another",
        ),
        (grown("for i in 0..5 { s += s }; deeper(s)"), "error: the values up to here take more than 512 MiB"),
    ];
    let cases: Vec<_> = cases.iter().map(|(script, expected)| (script.as_str(), *expected)).collect();
    assert_values("fn deeper(s) { let t = s + 1; deeper(t) }", &cases);
}

#[test]
fn what_stays_within_the_limits_works_as_before() {
    assert_values(
        "",
        &[
            ("{ let l = []; for n in 0..300000 { l.push(n) } l.len() }", "300000"),
            ("{ let m = #{}; for n in 0..100000 { m[to_string(n)] = n } m.len() }", "100000"),
            ("[[5, 6].map(|x, at| x * at), [5].map(|| 1), [1].zip([2], |a, b, at| a + b + at)]", "[[0, 6], [1], [3]]"),
            ("[\"a\".pad(4, \"xy\"), [1].pad(2, 0), \"\".replace(\"\", \"x\")]", "[\"axyx\", [1, 0], \"\"]"),
            ("[\"a b c\".split(\" \", 2), \"a b c\".split_rev(\" \", 2)]", "[[\"a\", \"b c\"], [\"c\", \"a b\"]]"),
            ("{ let n = 1; [n, 2, 3, 4, 5, 6, 7, 8, [n, 2, 3, 4, 5, 6, 7, 8, 9], 10].len() }", "10"),
        ],
    );
}

#[test]
fn the_graph_holds_only_so_much() {
    let large = "let s = { let s = \"x\"; for i in 0..24 { s += s } s }\n";
    for body in ["let copy = s + n\nstep \"s{{ n }}\" on local { report copy }", "host \"h{{ n }}\", vars: #{ s: s }"] {
        let said = said(&format!("{large}for n in 0..1000 {{\n{body}\n}}"));
        assert_eq!(said.matches("take more than 512 MiB together").count(), 1, "{said}");
    }
}

#[test]
fn runaway_expansion_is_stopped() {
    assert!(said("task t() { call t() as a\ncall t() as b }\ncall t()").contains("tasks call one another too deeply"));
    let hosts = "for n in 0..1000 { host \"h{{ n }}\" }\n";
    assert!(
        said(&format!("{hosts}for n in 0..501 {{ step \"s{{{{ n }}}}\" on all {{}} }}"))
            .contains("more than 500000 nodes")
    );
    let chain: String = (1..100).map(|n| format!("let v{n} = v{} + v{}\n", n - 1, n - 1)).collect();
    assert!(said(&format!("stage s {{ let v0 = host.name\n{chain} }}")).contains("passed on through more than"));
}

#[test]
fn five_thousand_hosts_need_a_few_edges_each() {
    let plan = plan(
        r#"for n in 0..5000 { host "h{{ n }}", address: "192.0.2.1", groups: ["web"], vars: #{ n: n } }
        step gather on web { output v = 1 }
        step other on web.extract(1) { after gather }
        stage roll on web {
          rolling 1
          step one { after other }
          step two { after one
            output it = [web[0].n, hosts["h7"].n, groups["web"].len(), host in web, gather[host].v] }
        }"#,
    );
    let graph = plan.graph();
    assert!(
        graph.node_count() < 31_000 && graph.edge_count() < 2 * graph.node_count(),
        "{plan:?}, {} edges",
        graph.edge_count()
    );
    let world = Arc::new(Recorder::default());
    for node in graph.node_weights() {
        if let Work::Step(step) = &node.work
            && let ("roll.two", [line]) = (step.name.as_str(), step.body.statements.as_slice())
            && let Kind::Output { value, .. } = &line.kind
        {
            let value = plan.eval(value, &frame(step), world.clone()).unwrap();
            assert_eq!(value.to_string(), format!("[0, 7, 5000, true, \"gather@{}/v\"]", step.host));
        }
    }
}

const FRAGMENTS: [&str; 36] = [
    "{", "}", "(", ")", "[", "]", "{{", "}}", "#{", "\"", "\"\"\"", "`", "```", "'", ",", "\n", "\r", ".", ":", "=",
    "|", "#", "/*", "\\", "é", "😀", "\0", " if ", " else ", "host", " step ", "return ", "0", "-", " ", "\n\n ",
];

/// [`SAMPLE`] with a few stretches cut out, or replaced by fragments or by its own words.
pub fn mutated() -> impl Strategy<Value = String> {
    let edit = (any::<prop::sample::Index>(), 0..6usize, any::<prop::sample::Index>(), 0..3);
    prop::collection::vec(edit, 1..4).prop_map(|edits| {
        let mut pieces: Vec<_> = SAMPLE.split_inclusive(|letter: char| !letter.is_alphanumeric()).collect();
        for (at, length, choice, kind) in edits {
            let (at, word) = (at.index(pieces.len() - length), *choice.get(&pieces));
            pieces.splice(at..at + length / 2, [["", *choice.get(&FRAGMENTS), word][kind as usize]]);
        }
        pieces.concat()
    })
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_mutated_recipe_is_planned_or_refused_in_plain_words(text in mutated()) {
        if let Err(errors) = compile(&text).and_then(|recipe| recipe.plan(Inputs::new())) {
            prop_assert!(errors.has_errors() && !errors.render(true).is_empty());
            for error in errors.iter() {
                let words = format!("{} {}", error.message, error.hint.as_deref().unwrap_or(""));
                prop_assert!(error.location.is_some(), "{words}");
                prop_assert!(!["kf_", "kw_", "v_", "anon$", "a fault in kflow"].iter().any(|inner| words.contains(inner)), "{errors}");
            }
        }
    }
}
