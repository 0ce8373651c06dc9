//! The text and values that a run was planned from, saved so that resume plans the same graph.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kflow_lang::{Inputs, Loader, Plan, Value};
use serde::{Deserialize, Serialize};

use super::RunFiles;
use crate::error::Error;
use crate::secret::{REDACTED, Sealed, Secrets, fits};

/// Every text in it is sealed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sources {
    pub path: String,
    /// What relative paths were relative to.
    pub working_folder: PathBuf,
    files: BTreeMap<String, String>,
    env: BTreeMap<String, Option<String>>,
    inputs: Sealed,
}

fn file_name(revision: u64) -> String {
    format!("sources-{revision}.json")
}

impl Sources {
    pub fn of(plan: &Plan, working_folder: PathBuf, secrets: &Secrets) -> Self {
        let snapshot = plan.recipe().snapshot();
        let seal = |text: String| secrets.seal_text(&text);
        Self {
            path: plan.recipe().path().to_owned(),
            working_folder,
            files: snapshot.files.into_iter().map(|(path, text)| (path, seal(text))).collect(),
            env: snapshot.env.into_iter().map(|(name, value)| (name, value.map(seal))).collect(),
            inputs: secrets.seal(plan.inputs()),
        }
    }

    pub fn save(&self, files: &RunFiles, revision: u64) -> Result<(), Error> {
        files.put(&file_name(revision), &super::file::encode(revision, self))
    }

    pub fn load(folder: &Path, revision: u64) -> Result<Self, Error> {
        super::file::read_single(folder.join(file_name(revision)))
    }

    /// The saved inputs. A password from an inventory that is no longer known is left out, and so asked for.
    pub fn inputs(&self, secrets: &Secrets) -> Result<Inputs, Error> {
        let mut inputs: Inputs = secrets.open_partly(&self.inputs).map_err(|why| Error::Refused(why.to_string()))?;
        for host in inputs.inventory.hosts.values_mut() {
            host.options.retain(|_, value| *value != Value::from(REDACTED));
        }
        Ok(inputs)
    }

    /// Drops the saved files but keeps the saved environment, for a corrected recipe.
    pub fn corrected(self, path: String) -> Self {
        Self { path, files: BTreeMap::new(), ..self }
    }
}

/// Answers from the saved sources, and from `live` for what they lack.
pub(crate) struct SavedLoader {
    pub sources: Sources,
    pub secrets: Arc<Secrets>,
    pub live: Arc<dyn Loader>,
}

impl Loader for SavedLoader {
    fn read(&self, path: &str) -> io::Result<String> {
        let live = || match path.starts_with("std/") {
            true => self.live.read(path),
            false => self.live.read(&self.sources.working_folder.join(path).to_string_lossy()),
        };
        let Some(sealed) = self.sources.files.get(path) else { return live() };
        // A secret that occurs in the file may be gone, or not have been given again, but the file itself may still have it.
        let opened = self.secrets.open_text(sealed);
        let whole = opened.clone().filter(|text| !text.contains(REDACTED));
        whole.or_else(|| live().ok().filter(|text| fits(sealed, text))).or(opened).ok_or_else(|| {
            io::Error::other("it held a secret, so no whole copy was kept, and the file has changed since the run")
        })
    }

    fn env(&self, name: &str) -> Option<String> {
        match self.sources.env.get(name) {
            Some(sealed) => self.secrets.open_text(sealed.as_ref()?).or_else(|| self.live.env(name)),
            None => self.live.env(name),
        }
    }
}
