//! Writes to stdout and stderr without the panic of `println!` on a closed pipe.

use std::io::{self, BufWriter, ErrorKind, Write};

use kflow::Diagnostics;
use kflow::render::terminal::Tone;
use serde::Serialize;

use crate::context::Context;
use crate::refusal::Refusal;

pub fn print(text: impl AsRef<[u8]>) -> Result<(), Refusal> {
    stream(|out| out.write_all(text.as_ref()))
}

/// A reader that has seen enough, such as `head`, is no error. A full disk is.
pub fn stream(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Refusal> {
    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Refusal::new(format!("can't write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn eprint(text: &str) {
    // There is nowhere left to report a failure of stderr.
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn warn(context: &Context, text: &str) {
    eprint(&format!(
        "{}: {}\n",
        context.stderr.paint(Tone::Change, "warning"),
        context.stderr.paint(Tone::Plain, text)
    ));
}

pub fn diagnose(context: &Context, diagnostics: &Diagnostics) {
    if !diagnostics.is_empty() {
        eprint(&format!("{}\n\n", diagnostics.render(context.stderr.color).trim_end()));
    }
}

/// Each line with its line end.
pub fn joined(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| line.trim_end().to_owned() + "\n").collect()
}

pub fn json_line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("kflow's own data has only text keys") + "\n"
}
