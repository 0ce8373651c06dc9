//! `file` on a path in `/proc` or `/sys`: a setting of the kernel, whose text is a value and not a content.

use super::attributes::{Attributes, PathPlan};
use super::{Change, Inspector};
use crate::failure::Failure;
use crate::op::entry::Entry;
use crate::op::{Content, Edit};

/// The value in a setting's text, without the kernel's own spacing. `k_read_setting` finds it the same way.
fn value_in(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    let chosen = text.split_once('[').and_then(|(_, rest)| rest.split_once(']')).map_or(&*text, |(chosen, _)| chosen);
    chosen.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn is_one_line(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| !text.trim_end().contains(['\n', '\0']))
}

pub(super) async fn plan(host: &Inspector<'_>, mut entry: Entry, content: Content) -> Result<Vec<Change>, Failure> {
    let path = entry.path.clone();
    let by_command = |why: &str| Failure::new(format!("{path} {why}")).with_hint("write it with `run`");
    let wanted = match &content {
        Content::Bytes { bytes, .. } if is_one_line(bytes) => bytes.clone(),
        _ => return Err(by_command("is a setting of the kernel, so it takes one line of text")),
    };
    let Some(status) = &mut entry.status else {
        return Err(host.unless_pending(Failure::new(format!("the kernel has no setting {path}"))));
    };
    if status.mode() & 0o444 == 0 {
        return Err(by_command("can't be read, so a change of it could not be undone"));
    }
    let mut after = status.clone();
    after.set_content(wanted.clone());
    let now = host.target.content(&mut entry).await?;
    if !is_one_line(&now) {
        return Err(by_command("holds more than one value, so a change of it could not be undone"));
    }
    let (now, wanted) = (value_in(&now), value_in(&wanted));
    if now == wanted {
        return Ok(Vec::new());
    }
    let mut plan = PathPlan::new(host, entry, Edit::Write { content, validator: None }, Attributes::default()).await?;
    plan.op.after = Some(after);
    plan.details.push(format!("was {now}"));
    Ok(vec![plan.into_change(host, format!("set {path} to {wanted}"))])
}
