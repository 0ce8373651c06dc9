//! Previews the undo of one step. It asks the hosts what each undo would find, and changes nothing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::lanes::Lanes;
use super::left::{await_turn, enter_block, key_prefix, remainder, restarts};
use crate::action::{Diff, Op};
use crate::event::{ChangeReport, UndoPreview};
use crate::exec::forecast::{Footprint, Outlook};
use crate::exec::step::catch_up::catch_up;
use crate::exec::step::interpret;
use crate::exec::step::predict::{Predict, preview};
use crate::exec::step::run::{StepRun, Stop};
use crate::exec::step::settle;
use crate::failure::Failure;
use crate::host::{Host, Rewind};
use crate::journal::node::{DeadmanStatus, Entry};
use crate::journal::record::{End, Undo, UndoChange};
use crate::op::Work;
use crate::sync::locked;

/// What the previews of one rollback share.
#[derive(Default)]
pub(super) struct Foresight {
    /// By machine.
    rewinds: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Rewind>>>>,
    /// By host, so that a dead one is waited for only once.
    unreachable: Mutex<HashMap<String, Failure>>,
}

impl Foresight {
    /// Gives whether what the step depends on could be undone too, obstacles aside.
    pub async fn undo(&self, step: &mut StepRun, lanes: &Lanes) -> (bool, UndoPreview) {
        let mut preview = UndoPreview { id: step.id(), host: step.host.clone(), ..UndoPreview::default() };
        if let Err(failure) = self.unwind(step, lanes, &mut preview).await {
            preview.obstacles.push(failure.message);
        }
        let node = step.node();
        let (left, notes) = remainder(step, &node);
        preview.changes = std::mem::take(&mut step.product.changes);
        preview.left = left;
        preview.notes.extend(notes);
        preview.obstacles.dedup();
        (!(node.barrier().is_some() && node.changed()), preview)
    }

    /// What a `temporary` step would do when it runs again for the way back.
    pub async fn repeat(&self, step: &mut StepRun) -> UndoPreview {
        step.eval.outlook = Some(Outlook::default());
        let (changes, failure) = match preview(step, &mut Predict::default()).await {
            Ok(finished) => (finished.report.changes, finished.report.failure),
            Err(pause) => (Vec::new(), Some(pause)),
        };
        let notes = vec!["it is temporary, so it runs again first, and is undone after its batch".into()];
        let obstacles = failure.into_iter().map(|failure| failure.message).collect();
        UndoPreview { id: step.id(), host: step.host.clone(), changes, notes, obstacles, ..UndoPreview::default() }
    }

    async fn unwind(&self, step: &mut StepRun, lanes: &Lanes, preview: &mut UndoPreview) -> Result<(), Failure> {
        let node = step.node();
        if !matches!(node.deadman, DeadmanStatus::Off) {
            preview.notes.push("it is under `deadman`, so the host may have undone it by itself".into());
        }
        for (key, line) in node.lines.iter().filter(|(_, line)| line.is_open() && !line.attempt.backward) {
            let summary = &line.attempt.summary;
            preview.notes.push(format!("the end of {summary} was not seen; this preview takes it as done"));
            settle::end(step, key, End::Applied(None));
        }
        step.read_settings().await?;
        catch_up(step).await?;
        let node = step.node();
        step.eval.outlook = Some(Outlook::default());
        for entry in node.undoable().iter().rev().filter(|entry| !entry.popped) {
            await_turn(step, lanes, entry, entry.record).await?;
            let foreseen = match &entry.undo {
                Undo::Change(change) => self.change(step, entry, change, preview).await,
                _ => self.block(step, entry, preview).await,
            };
            preview.obstacles.extend(foreseen.err().map(|failure| failure.message));
            lanes.leave(entry);
        }
        for (_, _, op) in restarts(&node) {
            step.report_change(step.eval.context.secrets.open::<Op>(op)?.describe(), None);
        }
        Ok(())
    }

    async fn connect(&self, step: &mut StepRun, host: &str) -> Result<Arc<dyn Host>, Failure> {
        step.eval.target = host.into();
        if let Some(failure) = locked(&self.unreachable).get(host) {
            return Err(failure.clone());
        }
        step.connect().await.inspect_err(|failure| drop(locked(&self.unreachable).insert(host.into(), failure.clone())))
    }

