//! An inventory together with the variables in the folders around it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex};

use indexmap::{IndexMap, IndexSet};
use kflow_lang::{Input, Inventory, InventoryHost, Recipe, Value};

use super::files::{Files, Layer};
use super::inventory::{ALL, Draft};
use super::sharing::{Copies, Hosts, Written};
use super::variables::Resolver;
use super::{InputError, Vars, Vault, connection};
use crate::sync::locked;

/// All that an Ansible inventory says.
#[non_exhaustive]
pub struct Site {
    pub inventory: Inventory,
    /// The files that were passed over, and what the vault's passwords did not open.
    pub warnings: Vec<String>,
    /// The names that a file in `group_vars` sets.
    group_variables: HashSet<String>,
}

impl Site {
    /// Reads INI, YAML, the JSON of `ansible-inventory --list`, or a folder of such files. `group_vars` and `host_vars`
    /// are read beside it, and then in `recipe_folder`.
    pub fn read(path: &Path, recipe_folder: Option<&Path>, vault: &Vault) -> Result<Site, InputError> {
        let (mut files, mut draft) = (Files { vault, warnings: IndexSet::new() }, Draft::default());
        draft.group(ALL);
        files.read_sources(&mut draft, path)?;
        if draft.hosts.is_empty() {
            let passed_over: String = files.warnings.iter().map(|warning| format!("\n{warning}")).collect();
            return Err(InputError::new(path, format!("this inventory has no hosts{passed_over}")));
        }
        let (groups, memberships) = draft.flatten().map_err(|message| InputError::new(path, message))?;

        let own_folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        let real = |folder: &Path| Path::new(".").join(folder).canonicalize().unwrap_or_default();
        let folders: Vec<_> =
            [own_folder].into_iter().chain(recipe_folder.filter(|other| real(other) != real(own_folder))).collect();
        let mut layers = |kind: &str, names: IndexSet<&str>| {
            let read_folder = |folder: &&Path| {
                let folder = folder.join(kind);
                files.note_misnamed(&folder, |name| names.contains(name));
                let present = names.iter().filter(|_| folder.is_dir());
                present.map(|&name| Ok((name.to_owned(), files.layer(&folder, name)?))).collect()
            };
            folders.iter().map(read_folder).collect::<Result<Vec<IndexMap<String, Layer>>, InputError>>()
        };
        let of_groups = layers("group_vars", draft.groups.keys().map(String::as_str).collect())?;
        let of_hosts = layers("host_vars", draft.hosts.keys().map(String::as_str).collect())?;

        let (mut hosts, mut unread) = (IndexMap::new(), IndexMap::new());
        let (mut merged_for, mut copies) = (HashMap::<_, Arc<Vars>>::new(), Copies::default());
        let too_large = |message: String| InputError::new(path, message);
        for ((name, own), joined) in draft.hosts.iter().zip(&memberships) {
            let for_all = of_groups.iter().filter_map(|folder| folder.get(ALL));
            let for_others = of_groups.iter().flat_map(|folder| joined.iter().filter_map(|group| folder.get(group)));
            let shared: Vec<_> = for_all.chain(for_others).collect();
            let private: Vec<_> = of_hosts.iter().filter_map(|folder| folder.get(name)).collect();
            let why_locked = shared.iter().chain(&private).find_map(|layer| layer.locked.as_ref());
            unread.extend(why_locked.map(|why| (name.clone(), why.clone())));
            let inline =
                [ALL].into_iter().chain(joined.iter().map(String::as_str)).map(|group| &draft.groups[group].vars);
            let shared = match merged_for.entry((joined, why_locked)) {
                Entry::Occupied(known) => Arc::clone(known.get()),
                Entry::Vacant(place) => {
                    let vars = merge(inline.chain(shared.iter().map(|layer| &layer.vars)), why_locked);
                    copies.count(&vars).map_err(too_large)?;
                    Arc::clone(place.insert(Arc::new(vars)))
                }
            };
            let own = merge([own].into_iter().chain(private.iter().map(|layer| &layer.vars)), why_locked);
            hosts.insert(name.clone(), Written { shared, own });
        }

        let named = [("inventory_dir", own_folder), ("playbook_dir", recipe_folder.unwrap_or(own_folder))];
        let folders =
            named.map(|(name, folder)| (name.to_owned(), real(folder).to_string_lossy().as_ref().into())).into();
        let resolver = Arc::new(Resolver { hosts, groups, folders, vault: vault.clone(), found: Mutex::default() });
        let inventory = resolve(&resolver, &unread).map_err(too_large)?;
        if vault.has_password() {
            files.warnings.extend(unread.into_values().chain(locked(&resolver.found).locked.clone()));
        }
        let group_variables = of_groups.iter().flatten().flat_map(|(_, layer)| layer.vars.keys().cloned()).collect();
        Ok(Site { inventory, warnings: files.warnings.into_iter().collect(), group_variables })
    }

