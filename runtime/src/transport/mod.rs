//! How bytes reach a host. Everything above this seam speaks only POSIX `sh`.

mod local;
mod ssh;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

pub use self::local::Local;
pub use self::ssh::{Prompt, Ssh, SshOptions, SshSettings};

/// A host's connection options, as the recipe or inventory gave them.
#[derive(Clone, Default, PartialEq)]
pub struct Target {
    pub name: String,
    pub local: bool,
    /// For a local host, where the run was started: relative paths mean the same when it is taken up elsewhere.
    pub folder: Option<PathBuf>,
    /// Tried in order. If there are none, the name is looked up as `ssh NAME` would.
    pub addresses: Vec<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub identity: Option<String>,
    pub jump: Option<Jump>,
    pub password: Option<String>,
    /// A public key in OpenSSH's one-line form. It takes the place of `known_hosts`.
    pub host_key: Option<String>,
    pub sudo: bool,
    pub sudo_password: Option<String>,
}

/// The `ssh_options:` of a target and of its jump hosts, by their names.
pub type SshOverrides = BTreeMap<String, Vec<String>>;

#[derive(Clone, PartialEq)]
pub enum Jump {
    /// Another host of the recipe.
    Host(Box<Target>),
    /// Hops in the form that `ssh -J` takes.
    Hops(String),
}

/// Who answered. It is saved with a run, so that a rollback can't reach another machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub address: String,
    pub port: u16,
    pub user: String,
    /// The host key's SHA-256 fingerprint; empty where there is none.
    pub host_key: String,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LinkError {
    /// Trying again may help: no route, a closed port, a login that is not ready, a dropped link.
    #[error("{0}")]
    Unreachable(String),
    /// Trying again won't help: a wrong host key, a bad configuration, refused credentials.
    #[error("{0}")]
    Refused(String),
    /// The connection is alive, but the server allows it no more sessions.
    #[error("the server allows no more sessions on this connection")]
    SessionLimit,
}

/// The streams of a running command. Dropping them closes the channel, and a lost link ends the readers.
pub struct Channel {
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
}

/// What a connection through a child process takes: three pipes, and a handle on the process.
pub(crate) const MOST_DESCRIPTORS: usize = 4;

#[async_trait]
pub trait Transport: Send + Sync {
    /// Makes a new, authenticated connection. Pooling happens above.
    async fn connect(&self, target: &Target) -> Result<Arc<dyn Connection>, LinkError>;

    /// The same for a host that may have `ssh_options:`. A run always calls this one.
    async fn connect_with(&self, target: &Target, overrides: &SshOverrides) -> Result<Arc<dyn Connection>, LinkError> {
        match overrides.is_empty() {
            true => self.connect(target).await,
            false => Err(LinkError::Refused("this transport takes no `ssh_options:`".into())),
        }
    }

    /// Finds the mistakes in a target's configuration that show without connecting to anything.
    async fn vet(&self, _target: &Target, _overrides: &SshOverrides) -> Result<(), LinkError> {
        Ok(())
    }

    /// The most file descriptors that connecting to the target takes at a time, from 1 to 4.
    fn login_descriptors(&self, _target: &Target, _overrides: &SshOverrides) -> usize {
        MOST_DESCRIPTORS
    }
}

#[async_trait]
pub trait Connection: Send + Sync {
    /// Hands `command` to the login shell. `terminal` asks for a raw pseudo-terminal, which some sudo policies need.
    async fn open(&self, command: &str, terminal: bool) -> Result<Channel, LinkError>;

    fn identity(&self) -> Identity;

    /// How many file descriptors it holds, up to 4, or 0 if it runs over another's. The fewer, the more hosts stay connected.
    fn descriptors(&self) -> usize {
        MOST_DESCRIPTORS
    }

    /// Ends the connection politely.
    async fn close(&self);
}
