//! Plans the replacement of a file's content, for `file`, `line`, `block`, `edit`, `download` and `fetch`.

use std::sync::Arc;

use kflow_lang::{Args, Signature, Type, Value};

use super::attributes::{Attributes, PathPlan, with_attribute_options};
use super::{Change, Diff, Inspector};
use crate::failure::Failure;
use crate::op::entry::{Entry, Kind, Status};
use crate::op::{Content, Edit};

/// Larger files get no diff.
pub(super) const LARGEST_DIFF: u64 = 1 << 20;

pub(super) fn with_file_options(signature: Signature) -> Signature {
    with_attribute_options(signature, "0644").option(
        "validate",
        Type::Command,
        "A command that sees the new content as the file `$1`. If it fails, nothing changes. A dry run does not run it.",
    )
}

/// The file at the end of a path's links, which may not exist yet.
pub(super) struct Target<'a> {
    host: &'a Inspector<'a>,
    entry: Entry,
    pub attributes: Attributes<'a>,
    validator: Option<String>,
    /// The path and SHA-256 of the local file that the content comes from.
    pub source: Option<(String, String)>,
}

impl<'a> Target<'a> {
    pub async fn find(host: &'a Inspector<'a>, path: &str, args: &'a Args) -> Result<Target<'a>, Failure> {
        let validator = args.get("validate").and_then(Value::as_command).map(|command| command.script().into());
        Ok(Target { validator, ..Target::with(host, path, Attributes::of(args)?).await? })
    }

    pub async fn with(host: &'a Inspector<'a>, path: &str, attributes: Attributes<'a>) -> Result<Target<'a>, Failure> {
        if path.ends_with('/') {
            return Err(
                Failure::new(format!("{path} ends in `/`, so it can't be a file")).with_hint("add the file's name")
            );
        }
        let entry = host.target.follow(path, true).await?;
        if let Some(kind) = entry.kind().filter(|&kind| kind != Kind::File) {
            let failure = Failure::new(format!("{path} is {}, not a file", kind.noun())).with_hint("`remove` it first");
            return Err(host.unless_pending(failure));
        }
        Ok(Target { host, entry, attributes, validator: None, source: None })
    }

    pub fn exists(&self) -> bool {
        self.entry.status.is_some()
    }

    /// The present content; empty if there is no file.
    pub async fn content(&mut self) -> Result<Arc<[u8]>, Failure> {
        if self.exists() { self.host.target.content(&mut self.entry).await } else { Ok(Arc::default()) }
    }

    /// Plans only the mode and the owner.
    pub async fn keep(self) -> Result<Vec<Change>, Failure> {
        PathPlan::permit(self.host, self.entry, self.attributes).await
    }

    async fn holds(&mut self, content: &Content) -> Result<bool, Failure> {
        let Some(status) = &self.entry.status else { return Ok(false) };
        let Some(wanted) = content.sha256() else { return Ok(true) };
        if content.size().is_some_and(|size| size != status.size) {
            return Ok(false);
        }
        Ok(self.host.target.digest(&mut self.entry).await? == wanted)
    }

    async fn diff(&mut self, content: &Content) -> Result<Option<Diff>, Failure> {
        let Content::Bytes { bytes: after, .. } = content else { return Ok(None) };
        let is_out_of_reach = |old: &Status| old.size > LARGEST_DIFF || old.is_awaited;
        if after.len() as u64 > LARGEST_DIFF || self.entry.status.as_ref().is_some_and(is_out_of_reach) {
            return Ok(None);
        }
        let text = |bytes: &[u8]| (!bytes.contains(&0)).then(|| String::from_utf8_lossy(bytes).into_owned());
        let texts = text(&self.content().await?).zip(text(after));
        Ok(texts.map(|(before, after)| Diff { path: self.entry.path.clone(), before, after }))
    }

    pub async fn replace(mut self, content: Content) -> Result<Vec<Change>, Failure> {
        if self.entry.is_kernel_setting() {
            if self.validator.is_some()
                || self.entry.status.as_ref().is_some_and(|now| self.attributes.differ_from(now))
            {
                let path = &self.entry.path;
                return Err(Failure::new(format!("{path} is a setting of the kernel, so it takes only `content:`")));
            }
            return super::setting::plan(self.host, self.entry, content).await;
        }
        if self.holds(&content).await? {
            return self.keep().await;
        }
        let diff = self.diff(&content).await?;
        let summary = format!("{} {}", if self.exists() { "change" } else { "create" }, self.entry.path);
        let edit = Edit::Write { content: content.clone(), validator: self.validator };
        let mut plan = PathPlan::new(self.host, self.entry, edit, self.attributes).await?;
        plan.op.source = self.source;
        if let Some(after) = &mut plan.op.after {
            after.size = content.size().unwrap_or_default();
            after.sha256 = content.sha256().map(String::from);
            after.content = if let Content::Bytes { bytes, .. } = &content { Some(bytes.clone()) } else { None };
            after.is_awaited = after.content.is_none();
        }
        if let (None, Some(size)) = (&diff, content.size()) {
            plan.details.insert(0, format!("{size} bytes, not shown"));
        }
        let diff = diff.filter(|diff| diff.before != diff.after);
        Ok(vec![Change { diff, ..plan.into_change(self.host, summary) }])
    }
}

/// Refuses text that `line` and `edit` would garble.
pub(super) fn require_byte_text(path: &str, content: &[u8]) -> Result<(), Failure> {
    if content.starts_with(&[0xff, 0xfe]) || content.starts_with(&[0xfe, 0xff]) {
        return Err(Failure::new(format!("{path} is UTF-16")).with_hint("save it as UTF-8"));
    }
    if content.contains(&0) {
        return Err(Failure::new(format!("{path} holds NUL bytes: it is binary, or UTF-16")));
    }
    Ok(())
}
