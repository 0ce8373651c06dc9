//! `kflow graph` in each format. `tests/browser/run` opens the pictures in a real browser.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::{Sandbox, output_of};

const RELEASE: &str = include_str!("browser/release.kf");
const MARKUP: &str = r#"<b>&amp;"]; x\"#;
const FORMATS: [&str; 6] = ["text", "dot", "mermaid", "svg", "html", "json"];

fn release() -> Sandbox {
    let mut sandbox = Sandbox::new();
    let root = sandbox.path("hosts");
    sandbox.env("KFLOW_PARAM_KEY", "correct-horse").env("KFLOW_PARAM_ROOT", root).recipe(RELEASE);
    sandbox
}

#[track_caller]
fn graph(sandbox: &Sandbox, format: &str, flags: &[&str]) -> String {
    sandbox.kflow(&[&["graph", "recipe.kf", "--format", format], flags].concat()).ok().stdout
}

#[track_caller]
fn json_of(sandbox: &Sandbox, flags: &[&str]) -> Value {
    serde_json::from_str(&graph(sandbox, "json", flags)).unwrap()
}

fn node<'a>(graph: &'a Value, id: &str) -> &'a Value {
    graph["nodes"].as_array().unwrap().iter().find(|node| node["id"] == id).unwrap_or_else(|| panic!("no node {id}"))
}

/// Fails the release on web3, and gives the run's id.
fn failed_run(sandbox: &Sandbox, flags: &[&str]) -> String {
    let ran = sandbox.kflow(&[&["run", "recipe.kf", "--approve", "migrate", "--json"], flags].concat()).exits(1);
    ran.events_named("run_started")[0]["run"].as_str().unwrap().to_owned()
}

#[test]
fn the_text_shows_stages_lanes_and_badges() {
    let expected = "\
recipe: 26 steps on 4 hosts

■ stage prepare
│ ●     folder       web1, web2, web3
│ ├─┬─╮
│ ● │ │ key          web1, web2, web3
│ │ ● │ notes plain  web1, web2, web3
│ │ │ ● legacy       web1, web2, web3
│ ├─┴─╯
│ ●     ready        web1, web2, web3
│
● migrate  lb  [irreversible]  [needs approval]
■ stage release  rolling, 3 batches · watch site
│ ● drain      web1, web2, web3  via lb  [temporary]
│ ● configure  web1, web2, web3
│ ● smoke      web1, web2, web3
│
■ stage announce
  ● done  lb
";
    assert_eq!(graph(&release(), "text", &[]), expected);
}

#[test]
fn every_form_and_the_run_name_the_host_of_a_via() {
    let sandbox = release();
    for format in ["text", "dot", "mermaid", "svg", "html"] {
        assert!(graph(&sandbox, format, &[]).contains("via lb"), "{format}");
    }
    let ran = sandbox.kflow(&["run", "recipe.kf", "--approve", "migrate"]).exits(1);
    ran.says("release.drain@web1 via lb (").says("release.configure@web1 (");

    sandbox.recipe(
        r#"host a, local: true, vars: #{ peer: "b" }
        host b, local: true, vars: #{ peer: "b" }
        step paired on all { via hosts[host.peer]; report "x" }
        step found on a { via hosts[read("/leader")]; report "x" }"#,
    );
    let json = json_of(&sandbox, &[]);
    let via = |id| json!([node(&json, id)["via"], node(&json, id)["via_unknown"]]);
    assert_eq!(
        ["paired@a", "paired@b", "found@a"].map(via),
        [json!([["b"], false]), json!([[], false]), json!([[], true])]
    );
    assert!(graph(&sandbox, "text", &[]).contains("found   a  via a host chosen at run time"));
}

