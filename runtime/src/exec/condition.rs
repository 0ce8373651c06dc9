//! Conditions that must hold: `require`, `check` with its polling, and a watch's samples.

use std::time::Duration;

use kflow_lang::{Check, Expr};
use tokio::time::{Instant, sleep};

use super::context::Purpose;
use super::evaluate::{Evaluator, printed};
use crate::event::Event;
use crate::failure::{Failure, FailureKind};

/// Without `every:`, tries begin this close together and slow down to `SLOWEST`.
const QUICKEST: Duration = Duration::from_millis(100);
const SLOWEST: Duration = Duration::from_secs(2);
/// A try that begins just before `within:` runs out still gets this long.
const LAST_TRY: Duration = Duration::from_secs(5);
/// How soon a wait is mentioned again, if what it sees has changed.
const REMINDER: Duration = Duration::from_secs(15);
const LONGEST_OPERAND: usize = 200;

impl Evaluator {
    /// Fails, with the operands' values and the last output, unless the condition holds now.
    pub async fn insist(&mut self, condition: &Expr, show_values: bool) -> Result<(), Failure> {
        let tested = self.test(condition).await?;
        if tested.holds {
            return Ok(());
        }
        let mut message = format!("{} does not hold", self.source(condition.span));
        for (source, value) in tested.operands.iter().filter(|_| show_values && !self.is_sensitive(condition)) {
            let value = self.context.secrets.redacted(value.quoted());
            let cut = if value.chars().nth(LONGEST_OPERAND).is_some() { "..." } else { "" };
            message += &format!("; {source} is {value:.LONGEST_OPERAND$}{cut}");
        }
        let (code, output) = self.last.as_ref().map(|result| (result.code, printed(result))).unzip();
        Err(self.at(condition.span, Failure::new(message).with_output(code, output.unwrap_or_default())))
    }

    /// Puts the author's `else:` text before the cause.
    pub async fn explain(&mut self, failure: Failure, message: Option<&Expr>) -> Failure {
        let text = match message.filter(|_| failure.can_be_explained()) {
            Some(message) => self.text(message).await.ok(),
            None => None,
        };
        failure.explained(text.as_deref())
    }

    pub async fn check(&mut self, check: &Check, show_values: bool) -> Result<(), Failure> {
        let timeout = self.timeout;
        let result = self.poll(check, show_values).await;
        self.timeout = timeout;
        match result {
            Ok(()) => Ok(()),
            Err(failure) => Err(self.explain(failure, check.message.as_ref()).await),
        }
    }

    async fn poll(&mut self, check: &Check, show_values: bool) -> Result<(), Failure> {
        // With no host to ask, a second try would find what the first did.
        let within = self.duration(check.within.as_ref()).await?.filter(|_| self.context.purpose != Purpose::Offline);
        let every = self.interval(check.every.as_ref()).await?;
        // A dry run changes nothing, so it has no reason to see whether a state lasts.
        let holds = self.duration(check.holds.as_ref()).await?.filter(|_| self.outlook.is_none()).unwrap_or_default();
        let (begun, timeout) = (Instant::now(), self.timeout);
        let (mut holding_since, mut pause, mut announced) = (None, QUICKEST, None::<(Instant, String)>);
        loop {
            // In whole seconds, as a probe's failure names it.
            let left = within.map(|within| within.saturating_sub(Duration::from_secs(begun.elapsed().as_secs())));
            self.timeout = left.map_or(timeout, |left| timeout.min(left.max(LAST_TRY)));
            let tried = self.insist(&check.condition, show_values).await;
            let left = within.unwrap_or_default().saturating_sub(begun.elapsed());
            let seen = tried.as_ref().err().map(|failure| last_seen(failure, show_values)).unwrap_or_default();
            let wait = match tried {
                Ok(()) => holds.saturating_sub(holding_since.get_or_insert_with(Instant::now).elapsed()),
                Err(failure) if matches!(failure.kind, FailureKind::Unknown | FailureKind::Paused) => {
                    return Err(failure);
                }
                Err(failure) if self.outlook.as_ref().is_some_and(|outlook| outlook.shaky.is_some()) => {
                    return Err(failure);
                }
                Err(mut failure) if left.is_zero() => {
                    if let Some(within) = within {
                        failure.message = format!("after {}: {}", humantime::format_duration(within), failure.message);
                    }
                    return Err(failure);
                }
                Err(_) => {
                    holding_since = None;
                    left
                }
            };
            if wait.is_zero() {
                return Ok(());
            }
            if announced.as_ref().is_none_or(|(when, said)| *said != seen && when.elapsed() >= REMINDER) {
                let limit = within.map(|within| format!(" (up to {})", humantime::format_duration(within)));
                let what = self.source(check.condition.span) + limit.as_deref().unwrap_or_default() + seen.as_str();
                announced = Some((Instant::now(), seen));
                self.context.emit(Event::Waiting { id: self.id.clone(), what });
            }
            sleep(every.unwrap_or(pause).min(wait)).await;
            pause = SLOWEST.min(pause * 2);
        }
    }
}

/// What a try that failed has to add to the condition's own text: its operands or its error, and its last output.
fn last_seen(failure: &Failure, shows_values: bool) -> String {
    let cause = failure.message.split_once(" does not hold").map_or(&*failure.message, |(_, operands)| operands);
    // The operands say what mattered in a good answer.
    let shows_output = shows_values && (cause.is_empty() || failure.code != Some(0));
    let last_line = failure.output.lines().rfind(|line| shows_output && !line.trim().is_empty());
    let output = last_line.filter(|line| line.contains(char::is_alphanumeric));
    let parts: Vec<_> =
        [cause.trim_start_matches("; ")].into_iter().chain(output).filter(|part| !part.is_empty()).collect();
    if parts.is_empty() { String::new() } else { format!("; last seen: {}", parts.join("; ")) }
}
