//! Makes several small changes in one request, and batches the writes among them that can share their processes.

use std::collections::HashMap;

use super::interface::{Answer, Attempt};
use super::render::{LARGEST_INLINE, Wrapping, mode_of, turn_of};
use super::session::Session;
use super::wire::{Call, printf_format};
use crate::failure::Failure;
use crate::op::entry::Access;
use crate::op::{Op, PathOp, Work};
use crate::sync::locked;

type Member<'a> = (Attempt<'a>, &'a Op);

/// A change whose content goes within the request.
struct Write<'a> {
    op: &'a PathOp,
    bytes: &'a [u8],
    sha256: &'a str,
}

impl<'a> Write<'a> {
    fn of(member: &Member<'a>) -> Option<Self> {
        let Work::Path(op) = &member.1.0 else { return None };
        let (bytes, sha256) = op.plain_content()?;
        (bytes.len() <= LARGEST_INLINE).then_some(Self { op, bytes, sha256 })
    }

    fn is_new_file(&self) -> bool {
        self.op.before.status.is_none()
    }

    /// It changes nothing but the content of a file that is known.
    fn is_edit(&self) -> bool {
        let PathOp { before, mode, owner, .. } = self.op;
        let is_known = before.status.as_ref().is_some_and(|status| status.sha256.is_some());
        is_known && before.access == Access::Open && mode.is_none() && owner.is_empty()
    }
}

fn can_share_batch(one: &Member, next: &Member, batches_edits: bool) -> bool {
    let Some((one, next)) = Write::of(one).zip(Write::of(next)) else { return false };
    let edits_one_file = one.is_edit() && next.is_edit() && one.op.before.path == next.op.before.path;
    (one.is_new_file() && next.is_new_file()) || (edits_one_file && batches_edits)
}

fn is_batch_of_edits(batch: &[Member]) -> bool {
    batch.len() > 1 && Write::of(&batch[0]).is_some_and(|write| write.is_edit())
}

fn batch_call(batch: &[Member]) -> Call {
    let writes: Vec<_> = batch.iter().filter_map(|member| Some((member.0.id, Write::of(member)?))).collect();
    let function = if is_batch_of_edits(batch) { "k_edits" } else { "k_new_files" };
    let call = Call::changing("k_batch").arg(function).arg(writes[0].1.op.before.expected());
    writes.into_iter().fold(call, |call, (id, Write { op, bytes, sha256 })| {
        let call = call.args([id, &turn_of(&op.before.path), &op.change, &op.before.path, &mode_of(op), &op.owner]);
        call.args([sha256, &bytes.len().to_string(), &printf_format(bytes)])
    })
}

impl Session {
    pub async fn apply_in_order(&self, members: &[Member<'_>]) -> Result<Vec<Answer>, Failure> {
        locked(&self.shared.attempts).extend(members.iter().map(|(attempt, _)| attempt.id.into()));
        self.claim().await?;
        let batches_edits = !locked(&self.known).edits_singly;
        let batches: Vec<_> = members.chunk_by(|one, next| can_share_batch(one, next, batches_edits)).collect();
        let Some(call) = self.bundle_call(&batches).await? else { return Ok(Vec::new()) };
        let mut lease = self.lease(false).await?;
        let Ok(reply) = lease.shell.call(&call, &mut |_| false).await else {
            members.iter().for_each(|(_, op)| self.note_change(op, None));
            lease.lose();
            return Err(self.lost_link());
        };
        lease.give_back();
        let mut answers = Vec::new();
        for ((attempt, op), part) in members.iter().zip(reply.into_parts()) {
            self.note_change(op, Some(&part));
            answers.push(self.answer(attempt, op, part).await);
        }
        let mut batch_of_each = batches.iter().flat_map(|batch| std::iter::repeat_n(batch, batch.len()));
        if answers.iter().all(Result::is_ok)
            && batch_of_each.nth(answers.len()).is_some_and(|batch| is_batch_of_edits(batch))
        {
            locked(&self.known).edits_singly = true;
        }
        Ok(answers)
    }

    async fn bundle_call(&self, batches: &[&[Member<'_>]]) -> Result<Option<Call>, Failure> {
        let (mut calls, mut latest_at) = (Vec::new(), HashMap::new());
        for &batch in batches {
            let earlier = batch[0].1.entry().and_then(|entry| latest_at.get(&entry.path)).copied();
            let call = match batch {
                [(attempt, op)] => {
                    Call::changing("k_part").around(&self.render(op, &Wrapping::of(attempt, None), false).await?)
                }
                _ => batch_call(batch),
            };
            calls.push(Call::changing("k_after_attempt").arg(earlier.unwrap_or_default()).around(&call));
            latest_at.extend(batch.iter().filter_map(|(attempt, op)| Some((&op.entry()?.path, attempt.id))));
        }
        Ok(calls.into_iter().reduce(Call::and))
    }
}
