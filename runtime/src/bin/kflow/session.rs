//! Connects a run to the outside: the screen, the keyboard and signals.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use kflow::transport::{Prompt, Ssh, SshOptions};
use kflow::{Event, Kflow, Operator, Outcome, Run, StepReport};
use tokio_util::sync::CancellationToken;

use crate::context::Context;
use crate::keyboard::{self, Echo};
use crate::output;
use crate::refusal::{self, Refusal};
use crate::screen::summary::{Occasion, Summary};
use crate::screen::{Mode, Screen};
use crate::settings::SshFlags;
use crate::signals::Signals;

pub struct Session {
    pub context: Context,
    mode: Mode,
    screen: Screen,
    signals: Signals,
    person: Person,
}

/// How a run ended, and for a dry run each step's verdict.
pub struct Ended {
    pub outcome: Outcome,
    pub reports: Vec<StepReport>,
}

impl Session {
    /// Starts the runtime and the screen, which only the commands that reach hosts pay for.
    pub fn open(
        context: &Context,
        mode: Mode,
        work: impl AsyncFnOnce(&Self) -> Result<u8, Refusal>,
    ) -> Result<u8, Refusal> {
        let cannot_start = |error: std::io::Error| Refusal::new(format!("can't start: {error}"));
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(cannot_start)?;
        let result = runtime.block_on(async {
            let signals = Signals::listen().map_err(cannot_start)?;
            let screen = Screen::start(context, mode).map_err(cannot_start)?;
            let person = Person { screen: screen.clone(), stopping: signals.stopping.clone(), turn: Arc::default() };
            let session = Self { context: context.clone(), mode, screen, signals, person };
            let result = work(&session).await;
            session.screen.drained().await;
            result
        });
        // A name lookup that nobody waits for any more must not hold up the exit.
        runtime.shutdown_background();
        result
    }

    pub fn kflow(&self, flags: &SshFlags, occasion: Occasion) -> Kflow {
        let ssh = Ssh::new(SshOptions {
            config: flags.ssh_config.clone(),
            known_hosts: flags.known_hosts.clone(),
            accept_new: flags.accept_new,
            record_new: !occasion.is_preview(),
            prompt: keyboard::is_attended().then(|| Arc::new(self.person.clone()) as Arc<dyn Prompt>),
        });
        let screen = self.screen.clone();
        self.context.kflow_over(ssh.on_banner(move |host, banner| screen.notice(format!("{host} says: {banner}"))))
    }

    /// Carries a run to its end. Everything that it showed has been written when this returns.
    pub async fn drive(&self, run: Run, secret_files: &[PathBuf]) -> Result<Ended, Refusal> {
        let reports = Arc::new(Mutex::new(Vec::new()));
        let observer = {
            let (screen, reports, keeps_reports) = (self.screen.clone(), reports.clone(), self.mode.keeps_reports());
            let (context, secret_files) = (self.context.clone(), secret_files.to_vec());
            move |event: &Event| {
                let mut event = event.clone();
                match &mut event {
                    Event::StepFinished(report) if keeps_reports => {
                        reports.lock().expect("not poisoned").push(report.clone())
                    }
                    Event::RunFinished(outcome) => context.complete(&mut outcome.next, &secret_files),
                    _ => {}
                }
                screen.show(event);
            }
        };
        self.screen.follow(run.plan());
        let mut run = run.observer(observer);
        if keyboard::is_attended() {
            run = run.operator(self.person.clone());
        }
        self.signals.run_begins(run.control(), self.screen.clone());
        let result = run.await;
        self.signals.run_ended(result.as_ref().map_or(refusal::EXIT_CODE, |outcome| outcome.exit_code));
        self.screen.drained().await;

        let mut outcome = result?;
        self.context.complete(&mut outcome.next, secret_files);
        let reports = std::mem::take(&mut *reports.lock().expect("not poisoned"));
        Ok(Ended { outcome, reports })
    }

    /// Like `drive`, for a preview that nobody has asked to see.
    pub async fn drive_unseen(&self, run: Run) -> Result<Outcome, Refusal> {
        self.signals.run_begins(run.control(), self.screen.clone());
        let result = run.await;
        self.signals.run_ended(refusal::EXIT_CODE);
        Ok(result?)
    }

    pub async fn confirm(&self, question: &str) -> bool {
        // Ctrl-C at the question is a no.
        self.signals.run_ended(refusal::EXIT_CODE);
        self.person.answer(keyboard::confirm(question)).await == Some(true)
    }

    pub fn is_stopping(&self) -> bool {
        self.signals.stopping.is_cancelled()
    }

    /// Shows the closing summary and gives the run's exit code, which a broken stdout doesn't change.
    pub fn close(&self, outcome: &Outcome, occasion: Occasion) -> u8 {
        let context = &self.context;
        let text = |palette| output::joined(Summary { outcome, occasion, palette, verbose: context.verbose }.lines());
        match self.mode {
            Mode::Log | Mode::Preview => self.screen.write(text(context.stdout)),
            Mode::Json | Mode::Aside if outcome.exit_code != 0 => output::eprint(&text(context.stderr)),
            Mode::Json | Mode::Aside => {}
        }
        outcome.exit_code
    }

    pub fn write(&self, text: String) {
        self.screen.write(text);
    }
}

/// The person at the terminal.
#[derive(Clone)]
struct Person {
    screen: Screen,
    stopping: CancellationToken,
    /// SSH and `confirm` may want an answer at the same moment.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Person {
    async fn answer<T>(&self, asking: impl Future<Output = T>) -> Option<T> {
        let answer = async {
            let _turn = self.turn.lock().await;
            let _held = self.screen.hold().await;
            asking.await
        };
        self.stopping.run_until_cancelled(answer).await
    }
}

#[async_trait]
impl Operator for Person {
    async fn confirm(&self, step: &str, question: &str) -> bool {
        self.answer(keyboard::confirm(&format!("? {step}: {}", question.trim_end()))).await == Some(true)
    }
}

#[async_trait]
impl Prompt for Person {
    async fn ask(&self, question: &str, echo: bool) -> Option<String> {
        let question = format!("{} ", question.trim_end());
        self.answer(keyboard::ask(&question, if echo { Echo::On } else { Echo::Off })).await?
    }
}
