//! SSH, with the configuration, keys and trust that OpenSSH's client would use.

mod options;

use std::sync::Arc;

use async_trait::async_trait;
pub use options::{Prompt, SshOptions};

use super::{Connection, LinkError, Target, Transport};

pub struct Ssh;

impl Ssh {
    pub fn new(_options: SshOptions) -> Self {
        Self
    }
}

#[async_trait]
impl Transport for Ssh {
    async fn connect(&self, _target: &Target) -> Result<Arc<dyn Connection>, LinkError> {
        Err(LinkError::Refused("SSH is not built yet".into()))
    }
}
