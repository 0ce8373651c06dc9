//! What a dry run can and can't know. A host still shows its present state, so each answer is weighed against the
//! changes that would have come first.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use kflow_lang::{Plan, Probe};
use petgraph::Direction;
use petgraph::graph::NodeIndex;

use crate::failure::{Failure, FailureKind};
use crate::sync::locked;

#[derive(Default)]
pub(super) struct Forecast {
    after: Mutex<HashMap<String, Upstream>>,
    hosts: Mutex<HashMap<String, Pending>>,
}

/// For each kind of pending work before a node, one step that has it.
#[derive(Clone, Default)]
pub(super) struct Upstream {
    pub any_change: Option<Arc<str>>,
    /// A command, package or service, whose effects can reach any path and any host.
    opaque_change: Option<Arc<str>>,
    pub failure: Option<Arc<str>>,
}

#[derive(Default)]
struct Pending {
    /// Paths that would be written, each with its first step.
    paths: BTreeMap<PathBuf, Arc<str>>,
    first_writer: Option<Arc<str>>,
    /// The summaries of opaque changes, each with its step.
    opaque: Vec<(String, Arc<str>)>,
    first_command: Option<Arc<str>>,
}

/// One step's view in a dry run.
#[derive(Default)]
pub(super) struct Outlook {
    pub upstream: Upstream,
    /// A pending change could cure a failure of the current line.
    pub shaky: Option<Arc<str>>,
    /// The commands that were run as probes.
    pub probes: Vec<String>,
}

/// What a predicted change would touch.
pub(super) enum Footprint<'a> {
    Path(&'a str),
    Command(&'a str),
    /// A package, a service, or work that can't be predicted.
    Opaque,
}

impl Forecast {
    pub fn before(&self, plan: &Plan, node: NodeIndex) -> Upstream {
        let after = locked(&self.after);
        let inputs = plan.graph().neighbors_directed(node, Direction::Incoming);
        inputs.filter_map(|input| after.get(&plan.graph()[input].id)).fold(Upstream::default(), |all, one| Upstream {
            any_change: all.any_change.or_else(|| one.any_change.clone()),
            opaque_change: all.opaque_change.or_else(|| one.opaque_change.clone()),
            failure: all.failure.or_else(|| one.failure.clone()),
        })
    }

    pub fn set_after(&self, id: &str, upstream: Upstream) {
        locked(&self.after).insert(id.into(), upstream);
    }

    /// A step whose pending command could undo what an action finds right, or do what it finds wanting.
    pub fn doubt_action(&self, host: &str, lane: Option<&str>, would_change: bool) -> Option<Arc<str>> {
        let hosts = locked(&self.hosts);
        let pending = hosts.get(host)?;
        if !would_change {
            return pending.first_command.clone();
        }
        let lane = lane?;
        pending.opaque.iter().find(|(summary, _)| summary.contains(lane)).map(|(_, step)| step.clone())
    }

    /// A pending command on the host whose text holds this name.
    pub fn command_naming(&self, host: &str, name: &str) -> Option<String> {
        let is_part_of_name = |letter: char| letter.is_alphanumeric() || "._-".contains(letter);
        let names = |summary: &&String| {
            summary.match_indices(name).any(|(at, _)| {
                !summary[..at].ends_with(is_part_of_name) && !summary[at + name.len()..].starts_with(is_part_of_name)
            })
        };
        locked(&self.hosts).get(host)?.opaque.iter().map(|(summary, _)| summary).find(names).cloned()
    }

    pub fn opaque_on(&self, host: &str) -> Option<Arc<str>> {
        locked(&self.hosts).get(host)?.opaque.first().map(|(_, step)| step.clone())
    }

    fn written_on(&self, host: &str) -> Option<Arc<str>> {
        locked(&self.hosts).get(host)?.first_writer.clone()
    }

    /// A step that would write this path, a folder above it, or something in it.
    fn written_near(&self, host: &str, path: &Path) -> Option<Arc<str>> {
        let hosts = locked(&self.hosts);
        let paths = &hosts.get(host)?.paths;
        let inside = || paths.range(path.to_owned()..).next().filter(|(other, _)| other.starts_with(path));
        path.ancestors().find_map(|above| paths.get_key_value(above)).or_else(inside).map(|(_, step)| step.clone())
    }
}

impl Outlook {
    /// Refuses a probe whose answer would not be the real run's.
    pub fn admit(&mut self, forecast: &Forecast, host: &str, probe: &Probe) -> Result<(), Failure> {
        let pending = match probe {
            Probe::Facts => {
                self.shaky = self.shaky.take().or_else(|| forecast.opaque_on(host));
                None
            }
            Probe::Read(path) | Probe::Exists(path) | Probe::Sha256(path) => {
                forecast.opaque_on(host).or_else(|| forecast.written_near(host, Path::new(path)))
            }
            Probe::Sh { .. } => {
                self.shaky.clone_from(&self.upstream.any_change);
                let on_host = forecast.opaque_on(host).or_else(|| forecast.written_on(host));
                on_host.or_else(|| self.upstream.opaque_change.clone())
            }
        };
        if let (None, Probe::Sh { command, .. }) = (&pending, probe) {
            self.probes.push(command.display().into());
        }
        pending.map_or(Ok(()), |step| Err(depends_on(&step)))
    }

    /// A temporary change casts doubt only on failures, or no run with one could ever be seen to have converged.
    pub fn predict(&mut self, forecast: &Forecast, id: &str, host: &str, footprint: Footprint, temporary: bool) {
        let step = Arc::<str>::from(id);
        self.upstream.any_change.get_or_insert_with(|| step.clone());
        if temporary {
            return;
        }
        let mut hosts = locked(&forecast.hosts);
        let pending = hosts.entry(host.into()).or_default();
        let summary = match footprint {
            Footprint::Path(path) => {
                pending.first_writer.get_or_insert_with(|| step.clone());
                pending.paths.entry(path.into()).or_insert(step);
                return;
            }
            Footprint::Opaque => "",
            Footprint::Command(summary) => {
                pending.first_command.get_or_insert_with(|| step.clone());
                summary
            }
        };
        self.upstream.opaque_change.get_or_insert_with(|| step.clone());
        pending.opaque.push((summary.into(), step));
    }
}

pub(super) fn depends_on(step: &str) -> Failure {
    Failure::of(FailureKind::Unknown, format!("depends on what {step} would change"))
}
