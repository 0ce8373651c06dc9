//! Actions that are written in kflow: their declarations, and the lines that use them.

use std::collections::HashMap;
use std::sync::Arc;

use super::Checker;
use crate::body::{ActionCall, Body, Kind};
use crate::limits;
use crate::lower::{Definition, Form};
use crate::shape::Field;
use crate::signature::Signature;
use crate::syntax::ast::{Line, Name, Routine, Statement, StatementKind};

pub struct Action {
    pub signature: Signature,
    pub fields: Vec<Field>,
    /// `None` until its lines have been checked.
    checked: Option<Arc<Checked>>,
}

pub(super) struct Checked {
    pub definition: Arc<Definition>,
    /// What it adds to a step that uses it: the values that it reads, its `via`s, restarts and checks.
    pub body: Body,
    /// The longest chain of actions that starts with it.
    depth: usize,
    /// It has a line that a rollback block can't have.
    pub only_forward: bool,
}

/// The actions of one file that have not been checked, and those that wait for the ones that they use.
struct Pending<'a> {
    written: HashMap<&'a str, &'a Routine>,
    open: Vec<&'a str>,
}

fn bare_verbs<'a>(statement: &'a Statement, found: &mut Vec<&'a Name>) {
    if let StatementKind::Line(line) = &statement.kind {
        found.push(&line.verb);
    }
    statement.children().for_each(|child| bare_verbs(child, found));
}

impl Checker<'_> {
    /// Gives the action's number.
    pub(super) fn declare_action(&mut self, routine: &Routine, doc: &str) -> usize {
        let fields: Vec<_> = routine.parameters.iter().map(|parameter| self.parameter(parameter, false)).collect();
        self.actions.push(Action {
            signature: Signature::of_routine(&routine.name.text, doc, &fields),
            fields,
            checked: None,
        });
        self.actions.len() - 1
    }

    /// Checks a file's actions, each after those that it uses.
    pub(super) fn check_actions(&mut self, statements: &[Statement]) {
        let actions = statements.iter().filter_map(|statement| match &statement.kind {
            StatementKind::Action(routine) => Some(routine),
            _ => None,
        });
        let mut pending = Pending {
            written: actions.clone().map(|action| (action.name.text.as_str(), action)).collect(),
            open: Vec::new(),
        };
        actions.for_each(|action| self.check_action(&action.name, &mut pending));
    }

    fn check_action<'a>(&mut self, wanted: &Name, pending: &mut Pending<'a>) {
        if let Some(at) = pending.open.iter().position(|open| *open == wanted.text) {
            let message =
                format!("an action can't contain itself: {} -> {}", pending.open[at..].join(" -> "), wanted.text);
            self.problems
                .error(wanted.span, message)
                .hint("repeat lines with `for`; to wrap a built-in action, choose another name");
        }
        if pending.open.len() > limits::CALL_DEPTH && pending.written.contains_key(wanted.text.as_str()) {
            return self.nests_too_deeply(wanted);
        }
        let Some(routine) = pending.written.remove(wanted.text.as_str()) else { return };
        let mut verbs = Vec::new();
        routine.body.iter().for_each(|statement| bare_verbs(statement, &mut verbs));
        pending.open.push(&routine.name.text);
        verbs
            .into_iter()
            .filter(|verb| crate::vocabulary::statement(&verb.text).is_none())
            .for_each(|verb| self.check_action(verb, pending));
        pending.open.pop();

        let number = self.module().actions[&routine.name.text].0;
        let (definition, body) = self.action_lines(routine, &self.actions[number].fields.clone());
        let lines = definition.routine.all_lines();
        let used: Vec<_> = lines.iter().filter_map(|line| self.checked_action(line.definition()?)).collect();
        let depth = 1 + used.iter().map(|used| used.depth).max().unwrap_or(0);
        let only_forward = used.iter().any(|used| used.only_forward)
            || lines.iter().any(|line| matches!(line.form, Form::Plain(Kind::Confirm(_) | Kind::Irreversible(_))));
        if depth > limits::CALL_DEPTH {
            return self.nests_too_deeply(&routine.name);
        }
        self.actions[number].checked =
            Some(Arc::new(Checked { definition: Arc::new(definition), body, depth, only_forward }));
    }

    fn checked_action(&self, definition: &Arc<Definition>) -> Option<&Arc<Checked>> {
        self.actions
            .iter()
            .filter_map(|action| action.checked.as_ref())
            .find(|checked| Arc::ptr_eq(&checked.definition, definition))
    }

    fn nests_too_deeply(&mut self, name: &Name) {
        self.problems.error(name.span, format!("actions use one another more than {} deep", limits::CALL_DEPTH));
    }

    /// A line that uses an action of this file or of a module. It gives nothing for one whose mistake has been reported.
    pub(super) fn use_action(&mut self, alias: Option<&Name>, line: &Line) -> Option<(ActionCall, Arc<Checked>)> {
        let (number, definition) = self.find_routine(alias, &line.verb, "action", |module| &module.actions)?;
        let Action { signature, fields, checked } = &self.actions[number];
        let (signature, fields, checked) = (signature.clone(), fields.clone(), checked.clone());
        let given = self.routine_arguments(&signature, &fields, line, definition);
        let arguments =
            fields.iter().zip(given).filter_map(|(field, value)| Some((field.param.name.clone(), value?))).collect();
        let verb = alias.iter().fold(line.verb.text.clone(), |verb, alias| format!("{}.{verb}", alias.text));
        Some((ActionCall { verb, arguments, bind: None }, checked?))
    }
}
