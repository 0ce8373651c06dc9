//! `doc`, `new`, completions and man pages; and that all which the project ships or shows still compiles.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Sandbox, output_of};

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files(pattern: &str) -> Vec<PathBuf> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(project().to_str().unwrap()));
    glob::glob(&pattern).unwrap().map(Result::unwrap).collect()
}

#[test]
fn the_reference_is_current() {
    for chapter in ["actions", "statements", "functions", "tests", "std", "recipes"] {
        let made = Sandbox::new().kflow(&["doc", "--markdown", chapter]).ok().stdout;
        let page = format!("docs/reference/{chapter}.md");
        let is_current = fs::read_to_string(project().join(&page)).is_ok_and(|text| text == made);
        assert!(is_current, "{page} is out of date: cargo run -q -- doc --markdown {chapter} > {page}");
    }
}

#[test]
fn every_recipe_in_the_manual_compiles() {
    let sandbox = Sandbox::new();
    let kflow = kflow::Kflow::builder().build();
    let mut compiled = 0;
    for page in [files("README.md"), files("docs/**/*.md")].concat() {
        let text = fs::read_to_string(&page).unwrap();
        let mut lines = text.lines().enumerate();
        while let Some((number, opening)) = lines.next() {
            let Some(fence) = opening.trim().strip_suffix("kf").filter(|fence| fence.starts_with("```")) else {
                continue;
            };
            let block: Vec<&str> =
                lines.by_ref().map(|(_, line)| line).take_while(|line| line.trim() != fence).collect();
            if let Err(mistakes) = kflow.load(sandbox.write("block.kf", block.join("\n") + "\n")) {
                panic!("the block at {}:{} does not compile:\n{mistakes}", page.display(), number + 1);
            }
            compiled += 1;
        }
    }
    assert!(compiled > 0, "the manual shows no recipe");
}

#[test]
fn every_shipped_recipe_and_example_checks_clean_and_plans_offline() {
    let sandbox = Sandbox::new();
    let recipes = [files("recipes/*.kf"), files("examples/**/*.kf")].concat();
    assert!(recipes.len() >= kflow_stdlib::recipes().len());
    for recipe in recipes {
        let path = recipe.to_str().unwrap();
        assert_eq!(sandbox.kflow(&["check", path]).ok().stderr, "", "{path}");
        sandbox.kflow(&["run", "--offline", path]).ok();
    }
}

#[test]
fn doc_finds_each_kind_of_topic() {
    let sandbox = Sandbox::new();
    sandbox.write("own.kf", "# Mine.\nparam port: int = 80, doc: \"Where it listens\"\n");
    let topics = [
        ("file", "validate"),
        ("watch", "tolerate: N"),
        ("rollback", "rollback none"),
        ("ip_add", "ip_add(ip, n)"),
        ("std/node", "call node.hostname("),
        ("node.hostname", "call node.hostname("),
        ("pve-3node", "first_address"),
        ("own.kf", "port  int  80  Where it listens"),
    ];
    for (topic, expected) in topics {
        sandbox.kflow(&["doc", topic]).ok().says(expected);
    }
    sandbox.kflow(&["doc"]).ok().says("std/system/containerd").says("download");
    sandbox.kflow(&["doc", "servise"]).exits(2).says("did you mean `service`?");
    sandbox.kflow(&["doc", "node.hostnmae"]).exits(2).says("did you mean `node.hostname`?");
}

#[test]
fn the_starter_runs_and_rolls_back_as_it_says() {
    let sandbox = Sandbox::new();
    sandbox.kflow(&["new"]).ok().says("kflow run first.kf");
    let folder = format!("folder={}", sandbox.path("site").display());
    sandbox.kflow(&["run", "first.kf", "--set", &folder, "--dry-run"]).ok();
    sandbox.kflow(&["run", "first.kf", "--set", &folder]).ok().never_says("warning");
    sandbox.kflow(&["run", "first.kf", "--set", &folder, "--set", "greeting="]).exits(1);
    assert_eq!(sandbox.read("site/index.txt"), "Hello from local\n");
    sandbox.kflow(&["rollback"]).exits(2).says("The newest is").says("(first, rolled back)");
}

