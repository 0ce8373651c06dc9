//! The finished plan: its graph, and the evaluation of its expressions.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use petgraph::graph::{DiGraph, NodeIndex};

use super::fleet::{Host, Setting};
use super::order::Layout;
use super::scene::Scene;
use super::unconnected::Unconnected;
use crate::body::{ActionCall, Body, Frame, Tested, Uses, WatchCheck};
use crate::diagnostic::Diagnostics;
use crate::eval::code::{Expr, Traits};
use crate::eval::context::{Context, Trouble};
use crate::eval::env::Env;
use crate::inputs::Inputs;
use crate::recipe::Recipe;
use crate::signature::Args;
use crate::source::{Location, Span};
use crate::value::Value;
use crate::world::{EvalError, World};

#[derive(Clone, Debug)]
pub struct Node {
    /// `stage.step@host` for a step. Only a step's id has an `@`.
    pub id: String,
    /// The innermost section. For a start or an end, the section itself.
    pub section: Option<usize>,
    pub work: Work,
}

#[derive(Clone, Debug)]
pub enum Work {
    Step(Step),
    Start,
    End,
    /// Does nothing, and finishes when all before it have.
    Join,
}

/// A step on one host.
#[derive(Clone, Debug)]
pub struct Step {
    /// The node's id without `@host`.
    pub name: String,
    pub host: String,
    pub body: Arc<Body>,
    pub env: Env,
    pub span: Span,
}

/// Where the `via` lines of a step lead, those of its actions and rollback blocks too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Via {
    /// Without the step's own host.
    pub hosts: IndexSet<String>,
    /// One of them is only known once the step runs.
    pub has_unknown: bool,
}

/// A stage, or one batch of a rolling stage.
#[derive(Clone, Debug)]
pub struct Section {
    /// Unique. A batch is `stage#2`, and a stage in it `stage#2.inner`.
    pub id: String,
    pub parent: Option<usize>,
    pub start: NodeIndex,
    pub end: NodeIndex,
    pub hosts: Vec<String>,
    /// Its number, from 1, if it is a batch of its parent.
    pub batch: Option<usize>,
    /// Its end is a checkpoint. Inside `atomic` it is not.
    pub checkpoint: bool,
    /// On a rolling stage: what sorts the remaining hosts before each batch.
    pub by: Option<Expr>,
    pub env: Env,
    pub watches: Vec<Watch>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Watch {
    pub id: String,
    pub hosts: Vec<String>,
    pub env: Env,
    pub checks: Vec<WatchCheck>,
    pub span: Span,
}

/// A recipe expanded for one set of inputs. It never changes, and is cheap to clone.
#[derive(Clone)]
pub struct Plan(Arc<Planned>);

struct Planned {
    scene: Arc<Scene>,
    inputs: Inputs,
    graph: DiGraph<Node, ()>,
    ids: HashMap<String, NodeIndex>,
    sections: Vec<Section>,
    may_lose: HashMap<usize, usize>,
    only: Vec<String>,
    secrets: Vec<String>,
    warnings: Diagnostics,
}

impl Plan {
    pub(super) fn new(
        scene: Arc<Scene>,
        inputs: Inputs,
        layout: Layout,
        secrets: Vec<String>,
        warnings: Diagnostics,
    ) -> Plan {
        let Layout { graph, sections, ids, may_lose, only, .. } = layout;
        Plan(Arc::new(Planned { scene, inputs, graph, ids, sections, may_lose, only, secrets, warnings }))
    }

    /// A plan without steps that evaluates this one's expressions among the hosts of `subject`, and this machine.
    pub fn among_hosts_of(&self, subject: &Plan) -> Plan {
        let mut scene = Scene { fleet: subject.0.scene.fleet.clone(), ..Scene::clone(&self.0.scene) };
        scene.fleet.add_local();
        Plan::new(Arc::new(scene), Inputs::default(), Layout::default(), Vec::new(), Diagnostics::default())
    }

    pub fn recipe(&self) -> &Recipe {
        &self.0.scene.recipe
    }

    pub(super) fn scene(&self) -> &Scene {
        &self.0.scene
    }

    pub fn inputs(&self) -> &Inputs {
        &self.0.inputs
    }

    /// The words that it was narrowed to by [`Recipe::plan_only`].
    pub fn only(&self) -> &[String] {
        &self.0.only
    }

    /// The same recipe, narrowed in the same way, for other inputs.
    pub fn with_inputs(&self, inputs: Inputs) -> Result<Plan, Diagnostics> {
        self.recipe().plan_only(inputs, self.only())
    }

    /// How many of its hosts the stage with this index in [`Self::sections`] can do without, if it says so.
    pub fn may_lose(&self, section: usize) -> Option<usize> {
        self.0.may_lose.get(&section).copied()
    }

    /// The recipe's warnings, and then those from planning.
    pub fn warnings(&self) -> &Diagnostics {
        &self.0.warnings
    }

    /// An edge leads to the node that waits. Steps are numbered in written order.
    pub fn graph(&self) -> &DiGraph<Node, ()> {
        &self.0.graph
    }

    pub fn node(&self, id: &str) -> Option<NodeIndex> {
        self.0.ids.get(id).copied()
    }

    /// Each comes after its parent.
    pub fn sections(&self) -> &[Section] {
        &self.0.sections
    }

    pub fn hosts(&self) -> &IndexMap<String, Host> {
        &self.0.scene.fleet.hosts
    }

    /// The values of secret parameters, host passwords, and what `secret()` was given while planning.
    pub fn secrets(&self) -> Vec<String> {
        self.0.secrets.clone()
    }

