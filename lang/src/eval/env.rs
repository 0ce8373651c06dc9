//! What one expansion of a block sees: its variables, and the stages and calls around it.

use std::fmt;
use std::sync::Arc;

use super::code::{Expr, OutputRead, StepPath, Traits};
use crate::value::Value;

/// The surroundings of a step, watch or stage. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Env {
    variables: Option<Arc<Link>>,
    scope: Option<Arc<Scope>>,
}

struct Link {
    id: usize,
    binding: Binding,
    outer: Option<Arc<Link>>,
}

impl Drop for Link {
    /// Unlinks in a loop: a block may have more `let`s than the stack has frames.
    fn drop(&mut self) {
        let mut next = self.outer.take();
        while let Some(mut link) = next.and_then(Arc::into_inner) {
            next = link.outer.take();
        }
    }
}

struct Scope {
    name: String,
    outer: Option<Arc<Scope>>,
}

#[derive(Clone, Debug)]
pub struct Binding {
    pub held: Held,
    pub traits: Traits,
}

#[derive(Clone, Debug)]
pub enum Held {
    Ready(Arc<Value>),
    Deferred(Arc<Deferred>),
    /// Its evaluation failed and has been reported.
    Failed,
}

/// An expression that needs a running step, and is evaluated in each step that reads it.
#[derive(Debug)]
pub struct Deferred {
    pub expr: Expr,
    pub env: Env,
    /// The outputs that it reads, through other deferred values too.
    pub outputs: Vec<(Arc<OutputRead>, Env)>,
    /// The longest chain of deferred values that starts here.
    pub depth: usize,
}

impl Env {
    pub(crate) fn with(&self, id: usize, binding: Binding) -> Env {
        Env {
            variables: Some(Arc::new(Link { id, binding, outer: self.variables.clone() })),
            scope: self.scope.clone(),
        }
    }

    pub(crate) fn get(&self, id: usize) -> Option<&Binding> {
        let mut links = std::iter::successors(self.variables.as_deref(), |link| link.outer.as_deref());
        links.find(|link| link.id == id).map(|link| &link.binding)
    }

    /// Enters the stage with this full name.
    pub(crate) fn in_stage(&self, name: &str) -> Env {
        Env { variables: self.variables.clone(), ..self.in_call(name) }
    }

    /// Enters a call. A task sees none of its caller's variables.
    pub(crate) fn in_call(&self, name: &str) -> Env {
        Env { variables: None, scope: Some(Arc::new(Scope { name: name.into(), outer: self.scope.clone() })) }
    }

    /// The full names that `name` could mean here, the nearest first.
    pub(crate) fn full_names(&self, name: &str) -> impl Iterator<Item = String> {
        let scopes = std::iter::successors(self.scope.as_deref(), |scope| scope.outer.as_deref());
        scopes.map(move |scope| format!("{}.{name}", scope.name)).chain(std::iter::once_with(move || name.into()))
    }

    pub(crate) fn full_name(&self, name: &str) -> String {
        self.full_names(name).next().unwrap_or_default()
    }

    pub(crate) fn resolve(&self, step: &StepPath) -> String {
        step.up.and_then(|up| self.full_names(&step.path).nth(up)).unwrap_or_else(|| step.path.clone())
    }

    /// The same for all clones of one environment.
    pub(crate) fn identity(&self) -> (usize, usize) {
        let variables = self.variables.as_ref().map_or(0, |link| Arc::as_ptr(link).addr());
        (variables, self.scope.as_ref().map_or(0, |scope| Arc::as_ptr(scope).addr()))
    }
}

impl fmt::Debug for Env {
    /// Shows no values, since they may be secret.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Env({})", self.scope.as_ref().map_or("", |scope| &scope.name))
    }
}
