//! What can be worked out on any host from single looks: links, contents, and the probes of expressions.

use std::sync::Arc;

use kflow_lang::{Probe, Value};

use super::interface::{Host, ProbeOptions, Search};
use crate::failure::{Failure, FailureKind};
use crate::op::Script;
use crate::op::entry::{Entry, Kind, link_destination};

pub(super) const MOST_LINKS: usize = 16;

impl dyn Host + '_ {
    /// What is at the path itself, even if that is a link.
    pub async fn look(&self, path: &str) -> Result<Entry, Failure> {
        self.sight(&self.login().await?.absolute(path)?, Search { content: false, cached: true, urgent: false }).await
    }

    /// What is at the end of the path's links.
    pub async fn follow(&self, path: &str, content: bool) -> Result<Entry, Failure> {
        self.find(path, Search { content, cached: true, urgent: false }).await
    }

    async fn find(&self, path: &str, search: Search) -> Result<Entry, Failure> {
        let mut next = self.login().await?.absolute(path)?;
        for _ in 0..=MOST_LINKS {
            let entry = self.sight(&next, search).await?;
            match &entry.status {
                Some(link) if link.kind() == Kind::Link => next = link_destination(&entry.path, &link.target),
                _ => return Ok(entry),
            }
        }
        Err(too_many_links(path))
    }

    /// Gives a file's content, and completes the entry so that a write can tell whether the file has changed since.
    pub async fn content(&self, entry: &mut Entry) -> Result<Arc<[u8]>, Failure> {
        if let Some(content) = entry.status.as_ref().and_then(|status| status.content.clone()) {
            return Ok(content);
        }
        require_arrived(entry)?;
        let content: Arc<[u8]> = self.read(&entry.path, false).await?.into();
        if let Some(status) = &mut entry.status {
            status.set_content(content.clone());
        }
        Ok(content)
    }

    /// Gives a file's SHA-256, and completes the entry with it.
    pub async fn digest(&self, entry: &mut Entry) -> Result<String, Failure> {
        if let Some(sum) = entry.status.as_ref().and_then(|status| status.sha256.clone()) {
            return Ok(sum);
        }
        require_arrived(entry)?;
        let sum = self.hash(&entry.path, false).await?;
        if let Some(status) = &mut entry.status {
            status.sha256 = Some(sum.clone());
        }
        Ok(sum)
    }

    /// Asks the host afresh.
    pub async fn probe(&self, probe: &Probe, options: ProbeOptions) -> Result<Value, Failure> {
        let urgent = options.watch;
        match probe {
            Probe::Sh { command, stdin, env } => {
                let script = Script {
                    stdin: stdin.clone(),
                    env: env.clone(),
                    user: command.user().map(String::from),
                    ..Script::new(command.script())
                };
                self.sh(&script, options).await.map(Value::Result)
            }
            Probe::Facts => self.facts(options).await,
            Probe::Exists(path) => {
                Ok(self.find(path, Search { content: false, cached: false, urgent }).await?.status.is_some().into())
            }
            Probe::Read(path) => {
                let content = self.read(&self.login().await?.absolute(path)?, urgent).await?;
                let not_text =
                    |_| Failure::new(format!("{path} is not UTF-8 text")).with_hint("use sha256() or `fetch`");
                String::from_utf8(content).map(Value::Text).map_err(not_text)
            }
            Probe::Sha256(path) => self.hash(&self.login().await?.absolute(path)?, urgent).await.map(Value::Text),
        }
    }
}

pub(super) fn too_many_links(path: &str) -> Failure {
    Failure::new(format!("the links at {path} form a circle, or are more than {MOST_LINKS}"))
}

fn require_arrived(entry: &Entry) -> Result<(), Failure> {
    if entry.status.as_ref().is_some_and(|status| status.is_awaited) {
        return Err(Failure::of(FailureKind::Unknown, format!("the content of {} has not arrived yet", entry.path)));
    }
    Ok(())
}
