//! The functions that reach outside an expression: probes, results, the environment, templates and secrets.

use std::sync::Arc;

use rhai::{Array, Dynamic, Engine, NativeCallContext as Call};

use super::access::good_stdout;
use super::code::Slot;
use super::context::{Context, Native, Trouble, hole_text, serve};
use crate::diagnostic::Diagnostic;
use crate::plan::fleet::LOCAL;
use crate::size::{Size, list_of};
use crate::source::{WORKING_FOLDER, normalise};
use crate::testing::Pattern;
use crate::value::{CommandResult, Value};
use crate::vocabulary;
use crate::world::{EvalError, Fault, Probe};

fn parse_probe(name: &str, arguments: Vec<Value>) -> Result<Probe, String> {
    match (name, arguments.as_slice()) {
        ("facts", []) => Ok(Probe::Facts),
        ("read", [Value::Text(path)]) => Ok(Probe::Read(path.clone())),
        ("exists", [Value::Text(path)]) => Ok(Probe::Exists(path.clone())),
        ("sha256", [Value::Text(path)]) => Ok(Probe::Sha256(path.clone())),
        ("sh", [Value::Command(command)]) => Ok(Probe::Sh { command: command.clone(), stdin: None, env: Vec::new() }),
        ("sh", [Value::Command(command), Value::Map(options)]) => {
            let (mut command, mut stdin, mut env) = (command.clone(), None, Vec::new());
            for (option, value) in options {
                match (option.as_str(), value) {
                    ("stdin", Value::Text(text)) => stdin = Some(text.clone()),
                    ("user", Value::Text(name)) if name.is_empty() || name.starts_with('-') => {
                        return Err("`user` must be a user's name".into());
                    }
                    ("user", Value::Text(name)) => command.user = Some(name.clone()),
                    ("env", Value::Map(variables)) => {
                        env = variables
                            .iter()
                            .map(|(name, value)| Ok((name.clone(), hole_text(value)?)))
                            .collect::<Result<_, String>>()?;
                    }
                    _ => {
                        return Err(format!(
                            "`sh` takes a string as `stdin` or `user` and a map as `env`, not {} as `{option}`",
                            value.type_name()
                        ));
                    }
                }
            }
            Ok(Probe::Sh { command, stdin, env })
        }
        (_, [Value::List(_), ..]) => Err(format!("`{name}` asks one host, not a list; pick one, as in web[0]")),
        _ => {
            let wanted = match name {
                "sh" => "a command in backticks",
                "facts" => "no arguments",
                _ => "a path",
            };
            Err(format!(
                "`{name}` takes {wanted}, not {}",
                arguments.iter().map(Value::type_name).collect::<Vec<_>>().join(" and ")
            ))
        }
    }
}

fn probe(context: &Context, call: &Call, name: &str, arguments: Array) -> Result<Dynamic, Trouble> {
    let mut arguments = arguments.into_iter().map(Value::from_dynamic).collect::<Result<Vec<_>, _>>()?;
    let host = arguments.first().and_then(Value::as_host).map(String::from);
    arguments.drain(..usize::from(host.is_some()));
    let mut probe = parse_probe(name, arguments)?;
    if let (Some(LOCAL), Probe::Read(path) | Probe::Exists(path) | Probe::Sha256(path)) = (host.as_deref(), &mut probe)
    {
        *path = beside_recipe(context, call, path)?;
    }
    Ok(context.evaluation.world.probe(host.as_deref(), probe)?.into_dynamic())
}

/// A relative path of `local` starts from the file that names it, as those of `fetch` and `source:` do. A recipe may
/// also mean a file that a step on `local` wrote, so one that only the working folder has is found there.
fn beside_recipe(context: &Context, call: &Call, path: &str) -> Result<String, Trouble> {
    let beside = context.scene().recipe.compiled().sources.resolve_path(context.span_of(call), path);
    if path.starts_with('~') || path.is_empty() || normalise(&beside) == normalise(path) {
        return Ok(path.into());
    }
    let exists = |path: &str| {
        let found = context.evaluation.world.probe(Some(LOCAL), Probe::Exists(path.into()));
        found.map(|found| found == Value::Bool(true))
    };
    let beside = local_path(context, call, path)?;
    Ok(if exists(&beside)? || !exists(path)? { beside } else { path.into() })
}

fn local_path(context: &Context, call: &Call, path: &str) -> Result<String, Trouble> {
    let path = context.scene().recipe.compiled().sources.resolve_path(context.span_of(call), path);
    let (start, rest) = path.strip_prefix("~/").map_or((WORKING_FOLDER, path.as_str()), |rest| ("HOME", rest));
    let start = context.env_value(start).ok_or_else(|| format!("{start} is not set, so {path} has no place"))?;
    Ok(normalise(&std::path::Path::new(&start).join(rest).to_string_lossy()))
}

fn lasting_password(context: &Context, call: &Call, path: &str, length: i64) -> Result<String, Trouble> {
    let length = usize::try_from(length).ok().filter(|length| (8..=512).contains(length));
    let length = length.ok_or_else(|| "a password's length is from 8 to 512".to_owned())?;
    let password = context.evaluation.world.lasting_password(&local_path(context, call, path)?, length)?;
    context.mark_secret(&password.as_str().into());
    Ok(password)
}