#[test]
fn each_step_has_its_way_back() {
    let steps = [
        ("no_change", "check `true`"),
        ("automatic", "file \"/a\", content: \"\""),
        ("none", "run `a`"),
        ("none", "reboot"),
        ("partial", "dir \"/a\"; run `a`"),
        ("block", "if changed { run `a` }; rollback { run `b` }"),
        ("conditional", "run `a`; if changed { rollback { run `b` } }"),
        ("needless", "run `a`; rollback none"),
        ("block", "undone \"a\""),
        ("partial", "undone \"a\"; run `b`"),
        ("irreversible", "forever \"a\""),
    ];
    let actions = "action undone(name: string) { run `a {{ name }}`; rollback { run `b` } }\n\
        action forever(name: string) { confirm \"Sure?\"; irreversible \"gone\"; run `a {{ name }}` }\n";
    let sandbox = Sandbox::new();
    let text: Vec<_> = steps.iter().enumerate().map(|(at, (_, lines))| format!("step s{at} {{ {lines} }}")).collect();
    sandbox.recipe(&(actions.to_owned() + text.join("\n").as_str()));
    let json = json_of(&sandbox, &[]);
    for (at, (expected, lines)) in steps.iter().enumerate() {
        assert_eq!(node(&json, &format!("s{at}@local"))["way_back"], *expected, "{lines}");
    }
    let in_action = node(&json, "s10@local");
    assert_eq!([&in_action["irreversible"], &in_action["approval"]], [true, true]);
}

#[test]
fn what_the_journal_says_of_a_rollback_is_what_then_happens() {
    let sandbox = Sandbox::new();
    let recipe = r#"
      recipe "named"
      step early { dir "$ROOT/early" }
      step forever { irreversible "gone"; run `true` }
      step bare { run `true` }
      step covered { run `touch $ROOT/a`; rollback { run `rm $ROOT/a` } }
      step written { file "$ROOT/b", content: "new\n" }
      step idle { report "x" }"#;
    let id = sandbox.run(recipe, &["--json"]).ok().events()[0]["run"].as_str().unwrap().to_owned();
    let names = ["early", "forever", "bare", "covered", "written", "idle"].map(|name| format!("{name}@local"));
    let has = |list: &Value| list.as_array().is_some_and(|list| !list.is_empty());
    let fates = |json: &Value, part: &str, done: &str| {
        names.each_ref().map(|id| (has(&node(json, id)[part][done]), has(&node(json, id)[part]["left"])))
    };
    let expected = [(false, true), (false, true), (false, true), (true, false), (true, false), (false, false)];
    assert_eq!(fates(&json_of(&sandbox, &["--run", &id]), "rollback", "changes"), expected);
    let asked = json_of(&sandbox, &["--run", &id, "--dry-run"]);
    assert_eq!(fates(&asked, "rollback", "changes"), expected);
    assert!(node(&asked, "written@local")["rollback"]["changes"][0]["diff"].as_str().unwrap().contains("-new"));
    assert!(graph(&sandbox, "text", &["--run", &id]).contains("left in place: irreversible: gone"));

    sandbox.kflow(&["rollback", &id]).exits(3);
    assert_eq!(fates(&json_of(&sandbox, &["--run", &id]), "undo", "undone"), expected);
}

#[test]
fn a_note_alone_is_not_shown_as_an_undo() {
    let ran = Sandbox::new().run("step s { run `false`; rollback { run `true` } }", &[]).exits(1);
    ran.says("any part that it did stays").never_says("↶").never_says("rolled back");
}

#[test]
fn a_damaged_run_is_an_error_and_no_page() {
    let sandbox = release();
    let id = failed_run(&sandbox, &[]);
    let journal = format!("state/runs/{id}/journal.jsonl");
    sandbox.write(&journal, sandbox.read(&journal).replacen("prepare.folder", "prepare.fodder", 1));
    let ran = sandbox.kflow(&["graph", "--run", &id, "--format", "html"]).exits(2).says("is damaged");
    assert_eq!(ran.stdout, "");
}

