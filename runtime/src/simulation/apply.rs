//! Carries out operations on a simulated host. What a built-in action would run is put to the answers too, so that a
//! test can make it fail or give it an effect.

use std::time::Duration;

use kflow_lang::{CommandResult, Value};

use super::machine::{Package, short_name};
use super::{Reply, Simulation};
use crate::failure::{Failure, FailureKind};
use crate::op::package::{PackageOp, Task};
use crate::op::service::{Phase, ServiceOp};
use crate::op::{Content, Edit, Op, PathOp, Script, Work};

/// A change that a run has made going forward.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub step: String,
    pub summary: String,
    /// How many changes of the step came before it.
    pub number: usize,
    /// It is a command whose answer changes a host.
    pub has_effect: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timing {
    BeforeItsEffect,
    AfterItsEffect,
}

/// A change that is to fail, however often its step retries it.
#[derive(Clone)]
pub(crate) struct Sabotage {
    pub change: Change,
    pub timing: Timing,
    pub has_struck: bool,
}

/// One operation at work.
pub(super) struct Applier<'a> {
    pub simulation: &'a Simulation,
    pub host: &'a str,
    /// What its commands have added up to.
    pub takes: Duration,
    pub crash: bool,
    pub has_effect: bool,
}

fn failed(message: String, result: &CommandResult) -> Failure {
    Failure::of(FailureKind::Exit, message)
        .with_output(Some(result.code), format!("{}{}", result.stdout, result.stderr))
}

