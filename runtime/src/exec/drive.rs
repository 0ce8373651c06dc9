//! One sitting from start to end: which way it goes, and how it lets go of the hosts and the journal.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use kflow_lang::{Node, Work};
use tokio::time::Instant;

use super::context::{Context, DEFAULT_JOBS, Purpose, paused};
use super::forward::go_forward;
use super::schedule::host_of;
use super::summary;
use super::targets::SIDE_TIMEOUT;
use super::undo::roll_back;
use crate::error::Error;
use crate::event::Event;
use crate::failure::Failure;
use crate::host::{Host, Release, superseded};
use crate::journal::record::{Extent, Record};
use crate::journal::sources::Sources;
use crate::outcome::{Outcome, RunState, Verdict};
use crate::run::RollbackMode;

/// `before` is how the run stood when this sitting took it up.
pub(crate) async fn drive(context: Arc<Context>, recipe: &str, before: Option<RunState>) -> Result<Outcome, Error> {
    let (begun, _end_background_tasks) = (Instant::now(), context.over.clone().drop_guard());
    if let Some(before) = before.clone().filter(|_| !context.purpose.only_releases())
        && let Err(refusal) = refuse_if_superseded(&context).await
    {
        if before != RunState::Interrupted {
            context.journal.close(before);
        }
        context.hosts.close().await;
        return Err(refusal);
    }
    announce(&context, recipe);
    context.options.warnings.iter().for_each(|(id, text)| context.warn(id, text));
    let Some(went_back) = context.options.control.stopping_now.run_until_cancelled(Box::pin(travel(&context))).await
    else {
        context.problem(recipe, paused("stopped at once; commands that had begun go on running on their hosts"));
        context.watches.stop_all().await;
        return Ok(conclude(&context, Verdict::Paused, None, begun).await);
    };
    context.watches.stop_all().await;
    // What was done must be on disk before another run may take the hosts.
    if !context.journal.state().claimed.is_empty() {
        drop(context.journal.commit().await);
    }
    let (verdict, mut state) = summary::judge(&context, went_back);
    if let Some(before) = before.filter(|before| before.is_finished() && state == RunState::Abandoned) {
        state = before;
    }
    let unsettled = context.journal.state().nodes.values().any(|node| node.lines.values().any(|line| line.is_open()));
    if context.purpose.only_releases()
        || (state != RunState::Paused && !unsettled && !context.purpose.changes_nothing())
    {
        context.options.control.stopping_now.run_until_cancelled(release(&context)).await;
    }
    let verdict = if context.purpose == Purpose::Prune && context.has_failed() { Verdict::Failed } else { verdict };
    let outcome = conclude(&context, verdict, Some(state), begun).await;
    context.hosts.close().await;
    Ok(outcome)
}

fn announce(context: &Context, recipe: &str) {
    let plan = context.plan();
    let hosts = plan.graph().node_indices().filter_map(|node| host_of(&plan, node));
    let steps = hosts.clone().count();
    let is_finished = |node: &&Node| matches!(node.work, Work::Step(_)) && context.journal.state().is_done(&node.id);
    let finished = plan.graph().node_weights().filter(is_finished).count();
    context.emit(Event::RunStarted {
        run: context.run.clone(),
        recipe: recipe.into(),
        dry_run: context.purpose.changes_nothing(),
        steps,
        finished,
        hosts: hosts.collect::<indexmap::IndexSet<_>>().into_iter().map(String::from).collect(),
    });
}

/// Does the sitting's work. True if it ended with a rollback.
async fn travel(context: &Arc<Context>) -> bool {
    let going_back = context.journal.state().direction.retreat().map(|retreat| retreat.extent.clone());
    let extent = match (context.purpose, going_back, context.options.rollback) {
        (Purpose::Abandon | Purpose::Prune, ..) => return false,
        (Purpose::RollBack | Purpose::PreviewRollback, _, Some(RollbackMode::Checkpoint)) => Extent::Checkpoint,
        (Purpose::RollBack | Purpose::PreviewRollback, ..) => {
            context.options.until.clone().map_or(Extent::All, Extent::Stage)
        }
        (_, Some(extent), _) => extent,
        (_, None, mode) => {
            if context.purpose == Purpose::Offline {
                context.vet_routes().await;
            }
            go_forward(context).await;
            match mode.unwrap_or(RollbackMode::Checkpoint) {
                _ if !context.has_failed() || context.purpose.is_preview() || context.journal.check().is_err() => {
                    return false;
                }
                RollbackMode::None => return false,
                RollbackMode::Checkpoint => Extent::Checkpoint,
                RollbackMode::All => Extent::All,
            }
        }
    };
    roll_back(context, extent).await;
    true
}

fn claimed(context: &Context) -> Vec<String> {
    context.journal.state().claimed.keys().cloned().collect()
}

/// These may be gone, as a VM is whose making was undone, so they get no long wait.
fn vacated(context: &Context) -> Vec<String> {
    let state = context.journal.state();
    let vacated: BTreeSet<_> =
        state.vacated.iter().filter(|host| !state.claimed.contains_key(*host)).cloned().collect();
    drop(state);
    vacated.into_iter().filter(|host| context.has_fixed_target(host)).collect()
}

