//! The library inside someone else's program.

use std::sync::Arc;

use kflow::transport::Local;
use kflow::{Inputs, Kflow, Outcome, Verdict};

use crate::support::Sandbox;

/// Each run waits, in a probe, for a file that only the other run makes.
async fn two_runs_at_once(sandbox: Arc<Sandbox>) -> [Outcome; 2] {
    let kflow =
        Kflow::builder().transport(Local::default().env("KFLOW_HOST_STATE_DIR", sandbox.path("host-state"))).build();
    let start = |own: &str, other: &str| {
        let text = "param own: string\nparam other: string\nhost h, address: \"192.0.2.1\"
          step meet on h {\nfile own, content: \"here\"\ncheck exists(other), within: 2m, every: 10ms\n}";
        let path = |name| sandbox.path(name).display().to_string();
        let inputs = Inputs::new().set("own", path(own)).set("other", path(other));
        tokio::spawn(
            kflow.run(kflow.load_text(&format!("{own}.kf"), text).unwrap().plan(inputs).unwrap()).into_future(),
        )
    };
    let (first, second) = (start("a", "b"), start("b", "a"));
    [first.await.unwrap().unwrap(), second.await.unwrap().unwrap()]
}

#[test]
fn two_runs_share_a_process_on_either_kind_of_runtime() {
    for mut builder in [tokio::runtime::Builder::new_current_thread(), tokio::runtime::Builder::new_multi_thread()] {
        let outcomes = builder.enable_all().build().unwrap().block_on(two_runs_at_once(Arc::new(Sandbox::new())));
        assert_eq!(outcomes.map(|outcome| outcome.verdict), [Verdict::Done; 2]);
    }
}

#[test]
fn no_terminal_crate_is_built_without_the_cli_feature() {
    let tree = ["tree", "--offline", "-p", "kflow", "--no-default-features", "--edges", "normal", "--prefix", "none"];
    let tree = crate::support::output_of(std::process::Command::new(env!("CARGO")).args(tree));
    let crates: Vec<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(crates.contains(&"russh"));
    for terminal in ["clap", "console", "indicatif", "lsp-server"] {
        assert!(!crates.contains(&terminal), "{terminal} is built");
    }
}
