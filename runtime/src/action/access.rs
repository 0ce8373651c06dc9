//! Whether the host's user may make a change. A real run leaves that to the host, whose refusal is the surer one, so
//! only a dry run asks.

use kflow_lang::shell::quote;

use super::Inspector;
use crate::failure::Failure;
use crate::host::Question;
use crate::op::entry::{Access, Kind, Status};
use crate::op::{Edit, PathOp};

const STICKY: u32 = 0o1000;

pub(super) async fn require(host: &Inspector<'_>, op: &PathOp) -> Result<(), Failure> {
    let path = &op.before.path;
    if !host.is_preview() {
        return Ok(());
    }
    if matches!(op.edit, Edit::Remove) && holds_mount_point(host, op).await? {
        return Err(host.unless_pending(Failure::new(format!("{path} is or holds a mount point"))));
    }
    let Some(why) = refusal(host, op).await? else { return Ok(()) };
    let failure = Failure::new(format!("can't change {path}: {why}")).with_hint("give the host `sudo: true`");
    Err(host.unless_pending(failure))
}

async fn holds_mount_point(host: &Inspector<'_>, op: &PathOp) -> Result<bool, Failure> {
    let mounts = host.target.mount_table().await?;
    let escaped = op.before.path.replace('\\', r"\134").replace(' ', r"\040").replace('\t', r"\011");
    let is_within =
        |point: &str| point.strip_prefix(&escaped).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    Ok(mounts.lines().filter_map(|line| line.split(' ').nth(1)).any(is_within))
}

async fn refusal(host: &Inspector<'_>, op: &PathOp) -> Result<Option<&'static str>, Failure> {
    let (entry, login) = (&op.before, host.target.login().await?);
    let is_root = login.user.id == "0";
    // A pending change of the path, or of a folder above it, may open it.
    let is_as_seen = !host.target.is_pretended(&entry.path);
    let folder_is_open = match (entry.access, &op.edit) {
        (Access::Open, _) | (Access::Overwritable, Edit::Write { .. } | Edit::Permit) => true,
        (_, Edit::Permit) => !is_root,
        _ => false,
    };
    if !folder_is_open && is_as_seen {
        return Ok(Some("its folder is read-only, or closed to this user"));
    }
    if is_root {
        return Ok(None);
    }
    let (user, group) = op.owner.split_once(':').unwrap_or((&op.owner, ""));
    if !user.is_empty() && !login.user.is(user) {
        return Ok(Some("only root can give a file to another user"));
    }
    if !group.is_empty()
        && !passes(host, &format!("(id -G; id -Gn) | tr ' ' '\\n' | grep -qxF -e {}", quote(group))).await?
    {
        return Ok(Some("this user is not in that group"));
    }
    let is_own = |status: &Status| login.user.is(&status.user.id) || login.user.is(&status.user.name);
    let Some(status) = entry.status.as_ref().filter(|status| is_as_seen && !is_own(status)) else { return Ok(None) };
    let word = quote(&entry.path);
    Ok(match op.edit {
        Edit::Write { .. } | Edit::Permit if user.is_empty() && (op.mode.is_some() || !group.is_empty()) => {
            Some("it belongs to another user")
        }
        Edit::Permit => Some("it belongs to another user"),
        Edit::Write { .. }
            if user.is_empty() && !passes(host, &format!("test -r {word} && test -w {word}")).await? =>
        {
            Some("this user may not read and write it")
        }
        Edit::Remove if status.kind() == Kind::Folder && !passes(host, &format!("test -w {word}")).await? => {
            Some("this user may not write in it")
        }
        Edit::Remove | Edit::Link { .. } => {
            let folder = host.target.look(&format!("{}/", entry.nearest_folder)).await?.status;
            let is_guarded = folder.is_some_and(|folder| folder.mode() & STICKY != 0 && !is_own(&folder));
            is_guarded.then_some("it belongs to another user, and its folder is sticky")
        }
        _ => None,
    })
}

async fn passes(host: &Inspector<'_>, test: &str) -> Result<bool, Failure> {
    Ok(host.ask(Question::Obstacle, test).await?.code == 0)
}
