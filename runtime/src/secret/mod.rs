//! Keeps secrets out of what leaves the runtime. It works by value, because text forgets where it came from.
//!
//! What people read is *redacted*. What resume needs is *sealed*: each secret is replaced by its name, and put back
//! when the secret is known again.

mod fingerprint;
mod forms;
mod seal;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use aho_corasick::{AhoCorasick, MatchKind};

pub(crate) use fingerprint::Fingerprint;
pub(crate) use seal::{Sealed, fits};

use crate::event::{ChangeReport, Event, Finding, StepReport, UndoPreview, UndoReport};
use crate::failure::Failure;
use crate::sync::locked;

pub(crate) const REDACTED: &str = kflow_lang::REDACTED;

/// How much of a command's output a report keeps.
const OUTPUT_LINES: usize = 30;
const OUTPUT_CHARACTERS: usize = 8_000;

/// A secret made during the run, or a whole value that may hold one. Both wait in the vault until the run ends.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Deposit {
    pub name: String,
    pub text: String,
    pub redact: bool,
}

#[derive(Default)]
pub(crate) struct Secrets(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_name: HashMap<String, String>,
    names: HashMap<String, String>,
    matcher: Option<Arc<Matcher>>,
    /// Deposits that the vault has yet to store.
    unsaved: Vec<Deposit>,
    /// Part of each new name, so that names of different sittings never meet.
    epoch: u64,
}

struct Matcher {
    automaton: AhoCorasick,
    names: Vec<String>,
}

impl Secrets {
    /// Registers a secret that is supplied again on resume, and so is never stored.
    pub fn learn(&self, name: &str, text: &str) {
        self.known().learn(name, text);
    }

    /// Registers the secrets of an inventory, which is read again on resume.
    pub fn learn_inventory(&self, inventory: &kflow_lang::Inventory, run: &str) {
        for text in inventory.secrets() {
            self.learn(&fingerprint::inventory_name(text, run), text);
        }
    }

    /// Registers a secret that only this run knows.
    pub fn generate(&self, text: &str) {
        let mut known = self.known();
        if !text.trim().is_empty() && !known.names.contains_key(text) {
            known.deposit(text.to_owned(), true);
        }
    }

    pub fn restore(&self, deposit: &Deposit) {
        self.known().restore(deposit);
    }

    pub fn begin_sitting(&self, epoch: u64) {
        self.known().epoch = epoch;
    }

    pub fn take_unsaved(&self) -> Vec<Deposit> {
        std::mem::take(&mut self.known().unsaved)
    }

    pub fn occur_in(&self, text: &str) -> bool {
        self.matcher().is_some_and(|matcher| matcher.automaton.is_match(text))
    }

    pub fn redact(&self, text: &mut String) {
        if let Some(matcher) = self.matcher() {
            *text = matcher.redact(text);
        }
    }

    pub fn redacted(&self, text: impl Into<String>) -> String {
        let mut text = text.into();
        self.redact(&mut text);
        text
    }

    /// Redacts first and cuts second, so that the cut can't leave half a secret.
    pub fn tail(&self, output: &str) -> String {
        let output = self.redacted(output.trim_end());
        let by_lines = output.rmatch_indices('\n').nth(OUTPUT_LINES - 1).map_or(0, |(at, _)| at + 1);
        let by_size = output.char_indices().nth_back(OUTPUT_CHARACTERS - 1).map_or(0, |(at, _)| at);
        output[by_lines.max(by_size)..].to_owned()
    }

    pub fn clean_failure(&self, failure: &mut Failure) {
        failure.output = self.tail(&failure.output);
        let source_line = failure.location.as_mut().map(|location| &mut location.source_line);
        self.redact_all([&mut failure.message].into_iter().chain(&mut failure.hint).chain(source_line));
    }

    pub fn clean_step(&self, report: &mut StepReport) {
        self.redact_all(texts_of(&mut report.changes).chain(&mut report.reason).chain(&mut report.probes));
        report.failure.iter_mut().for_each(|failure| self.clean_failure(failure));
    }

    pub fn clean_undo(&self, report: &mut UndoReport) {
        self.redact_all(report.undone.iter_mut().chain(&mut report.left).chain(&mut report.notes));
        report.failure.iter_mut().for_each(|failure| self.clean_failure(failure));
    }

    pub fn clean_finding(&self, finding: &mut Finding) {
        self.redact(&mut finding.text);
        let fields = finding.fields.drain(..).map(|(name, value)| (self.redacted(name), self.redacted(value)));
        finding.fields = fields.collect();
    }

