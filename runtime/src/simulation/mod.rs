//! Hosts that exist only in memory, for testing recipes with the real interpreter: without root, SSH or waiting.
//!
//! Files, packages, services and facts are simulated. A command gets the answer that it has been given.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use kflow::lang::CommandResult;
//! use kflow::simulation::Simulation;
//! use kflow::{Inputs, Kflow, Verdict};
//!
//! let hosts = Simulation::default();
//! hosts.write("web1", "/etc/app.conf", "old")?;
//! hosts.answer("web1", "curl *", |_| CommandResult { code: 7, ..CommandResult::default() });
//!
//! let kflow = Kflow::default().simulated(&hosts);
//! let text = "host web1\nstep s on web1 { file \"/etc/app.conf\", content: \"new\"; check `curl -f localhost`, within: 1h }";
//! let outcome = kflow.run(kflow.load_text("deploy.kf", text)?.plan(Inputs::new())?).await?;
//! assert_eq!(outcome.verdict, Verdict::Failed);
//! assert_eq!(hosts.read("web1", "/etc/app.conf").as_deref(), Some("old"));
//! # Ok(())
//! # }
//! ```
//!
//! With tokio's clock paused, as above, an hour's wait takes no time.

mod answer;
mod apply;
pub(crate) mod disk;
mod host;
pub(crate) mod machine;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use kflow_lang::testing::Pattern;
use kflow_lang::{CommandResult, Value};

use crate::builder::Kflow;
use crate::control::Control;
use crate::failure::Failure;
use crate::sync::locked;
pub(crate) use answer::{Answer, Reply};
pub use answer::{Asked, Heard};
pub(crate) use apply::{Change, Sabotage, Timing};
use machine::Machine;

/// Some simulated hosts. A host comes to be when it is first named. Clones share them.
#[derive(Clone, Default)]
pub struct Simulation(Arc<Mutex<Inner>>);

#[derive(Default)]
pub(crate) struct Inner {
    pub fleet: Fleet,
    pub heard: Vec<Heard>,
    /// Mistakes of the test itself, such as an answer that can't be evaluated.
    pub mistakes: Vec<Failure>,
    /// The run at work, which a crash or a probe without an answer stops.
    pub control: Option<Control>,
    /// The change that the interpreter is about to make. It is `None` during an undo.
    pub announced: Option<(String, String)>,
    pub changes: Vec<Change>,
    pub sabotage: Option<Sabotage>,
}

/// All that the hosts are at one moment.
#[derive(Clone)]
pub(crate) struct Fleet {
    pub machines: BTreeMap<String, Machine>,
    pub shared: Arc<Value>,
}

impl Default for Fleet {
    fn default() -> Self {
        Fleet { machines: BTreeMap::new(), shared: Arc::new(Value::Map(Default::default())) }
    }
}

impl Fleet {
    pub fn machine(&mut self, name: &str) -> &mut Machine {
        self.machines.entry(name.into()).or_insert_with(|| Machine::new(name))
    }

    /// Each thing on each host, by the host and the thing's name, as text that is the same when the thing is.
    fn things(&self, hosts: &[&String]) -> BTreeMap<(String, String), String> {
        let mut things = BTreeMap::new();
        for &host in hosts {
            let of_host = self.machines.get(host).map_or_else(|| Machine::new(host).things(), Machine::things);
            things.extend(of_host.into_iter().map(|(name, what)| ((host.clone(), name), what)));
        }
        let mut shared = Vec::new();
        machine::flatten("shared", &self.shared, &mut shared);
        things.extend(shared.into_iter().map(|(name, what)| ((String::new(), name), what)));
        things
    }

    pub fn differences_from(&self, earlier: &Fleet) -> Vec<Difference> {
        let hosts: Vec<_> = self.machines.keys().collect();
        let (mut before, now) = (earlier.things(&hosts), self.things(&hosts));
        let mut pairs: BTreeMap<_, _> =
            now.into_iter().map(|(key, now)| (key.clone(), (before.remove(&key), Some(now)))).collect();
        pairs.extend(before.into_iter().map(|(key, before)| (key, (Some(before), None))));
        let differing = pairs.into_iter().filter(|(_, (before, now))| before != now);
        differing.map(|((host, name), (before, now))| Difference { host, name, before, now }).collect()
    }
}

/// One thing that is not as it was.
pub(crate) struct Difference {
    /// Empty for what all hosts share.
    pub host: String,
    /// A path, `service NAME`, `package NAME`, or `state.KEY`.
    pub name: String,
    before: Option<String>,
    now: Option<String>,
}

impl std::fmt::Display for Difference {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [before, now] = [&self.before, &self.now].map(|what| what.as_deref().unwrap_or("absent"));
        let place = if self.host.is_empty() { String::new() } else { format!("{}: ", self.host) };
        write!(out, "{place}{} was {before}, and is {now}", self.name)
    }
}

impl Simulation {
    pub(crate) fn of(fleet: Fleet) -> Simulation {
        Simulation(Arc::new(Mutex::new(Inner { fleet, ..Inner::default() })))
    }

    /// Nothing may be evaluated or awaited inside `look`.
    pub(crate) fn with<T>(&self, look: impl FnOnce(&mut Inner) -> T) -> T {
        look(&mut locked(&self.0))
    }

    pub(crate) fn on<T>(&self, host: &str, look: impl FnOnce(&mut Machine) -> T) -> T {
        self.with(|inner| look(inner.fleet.machine(host)))
    }

    pub(crate) fn snapshot(&self) -> Fleet {
        self.with(|inner| inner.fleet.clone())
    }

    /// Puts a file on a host, with the folders above it.
    pub fn write(&self, host: &str, path: &str, content: &str) -> Result<(), Failure> {
        self.on(host, |machine| machine.disk.put_file(&machine.login.absolute(path)?, content.as_bytes()).map(drop))
    }

    /// The text of a file, if there is one.
    pub fn read(&self, host: &str, path: &str) -> Option<String> {
        let content = self.on(host, |machine| machine.disk.read(&machine.login.absolute(path)?)).ok()?;
        Some(String::from_utf8_lossy(&content).into_owned())
    }

    /// Gives a host a unit, which is enabled if it runs.
    pub fn service(&self, host: &str, name: &str, running: bool) {
        self.on(host, |machine| {
            *machine.unit(name) = machine::Unit { running, enabled: running, given: true, ..Default::default() }
        });
    }

    /// Answers the commands that match a pattern, in which `*` is any text. The last answer that matches wins.
    pub fn answer(&self, host: &str, pattern: &str, answer: impl Fn(&Asked) -> CommandResult + Send + Sync + 'static) {
        let respond = Arc::new(move |_: &Simulation, asked: &Asked| {
            Ok(Some(Reply { result: answer(asked), ..Reply::default() }))
        });
        self.on(host, |machine| machine.answers.push(Answer::new(Pattern::new(pattern), None, respond)));
    }

    /// Every command so far, in order. A probe that had no answer has failed its step.
    pub fn heard(&self) -> Vec<Heard> {
        self.with(|inner| inner.heard.clone())
    }
}

impl Kflow {
    /// The same interpreter, on simulated hosts. Even `local` is one.
    pub fn simulated(&self, hosts: &Simulation) -> Kflow {
        let simulation = hosts.clone();
        let backend = Arc::new(move |caller: crate::host::Caller| {
            Arc::new(host::SimulatedHosts { simulation: simulation.clone(), epoch: caller.epoch }) as _
        });
        Kflow { backend, ..self.clone() }
    }
}
