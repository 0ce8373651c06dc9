//! What well-known programs do with their arguments. The list cannot be complete: `sed`, `awk` and SQL clients also
//! parse what they are given.

use std::collections::BTreeSet;

use super::ShellError;
use super::lexer::{HOLE, Simple, Word};

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "ksh", "zsh", "fish"];
const WRAPPERS: [&str; 12] =
    ["sudo", "doas", "env", "command", "exec", "nohup", "setsid", "timeout", "nice", "time", "busybox", "xargs"];
const SSH_OPTIONS_WITH_VALUE: &str = "BbcDEeFIiJLlmOoPpQRSWw";

/// Refuses each hole that would reach another shell as code.
pub fn parsed_twice(commands: &[Simple]) -> Vec<ShellError> {
    let mut errors = Vec::new();
    let mut refuse = |holes: &[usize], program: &str| {
        let hint = match program {
            "ssh" => "declare that machine as a `host`, and reach it with `via` or `HOST.sh(...)`",
            "eval" | "trap" => "assign it first, as in `v={{ x }}`, and write '... \"$v\"' in single quotes here",
            _ => "pass it as an argument: sh -c '... \"$1\"' _ {{ x }}",
        };
        let message = format!("`{program}` would read this value as shell code");
        errors.extend(holes.iter().map(|&hole| ShellError::new(Some(hole), &message, hint)));
    };
    for command in commands {
        // A shell may stand anywhere, as in `kubectl exec pod -- sh -c ...`.
        for (index, word) in command.words.iter().enumerate() {
            if let Some(code) = code_argument(name(word), &command.words[index + 1..]) {
                refuse(&code.holes, name(word));
            }
        }
        let (program, arguments) = invocation(command);
        let code = match program {
            "eval" => arguments,
            "trap" => &arguments[..arguments.len().min(1)],
            "ssh" => remote_command(arguments),
            _ => &[],
        };
        code.iter().for_each(|word| refuse(&word.holes, program));

        let reader = command.piped_to.map(|index| &commands[index]).filter(|reader| runs_its_input(reader));
        if runs_its_input(command) {
            refuse(&command.input, program);
        } else if let Some(reader) = reader {
            refuse(&command.input, invocation(reader).0);
            if matches!(program, "echo" | "printf") {
                arguments.iter().for_each(|word| refuse(&word.holes, invocation(reader).0));
            }
        }
    }
    errors
}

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

fn name(word: &Word) -> &str {
    word.text.rsplit('/').next().unwrap_or_default()
}

/// The program that a command runs and its arguments, past assignments and wrappers such as `sudo`.
fn invocation(command: &Simple) -> (&str, &[Word]) {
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

fn is_flag(word: &Word, letter: char) -> bool {
    word.text.strip_prefix('-').is_some_and(|flags| flags.contains(letter) && flags.chars().all(char::is_alphabetic))
}

/// A shell's arguments, split into its options and what follows them.
fn shell_options(arguments: &[Word]) -> (&[Word], &[Word]) {
    let mut count = 0;
    while let Some(option) = arguments.get(count).filter(|word| word.text.starts_with(['-', '+'])) {
        count += if is_flag(option, 'o') { 2 } else { 1 };
    }
    arguments.split_at(count.min(arguments.len()))
}

/// The argument that `program` runs because of `-c`.
fn code_argument<'a>(program: &str, arguments: &'a [Word]) -> Option<&'a Word> {
    if SHELLS.contains(&program) {
        let (options, operands) = shell_options(arguments);
        return operands.first().filter(|_| options.iter().any(|option| is_flag(option, 'c')));
    }
    if !matches!(program, "su" | "runuser" | "flock") {
        return None;
    }
    // `flock FILE tar -c ...` and `runuser -u USER -- wc -c ...` run a program, whose options are its own.
    let mut operands = 0;
    for (index, word) in arguments.iter().enumerate().take_while(|(_, word)| word.text != "--") {
        if word.text.starts_with("--command=") {
            return Some(word);
        } else if is_flag(word, 'c') || word.text == "--command" {
            return arguments.get(index + 1).filter(|_| program != "flock" || operands < 2);
        }
        operands += usize::from(!word.text.starts_with(|c: char| c == '-' || c.is_numeric()));
    }
    None
}

/// The words that `ssh` joins and hands to the remote shell.
fn remote_command(arguments: &[Word]) -> &[Word] {
    let mut index = 0;
    let mut has_destination = false;
    while let Some(word) = arguments.get(index) {
        match word.text.strip_prefix('-') {
            Some(flags) => {
                let value_follows =
                    flags.find(|c| SSH_OPTIONS_WITH_VALUE.contains(c)).is_some_and(|at| at + 1 == flags.len());
                index += usize::from(value_follows);
            }
            None if has_destination => break,
            None => has_destination = true,
        }
        index += 1;
    }
    arguments.get(index..).unwrap_or_default()
}

fn runs_its_input(command: &Simple) -> bool {
    match invocation(command) {
        ("ssh", arguments) => {
            let remote = remote_command(arguments);
            remote.is_empty() || remote.iter().flat_map(|word| word.text.split(' ')).any(|word| SHELLS.contains(&word))
        }
        ("su", arguments) => code_argument("su", arguments).is_none(),
        (program, arguments) if SHELLS.contains(&program) => {
            let (options, operands) = shell_options(arguments);
            operands.is_empty() || options.iter().any(|option| is_flag(option, 's'))
        }
        _ => false,
    }
}