/// In a test: whether the last run changed any host, or the one named, with a command that matches.
fn ran(context: &Context, arguments: Array) -> Result<bool, Trouble> {
    let mut arguments = arguments.into_iter().map(Value::from_dynamic).collect::<Result<Vec<_>, _>>()?;
    let pattern = Pattern::of(&arguments.pop().unwrap_or(Value::Unit))?;
    let (local, keys) = match arguments.pop() {
        Some(Value::Host(name)) => ("machines", vec![name.into(), "commands".into()]),
        Some(other) => return Err(format!("`ran` asks one host, not {}", other.type_name()).into()),
        None => ("commands", Vec::new()),
    };
    context.pick(&Slot::Local(local.into()), &keys, |commands| {
        Ok(commands?.as_list().unwrap_or_default().iter().filter_map(Value::as_text).any(|text| pattern.matches(text)))
    })
}

impl Context {
    /// Tells the world of every string and number in a value.
    pub fn mark_secret(&self, value: &Value) {
        match value {
            Value::List(items) => items.iter().for_each(|item| self.mark_secret(item)),
            Value::Map(entries) => entries.values().for_each(|item| self.mark_secret(item)),
            Value::Result(result) => self.mark_secret(&result.stdout.trim().into()),
            Value::Text(_) | Value::Int(_) | Value::Unsigned(_) => {
                let text = value.to_string();
                self.scene().recipe.compiled().files.forget_env(&text);
                self.evaluation.world.secret(&text);
            }
            _ => {}
        }
    }

    pub(super) fn env_value(&self, name: &str) -> Option<String> {
        self.scene().recipe.compiled().files.env(name, !self.expr.checked.private)
    }

    fn template(&self, path: &str, vars: Value) -> Result<Dynamic, Trouble> {
        let Value::Map(vars) = vars else {
            return Err(format!("`template` takes its values as a map, not {}", vars.type_name()).into());
        };
        let compiled = self.scene().recipe.compiled();
        let template = crate::check::template::load(&compiled.language, &compiled.files, path)
            .map_err(|diagnostics| diagnostics.iter().map(Diagnostic::headline).collect::<Vec<_>>().join("\n"))?;
        let locals = Arc::new(vars.into_iter().map(|(name, value)| (name, Arc::new(value))).collect());
        let inner = Context { program: template.program.clone(), expr: template.text.clone(), locals, ..self.clone() };
        // The template's spans belong to its own file, so none may stay behind as the evaluation's fault.
        let text = inner.evaluate().map_err(|EvalError { fault, span }| {
            self.state().fault = None;
            match (fault, template.locate(span)) {
                (Fault::Failed(why), Some(place)) => {
                    Fault::Failed(format!("{}:{}:{}: {why}", place.file, place.line, place.column))
                }
                (fault, _) => fault,
            }
        })?;
        Ok(Arc::unwrap_or_clone(text).into_dynamic())
    }
}

/// For a function of [`crate::Language::function`] whose result must never be shown or stored.
pub fn keep_secret(call: &Call, text: &str) -> Native<()> {
    serve(call, |context| {
        context.mark_secret(&text.into());
        Ok(())
    })
}

pub fn register(engine: &mut Engine) {
    super::jinja::register(engine);
    for name in vocabulary::PROBES {
        engine.register_fn(format!("kf_{name}"), move |call: Call, arguments: Array| {
            serve(&call, |context| probe(context, &call, name, arguments))
        });
    }
    engine.register_fn("lines", |result: CommandResult| -> Native<Array> { list_of(good_stdout(&result)?.lines()) });
    engine.register_fn("json", |result: CommandResult| -> Native {
        let text = good_stdout(&result)?;
        Size::check_data(text)?;
        let json = serde_json::from_str(text).map_err(|error| format!("the command's output is not JSON: {error}"))?;
        Ok(Value::from_json(json).into_dynamic())
    });
    engine.register_fn("env", |call: Call, name: &str| {
        serve(&call, |context| {
            let unset = || {
                format!("the environment variable {name} is not set; for a fallback, write env(\"{name}\", \"...\")")
                    .into()
            };
            context.env_value(name).ok_or_else(unset)
        })
    });
    engine.register_fn("env", |call: Call, name: &str, default: Dynamic| {
        serve(&call, |context| Ok(context.env_value(name).map_or(default, Dynamic::from)))
    });
    engine.register_fn("template", |call: Call, path: &str, vars: Dynamic| {
        serve(&call, |context| {
            let path = context.scene().recipe.compiled().sources.resolve_path(context.span_of(&call), path);
            context.template(&path, Value::from_dynamic(vars)?)
        })
    });
    engine.register_fn("kf_ran", |call: Call, arguments: Array| serve(&call, |context| ran(context, arguments)));
    engine.register_fn("local_path", |call: Call, path: &str| serve(&call, |context| local_path(context, &call, path)));
    engine.register_fn("lasting_password", |call: Call, path: &str| {
        serve(&call, |context| lasting_password(context, &call, path, 32))
    });
    engine.register_fn("lasting_password", |call: Call, path: &str, length: i64| {
        serve(&call, |context| lasting_password(context, &call, path, length))
    });
    engine.register_fn("secret", |call: Call, value: Dynamic| {
        serve(&call, |context| {
            context.mark_secret(&Value::from_dynamic(value.clone())?);
            Ok(value)
        })
    });
}
