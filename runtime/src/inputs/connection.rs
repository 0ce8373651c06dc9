//! Turns a host's `ansible_*` variables into connection options. A setting that would change where or as whom
//! commands run is honoured or refused, never passed over.

use std::sync::LazyLock;

use kflow_lang::{InventoryHost, Value};
use regex::Regex;

use super::Vars;

const MAX_REFERENCE_DEPTH: usize = 8;
const MAX_SETTING_BYTES: usize = 4096;

/// Each option that holds text, with the variables that give it. As in Ansible, a later one wins.
const TEXT_OPTIONS: [(&str, &[&str]); 5] = [
    ("address", &["ansible_host", "ansible_ssh_host"]),
    ("user", &["ansible_user", "ansible_ssh_user"]),
    ("identity", &["ansible_private_key_file", "ansible_ssh_private_key_file"]),
    ("password", &["ansible_password", "ansible_ssh_pass", "ansible_ssh_password"]),
    ("sudo_password", &["ansible_become_password", "ansible_become_pass", "ansible_sudo_pass"]),
];

/// Options that tune OpenSSH or loosen its checks. Without them kflow reaches the same host as the same user.
const HARMLESS_SSH_OPTIONS: [&str; 13] = [
    "batchmode",
    "compression",
    "connectionattempts",
    "connecttimeout",
    "controlmaster",
    "controlpath",
    "controlpersist",
    "forwardagent",
    "identitiesonly",
    "loglevel",
    "serveralivecountmax",
    "serveraliveinterval",
    "stricthostkeychecking",
];

pub fn host(name: &str, mut vars: Vars) -> Result<InventoryHost, String> {
    let mut settings = Settings { host: name, vars: &vars, read: Vec::new() };
    let mut options = Vars::new();
    let mut hidden = Vec::new();
    for (option, names) in TEXT_OPTIONS {
        settings.read.clear();
        options.extend(settings.text(names)?.map(|text| (option.into(), text.into())));
        // Variables are shown and saved, so passwords must not stay among them.
        if option.ends_with("password") {
            hidden.extend(names.iter().map(|&name| name.to_owned()).chain(settings.read.drain(..)));
        }
    }
    if let Some(port) = settings.text(&["ansible_port", "ansible_ssh_port"])? {
        let number = port.parse::<u16>().ok().filter(|&number| number > 0);
        options.insert("port".into(), Value::Int(number.ok_or_else(|| format!("`{port}` is not a port"))?.into()));
    }
    for variable in ["ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"] {
        let arguments = settings.text(&[variable])?.unwrap_or_default();
        let jump = jump_host(&arguments).map_err(|message| format!("{variable}: {message}"))?;
        options.extend(jump.map(|jump| ("jump".into(), jump.into())));
    }
    match settings.text(&["ansible_connection"])?.as_deref().map(|kind| kind.trim_start_matches("ansible.builtin.")) {
        None | Some("ssh" | "smart" | "paramiko" | "paramiko_ssh") => {}
        Some("local") => {
            options.retain(|option, _| option == "sudo_password");
            options.insert("local".into(), true.into());
        }
        Some(other) => return Err(format!("ansible_connection is `{other}`, but kflow has only ssh and local")),
    }
    if settings.becomes_root()? {
        options.insert("sudo".into(), true.into());
    }
    vars.retain(|name, _| !hidden.contains(name));
    Ok(InventoryHost { options, vars })
}

struct Settings<'a> {
    host: &'a str,
    vars: &'a Vars,
    /// The variables that `{{ name }}` has led to.
    read: Vec<String>,
}

