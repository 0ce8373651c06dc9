//! Reads the lines of a step, top to bottom. What touches a host or waits for one is left to the mode.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use kflow_lang::limits::TURNS;
use kflow_lang::lower::{Act, Definition, Effect, Form, Line, flatten};
use kflow_lang::{Check, Expr, Kind, Value};

use super::restart;
use super::run::{Scope, StepRun, Stop};
use crate::event::{ChangeReport, Event, Finding, Level, Status, StepReport};
use crate::failure::{Failure, FailureKind};
use crate::journal::record::Finished;

/// One execution of one line.
#[derive(Clone, Copy)]
pub(in crate::exec) struct At<'a> {
    pub line: &'a Line,
    pub key: &'a str,
    pub first_try: bool,
}

#[async_trait]
pub(in crate::exec) trait Mode: Send {
    async fn action(&mut self, step: &mut StepRun, at: At<'_>, act: &Act) -> Result<(), Stop>;
    async fn check(&mut self, step: &mut StepRun, at: At<'_>, check: &Check) -> Result<(), Stop>;
    async fn confirm(&mut self, step: &mut StepRun, at: At<'_>, question: String) -> Result<(), Stop>;
    /// A rollback block, `rollback none` or `irreversible`.
    async fn way_back(&mut self, step: &mut StepRun, at: At<'_>) -> Result<(), Stop>;

    /// Comes before each try at a line.
    async fn begin_line(&mut self, _step: &mut StepRun, _line: &Line) -> Result<(), Failure> {
        Ok(())
    }

    /// A line has failed for good. `Ok` goes on with the next.
    async fn failed(&mut self, _step: &mut StepRun, _line: &Line, failure: Failure) -> Result<(), Stop> {
        Err(failure.into())
    }

    fn retries(&self) -> bool {
        true
    }

    /// Whether a restart that an earlier run left undone sets `changed`.
    fn heeds_restarts(&self) -> bool {
        true
    }

    /// A command has run again, so what an earlier sitting derived from variables is stale.
    fn has_repeated(&self) -> bool {
        false
    }
}

pub(in crate::exec) fn lines<'a>(
    step: &'a mut StepRun,
    mode: &'a mut dyn Mode,
    lines: &'a [Line],
) -> BoxFuture<'a, Result<(), Stop>> {
    Box::pin(async move {
        let target = step.eval.target.clone();
        for (index, line) in lines.iter().enumerate() {
            if !may_follow_unmet(line) {
                fail_if_unmet(step)?;
            }
            let ended = whole_line(step, mode, line).await;
            // `rollback none` has nothing to run, so the command right above it need not succeed for it to count.
            let none = lines.get(index + 1).filter(|next| next.as_block().is_some_and(|block| block.index.is_none()));
            if let (Err(Stop::Failed(_)), Some(none), true) = (&ended, none, line.is_command()) {
                whole_line(step, mode, none).await?;
            }
            match ended {
                Err(Stop::Failed(failure)) if is_gathered(step, line) => {
                    step.unmet = Some(joined(step.unmet.take(), failure));
                }
                // What fails after a requirement has is likely to be what that guards against.
                Err(stop) => return fail_if_unmet(step).and(Err(stop)),
                Ok(()) => step.secrecy.pass(line),
            }
        }
        step.eval.target = target;
        if std::ptr::eq(lines, step.body.routine.lines.as_slice()) { fail_if_unmet(step) } else { Ok(()) }
    })
}

/// Under `require_all`, the step's own requirements are. Those of its rollback blocks and actions fail at once.
fn is_gathered(step: &StepRun, line: &Line) -> bool {
    step.body.require_all
        && is_requirement(line)
        && flatten(&step.body.routine.lines).into_iter().any(|own| std::ptr::eq(own, line))
}

fn is_requirement(line: &Line) -> bool {
    matches!(line.form, Form::Plain(Kind::Require { .. }))
}

/// Whether a line can lead to more requirements, and does nothing else.
fn may_follow_unmet(line: &Line) -> bool {
    is_requirement(line)
        || matches!(line.form, Form::Plain(Kind::Let { .. } | Kind::Via(_)) | Form::If { .. } | Form::For { .. })
}

fn fail_if_unmet(step: &mut StepRun) -> Result<(), Stop> {
    step.unmet.take().map_or(Ok(()), |failure| Err(failure.into()))
}

fn joined(earlier: Option<Failure>, next: Failure) -> Failure {
    match earlier {
        Some(first) => Failure { message: format!("{}\n{}", first.message, next.message), ..first },
        None => next,
    }
}

async fn whole_line(step: &mut StepRun, mode: &mut dyn Mode, line: &Line) -> Result<(), Stop> {
    let key = step.memory.next_key(line.id);
    let (mut retries, mut first_try) = (if mode.retries() { step.settings.retries } else { 0 }, true);
    step.eval.context.trace(line.span);
    let decided = loop {
        step.eval.complaint.clear();
        match Box::pin(try_line(step, mode, At { line, key: &key, first_try })).await {
            Err(Stop::Failed(failure)) if retries > 0 && may_retry(step, &failure) => {
                let what = format!("another try ({retries} left) after: {}", failure.message);
                step.eval.context.emit(Event::Waiting { id: step.id(), what });
                step.slot.idle(tokio::time::sleep(step.settings.delay)).await;
                (retries, first_try) = (retries - 1, false);
            }
            Err(Stop::Failed(failure)) => {
                let failure = step.eval.at(line.span, failure);
                return mode.failed(step, line, failure).await;
            }
            other => break other?,
        }
    };
    match (&line.form, decided) {
        (Form::If { condition, then, otherwise }, holds) => {
            let is_due = step.eval.frame.changed && step.eval.uses(condition).changed;
            let already_done = step.scope.already_done.take_if(|_| is_due);
            lines(step, mode, if holds == true.into() { then } else { otherwise }).await?;
            step.scope.already_done = step.scope.already_done.take().or(already_done);
        }
        (Form::For { name, list, body }, Value::List(items)) => {
            for (index, item) in items.into_iter().enumerate() {
                step.turns += 1;
                if step.turns > TURNS {
                    let failure = Failure::new(format!("the loops of this step take more than {TURNS} turns"));
                    return Err(step.eval.at(list.span, failure).into());
                }
                // Lets the run be stopped.
                tokio::task::coop::consume_budget().await;
                step.bind(name, Arc::new(item), step.is_hidden(list));
                step.memory.begin_turn(line.id, index);
                let ended = lines(step, mode, body).await;
                step.memory.end_turn();
                ended?;
            }
        }
        (Form::For { list, .. }, other) => {
            let failure = Failure::new(format!("`for` needs a list, not {}", other.type_name()));
            return Err(step.eval.at(list.span, failure).into());
        }
        (Form::Act(act @ Act { effect: Effect::Defined(definition), .. }), Value::Map(arguments)) => {
            Box::pin(defined_action(step, mode, At { line, key: &key, first_try }, act, definition, arguments)).await?;
        }
        _ => {}
    }
    Ok(())
}

fn may_retry(step: &StepRun, failure: &Failure) -> bool {
    use FailureKind::{Exit, NotStarted, Other, Timeout};
    let output = if failure.output.is_empty() { &step.eval.complaint } else { &failure.output };
    matches!(failure.kind, Exit | Timeout | NotStarted | Other)
        && step.settings.matching.as_ref().is_none_or(|pattern| pattern.is_match(output))
}

/// For a line that holds others it gives what the header decided, and leaves the rest to the caller.
async fn try_line(step: &mut StepRun, mode: &mut dyn Mode, at: At<'_>) -> Result<Value, Stop> {
    let reads_changed = at.line.expressions().into_iter().any(|expr| step.eval.uses(expr).changed);
    if mode.heeds_restarts() && (reads_changed || at.line.as_act().is_some()) {
        restart::notice(step).await?;
    }
    mode.begin_line(step, at.line).await?;
    let (key, is_done, stale) = (at.key, step.scope.already_done.is_some(), mode.has_repeated());
    match &at.line.form {
        Form::If { condition, .. } => return Ok(decide(step, key, condition).await?.into()),
        Form::For { list, .. } => return Ok(Arc::unwrap_or_clone(compute(step, key, list, stale).await?)),
        // A restart that an earlier run left undone is not part of the work that `unless` finds done.
        Form::Act(_) if is_done && !(reads_changed && step.eval.frame.changed) => {}
        Form::Act(Act { call, effect: Effect::Defined(_), .. }) => {
            let mut arguments = IndexMap::new();
            for (name, expr) in &call.arguments {
                let value = compute(step, &format!("{key}/{name}"), expr, stale).await?;
                arguments.insert(name.clone(), Arc::unwrap_or_clone(value));
            }
            return Ok(Value::Map(arguments));
        }
        Form::Act(act) => mode.action(step, at, act).await?,
        Form::Undo(_) | Form::Plain(Kind::Irreversible(_)) if !is_done => mode.way_back(step, at).await?,
        Form::Plain(Kind::Check(check)) => mode.check(step, at, check).await?,
        Form::Plain(Kind::Confirm(question)) if !is_done && step.recall(key)?.is_none() => {
            let question = step.eval.text(question).await?;
            let question = step.eval.context.secrets.redacted(question);
            mode.confirm(step, at, question).await?;
            step.memory.remember(key, Value::Unit, false);
        }
        Form::Plain(kind) => plain_line(step, key, kind, stale).await?,
        _ => {}
    }
    Ok(Value::Unit)
}

/// The lines that are the same in every mode.
async fn plain_line(step: &mut StepRun, key: &str, kind: &Kind, stale: bool) -> Result<(), Stop> {
    match kind {
        Kind::Via(host) => step.eval.target = host_name(&*compute(step, key, host, stale).await?)?,
        Kind::When(condition) if !decide(step, key, condition).await? => {
            return Err(Stop::Skipped(format!("when {}", step.eval.source(condition.span))));
        }
        Kind::Unless(condition) => {
            step.eval.in_unless = true;
            let done = decide(step, key, condition).await;
            step.eval.in_unless = false;
            if done? {
                step.scope.already_done = Some(format!("unless {}", step.eval.source(condition.span)));
            }
        }
        Kind::Require { condition, message } if step.recall(key)?.is_none() => {
            if let Err(failure) = step.eval.insist(condition, step.shows_values(condition)).await {
                return Err(step.eval.explain(failure, message.as_ref()).await.into());
            }
            step.memory.remember(key, Value::Unit, false);
        }
        Kind::Let { name, value: expr } => {
            let value = compute(step, key, expr, stale).await?;
            step.bind(name, value, step.is_hidden(expr));
        }
        Kind::Output { name, value: expr } => {
            let value = compute(step, key, expr, stale).await?;
            let recognised = step.eval.context.secrets.occur_in(&value.to_string());
            let sealed = step.memory.seal(&value, step.is_derived(expr) && !recognised);
            step.product.outputs.insert(name.clone(), sealed);
        }
        Kind::Report { text, level, fields } => report(step, text, level.as_ref(), fields.as_ref()).await?,
        _ => {}
    }
    Ok(())
}

async fn decide(step: &mut StepRun, key: &str, condition: &Expr) -> Result<bool, Failure> {
    if let Some(Value::Bool(holds)) = step.recall(key)? {
        return Ok(holds);
    }
    let holds = match step.lead.guard.take() {
        Some(holds) => holds,
        None => step.eval.test(condition).await?.holds,
    };
    step.memory.remember(key, Value::Bool(holds), false);
    Ok(holds)
}

async fn compute(step: &mut StepRun, key: &str, expr: &Expr, stale: bool) -> Result<Arc<Value>, Failure> {
    let uses = step.eval.uses(expr);
    if !(stale && uses.locals)
        && let Some(value) = step.recall(key)?
    {
        return Ok(Arc::new(value));
    }
    let value = Arc::new(step.eval.value(expr).await?);
    hold(step, &value)?;
    // What follows from a secret parameter alone is worked out again on resume, and so is never stored.
    if !uses.sensitive || uses.probes || uses.changed {
        step.memory.remember(key, value.clone(), step.is_hidden(expr));
    }
    Ok(value)
}

fn hold(step: &mut StepRun, value: &Value) -> Result<(), Failure> {
    step.held.add(value).map_err(|excess| Failure::new(excess.to_string()))
}

/// Reads the lines of an action that is written in kflow. They have their own variables, guards and `changed`, and
/// their changes are reported as one.
async fn defined_action(
    step: &mut StepRun,
    mode: &mut dyn Mode,
    at: At<'_>,
    act: &Act,
    definition: &Definition,
    arguments: IndexMap<String, Value>,
) -> Result<(), Stop> {
    let is_hidden = |expr| step.is_hidden(expr) || step.eval.uses(expr).secrets;
    let hidden = act.call.arguments.iter().filter(|(_, expr)| is_hidden(expr)).map(|(name, _)| name.clone()).collect();
    let subject = act.call.arguments.first().map(|(name, expr)| match is_hidden(expr) {
        true => step.eval.source(expr.span),
        false => arguments[name].to_string(),
    });
    let (target, changes_before) = (step.eval.target.clone(), step.product.changes.len());
    let is_due = step.restarts_due.get(&target) == Some(&true);
    let outer_changed = std::mem::replace(&mut step.eval.frame.changed, is_due);
    let outer_hidden = std::mem::replace(&mut step.secrecy.hidden_locals, hidden);
    let outer_place = step.memory.enter(format!("{}/", at.key));
    let inner = Scope { reads_changed: step.scope.reads_changed, ..Scope::new(&step.eval, &definition.routine) };
    let outer = std::mem::replace(&mut step.scope, inner);
    step.scope.caller = Some(Box::new((outer, at.line.id, std::mem::take(&mut step.eval.frame.locals))));

    let ended = match bind_parameters(step, definition, arguments).await {
        Ok(()) => lines(step, mode, &definition.routine.lines).await,
        Err(failure) => Err(failure.into()),
    };
    let parts = step.product.changes.split_off(changes_before);
    if !parts.is_empty() {
        // A summary that reads what a failure left unbound gives way to the plain one.
        let own = match definition.summary.as_ref().filter(|summary| !step.is_derived(summary)) {
            Some(summary) => step.eval.text(summary).await.ok(),
            None => None,
        };
        let plain = || [definition.name.clone()].into_iter().chain(subject).collect::<Vec<_>>().join(" ");
        step.product.changes.push(as_one(own.unwrap_or_else(plain), parts));
    }

    (step.scope, _, step.eval.frame.locals) = *step.scope.caller.take().expect("it was set above");
    step.memory.return_to(outer_place);
    step.eval.frame.changed |= outer_changed;
    (step.secrecy.hidden_locals, step.eval.target) = (outer_hidden, target);
    match ended {
        Err(Stop::Skipped(_)) => Ok(()),
        Err(Stop::Failed(mut failure)) => {
            let used = step.eval.plan.locate(at.line.span);
            failure
                .hint
                .get_or_insert_with(|| format!("in `{}`, used at {}:{}", definition.name, used.file, used.line));
            Err(failure.into())
        }
        other => other,
    }
}

async fn bind_parameters(
    step: &mut StepRun,
    definition: &Definition,
    mut arguments: IndexMap<String, Value>,
) -> Result<(), Failure> {
    for (name, default) in &definition.parameters {
        let value = match (arguments.swap_remove(name).filter(|value| *value != Value::Unit), default) {
            (Some(value), _) => value,
            (None, Some(default)) => step.eval.value(default).await?,
            (None, None) => Value::Unit,
        };
        step.bind(name, Arc::new(value), false);
    }
    Ok(())
}

/// The diffs stay in view. The commands and what they printed become the output, which `-v` shows.
fn as_one(summary: String, parts: Vec<ChangeReport>) -> ChangeReport {
    let diff: String = parts.iter().filter_map(|part| part.diff.as_deref()).collect();
    let output: Vec<_> = parts.into_iter().flat_map(|part| [part.summary].into_iter().chain(part.output)).collect();
    ChangeReport { summary, diff: Some(diff).filter(|diff| !diff.is_empty()), output: Some(output.join("\n")) }
}

async fn report(step: &mut StepRun, text: &Expr, level: Option<&Expr>, fields: Option<&Expr>) -> Result<(), Failure> {
    let text = step.eval.value(text).await?;
    hold(step, &text)?;
    let text = text.to_string();
    let mut finding =
        Finding { id: step.id(), host: step.host.clone(), level: Level::Info, text, fields: IndexMap::new() };
    if let Some(level) = level {
        let name = step.eval.text(level).await?;
        let unknown = |_| Failure::new(format!("`level` must be \"info\", \"warn\" or \"fail\", not \"{name}\""));
        finding.level = serde_json::from_value(name.as_str().into()).map_err(unknown)?;
    }
    // Such as "The cluster is ready", which a dry run has not made true.
    let follows_changes = step.eval.outlook.as_ref().is_some_and(|outlook| outlook.upstream.any_change.is_some());
    if follows_changes && finding.level == Level::Info {
        finding.text.insert_str(0, "After the changes: ");
    }
    if let Some(fields) = fields {
        let fields = step.eval.value(fields).await?;
        hold(step, &fields)?;
        let fields = fields.as_map().ok_or_else(|| Failure::new("`fields` must be a map"))?;
        finding.fields = fields.iter().map(|(name, value)| (name.clone(), value.to_string())).collect();
    }
    step.eval.context.secrets.clean_finding(&mut finding);
    step.product.findings.push(finding);
    Ok(())
}

fn host_name(value: &Value) -> Result<String, Failure> {
    match kflow_lang::Type::Host.coerce(value.clone()) {
        Ok(Value::Host(name)) => Ok(name),
        _ => Err(Failure::new(format!("`via` needs one host, not {value}"))),
    }
}

/// When a pass over a step began.
pub(in crate::exec) struct Stopwatch(i64, tokio::time::Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Self(jiff::Timestamp::now().as_millisecond(), tokio::time::Instant::now())
    }
}

/// Makes the report of a pass. `verdict` is its status and reason if no line ended it. The error is a pause.
pub(in crate::exec) fn finish(
    step: &mut StepRun,
    Stopwatch(started_ms, begun): Stopwatch,
    ended: Result<(), Stop>,
    verdict: (Status, Option<String>),
) -> Result<Box<Finished>, Failure> {
    let ((status, reason), failure) = match ended {
        Err(Stop::Failed(failure)) if failure.kind == FailureKind::Paused => return Err(failure),
        Err(Stop::Failed(failure)) => ((Status::Failed, None), Some(step.secrecy.withhold_output(failure))),
        Err(Stop::Skipped(reason)) => ((Status::Skipped, Some(reason)), None),
        Ok(()) | Err(Stop::CaughtUp) => (verdict, None),
    };
    let product = std::mem::take(&mut step.product);
    let mut report = StepReport {
        id: step.id(),
        host: step.host.clone(),
        status,
        reason,
        changes: product.changes,
        failure,
        probes: step.eval.outlook.as_mut().map(|outlook| std::mem::take(&mut outlook.probes)).unwrap_or_default(),
        started_ms,
        duration_ms: begun.elapsed().as_millis() as u64,
    };
    step.eval.context.secrets.clean_step(&mut report);
    Ok(Box::new(Finished { report, outputs: product.outputs, findings: product.findings }))
}

/// The status of a step that has come to its last line. `changed` is the one for a step with changes.
pub(in crate::exec) fn verdict(step: &mut StepRun, changed: Status) -> (Status, Option<String>) {
    match step.product.changes.is_empty() {
        true => (Status::Ok, step.scope.already_done.take()),
        false if step.body.temporary => (Status::Ok, Some("temporary".into())),
        false => (changed, None),
    }
}
