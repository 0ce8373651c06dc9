//! Probes: the questions that expressions ask a host. They never touch its state folder.

use std::time::Duration;

use kflow_lang::{CommandResult, Probe, Value};

use super::entry::Entry;
use super::look::Search;
use super::overlay::Verdict;
use super::render::script_text;
use super::session::Session;
use super::wire::{Call, printed};
use crate::action::Script;
use crate::failure::{Failure, FailureKind};
use crate::sync::locked;

/// How long after a deadline the host may take to end a command's processes and say so.
pub(super) const KILL_PATIENCE: Duration = Duration::from_secs(45);

#[derive(Clone, Copy, Debug)]
pub struct ProbeOptions {
    pub timeout: Duration,
    /// The probe is a watch's sample, which never queues behind steps.
    pub watch: bool,
}

impl Default for ProbeOptions {
    fn default() -> Self {
        ProbeOptions { timeout: Duration::from_secs(300), watch: false }
    }
}

impl Session {
    /// Asks the host afresh. A command gives its result whatever its exit code; a signal or a timeout is an error.
    pub async fn probe(&self, probe: &Probe, options: ProbeOptions) -> Result<Value, Failure> {
        let search = Search { follow: true, content: false, cached: false, urgent: options.watch };
        match probe {
            Probe::Sh { command, stdin, env } => {
                let script = Script { stdin: stdin.clone(), env: env.clone(), ..Script::new(command.script()) };
                self.sh(&script, options).await.map(Value::Result)
            }
            Probe::Facts => self.facts(options).await,
            Probe::Exists(path) => Ok(self.find(path, search).await?.status.is_some().into()),
            Probe::Read(path) => {
                let content = match self.pending_file(path).await? {
                    Some(mut entry) => self.content(&mut entry).await?.to_vec(),
                    None => self.read_file(&self.absolute(path).await?, options.watch).await?,
                };
                let not_text =
                    |_| Failure::new(format!("{path} is not UTF-8 text")).with_hint("use sha256() or `fetch`");
                String::from_utf8(content).map(Value::Text).map_err(not_text)
            }
            Probe::Sha256(path) => match self.pending_file(path).await? {
                Some(mut entry) => self.digest(&mut entry).await.map(Value::Text),
                None => self.hash_file(&self.absolute(path).await?, options.watch).await.map(Value::Text),
            },
        }
    }

    /// The file as a dry run foresees it, if a pending change touches it.
    async fn pending_file(&self, path: &str) -> Result<Option<Entry>, Failure> {
        let absolute = self.absolute(path).await?;
        if let Verdict::AskHost = locked(&self.known).overlay.judge(&absolute) {
            return Ok(None);
        }
        let entry = self.follow(path, true).await?;
        entry.status.as_ref().ok_or_else(|| Failure::new(format!("can't read {path}: it would not exist")))?;
        Ok(Some(entry))
    }

    pub(crate) async fn sh(&self, script: &Script, options: ProbeOptions) -> Result<CommandResult, Failure> {
        let call = Call::reading("k_probe").time(Some(options.timeout)).arg(script_text(script)?);
        let mut reply = self.ask(&call, options.watch, options.timeout.saturating_add(KILL_PATIENCE)).await?;
        let ending = reply.ending().ok_or_else(|| reply.failure("run the probe"))?;
        let result = ending.result;
        let failure = match (ending.verdict.as_str(), result.code) {
            ("timeout" | "survived", _) => {
                let time = humantime::format_duration(options.timeout);
                Failure::of(FailureKind::Timeout, format!("the probe timed out after {time}"))
            }
            (_, code @ 129..=159) => Failure::new(format!("the probe was ended by signal {}", code - 128)),
            _ => return Ok(result),
        };
        Err(failure.with_output(None, printed(&result)))
    }
}
