//! A simulated host, as the interpreter sees it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use kflow_lang::{CommandResult, Value};
use tokio::time::Instant;

use super::Simulation;
use super::apply::Applier;
use super::machine::{Machine, Switch};
use crate::failure::{Failure, FailureKind};
use crate::host::Route;
use crate::host::{Armed, Attempt, Deadman, Host, Hosts, Login, ProbeOptions, Question, Release, Search, Settled};
use crate::op::entry::{Entry, Status};
use crate::op::{Op, Script};
use crate::transport::Identity;

pub(super) struct SimulatedHosts {
    pub simulation: Simulation,
    pub epoch: u64,
}

impl Hosts for SimulatedHosts {
    fn host(&self, target: &Route) -> Arc<dyn Host> {
        let (simulation, name) = (self.simulation.clone(), target.name.clone());
        Arc::new(Simulated { simulation, name, local: target.local, epoch: self.epoch })
    }

    fn is_simulated(&self) -> bool {
        true
    }
}

#[derive(Clone)]
struct Simulated {
    simulation: Simulation,
    name: String,
    local: bool,
    epoch: u64,
}

fn timed_out(message: &str, limit: Duration) -> Failure {
    Failure::of(FailureKind::Timeout, format!("{message} after {}", humantime::format_duration(limit)))
}

impl Simulated {
    /// Looks at the machine, once the switches whose time has come have fired.
    fn reach<T>(&self, look: impl FnOnce(&mut Machine) -> Result<T, Failure>) -> Result<T, Failure> {
        let due: Vec<_> = self.simulation.on(&self.name, |machine| {
            let is_due = |_: &String, switch: &mut Switch| matches!(switch, Switch::Armed { until, .. } if *until <= Instant::now());
            machine.switches.extract_if(is_due).collect()
        });
        for (id, switch) in due {
            let Switch::Armed { undo, .. } = switch else { continue };
            let undone = undo.iter().try_for_each(|op| Applier::new(&self.simulation, &self.name).apply(op).map(drop));
            let end = undone.map_or_else(|failure| Deadman::RevertFailed(failure.message), |()| Deadman::Reverted);
            self.simulation.on(&self.name, |machine| machine.switches.insert(id, Switch::Ended(end)));
        }
        self.simulation.on(&self.name, |machine| match machine.unreachable {
            true => {
                Err(Failure::of(FailureKind::NotStarted, format!("can't connect to {}: Connection refused", self.name)))
            }
            false => look(machine),
        })
    }

    /// The same, waiting for a host that is away.
    async fn reach_within<T>(&self, patience: Duration, look: impl Fn(&mut Machine) -> T) -> Result<T, Failure> {
        let began = Instant::now();
        loop {
            match self.reach(|machine| Ok(look(machine))) {
                Err(_) if began.elapsed() < patience => tokio::time::sleep(Duration::from_secs(1)).await,
                reached => return reached,
            }
        }
    }
}

#[async_trait]
impl Host for Simulated {
    async fn identity(&self) -> Result<Identity, Failure> {
        self.reach(|_| {
            Ok(Identity { address: self.name.clone(), port: 22, user: "root".into(), host_key: String::new() })
        })
    }

    async fn login(&self) -> Result<Arc<Login>, Failure> {
        self.reach(|machine| Ok(machine.login.clone()))
    }

    async fn sight(&self, path: &str, _search: Search) -> Result<Entry, Failure> {
        self.reach(|machine| machine.disk.sight(path))
    }

    async fn survey(&self, folder: &str, names: &[&str]) -> Result<HashMap<String, Status>, Failure> {
        self.reach(|machine| {
            let status = |name: &str| machine.disk.sight(&format!("{folder}/{name}")).ok()?.status;
            Ok(names.iter().filter_map(|&name| Some((name.to_owned(), status(name)?))).collect())
        })
    }

    async fn read(&self, path: &str, _urgent: bool) -> Result<Vec<u8>, Failure> {
        self.reach(|machine| machine.disk.read(path))
    }

    async fn hash(&self, path: &str, _urgent: bool) -> Result<String, Failure> {
        self.reach(|machine| Ok(machine.disk.file(path)?.sha256.unwrap_or_default()))
    }

    async fn sh(&self, script: &Script, options: ProbeOptions) -> Result<CommandResult, Failure> {
        self.reach(|_| Ok(()))?;
        let reply = self.simulation.respond(&self.name, script, true)?;
        if !reply.takes.is_zero() {
            tokio::time::sleep(reply.takes.min(options.timeout)).await;
        }
        if reply.takes > options.timeout {
            Err(timed_out("the probe timed out", options.timeout))
        } else {
            Ok(reply.result)
        }
    }

