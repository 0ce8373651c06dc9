//! `kflow test`: finds the tests, and prints how they ended and what they left out.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use kflow::render::terminal::{Palette, Tone, count, indent};
use kflow::testing::{Problem, Tested, Tester};
use kflow::transport::SshOptions;

use crate::args::TestArgs;
use crate::context::Context;
use crate::output;
use crate::refusal::{self, Refusal};

const SUFFIX: &str = "_test.kf";
/// Of the commands before a failure, without `--verbose`.
const LAST_COMMANDS: usize = 12;

pub fn test(context: &Context, args: &TestArgs) -> Result<u8, Refusal> {
    let (began, palette) = (Instant::now(), context.stdout);
    let tester = Tester::new(&context.kflow(SshOptions::default()));
    let (files, sources) = find(&args.paths)?;
    let (mut tests, mut exit_code) = (Vec::new(), 0);
    for path in &files {
        match tester.load(path) {
            Ok(file) => {
                output::diagnose(context, file.warnings());
                let is_wanted =
                    |index: &usize| args.filter.as_ref().is_none_or(|text| file.tests()[*index].name.contains(text));
                tests.extend((0..file.tests().len()).filter(is_wanted).map(|index| (file.clone(), index)));
            }
            Err(mistakes) => exit_code = Refusal::from(mistakes).report(context, false),
        }
    }
    if tests.is_empty() && exit_code == 0 {
        return Err(Refusal::new(match &args.filter {
            Some(text) if !files.is_empty() => format!("no test has \"{text}\" in its name"),
            _ => format!("there are no tests; they stand in files named *{SUFFIX}"),
        }));
    }
    // An error in writing comes again with the closing lines.
    let results = tester.run(&tests, |tested| drop(output::print(output::joined([headline(palette, tested)]))));
    let failed: Vec<_> = results.iter().filter(|tested| !tested.problems.is_empty()).collect();
    let mut lines: Vec<String> = failed.iter().flat_map(|tested| account(context, tested)).collect();
    for problem in failed.iter().flat_map(|tested| &tested.problems) {
        exit_code = exit_code.max(if problem.is_mistake { refusal::EXIT_CODE } else { 1 });
    }
    if args.coverage || args.require_rollbacks {
        let blocks_not_run = coverage(palette, &tester, &sources, args.coverage, &mut lines)?;
        exit_code = exit_code.max(u8::from(args.require_rollbacks && blocks_not_run > 0));
    }
    let tally = format!(
        "{} passed, {} failed, in {:.1} s",
        results.len() - failed.len(),
        failed.len(),
        began.elapsed().as_secs_f64()
    );
    lines.extend([String::new(), palette.paint(if exit_code == 0 { Tone::Good } else { Tone::Bad }, &tally)]);
    output::print(output::joined(lines)).map(|()| exit_code)
}

/// The files of tests, and the other recipes and modules. A file that is named outright holds tests.
fn find(paths: &[PathBuf]) -> Result<(Vec<PathBuf>, Vec<PathBuf>), Refusal> {
    let (mut tests, mut sources) = (Vec::new(), Vec::new());
    for path in paths {
        if fs::metadata(path).map_err(|error| unreadable(path, &error))?.is_dir() {
            let mut found = Vec::new();
            list(path, &mut found)?;
            found.sort();
            tests.extend(found.extract_if(.., |file| file.to_string_lossy().ends_with(SUFFIX)));
            sources.extend(found);
        } else {
            tests.push(path.clone());
            let tested = path
                .to_str()
                .and_then(|path| path.strip_suffix(SUFFIX))
                .map(|stem| PathBuf::from(format!("{stem}.kf")));
            sources.extend(tested.filter(|file| file.is_file()));
        }
    }
    Ok((tests, sources))
}

fn unreadable(path: &Path, error: &std::io::Error) -> Refusal {
    Refusal::new(format!("can't read {}: {error}", path.display()))
}

/// Hidden folders and links to folders are passed over.
fn list(folder: &Path, found: &mut Vec<PathBuf>) -> Result<(), Refusal> {
    for entry in fs::read_dir(folder)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|error| unreadable(folder, &error))?
    {
        let path = entry.path().strip_prefix(".").map_or(entry.path(), Path::to_owned);
        if entry.file_name().to_string_lossy().starts_with('.') {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            list(&path, found)?;
        } else if path.extension().is_some_and(|extension| extension == "kf") {
            found.push(path);
        }
    }
    Ok(())
}

