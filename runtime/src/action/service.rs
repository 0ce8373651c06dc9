//! `service`: a systemd unit.

use async_trait::async_trait;
use kflow_lang::shell::quote;
use kflow_lang::{Args, Signature, Type};

use super::{Action, Change, Inspector, required};
use crate::failure::Failure;
use crate::host::Question;
use crate::op::service::{Phase, ServiceOp};
use crate::op::{Op, Work};

const UNIT_TYPES: [&str; 9] = ["service", "socket", "timer", "target", "path", "mount", "automount", "swap", "slice"];

pub(super) struct Service(Signature);

impl Service {
    pub fn new() -> Service {
        let signature = Signature::new(
            "service",
            "Brings a systemd unit to a state, with `daemon-reload` first if its files have changed. After an undo, a unit \
             that ran before is restarted or reloaded again, so that it reads the restored files.",
        )
        .value("name", Type::String, "The unit. `.service` may be left out.")
        .option("state", Type::String, "Whether it is to run. By default that stays as it is.")
        .one_of("state", &["running", "stopped"])
        .option("enabled", Type::Bool, "Whether it starts at boot.")
        .option("masked", Type::Bool, "Whether it is barred from starting at all.")
        .option("restart", Type::Bool, "Restarts it, or starts it, unless it is to be stopped. Usually `restart: changed`.")
        .option("reload", Type::Bool, "Reloads it if it runs. Usually `reload: changed`.");
        Service(signature)
    }
}

#[async_trait]
impl Action for Service {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let name = required(args, "name");
        if name.is_empty() || name.contains(|letter: char| letter.is_whitespace() || "/*?[\0".contains(letter)) {
            return Err(Failure::new(format!("{name:?} is not the name of one unit")));
        }
        let unit = Unit::look(host, name).await?;
        let steps = unit.steps(args).map_err(|failure| host.unless_pending(failure))?;
        if steps.is_empty() {
            return Ok(Vec::new());
        }
        let op = |phase, verbs: Vec<&str>| ServiceOp {
            unit: name.into(),
            phase,
            verbs: verbs.into_iter().map(String::from).collect(),
        };
        let forward = op(Phase::Forward, steps.iter().map(|step| step.verb).collect());
        let undo: Vec<_> = steps.iter().rev().filter_map(|step| step.undo).collect();
        let repeat = steps.iter().filter(|step| step.repeated).map(|step| step.verb).collect();
        Ok(vec![Change {
            undo: (!undo.is_empty()).then(|| Op(Work::Service(op(Phase::Undo, undo)))),
            after_undo: Some(Op(Work::Service(op(Phase::Repeat, repeat)))),
            ..Change::new(forward.describe(), Op(Work::Service(forward)))
        }])
    }

    fn lane(&self, args: &Args) -> Option<String> {
        args.text("name").map(full_name)
    }
}

fn full_name(name: &str) -> String {
    let has_type = name.rsplit_once('.').is_some_and(|(_, suffix)| UNIT_TYPES.contains(&suffix));
    if has_type { name.into() } else { format!("{name}.service") }
}

/// A unit, in the words of `systemctl show`.
struct Unit {
    name: String,
    load: String,
    active: String,
    file: String,
    needs_reload: bool,
}

struct Step {
    verb: &'static str,
    undo: Option<&'static str>,
    /// It is done again after an undo.
    repeated: bool,
}

impl Unit {
    async fn look(host: &Inspector<'_>, name: &str) -> Result<Unit, Failure> {
        let show = format!(
            "systemctl show --property LoadState,ActiveState,UnitFileState,NeedDaemonReload -- {}",
            quote(name)
        );
        let shown = host.output(Question::Unit(name), &show, &format!("ask systemd about {name}")).await?;
        let property = |wanted: &str| {
            shown.lines().find_map(|line| line.strip_prefix(wanted)?.strip_prefix('=')).unwrap_or_default().to_owned()
        };
        let mut unit = Unit {
            name: full_name(name),
            load: property("LoadState"),
            active: property("ActiveState"),
            file: property("UnitFileState"),
            needs_reload: property("NeedDaemonReload") == "yes",
        };
        if unit.load == "not-found" && !host.is_preview() {
            // systemd remembers that a unit was missing if another one wants it, until it is reloaded.
            let files = host.ask(Question::Obstacle, &format!("systemctl is-enabled -- {}", quote(name))).await?.stdout;
            if !matches!(files.trim(), "" | "not-found") {
                (unit.load, unit.file, unit.needs_reload) = ("loaded".into(), files.trim().into(), true);
            }
        }
        if host.is_preview() {
            unit.foresee(host);
        }
        Ok(unit)
    }

