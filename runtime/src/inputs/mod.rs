//! Reads the files that give a recipe its inputs: parameter values and Ansible inventories.

mod connection;
mod files;
mod ini;
mod inventory;
mod pattern;
mod python;
mod sharing;
mod site;
mod structured;
mod variables;
mod vars;
mod vault;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use kflow_lang::{Inventory, InventoryHost, Value};

pub use site::Site;
pub use vars::{VarsFile, line_in_vars, read_vars};
pub use vault::Vault;

const MAX_FILE_BYTES: u64 = 64 << 20;

/// The path that stands for this process's own input.
pub const STANDARD_INPUT: &str = "/dev/stdin";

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

/// The short form of [`Site::read`], without a vault. A run keeps this inventory's passwords until it ends, so it can be
/// resumed without [`crate::SavedRun::with_inventory`].
pub fn read_inventory(path: &Path) -> Result<Inventory, InputError> {
    let mut inventory = Site::read(path, None, &Vault::default())?.inventory;
    inventory.hosts.values_mut().for_each(|host| drop(host.options.shift_remove(InventoryHost::SECRETS)));
    sharing::unshare(&mut inventory.hosts);
    Ok(inventory)
}

fn into_vars(value: Value) -> Result<Vars, String> {
    match value {
        Value::Map(vars) => Ok(vars),
        Value::Unit => Ok(Vars::new()),
        other => Err(format!("expected names with their values, but found {}", other.type_name())),
    }
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, InputError> {
    let mut bytes = Vec::new();
    // A pipe of another user, as under sudo, can be read but not opened again.
    let source = match path == Path::new(STANDARD_INPUT) {
        true => Ok(Box::new(std::io::stdin()) as Box<dyn Read>),
        false => File::open(path).map(|file| Box::new(file) as _),
    };
    match source.and_then(|source| source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 > MAX_FILE_BYTES => {
            Err(InputError::new(path, format!("this file is over the limit of {} MiB", MAX_FILE_BYTES >> 20)))
        }
        read => read.map(|_| bytes).map_err(|error| InputError::new(path, error)),
    }
}

fn read_text(path: &Path) -> Result<String, InputError> {
    match String::from_utf8(read_bytes(path)?) {
        Ok(text) if !text.contains('\0') => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        _ => Err(InputError::new(path, "this file is not UTF-8 text; save it as UTF-8")),
    }
}
