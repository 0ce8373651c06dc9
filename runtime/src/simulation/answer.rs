//! Finds the answer to a command.

use std::sync::Arc;
use std::time::Duration;

use kflow_lang::CommandResult;
use kflow_lang::testing::{Pattern, Spelled};

use super::Simulation;
use crate::failure::Failure;
use crate::op::Script;

/// A command that has matched an answer's pattern.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Asked {
    pub host: String,
    pub command: Spelled,
    /// It has the command's input, environment and user.
    pub script: Script,
    /// What each `*` matched.
    pub args: Vec<String>,
    /// How often this answer has served, this time included.
    pub turn: usize,
}

/// A command that a host was sent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Heard {
    pub host: String,
    pub text: String,
    pub is_probe: bool,
    /// Its exit code. A probe that had no answer has none.
    pub code: Option<i32>,
}

#[derive(Default)]
pub(crate) struct Reply {
    pub result: CommandResult,
    pub takes: Duration,
    pub crash: bool,
    /// The answer has changed a host.
    pub has_effect: bool,
}

/// Gives `None` to leave the command to an earlier answer.
type Respond = dyn Fn(&Simulation, &Asked) -> Result<Option<Reply>, Failure> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Answer {
    pattern: Arc<Pattern>,
    times: Option<usize>,
    served: usize,
    respond: Arc<Respond>,
}

impl Answer {
    pub fn new(pattern: Pattern, times: Option<usize>, respond: Arc<Respond>) -> Answer {
        Answer { pattern: Arc::new(pattern), times, served: 0, respond }
    }
}

impl Heard {
    /// The line of a `given` that would answer it.
    pub fn answer_to_add(&self) -> String {
        let quote = if self.text.contains(['`', '#', '\\', '(', '<']) || self.text.contains("{{") { '\'' } else { '`' };
        format!("answer {quote}{}{quote}, stdout: \"\"", self.text)
    }
}

impl Simulation {
    /// A command that changes the host succeeds if it has no answer. A probe then fails, and stops the run.
    pub(crate) fn respond(&self, host: &str, script: &Script, is_probe: bool) -> Result<Reply, Failure> {
        let command = Spelled::of(&script.text);
        let text = command.text.clone();
        let reply =
            self.find_reply(Asked { host: host.into(), command, script: script.clone(), args: Vec::new(), turn: 0 });
        let reply = reply.map(|reply| reply.or_else(|| (!is_probe).then(Reply::default)));
        self.with(|inner| {
            let code = reply.as_ref().map_or(Some(1), |reply| reply.as_ref().map(|reply| reply.result.code));
            let heard = inner.heard.push_mut(Heard { host: host.into(), text, is_probe, code });
            let failure = match reply {
                Ok(Some(reply)) => return Ok(reply),
                Ok(None) => {
                    Failure::new(format!("{host} has no answer to `{}`", heard.text)).with_hint(heard.answer_to_add())
                }
                Err(mistake) => inner.mistakes.push_mut(mistake).clone(),
            };
            inner.control.iter().for_each(|control| control.stop_now());
            Err(failure)
        })
    }

    fn find_reply(&self, mut asked: Asked) -> Result<Option<Reply>, Failure> {
        let mut below = usize::MAX;
        loop {
            let found = self.on(&asked.host, |machine| {
                let earlier = machine.answers.iter().enumerate().take(below).rev();
                let mut usable = earlier.filter(|(_, answer)| answer.times.is_none_or(|times| answer.served < times));
                usable.find_map(|(index, answer)| {
                    Some((index, answer.pattern.captures(&asked.command.text)?, answer.clone()))
                })
            });
            let Some((index, args, answer)) = found else { return Ok(None) };
            (asked.args, asked.turn, below) = (args.into_iter().map(String::from).collect(), answer.served + 1, index);
            if let Some(reply) = (answer.respond)(self, &asked)? {
                self.on(&asked.host, |machine| machine.answers[index].served += 1);
                return Ok(Some(reply));
            }
        }
    }
}