    /// Takes the dry run's pending unit files and service changes into account.
    fn foresee(&mut self, host: &Inspector<'_>) {
        let template = self
            .name
            .split_once('@')
            .zip(self.name.rsplit_once('.'))
            .map(|((stem, _), (_, kind))| format!("{stem}@.{kind}"));
        for (path, exists) in host.target.pretended_paths() {
            let Some((folder, file)) = path.rsplit_once('/').filter(|_| path.contains("/systemd/system")) else {
                continue;
            };
            let is_unit_file = file == self.name || Some(file) == template.as_deref();
            self.needs_reload |= is_unit_file || folder.ends_with(&format!("/{}.d", self.name));
            if is_unit_file && exists && self.load == "not-found" {
                (self.load, self.file) = ("loaded".into(), "disabled".into());
            }
        }
        for Op(work) in host.target.pretended() {
            let Work::Service(pending) = work else { continue };
            for verb in pending.verbs.iter().filter(|_| full_name(&pending.unit) == self.name) {
                match verb.as_str() {
                    "daemon-reload" => self.needs_reload = false,
                    "start" | "restart" => self.active = "active".into(),
                    "stop" => self.active = "inactive".into(),
                    "enable" => self.file = "enabled".into(),
                    "disable" => self.file = "disabled".into(),
                    "mask" => self.load = "masked".into(),
                    "unmask" => self.load = "loaded".into(),
                    _ => {}
                }
            }
        }
    }

    fn steps(&self, args: &Args) -> Result<Vec<Step>, Failure> {
        let (state, enabled, masked) = (args.text("state"), args.flag("enabled"), args.flag("masked"));
        let is_masked = self.load == "masked";
        let runs = matches!(self.active.as_str(), "active" | "reloading");
        // A unit that keeps crashing is between two of its own restarts.
        let should_have_run = runs || self.active == "activating";
        let may_run = state != Some("stopped") && masked != Some(true);
        let restarts = may_run && args.flag("restart") == Some(true);
        let needs_unit = restarts || state == Some("running") || enabled == Some(true);
        if needs_unit && masked.unwrap_or(is_masked) {
            return Err(Failure::new(format!("{} is masked, so it can't be started or enabled", self.name))
                .with_hint("use `masked: false`"));
        }
        if self.load == "not-found" && (needs_unit || args.flag("reload") == Some(true)) {
            return Err(Failure::new(format!("the host has no unit {}", self.name)));
        }

        let mut steps = Vec::new();
        let mut add = |due: bool, verb, undo, repeated| steps.extend(due.then_some(Step { verb, undo, repeated }));
        let is_enabled =
            matches!(self.file.as_str(), "enabled" | "static" | "alias" | "indirect" | "generated" | "transient");
        let undo_start = (!should_have_run).then_some("stop");
        add(self.needs_reload, "daemon-reload", None, false);
        add(masked == Some(false) && is_masked, "unmask", Some("mask"), false);
        add(enabled == Some(true) && !is_enabled, "enable", Some("disable"), false);
        add(enabled == Some(false) && self.file == "enabled", "disable", Some("enable"), false);
        add(state == Some("stopped") && should_have_run, "stop", Some("start"), false);
        add(restarts && should_have_run, "restart", None, true);
        add(
            !runs && (restarts || state == Some("running")) && !(restarts && should_have_run),
            "start",
            undo_start,
            false,
        );
        add(may_run && runs && !restarts && args.flag("reload") == Some(true), "reload", None, true);
        add(masked == Some(true) && !is_masked, "mask", Some("unmask"), false);
        Ok(steps)
    }
}
