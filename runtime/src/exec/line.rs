//! Interprets the lines of a step, top to bottom.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use kflow_lang::{Expr, Kind, Statement, Value, every_line};

use super::context::paused;
use super::forecast::{Footprint, depends_on};
use super::statements;
use super::step::{Pass, Stop, Walk, step_at};
use crate::event::{Event, Finding, Level};
use crate::failure::{Failure, FailureKind};
use crate::journal::record::Undo;

impl Walk {
    pub fn block<'a>(&'a mut self, statements: &'a [Statement]) -> BoxFuture<'a, Result<(), Stop>> {
        Box::pin(async move {
            let target = self.eval.target.clone();
            for (index, statement) in statements.iter().enumerate() {
                if self.settings.deadman.is_some() {
                    self.blocks_ahead = statements::next_blocks(&statements[index..]);
                }
                self.statement(statement).await?;
                self.withholds &= self.shows_output_after != Some(statement.span);
            }
            self.eval.target = target;
            Ok(())
        })
    }

    async fn statement(&mut self, statement: &Statement) -> Result<(), Stop> {
        let key = match &statement.kind {
            Kind::If { condition: header, .. } | Kind::For { list: header, .. } => self.eval.source(header.span),
            Kind::Rollback(index) => format!("rollback {index}"),
            _ => self.eval.source(statement.span),
        };
        let key = self.next_key(&key);
        let (mut retries, mut first_try) = (self.settings.retries, true);
        let decided = loop {
            self.eval.complaint.clear();
            match Box::pin(self.line(statement, &key, first_try)).await {
                Err(Stop::Failed(failure)) if self.pass == Pass::Preview => return self.foresee(statement, failure),
                Err(Stop::Failed(failure)) if retries > 0 && self.may_retry(&failure) => {
                    let what = format!("another try ({retries} left) after: {}", failure.message);
                    self.eval.context.emit(Event::Waiting { id: self.id(), what });
                    self.slot.idle(tokio::time::sleep(self.settings.delay)).await;
                    (retries, first_try) = (retries - 1, false);
                }
                Err(Stop::Failed(failure)) => return Err(self.eval.at(statement.span, failure).into()),
                other => break other?,
            }
        };
        match (&statement.kind, decided) {
            (Kind::If { condition, then, otherwise }, holds) => {
                let owed = self.eval.frame.changed && self.eval.uses(condition).changed;
                let already_done = self.already_done.take_if(|_| owed);
                self.block(if holds == true.into() { then } else { otherwise }).await?;
                self.already_done = self.already_done.take().or(already_done);
                Ok(())
            }
            (Kind::For { name, list, body }, Value::List(items)) => {
                for item in items {
                    self.bind(name, Arc::new(item), self.is_hidden(list));
                    self.block(body).await?;
                }
                Ok(())
            }
            (Kind::For { list, .. }, other) => Err(self
                .eval
                .at(list.span, Failure::new(format!("`for` needs a list, not {}", other.type_name())))
                .into()),
            _ => Ok(()),
        }
    }

    fn may_retry(&self, failure: &Failure) -> bool {
        use FailureKind::{Exit, NotStarted, Other, Timeout};
        let output = if failure.output.is_empty() { &self.eval.complaint } else { &failure.output };
        matches!(failure.kind, Exit | Timeout | NotStarted | Other)
            && self.settings.matching.as_ref().is_none_or(|pattern| pattern.is_match(output))
    }

