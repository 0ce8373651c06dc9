//! Finds a misspelt `host.NAME`, now that the hosts are known.

use std::collections::{BTreeMap, BTreeSet};

use super::Planner;
use super::expand::Unit;
use crate::suggest::did_you_mean;

/// What a host may have besides its variables.
const OWN_MEMBERS: [&str; 6] = ["name", "address", "groups", "vars", "port", "user"];

impl Planner<'_> {
    /// A name that no host has may be read under a condition, so it is a mistake only if it resembles one that some host has.
    pub(super) fn check_host_members(&mut self, units: &[Unit]) {
        let mut read = BTreeMap::new();
        for unit in units {
            unit.visit(&mut |inner| {
                if let Unit::Step { body, .. } = inner {
                    read.extend(&body.summary.host_members);
                }
            });
        }
        let hosts = self.scene.fleet.hosts.values();
        read.retain(|name, _| {
            !OWN_MEMBERS.contains(&name.as_str()) && !hosts.clone().any(|host| host.vars.contains_key(*name))
        });
        if read.is_empty() || hosts.clone().any(|host| host.unread_vars.is_some()) {
            return;
        }
        let known: BTreeSet<_> = hosts.flat_map(|host| host.vars.keys()).collect();
        for (name, &span) in read {
            if let Some(hint) = did_you_mean(name, &known) {
                self.problems.error(span, format!("no host has the variable `{name}`")).hint(hint);
            }
        }
    }
}
