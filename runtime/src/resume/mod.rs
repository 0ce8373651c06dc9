//! Takes up a saved run: plans it again from its saved sources, and checks that it may go on or back.

mod values;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use kflow_lang::{Input, Inventory, Loader, Plan};

use crate::builder::Kflow;
use crate::control::names_step;
use crate::error::Error;
use crate::exec::Purpose;
use crate::journal::carry::{carry, step_of};
use crate::journal::record::{Carried, Header, Started};
use crate::journal::sources::{SavedLoader, Sources};
use crate::journal::state::State;
use crate::journal::store::SavedRun;
use crate::journal::{Contents, Journal, RunFiles};
use crate::outcome::RunState;
use crate::run::{Run, learn_secrets};
use crate::secret::{REDACTED, Secrets};

/// What a person adds when a saved run is taken up.
#[derive(Clone, Default)]
pub struct Resume {
    /// The values of [`SavedRun::secret_params`].
    pub secrets: IndexMap<String, String>,
    /// A corrected recipe. Steps that have finished must be as they were, rollback blocks aside.
    pub recipe: Option<PathBuf>,
    /// Steps whose command, though its end was not seen, did its work.
    pub assume_done: Vec<String>,
    /// Steps whose command, though its end was not seen, may run again.
    pub rerun: Vec<String>,
}

/// A saved run, locked and read, to which nothing has been written yet.
pub(crate) struct Reopened {
    pub header: Header,
    pub secrets: Arc<Secrets>,
    pub before: RunState,
    files: RunFiles,
    contents: Contents,
    corrected: Option<Sources>,
    carried: BTreeMap<String, Carried>,
}

impl Kflow {
    /// Goes on in the direction that the run was going.
    pub fn resume(&self, saved: &SavedRun, with: Resume) -> Result<Run, Error> {
        self.reopen(saved, with, Purpose::Run)
    }

    /// Undoes the run back to its start, or to the stage that [`Run::until`] names.
    pub fn roll_back(&self, saved: &SavedRun, with: Resume) -> Result<Run, Error> {
        self.reopen(saved, with, Purpose::RollBack)
    }

    /// Says what [`Self::roll_back`] would do, in [`crate::Outcome::preview`]. It looks at the hosts, and changes nothing.
    pub fn preview_rollback(&self, saved: &SavedRun, with: Resume) -> Result<Run, Error> {
        self.reopen(saved, with, Purpose::PreviewRollback)
    }

    /// Gives the run up and frees its hosts. Its changes and backups stay.
    pub fn abandon(&self, saved: &SavedRun, with: Resume) -> Result<Run, Error> {
        self.reopen(saved, with, Purpose::Abandon)
    }

    /// Removes a finished run's backups from its hosts, and then its journal.
    pub fn prune(&self, saved: &SavedRun, with: Resume) -> Result<Run, Error> {
        self.reopen(saved, with, Purpose::Prune)
    }

    /// The run's graph, for drawing. It needs no secrets, and can't be run.
    pub fn plan_of(&self, saved: &SavedRun) -> Result<Plan, Error> {
        let Contents { header, state, .. } = &saved.contents;
        let secrets = Arc::new(Secrets::default());
        header.secrets.keys().for_each(|name| secrets.learn(name, REDACTED));
        let sources = Sources::load(&saved.store.folder_of(&header.id), state.revision.max(1))?;
        self.replan(sources, &IndexMap::new(), (state, None), &secrets)
    }

