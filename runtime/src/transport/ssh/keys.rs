//! The user's keys and certificates, from files and from the agent, in the order to offer them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use russh::keys::agent::AgentIdentity;
use russh::keys::{Certificate, Error, PrivateKey, PublicKey, decode_secret_key};
use tokio::sync::OnceCell;

use super::SshSettings;
use super::files::{Stamp, read_text};
use super::questions::Questions;

const PASSPHRASE_TRIES: usize = 3;

/// Key files are parsed and unlocked once, however many hosts use them.
#[derive(Default)]
pub(super) struct Keyring(Mutex<HashMap<PathBuf, (Stamp, Arc<KeyFile>)>>);

pub(super) struct KeyFile {
    pub path: PathBuf,
    /// Unknown for an encrypted PEM file without a `.pub` beside it.
    public: Option<PublicKey>,
    private: Private,
}

enum Private {
    Plain(Arc<PrivateKey>),
    Encrypted { text: String, unlocked: OnceCell<Result<Arc<PrivateKey>, String>> },
    Unusable(String),
    Missing,
}

/// One way to log in with a key.
pub(super) struct Offer {
    pub public: Option<PublicKey>,
    pub certificate: Option<Certificate>,
    pub holder: Holder,
    pub signs_with_sha1: bool,
}

impl Offer {
    pub fn is_rsa(&self) -> bool {
        self.public.as_ref().is_some_and(|key| key.algorithm().is_rsa())
    }
}

#[derive(Clone)]
pub(super) enum Holder {
    File(Arc<KeyFile>),
    Agent(Box<AgentIdentity>),
}

impl Keyring {
    fn file(&self, path: &Path) -> Arc<KeyFile> {
        let stamp = Stamp::of(path);
        let mut files = self.0.lock().unwrap();
        if files.get(path).is_none_or(|(seen, _)| *seen != stamp) {
            files.insert(path.to_owned(), (stamp, Arc::new(KeyFile::load(path))));
        }
        files[path].1.clone()
    }

    /// Named files come first, so that a full agent can't use up the server's patience. `notes` gets the keys left out.
    pub fn offers(&self, settings: &SshSettings, agent: &[AgentIdentity], notes: &mut Vec<String>) -> Vec<Offer> {
        let read_certificate = |path: &PathBuf| Certificate::from_openssh(read_text(path).ok()??.trim()).ok();
        let files = || settings.identity_files.iter().chain(&settings.default_identity_files);
        let beside_keys = files().map(|path| with_suffix(path, "-cert.pub"));
        let certificate_files = settings.certificate_files.iter().cloned().chain(beside_keys);
        let mut certificates: Vec<Certificate> = certificate_files.filter_map(|path| read_certificate(&path)).collect();
        certificates.extend(agent.iter().filter_map(|identity| match identity {
            AgentIdentity::Certificate { certificate, .. } => Some(certificate.clone()),
            AgentIdentity::PublicKey { .. } => None,
        }));

        let in_agent = |identity: &AgentIdentity| {
            (Some(identity.public_key().into_owned()), Holder::Agent(Box::new(identity.clone())))
        };
        let mut from_file = |path: &PathBuf, named: bool| {
            let file = self.file(path);
            let held = agent.iter().find(|identity| same_key(Some(&identity.public_key()), file.public.as_ref()));
            match (&file.private, held) {
                (Private::Plain(_), _) | (Private::Encrypted { .. }, None) => {
                    return Some((file.public.clone(), Holder::File(file.clone())));
                }
                (_, Some(identity)) => return Some(in_agent(identity)),
                (Private::Unusable(why), None) => notes.push(why.clone()),
                (Private::Missing, None) => notes.extend(named.then(|| format!("{} does not exist", path.display()))),
            }
            None
        };
        let mut keys: Vec<_> = settings.identity_files.iter().filter_map(|path| from_file(path, true)).collect();
        keys.extend(agent.iter().filter(|_| !settings.identities_only).map(in_agent));
        keys.extend(settings.default_identity_files.iter().filter_map(|path| from_file(path, false)));

        let mut offers: Vec<Offer> = Vec::new();
        for (public, holder) in keys {
            if offers.iter().any(|offer| same_key(offer.public.as_ref(), public.as_ref())) {
                continue;
            }
            let certifies = |certificate: &mut Certificate| {
                Some(certificate.public_key()) == public.as_ref().map(PublicKey::key_data)
            };
            for certificate in certificates.extract_if(.., certifies).map(Some).chain([None]) {
                offers.push(Offer {
                    public: public.clone(),
                    certificate,
                    holder: holder.clone(),
                    signs_with_sha1: false,
                });
            }
        }
        offers
    }
}

