//! Vars files: the values of a recipe's parameters, from a file or a pipe.

use std::path::Path;

use kflow_lang::{Key, Value};
use kflow_stdlib::formats::{self, Format, UNSAFE_TAG, VAULT_TAG};

use super::variables::{map_parts, tagged};
use super::{InputError, Vars, Vault, files, into_vars, read_text, vault};

/// What a vars file holds.
#[non_exhaustive]
pub struct VarsFile {
    pub values: Vars,
    /// The names whose values Ansible Vault had encrypted.
    pub decrypted: Vec<String>,
}

impl VarsFile {
    /// Reads TOML, YAML or JSON. A file's extension names the format, and that of a pipe is told from its content.
    pub fn read(path: &Path, vault: &Vault) -> Result<VarsFile, InputError> {
        let mut text = read_text(path)?;
        let is_encrypted = vault::is_encrypted(&text);
        if is_encrypted {
            text = vault.open(&text).map_err(|why| InputError::new(path, format!("this file {why}")))?;
        }
        let is_unnamed = is_encrypted || !path.is_file() || path.starts_with("/dev");
        let format = Format::of_path(path).or_else(|| is_unnamed.then(|| format_of(&text)));
        let format = format
            .ok_or_else(|| InputError::new(path, "the name of a vars file ends in .toml, .yaml, .yml or .json"))?;
        // A failed export leaves an empty file, and the run would go ahead on the defaults.
        if text.trim().is_empty() {
            return Err(InputError::new(path, "this file is empty"));
        }
        let written =
            if format == Format::Yaml { formats::parse_yaml_tagged(&text) } else { formats::parse(format, &text) };
        let mut file = VarsFile { values: Vars::new(), decrypted: Vec::new() };
        for (name, value) in written.and_then(into_vars).map_err(|why| InputError::new(path, why))? {
            let mut was_encrypted = is_encrypted;
            let value = untagged(&value, vault, &mut was_encrypted);
            file.values.insert(name.clone(), value.map_err(|why| InputError::new(path, format!("`{name}` {why}")))?);
            file.decrypted.extend(was_encrypted.then_some(name));
        }
        Ok(file)
    }
}

fn format_of(text: &str) -> Format {
    match text.trim_start() {
        start if start.starts_with('{') => Format::Json,
        _ if !files::looks_like_yaml(text) && text.contains('=') => Format::Toml,
        _ => Format::Yaml,
    }
}

fn untagged(value: &Value, vault: &Vault, was_encrypted: &mut bool) -> Result<Value, String> {
    match tagged(value) {
        Some((UNSAFE_TAG, content)) => Ok(content.clone()),
        Some((VAULT_TAG, content)) => {
            *was_encrypted = true;
            vault.open(&content.to_string()).map(Value::Text)
        }
        Some(_) => Err("has a YAML tag other than !vault and !unsafe".into()),
        None => map_parts(value, |_, part| untagged(part, vault, was_encrypted)),
    }
}

/// Reads parameter values from a TOML, YAML or JSON file. The extension names the format.
pub fn read_vars(path: &Path) -> Result<Vars, InputError> {
    VarsFile::read(path, &Vault::default()).map(|file| file.values)
}

/// The line of a vars file on which the part at `keys` stands. A pipe can't be read again, and so has none.
pub fn line_in_vars(path: &Path, keys: &[Key]) -> Option<usize> {
    let (format, text) = (Format::of_path(path).filter(|_| path.is_file())?, read_text(path).ok()?);
    formats::line_of(format, &text, keys).filter(|_| !vault::is_encrypted(&text))
}
