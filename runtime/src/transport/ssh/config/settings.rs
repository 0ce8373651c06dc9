//! Everything that decides how one address is reached, as typed values.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use russh::MethodKind;

use super::parse::{self, Config, Setting};
use super::resolve::{Reach, Resolved};
use super::tokens::{Tokens, expand_home, home};
use crate::transport::ssh::algorithms::{self, Lists};
use crate::transport::{Jump, Target};

const DEFAULT_KEYS: [&str; 5] = ["id_rsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"];
/// Passing over one of these would trust more, or take another path, than the user has asked for.
const UNSUPPORTED: [&str; 3] = ["RevokedHostKeys", "BindInterface", "ProxyUseFdpass"];

/// A host's own options laid over ssh_config: the counterpart of `ssh -G`.
pub struct SshSettings {
    pub host_name: String,
    pub port: u16,
    pub user: String,
    /// Those that were named. If there are none, the usual files in `~/.ssh` are tried.
    pub identity_files: Vec<PathBuf>,
    pub certificate_files: Vec<PathBuf>,
    pub identities_only: bool,
    /// New keys go to the first.
    pub user_known_hosts: Vec<PathBuf>,
    pub global_known_hosts: Vec<PathBuf>,
    pub host_key_alias: Option<String>,
    pub connect_timeout: Option<Duration>,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) default_identity_files: Vec<PathBuf>,
    pub(crate) agent: Option<PathBuf>,
    pub(crate) methods: Vec<MethodKind>,
    pub(crate) batch_mode: bool,
    /// An RSA key may sign with SHA-1.
    pub(crate) allows_ssh_rsa: bool,
    pub(crate) known_hosts_command: Option<String>,
    /// The name that `known_hosts` lists this host under.
    pub(crate) known_as: String,
    pub(crate) accept_new: bool,
    pub(crate) hash_known_hosts: bool,
    pub(crate) alive_interval: Duration,
    pub(crate) alive_count: u16,
    pub(crate) only_ipv4: Option<bool>,
    pub(crate) bind_address: Option<IpAddr>,
    pub(crate) algorithms: russh::Preferred,
    pub(crate) env: Vec<(String, String)>,
}

pub(crate) enum Proxy {
    Jump(Jump),
    Command {
        line: String,
        /// Where it is written. All hosts of one such line probably share a gateway.
        place: String,
    },
}

impl SshSettings {
    /// The jump hosts, as `ssh -J` takes them.
    pub fn proxy_jump(&self) -> Option<&str> {
        match &self.proxy {
            Some(Proxy::Jump(Jump::Hops(hops))) => Some(hops),
            _ => None,
        }
    }

    pub fn proxy_command(&self) -> Option<&str> {
        match &self.proxy {
            Some(Proxy::Command { line, .. }) => Some(line),
            _ => None,
        }
    }
}