    /// Of `values`, it takes those that the recipe has a parameter for.
    fn replan(
        &self,
        sources: Sources,
        values: &IndexMap<String, Input>,
        (state, inventory): (&State, Option<&Inventory>),
        secrets: &Arc<Secrets>,
    ) -> Result<Plan, Error> {
        let mut inputs = sources.inputs(secrets, inventory)?;
        inputs.host_order.clone_from(&state.orders);
        let (path, only) = (sources.path.clone(), sources.only.clone());
        if let Some(recipe) = &self.planned {
            return Ok(recipe.plan_only(inputs, &only)?);
        }
        let loader = SavedLoader { sources, secrets: secrets.clone(), live: Arc::new(self.files.clone()) };
        let recipe = kflow_lang::compile(&self.language, &path, Arc::new(loader))?;
        let declared = values.iter().filter(|(name, _)| recipe.params().iter().any(|param| param.name == **name));
        inputs.values.extend(declared.map(|(name, value)| (name.clone(), value.clone())));
        Ok(recipe.plan_only(inputs, &only)?)
    }

    fn reopen(&self, saved: &SavedRun, with: Resume, purpose: Purpose) -> Result<Run, Error> {
        let (files, contents) = RunFiles::reopen(saved.store.folder_of(&saved.summary().id))?;
        let Contents { header, state, .. } = &contents;
        let before = state.closed.clone().unwrap_or(RunState::Interrupted);
        refuse_by_state(&header.id, &before, purpose)?;
        let changes_hosts = !purpose.only_releases();

        let secrets = self.secrets_again(header, &with, changes_hosts)?;
        secrets.begin_sitting(state.epoch + 1);
        secrets.learn_inventory(&saved.inventory, &header.id);
        contents.deposits.iter().for_each(|deposit| secrets.restore(deposit));
        let sources = Sources::load(&files.folder, state.revision.max(1))?;
        let working_folder = sources.working_folder.clone();
        let (forgotten, changed) = values::split(&sources, &saved.new_values, header, &secrets, changes_hosts)?;
        let history = (state, Some(&saved.inventory));
        let saved_plan = self.replan(sources.clone(), &forgotten, history, &secrets)?;
        let plan = match &with.recipe {
            Some(path) => {
                let path = std::path::absolute(path).map_err(Error::io(path))?;
                self.replan(
                    sources.corrected(path.to_string_lossy().into_owned()),
                    &saved.new_values,
                    history,
                    &secrets,
                )?
            }
            None if changed.is_empty() => saved_plan.clone(),
            None => self.replan(sources, &saved.new_values, history, &secrets)?,
        };
        let changed = values::admit(&saved_plan, &plan, changed, state)?;
        let carriage = carry(state, &saved_plan, with.recipe.as_ref().map(|_| &plan));
        refuse_other_history(&saved_plan, &plan, state, carriage.refusals)?;
        if changes_hosts {
            learn_secrets(&plan, &secrets);
        }

        let corrected = (with.recipe.is_some() || !changed.is_empty())
            .then(|| Sources::of(&plan, working_folder.clone(), &secrets));
        let (assume_done, rerun) = (undecided(&with.assume_done, state)?, undecided(&with.rerun, state)?);
        if let Some(id) = assume_done.intersection(&rerun).next() {
            return Err(Error::Refused(format!("{id} can't be both done and to be run again")));
        }
        let mut run = Run::new(self, plan, purpose);
        (run.options.assume_done, run.options.rerun) = (assume_done, rerun);
        (run.options.working_folder, run.options.corrected) = (working_folder, with.recipe.is_some());
        run.options.warnings = carriage.warnings;
        run.options
            .warnings
            .extend(changed.iter().map(|name| (header.id.clone(), format!("`{name}` has a new value"))));
        let (header, carried) = (header.clone(), carriage.steps);
        run.reopened = Some(Box::new(Reopened { header, secrets, before, files, contents, corrected, carried }));
        Ok(run)
    }

