//! What `~`, `%h`, `${NAME}` and their kin stand for in ssh_config.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use sha1::{Digest, Sha1};

pub(super) fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(|| "/".into())
}

pub(super) fn expand_home(path: &str) -> PathBuf {
    path.strip_prefix("~/").map_or_else(|| path.into(), |rest| home().join(rest))
}

/// The account's own name. `$USER` is often absent, or left over from before `su`.
pub(super) fn local_user() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let printed = Command::new("id").arg("-un").output().map(|output| output.stdout).unwrap_or_default();
        String::from_utf8_lossy(&printed).trim().to_owned()
    });
    &NAME
}

pub(super) struct Tokens<'a> {
    /// The name that was asked for.
    pub original: &'a str,
    pub host_name: String,
    pub port: u16,
    pub user: &'a str,
    pub key_alias: Option<&'a str>,
    pub jump: &'a str,
}

impl Tokens<'_> {
    /// For commands, whose `$` belongs to the shell.
    pub fn expand(&self, text: &str) -> Result<String, String> {
        self.expand_with(text, &[])
    }

    pub fn expand_with(&self, text: &str, more: &[(char, &str)]) -> Result<String, String> {
        let mut expanded = String::new();
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            if c != '%' {
                expanded.push(c);
                continue;
            }
            let letter = chars.next().unwrap_or(' ');
            let given = more.iter().find(|(name, _)| *name == letter).map(|(_, value)| (*value).to_owned());
            expanded += &given.or_else(|| self.token(letter)).ok_or_else(|| format!("unknown token %{letter}"))?;
        }
        Ok(expanded)
    }

    pub fn path(&self, text: &str) -> Result<PathBuf, String> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            let (name, after) = after.split_once('}').ok_or("${ is not closed")?;
            expanded += &self.expand(before)?;
            expanded += &std::env::var(name).map_err(|_| format!("the variable {name} is not set"))?;
            rest = after;
        }
        Ok(expand_home(&(expanded + self.expand(rest)?.as_str())))
    }

    fn token(&self, letter: char) -> Option<String> {
        let machine = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        Some(match letter {
            '%' => "%".into(),
            'C' => {
                let Self { host_name, port, user, jump, .. } = self;
                hex::encode(Sha1::digest(format!("{}{host_name}{port}{user}{jump}", machine())))
            }
            'd' => home().to_string_lossy().into_owned(),
            'h' => self.host_name.clone(),
            'i' => rustix::process::getuid().as_raw().to_string(),
            'j' => self.jump.into(),
            'k' => self.key_alias.map_or_else(|| self.original.into(), str::to_lowercase),
            'L' => machine().split('.').next()?.into(),
            'l' => machine(),
            'n' => self.original.into(),
            'p' => self.port.to_string(),
            'r' => self.user.into(),
            'u' => local_user().into(),
            _ => return None,
        })
    }
}
