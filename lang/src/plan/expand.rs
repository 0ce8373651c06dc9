//! The second pass: expands `for`, `if` and `call` into a tree of steps and stages that know their hosts.

use std::sync::Arc;

use super::Planner;
use super::fleet::HostSet;
use crate::body::{After, Body, WatchCheck};
use crate::eval::code::{Code, Expr, Slot, Traits, Variable};
use crate::eval::env::Env;
use crate::item::{Header, Item, Task};
use crate::limits;
use crate::recipe::Recipe;
use crate::source::Span;

pub enum Unit {
    Step { name: String, hosts: HostSet, body: Arc<Body>, env: Env, span: Span },
    Call { name: String, units: Vec<Unit> },
    Sequence(Vec<Unit>),
    Parallel(Vec<Unit>),
    Stage(Box<Stage>),
}

#[derive(Default)]
pub struct Stage {
    pub name: String,
    pub hosts: Option<HostSet>,
    pub units: Vec<Unit>,
    pub env: Env,
    pub span: Span,
    pub rolling: Option<Rolling>,
    pub atomic: bool,
    pub may_lose: Option<usize>,
    pub watches: Vec<Watch>,
    pub after: Vec<(After, Env)>,
}

pub struct Rolling {
    pub size: usize,
    pub by: Option<Expr>,
    pub span: Span,
}

pub struct Watch {
    pub name: String,
    pub hosts: HostSet,
    /// It has no `on` of its own.
    pub inherits: bool,
    pub checks: Vec<WatchCheck>,
    pub env: Env,
    pub span: Span,
}

impl Unit {
    /// Visits this unit and everything in it.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Unit)) {
        visitor(self);
        let inner = match self {
            Unit::Step { .. } => return,
            Unit::Call { units, .. } | Unit::Sequence(units) | Unit::Parallel(units) => units,
            Unit::Stage(stage) => &stage.units,
        };
        inner.iter().for_each(|unit| unit.visit(visitor));
    }
}

