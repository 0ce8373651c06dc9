//! Finds the values that would reach a second shell as code. No list of the ways can be whole, so other values near such
//! a shell get a warning.

use std::collections::{BTreeSet, HashMap};

use super::ShellError;
use super::lexer::{Simple, Word};
use super::programs::{invocation, name};

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "ksh", "zsh", "fish"];
/// Programs that run the command among their arguments, and give it their input.
const LAUNCHERS: &str = "chroot chrt crictl ctr docker flock incus ionice ip kubectl lxc lxc-attach machinectl nerdctl \
    nsenter pct podman runuser schroot setpriv stdbuf strace systemd-nspawn systemd-run taskset unshare";
/// Programs whose output is their input, or a part of it.
const FILTERS: &str = "awk base64 cat cut envsubst grep head rev sed sort tac tail tee tr uniq xargs";
const STANDARD_INPUT: [&str; 4] = ["-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"];
const SSH_OPTIONS_WITH_VALUE: &str = "BbcDEeFIiJLlmOoPpQRSWw";

type Holes = BTreeSet<usize>;

/// A command's part in running text as code.
#[derive(Default)]
struct Reader<'a> {
    program: &'a str,
    code: &'a [Word],
    runs_input: bool,
    /// What follows the script, and reaches it as `$0`, `$1` and so on.
    arguments: &'a [Word],
}

/// Refuses each hole that would reach another shell as code.
pub fn parsed_twice(commands: &[Simple]) -> Vec<ShellError> {
    let readers: Vec<_> = commands
        .iter()
        .enumerate()
        .flat_map(|(index, command)| readers(command).map(move |reader| (index, reader)))
        .collect();
    if readers.is_empty() {
        return Vec::new();
    }
    let flow = Flow::of(commands);
    let mut errors = Vec::new();
    for (index, Reader { program, code, runs_input, .. }) in readers {
        let hint = match program {
            "ssh" => "declare that machine as a `host`, and reach it with `via` or `HOST.sh(...)`",
            "eval" | "trap" => "assign it first, as in `v={{ x }}`, and write '... \"$v\"' in single quotes here",
            _ => "pass it as an argument: sh -c '... \"$1\"' _ {{ x }}",
        };
        let mut holes = flow.in_words(code);
        holes.extend(flow.inputs[index].iter().filter(|_| runs_input));
        let message = format!("`{program}` would read this value as shell code");
        errors.extend(holes.into_iter().map(|hole| ShellError::new(Some(hole), &message, hint)));
    }
    errors
}

/// Warns of the other holes of a command that has a shell run text, apart from that script's own arguments.
pub fn near_second_shell(commands: &[Simple]) -> Vec<ShellError> {
    let is_bare_shell = |command: &Simple| command.words.last().is_some_and(|word| SHELLS.contains(&name(word)));
    let is_fed = |index: usize| {
        !commands[index].input.text.is_empty() || commands.iter().any(|writer| writer.piped_to == Some(index))
    };
    let unknown = (0..commands.len()).filter(|&index| is_bare_shell(&commands[index]) && is_fed(index));
    let unknown = unknown.filter(|&index| !FILTERS.split(' ').any(|filter| filter == invocation(&commands[index]).0));
    let on_text: Vec<_> =
        commands.iter().flat_map(readers).filter(|reader| !["trap", "ssh"].contains(&reader.program)).collect();
    let Some(program) = on_text.first().map(|reader| reader.program).or(unknown.into_iter().next().map(|_| "sh"))
    else {
        return Vec::new();
    };
    let is_batched = |command: &Simple| command.words.iter().any(|word| name(word) == "xargs");
    let plain = on_text.iter().flat_map(|reader| reader.arguments).flat_map(|word| &word.holes);
    let mut settled: Holes = plain.copied().filter(|_| !commands.iter().any(is_batched)).collect();
    settled.extend(parsed_twice(commands).iter().filter_map(|error| error.hole));
    let holes = commands.iter().flat_map(|command| command.words.iter().chain([&command.input, &command.redirected]));
    let message =
        format!("this command has `{program}` run text as code, and kflow can't tell that this value stays out of it");
    let hint = "pass it as an argument after the script, as in sh -c '... \"$1\"' _ {{ x }}, or give the script a `run` of its own";
    let doubtful: Holes = holes.flat_map(|word| &word.holes).filter(|hole| !settled.contains(hole)).copied().collect();
    doubtful.into_iter().take(1).map(|hole| ShellError::new(Some(hole), &message, hint)).collect()
}

/// Which holes' values are in each command's input and output, and in each shell variable.
struct Flow<'a> {
    inputs: Vec<Holes>,
    outputs: Vec<Holes>,
    variables: HashMap<&'a str, Holes>,
    commands: &'a [Simple],
}

impl<'a> Flow<'a> {
    fn of(commands: &'a [Simple]) -> Self {
        let none = vec![Holes::new(); commands.len()];
        let mut flow = Flow { inputs: none.clone(), outputs: none, variables: HashMap::new(), commands };
        // A `$(...)` comes after the command that it stands in, so each level takes one more round.
        for _ in 0..=super::lexer::MAX_NESTING {
            if (0..commands.len()).filter(|&index| flow.follow(index)).count() == 0 {
                break;
            }
        }
        flow
    }

