//! Decides whether the server that answered is the host that was meant.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use russh::Preferred;
use russh::keys::ssh_key::certificate::CertType;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};
use tokio::process::Command;

use super::known_hosts::{Entry, Files, Listing, Role, line_for};
use super::{SshOptions, SshSettings, pattern};

/// What all connections share.
pub(super) struct Trusted {
    files: Files,
    /// Hosts that were new to this process. They keep their first key even if no file records it.
    accepted: Listing,
}

impl Default for Trusted {
    fn default() -> Self {
        Self { files: Files::default(), accepted: Listing::parse("the keys accepted in this run", "") }
    }
}

/// The keys that one host may show.
pub(super) enum Expected {
    /// The host's own `host_key:`.
    Pinned(PublicKey),
    Listed(Listed),
}

pub(super) struct Listed {
    trusted: Arc<Mutex<Trusted>>,
    /// With the port, unless that is 22.
    name: String,
    bare_name: String,
    files: Vec<PathBuf>,
    entries: Vec<Arc<Entry>>,
    /// As in OpenSSH, lines without the port can vouch for a key, though they can't condemn one.
    portless_entries: Vec<Arc<Entry>>,
    accept_new: bool,
    record_in: Option<PathBuf>,
    hashed: bool,
}

pub(super) fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

impl Expected {
    pub fn pinned(text: &str) -> Result<Self, String> {
        let key = PublicKey::from_openssh(text.trim());
        key.map(Self::Pinned).map_err(|_| "its host_key is not a public key of the form `ssh-ed25519 AAAA...`".into())
    }

    pub async fn listed(
        trusted: &Arc<Mutex<Trusted>>,
        options: &SshOptions,
        settings: &SshSettings,
    ) -> Result<Self, String> {
        let (files, first) = match &options.known_hosts {
            Some(file) => (vec![file.clone()], Some(file)),
            None => {
                let files = [&settings.user_known_hosts[..], &settings.global_known_hosts].concat();
                (files, settings.user_known_hosts.first())
            }
        };
        let printed = match settings.known_hosts_command.as_ref().filter(|_| options.known_hosts.is_none()) {
            Some(line) => Listing::parse("KnownHostsCommand", &output_of(line).await?),
            None => Listing::default(),
        };
        let name = settings.known_as.clone();
        let bare_name = settings.host_key_alias.as_ref().unwrap_or(&settings.host_name).clone();
        let find =
            |name: &str| Ok::<_, String>([trusted.lock().unwrap().find(&files, name)?, printed.find(name)].concat());
        let entries = find(&name)?;
        let is_known = entries.iter().any(|entry| entry.role == Role::Host);
        let portless_entries = if is_known || name == bare_name { Vec::new() } else { find(&bare_name)? };
        Ok(Self::Listed(Listed {
            trusted: trusted.clone(),
            name,
            bare_name,
            files,
            entries,
            portless_entries,
            accept_new: options.accept_new || settings.accept_new,
            record_in: first.filter(|_| options.record_new).cloned(),
            hashed: settings.hash_known_hosts,
        }))
    }

    /// Asks for the types of key that are known first, or a server with several would look changed.
    pub fn order(&self, algorithms: &mut Preferred) {
        let known: Vec<Algorithm> = match self {
            Self::Pinned(key) => vec![key.algorithm()],
            Self::Listed(listed) => listed.keys(Role::Host).map(PublicKey::algorithm).collect(),
        };
        let family = |algorithm: &Algorithm| match algorithm {
            Algorithm::Rsa { .. } => Algorithm::Rsa { hash: None },
            other => other.clone(),
        };
        algorithms.key.to_mut().sort_by_key(|offered| !known.iter().any(|known| family(known) == family(offered)));
        if matches!(self, Self::Listed(listed) if listed.keys(Role::Authority).next().is_some()) {
            algorithms.host_key_certificates = algorithms.key.clone();
        }
    }

    pub fn verify(&self, shown: &PublicKeyOrCertificate) -> Result<(), String> {
        let key = shown.public_key();
        match self {
            Self::Pinned(pinned) if pinned.key_data() == key.key_data() => Ok(()),
            Self::Pinned(pinned) => {
                Err(format!("its host key is {}, but host_key is {}", fingerprint(&key), fingerprint(pinned)))
            }
            Self::Listed(listed) => listed.verify(&key, shown.certificate()),
        }
    }
}