fn headline(palette: Palette, tested: &Tested) -> String {
    let verdict = if tested.problems.is_empty() {
        palette.paint(Tone::Good, "ok    ")
    } else {
        palette.paint(Tone::Bad, "FAILED")
    };
    let notes = [
        (tested.sabotaged > 0).then(|| count(tested.sabotaged, "failure")),
        (tested.irreversible > 0).then(|| format!("{} irreversible", tested.irreversible)),
        (tested.duration.as_secs() > 0).then(|| format!("{:.1} s", tested.duration.as_secs_f64())),
    ];
    let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let notes = if notes.is_empty() { notes } else { palette.paint(Tone::Faint, &format!(" ({notes})")) };
    format!(
        "{verdict} {}: {}{notes}",
        palette.paint(Tone::Faint, &tested.location.file),
        palette.paint(Tone::Plain, &tested.name)
    )
}

fn account(context: &Context, tested: &Tested) -> Vec<String> {
    let title = format!("{}:{}: {}", tested.location.file, tested.location.line, tested.name);
    let problems = tested.problems.iter().flat_map(|problem| indent(told(context, problem)));
    [String::new(), context.stdout.paint(Tone::Strong, &title)].into_iter().chain(problems).collect()
}

fn told(context: &Context, problem: &Problem) -> Vec<String> {
    let palette = context.stdout;
    let mut lines = palette.lines(Tone::Bad, &problem.message);
    lines.extend(
        problem
            .location
            .iter()
            .map(|at| palette.paint(Tone::Note, &format!("  {}:{}: {}", at.file, at.line, at.source_line.trim()))),
    );
    lines.extend(problem.details.iter().flat_map(|detail| indent(palette.lines(Tone::Plain, detail))));
    let repeats: Vec<_> = problem.heard.chunk_by(PartialEq::eq).collect();
    let shown = &repeats[if context.verbose { 0 } else { repeats.len().saturating_sub(LAST_COMMANDS) }..];
    if !shown.is_empty() {
        let which = if shown.len() < repeats.len() { "the last commands (-v shows all)" } else { "commands" };
        lines.push(palette.paint(Tone::Faint, &format!("  {which}:")));
    }
    for same in shown {
        let heard = &same[0];
        let end = match heard.code {
            Some(0) => String::new(),
            Some(code) => format!("  [exit {code}]"),
            None => "  [no answer]".into(),
        };
        let times = if same.len() > 1 { format!("  [{} times]", same.len()) } else { String::new() };
        let (tone, sign) = if heard.is_probe { (Tone::Faint, '?') } else { (Tone::Plain, '$') };
        let text: String = heard.text.chars().take(if context.verbose { usize::MAX } else { 200 }).collect();
        lines.push(palette.paint(tone, &format!("    {} {sign} {text}{end}{times}", heard.host)));
    }
    lines.extend(
        problem
            .hint
            .iter()
            .flat_map(|hint| indent(palette.lines(Tone::Change, &format!("hint: {}", hint.replace('\n', "\n  "))))),
    );
    lines
}

/// Gives how many rollback blocks no test ran.
fn coverage(
    palette: Palette,
    tester: &Tester,
    files: &[PathBuf],
    with_lines: bool,
    lines: &mut Vec<String>,
) -> Result<usize, Refusal> {
    let [mut all_lines, mut lines_not_run, mut all_blocks, mut blocks_not_run] = [0; 4];
    lines.push(String::new());
    for file in files {
        let found = tester.coverage(&fs::read_to_string(file).map_err(|error| unreadable(file, &error))?);
        (all_lines, lines_not_run) = (all_lines + found.lines, lines_not_run + found.lines_not_run.len());
        (all_blocks, blocks_not_run) =
            (all_blocks + found.rollback_blocks, blocks_not_run + found.rollback_blocks_not_run.len());
        let block =
            |line| palette.paint(Tone::Bad, &format!("{}:{line}: no test ran this rollback block", file.display()));
        lines.extend(found.rollback_blocks_not_run.iter().map(block));
        if with_lines && !found.lines_not_run.is_empty() {
            lines.push(
                palette.paint(Tone::Plain, &format!("{}: no test ran {}", file.display(), ranges(found.lines_not_run))),
            );
        }
    }
    lines.push(format!(
        "Tests ran {} of {}, and {} of {}.",
        all_lines - lines_not_run,
        count(all_lines, "line"),
        all_blocks - blocks_not_run,
        count(all_blocks, "rollback block")
    ));
    Ok(blocks_not_run)
}

/// "lines 3, 7-9".
fn ranges(mut numbers: Vec<usize>) -> String {
    numbers.dedup();
    let range =
        |run: &[usize]| if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() };
    let ranges: Vec<_> = numbers.chunk_by(|a, b| a + 1 == *b).map(range).collect();
    format!("line{} {}", if numbers.len() > 1 { "s" } else { "" }, ranges.join(", "))
}