    async fn ask(&self, question: Question<'_>, _script: &Script) -> Result<CommandResult, Failure> {
        let stdout = self.reach(|machine| {
            Ok(match question {
                Question::Unit(name) => machine.show_unit(name),
                Question::Packages => machine.list_packages(),
                Question::Offers { names, version } => names.iter().map(|name| format!("{name} {version}\n")).collect(),
                Question::Obstacle => String::new(),
            })
        })?;
        Ok(CommandResult { stdout, ..CommandResult::default() })
    }

    async fn facts(&self, _options: ProbeOptions) -> Result<Value, Failure> {
        self.reach(|machine| Ok(machine.facts.clone()))
    }

    fn here(&self) -> Arc<dyn Host> {
        Arc::new(Simulated { name: "local".into(), local: true, ..self.clone() })
    }

    fn is_local(&self) -> bool {
        self.local
    }

    fn epoch(&self) -> u64 {
        self.epoch
    }

    async fn apply(&self, attempt: &Attempt<'_>, op: &Op) -> Result<CommandResult, Failure> {
        self.reach(|machine| {
            if attempt.deadman.is_some_and(|id| machine.has_fired(id)) {
                return Err(Failure::of(FailureKind::Reverted, "the host's dead-man switch has undone the step"));
            }
            machine.restarts_due.extend(attempt.owes.map(String::from));
            Ok(())
        })?;
        let mut applier = Applier::new(&self.simulation, &self.name);
        let mut result = applier.attempt(op);
        let limit = attempt.timeout.filter(|&limit| limit < applier.takes);
        result = limit.map_or(result, |limit| Err(timed_out("timed out", limit)));
        let ended = result.clone().unwrap_or_else(|failure| CommandResult {
            code: failure.code.unwrap_or(1),
            stderr: failure.output,
            ..CommandResult::default()
        });
        self.simulation.on(&self.name, |machine| machine.attempts.insert(attempt.id.into(), ended));
        if let Some(control) = self.simulation.with(|inner| inner.control.clone()).filter(|_| applier.crash) {
            control.stop_now();
            std::future::pending::<()>().await;
        }
        if !applier.takes.is_zero() {
            tokio::time::sleep(limit.unwrap_or(applier.takes)).await;
        }
        result
    }

    async fn settle(&self, attempt: &str, _undo: Option<&Op>, patience: Duration) -> Result<Settled, Failure> {
        self.reach_within(patience, |machine| {
            machine.attempts.get(attempt).cloned().map_or(Settled::NeverRan, Settled::Exited)
        })
        .await
    }

    async fn arm(&self, id: &str, after: Duration, undo: &[Op]) -> Result<Armed, Failure> {
        self.reach(|machine| {
            if !machine.has_fired(id) {
                machine.switches.insert(id.into(), Switch::Armed { until: Instant::now() + after, undo: undo.into() });
            }
            Ok(Armed { survives_reboot: true })
        })
    }

    async fn has_fired(&self, id: &str) -> Result<bool, Failure> {
        self.reach(|machine| Ok(machine.has_fired(id)))
    }

    async fn disarm(&self, id: &str, patience: Duration) -> Result<Deadman, Failure> {
        let disarm = |machine: &mut Machine| {
            let end =
                if let Some(Switch::Ended(end)) = machine.switches.get(id) { end.clone() } else { Deadman::Disarmed };
            machine.switches.insert(id.into(), Switch::Ended(end.clone()));
            end
        };
        self.reach_within(patience, disarm).await
    }

    async fn claim(&self) -> Result<(), Failure> {
        self.reach(|_| Ok(()))
    }

    async fn release(&self, _how: Release) -> Result<(), Failure> {
        // Ids are unique only within a run.
        self.reach(|machine| {
            machine.attempts.clear();
            machine.switches.retain(|_, switch| matches!(switch, Switch::Armed { .. }));
            Ok(())
        })
    }

    async fn newer_run(&self) -> Result<Option<String>, Failure> {
        self.reach(|_| Ok(None))
    }

    async fn restart_is_due(&self, key: &str) -> Result<bool, Failure> {
        self.reach(|machine| Ok(machine.restarts_due.contains(key)))
    }

    async fn clear_restart(&self, key: &str) -> Result<(), Failure> {
        self.reach(|machine| Ok(_ = machine.restarts_due.remove(key)))
    }
}
