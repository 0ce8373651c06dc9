//! The folder of saved runs.

use std::fs;
use std::path::PathBuf;

use indexmap::IndexMap;
use kflow_lang::Input;
use serde::Serialize;

use super::file::{self, Contents, Glance};
use super::record::Header;
use super::sources::Sources;
use crate::error::Error;
use crate::outcome::{Origin, Outcome, RunState, StepHistory};

/// Where journals are kept. The folder is made when the first run needs it.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
}

#[derive(Clone, Debug, Serialize)]
pub struct RunSummary {
    pub id: String,
    pub recipe: String,
    pub path: String,
    pub started: jiff::Timestamp,
    pub state: RunState,
}

/// A run's summary, with who started it and how.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunListing {
    #[serde(flatten)]
    pub summary: RunSummary,
    /// Absent for a run that an older kflow started.
    pub origin: Option<Origin>,
    /// The parameters that were given, as text and without secrets.
    pub parameters: IndexMap<String, String>,
    /// How many steps have changes in place. Absent unless its last sitting came to an end.
    pub changed_steps: Option<usize>,
}

/// A run as its journal tells it.
#[derive(Clone)]
pub struct SavedRun {
    pub(crate) store: Store,
    summary: RunSummary,
    pub(crate) contents: Contents,
    pub(crate) new_values: IndexMap<String, Input>,
    pub(crate) inventory: kflow_lang::Inventory,
}

impl Store {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into().join("runs") }
    }

    /// Every run, oldest first.
    pub fn runs(&self) -> Result<Vec<RunSummary>, Error> {
        let mut runs = Vec::new();
        for id in self.ids()? {
            match file::glance(&self.folder_of(&id)) {
                Ok(found) => runs.extend(found.map(|Glance { header, state, .. }| RunSummary::new(&header, state))),
                Err(error) => runs.push(RunSummary {
                    id,
                    recipe: String::new(),
                    path: String::new(),
                    started: jiff::Timestamp::UNIX_EPOCH,
                    state: RunState::Damaged(error.to_string()),
                }),
            }
        }
        runs.sort_by_key(|run| run.started);
        Ok(runs)
    }

    pub fn listing(&self, run: &RunSummary) -> RunListing {
        let folder = self.folder_of(&run.id);
        let glance = file::glance(&folder).ok().flatten();
        let counted =
            || Some(file::read(&folder, false).ok()?.state.nodes.values().filter(|node| node.changed()).count());
        RunListing {
            summary: run.clone(),
            changed_steps: glance
                .as_ref()
                .and_then(|glance| glance.changed)
                .or_else(|| (run.state == RunState::RolledBack).then(counted)?),
            origin: glance.and_then(|glance| glance.header.origin),
            parameters: Sources::parameters(&folder),
        }
    }

    /// Opens the run with this id, or the only one whose id begins so.
    pub fn open(&self, id: &str) -> Result<SavedRun, Error> {
        let found: Vec<_> = self.ids()?.into_iter().filter(|known| known.starts_with(id)).collect();
        let folder = match &found[..] {
            [only] if !id.is_empty() => self.folder_of(only),
            [] => return Err(Error::Refused(format!("there is no run `{id}` in {}", self.folder.display()))),
            _ => return Err(Error::Refused(format!("`{id}` could be any of these runs: {}", found.join(", ")))),
        };
        let contents = file::read(&folder, true)?;
        let state = file::glance(&folder)?.map_or(RunState::Interrupted, |glance| glance.state);
        Ok(SavedRun {
            store: self.clone(),
            summary: RunSummary::new(&contents.header, state),
            contents,
            new_values: IndexMap::new(),
            inventory: Default::default(),
        })
    }

    /// Opens the one run that waits for a decision. A failed run stops waiting once its recipe has been run again.
    pub fn only_unfinished(&self) -> Result<SavedRun, Error> {
        let runs = self.runs()?;
        let waits = |&(index, run): &(usize, &RunSummary)| match run.state {
            RunState::Failed => !runs[index + 1..].iter().any(|later| later.path == run.path),
            ref state => !state.is_finished(),
        };
        let waiting: Vec<_> = runs.iter().enumerate().filter(waits).map(|(_, run)| run).collect();
        match waiting[..] {
            [only] => self.open(&only.id),
            [] => Err(Error::Refused(match runs.last() {
                Some(RunSummary { id, recipe, state, .. }) => {
                    format!("no run is unfinished; name a run by its id. The newest is {id} ({recipe}, {state})")
                }
                None => format!("there are no runs in {}", self.folder.display()),
            })),
            _ => {
                let each = waiting.iter().map(|run| format!("{} ({}, {})", run.id, run.recipe, run.state));
                let each = each.collect::<Vec<_>>().join(", ");
                Err(Error::Refused(format!("several runs are unfinished; name one by its id: {each}")))
            }
        }
    }

    /// The other runs of the same recipe that share an address with this one.
    pub(crate) fn rivals(&self, of: &Header) -> Result<Vec<(Header, RunState)>, Error> {
        let others = self.ids()?.into_iter().filter(|id| *id != of.id);
        let readable = others.filter_map(|id| file::glance(&self.folder_of(&id)).ok().flatten());
        Ok(readable
            .map(|glance| (glance.header, glance.state))
            .filter(|(other, _)| other.recipe == of.recipe && !other.reach.is_disjoint(&of.reach))
            .collect())
    }

    pub(crate) fn folder_of(&self, id: &str) -> PathBuf {
        self.folder.join(id)
    }

    fn ids(&self) -> Result<Vec<String>, Error> {
        if !self.folder.exists() {
            return Ok(Vec::new());
        }
        let entries = fs::read_dir(&self.folder).map_err(Error::io(&self.folder))?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.collect::<std::io::Result<_>>().map_err(Error::io(&self.folder))
    }
}

