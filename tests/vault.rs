//! Secrets from where people keep them: files that the real `ansible-vault` has encrypted, pipes and password files.

use std::fs::File;

use crate::support::{Running, Sandbox, output_of};

const OPEN: [&str; 4] = ["-i", "hosts", "--vault-password-file", "key"];

fn ansible_vault(sandbox: &Sandbox, arguments: &[&str]) -> String {
    output_of(sandbox.program("ansible-vault").env("LC_ALL", "C.UTF-8").args(arguments))
}

/// `a` has an encrypted file and an encrypted value, and `plain` has neither.
fn site() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("key", "open sesame\n");
    sandbox.write("hosts", "plain\n[web]\na\n[all:vars]\nansible_connection=local\n");
    sandbox.write("group_vars/web/vault.yml", "vault_db: in-a-file\npin: 12345678\nport: 5432\n");
    ansible_vault(&sandbox, &["encrypt", "--vault-password-file", "key", "group_vars/web/vault.yml"]);
    let inline =
        ansible_vault(&sandbox, &["encrypt_string", "--vault-id", "prod@key", "-n", "api", "ïn-a-value {{ x }}"]);
    let rest = "url: 'pg://{{ vault_db }}@db'\nsum: '{{ vault_db | md5 }}'\nadmin_password: in-the-clear";
    sandbox.write("host_vars/a.yml", format!("{inline}\n{rest}\n").replace('\n', "\r\n"));
    sandbox
}

#[track_caller]
fn stores_none(sandbox: &Sandbox, secrets: &[&str]) {
    let stored = sandbox.sh("find state -type f -exec cat {} +");
    assert!(stored.contains("sources") || stored.contains("inputs"));
    assert_eq!(secrets.iter().find(|secret| stored.contains(**secret)), None);
}

#[test]
fn vaulted_variables_reach_the_host_and_are_read_again_to_go_on() {
    let sandbox = site();
    let recipe = r#"group web
        param vault_db: secret
        step first on web { rollback { run `echo {{ host.url }} > undone` }; run `echo {{ host.sum }} {{ vault_db }}` }
        step second on web {
          confirm "Go on?"
          file "out", content: "{{ host.url }} {{ host.api }} {{ host.pin }} {{ host.port + 1 }} {{ host.admin_password }}"
        }"#;
    let sum = sandbox.sh("printf in-a-file | md5sum");
    let secrets = ["in-a-file", "n-a-value", "12345678", "in-the-clear", &sum[..32], "open sesame"];
    let paused = sandbox.run(recipe, &[&OPEN[..], &["--json"]].concat()).exits(4);
    assert!(!secrets.iter().any(|secret| paused.text().contains(secret)), "{paused}");
    stores_none(&sandbox, &secrets);

    sandbox.kflow(&["resume", "--approve", "second"]).ok().never_says("in-a-file");
    assert_eq!(sandbox.read("out"), "pg://in-a-file@db ïn-a-value {{ x }} 12345678 5433 in-the-clear");
    stores_none(&sandbox, &secrets);

    let run = paused.events()[0]["run"].as_str().unwrap().to_owned();
    sandbox.sh("mkdir moved; mv hosts group_vars host_vars moved");
    sandbox.kflow(&["rollback", &run]).exits(2).says("name it with -i");
    sandbox.kflow(&["rollback", &run, "-i", "moved/hosts"]).ok();
    assert_eq!(sandbox.read("undone"), "pg://in-a-file@db\n");
}

#[test]
fn a_secret_that_has_changed_is_never_taken_for_the_old_one() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts", "a ansible_connection=local db_password=first-one\n");
    let ran =
        sandbox.run(r#"step s on all { file "{{ host.db_password }}", content: "" }"#, &["-i", "hosts", "--json"]);
    sandbox.write("hosts", "a ansible_connection=local db_password=other-one\n");
    sandbox.kflow(&["rollback", ran.ok().events()[0]["run"].as_str().unwrap()]).exits(3).says("no longer has");
    assert!(sandbox.exists("first-one"));
}

