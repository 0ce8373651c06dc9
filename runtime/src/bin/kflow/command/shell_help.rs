//! `kflow completions` and `kflow man`, both made from the command line's grammar.

use std::fs;
use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::args::Cli;
use crate::output;
use crate::refusal::Refusal;

pub fn completions(shell: Shell) -> Result<u8, Refusal> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kflow", &mut script);
    output::print(script).map(|()| 0)
}

pub fn man(dir: Option<PathBuf>) -> Result<u8, Refusal> {
    let Some(dir) = dir else {
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command()).render(&mut page).map_err(Refusal::new)?;
        return output::print(page).map(|()| 0);
    };
    let written = fs::create_dir_all(&dir).and_then(|()| clap_mangen::generate_to(Cli::command(), &dir));
    written.map(|()| 0).map_err(|error| Refusal::new(format!("{}: {error}", dir.display())))
}
