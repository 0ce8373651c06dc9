//! `run`: any command.

use async_trait::async_trait;
use kflow_lang::{Args, Signature, Type, Value};

use super::{Action, Change, Inspector, list};
use crate::failure::Failure;
use crate::op::{Op, Script};

pub(super) struct Run(Signature);

impl Run {
    pub fn new() -> Run {
        let signature = Signature::new(
            "run",
            "Runs a command, and counts as a change. Guard it with `unless`, and give it a `rollback` block. It has no \
             terminal, and has ended when its shell has, whatever it leaves running.",
        )
        .value("command", Type::Command, "The command, for POSIX `sh`.")
        .option("env", Type::Map, "Environment variables. Unlike arguments, other users can't see them.")
        .option("stdin", Type::String, "The command's input. By default it has none.")
        .option("cwd", Type::String, "The folder to start in.")
        .option("ok_codes", Type::List, "The exit codes that count as success. The default is `[0]`.")
        .option("user", Type::String, "Runs it as this user. That needs root, or sudo without a password.")
        .option("else", Type::String, "What to say when it fails.")
        .option("secret", Type::Bool, "Keeps the command's output out of every record.")
        .option(
            "repeat",
            Type::Bool,
            "The command is safe to repeat: it runs again when an unfinished step is resumed, and an end that was not \
             seen needs no decision.",
        );
        Run(signature)
    }
}

/// The variables of an `env:` option.
pub(super) fn environment(args: &Args) -> Result<Vec<(String, String)>, Failure> {
    let variables = args.get("env").and_then(Value::as_map).into_iter().flatten().map(|(name, value)| {
        let refusal = || Failure::new(format!("`env` can't give {name} {} as its value", value.type_name()));
        Ok((name.clone(), value.to_text().ok_or_else(refusal)?))
    });
    variables.collect()
}

#[async_trait]
impl Action for Run {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, _host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let command =
            args.get("command").and_then(Value::as_command).ok_or_else(|| Failure::new("`run` needs a command"))?;
        let ok_codes = list(args, "ok_codes").iter().map(|code| {
            let byte = code.as_int().and_then(|code| u8::try_from(code).ok());
            byte.map(i32::from)
                .ok_or_else(|| Failure::new(format!("an exit code is from 0 to 255, not {}", code.quoted())))
        });
        if args.get("ok_codes").is_some() && ok_codes.len() == 0 {
            return Err(Failure::new("`ok_codes` is empty, so the command could never succeed"));
        }
        if args.text("user").is_some_and(|user| user.is_empty() || user.starts_with('-')) {
            return Err(Failure::new("`user` must be a user's name"));
        }
        let text = |name| args.text(name).map(String::from);
        let script = Script {
            text: command.script().into(),
            env: environment(args)?,
            stdin: text("stdin"),
            cwd: text("cwd"),
            user: text("user"),
            ok_codes: ok_codes.collect::<Result<_, _>>()?,
        };
        Ok(vec![Change::new(format!("run {}", command.display().trim()), Op::script(script))])
    }
}
