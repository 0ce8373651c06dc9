//! Carries out an attempt at an operation, in one request.

use std::io;
use std::sync::Arc;

use kflow_lang::CommandResult;
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncRead;

use super::interface::{Answer, Attempt};
use super::probe::KILL_PATIENCE;
use super::render::{LARGEST_INLINE, Wrapping};
use super::session::Session;
use super::tree::pack;
use super::wire::{Call, Ending, Frame, Reply, last_line, printed};
use crate::failure::{Failure, FailureKind};
use crate::op::entry::{Entry, Status};
use crate::op::{Content, Edit, Op, PathOp, Work};
use crate::sync::locked;

type Upload = (Box<dyn AsyncRead + Send + Unpin>, u64);

impl Session {
    /// Makes the change. After `FailureKind::OutcomeUnknown`, only `settle` can tell whether it was made.
    pub async fn apply(&self, attempt: &Attempt<'_>, op: &Op) -> Result<CommandResult, Failure> {
        locked(&self.shared.attempts).insert(attempt.id.into());
        self.claim().await?;
        match &op.0 {
            Work::Reboot => Box::pin(self.reboot(attempt, op)).await,
            Work::Fetch { from, write } => Box::pin(self.fetch(attempt, from, write)).await,
            Work::Here(op) => Box::pin(self.attempt_here(attempt, op)).await,
            _ => self.attempt(attempt, op).await,
        }
    }

    pub(super) async fn attempt(&self, attempt: &Attempt<'_>, op: &Op) -> Result<CommandResult, Failure> {
        let marker = attempt.owes.map(|key| self.marker(key));
        let wrapping = Wrapping::of(attempt, marker.as_deref());
        let uploads = matches!(op.0, Work::Tree(_)) || streams(op).is_some();
        let mut lease = self.lease(false).await?;
        let _room = if uploads { Some(self.shared.room_for_transfer().await) } else { None };
        let (call, upload) = match &op.0 {
            Work::Tree(tree) => {
                let own = tree.clone();
                let packed =
                    tokio::task::spawn_blocking(move || pack(&own)).await.unwrap_or_else(|end| Err(end.into()));
                let (source, room) = (&tree.source.0, std::env::temp_dir());
                let packed = packed
                    .map_err(|error| Failure::new(format!("can't pack {source} in {}: {error}", room.display())))?;
                let call = wrapping.tree_call(tree, &packed);
                (call, Some((Box::new(tokio::fs::File::from_std(packed.file)) as _, packed.size)))
            }
            _ => (self.render(op, &wrapping, false).await?, upload_of(op).await?),
        };
        locked(&self.known).owed.extend(marker);

        let mut live = LiveOutput { show: attempt.output, shown: [0; 2] };
        let exchange = async {
            match upload {
                Some((mut content, size)) => lease.shell.upload(&call, &mut content, size).await,
                None => lease.shell.call(&call, &mut |frame| live.take(frame)).await,
            }
        };
        let reply = match attempt.timeout {
            Some(timeout) => tokio::time::timeout(timeout.saturating_add(KILL_PATIENCE), exchange).await.ok(),
            None => Some(exchange.await),
        };
        let reply = reply.and_then(io::Result::ok);
        self.note_change(op, reply.as_ref());
        let Some(reply) = reply else {
            lease.lose();
            return Err(self.lost_link());
        };
        if reply.succeeded || !uploads {
            lease.give_back();
        } else {
            drop(lease);
        }
        self.answer(attempt, op, reply).await
    }

    pub(super) fn lost_link(&self) -> Failure {
        let message = format!("the link to {} was lost before the end of the change was seen", self.target.name);
        Failure::of(FailureKind::OutcomeUnknown, message)
    }

    pub(super) async fn answer(&self, attempt: &Attempt<'_>, op: &Op, mut reply: Reply) -> Answer {
        if reply.has("out") || reply.has("err") {
            locked(&self.known).read_output.push(attempt.id.into());
        }
        let judged = match (reply.ending(), reply.text("refused")) {
            (Some(ending), _) => judge(op, attempt, ending),
            (None, Some(why)) => Err(Failure::new(why)),
            (None, None) => {
                Err(Failure::of(FailureKind::OutcomeUnknown, "the host already has a record of this attempt"))
            }
        };
        match judged {
            Err(failure) => Err(Box::pin(self.name_full_disk(failure, Some(op))).await),
            done => done,
        }
    }

    /// Keeps the cache true after an attempt, however it ended.
    pub(super) fn note_change(&self, op: &Op, reply: Option<&Reply>) {
        let (mut known, mut writes) = (locked(&self.known), locked(&self.shared.writes));
        let machine = known.greeting.as_ref().map(|greeting| greeting.machine.clone()).unwrap_or_default();
        known.facts = None;
        let succeeded = reply.is_some_and(|reply| reply.succeeded);
        match &op.0 {
            Work::Path(change) if succeeded && change.touches_one_name() => {
                let names = known.view.names_of(&change.before.path, &writes, &machine);
                writes.note_path(&machine, &change.before);
                if let Some(entry) = reply.and_then(|reply| written_entry(change, reply)) {
                    known.view.store(names.into_iter().map(|name| (name, Ok(entry.clone()))), writes.now());
                }
            }
            work if work.is_about_paths() => writes.note_reshaped(&machine),
            _ => known.view.drop_before(writes.now()),
        }
    }

    async fn attempt_here(&self, attempt: &Attempt<'_>, op: &Op) -> Result<CommandResult, Failure> {
        self.here().enter().await?;
        self.here().attempt(&Attempt { owes: None, deadman: None, ..*attempt }, op).await
    }