impl Settings<'_> {
    fn text(&mut self, names: &[&str]) -> Result<Option<String>, String> {
        let given = names.iter().rfind(|&&name| self.vars.get(name).is_some_and(|value| *value != Value::Unit));
        let Some(name) = given else { return Ok(None) };
        let text = self.resolve(name, 0).map_err(|message| format!("{name} {message}"))?;
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    /// A variable's text, with each plain `{{ other }}` filled in.
    fn resolve(&mut self, name: &str, depth: usize) -> Result<String, String> {
        static REFERENCE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\{\{\s*(\w+)\s*\}\}|\{[{%]").expect("the pattern is valid"));
        let value = match self.vars.get(name) {
            None if name == "inventory_hostname" => return Ok(self.host.into()),
            None => return Err(format!("needs the variable `{name}`, which is not set")),
            Some(value) => value,
        };
        let text = value.to_text().ok_or_else(|| format!("must be text, not {}", value.type_name()))?;
        let (mut filled, mut copied) = (String::new(), 0);
        for found in REFERENCE.captures_iter(&text) {
            let other = found.get(1).ok_or("holds Jinja, of which kflow fills in only a plain {{ name }}")?.as_str();
            if depth == MAX_REFERENCE_DEPTH || filled.len() > MAX_SETTING_BYTES {
                return Err("is defined by itself, or by too many other variables".into());
            }
            self.read.push(other.into());
            filled += &text[copied..found.get_match().start()];
            filled += self.resolve(other, depth + 1)?.as_str();
            copied = found.get_match().end();
        }
        Ok(filled + &text[copied..])
    }

    fn becomes_root(&mut self) -> Result<bool, String> {
        match self.text(&["ansible_become"])?.map(|flag| flag.to_lowercase()).as_deref() {
            None | Some("false" | "no" | "off" | "n" | "f" | "0") => return Ok(false),
            Some("true" | "yes" | "on" | "y" | "t" | "1") => {}
            Some(other) => return Err(format!("ansible_become is `{other}`, not true or false")),
        }
        for (variable, supported) in [("ansible_become_method", "sudo"), ("ansible_become_user", "root")] {
            let given = self.text(&[variable])?;
            if let Some(other) = given.filter(|given| given.trim_start_matches("ansible.builtin.") != supported) {
                return Err(format!("{variable} is `{other}`, but kflow has only {supported}"));
            }
        }
        Ok(true)
    }
}

/// The jump host that arguments for `ssh` name, if any.
fn jump_host(arguments: &str) -> Result<Option<String>, String> {
    let unsupported = |what: &str| format!("kflow can't take `{what}` from here; move it to ~/.ssh/config");
    let mut words = shlex::split(arguments).ok_or("a quote is never closed")?.into_iter();
    let mut jump = None;
    while let Some(word) = words.next() {
        let (flag, attached) = word.split_at_checked(2).ok_or_else(|| unsupported(&word))?;
        if ["-C", "-q", "-A"].contains(&word.as_str()) {
            continue;
        }
        let value = if attached.is_empty() { words.next().unwrap_or_default() } else { attached.into() };
        let (option, value) = match flag {
            "-J" => ("ProxyJump", value.as_str()),
            "-o" => value.split_once(['=', ' ']).ok_or_else(|| unsupported(&value))?,
            _ => return Err(unsupported(flag)),
        };
        match option.to_lowercase().as_str() {
            "proxyjump" => jump = Some(value.to_owned()).filter(|host| host != "none"),
            "proxycommand" => jump = Some(proxied_through(value).ok_or_else(|| unsupported(option))?),
            "userknownhostsfile" if value == "/dev/null" => {}
            lowercase if HARMLESS_SSH_OPTIONS.contains(&lowercase) => {}
            _ => return Err(unsupported(option)),
        }
    }
    Ok(jump)
}

/// The host in `ssh -W %h:%p -q HOST`, which is how Ansible's manual writes a jump.
fn proxied_through(command: &str) -> Option<String> {
    let words: Vec<_> = command.split_whitespace().filter(|&word| word != "-q").collect();
    match words[..] {
        ["ssh", "-W", "%h:%p", host] | ["ssh", host, "-W", "%h:%p"] => Some(host.into()),
        _ => None,
    }
}
