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
