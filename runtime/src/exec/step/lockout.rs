//! A step that changes how kflow itself logs in, or becomes root, must leave that possible. The connection in use would
//! not notice, so a new one is tried while the old one can still undo the step.

use super::run::StepRun;
use crate::action::Change;
use crate::failure::Failure;
use crate::op::{PathOp, Work};

const ACCOUNT_PROGRAMS: [&str; 6] = ["usermod", "userdel", "gpasswd", "groupdel", "chpasswd", "chage"];

fn bears_on_login(op: &PathOp, user: &str) -> bool {
    let path = op.before.path.as_str();
    let mut owners = op.before.status.iter().chain(&op.after).map(|status| &status.user);
    let is_key_file = path.ends_with("/.ssh") || path.contains("/authorized_keys");
    let is_own = owners.any(|owner| owner.is(user)) || path.split('/').any(|part| part == user);
    is_key_file && is_own || path.starts_with("/etc/sudoers") || path.starts_with("/etc/doas")
}

/// Notes the step's target if the change may bear on its login.
pub(super) fn notice(step: &mut StepRun, change: &Change) {
    let is_about = |user: &str| match &change.apply.0 {
        Work::Path(op) => bears_on_login(op, user),
        Work::Tree(tree) => tree.paths.iter().any(|op| bears_on_login(op, user)),
        Work::Script(script) => {
            let words = || script.text.split_whitespace().map(|word| word.trim_matches('\''));
            let program = words().next().filter(|program| ACCOUNT_PROGRAMS.contains(program));
            program
                .is_some_and(|program| ["chpasswd", "groupdel"].contains(&program) || words().any(|word| word == user))
        }
        _ => false,
    };
    if let Some(identity) = step.eval.context.journal.state().claimed.get(&step.eval.target)
        && is_about(&identity.user)
    {
        step.product.logins_changed.insert(step.eval.target.clone());
    }
}

/// `irreversible` says that the step means to shut kflow out, and `deadman` makes this test by itself.
pub(super) async fn require_way_in(step: &mut StepRun) -> Result<(), Failure> {
    let hosts = std::mem::take(&mut step.product.logins_changed);
    if hosts.is_empty() || step.body.deadman.is_some() || step.node().barrier().is_some() {
        return Ok(());
    }
    let context = step.context();
    for name in hosts {
        let fresh = context.hosts.fresh(&*context.target(&name)?);
        let tried = context.waiting(&step.eval.id, || format!("a new connection to {name}"), fresh.identity()).await;
        tried.map_err(|failure| {
            Failure::new(format!("this step would shut kflow out of {name}: {failure}"))
                .with_hint("log in with a key and a user that stay; or, if that is meant, mark the step `irreversible`")
        })?;
    }
    Ok(())
}
