//! One evaluation: it runs [`Code`], and serves the Rhai functions that call back.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rhai::{CallFnOptions, Dynamic, EvalAltResult, NativeCallContext, Position};

use super::code::{Code, Expr, Form, FormKind};
use super::env::{Deferred, Env};
use super::error;
use super::meter::Meter;
use super::program::{Program, Site};
use crate::body::{Frame, Locals};
use crate::conform::{Misfit, Surroundings};
use crate::limits;
use crate::plan::scene::Scene;
use crate::shape::Field;
use crate::shell::{Command, Hole};
use crate::signature::Type;
use crate::size::{Excess, Size};
use crate::source::Span;
use crate::value::Value;
use crate::world::{EvalError, Fault, World};

/// Why part of an evaluation failed.
pub enum Trouble {
    /// The expression's own fault, which `try` can catch.
    Mistake(String),
    /// From the world. It ends the evaluation.
    Fatal(Fault),
    /// From an expression elsewhere, such as a task's argument. It ends the evaluation.
    Elsewhere(EvalError),
}

impl Trouble {
    pub fn at(self, span: Span) -> EvalError {
        match self {
            Trouble::Mistake(message) => EvalError { fault: Fault::Failed(message), span },
            Trouble::Fatal(fault) => EvalError { fault, span },
            Trouble::Elsewhere(error) => error,
        }
    }
}

impl From<String> for Trouble {
    fn from(message: String) -> Trouble {
        Trouble::Mistake(message)
    }
}

impl From<Fault> for Trouble {
    fn from(fault: Fault) -> Trouble {
        Trouble::Fatal(fault)
    }
}

pub type Native<T = Dynamic> = Result<T, Box<EvalAltResult>>;

/// What the expression and the deferred values that it reads have in common.
pub struct Evaluation {
    pub scene: Arc<Scene>,
    pub world: Arc<dyn World>,
    pub host: Option<String>,
    pub changed: bool,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    /// Rhai's `map` and `filter` turn any error into one that `try` catches, so a fault is also kept here.
    pub fault: Option<EvalError>,
    pub operands: Vec<(Span, Value)>,
    pub meter: Meter,
    /// Deferred values by their address, so that each is probed once.
    deferred: HashMap<usize, Arc<Value>>,
    depth: usize,
}

#[derive(Clone)]
pub struct Context {
    pub evaluation: Arc<Evaluation>,
    pub program: Arc<Program>,
    pub env: Env,
    pub locals: Arc<Locals>,
    /// The expression being evaluated.
    pub expr: Expr,
}

impl Context {
    pub fn new(scene: &Arc<Scene>, expr: &Expr, frame: &Frame, world: Arc<dyn World>) -> Context {
        let evaluation = Evaluation {
            scene: scene.clone(),
            world,
            host: frame.host.clone(),
            changed: frame.changed,
            state: Mutex::default(),
        };
        Context {
            evaluation: Arc::new(evaluation),
            program: scene.recipe.compiled().program.clone(),
            env: frame.env.clone(),
            locals: Arc::new(frame.locals.clone()),
            expr: expr.clone(),
        }
    }

