//! What well-known programs do with their arguments. The list cannot be complete: `sed`, `awk` and SQL clients also
//! parse what they are given.

use std::collections::BTreeSet;

use super::ShellError;
use super::lexer::{HOLE, Simple, Word};

const WRAPPERS: [&str; 12] =
    ["sudo", "doas", "env", "command", "exec", "nohup", "setsid", "timeout", "nice", "time", "busybox", "xargs"];

/// The holes that bash evaluates as arithmetic, where text can run commands.
pub fn arithmetic_holes(commands: &[Simple]) -> BTreeSet<usize> {
    let compares = |word: &Word| ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"].contains(&word.text.as_str());
    let mut holes = BTreeSet::new();
    let mut in_brackets = false;
    for command in commands {
        let whole = command.arithmetic || invocation(command).0 == "let";
        for (index, word) in command.words.iter().enumerate() {
            in_brackets = (in_brackets || word.text == "[[") && word.text != "]]";
            let neighbours = &command.words[index.saturating_sub(1)..command.words.len().min(index + 2)];
            if whole || (in_brackets && neighbours.iter().any(compares)) {
                holes.extend(&word.holes);
            }
        }
    }
    holes
}

/// The holes that, if empty, would make `rm` remove more than was meant.
pub fn removal_holes(commands: &[Simple]) -> BTreeSet<usize> {
    let removals = commands.iter().map(invocation).filter(|(program, _)| *program == "rm");
    let mut holes = BTreeSet::new();
    for word in removals.flat_map(|(_, arguments)| arguments) {
        let around: Vec<_> = word.text.split(HOLE).collect();
        let widens = |pair: &[&str]| pair[0].ends_with('/') || pair[1].starts_with(['/', '*']);
        holes.extend(word.holes.iter().zip(around.windows(2)).filter(|(_, pair)| widens(pair)).map(|(hole, _)| hole));
    }
    holes
}

/// Warns of each pipeline that succeeds although an early part of it failed.
pub fn hidden_failures(commands: &[Simple]) -> Vec<ShellError> {
    if commands.iter().flat_map(|command| &command.words).any(|word| word.text == "pipefail") {
        return Vec::new();
    }
    let mut warnings = Vec::new();
    let mut covered = BTreeSet::new();
    for (index, command) in commands.iter().enumerate() {
        let (program, arguments) = invocation(command);
        let cannot_fail = matches!(program, "echo" | "printf" | "yes" | "true" | "" | "}" | "done" | "fi")
            || (program == "cat" && arguments.is_empty());
        if cannot_fail || covered.contains(&index) {
            continue;
        }
        let readers: Vec<_> = std::iter::successors(command.piped_to, |&reader| commands[reader].piped_to).collect();
        // `grep` fails when nothing reaches it.
        if readers.last().is_some_and(|&last| invocation(&commands[last]).0 != "grep") {
            warnings.push(ShellError::new(
                None,
                format!("this pipeline succeeds even if `{}` fails", program.replace(HOLE, "...")),
                "only the last command's exit code counts; write to a file first, or pass the text with `stdin:`",
            ));
        }
        covered.extend(readers);
    }
    warnings
}

pub fn name(word: &Word) -> &str {
    word.text.rsplit('/').next().unwrap_or_default()
}

/// The program that a command runs and its arguments, past assignments and wrappers such as `sudo`.
pub fn invocation(command: &Simple) -> (&str, &[Word]) {
    let mut words = &command.words[..];
    let mut wrapped = false;
    while let [word, rest @ ..] = words {
        words = rest;
        if WRAPPERS.contains(&name(word)) {
            wrapped = true;
        } else if wrapped && matches!(word.text.as_str(), "-u" | "-g") {
            words = rest.get(1..).unwrap_or_default();
        } else {
            let wrapper_option = wrapped && word.text.starts_with(|c: char| c == '-' || c == HOLE || c.is_numeric());
            if !wrapper_option && !word.text.contains('=') {
                return (name(word), rest);
            }
        }
    }
    ("", &[])
}