    async fn fetch(&self, attempt: &Attempt<'_>, from: &str, write: &PathOp) -> Result<CommandResult, Failure> {
        let Edit::Write { content: Content::Local { size, sha256, .. }, .. } = &write.edit else {
            unreachable!("`fetch` plans the write of a local file");
        };
        let copy = self.download(from, *size).await?;
        let content = Content::Local { path: copy.to_string_lossy().into(), size: *size, sha256: sha256.clone() };
        let write = PathOp { edit: Edit::Write { content, validator: None }, ..write.clone() };
        self.attempt_here(attempt, &Op(Work::Path(Box::new(write)))).await
    }

    async fn download(&self, from: &str, size: u64) -> Result<TempPath, Failure> {
        let no_room = |error: io::Error| {
            Failure::new(format!("can't fetch {from} into {} on this machine: {error}", std::env::temp_dir().display()))
                .with_hint("free some space there, or set TMPDIR to another folder")
        };
        let call = Call::reading("k_read").args([from, &size.to_string()]).query();
        let mut lease = self.lease(false).await?;
        let _room = self.shared.room_for_transfer().await;
        let (file, copy) = NamedTempFile::with_prefix("kflow-fetch-").map_err(no_room)?.into_parts();
        let reply = lease.shell.download(&call, &mut tokio::fs::File::from_std(file)).await.map_err(no_room)?;
        lease.give_back();
        reply.checked(&format!("read {from}")).map(|_| copy)
    }
}

pub(super) fn streams(op: &Op) -> Option<&Content> {
    let Work::Path(change) = &op.0 else { return None };
    let Edit::Write { content, .. } = &change.edit else { return None };
    match content {
        Content::Bytes { bytes, .. } if bytes.len() > LARGEST_INLINE => Some(content),
        Content::Local { .. } => Some(content),
        Content::Bytes { .. } | Content::Download { .. } => None,
    }
}

async fn upload_of(op: &Op) -> Result<Option<Upload>, Failure> {
    Ok(match streams(op) {
        Some(Content::Bytes { bytes, .. }) => Some((Box::new(io::Cursor::new(Arc::clone(bytes))), bytes.len() as u64)),
        Some(Content::Local { path, size, .. }) => {
            let file = tokio::fs::File::open(path)
                .await
                .map_err(|error| Failure::new(format!("can't read {path}: {error}")))?;
            Some((Box::new(file), *size))
        }
        _ => None,
    })
}

/// The file that was just written, as the host described it.
fn written_entry(change: &PathOp, reply: &Reply) -> Option<Entry> {
    let (now, planned) = (reply.text("now")?, change.after.as_ref()?);
    let (_, mut status) = Status::parse(&now)?;
    status.sha256 = planned.sha256.clone();
    status.content = planned.content.clone().filter(|content| content.len() <= LARGEST_INLINE);
    Some(Entry { status: Some(status), ..change.before.clone() })
}

fn judge(op: &Op, attempt: &Attempt<'_>, Ending { verdict, result }: Ending) -> Result<CommandResult, Failure> {
    let reason = last_line(&result.stderr).unwrap_or("the host gave no reason");
    let time = humantime::format_duration(attempt.timeout.unwrap_or_default());
    let with_output = |kind, code, message: String| Failure::of(kind, message).with_output(code, printed(&result));
    Err(match verdict.as_str() {
        "ok" => return Ok(result),
        "stale" => Failure::of(FailureKind::Stale, reason),
        "drift" => Failure::of(FailureKind::Drift, reason),
        "reverted" => Failure::of(FailureKind::Reverted, "the host's dead-man switch has undone the step"),
        "timeout" => with_output(FailureKind::Timeout, None, format!("timed out after {time}")),
        "survived" => {
            let message = format!("timed out after {time}, and some of its processes could not be ended");
            with_output(FailureKind::OutcomeUnknown, None, message)
        }
        "invalid" => {
            let message = format!("`validate` refused the new content, so kflow did not {}", op.describe());
            with_output(FailureKind::Exit, Some(result.code), message)
        }
        _ if op.is_command() => with_output(FailureKind::Exit, Some(result.code), "the command failed".into()),
        _ if op.0.is_about_paths() => {
            let earlier = result.stderr.trim_end().rsplit_once('\n').map_or("", |(earlier, _)| earlier);
            Failure::of(FailureKind::Exit, format!("can't {}: {reason}", op.describe())).with_output(None, earlier)
        }
        _ => with_output(FailureKind::Exit, Some(result.code), format!("can't {}", op.describe())),
    })
}

/// Picks the new whole lines out of the pieces of output that the host sends while a command runs.
struct LiveOutput<'a> {
    show: &'a (dyn Fn(&str) + Sync),
    /// How far stdout and stderr have been shown.
    shown: [usize; 2],
}

impl LiveOutput<'_> {
    fn take(&mut self, frame: &Frame) -> bool {
        let ["live", stream, start] = frame.tag.split(' ').collect::<Vec<_>>()[..] else { return false };
        let (start, shown) = (start.parse().unwrap_or(0), &mut self.shown[usize::from(stream == "err")]);
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let Some(end) = frame.bytes.iter().rposition(is_end) else { return true };
        // A piece that starts in mid-line could start in mid-secret.
        let first_whole = frame.bytes.iter().position(is_end).unwrap_or(end);
        let from = shown.checked_sub(start).filter(|&seen| seen <= end + 1).unwrap_or(first_whole).min(end);
        *shown = start + end + 1;
        let text = String::from_utf8_lossy(&frame.bytes[from..end]);
        if let Some(line) = text.rsplit(['\n', '\r']).find(|line| !line.trim().is_empty()) {
            (self.show)(line);
        }
        true
    }
}