impl Trusted {
    fn find(&mut self, files: &[PathBuf], name: &str) -> Result<Vec<Arc<Entry>>, String> {
        let mut entries = Vec::new();
        for file in files {
            entries.extend(self.files.find(file, name)?);
        }
        entries.extend(self.accepted.find(name));
        Ok(entries)
    }
}

impl Listed {
    fn keys(&self, role: Role) -> impl Iterator<Item = &PublicKey> {
        let entries = self.entries.iter().chain(&self.portless_entries);
        entries.filter(move |entry| entry.role == role).filter_map(|entry| entry.key.as_ref())
    }

    fn verify(&self, key: &PublicKey, certificate: Option<&Certificate>) -> Result<(), String> {
        let signer = certificate.map(Certificate::signature_key);
        let involved = |listed: &PublicKey| listed.key_data() == key.key_data() || Some(listed.key_data()) == signer;
        let revokes = |entry: &&Arc<Entry>| entry.role == Role::Revoked && entry.key.as_ref().is_some_and(involved);
        if let Some(Entry { file, line, .. }) = self.entries.iter().find(revokes).map(Arc::as_ref) {
            return Err(format!("its host key {} is revoked by {file}:{line}", fingerprint(key)));
        }
        if self.keys(Role::Host).any(|known| known.key_data() == key.key_data()) {
            return Ok(());
        }
        if let Some(certificate) = certificate
            && self.keys(Role::Authority).any(|authority| Some(authority.key_data()) == signer)
        {
            return self.check_certificate(certificate).map_err(|fault| format!("its host certificate {fault}"));
        }
        self.refuse_change(&self.entries, key)?;
        if !self.accept_new {
            let file = self.files.first().map_or("known_hosts".into(), |file| file.to_string_lossy());
            return Err(format!(
                "its host key ({} {}) is not in {file}; if that is the right key, pass --accept-new",
                key.algorithm(),
                fingerprint(key)
            ));
        }
        self.accept(key)
    }

    fn check_certificate(&self, certificate: &Certificate) -> Result<(), String> {
        let principals = certificate.valid_principals();
        if certificate.cert_type() != CertType::Host {
            Err("was issued for a user".into())
        } else if certificate.verify_signature().is_err() {
            Err("has a bad signature".into())
        } else if certificate.validate([&certificate.signature_key().fingerprint(HashAlg::Sha256)]).is_err() {
            Err("has expired or is not valid yet".into())
        } else if !principals.iter().any(|principal| pattern::matches(principal, &self.bare_name)) {
            Err(format!("is for {principals:?}, not for {}", self.bare_name))
        } else if !certificate.critical_options().is_empty() {
            Err("has critical options, which no host certificate may have".into())
        } else {
            Ok(())
        }
    }

    fn refuse_change(&self, entries: &[Arc<Entry>], key: &PublicKey) -> Result<(), String> {
        match entries.iter().find(|entry| entry.role == Role::Host).map(Arc::as_ref) {
            None => Ok(()),
            Some(Entry { key: None, file, line, .. }) => Err(format!("{file}:{line} holds a damaged key for it")),
            Some(Entry { key: Some(known), file, line, .. }) => Err(format!(
                "its host key has changed: it is {}, but {file}:{line} has {}. Another machine may be answering; \
                 if the host was reinstalled, remove the old key with `ssh-keygen -R '{}'`",
                fingerprint(key),
                fingerprint(known),
                self.name
            )),
        }
    }

    fn accept(&self, key: &PublicKey) -> Result<(), String> {
        let mut trusted = self.trusted.lock().unwrap();
        // Another connection to the same host may have come first.
        let earlier = trusted.accepted.find(&self.name);
        if earlier.iter().filter_map(|entry| entry.key.as_ref()).any(|known| known.key_data() == key.key_data()) {
            return Ok(());
        }
        self.refuse_change(&earlier, key)?;
        if let Some(file) = &self.record_in {
            let recorded = line_for(&self.name, key, self.hashed).and_then(|line| trusted.files.append(file, &line));
            recorded.map_err(|error| format!("can't record its host key in {}: {error}", file.display()))?;
        }
        trusted.accepted.add(&line_for(&self.name, key, false).map_err(|error| error.to_string())?);
        Ok(())
    }
}

async fn output_of(line: &str) -> Result<String, String> {
    let output = Command::new("/bin/sh").args(["-c", line]).stdin(Stdio::null()).kill_on_drop(true).output().await;
    match output.map_err(|error| format!("can't run KnownHostsCommand: {error}"))? {
        output if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        output => Err(format!("KnownHostsCommand failed: {}", String::from_utf8_lossy(&output.stderr).trim())),
    }
}
