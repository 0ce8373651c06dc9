//! `defaults`: settings for each step below that has none of its own.

use super::items::signature;
use super::{Checker, Phase};
use crate::body::{Body, Retry};
use crate::eval::code::Expr;
use crate::syntax::ast::{Statement, StatementKind};

#[derive(Clone, Default)]
pub(super) struct Defaults {
    retry: Option<Retry>,
    timeout: Option<Expr>,
    lock: Option<Expr>,
}

impl Defaults {
    pub fn fill(&self, mut body: Body) -> Body {
        let retry = self.retry.as_ref().filter(|_| body.retry.is_none());
        let timeout = self.timeout.as_ref().filter(|_| body.timeout.is_none());
        let lock = self.lock.as_ref().filter(|_| body.locks.is_empty());
        let of_retry =
            retry.into_iter().flat_map(|retry| [&retry.times].into_iter().chain(&retry.delay).chain(&retry.matching));
        of_retry.chain(timeout).chain(lock).for_each(|expr| body.summary.include(expr.summary()));
        body.retry = body.retry.or(retry.cloned());
        body.timeout = body.timeout.or(timeout.cloned());
        body.locks.extend(lock.cloned());
        body
    }
}

impl Checker<'_> {
    pub(super) fn take_defaults(&mut self, statements: &[Statement]) {
        let mut verbs = Vec::new();
        for statement in statements {
            let line = match &statement.kind {
                StatementKind::Line(line) if ["retry", "timeout", "lock"].contains(&line.verb.text.as_str()) => line,
                StatementKind::Broken => continue,
                _ => {
                    self.misplaced::<()>(statement, "can't be in `defaults`", "it holds `retry`, `timeout` and `lock`");
                    continue;
                }
            };
            verbs.push(&line.verb);
            let mut given = self.line_arguments(signature(&line.verb.text), line, Phase::OnHost);
            // An output is named from where it is read, and the steps below may lie in other stages.
            for (_, value) in given.0.iter().filter(|(_, value)| !value.summary().outputs.is_empty()) {
                self.problems.error(value.span, "`defaults` can't read an output").hint("name it with a `let` above");
            }
            match line.verb.text.as_str() {
                "timeout" => self.defaults.timeout = given.take("limit"),
                "lock" => self.defaults.lock = given.take("name"),
                _ => {
                    let (delay, matching) = (given.take("delay"), given.take("matching"));
                    self.defaults.retry = given.take("times").map(|times| Retry { times, delay, matching });
                }
            }
        }
        self.refuse_repeats(verbs, "default");
    }
}