    /// Runs one line. For `if` and `for` it gives what the header decided, and leaves the body to the caller.
    async fn line(&mut self, statement: &Statement, key: &str, first_try: bool) -> Result<Value, Stop> {
        if let Some(outlook) = &mut self.eval.outlook {
            outlook.shaky = None;
        }
        if self.observed.is_some() && self.observe(&statement.kind).await {
            return Ok(Value::Unit);
        }
        let reads_changed = statements::expressions(statement).into_iter().any(|expr| self.eval.uses(expr).changed);
        if reads_changed || matches!(statement.kind, Kind::Action(_)) {
            self.notice_owed().await?;
        }
        if let Some(why) = self.doubt_about_changed().filter(|_| reads_changed)
            && matches!(statement.kind, Kind::Let { .. } | Kind::Output { .. })
        {
            return Err(Failure::of(FailureKind::Unknown, why).into());
        }
        match &statement.kind {
            Kind::If { condition, .. } => return Ok(self.decide(key, condition).await?.into()),
            Kind::For { list, .. } => return Ok(Arc::unwrap_or_clone(self.compute(key, list).await?)),
            Kind::Via(host) => self.eval.target = host_name(&*self.compute(key, host).await?)?,
            Kind::When(condition) if !self.decide(key, condition).await? => {
                return Err(Stop::Skipped(format!("when {}", self.eval.source(condition.span))));
            }
            Kind::Unless(condition) => {
                self.eval.in_unless = true;
                let done = self.decide(key, condition).await;
                self.eval.in_unless = false;
                if done? {
                    self.already_done = Some(format!("unless {}", self.eval.source(condition.span)));
                }
            }
            Kind::Require { condition, message } if self.recall(key)?.is_none() => {
                if let Err(failure) = self.eval.insist(condition, self.shows_values(condition)).await {
                    return Err(self.eval.explain(failure, message.as_ref()).await.into());
                }
                self.remember(key, Value::Unit, false);
            }
            Kind::Let { name, value: expr } => {
                let value = self.compute(key, expr).await?;
                self.bind(name, value, self.is_hidden(expr));
            }
            // A restart that an earlier run still owes is not part of the work that `unless` finds done.
            Kind::Action(_) if self.already_done.is_some() && !(reads_changed && self.eval.frame.changed) => {}
            Kind::Action(call) => Box::pin(self.action(statement, call, key, first_try)).await?,
            // Waiting can't bind a variable that a preview does not know.
            Kind::Check(check) if self.doubt_about(statement).is_some() => {
                self.eval.insist(&check.condition, self.shows_values(&check.condition)).await?;
            }
            // A check that a later change followed described a state that is gone, so it is not tried again.
            Kind::Check(check) if self.pass != Pass::CatchUp && self.recall(key)?.is_none() => {
                self.renew_link()?;
                self.eval.check(check, self.shows_values(&check.condition)).await?;
                self.remember(key, Value::Unit, false);
            }
            Kind::Output { name, value: expr } => {
                let value = self.compute(key, expr).await?;
                let recognised = self.eval.context.secrets.occur_in(&value.to_string());
                self.outputs.insert(name.clone(), self.seal(&value, self.is_derived(expr) && !recognised));
            }
            Kind::Report { text, level, fields } => self.report(text, level.as_ref(), fields.as_ref()).await?,
            Kind::Rollback(index) if self.pushes() => self.push(key, self.capture(*index)),
            Kind::Irreversible(why) if self.pushes() => {
                let why = self.eval.text(why).await?;
                self.push(key, Undo::Irreversible { why: self.eval.context.secrets.redacted(why) });
            }
            Kind::Confirm(question) if self.already_done.is_none() && self.recall(key)?.is_none() => {
                self.confirm(question).await?;
                self.remember(key, Value::Unit, false);
            }
            _ => {}
        }
        Ok(Value::Unit)
    }

    fn pushes(&self) -> bool {
        matches!(self.pass, Pass::Forward | Pass::CatchUp) && self.already_done.is_none()
    }

    async fn decide(&mut self, key: &str, condition: &Expr) -> Result<bool, Failure> {
        if let Some(Value::Bool(holds)) = self.recall(key)? {
            return Ok(holds);
        }
        let holds = self.eval.test(condition).await?.holds;
        self.remember(key, Value::Bool(holds), false);
        Ok(holds)
    }

