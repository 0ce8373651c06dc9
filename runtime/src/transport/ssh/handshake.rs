//! The key exchange, and what can go wrong before a login is complete.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use russh::client::{self, ChannelOpenHandle, DisconnectReason, Handle, Handler, Msg, Session};
use russh::keys::PublicKeyOrCertificate;
use russh::{Channel, Disconnect};

use super::SshSettings;
use super::dial::Stream;
use super::trust::{Expected, fingerprint};

/// Why one try to connect failed.
pub(super) enum Fault {
    /// The port answered and then hung up, as a busy or booting sshd does.
    Dropped(String),
    Silent(Duration),
    Unreachable(String),
    Refused(String),
    /// The server hung up after too many failed tries.
    OutOfTries,
}

impl From<russh::Error> for Fault {
    fn from(error: russh::Error) -> Self {
        use russh::Error::*;
        match error {
            NoCommonAlgo { kind, theirs, .. } => {
                let theirs = printable(&theirs.join(","));
                Self::Refused(format!("no {kind:?} algorithm in common; the server offers {theirs}"))
            }
            WrongServerSig => Self::Refused("the server could not prove that it holds its host key".into()),
            Version => Self::Unreachable("what answers there does not speak SSH".into()),
            InactivityTimeout => Self::Unreachable("the server stopped answering".into()),
            IO(_) | HUP | Disconnect | SendError | RecvError => {
                Self::Dropped("the server closed the connection".into())
            }
            other => Self::Dropped(other.to_string()),
        }
    }
}

/// A server's text as one short line that can't steer a terminal.
pub(super) fn printable(text: &str) -> String {
    let words: Vec<&str> = text.split(|c: char| c.is_control() || c == ' ').filter(|word| !word.is_empty()).collect();
    words.join(" ").chars().take(300).collect()
}

/// What the server has shown and said outside any channel.
#[derive(Default)]
pub(super) struct Heard {
    pub fingerprint: String,
    distrust: Option<String>,
    pub is_openssh: bool,
    pub last_banner: String,
    farewell: Option<(Disconnect, String)>,
}

impl Heard {
    /// Puts the cause in place of the bare "connection closed" that russh reports.
    pub fn explain(&mut self, fault: Fault) -> Fault {
        match (self.distrust.take(), self.farewell.take(), fault) {
            (Some(why), _, _) => Fault::Refused(why),
            (_, Some((_, words)), _) if words.contains("authentication failures") => Fault::OutOfTries,
            (_, Some((Disconnect::NoMoreAuthMethodsAvailable | Disconnect::HostNotAllowedToConnect, words)), _) => {
                Fault::Refused(format!("the server hung up: {words}"))
            }
            (_, Some((_, words)), _) => Fault::Dropped(format!("the server hung up: {words}")),
            // This is how pam_nologin says that the system is still booting.
            (_, _, Fault::Dropped(why)) if !self.last_banner.is_empty() => {
                Fault::Dropped(format!("{why} after saying: {}", self.last_banner))
            }
            (_, _, fault) => fault,
        }
    }
}

pub(super) struct Observer {
    expected: Arc<Expected>,
    heard: Arc<Mutex<Heard>>,
}

impl Handler for Observer {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let distrust = self.expected.verify(shown).err();
        let mut heard = self.heard.lock().unwrap();
        heard.fingerprint = fingerprint(&shown.public_key());
        heard.distrust = distrust;
        Ok(heard.distrust.is_none())
    }

    async fn kex_done(&mut self, _: Option<&[u8]>, _: &russh::Names, session: &mut Session) -> Result<(), Self::Error> {
        self.heard.lock().unwrap().is_openssh = session.remote_sshid().starts_with(b"SSH-2.0-OpenSSH");
        Ok(())
    }

    async fn auth_banner(&mut self, banner: &str, _: &mut Session) -> Result<(), Self::Error> {
        self.heard.lock().unwrap().last_banner = printable(banner);
        Ok(())
    }

    async fn disconnected(&mut self, reason: DisconnectReason<Self::Error>) -> Result<(), Self::Error> {
        if let DisconnectReason::ReceivedDisconnect(farewell) = reason {
            self.heard.lock().unwrap().farewell = Some((farewell.reason_code, printable(&farewell.message)));
        }
        Ok(())
    }

    /// Dropping the reply refuses: the agent is never lent to a host.
    async fn server_channel_open_agent_forward(
        &mut self,
        _: Channel<Msg>,
        _: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Commands,
    Jump,
}

pub(super) async fn exchange_keys(
    stream: Box<dyn Stream>,
    settings: &SshSettings,
    purpose: Purpose,
    expected: Arc<Expected>,
    heard: Arc<Mutex<Heard>>,
) -> Result<Handle<Observer>, Fault> {
    let mut preferred = settings.algorithms.clone();
    expected.order(&mut preferred);
    let config = client::Config {
        preferred,
        keepalive_interval: Some(settings.alive_interval),
        keepalive_max: settings.alive_count.into(),
        // Keepalives can't fire while a write is blocked; this can. It also ends the wait for a login's approval.
        inactivity_timeout: Some(settings.alive_interval * (u32::from(settings.alive_count) + 2)),
        // One full queue stops the whole connection. A tunnel's must hold all that the window of the connection
        // inside it lets through, so that one slow host can't stall the others. Queues grow only as they fill.
        channel_buffer_size: match purpose {
            Purpose::Commands => 32,
            Purpose::Jump => 8192,
        },
        ..client::Config::default()
    };
    Ok(client::connect_stream(Arc::new(config), stream, Observer { expected, heard }).await?)
}
