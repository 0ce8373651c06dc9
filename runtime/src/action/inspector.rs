//! What an action may ask a host while it plans.

use kflow_lang::{CommandResult, Value};

use crate::failure::{Failure, FailureKind};
use crate::host::{Host, ProbeOptions, Question};
use crate::op::entry::Kind;
use crate::op::{Script, Work};

/// A read-only view of a host. In a dry run, files appear as the changes predicted so far would leave them.
pub struct Inspector<'a> {
    pub(super) target: &'a dyn Host,
    resolve: &'a (dyn Fn(&str) -> String + Sync),
    preview: bool,
}

impl<'a> Inspector<'a> {
    pub(crate) fn new(target: &'a dyn Host, local_path: &'a (dyn Fn(&str) -> String + Sync), preview: bool) -> Self {
        Inspector { target, resolve: local_path, preview }
    }

    /// Runs a command that must only read, because a dry run runs it too. Any exit code gives a result.
    pub async fn sh(&self, script: &str) -> Result<CommandResult, Failure> {
        self.target.sh(&Script::new(script), ProbeOptions::default()).await
    }

    /// A file's content, or `None` if nothing is at the path.
    pub async fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Failure> {
        let mut entry = self.target.follow(path, true).await?;
        match entry.kind() {
            None => Ok(None),
            Some(Kind::File) => Ok(Some(self.target.content(&mut entry).await?.to_vec())),
            Some(other) => Err(Failure::new(format!("{path} is {}, not a file", other.noun()))),
        }
    }

    /// What `facts()` gives in a recipe.
    pub async fn facts(&self) -> Result<Value, Failure> {
        self.target.facts(ProbeOptions::default()).await
    }

    /// Whether this is a dry run.
    pub fn is_preview(&self) -> bool {
        self.preview
    }

    /// A path on the machine where kflow runs. A relative one starts at the recipe's folder.
    pub fn local_path(&self, path: &str) -> String {
        let resolved = match (path.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => (self.resolve)(path).into(),
        };
        std::path::absolute(&resolved).unwrap_or(resolved).to_string_lossy().into_owned()
    }

    /// In a dry run, turns the lack of something that a pending command or package may bring into "unknown".
    pub fn unless_pending(&self, failure: Failure) -> Failure {
        let cause = self.target.pretended().iter().rev().find_map(|op| match op.0 {
            Work::Script(_) => Some("command"),
            Work::Packages(_) => Some("package"),
            _ => None,
        });
        let Some(cause) = cause else { return failure };
        Failure::of(FailureKind::Unknown, format!("{}, but a pending {cause} may change that", failure.message))
    }

    /// Runs one of kflow's own read-only scripts.
    pub(super) async fn ask(&self, question: Question<'_>, script: &str) -> Result<CommandResult, Failure> {
        self.target.ask(question, &Script::new(script)).await
    }

    /// The same, for the output of one that must succeed.
    pub(super) async fn output(&self, question: Question<'_>, script: &str, doing: &str) -> Result<String, Failure> {
        let result = self.ask(question, script).await?;
        match result.code {
            0 => Ok(result.stdout),
            code => Err(Failure::new(format!("can't {doing}")).with_output(Some(code), result.stderr)),
        }
    }
}
