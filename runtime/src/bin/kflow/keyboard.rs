//! Asks questions at the terminal. A question can be dropped at any time, which a blocking read would not allow.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use kflow::render::terminal::printable;
use rustix::fs::OFlags;
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector};

use crate::output;

/// macOS can't poll `/dev/tty`, so it is read at this interval.
const READ_EVERY: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
pub enum Echo {
    On,
    Off,
}

pub fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// One line from the person at the terminal. None if there is nobody, or they end the input.
pub async fn ask(question: &str, echo: Echo) -> Option<String> {
    if !is_attended() {
        return None;
    }
    // Opened anew, because making stdin non-blocking would do the same to the user's shell.
    let mut terminal = File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open("/dev/tty").ok()?;
    let _hidden = (echo == Echo::Off).then(Hidden::new).transpose().ok()?;
    output::eprint(&question.split('\n').map(printable).collect::<Vec<_>>().join("\n"));

    let mut line = Vec::new();
    let mut byte = [0];
    loop {
        match terminal.read(&mut byte) {
            Ok(1) if byte == *b"\n" => return Some(String::from_utf8_lossy(&line).into_owned()),
            Ok(1) => line.extend(byte),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                tokio::time::sleep(READ_EVERY).await
            }
            _ => return None,
        }
    }
}

/// Whether the answer is yes. What was typed before the question appeared is no answer to it.
pub async fn confirm(question: &str) -> bool {
    if !is_attended() || termios::tcflush(io::stdin(), QueueSelector::IFlush).is_err() {
        return false;
    }
    loop {
        let Some(answer) = ask(&format!("{question} [y/N] "), Echo::On).await else { return false };
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => return true,
            "" | "n" | "no" => return false,
            _ => {}
        }
    }
}

/// Shows typing again, before an exit that runs no destructor.
pub fn restore() {
    if is_attended() {
        // A terminal that has gone away needs no restoring.
        let _ = set_echo(Echo::On);
    }
}

/// Typing is hidden while this lives.
struct Hidden;

impl Hidden {
    fn new() -> io::Result<Self> {
        set_echo(Echo::Off).map(|()| Self)
    }
}

impl Drop for Hidden {
    fn drop(&mut self) {
        restore();
        output::eprint("\n");
    }
}

fn set_echo(echo: Echo) -> io::Result<()> {
    let mut modes = termios::tcgetattr(io::stdin())?;
    // Writing the modes would suspend a background job, so they are left alone when they are right.
    if modes.local_modes.contains(LocalModes::ECHO) != (echo == Echo::On) {
        modes.local_modes.toggle(LocalModes::ECHO);
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
    }
    Ok(())
}