    /// Checks the secrets that are given again. Letting go of hosts needs only those that connecting does.
    fn secrets_again(&self, header: &Header, with: &Resume, all_needed: bool) -> Result<Arc<Secrets>, Error> {
        let (secrets, mut missing) = (Secrets::default(), Vec::new());
        for (name, fingerprint) in &header.secrets {
            let (what, value) = match name.split_once(':') {
                Some(("env", variable)) => (format!("the environment variable {variable}"), self.files.env(variable)),
                _ => {
                    let param = name.trim_start_matches("param:");
                    (format!("the parameter `{param}`"), with.secrets.get(param).cloned())
                }
            };
            match value {
                Some(value) if fingerprint.matches(&value) => secrets.learn(name, &value),
                Some(_) => {
                    return Err(Error::Refused(format!("{what} is not the secret that run {} began with", header.id)));
                }
                None if all_needed => missing.push(what),
                None => secrets.learn(name, REDACTED),
            }
        }
        match missing.is_empty() {
            true => Ok(Arc::new(secrets)),
            false => {
                Err(Error::Refused(format!("secrets are not saved with a run; give {} again", missing.join(" and "))))
            }
        }
    }
}

impl Reopened {
    /// Begins the next sitting. Its number is on disk before any host hears of it.
    pub async fn take_up(self: Box<Self>, purpose: Purpose) -> Result<Journal, Error> {
        let files = Some(self.files).filter(|_| !purpose.changes_nothing());
        files.iter().try_for_each(|files| files.drop_torn_ends(&self.contents))?;
        let state = self.contents.state;
        let (epoch, revision) = (state.epoch + 1, state.revision.max(1) + u64::from(self.corrected.is_some()));
        self.corrected.zip(files.as_ref()).map(|(sources, files)| sources.save(files, revision)).transpose()?;
        let journal = Journal::new(state, files, self.secrets);
        journal.record(Started::record(epoch, revision, self.carried));
        journal.commit().await.map_err(|failure| Error::Refused(failure.message))?;
        Ok(journal)
    }
}

fn refuse_by_state(id: &str, state: &RunState, purpose: Purpose) -> Result<(), Error> {
    match (purpose, state) {
        (Purpose::Run, RunState::Done | RunState::Abandoned) => {
            Err(Error::Refused(format!("run {id} is {state}, so there is nothing to resume")))
        }
        (Purpose::Prune, RunState::Interrupted | RunState::Paused) => {
            Err(Error::Refused(format!("run {id} is {state}; finish or abandon it first")))
        }
        _ => Ok(()),
    }
}

/// The plan must still tell the story that the journal tells.
fn refuse_other_history(saved: &Plan, plan: &Plan, state: &State, lost_blocks: Vec<String>) -> Result<(), Error> {
    let differences = state.nodes.iter().filter_map(|(id, node)| {
        let finished = node.finished.as_ref().filter(|_| node.status.is_done());
        let before = step_of(saved, id).filter(|_| finished.is_some());
        match step_of(plan, id) {
            Some(step) if before.is_some_and(|before| before.body.fingerprint != step.body.fingerprint) => {
                let at = plan.locate(step.span);
                Some(format!("{id} has finished, and its text at {}:{} is different", at.file, at.line))
            }
            None if finished.is_some() || node.changed() => {
                Some(format!("{id} has run, and is no longer in the recipe"))
            }
            _ => None,
        }
    });
    let differences: Vec<_> = differences.chain(lost_blocks).take(20).collect();
    match differences.is_empty() {
        true => Ok(()),
        false => Err(Error::Refused(format!(
            "the recipe does not match what this run has done:\n  {}",
            differences.join("\n  ")
        ))),
    }
}

/// The ids of the unfinished steps that these words name.
fn undecided(words: &[String], state: &State) -> Result<HashSet<String>, Error> {
    let mut ids = HashSet::new();
    for word in words {
        let open = state.nodes.iter().filter(|(_, node)| node.lines.values().any(|line| line.is_undecided()));
        let named: Vec<_> =
            open.map(|(id, _)| id).filter(|id| names_step(word, id, id.split('@').next().unwrap_or(id))).collect();
        if named.is_empty() {
            return Err(Error::Refused(format!("`{word}` is not a step with a change whose end was not seen")));
        }
        ids.extend(named.into_iter().cloned());
    }
    Ok(ids)
}
