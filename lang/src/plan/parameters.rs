//! Gives each parameter its value.

use std::sync::Arc;

use super::Planner;
use crate::declarations::Declarations;
use crate::eval::code::{Code, Expr, Traits, Variable};
use crate::eval::env::{Binding, Env, Held};
use crate::inputs::Input;
use crate::item::ParamSource;
use crate::signature::Type;
use crate::suggest::did_you_mean;
use crate::value::Value;
use crate::world::World;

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
                // A record's defaults may read constants, so it is completed in its place among them.
                Some(_) if !source.field.shape.is_plain() => continue,
                Some((_, Ok(value))) => Held::Ready(Arc::new(value)),
                Some((input, Err(why))) => {
                    let is_bare = matches!(input, Input::Value(Value::Int(_) | Value::Float(_) | Value::Bool(_)));
                    let hint = (is_bare && matches!(param.kind, Type::String | Type::Secret))
                        .then(|| "put the value in quotes".into());
                    self.problems.error(source.field.span, why).suggest(hint);
                    Held::Failed
                }
                None if !source.is_required(self.inputs) || self.inputs.use_examples && source.example.is_some() => {
                    continue;
                }
                None if self.inputs.use_examples && param.kind == Type::Secret => {
                    self.placeholders = true;
                    Held::Ready(Arc::new(format!("<secret {name}>").into()))
                }
                None => {
                    let hint = match param.kind {
                        Type::Secret => format!("set KFLOW_PARAM_{}, or put it in a --vars file", name.to_uppercase()),
                        _ => format!("give it with --set {name}=VALUE, or in a --vars file"),
                    };
                    self.problems.error(source.field.span, format!("the parameter `{name}` has no value")).hint(hint);
                    Held::Failed
                }
            };
            let mut traits = Traits::empty();
            if let (Type::Secret, Held::Ready(value)) = (param.kind, &held) {
                self.world.secret(&value.to_string());
                self.lacks_secrets |= value.as_text() == Some(crate::REDACTED);
                traits = Traits::SENSITIVE;
            }
            self.set_global(source.variable, Binding { held, traits });
        }
    }

    pub(super) fn default_parameter(&mut self, declared: &Declarations, index: usize) {
        let source = &declared.param_sources[index];
        if self.scene.binding(source.variable, &Env::default()).is_some() {
            return;
        }
        let example = source.example.as_ref().filter(|_| source.is_required(self.inputs));
        let binding = match (self.inputs.values.get(&source.field.param.name), source.default.as_ref().or(example)) {
            (Some(input), _) => self.shaped_parameter(source, input),
            (None, Some(expr)) => self.bind(expr, &Env::default(), false),
            (None, None) => Binding { held: Held::Ready(Arc::new(Value::Unit)), traits: Traits::empty() },
        };
        self.set_global(source.variable, binding);
    }

    fn shaped_parameter(&mut self, ParamSource { field, .. }: &ParamSource, input: &Input) -> Binding {
        let traits = if field.shape.holds_secret() { Traits::SENSITIVE } else { Traits::empty() };
        let misfits = field.misfits(input);
        for misfit in &misfits {
            self.problems.error(field.span, &misfit.message).suggest(misfit.hint.clone());
        }
        let given = field.read(input).ok().filter(|_| misfits.is_empty());
        let conformed = |value| Code::Conform(Arc::new(field.clone()), Code::Constant(Arc::new(value)).into());
        let value = given.and_then(|value| self.evaluate(&Expr::of(conformed(value), field.span), &Env::default()));
        Binding { held: value.map_or(Held::Failed, Held::Ready), traits }
    }

    pub(super) fn set_global(&mut self, variable: Variable, binding: Binding) {
        if let Variable::Global(index) = variable {
            self.scene_mut().globals[index] = Some(binding);
        }
    }
}
