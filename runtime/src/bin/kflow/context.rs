//! What every subcommand takes from the general flags and the environment.

use std::env;
use std::io::{self, IsTerminal};
use std::path::{self, PathBuf};

use clap::ColorChoice;
use kflow::render::terminal::Palette;
use kflow::transport::{Ssh, SshOptions};
use kflow::{Builder, Kflow, Next, SavedRun, Store};

use crate::args::Global;
use crate::descriptors;
use crate::refusal::Refusal;

#[derive(Clone)]
pub struct Context {
    /// Absent when the default is used.
    state_dir: Option<PathBuf>,
    search_path: Vec<PathBuf>,
    pub verbose: bool,
    pub stdout: Palette,
    pub stderr: Palette,
}

impl Context {
    pub fn new(global: Global) -> Self {
        let palette = |terminal: bool| Palette {
            color: match global.color {
                ColorChoice::Always => true,
                ColorChoice::Never => false,
                ColorChoice::Auto => terminal && !console::is_dumb() && variable("NO_COLOR").is_none(),
            },
        };
        Self {
            stdout: palette(io::stdout().is_terminal()),
            stderr: palette(io::stderr().is_terminal()),
            state_dir: global.state_dir.map(|dir| path::absolute(&dir).unwrap_or(dir)),
            search_path: global.search_path,
            verbose: global.verbose,
        }
    }

    pub fn kflow(&self, ssh: SshOptions) -> Kflow {
        self.kflow_over(Ssh::new(ssh))
    }

    pub fn kflow_over(&self, ssh: Ssh) -> Kflow {
        let builder = Kflow::builder().transport(ssh).spare_descriptors(descriptors::spare());
        let builder = self.search_path.iter().cloned().fold(builder, Builder::search_folder);
        // For authors of the library: read `std` from a checkout, without a rebuild.
        match variable("KFLOW_STD_DIR") {
            Some(dir) => builder.std_dir(dir).build(),
            None => builder.build(),
        }
    }

    pub fn store(&self) -> Result<Store, Refusal> {
        let xdg = || variable("XDG_STATE_HOME").filter(|dir| dir.is_absolute());
        let default = || Some(xdg().or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("kflow"));
        let dir = self.state_dir.clone().or_else(default);
        Ok(Store::new(dir.ok_or_else(|| Refusal::new("there is no home folder to keep runs in; give --state-dir"))?))
    }

    /// The run with this id, or else the only unfinished one.
    pub fn saved_run(&self, id: Option<&str>) -> Result<SavedRun, Refusal> {
        let store = self.store()?;
        Ok(id.map_or_else(|| store.only_unfinished(), |id| store.open(id))?)
    }

    /// Adds to commands what they need to work as printed, from any folder.
    pub fn complete(&self, commands: &mut [Next], secret_files: &[PathBuf]) {
        for Next { arguments, .. } in commands {
            let needs_secrets =
                matches!(arguments.first().map(String::as_str), Some("resume" | "rollback" | "abandon"));
            let files = secret_files.iter().filter(|_| needs_secrets).map(|file| ("--vars", file));
            for (flag, path) in files.chain(self.state_dir.iter().map(|dir| ("--state-dir", dir))) {
                arguments.extend([flag.to_owned(), path.display().to_string()]);
            }
        }
    }
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
