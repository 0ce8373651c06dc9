//! Records, optional values, typed lists and maps, and `name:`.

use std::sync::Arc;

use kflow_lang::{Inputs, Kind, Value};

use crate::support::*;

const SITE: &str = r#"
let usual = 5m
record Site {
  endpoint: string
  # How long one component may take.
  patience: duration = usual
  proxy: string?
  mode: string = "fast", one_of: ["fast", "safe"]
  disks: list<Disk> = []
}
record Disk { size: int, type: string = "ssd" }
fn url(site: Site) { "https://{{ site.endpoint }}" }
fn home() -> Site { #{ endpoint: "h", disks: [#{ size: 1 }, #{ size: 2, type: "hdd" }] } }
"#;

#[test]
fn a_map_becomes_a_record_with_its_defaults() {
    assert_values(
        SITE,
        &[
            ("url(#{ endpoint: \"a\" })", "\"https://a\""),
            ("home().patience", "5m"),
            ("home().proxy ?? \"none\"", "\"none\""),
            ("home().proxy != ()", "false"),
            ("home().disks.map(|disk| disk.type)", "[\"ssd\", \"hdd\"]"),
            ("[#{ endpoint: \"b\" }].map(url)", "[\"https://b\"]"),
            ("{ let size = 3; let disk: Disk = #{ size: }; disk }", "#{ size: 3, type: \"ssd\" }"),
            (
                "{ let site = #{ endpiont: 1 }; url(site) }",
                "error: `site` has no field `endpiont`; did you mean `endpoint`?",
            ),
            (
                "{ let site = #{ endpoint: \"a\", mode: \"sane\" }; url(site) }",
                "error: `site.mode` must be \"fast\" or \"safe\"",
            ),
        ],
    );
}

#[test]
fn a_misspelt_member_is_found_wherever_it_is_read() {
    let places = [
        "fn f(site: Site) { site.endpiont }",
        "fn f(sites: list<Site>) { sites.filter(|site| true).map(|site| site.endpiont) }",
        "fn f(sites: map<Site>) { for site in sites.values() { site.endpiont } }",
        "fn f(site: Site?) { let same = site ?? home(); same.endpiont ?? 1 }",
        "fn f() { (if true { home() } else { throw \"no\" })[\"endpiont\"] }",
        "fn f() { (home() + #{ patience: 1m }).endpiont }",
        "param site: Site\nfn f() { site.endpiont }",
        "let site: Site = home()\nfn f() { site.endpiont }",
        "task t(site: Site) { step s { retry 1, matching: site.endpiont } }",
        "task t(site: Site) { step s { run `a`; rollback { run `b {{ site.endpiont }}` } } }",
        "task t(sites: list<Site>) { for site in sites { require site.endpiont != \"\" } }",
        "step s { for site in [home()] { let other = site; file \"/a\", content: other.endpiont } }",
        "step a { output site = home() }\nstep b { report a.site.endpiont }",
    ];
    for place in places {
        let said = said(&format!("{SITE}{place}"));
        assert!(
            said.contains("Site has no field `endpiont`") && said.contains("did you mean `endpoint`?"),
            "{place}\n{said}"
        );
    }
}

#[test]
fn every_mistake_in_a_literal_is_shown_with_its_path() {
    let said =
        said(&format!("{SITE}let a = url(#{{ patiense: 1m, mode: \"sage\", disks: [#{{ size: \"1\" }}, #{{}}] }})"));
    for words in [
        "`site` needs the field `endpoint` (string)",
        "`site` has no field `patiense`",
        "did you mean `patience`?",
        "`site.mode` must be \"fast\" or \"safe\", not \"sage\"",
        "`site.disks[0].size` must be an int, not a string",
        "`site.disks[1]` needs the field `size` (int)",
    ] {
        assert!(said.contains(words), "{words}\n{said}");
    }
}

#[test]
fn mistakes_in_types_are_refused() {
    let wrong_record = format!("{SITE}let a = url(home().disks[0])");
    let wrong_option = format!("{SITE}step s {{ timeout home().endpoint }}");
    let wrong_result = format!("{SITE}fn f() -> Disk {{ if true {{ return #{{ sise: 1 }} }}; #{{ size: 1 }} }}");
    assert_says(&[
        ("record A { b: B? }\nrecord B { all: list<A> }", "a record can't contain itself: A -> B -> A"),
        ("record A { x: int = f(#{}) }\nfn f(a: A) { 1 }\nlet a = f(#{})", "this value depends on itself"),
        ("record A { x: int = \"1\" }", "`x` must be an int, not a string"),
        ("record A { x: int, x: int }", "the field `x` is given twice"),
        ("record a { x: int }", "starts with a capital letter"),
        ("record Site { x: int }\nparam p: Sitte", "did you mean `Site`?"),
        ("param p: string<int>", "`string` has no items to name"),
        ("record A { key: secret }\nparam p: A", "can't hold a secret inside it"),
        ("record A {\n  x int\n}", "expected `:`"),
        (&wrong_record, "`site` must be of type Site, not Disk"),
        (&wrong_option, "`limit` must be of type duration, not string"),
        (&wrong_result, "`f()` has no field `sise`"),
    ]);
}

#[test]
fn inputs_become_records() {
    let text = format!(
        "{SITE}param site: Site\nparam ports: list<int>\nparam note: string?\nstep s {{ output all = [site, ports, note] }}"
    );
    let site = r#"{"endpoint": "a", "patience": "90s", "disks": [{"size": 1}]}"#;
    let plan = plan_with(&text, Inputs::new().set_text("site", site).set_text("ports", "80, 443"));
    assert_eq!(
        first_output(&plan, "s@local", &Arc::default()).unwrap().to_string(),
        r#"[#{ endpoint: "a", patience: 1m30s, proxy: (), mode: "fast", disks: [#{ size: 1, type: "ssd" }] }, [80, 443], ()]"#
    );
    let said =
        said_with(&text, Inputs::new().set_text("site", r#"{"endpoint": 1, "prxy": ""}"#).set_text("ports", "80,x"));
    for words in ["`site.endpoint` must be a string, not an int", "did you mean `proxy`?", "`ports[1]` must be an int"]
    {
        assert!(said.contains(words), "{words}\n{said}");
    }
}

#[test]
fn a_secret_field_is_kept_secret() {
    let plan = plan(
        "record Login { key: secret }\ntask t(login: Login) { step s { report \"in\" } }\ncall t(login: #{ key: \"hunter22\" })",
    );
    assert_eq!(plan.secrets(), ["hunter22"]);
}

#[test]
fn an_absent_value_leaves_an_option_out() {
    let plan = plan(
        "task t(mode: mode?) { step s { file \"/a\", content: \"\", mode: } }\ncall t()\ncall t(mode: \"0600\") as u",
    );
    let mode = |id| {
        let step = step(&plan, id);
        let Kind::Action(call) = &step.body.statements[0].kind else { panic!("not an action") };
        plan.arguments(call, &frame(step), Arc::new(Recorder::default())).unwrap().get("mode").cloned()
    };
    assert_eq!([mode("t.s@local"), mode("u.s@local")], [None, Some(Value::from("0600"))]);
}

#[test]
fn a_name_alone_ends_with_its_line_unless_a_value_follows() {
    let text = "let within = 1s\nlet content = \"a\"\nstep s {\n  check true, within:\n  file \"/a\", content:\n  file \"/b\", content:\n    \"b\"\n  check true, within: }";
    assert_eq!(step(&plan(text), "s@local").body.statements.len(), 4);
    assert_says(&[("step s { check true, within: }", "`within` is not defined")]);
}

#[test]
fn the_new_forms_are_formatted() {
    let messy = "internal  record A{\na:list< int >?\n      b : int=1,one_of:[1]\n}\nfn f(a:A,b)->map<A>{let c:A=#{a:,b:};c}\ndefaults{retry 1;timeout 1s}\ncall t(a: ,b:)  when  x\n";
    let tidy = "internal record A {\n  a: list<int>?\n  b: int = 1, one_of: [1]\n}\nfn f(a: A, b) -> map<A> { let c: A = #{ a:, b: }; c }\ndefaults { retry 1; timeout 1s }\ncall t(a:, b:) when x\n";
    assert_eq!(kflow_lang::format("a.kf", messy).unwrap(), tidy);
}
