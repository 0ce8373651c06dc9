//! Gives each parameter its value.

use std::sync::Arc;

use super::Planner;
use crate::check::Declarations;
use crate::eval::code::{Traits, Variable};
use crate::eval::env::{Binding, Env, Held};
use crate::inputs::Input;
use crate::signature::{Param, Type};
use crate::suggest::did_you_mean;
use crate::syntax::parse_duration;
use crate::value::Value;
use crate::world::World;

/// Reads text as a value of a type. What doesn't fit stays text, for the coercion to refuse.
fn parse(kind: Type, text: &str) -> Result<Value, String> {
    let word = text.trim();
    let parsed = match kind {
        Type::Int => word.parse().map(Value::Int).or_else(|_| word.parse().map(Value::Unsigned)).ok(),
        Type::Bool => match word.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true.into()),
            "false" | "no" | "off" | "0" => Some(false.into()),
            _ => None,
        },
        Type::Duration => parse_duration(word).map(Value::Duration),
        Type::List if !word.starts_with('[') => {
            Some(Value::List(word.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Value::from).collect()))
        }
        Type::List | Type::Map => {
            Some(Value::from_json(serde_json::from_str(word).map_err(|error| format!("is not valid JSON: {error}"))?))
        }
        Type::Ip | Type::Cidr => Some(word.into()),
        _ => Some(text.into()),
    };
    parsed.ok_or_else(|| format!("must be {}, not \"{text}\"", kind.expected()))
}

impl Param {
    /// The value that an input gives this parameter. The error is a whole sentence.
    pub fn accept(&self, input: &Input) -> Result<Value, String> {
        let value = match input {
            // TOML, YAML and JSON have no durations.
            Input::Value(Value::Text(text)) if self.kind == Type::Duration => parse(self.kind, text),
            Input::Value(value) => Ok(value.clone()),
            Input::Text(text) => parse(self.kind, text),
        };
        self.coerce(value.map_err(|why| format!("`{}` {why}", self.name))?)
    }
}

impl Planner<'_> {
    /// Takes the values that were given. Defaults are computed later, in their place among the constants.
    pub(super) fn take_parameters(&mut self, declared: &Declarations) {
        let names = || declared.params.iter().map(|param| param.name.as_str());
        for name in self.inputs.values.keys().filter(|name| !names().any(|known| known == *name)) {
            let all = (!declared.params.is_empty())
                .then(|| format!("its parameters are {}", names().collect::<Vec<_>>().join(", ")));
            self.problems
                .error(None, format!("the recipe has no parameter `{name}`"))
                .suggest(did_you_mean(name, names()).or(all));
        }
        for (param, source) in declared.params.iter().zip(&declared.param_sources) {
            let name = &param.name;
            let held = match self.inputs.values.get(name).map(|input| (input, param.accept(input))) {
                Some((_, Ok(value))) => Held::Ready(Arc::new(value)),
                Some((input, Err(why))) => {
                    let is_bare = matches!(input, Input::Value(Value::Int(_) | Value::Float(_) | Value::Bool(_)));
                    let hint = (is_bare && matches!(param.kind, Type::String | Type::Secret))
                        .then(|| "put the value in quotes".into());
                    self.problems.error(source.span, why).suggest(hint);
                    Held::Failed
                }
                None if !param.required || self.inputs.use_examples && source.example.is_some() => continue,
                None if self.inputs.use_examples && param.kind == Type::Secret => {
                    self.placeholders = true;
                    Held::Ready(Arc::new(format!("<secret {name}>").into()))
                }
                None => {
                    let hint = match param.kind {
                        Type::Secret => format!("set KFLOW_PARAM_{}, or put it in a --vars file", name.to_uppercase()),
                        _ => format!("give it with --set {name}=VALUE, or in a --vars file"),
                    };
                    self.problems.error(source.span, format!("the parameter `{name}` has no value")).hint(hint);
                    Held::Failed
                }
            };
            let mut traits = Traits::empty();
            if let (Type::Secret, Held::Ready(value)) = (param.kind, &held) {
                self.world.secret(&value.to_string());
                traits = Traits::SENSITIVE;
            }
            self.set_global(source.variable, Binding { held, traits });
        }
    }

    pub(super) fn default_parameter(&mut self, declared: &Declarations, index: usize) {
        let source = &declared.param_sources[index];
        if self.scene.binding(source.variable, &Env::default()).is_none()
            && let Some(expr) = source.default.as_ref().or(source.example.as_ref())
        {
            let binding = self.bind(expr, &Env::default(), false);
            self.set_global(source.variable, binding);
        }
    }

    pub(super) fn set_global(&mut self, variable: Variable, binding: Binding) {
        if let Variable::Global(index) = variable {
            self.scene_mut().globals[index] = Some(binding);
        }
    }
}