/// Asks these hosts, a few at a time.
async fn on_hosts<T, F>(
    context: &Arc<Context>,
    mut hosts: Vec<String>,
    patience: Option<Duration>,
    ask: impl Fn(Arc<dyn Host>) -> F,
) -> Vec<(String, Result<T, Failure>)>
where
    F: Future<Output = Result<T, Failure>>,
{
    // Otherwise each new login in a large fleet would close a connection that is about to be needed.
    hosts.sort_by_cached_key(|host| !context.hosts.is_connected(host));
    let ask = &ask;
    let asks = hosts.into_iter().map(|host| async move {
        let asked = async { ask(context.connect(&host, &host).await?).await };
        let answer = tokio::time::timeout(patience.unwrap_or(Duration::MAX), asked).await;
        (host, answer.unwrap_or_else(|_| Err(Failure::new("no answer in time"))))
    });
    stream::iter(asks.collect::<Vec<_>>()).buffer_unordered(DEFAULT_JOBS).collect().await
}

/// An old run must not undo, or build on, what a newer one has changed since, wherever that one was started. A host that
/// can't be reached now is asked again when it is claimed, which comes before any change.
async fn refuse_if_superseded(context: &Arc<Context>) -> Result<(), Error> {
    let newer_run = |host: Arc<dyn Host>| async move { host.newer_run().await };
    let asked = on_hosts(context, claimed(context), None, newer_run);
    let mut answers = context.stopping().run_until_cancelled(asked).await.unwrap_or_default();
    if context.purpose == Purpose::Run {
        answers.extend(on_hosts(context, vacated(context), Some(SIDE_TIMEOUT), newer_run).await);
    }
    match answers.into_iter().find_map(|(host, newer)| Some((host, newer.ok()??))) {
        Some((host, newer)) => Err(Error::Refused(superseded(&newer, &host, &context.run))),
        None => Ok(()),
    }
}

async fn release(context: &Arc<Context>) {
    let prunes = context.purpose == Purpose::Prune;
    let undone = !prunes && !context.journal.state().has_changes();
    let how = if prunes {
        Release::Pruned
    } else if undone {
        Release::Undone
    } else {
        Release::Changed
    };
    let let_go = |session: Arc<dyn Host>| async move { session.release(how).await };
    if prunes {
        let answers = on_hosts(context, vacated(context), Some(SIDE_TIMEOUT), let_go).await;
        for (host, failure) in answers.into_iter().filter_map(|(host, answer)| Some((host, answer.err()?))) {
            context.warn(&host, format!("if it still exists, it keeps the records of this undone run: {failure}"));
        }
    }
    for (host, failure) in on_hosts(context, claimed(context), Some(SIDE_TIMEOUT), let_go)
        .await
        .into_iter()
        .filter_map(|(host, answer)| Some((host, answer.err()?)))
    {
        match prunes {
            true => context.problem(&host, Failure::new(format!("the backups on {host} were not removed: {failure}"))),
            false => context.warn(
                &host,
                format!("not released ({failure}); if it still exists, `kflow abandon {}` frees it", context.run),
            ),
        }
    }
}

/// Without a `state` the run is left as interrupted.
async fn conclude(context: &Context, verdict: Verdict, state: Option<RunState>, begun: Instant) -> Outcome {
    if let Err(broken) = context.journal.check()
        && !context.tally().problems.iter().any(|problem| problem.failure.message == broken.message)
    {
        context.problem(&context.run, broken);
    }
    let mut outcome = summary::outcome(context, verdict, state.as_ref().unwrap_or(&RunState::Paused), begun.elapsed());
    if !context.purpose.only_releases() {
        context.journal.record(Record::Concluded(Box::new(outcome.clone())));
    }
    state.clone().into_iter().for_each(|state| context.journal.close(state));
    let touched_hosts = context.journal.state().nodes.values().any(|node| node.changed() || node.undo.is_some());
    if let Some(files) = context.journal.files().filter(|files| files.has_vault()) {
        let revision = context.journal.state().revision;
        if let Err(error) = Sources::seal_again(files, revision, &context.secrets) {
            context.warn(&context.run, format!("a secret may remain in the run's saved sources: {error}"));
        }
    }
    let closed = if touched_hosts { context.journal.commit().await } else { context.journal.check() };
    match (closed, context.journal.files()) {
        (Ok(()), Some(files)) if state.is_some_and(|state| state.is_finished()) => {
            let prunes = context.purpose == Purpose::Prune && verdict == Verdict::Done;
            if let Err(error) = if prunes { std::fs::remove_dir_all(&files.folder) } else { files.delete_vault() } {
                context.warn(&context.run, format!("{} could not be cleared: {error}", files.folder.display()));
            }
        }
        (Err(broken), _) if verdict != Verdict::Paused => {
            context.warn(&context.run, format!("{broken}; `kflow resume {}` closes the run", context.run));
        }
        _ => {}
    }
    outcome.cost.journal_syncs = context.journal.syncs();
    context.emit(Event::RunFinished(Box::new(outcome.clone())));
    outcome
}