#[test]
fn a_secret_in_the_source_stays_off_the_page() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        r#"action login(name: string) { run `login {{ name }}`, stdin: secret("in-an\"action"); rollback none }
        stage s { watch w { check sh(`up`, #{ stdin: secret("in-a-watch") }).ok }; step s { login "me" } }"#,
    );
    let page = graph(&sandbox, "html", &[]);
    assert!(page.contains("stdin: secret(") && !page.contains("in-an") && !page.contains("in-a-watch"));
}

#[test]
fn a_thousand_hosts_take_no_more_lines_than_three() {
    let sandbox = release();
    for format in ["text", "mermaid", "svg"] {
        let fleet = graph(&sandbox, format, &["--set", "fleet=1000"]);
        assert_eq!(fleet.lines().count(), graph(&sandbox, format, &[]).lines().count());
        assert!(fleet.contains("1000 batches"), "{fleet}");
    }
}

#[test]
fn a_wide_fork_is_put_in_words() {
    let sandbox = Sandbox::new();
    sandbox.recipe("step first { report \"x\" }\nparallel { for n in 0..9 { step \"p{{ n }}\" { report \"x\" } } }");
    assert_eq!(graph(&sandbox, "text", &[]).matches("(after first)").count(), 9);
    assert!(graph(&sandbox, "svg", &[]).contains("in parallel"));
}

#[test]
fn json_has_every_node_and_only_barriers_lack_a_host() {
    let graph = json_of(&release(), &[]);
    let nodes = graph["nodes"].as_array().unwrap();
    let ids: HashSet<&str> = nodes.iter().map(|node| node["id"].as_str().unwrap()).collect();
    assert_eq!(ids.len(), nodes.len());
    assert_eq!(nodes.iter().filter(|node| node["kind"] == "step").count(), 26);
    assert!(nodes.iter().all(|node| (node["kind"] == "barrier") != node["id"].as_str().unwrap().contains('@')));
    let edges = graph["edges"].as_array().unwrap();
    assert!(
        edges
            .iter()
            .all(|edge| ids.contains(edge["from"].as_str().unwrap()) && ids.contains(edge["to"].as_str().unwrap()))
    );
    assert!(edges.iter().any(|edge| edge["from"] == "release.drain@web2" && edge["to"] == "release.configure@web2"));
    assert_eq!(node(&graph, "migrate@lb")["irreversible"], true);
}

#[test]
fn a_dry_run_and_a_saved_run_mark_their_nodes() {
    let sandbox = release();
    let preview = json_of(&sandbox, &["--dry-run"]);
    assert_eq!(node(&preview, "prepare.folder@web1")["status"], "would_change");
    assert!(!sandbox.exists("hosts"));

    let id = failed_run(&sandbox, &[]);
    let run = json_of(&sandbox, &["--run", &id]);
    let expected = [
        ("release.configure@web2", "changed"),
        ("release.configure@web3", "undone"),
        ("release.smoke@web3", "failed"),
        ("prepare.legacy@web1", "skipped"),
        ("announce.done@lb", "not_run"),
    ];
    for (id, status) in expected {
        assert_eq!(node(&run, id)["status"], status, "{id}");
    }
    sandbox.kflow(&["graph", "other.kf", "--run", &id]).exits(2);
}

#[test]
fn markup_stays_text_and_secrets_stay_out() {
    let sandbox = release();
    let id = failed_run(&sandbox, &["--set", &format!("odd={MARKUP}")]);
    for format in FORMATS {
        let drawn = graph(&sandbox, format, &["--run", &id, "--verbose"]);
        assert!(!drawn.contains("correct-horse"), "{format}");
        assert!(!drawn.contains("<b>") || ["text", "dot", "json"].contains(&format), "{format}");
        sandbox.write(&format!("graph.{format}"), drawn);
    }
    sandbox.write("graphviz.svg", output_of(sandbox.program("dot").args(["-Tsvg", "graph.dot"])));
    let read_back = "import sys, xml.etree.ElementTree as tree\nfor text in tree.parse(sys.argv[1]).findall('.//{*}text'): print(text.text)";
    for picture in ["graph.svg", "graphviz.svg"] {
        let texts = output_of(sandbox.program("python3").args(["-c", read_back, picture]));
        assert!(texts.contains(&format!("notes {MARKUP}")), "{picture}: {texts}");
    }
}

#[test]
fn the_critical_path_follows_the_slower_branch() {
    let sandbox = Sandbox::new();
    let recipe = r#"
      parallel {
        step slow { check exists("$ROOT/quick"), within: 3m, every: 50ms, holds: 300ms }
        step quick { file "$ROOT/quick", content: "" }
      }
      step last { report "x" }"#;
    let id = sandbox.run(recipe, &["--json"]).ok().events()[0]["run"].as_str().unwrap().to_owned();
    let page = graph(&sandbox, "html", &["--run", &id]);
    let data = page.split_once("type=\"application/json\">").unwrap().1.split_once("</script>").unwrap().0;
    let data: Value = serde_json::from_str(data).unwrap();
    let steps = data["items"].as_array().unwrap().iter();
    let critical: Vec<&Value> =
        steps.filter(|item| item["nodes"][0]["critical"] == true).map(|item| &item["name"]).collect();
    assert_eq!(critical, ["slow", "last"]);
}
