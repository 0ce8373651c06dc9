//! What a step must keep to itself, because it may hold a secret that redaction does not know yet.

use std::collections::HashSet;
use std::sync::Arc;

use kflow_lang::lower::{Line, LineId, Routine, flatten};

use crate::exec::evaluate::Evaluator;
use crate::failure::Failure;

pub(in crate::exec) struct Secrecy {
    /// The step makes secrets, so the values that it reads from hosts are kept out of the journal.
    pub makes_secrets: bool,
    /// What commands print is not shown.
    pub withholds: bool,
    /// Once the last `secret()` has been passed, redaction knows every secret, and output can be shown again.
    last_marking: Option<LineId>,
    /// Variables whose values may hold a secret that can't be recognised.
    pub hidden_locals: HashSet<String>,
}

fn has_secret_output(line: &Line) -> bool {
    line.as_act().is_some_and(|act| act.call.arguments.iter().any(|(name, _)| name == "secret"))
}

impl Secrecy {
    pub fn new(eval: &Evaluator, routine: &Arc<Routine>) -> Self {
        let marks = |line: &Line| line.expressions().into_iter().any(|expr| eval.uses(expr).secrets);
        let is_secret = |line: &Line| marks(line) || has_secret_output(line);
        let routines = routine.with_definitions();
        let in_actions = routines[1..].iter().flat_map(|routine| routine.all_lines()).any(is_secret);
        let makes_secrets = in_actions || routine.all_lines().into_iter().any(is_secret);
        let can_show = makes_secrets && !in_actions && !flatten(&routine.lines).into_iter().any(has_secret_output);
        let holds_marking = |line: &&Line| can_show && flatten(std::slice::from_ref(line)).into_iter().any(marks);
        let last_marking = routine.lines.iter().rfind(holds_marking).map(|line| line.id);
        Self { makes_secrets, withholds: makes_secrets, last_marking, hidden_locals: HashSet::new() }
    }

    pub fn pass(&mut self, line: &Line) {
        self.withholds &= self.last_marking != Some(line.id);
    }

    pub fn withhold_output(&self, mut failure: Failure) -> Failure {
        if self.withholds && !failure.output.is_empty() {
            failure.output = "(withheld, because this step handles secrets)".into();
        }
        failure
    }
}