#[test]
fn new_never_overwrites() {
    let sandbox = Sandbox::new();
    sandbox.write("first.kf", "mine");
    sandbox.write("pve-3node.vars.toml", "mine");
    sandbox.kflow(&["new", "first.kf"]).exits(2).says("first.kf exists already");
    sandbox.kflow(&["new", "pve-3node"]).exits(2).says("pve-3node.vars.toml");
    assert_eq!([sandbox.read("first.kf"), sandbox.read("pve-3node.vars.toml")], ["mine", "mine"]);
    assert!(!sandbox.exists("pve-3node.kf"));
}

#[test]
fn each_vars_file_sets_nothing_until_it_is_uncommented_and_then_is_valid() {
    let sandbox = Sandbox::new();
    for (name, _) in kflow_stdlib::recipes() {
        sandbox.kflow(&["new", name]).ok();
        let (recipe, vars) = match *name {
            "cluster" => ("cluster".into(), "cluster.toml".into()),
            _ => (format!("{name}.kf"), format!("{name}.vars.toml")),
        };
        assert!(kflow::inputs::read_vars(&sandbox.path(&vars)).unwrap().is_empty());
        sandbox.write(&vars, sandbox.read(&vars).replace("\n# ", "\n"));
        assert!(!kflow::inputs::read_vars(&sandbox.path(&vars)).unwrap().is_empty());
        sandbox.kflow(&["check", &recipe, "--vars", &vars]).ok();
    }
}

#[test]
fn bash_completes_flags() {
    let sandbox = Sandbox::new();
    sandbox.write("completions", sandbox.kflow(&["completions", "bash"]).ok().stdout);
    let script =
        ". ./completions; COMP_WORDS=(kflow run --dr); COMP_CWORD=2; _kflow kflow --dr run; echo \"${COMPREPLY[@]}\"";
    assert_eq!(output_of(sandbox.program("bash").args(["-c", script])), "--dry-run\n");
}

#[test]
fn there_is_a_man_page_for_each_subcommand() {
    let sandbox = Sandbox::new();
    sandbox.kflow(&["man"]).ok().says(".TH kflow 1").says("Exit codes");
    sandbox.kflow(&["man", "--dir", "man1"]).ok();
    assert!(sandbox.read("man1/kflow-resume.1").contains("assume\\-done"));
}

#[test]
fn a_records_mistakes_name_their_lines_in_each_format() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "shared/team/types.kf",
        "record Disk { size: int }\nrecord Site { endpoint: string, disks: list<Disk> }",
    );
    sandbox.write("site.kf", "use team/types\nparam site: types.Site\nstep s { report site.endpoint }");
    let files = [
        ("v.toml", "[site]\nendpiont = 'a'\n[[site.disks]]\nsize = 1\n[[site.disks]]\nsize = 'x'\n[[site.disks]]\n"),
        ("v.yaml", "site:\n  endpiont: a\n  disks:\n    - size: 1\n\n    - size: x\n    - {}\n"),
        ("v.json", "{\"site\": {\n\"endpiont\": \"a\",\n\"disks\": [\n{\"size\": 1},\n\n{\"size\": \"x\"},\n{}]}}"),
    ];
    for (name, text) in files {
        sandbox.write(name, format!("\u{feff}{}", text.replace('\n', "\r\n")));
        let said = sandbox.kflow(&["check", "site.kf", "--path", "shared", "--vars", name]).stderr;
        let wanted = format!(
            "error: {name}:2: `site` has no field `endpiont`; did you mean `endpoint`?\n       \
             {name}:6: `site.disks[1].size` must be an int, not a string\n       \
             {name}:7: `site.disks[2]` needs the field `size` (int)\n"
        );
        assert_eq!(said, wanted);
    }
    let described = sandbox.kflow(&["doc", "site.kf", "--path", "shared"]).ok().stdout;
    assert!(described.contains("record Disk") && described.contains("list<Disk>"), "{described}");
}
