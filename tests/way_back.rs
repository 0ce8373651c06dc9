//! The way back tells the truth: the right blocks run, files return as they were, and it can be seen beforehand.

mod blocks;
mod corrections;
mod dry_runs;
mod files;
mod history;
mod preview;
mod second_shell;

use crate::support::Sandbox;

impl Sandbox {
    /// The id of the newest run.
    fn newest_run(&self) -> String {
        kflow::Store::new(self.path("state")).runs().unwrap().pop().expect("a saved run").id
    }

    fn lines_of(&self, file: &str) -> Vec<String> {
        std::fs::read_to_string(self.path(file)).unwrap_or_default().lines().map(String::from).collect()
    }
}
