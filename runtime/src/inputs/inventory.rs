//! Ansible's model of hosts and nested groups.

use indexmap::{IndexMap, IndexSet};
use kflow_lang::Value;
use petgraph::graph::{DiGraph, NodeIndex};

use super::sharing::Copies;
use super::variables::mark_decrypted;
use super::{Vars, pattern};

pub const ALL: &str = "all";
pub const UNGROUPED: &str = "ungrouped";

/// An inventory as it is written.
#[derive(Default)]
pub struct Draft {
    pub hosts: IndexMap<String, Vars>,
    pub groups: IndexMap<String, Group>,
    /// The source that is being read was encrypted.
    pub is_decrypted: bool,
    /// What patterns have made of their variables.
    copies: Copies,
}

#[derive(Default)]
pub struct Group {
    hosts: IndexSet<String>,
    children: IndexSet<String>,
    pub vars: Vars,
}

/// The hosts of each group but `all`; and for each host, those groups from the weakest to the strongest.
type Flat = (IndexMap<String, Vec<String>>, Vec<Vec<String>>);

impl Draft {
    /// The group of this name, made if it is new.
    pub fn group(&mut self, name: &str) -> &mut Group {
        self.groups.entry(name.into()).or_default()
    }

    pub fn add_group_vars(&mut self, group: &str, vars: Vars) {
        let vars = if self.is_decrypted { mark_decrypted(vars) } else { vars };
        self.group(group).vars.extend(vars);
    }

    pub fn has_group(&self, name: &str) -> bool {
        name == UNGROUPED || self.groups.contains_key(name)
    }

    pub fn add_child(&mut self, parent: &str, child: &str) {
        self.group(parent).children.insert(child.into());
        self.group(child);
    }

    /// Adds the hosts that a pattern such as `web[01:20]:2222` stands for.
    pub fn add_hosts(&mut self, group: &str, pattern: &str, vars: &Vars) -> Result<(), String> {
        let (names, port) = pattern::expand(pattern)?;
        (1..names.len()).try_for_each(|_| self.copies.count(vars))?;
        for name in names {
            // As in Ansible, only a host's first mention can give it a port this way.
            if let Some(port) = port.filter(|_| !self.hosts.contains_key(&name)) {
                self.hosts.insert(name.clone(), Vars::from([("ansible_port".into(), Value::Int(port.into()))]));
            }
            self.add_host(group, &name, vars.clone())?;
        }
        Ok(())
    }

    pub fn add_host(&mut self, group: &str, name: &str, vars: Vars) -> Result<(), String> {
        self.group(group).hosts.insert(name.into());
        let vars = if self.is_decrypted { mark_decrypted(vars) } else { vars };
        self.hosts.entry(name.into()).or_default().extend(vars);
        if self.hosts.len() > pattern::MAX_HOSTS { Err(pattern::too_many()) } else { Ok(()) }
    }

    pub fn flatten(&mut self) -> Result<Flat, String> {
        let named = self.groups.iter().filter(|(name, _)| *name != ALL && *name != UNGROUPED);
        let grouped: IndexSet<_> = named.flat_map(|(_, group)| &group.hosts).collect();
        let ungrouped = self.hosts.keys().filter(|host| !grouped.contains(host)).cloned().collect();
        self.group(UNGROUPED).hosts = ungrouped;

        let mut memberships = vec![Vec::new(); self.hosts.len()];
        let mut members: IndexMap<&str, _> = IndexMap::new();
        for name in self.groups_by_precedence()? {
            let hosts = self.members(name);
            for index in hosts.iter().filter_map(|host| self.hosts.get_index_of(host)) {
                memberships[index].push(name.to_owned());
            }
            members.insert(name, hosts);
        }
        let in_written_order = self.groups.keys().filter_map(|name| {
            let hosts = members.swap_remove(name.as_str()).filter(|hosts| name != UNGROUPED || !hosts.is_empty())?;
            Some((name.clone(), hosts))
        });
        Ok((in_written_order.collect(), memberships))
    }

    /// A group's own hosts, then those of its children, then those of their children.
    fn members(&self, name: &str) -> Vec<String> {
        let mut groups = IndexSet::from([name]);
        let mut hosts = IndexSet::new();
        let mut visited = 0;
        while let Some(&name) = groups.get_index(visited) {
            hosts.extend(&self.groups[name].hosts);
            groups.extend(self.groups[name].children.iter().map(String::as_str));
            visited += 1;
        }
        hosts.into_iter().cloned().collect()
    }

    /// Every group but `all`: parents before children, then by `ansible_group_priority`, then by name.
    fn groups_by_precedence(&self) -> Result<Vec<&str>, String> {
        let mut graph = DiGraph::<&str, ()>::new();
        for name in self.groups.keys() {
            graph.add_node(name);
        }
        let node = |name: &str| NodeIndex::new(self.groups.get_index_of(name).unwrap_or_default());
        for (name, group) in &self.groups {
            graph.extend_with_edges(group.children.iter().map(|child| (node(name), node(child))));
            graph.extend_with_edges((name != ALL).then(|| (node(ALL), node(name))));
        }
        let mut order = petgraph::algo::toposort(&graph, None)
            .map_err(|cycle| format!("the group `{}` is among its own children", graph[cycle.node_id()]))?;
        let mut depths = vec![0; order.len()];
        for &parent in &order {
            for child in graph.neighbors(parent) {
                depths[child.index()] = depths[child.index()].max(depths[parent.index()] + 1);
            }
        }
        order.sort_by_key(|&group| {
            let priority = self.groups[group.index()].vars.get("ansible_group_priority");
            (
                depths[group.index()],
                priority.and_then(|value| value.to_string().parse().ok()).unwrap_or(1),
                graph[group],
            )
        });
        Ok(order.into_iter().map(|group| graph[group]).filter(|&name| name != ALL).collect())
    }
}
