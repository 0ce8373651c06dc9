//! A planted secret is looked for in everything that kflow prints, stores or starts.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::{Fleet, Ran};

const KEY: &str = "pl4nted'S3cret\"key";
const MADE: &str = "m4de-during-the-run";
const OLD: &str = "the-0ld-unknown-key";

const STEPS: &str = r#"param key: secret
step token on web {
  let r = run `printf 'm4de-%s-the-run\n' during`
  rollback none
  output value = secret(r.text)
}
step conf on web {
  let header = "Bearer {{ key }}"
  file "{{ host.dir }}/conf", content: "key={{ key }}\nauth={{ base64("user:" + key) }}\n"
  file "{{ host.dir }}/shouted", content: key.to_upper()
  edit "{{ host.dir }}/conf.json", set: #{ key: key, token: token.value }
  run `echo "$HEADER"; echo began >>$LOG; until test -e $ROOT/go; do sleep 0.02; done`, env: #{ HEADER: header }
  rollback { run `cat >$ROOT/revoked`, stdin: "{{ header }} {{ token.value }}" }
  report "using {{ key }} and {{ token.value }}"
}
step prove on web {
  check !exists("$ROOT/fail") || sh(`cat {{ host.dir }}/conf`).text == to_json([key, token.value])
}"#;

fn spellings() -> Vec<String> {
    let encoded = BASE64_STANDARD.encode(format!("user:{KEY}"));
    ["S3cret", "S3CRET", MADE, &encoded[8..24]].map(String::from).into()
}

#[track_caller]
fn assert_clean(place: &str, text: &[u8], spellings: &[String]) {
    let text = String::from_utf8_lossy(text);
    assert!(!spellings.iter().any(|secret| text.contains(secret)), "a secret is in {place}:\n{text}");
}

fn assert_clean_folder(folder: &Path, spellings: &[String], but: &str) {
    for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            assert_clean_folder(&path, spellings, but);
        } else if path.is_file() && !path.ends_with(but) {
            assert_clean(&path.to_string_lossy(), &fs::read(&path).unwrap_or_default(), spellings);
        }
    }
}

fn assert_nowhere(fleet: &Fleet, ran: &Ran) {
    let id = fleet.runs().pop().unwrap();
    let graphs = ["text", "json", "html"].map(|format| fleet.kflow(&["graph", "--run", &id, "--format", format]).ok());
    for ran in [ran, &fleet.kflow(&["show", &id]).ok()].into_iter().chain(&graphs) {
        assert_clean("the output", ran.text().as_bytes(), &[spellings(), vec![OLD.into()]].concat());
    }
    assert_clean_folder(&fleet.path("state"), &[spellings(), vec![OLD.into()]].concat(), "nothing");
    assert_clean_folder(&fleet.sshd.files().path("host-state"), &spellings(), "nothing");
}

fn planted() -> Fleet {
    let mut fleet = Fleet::of(1);
    fleet.sandbox.env("KFLOW_PARAM_KEY", KEY);
    fleet.write("hosts/h1/conf", format!("key={OLD}\n"));
    fleet
}

#[test]
fn after_success_and_a_dry_run() {
    let fleet = planted();
    fleet.write("go", "");
    let dry = fleet.run(STEPS, &["--dry-run"]).ok().says("withheld").never_says(OLD);
    assert_clean("the dry run", dry.text().as_bytes(), &spellings());
    assert_nowhere(&fleet, &fleet.run(STEPS, &["--json"]).ok());
    assert!(fleet.read("hosts/h1/conf").contains(KEY) && fleet.read("hosts/h1/conf.json").contains(MADE));
}

#[test]
fn after_a_failure() {
    let fleet = planted();
    fleet.write("go", "");
    fleet.write("fail", "");
    assert_nowhere(&fleet, &fleet.run(STEPS, &[]).exits(1));
    assert_eq!(fleet.read("revoked"), format!("Bearer {KEY} {MADE}"));
}

