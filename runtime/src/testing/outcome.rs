//! A run as a test's expressions see it, and as a failed test tells of it.

use kflow_lang::Value;

use super::Problem;
use super::lines::{list, map};
use super::runs::Ran;
use crate::event::{Event, StepReport};
use crate::failure::Failure;
use crate::outcome::Outcome;

/// What the command line exits with when it refuses a recipe or its inputs.
const REFUSED: u8 = 2;
/// Of a failed command's output.
const LAST_LINES: usize = 5;

fn word(value: impl serde::Serialize) -> Value {
    serde_json::to_value(value).map_or(Value::Unit, Value::from_json)
}

fn told(id: &str, failure: &Failure) -> String {
    let place = failure.location.as_ref().map(|at| format!(" at {}:{}", at.file, at.line)).unwrap_or_default();
    let output: Vec<_> = failure.output.lines().collect();
    let more = output[output.len().saturating_sub(LAST_LINES)..].iter().copied().chain(failure.hint.as_deref());
    more.fold(format!("{id} failed{place}: {}", failure.message), |text, line| format!("{text}\n  {line}"))
}

impl Ran {
    pub fn exit(&self) -> u8 {
        self.outcome.as_ref().map_or(REFUSED, |outcome| outcome.exit_code)
    }

    fn steps(&self) -> impl Iterator<Item = &StepReport> {
        self.events.iter().filter_map(|event| if let Event::StepFinished(step) = &**event { Some(step) } else { None })
    }

    /// Why it was refused, or what failed going forward and going back.
    fn errors(&self) -> Vec<String> {
        let Some(Outcome { problems, undos, .. }) = &self.outcome else {
            return Some(self.refusal.clone()).into_iter().filter(|why| !why.is_empty()).collect();
        };
        let backward =
            undos.iter().filter_map(|undo| Some(told(&format!("the undo of {}", undo.id), undo.failure.as_ref()?)));
        problems.iter().map(|problem| told(&problem.id, &problem.failure)).chain(backward).collect()
    }

    fn left(&self) -> impl Iterator<Item = String> {
        let undos = self.outcome.iter().flat_map(|outcome| &outcome.undos);
        undos.flat_map(|undo| undo.left.iter().map(move |left| format!("{}: {left}", undo.id)))
    }

    pub fn commands(&self, host: Option<&str>) -> Value {
        let changes = self.heard.iter().filter(|heard| !heard.is_probe && host.is_none_or(|host| heard.host == host));
        list(changes.map(|heard| heard.text.as_str()))
    }

    /// The value of `outcome`.
    pub fn value(&self) -> Value {
        let findings = self.outcome.iter().flat_map(|outcome| &outcome.findings).map(|finding| {
            let fields = map(finding.fields.iter().map(|(name, value)| (name.as_str(), value.as_str().into())));
            let (host, text) = (finding.host.as_str().into(), finding.text.as_str().into());
            map([("host", host), ("level", word(finding.level)), ("text", text), ("fields", fields)])
        });
        let undone = self.outcome.iter().flat_map(|outcome| &outcome.undos).flat_map(|undo| undo.undone.clone());
        map([
            ("exit", i64::from(self.exit()).into()),
            ("error", self.errors().join("\n").into()),
            ("changes", list(self.steps().flat_map(|step| &step.changes).map(|change| change.summary.as_str()))),
            ("undone", list(undone)),
            ("left", list(self.left())),
            ("findings", list(findings)),
            ("steps", map(self.steps().map(|step| (step.id.as_str(), word(step.status))))),
            ("outputs", map(self.outputs.iter().map(|(id, outputs)| (id.as_str(), outputs.clone().into())))),
            ("duration", self.duration.into()),
        ])
    }

    /// Adds what went wrong in the run, and its commands.
    pub fn explain(&self, mut problem: Problem) -> Problem {
        problem
            .details
            .extend(self.errors().into_iter().chain(self.left().map(|left| format!("left in place by {left}"))));
        Problem { heard: self.heard.clone(), ..problem }
    }
}
