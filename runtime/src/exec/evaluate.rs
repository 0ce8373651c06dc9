//! Evaluates expressions for a step. Rhai is synchronous, so one that probes gets a thread and asks the step's task.

use std::sync::Arc;
use std::time::Duration;

use kflow_lang::{
    ActionCall, Args, CommandResult, Env, EvalError, Expr, Fault, Frame, Locals, Plan, Probe, Span, Tested, Uses,
    Value, World,
};

use super::apart::{Apart, Ask};
use super::bridge::{Bridge, failure_of};
use super::context::Context;
use super::forecast::Outlook;
use crate::failure::Failure;
use crate::host::ProbeOptions;

/// For a probe in a step without `timeout`.
pub(super) const PROBE_TIMEOUT: Duration = Duration::from_secs(15 * 60);
pub(super) const NOT_EXECUTABLE: i32 = 126;
const NOT_FOUND: i32 = 127;

pub(super) struct Evaluator {
    pub context: Arc<Context>,
    pub plan: Plan,
    /// The node or watch that events name.
    pub id: String,
    pub frame: Frame,
    /// Where probes and actions go: the step's host, or its `via`.
    pub target: String,
    pub timeout: Duration,
    /// Probes of a watch never queue behind steps.
    pub watching: bool,
    /// In `unless`, a command that is not found means that the work is not done yet.
    pub in_unless: bool,
    /// Present in a dry run.
    pub outlook: Option<Outlook>,
    /// What the latest command of the latest evaluation gave.
    pub last: Option<CommandResult>,
    /// What the command printed whose failure made an expression of this line fail.
    pub complaint: String,
    /// It has read an output that may hold a secret in a form that redaction would miss.
    pub read_hidden: bool,
}

impl Evaluator {
    pub fn new(context: &Arc<Context>, plan: &Plan, id: &str, env: &Env, host: &str) -> Self {
        Self {
            context: context.clone(),
            plan: plan.clone(),
            id: id.into(),
            frame: Frame { env: env.clone(), host: Some(host.into()), locals: Locals::new(), changed: false },
            target: host.into(),
            timeout: PROBE_TIMEOUT,
            watching: false,
            in_unless: false,
            outlook: None,
            last: None,
            complaint: String::new(),
            read_hidden: false,
        }
    }

    pub fn uses(&self, expr: &Expr) -> Uses {
        self.plan.uses(expr, &self.frame.env)
    }

    /// Whether an expression that has been evaluated drew on a secret parameter, or on an output made from a secret.
    pub fn is_sensitive(&self, expr: &Expr) -> bool {
        let uses = self.uses(expr);
        uses.sensitive || (uses.outputs && self.read_hidden)
    }