    async fn compute(&mut self, key: &str, expr: &Expr) -> Result<Arc<Value>, Failure> {
        let uses = self.eval.uses(expr);
        if !(self.repeated && uses.locals)
            && let Some(value) = self.recall(key)?
        {
            return Ok(Arc::new(value));
        }
        let value = Arc::new(self.eval.value(expr).await?);
        // What follows from a secret parameter alone is worked out again on resume, and so is never stored.
        if !uses.sensitive || uses.probes || uses.changed {
            self.remember(key, value.clone(), self.is_hidden(expr));
        }
        Ok(value)
    }

    /// Whether the value may hold a secret in a form that redaction would miss.
    fn is_hidden(&self, expr: &Expr) -> bool {
        self.is_derived(expr) || (self.secretive && self.eval.uses(expr).probes)
    }

    /// Whether the value was worked out from a secret.
    pub fn is_derived(&self, expr: &Expr) -> bool {
        self.eval.is_sensitive(expr) || self.mentions_hidden(expr)
    }

    fn shows_values(&self, condition: &Expr) -> bool {
        !self.withholds && !self.mentions_hidden(condition)
    }

    fn mentions_hidden(&self, expr: &Expr) -> bool {
        self.eval.uses(expr).locals
            && self.hidden_locals.iter().any(|name| mentions(self.eval.plan.source(expr.span), name))
    }

    pub fn bind(&mut self, name: &str, value: Arc<Value>, hidden: bool) {
        if hidden {
            self.hidden_locals.insert(name.into());
        }
        self.eval.frame.locals.insert(name.into(), value);
    }

    /// A rollback block with the variables that it names, as they are now.
    fn capture(&self, index: usize) -> Undo {
        let named =
            |name: &str| self.body.rollbacks[index].iter().any(|line| mentions(self.eval.plan.source(line.span), name));
        let locals = self.eval.frame.locals.iter().filter(|(name, _)| named(name));
        let locals = locals.map(|(name, value)| (name.clone(), self.seal(value, self.hidden_locals.contains(name))));
        Undo::Block { index, host: self.eval.target.clone(), locals: locals.collect() }
    }

    async fn report(&mut self, text: &Expr, level: Option<&Expr>, fields: Option<&Expr>) -> Result<(), Failure> {
        let text = self.eval.text(text).await?;
        let mut finding =
            Finding { id: self.id(), host: self.host.clone(), level: Level::Info, text, fields: IndexMap::new() };
        if let Some(level) = level {
            let name = self.eval.text(level).await?;
            let unknown = |_| Failure::new(format!("`level` must be \"info\", \"warn\" or \"fail\", not \"{name}\""));
            finding.level = serde_json::from_value(name.as_str().into()).map_err(unknown)?;
        }
        // Such as "The cluster is ready", which a dry run has not made true.
        let follows_changes = self.eval.outlook.as_ref().is_some_and(|outlook| outlook.upstream.any_change.is_some());
        if follows_changes && finding.level == Level::Info {
            finding.text.insert_str(0, "After the changes: ");
        }
        if let Some(fields) = fields {
            let fields = self.eval.value(fields).await?;
            let fields = fields.as_map().ok_or_else(|| Failure::new("`fields` must be a map"))?;
            finding.fields = fields.iter().map(|(name, value)| (name.clone(), value.to_string())).collect();
        }
        self.eval.context.secrets.clean_finding(&mut finding);
        self.findings.push(finding);
        Ok(())
    }

