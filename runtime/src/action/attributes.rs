//! The `mode:`, `owner:` and `group:` options, and the plan for one path that all file-like actions end in.

use kflow_lang::shell::quote;
use kflow_lang::{Args, Signature, Type};

use super::{Change, Inspector};
use crate::failure::Failure;
use crate::host::{Login, Question};
use crate::op::entry::{Access, Account, Entry, Kind, Status};
use crate::op::random_name;
use crate::op::{Edit, Op, PathOp, Work};

pub(super) fn with_owner_options(signature: Signature) -> Signature {
    signature.option("owner", Type::String, "The owning user, by name or number. By default it stays as it is.").option(
        "group",
        Type::String,
        "The owning group, by name or number. By default it stays as it is.",
    )
}

pub(super) fn with_attribute_options(signature: Signature, new_mode: &str) -> Signature {
    let doc =
        format!("The permissions, such as \"0640\". By default they stay as they are, or start as \"{new_mode}\".");
    with_owner_options(signature.option("mode", Type::Mode, &doc))
}

/// The mode and owners that a recipe asks for.
#[derive(Clone, Copy, Default)]
pub(super) struct Attributes<'a> {
    pub mode: Option<u32>,
    user: Option<&'a str>,
    group: Option<&'a str>,
}

impl<'a> Attributes<'a> {
    pub fn of(args: &'a Args) -> Result<Attributes<'a>, Failure> {
        let account = |option| match args.text(option) {
            Some(name) if name.is_empty() || name.starts_with('-') || name.contains([':', '\0', '\n']) => {
                Err(Failure::new(format!("`{option}` must be one name or number, not {name:?}")))
            }
            name => Ok(name),
        };
        Ok(Attributes { mode: Self::mode_in(args, "mode"), user: account("owner")?, group: account("group")? })
    }

    pub fn mode_in(args: &Args, option: &str) -> Option<u32> {
        args.text(option).and_then(|digits| u32::from_str_radix(digits, 8).ok())
    }

    pub fn with_mode(self, mode: Option<u32>) -> Attributes<'a> {
        Attributes { mode, ..self }
    }

    /// Those that the path does not have yet.
    fn lacking(self, status: &Status) -> Attributes<'a> {
        Attributes {
            mode: self.mode.filter(|&mode| mode != status.mode()),
            user: self.user.filter(|user| !status.user.is(user)),
            group: self.group.filter(|group| !status.group.is(group)),
        }
    }

    pub fn differ_from(self, status: &Status) -> bool {
        !self.lacking(status).describe(None).is_empty()
    }

    fn describe(self, old: Option<&Status>) -> Vec<String> {
        let part = |label: &str, old: Option<String>, new: Option<String>| {
            Some(format!("{label} {}{}", old.map(|old| old + " -> ").unwrap_or_default(), new?))
        };
        let octal = |mode: u32| format!("{mode:04o}");
        let parts = [
            part("mode", old.map(|old| octal(old.mode())), self.mode.map(octal)),
            part("owner", old.map(|old| old.user.name.clone()), self.user.map(String::from)),
            part("group", old.map(|old| old.group.name.clone()), self.group.map(String::from)),
        ];
        parts.into_iter().flatten().collect()
    }

    /// A real run learns of a missing account from `chown`, before the path is touched. A dry run has to ask.
    pub async fn require_accounts(self, host: &Inspector<'_>) -> Result<(), Failure> {
        for (noun, database, name) in [("user", "passwd", self.user), ("group", "group", self.group)] {
            let Some(name) = name.filter(|name| host.is_preview() && name.parse::<u32>().is_err()) else { continue };
            let word = quote(name);
            let lookup = format!("getent {database} {word} || cut -d : -f 1 /etc/{database} | grep -xF {word}");
            if host.ask(Question::Obstacle, &lookup).await?.code != 0 {
                return Err(host.unless_pending(Failure::new(format!("the host has no {noun} `{name}`"))));
            }
        }
        Ok(())
    }
}

/// A change of one path that is being planned.
pub(super) struct PathPlan {
    pub op: PathOp,
    /// For the summary's brackets: "mode 0644 -> 0600".
    pub details: Vec<String>,
}

impl PathPlan {
    pub async fn new(
        host: &Inspector<'_>,
        before: Entry,
        edit: Edit,
        wanted: Attributes<'_>,
    ) -> Result<PathPlan, Failure> {
        let path = &before.path;
        if before.access == Access::Blocked {
            let obstacle = &before.nearest_folder;
            return Err(host.unless_pending(Failure::new(format!("can't make {path}: {obstacle} is not a folder"))));
        }
        if path.ends_with("/..") || (before.status.is_none() && path.contains("/../")) {
            return Err(Failure::new(format!("`..` in {path} ends the path or follows a folder that does not exist")));
        }
        let kept = before.status.as_ref().filter(|_| !matches!(edit, Edit::Link { .. }));
        kept.map_or(wanted, |status| wanted.lacking(status)).require_accounts(host).await?;
        let plan = PathPlan::unchecked(&*host.target.login().await?, before, edit, wanted);
        super::access::require(host, &plan.op).await?;
        Ok(plan)
    }

    /// Asks the host nothing.
    pub fn unchecked(login: &Login, before: Entry, edit: Edit, wanted: Attributes<'_>) -> PathPlan {
        let new = match edit {
            Edit::Write { .. } if before.status.is_none() => Some((Kind::File, 0o644)),
            Edit::MakeFolder => Some((Kind::Folder, 0o755)),
            Edit::Link { .. } => Some((Kind::Link, 0o777)),
            Edit::Write { .. } | Edit::Permit | Edit::Remove => None,
        };
        let kept = before.status.as_ref().filter(|_| new.is_none());
        let changing = kept.map_or(wanted, |status| wanted.lacking(status));
        let (user, group) = (login.user.clone(), login.group.clone());
        let after = new.map(|(kind, mode)| Status::new(kind, mode, user, group)).or_else(|| kept.cloned());
        let after = after.filter(|_| !matches!(edit, Edit::Remove)).map(|mut after| {
            after.set_mode(changing.mode.unwrap_or(after.mode()));
            after.user = changing.user.map_or(after.user, Account::called);
            after.group = changing.group.map_or(after.group, Account::called);
            after
        });
        let group = changing.group.map(|group| format!(":{group}")).unwrap_or_default();
        let owner = format!("{}{group}", changing.user.unwrap_or_default());
        let details = changing.describe(kept);
        let op = PathOp { change: random_name(), before, after, edit, mode: changing.mode, owner, source: None };
        PathPlan { op, details }
    }

    /// The change, if only the mode or the owner differs.
    pub async fn permit(host: &Inspector<'_>, entry: Entry, wanted: Attributes<'_>) -> Result<Vec<Change>, Failure> {
        if !entry.status.as_ref().is_some_and(|status| wanted.differ_from(status)) {
            return Ok(Vec::new());
        }
        let summary = format!("change {}", entry.path);
        Ok(vec![PathPlan::new(host, entry, Edit::Permit, wanted).await?.into_change(host, summary)])
    }

    pub fn into_change(self, host: &Inspector<'_>, mut summary: String) -> Change {
        if !self.details.is_empty() {
            summary += &format!(" ({})", self.details.join(", "));
        }
        let undo = Work::Restore {
            path: self.op.before.path.clone(),
            change: self.op.change.clone(),
            epoch: host.target.epoch(),
            made: self.op.before.status.is_none(),
        };
        Change::new(summary, Op(Work::Path(Box::new(self.op)))).with_undo(Op(undo))
    }
}
