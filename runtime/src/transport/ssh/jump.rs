//! Jump hosts: naming them, and sharing the connections to each.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::link::Link;
use crate::transport::{Jump, LinkError, Target};

/// How long a jump connection outlives its last use, so that waiting for a host behind it needs no new logins.
const LINGER: Duration = Duration::from_secs(60);
/// sshd goes through all the tunnels of a connection for each packet, so a large fleet is spread over several.
const MOST_TUNNELS: usize = 100;
/// A login that took longer may have needed a person, who is not asked again for the sake of speed.
const UNATTENDED: Duration = Duration::from_secs(1);

/// The last hop, whose own `jump` holds the hops before it.
pub(super) fn last_hop(jump: &Jump) -> Result<Target, String> {
    let hops = match jump {
        Jump::Host(target) => return Ok((**target).clone()),
        Jump::Hops(hops) => hops,
    };
    let (earlier, hop) = hops.rsplit_once(',').map_or((None, hops.as_str()), |(earlier, hop)| (Some(earlier), hop));
    let hop = hop.trim().trim_start_matches("ssh://");
    let (user, place) = hop.rsplit_once('@').map_or((None, hop), |(user, place)| (Some(user), place));
    let (host, port) = match place.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
        _ => (place, None),
    };
    let malformed = || format!("{hop:?} is not a jump host of the form [user@]host[:port]");
    if host.is_empty() {
        return Err(malformed());
    }
    Ok(Target {
        name: host.trim_matches(['[', ']']).to_owned(),
        port: port.map(str::parse).transpose().map_err(|_| malformed())?,
        user: user.map(str::to_owned),
        jump: earlier.map(|hops| Jump::Hops(hops.to_owned())),
        ..Target::default()
    })
}

/// The same for two targets only if one connection can serve for both.
pub(super) fn route(target: &Target) -> String {
    let Target { name, addresses, port, user, identity, host_key, jump, .. } = target;
    let before = match jump {
        Some(Jump::Host(target)) => route(target),
        Some(Jump::Hops(hops)) => hops.clone(),
        None => String::new(),
    };
    format!("{:?}", (before, name, addresses, port, user, identity, host_key))
}

#[derive(Default)]
pub(super) struct SharedJump(Mutex<State>);

#[derive(Default)]
struct State {
    link: Weak<Link>,
    /// How many more tunnels it is to take.
    room: usize,
    failure: Option<(Instant, LinkError)>,
}

impl State {
    async fn log_in(&mut self, connect: impl Future<Output = Result<Link, LinkError>>) -> Result<Arc<Link>, LinkError> {
        let begun = Instant::now();
        let connected = connect.await;
        self.room = if connected.is_ok() && begun.elapsed() < UNATTENDED { MOST_TUNNELS } else { usize::MAX };
        connected.map(Arc::new)
    }
}

impl SharedJump {
    pub async fn get(&self, connect: impl Future<Output = Result<Link, LinkError>>) -> Result<Arc<Link>, LinkError> {
        let asked = Instant::now();
        let mut state = self.0.lock().await;
        let link = match (state.link.upgrade().filter(|link| !link.handle.is_closed()), &state.failure) {
            (Some(link), _) if state.room > 0 => link,
            // A jump host that allows no further connection keeps all on this one.
            (Some(full), _) => state.log_in(connect).await.unwrap_or(full),
            // All who queued behind a failed try share it, or a thousand hosts would each wait out a dead jump host.
            (None, Some((failed, error))) if *failed > asked => return Err(error.clone()),
            (None, _) => {
                let connected = state.log_in(connect).await;
                connected.inspect_err(|error| state.failure = Some((Instant::now(), error.clone())))?
            }
        };
        state.link = Arc::downgrade(&link);
        state.room -= 1;
        let lingering = link.clone();
        tokio::spawn(async move {
            tokio::time::sleep(LINGER).await;
            drop(lingering);
        });
        Ok(link)
    }
}