    pub fn scene(&self) -> &Scene {
        &self.evaluation.scene
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.evaluation.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn evaluate(&self) -> Result<Arc<Value>, EvalError> {
        let value = self.run(&self.expr.checked.code)?;
        if self.expr.checked.expected.as_ref().is_some_and(|param| param.kind == Type::Secret) {
            self.mark_secret(&value);
        }
        match &self.expr.checked.expected {
            Some(param) if !param.takes_unchanged(&value) => {
                let coerced = param.coerce(Arc::unwrap_or_clone(value));
                coerced.map(Arc::new).map_err(|why| Trouble::Mistake(why).at(self.expr.span))
            }
            _ => Ok(value),
        }
    }

    fn run(&self, code: &Code) -> Result<Arc<Value>, EvalError> {
        let refused = |excess: Excess| Trouble::Mistake(excess.into()).at(self.expr.span);
        // Each part is measured before it is copied, so `[a, a, ...]` stops at the first that is too many.
        let mut size = Size::default();
        let mut owned = |code| {
            let part = self.run(code)?;
            size = Size::of(&part).and_then(|part| size.plus(part)).map_err(refused)?;
            Ok(Arc::unwrap_or_clone(part))
        };
        let value = match code {
            Code::Constant(value) => return Ok(value.clone()),
            Code::Read(slot, span) => return self.read(slot).map_err(|trouble| trouble.at(*span)),
            Code::List(items) => Value::List(items.iter().map(owned).collect::<Result<_, _>>()?),
            Code::Map(entries) => Value::Map(
                entries.iter().map(|(key, code)| Ok((key.clone(), owned(code)?))).collect::<Result<_, EvalError>>()?,
            ),
            Code::Fill(form, holes) => {
                let filled = fill(form, holes.iter().map(owned).collect::<Result<_, _>>()?);
                filled.map_err(|(why, span)| Trouble::Mistake(why).at(span.unwrap_or(self.expr.span)))?
            }
            Code::Truth(inner) => {
                Value::Bool(self.truth(&*self.run(inner)?).map_err(|trouble| trouble.at(self.expr.span))?)
            }
            Code::Conform(field, inner) => {
                self.conform(field, owned(inner)?).map_err(|trouble| trouble.at(self.expr.span))?
            }
            Code::Script(name) => return self.script(name).map(Arc::new),
        };
        Size::of(&value).map_err(refused)?;
        Ok(Arc::new(value))
    }

    fn script(&self, name: &str) -> Result<Value, EvalError> {
        let engine = &self.scene().recipe.compiled().language.engine;
        let options = CallFnOptions::new().eval_ast(false).with_tag(self.clone());
        let call =
            || engine.call_fn_with_options::<Dynamic>(options, &mut rhai::Scope::new(), &self.program.ast, name, ());
        let result = stacker::maybe_grow(1 << 20, 8 << 20, call);
        if let Some(fault) = self.state().fault.clone() {
            return Err(fault);
        }
        let value = result.map_err(|error| error::translate(&error, &self.program, self.expr.span))?;
        let value = Size::of_dynamic(&value).map_err(String::from).and_then(|_| Value::from_dynamic(value));
        value.map_err(|why| Trouble::Mistake(why).at(self.expr.span))
    }

    /// Ends the script if the world has cancelled it, or an earlier fault was caught.
    pub fn go_on(&self) -> Native<()> {
        let mut state = self.state();
        if state.fault.is_none() && self.evaluation.world.is_cancelled() {
            state.fault = Some(EvalError { fault: Fault::Cancelled, span: self.expr.span });
        }
        if state.fault.is_some() { Err(stop()) } else { Ok(()) }
    }

    pub fn truth(&self, value: &Value) -> Result<bool, Trouble> {
        let hint = match value {
            Value::Bool(holds) => return Ok(*holds),
            Value::Command(command) => return Ok(self.evaluation.world.holds(command)?),
            Value::Result(_) => "; add `.ok`",
            _ => "; compare it with something",
        };
        Err(format!("a condition must be true, false or a command, not {}{hint}", value.type_name()).into())
    }

    pub fn deferred(&self, deferred: &Arc<Deferred>) -> Result<Arc<Value>, Trouble> {
        let key = Arc::as_ptr(deferred).addr();
        if let Some(known) = self.state().deferred.get(&key) {
            return Ok(known.clone());
        }
        let value = self.elsewhere(&deferred.expr, &deferred.env)?;
        Ok(self.state().deferred.entry(key).or_insert(value).clone())
    }

    /// Evaluates an expression that stands in another place of the recipe.
    fn elsewhere(&self, expr: &Expr, env: &Env) -> Result<Arc<Value>, Trouble> {
        {
            let mut state = self.state();
            if state.depth > limits::CALL_DEPTH {
                return Err(Fault::Failed("this value depends on itself".into()).into());
            }
            state.depth += 1;
        }
        let program = self.scene().recipe.compiled().program.clone();
        let value = Context { env: env.clone(), expr: expr.clone(), program, ..self.clone() }.evaluate();
        self.state().depth -= 1;
        value.map_err(Trouble::Elsewhere)
    }

    pub fn conform(&self, field: &Field, value: Value) -> Result<Value, Trouble> {
        let mut surroundings = Completing { context: self, trouble: None };
        let conformed = field.conform(value, &mut surroundings);
        surroundings.trouble.map_or(Ok(()), Err)?;
        Ok(conformed.map_err(|misfits| misfits.iter().map(Misfit::to_string).collect::<Vec<_>>().join("\n"))?)
    }

    pub fn site(&self, number: i64) -> &Site {
        &self.program.sites[number as usize]
    }

    /// The place in the recipe of the native call being served.
    pub fn span_of(&self, call: &NativeCallContext) -> Span {
        self.program.span_at(call.call_position()).unwrap_or(self.expr.span)
    }
}

/// Evaluates a record's defaults, and keeps the first trouble.
struct Completing<'a> {
    context: &'a Context,
    trouble: Option<Trouble>,
}

