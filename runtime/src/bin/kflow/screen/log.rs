//! The lines that stay: stages, each step's end with its changes, warnings and undos.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use kflow::lang::Work;
use kflow::render::Mark;
use kflow::render::terminal::{Palette, Tone, count, duration, indent, name_list, via};
use kflow::{ChangeReport, Event, Plan, StepReport, UndoPreview, UndoReport};

use super::board::waiting;
use super::step_name;

/// At a terminal, a run on more hosts than this shows the first few results of each kind and counts the others.
const FLEET: usize = 12;
const SHOWN_OF_A_FLEET: usize = 3;
/// The lines of one step's changes at a terminal. `kflow show` has them all.
const MOST_DETAILS: usize = 40;
/// How often a log mentions the same step's wait or output.
const REMINDER: Duration = Duration::from_secs(15);

pub struct Log {
    pub plan: Option<Plan>,
    palette: Palette,
    /// Whether the board shows what is under way.
    live: bool,
    verbose: bool,
    is_fleet: bool,
    is_preview: bool,
    /// How many hosts have ended each step in each way since the last count was printed.
    tally: IndexMap<(String, Mark), usize>,
    /// For each step, the changes last printed and whose they were.
    last_changes: HashMap<String, (String, Vec<String>)>,
    reminded: HashMap<String, Instant>,
}

impl Log {
    pub fn new(palette: Palette, live: bool, verbose: bool) -> Self {
        Self {
            plan: None,
            palette,
            live,
            verbose,
            is_fleet: false,
            is_preview: false,
            tally: IndexMap::new(),
            last_changes: HashMap::new(),
            reminded: HashMap::new(),
        }
    }

    pub fn lines(&mut self, event: &Event) -> Vec<String> {
        let palette = self.palette;
        match event {
            Event::RunStarted { run, recipe, steps, finished, hosts, dry_run } => {
                self.is_preview = *dry_run;
                self.is_fleet = self.live && !self.verbose && hosts.len() > FLEET;
                let earlier = if *finished > 0 { format!(", {finished} already finished") } else { String::new() };
                let title = palette.paint(Tone::Strong, &format!("{recipe}, run {run}"));
                vec![format!("{title}: {} on {}{earlier}", count(*steps, "step"), count(hosts.len(), "host"))]
            }
            Event::StageStarted { id } => self.heading(Tone::Strong, &format!("stage {id}")),
            Event::StageFinished { .. } | Event::RunFinished(_) => self.counted(),
            Event::BatchStarted { stage, number, hosts } if !self.is_fleet => {
                vec![palette.paint(Tone::Note, &format!("batch {number} of {stage}: {}", name_list(hosts, 60)))]
            }
            Event::RollbackStarted { steps } => {
                let verb = if self.is_preview { "would roll back" } else { "rolling back" };
                self.heading(Tone::Note, &format!("{verb} {}", count(*steps, "step")))
            }
            Event::Applying { id, summary } if self.verbose && !self.live => {
                self.note(Tone::Faint, "applying", id, summary)
            }
            Event::Waiting { id, what } if !self.live && self.is_due(id) => {
                self.note(Tone::Faint, "", id, &waiting(what))
            }
            Event::Output { id, line } if !self.live && self.is_due(id) => {
                self.note(Tone::Faint, "", id, &format!("> {line}"))
            }
            Event::StepFinished(report) => self.step(report),
            Event::UndoFinished(undo) => self.undo(undo),
            Event::UndoPreviewed(undo) => self.previewed(undo),
            _ => self.warnings(event),
        }
    }

    pub fn warnings(&self, event: &Event) -> Vec<String> {
        match event {
            Event::Warning { id, text } => self.note(Tone::Change, "warning", id, text),
            Event::HostDropped { id, host } => self.note(Tone::Bad, "dropped", id, &format!("going on without {host}")),
            Event::WatchFailed { id, host, reason } => {
                self.note(Tone::Bad, "watch", id, &format!("failed on {host}: {reason}"))
            }
            _ => Vec::new(),
        }
    }

    fn heading(&mut self, tone: Tone, text: &str) -> Vec<String> {
        let mut lines = self.counted();
        lines.extend([String::new(), self.palette.paint(tone, text)]);
        lines
    }

    fn note(&self, tone: Tone, label: &str, id: &str, text: &str) -> Vec<String> {
        let mut lines = self.palette.lines(Tone::Plain, &format!("{id}: {text}")).into_iter();
        let first =
            format!("  {} {}", self.palette.paint(tone, &format!("{label:<8}")), lines.next().unwrap_or_default());
        under(first, lines)
    }

    fn is_due(&mut self, id: &str) -> bool {
        let due = self.verbose || self.reminded.get(id).is_none_or(|last| last.elapsed() >= REMINDER);
        if due {
            self.reminded.insert(id.to_owned(), Instant::now());
        }
        due
    }

    fn verdict(&self, mark: Mark, id: &str) -> String {
        let verdict = self.palette.paint(mark.tone(), &format!("{} {:<8}", mark.symbol(), mark.words()));
        format!("{verdict} {}", self.with_via(id))
    }

