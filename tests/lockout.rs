//! A step that changes kflow's own key or sudo rule is tried on a new connection, while the old one can still undo it.

use crate::support::{Accounts, Sandbox, Sshd};

#[test]
fn a_step_that_takes_away_the_key_is_undone_unless_it_is_irreversible() {
    let sshd = Sshd::start();
    let (sandbox, keys) = (Sandbox::with_sshd(&sshd), sshd.files().path("authorized_keys"));
    let run = |lines: &str| sandbox.run(&format!("host h1\nlet keys = {keys:?}\nstep it on h1 {{ {lines} }}"), &[]);
    let before = sshd.files().read("authorized_keys");
    run(r#"file keys, content: """#).exits(1).says("would shut kflow out of h1");
    assert_eq!(sshd.files().read("authorized_keys"), before);
    run(&format!(r#"file keys, content: ""; line keys, {:?}"#, before.trim())).ok();
    run(r#"irreversible "the first key has done its work"; file keys, content: """#).ok();
}

#[test]
fn a_step_that_takes_away_the_sudo_rule_is_undone() {
    let sshd = Sshd::with_accounts(
        "",
        &Accounts::default().user("ops", None, "/bin/sh").sudoers("ops ALL=(ALL) NOPASSWD: ALL"),
    );
    let recipe = r#"host h1, user: "ops", sudo: true
        step it on h1 { line "/etc/sudoers", match: '^ops', absent: true }"#;
    Sandbox::with_sshd(&sshd).run(recipe, &[]).exits(1).says("would shut kflow out of h1");
    assert_eq!(sshd.ssh("ops@h1", "sudo -n id -un"), "root\n");
}
