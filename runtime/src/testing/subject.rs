//! The recipe that a `recipe` line names, with its inputs.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use kflow_lang::{Args, Diagnostics, Input, Inputs, Inventory, Loader, Plan, SEARCH_PATH, Span, Value, WORKING_FOLDER};

use super::Tester;
use super::lines::{Scope, texts};
use crate::failure::Failure;
use crate::inputs::{Site, VarsFile, Vault};
use crate::sync::locked;

/// Real files, and an environment that is the same wherever the test runs.
struct Sheltered {
    files: Arc<dyn Loader>,
    env: BTreeMap<String, String>,
}

impl Loader for Sheltered {
    fn read(&self, path: &str) -> io::Result<String> {
        self.files.read(path)
    }

    fn env(&self, name: &str) -> Option<String> {
        let real = || self.files.env(name).filter(|_| ["HOME", SEARCH_PATH, WORKING_FOLDER].contains(&name));
        self.env.get(name).cloned().or_else(real)
    }
}

impl Tester {
    /// Reads and checks a file of tests. The error holds every mistake found.
    pub fn load(&self, path: &Path) -> Result<kflow_lang::Recipe, Diagnostics> {
        self.compile(&path.to_string_lossy(), BTreeMap::new())
    }

    fn compile(&self, path: &str, env: BTreeMap<String, String>) -> Result<kflow_lang::Recipe, Diagnostics> {
        let key = format!("{path} {env:?}");
        if let Some(known) = locked(&self.recipes).get(&key) {
            return known.clone();
        }
        let compiled =
            kflow_lang::compile(self.kflow.language(), path, Arc::new(Sheltered { files: self.kflow.loader(), env }));
        locked(&self.recipes).entry(key).or_insert(compiled).clone()
    }

    /// The inner error is the recipe's refusal of its inputs, which a test may expect.
    pub(super) fn plan(&self, scope: &Scope, span: Span, args: &Args) -> Result<Result<Plan, Diagnostics>, Failure> {
        let near = |path: &str| scope.plan.resolve_path(span, path);
        let entries = |name| args.get(name).and_then(Value::as_map).into_iter().flatten();
        let env = entries("env").map(|(name, value)| (name.clone(), value.to_string())).collect();
        let recipe = self.compile(&near(args.text("path").unwrap_or_default()), env);
        let recipe = recipe.map_err(|mistakes| Failure::new(format!("the recipe does not check:\n{mistakes}")))?;

        let mut inputs =
            Inputs { use_examples: true, limit: args.text("limit").map(String::from), ..Inputs::default() };
        let unreadable = |error: crate::inputs::InputError| Failure::new(error.to_string());
        let vault =
            args.text("vault_password_file").map(|file| Vault::default().with_password_file(near(file).as_ref()));
        let vault = vault.transpose().map_err(unreadable)?.unwrap_or_default();
        inputs.inventory = match args.text("inventory") {
            Some(file) => {
                let site =
                    Site::read(near(file).as_ref(), Path::new(recipe.path()).parent(), &vault).map_err(unreadable)?;
                inputs
                    .values
                    .extend(site.parameters(&recipe).into_iter().filter_map(|(name, value)| Some((name, value.ok()?))));
                site.inventory
            }
            None => inventory_of(entries("groups"))?,
        };
        for file in texts(args, "vars") {
            let values = VarsFile::read(near(file).as_ref(), &vault).map_err(unreadable)?.values;
            inputs.values.extend(values.into_iter().map(|(name, value)| (name, Input::Value(value))));
        }
        inputs.values.extend(entries("set").map(|(name, value)| (name.clone(), Input::Value(value.clone()))));
        Ok(recipe.plan(inputs))
    }
}

/// Each host has an address of 192.0.2.0/24, from .1 in the order written, unless its name is an address.
fn inventory_of<'a>(groups: impl Iterator<Item = (&'a String, &'a Value)>) -> Result<Inventory, Failure> {
    let mut inventory = Inventory::default();
    for (group, members) in groups {
        let members = kflow_lang::Type::Strings
            .coerce(members.clone())
            .map_err(|why| Failure::new(format!("the group `{group}` {why}")))?;
        let names: Vec<_> = members.as_list().unwrap_or_default().iter().map(Value::to_string).collect();
        for name in &names {
            let numbered = format!("192.0.2.{}", inventory.hosts.len() + 1);
            let address = if name.parse::<std::net::IpAddr>().is_ok() { name.clone() } else { numbered };
            inventory.hosts.entry(name.clone()).or_default().options.entry("address".into()).or_insert(address.into());
        }
        inventory.groups.insert(group.clone(), names);
    }
    Ok(inventory)
}
