//! From a host's name to its session: connection options, identity, the claim and the first look.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use indexmap::IndexSet;
use kflow_lang::lower::{Effect, Form};
use kflow_lang::{Args, Frame, Kind, Locals, Plan, Value, Work};

use super::bridge::{Bridge, failure_of};
use super::context::{Context, Purpose, paused};
use super::schedule::{host_of, step_at};
use crate::failure::{Failure, FailureKind};
use crate::host::{Elevation, Host, Prefetch, Route};
use crate::journal::record::Record;
use crate::sync::locked;
use crate::transport::{Identity, Jump, SshOverrides, Target};

const MOST_JUMPS: usize = 8;
/// How many of a host's coming steps have their paths read in its first request.
const LOOK_AHEAD: usize = 256;
/// How long a host that the current work does not need may take to answer.
pub(super) const SIDE_TIMEOUT: Duration = Duration::from_secs(15);

impl Context {
    pub(super) fn target(self: &Arc<Self>, host: &str) -> Result<Arc<Route>, Failure> {
        if let Some(target) = locked(&self.targets.resolved).get(host) {
            return Ok(target.clone());
        }
        let plan = self.plan();
        if self.purpose == Purpose::Rehearse {
            require_disposable(&plan, host)?;
        }
        let target = Arc::new(self.resolve(&plan, host, 0)?);
        locked(&self.targets.resolved).insert(host.to_owned(), target.clone());
        Ok(target)
    }

    /// Whether the way to a host is known without any step's output.
    pub(super) fn has_fixed_target(&self, host: &str) -> bool {
        let plan = self.plan();
        !plan.hosts().contains_key(host) || plan.connection(host, Bridge::detached()).is_ok()
    }

    fn resolve(self: &Arc<Self>, plan: &Plan, name: &str, jumps: usize) -> Result<Route, Failure> {
        if jumps > MOST_JUMPS {
            return Err(Failure::new(format!("the jump hosts of `{name}` form a circle, or are over {MOST_JUMPS}")));
        }
        // Letting go of a host must work even when that folder is gone.
        let folder = matches!(self.purpose, Purpose::Run | Purpose::RollBack | Purpose::PreviewRollback)
            .then(|| self.options.working_folder.clone());
        if plan.hosts().get(name).is_none_or(|host| host.local) && name == "local" {
            return Ok(Target { name: name.into(), local: true, folder, ..Target::default() }.into());
        }
        let options = plan.connection(name, Bridge::without_probes(self)).map_err(|error| failure_of(plan, error))?;
        let text = |option| options.text(option).map(String::from);
        let mut ssh = SshOverrides::new();
        let jump = match options.get("jump") {
            Some(Value::Host(host) | Value::Text(host)) if plan.hosts().contains_key(host) => {
                let before = self.resolve(plan, host, jumps + 1)?;
                ssh = before.ssh;
                Some(Jump::Host(Box::new(before.target)))
            }
            other => other.and_then(Value::as_text).map(|hops| Jump::Hops(hops.into())),
        };
        let port = options.get("port").and_then(Value::as_int).map(u16::try_from).transpose();
        let local = plan.hosts().get(name).is_some_and(|host| host.local);
        let target = Target {
            name: name.into(),
            local,
            folder: folder.filter(|_| local),
            addresses: texts(&options, "address"),
            port: port.map_err(|_| Failure::new(format!("the port of `{name}` must be from 1 to 65535")))?,
            user: text("user"),
            identity: text("identity").map(|path| match path.starts_with('~') {
                true => path,
                false => self.options.working_folder.join(path).to_string_lossy().into_owned(),
            }),
            jump,
            password: text("password"),
            host_key: text("host_key"),
            sudo: options.flag("sudo").unwrap_or(false),
            sudo_password: text("sudo_password"),
        };
        target.password.iter().chain(&target.sudo_password).for_each(|password| self.secrets.generate(password));
        ssh.extend(Some((name.to_owned(), texts(&options, "ssh_options"))).filter(|(_, lines)| !lines.is_empty()));
        let elevation = options.text("sudo_with").map_or(Some(Elevation::Sudo), Elevation::named);
        let elevation = elevation.ok_or_else(|| Failure::new(format!("`{name}` has an unknown `sudo_with:`")))?;
        let env = options.get("env").and_then(Value::as_map).into_iter().flatten();
        Ok(Route { target, ssh, elevation, env: env.map(|(name, value)| (name.clone(), value.to_string())).collect() })
    }

    /// Offline: reads the SSH configuration for each host, as far as the way to it is known.
    pub(super) async fn vet_routes(self: &Arc<Self>) {
        let plan = self.plan();
        let hosts: IndexSet<_> = plan.graph().node_indices().filter_map(|node| host_of(&plan, node)).collect();
        for (host, route) in hosts.into_iter().filter_map(|host| Some((host, self.target(host).ok()?))) {
            if let Err(failure) = self.hosts.vet(&route).await {
                // A mistake in the file itself would be the same for every host.
                return self.problem(host, failure);
            }
        }
    }

    /// Connects to a host, and makes sure that it is the machine that this run changed before.
    pub(super) async fn connect(self: &Arc<Self>, id: &str, host: &str) -> Result<Arc<dyn Host>, Failure> {
        if self.purpose == Purpose::Offline {
            return Err(Failure::of(FailureKind::Unknown, "not connected"));
        }
        let target = self.target(host)?;
        let session = self.hosts.host(&target);
        let now = self.waiting(id, || format!("a connection to {host}"), session.identity()).await?;
        match self.journal.state().claimed.get(host) {
            Some(before) if !is_same_machine(&target, before, &now) => Err(paused(format!(
                "{host} was {} when this run changed it, and is now {}",
                describe(before),
                describe(&now)
            ))
            .with_hint("restore the name's address, user and host key, or abandon the run")),
            _ => Ok(session),
        }
    }