    /// True if a value has reached a new place.
    fn follow(&mut self, index: usize) -> bool {
        let command = &self.commands[index];
        let (program, arguments) = invocation(command);
        let add = |to: &mut Holes, holes: &Holes| holes.iter().filter(|&&hole| to.insert(hole)).count() > 0;
        let given = self.in_words([&command.input]);
        let mut grew = add(&mut self.inputs[index], &given);
        let output = match program {
            "echo" | "printf" | "yes" => self.in_words(arguments),
            _ if FILTERS.split_whitespace().any(|filter| filter == program) => self.inputs[index].clone(),
            _ => Holes::new(),
        };
        grew |= add(&mut self.outputs[index], &output);
        if let Some(reader) = command.piped_to {
            grew |= add(&mut self.inputs[reader], &output);
        }
        let assigned: Vec<(&str, Holes)> = match (program, arguments) {
            ("for", [variable, rest @ ..]) => vec![(&variable.text, self.in_words(rest))],
            ("read", names) => names.iter().map(|name| (name.text.as_str(), self.inputs[index].clone())).collect(),
            ("" | "export" | "local" | "readonly", _) => command
                .words
                .iter()
                .filter_map(|word| Some((word.text.split_once('=')?.0, self.in_words([word]))))
                .collect(),
            _ => Vec::new(),
        };
        assigned
            .into_iter()
            .fold(grew, |grew, (name, holes)| add(self.variables.entry(name).or_default(), &holes) || grew)
    }

    fn in_words<'w>(&self, words: impl IntoIterator<Item = &'w Word>) -> Holes {
        let mut holes = Holes::new();
        for word in words {
            let substituted = word.commands.iter().filter(|&&index| self.commands[index].piped_to.is_none());
            holes.extend(word.holes.iter().chain(substituted.flat_map(|&index| &self.outputs[index])));
            holes.extend(word.variables.iter().filter_map(|name| self.variables.get(name.as_str())).flatten());
        }
        holes
    }
}

fn readers(command: &Simple) -> impl Iterator<Item = Reader<'_>> {
    let (program, arguments) = invocation(command);
    let after_dashes =
        if arguments.first().is_some_and(|word| word.text == "--") { &arguments[1..] } else { arguments };
    let reads_input = |words: &[Word]| words.first().is_some_and(|word| STANDARD_INPUT.contains(&word.text.as_str()));
    let own = match program {
        "eval" | "watch" => Some((after_dashes, false)),
        "trap" => Some((&after_dashes[..after_dashes.len().min(1)], false)),
        "." | "source" => reads_input(arguments).then_some((&[][..], true)),
        "at" | "batch" => Some((&[][..], true)),
        "su" => dash_c(program, arguments).is_none().then_some((&[][..], true)),
        // `sudo -s`
        "" if command.words.first().is_some_and(|word| name(word) == "sudo") => Some((&[][..], true)),
        "ssh" => {
            let remote = remote_command(arguments);
            let names_shell = remote.iter().flat_map(|word| word.text.split(' ')).any(|word| SHELLS.contains(&word));
            Some((remote, remote.is_empty() || names_shell))
        }
        _ => None,
    };
    let own = own.map(|(code, runs_input)| Reader { program, code, runs_input, arguments: &[] });
    let launches = LAUNCHERS.split_whitespace().any(|launcher| launcher == program);
    let is_batched = command.words.iter().any(|word| name(word) == "xargs");
    // A shell may stand anywhere, as in `kubectl exec pod -- sh -c ...`.
    let among_words = command.words.iter().enumerate().filter_map(move |(index, word)| {
        let (shell, rest) = (name(word), &command.words[index + 1..]);
        if !SHELLS.contains(&shell) {
            return dash_c(shell, rest).map(|code| Reader { program: shell, code, ..Reader::default() });
        }
        let (options, operands) = shell_options(rest);
        if options.iter().any(|option| is_flag(option, 'c')) {
            let (code, arguments) = operands.split_at(operands.len().min(1));
            let replaces =
                command.words[..index].iter().any(|word| word.text.starts_with("-I") || word.text.starts_with("-i"));
            return Some(Reader {
                program: shell,
                code,
                runs_input: is_batched && (code.is_empty() || replaces),
                arguments,
            });
        }
        let runs_input =
            operands.is_empty() || reads_input(operands) || options.iter().any(|option| is_flag(option, 's'));
        (runs_input && (launches || shell == program)).then_some(Reader {
            program: shell,
            code: &[],
            runs_input,
            arguments: operands,
        })
    });
    own.into_iter().chain(among_words)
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

/// The argument that a program which is no shell hands to one because of `-c`.
fn dash_c<'a>(program: &str, arguments: &'a [Word]) -> Option<&'a [Word]> {
    if !matches!(program, "su" | "runuser" | "flock" | "script" | "sg") {
        return None;
    }
    // `flock FILE tar -c ...` and `runuser -u USER -- wc -c ...` run a program, whose options are its own.
    let mut operands = 0;
    for (index, word) in arguments.iter().enumerate().take_while(|(_, word)| word.text != "--") {
        if word.text.starts_with("--command=") {
            return arguments.get(index..=index);
        } else if is_flag(word, 'c') || word.text == "--command" {
            return arguments.get(index + 1..index + 2).filter(|_| program != "flock" || operands < 2);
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