    pub fn clean_preview(&self, preview: &mut UndoPreview) {
        let UndoPreview { changes, left, obstacles, doubts, notes, .. } = preview;
        self.redact_all(texts_of(changes).chain(left).chain(obstacles).chain(doubts).chain(notes));
    }

    /// Cleans the events that carry loose text. Reports are cleaned before the journal sees them.
    pub fn clean_event(&self, event: &mut Event) {
        if let Event::Applying { summary: text, .. }
        | Event::Waiting { what: text, .. }
        | Event::Output { line: text, .. }
        | Event::Warning { text, .. }
        | Event::WatchFailed { reason: text, .. } = event
        {
            self.redact(text);
        }
    }

    fn redact_all<'a>(&self, texts: impl Iterator<Item = &'a mut String>) {
        if let Some(matcher) = self.matcher() {
            texts.for_each(|text| *text = matcher.redact(text));
        }
    }

    fn matcher(&self) -> Option<Arc<Matcher>> {
        let mut known = self.known();
        if known.matcher.is_none() && !known.names.is_empty() {
            let (texts, names): (Vec<_>, Vec<_>) = known.names.iter().map(|(text, name)| (text, name.clone())).unzip();
            let automaton = AhoCorasick::builder().match_kind(MatchKind::Standard).build(texts);
            let automaton = automaton.expect("secrets are far smaller than an automaton's limit");
            known.matcher = Some(Arc::new(Matcher { automaton, names }));
        }
        known.matcher.clone()
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        locked(&self.0)
    }
}

fn texts_of(changes: &mut [ChangeReport]) -> impl Iterator<Item = &mut String> {
    changes
        .iter_mut()
        .flat_map(|change| [&mut change.summary].into_iter().chain(&mut change.diff).chain(&mut change.output))
}

impl Known {
    fn learn(&mut self, name: &str, text: &str) {
        for (form, spelling) in forms::of(text) {
            let name = format!("{name}/{form}");
            self.names.entry(spelling.clone()).or_insert_with(|| name.clone());
            self.by_name.insert(name, spelling);
        }
        self.matcher = None;
    }

    fn restore(&mut self, deposit: &Deposit) {
        if deposit.redact {
            self.learn(&deposit.name, &deposit.text);
        } else {
            self.by_name.insert(deposit.name.clone(), deposit.text.clone());
        }
    }

    fn deposit(&mut self, text: String, redact: bool) -> String {
        let deposit = Deposit { name: format!("made:{}-{}", self.epoch, self.by_name.len()), text, redact };
        self.restore(&deposit);
        self.unsaved.push(deposit.clone());
        deposit.name
    }
}

impl Matcher {
    /// Every occurrence, leftmost and then longest first. Occurrences may overlap.
    fn find(&self, text: &str) -> Vec<aho_corasick::Match> {
        let mut found: Vec<_> = self.automaton.find_overlapping_iter(text).collect();
        found.sort_by_key(|found| (found.start(), std::cmp::Reverse(found.end())));
        found
    }

    fn redact(&self, text: &str) -> String {
        let mut clean = String::new();
        let mut done = 0;
        for found in self.find(text) {
            if found.start() >= done {
                clean.push_str(&text[done..found.start()]);
                clean.push_str(REDACTED);
            }
            done = done.max(found.end());
        }
        clean + &text[done..]
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    #[test]
    fn overlapping_secrets_leave_no_part_behind() {
        let secrets = Secrets::default();
        secrets.learn("a", "abcdef");
        secrets.learn("b", "defghi");
        assert_eq!(secrets.redacted("<abcdefghi> abcdef"), "<[secret]> [secret]");
    }

    #[test]
    fn encoded_secrets_are_found() {
        let secrets = Secrets::default();
        let key = "it's a \"long\" key/1";
        secrets.learn("key", key);
        for prefix in ["", "u:", "u", "user:"] {
            assert!(secrets.occur_in(&BASE64_STANDARD.encode(format!("{prefix}{key}\n"))), "after {prefix:?}");
        }
        assert!(secrets.occur_in(&serde_json::json!({ "key": key }).to_string()));
        assert!(secrets.occur_in(&kflow_lang::shell::quote(key)));
    }

    #[test]
    fn the_tail_of_output_never_cuts_a_secret_in_two() {
        let secrets = Secrets::default();
        secrets.learn("key", "0123456789abcdef");
        let tail = secrets.tail(&format!("0123456789abcdef{}", "x".repeat(OUTPUT_CHARACTERS - 6)));
        assert!(tail.starts_with("ecret]xx"), "{}", &tail[..20]);
    }
}