    /// The values that `group_vars` gives a recipe's parameters. A parameter has one value, so the hosts of the recipe's
    /// groups must agree on it; the error says which don't.
    pub fn parameters(&self, recipe: &Recipe) -> IndexMap<String, Result<Input, String>> {
        let declared = recipe.groups().iter().filter_map(|group| self.inventory.groups.get(&group.name));
        let mut hosts: Vec<_> = declared.flatten().collect();
        if hosts.is_empty() {
            hosts = self.inventory.hosts.keys().collect();
        }
        let agreed = |name: &String| {
            let mut values = hosts.iter().filter_map(|&host| Some((host, self.inventory.variable(host, name)?)));
            let (first, value) = values.next()?;
            Some(match values.find(|(_, other)| *other != value) {
                Some((other, _)) => Err(format!(
                    "the parameter `{name}` gets no value from group_vars, since {first} and {other} have different \
                     ones; a step can read host.{name}"
                )),
                // As text, `8080` suits a string and `"8080"` an int.
                None => Ok(value.to_text().map_or_else(|| Input::Value(value.clone()), Input::Text)),
            })
        };
        let names = recipe.params().iter().map(|param| &param.name).filter(|name| self.group_variables.contains(*name));
        names.filter_map(|name| Some((name.clone(), agreed(name)?))).collect()
    }
}

/// A file that no password opens may set any of the variables anew.
fn merge<'a>(weakest_first: impl Iterator<Item = &'a Vars>, why_locked: Option<&String>) -> Vars {
    let wanted = weakest_first.flatten().filter(|(name, _)| *name != "ansible_group_priority");
    wanted.map(|(name, value)| (name.clone(), why_locked.map_or_else(|| value.clone(), Value::unusable))).collect()
}

fn resolve(resolver: &Arc<Resolver>, unread: &IndexMap<String, String>) -> Result<Inventory, String> {
    let (mut hosts, mut passwords) = (Hosts::default(), Vec::new());
    for (name, written) in &resolver.hosts {
        let (mut vars, password_sources) = resolver.variables(name);
        let refused = |option: &str, why: &str| Vars::from([(option.into(), Value::unusable(why))]);
        let options = match unread.get(name) {
            Some(why) => refused("vars", why),
            None => connection::options(&vars).unwrap_or_else(|why| refused("address", &why)),
        };
        passwords.extend(["password", "sudo_password"].iter().filter_map(|option| options.get(*option)?.to_text()));
        vars.retain(|name, _| !password_sources.contains(name));
        hosts.add(name, written, InventoryHost { options, vars })?;
    }
    let mut inventory = Inventory { hosts: hosts.all, groups: resolver.groups.clone() };
    let mut secrets = std::mem::take(&mut locked(&resolver.found).secrets);
    secrets.extend(passwords);
    if let Some((_, first)) = inventory.hosts.first_mut().filter(|_| !secrets.is_empty()) {
        first
            .options
            .insert(InventoryHost::SECRETS.into(), Value::List(secrets.into_iter().map(Value::Text).collect()));
    }
    Ok(inventory)
}
