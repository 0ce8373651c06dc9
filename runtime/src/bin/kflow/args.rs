//! The command line's grammar. Its doc comments are the help, the man pages and the completions.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ColorChoice, Parser, Subcommand, ValueEnum, ValueHint};

use crate::settings::{RollbackChoice, SshFlags};

const EXIT_CODES: &str = "Exit codes:
  0  done
  1  failed, and undone back to the last checkpoint
  2  bad recipe or usage; nothing was touched
  3  failed, with changes left in place
  4  paused or interrupted; the run can be resumed
  5  with --fail-on-change, something would change";

/// Change servers safely: preview a recipe, run it, and go on or go back when it fails.
#[derive(Parser)]
#[command(name = "kflow", version, after_help = EXIT_CODES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "General")]
pub struct Global {
    /// Where runs are kept [default: ~/.local/state/kflow]
    #[arg(long, global = true, env = "KFLOW_STATE_DIR", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub state_dir: Option<PathBuf>,
    /// Look for `use NAME/path` in this folder, before those of KFLOW_PATH
    #[arg(long = "path", global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub search_path: Vec<PathBuf>,
    /// When to use colour; `auto` honours NO_COLOR
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    pub color: ColorChoice,
    /// Show every host, probe and command output
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a recipe, or preview it with --dry-run
    Run(RunArgs),
    /// Find every mistake in a recipe, without connecting
    Check(CheckArgs),
    /// Run the tests in *_test.kf files, on simulated hosts
    Test(TestArgs),
    /// Draw a recipe's graph
    Graph(GraphArgs),
    /// Go on with a run that was paused, interrupted or left failed
    Resume(ResumeArgs),
    /// Undo a run
    Rollback(RollbackArgs),
    /// Give up a run: free its hosts and leave its changes in place
    Abandon(SavedRunArgs),
    /// List the saved runs, or prune old ones
    Runs(RunsArgs),
    /// Show what a run did, and what can be done next
    Show(ShowArgs),
    /// Prove a recipe's rollbacks on disposable hosts
    Rehearse(RehearseArgs),
    /// Run one command on many hosts, with no journal and no undo
    Exec(ExecArgs),
    /// Print the value of an expression, here or on hosts
    Eval(EvalArgs),
    /// Format recipes in place
    Fmt {
        /// The recipes; `-` formats stdin to stdout
        #[arg(required = true, value_hint = ValueHint::FilePath)]
        files: Vec<PathBuf>,
        /// Change nothing; exit with 1 if a file is not formatted
        #[arg(long)]
        check: bool,
    },
    /// Serve an editor through the Language Server Protocol, on stdin and stdout
    Lsp {
        /// Some editors add this to every server's command line
        #[arg(long, hide = true)]
        stdio: bool,
    },
    /// Describe an action, function, module, task or recipe
    Doc(DocArgs),
    /// Write a starter recipe, or a shipped one with its vars file
    New {
        /// A name or path; the name of a shipped recipe (see `kflow doc`) writes that recipe
        #[arg(default_value = "first")]
        name: PathBuf,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man {
        /// Write a page for each subcommand into this folder instead
        #[arg(long, value_hint = ValueHint::DirPath)]
        dir: Option<PathBuf>,
    },
}

impl Command {
    /// Whether a program reads stdout, and so expects a refusal there too.
    pub fn prints_json(&self) -> bool {
        match self {
            Self::Run(RunArgs { json, .. })
            | Self::Rehearse(RehearseArgs { json, .. })
            | Self::Runs(RunsArgs { json, .. })
            | Self::Show(ShowArgs { json, .. }) => *json,
            Self::Resume(ResumeArgs { saved, .. })
            | Self::Rollback(RollbackArgs { saved, .. })
            | Self::Abandon(saved) => saved.json,
            Self::Exec(ExecArgs { ask, .. }) | Self::Eval(EvalArgs { ask, .. }) => ask.json,
            _ => false,
        }
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Parameters")]
pub struct ValueArgs {
    /// Give a parameter; wins over --vars and over KFLOW_PARAM_NAME in the environment
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// Read parameters from TOML, YAML or JSON, or from standard input with `-`; a later file wins
    #[arg(long, value_name = "FILE", value_parser = file_or_input, value_hint = ValueHint::FilePath)]
    pub vars: Vec<PathBuf>,
    /// Open Ansible Vault with the password in this file, or that this script prints
    #[arg(long, value_name = "FILE", env = "ANSIBLE_VAULT_PASSWORD_FILE", hide_env_values = true)]
    #[arg(value_parser = file_or_input, value_hint = ValueHint::FilePath)]
    pub vault_password_file: Vec<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Hosts")]
pub struct InputArgs {
    /// Read hosts and groups from a file
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub inventory: Option<PathBuf>,
    /// Run steps only on these hosts and groups, as in 'web*,!web2' or 'web,&paris'
    #[arg(long, value_name = "HOSTS")]
    pub limit: Option<String>,
    #[command(flatten)]
    pub values: ValueArgs,
}

#[derive(Args, Default)]
pub struct PaceArgs {
    /// Pause when this stage has ended
    #[arg(long, value_name = "STAGE")]
    pub until: Option<String>,
    /// Say yes to this step's `confirm` in advance
    #[arg(long, value_name = "STEP")]
    pub approve: Vec<String>,
    /// How far a failure is undone [default: checkpoint]
    #[arg(long, value_name = "MODE")]
    pub rollback: Option<RollbackChoice>,
    /// Undo a host that fails or can't be reached, and go on with the others
    #[arg(long)]
    pub keep_going: bool,
    /// Run at most this many steps at once
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
}

#[derive(Args)]
pub struct RunArgs {
    /// The recipe: a file, or the name of a shipped one
    #[arg(value_hint = ValueHint::FilePath)]
    pub file: PathBuf,
    /// Connect and look, change nothing, and print what would change
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    /// A dry run that connects to nothing, and falls back on `example:` values
    #[arg(long)]
    pub offline: bool,
    /// With --dry-run, exit with 5 unless it is sure that nothing would change
    #[arg(long, requires = "dry_run", conflicts_with = "offline")]
    pub fail_on_change: bool,
    /// Run only these steps, calls or stages, and the steps that have `always`
    #[arg(long, value_name = "STEP", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Print one JSON event a line
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub pace: PaceArgs,
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub ssh: SshFlags,
}

#[derive(Args)]
pub struct RehearseArgs {
    /// The recipe: a file, or the name of a shipped one
    #[arg(value_hint = ValueHint::FilePath)]
    pub file: PathBuf,
    /// State that every host of the recipe is disposable
    #[arg(long)]
    pub yes: bool,
    /// Pause when this stage has ended
    #[arg(long, value_name = "STAGE")]
    pub until: Option<String>,
    /// Say yes to this step's `confirm` in advance
    #[arg(long, value_name = "STEP")]
    pub approve: Vec<String>,
    /// Print one JSON event a line
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub ssh: SshFlags,
}

#[derive(Args)]
pub struct AskArgs {
    /// Ask this host, as `ssh [USER@]HOST` would reach it
    #[arg(long, value_name = "HOST", value_delimiter = ',', conflicts_with = "inventory")]
    pub on: Vec<String>,
    /// Become root first
    #[arg(long)]
    pub sudo: bool,
    /// End a command that takes longer
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = humantime::parse_duration)]
    pub timeout: Duration,
    /// Ask at most this many hosts at once
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Print one JSON object for each host
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub ssh: SshFlags,
}

#[derive(Args)]
pub struct ExecArgs {
    /// A program and its arguments, or one word with a whole script
    #[arg(required = true, last = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<String>,
    #[command(flatten)]
    pub ask: AskArgs,
}

#[derive(Args)]
pub struct EvalArgs {
    /// Such as 'ip_add("192.0.2.10", 5)' or 'facts().hostname'
    #[arg(allow_negative_numbers = true)]
    pub expression: String,
    #[command(flatten)]
    pub ask: AskArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    /// The recipes
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// Print one JSON object for each file
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub inputs: InputArgs,
}

#[derive(Args)]
pub struct TestArgs {
    /// Files of tests, or folders to search
    #[arg(default_value = ".", value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,
    /// Run only the tests that have this text in their names
    #[arg(short = 'k', long, value_name = "TEXT")]
    pub filter: Option<String>,
    /// List the lines and rollback blocks in those folders that no test ran
    #[arg(long)]
    pub coverage: bool,
    /// Exit with 1 if there is such a rollback block
    #[arg(long)]
    pub require_rollbacks: bool,
}

#[derive(Args)]
pub struct GraphArgs {
    /// The recipe; with --run, the run's saved copy is drawn
    #[arg(required_unless_present = "run", value_hint = ValueHint::FilePath)]
    pub file: Option<PathBuf>,
    /// What to print
    #[arg(short, long, default_value = "text")]
    pub format: Format,
    /// Connect and look, and mark each step with its verdict; with --run, with what a rollback would find
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    /// A dry run that connects to nothing
    #[arg(long)]
    pub offline: bool,
    /// Mark each step with what happened to it in this run, and what a rollback would do
    #[arg(long, value_name = "ID", conflicts_with = "offline")]
    pub run: Option<String>,
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub ssh: SshFlags,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Dot,
    Mermaid,
    Svg,
    Html,
    Json,
}

#[derive(Args)]
pub struct SavedRunArgs {
    /// The run's id, or its beginning [default: the only unfinished run]
    pub id: Option<String>,
    /// Print one JSON event a line
    #[arg(long)]
    pub json: bool,
    /// Take the inventory's secrets from here, if it has moved
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub inventory: Option<PathBuf>,
    #[command(flatten)]
    pub secrets: ValueArgs,
    #[command(flatten)]
    pub ssh: SshFlags,
}

/// What a person knows of a command whose end kflow did not see.
#[derive(Args, Default)]
pub struct DecisionArgs {
    /// Use this corrected recipe in place of the saved one
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub recipe: Option<PathBuf>,
    /// This step's command, whose end was not seen, did complete
    #[arg(long, value_name = "STEP@HOST")]
    pub assume_done: Vec<String>,
    /// This step's command, whose end was not seen, may run again
    #[arg(long, value_name = "STEP@HOST")]
    pub rerun: Vec<String>,
}

#[derive(Args)]
pub struct ResumeArgs {
    #[command(flatten)]
    pub pace: PaceArgs,
    #[command(flatten)]
    pub decisions: DecisionArgs,
    #[command(flatten)]
    pub saved: SavedRunArgs,
}

/// How carefully a rollback goes about it.
#[derive(Args, Default)]
pub struct CareArgs {
    /// Show each undo and what would be left, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    /// At a terminal, don't show the preview and ask first
    #[arg(short, long)]
    pub yes: bool,
    /// Touch nothing if someone has changed a file, or a host can't be reached
    #[arg(long)]
    pub all_or_nothing: bool,
    /// Undo finished batches without running their `temporary` steps again
    #[arg(long)]
    pub skip_temporary: bool,
}

#[derive(Args)]
pub struct RollbackArgs {
    #[command(flatten)]
    pub care: CareArgs,
    /// Undo this stage and those after it, and keep what came before [default: undo everything]
    #[arg(long, value_name = "STAGE")]
    pub until: Option<String>,
    /// Undo at most this many steps at once
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    pub decisions: DecisionArgs,
    #[command(flatten)]
    pub saved: SavedRunArgs,
}

#[derive(Args)]
pub struct RunsArgs {
    /// Delete finished runs, with their backups on the hosts. They can no longer be rolled back
    #[arg(long, requires = "selection")]
    pub prune: bool,
    #[command(flatten)]
    pub selection: Selection,
    /// Print one JSON object for each run
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub secrets: ValueArgs,
    #[command(flatten)]
    pub ssh: SshFlags,
}

#[derive(Args)]
#[group(id = "selection", multiple = true)]
pub struct Selection {
    /// Only these runs
    #[arg(value_name = "ID")]
    pub ids: Vec<String>,
    /// Only finished runs that started longer ago than this, such as 30d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    pub older_than: Option<Duration>,
    /// Only finished runs other than the newest N of each recipe
    #[arg(long, value_name = "N")]
    pub keep: Option<usize>,
}

#[derive(Args)]
pub struct ShowArgs {
    /// The run's id, or its beginning [default: the only unfinished run, else the newest]
    pub id: Option<String>,
    /// Print the run as one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct DocArgs {
    /// Such as `file`, `ip_add`, `std/system/node`, `node.hostname`, `pve-3node` or `./deploy.kf`; or all `actions`,
    /// `statements`, `functions`, `std` or `recipes` [default: an index]
    pub topic: Option<String>,
    /// Print Markdown
    #[arg(long, requires = "topic")]
    pub markdown: bool,
}

fn file_or_input(text: &str) -> Result<PathBuf, std::convert::Infallible> {
    Ok(match (text, text.strip_prefix("~/").zip(std::env::home_dir())) {
        ("-", _) => kflow::inputs::STANDARD_INPUT.into(),
        (_, Some((rest, home))) => home.join(rest),
        _ => text.into(),
    })
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_grammar_is_consistent() {
        super::Cli::command().debug_assert();
    }
}
