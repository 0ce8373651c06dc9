//! Turns ssh_config files, with all that they include, into one list of lines.

use std::path::Path;

use super::tokens::{expand_home, home};
use crate::transport::ssh::files::read_text;

const MAX_INCLUDE_DEPTH: usize = 16;

/// The keywords that kflow acts on. The others concern terminals, forwarding and the like.
#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "Host", "Match", "Include", "Tag", "HostName", "Port", "User", "AddressFamily", "BindAddress", "BindInterface",
    "CanonicalizeHostname", "CanonicalDomains", "CanonicalizeMaxDots", "CanonicalizeFallbackLocal",
    "ProxyJump", "ProxyCommand", "ProxyUseFdpass", "ConnectTimeout", "ServerAliveInterval", "ServerAliveCountMax",
    "IdentityFile", "CertificateFile", "IdentitiesOnly", "IdentityAgent", "BatchMode", "PreferredAuthentications",
    "PubkeyAuthentication", "PasswordAuthentication", "KbdInteractiveAuthentication",
    "UserKnownHostsFile", "GlobalKnownHostsFile", "KnownHostsCommand", "RevokedHostKeys", "HostKeyAlias",
    "HashKnownHosts", "StrictHostKeyChecking", "Ciphers", "MACs", "KexAlgorithms", "HostKeyAlgorithms", "SetEnv",
    "PubkeyAcceptedAlgorithms", "PubkeyAcceptedKeyTypes",
];
const TAKE_SEVERAL_VALUES: &[&str] =
    &["Host", "Match", "Include", "CanonicalDomains", "UserKnownHostsFile", "GlobalKnownHostsFile", "SetEnv"];
/// Retired keywords that OpenSSH still accepts, and that would otherwise pass for misspellings.
const RETIRED: &[&str] = &["cipher", "identityfile2", "userknownhostsfile2", "globalknownhostsfile2"];

#[derive(Default)]
pub struct Config {
    pub(super) lines: Vec<Line>,
    /// Some `Match final` asks for a second pass.
    pub(super) has_final: bool,
    /// For some host, connecting may take a child process.
    pub starts_programs: bool,
}

pub(super) enum Line {
    Host(Vec<String>),
    Match(Vec<Criterion>, String),
    Set(Setting),
    /// The start of an included file, with the index of its `Included`.
    Include(usize),
    Included,
}

pub(super) struct Setting {
    pub keyword: &'static str,
    /// Never empty.
    pub values: Vec<String>,
    /// `file:line`
    pub place: String,
}

pub(super) struct Criterion {
    pub negated: bool,
    pub name: String,
    pub argument: String,
}

impl Line {
    fn starts_program(&self) -> bool {
        match self {
            Line::Set(setting) => matches!(setting.keyword, "ProxyCommand" | "KnownHostsCommand"),
            Line::Match(criteria, _) => criteria.iter().any(|criterion| criterion.name == "exec"),
            _ => false,
        }
    }
}

impl Config {
    /// Reads `only`, or else the user's file and then the system's.
    pub fn load(only: Option<&Path>) -> Result<Self, String> {
        let mut config = Self::default();
        let user_folder = home().join(".ssh");
        match only {
            Some(path) if path == Path::new("none") => {}
            Some(path) if !path.exists() => return Err(format!("{} does not exist", path.display())),
            Some(path) => config.read(path, &user_folder, 0)?,
            None => {
                config.read(&user_folder.join("config"), &user_folder, 0)?;
                config.read(Path::new("/etc/ssh/ssh_config"), Path::new("/etc/ssh"), 0)?;
            }
        }
        config.starts_programs = config.lines.iter().any(Line::starts_program);
        Ok(config)
    }

    fn read(&mut self, path: &Path, include_folder: &Path, depth: usize) -> Result<(), String> {
        let Some(text) = read_text(path)? else { return Ok(()) };
        let start = self.lines.len();
        self.lines.push(Line::Included);
        for (number, line) in (1..).zip(text.lines()) {
            let place = format!("{}:{number}", path.display());
            let at_place = |error| format!("{place}: {error}");
            let Some((keyword, values)) = split_line(line).map_err(at_place)? else { continue };
            match keyword {
                "Host" => self.lines.push(Line::Host(values)),
                "Match" => {
                    let criteria = criteria(values).map_err(at_place)?;
                    self.has_final |= criteria.iter().any(|criterion| criterion.name == "final");
                    self.lines.push(Line::Match(criteria, place));
                }
                "Include" if depth == MAX_INCLUDE_DEPTH => {
                    return Err(at_place("Include nests too deeply; does a file include itself?".into()));
                }
                "Include" => {
                    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
                    for value in &values {
                        let pattern = include_folder.join(expand_home(value));
                        let paths = glob::glob_with(&pattern.to_string_lossy(), options);
                        for path in paths.map_err(|error| at_place(error.to_string()))?.flatten() {
                            if !path.is_dir() {
                                self.read(&path, include_folder, depth + 1)?;
                            }
                        }
                    }
                }
                _ => self.lines.push(Line::Set(Setting { keyword, values, place })),
            }
        }
        self.lines[start] = Line::Include(self.lines.len());
        self.lines.push(Line::Included);
        Ok(())
    }
}

