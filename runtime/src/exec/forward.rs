//! Goes forward through the graph: steps, and what happens at the edges of stages and batches.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::mem::take;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use kflow_lang::{Expr, Plan, Section, Value, Work};
use petgraph::Direction;
use petgraph::graph::NodeIndex;

use super::context::{Context, Purpose, paused};
use super::evaluate::Evaluator;
use super::forecast::Outlook;
use super::locks::Slot;
use super::losses::{drop_host, take_up_dropped, undo_dropped};
use super::schedule::{Visit, add_ancestors, host_of, traverse};
use super::step::ahead::{Leads, work_ahead};
use super::step::apply;
use super::step::predict::{self, Predict};
use super::step::run::StepRun;
use super::undo::expire;
use crate::event::{Event, Status};
use crate::failure::Failure;
use crate::journal::record::{Finished, Record};

pub(super) async fn go_forward(context: &Arc<Context>) {
    take_up_dropped(context).await;
    loop {
        let plan = context.plan();
        let members = match plan.sections().iter().find(|section| Some(&section.id) == context.options.until.as_ref()) {
            Some(stage) => add_ancestors(&plan, stage.end, &mut HashSet::new()),
            None => plan.graph().node_indices().collect(),
        };
        let reached =
            traverse(context, &plan, members, Direction::Outgoing, &context.halt, |node| visit(context, &plan, node))
                .await;
        if context.plan().inputs().host_order != plan.inputs().host_order {
            continue;
        }
        let rest = super::summary::steps_not_done(context, &plan);
        match &context.options.until {
            _ if !reached || context.purpose.is_preview() => {}
            Some(stage) if rest > 0 => {
                context.problem(stage, paused(format!("stopped after the stage {stage}, as asked")))
            }
            _ => drop(expire(context, &plan, None).await),
        }
        return;
    }
}

fn visit(context: &Arc<Context>, plan: &Plan, node: NodeIndex) -> Visit {
    let graph = plan.graph();
    let is_done = |node: NodeIndex| context.journal.state().is_done(&graph[node].id);
    if context.purpose.is_preview() && host_of(plan, node).is_none() {
        context.forecast.set_after(&graph[node].id, context.forecast.before(plan, node));
    }
    let over = match (&graph[node].work, graph[node].section) {
        (Work::Start, Some(section)) => is_done(plan.sections()[section].end) && is_done(node),
        _ => is_done(node),
    };
    if over {
        return Visit::Pass;
    }
    // Work on another host may have changed what was read here.
    let follows_others = graph.neighbors_directed(node, Direction::Incoming).any(|input| {
        let other = host_of(plan, input).is_some_and(|host| Some(host) != host_of(plan, node));
        other && context.journal.state().is_changed(&graph[input].id)
    });
    if follows_others {
        context.hosts.forget();
    }
    let (context, plan) = (context.clone(), plan.clone());
    match (&graph[node].work, graph[node].section) {
        (Work::Step(_), _) => {
            Visit::Job(Box::new(move |slot| Box::pin(async move { steps(&context, &plan, node, slot).await })))
        }
        (Work::Start, Some(section)) => Visit::Free(Box::pin(async move {
            let entered = enter(&context, &plan, section).await;
            entered
                .map_err(|failure| context.problem(&plan.sections()[section].id, failure))
                .unwrap_or(context.purpose.is_preview())
        })),
        (Work::End, Some(section)) => Visit::Free(Box::pin(async move { leave(&context, &plan, section).await })),
        _ => Visit::Pass,
    }
}

/// Runs a step, and then those that it has worked ahead for. One that has begun ends even if the run halts.
async fn steps(context: &Arc<Context>, plan: &Plan, mut node: NodeIndex, mut slot: Slot) -> bool {
    let mut leads = Leads::new();
    while step(context, plan, node, &mut slot, &mut leads).await {
        match leads.front().filter(|(_, lead)| lead.has_begun || !context.halt.is_cancelled()) {
            Some((next, _)) => node = *next,
            None => return true,
        }
    }
    false
}

