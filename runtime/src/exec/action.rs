//! An action's line: replay what the journal knows of it, else look, and then change or predict.

use std::sync::Arc;

use kflow_lang::{ActionCall, Args, CommandResult, Statement, Value};

use super::attempt::Ticket;
use super::evaluate::printed;
use super::forecast::{Footprint, depends_on};
use super::step::{Pass, Stop, Walk};
use crate::action::{Action, Change, Inspector};
use crate::event::ChangeReport;
use crate::failure::{Failure, FailureKind};
use crate::host::Session;
use crate::journal::record::{End, Nature};

/// How often an action looks again because its target changed under it, or its request never arrived.
const MOST_LOOKS: u32 = 50;
const WITHHELD_DIFF: &str = " (diff withheld: it holds a secret)";

impl Walk {
    pub async fn action(
        &mut self,
        statement: &Statement,
        call: &ActionCall,
        key: &str,
        first_try: bool,
    ) -> Result<(), Stop> {
        let changed_before = self.pass != Pass::Preview && self.line_state(key).is_some_and(|line| line.touched());
        if first_try && self.replay(call, key).await? {
            if self.eval.context.options.corrected && self.pass == Pass::Forward && call.verb != "run" {
                let line = self.eval.source(statement.span);
                let why = format!("done before the correction, and not again, even if its values differ now: {line}");
                self.eval.context.warn(&self.eval.id, why);
            }
            return Ok(());
        }
        if self.pass == Pass::CatchUp {
            return Err(Stop::CaughtUp);
        }
        let (context, target) = (self.context(), self.eval.target.clone());
        let action = context.action(&call.verb)?;
        let args = self.eval.arguments(call).await?;
        for look in 1.. {
            let session = context.connect(&self.eval.id, &target).await?;
            let lane = match action.lane(&args) {
                Some(lane) => Some(format!("{} {lane}", session.machine().await?)),
                None => None,
            };
            let _turn = match &lane {
                Some(lane) => Some(context.locks.get(lane.clone()).lock_owned().await),
                None => None,
            };
            if lane.is_some() {
                context.look_ahead(&self.eval.plan, &target, &session).await?;
            }
            let changes = self.look(statement, &*action, &args, &session).await?;
            if self.pass == Pass::Preview {
                self.predict(call, &*action, &args, changes, &session);
                return Ok(());
            }
            if changes.is_empty() {
                self.remember(key, Value::Unit, false);
            }
            match self.apply_all(statement, call, key, &args, changes, lane).await {
                Err(failure) if failure.kind == FailureKind::Stale && look < MOST_LOOKS => continue,
                result => result?,
            }
            break;
        }
        if changed_before && !self.eval.frame.changed {
            self.report_change(self.eval.source(statement.span), None);
        }
        Ok(())
    }

    /// True if an earlier sitting completed this line.
    async fn replay(&mut self, call: &ActionCall, key: &str) -> Result<bool, Failure> {
        if self.pass == Pass::Preview {
            return Ok(false);
        }
        let line = self.settled_line(key).await?;
        let is_stale = self.repeated && call.arguments.iter().any(|(_, expr)| self.eval.uses(expr).locals);
        let found_right = !is_stale && self.recall(key)?.is_some();
        let Some(line) = line else { return Ok(found_right) };
        let result = match (&line.end, line.attempt.nature) {
            (Some(End::Applied(_)), Nature::Repeatable) if self.pass != Pass::CatchUp => {
                self.repeated = true;
                return Ok(false);
            }
            (Some(End::Applied(_)), Nature::Converges) if is_stale => return Ok(false),
            (Some(End::Applied(result)), _) if line.attempt.last => result.clone(),
            (Some(End::Failed(failure)), Nature::Command) if !line.reported && self.pass != Pass::CatchUp => {
                return Err((**failure).clone());
            }
            (Some(End::Lost), Nature::Command) => match self.judge_lost(key, &line).await? {
                true => None,
                false => return Ok(false),
            },
            _ if found_right && !line.touched() => return Ok(true),
            _ if found_right => None,
            _ => return Ok(false),
        };
        self.report_change(line.attempt.summary, None);
        if let (Some(name), Some(result)) = (&call.bind, result) {
            self.bind(name, Arc::new(self.eval.context.secrets.open(&result)?), self.secretive);
        }
        Ok(true)
    }

