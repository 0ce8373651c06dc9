//! The flags that are saved with a run, so that `resume` and `rollback` need not repeat them.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum, ValueHint};
use kflow::{RollbackMode, Run, SavedRun};
use serde::{Deserialize, Serialize};

use crate::args::PaceArgs;
use crate::refusal::Refusal;
use crate::vault::SecretSources;

pub type FileValues = BTreeMap<PathBuf, BTreeMap<String, String>>;

const NOTE: &str = "command_line";
const VERSION: u32 = 1;

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[command(next_help_heading = "SSH")]
pub struct SshFlags {
    /// Read this file in place of ~/.ssh/config
    #[arg(long, value_name = "FILE", value_parser = absolute, value_hint = ValueHint::FilePath)]
    pub ssh_config: Option<PathBuf>,
    /// Check host keys against this file
    #[arg(long, value_name = "FILE", value_parser = absolute, value_hint = ValueHint::FilePath)]
    pub known_hosts: Option<PathBuf>,
    /// Trust and record the keys of unknown hosts. A changed key always stops the run
    #[arg(long)]
    pub accept_new: bool,
}

/// A saved path must mean the same from another folder.
fn absolute(text: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(Path::new(text))
}

#[derive(Clone, Copy, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RollbackChoice {
    /// Back to the end of the last stage or batch
    Checkpoint,
    /// Back to the start
    All,
    /// Not at all: leave it to `resume` or `rollback`
    None,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Settings {
    pub ssh: SshFlags,
    pub jobs: Option<NonZeroUsize>,
    pub rollback: Option<RollbackChoice>,
    /// The vars files that held secrets. Secrets are not saved, so each command that goes on names these again.
    pub secret_files: Vec<PathBuf>,
    /// For each vars file, a hash of each value that is not secret, as it was when the run began. Naming the file again
    /// changes only what has been edited since.
    #[serde(default)]
    pub file_values: FileValues,
    #[serde(default)]
    pub keep_going: bool,
    /// The words that begin the run anew, without `--limit` and without secrets.
    #[serde(default)]
    pub command_line: Vec<String>,
    #[serde(default)]
    pub secret_sources: SecretSources,
}

#[derive(Serialize, Deserialize)]
struct Note<T> {
    version: u32,
    settings: T,
}

impl Settings {
    /// A run that a program made through the library has none.
    pub fn of(saved: &SavedRun) -> Result<Self, Refusal> {
        let Some(note) = saved.note(NOTE) else { return Ok(Self::default()) };
        let unreadable =
            |why: String| Refusal::new(format!("can't read the flags saved with run {}: {why}", saved.summary().id));
        let note = Note::<serde_json::Value>::deserialize(note).map_err(|error| unreadable(error.to_string()))?;
        if note.version != VERSION {
            return Err(unreadable(format!("they have version {}, and this kflow reads {VERSION}", note.version)));
        }
        Self::deserialize(note.settings).map_err(|error| unreadable(error.to_string()))
    }

    /// Flags that are given now win over saved ones.
    pub fn with(self, ssh: SshFlags, pace: &PaceArgs, secret_files: Vec<PathBuf>) -> Self {
        Self {
            ssh: SshFlags {
                ssh_config: ssh.ssh_config.or(self.ssh.ssh_config),
                known_hosts: ssh.known_hosts.or(self.ssh.known_hosts),
                accept_new: ssh.accept_new || self.ssh.accept_new,
            },
            jobs: pace.jobs.or(self.jobs),
            rollback: pace.rollback.or(self.rollback),
            secret_files: if secret_files.is_empty() { self.secret_files } else { secret_files },
            keep_going: pace.keep_going || self.keep_going,
            ..self
        }
    }

    pub fn save_with(&self, run: Run) -> Result<Run, Refusal> {
        let note = serde_json::to_value(Note { version: VERSION, settings: self });
        Ok(run.note(NOTE, note.map_err(|error| Refusal::new(format!("can't save the run's flags: {error}")))?))
    }

    pub fn apply(&self, mut run: Run, pace: &PaceArgs) -> Run {
        run = run.command_line(self.command_line.clone());
        if self.keep_going {
            run = run.keep_going();
        }
        if let Some(jobs) = self.jobs {
            run = run.jobs(jobs.get());
        }
        if let Some(choice) = self.rollback {
            run = run.rollback(match choice {
                RollbackChoice::Checkpoint => RollbackMode::Checkpoint,
                RollbackChoice::All => RollbackMode::All,
                RollbackChoice::None => RollbackMode::None,
            });
        }
        if let Some(stage) = &pace.until {
            run = run.until(stage);
        }
        pace.approve.iter().fold(run, |run, step| run.approve(step))
    }
}
