//! One sitting from start to end: which way it goes, and how it lets go of the hosts and the journal.

use std::sync::Arc;
use std::time::Instant;

use futures_util::{StreamExt, stream};

use super::context::{Context, Purpose, paused};
use super::forward::go_forward;
use super::rollback::roll_back;
use super::schedule::host_of;
use super::summary;
use super::targets::COURTESY;
use crate::error::Error;
use crate::event::Event;
use crate::failure::Failure;
use crate::host::Session;
use crate::journal::record::{Extent, Record, RunState};
use crate::outcome::{Outcome, Verdict};
use crate::run::RollbackMode;

/// `before` is how the run stood when this sitting took it up.
pub(crate) async fn sit(context: Arc<Context>, recipe: &str, before: Option<RunState>) -> Result<Outcome, Error> {
    let (begun, _end_background_tasks) = (Instant::now(), context.over.clone().drop_guard());
    if let Some(before) = before.clone().filter(|_| !matches!(context.purpose, Purpose::Abandon | Purpose::Prune))
        && let Err(refusal) = refuse_if_superseded(&context).await
    {
        if before != RunState::Interrupted {
            context.journal.record(Record::Closed { state: before });
        }
        context.hosts.close().await;
        return Err(refusal);
    }
    announce(&context, recipe);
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
    let unsettled =
        context.journal.state().nodes.values().any(|node| node.lines.values().any(|line| line.end.is_none()));
    if matches!(context.purpose, Purpose::Abandon | Purpose::Prune) || (state != RunState::Paused && !unsettled) {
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
    context.emit(Event::RunStarted {
        run: context.run.clone(),
        recipe: recipe.into(),
        dry_run: context.purpose.is_preview(),
        steps,
        finished: steps - summary::steps_not_done(context, &plan),
        hosts: hosts.collect::<indexmap::IndexSet<_>>().into_iter().map(String::from).collect(),
    });
}

/// Does the sitting's work. True if it ended with a rollback.
async fn travel(context: &Arc<Context>) -> bool {
    let turned = context.journal.state().turned.clone();
    let extent = match (context.purpose, turned, context.options.rollback) {
        (Purpose::Abandon | Purpose::Prune, ..) => return false,
        (Purpose::RollBack, _, Some(RollbackMode::Checkpoint)) => Extent::Checkpoint,
        (Purpose::RollBack, ..) => context.options.until.clone().map_or(Extent::All, Extent::Stage),
        (_, Some(extent), _) => extent,
        (_, None, mode) => {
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

/// Asks every host that the run has claimed, a few at a time.
async fn on_claimed_hosts<T, F>(
    context: &Arc<Context>,
    ask: impl Fn(Arc<Session>) -> F,
) -> Vec<(String, Result<T, Failure>)>
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut hosts: Vec<_> = context.journal.state().claimed.keys().cloned().collect();
    // Otherwise each new login in a large fleet would close a connection that is about to be needed.
    hosts.sort_by_cached_key(|host| !context.hosts.is_connected(host));
    let ask = &ask;
    let asks = hosts.into_iter().map(|host| async move {
        let asked = async { ask(context.connect(&host, &host).await?).await };
        let answer =
            tokio::time::timeout(COURTESY, asked).await.unwrap_or_else(|_| Err(Failure::new("no answer in time")));
        (host, answer)
    });
    stream::iter(asks.collect::<Vec<_>>()).buffer_unordered(64).collect().await
}

/// An old run must not undo, or build on, what a newer one has changed since, wherever that one was started.
async fn refuse_if_superseded(context: &Arc<Context>) -> Result<(), Error> {
    for (host, newer) in on_claimed_hosts(context, |session| async move { session.newer_run().await }).await {
        if let Some(newer) = newer.ok().flatten() {
            return Err(Error::Refused(format!(
                "run {newer} has changed {host} since run {}; roll that one back first",
                context.run
            )));
        }
    }
    Ok(())
}

async fn release(context: &Arc<Context>) {
    let prunes = context.purpose == Purpose::Prune;
    let undone = !prunes && !context.journal.state().has_changes();
    let let_go = |session: Arc<Session>| async move {
        if undone {
            session.mark_undone().await?;
        }
        // Releasing twice does no harm, so a link that drops here is simply tried again.
        if session.release().await.is_err() {
            session.release().await?;
        }
        if prunes { session.prune().await } else { Ok(()) }
    };
    for (host, failure) in
        on_claimed_hosts(context, let_go).await.into_iter().filter_map(|(host, answer)| Some((host, answer.err()?)))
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
    if !matches!(context.purpose, Purpose::Abandon | Purpose::Prune) {
        context.journal.record(Record::Concluded(Box::new(outcome.clone())));
    }
    state.clone().into_iter().for_each(|state| context.journal.record(Record::Closed { state }));
    let touched_hosts = context.journal.state().nodes.values().any(|node| node.changed() || node.undo.is_some());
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
