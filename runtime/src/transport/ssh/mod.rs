//! SSH, with the configuration, keys and trust that OpenSSH's client would use.

mod algorithms;
mod config;
mod dial;
mod files;
mod gate;
mod handshake;
mod input;
mod jump;
mod keys;
mod known_hosts;
mod link;
mod login;
mod options;
mod pattern;
mod questions;
mod trust;

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use tokio::time::{sleep, timeout};

pub use self::config::SshSettings;
use self::config::{Config, Proxy, Reach};
use self::dial::ProxyProcess;
use self::gate::Gate;
use self::handshake::{Fault, Heard, Purpose};
use self::jump::SharedJump;
use self::keys::Keyring;
use self::link::{Carrier, Link};
use self::login::{Login, Patience};
pub use self::options::{Prompt, SshOptions};
use self::questions::Questions;
use self::trust::{Expected, Trusted};
use super::{Connection, Identity, LinkError, MOST_DESCRIPTORS, SshOverrides, Target, Transport};

/// For each answer during a login, unless `ConnectTimeout` says otherwise.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);
/// The pauses, in milliseconds, after a server has dropped a login. Each is stretched by up to as much again.
const PAUSES: [u64; 8] = [25, 50, 100, 200, 400, 600, 800, 1000];
const MAX_HOPS: usize = 16;
const SOCKET_AND_AGENT: usize = 2;

type BannerHandler = dyn Fn(&str, &str) + Send + Sync;

/// Reaches hosts as `ssh` would. One value serves any number of hosts, and reads nothing until the first.
pub struct Ssh {
    options: SshOptions,
    config: OnceLock<Result<Config, String>>,
    trusted: Arc<Mutex<Trusted>>,
    keyring: Keyring,
    questions: Option<Questions>,
    gates: Mutex<HashMap<String, Arc<Gate>>>,
    jumps: Mutex<HashMap<String, Arc<SharedJump>>>,
    /// The accounts whose server hung up on the keys before the password was tried.
    password_first: Mutex<HashSet<String>>,
    on_banner: Box<BannerHandler>,
}

/// One address of a target, ready to be dialled.
struct Endpoint<'a> {
    /// `user@host port N`
    name: &'a str,
    settings: SshSettings,
    password: Option<&'a str>,
    expected: Arc<Expected>,
    purpose: Purpose,
}

#[async_trait]
impl Transport for Ssh {
    async fn connect(&self, target: &Target) -> Result<Arc<dyn Connection>, LinkError> {
        self.connect_with(target, &SshOverrides::new()).await
    }

    async fn connect_with(&self, target: &Target, overrides: &SshOverrides) -> Result<Arc<dyn Connection>, LinkError> {
        Ok(Arc::new(self.link(target, overrides, &[]).await?))
    }

    async fn vet(&self, target: &Target, overrides: &SshOverrides) -> Result<(), LinkError> {
        for address in addresses(target) {
            if let Some(Proxy::Jump(jump)) = self.resolve(address, target, overrides, Reach::Offline).await?.proxy {
                let hop = jump::last_hop(&jump).map_err(LinkError::Refused)?;
                self.resolve(&addresses(&hop)[0], &hop, overrides, Reach::Offline).await?;
            }
        }
        Ok(())
    }

    fn login_descriptors(&self, _: &Target, overrides: &SshOverrides) -> usize {
        let starts_no_program = overrides.is_empty() && self.config().is_ok_and(|config| !config.starts_programs);
        if starts_no_program { SOCKET_AND_AGENT } else { MOST_DESCRIPTORS }
    }
}

impl Ssh {
    pub fn new(options: SshOptions) -> Self {
        Self {
            config: OnceLock::new(),
            trusted: Arc::default(),
            keyring: Keyring::default(),
            questions: options.prompt.clone().map(Questions::new),
            gates: Mutex::default(),
            jumps: Mutex::default(),
            password_first: Mutex::default(),
            on_banner: Box::new(|_, _| {}),
            options,
        }
    }