fn same_key(one: Option<&PublicKey>, other: Option<&PublicKey>) -> bool {
    one.zip(other).is_some_and(|(one, other)| one.key_data() == other.key_data())
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

impl KeyFile {
    fn load(path: &Path) -> Self {
        let unusable = |why: &str| Private::Unusable(format!("{} {why}", path.display()));
        let text = read_text(path);
        let public_in = |text: &str| {
            let inside_private = || Some(PrivateKey::from_openssh(text).ok()?.public_key().clone());
            PublicKey::from_openssh(text.trim()).ok().or_else(inside_private)
        };
        let beside = || public_in(&read_text(&with_suffix(path, ".pub")).ok()??);
        let mut public = text.as_ref().ok().and_then(|text| public_in(text.as_ref()?)).or_else(beside);
        let private = match text {
            Err(why) => Private::Unusable(why),
            Ok(None) => Private::Missing,
            Ok(Some(_)) if public.as_ref().is_some_and(|key| key.algorithm().as_str().starts_with("sk-")) => {
                unusable("is a security key, which kflow can use only through an agent")
            }
            Ok(Some(text)) => match decode_secret_key(&text, None) {
                Ok(key) => {
                    public = Some(key.public_key().clone());
                    Private::Plain(Arc::new(key))
                }
                Err(error) if matches!(error, Error::KeyIsEncrypted) || text.contains("ENCRYPTED") => {
                    Private::Encrypted { text, unlocked: OnceCell::new() }
                }
                Err(_) if PublicKey::from_openssh(text.trim()).is_ok() => {
                    unusable("is a public key that no agent holds")
                }
                Err(error) => unusable(&format!("is not a private key that kflow can read ({error})")),
            },
        };
        Self { path: path.to_owned(), public, private }
    }

    /// Whether using it would take a passphrase that has not been given yet.
    pub fn is_locked(&self) -> bool {
        matches!(&self.private, Private::Encrypted { unlocked, .. } if !matches!(unlocked.get(), Some(Ok(_))))
    }

    pub async fn unlock(&self, questions: Option<&Questions>) -> Result<Arc<PrivateKey>, String> {
        let path = self.path.display();
        let (text, unlocked) = match &self.private {
            Private::Plain(key) => return Ok(key.clone()),
            Private::Encrypted { text, unlocked } => (text, unlocked),
            Private::Unusable(_) | Private::Missing => return Err(format!("{path} holds no private key")),
        };
        let needs_passphrase = || format!("{path} needs a passphrase; add it to an agent, or run kflow at a terminal");
        if questions.is_none() && !unlocked.initialized() {
            return Err(needs_passphrase());
        }
        let ask = || async {
            for _ in 0..PASSPHRASE_TRIES {
                let answer =
                    questions.ok_or_else(needs_passphrase)?.ask(&format!("Passphrase for {path}"), false).await;
                if let Ok(key) = decode_secret_key(text, Some(&answer.ok_or_else(needs_passphrase)?)) {
                    return Ok(Arc::new(key));
                }
            }
            Err(format!("the passphrase for {path} was wrong"))
        };
        unlocked.get_or_init(ask).await.clone()
    }
}
