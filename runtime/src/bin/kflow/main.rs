//! The `kflow` command. It uses only the library's public API.

mod args;
mod command;
mod context;
mod descriptors;
mod inputs;
mod keyboard;
mod located;
mod output;
mod refusal;
mod screen;
mod session;
mod settings;
mod shipped;
mod signals;
mod vault;

use std::process::ExitCode;

use clap::Parser;

use crate::args::{Cli, Command};
use crate::command::recover::Recovery;
use crate::context::Context;
use crate::refusal::Refusal;

fn main() -> ExitCode {
    descriptors::allow_more();
    let Cli { command, global } = Cli::parse();
    let context = Context::new(global);
    let json = command.prints_json();
    ExitCode::from(dispatch(command, &context).unwrap_or_else(|refusal| refusal.report(&context, json)))
}

/// Gives the exit code.
fn dispatch(command: Command, context: &Context) -> Result<u8, Refusal> {
    match command {
        Command::Run(args) => command::run::run(context, args),
        Command::Check(args) => command::check::check(context, &args),
        Command::Test(args) => command::test::test(context, &args),
        Command::Graph(args) => command::graph::graph(context, args),
        Command::Resume(args) => command::recover::recover(context, Recovery::resume(args)),
        Command::Rollback(args) => command::recover::recover(context, Recovery::rollback(args)),
        Command::Abandon(args) => command::recover::recover(context, Recovery::abandon(args)),
        Command::Runs(args) => command::runs::runs(context, args),
        Command::Show(args) => command::show::show(context, &args),
        Command::Rehearse(args) => command::run::rehearse(context, args),
        Command::Exec(args) => command::ask::exec(context, &args),
        Command::Eval(args) => command::ask::eval(context, &args),
        Command::Fmt { files, check } => command::fmt::fmt(context, &files, check),
        Command::Lsp { .. } => command::lsp::lsp(context),
        Command::Doc(args) => command::doc::doc(context, &args),
        Command::New { name } => command::new::new(context, &name),
        Command::Completions { shell } => command::shell_help::completions(shell),
        Command::Man { dir } => command::shell_help::man(dir),
    }
}