/// A host's `ssh_options:`, which win over every file.
pub(super) fn overrides(lines: &[String]) -> Result<Vec<Setting>, String> {
    let mut settings = Vec::new();
    for line in lines {
        let place = format!("the SSH option {line:?}");
        match split_line(line).map_err(|error| format!("{place}: {error}"))? {
            Some((keyword @ ("Host" | "Match" | "Include"), _)) => {
                return Err(format!("{place}: {keyword} can stand only in a file"));
            }
            Some((keyword, values)) => settings.push(Setting { keyword, values, place }),
            None => {}
        }
    }
    Ok(settings)
}

/// The keyword and its values; `None` for a line that means nothing to kflow.
fn split_line(line: &str) -> Result<Option<(&'static str, Vec<String>)>, String> {
    let line = line.trim();
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let (word, rest) = line.split_at(line.find(|c: char| c == '=' || c.is_whitespace()).unwrap_or(line.len()));
    let rest = rest.trim_start();
    let rest = rest.strip_prefix('=').unwrap_or(rest).trim_start();
    let Some(keyword) = keyword(word.trim_matches('"'))? else { return Ok(None) };
    let values = if keyword.ends_with("Command") { vec![rest.to_owned()] } else { words(rest)? };
    match values.as_slice() {
        [] => Err(format!("{keyword} needs a value")),
        [only] if only.is_empty() => Err(format!("{keyword} needs a value")),
        [_, _, ..] if !TAKE_SEVERAL_VALUES.contains(&keyword) => Err(format!("{keyword} takes one value")),
        _ => Ok(Some((keyword, values))),
    }
}

/// Unknown keywords pass, since vendors and new releases add them. A near miss of `HostName` or `Port` must not.
fn keyword(word: &str) -> Result<Option<&'static str>, String> {
    if let Some(keyword) = KEYWORDS.iter().find(|keyword| keyword.eq_ignore_ascii_case(word)) {
        return Ok(Some(keyword));
    }
    if word.is_empty() || !word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') {
        return Err(format!("{word:?} is not a keyword"));
    }
    let lower = word.to_ascii_lowercase();
    let is_near = |keyword: &&&str| strsim::osa_distance(&keyword.to_ascii_lowercase(), &lower) <= 1;
    match KEYWORDS.iter().find(is_near) {
        Some(near) if !RETIRED.contains(&lower.as_str()) => {
            Err(format!("unknown keyword {word}; did you mean {near}?"))
        }
        _ => Ok(None),
    }
}

/// Splits as OpenSSH does, which is not as a shell does: a backslash stays unless it escapes a quote, itself or a space.
fn words(text: &str) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('#', None) if word.is_none() => break,
            (c, None) if c.is_whitespace() => words.extend(word.take()),
            ('\\', _) => {
                let escaped = chars.next_if(|next| "'\"\\".contains(*next) || (*next == ' ' && quote.is_none()));
                word.get_or_insert_default().push(escaped.unwrap_or('\\'));
            }
            ('"' | '\'', None) => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (c, Some(open)) if c == open => quote = None,
            (c, _) => word.get_or_insert_default().push(c),
        }
    }
    if quote.is_some() {
        return Err("a quote is not closed".into());
    }
    words.extend(word);
    Ok(words)
}

fn criteria(words: Vec<String>) -> Result<Vec<Criterion>, String> {
    let mut words = words.into_iter();
    let mut criteria = Vec::new();
    while let Some(word) = words.next() {
        let (name, joined) = word.split_once('=').map_or((word.as_str(), None), |(name, rest)| (name, Some(rest)));
        let negated = name.starts_with('!');
        let name = name.trim_start_matches('!').to_ascii_lowercase();
        let argument = match joined {
            _ if matches!(name.as_str(), "all" | "canonical" | "final") => String::new(),
            Some(argument) => argument.to_owned(),
            None => words.next().ok_or_else(|| format!("Match {name} needs a value"))?,
        };
        criteria.push(Criterion { negated, name, argument });
    }
    Ok(criteria)
}
