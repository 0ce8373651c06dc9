//! Unit-tests a recipe without its hosts: each host is a folder, and stubs stand in for the programs that it calls.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use kflow::transport::{Connection, LinkError, Local, Target, Transport};
use kflow::{Inputs, Kflow, Verdict, async_trait};

/// Commands really run, on this machine, so the recipe must take its paths as parameters.
struct Folders(PathBuf);

#[async_trait]
impl Transport for Folders {
    async fn connect(&self, target: &Target) -> Result<Arc<dyn Connection>, LinkError> {
        let home = self.0.join(&target.name);
        fs::create_dir_all(&home).map_err(|error| LinkError::Refused(error.to_string()))?;
        let path = format!("{}:/usr/bin:/bin", self.0.display());
        let shell = Local::default().env("PATH", path).env("KFLOW_HOST_STATE_DIR", home.join("state"));
        shell.env("HOST", &target.name).current_dir(home).connect(target).await
    }
}

const RECIPE: &str = r#"
host web1, address: "192.0.2.11", groups: ["web"]
host web2, address: "192.0.2.12", groups: ["web"]

stage release on web {
  rolling 1
  step deploy {
    run `appctl deploy`
    rollback { run `appctl revert` }
    check `appctl health`
  }
}"#;

/// Notes each call, and is unhealthy on the second host.
const APPCTL: &str = r#"#!/bin/sh
echo "$HOST $1" >>../calls
[ "$HOST $1" != "web2 health" ]
"#;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let scratch = tempfile::tempdir()?;
    fs::write(scratch.path().join("appctl"), APPCTL)?;
    fs::set_permissions(scratch.path().join("appctl"), fs::Permissions::from_mode(0o755))?;

    let kflow = Kflow::builder().transport(Folders(scratch.path().into())).build();
    let outcome = kflow.run(kflow.load_text("release.kf", RECIPE)?.plan(Inputs::new())?).await?;

    let calls = fs::read_to_string(scratch.path().join("calls"))?;
    print!("{calls}");
    assert_eq!(outcome.verdict, Verdict::Failed);
    assert_eq!(calls, "web1 deploy\nweb1 health\nweb2 deploy\nweb2 health\nweb2 revert\n");
    Ok(())
}
