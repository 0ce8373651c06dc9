//! Ansible's model of hosts, nested groups and variables, and how it flattens into an [`Inventory`].

use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use kflow_lang::{Inventory, Value};
use kflow_stdlib::formats::{self, Format};
use petgraph::graph::{DiGraph, NodeIndex};

use super::{InputError, Vars, connection, ini, into_vars, pattern, read_text, structured};

const ALL: &str = "all";
pub const UNGROUPED: &str = "ungrouped";

/// Reads an Ansible inventory: INI, YAML, the JSON of `ansible-inventory --list`, or a folder of such files. The
/// `group_vars` and `host_vars` folders beside it are read too.
pub fn read_inventory(path: &Path) -> Result<Inventory, InputError> {
    let mut draft = Draft::default();
    draft.group(ALL);
    let (folder, files) = match path.is_dir() {
        true => (path, data_files(path, &["", "ini", "yml", "yaml", "json"])?),
        false => (path.parent().unwrap_or(path), vec![path.to_owned()]),
    };
    for file in files {
        read_source(&mut draft, &file, &read_text(&file)?).map_err(|message| InputError::new(&file, message))?;
    }
    if draft.hosts.is_empty() {
        return Err(InputError::new(path, "this inventory has no hosts"));
    }
    draft.groups.entry(UNGROUPED.into()).or_default();
    for (name, group) in &mut draft.groups {
        group.vars_from_files = vars_from_files(&folder.join("group_vars"), name)?;
    }
    for (name, vars) in &mut draft.hosts {
        vars.extend(vars_from_files(&folder.join("host_vars"), name)?);
    }
    draft.flatten().map_err(|message| InputError::new(path, message))
}

fn read_source(draft: &mut Draft, path: &Path, text: &str) -> Result<(), String> {
    if text.starts_with("#!") {
        return Err(structured::DYNAMIC.into());
    }
    let data = match Format::of_path(path) {
        Some(Format::Toml) => return Err("an inventory is INI, YAML or JSON, not TOML".into()),
        Some(Format::Json) => formats::parse(Format::Json, text)?,
        None if text.trim_start().starts_with('{') => formats::parse(Format::Json, text)?,
        None if !looks_like_yaml(text) => return ini::read(draft, text),
        Some(Format::Yaml) | None => formats::parse_yaml_1_1(text)?,
    };
    structured::read(draft, into_vars(data)?)
}

/// Inventories are often named just `hosts`. No INI file can begin with `---` or with a word and a colon.
fn looks_like_yaml(text: &str) -> bool {
    let first_word =
        text.lines().filter_map(|line| line.split_whitespace().next()).find(|word| !word.starts_with(['#', ';']));
    first_word.is_some_and(|word| word == "---" || (word.ends_with(':') && !word.ends_with("::")))
}

/// The files in `folder` with one of these extensions, by name, without hidden ones and editors' backups.
fn data_files(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>, InputError> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| InputError::new(folder, error))?;
    paths.sort();
    let mut files = Vec::new();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with('.') || name.ends_with('~') || name == "group_vars" || name == "host_vars" {
            continue;
        } else if path.is_dir() {
            files.extend(data_files(&path, extensions)?);
        } else if extensions.iter().any(|known| path.extension().unwrap_or_default().eq_ignore_ascii_case(known)) {
            files.push(path);
        }
    }
    Ok(files)
}

fn vars_from_files(folder: &Path, name: &str) -> Result<Vars, InputError> {
    let mut candidates =
        ["", ".yml", ".yaml", ".json"].into_iter().map(|ending| folder.join(format!("{name}{ending}")));
    let files = match candidates.find(|path| !name.contains('/') && path.exists()) {
        Some(path) if path.is_dir() => data_files(&path, &["", "yml", "yaml", "json"])?,
        found => Vec::from_iter(found),
    };
    let mut vars = Vars::new();
    for file in files {
        let found = formats::parse_yaml_1_1(&read_text(&file)?).and_then(into_vars);
        vars.extend(found.map_err(|message| InputError::new(&file, message))?);
    }
    Ok(vars)
}

/// An inventory as it is written.
#[derive(Default)]
pub struct Draft {
    hosts: IndexMap<String, Vars>,
    groups: IndexMap<String, Group>,
}

#[derive(Default)]
pub struct Group {
    hosts: IndexSet<String>,
    children: IndexSet<String>,
    pub vars: Vars,
    vars_from_files: Vars,
}

impl Draft {
    /// The group of this name, made if it is new.
    pub fn group(&mut self, name: &str) -> &mut Group {
        self.groups.entry(name.into()).or_default()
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
        self.hosts.entry(name.into()).or_default().extend(vars);
        if self.hosts.len() > pattern::MAX_HOSTS { Err(pattern::too_many()) } else { Ok(()) }
    }

    fn flatten(mut self) -> Result<Inventory, String> {
        let named = self.groups.iter().filter(|(name, _)| *name != ALL && *name != UNGROUPED);
        let grouped: IndexSet<_> = named.flat_map(|(_, group)| &group.hosts).collect();
        let ungrouped = self.hosts.keys().filter(|host| !grouped.contains(host)).cloned().collect();
        self.group(UNGROUPED).hosts = ungrouped;

        let mut inventory = Inventory::default();
        // For each host, its groups from the weakest to the strongest.
        let mut memberships = vec![vec![&self.groups[ALL]]; self.hosts.len()];
        let mut members: IndexMap<&str, _> = IndexMap::new();
        for name in self.groups_by_precedence()? {
            let hosts = self.members(name);
            for index in hosts.iter().filter_map(|host| self.hosts.get_index_of(host)) {
                memberships[index].push(&self.groups[name]);
            }
            members.insert(name, hosts);
        }
        for name in self.groups.keys() {
            let hosts = members.swap_remove(name.as_str()).filter(|hosts| name != UNGROUPED || !hosts.is_empty());
            inventory.groups.extend(hosts.map(|hosts| (name.clone(), hosts)));
        }
        for ((name, own), groups) in self.hosts.iter().zip(memberships) {
            let layers =
                groups.iter().map(|group| &group.vars).chain(groups.iter().map(|group| &group.vars_from_files));
            let mut vars: Vars =
                layers.chain([own]).flatten().map(|(key, value)| (key.clone(), value.clone())).collect();
            vars.shift_remove("ansible_group_priority");
            let host = connection::host(name, vars).map_err(|message| format!("host {name}: {message}"))?;
            inventory.hosts.insert(name.clone(), host);
        }
        Ok(inventory)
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
