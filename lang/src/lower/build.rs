//! Lowers checked statements, and gives each line its identity.

use std::collections::HashMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::{Act, Block, Effect, Form, Line, LineId, Routine, link};
use crate::body::{Body, Kind, Statement};
use crate::source::Span;

/// What the checker has learnt about the statements, by their spans.
#[derive(Default)]
pub(crate) struct Notes {
    pub tokens: HashMap<Span, u64>,
    /// For each action whose effect is not [`Effect::Planned`].
    pub effects: HashMap<Span, Effect>,
    pub reads: Vec<(Span, String)>,
}

struct Builder<'a> {
    body: &'a Body,
    notes: &'a Notes,
    /// How many lines have had the same tokens under the same headers.
    twins: HashMap<u64, u64>,
}

/// `scope` is empty for a step. An action gives its name, so that its lines differ from the same ones in a step.
pub(crate) fn lower(body: &Body, mut notes: Notes, scope: &str) -> Arc<Routine> {
    let scope = hash(&scope.bytes().map(u64::from).collect::<Vec<_>>());
    let mut lines = Builder { body, notes: &notes, twins: HashMap::new() }.lines(&body.statements, scope);
    link::link(&mut lines);
    let in_definition = |effect: &Effect| matches!(effect, Effect::Defined(action) if action.routine.declares_undo);
    notes.reads.sort_by_key(|(span, _)| span.start);
    let declares_undo = body.declares_undo || notes.effects.values().any(in_definition);
    Arc::new(Routine { lines, declares_undo, reads: notes.reads })
}

fn hash(parts: &[u64]) -> u64 {
    let digest = Sha256::digest(parts.iter().flat_map(|part| part.to_be_bytes()).collect::<Vec<_>>());
    u64::from_be_bytes(digest[..8].try_into().expect("a digest has more than eight bytes"))
}

impl Builder<'_> {
    fn lines(&mut self, statements: &[Statement], scope: u64) -> Vec<Line> {
        statements.iter().map(|statement| self.line(statement, scope)).collect()
    }

    fn line(&mut self, &Statement { span, ref kind }: &Statement, scope: u64) -> Line {
        let tokens = self.notes.tokens[&span];
        let earlier = self.twins.entry(hash(&[scope, tokens])).and_modify(|count| *count += 1).or_default();
        let id = hash(&[scope, tokens, *earlier]);
        let form = match kind {
            Kind::If { condition, then, otherwise } => Form::If {
                condition: condition.clone(),
                then: self.lines(then, id),
                otherwise: self.lines(otherwise, !id),
            },
            Kind::For { name, list, body } => {
                Form::For { name: name.clone(), list: list.clone(), body: self.lines(body, id) }
            }
            Kind::Action(call) => {
                let effect = self.notes.effects.get(&span).cloned().unwrap_or(Effect::Planned);
                Form::Act(Act { call: call.clone(), effect, undone_by: Vec::new() })
            }
            &Kind::Rollback(index) => {
                let lines = self.lines(&self.body.rollbacks[index], id);
                Form::Undo(Block { index: Some(index), lines, undoes: Vec::new() })
            }
            Kind::RollbackNone => Form::Undo(Block { index: None, lines: Vec::new(), undoes: Vec::new() }),
            plain => Form::Plain(plain.clone()),
        };
        Line { id: LineId(id), span, form, tokens }
    }
}
