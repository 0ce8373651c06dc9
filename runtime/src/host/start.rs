//! Starts a host's `sh` through any login shell, and through sudo, doas or su.

use std::time::Duration;

use kflow_lang::shell::quote;

use super::program::READING;
use super::render::exports;
use super::route::{Elevation, Route};
use super::shell::Shell;
use super::wire::Reply;
use crate::op::random_name;
use crate::transport::{Connection, LinkError};

/// A login that prints, a sudo that asks a directory server and a busy host all fit in this.
const START_PATIENCE: Duration = Duration::from_secs(90);

pub(super) enum StartError {
    Link(LinkError),
    /// sudo's policy is `requiretty`, or doas is to read a password.
    NeedsTerminal,
    /// Asking again could lock the account.
    WrongPassword,
    Failed {
        message: String,
        hint: Option<&'static str>,
    },
}

/// The command for the login shell. Its single-quoted words hold no quote, backslash, `!` or newline, so that csh and
/// fish read it as sh does. `setsid` lets a change outlive the link.
fn start_command(route: &Route, terminal: bool, nonce: &str) -> String {
    let inner = match terminal {
        true => r#"stty raw -echo; echo "$1"-ready; cat | setsid sh -s "$2""#,
        false => r#"echo "$1"-ready; setsid sh -s "$2"; exit"#,
    };
    // Only sudo can be given a prompt. The others' own is looked for after a mark, and in English.
    let elevate = match (route.elevation, route.sudo_password.is_some()) {
        (Elevation::Sudo, false) => r#"set -- sudo -n -H -- "$@""#,
        (Elevation::Sudo, true) => r#"set -- sudo -S -p "$0"-password -H -- "$@""#,
        (Elevation::Doas, false) => r#"set -- doas -n -- "$@""#,
        (Elevation::Doas, true) => r#"echo "$0"-asking; set -- env LANGUAGE=C doas -- "$@""#,
        (Elevation::Su, _) => r#"echo "$0"-asking; set -- env LANGUAGE=C su -s /bin/sh -c "$3" -- root "$4" "$5" "$6""#,
    };
    let elevate = if route.sudo { format!(r#"[ "$(id -u)" = 0 ] || {{ {elevate}; }}; "#) } else { String::new() };
    let outer = format!(r#"exec 2>&1; set -- sh -c "$1" kflow "$0" "$KFLOW_HOST_STATE_DIR"; {elevate}exec "$@""#);
    format!("exec sh -c '{outer}' {nonce} '{inner}'")
}

impl Shell {
    /// Starts a shell, and gives its reply to `k_hello` with these arguments.
    pub async fn start(
        connection: &dyn Connection,
        route: &Route,
        terminal: bool,
        hello: impl FnOnce(&str) -> String,
    ) -> Result<(Shell, Reply), StartError> {
        let has_password = route.sudo && route.sudo_password.is_some();
        if has_password && route.elevation == Elevation::Doas && !terminal {
            return Err(StartError::NeedsTerminal);
        }
        let env = exports(&route.env).map_err(|failure| StartError::Failed { message: failure.message, hint: None })?;
        let (nonce, mark) = (random_name(), random_name());
        let channel = connection.open(&start_command(route, terminal, &nonce), terminal).await;
        let mut shell = Shell::new(channel.map_err(StartError::Link)?, &mark);
        let program = format!(
            "{{ exec 3>&1 4<&0 >/dev/null 2>&1\nk_env={}\n{}{} 2>&3 </dev/null; k_say \"end $?\"; }}\n",
            quote(&env),
            *READING,
            hello(&mark)
        );
        // Sending the program at once saves a round trip, but it would be taken for a password.
        let waits = terminal || has_password || (route.sudo && route.elevation == Elevation::Su);
        let greeting = async {
            if waits {
                shell.await_start(route, &nonce).await?;
            }
            let reply = shell.greet(&program, (!waits).then(|| format!("{nonce}-ready")).as_deref()).await;
            reply.map_err(|_| shell.why_it_ended(route))
        };
        match tokio::time::timeout(START_PATIENCE, greeting).await {
            Ok(reply) => Ok((shell, reply?)),
            Err(_) => Err(StartError::Failed {
                message: format!(
                    "the login did not start `sh` in {} seconds{}",
                    START_PATIENCE.as_secs(),
                    shell.last_words()
                ),
                hint: Some("look for a login script that waits for input"),
            }),
        }
    }

    async fn await_start(&mut self, route: &Route, nonce: &str) -> Result<(), StartError> {
        let (ready, asking) = (format!("{nonce}-ready"), format!("{nonce}-asking"));
        let (mut prompt, mut answered) = (format!("{nonce}-password"), false);
        loop {
            match (self.skip_to(&[&ready, &asking, &prompt]).await, &route.sudo_password) {
                (Ok(0), _) => return Ok(()),
                (Ok(1), _) => prompt = "assword:".into(),
                (Ok(_), Some(password)) if !answered => answered = self.type_line(password).await.is_ok(),
                (Ok(_), Some(_)) => return Err(StartError::WrongPassword),
                (Ok(_), None) => return Err(wants_password(route, "")),
                (Err(_), _) => {
                    let said = self.last_words();
                    let is_wrong =
                        said.contains("incorrect password") || (answered && said.contains("Authentication fail"));
                    return Err(if is_wrong { StartError::WrongPassword } else { self.why_it_ended(route) });
                }
            }
        }
    }

    fn why_it_ended(&self, route: &Route) -> StartError {
        let (said, program) = (self.last_words(), route.elevation.program());
        let failed = |what: &str| StartError::Failed { message: format!("{what}{said}"), hint: None };
        let says = |texts: &[&str]| route.sudo && texts.iter().any(|text| said.contains(text));
        if said.is_empty() {
            StartError::Link(LinkError::Unreachable("the session closed before `sh` started".into()))
        } else if says(&["must have a tty", "must be run from a terminal"]) {
            StartError::NeedsTerminal
        } else if says(&["password is required", "authentication is required", "Authentication required"]) {
            wants_password(route, &said)
        } else if says(&[program]) {
            failed(&format!("{program} failed"))
        } else {
            failed("the login did not start `sh`")
        }
    }
}

fn wants_password(route: &Route, said: &str) -> StartError {
    let message = format!("{} wants a password{said}", route.elevation.program());
    StartError::Failed { message, hint: Some("give the host `sudo_password:`") }
}
