//! What an embedder or the command line chooses about SSH.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

#[derive(Clone)]
pub struct SshOptions {
    /// Replaces `~/.ssh/config` and `/etc/ssh/ssh_config`, as `ssh -F` does.
    pub config: Option<PathBuf>,
    /// Replaces the `known_hosts` files that the configuration names.
    pub known_hosts: Option<PathBuf>,
    /// Trust a host that no file knows. A changed key is refused all the same.
    pub accept_new: bool,
    /// Write the keys of newly trusted hosts to `known_hosts`. A dry run turns this off.
    pub record_new: bool,
    /// Without one, only credentials that need no typing are tried.
    pub prompt: Option<Arc<dyn Prompt>>,
}

impl Default for SshOptions {
    fn default() -> Self {
        Self { config: None, known_hosts: None, accept_new: false, record_new: true, prompt: None }
    }
}

/// Asks a person for a passphrase, a password or a one-time code. Questions come one at a time.
#[async_trait]
pub trait Prompt: Send + Sync {
    /// `echo` says whether the answer may be shown as it is typed. `None` declines to answer.
    async fn ask(&self, question: &str, echo: bool) -> Option<String>;
}
