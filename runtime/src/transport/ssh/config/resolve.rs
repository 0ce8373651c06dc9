//! Finds the lines that apply to one host. The first value of a keyword wins.

use std::net::{IpAddr, UdpSocket};
use std::process::Stdio;
use std::str::FromStr;

use ipnet::IpNet;
use tokio::process::Command;

use super::parse::{Config, Criterion, Line, Setting};
use super::tokens::{Tokens, local_user};
use crate::transport::Target;
use crate::transport::ssh::pattern;

pub(super) struct Resolved<'a> {
    pub target: &'a Target,
    original: &'a str,
    /// Fixed once the first pass is over.
    host_name: Option<String>,
    settings: Vec<&'a Setting>,
    reach: Reach,
}

/// Whether resolving may run `Match exec` and look names up.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Online,
    Offline,
}

impl Config {
    pub(super) async fn resolve<'a>(
        &'a self,
        address: &'a str,
        target: &'a Target,
        overrides: &'a [Setting],
        reach: Reach,
    ) -> Result<Resolved<'a>, String> {
        let mut resolved =
            Resolved { target, original: address, host_name: None, settings: overrides.iter().collect(), reach };
        self.pass(&mut resolved).await?;
        let mut name = resolved.host_name().to_lowercase();
        let canonicalize = match resolved.text("CanonicalizeHostname") {
            Some(always) if always.eq_ignore_ascii_case("always") => Some(true),
            _ => resolved.flag("CanonicalizeHostname", false)?.then(|| !resolved.is_proxied()),
        };
        if canonicalize == Some(true) && reach == Reach::Online {
            name = resolved.canonical(name).await?;
        }
        resolved.host_name = Some(name);
        if self.has_final || canonicalize.is_some() {
            self.pass(&mut resolved).await?;
        }
        Ok(resolved)
    }

    async fn pass<'a>(&'a self, resolved: &mut Resolved<'a>) -> Result<(), String> {
        let mut active = true;
        let mut index = 0;
        while let Some(line) = self.lines.get(index) {
            match line {
                Line::Host(patterns) => {
                    let name = resolved.host_name.as_deref().unwrap_or(resolved.original);
                    active = pattern::any_matches(patterns.iter().map(String::as_str), name);
                }
                Line::Match(criteria, place) => {
                    active = true;
                    for criterion in criteria {
                        let holds = resolved.holds(criterion).await.map_err(|error| format!("{place}: {error}"))?;
                        if holds == criterion.negated {
                            active = false;
                            break;
                        }
                    }
                }
                Line::Set(setting) if active => resolved.settings.push(setting),
                Line::Set(_) => {}
                Line::Include(end) if !active => index = *end,
                Line::Include(_) | Line::Included => active = true,
            }
            index += 1;
        }
        Ok(())
    }
}