    /// The source text on one line.
    pub fn source(&self, span: Span) -> String {
        self.plan.source(span).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Gives a failure this place in the recipe, unless it has a closer one.
    pub fn at(&self, span: Span, mut failure: Failure) -> Failure {
        failure.location.get_or_insert_with(|| Box::new(self.plan.locate(span)));
        failure
    }

    pub async fn value(&mut self, expr: &Expr) -> Result<Value, Failure> {
        let (probes, expr) = (self.uses(expr).probes, expr.clone());
        self.evaluate(probes, move |plan, frame, world| plan.eval(&expr, frame, world)).await
    }

    pub async fn test(&mut self, expr: &Expr) -> Result<Tested, Failure> {
        let (probes, expr) = (self.uses(expr).probes, expr.clone());
        self.evaluate(probes, move |plan, frame, world| plan.test(&expr, frame, world)).await
    }

    pub async fn arguments(&mut self, call: &ActionCall) -> Result<Args, Failure> {
        let (probes, call) = (call.arguments.iter().any(|(_, expr)| self.uses(expr).probes), call.clone());
        self.evaluate(probes, move |plan, frame, world| plan.arguments(&call, frame, world)).await
    }

    pub async fn text(&mut self, expr: &Expr) -> Result<String, Failure> {
        Ok(self.value(expr).await?.to_string())
    }

    pub async fn duration(&mut self, expr: Option<&Expr>) -> Result<Option<Duration>, Failure> {
        self.typed(expr, "a duration such as 30s", Value::as_duration).await
    }

    /// The pause between two tries. Without any, a simulated clock would never move.
    pub async fn interval(&mut self, expr: Option<&Expr>) -> Result<Option<Duration>, Failure> {
        Ok(self.duration(expr).await?.map(|pause| pause.max(Duration::from_millis(1))))
    }

    pub async fn count(&mut self, expr: Option<&Expr>) -> Result<Option<u64>, Failure> {
        self.typed(expr, "a whole number, 0 or more", |value| value.as_int()?.try_into().ok()).await
    }

    async fn typed<T>(
        &mut self,
        expr: Option<&Expr>,
        kind: &str,
        cast: fn(&Value) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        let Some(expr) = expr else { return Ok(None) };
        let value = self.value(expr).await?;
        cast(&value)
            .map(Some)
            .ok_or_else(|| self.at(expr.span, Failure::new(format!("this must be {kind}, not {value}"))))
    }

    async fn evaluate<T: Send + 'static>(
        &mut self,
        probes: bool,
        job: impl Fn(&Plan, &Frame, Arc<dyn World>) -> Result<T, EvalError> + Send + 'static,
    ) -> Result<T, Failure> {
        self.last = None;
        if !probes {
            // A variable can hold a command, which only evaluation reveals.
            let bridge = Bridge::in_place(&self.context);
            let result = job(&self.plan, &self.frame, bridge.clone());
            self.read_hidden |= bridge.read_hidden();
            if !bridge.wanted_thread() {
                return result.map_err(|error| failure_of(&self.plan, error));
            }
        }
        let (context, plan, frame) = (Arc::downgrade(&self.context), self.plan.clone(), self.frame.clone());
        let apart = Apart::start(move |asker| {
            let bridge = Bridge::asking(context, asker);
            (job(&plan, &frame, bridge.clone()), bridge.read_hidden())
        });
        let apart = apart.map_err(|error| {
            Failure::new(format!("can't start a thread for this expression: {error}")).with_hint("lower `--jobs`")
        })?;
        let mut probe_failure = None;
        while let Some(Ask { host, probe, as_condition }) = apart.next_ask(self.context.hosts.is_simulated()).await {
            let answer = Box::pin(self.serve(host, probe, as_condition)).await;
            apart.answer(answer.map_err(|failure| Fault::Failed(probe_failure.insert(failure).message.clone())));
        }
        let (result, read_hidden) =
            apart.result().ok_or_else(|| Failure::new("a function of this expression panicked"))?;
        self.read_hidden |= read_hidden;
        if let Some(failed) = self.last.as_ref().filter(|last| result.is_err() && last.code != 0) {
            self.complaint = printed(failed);
        }
        result.map_err(|error| match probe_failure {
            Some(failure) => self.at(error.span, failure),
            None => failure_of(&self.plan, error),
        })
    }

    async fn serve(&mut self, host: Option<String>, probe: Probe, as_condition: bool) -> Result<Value, Failure> {
        let host = host.unwrap_or_else(|| self.target.clone());
        if let Some(outlook) = &mut self.outlook {
            outlook.admit(&self.context.forecast, &host, &probe)?;
        }
        let session = self.context.connect(&self.id, &host).await?;
        let answer = session.probe(&probe, ProbeOptions { timeout: self.timeout, watch: self.watching });
        let answer = match &probe {
            Probe::Sh { command, .. } if !self.watching => {
                self.context.waiting(&self.id, || format!("`{}`", command.display()), answer).await?
            }
            _ => answer.await?,
        };
        let (Value::Result(result), Probe::Sh { command, .. }) = (&answer, &probe) else { return Ok(answer) };
        self.last = Some(CommandResult { stdout: end_of(&result.stdout), stderr: end_of(&result.stderr), ..*result });
        if !as_condition {
            return Ok(answer);
        }
        let problem = match result.code {
            NOT_FOUND if self.in_unless => {
                let text = format!("`{}`: command not found, so the work counts as not done", command.display());
                self.context.warn(&self.id, text);
                return Ok(false.into());
            }
            NOT_FOUND => "a command was not found",
            NOT_EXECUTABLE => "a command can't be executed",
            code => return Ok((code == 0).into()),
        };
        let failure = Failure::new(format!("{problem} in `{}`, so it is neither true nor false", command.display()));
        Err(failure.with_output(Some(result.code), printed(result)))
    }
}

/// Whole lines from the end of a text that may be megabytes long.
fn end_of(text: &str) -> String {
    let from = text.len().saturating_sub(64 << 10);
    let line_start = text.as_bytes()[..from].iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
    text[line_start..].to_owned()
}

/// Both streams of a command, for people.
pub(super) fn printed(result: &CommandResult) -> String {
    [result.stdout.trim_end(), result.stderr.trim_end()].join("\n").trim_matches('\n').to_owned()
}
