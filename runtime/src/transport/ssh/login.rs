//! Proves to a server who we are: keys, then keyboard-interactive, then a password. Some servers ask for nothing.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Interactive};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{HashAlg, PrivateKeyWithHashAlg};
use russh::{MethodKind, Signer};
use tokio::net::UnixStream;
use tokio::time::{Instant, timeout};

use super::SshSettings;
use super::handshake::{Fault, Heard, Observer, printable};
use super::keys::{Holder, Keyring, Offer};
use super::questions::Questions;

const TYPED_TRIES: usize = 3;
/// A server can't keep a login going for ever with more questions or more partial successes.
const MAX_ROUNDS: usize = 100;
/// An agent may wait for a touch or a click.
const AGENT_PATIENCE: Duration = Duration::from_secs(120);
/// The banner of a server that answers sooner is only a notice.
const BANNER_DELAY: Duration = Duration::from_secs(1);

/// A prompt with one of these wants something other than the account's password.
const ONE_TIME_WORDS: [&str; 4] = ["time", "code", "otp", "token"];

/// How long the server may take over an answer.
#[derive(Clone, Copy)]
pub(super) struct Patience<'a> {
    pub time: Duration,
    pub heard: &'a Mutex<Heard>,
    /// Shows the banner of a server that keeps us waiting.
    pub show: &'a (dyn Fn(&str) + Sync),
}

pub(super) struct Login<'a> {
    handle: &'a mut Handle<Observer>,
    settings: &'a SshSettings,
    questions: Option<&'a Questions>,
    patience: Patience<'a>,
    agent: Option<AgentClient<UnixStream>>,
    /// The host's own, or one typed for an earlier connection.
    password: Option<String>,
    typed_password: Option<String>,
    /// What was tried or left out, for the message if nothing works.
    notes: Vec<String>,
}

impl<'a> Login<'a> {
    pub fn new(
        handle: &'a mut Handle<Observer>,
        settings: &'a SshSettings,
        questions: Option<&'a Questions>,
        password: Option<&str>,
        patience: Patience<'a>,
    ) -> Self {
        let questions = questions.filter(|_| !settings.batch_mode);
        let password = password.map(str::to_owned).or_else(|| questions?.password(&account(settings)));
        Self { handle, settings, questions, patience, agent: None, password, typed_password: None, notes: Vec::new() }
    }

    /// With `password_first`, keys come last, since they have used up the server's patience before.
    pub async fn run(mut self, keyring: &Keyring, password_first: bool) -> Result<(), Fault> {
        let held = self.agent_identities().await;
        let mut offers = VecDeque::from(keyring.offers(self.settings, &held, &mut self.notes));
        let tries = if self.password.is_some() { 1 } else { self.questions.map_or(0, |_| TYPED_TRIES) };
        let (mut interactive_tries, mut password_tries) = (tries, tries);
        // Offering a key at once saves the round trip that asks which methods the server has.
        let mut allowed = vec![MethodKind::PublicKey];
        let (mut server_has_spoken, mut has_tried_none) = (false, false);
        let asks_first = password_first || !self.patience.heard.lock().unwrap().is_openssh;
        let mut methods = self.settings.methods.clone();
        methods.sort_by_key(|method| password_first && *method == MethodKind::PublicKey);
        let has_rsa_key = offers.iter().any(Offer::is_rsa);
        for _ in 0..MAX_ROUNDS {
            let has_tries = |method: &&MethodKind| match method {
                MethodKind::PublicKey => !offers.is_empty(),
                MethodKind::KeyboardInteractive => interactive_tries > 0,
                _ => password_tries > 0,
            };
            let looked_at = if server_has_spoken { usize::MAX } else { usize::from(!asks_first) };
            let next = methods.iter().filter(has_tries).take(looked_at).find(|method| allowed.contains(method));
            let answer = match next.copied() {
                Some(MethodKind::PublicKey) => {
                    let offer = offers.pop_front().expect("there is a key left");
                    let answer = self.offer(&offer).await?;
                    // The server may want a password first, and this very key afterwards.
                    if let Some(AuthResult::Failure { remaining_methods, partial_success: false }) = &answer
                        && !remaining_methods.contains(&MethodKind::PublicKey)
                    {
                        offers.push_front(offer);
                    } else if self.settings.allows_ssh_rsa && offer.is_rsa() && !offer.signs_with_sha1 {
                        // Servers list signatures that they then refuse, and old ones list none.
                        offers.push_front(Offer { signs_with_sha1: true, ..offer });
                    }
                    answer
                }
                Some(MethodKind::KeyboardInteractive) => {
                    interactive_tries -= 1;
                    Some(self.converse().await?)
                }
                Some(_) => {
                    password_tries -= 1;
                    self.send_password().await?
                }
                None if has_tried_none => break,
                None => {
                    has_tried_none = true;
                    Some(within(self.patience, self.handle.authenticate_none(&self.settings.user)).await?)
                }
            };
            match answer {
                None => {}
                Some(AuthResult::Success) => {
                    if let Some((questions, password)) = self.questions.zip(self.typed_password) {
                        questions.remember_password(account(self.settings), password);
                    }
                    return Ok(());
                }
                // This is also how russh reports a connection that has ended.
                Some(AuthResult::Failure { remaining_methods, .. }) if remaining_methods.is_empty() => {
                    return Err(russh::Error::HUP.into());
                }
                Some(AuthResult::Failure { remaining_methods, .. }) => {
                    allowed = remaining_methods.to_vec();
                    server_has_spoken = true;
                }
            }
        }
        let methods: Vec<&str> = allowed.iter().map(<&str>::from).collect();
        self.notes.dedup();
        if self.notes.is_empty() {
            self.notes.push("there was no key or password to offer".into());
        }
        if has_rsa_key && !self.settings.allows_ssh_rsa {
            self.notes
                .push("a server that knows only ssh-rsa signatures needs `PubkeyAcceptedAlgorithms +ssh-rsa`".into());
        }
        Err(Fault::Refused(format!("permission denied ({}): {}", methods.join(", "), self.notes.join("; "))))
    }

