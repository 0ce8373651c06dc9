//! Links that drop or stall in the middle of a change, and servers that allow few sessions.

use crate::support::{Proxy, Sandbox, Sshd};

fn through(proxy: &Proxy, steps: &str) -> String {
    format!("host far, address: \"127.0.0.1\", port: {}\n{steps}", proxy.port())
}

#[test]
fn a_command_whose_link_drops_runs_once_and_keeps_its_output() {
    let sshd = Sshd::start();
    let (sandbox, proxy) = (Sandbox::with_sshd(&sshd), Proxy::to(sshd.port()));
    let steps = r#"step it on far {
      rollback none
      let r = run `echo once >>runs; until [ -e go ]; do echo tick; sleep 0.05; done; echo end`, cwd: "$ROOT"
      check r.text.ends_with("end")
    }"#;
    sandbox.recipe(&through(&proxy, steps));
    let mut running = sandbox.spawn(&["run", "recipe.kf"]);
    running.wait_until("the command starts", || sandbox.exists("runs"));
    proxy.cut();
    running.wait_until("kflow connects again", || proxy.connections() > 1);
    sandbox.write("go", "");
    running.wait().ok();
    assert_eq!(sandbox.read("runs"), "once\n");
}

#[test]
fn an_upload_that_is_cut_installs_nothing_and_is_sent_again_only_once() {
    let sshd = Sshd::start();
    let (sandbox, proxy) = (Sandbox::with_sshd(&sshd), Proxy::to(sshd.port()));
    // If the rest of the content ever reached the shell, it would run.
    let content = format!("touch {}\n", sandbox.path("executed").display()).repeat(60_000);
    sandbox.write("source", &content);
    sandbox.write("t/file", "old");
    let recipe = through(&proxy, r#"step it on far { file "$ROOT/t/file", source: "source" }"#);
    proxy.cut_after(content.len() / 2);
    sandbox.run(&recipe, &[]).ok();
    assert!(proxy.connections() > 1);
    assert!(sandbox.read("t/file") == content && !sandbox.exists("executed"));
    assert_eq!(sandbox.sh("ls -A t"), "file\n");

    let before = proxy.bytes();
    sandbox.run(&recipe, &[]).ok();
    assert!(proxy.bytes() - before < content.len() / 10);
}

#[test]
fn a_link_that_died_while_idle_is_replaced() {
    let sshd = Sshd::start();
    let (sandbox, proxy) = (Sandbox::with_sshd(&sshd), Proxy::to(sshd.port()));
    let steps = r#"step first on far { file "$ROOT/first", content: "" }
        step pause on local { check `touch paused; until [ -e go ]; do sleep 0.05; done` }
        step second on far { file "$ROOT/second", content: "" }"#;
    sandbox.recipe(&through(&proxy, steps));
    let mut running = sandbox.spawn(&["run", "recipe.kf"]);
    running.wait_until("the pause", || sandbox.exists("paused"));
    proxy.cut();
    sandbox.write("go", "");
    running.wait().ok();
    assert!(sandbox.exists("second"));
}

#[test]
fn parallel_steps_share_a_server_that_allows_one_session() {
    let sshd = Sshd::with_config("MaxSessions 1");
    let sandbox = Sandbox::with_sshd(&sshd);
    // Each command ends only once all three run.
    let recipe = r#"host h1
        parallel {
          for n in [1, 2, 3] {
            step "meet{{ n }}" on h1 {
              rollback none
              run `touch {{ n }}; until [ -e 1 ] && [ -e 2 ] && [ -e 3 ]; do sleep 0.05; done`, cwd: "$ROOT"
            }
          }
        }"#;
    sandbox.run(recipe, &[]).ok();
}

#[test]
fn many_names_of_one_machine_lose_no_line_of_a_shared_file() {
    let sshd = Sshd::start();
    let sandbox = Sandbox::with_sshd(&sshd);
    let recipe = sshd.hosts(5, &sandbox.path("t")) + r#"step it on web { line "$ROOT/t/new/shared", host.name }"#;
    let before = sandbox.snapshot("t");
    sandbox.run(&format!("{recipe}\nstep boom on h1 {{\nafter it\ncheck `false`\n}}"), &[]).exits(1);
    sandbox.snapshot("t").assert_same(&before, "after the undo");
    sandbox.run(&recipe, &[]).ok();
    assert_eq!(sandbox.sh("sort t/new/shared"), "h1\nh2\nh3\nh4\nh5\n");
}

#[test]
fn a_stalled_link_is_given_up_and_the_command_is_not_repeated() {
    let sshd = Sshd::start();
    let (sandbox, proxy) = (Sandbox::with_sshd(&sshd), Proxy::to(sshd.port()));
    sandbox.write("home/.ssh/config", format!("ServerAliveInterval 1\n{}", sandbox.read("home/.ssh/config")));
    let steps = r#"step it on far {
      rollback none
      run `echo once >>runs; until [ -e go ]; do sleep 0.05; done`, cwd: "$ROOT"
    }"#;
    sandbox.recipe(&through(&proxy, steps));
    let mut running = sandbox.spawn(&["run", "recipe.kf"]);
    running.wait_until("the command starts", || sandbox.exists("runs"));
    let connections = proxy.connections();
    proxy.stall(true);
    sandbox.write("go", "");
    running.wait_until("kflow connects again", || proxy.connections() > connections);
    proxy.stall(false);
    running.wait().ok();
    assert_eq!(sandbox.read("runs"), "once\n");
}
