//! This machine as a host, without SSH.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::process::Command;

use super::{Channel, Connection, Identity, LinkError, Target, Transport};

/// Runs every target's commands on this machine, through `/bin/sh`.
#[derive(Clone, Debug, Default)]
pub struct Local {
    env: Vec<(OsString, OsString)>,
    dir: Option<PathBuf>,
}

impl Local {
    /// Adds a variable to the environment that commands inherit.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Starts commands in `dir` instead of this process's working folder.
    pub fn current_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dir = Some(dir.into());
        self
    }
}

#[async_trait]
impl Transport for Local {
    async fn connect(&self, target: &Target) -> Result<Arc<dyn Connection>, LinkError> {
        if let Some(folder) = target.folder.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(LinkError::Refused(format!("the run was started in {}, which is gone", folder.display())));
        }
        Ok(Arc::new(Self { dir: self.dir.clone().or_else(|| target.folder.clone()), ..self.clone() }))
    }
}

#[async_trait]
impl Connection for Local {
    async fn open(&self, command: &str, terminal: bool) -> Result<Channel, LinkError> {
        if terminal {
            return Err(LinkError::Refused(
                "a local host has no pseudo-terminal to offer; start kflow itself with sudo".into(),
            ));
        }
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(command).envs(self.env.iter().cloned());
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Ctrl-C at the terminal must reach only kflow, which then lets running steps finish.
        shell.process_group(0);
        if let Some(dir) = &self.dir {
            shell.current_dir(dir);
        }
        let mut child = shell.spawn().map_err(|error| LinkError::Refused(format!("can't start /bin/sh: {error}")))?;
        Ok(Channel {
            stdin: Box::new(child.stdin.take().expect("stdin is piped")),
            stdout: Box::new(child.stdout.take().expect("stdout is piped")),
            stderr: Box::new(child.stderr.take().expect("stderr is piped")),
        })
    }

    fn identity(&self) -> Identity {
        let user = format!("uid {}", rustix::process::geteuid().as_raw());
        Identity { address: "local".into(), user, ..Identity::default() }
    }

    async fn close(&self) {}
}
