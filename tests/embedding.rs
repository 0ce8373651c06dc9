//! The library inside someone else's program.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kflow::transport::{Connection, LinkError, Local, Target, Transport};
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

/// Like SSH, which looks up a host's name on one of tokio's blocking threads.
struct Resolving(Local);

#[async_trait]
impl Transport for Resolving {
    async fn connect(&self, target: &Target) -> Result<Arc<dyn Connection>, LinkError> {
        tokio::task::spawn_blocking(|| ()).await.unwrap();
        self.0.connect(target).await
    }
}

#[test]
fn a_probe_keeps_no_blocking_thread_from_its_own_login() {
    let sandbox = Sandbox::new();
    let local = Local::default().env("KFLOW_HOST_STATE_DIR", sandbox.path("host-state"));
    let kflow = Kflow::builder().transport(Resolving(local)).build();
    let text = "host h, address: \"192.0.2.1\"\nstep look on h { require sh(`true`).ok }";
    let run = kflow.run(kflow.load_text("look.kf", text).unwrap().plan(Inputs::new()).unwrap());
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).enable_all().build().unwrap();
    let outcome = runtime.block_on(async { tokio::time::timeout(Duration::from_secs(120), run).await });
    assert_eq!(outcome.unwrap().unwrap().verdict, Verdict::Done);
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
