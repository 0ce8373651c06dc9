//! `kflow graph` in each format. `tests/browser/run` opens the pictures in a real browser.

use std::collections::HashSet;

use serde_json::Value;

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
│ ● drain      web1, web2, web3  [temporary]
│ ● configure  web1, web2, web3
│ ● smoke      web1, web2, web3
│
■ stage announce
  ● done  lb
";
    assert_eq!(graph(&release(), "text", &[]), expected);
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
    let graph: Value = serde_json::from_str(&graph(&release(), "json", &[])).unwrap();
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
    let preview: Value = serde_json::from_str(&graph(&sandbox, "json", &["--dry-run"])).unwrap();
    assert_eq!(node(&preview, "prepare.folder@web1")["status"], "would_change");
    assert!(!sandbox.exists("hosts"));

    let id = failed_run(&sandbox, &[]);
    let run: Value = serde_json::from_str(&graph(&sandbox, "json", &["--run", &id])).unwrap();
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