impl<'a> Applier<'a> {
    pub fn new(simulation: &'a Simulation, host: &'a str) -> Applier<'a> {
        Applier { simulation, host, takes: Duration::ZERO, crash: false, has_effect: false }
    }

    /// Notes a change going forward, and fails it if it is the one to fail.
    pub fn attempt(&mut self, op: &Op) -> Result<CommandResult, Failure> {
        let (noted, timing) = self.simulation.with(|inner| {
            let Some((step, summary)) = inner.announced.clone() else { return (None, None) };
            let number = inner.changes.iter().filter(|change| change.step == step).count();
            let due = inner
                .sabotage
                .as_mut()
                .filter(|sabotage| sabotage.change.step == step && sabotage.change.number <= number);
            let timing = due.map(|sabotage| match std::mem::replace(&mut sabotage.has_struck, true) {
                true => Timing::BeforeItsEffect,
                false => sabotage.timing,
            });
            inner.changes.push(Change { step, summary, number, has_effect: false });
            (Some(inner.changes.len() - 1), timing)
        });
        let result =
            if timing == Some(Timing::BeforeItsEffect) { Ok(CommandResult::default()) } else { self.apply(op) };
        self.simulation
            .with(|inner| noted.map(|index| inner.changes[index].has_effect = self.has_effect && op.is_command()));
        if timing.is_none() {
            return result;
        }
        let code = (1..).find(|code| !op.ok_codes().contains(code)).unwrap_or(1);
        let message = if op.is_command() { "the command failed".into() } else { format!("can't {}", op.describe()) };
        Err(failed(
            message,
            &CommandResult { code, stderr: "the test has made this fail".into(), ..CommandResult::default() },
        ))
    }

    pub fn apply(&mut self, op: &Op) -> Result<CommandResult, Failure> {
        let described = |failure: Failure| match failure.kind {
            FailureKind::Exit => Failure { message: format!("can't {}", op.describe()), ..failure },
            _ => failure,
        };
        match &op.0 {
            Work::Script(script) => return self.command(script, op.ok_codes()),
            Work::Here(op) => return Applier::new(self.simulation, "local").apply(op),
            Work::Path(change) => self.path(self.host, change, None),
            Work::Fetch { from, write } => {
                let content = self.simulation.on(self.host, |machine| machine.disk.read(from))?;
                self.path("local", write, Some(content))
            }
            Work::Restore { path, change, .. } => {
                self.simulation.on(self.host, |machine| machine.disk.restore(path, change))
            }
            Work::Tree(tree) => tree.paths.iter().try_for_each(|change| self.path(self.host, change, None)),
            Work::Uproot(tree) => self.simulation.on(self.host, |machine| {
                tree.changes().try_for_each(|(path, change)| machine.disk.restore(path, &change))
            }),
            Work::Packages(packages) => self.packages(packages),
            Work::Service(service) => self.service(service),
            Work::Reboot => self.reboot(),
        }
        .map_err(described)?;
        Ok(CommandResult::default())
    }

    fn command(&mut self, script: &Script, ok_codes: &[i32]) -> Result<CommandResult, Failure> {
        let Reply { result, takes, crash, has_effect } = self.simulation.respond(self.host, script, false)?;
        (self.takes, self.crash, self.has_effect) =
            (self.takes + takes, self.crash | crash, self.has_effect | has_effect);
        if ok_codes.contains(&result.code) { Ok(result) } else { Err(failed("the command failed".into(), &result)) }
    }

    fn says(&mut self, text: String) -> Result<CommandResult, Failure> {
        self.command(&Script::new(text), &[0])
    }

    fn path(&mut self, host: &str, change: &PathOp, fetched: Option<Vec<u8>>) -> Result<(), Failure> {
        let mut after = change.after.clone();
        if let (Edit::Write { content, validator }, Some(status)) = (&change.edit, &mut after) {
            let bytes = match (content, fetched) {
                (_, Some(fetched)) => fetched.into(),
                (Content::Bytes { bytes, .. }, _) => bytes.clone(),
                (Content::Local { path, .. }, _) => {
                    std::fs::read(path).map_err(|error| Failure::new(format!("can't read {path}: {error}")))?.into()
                }
                (Content::Download { script, .. }, _) => {
                    let url = script.split_whitespace().next().unwrap_or_default().trim_start_matches("url=");
                    self.says(format!("download {url}"))?.stdout.into_bytes().into()
                }
            };
            status.set_content(bytes);
            (status.sha256, status.is_awaited) = (content.sha256().map(String::from).or(status.sha256.take()), false);
            if let Some(validator) = validator {
                let stdin = status.content.as_deref().map(|content| String::from_utf8_lossy(content).into_owned());
                self.command(&Script { stdin, ..Script::new(validator) }, &[0])?;
            }
        }
        self.simulation.on(host, |machine| machine.disk.change(change, after))
    }

    fn set_package(&mut self, name: &str, wanted: Option<Package>) -> Result<(), Failure> {
        let now = self.simulation.on(self.host, |machine| machine.packages.get(name).cloned());
        if now.map(|package| package.version) != wanted.as_ref().map(|package| package.version.clone()) {
            self.says(format!("apt-get {} {name}", if wanted.is_some() { "install" } else { "remove" }))?;
        }
        self.simulation.on(self.host, |machine| match wanted {
            Some(package) => drop(machine.packages.insert(name.into(), package)),
            None if machine.packages.remove(name).is_some() && !machine.has_unit(name) => {
                machine.units.remove(name);
            }
            None => {}
        });
        Ok(())
    }

    fn packages(&mut self, PackageOp { change, task, .. }: &PackageOp) -> Result<(), Failure> {
        let wanted = self.simulation.on(self.host, |machine| {
            let Task::Change(steps) = task else {
                return machine.package_notes.get(change).cloned().unwrap_or_default();
            };
            let names: indexmap::IndexSet<_> =
                [&steps.release, &steps.remove, &steps.install, &steps.hold].into_iter().flatten().collect();
            let before: Vec<_> =
                names.into_iter().map(|name| (name.clone(), machine.packages.get(name).cloned())).collect();
            let version = steps.version.as_deref().unwrap_or("*").replace(['*', '?'], "1");
            let after = |(name, old): &(String, Option<Package>)| {
                let version = if steps.install.contains(name) {
                    Some(version.clone())
                } else {
                    old.clone().map(|old| old.version)
                };
                let version = version.filter(|_| !steps.remove.contains(name));
                (name.clone(), version.map(|version| Package { version, held: steps.hold.contains(name) }))
            };
            let wanted = before.iter().map(after).collect();
            machine.package_notes.insert(change.clone(), before);
            wanted
        });
        wanted.into_iter().try_for_each(|(name, package)| self.set_package(&name, package))
    }

    /// Follows `op/sh/service.sh`.
    fn service(&mut self, ServiceOp { unit: name, phase, verbs }: &ServiceOp) -> Result<(), Failure> {
        for verb in verbs.iter().map(String::as_str).filter(|&verb| verb != "daemon-reload") {
            let (exists, unit) = self.simulation.on(self.host, |machine| (machine.has_unit(name), *machine.unit(name)));
            let verb = match phase {
                Phase::Repeat if unit.stopped_by_undo || unit.masked || !exists => continue,
                Phase::Repeat if !unit.running => "restart",
                _ => verb,
            };
            let mut next = unit;
            match verb {
                "start" | "restart" | "enable" if !exists || unit.masked => {
                    let stderr = format!("Unit {name} {}.", if unit.masked { "is masked" } else { "not found" });
                    return Err(failed(String::new(), &CommandResult { code: 5, stderr, ..CommandResult::default() }));
                }
                "start" | "restart" | "stop" => next.running = verb != "stop",
                "enable" | "disable" => next.enabled = verb == "enable",
                "mask" | "unmask" => next.masked = verb == "mask",
                _ => {}
            }
            next.stopped_by_undo = *phase == Phase::Undo && (verb == "stop" || unit.stopped_by_undo && !next.running);
            // The answer comes second, so that its block can have the unit end at once.
            self.simulation.on(self.host, |machine| *machine.unit(name) = next);
            if let Err(failure) = self.says(format!("systemctl {verb} {}", short_name(name))) {
                let running = unit.running && verb != "restart";
                self.simulation.on(self.host, |machine| *machine.unit(name) = super::machine::Unit { running, ..unit });
                return Err(failure);
            }
        }
        Ok(())
    }

    fn reboot(&mut self) -> Result<(), Failure> {
        self.simulation.on(self.host, |machine| {
            machine.units.values_mut().for_each(|unit| unit.running = unit.enabled && !unit.masked);
            if let Value::Map(facts) = &mut machine.facts {
                facts.entry("boot_id".into()).and_modify(|id| *id = format!("{id}+").into());
            }
        });
        self.says("reboot".into()).map(drop)
    }
}
