//! `kflow fmt`: formats recipes in place, or says which would change.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use kflow::lang::{format, limits};
use kflow::render::terminal::Tone;

use crate::context::Context;
use crate::output;
use crate::refusal::Refusal;

/// With `check`, the exit code is 1 if a file would change. A file that can't be read or parsed makes it 2.
pub fn fmt(context: &Context, files: &[PathBuf], check: bool) -> Result<u8, Refusal> {
    let mut exit_code = 0;
    for file in files {
        let code = match format_file(context, file, check) {
            Ok(changed) => u8::from(changed && check),
            Err(refusal) => refusal.report(context, false),
        };
        exit_code = exit_code.max(code);
    }
    Ok(exit_code)
}

/// Gives whether the formatted text differs.
fn format_file(context: &Context, file: &Path, check: bool) -> Result<bool, Refusal> {
    let (name, from_stdin) = (file.display().to_string(), file == Path::new("-"));
    let saved = if from_stdin { read(io::stdin()) } else { fs::File::open(file).and_then(read) };
    let saved = saved.map_err(|error| Refusal::new(format!("can't read {name}: {error}")))?;
    let formatted = format(&name, &saved)?;
    if from_stdin && !check {
        output::print(&formatted)?;
    } else if formatted != saved {
        if !check {
            replace(file, &formatted).map_err(|error| Refusal::new(format!("can't write {name}: {error}")))?;
        }
        let verdict = if check { "is not formatted" } else { "formatted" };
        output::print(format!("{}: {verdict}\n", context.stdout.paint(Tone::Plain, &name)))?;
    }
    Ok(formatted != saved)
}

/// Reads just enough of a file that is too large for the formatter to say so.
fn read(source: impl Read) -> io::Result<String> {
    io::read_to_string(source.take(limits::FILE_BYTES as u64 + 1))
}

/// Renames a whole new file into place, so that a full disk loses nothing. A symlink stays a symlink.
fn replace(file: &Path, text: &str) -> io::Result<()> {
    let file = fs::canonicalize(file)?;
    let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    new.write_all(text.as_bytes())?;
    new.as_file().set_permissions(fs::metadata(&file)?.permissions())?;
    new.as_file().sync_all()?;
    new.persist(&file)?;
    Ok(())
}