    /// Takes hold of a host. The journal hears of it first, so that whoever ends the run knows to release it.
    pub(super) async fn claim(&self, host: &str, session: &dyn Host) -> Result<(), Failure> {
        if !self.journal.state().claimed.contains_key(host) {
            let identity = session.identity().await?;
            self.journal.record(Record::Claimed { host: host.into(), identity });
            self.journal.commit().await?;
        }
        // Claiming twice does no harm, so a link that drops here is simply tried again.
        match session.claim().await {
            Err(failure) if failure.kind != FailureKind::Held => session.claim().await,
            claimed => claimed,
        }
    }

    /// Claims all hosts of a rolling stage, so that two runs can't each take one member down.
    /// A slow host is waited for. One that can't be reached is claimed at its first change.
    pub(super) async fn claim_all(self: &Arc<Self>, id: &str, hosts: &[String]) -> Result<(), Failure> {
        let is_free = |host: &&String| {
            let state = self.journal.state();
            !state.claimed.contains_key(*host) && !state.dropped.contains_key(*host)
        };
        let hosts: Vec<_> = hosts.iter().filter(is_free).cloned().collect();
        let claim = |host: String| async move {
            match self.connect(id, &host).await {
                Ok(session) => return self.claim(&host, &*session).await,
                Err(failure) => self.warn(id, format!("another run may hold {host}, which can't be asked: {failure}")),
            }
            Ok(())
        };
        let claims = stream::iter(hosts.into_iter().map(claim)).buffer_unordered(32).collect::<Vec<_>>();
        let results = self.halt.run_until_cancelled(claims).await;
        results.ok_or_else(|| paused("stopped before the stage's hosts were claimed"))?.into_iter().collect()
    }

    /// On a host's first action, reads every path that its coming steps name, in one request.
    pub(super) async fn look_ahead(
        self: &Arc<Self>,
        plan: &Plan,
        host: &str,
        session: &dyn Host,
    ) -> Result<(), Failure> {
        if !locked(&self.targets.looked_at).insert(host.into()) {
            return Ok(());
        }
        let coming =
            self.fleet.steps_on(plan, host).iter().filter(|id| !self.journal.state().is_done(id)).take(LOOK_AHEAD);
        let paths: Vec<_> = coming.flat_map(|id| self.known_paths(plan, id)).collect();
        if paths.len() > 1 { session.prefetch(paths).await } else { Ok(()) }
    }

    fn known_paths(self: &Arc<Self>, plan: &Plan, id: &str) -> Vec<Prefetch> {
        let Some(Work::Step(step)) = plan.node(id).map(|node| &plan.graph()[node].work) else { return Vec::new() };
        let frame =
            Frame { env: step.env.clone(), host: Some(step.host.clone()), locals: Locals::new(), changed: false };
        let on_own_host =
            step.body.routine.lines.iter().take_while(|line| !matches!(line.form, Form::Plain(Kind::Via(_))));
        let paths = on_own_host.filter_map(|line| {
            let call = &line.as_act().filter(|act| matches!(act.effect, Effect::Planned))?.call;
            let (name, expr) = call.arguments.first()?;
            let value = plan.eval(expr, &frame, Bridge::without_probes(self)).ok()?;
            Some(self.action(&call.verb).ok()?.paths(&Args::from_iter([(name.clone(), value)])))
        });
        paths.flatten().collect()
    }
}

/// Only the hosts that the rehearsal was aimed at were declared disposable. `via` and `HOST.sh` can name others.
fn require_disposable(plan: &Plan, host: &str) -> Result<(), Failure> {
    if host == "local" && plan.hosts().values().any(|other| !other.local) {
        return Err(Failure::new("a rehearsal does not touch this machine, which is not disposable")
            .with_hint("declare a host with `local: true` and use it by name, if it really is"));
    }
    let mut steps = plan.graph().node_indices().filter_map(|node| step_at(plan, node));
    if plan.inputs().limit.is_some() && !steps.any(|step| step.host == host && !step.body.always) {
        return Err(Failure::new(format!("a rehearsal does not touch {host}, which `--limit` leaves out")));
    }
    Ok(())
}

fn texts(options: &Args, name: &str) -> Vec<String> {
    let listed = options.get(name).and_then(Value::as_list).unwrap_or_default();
    listed.iter().filter_map(Value::as_text).map(String::from).collect()
}

/// Where a plan's steps go: addresses where planning knows them, else names.
pub(crate) fn reach(plan: &Plan) -> BTreeSet<String> {
    let hosts: BTreeSet<_> = plan.graph().node_indices().filter_map(|node| host_of(plan, node)).collect();
    let places = hosts.into_iter().flat_map(|host| {
        let options = plan.hosts().contains_key(host).then(|| plan.connection(host, Bridge::detached()).ok()).flatten();
        let known = options.map(|options| texts(&options, "address")).filter(|addresses| !addresses.is_empty());
        known.unwrap_or_else(|| vec![host.to_owned()])
    });
    places.collect()
}

fn is_same_machine(target: &Target, before: &Identity, now: &Identity) -> bool {
    // A recipe that lists several addresses means to move the host, and one that pins the key has chosen it itself.
    let same_address = target.addresses.len() > 1 || (before.address == now.address && before.port == now.port);
    same_address && before.user == now.user && (target.host_key.is_some() || before.host_key == now.host_key)
}

fn describe(identity: &Identity) -> String {
    format!("{}@{}:{} {}", identity.user, identity.address, identity.port, identity.host_key).trim_end().into()
}