impl Config {
    pub async fn settings(
        &self,
        address: &str,
        target: &Target,
        overrides: &[String],
        reach: Reach,
    ) -> Result<SshSettings, String> {
        refuse_shell_syntax("host name", address, "\\ ")?;
        refuse_shell_syntax("user name", target.user.as_deref().unwrap_or_default(), "")?;
        let overrides = parse::overrides(overrides)?;
        let found = self.resolve(address, target, &overrides, reach).await?;
        let is_on = |setting: &&Setting| !setting.is_none() && !setting.text().eq_ignore_ascii_case("no");
        if let Some(setting) = UNSUPPORTED.into_iter().find_map(|keyword| found.first(keyword).filter(is_on)) {
            return Err(setting.error(format_args!("kflow does not support {}", setting.keyword)));
        }
        let tokens = found.tokens()?;
        let own_identity = target.identity.as_deref().map(expand_home);
        let identity_files = paths(own_identity, found.all("IdentityFile"), &tokens)?;
        let uses_defaults = identity_files.is_empty() && found.first("IdentityFile").is_none();
        let default_keys = DEFAULT_KEYS.iter().filter(|_| uses_defaults).map(|name| home().join(".ssh").join(name));
        let known_hosts = |keyword, default: PathBuf| match found.first(keyword) {
            Some(setting) => paths(None, [setting], &tokens),
            None => Ok(vec![default.clone(), format!("{}2", default.display()).into()]),
        };
        let host_key_alias = tokens.key_alias.map(str::to_lowercase);
        let known_as = host_key_alias.clone().unwrap_or_else(|| match tokens.port {
            22 => tokens.host_name.clone(),
            port => format!("[{}]:{port}", tokens.host_name),
        });
        // kflow asks once, before it has seen a key, as OpenSSH does to order its algorithms.
        let lookup = [('H', known_as.as_str()), ('I', "ORDER"), ('f', "NONE"), ('K', "NONE"), ('t', "NONE")];
        let known_hosts_command = (found.first("KnownHostsCommand").filter(is_on))
            .map(|setting| tokens.expand_with(setting.text(), &lookup).map_err(|error| setting.error(error)));
        let lenient = ["accept-new", "no", "off", "false"].map(|word| (word, true));
        let strict = ["yes", "ask", "true"].map(|word| (word, false));
        let families = [("any", None), ("inet", Some(true)), ("inet6", Some(false))];
        Ok(SshSettings {
            host_name: tokens.host_name.clone(),
            port: tokens.port,
            user: tokens.user.to_owned(),
            identity_files,
            default_identity_files: default_keys.collect(),
            certificate_files: paths(None, found.all("CertificateFile"), &tokens)?,
            identities_only: found.flag("IdentitiesOnly", false)?,
            agent: agent(&found, &tokens)?,
            methods: methods(&found)?,
            allows_ssh_rsa: (found.text("PubkeyAcceptedAlgorithms").or(found.text("PubkeyAcceptedKeyTypes")))
                .is_some_and(|list| {
                    !list.starts_with('-')
                        && list.trim_start_matches(['+', '^']).split(',').any(|name| name == "ssh-rsa")
                }),
            batch_mode: found.flag("BatchMode", false)?,
            user_known_hosts: known_hosts("UserKnownHostsFile", home().join(".ssh/known_hosts"))?,
            global_known_hosts: known_hosts("GlobalKnownHostsFile", "/etc/ssh/ssh_known_hosts".into())?,
            known_hosts_command: known_hosts_command.transpose()?,
            host_key_alias,
            known_as,
            accept_new: found.choice("StrictHostKeyChecking", &[&lenient[..], &strict].concat())?.unwrap_or(false),
            hash_known_hosts: found.flag("HashKnownHosts", false)?,
            proxy: proxy(&found, &tokens)?,
            connect_timeout: duration(&found, "ConnectTimeout")?,
            // Unlike OpenSSH, always on: a run must notice a link that has died in silence.
            alive_interval: duration(&found, "ServerAliveInterval")?.unwrap_or(Duration::from_secs(15)),
            alive_count: found.parsed("ServerAliveCountMax")?.filter(|&count| count > 0).unwrap_or(3),
            only_ipv4: found.choice("AddressFamily", &families)?.flatten(),
            bind_address: found.parsed("BindAddress")?,
            algorithms: algorithms::choose(Lists {
                kex: found.text("KexAlgorithms"),
                host_keys: found.text("HostKeyAlgorithms"),
                ciphers: found.text("Ciphers"),
                macs: found.text("MACs"),
            })?,
            env: env(&found)?,
        })
    }
}

/// Names end up in `ProxyCommand` and `Match exec`, and an address may have come from another host's output.
fn refuse_shell_syntax(what: &str, name: &str, also: &str) -> Result<(), String> {
    let is_syntax = |c: char| c.is_control() || "'`\"$;&<>|(){}".contains(c) || also.contains(c);
    if name.starts_with('-') || name.contains(" -") || name.ends_with('\\') || name.contains(is_syntax) {
        return Err(format!("{name:?} is not a valid {what}"));
    }
    Ok(())
}

