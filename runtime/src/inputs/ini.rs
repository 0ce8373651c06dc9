//! Ansible's INI inventories.

use std::collections::HashSet;

use super::inventory::{Draft, UNGROUPED};
use super::{Vars, python};

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Vars,
    Children,
}

pub fn read(draft: &mut Draft, text: &str) -> Result<(), String> {
    let mut reader = Reader {
        draft,
        group: UNGROUPED.into(),
        section: Section::Hosts,
        declared: HashSet::new(),
        awaited: Vec::new(),
    };
    for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
        let line = line.trim();
        if !line.is_empty() && !line.starts_with(['#', ';']) {
            reader.line(index + 1, line).map_err(|message| format!("line {}: {message}", index + 1))?;
        }
    }
    match reader.awaited.iter().find(|(_, group)| !reader.declared.contains(group)) {
        Some((line, group)) => Err(format!("line {line}: there is no group `{group}`; declare it with [{group}]")),
        None => Ok(()),
    }
}

struct Reader<'a> {
    draft: &'a mut Draft,
    group: String,
    section: Section,
    declared: HashSet<String>,
    /// Groups that were mentioned before being declared, with the line. One that never is must be a misspelling.
    awaited: Vec<(usize, String)>,
}

impl Reader<'_> {
    fn line(&mut self, number: usize, line: &str) -> Result<(), String> {
        let uncommented = line.split('#').next().unwrap_or_default().trim_end();
        let header = uncommented.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Some(header) = header.filter(|header| !header.contains(']')) {
            return self.header(number, header);
        }
        match self.section {
            Section::Hosts => self.host(line),
            Section::Vars => {
                let (key, value) = line.split_once('=').ok_or("expected name=value")?;
                self.draft
                    .add_group_vars(&self.group, [(key.trim_end().into(), python::value(value.trim_start()))].into());
                Ok(())
            }
            Section::Children => {
                self.mention(number, group_name(uncommented)?);
                self.draft.add_child(&self.group, uncommented);
                Ok(())
            }
        }
    }

    fn header(&mut self, number: usize, header: &str) -> Result<(), String> {
        let (name, section) = match header.split_once(':') {
            None => (header, Section::Hosts),
            Some((name, "hosts")) => (name, Section::Hosts),
            Some((name, "vars")) => (name, Section::Vars),
            Some((name, "children")) => (name, Section::Children),
            Some((name, _)) => return Err(format!("[{header}] is not [{name}], [{name}:vars] or [{name}:children]")),
        };
        self.mention(number, group_name(name)?);
        if section != Section::Vars {
            self.declared.insert(name.into());
        }
        self.draft.group(name);
        (self.group, self.section) = (name.into(), section);
        Ok(())
    }

    fn mention(&mut self, number: usize, group: &str) {
        if !self.draft.has_group(group) {
            self.awaited.push((number, group.into()));
        }
    }

    fn host(&mut self, line: &str) -> Result<(), String> {
        let words = shlex::split(line).ok_or("a quote is never closed")?;
        let Some((pattern, settings)) = words.split_first() else { return Ok(()) };
        let mut vars = Vars::new();
        for (index, setting) in settings.iter().enumerate() {
            // The word is not shown: it may be the second half of a password.
            let refusal = || format!("word {} is not name=value; put a value with spaces in quotes", index + 2);
            let (key, value) = setting.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or_else(refusal)?;
            vars.insert(key.into(), python::value(value));
        }
        self.draft.add_hosts(&self.group, pattern, &vars)
    }
}

fn group_name(name: &str) -> Result<&str, String> {
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || ":[]=".contains(c)) {
        return Err(format!("`{name}` is not a group name, which is one word without `:` or `=`"));
    }
    Ok(name)
}