impl RunSummary {
    fn new(header: &Header, state: RunState) -> Self {
        let (id, recipe, path) = (header.id.clone(), header.recipe.clone(), header.path.clone());
        Self { id, recipe, path, started: header.started, state }
    }
}

impl SavedRun {
    pub fn summary(&self) -> &RunSummary {
        &self.summary
    }

    /// The secret parameters that must be given again to go on or back.
    pub fn secret_params(&self) -> Vec<String> {
        self.contents.header.secrets.keys().filter_map(|name| name.strip_prefix("param:")).map(String::from).collect()
    }

    /// Who started the run, and then who took it up each time.
    pub fn origins(&self) -> &[Origin] {
        &self.contents.state.origins
    }

    /// Gives parameters new values for [`crate::Kflow::resume`], which refuses one that a step that stays has used.
    pub fn with_values(self, new_values: IndexMap<String, Input>) -> Self {
        Self { new_values, ..self }
    }

    /// Gives the run's inventory as it is now. Only its secrets are used, since none of them was saved.
    pub fn with_inventory(self, inventory: kflow_lang::Inventory) -> Self {
        Self { inventory, ..self }
    }

    pub fn note(&self, key: &str) -> Option<&serde_json::Value> {
        self.contents.header.notes.get(key)
    }

    /// The steps that the run reached, in the order in which the journal first names them.
    pub fn steps(&self) -> Vec<StepHistory> {
        let reached = self.contents.state.nodes.iter().filter(|(_, node)| node.finished.is_some() || node.changed());
        let history = reached.map(|(id, node)| StepHistory {
            id: id.clone(),
            report: node.finished.as_ref().map(|finished| finished.report.clone()),
            undo_stack: node
                .stack
                .iter()
                .rev()
                .filter(|entry| !entry.popped)
                .map(|entry| entry.undo.describe())
                .collect(),
            undo: node.undo.as_deref().cloned(),
        });
        history.collect()
    }

    /// How the latest sitting ended, unless it was cut off.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.contents.state.closed.as_ref().and(self.contents.state.outcome.as_deref())
    }
}
