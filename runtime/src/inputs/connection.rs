//! Turns a host's `ansible_*` variables into connection options. A setting that would change where or as whom
//! commands run is honoured or refused, never passed over.

use kflow_lang::Value;

use super::Vars;

/// Each option that holds text, with the variables that give it. As in Ansible, a later one wins.
const TEXT_OPTIONS: [(&str, &[&str]); 5] = [
    ("address", &["ansible_host", "ansible_ssh_host"]),
    ("user", &["ansible_user", "ansible_ssh_user"]),
    ("identity", &["ansible_private_key_file", "ansible_ssh_private_key_file"]),
    ("password", &["ansible_password", "ansible_ssh_pass", "ansible_ssh_password"]),
    ("sudo_password", &["ansible_become_password", "ansible_become_pass", "ansible_sudo_pass"]),
];

/// The flags of `ssh` that take a value, each with its keyword in ssh_config.
const SSH_FLAGS: [(&str, &str); 7] = [
    ("-J", "ProxyJump"),
    ("-b", "BindAddress"),
    ("-c", "Ciphers"),
    ("-i", "IdentityFile"),
    ("-l", "User"),
    ("-m", "MACs"),
    ("-p", "Port"),
];

pub fn is_password(variable: &str) -> bool {
    TEXT_OPTIONS.iter().any(|(option, names)| option.ends_with("password") && names.contains(&variable))
}

pub fn options(vars: &Vars) -> Result<Vars, String> {
    let settings = Settings { vars };
    let mut options = Vars::new();
    for (option, names) in TEXT_OPTIONS {
        options.extend(settings.text(names)?.map(|text| (option.into(), text.into())));
    }
    if let Some(port) = settings.text(&["ansible_port", "ansible_ssh_port"])? {
        let number = port.parse::<u16>().ok().filter(|&number| number > 0);
        options.insert("port".into(), Value::Int(number.ok_or_else(|| format!("`{port}` is not a port"))?.into()));
    }
    let mut lines = Vec::new();
    for variable in ["ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"] {
        let arguments = settings.text(&[variable])?.unwrap_or_default();
        lines.extend(config_lines(&arguments).map_err(|message| format!("{variable}: {message}"))?);
    }
    // kflow's own connection to a jump host is shared, and can ask for a password.
    let proxy = lines.iter().position(|(keyword, _)| keyword.to_lowercase().starts_with("proxy"));
    if let Some((at, jump)) = proxy.and_then(|at| Some((at, jump_host(&lines[at])?))) {
        lines.remove(at);
        options.insert("jump".into(), jump.into());
    }
    if !lines.is_empty() {
        let lines = lines.iter().map(|(keyword, value)| format!("{keyword} {value}").into());
        options.insert("ssh_options".into(), Value::List(lines.collect()));
    }
    match settings.text(&["ansible_connection"])?.as_deref().map(|kind| kind.trim_start_matches("ansible.builtin.")) {
        None | Some("ssh" | "smart" | "paramiko" | "paramiko_ssh") => {}
        Some("local") => {
            options.retain(|option, _| option == "sudo_password");
            options.insert("local".into(), true.into());
        }
        Some(other) => return Err(format!("ansible_connection is `{other}`, but kflow has only ssh and local")),
    }
    if let Some(program) = settings.becomes_root()? {
        options.insert("sudo".into(), true.into());
        options.extend((program != "sudo").then(|| ("sudo_with".into(), program.into())));
    }
    Ok(options)
}

struct Settings<'a> {
    vars: &'a Vars,
}

impl Settings<'_> {
    fn text(&self, names: &[&str]) -> Result<Option<String>, String> {
        let mut given = names.iter().rev().filter_map(|&name| self.vars.get_key_value(name));
        let Some((name, value)) = given.find(|(_, value)| **value != Value::Unit) else { return Ok(None) };
        value.why_unusable().map_or(Ok(()), Err)?;
        let text = value.to_text().ok_or_else(|| format!("{name} must be text, not {}", value.type_name()))?;
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    /// The program that makes the login root, if any does.
    fn becomes_root(&self) -> Result<Option<String>, String> {
        match self.text(&["ansible_become"])?.map(|flag| flag.to_lowercase()).as_deref() {
            None | Some("false" | "no" | "off" | "n" | "f" | "0") => return Ok(None),
            Some("true" | "yes" | "on" | "y" | "t" | "1") => {}
            Some(other) => return Err(format!("ansible_become is `{other}`, not true or false")),
        }
        if let Some(other) = self.text(&["ansible_become_user"])?.filter(|user| user != "root") {
            return Err(format!("ansible_become_user is `{other}`, but kflow has only root"));
        }
        let method = self.text(&["ansible_become_method"])?.unwrap_or_else(|| "sudo".into());
        match method.trim_start_matches("ansible.builtin.").trim_start_matches("community.general.") {
            program @ ("sudo" | "doas" | "su") => Ok(Some(program.into())),
            other => Err(format!("ansible_become_method is `{other}`, but kflow has only sudo, doas and su")),
        }
    }
}

/// Arguments for `ssh`, as the keywords and values of ssh_config.
fn config_lines(arguments: &str) -> Result<Vec<(String, String)>, String> {
    let unsupported = |what: &str| format!("kflow can't take `{what}` from here; move it to ~/.ssh/config");
    let mut words = shlex::split(arguments).ok_or("a quote is never closed")?.into_iter();
    let mut lines = Vec::new();
    while let Some(word) = words.next() {
        let (flag, attached) = word.split_at_checked(2).ok_or_else(|| unsupported(&word))?;
        let mut value = || if attached.is_empty() { words.next().unwrap_or_default() } else { attached.into() };
        let (keyword, value) = match (flag, SSH_FLAGS.iter().find(|(known, _)| *known == flag)) {
            (_, Some((_, keyword))) => ((*keyword).to_owned(), value()),
            ("-o", _) => {
                let option = value();
                let (keyword, value) = option.split_once(['=', ' ']).ok_or_else(|| unsupported(&option))?;
                (keyword.into(), value.into())
            }
            ("-4", _) if attached.is_empty() => ("AddressFamily".into(), "inet".into()),
            ("-6", _) if attached.is_empty() => ("AddressFamily".into(), "inet6".into()),
            ("-C" | "-q" | "-A", _) if attached.is_empty() => continue,
            _ => return Err(unsupported(flag)),
        };
        lines.push((keyword, value));
    }
    Ok(lines)
}

fn jump_host((keyword, value): &(String, String)) -> Option<String> {
    match keyword.to_lowercase().as_str() {
        "proxyjump" => Some(value.clone()).filter(|host| host != "none"),
        "proxycommand" => proxied_through(value),
        _ => None,
    }
}

/// The host in `ssh -W %h:%p -q HOST`, which is how Ansible's manual writes a jump.
fn proxied_through(command: &str) -> Option<String> {
    let words: Vec<_> = command.split_whitespace().filter(|&word| word != "-q").collect();
    match words[..] {
        ["ssh", "-W", "%h:%p", host] | ["ssh", host, "-W", "%h:%p"] => Some(host.into()),
        _ => None,
    }
}