    async fn agent_identities(&mut self) -> Vec<AgentIdentity> {
        let Some(socket) = &self.settings.agent else { return Vec::new() };
        let binding = self.handle.agent_session_binding();
        let listing = async {
            let mut agent = AgentClient::connect_uds(socket).await?;
            // Keys that are limited to certain hosts need this; older agents decline it.
            if let Some(binding) = binding {
                let _ = agent.bind_session(binding, false).await;
            }
            Ok::<_, russh::keys::Error>((agent.request_identities().await?, agent))
        };
        let Ok(Ok((identities, agent))) = timeout(self.patience.time, listing).await else {
            self.notes.push(format!("the agent at {} did not answer", socket.display()));
            return Vec::new();
        };
        self.agent = Some(agent);
        identities
    }

    /// `None` if the server was left without a signature to judge.
    async fn offer(&mut self, offer: &Offer) -> Result<Option<AuthResult>, Fault> {
        let file = match &offer.holder {
            Holder::File(file) => file,
            Holder::Agent(identity) => {
                self.notes.push(format!("tried the agent's key {}", printable(identity.comment())).trim().to_owned());
                return self.propose(offer, Some(identity)).await;
            }
        };
        self.notes.push(format!("tried {}", file.path.display()));
        // Nobody should type the passphrase of a key that the server won't take.
        if file.is_locked()
            && let Some(refusal) = self.propose(offer, None).await?
        {
            return Ok(Some(refusal));
        }
        let key = match file.unlock(self.questions).await {
            Ok(key) => key,
            Err(why) => {
                self.notes.push(why);
                return Ok(None);
            }
        };
        let key = PrivateKeyWithHashAlg::new(
            key.clone(),
            self.signature_hash(key.algorithm().is_rsa() && !offer.signs_with_sha1).await?,
        );
        let user = &self.settings.user;
        Ok(Some(match offer.certificate.clone() {
            Some(certificate) => {
                within(self.patience, self.handle.authenticate_openssh_cert(user, key, certificate)).await?
            }
            None => within(self.patience, self.handle.authenticate_publickey_direct(user, key)).await?,
        }))
    }

    /// Asks whether the server would take a key, and if so lets the agent sign as `identity`.
    async fn propose(&mut self, offer: &Offer, identity: Option<&AgentIdentity>) -> Result<Option<AuthResult>, Fault> {
        let Some(public) = offer.public.clone() else { return Ok(None) };
        let hash = self.signature_hash(offer.is_rsa() && !offer.signs_with_sha1).await?;
        let patience = if identity.is_some() { AGENT_PATIENCE } else { self.patience.time };
        let mut signer = AgentSigner { agent: self.agent.take(), identity: identity.cloned() };
        let user = self.settings.user.clone();
        let answer = match offer.certificate.clone() {
            Some(certificate) => {
                timeout(patience, self.handle.authenticate_certificate_with(user, certificate, hash, &mut signer)).await
            }
            None => timeout(patience, self.handle.authenticate_publickey_with(user, public, hash, &mut signer)).await,
        };
        self.agent = signer.agent;
        match answer.map_err(|_| Fault::Silent(patience))? {
            Ok(answer) => Ok(Some(answer)),
            Err(Unsigned::LinkEnded) => Err(russh::Error::HUP.into()),
            Err(Unsigned::Declined) => {
                self.notes.extend(identity.map(|_| "the agent would not sign".to_owned()));
                Ok(None)
            }
        }
    }

