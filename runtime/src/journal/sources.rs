//! The text and values that a run was planned from, saved so that resume plans the same graph.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use kflow_lang::{Input, Inputs, Inventory, InventoryHost, Loader, Plan, Value};
use serde::{Deserialize, Serialize};

use super::RunFiles;
use crate::error::Error;
use crate::secret::{REDACTED, Sealed, Secrets, fits};

/// Every text in it is sealed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sources {
    pub path: String,
    /// What relative paths were relative to.
    pub working_folder: PathBuf,
    files: BTreeMap<String, String>,
    env: BTreeMap<String, Option<String>>,
    inputs: Sealed,
    /// The words of `--only`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
}

const PARAMETERS: &str = "parameters.json";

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
            only: plan.only().into(),
        }
    }

    pub fn save(&self, files: &RunFiles, revision: u64) -> Result<(), Error> {
        files.put(PARAMETERS, &self.shown_parameters())?;
        files.put(&file_name(revision), &super::file::encode(revision, self))
    }

    /// They have a small file of their own, so that listing runs need not read each one's sources.
    pub fn parameters(folder: &Path) -> IndexMap<String, String> {
        super::file::read_single(folder.join(PARAMETERS)).unwrap_or_default()
    }

    fn shown_parameters(&self) -> String {
        let values = Secrets::default().open_partly::<Inputs>(&self.inputs).map(|inputs| inputs.values);
        let shown = values.unwrap_or_default().into_iter().map(|(name, input)| (name, text_of(&input)));
        super::file::encode(0, &shown.collect::<IndexMap<_, _>>())
    }

    /// Takes out the secrets that have become known since the sources were saved.
    pub fn seal_again(files: &RunFiles, latest: u64, secrets: &Secrets) -> Result<(), Error> {
        for revision in 1..=latest {
            let old = Self::load(&files.folder, revision)?;
            let mut new = Self { inputs: secrets.seal_again(&old.inputs), ..old.clone() };
            // The library's own text is no secret, whatever word of it a host has made one.
            let own_files = new.files.iter_mut().filter(|(path, _)| !path.starts_with("std/")).map(|(_, text)| text);
            own_files.chain(new.env.values_mut().flatten()).for_each(|text| *text = secrets.seal_text_again(text));
            if new != old {
                files.replace(&file_name(revision), &super::file::encode(revision, &new))?;
                if revision == latest {
                    files.replace(PARAMETERS, &new.shown_parameters())?;
                }
            }
        }
        Ok(())
    }

    pub fn load(folder: &Path, revision: u64) -> Result<Self, Error> {
        super::file::read_single(folder.join(file_name(revision)))
    }

    /// The saved inputs. Nothing can use the mark of an inventory's secret that is no longer known. A host's password
    /// is then taken from `now`, the inventory as it has been read again: the run itself may have changed it.
    /// Without `now`, the inputs are only for showing, and keep the marks.
    pub fn inputs(&self, secrets: &Secrets, now: Option<&Inventory>) -> Result<Inputs, Error> {
        let mut inputs: Inputs = secrets.open_partly(&self.inputs).map_err(|why| Error::Refused(why.to_string()))?;
        let Some(now) = now else { return Ok(inputs) };
        let is_lost = |value: &Value| value.to_string().contains(REDACTED);
        for (name, host) in &mut inputs.inventory.hosts {
            if let Some(Value::List(listed)) = host.options.get_mut(InventoryHost::SECRETS) {
                listed.retain(|secret| !is_lost(secret));
            }
            for (option, _) in host.options.extract_if(.., |_, value| *value == REDACTED.into()).collect::<Vec<_>>() {
                let present = now.hosts.get(name).and_then(|host| host.options.get(&option)).cloned();
                host.options.extend(present.map(|value| (option, value)));
            }
            for (name, value) in host.vars.iter_mut().filter(|(_, value)| is_lost(value)) {
                *value = Value::unusable(format!(
                    "the variable `{name}` held a secret, which was not saved; give the inventory as it was when the \
                     run began, with -i and --vault-password-file"
                ));
            }
        }
        Ok(inputs)
    }

    /// Drops the saved files but keeps the saved environment, for a corrected recipe.
    pub fn corrected(self, path: String) -> Self {
        Self { path, files: BTreeMap::new(), ..self }
    }
}

pub(crate) fn text_of(input: &Input) -> String {
    match input {
        Input::Text(text) => text.clone(),
        Input::Value(value) => value.to_string(),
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
