//! `after`: the steps, calls and stages that it names.

use super::access::{Link, flatten};
use super::items::signature;
use super::{Checker, Phase};
use crate::body::After;
use crate::signature::Type;
use crate::suggest::did_you_mean;
use crate::syntax::ast::{self, Line, Statement, StatementKind};

impl Checker<'_> {
    pub(super) fn after(&mut self, line: &Line) -> Vec<After> {
        self.refer(line.verb.span, None, |_| (signature("after").usage(), signature("after").doc.clone()));
        if line.arguments.is_empty() || line.arguments.iter().any(|argument| argument.name.is_some()) {
            self.problems
                .error(line.verb.span, "`after` takes the names of steps")
                .hint("it is written as: after install, configure");
        }
        line.arguments.iter().filter_map(|argument| self.after_target(&argument.value)).collect()
    }

    fn after_target(&mut self, target: &ast::Expr) -> Option<After> {
        let (root, links, _) = flatten(target);
        let Some(name) = root.as_name() else {
            return Some(After::Computed(self.typed(target, Phase::Planning, "after", Type::String)));
        };
        let Some((mut step, mut entries)) = self.find_step(name, target.span) else {
            if !self.excused(name) {
                let variable =
                    self.has_value(name).then(|| format!("for a name held in a variable, write \"{{{{ {name} }}}}\""));
                let hint = self.nearest_step(name).or(variable);
                self.problems.error(root.span, format!("there is no step, call or stage `{name}` here")).suggest(hint);
            }
            return None;
        };
        match links.get(self.descend(&mut step, &mut entries, &links)) {
            None => self.refer_to(target.span, entries[0].span),
            Some(Link::Member(_)) if entries.iter().any(|entry| entry.opaque) => {}
            Some(Link::Member(member)) => {
                let hint = did_you_mean(&member.text, self.outline.members(&entries));
                self.problems
                    .error(member.span, format!("`{}` has no step `{}`", step.path, member.text))
                    .suggest(hint);
            }
            Some(Link::Index(host)) => {
                _ = self
                    .problems
                    .error(host.span, "`after` waits for a step on all of its hosts")
                    .hint("leave out the host")
            }
        }
        Some(After::Path(step))
    }

    /// In `after a,` with `reboot` on the next line, `reboot` could be a step's name or an action.
    pub(super) fn refuse_ambiguous_commas(&mut self, statements: &[Statement]) {
        for pair in statements.windows(2) {
            if let [StatementKind::Line(first), StatementKind::Line(next)] = [&pair[0].kind, &pair[1].kind]
                && first.verb.text == "after"
                && next.arguments.is_empty()
                && self.sources.text(pair[0].span).ends_with(',')
            {
                let message = format!("`{}` could be a step to wait for, or a line of its own", next.verb.text);
                self.problems.error(next.verb.span, message).hint("join the two lines, or remove the comma");
            }
        }
    }
}
