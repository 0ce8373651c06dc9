//! Ctrl-C, SIGTERM and SIGHUP: the first stops a run at the next step boundary, and the second stops it now.

use std::sync::{Arc, Mutex};
use std::{fs, io, process};

use kflow::{Control, Verdict};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::keyboard;
use crate::screen::Screen;

#[derive(Clone)]
pub struct Signals {
    phase: Arc<Mutex<Phase>>,
    /// Cancelled by the first signal.
    pub stopping: CancellationToken,
}

enum Phase {
    /// No run is under way, so a signal ends the process with this code.
    Idle(u8),
    Running {
        control: Control,
        screen: Screen,
        received: u32,
    },
}

impl Signals {
    /// Needs a runtime.
    pub fn listen() -> io::Result<Self> {
        let phase = Arc::new(Mutex::new(Phase::Idle(Verdict::Paused.exit_code())));
        let signals = Self { phase, stopping: CancellationToken::new() };
        let hangup = (!ignores_hangup()).then(SignalKind::hangup);
        for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup) {
            let (mut stream, signals) = (signal(kind)?, signals.clone());
            tokio::spawn(async move {
                while stream.recv().await.is_some() {
                    signals.receive(kind);
                }
            });
        }
        Ok(signals)
    }

    pub fn run_begins(&self, control: Control, screen: Screen) {
        *self.phase.lock().expect("not poisoned") = Phase::Running { control, screen, received: 0 };
    }

    pub fn run_ended(&self, exit_code: u8) {
        *self.phase.lock().expect("not poisoned") = Phase::Idle(exit_code);
    }

    fn receive(&self, kind: SignalKind) {
        let exit_code = match &mut *self.phase.lock().expect("not poisoned") {
            Phase::Idle(exit_code) => *exit_code,
            // A terminal that closes sends this twice, which is not someone insisting.
            Phase::Running { received: 1.., .. } if kind == SignalKind::hangup() => return,
            Phase::Running { received: 2.., .. } => Verdict::Paused.exit_code(),
            Phase::Running { control, screen, received } => {
                *received += 1;
                if *received == 1 {
                    control.stop();
                    screen.notice("Stopping when the running steps have finished. Interrupt again to stop now.");
                } else {
                    control.stop_now();
                    screen.notice("Stopping now. Commands that are under way go on running on their hosts.");
                }
                return self.stopping.cancel();
            }
        };
        keyboard::restore();
        process::exit(exit_code.into());
    }
}

/// Whether kflow was started by `nohup`. Without `unsafe` only Linux tells.
fn ignores_hangup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & 1 == 1)
}