    async fn block(&self, step: &mut StepRun, entry: &Entry, preview: &mut UndoPreview) -> Result<(), Failure> {
        let routine = step.body.routine.clone();
        let lines = enter_block(step, &routine, entry)?;
        if let Err(failure) = self.connect(step, &step.eval.target.clone()).await {
            step.report_change(entry.undo.describe(), None);
            return Err(failure);
        }
        let mut mode = Predict::default();
        let ended = interpret::lines(step, &mut mode, lines).await;
        let doubt =
            mode.changes_unknown.map(|why| format!("it is unknown what {} will do: {why}", entry.undo.describe()));
        preview.notes.extend(doubt);
        if let Err(Stop::Failed(failure)) = ended { Err(failure) } else { Ok(()) }
    }

    async fn change(
        &self,
        step: &mut StepRun,
        entry: &Entry,
        change: &UndoChange,
        preview: &mut UndoPreview,
    ) -> Result<(), Failure> {
        let context = step.context();
        preview.notes.extend(change.leftover.clone());
        let is_done = step.memory.line(&(key_prefix(entry) + "op")).is_some_and(|line| line.applied());
        let Some(op) = change.op.as_ref().filter(|_| !is_done) else {
            return self.connect(step, &change.host).await.map(drop);
        };
        let op: Op = context.secrets.open(op)?;
        step.report_change(op.describe(), None);
        let host = self.connect(step, &change.host).await?;
        let (host, work) = match &op.0 {
            Work::Here(op) => (host.here(), &op.0),
            work => (host, work),
        };
        let footprint = match work {
            Work::Restore { path, .. } => Footprint::Path(path),
            Work::Uproot(tree) => Footprint::Path(&tree.folder),
            _ => Footprint::Opaque,
        };
        if let Some(outlook) = &mut step.eval.outlook {
            outlook.predict(&context.forecast, &step.eval.id, &change.host, footprint, false);
        }
        let (changes, epoch) = match work {
            Work::Restore { path, change, epoch, .. } => (vec![(path.as_str(), change.clone())], *epoch),
            Work::Uproot(tree) => (tree.changes().collect(), tree.epoch),
            _ => return Ok(()),
        };
        let machine = host.login().await?.machine.clone();
        let rewind = locked(&self.rewinds).entry(machine).or_default().clone();
        let (mut is_needless, mut contents, mut obstacles) = (true, None, Vec::new());
        for (path, note) in &changes {
            let rewound = rewind.lock().await.undo(&*host, path, note, epoch).await?;
            is_needless &= rewound.is_needless;
            contents = rewound.contents.filter(|_| matches!(work, Work::Restore { .. }));
            obstacles.extend(rewound.obstacles);
        }
        let path = changes.first().map_or("", |(path, _)| path);
        for (culprit, why) in obstacles {
            let name = culprit.rsplit('/').next().unwrap_or(&culprit);
            match context.forecast.command_naming(&change.host, name) {
                Some(command) => preview.doubts.push(format!("{why}, unless this mends it first: {command}")),
                None => preview.obstacles.push(why),
            }
        }
        let shown = step.product.changes.pop().filter(|_| !is_needless);
        step.product.changes.extend(shown.map(|shown| with_diff(shown, step, change, path, contents)));
        Ok(())
    }
}

fn with_diff(
    shown: ChangeReport,
    step: &StepRun,
    change: &UndoChange,
    path: &str,
    contents: Option<[Arc<[u8]>; 2]>,
) -> ChangeReport {
    let text = |bytes: &[u8]| (!bytes.contains(&0)).then(|| String::from_utf8_lossy(bytes).into_owned());
    let texts = contents.and_then(|[now, then]| text(&now).zip(text(&then))).filter(|(now, then)| now != then);
    let Some((before, after)) = texts else { return shown };
    let secrets = &step.eval.context.secrets;
    // What the change did not show, its undo must not. Secrets that the run made may be forgotten by now.
    if !change.shows_diff || secrets.occur_in(&before) || secrets.occur_in(&after) {
        return ChangeReport { summary: shown.summary + " (diff not shown)", ..shown };
    }
    ChangeReport { diff: Some(Diff { path: path.into(), before, after }.unified()), ..shown }
}
