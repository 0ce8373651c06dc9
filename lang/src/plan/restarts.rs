//! Mistakes that show only when a recipe's steps are seen together: in rolling stages, and around restarts.

use super::Planner;
use super::expand::Unit;
use super::fleet::HostSet;
use crate::source::Span;

impl Planner<'_> {
    /// Steps are undone last first, so a step that only restarts does so while the files before it are still new.
    /// `unapplied` holds the file changes that no restart of their own step follows.
    pub(super) fn check_restarts<'a>(&mut self, units: &'a [Unit], unapplied: &mut Vec<(&'a HostSet, Span)>) {
        for unit in units {
            match unit {
                Unit::Step { hosts, body, .. } => {
                    let cause = || unapplied.iter().rfind(|(others, _)| !hosts.is_disjoint(others));
                    if let Some((restart, &(_, change))) = body.bare_restart.and_then(|at| Some((at, cause()?))) {
                        let message =
                            "a rollback would repeat this restart before it restores the files of earlier steps";
                        let hint =
                            "change the files and restart in one step, with `restart: changed` or `reload: changed`";
                        self.problems.warning(restart, message).related("one is changed at", change).hint(hint);
                    }
                    unapplied.extend(body.file_change.filter(|_| body.restart.is_none()).map(|at| (hosts, at)));
                }
                Unit::Sequence(units) | Unit::Parallel(units) => self.check_restarts(units, unapplied),
                Unit::Stage(stage) => self.check_restarts(&stage.units, unapplied),
                // A task's files are its own business.
                Unit::Call { units, .. } => self.check_restarts(units, &mut Vec::new()),
            }
        }
    }

    pub(super) fn check_rolling(&mut self, unit: &Unit, watched: bool) {
        let (units, watched) = match unit {
            Unit::Step { .. } => return,
            Unit::Call { units, .. } | Unit::Sequence(units) | Unit::Parallel(units) => (units, watched),
            Unit::Stage(stage) => (&stage.units, watched || !stage.watches.is_empty()),
        };
        units.iter().for_each(|inner| self.check_rolling(inner, watched));
        let Unit::Stage(stage) = unit else { return };
        let (Some(rolling), Some(members)) = (&stage.rolling, &stage.hosts) else { return };
        let (mut restart, mut checked) = (None, watched);
        unit.visit(&mut |inner| match inner {
            Unit::Step { name, hosts, body, span, .. } => {
                restart = restart.or(body.restart);
                checked |= body.has_check;
                // It would be in no batch, and so would silently never run.
                if let Some(&outsider) = hosts.difference(members).next() {
                    let host = &self.scene.fleet.hosts[outsider].name;
                    let message = format!(
                        "the step `{name}` is on {host}, which is not a host of the rolling stage `{}`",
                        stage.name
                    );
                    self.problems
                        .error(*span, message)
                        .hint("leave it on the stage's hosts, and reach the other with `via`");
                }
            }
            Unit::Stage(inner) => checked |= !inner.watches.is_empty(),
            _ => {}
        });
        if restart.is_some() && !checked {
            let problem = self.problems.warning(
                rolling.span,
                "this stage restarts something on host after host, and never checks that it came back",
            );
            problem.related("the restart is at", restart).hint("add a `check` after the restart, or a `watch`");
        }
    }
}
