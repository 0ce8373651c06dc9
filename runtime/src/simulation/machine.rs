//! One simulated host: its files, packages, units and facts, and what a test keeps about it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use kflow_lang::{CommandResult, Value};
use serde_json::json;
use tokio::time::Instant;

use super::answer::Answer;
use super::disk::{self, Disk, root_account};
use crate::host::{Deadman, Login};
use crate::op::Op;

const UNIT_FOLDERS: [&str; 4] =
    ["/etc/systemd/system", "/run/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"];

#[derive(Clone)]
pub(crate) struct Machine {
    pub login: Arc<Login>,
    pub disk: Disk,
    pub packages: BTreeMap<String, Package>,
    /// By their names without `.service`.
    pub units: BTreeMap<String, Unit>,
    pub facts: Value,
    /// The test's own map, in which answers keep what commands have done.
    pub state: Arc<Value>,
    pub answers: Vec<Answer>,
    pub unreachable: bool,
    /// What each change of packages found, by its name.
    pub package_notes: HashMap<String, Vec<(String, Option<Package>)>>,
    /// How each attempt ended, by its id.
    pub attempts: HashMap<String, CommandResult>,
    pub restarts_due: BTreeSet<String>,
    pub switches: HashMap<String, Switch>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Package {
    pub version: String,
    pub held: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Unit {
    pub running: bool,
    pub enabled: bool,
    pub masked: bool,
    /// It exists without a file or a package.
    pub given: bool,
    pub stopped_by_undo: bool,
}

/// A dead-man switch.
#[derive(Clone)]
pub(crate) enum Switch {
    Armed { until: Instant, undo: Vec<Op> },
    Ended(Deadman),
}

pub(crate) fn short_name(unit: &str) -> &str {
    unit.strip_suffix(".service").unwrap_or(unit)
}

/// Each value inside maps by its dotted name. `()` and an empty map or list count as absent.
pub(super) fn flatten(name: &str, value: &Value, found: &mut Vec<(String, String)>) {
    match value {
        Value::Map(entries) => entries.iter().for_each(|(key, value)| flatten(&format!("{name}.{key}"), value, found)),
        Value::List(items) if items.is_empty() => {}
        Value::Unit => {}
        value => found.push((name.into(), value.quoted())),
    }
}

impl Machine {
    pub fn new(name: &str) -> Machine {
        // A recipe works out this machine's paths from the real folders, so its double has them too.
        let real = |folder: Option<std::path::PathBuf>| {
            Some(folder.filter(|_| name == "local")?.to_string_lossy().into_owned())
        };
        let [home, working_folder] =
            [std::env::home_dir(), std::env::current_dir().ok()].map(|folder| real(folder).unwrap_or("/root".into()));
        let facts = json!({
            "os": { "id": "debian", "family": "debian", "version": "12", "codename": "bookworm" },
            "arch": "amd64", "kernel": "6.1.0", "hostname": name, "machine_id": format!("machine-{name}"), "boot_id": "boot",
            "user": "root", "home": home, "cpus": 4, "memory_mb": 8192, "addresses": [], "init": "systemd",
        });
        Machine {
            disk: Disk::new(&[&home, &working_folder]),
            login: Arc::new(Login {
                machine: name.into(),
                state_folder: "/var/lib/kflow".into(),
                home,
                working_folder,
                user: root_account(),
                group: root_account(),
            }),
            packages: BTreeMap::new(),
            units: BTreeMap::new(),
            facts: Value::from_json(facts),
            state: Arc::new(Value::Map(Default::default())),
            answers: Vec::new(),
            unreachable: false,
            package_notes: HashMap::new(),
            attempts: HashMap::new(),
            restarts_due: BTreeSet::new(),
            switches: HashMap::new(),
        }
    }

    pub fn unit(&mut self, name: &str) -> &mut Unit {
        self.units.entry(short_name(name).into()).or_default()
    }

    pub fn has_fired(&self, switch: &str) -> bool {
        matches!(self.switches.get(switch), Some(Switch::Ended(end)) if *end != Deadman::Disarmed)
    }

    pub fn has_unit(&self, name: &str) -> bool {
        let name = short_name(name);
        let template = name.split_once('@').map(|(stem, _)| format!("{stem}@.service"));
        let files = [Some(name.to_owned()), Some(format!("{name}.service")), template];
        let has_file =
            |file: &String| UNIT_FOLDERS.iter().any(|folder| self.disk.file(&format!("{folder}/{file}")).is_ok());
        self.units.get(name).is_some_and(|unit| unit.given)
            || self.packages.contains_key(name)
            || files.iter().flatten().any(has_file)
    }

    /// What `systemctl show` says.
    pub fn show_unit(&mut self, name: &str) -> String {
        let (exists, unit) = (self.has_unit(name), *self.unit(name));
        let (load, file) = match (unit.masked, exists, unit.enabled) {
            (true, ..) => ("masked", "masked"),
            (_, false, _) => ("not-found", ""),
            (_, _, enabled) => ("loaded", if enabled { "enabled" } else { "disabled" }),
        };
        let active = if unit.running { "active" } else { "inactive" };
        format!("LoadState={load}\nActiveState={active}\nUnitFileState={file}\nNeedDaemonReload=no\n")
    }

    /// What the `package` action's survey says.
    pub fn list_packages(&self) -> String {
        let row = |(name, package): (&String, &Package)| {
            format!("{}|installed|{name}|amd64|{}|\n", if package.held { "hold" } else { "install" }, package.version)
        };
        self.packages.iter().map(row).fold("apt\n".to_owned(), |list, row| list + row.as_str())
    }

    pub fn services_value(&self) -> Value {
        let unit = |(name, unit): (&String, &Unit)| {
            (
                name.clone(),
                Value::from_json(json!({ "running": unit.running, "enabled": unit.enabled, "masked": unit.masked })),
            )
        };
        Value::Map(self.units.iter().map(unit).collect())
    }

    pub fn packages_value(&self) -> Value {
        let package = |(name, package): (&String, &Package)| {
            (name.clone(), Value::from_json(json!({ "version": package.version, "held": package.held })))
        };
        Value::Map(self.packages.iter().map(package).collect())
    }

    pub(super) fn things(&self) -> Vec<(String, String)> {
        let mut things: Vec<_> =
            self.disk.paths().iter().map(|(path, status)| (path.clone(), disk::describe(status))).collect();
        for (name, package) in &self.packages {
            things.push((
                format!("package {name}"),
                format!("{}{}", package.version, if package.held { ", held" } else { "" }),
            ));
        }
        for (name, unit) in self.units.iter().filter(|(_, unit)| unit.running || unit.enabled || unit.masked) {
            let words = [
                (unit.running, "running"),
                (!unit.running, "stopped"),
                (unit.enabled, "enabled"),
                (unit.masked, "masked"),
            ];
            let words: Vec<_> = words.into_iter().filter(|(is, _)| *is).map(|(_, word)| word).collect();
            things.push((format!("service {name}"), words.join(", ")));
        }
        flatten("state", &self.state, &mut things);
        things
    }
}