    /// Without one, russh would sign RSA with SHA-1, which servers refuse.
    async fn signature_hash(&mut self, wants_one: bool) -> Result<Option<HashAlg>, Fault> {
        if !wants_one {
            return Ok(None);
        }
        Ok(within(self.patience, self.handle.best_supported_rsa_hash()).await?.unwrap_or(Some(HashAlg::Sha256)))
    }

    async fn send_password(&mut self) -> Result<Option<AuthResult>, Fault> {
        let Some(password) = self.password().await else { return Ok(None) };
        Ok(Some(within(self.patience, self.handle.authenticate_password(&self.settings.user, password)).await?))
    }

    async fn password(&mut self) -> Option<String> {
        if self.password.is_none() {
            let question = format!("Password for {}@{}", self.settings.user, self.settings.host_name);
            self.typed_password = self.questions?.ask(&question, false).await;
            // Whoever declines once is not asked again.
            self.questions = self.questions.filter(|_| self.typed_password.is_some());
        }
        let password = self.password.clone().or_else(|| self.typed_password.clone())?;
        self.notes.push("tried a password".into());
        Some(password)
    }

    async fn converse(&mut self) -> Result<AuthResult, Fault> {
        let start = self.handle.authenticate_keyboard_interactive_start(&self.settings.user, None);
        let mut reply = within(self.patience, start).await?;
        // A later prompt for a password wants a new one, or a one-time one.
        let mut password_is_due = true;
        for _ in 0..MAX_ROUNDS {
            let (instructions, prompts) = match reply {
                Interactive::Success => return Ok(AuthResult::Success),
                Interactive::Failure { remaining_methods, partial_success } => {
                    return Ok(AuthResult::Failure { remaining_methods, partial_success });
                }
                Interactive::InfoRequest { instructions, prompts, .. } => (instructions, prompts),
            };
            let mut answers = Vec::new();
            let may_be_worded_otherwise = prompts.len() == 1 && self.password.is_some();
            for prompt in prompts {
                let text = prompt.prompt.to_lowercase();
                let is_for_a_person = self.questions.is_some() && ONE_TIME_WORDS.iter().any(|word| text.contains(word));
                let wants_password = (text.contains("password") && !text.contains("time"))
                    || (may_be_worded_otherwise && !is_for_a_person);
                let answer = if password_is_due && !prompt.echo && wants_password {
                    password_is_due = false;
                    self.password().await
                } else {
                    let question = printable(&format!("{instructions} {}", prompt.prompt));
                    self.answer(question.trim_end_matches(':'), prompt.echo).await
                };
                answers.push(answer.unwrap_or_default());
            }
            reply = within(self.patience, self.handle.authenticate_keyboard_interactive_respond(answers)).await?;
        }
        Err(Fault::Refused("the server never stops asking questions".into()))
    }

    async fn answer(&mut self, question: &str, echo: bool) -> Option<String> {
        self.notes.push(format!("the server asked {question:?}"));
        self.questions?.ask(&format!("({}@{}) {question}", self.settings.user, self.settings.host_name), echo).await
    }
}

fn account(settings: &SshSettings) -> String {
    format!("{}@{}:{}", settings.user, settings.host_name, settings.port)
}

/// A server that sends a banner with a link and then falls silent waits for a person to follow it.
async fn within<T>(patience: Patience<'_>, request: impl Future<Output = Result<T, russh::Error>>) -> Result<T, Fault> {
    let (mut request, begun, mut shown) = (std::pin::pin!(request), Instant::now(), String::new());
    loop {
        if let Ok(answer) = timeout(BANNER_DELAY.min(patience.time), &mut request).await {
            return Ok(answer?);
        }
        let banner = patience.heard.lock().unwrap().last_banner.clone();
        let has_link = banner.contains("://");
        if has_link && banner != shown {
            (patience.show)(&banner);
            shown = banner;
        }
        let limit = if has_link { patience.time.max(AGENT_PATIENCE) } else { patience.time };
        if begun.elapsed() >= limit {
            return Err(Fault::Silent(limit));
        }
    }
}

/// Signs as the identity that the agent holds, which may be the bare key of a certificate in a file.
struct AgentSigner {
    agent: Option<AgentClient<UnixStream>>,
    identity: Option<AgentIdentity>,
}

enum Unsigned {
    Declined,
    LinkEnded,
}

impl From<russh::SendError> for Unsigned {
    fn from(_: russh::SendError) -> Self {
        Self::LinkEnded
    }
}

impl Signer for AgentSigner {
    type Error = Unsigned;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, Unsigned> {
        let (agent, identity) = self.agent.as_mut().zip(self.identity.as_ref()).ok_or(Unsigned::Declined)?;
        agent.sign_request(identity, hash, data).await.map_err(|_| Unsigned::Declined)
    }
}
