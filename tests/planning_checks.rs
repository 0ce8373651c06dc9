//! Mistakes that `kflow check` finds only with the steps and the hosts side by side.

use crate::support::Sandbox;

#[test]
fn check_warns_of_a_restart_that_a_rollback_would_repeat_too_early() {
    let sandbox = Sandbox::new();
    let (file, restart) = ("file \"/etc/app.conf\", content: \"1\"", "service \"app\", restart:");
    let check = |steps: String| {
        sandbox.recipe(&format!("host web1, groups: [\"web\"]\nhost db1\n{steps}"));
        sandbox.kflow(&["check", "recipe.kf"]).ok()
    };
    check(format!("step a on web {{ {file} }}\nstep b on web {{ {restart} true }}")).says("restart: changed");
    check(format!("step a on db1 {{ {file} }}\nstep b on web {{ {restart} true }}")).never_says("warning");
    check(format!("step a on web {{ {file}\n{restart} changed }}")).never_says("warning");
}

#[test]
fn check_finds_a_misspelt_host_variable_once_the_hosts_are_known() {
    let sandbox = Sandbox::new();
    sandbox.write("hosts", "[web]\na http_port=80\n");
    sandbox.recipe("group web, example: [\"192.0.2.1\"]\nstep s on web { report \"{{ host.http_prot }}\" }");
    sandbox.kflow(&["check", "recipe.kf"]).ok();
    sandbox.kflow(&["check", "recipe.kf", "-i", "hosts"]).exits(2).says("did you mean `http_port`");
    sandbox.recipe("group web\nstep s on web { report \"{{ host?.http_prot ?? 80 }}\" }");
    sandbox.kflow(&["check", "recipe.kf", "-i", "hosts"]).ok();
}
