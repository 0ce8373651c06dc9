//! Actions: the verbs that change a host. An action only looks and plans; the runtime records and applies the plan.

mod access;
mod attributes;
mod block;
mod copy;
mod edit;
mod file;
mod inspector;
mod line;
mod package;
mod path;
mod reboot;
mod replace;
mod run;
mod service;
mod setting;
mod source;
mod text;
mod transfer;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kflow_lang::{Args, Signature, Value};

use crate::failure::Failure;
pub use crate::host::Prefetch;
pub use crate::op::{Op, Script};
pub use inspector::Inspector;

/// A verb of the language.
#[async_trait]
pub trait Action: Send + Sync {
    fn signature(&self) -> &Signature;

    /// The changes that would make the host right; none if it already is. It must change nothing itself.
    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure>;

    /// Actions that name one lane on one machine take turns. A lane is a path, a unit, or any other shared thing.
    fn lane(&self, _args: &Args) -> Option<String> {
        None
    }

    /// The paths that `plan` will look at, so that they can be read ahead. Only the first argument may be known.
    fn paths(&self, _args: &Args) -> Vec<Prefetch> {
        Vec::new()
    }
}

/// Every action that the language has by default.
pub fn built_in() -> Vec<Arc<dyn Action>> {
    vec![
        Arc::new(run::Run::new()),
        Arc::new(file::File::new()),
        Arc::new(path::Dir::new()),
        Arc::new(path::Link::new()),
        Arc::new(path::Remove::new()),
        Arc::new(line::Line::new()),
        Arc::new(block::Block::new()),
        Arc::new(edit::EditData::new()),
        Arc::new(transfer::Download::new()),
        Arc::new(transfer::Fetch::new()),
        Arc::new(package::Package::new()),
        Arc::new(service::Service::new()),
        Arc::new(reboot::Reboot::new()),
    ]
}

/// One planned change, with the way back.
#[derive(Clone)]
pub struct Change {
    pub summary: String,
    pub diff: Option<Diff>,
    pub apply: Op,
    /// It is journaled before the change is made, so it must tolerate a change that never happened.
    pub undo: Option<Op>,
    /// The restart or reload to repeat once the step's undo stack has unwound.
    pub after_undo: Option<Op>,
    /// What an undo can't put back.
    pub leftover: Option<String>,
}

impl Change {
    /// A change with no diff and no undo.
    pub fn new(summary: impl Into<String>, apply: Op) -> Change {
        Change { summary: summary.into(), diff: None, apply, undo: None, after_undo: None, leftover: None }
    }

    pub fn with_undo(self, undo: Op) -> Change {
        Change { undo: Some(undo), ..self }
    }
}

/// A text before and after a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diff {
    pub path: String,
    pub before: String,
    pub after: String,
}

impl Diff {
    pub fn unified(&self) -> String {
        // Past the time limit the diff is still right, only longer than it need be.
        let diff = similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&self.before, &self.after);
        diff.unified_diff().context_radius(3).header(&self.path, &self.path).to_string()
    }
}

/// A text argument that the signature requires.
fn required<'a>(args: &'a Args, name: &str) -> &'a str {
    args.text(name).unwrap_or_default()
}

fn list<'a>(args: &'a Args, name: &str) -> &'a [Value] {
    args.get(name).and_then(Value::as_list).unwrap_or_default()
}

fn path_argument(args: &Args, name: &str, content: bool) -> Vec<Prefetch> {
    args.text(name).map(|path| Prefetch { path: path.into(), content }).into_iter().collect()
}
