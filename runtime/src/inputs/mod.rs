//! Reads the files that give a recipe its inputs: parameter values and Ansible inventories.

mod connection;
mod ini;
mod inventory;
mod pattern;
mod python;
mod structured;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use kflow_lang::{Key, Value};
use kflow_stdlib::formats::{self, Format};

pub use inventory::read_inventory;

const MAX_FILE_BYTES: u64 = 64 << 20;

type Vars = IndexMap<String, Value>;

/// Why a vars file or an inventory can't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {message}", path.display())]
pub struct InputError {
    pub path: PathBuf,
    pub message: String,
}

impl InputError {
    fn new(path: &Path, message: impl ToString) -> InputError {
        InputError { path: path.into(), message: message.to_string() }
    }
}

/// Reads parameter values from a TOML, YAML or JSON file. The extension names the format.
pub fn read_vars(path: &Path) -> Result<IndexMap<String, Value>, InputError> {
    let format = Format::of_path(path)
        .ok_or_else(|| InputError::new(path, "the name of a vars file ends in .toml, .yaml, .yml or .json"))?;
    let text = read_text(path)?;
    // A failed export leaves an empty file, and the run would go ahead on the defaults.
    if text.trim().is_empty() {
        return Err(InputError::new(path, "this file is empty"));
    }
    formats::parse(format, &text).and_then(into_vars).map_err(|message| InputError::new(path, message))
}

/// The line of a vars file on which the part at `keys` stands. A pipe can't be read again, and so has none.
pub fn line_in_vars(path: &Path, keys: &[Key]) -> Option<usize> {
    formats::line_of(Format::of_path(path).filter(|_| path.is_file())?, &read_text(path).ok()?, keys)
}

fn into_vars(value: Value) -> Result<Vars, String> {
    match value {
        Value::Map(vars) => Ok(vars),
        Value::Unit => Ok(Vars::new()),
        other => Err(format!("expected names with their values, but found {}", other.type_name())),
    }
}

fn read_text(path: &Path) -> Result<String, InputError> {
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)) {
        Ok(length) if length as u64 > MAX_FILE_BYTES => {
            Err(InputError::new(path, format!("this file is over the limit of {} MiB", MAX_FILE_BYTES >> 20)))
        }
        Ok(_) if text.starts_with("$ANSIBLE_VAULT") => {
            Err(InputError::new(path, "this file is encrypted with Ansible Vault, which kflow can't read"))
        }
        Ok(_) if !text.contains('\0') => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) if error.kind() != io::ErrorKind::InvalidData => Err(InputError::new(path, error)),
        _ => Err(InputError::new(path, "this file is not UTF-8 text; save it as UTF-8")),
    }
}
