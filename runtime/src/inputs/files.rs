//! Finds and reads the files of an inventory: its sources, and the `group_vars` and `host_vars` folders.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use kflow_stdlib::formats::{self, Format};

use super::inventory::Draft;
use super::variables::mark_decrypted;
use super::{InputError, Vars, Vault, ini, into_vars, read_text, structured, vault};

const VARS_ENDINGS: [&str; 4] = ["", ".yml", ".yaml", ".json"];
const SOURCE_ENDINGS: [&str; 5] = ["", ".ini", ".yml", ".yaml", ".json"];

pub(super) struct Files<'a> {
    pub vault: &'a Vault,
    /// One for each file that was passed over.
    pub warnings: IndexSet<String>,
}

/// What the files for one group or host hold, in one folder.
#[derive(Default)]
pub(super) struct Layer {
    pub vars: Vars,
    /// Why one of the files could not be opened.
    pub locked: Option<String>,
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    let extension = path.extension().unwrap_or_default();
    endings.iter().any(|ending| extension.eq_ignore_ascii_case(ending.trim_start_matches('.')))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| InputError::new(folder, error))?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !(name.starts_with('.') || name.ends_with('~') || name.ends_with(".md"))
    });
    paths.sort();
    Ok(paths)
}

impl Files<'_> {
    fn pass_over(&mut self, path: &Path, why: &str) {
        self.warnings.insert(format!("{} is passed over: {why}", path.display()));
    }

    /// The files in `folder` with one of these endings, by name.
    fn data_files(&mut self, folder: &Path, endings: &[&str]) -> Result<Vec<PathBuf>, InputError> {
        let mut files = Vec::new();
        for path in entries(folder)? {
            if path.is_dir() {
                if !path.ends_with("group_vars") && !path.ends_with("host_vars") {
                    files.extend(self.data_files(&path, endings)?);
                }
            } else if has_ending(&path, endings) {
                files.push(path);
            } else if read_text(&path).is_ok_and(|text| text.starts_with("#!")) {
                self.pass_over(&path, structured::DYNAMIC);
            } else {
                self.pass_over(&path, &format!("its name has an ending other than {}", endings[1..].join(", ")));
            }
        }
        Ok(files)
    }

    /// Reads one source, or a folder of them.
    pub fn read_sources(&mut self, draft: &mut Draft, path: &Path) -> Result<(), InputError> {
        let is_folder = path.is_dir();
        for file in if is_folder { self.data_files(path, &SOURCE_ENDINGS)? } else { vec![path.to_owned()] } {
            let mut text = read_text(&file)?;
            draft.is_decrypted = vault::is_encrypted(&text);
            if draft.is_decrypted {
                text = self.vault.open(&text).map_err(|why| InputError::new(&file, format!("this file {why}")))?;
            }
            match read_source(draft, &file, text.trim_start_matches('\u{feff}')) {
                Err(why) if is_folder && why == structured::DYNAMIC => self.pass_over(&file, &why),
                read => read.map_err(|why| InputError::new(&file, why))?,
            }
        }
        Ok(())
    }

    pub fn layer(&mut self, folder: &Path, name: &str) -> Result<Layer, InputError> {
        let candidates = VARS_ENDINGS.into_iter().map(|ending| folder.join(format!("{name}{ending}")));
        let mut candidates = candidates.filter(|path| !name.contains('/') && path.exists());
        let Some(first) = candidates.next() else { return Ok(Layer::default()) };
        candidates
            .for_each(|other| self.pass_over(&other, &format!("as in Ansible, only {} is read", first.display())));
        let mut layer = Layer::default();
        for file in if first.is_dir() { self.data_files(&first, &VARS_ENDINGS)? } else { vec![first] } {
            let parse = |text: &str| {
                formats::parse_for_ansible(text).and_then(into_vars).map_err(|why| InputError::new(&file, why))
            };
            let text = read_text(&file)?;
            match vault::is_encrypted(&text).then(|| self.vault.open(&text)) {
                None => layer.vars.extend(parse(&text)?),
                Some(Ok(opened)) => layer.vars.extend(mark_decrypted(parse(&opened)?)),
                Some(Err(why)) => layer.locked = Some(format!("{} {why}", file.display())),
            }
        }
        Ok(layer)
    }

    /// Names the files that are meant for a group or host, but have an ending that Ansible does not read either.
    pub fn note_misnamed(&mut self, folder: &Path, is_known: impl Fn(&str) -> bool) {
        for path in entries(folder).unwrap_or_default() {
            let [name, stem] =
                [path.file_name(), path.file_stem()].map(|part| part.unwrap_or_default().to_string_lossy());
            if is_known(&stem) && !is_known(&name) && !VARS_ENDINGS.contains(&&name[stem.len()..]) {
                self.pass_over(&path, "its name has an ending other than .yml, .yaml, .json");
            }
        }
    }
}

fn read_source(draft: &mut Draft, path: &Path, text: &str) -> Result<(), String> {
    if text.starts_with("#!") {
        return Err(structured::DYNAMIC.into());
    }
    let data = match Format::of_path(path) {
        Some(Format::Toml) => return Err("an inventory is INI, YAML or JSON, not TOML".into()),
        Some(Format::Json) => formats::parse(Format::Json, text)?,
        None if text.trim_start().starts_with('{') => formats::parse(Format::Json, text)?,
        None if !looks_like_yaml(text) => return ini::read(draft, text),
        Some(Format::Yaml) | None => formats::parse_for_ansible(text)?,
    };
    structured::read(draft, into_vars(data)?)
}

/// Inventories are often named just `hosts`. No INI file can begin with `---` or with a word and a colon.
pub(super) fn looks_like_yaml(text: &str) -> bool {
    let first_word =
        text.lines().filter_map(|line| line.split_whitespace().next()).find(|word| !word.starts_with(['#', ';']));
    first_word.is_some_and(|word| word == "---" || (word.ends_with(':') && !word.ends_with("::")))
}