impl<'a> Resolved<'a> {
    pub fn all(&self, keyword: &'static str) -> impl Iterator<Item = &'a Setting> {
        self.settings.iter().copied().filter(move |setting| setting.keyword == keyword)
    }

    pub fn first(&self, keyword: &'static str) -> Option<&'a Setting> {
        self.all(keyword).next()
    }

    pub fn text(&self, keyword: &'static str) -> Option<&'a str> {
        self.first(keyword).map(Setting::text)
    }

    pub fn parsed<T: FromStr>(&self, keyword: &'static str) -> Result<Option<T>, String> {
        self.first(keyword).map(|setting| setting.text().parse().map_err(|_| setting.bad_value())).transpose()
    }

    pub fn choice<T: Copy>(&self, keyword: &'static str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(setting) = self.first(keyword) else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(setting.text()));
        chosen.map(|(_, value)| Some(*value)).ok_or_else(|| setting.bad_value())
    }

    pub fn flag(&self, keyword: &'static str, default: bool) -> Result<bool, String> {
        let words = [("yes", true), ("true", true), ("no", false), ("false", false)];
        Ok(self.choice(keyword, &words)?.unwrap_or(default))
    }

    /// `ProxyJump` or `ProxyCommand`, whichever came first, unless it says `none`.
    pub fn proxy(&self) -> Option<&'a Setting> {
        let first = self.settings.iter().find(|setting| matches!(setting.keyword, "ProxyJump" | "ProxyCommand"));
        first.copied().filter(|setting| !setting.is_none())
    }

    fn is_proxied(&self) -> bool {
        self.target.jump.is_some() || self.proxy().is_some()
    }

    fn host_name(&self) -> String {
        let configured = || Some(self.text("HostName")?.replace("%h", self.original).replace("%%", "%"));
        self.host_name.clone().or_else(configured).unwrap_or_else(|| self.original.to_owned())
    }

    pub fn tokens(&self) -> Result<Tokens<'a>, String> {
        let configured_port = self.parsed::<std::num::NonZeroU16>("Port")?.map(u16::from);
        Ok(Tokens {
            original: self.original,
            host_name: self.host_name(),
            port: self.target.port.or(configured_port).unwrap_or(22),
            user: self.target.user.as_deref().or(self.text("User")).unwrap_or_else(|| local_user()),
            key_alias: self.text("HostKeyAlias"),
            jump: self.proxy().filter(|proxy| proxy.keyword == "ProxyJump").map_or("", Setting::text),
        })
    }

    async fn holds(&self, Criterion { name, argument, .. }: &Criterion) -> Result<bool, String> {
        let listed = |value: &str| pattern::any_matches(argument.split(','), value);
        let host_listed = |host: &str| pattern::any_matches(argument.to_lowercase().split(','), &host.to_lowercase());
        Ok(match name.as_str() {
            "all" => true,
            "canonical" | "final" => self.host_name.is_some(),
            "host" => host_listed(&self.host_name()),
            "originalhost" => host_listed(self.original),
            "user" => listed(self.tokens()?.user),
            "localuser" => listed(local_user()),
            "tagged" => listed(self.text("Tag").unwrap_or_default()),
            "sessiontype" => listed("exec"),
            "localnetwork" => {
                let networks: Result<Vec<IpNet>, _> = argument.split(',').map(str::parse).collect();
                networks.map_err(|_| format!("{argument} is not a list of networks"))?.iter().any(is_attached)
            }
            "exec" if self.reach == Reach::Offline => false,
            "exec" => {
                let mut shell = Command::new("/bin/sh");
                shell.arg("-c").arg(self.tokens()?.expand(argument)?).kill_on_drop(true);
                let status = shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().await;
                status.map_err(|error| format!("can't run Match exec: {error}"))?.success()
            }
            _ => return Err(format!("kflow can't evaluate Match {name}")),
        })
    }

    async fn canonical(&self, name: String) -> Result<String, String> {
        if let Some(rooted) = name.strip_suffix('.') {
            return Ok(rooted.to_owned());
        }
        if name.parse::<IpAddr>().is_ok()
            || name.matches('.').count() > self.parsed("CanonicalizeMaxDots")?.unwrap_or(1)
        {
            return Ok(name);
        }
        for domain in self.first("CanonicalDomains").map(|setting| setting.values.as_slice()).unwrap_or_default() {
            if tokio::net::lookup_host((format!("{name}.{domain}."), 0)).await.is_ok() {
                return Ok(format!("{name}.{domain}").to_lowercase());
            }
        }
        if self.flag("CanonicalizeFallbackLocal", true)? {
            return Ok(name);
        }
        Err(format!("{name} is in none of the CanonicalDomains"))
    }
}

/// Whether this machine has an address in `network`. Connecting a UDP socket picks a source address and sends nothing.
fn is_attached(network: &IpNet) -> bool {
    let Ok(socket) = UdpSocket::bind(if network.addr().is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }) else {
        return false;
    };
    let source = network.hosts().next().and_then(|host| socket.connect((host, 9)).and(socket.local_addr()).ok());
    source.is_some_and(|source| network.contains(&source.ip()))
}

impl Setting {
    pub fn text(&self) -> &str {
        &self.values[0]
    }

    pub fn is_none(&self) -> bool {
        self.text().eq_ignore_ascii_case("none")
    }

    pub fn error(&self, message: impl std::fmt::Display) -> String {
        format!("{}: {message}", self.place)
    }

    pub fn bad_value(&self) -> String {
        self.error(format_args!("{:?} is not a value for {}", self.text(), self.keyword))
    }
}
