//! A run that is ready to start: set its options, then await it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};

use futures_util::future::BoxFuture;
use kflow_lang::{Input, Plan, Type, Value, Work};

use crate::builder::Kflow;
use crate::control::{Control, names_step};
use crate::error::Error;
use crate::event::Event;
use crate::exec::{self, Context, Losses, Options, Purpose};
use crate::journal::record::{FORMAT, Header, Started};
use crate::journal::sources::Sources;
use crate::journal::state::State;
use crate::journal::store::Store;
use crate::journal::{Journal, RunFiles, random_hex};
use crate::operator::Operator;
use crate::outcome::{Origin, Outcome, RunState};
use crate::resume::Reopened;
use crate::secret::{Fingerprint, Secrets};

/// A run in memory as it stood between two steps. Any number of runs can go on from it, each as a resume would.
#[derive(Clone)]
pub(crate) struct Bookmark {
    run: String,
    state: State,
    secrets: Arc<Secrets>,
    pub plan: Plan,
}

impl Bookmark {
    pub fn of(context: &Context) -> Bookmark {
        let state = context.journal.state().clone();
        Bookmark { run: context.run.clone(), state, secrets: context.secrets.clone(), plan: context.plan() }
    }
}

/// How far a run goes back when it fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RollbackMode {
    /// To the end of the last stage or batch that finished.
    #[default]
    Checkpoint,
    All,
    /// Not at all: everything waits for a later resume or rollback.
    None,
}

/// Nothing happens until it is awaited. The error is a refusal; a run that started ends with an [`Outcome`].
#[must_use = "a run does nothing until it is awaited"]
pub struct Run {
    kflow: Kflow,
    plan: Plan,
    purpose: Purpose,
    pub(crate) options: Options,
    store: Option<Store>,
    notes: BTreeMap<String, serde_json::Value>,
    pub(crate) reopened: Option<Box<Reopened>>,
    pub(crate) bookmark: Option<Bookmark>,
    /// Is filled when the run starts, so that a test can look inside it.
    pub(crate) inside: Arc<OnceLock<Weak<Context>>>,
}

impl Kflow {
    pub fn run(&self, plan: Plan) -> Run {
        Run::new(self, plan, Purpose::Run)
    }

    /// Connects and probes, changes nothing, and reports what each step would do.
    pub fn dry_run(&self, plan: Plan) -> Run {
        Run::new(self, plan, Purpose::DryRun)
    }

    /// A dry run that connects to nothing.
    pub fn offline(&self, plan: Plan) -> Run {
        Run::new(self, plan, Purpose::Offline)
    }

    /// Takes each step forward, back and forward again. The hosts must be disposable.
    pub fn rehearse(&self, plan: Plan) -> Run {
        // One step at a time, so that what a step finds changed is its own doing.
        Run::new(self, plan, Purpose::Rehearse).jobs(1)
    }
}

impl Run {
    pub(crate) fn new(kflow: &Kflow, plan: Plan, purpose: Purpose) -> Self {
        let (options, notes) = Default::default();
        Self {
            kflow: kflow.clone(),
            plan,
            purpose,
            options,
            store: None,
            notes,
            reopened: None,
            bookmark: None,
            inside: Arc::default(),
        }
    }

    /// Journals the run there. Without a store it can undo a failure, but it can't be resumed.
    pub fn store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Is called with each event, from the run's own tasks, so it must not block.
    pub fn observer(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.options.observer = Some(Box::new(observer));
        self
    }

    pub fn operator(mut self, operator: impl Operator + 'static) -> Self {
        self.options.operator = Some(Box::new(operator));
        self
    }

