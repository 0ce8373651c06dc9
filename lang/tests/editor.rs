//! What an editor is told. `‸` marks the cursor.

use std::sync::Arc;

use kflow_lang::Snapshot;
use kflow_lang::editor::{Document, Position};
use proptest::prelude::*;

use crate::limits::{mutated, seeded};
use crate::support::{FLEET, LANGUAGE};
use crate::syntax::SAMPLE;

fn open(text: &str) -> Document {
    let files = [("site.kf".to_owned(), text.to_owned())].into();
    Document {
        language: LANGUAGE.clone(),
        path: "site.kf".into(),
        loader: Arc::new(Snapshot { files, ..Snapshot::default() }),
    }
}

fn at_cursor(marked: &str) -> (Document, Position) {
    let text = format!(
        "use std/net\n# The port.\nparam port: int = 1\n{FLEET}step first on a {{ output token = 1 }}\n{marked}"
    );
    let (before, after) = text.split_once('‸').unwrap();
    let character = before.rsplit('\n').next().unwrap().encode_utf16().count();
    (open(&format!("{before}{after}")), Position { line: before.matches('\n').count(), character })
}

#[test]
fn completion_fits_the_place() {
    let cases = [
        ("‸", "stage", "file"),
        ("step s on a {\n  fi‸\n}", "file", "stage"),
        ("step s on a {\n  # note\n  ‸", "file", "stage"),
        ("step s on a { reboot\n  ‸\n}", "rollback", "port"),
        ("stage s on a { ‸ }", "rolling", "file"),
        ("step s on a {\n  file \"/é😀\", content: \"a, b\", ‸\n}", "mode:", "content:"),
        ("step s on a {\n  file \"/a\",\n    mo‸\n}", "mode:", "path:"),
        ("step s on a { service \"x\", state: ‸ }", "\"running\"", "port"),
        ("step s on ‸", "web", "shout"),
        ("step s on w‸ {}", "web", "shout"),
        ("step s on a { after ‸ }", "first", "port"),
        ("step s on a { let near = 1\n report \"{{ ne‸ }}\" }", "near", "file"),
        ("step s on a { report \"{{ ‸", "port", "file"),
        ("step s on a { report first.‸ }", "token", "len"),
        ("step s on a { report first[a].‸ }", "token", "len"),
        ("step s on a { report host.‸ }", "address", "stdout"),
        ("let u = net.‸", "url", "wait"),
        ("call net.‸", "wait", "url"),
        ("call ‸", "net", "port"),
        ("call net.wait(target: \"x\", ‸", "patience:", "target:"),
        ("call net.wait(\n  ‸\n)", "target:", "port"),
        ("task t(size: int) { for n in [] { step s { report ‸ } } }", "size", "file"),
        ("record A { size: int }\nfn f(all: list<A>) { all.map(|a| a.‸) }", "size", "len"),
        ("record A { size: int }\ntask t(a: A) {\n  step s {\n    report \"{{ a.si‸\n  }\n}", "size", "len"),
        ("record A { size: int }\nparam p: list<‸", "A", "port"),
        ("defaults { ‸ }", "retry", "step"),
        ("use std/‸", "net", "port"),
        ("param p: ‸", "duration", "hosts"),
        ("stage s { watch w { check true, ‸ } }", "tolerate:", "within:"),
    ];
    let mut wrong = Vec::new();
    for (marked, offered, not_offered) in cases {
        let (document, at) = at_cursor(marked);
        let labels: Vec<_> = document.completions(at).into_iter().map(|completion| completion.label).collect();
        if !labels.contains(&offered.into()) || labels.contains(&not_offered.into()) {
            wrong.push(format!("{marked}\n{labels:?}\n"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.concat());
    for marked in ["# a comm‸", "let a = \"te‸xt\"", "step s on a { run `l‸` }"] {
        let (document, at) = at_cursor(marked);
        assert_eq!(document.completions(at), [], "{marked}");
    }
}

#[test]
fn hover_and_definition() {
    for (marked, usage, doc, place) in [
        ("let l = [\"😀é\", po‸rt]", "param port: int = 1", "The port.", Some(("site.kf", 2, 6))),
        ("step s on a { pack‸age \"x\" }", "package NAMES", "Installs packages.", None),
        ("step s on a { file \"/a\", mo‸de: 1 }", "mode: mode", "Permissions", None),
        ("let a2 = sho‸ut(\"x\")\nbroken (", "shout(text)", "Upper-cases text.", None),
        (
            "call net.wa‸it()",
            "task wait target: string, [patience: duration]",
            "Waits for a URL.",
            Some(("std/net", 8, 5)),
        ),
        ("let u = net.u‸rl(a)", "fn url(h)", "The URL of a host.", Some(("std/net", 5, 3))),
        ("step s on c { report first.to‸ken }", "step first on a { output token = 1 }", "", Some(("site.kf", 7, 25))),
        ("step s on c‸ {}", "host c, address: \"192.0.2.3\", groups: [\"db\"]", "", Some(("site.kf", 6, 5))),
    ] {
        let (document, at) = at_cursor(marked);
        let hover = document.hover(at).unwrap_or_else(|| panic!("{marked}"));
        assert_eq!((hover.usage.as_str(), hover.doc.as_str()), (usage, doc));
        let found =
            document.definition(at).map(|found| (found.path, found.range.start.line, found.range.start.character));
        assert_eq!(found, place.map(|(path, line, character)| (path.into(), line, character)), "{marked}");
    }
}

#[test]
fn diagnostics_count_utf16_units_and_include_planning() {
    let found = open("let a = [\"😀é\", nope]\r\n").diagnostics();
    assert_eq!((found.len(), found[0].0.start.character, found[0].0.end.character), (1, 16, 20));
    assert!(open("step a { after a }").diagnostics()[0].1.message.contains("circle"));
    assert_eq!(open("param needed: int\ngroup nodes\nlet first = nodes[0]").diagnostics(), []);
}

#[test]
fn the_outline_nests() {
    let outline = open(SAMPLE).outline();
    let release = outline.iter().find(|symbol| symbol.name == "release").unwrap();
    assert_eq!(
        release.children.iter().map(|child| child.name.as_str()).collect::<Vec<_>>(),
        ["site", "drain", "configure"]
    );
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn half_typed_text_is_answered_in_range(text in mutated(), cut in any::<prop::sample::Index>(), back in 0..4usize) {
        let text: String = text.chars().take(cut.index(text.chars().count())).collect();
        let lines = text.split(['\n', '\r']).count();
        let (document, at) = (open(&text), Position { line: lines.saturating_sub(back), character: cut.index(60) });
        prop_assert!(document.completions(at).iter().all(|completion| !completion.label.is_empty()));
        prop_assert!(document.hover(at).is_none_or(|hover| hover.range.start.line < lines));
        prop_assert!(document.diagnostics().iter().all(|(range, _)| range.start <= range.end && range.end.line < lines));
        prop_assert!(document.outline().iter().all(|symbol| symbol.range.start <= symbol.name_range.start));
    }
}
