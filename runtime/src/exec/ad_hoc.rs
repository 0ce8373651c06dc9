//! One command or one expression on many hosts, with no recipe, no journal and no undo.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use kflow_lang::{CommandResult, Plan, Recipe, Step, Value};

use super::context::{Context, DEFAULT_JOBS, Options, Purpose};
use super::evaluate::{Evaluator, PROBE_TIMEOUT};
use super::schedule::step_at;
use crate::builder::Kflow;
use crate::error::Error;
use crate::failure::Failure;
use crate::host::ProbeOptions;
use crate::journal::Journal;
use crate::journal::record::Started;
use crate::op::Script;
use crate::run::learn_secrets;
use crate::secret::Secrets;

/// Something to ask of each host. Its [`Self::recipe`] is planned like any other, and so takes an inventory and a limit.
pub struct Inquiry {
    kflow: Kflow,
    recipe: Recipe,
    command: Option<String>,
    jobs: usize,
    timeout: Duration,
}

/// What one host gave. Secrets have been taken out.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    pub host: String,
    /// For a command, a [`Value::Result`].
    pub value: Result<Value, Failure>,
}

impl Kflow {
    /// A shell command, which each host is sent at most once.
    pub fn command(&self, command: &str) -> Result<Inquiry, Error> {
        Ok(Inquiry { command: Some(command.into()), ..self.expression("()")? })
    }

    /// An expression, as a step would evaluate it. With no hosts, this machine is asked.
    pub fn expression(&self, expression: &str) -> Result<Inquiry, Error> {
        let recipe =
            self.load_text("expression", &format!("step eval on all {{ output value = (\n{expression}\n) }}"))?;
        Ok(Inquiry { kflow: self.clone(), recipe, command: None, jobs: DEFAULT_JOBS, timeout: PROBE_TIMEOUT })
    }
}

impl Inquiry {
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    pub fn jobs(self, jobs: usize) -> Self {
        Self { jobs: jobs.max(1), ..self }
    }

    /// For the command, or for each probe of the expression.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The answers come in the order of the plan's hosts.
    pub async fn ask(&self, plan: Plan) -> Result<Vec<Answer>, Error> {
        let steps: Vec<_> = plan.graph().node_indices().filter_map(|node| step_at(&plan, node)).collect();
        if steps.iter().any(|step| step.name != "eval" || step.body.routine.lines.len() != 1) {
            return Err(Error::Refused("give one expression".into()));
        }
        let secrets = Arc::<Secrets>::default();
        learn_secrets(&plan, &secrets);
        let journal = Journal::new(Default::default(), None, secrets.clone());
        journal.record(Started::record(1, 1, Default::default()));
        let working_folder = std::env::current_dir().map_err(Error::io(".".as_ref()))?;
        let options = Options { working_folder, ..Options::default() };
        let context = Context::new(
            &self.kflow,
            ("ad-hoc".into(), "ad-hoc"),
            Purpose::Run,
            plan.clone(),
            journal,
            secrets,
            options,
        );
        let context = Arc::new(context);
        let asks: Vec<_> = steps.into_iter().map(|step| self.ask_one(&context, &plan, step)).collect();
        let mut answers: Vec<_> = stream::iter(asks).buffer_unordered(self.jobs).collect().await;
        context.hosts.close().await;
        answers.sort_by_key(|answer| plan.hosts().get_index_of(&answer.host));
        for answer in &mut answers {
            match &mut answer.value {
                Ok(value) => redact(value, &context.secrets),
                Err(failure) => context.secrets.clean_failure(failure),
            }
        }
        Ok(answers)
    }

    async fn ask_one(&self, context: &Arc<Context>, plan: &Plan, step: &Step) -> Answer {
        let value = match &self.command {
            Some(command) => self.run(context, &step.host, command).await.map(Value::Result),
            None => {
                let mut eval = Evaluator::new(context, plan, &step.host, &step.env, &step.host);
                eval.timeout = self.timeout;
                eval.value(step.body.routine.lines[0].expressions()[0]).await
            }
        };
        Answer { host: step.host.clone(), value }
    }

    async fn run(&self, context: &Arc<Context>, host: &str, command: &str) -> Result<CommandResult, Failure> {
        let options = ProbeOptions { timeout: self.timeout, watch: false };
        context.connect(host, host).await?.sh_once(&Script::new(command), options).await
    }
}

fn redact(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::Result(result) => {
            [&mut result.stdout, &mut result.stderr].into_iter().for_each(|text| secrets.redact(text))
        }
        Value::List(items) => items.iter_mut().for_each(|item| redact(item, secrets)),
        Value::Map(entries) if !entries.keys().any(|key| secrets.occur_in(key)) => {
            entries.values_mut().for_each(|entry| redact(entry, secrets));
        }
        other if secrets.occur_in(&other.to_string()) => *other = secrets.redacted(other.to_string()).into(),
        _ => {}
    }
}