#[test]
fn a_missing_or_wrong_password_stops_only_what_needs_it() {
    let sandbox = site();
    let on = |host: &str| format!("step s on hosts[\"{host}\"] {{ report \"{{{{ host.api ?? 'none' }}}}\" }}");
    sandbox.run(&on("plain"), &["-i", "hosts"]).ok();
    sandbox.run(&on("a"), &["-i", "hosts"]).exits(2).says("vault.yml is encrypted").says("--vault-password-file");
    sandbox.write_executable("key", "#!/bin/sh\necho open sesame\n");
    sandbox.run(&on("a"), &OPEN).ok().says("[secret]");
    sandbox.write("key", "open barley\n");
    sandbox.run(&on("a"), &OPEN).exits(2).says("the vault password is wrong");
    sandbox.sh("rm -r group_vars");
    assert_ne!(sandbox.run(&on("a"), &OPEN).says("`api` can't be decrypted: the vault password is wrong").code, 0);
}

#[test]
fn parameters_come_from_an_encrypted_file_or_a_pipe() {
    let sandbox = Sandbox::new();
    sandbox.recipe("param token: secret\nstep s { file \"out\", content: token }");
    sandbox.write("key", "open sesame");
    sandbox.write("vars.yml", "token: from-a-vault\n");
    ansible_vault(&sandbox, &["encrypt", "--vault-password-file", "key", "vars.yml"]);
    sandbox.kflow(&["run", "recipe.kf", "--vars", "vars.yml"]).exits(2).says("give --vault-password-file");
    sandbox.kflow(&["run", "recipe.kf", "--vars", "vars.yml", "--vault-password-file", "key"]).ok();
    assert_eq!(sandbox.read("out"), "from-a-vault");

    let piped = |text: &str| {
        let input = File::open(sandbox.write("input", text)).unwrap();
        Running::start(sandbox.command(&["run", "recipe.kf", "--vars", "-"]).stdin(input)).wait()
    };
    for (text, token) in [("token: a=yaml", "a=yaml"), ("{\"token\": \"json\"}", "json"), ("token = 'toml'", "toml")] {
        piped(text).ok().never_says("--vars");
        assert_eq!(sandbox.read("out"), token);
    }
    piped("").exits(2).says("is empty");
    stores_none(&sandbox, &["from-a-vault", "a=yaml"]);
}

#[test]
fn a_lasting_password_is_made_once_and_only_by_a_real_run() {
    let sandbox = Sandbox::new();
    let recipe = r#"host a, local: true
        host b, local: true
        step s on all { file "{{ host.name }}.conf", content: lasting_password("kept/db") }"#;
    sandbox.run(recipe, &["--dry-run"]).ok();
    assert!(!sandbox.exists("kept"));
    let (ran, password) = (sandbox.run(recipe, &["--json"]).ok(), sandbox.read("kept/db"));
    assert_eq!((password.len(), sandbox.sh("stat -c %a kept/db").as_str()), (33, "600\n"));
    assert_eq!([sandbox.read("a.conf"), sandbox.read("b.conf")], [password.trim(); 2]);
    ran.never_says(password.trim());
    assert_eq!(sandbox.run(recipe, &["--json"]).ok().status("s@a"), "ok");
    stores_none(&sandbox, &[password.trim()]);

    let lines = r#"let old = sh(`echo old`).text; rollback { run `echo {{ old }} > undone` }; run `true`
        file "c.conf", content: lasting_password("kept/db")"#;
    let ran = sandbox.run(&format!("step s {{ {lines} }}"), &["--json"]).ok().never_says(password.trim());
    sandbox.kflow(&["rollback", ran.events()[0]["run"].as_str().unwrap()]).ok();
    assert_eq!([sandbox.read("undone"), sandbox.read("kept/db")], ["old\n".into(), password]);
}
