//! From a recipe and its inputs to a graph of steps on hosts.

mod compare;
mod cycle;
mod declare;
mod depend;
mod expand;
pub mod fleet;
mod graph;
mod members;
mod order;
mod parameters;
mod restarts;
pub mod scene;
mod select;
mod unconnected;

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};

use crate::body::Frame;
use crate::diagnostic::{Diagnostics, Problems};
use crate::eval::code::{Expr, Traits};
use crate::eval::context::Context;
use crate::eval::env::{Binding, Deferred, Env, Held};
use crate::inputs::Inputs;
use crate::limits;
use crate::recipe::Recipe;
use crate::size::Total;
use crate::source::Span;
use crate::value::Value;
use crate::world::{EvalError, Fault, World};
use scene::Scene;
use unconnected::Unconnected;

pub use compare::Comparison;
pub use graph::{Node, Plan, Section, Step, Via, Watch, Work};

struct Planner<'a> {
    inputs: &'a Inputs,
    scene: Arc<Scene>,
    world: Arc<Unconnected>,
    problems: Problems,
    /// The calls being expanded, outermost first.
    calls: Vec<Span>,
    /// The `when` of each call being expanded, outermost first.
    guards: Vec<(Span, Binding)>,
    /// The stages being expanded, outermost first.
    stages: Vec<expand::Stage>,
    /// Each step, call, stage and watch by its full name.
    names: HashMap<String, Span>,
    /// Statements expanded so far.
    work: usize,
    nodes: usize,
    /// The values that variables and hosts have been given.
    held: Total,
    /// A `require` has failed. What fails after it is likely to be what it guards against.
    refused: bool,
    /// A secret parameter has a placeholder for a value.
    placeholders: bool,
    /// A saved run's secret was not given again, so what is worked out from it may fail without being a mistake.
    lacks_secrets: bool,
    /// The recipe has no hosts, so its steps run on this machine.
    hostless: bool,
    /// The groups that hold their `example:` addresses.
    example_groups: Vec<String>,
}

impl Recipe {
    /// Expands the recipe into its graph. Nothing connects.
    pub fn plan(&self, inputs: Inputs) -> Result<Plan, Diagnostics> {
        self.plan_only(inputs, &[])
    }

    /// The same with only the steps, calls and stages that these words name, and the gates. No words mean all.
    pub fn plan_only(&self, inputs: Inputs, only: &[String]) -> Result<Plan, Diagnostics> {
        limits::with_deep_stack(|| build(self, inputs, only))
    }
}

fn build(recipe: &Recipe, inputs: Inputs, only: &[String]) -> Result<Plan, Diagnostics> {
    let mut planner = Planner {
        inputs: &inputs,
        scene: Arc::new(Scene::new(recipe)),
        world: Arc::default(),
        problems: Problems::default(),
        calls: Vec::new(),
        guards: Vec::new(),
        stages: Vec::new(),
        names: HashMap::new(),
        work: 0,
        nodes: 0,
        held: Total::default(),
        refused: false,
        placeholders: false,
        lacks_secrets: false,
        hostless: false,
        example_groups: Vec::new(),
    };
    let layout = planner.run(recipe, only);
    let Planner { mut scene, world, mut problems, .. } = planner;
    inputs.inventory.secrets().for_each(|text| world.secret(text));
    let secrets = world.secrets();
    problems.redact(&secrets);
    let diagnostics = recipe.warnings().clone().followed_by(problems.finish(&recipe.compiled().sources));
    let Some(layout) = layout.filter(|_| !diagnostics.has_errors()) else { return Err(diagnostics) };
    Arc::make_mut(&mut scene).planning = false;
    Ok(Plan::new(scene, inputs, order::Layout { only: only.into(), ..layout }, secrets, diagnostics))
}

