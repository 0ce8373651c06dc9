//! `dir`, `link` and `remove`: what kind of thing is at a path.

use async_trait::async_trait;
use kflow_lang::{Args, Signature, Type};

use super::attributes::{Attributes, PathPlan, with_attribute_options, with_owner_options};
use super::source::Sources;
use super::{Action, Change, Inspector, Prefetch, copy, path_argument, required};
use crate::failure::Failure;
use crate::op::Edit;
use crate::op::entry::{Entry, Kind};

fn in_the_way(host: &Inspector<'_>, path: &str, found: Kind, wanted: Kind) -> Failure {
    let message = format!("{path} is {}, not {}", found.noun(), wanted.noun());
    host.unless_pending(Failure::new(message).with_hint("`remove` it first"))
}

pub(super) struct Dir {
    signature: Signature,
    sources: Sources,
}

impl Dir {
    pub fn new() -> Dir {
        let doc = "Makes a folder and its missing parents. The mode and owner apply to the folder alone. An undo removes \
                   it only if it is empty.";
        let source = "A folder on this machine, relative to the recipe, whose content is copied into it. The copies get \
                      `owner` and `group` too, and their own modes without write access for others. Links stay links, \
                      and what only the host has stays.";
        let signature = Signature::new("dir", doc)
            .value("path", Type::String, "The folder on the host.")
            .option("source", Type::String, source)
            .option("file_mode", Type::Mode, "The permissions of every file that `source` has.");
        Dir { signature: with_attribute_options(signature, "0755"), sources: Sources::default() }
    }
}

/// `entry` is what the links of `path` lead to.
pub(super) async fn plan_folder(
    host: &Inspector<'_>,
    path: &str,
    entry: Entry,
    wanted: Attributes<'_>,
) -> Result<Vec<Change>, Failure> {
    match entry.kind() {
        Some(Kind::Folder) => PathPlan::permit(host, entry, wanted).await,
        Some(other) => Err(in_the_way(host, path, other, Kind::Folder)),
        None => {
            let summary = format!("create folder {}", entry.path);
            Ok(vec![PathPlan::new(host, entry, Edit::MakeFolder, wanted).await?.into_change(host, summary)])
        }
    }
}

#[async_trait]
impl Action for Dir {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let (path, wanted) = (required(args, "path"), Attributes::of(args)?);
        let entry = host.target.follow(path, false).await?;
        let mut changes = plan_folder(host, path, entry.clone(), wanted).await?;
        match args.text("source") {
            Some("") => return Err(Failure::new("`source` is empty").with_hint("the recipe's own folder is \".\"")),
            Some(source) => {
                changes.extend(copy::plan(host, &self.sources, &entry, &host.local_path(source), args).await?)
            }
            None if args.get("file_mode").is_some() => return Err(Failure::new("`file_mode` needs `source:`")),
            None => {}
        }
        Ok(changes)
    }

    fn lane(&self, args: &Args) -> Option<String> {
        args.text("path").map(String::from)
    }

    fn paths(&self, args: &Args) -> Vec<Prefetch> {
        path_argument(args, "path", false)
    }
}

pub(super) struct Link(Signature);

impl Link {
    pub fn new() -> Link {
        let doc = "Makes a symbolic link, in one step, in place of any other link or file. A folder is never replaced.";
        let signature = Signature::new("link", doc).value("path", Type::String, "The link on the host.").required(
            "to",
            Type::String,
            "What it points to, exactly as it is to be stored. That need not exist.",
        );
        Link(with_owner_options(signature))
    }
}

pub(super) async fn plan_link(
    host: &Inspector<'_>,
    path: &str,
    target: &str,
    wanted: Attributes<'_>,
) -> Result<Vec<Change>, Failure> {
    let entry = host.target.look(path).await?;
    let was = match entry.status.as_ref().map(|status| (status.kind(), status)) {
        Some((Kind::Link, old)) if old.target == target => return PathPlan::permit(host, entry, wanted).await,
        Some((Kind::Link, old)) => Some(format!("was {}", old.target)),
        Some((Kind::File, _)) => Some("was a file".into()),
        Some((other, _)) => return Err(in_the_way(host, path, other, Kind::Link)),
        None => None,
    };
    let summary = format!("link {} -> {target}", entry.path);
    let mut plan = PathPlan::new(host, entry, Edit::Link { target: target.into() }, wanted).await?;
    plan.details.extend(was);
    if let Some(after) = &mut plan.op.after {
        after.target = target.into();
    }
    Ok(vec![plan.into_change(host, summary)])
}

#[async_trait]
impl Action for Link {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let (path, target, wanted) = (required(args, "path"), required(args, "to"), Attributes::of(args)?);
        if target.is_empty() || target.contains(['\n', '\0']) {
            return Err(Failure::new(format!("a link can't point to {target:?}")));
        }
        plan_link(host, path, target, wanted).await
    }

    fn lane(&self, args: &Args) -> Option<String> {
        args.text("path").map(String::from)
    }

    fn paths(&self, args: &Args) -> Vec<Prefetch> {
        path_argument(args, "path", false)
    }
}

pub(super) struct Remove(Signature);

impl Remove {
    pub fn new() -> Remove {
        let doc = "Removes a file, a link or a whole folder, by moving it into the host's state folder until the run is \
                   pruned. It never follows a link, and refuses `/` and anything that is or holds a mount point.";
        Remove(Signature::new("remove", doc).value("path", Type::String, "What to remove. It is not a pattern."))
    }
}

#[async_trait]
impl Action for Remove {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let path = required(args, "path");
        if matches!(path.rsplit('/').next(), Some("" | "." | ".." | "~")) {
            let hint = "name the thing itself, with no `/` at the end; was an interpolated value empty?";
            return Err(Failure::new(format!("refusing to remove {path:?}")).with_hint(hint));
        }
        let entry = host.target.look(path).await?;
        let summary = match entry.kind() {
            None => return Ok(Vec::new()),
            Some(Kind::Folder) => format!("remove folder {} and all that it holds", entry.path),
            Some(Kind::Link) => format!("remove link {}", entry.path),
            Some(Kind::File | Kind::Special) => format!("remove {}", entry.path),
        };
        Ok(vec![PathPlan::new(host, entry, Edit::Remove, Attributes::default()).await?.into_change(host, summary)])
    }

    fn lane(&self, args: &Args) -> Option<String> {
        args.text("path").map(String::from)
    }

    fn paths(&self, args: &Args) -> Vec<Prefetch> {
        path_argument(args, "path", false)
    }
}
