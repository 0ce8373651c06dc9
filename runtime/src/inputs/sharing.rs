//! Keeps a large inventory small: hosts of the same groups share the variables that they have in common.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use kflow_lang::limits::TEXT_BYTES;
use kflow_lang::size::Size;
use kflow_lang::{InventoryHost, Value};

use super::Vars;

/// Until the hosts' variables take this much, each host simply has all of its own.
const SHARED_FROM: usize = 8 << 20;
/// Planning and the journal each make another copy.
const MOST_BYTES: usize = 256 << 20;
/// What a variable takes besides its name and value.
const VARIABLE_BYTES: usize = 160;

/// A host's variables as they are written.
pub(super) struct Written {
    /// Those of its groups. Hosts with the same groups have the same one.
    pub shared: Arc<Vars>,
    pub own: Vars,
}

impl Written {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.own.get(name).or_else(|| self.shared.get(name))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> + Clone {
        self.shared.keys().chain(self.own.keys().filter(|name| !self.shared.contains_key(*name)))
    }
}

/// Counts the memory of variables that have been copied for hosts.
#[derive(Default)]
pub(super) struct Copies(usize);

impl Copies {
    pub fn count(&mut self, vars: &Vars) -> Result<(), String> {
        let weight = |value| Size::of(value).map_or(TEXT_BYTES, Size::weight);
        self.0 += vars.iter().map(|(name, value)| VARIABLE_BYTES + name.len() + weight(value)).sum::<usize>();
        match self.0 > MOST_BYTES {
            true => Err(format!("the variables that its hosts don't share take more than {} MiB", MOST_BYTES >> 20)),
            false => Ok(()),
        }
    }
}

/// The hosts of an inventory, as they are worked out one by one.
#[derive(Default)]
pub(super) struct Hosts {
    pub all: IndexMap<String, InventoryHost>,
    /// For each set of groups, the place of a host that has all of its variables itself.
    models: HashMap<*const Vars, usize>,
    copies: Copies,
}

impl Hosts {
    pub fn add(&mut self, name: &str, written: &Written, mut host: InventoryHost) -> Result<(), String> {
        let groups = Arc::as_ptr(&written.shared);
        let model = self.models.get(&groups).and_then(|&place| self.all.get_index(place));
        let is_fit = |model: &InventoryHost| model.vars.keys().all(|name| host.vars.contains_key(name));
        match model.filter(|(_, model)| self.copies.0 > SHARED_FROM && is_fit(model)) {
            Some((model_name, model)) => {
                host.vars.retain(|name, value| model.vars.get(name) != Some(&*value));
                host.vars.shrink_to_fit();
                host.options.insert(InventoryHost::VARS_OF.into(), model_name.as_str().into());
            }
            None => _ = self.models.insert(groups, self.all.len()),
        }
        self.copies.count(&host.vars)?;
        self.all.insert(name.into(), host);
        Ok(())
    }
}

/// Gives each host all of its variables again.
pub(super) fn unshare(hosts: &mut IndexMap<String, InventoryHost>) {
    for place in 0..hosts.len() {
        if let Some(model) = hosts[place].options.shift_remove(InventoryHost::VARS_OF) {
            let mut vars = hosts[&model.to_string()].vars.clone();
            vars.extend(std::mem::take(&mut hosts[place].vars));
            hosts[place].vars = vars;
        }
    }
}
