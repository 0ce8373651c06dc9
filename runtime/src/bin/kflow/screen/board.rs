//! The live lines at the foot of a terminal: how far the run is, and what each host is doing or waiting for.

use std::collections::BTreeMap;
use std::time::Instant;

use indexmap::IndexMap;
use kflow::render::Mark;
use kflow::render::terminal::{Palette, Tone, count, duration, padding, width};
use kflow::{Event, Status};

use super::{host_name, step_name};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const BAR: usize = 20;
const MOST_ROWS: usize = 20;

#[derive(Default)]
pub struct Board {
    started: Option<Instant>,
    undoing: bool,
    total: usize,
    finished: usize,
    counts: BTreeMap<Status, usize>,
    /// The open stages, each with its batch's number.
    stages: IndexMap<String, Option<usize>>,
    active: BTreeMap<String, Activity>,
    /// The latest wait of a stage or watch, until work goes on.
    stage_wait: Option<String>,
}

struct Activity {
    since: Instant,
    undoing: bool,
    doing: Option<(Tone, String)>,
    output: Option<String>,
}

impl Board {
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::RunStarted { steps, finished, .. } => {
                *self = Self { started: Some(Instant::now()), total: steps, finished, ..Self::default() };
            }
            Event::StageStarted { id } => drop(self.stages.insert(id, None)),
            Event::BatchStarted { stage, number, .. } => drop(self.stages.insert(stage, Some(number))),
            Event::StageFinished { id } => {
                self.stages.shift_remove(&id);
                self.stage_wait = None;
            }
            Event::StepStarted { id, .. } => self.begin(id, false),
            Event::UndoStarted { id, .. } => self.begin(id, true),
            Event::Applying { id, summary } => self.doing(&id, Tone::Plain, &summary),
            Event::Waiting { id, what } if self.active.contains_key(&id) => {
                self.doing(&id, Tone::Doubt, &waiting(&what))
            }
            Event::Waiting { id, what } => self.stage_wait = Some(format!("{id}: {}", waiting(&what))),
            Event::Output { id, line } => {
                drop(self.active.entry(id).and_modify(|activity| activity.output = Some(line)))
            }
            Event::StepFinished(report) => {
                self.active.remove(&report.id);
                self.finished += 1;
                *self.counts.entry(report.status).or_default() += 1;
            }
            Event::RollbackStarted { steps } => (self.undoing, self.total, self.finished) = (true, steps, 0),
            Event::UndoFinished(undo) => {
                self.active.remove(&undo.id);
                self.finished += usize::from(self.undoing);
            }
            _ => {}
        }
    }

    fn begin(&mut self, id: String, undoing: bool) {
        self.stage_wait = None;
        self.active.insert(id, Activity { since: Instant::now(), undoing, doing: None, output: None });
    }

    fn doing(&mut self, id: &str, tone: Tone, text: &str) {
        if let Some(activity) = self.active.get_mut(id) {
            activity.doing = Some((tone, text.lines().map(str::trim).collect::<Vec<_>>().join(" ")));
            activity.output = None;
        }
    }

    /// Fewer lines than the terminal has rows.
    pub fn lines(&self, palette: Palette, terminal_rows: usize) -> Vec<String> {
        let Some(started) = self.started else { return Vec::new() };
        let room = MOST_ROWS.min(terminal_rows.saturating_sub(2));
        let mut lines = vec![String::new(), self.heading(palette, started)];
        lines.extend(self.stage_wait.iter().map(|wait| format!("  {}", palette.paint(Tone::Doubt, wait))));
        let mut shown: Vec<(&String, &Activity)> = self.active.iter().collect();
        let rows_wanted: usize = shown.iter().map(|(_, activity)| 1 + usize::from(activity.output.is_some())).sum();
        if lines.len() + rows_wanted > room {
            // A fleet is counted by step, and only the hosts that are taking longest are named.
            lines.extend(self.by_step(palette).take(room / 3));
            lines.push(format!("  {}", palette.paint(Tone::Faint, "running longest:")));
            shown.sort_by_key(|(_, activity)| activity.since);
            shown.truncate(room.saturating_sub(lines.len()) / 2);
        } else {
            shown.sort_by_key(|(id, _)| host_name(id));
        }
        let columns = |part: fn(&str) -> &str| shown.iter().map(|(id, _)| width(part(id))).max().unwrap_or(0);
        let (host_columns, name_columns) = (columns(|id| host_name(id).unwrap_or("")), columns(step_name));
        for (id, activity) in &shown {
            let (host, name) = (host_name(id).unwrap_or(""), step_name(id));
            let seconds = activity.since.elapsed().as_secs();
            let time = palette.paint(Tone::Faint, &format!("{:>2}:{:02}", seconds / 60, seconds % 60));
            let undoing = if activity.undoing { palette.paint(Tone::Note, "undoing ") } else { String::new() };
            let doing = activity.doing.as_ref().map(|(tone, text)| palette.paint(*tone, text)).unwrap_or_default();
            let host = palette.paint(Tone::Strong, host) + padding(host, host_columns).as_str();
            let name = palette.paint(Tone::Plain, name) + padding(name, name_columns).as_str();
            lines.push(format!("  {host}  {name} {time}  {undoing}{doing}"));
            let output = activity.output.iter().map(|line| palette.paint(Tone::Faint, &format!("> {line}")));
            lines.extend(output.map(|line| format!("  {}  {line}", " ".repeat(host_columns))));
        }
        lines.truncate(room);
        lines
    }

    fn heading(&self, palette: Palette, started: Instant) -> String {
        let elapsed = started.elapsed();
        let spinner = SPINNER[(elapsed.as_millis() / 100) as usize % SPINNER.len()];
        let finished = self.finished.min(self.total);
        let filled = finished * BAR / self.total.max(1);
        let tone = if self.undoing { Tone::Note } else { Tone::Good };
        let bar =
            palette.paint(tone, &"━".repeat(filled)) + palette.paint(Tone::Faint, &"─".repeat(BAR - filled)).as_str();
        let mut parts =
            vec![format!("{spinner} {bar} {finished}/{}", self.total), duration(elapsed.as_millis() as u64)];
        parts.extend(match self.stages.last() {
            _ if self.undoing => Some(palette.paint(Tone::Note, "rolling back")),
            Some((stage, Some(batch))) => Some(palette.paint(Tone::Strong, &format!("{stage}, batch {batch}"))),
            Some((stage, None)) => Some(palette.paint(Tone::Strong, stage)),
            None => None,
        });
        let tally = self.counts.iter().map(|(&status, steps)| (Mark::from(status), steps));
        parts.extend(tally.map(|(mark, steps)| palette.paint(mark.tone(), &format!("{steps} {}", mark.words()))));
        parts.join(" · ")
    }

    fn by_step(&self, palette: Palette) -> impl Iterator<Item = String> {
        let mut hosts: IndexMap<&str, usize> = IndexMap::new();
        for id in self.active.keys() {
            *hosts.entry(step_name(id)).or_default() += 1;
        }
        hosts.sort_by(|_, one, _, other| other.cmp(one));
        hosts
            .into_iter()
            .map(move |(name, hosts)| format!("  {} on {}", palette.paint(Tone::Plain, name), count(hosts, "host")))
    }
}

pub fn waiting(what: &str) -> String {
    format!("waiting for {what}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousand_busy_hosts_fit_a_small_terminal() {
        let hosts: Vec<String> = (1..=1000).map(|number| format!("web{number}")).collect();
        let mut board = Board::default();
        let (run, recipe) = Default::default();
        board.apply(Event::RunStarted { run, recipe, dry_run: false, steps: 1000, finished: 0, hosts: hosts.clone() });
        for host in hosts {
            board.apply(Event::StepStarted { id: format!("install@{host}"), host: host.clone() });
            board.apply(Event::Output { id: format!("install@{host}"), line: "unpacking".to_owned() });
        }
        let lines = board.lines(Palette::default(), 14);
        assert!(lines.len() <= 12, "{lines:#?}");
        assert_eq!(lines[2], "  install on 1000 hosts");
        assert!(lines[4].starts_with("  web1 ") && lines[5].ends_with("> unpacking"), "{lines:#?}");
    }
}