impl Planner<'_> {
    fn run(&mut self, recipe: &Recipe, only: &[String]) -> Option<order::Layout> {
        let declared = &recipe.compiled().declared;
        declared.secret_literals.iter().for_each(|text| self.world.secret(text));
        self.take_parameters(declared);
        self.declare_hosts(recipe);
        if self.problems.has_errors() {
            return None;
        }
        let limit = self.limit();
        let mut units = self.expand_recipe(recipe);
        if !self.problems.has_errors() {
            self.keep_only(&mut units, only);
        }
        if self.problems.has_errors() {
            return None;
        }
        let layout = self.lay_out(&units, limit)?;
        self.refuse_cycles(&layout);
        self.refuse_unusable_hosts(&layout);
        Some(layout)
    }

    fn scene_mut(&mut self) -> &mut Scene {
        // No evaluation is under way, so this copies nothing.
        Arc::make_mut(&mut self.scene)
    }

    fn context(&self, expr: &Expr, env: &Env, host: Option<&str>) -> Context {
        let frame = Frame { env: env.clone(), host: host.map(String::from), ..Frame::default() };
        Context::new(&self.scene, expr, &frame, self.world.clone())
    }

    fn evaluate(&mut self, expr: &Expr, env: &Env) -> Option<Arc<Value>> {
        self.context(expr, env, None).evaluate().map_err(|error| self.report(error)).ok()
    }

    /// Counts a value that the plan keeps, unless it shares it with another variable.
    fn hold(&mut self, value: Arc<Value>, span: Span) -> Result<Arc<Value>, EvalError> {
        if Arc::strong_count(&value) == 1
            && let Err(excess) = self.held.add(&value)
        {
            let fault = if self.work < limits::NODES { Fault::Failed(excess.into()) } else { Fault::Cancelled };
            // Each later statement would fail in the same way.
            self.work = limits::NODES;
            return Err(EvalError { fault, span });
        }
        Ok(value)
    }

    fn report(&mut self, error: EvalError) {
        match error.fault {
            _ if self.refused => {}
            // It read a value whose own failure has been reported.
            Fault::Cancelled => {}
            Fault::Failed(why) => _ = self.error(error.span, why),
            Fault::Unknown(why) => {
                _ = self
                    .error(error.span, why)
                    .hint("the graph is built before anything connects; decide this inside a step")
            }
        }
    }

    fn error(&mut self, span: Span, message: impl Into<String>) -> &mut crate::diagnostic::Problem {
        self.problems.error(span, message).related("reached from the call at", self.calls.first().copied())
    }

    /// Counts a statement, and says whether planning should go on.
    fn proceed(&mut self, span: Span) -> bool {
        self.work += 1;
        if self.work == limits::NODES {
            self.error(span, format!("the recipe expands to more than {} statements", limits::NODES))
                .hint("move the loop inside a step");
        }
        self.work < limits::NODES && !self.problems.is_full()
    }

    /// Evaluates an expression now if it can be, and otherwise leaves it to the steps that read it.
    fn bind(&mut self, expr: &Expr, env: &Env, may_defer: bool) -> Binding {
        let mut traits = self.scene.traits(expr.summary(), env);
        let is_secret = expr.checked.expected.as_ref().is_some_and(|param| param.kind == crate::Type::Secret);
        traits.set(Traits::SENSITIVE, is_secret || traits.contains(Traits::SENSITIVE));
        if !(may_defer && traits.intersects(Traits::AT_RUN_TIME)) {
            let context = self.context(expr, env, None);
            match context.evaluate().and_then(|value| self.hold(value, expr.span)) {
                Ok(value) => return Binding { held: Held::Ready(value), traits: traits & Traits::OF_VALUE },
                Err(EvalError { fault: Fault::Unknown(_), .. }) if may_defer => {}
                Err(_) if self.lacks_secrets && traits.contains(Traits::SENSITIVE) => {
                    return Binding { held: Held::Failed, traits };
                }
                Err(error) => {
                    self.report(error);
                    return Binding { held: Held::Failed, traits };
                }
            }
        }
        let depth = 1 + self.scene.deferred_in(expr.summary(), env).map(|inner| inner.depth).max().unwrap_or(0);
        if depth > limits::CALL_DEPTH {
            self.error(expr.span, format!("this value is passed on through more than {} others", limits::CALL_DEPTH));
            return Binding { held: Held::Failed, traits };
        }
        let deferred =
            Deferred { expr: expr.clone(), env: env.clone(), outputs: self.scene.outputs(expr.summary(), env), depth };
        traits.set(Traits::SECRETS, is_secret || traits.contains(Traits::SECRETS));
        Binding { held: Held::Deferred(Arc::new(deferred)), traits }
    }

    fn require(&mut self, condition: &Expr, message: Option<&Expr>, env: &Env) {
        if (self.placeholders || self.lacks_secrets)
            && self.scene.traits(condition.summary(), env).contains(Traits::SENSITIVE)
        {
            return;
        }
        if self.evaluate(condition, env).is_some_and(|holds| holds.as_bool() == Some(false)) {
            let message = message.and_then(|message| self.evaluate(message, env));
            self.error(
                condition.span,
                message.map_or("this requirement is not met".into(), |message| message.to_string()),
            );
            self.refused = true;
        }
    }

    /// Evaluates the name of a host, step, stage or call. It becomes part of ids, which are shown and stored.
    fn name(&mut self, expr: &Expr, env: &Env) -> Option<String> {
        let name = self.evaluate(expr, env)?.to_string();
        let tainted = self.scene.traits(expr.summary(), env).contains(Traits::SENSITIVE);
        let holds_secret = expr.constant().is_none() && {
            let secrets = self.world.secrets.lock().unwrap_or_else(PoisonError::into_inner);
            secrets.iter().any(|secret| (tainted || secret.len() > 5) && name.contains(secret))
        };
        if holds_secret {
            self.error(expr.span, "a name can't hold a secret")
                .hint("names are shown in output, graphs and the journal");
        } else if name.is_empty() || name.contains(|letter: char| letter == '@' || letter.is_control()) {
            self.error(expr.span, format!("\"{name}\" can't be a name"))
                .hint("a name is not empty, and has no `@` or control characters");
        } else {
            return Some(name);
        }
        None
    }
}