    /// How many steps may run at once; 64 unless set.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.options.jobs = Some(jobs);
        self
    }

    /// Pauses after this stage. A rollback undoes this stage and all after it.
    pub fn until(mut self, stage: impl Into<String>) -> Self {
        self.options.until = Some(stage.into());
        self
    }

    /// Answers a step's `confirm` with yes.
    pub fn approve(self, step: impl Into<String>) -> Self {
        self.options.control.approve(step);
        self
    }

    pub fn rollback(mut self, mode: RollbackMode) -> Self {
        self.options.rollback = Some(mode);
        self
    }

    /// A host that fails or can't be reached is undone alone, and the others go on; see [`Outcome::dropped`].
    pub fn keep_going(mut self) -> Self {
        self.options.losses = Losses::Anywhere;
        self
    }

    /// The words after `kflow` that begin this run anew. [`Outcome::next`] then says how to retry the dropped hosts.
    pub fn command_line(mut self, words: Vec<String>) -> Self {
        self.options.command_line = words;
        self
    }

    /// A dry run that finds a change, or can't rule one out, has the exit code 5.
    pub fn fail_on_change(mut self) -> Self {
        self.options.fails_on_change = true;
        self
    }

    /// A rollback undoes finished batches without first running their `temporary` steps again.
    pub fn skip_temporary(mut self) -> Self {
        self.options.skip_temporary = true;
        self
    }

    /// Saves a value of the caller's with a new run; see [`crate::SavedRun::note`].
    pub fn note(mut self, key: impl Into<String>, value: serde_json::Value) -> Self {
        self.notes.insert(key.into(), value);
        self
    }

    pub fn control(&self) -> Control {
        self.options.control.clone()
    }

    /// The graph that will be run.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// A misspelt name would otherwise be noticed only after the run had gone too far, or paused for nothing.
    fn check_names(&mut self) -> Result<(), Error> {
        if let Some(until) = &mut self.options.until {
            let stages: Vec<_> = self
                .plan
                .sections()
                .iter()
                .filter(|section| section.batch.is_none())
                .map(|stage| stage.id.as_str())
                .collect();
            let by_end: Vec<_> = stages.iter().filter(|id| names_step(until, id, id)).collect();
            match by_end[..] {
                _ if stages.contains(&until.as_str()) => {}
                [only] => *until = (*only).into(),
                _ if stages.is_empty() => {
                    return Err(Error::Refused(format!("there is no stage `{until}`; this recipe has none")));
                }
                _ => {
                    return Err(Error::Refused(format!(
                        "`{until}` does not name one stage; the stages are {}",
                        stages.join(", ")
                    )));
                }
            }
        }
        for word in self.options.control.approved() {
            let mut nodes = self.plan.graph().node_weights();
            if !nodes.any(|node| matches!(&node.work, Work::Step(step) if names_step(&word, &node.id, &step.name))) {
                return Err(Error::Refused(format!("there is no step `{word}` to approve")));
            }
        }
        Ok(())
    }

    /// Makes the journal of a new run.
    fn begin(&mut self, secrets: &Arc<Secrets>) -> Result<(String, Journal), Error> {
        let started = jiff::Timestamp::now();
        let id = format!("{}-{}", started.strftime("%Y%m%d-%H%M%S"), random_hex::<3>());
        self.options.working_folder = std::env::current_dir().map_err(Error::io(".".as_ref()))?;
        secrets.begin_sitting(1);
        secrets.learn_inventory(&self.plan.inputs().inventory, &id);
        let supplied = learn_secrets(&self.plan, secrets);
        let files = match self.store.as_ref().filter(|_| !self.purpose.is_preview()) {
            None => None,
            Some(store) => {
                let header = Header {
                    format: FORMAT,
                    id: id.clone(),
                    recipe: self.plan.recipe().name().into(),
                    path: self.options.working_folder.join(self.plan.recipe().path()).to_string_lossy().into_owned(),
                    started,
                    reach: exec::reach(&self.plan),
                    secrets: supplied.iter().map(|(name, secret)| (name.clone(), Fingerprint::of(secret))).collect(),
                    notes: std::mem::take(&mut self.notes),
                    origin: Some(Origin::here()),
                };
                if self.plan.recipe().is_exclusive() {
                    refuse_over_unfinished(store, &header)?;
                }
                let files = RunFiles::create(store.folder_of(&id))?;
                Sources::of(&self.plan, self.options.working_folder.clone(), secrets).save(&files, 1)?;
                files.begin(&header)?;
                Some(files)
            }
        };
        let journal = Journal::new(State::default(), files, secrets.clone());
        journal.record(Started::record(1, 1, BTreeMap::new()));
        Ok((id, journal))
    }

    async fn start(mut self) -> Result<Outcome, Error> {
        self.check_names()?;
        let (id, recipe, journal, secrets, before) = match self.reopened.take() {
            Some(reopened) => {
                let (header, secrets, before) =
                    (reopened.header.clone(), reopened.secrets.clone(), reopened.before.clone());
                (header.id, header.recipe, reopened.take_up(self.purpose).await?, secrets, Some(before))
            }
            None if let Some(Bookmark { run, state, secrets, .. }) = self.bookmark.take() => {
                self.options.working_folder = std::env::current_dir().map_err(Error::io(".".as_ref()))?;
                let started = Started::record(state.epoch + 1, state.revision, BTreeMap::new());
                let journal = Journal::new(state, None, secrets.clone());
                journal.record(started);
                (run, self.plan.recipe().name().to_owned(), journal, secrets, None)
            }
            None => {
                let secrets = Arc::default();
                let (id, journal) = self.begin(&secrets)?;
                (id, self.plan.recipe().name().to_owned(), journal, secrets, None)
            }
        };
        let context = Context::new(&self.kflow, (id, &recipe), self.purpose, self.plan, journal, secrets, self.options);
        let context = Arc::new(context);
        self.inside.get_or_init(|| Arc::downgrade(&context));
        exec::drive(context, &recipe, before).await
    }
}

impl IntoFuture for Run {
    type Output = Result<Outcome, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.start())
    }
}

/// Registers a plan's secrets, and gives those that came from outside and so can be supplied again.
pub(crate) fn learn_secrets(plan: &Plan, secrets: &Secrets) -> BTreeMap<String, String> {
    let secret_params = plan.recipe().params().iter().filter(|param| param.kind == Type::Secret);
    let given = secret_params.filter_map(|param| match plan.inputs().values.get(&param.name)? {
        Input::Text(text) | Input::Value(Value::Text(text)) => Some((format!("param:{}", param.name), text.clone())),
        Input::Value(_) => None,
    });
    let mut supplied: BTreeMap<_, _> = given.filter(|(_, text)| !text.trim().is_empty()).collect();
    let known = plan.secrets();
    let from_env =
        plan.recipe().secret_env().into_iter().filter(|(_, value)| known.contains(value) && !value.trim().is_empty());
    supplied.extend(from_env.map(|(name, value)| (format!("env:{name}"), value)));
    supplied.iter().for_each(|(name, secret)| secrets.learn(name, secret));
    known.iter().for_each(|secret| secrets.generate(secret));
    supplied
}

fn refuse_over_unfinished(store: &Store, new: &Header) -> Result<(), Error> {
    for (earlier, state) in store.rivals(new)? {
        match state {
            RunState::Running => {
                return Err(Error::Refused(format!("run {} of this recipe is still running", earlier.id)));
            }
            RunState::Interrupted | RunState::Paused => {
                return Err(Error::Unfinished { next: exec::ways_on(&earlier.id, false, &[], &[]), run: earlier.id });
            }
            _ => {}
        }
    }
    Ok(())
}