    pub fn locate(&self, span: Span) -> Location {
        self.recipe().compiled().sources.locate(span)
    }

    pub fn source(&self, span: Span) -> &str {
        self.recipe().compiled().sources.text(span)
    }

    /// A path on this machine, relative to the file that holds the span. `std` modules count from the recipe.
    pub fn resolve_path(&self, span: Span, relative: &str) -> String {
        self.recipe().compiled().sources.resolve_path(span, relative)
    }

    /// The value has the type that its place asks for: a duration for `timeout`, a host for `via`, a list for `for`.
    pub fn eval(&self, expr: &Expr, frame: &Frame, world: Arc<dyn World>) -> Result<Value, EvalError> {
        Context::new(&self.0.scene, expr, frame, world).evaluate().map(Arc::unwrap_or_clone)
    }

    /// Like [`Self::eval`], for an option. One of an optional type that is absent gives `None`.
    pub fn option(&self, expr: &Expr, frame: &Frame, world: Arc<dyn World>) -> Result<Option<Value>, EvalError> {
        Ok(Some(self.eval(expr, frame, world)?).filter(|value| !expr.is_left_out(value)))
    }

    /// Evaluates a condition. A command is probed through [`World::holds`].
    pub fn test(&self, expr: &Expr, frame: &Frame, world: Arc<dyn World>) -> Result<Tested, EvalError> {
        let context = Context::new(&self.0.scene, expr, frame, world);
        let holds = context.truth(&*context.evaluate()?).map_err(|trouble| trouble.at(expr.span))?;
        let noted = std::mem::take(&mut context.state().operands);
        let operands: IndexMap<_, _> =
            noted.into_iter().map(|(span, value)| (self.source(span).to_owned(), value)).collect();
        Ok(Tested { holds, operands: operands.into_iter().collect() })
    }

    pub fn arguments(&self, call: &ActionCall, frame: &Frame, world: Arc<dyn World>) -> Result<Args, EvalError> {
        let Some((_, first)) = call.arguments.first() else { return Ok(Args::default()) };
        let context = Context::new(&self.0.scene, first, frame, world);
        let evaluate = |(name, expr): &(String, Expr)| {
            Ok((name.clone(), Arc::unwrap_or_clone(Context { expr: expr.clone(), ..context.clone() }.evaluate()?)))
        };
        let values = call.arguments.iter().map(evaluate).collect::<Result<Vec<_>, EvalError>>()?;
        let given = values.into_iter().zip(&call.arguments).filter(|((_, value), (_, expr))| !expr.is_left_out(value));
        Ok(given.map(|(argument, _)| argument).collect())
    }

    /// A host's connection options, as far as the recipe or inventory gives them: `address` (a list), `port`, `user`,
    /// `identity`, `jump` (a host's name, or other text), `sudo`, `sudo_password`, `password` and `host_key` (a key on
    /// each line). They may read outputs, but never probe.
    pub fn connection(&self, host: &str, world: Arc<dyn World>) -> Result<Args, EvalError> {
        let host = self
            .hosts()
            .get(host)
            .ok_or_else(|| Trouble::from(format!("there is no host `{host}`")).at(Span::default()))?;
        if let Some(why) = &host.refusal {
            return Err(Trouble::from(format!("kflow can't reach {}: {why}", host.name)).at(Span::default()));
        }
        let evaluate = |(option, setting): &(String, Setting)| {
            let value = match setting {
                Setting::Known(value) => Value::clone(value),
                Setting::Deferred(deferred) => {
                    self.eval(&deferred.expr, &Frame { env: deferred.env.clone(), ..Frame::default() }, world.clone())?
                }
            };
            let value = match (option.as_str(), value) {
                ("host_key", Value::List(keys)) => {
                    keys.iter().map(Value::to_string).collect::<Vec<_>>().join("\n").into()
                }
                ("jump", Value::Host(name)) => name.into(),
                (_, value) => value,
            };
            Ok((option.clone(), value))
        };
        host.settings.iter().map(evaluate).filter(|option| !matches!(option, Ok((_, Value::Unit)))).collect()
    }

    /// The other hosts that a step may act on, as far as they are known before it runs.
    pub fn via(&self, step: &Step) -> Via {
        let mut via = Via::default();
        for expr in &step.body.vias {
            let waits = self.0.scene.traits(expr.summary(), &step.env).intersects(Traits::AT_RUN_TIME - Traits::HOST);
            let frame = Frame { env: step.env.clone(), host: Some(step.host.clone()), ..Frame::default() };
            match (!waits).then(|| self.eval(expr, &frame, Arc::new(Unconnected::default()))) {
                Some(Ok(Value::Host(host))) if host == step.host => {}
                Some(Ok(Value::Host(host))) => _ = via.hosts.insert(host),
                _ => via.has_unknown = true,
            }
        }
        via
    }

    pub fn uses(&self, expr: &Expr, env: &Env) -> Uses {
        let traits = self.0.scene.traits(expr.summary(), env);
        Uses {
            probes: traits.contains(Traits::PROBES) || traits.contains(Traits::COMMANDS | Traits::TESTS),
            outputs: traits.contains(Traits::OUTPUTS)
                || traits.contains(Traits::ADDRESS) && self.0.scene.fleet.has_deferred_address,
            changed: traits.contains(Traits::CHANGED),
            locals: traits.contains(Traits::LOCALS),
            secrets: traits.contains(Traits::SECRETS),
            sensitive: traits.contains(Traits::SENSITIVE),
        }
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Plan({}, {} nodes)", self.recipe().path(), self.graph().node_count())
    }
}
