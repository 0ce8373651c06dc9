//! `dir` with `source:`. All that the host lacks is made in one change. What it has in another form is changed one path
//! at a time, as `file`, `dir` and `link` would.

use std::collections::HashMap;

use kflow_lang::Args;

use super::attributes::{Attributes, PathPlan};
use super::path::{plan_folder, plan_link};
use super::replace::Target;
use super::source::Sources;
use super::{Change, Inspector};
use crate::failure::Failure;
use crate::op::entry::{Entry, Kind, Status, sha256};
use crate::op::tree::TreeOp;
use crate::op::{Content, Edit, Op, Work, random_name};

const MOST_NAMES_SHOWN: usize = 5;

/// A folder of the copy, on the host.
#[derive(Clone)]
struct Place {
    /// With its links followed.
    path: String,
    is_new: bool,
}

/// Plans the content of the folder `root`, which an earlier change makes if it is missing.
pub(super) async fn plan(
    host: &Inspector<'_>,
    sources: &Sources,
    root: &Entry,
    source: &str,
    args: &Args,
) -> Result<Vec<Change>, Failure> {
    let unreadable = |error| Failure::new(format!("can't read the source {source}: {error}"));
    let entries = sources.folder(source).await.map_err(unreadable)?;
    let (owners, file_mode) = (Attributes::of(args)?, Attributes::mode_in(args, "file_mode"));
    let top = Place { path: root.path.trim_end_matches('/').into(), is_new: root.status.is_none() };
    let names: Vec<_> = entries.iter().map(|(name, _)| name.as_str()).collect();
    let mut seen = if top.is_new { HashMap::new() } else { host.target.survey(&root.path, &names).await? };

    let (mut places, mut new, mut changes) = (HashMap::from([("", top)]), Vec::new(), Vec::new());
    for (name, original) in &entries {
        let (above, own_name) = name.rsplit_once('/').unwrap_or(("", name));
        let (place, local) = (places[above].clone(), format!("{source}/{name}"));
        let mut path = format!("{}/{own_name}", place.path);
        // Whoever may write a working copy need not write what is deployed from it.
        let wanted = owners.with_mode(match original.kind() {
            Kind::File => file_mode.or(Some(original.mode() & 0o755)),
            Kind::Folder => Some(original.mode() & 0o755 | 0o700),
            Kind::Link | Kind::Special => None,
        });
        let found = match seen.remove(name) {
            _ if place.is_new => None,
            _ if host.target.is_pretended(&path) => host.target.look(&path).await?.status,
            found => found,
        };
        match &found {
            None => new.push((path.clone(), edit_of(original, local), wanted, original)),
            Some(found) if content_of(found) == content_of(original) && !wanted.differ_from(found) => {}
            Some(_) if original.kind() == Kind::File => {
                let content = sources.file(&local).await.map_err(unreadable)?;
                let mut target = Target::with(host, &path, wanted).await?;
                target.source = content.sha256().map(|sum| (local, sum.into()));
                changes.extend(target.replace(content).await?);
            }
            Some(_) if original.kind() == Kind::Link => {
                changes.extend(plan_link(host, &path, &original.target, wanted).await?);
            }
            Some(_) => {
                let entry = host.target.follow(&path, false).await?;
                changes.extend(plan_folder(host, &path, entry.clone(), wanted).await?);
                path = entry.path;
            }
        }
        if original.kind() == Kind::Folder {
            places.insert(name, Place { path, is_new: found.is_none() });
        }
    }

    let (login, mut paths) = (host.target.login().await?, Vec::new());
    let change = random_name();
    for (index, (path, edit, wanted, original)) in new.into_iter().enumerate() {
        let before = Entry::new(&path, None, path.rsplit_once('/').map_or("/", |(folder, _)| folder));
        let mut op = PathPlan::unchecked(&login, before, edit, wanted).op;
        op.change = TreeOp::change_of(&change, index);
        op.after = op.after.map(|after| Status {
            size: original.size,
            sha256: original.sha256.clone(),
            target: original.target.clone(),
            is_awaited: original.kind() == Kind::File,
            ..after
        });
        paths.push(op);
    }
    if let Some(first) = paths.first() {
        owners.require_accounts(host).await?;
        if root.status.is_some() {
            let mut stand_in = first.clone();
            stand_in.before = host.target.look(&first.before.path).await?;
            super::access::require(host, &stand_in).await?;
        }
        let listing: String = entries.iter().map(|(name, status)| format!("{name} {:?}", content_of(status))).collect();
        let source = (source.to_owned(), sha256(listing.as_bytes()));
        let tree = TreeOp { change, folder: root.path.clone(), paths, source };
        let undo = Op(Work::Uproot(tree.undo(host.target.epoch())));
        changes.push(Change::new(summary(&tree), Op(Work::Tree(Box::new(tree)))).with_undo(undo));
    }
    Ok(changes)
}

fn content_of(status: &Status) -> (Kind, Option<&str>, &str) {
    (status.kind(), status.sha256.as_deref(), &status.target)
}

fn edit_of(original: &Status, path: String) -> Edit {
    match &original.sha256 {
        Some(sum) => {
            Edit::Write { content: Content::Local { path, size: original.size, sha256: sum.clone() }, validator: None }
        }
        None if original.kind() == Kind::Link => Edit::Link { target: original.target.clone() },
        None => Edit::MakeFolder,
    }
}

fn summary(TreeOp { folder, paths, .. }: &TreeOp) -> String {
    let prefix = format!("{folder}/");
    let names = paths.iter().map(|op| op.before.path.strip_prefix(&prefix).unwrap_or(&op.before.path));
    let shown = names.take(MOST_NAMES_SHOWN).collect::<Vec<_>>().join(", ");
    match paths.len().saturating_sub(MOST_NAMES_SHOWN) {
        0 => format!("copy {shown} into {folder}"),
        more => format!("copy {shown} and {more} more into {folder}"),
    }
}