#[test]
fn while_running_and_after_a_resume() {
    let mut fleet = planted();
    let mut running = fleet.start(STEPS, &[]);
    running.wait_until("the command begins", || !fleet.log().is_empty());
    for process in fs::read_dir("/proc").unwrap() {
        assert_clean(
            "a command line",
            &fs::read(process.unwrap().path().join("cmdline")).unwrap_or_default(),
            &spellings(),
        );
    }
    running.kill();
    assert_clean_folder(&fleet.path("state"), &spellings(), "secrets.jsonl");
    assert_clean_folder(&fleet.path("state"), &["S3cret".into()], "nothing");

    fleet.write("go", "");
    fleet.sandbox.env("KFLOW_PARAM_KEY", "another");
    fleet.kflow(&["resume"]).exits(2).says("not the secret");
    fleet.write("fail", "");
    fleet.sandbox.env("KFLOW_PARAM_KEY", KEY);
    assert_nowhere(&fleet, &fleet.kflow(&["resume"]).exits(1));
    assert_eq!(fleet.read("revoked"), format!("Bearer {KEY} {MADE}"));
}

#[test]
fn a_secret_from_the_environment_is_asked_for_again_and_never_stored() {
    let mut fleet = Fleet::of(1);
    fleet.sandbox.env("TOKEN", KEY);
    let steps =
        "let token = secret(env(\"TOKEN\"))\nstep a on web {\nconfirm \"go?\"\nfile \"$ROOT/t\", content: token\n}";
    fleet.run(steps, &[]).exits(4);
    assert_clean_folder(&fleet.path("state"), &spellings(), "nothing");
    crate::support::Running::start(fleet.command(&["resume"]).env_remove("TOKEN")).wait().exits(2).says("TOKEN");
    fleet.kflow(&["resume", "--approve", "a"]).ok();
    assert_eq!(fleet.read("t"), KEY);
}

#[test]
fn a_secret_command_keeps_its_output_out_of_every_record() {
    let fleet = Fleet::of(1);
    let steps =
        "step a on web {\nlet r = run `printf '{\"t\":\"m4de-%s-the-run\"}' during`, secret: true\nlet t = r.json().t
      file \"$ROOT/t\", content: t\nrun `cat $ROOT/t; false`\nrollback none\n}";
    assert_nowhere(&fleet, &fleet.run(steps, &["--json"]).exits(1));
}

#[test]
fn what_is_derived_from_a_secret_stays_hidden_in_later_steps_and_in_operands() {
    for condition in ["key.to_upper() == \"x\"", "loud == \"x\"", "a.loud == \"x\""] {
        let fleet = planted();
        let steps = format!(
            r#"param key: secret
            step a on web {{
              let r = run `printf '{{"t":"m4de-%s-the-run"}}' during`, secret: true
              rollback none
              output token = r.json().t
              output loud = key.to_upper()
            }}
            step b on web {{
              let token = a.token
              file "$ROOT/one", content: token
              file "$ROOT/other", content: a.loud
            }}
            step c on web {{
              let loud = key.to_upper()
              check {condition}
            }}"#
        );
        assert_nowhere(&fleet, &fleet.run(&steps, &["--json"]).exits(1).says("withheld").says("does not hold"));
    }
}

#[test]
fn a_run_whose_secret_is_a_word_of_its_recipe_is_shown_and_abandoned_without_it() {
    let fleet = Fleet::of(1);
    let steps = "param key: secret\nstep postgres on web { dir \"$ROOT/a\" }\nstep b on web { confirm \"go?\" }";
    fleet.run(steps, &["--set", "key=postgres"]).exits(4);
    fleet.kflow(&["show"]).ok();
    fleet.kflow(&["abandon"]).ok();
}

#[test]
fn an_inventorys_password_waits_in_the_vault_only_until_the_run_ends() {
    let fleet = Fleet::of(1);
    fleet.write("hosts.ini", "[db]\ndb1 ansible_connection=local ansible_become_password=pl4nted-S3cret\n");
    fleet.sandbox.run("step a on all {\ndir \"$ROOT/a\"\nconfirm \"go?\"\n}", &["-i", "hosts.ini"]).exits(4);
    assert_clean_folder(&fleet.path("state"), &spellings(), "secrets.jsonl");
    assert_nowhere(&fleet, &fleet.kflow(&["resume", "--approve", "a"]).ok());
}