async fn step(context: &Arc<Context>, plan: &Plan, node: NodeIndex, slot: &mut Slot, leads: &mut Leads) -> bool {
    let mut lead = leads.pop_front();
    let (id, host) = (&plan.graph()[node].id, host_of(plan, node).unwrap_or_default());
    let pass_by = || context.forecast.set_after(id, context.forecast.before(plan, node));
    let Some(at_work) = context.admit(host) else {
        context.purpose.is_preview().then(pass_by);
        return true;
    };
    context.emit(Event::StepStarted { id: id.clone(), host: host.into() });
    let mut ended = match context.purpose {
        Purpose::DryRun | Purpose::Offline => preview(context, plan, node, take(slot)).await,
        Purpose::Rehearse => Box::pin(super::rehearse::rehearse(context, plan, node, take(slot))).await,
        _ => {
            if lead.is_none() {
                *leads = Box::pin(work_ahead(context, plan, node)).await;
                lead = leads.pop_front();
            }
            let mut step = StepRun::new(context, plan, node, take(slot));
            step.lead = lead.unwrap_or_default().1;
            let ended = apply::go_forward(&mut step).await;
            *slot = take(&mut step.slot);
            ended
        }
    };
    let is_dropped = ended.as_mut().is_ok_and(|finished| drop_host(context, plan, node, finished));
    let passes = context.conclude_step(id, ended);
    drop(at_work);
    if !is_dropped {
        return passes;
    }
    // The undo needs slots of its own.
    drop(take(slot));
    context.emit(Event::HostDropped { id: id.clone(), host: host.into() });
    if context.purpose.is_preview() {
        pass_by();
        return passes;
    }
    Box::pin(undo_dropped(context, plan, node, host)).await && passes
}

async fn preview(context: &Arc<Context>, plan: &Plan, node: NodeIndex, slot: Slot) -> Result<Box<Finished>, Failure> {
    let (mut step, mut mode) = (StepRun::new(context, plan, node, slot), Predict::default());
    let upstream = context.forecast.before(plan, node);
    mode.changes_unknown = upstream.failure.as_ref().map(|step| format!("not reached, because {step} fails"));
    step.eval.outlook = Some(Outlook { upstream, ..Outlook::default() });
    let finished = predict::preview(&mut step, &mut mode).await?;
    let mut upstream = step.eval.outlook.take().unwrap_or_default().upstream;
    if finished.report.status == Status::Failed {
        upstream.failure.get_or_insert_with(|| step.id().into());
    }
    context.forecast.set_after(&step.id(), upstream);
    Ok(finished)
}

/// In a dry run, watches and `by:` can be tried only while the hosts are as the real run would find them.
fn is_foreseeable(context: &Context, plan: &Plan, node: NodeIndex) -> bool {
    match context.purpose {
        Purpose::Offline => false,
        Purpose::DryRun => {
            let upstream = context.forecast.before(plan, node);
            upstream.any_change.is_none() && upstream.failure.is_none()
        }
        _ => true,
    }
}

async fn enter(context: &Arc<Context>, plan: &Plan, index: usize) -> Result<bool, Failure> {
    let section = &plan.sections()[index];
    let id = &plan.graph()[section.start].id;
    // In a stage that was cut off, the very work that would make a watch pass may be the next line.
    if context.journal.state().is_done(id) {
        if !context.purpose.is_preview() {
            context.watches.start(context, plan, index).await?;
        }
        return Ok(true);
    }
    let stage = section.parent.map(|parent| &plan.sections()[parent]).filter(|_| section.batch.is_some());
    if is_foreseeable(context, plan, section.start) {
        context.watches.start(context, plan, index).await?;
        let passed = context.watches.gate(context, plan, index).await;
        if context.purpose.is_preview() {
            context.watches.stop(&section.id).await;
        } else if !passed {
            return Ok(false);
        }
        if let Some((stage, by)) = stage.and_then(|stage| Some((stage, stage.by.as_ref()?)))
            && reorder(context, plan, stage, index, by).await?
        {
            return Ok(false);
        }
    }
    match stage.zip(section.batch) {
        Some((stage, number)) => {
            if !context.purpose.is_preview() && number == 1 {
                context.claim_all(&stage.id, &stage.hosts).await?;
            }
            context.emit(Event::BatchStarted { stage: stage.id.clone(), number, hosts: section.hosts.clone() });
        }
        None => context.emit(Event::StageStarted { id: section.id.clone() }),
    }
    context.journal.record(Record::Passed { node: id.clone() });
    Ok(true)
}

