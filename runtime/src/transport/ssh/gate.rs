//! Limits the logins in progress at one sshd, which drops connections beyond its `MaxStartups`.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::handshake::Fault;

/// sshd's default starts to drop at 10.
const WIDTH: usize = 8;
/// A login that takes longer gives up its place, so that hung hosts can't keep others out.
const LONGEST_TURN: Duration = Duration::from_secs(5);

pub(super) struct Gate {
    places: Semaphore,
    width: AtomicUsize,
}

impl Default for Gate {
    fn default() -> Self {
        Self { places: Semaphore::new(WIDTH), width: AtomicUsize::new(WIDTH) }
    }
}

impl Gate {
    /// Runs `login` in its turn. Each dropped login narrows the gate, down to one at a time.
    pub async fn pass<T, F: Future<Output = Result<T, Fault>>>(&self, login: impl FnOnce() -> F) -> Result<T, Fault> {
        let place = self.places.acquire().await.expect("the semaphore is never closed");
        // Boxed, so that the many who wait stay small.
        let mut login = Box::pin(login());
        let Ok(result) = timeout(LONGEST_TURN, &mut login).await else {
            drop(place);
            return login.await;
        };
        let narrower = |width| (width > 1).then(|| width - 1);
        if matches!(result, Err(Fault::Dropped(_)))
            && self.width.try_update(Ordering::Relaxed, Ordering::Relaxed, narrower).is_ok()
        {
            place.forget();
        }
        result
    }
}
