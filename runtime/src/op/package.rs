//! A change of packages, and its undo.

use kflow_lang::shell::quote;
use serde::{Deserialize, Serialize};

use super::script::{Script, without_comments};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Manager {
    Apt,
    Dnf,
}

impl Manager {
    pub fn functions(self) -> String {
        let own = match self {
            Manager::Apt => include_str!("sh/apt.sh"),
            Manager::Dnf => include_str!("sh/dnf.sh"),
        };
        without_comments(&[include_str!("sh/packages.sh"), own])
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PackageOp {
    pub manager: Manager,
    /// Names the host's lists of what was installed before and after.
    pub change: String,
    pub task: Task,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Task {
    Change(Steps),
    Undo { names: Vec<String> },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Steps {
    pub release: Vec<String>,
    pub remove: Vec<String>,
    pub install: Vec<String>,
    pub version: Option<String>,
    pub hold: Vec<String>,
}

impl PackageOp {
    pub fn script(&self, state_folder: &str, run_folder: &str) -> Script {
        let words = |names: &[String]| quote(&names.join(" "));
        let call = match &self.task {
            Task::Undo { names } => format!("names={}\nundo $names", words(names)),
            Task::Change(steps) => {
                let [release, remove, install, hold] =
                    [&steps.release, &steps.remove, &steps.install, &steps.hold].map(|names| words(names));
                let version = quote(steps.version.as_deref().unwrap_or_default());
                format!("release={release} remove={remove} install={install} version={version} hold={hold}\nchange")
            }
        };
        let notes = quote(&format!("{run_folder}/packages-{}", self.change));
        let stamp = quote(&format!("{state_folder}/package-sources"));
        Script::new(format!("notes={notes} stamp={stamp}\n{}{call}", self.manager.functions()))
    }

    pub fn describe(&self) -> String {
        let steps = match &self.task {
            Task::Undo { names } => return format!("restore the packages {}", names.join(", ")),
            Task::Change(steps) => steps,
        };
        let released: Vec<_> = steps.release.iter().filter(|name| !steps.hold.contains(name)).cloned().collect();
        let version = steps.version.as_ref().map(|version| format!(" at {version}")).unwrap_or_default();
        let parts = [
            ("unhold", &released, ""),
            ("remove", &steps.remove, ""),
            ("install", &steps.install, &version),
            ("hold", &steps.hold, ""),
        ];
        let parts = parts.iter().filter(|(_, names, _)| !names.is_empty());
        parts.map(|(verb, names, suffix)| format!("{verb} {}{suffix}", names.join(", "))).collect::<Vec<_>>().join("; ")
    }
}