impl Planner<'_> {
    pub(super) fn expand_recipe(&mut self, recipe: &Recipe) -> Vec<Unit> {
        let local = self.hostless.then(|| Arc::new([self.scene_mut().fleet.add_local()].into()));
        let units: Vec<_> =
            recipe.blocks().flat_map(|items| self.expand(items, Env::default(), local.as_ref())).collect();
        units.iter().for_each(|unit| self.check_rolling(unit, false));
        self.check_host_members(&units);
        self.check_restarts(&units, &mut Vec::new());
        units
    }

    /// Each turn of a `for`, and each `if`, is one unit: inside `parallel` its own lines keep their order.
    fn expand(&mut self, items: &[Item], mut env: Env, hosts: Option<&HostSet>) -> Vec<Unit> {
        let mut units = Vec::new();
        for item in items {
            match item {
                Item::Param(_) | Item::Host { .. } | Item::Let { variable: Variable::Global(_), .. } => {}
                Item::Let { variable, value } => self.define(*variable, value, &mut env),
                Item::Require { condition, message } => self.require(condition, message.as_ref(), &env),
                Item::For { variable, list, body } => {
                    self.each(*variable, list, &env, |planner, env| {
                        units.push(Unit::Sequence(planner.expand(body, env, hosts)))
                    });
                }
                Item::If { condition, then, otherwise } => {
                    if let Some(holds) = self.evaluate(condition, &env).and_then(|holds| holds.as_bool()) {
                        units.push(Unit::Sequence(self.expand(
                            if holds { then } else { otherwise },
                            env.clone(),
                            hosts,
                        )));
                    }
                }
                Item::Parallel(body) => units.push(Unit::Parallel(self.expand(body, env.clone(), hosts))),
                Item::Step { header, body } => units.extend(self.step(header, body, &env, hosts)),
                Item::Stage { header, body } => units.extend(self.stage(header, body, &env, hosts)),
                Item::Call { header, task, arguments, when } => {
                    let unguarded = self.guards.len();
                    when.iter().for_each(|when| self.guard(when, &env));
                    units.extend(self.call(header, *task, arguments, &env, hosts));
                    self.guards.truncate(unguarded);
                }
                Item::Watch { header, checks } => _ = self.watch(header, checks, &env, hosts),
                Item::Rolling { size, by } => _ = self.rolling(size, by.as_ref(), &env),
                Item::Atomic => self.stages.last_mut().into_iter().for_each(|stage| stage.atomic = true),
                Item::MayLose(hosts) => _ = self.may_lose(hosts, &env),
                Item::After(targets) => {
                    let stage = self.stages.last_mut().into_iter();
                    stage.for_each(|stage| {
                        stage.after.extend(targets.iter().map(|target| (target.clone(), env.clone())))
                    });
                }
            }
        }
        units
    }

    /// The full name and the hosts of a step, stage, call or watch.
    fn header(
        &mut self,
        header: &Header,
        env: &Env,
        inherited: Option<&HostSet>,
        prefix: &str,
    ) -> Option<(String, Option<HostSet>)> {
        if !self.proceed(header.name.span) {
            return None;
        }
        let name = env.full_name(&self.name(&header.name, env)?);
        if let Some(first) = self.names.insert(format!("{prefix}{name}"), header.name.span) {
            let problem = self.error(header.name.span, format!("the name `{name}` is used twice"));
            if first == header.name.span {
                problem.hint("in a `for`, make it differ each time: \"name-{{ item }}\"");
            } else {
                problem
                    .related("the first is at", first)
                    .hint("rename one of them; a call takes a name with `as NAME`");
            }
            return None;
        }
        let Some(on) = &header.on else { return Some((name, inherited.cloned())) };
        let hosts = self.evaluate(on, env)?;
        Some((name, Some(self.scene.fleet.set_of(hosts.as_list()?))))
    }

    fn needs_hosts(&mut self, hosts: Option<HostSet>, span: Span, what: &str) -> Option<HostSet> {
        if hosts.is_none() {
            let hint = "add `on HOSTS` to it, or to the stage or call around it; `on local` is this machine";
            self.error(span, format!("{what} has no hosts")).hint(hint);
        }
        hosts
    }

    fn step(&mut self, header: &Header, body: &Arc<Body>, env: &Env, inherited: Option<&HostSet>) -> Option<Unit> {
        let (name, hosts) = self.header(header, env, inherited, "")?;
        let hosts = self.needs_hosts(hosts, header.name.span, &format!("the step `{name}`"))?;
        self.nodes += hosts.len();
        if self.nodes > limits::NODES {
            self.error(header.name.span, format!("the graph would have more than {} nodes", limits::NODES))
                .hint("use fewer, larger steps");
            self.work = limits::NODES;
            return None;
        }
        self.scene_mut().steps.insert(name.clone(), hosts.clone());
        let (mut body, mut env) = (body.clone(), env.clone());
        if let Some(condition) = &body.temporary_if
            && self.evaluate(condition, &env)?.as_bool() == Some(true)
        {
            Arc::make_mut(&mut body).temporary = true;
        }
        for (depth, (span, binding)) in self.guards.iter().enumerate().rev() {
            // The checker numbers variables from the bottom, so these are free.
            let id = usize::MAX - depth;
            let condition = Expr::of(Code::Read(Slot::Variable(Variable::Bound(id), "when".into()), *span), *span);
            (body, env) = (Arc::new(body.guarded(condition)), env.with(id, binding.clone()));
        }
        Some(Unit::Step { name, hosts, body, env, span: header.span })
    }

    /// Makes a call's `when` the first guard of each step in it.
    fn guard(&mut self, when: &Expr, env: &Env) {
        let traits = self.scene.traits(when.summary(), env);
        if traits.contains(Traits::PROBES) || traits.contains(Traits::COMMANDS | Traits::TESTS) {
            self.error(when.span, "a call's `when` can't probe: its first step could change the answer for the next")
                .hint("probe in a step above, and read that step's output here");
        }
        let binding = self.bind(when, env, true);
        self.guards.push((when.span, binding));
    }

    fn stage(&mut self, header: &Header, body: &[Item], env: &Env, inherited: Option<&HostSet>) -> Option<Unit> {
        let (name, hosts) = self.header(header, env, inherited, "")?;
        let env = env.in_stage(&name);
        self.stages.push(Stage { name, hosts: hosts.clone(), env: env.clone(), span: header.span, ..Stage::default() });
        let units = self.expand(body, env, hosts.as_ref());
        Some(Unit::Stage(Box::new(Stage { units, ..self.stages.pop()? })))
    }

    fn call(
        &mut self,
        header: &Header,
        task: usize,
        arguments: &[Option<Expr>],
        env: &Env,
        inherited: Option<&HostSet>,
    ) -> Option<Unit> {
        let (name, hosts) = self.header(header, env, inherited, "")?;
        let recipe = self.scene.recipe.clone();
        let task = &recipe.compiled().declared.tasks[task];
        let units = self.in_call(header, &name, task, arguments, env, |planner, env| {
            planner.expand(&task.body, env, hosts.as_ref())
        })?;
        Some(Unit::Call { name, units })
    }

    /// Gives a task's parameters their values, and visits its body with them. `name` is the call's full name.
    pub(super) fn in_call<T>(
        &mut self,
        header: &Header,
        name: &str,
        task: &Task,
        arguments: &[Option<Expr>],
        env: &Env,
        visit: impl FnOnce(&mut Self, Env) -> T,
    ) -> Option<T> {
        if self.work >= limits::NODES {
            return None;
        }
        if self.calls.len() == limits::CALL_DEPTH || stacker::remaining_stack().is_some_and(|left| left < 16 << 20) {
            self.error(header.name.span, "tasks call one another too deeply")
                .hint("a task that calls itself needs an `if` that ends it");
            self.work = limits::NODES;
            return None;
        }
        let mut inner = env.in_call(name);
        for ((variable, default), argument) in task.parameters.iter().zip(arguments) {
            let Variable::Bound(id) = variable else { continue };
            let binding = match argument {
                Some(argument) => self.bind(argument, env, true),
                None => self.bind(default.as_ref()?, &inner, true),
            };
            inner = inner.with(*id, binding);
        }
        self.calls.push(header.span);
        let visited = visit(self, inner);
        self.calls.pop();
        Some(visited)
    }

    fn watch(&mut self, header: &Header, checks: &[WatchCheck], env: &Env, inherited: Option<&HostSet>) -> Option<()> {
        // A watch may share its name with a step, and `after` can't name it.
        let (name, hosts) = self.header(header, env, inherited, "@")?;
        let hosts = self.needs_hosts(hosts, header.name.span, &format!("the watch `{name}`"))?;
        if let Some(&(guard, _)) = self.guards.first() {
            self.problems
                .error(guard, "a call with `when` can't hold a watch, which would be sampled all the same")
                .related("the watch is at", header.span)
                .hint("put the call in an `if`");
        }
        let Some(stage) = self.stages.last_mut() else {
            self.error(header.name.span, "a watch must be in a stage").hint("put the call in `stage NAME { ... }`");
            return None;
        };
        let name = name[stage.name.len() + 1..].into();
        stage.watches.push(Watch {
            name,
            hosts,
            inherits: header.on.is_none(),
            checks: checks.to_vec(),
            env: env.clone(),
            span: header.span,
        });
        Some(())
    }

    fn rolling(&mut self, size: &Expr, by: Option<&Expr>, env: &Env) -> Option<()> {
        let value = self.evaluate(size, env)?;
        let Some(count) = value.as_int().and_then(|count| usize::try_from(count).ok()).filter(|&count| count > 0)
        else {
            self.error(size.span, format!("a batch needs at least 1 host, not {value}"))
                .hint("for a share of the hosts, write max(1, web.len() / 4)");
            return None;
        };
        self.needs_hosts(self.stages.last()?.hosts.clone(), size.span, "this rolling stage")?;
        let stage = self.stages.last_mut()?;
        stage.env = env.clone();
        if let Some(first) = stage.rolling.replace(Rolling { size: count, by: by.cloned(), span: size.span }) {
            self.error(size.span, "this stage already has `rolling`")
                .related("the first is at", first.span)
                .hint("keep one");
        }
        Some(())
    }

    fn may_lose(&mut self, hosts: &Expr, env: &Env) -> Option<()> {
        let value = self.evaluate(hosts, env)?;
        let count = value.as_int().and_then(|count| usize::try_from(count).ok());
        if count.is_none() {
            self.error(hosts.span, format!("a stage can't lose {value} hosts")).hint("write 0 or more");
        } else if self.stages.last_mut()?.may_lose.replace(count?).is_some() {
            self.error(hosts.span, "this stage already has `may_lose`").hint("keep one");
        }
        Some(())
    }
}
