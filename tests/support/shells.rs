//! Local hosts whose `sh` is dash, bash or BusyBox.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use super::{Sandbox, output_of};

pub fn find_program(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.exists());
    found.unwrap_or_else(|| panic!("these tests need {name}"))
}

impl Sandbox {
    /// A sandbox with this shell as `bin/sh`. With BusyBox, its utilities are the only ones on the `PATH`.
    pub fn with_shell(shell: &str) -> Self {
        let mut sandbox = Self::new();
        let bin = sandbox.path("bin");
        std::fs::create_dir(&bin).unwrap();
        if shell == "busybox" {
            output_of(Command::new(find_program(shell)).args(["--install", "-s"]).arg(&bin));
            sandbox.env("PATH", bin);
        } else {
            symlink(find_program(shell), bin.join("sh")).unwrap();
            sandbox.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
        }
        sandbox
    }

    /// One sandbox for each shell. A failing test's output names the shell that it had reached.
    pub fn each_shell() -> impl Iterator<Item = Self> {
        ["dash", "bash", "busybox"].into_iter().inspect(|shell| eprintln!("under {shell}")).map(Self::with_shell)
    }

    /// Runs commands in the sandbox's root with this machine's own tools, and gives their output.
    #[track_caller]
    pub fn sh(&self, commands: &str) -> String {
        output_of(Command::new("/bin/sh").args(["-euc", commands]).current_dir(self.root()))
    }
}
