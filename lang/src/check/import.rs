//! `use`: finds a module, follows the names that have moved, and warns of what is `internal`.

use std::io::ErrorKind;
use std::path::Path;

use super::{Checker, Module};
use crate::limits;
use crate::source::{SEARCH_PATH, Source, Span, normalise};
use crate::suggest::did_you_mean;
use crate::syntax::ast::Name;

const STANDARD: &str = "std/";

fn folder_of(path: &str) -> &Path {
    Path::new(path).parent().unwrap_or(Path::new(""))
}

/// A checkout of `std` counts as the folders that are built from it.
fn same_folder(user: &str, module: &str) -> bool {
    let in_standard = module.strip_prefix(STANDARD).map(folder_of).filter(|folder| folder.file_name().is_some());
    folder_of(&normalise(user)) == folder_of(module)
        || in_standard.is_some_and(|folder| folder_of(user).ends_with(folder))
}

impl Checker<'_> {
    /// `chain` is the files that are being read, from the recipe to the one with the `use`.
    pub(super) fn import(&mut self, path: &Name, by_name: bool, chain: &mut Vec<String>) -> Option<usize> {
        let index = if !by_name {
            let full = normalise(&self.sources.resolve_path(path.span, &path.text));
            self.load(&full, false, path.span, chain)
        } else if path.text.starts_with(STANDARD) {
            self.import_standard(path, chain)
        } else {
            let full = self.search(path)?;
            self.load(&full, false, path.span, chain)
        }?;
        let full = self.modules[index].path.clone();
        let file = self.sources.find(&full)?;
        self.refer(path.span, Some(Span::new(file, 0..0)), |checker| {
            (full, checker.sources.file(file).opening_comment())
        });
        Some(index)
    }

    /// The file of `use NAME/path` in the first folder of the search path that has it.
    fn search(&mut self, path: &Name) -> Option<String> {
        let folders = self.files.env(SEARCH_PATH, true).unwrap_or_default();
        let folders: Vec<_> = folders.split(':').filter(|folder| !folder.is_empty()).collect();
        let is_there =
            |full: &String| !self.files.read(full, None).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let found = folders.iter().map(|folder| normalise(&format!("{folder}/{}.kf", path.text))).find(is_there);
        if found.is_none() {
            let hint = match folders.as_slice() {
                [] => format!("give the folder that holds {}.kf with --path, or in {SEARCH_PATH}", path.text),
                _ => format!("there is no {}.kf in {}", path.text, folders.join(", ")),
            };
            self.problems.error(path.span, format!("there is no module {}", path.text)).hint(hint);
        }
        found
    }

    fn import_standard(&mut self, path: &Name, chain: &mut Vec<String>) -> Option<usize> {
        let language = self.language;
        // A saved run has its own copy of the module, under the name that it had then.
        let moved = language.moved_to(&path.text).filter(|_| self.files.read(&path.text, None).is_err());
        if let Some(new) = moved {
            self.problems.warning(path.span, format!("{} is now {new}", path.text)).hint(format!("write `use {new}`"));
        }
        let index = self.load(moved.unwrap_or(&path.text), true, path.span, chain)?;
        // Only the modules of members that the file may name are read.
        let user = self.sources.file(path.span.file).clone();
        let is_wanted = |old: &str| {
            user.text.contains(&format!(".{old}")) && (moved.is_some() || !self.modules[index].declares(old))
        };
        let members: Vec<_> = language.moved_members(&path.text).filter(|(old, ..)| is_wanted(old)).collect();
        if members.is_empty() {
            return Some(index);
        }
        let mut as_it_was = self.modules[index].clone();
        for (old, module, new) in members {
            if let Some(holder) = self.load(module, true, path.span, chain) {
                as_it_was.adopt(old, &self.modules[holder], new);
            }
        }
        self.modules.push(as_it_was);
        Some(self.modules.len() - 1)
    }

    fn load(&mut self, full: &str, standard: bool, span: Span, chain: &mut Vec<String>) -> Option<usize> {
        if let Some(at) = chain.iter().position(|open| *open == full) {
            let message = format!("modules use each other in a circle: {} -> {full}", chain[at..].join(" -> "));
            self.problems.error(span, message).hint("move what they share into a third module");
            return None;
        }
        if let Some(known) = self.modules.iter().position(|module| module.path == full) {
            return Some(known);
        }
        if self.modules.len() + chain.len() > limits::MODULES {
            self.problems.error(span, format!("a recipe can't use more than {} modules", limits::MODULES));
            return None;
        }
        let text = self.read_module(full, full.strip_prefix(STANDARD).filter(|_| standard), span)?;
        chain.push(full.into());
        self.file(Source::new(full, &text, standard), chain);
        chain.pop();
        Some(self.modules.len() - 1)
    }

    fn read_module(&mut self, full: &str, standard: Option<&str>, span: Span) -> Option<String> {
        let built_in = self.language.modules().find(|(name, _)| Some(*name) == standard).map(|(_, text)| text);
        let error = match self.files.read(full, built_in) {
            Ok(text) => return Some(text),
            Err(error) => error,
        };
        match standard.filter(|_| built_in.is_none()) {
            Some(name) => {
                let all = format!("the modules are {}", self.language.module_names().collect::<Vec<_>>().join(", "));
                let hint = did_you_mean(name, self.language.module_names()).or(self.standard_module_hint(name));
                self.problems.error(span, format!("there is no module {full}")).hint(all).suggest(hint)
            }
            None => self
                .problems
                .error(span, format!("can't read {full}: {error}"))
                .hint("the path starts from this file's folder"),
        };
        None
    }

    /// The `use` that would bring in a `std` module which goes by this name.
    pub(super) fn standard_module_hint(&self, alias: &str) -> Option<String> {
        let module = self.language.module_names().find(|name| name.rsplit('/').next() == Some(alias))?;
        Some(format!("add `use std/{module}` at the top"))
    }

    /// The module that a `use` has named. One that is not there is reported.
    pub(super) fn module_named(&mut self, Name { text, span }: &Name) -> Option<usize> {
        let found = self.module().imports.get(text).copied();
        if found.is_none() && !self.excused(text) {
            let hint = self.standard_module_hint(text).or_else(|| did_you_mean(text, self.module().imports.keys()));
            self.problems
                .error(*span, format!("there is no module `{text}`"))
                .hint("a module is brought in with `use`")
                .suggest(hint);
        }
        found?
    }

    /// Warns if `alias.member` has moved, or is not meant for this file.
    pub(super) fn use_member(&mut self, alias: &str, member: &Name) {
        let Some(&Some(index)) = self.module().imports.get(alias) else { return };
        let (module, name) = (&self.modules[index], &member.text);
        if let Some((holder, new)) = module.moved.get(name) {
            let hint = format!("write `use {holder}`, and {}.{new}", holder.rsplit('/').next().unwrap_or(holder));
            self.problems.warning(member.span, format!("`{alias}.{name}` is now `{new}` in {holder}")).hint(hint);
        } else if module.internal.contains(name) && !same_folder(&self.module().path, &module.path) {
            self.problems
                .warning(member.span, format!("`{name}` is internal to {}", module.path))
                .hint("it is meant for the modules of that folder, and may change");
        }
    }
}

impl Module {
    /// Whether an editor suggests the name.
    pub fn offers(&self, name: &str) -> bool {
        self.main || !self.internal.contains(name) && !self.moved.contains_key(name)
    }

    fn declares(&self, name: &str) -> bool {
        self.globals.contains_key(name)
            || self.functions.contains_key(name)
            || self.tasks.contains_key(name)
            || self.actions.contains_key(name)
            || self.records.contains_key(name)
    }

    /// Makes `old` stand for whatever `holder` calls `new`.
    fn adopt(&mut self, old: &str, holder: &Module, new: &str) {
        self.globals.extend(holder.globals.get(new).map(|found| (old.into(), found.clone())));
        self.functions.extend(holder.functions.get(new).map(|found| (old.into(), *found)));
        self.tasks.extend(holder.tasks.get(new).map(|found| (old.into(), *found)));
        self.actions.extend(holder.actions.get(new).map(|found| (old.into(), *found)));
        self.records.extend(holder.records.get(new).map(|found| (old.into(), found.clone())));
        self.moved.insert(old.into(), (holder.path.clone(), new.into()));
    }
}