    async fn confirm(&mut self, question: &Expr) -> Result<(), Stop> {
        let (context, id) = (self.context(), self.id());
        let question = context.secrets.redacted(self.eval.text(question).await?);
        match self.pass {
            Pass::CatchUp => return Err(Stop::CaughtUp),
            Pass::Preview => {
                context.warn(&id, format!("the run will stop here and ask: {question}"));
                return Ok(());
            }
            Pass::Forward | Pass::Undo => {}
        }
        let plan = &self.eval.plan;
        let name =
            plan.node(&id).and_then(|node| step_at(plan, node)).map(|step| step.name.clone()).unwrap_or_default();
        // One answer serves all hosts of a step that are asked the same thing, but each batch is asked anew.
        let topic = format!("{name} {:?} {question}", self.batch);
        let ask = async {
            let mut confirmed = context.confirmed.lock().await;
            let operator = context.options.operator.as_ref();
            let yes = confirmed.contains(&topic) || (operator.is_some() && operator?.confirm(&id, &question).await);
            yes.then(|| confirmed.insert(topic))
        };
        let stopped = if self.pass == Pass::Undo { context.stopping() } else { &context.halt };
        let answer = async {
            tokio::select! {
                biased;
                () = context.options.control.approval(&id, &name) => true,
                () = stopped.cancelled() => false,
                answer = ask => answer.is_some(),
            }
        };
        if self.slot.idle(answer).await {
            return Ok(());
        }
        context.tally().unapproved.push(name);
        Err(paused(format!("waits for approval: {question}")).into())
    }

    /// In a preview, why the line may not be reached, or may read a variable that is not known.
    fn doubt_about(&self, statement: &Statement) -> Option<&String> {
        let reads_locals = || statements::expressions(statement).into_iter().any(|expr| self.eval.uses(expr).locals);
        self.changes_unknown.as_ref().or(self.result_unknown.as_ref().filter(|_| reads_locals()))
    }

    /// In a preview, why the real run may find another value in `changed`.
    fn doubt_about_changed(&self) -> Option<&String> {
        self.changes_unknown.as_ref().or(self.result_unknown.as_ref().filter(|_| !self.eval.frame.changed))
    }

    /// In a preview, turns a failure that the real run might not meet into a doubt, and goes on.
    fn foresee(&mut self, statement: &Statement, failure: Failure) -> Result<(), Stop> {
        let context = self.context();
        let outlook = self.eval.outlook.as_ref();
        let curable_by = match failure.kind {
            FailureKind::NotStarted => outlook.and_then(|outlook| outlook.upstream.any_change.clone()),
            _ => outlook.and_then(|outlook| outlook.shaky.clone()),
        };
        let why = match (self.doubt_about(statement), curable_by) {
            _ if failure.kind == FailureKind::Unknown => failure.message,
            (Some(why), _) => why.clone(),
            (_, Some(step)) => format!("{}; now: {}", depends_on(&step), failure.message),
            _ => return Err(self.eval.at(statement.span, failure).into()),
        };
        // What the line may assign is no longer known.
        for line in every_line(std::slice::from_ref(statement)) {
            if let Kind::Let { name, .. } = &line.kind {
                self.eval.frame.locals.retain(|bound, _| bound != name);
            }
        }
        let skips_actions = statements::actions(std::slice::from_ref(statement)).next().is_some();
        if let Kind::Action(_) = statement.kind {
            self.report_change(self.eval.source(statement.span), None);
        }
        if let Some(outlook) = self.eval.outlook.as_mut().filter(|_| skips_actions) {
            outlook.predict(
                &context.forecast,
                &self.eval.id,
                &self.eval.target,
                Footprint::Opaque,
                self.body.temporary,
            );
        }
        let steers = skips_actions || matches!(statement.kind, Kind::When(_) | Kind::Unless(_) | Kind::Via(_));
        if steers { &mut self.changes_unknown } else { &mut self.result_unknown }.get_or_insert(why);
        Ok(())
    }
}

/// Whether source text may read a variable. A shadowed variable's name has a suffix that the source lacks.
fn mentions(source: &str, variable: &str) -> bool {
    let is_separator = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let name = variable.split(is_separator).next().unwrap_or(variable);
    source.split(is_separator).any(|word| word == name)
}

fn host_name(value: &Value) -> Result<String, Failure> {
    match kflow_lang::Type::Host.coerce(value.clone()) {
        Ok(Value::Host(name)) => Ok(name),
        _ => Err(Failure::new(format!("`via` needs one host, not {value}"))),
    }
}
