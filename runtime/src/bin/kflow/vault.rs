//! Where a run's secrets came from. They are not saved, so each command that goes on with the run reads them again.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::sync::OnceLock;

use kflow::inputs::{Site, Vault};
use kflow::lang::{Input, Inventory};
use kflow::{Plan, Type};
use serde::{Deserialize, Serialize};

use crate::args::InputArgs;
use crate::context::Context;
use crate::output;
use crate::refusal::Refusal;

/// A pipe gives its password once, and a script may ask a person.
pub fn open(password_files: &[PathBuf]) -> Result<&'static Vault, Refusal> {
    static VAULT: OnceLock<Vault> = OnceLock::new();
    if let Some(vault) = VAULT.get() {
        return Ok(vault);
    }
    let vault = password_files.iter().try_fold(Vault::default(), |vault, file| vault.with_password_file(file));
    let vault = vault.map_err(Refusal::new)?;
    Ok(VAULT.get_or_init(|| vault))
}

/// A pipe, as in `--vars <(sops -d vars.yaml)`, can't be read a second time.
pub fn lasting_path(path: &Path) -> Option<PathBuf> {
    let is_pipe = path.starts_with("/dev/fd") || path.starts_with("/dev/stdin") || !(path.is_file() || path.is_dir());
    path::absolute(path).ok().filter(|_| !is_pipe)
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SecretSources {
    password_files: Vec<PathBuf>,
    /// Only if it held secrets.
    inventory: Option<PathBuf>,
    recipe_folder: Option<PathBuf>,
    /// For each secret parameter that the inventory gave, a host that has it as a variable.
    parameters: BTreeMap<String, String>,
}

impl SecretSources {
    pub fn of(plan: &Plan, args: &InputArgs) -> SecretSources {
        let (inputs, recipe) = (plan.inputs(), plan.recipe());
        let holder = |name: &String| {
            let Input::Text(text) = inputs.values.get(name)? else { return None };
            let mut hosts = inputs.inventory.hosts.iter();
            let (host, _) = hosts.find(|(_, host)| host.vars.get(name).is_some_and(|own| own.to_string() == *text))?;
            Some((name.clone(), host.clone()))
        };
        let secret = recipe.params().iter().filter(|param| param.kind == Type::Secret);
        let parameters: BTreeMap<_, _> = secret.filter_map(|param| holder(&param.name)).collect();
        let has_secrets = inputs.inventory.secrets().next().is_some() || !parameters.is_empty();
        SecretSources {
            password_files: args.values.vault_password_file.iter().filter_map(|file| lasting_path(file)).collect(),
            inventory: args.inventory.as_deref().filter(|_| has_secrets).and_then(lasting_path),
            recipe_folder: path::absolute(recipe.path()).ok().and_then(|file| Some(file.parent()?.to_owned())),
            parameters,
        }
    }

    /// The passwords that are given now, and those that the run began with, if they are still there.
    pub fn vault(&self, context: &Context, given: &[PathBuf]) -> Result<Vault, Refusal> {
        let mut vault = open(given)?.clone();
        let given: Vec<_> = given.iter().filter_map(|file| lasting_path(file)).collect();
        for file in self.password_files.iter().filter(|file| file.exists() && !given.contains(file)) {
            match vault.clone().with_password_file(file) {
                Ok(more) => vault = more,
                Err(error) => output::warn(context, &error.to_string()),
            }
        }
        Ok(vault)
    }

    /// Reads the inventory again, or the one given now. Much can be undone without it, so trouble is only a warning.
    pub fn inventory(&self, context: &Context, given: Option<&Path>, vault: &Vault) -> Result<Inventory, Refusal> {
        let Some(path) = given.or(self.inventory.as_deref()) else { return Ok(Inventory::default()) };
        match Site::read(path, self.recipe_folder.as_deref(), vault) {
            Ok(site) => {
                site.warnings.iter().for_each(|warning| output::warn(context, warning));
                Ok(site.inventory)
            }
            Err(error) if given.is_some() => Err(Refusal::new(error)),
            Err(error) => {
                output::warn(context, &format!("the run's secrets are in its inventory; name it with -i: {error}"));
                Ok(Inventory::default())
            }
        }
    }

    pub fn parameters<'a>(&'a self, inventory: &'a Inventory) -> impl Iterator<Item = (String, Input)> {
        self.parameters
            .iter()
            .filter_map(|(name, host)| Some((name.clone(), Input::Text(inventory.variable(host, name)?.to_text()?))))
    }
}