    /// A step's id, and the other hosts that it acts on.
    fn with_via(&self, id: &str) -> String {
        let others = self.plan.as_ref().and_then(|plan| match &plan.graph()[plan.node(id)?].work {
            Work::Step(step) => via(&plan.via(step), 40),
            _ => None,
        });
        self.palette.paint(Tone::Plain, &others.map_or(id.to_owned(), |others| format!("{id} {others}")))
    }

    /// Whether this result is only counted.
    fn is_folded(&mut self, id: &str, mark: Mark) -> bool {
        self.is_fleet && {
            let hosts = self.tally.entry((step_name(id).to_owned(), mark)).or_default();
            *hosts += 1;
            *hosts > SHOWN_OF_A_FLEET
        }
    }

    fn counted(&mut self) -> Vec<String> {
        let folded = std::mem::take(&mut self.tally).into_iter().filter(|(_, hosts)| *hosts > SHOWN_OF_A_FLEET);
        let line = |((name, mark), hosts): ((String, Mark), usize)| {
            format!("{} on {}", self.verdict(mark, &name), count(hosts - SHOWN_OF_A_FLEET, "more host"))
        };
        folded.map(line).collect()
    }

    fn step(&mut self, report: &StepReport) -> Vec<String> {
        let palette = self.palette;
        let mark = Mark::from(report.status);
        self.reminded.remove(&report.id);
        if self.is_folded(&report.id, mark) {
            return Vec::new();
        }
        let reason =
            report.reason.as_ref().and_then(|reason| reason.lines().next()).map(|reason| format!(", {reason}"));
        let aside = format!("({}{})", duration(report.duration_ms), reason.unwrap_or_default());
        let first = format!("{} {}", self.verdict(mark, &report.id), palette.paint(Tone::Faint, &aside));
        // The whole failure is in the closing summary, where it can't scroll away.
        let cause = report.failure.iter().flat_map(|failure| failure.message.lines().next());
        under(
            first,
            self.changes(&report.id, &report.host, &report.changes)
                .into_iter()
                .chain(cause.map(|line| palette.paint(Tone::Bad, line))),
        )
    }

    fn changes(&mut self, id: &str, host: &str, changes: &[ChangeReport]) -> Vec<String> {
        let palette = self.palette;
        let mut lines = Vec::new();
        for change in changes {
            lines.extend(palette.change(change));
            lines.extend(indent(
                change.output.iter().filter(|_| self.verbose).flat_map(|output| palette.output(output)),
            ));
        }
        if self.verbose || lines.len() < 3 {
            return lines;
        }
        let name = step_name(id);
        if let Some((host, _)) = self.last_changes.get(name).filter(|(_, last)| *last == lines) {
            return vec![palette.paint(Tone::Faint, &format!("the same changes as on {host}"))];
        }
        self.last_changes.insert(name.to_owned(), (host.to_owned(), lines.clone()));
        if self.live && lines.len() > MOST_DETAILS {
            let more = count(lines.split_off(MOST_DETAILS).len(), "more line");
            lines.push(palette.paint(Tone::Faint, &format!("and {more}, which `kflow show` has")));
        }
        lines
    }

    fn previewed(&mut self, undo: &UndoPreview) -> Vec<String> {
        let palette = self.palette;
        let is_whole = undo.left.is_empty() && undo.obstacles.is_empty();
        if is_whole && self.is_folded(&undo.id, Mark::WouldChange) {
            return Vec::new();
        }
        let (tone, words) = if is_whole { (Tone::Change, "↶ undo    ") } else { (Tone::Bad, "! not all ") };
        let texts = [
            (Tone::Faint, &undo.notes),
            (Tone::Doubt, &undo.doubts),
            (Tone::Bad, &undo.obstacles),
            (Tone::Change, &undo.left),
        ];
        let texts =
            texts.into_iter().flat_map(|(tone, texts)| texts.iter().flat_map(move |text| palette.lines(tone, text)));
        let first = format!("{} {}", palette.paint(tone, words), self.with_via(&undo.id));
        under(first, self.changes(&undo.id, &undo.host, &undo.changes).into_iter().chain(texts))
    }

    fn undo(&mut self, undo: &UndoReport) -> Vec<String> {
        let Some(mark) = Mark::of_undo(undo) else {
            let is_shown = !undo.temporary && !self.is_fleet;
            return if is_shown { self.note(Tone::Faint, "", &undo.id, "nothing to undo") } else { Vec::new() };
        };
        if self.is_folded(&undo.id, mark) {
            return Vec::new();
        }
        let aside = if undo.temporary { self.palette.paint(Tone::Faint, "(temporary)") } else { String::new() };
        let undone = undo.undone.iter().flat_map(|text| self.palette.lines(Tone::Plain, text));
        let cause = undo.failure.iter().flat_map(|failure| failure.message.lines().next());
        under(
            format!("{} {aside}", self.verdict(mark, &undo.id)),
            undone.chain(self.palette.undo_notes(undo)).chain(cause.map(|line| self.palette.paint(Tone::Bad, line))),
        )
    }
}

/// A line, with details that begin below its step's id.
fn under(first: String, details: impl Iterator<Item = String>) -> Vec<String> {
    [first].into_iter().chain(details.map(|line| format!("{:13}{line}", ""))).collect()
}
