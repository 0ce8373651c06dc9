//! The hosts and groups of a plan.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::{IndexMap, IndexSet};

use crate::eval::env::Deferred;
use crate::source::Span;
use crate::suggest::did_you_mean;
use crate::value::Value;

pub const LOCAL: &str = "local";
pub const ALL: &str = "all";

/// Hosts in order, by their places in [`Fleet::hosts`].
pub type HostSet = Arc<IndexSet<usize>>;

/// A machine that steps run on. [`crate::Plan::connection`] says how to reach it.
#[derive(Clone, Debug)]
pub struct Host {
    pub name: String,
    pub groups: Vec<String>,
    /// Without those that it shares through [`crate::InventoryHost::VARS_OF`]; [`Self::variables`] has all.
    pub vars: IndexMap<String, Value>,
    pub(crate) shared_vars: Option<Arc<IndexMap<String, Value>>>,
    /// It is this machine, reached without SSH.
    pub local: bool,
    pub(crate) settings: Vec<(String, Setting)>,
    pub(crate) span: Option<Span>,
    /// Why kflow can't connect to it as its inventory asks.
    pub(crate) refusal: Option<String>,
    /// Why it is unknown which variables it has.
    pub(crate) unread_vars: Option<String>,
}

/// A connection option.
#[derive(Clone)]
pub enum Setting {
    Known(Arc<Value>),
    Deferred(Arc<Deferred>),
}

impl std::fmt::Debug for Setting {
    /// Shows no values, since they may be passwords.
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("..")
    }
}

impl Host {
    pub(crate) fn new(name: &str, span: Option<Span>) -> Host {
        Host {
            name: name.into(),
            groups: Vec::new(),
            vars: IndexMap::new(),
            shared_vars: None,
            local: false,
            settings: Vec::new(),
            span,
            refusal: None,
            unread_vars: None,
        }
    }

    pub fn variable(&self, name: &str) -> Option<&Value> {
        self.vars.get(name).or_else(|| self.shared_vars.as_ref()?.get(name))
    }

    pub fn variables(&self) -> IndexMap<String, Value> {
        let mut all = self.shared_vars.as_deref().cloned().unwrap_or_default();
        all.extend(self.vars.clone());
        all
    }

    pub(crate) fn setting(&self, name: &str) -> Option<&Setting> {
        self.settings.iter().find(|(option, _)| option == name).map(|(_, setting)| setting)
    }

    pub(crate) fn deferred(&self) -> impl Iterator<Item = &Arc<Deferred>> {
        self.settings
            .iter()
            .filter_map(|(_, setting)| if let Setting::Deferred(deferred) = setting { Some(deferred) } else { None })
    }

    /// Whether its connection options wait for the output of a step.
    pub fn is_deferred(&self) -> bool {
        self.deferred().next().is_some()
    }
}

#[derive(Clone)]
pub struct Fleet {
    pub hosts: IndexMap<String, Host>,
    /// Each is a list of hosts, ready to be shared with every expression that reads it. `all` is one of them.
    groups: IndexMap<String, Arc<Value>>,
    /// While hosts are being declared: where each group was first read.
    reads: Option<Arc<Mutex<HashMap<String, Span>>>>,
    /// Some host's address comes from an output.
    pub has_deferred_address: bool,
}

impl Fleet {
    pub fn new() -> Fleet {
        let mut fleet = Fleet {
            hosts: IndexMap::new(),
            groups: IndexMap::new(),
            reads: Some(Arc::default()),
            has_deferred_address: false,
        };
        fleet.add_group(ALL);
        fleet
    }

    /// Ends the declarations.
    pub fn freeze(&mut self) {
        self.reads = None;
    }

    pub fn add_local(&mut self) -> usize {
        let entry = self.hosts.entry(LOCAL.into());
        let index = entry.index();
        entry.or_insert_with(|| Host { local: true, ..Host::new(LOCAL, None) });
        index
    }

    pub fn add_group(&mut self, name: &str) -> &mut Arc<Value> {
        self.groups.entry(name.into()).or_insert_with(|| Arc::new(Value::List(Vec::new())))
    }

    /// Adds a host to a group. If the group has been read already, the answer is where.
    pub fn join(&mut self, host: &str, group: &str) -> Option<Span> {
        if group != ALL {
            let groups = &mut self.hosts.get_mut(host)?.groups;
            if groups.iter().any(|joined| joined == group) {
                return None;
            }
            groups.push(group.into());
        }
        if let Value::List(members) = Arc::make_mut(self.add_group(group)) {
            members.push(Value::Host(host.into()));
        }
        self.reads.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner).get(group).copied()
    }

    /// Removes the hosts of these groups. It is for examples, once a recipe declares real hosts in their place.
    pub fn remove_members(&mut self, groups: &[String]) {
        self.hosts.retain(|_, host| !host.groups.iter().any(|group| groups.contains(group)));
        for members in self.groups.values_mut() {
            if let Value::List(members) = Arc::make_mut(members) {
                members.retain(|member| member.as_host().is_some_and(|name| self.hosts.contains_key(name)));
            }
        }
    }

    pub fn group_names(&self) -> impl Iterator<Item = &String> {
        self.groups.keys()
    }

    /// A group's hosts, as read by the expression at `reader`.
    pub fn group(&self, name: &str, reader: Span) -> Option<Arc<Value>> {
        if let Some(reads) = &self.reads {
            reads.lock().unwrap_or_else(PoisonError::into_inner).entry(name.into()).or_insert(reader);
        }
        self.groups.get(name).cloned()
    }

    pub fn members(&self, group: &str) -> Option<&[Value]> {
        self.groups.get(group)?.as_list()
    }

    /// A host or a group.
    pub fn named(&self, name: &str, reader: Span) -> Result<Arc<Value>, String> {
        if self.hosts.contains_key(name) {
            return Ok(Arc::new(Value::Host(name.into())));
        }
        self.group(name, reader).ok_or_else(|| {
            let declare = if self.reads.is_some() {
                "declare it above this line"
            } else {
                "declare it, or give an inventory that has it"
            };
            let hint =
                did_you_mean(name, self.hosts.keys().chain(self.groups.keys())).unwrap_or_else(|| declare.into());
            format!("there is no host or group `{name}`; {hint}")
        })
    }

    /// Whether a host is in a group, or is the host of that name.
    pub fn includes(&self, group: &str, host: &str) -> bool {
        let is_member = |host: &Host| host.groups.iter().any(|joined| joined == group);
        group == host || group == ALL && host != LOCAL || self.hosts.get(host).is_some_and(is_member)
    }

    pub fn hosts_by_name(&self, reader: Span) -> Value {
        let all = self.group(ALL, reader);
        Value::Map(
            all.iter().filter_map(|all| all.as_list()).flatten().map(|host| (host.to_string(), host.clone())).collect(),
        )
    }

    pub fn groups_by_name(&self, reader: Span) -> Value {
        Value::Map(
            self.groups
                .keys()
                .filter_map(|name| Some((name.clone(), Value::clone(&*self.group(name, reader)?))))
                .collect(),
        )
    }

    pub fn set_of(&self, hosts: &[Value]) -> HostSet {
        Arc::new(hosts.iter().filter_map(|host| self.hosts.get_index_of(host.as_host()?)).collect())
    }

    /// The declared host through which this one is reached.
    pub fn jump_of(&self, host: &Host) -> Option<&Host> {
        let Setting::Known(jump) = host.setting("jump")? else { return None };
        self.hosts.get(jump.as_host().or(jump.as_text())?)
    }
}