    async fn look(
        &mut self,
        statement: &Statement,
        action: &dyn Action,
        args: &Args,
        session: &Session,
    ) -> Result<Vec<Change>, Failure> {
        let (context, plan) = (self.context(), self.eval.plan.clone());
        let local_path = |path: &str| {
            context.options.working_folder.join(plan.resolve_path(statement.span, path)).to_string_lossy().into_owned()
        };
        if let Some(outlook) = &mut self.eval.outlook {
            outlook.shaky = context.forecast.opaque_on(&self.eval.target);
            // A local file may be one that an earlier step makes or fetches.
            if args.get("source").is_some() && outlook.shaky.is_none() {
                outlook.shaky.clone_from(&outlook.upstream.any_change);
            }
        }
        action.plan(&Inspector::new(session, &local_path, self.pass == Pass::Preview), args).await
    }

    fn predict(
        &mut self,
        call: &ActionCall,
        action: &dyn Action,
        args: &Args,
        changes: Vec<Change>,
        session: &Session,
    ) {
        let (context, lane) = (self.context(), action.lane(args));
        let doubt = context.forecast.doubt_action(&self.eval.target, lane.as_deref(), !changes.is_empty());
        match doubt.map(|step| depends_on(&step).message) {
            Some(why) if changes.is_empty() => drop(self.result_unknown.get_or_insert(why)),
            Some(why) if !self.eval.frame.changed => drop(self.changes_unknown.get_or_insert(why)),
            _ => {}
        }
        if let Some(name) = &call.bind {
            self.result_unknown.get_or_insert(format!("`{name}` is the result of a command that has not run"));
        }
        for change in changes {
            let (summary, diff) = self.describe(call, &change);
            if let Some(outlook) = &mut self.eval.outlook {
                let footprint = match &lane {
                    _ if change.apply.is_command() => Footprint::Command(&change.summary),
                    Some(path) if path.starts_with('/') => Footprint::Path(path),
                    _ => Footprint::Opaque,
                };
                outlook.predict(&context.forecast, &self.eval.id, &self.eval.target, footprint, self.body.temporary);
                session.pretend(&change.apply);
            }
            self.report_change(summary, diff);
        }
    }

    async fn apply_all(
        &mut self,
        statement: &Statement,
        call: &ActionCall,
        key: &str,
        args: &Args,
        changes: Vec<Change>,
        lane: Option<String>,
    ) -> Result<(), Failure> {
        let count = changes.len();
        let mut result = None;
        for (index, change) in changes.into_iter().enumerate() {
            let (summary, diff) = self.describe(call, &change);
            let nature = match (change.apply.is_command(), args.flag("repeat")) {
                (false, _) => Nature::Converges,
                (true, Some(true)) => Nature::Repeatable,
                (true, _) => Nature::Command,
            };
            let (last, bound, lane) = (index + 1 == count, call.bind.is_some(), lane.clone());
            let ticket = Ticket {
                key,
                summary: summary.clone(),
                nature,
                last,
                bound,
                lane,
                secret: args.flag("secret") == Some(true),
            };
            let applied =
                self.attempt(ticket, &change).await.map_err(|failure| self.eval.at(statement.span, failure))?;
            self.report_change(summary, diff);
            self.keep_output(&applied);
            result = Some(applied);
        }
        if let (Some(name), Some(result)) = (&call.bind, result) {
            self.bind(name, Arc::new(Value::Result(result)), self.secretive);
        }
        Ok(())
    }

    /// A change's summary and diff, fit to be shown.
    fn describe(&self, call: &ActionCall, change: &Change) -> (String, Option<String>) {
        let secrets = &self.eval.context.secrets;
        let mut derived =
            call.arguments.iter().filter(|(_, expr)| self.eval.uses(expr).secrets || self.is_derived(expr));
        let summary = match derived.clone().find(|(name, _)| Some(name) == call.arguments.first().map(|first| &first.0))
        {
            Some((_, expr)) => format!("{} {}", call.verb, self.eval.source(expr.span)),
            None => change.summary.clone(),
        };
        let summary = secrets.redacted(summary);
        match &change.diff {
            // The old secret, in a removed line or beside it, is one that kflow does not know.
            Some(diff)
                if derived.next().is_some() || secrets.occur_in(&diff.before) || secrets.occur_in(&diff.after) =>
            {
                (summary + WITHHELD_DIFF, None)
            }
            diff => (summary, diff.as_ref().map(|diff| diff.unified())),
        }
    }

    pub fn report_change(&mut self, summary: String, diff: Option<String>) {
        self.eval.frame.changed = true;
        self.changes.push(ChangeReport { summary, diff, output: None });
    }

    fn keep_output(&mut self, result: &CommandResult) {
        if let Some(change) = self.changes.last_mut().filter(|_| !self.withholds) {
            change.output = Some(self.eval.context.secrets.tail(&printed(result))).filter(|output| !output.is_empty());
        }
    }
}