    /// `show` gets the host and the banner when a server sends a link, and waits for a person to approve the login there.
    pub fn on_banner(self, show: impl Fn(&str, &str) + Send + Sync + 'static) -> Self {
        Self { on_banner: Box::new(show), ..self }
    }

    /// How `address` would be reached with `target`'s options. It connects to nothing.
    pub async fn settings(&self, address: &str, target: &Target) -> Result<SshSettings, LinkError> {
        self.resolve(address, target, &SshOverrides::new(), Reach::Online).await
    }

    fn config(&self) -> Result<&Config, LinkError> {
        let config = self.config.get_or_init(|| Config::load(self.options.config.as_deref()));
        config.as_ref().map_err(|error| LinkError::Refused(error.clone()))
    }

    async fn resolve(
        &self,
        address: &str,
        target: &Target,
        overrides: &SshOverrides,
        reach: Reach,
    ) -> Result<SshSettings, LinkError> {
        let overrides = overrides.get(&target.name).map_or(&[][..], Vec::as_slice);
        self.config()?.settings(address, target, overrides, reach).await.map_err(LinkError::Refused)
    }

    /// Tries each address in turn. `routes` are the jump hosts that are waiting for this link, itself included.
    fn link<'a>(
        &'a self,
        target: &'a Target,
        overrides: &'a SshOverrides,
        routes: &'a [String],
    ) -> BoxFuture<'a, Result<Link, LinkError>> {
        Box::pin(async move {
            let mut failures = Vec::new();
            for address in addresses(target) {
                match self.link_to(address, target, overrides, routes).await {
                    Err(LinkError::Unreachable(why)) => failures.push(why),
                    result => return result,
                }
            }
            Err(LinkError::Unreachable(failures.join("; ")))
        })
    }

    async fn link_to(
        &self,
        address: &str,
        target: &Target,
        overrides: &SshOverrides,
        routes: &[String],
    ) -> Result<Link, LinkError> {
        let settings = self.resolve(address, target, overrides, Reach::Online).await?;
        let name = format!("{}@{} port {}", settings.user, settings.host_name, settings.port);
        let refused = |why| LinkError::Refused(format!("{name}: {why}"));
        let unreachable = |why| LinkError::Unreachable(format!("{name}: {why}"));
        let expected = match &target.host_key {
            Some(key) => Expected::pinned(key),
            None => Expected::listed(&self.trusted, &self.options, &settings).await,
        };
        let hop = match &settings.proxy {
            Some(Proxy::Jump(jump)) => Some(jump::last_hop(jump).map_err(refused)?),
            _ => None,
        };
        let gate = self.gate(&settings, hop.as_ref());
        let purpose = if routes.is_empty() { Purpose::Commands } else { Purpose::Jump };
        let expected = Arc::new(expected.map_err(refused)?);
        let endpoint = Endpoint { name: &name, settings, password: target.password.as_deref(), expected, purpose };
        let mut pauses = PAUSES.into_iter();
        loop {
            let jump = match &hop {
                Some(hop) => Some(self.jump(hop, overrides, routes).await?),
                None => None,
            };
            let password_first = self.password_first.lock().unwrap().contains(&name);
            let why = match gate.pass(|| self.log_in(&endpoint, jump, password_first)).await {
                Ok(link) => return Ok(link),
                Err(Fault::OutOfTries) if target.password.is_some() && !password_first => {
                    self.password_first.lock().unwrap().insert(name.clone());
                    continue;
                }
                Err(Fault::OutOfTries) => {
                    let hint = "name the right key with `identity:` or IdentityFile";
                    return Err(refused(format!("the server hung up after too many failed tries; {hint}")));
                }
                Err(Fault::Dropped(why)) => why,
                Err(Fault::Refused(why)) => return Err(refused(why)),
                Err(Fault::Unreachable(why)) => return Err(unreachable(why)),
                Err(Fault::Silent(time)) => {
                    return Err(unreachable(format!("no answer in {}", humantime::format_duration(time))));
                }
            };
            let pause = pauses.next().ok_or_else(|| unreachable(why))?;
            sleep(Duration::from_millis(pause + getrandom::u64().unwrap_or_default() % pause)).await;
        }
    }

    async fn jump(&self, hop: &Target, overrides: &SshOverrides, routes: &[String]) -> Result<Arc<Link>, LinkError> {
        let route = jump::route(hop);
        if routes.contains(&route) || routes.len() == MAX_HOPS {
            let hint = "give it `ProxyJump none` ahead of the line that applies to every host";
            return Err(LinkError::Refused(format!("the jump host {} is reached through itself; {hint}", hop.name)));
        }
        let shared = self.jumps.lock().unwrap().entry(route.clone()).or_default().clone();
        let routes = [routes, &[route]].concat();
        shared.get(self.link(hop, overrides, &routes)).await.map_err(|error| match error {
            LinkError::Refused(why) => LinkError::Refused(format!("jump host {why}")),
            other => LinkError::Unreachable(format!("jump host {other}")),
        })
    }

    /// One gate for each sshd, as far as that can be told without connecting.
    fn gate(&self, settings: &SshSettings, hop: Option<&Target>) -> Arc<Gate> {
        let server = match &settings.proxy {
            Some(Proxy::Command { place, .. }) => place.clone(),
            _ => {
                let is_loopback = settings.host_name.parse().is_ok_and(|address: IpAddr| address.is_loopback());
                let machine = if is_loopback { "localhost" } else { &settings.host_name };
                format!("{} {machine} {}", hop.map(jump::route).unwrap_or_default(), settings.port)
            }
        };
        self.gates.lock().unwrap().entry(server).or_default().clone()
    }

    async fn log_in(
        &self,
        endpoint: &Endpoint<'_>,
        jump: Option<Arc<Link>>,
        password_first: bool,
    ) -> Result<Link, Fault> {
        let Endpoint { name, settings, password, expected, purpose } = endpoint;
        if let Some(questions) = &self.questions {
            questions.until_answered().await;
        }
        let patience = settings.connect_timeout.unwrap_or(DEFAULT_PATIENCE);
        let silent = |_| Fault::Silent(patience);
        let (proxy, stream) = match (&jump, &settings.proxy) {
            (Some(jump), _) => (None, timeout(patience, dial::tunnel(jump, settings)).await.map_err(silent)??),
            (None, Some(Proxy::Command { line, .. })) => {
                ProxyProcess::start(line).map(|(proxy, stream)| (Some(proxy), stream))?
            }
            (None, _) => (None, dial::socket(settings).await?),
        };
        let heard = Arc::<Mutex<Heard>>::default();
        let handshake = async {
            let exchange = handshake::exchange_keys(stream, settings, *purpose, expected.clone(), heard.clone());
            let mut handle = timeout(patience, exchange).await.map_err(silent)??;
            let show = |banner: &str| (self.on_banner)(name, banner);
            let waits = Patience { time: patience, heard: &heard, show: &show };
            let login = Login::new(&mut handle, settings, self.questions.as_ref(), *password, waits);
            let result = login.run(&self.keyring, password_first).await;
            if result.is_err() && handle.is_closed() {
                // The server's last words are recorded as the connection ends.
                let _ = timeout(patience, &mut handle).await;
            }
            result.map(|()| handle)
        };
        let handle = match handshake.await {
            Ok(handle) => handle,
            Err(fault) => {
                let fault = if let Some(proxy) = proxy { proxy.explain(fault).await } else { fault };
                return Err(heard.lock().unwrap().explain(fault));
            }
        };
        let host_key = heard.lock().unwrap().fingerprint.clone();
        let identity = Identity {
            address: settings.host_name.clone(),
            port: settings.port,
            user: settings.user.clone(),
            host_key,
        };
        let carrier = Arc::new(Carrier::new(jump, proxy));
        let (closed, tunnels) = Default::default();
        Ok(Link { handle, identity, env: settings.env.clone(), closed, carrier, tunnels })
    }
}

fn addresses(target: &Target) -> &[String] {
    if target.addresses.is_empty() { std::slice::from_ref(&target.name) } else { &target.addresses }
}
