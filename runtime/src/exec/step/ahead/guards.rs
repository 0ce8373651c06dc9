//! Asks the guards of steps that do nothing else as long as their guards hold.

use std::time::Duration;

use kflow_lang::lower::{Form, Line};
use kflow_lang::shell::quote;
use kflow_lang::{Expr, Kind};
use petgraph::graph::NodeIndex;

use super::{Lead, Leads, MOST_AT_ONCE, offline};
use crate::exec::evaluate::NOT_EXECUTABLE;
use crate::exec::step::run::StepRun;
use crate::host::{Host, ProbeOptions};
use crate::op::{Script, without_comments};

/// After this each step asks its own guard, so that a slow one is waited for under its own name.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn can_join(lines: &[Line]) -> bool {
    split_guard(lines).is_some()
}

fn split_guard(lines: &[Line]) -> Option<(&Expr, &[Line])> {
    let [Line { form: Form::Plain(Kind::Unless(condition)), .. }, rest @ ..] = lines else { return None };
    Some((condition, rest))
}

pub(super) async fn ask_together(host: &dyn Host, steps: impl Iterator<Item = (NodeIndex, Box<StepRun>)>) -> Leads {
    let (mut nodes, mut script) = (Vec::new(), String::from("k_guards"));
    for (node, step) in steps.take(MOST_AT_ONCE) {
        let Some((condition, rest)) = split_guard(&step.body.routine.lines) else { break };
        let Some(guard) = offline::command_of(&step.eval, condition).filter(|guard| guard.user().is_none()) else {
            break;
        };
        nodes.push(node);
        script.extend([" ", &quote(guard.script())]);
        if !rest.iter().all(is_left_out_when_done) {
            break;
        }
    }
    if nodes.len() < 2 {
        return Leads::new();
    }
    let script = Script::new(without_comments(&[include_str!("guards.sh")]) + script.as_str());
    let Ok(answer) = host.sh(&script, ProbeOptions { timeout: PATIENCE, watch: false }).await else {
        return nodes.into_iter().map(|node| (node, Lead::default())).collect();
    };
    // A higher code is neither true nor false, and the step's own try has the output to say why.
    let verdict = |code: &str| code.parse::<i32>().ok().filter(|&code| code < NOT_EXECUTABLE).map(|code| code == 0);
    let leads = answer.stdout.lines().map(|code| Lead { guard: verdict(code), ..Lead::default() });
    nodes.into_iter().zip(leads).collect()
}

fn is_left_out_when_done(line: &Line) -> bool {
    matches!(line.form, Form::Act(_) | Form::Undo(_) | Form::Plain(Kind::Irreversible(_) | Kind::Confirm(_)))
}