impl Surroundings for Completing<'_> {
    fn default_value(&mut self, number: usize) -> Value {
        let default = self.context.scene().recipe.compiled().declared.field_defaults.get(&number);
        let Some(default) = default.filter(|_| self.trouble.is_none()) else { return Value::Unit };
        self.context.elsewhere(default, &Env::default()).map(Arc::unwrap_or_clone).unwrap_or_else(|trouble| {
            self.trouble = Some(trouble);
            Value::Unit
        })
    }

    fn secret(&mut self, value: &Value) {
        self.context.mark_secret(value);
    }
}

fn stop() -> Box<EvalAltResult> {
    Box::new(EvalAltResult::ErrorTerminated(Dynamic::UNIT, Position::NONE))
}

/// Runs the body of a native function with the context of the evaluation that called it.
pub fn serve<T>(call: &NativeCallContext, body: impl FnOnce(&Context) -> Result<T, Trouble>) -> Native<T> {
    let context = call.tag().and_then(|tag| tag.read_lock::<Context>()).ok_or_else(stop)?;
    context.go_on()?;
    body(&context).map_err(|trouble| match trouble {
        Trouble::Mistake(message) => message.into(),
        fatal => {
            context.state().fault.get_or_insert(fatal.at(context.span_of(call)));
            stop()
        }
    })
}

/// Makes a string or command. An error names the hole at fault, if one is.
pub fn fill(form: &Form, values: Vec<Value>) -> Result<Value, (String, Option<Span>)> {
    let size = values.iter().try_fold(Size::default(), |size, value| size.plus(Size::of(value)?));
    size.map_err(|excess| (excess.into(), None))?;
    let text_of = |index: usize, value: &Value| hole_text(value).map_err(|why| (why, Some(form.holes[index])));
    let FormKind::Command { raw, multiline } = &form.kind else {
        let mut text = form.literals[0].clone();
        for (index, value) in values.iter().enumerate() {
            text += &text_of(index, value)?;
            text += &form.literals[index + 1];
        }
        return Ok(Value::Text(text));
    };
    let hole = |(index, value)| if raw[index] { text_of(index, &value).map(Hole::Raw) } else { Ok(Hole::Data(value)) };
    let holes = values.into_iter().enumerate().map(hole).collect::<Result<Vec<_>, _>>()?;
    Command::build(&form.literals, &holes, *multiline).map(Value::Command).map_err(|error| {
        let message = error.hint.iter().fold(error.message, |message, hint| format!("{message}; {hint}"));
        (message, error.hole.and_then(|index| form.holes.get(index).copied()))
    })
}

pub fn hole_text(value: &Value) -> Result<String, String> {
    value.why_unusable().map_or(Ok(()), Err)?;
    value.to_text().ok_or_else(|| {
        let hint = match value {
            Value::List(_) => "use join(list, \", \") or to_json(list)",
            Value::Map(_) => "use one of its members, or to_json(map)",
            Value::Result(_) => "add `.text`",
            Value::Command(_) => "for its output, use sh(command).text",
            _ => "give a fallback with `??`",
        };
        format!("{} can't be put in text; {hint}", value.type_name())
    })
}