fn paths<'a>(
    first: Option<PathBuf>,
    settings: impl IntoIterator<Item = &'a Setting>,
    tokens: &Tokens,
) -> Result<Vec<PathBuf>, String> {
    let mut paths = Vec::from_iter(first);
    for setting in settings.into_iter().filter(|setting| !setting.is_none()) {
        for value in &setting.values {
            let path = tokens.path(value).map_err(|error| setting.error(error))?;
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
    }
    Ok(paths)
}

fn agent(found: &Resolved, tokens: &Tokens) -> Result<Option<PathBuf>, String> {
    let from_variable = |name: &str| Ok(std::env::var_os(name).map(PathBuf::from));
    match found.first("IdentityAgent") {
        Some(setting) if setting.is_none() => Ok(None),
        Some(setting) if setting.text() != "SSH_AUTH_SOCK" => match setting.text().strip_prefix('$') {
            Some(name) if !name.starts_with('{') => from_variable(name),
            _ => tokens.path(setting.text()).map(Some).map_err(|error| setting.error(error)),
        },
        _ => from_variable("SSH_AUTH_SOCK"),
    }
}

fn methods(found: &Resolved) -> Result<Vec<MethodKind>, String> {
    let mut methods = Vec::new();
    for name in found.text("PreferredAuthentications").unwrap_or("publickey,keyboard-interactive,password").split(',') {
        let (method, enabled) = match name {
            // Its other values, such as `unbound`, all leave it on.
            "publickey" => (MethodKind::PublicKey, found.flag("PubkeyAuthentication", true).unwrap_or(true)),
            "keyboard-interactive" => {
                (MethodKind::KeyboardInteractive, found.flag("KbdInteractiveAuthentication", true)?)
            }
            "password" => (MethodKind::Password, found.flag("PasswordAuthentication", true)?),
            _ => continue,
        };
        methods.extend(enabled.then_some(method));
    }
    Ok(methods)
}

fn proxy(found: &Resolved, tokens: &Tokens) -> Result<Option<Proxy>, String> {
    match (&found.target.jump, found.proxy()) {
        (Some(Jump::Hops(hops)), _) if hops == "none" => Ok(None),
        (Some(jump), _) => Ok(Some(Proxy::Jump(jump.clone()))),
        (None, None) => Ok(None),
        (None, Some(setting)) => {
            let line = tokens.expand(setting.text()).map_err(|error| setting.error(error))?;
            Ok(Some(match setting.keyword {
                "ProxyJump" => Proxy::Jump(Jump::Hops(line)),
                _ => Proxy::Command { line, place: setting.place.clone() },
            }))
        }
    }
}

/// Seconds, or a time such as `1m30s`. Zero and `none` leave kflow's default.
fn duration(found: &Resolved, keyword: &'static str) -> Result<Option<Duration>, String> {
    let Some(setting) = found.first(keyword).filter(|setting| !setting.is_none()) else { return Ok(None) };
    let text = setting.text().to_lowercase();
    let unit = if text.ends_with(|c: char| c.is_ascii_digit()) { "s" } else { "" };
    let duration = humantime::parse_duration(&(text + unit)).ok().filter(|time| time.as_secs() <= i32::MAX as u64);
    Ok(Some(duration.ok_or_else(|| setting.bad_value())?).filter(|duration| !duration.is_zero()))
}

fn env(found: &Resolved) -> Result<Vec<(String, String)>, String> {
    let Some(setting) = found.first("SetEnv") else { return Ok(Vec::new()) };
    let pair = |text: &String| text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
    setting.values.iter().map(|text| pair(text).ok_or_else(|| setting.error("SetEnv takes NAME=VALUE"))).collect()
}