/// Sorts the hosts that remain. True if that changes this batch, which is then entered in the new plan.
async fn reorder(
    context: &Arc<Context>,
    plan: &Plan,
    stage: &Section,
    batch: usize,
    by: &Expr,
) -> Result<bool, Failure> {
    let current = &plan.sections()[batch];
    let batches = plan.sections().iter().filter(|section| section.parent == current.parent && section.batch.is_some());
    let (earlier, remaining): (Vec<_>, Vec<_>) = batches.partition(|section| section.batch < current.batch);
    let remaining: Vec<_> = remaining.iter().flat_map(|section| section.hosts.iter().cloned()).collect();
    let (dropped, remaining): (Vec<_>, Vec<_>) =
        remaining.into_iter().partition(|host| context.journal.state().dropped.contains_key(host));
    if remaining.is_empty() || remaining.len() + dropped.len() == current.hosts.len() {
        return Ok(false);
    }
    let key = |host: String| {
        let (mut eval, by) = (Evaluator::new(context, plan, &stage.id, &stage.env, &host), by.clone());
        async move { Ok::<_, Failure>((eval.value(&by).await?, host)) }
    };
    let mut keyed: Vec<_> = stream::iter(remaining.into_iter().map(key)).buffered(32).try_collect().await?;
    if let Some(pair) = keyed.windows(2).find(|pair| compare(&pair[0].0, &pair[1].0).is_none()) {
        let why = format!("`by:` can't order {} and {}", pair[0].0.quoted(), pair[1].0.quoted());
        return Err(Failure { location: Some(Box::new(plan.locate(by.span))), ..Failure::new(why) });
    }
    keyed.sort_by(|(a, _), (b, _)| compare(a, b).unwrap_or(Ordering::Equal));
    if keyed.iter().zip(&current.hosts).all(|((_, sorted), _)| current.hosts.contains(sorted)) {
        return Ok(false);
    }
    let earlier = earlier.iter().flat_map(|section| section.hosts.iter().cloned());
    let hosts: Vec<_> = earlier.chain(keyed.into_iter().map(|(_, host)| host)).chain(dropped).collect();
    context.journal.record(Record::Ordered { stage: stage.id.clone(), hosts });
    let mut inputs = plan.inputs().clone();
    let state = context.journal.state();
    inputs.host_order.clone_from(&state.orders);
    context.replace_plan(plan.with_inputs(inputs).map_err(|errors| Failure::new(errors.to_string()))?);
    Ok(true)
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) => Some(a.total_cmp(b)),
        (Value::Duration(a), Value::Duration(b)) => Some(a.cmp(b)),
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
        (Value::List(a), Value::List(b)) if a.len() == b.len() => {
            a.iter().zip(b).try_fold(Ordering::Equal, |order, (a, b)| Some(order.then(compare(a, b)?)))
        }
        _ => None,
    }
}

/// A section's end is a checkpoint, so its temporary steps end and its watches pass before it is recorded.
async fn leave(context: &Arc<Context>, plan: &Plan, index: usize) -> bool {
    let section = &plan.sections()[index];
    if !context.purpose.is_preview() {
        if !expire(context, plan, Some(index)).await || !context.watches.gate(context, plan, index).await {
            return false;
        }
        if context.has_failed() {
            return false;
        }
        context.watches.stop(&section.id).await;
    }
    context.journal.record(Record::Passed { node: plan.graph()[section.end].id.clone() });
    if section.batch.is_none() {
        context.emit(Event::StageFinished { id: section.id.clone() });
    }
    true
}
