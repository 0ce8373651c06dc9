//! The closing summary: what was found, what failed, what was undone and what was not, and what to do next.

use indexmap::{IndexMap, IndexSet};
use kflow::render::Mark;
use kflow::render::terminal::{Palette, Tone, duration, indent, name_list};
use kflow::{FailureKind, Finding, Level, Next, Outcome, Problem, Proof, UndoPreview, UndoReport, Verdict};

use super::table::{plain, table};
use super::{host_name, step_name};

/// How many different failures or undos are spelt out, unless all are asked for.
const MOST_ENTRIES: usize = 10;

/// What was asked of kflow.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Run,
    DryRun,
    Offline,
    Rehearsal,
    Rollback,
    RollbackPreview,
    Abandon,
}

impl Occasion {
    pub fn is_preview(self) -> bool {
        matches!(self, Self::DryRun | Self::Offline | Self::RollbackPreview)
    }
}

pub struct Summary<'a> {
    pub outcome: &'a Outcome,
    pub occasion: Occasion,
    pub palette: Palette,
    pub verbose: bool,
}

impl Summary<'_> {
    /// The verdict and the next commands come last, where the eye is when the run ends.
    pub fn lines(&self) -> Vec<String> {
        let outcome = self.outcome;
        let in_effect =
            self.grouped(outcome.in_effect.iter().map(|id| (id.as_str(), Vec::new())), Tone::Change, usize::MAX);
        let sections = [
            self.section("Findings", self.findings()),
            self.section("Watches", self.watches()),
            self.section("Rehearsal", self.rehearsal()),
            self.section("What failed", self.problems(false)),
            self.section("Why it paused", self.problems(true)),
            self.section("Undone", self.undone()),
            self.section("Not undone", self.left()),
            self.section("What stands in the way", self.previewed(|undo| &undo.obstacles)),
            self.section("What would be left", self.previewed(|undo| &undo.left)),
            self.section("Dropped hosts", self.dropped()),
            self.section("Temporary steps still in effect", in_effect),
            vec![String::new(), self.verdict(), self.counts()],
            next_commands(self.palette, &outcome.next),
        ];
        sections.concat()
    }

    fn section(&self, title: &str, lines: Vec<String>) -> Vec<String> {
        match lines.is_empty() {
            true => lines,
            false => {
                [String::new(), self.palette.paint(Tone::Strong, title)].into_iter().chain(indent(lines)).collect()
            }
        }
    }

    /// Entries by node id. The hosts on which a step has the same lines share one entry.
    fn grouped<'a>(
        &self,
        entries: impl Iterator<Item = (&'a str, Vec<String>)>,
        tone: Tone,
        most: usize,
    ) -> Vec<String> {
        let mut groups: IndexMap<(&str, Vec<String>), Vec<&str>> = IndexMap::new();
        for (id, lines) in entries {
            groups.entry((step_name(id), lines)).or_default().extend(host_name(id));
        }
        // Hosts end in any order. By length first, web2 comes before web10.
        groups.values_mut().for_each(|hosts| hosts.sort_by_key(|host| (host.len(), *host)));
        let (most, columns) = if self.verbose { (usize::MAX, usize::MAX) } else { (most, 60) };
        let mut lines = Vec::new();
        for ((name, details), hosts) in groups.iter().take(most) {
            let title = match hosts.as_slice() {
                [] => (*name).to_owned(),
                [host] => format!("{name}@{host}"),
                _ => format!("{name} on {}", name_list(hosts, columns)),
            };
            lines.push(self.palette.paint(tone, &title));
            lines.extend(indent(details.iter().cloned()));
        }
        if groups.len() > most {
            let more = format!("and {} more, which `kflow show --verbose` lists", groups.len() - most);
            lines.push(self.palette.paint(Tone::Faint, &more));
        }
        lines
    }

    fn problems(&self, pauses: bool) -> Vec<String> {
        let problems =
            self.outcome.problems.iter().filter(|problem| (problem.failure.kind == FailureKind::Paused) == pauses);
        let entries = problems.map(|problem| {
            let failure = &problem.failure;
            let reasons = [&failure.message].into_iter().chain(&failure.hint);
            let lines = match pauses {
                true => reasons.flat_map(|text| self.palette.lines(Tone::Plain, text)).collect(),
                false => self.palette.failure(failure),
            };
            (problem.id.as_str(), lines)
        });
        self.grouped(entries, Tone::Strong, if self.occasion.is_preview() { usize::MAX } else { MOST_ENTRIES })
    }

    fn dropped(&self) -> Vec<String> {
        self.palette.lines(Tone::Plain, &name_list(&self.outcome.dropped, if self.verbose { usize::MAX } else { 400 }))
    }

    fn undos(&self, mark: Mark) -> impl Iterator<Item = &UndoReport> {
        self.outcome.undos.iter().filter(move |undo| Mark::of_undo(undo) == Some(mark))
    }

    fn undone(&self) -> Vec<String> {
        let mut entries: Vec<(&str, Vec<String>)> =
            self.undos(Mark::Undone).map(|undo| (undo.id.as_str(), self.palette.undo_notes(undo))).collect();
        entries.sort_by_key(|(_, notes)| notes.is_empty());
        self.grouped(entries.into_iter(), Tone::Note, 2 * MOST_ENTRIES)
    }

    fn left(&self) -> Vec<String> {
        let only_left = |undo: &UndoReport| self.palette.undo(&UndoReport { undone: Vec::new(), ..undo.clone() });
        let entries = self.undos(Mark::NotUndone).map(|undo| (undo.id.as_str(), only_left(undo)));
        self.grouped(entries, Tone::Strong, 2 * MOST_ENTRIES)
    }

    fn previewed(&self, part: fn(&UndoPreview) -> &Vec<String>) -> Vec<String> {
        let lines = |undo| part(undo).iter().flat_map(|text| self.palette.lines(Tone::Plain, text)).collect();
        let undos = self.outcome.preview.iter().filter(|undo| !part(undo).is_empty());
        self.grouped(undos.map(|undo| (undo.id.as_str(), lines(undo))), Tone::Strong, usize::MAX)
    }

    fn findings(&self) -> Vec<String> {
        let (listed, tabled): (Vec<&Finding>, Vec<&Finding>) =
            self.outcome.findings.iter().partition(|finding| finding.fields.is_empty());
        let mut alike: IndexMap<(Level, &str), Vec<&str>> = IndexMap::new();
        for finding in listed {
            alike.entry((finding.level, finding.text.trim_end())).or_default().push(&finding.host);
        }
        let columns = if self.verbose { usize::MAX } else { 24 };
        let rows = alike.iter().map(|((level, text), hosts)| {
            vec![level_cell(*level), (Tone::Faint, name_list(hosts, columns)), plain(text)]
        });
        let mut lines = table(self.palette, &[], rows);
        if tabled.is_empty() {
            return lines;
        }
        let fields: IndexSet<&str> =
            tabled.iter().flat_map(|finding| finding.fields.keys()).map(String::as_str).collect();
        // The advice in a field called `next` reads best after the finding that it answers.
        let (after, before): (Vec<&str>, Vec<&str>) = fields.into_iter().partition(|&field| field == "next");
        let headings = [&["level", "host"], before.as_slice(), &["finding"], after.as_slice()].concat();
        let row = |finding: &&Finding| {
            let field = |name: &&str| plain(finding.fields.get(*name).map_or("", String::as_str));
            let start = [level_cell(finding.level), plain(&finding.host)].into_iter();
            start.chain(before.iter().map(field)).chain([plain(&finding.text)]).chain(after.iter().map(field)).collect()
        };
        lines.extend((!lines.is_empty()).then(String::new));
        lines.extend(table(self.palette, &headings, tabled.iter().map(row)));
        lines
    }

    fn watches(&self) -> Vec<String> {
        let mut watches: Vec<_> = self.outcome.watches.iter().collect();
        if watches.is_empty() {
            return Vec::new();
        }
        let hidden = if self.verbose { 0 } else { watches.len().saturating_sub(2 * MOST_ENTRIES) };
        if hidden > 0 {
            watches.sort_by_key(|watch| std::cmp::Reverse((watch.failures, watch.longest_gap_ms)));
            watches.truncate(2 * MOST_ENTRIES);
        }
        let rows = watches.iter().map(|watch| {
            let failures = (if watch.failures > 0 { Tone::Bad } else { Tone::Good }, watch.failures.to_string());
            vec![
                plain(&watch.id),
                plain(&watch.host),
                plain(watch.samples),
                failures,
                plain(duration(watch.longest_gap_ms)),
            ]
        });
        let mut lines = table(self.palette, &["watch", "host", "samples", "failures", "longest gap"], rows);
        lines.extend(
            (hidden > 0).then(|| self.palette.paint(Tone::Faint, &format!("and {hidden} more, none of them worse"))),
        );
        lines
    }

    fn rehearsal(&self) -> Vec<String> {
        let cell = |proof: &Proof, proved: &str, disproved: &str| match proof {
            Proof::Proved => (Tone::Good, format!("✓ {proved}")),
            Proof::Disproved(why) => (Tone::Bad, format!("✗ {disproved}: {why}")),
            Proof::Unproved(why) => (Tone::Doubt, format!("? unproved: {why}")),
        };
        let rows = self.outcome.rehearsal.iter().map(|step| {
            let rollback = cell(&step.rollback, "restored", "not restored");
            vec![plain(&step.id), rollback, cell(&step.idempotent, "idempotent", "not idempotent")]
        });
        if self.outcome.rehearsal.is_empty() {
            Vec::new()
        } else {
            table(self.palette, &["step", "rollback", "second run"], rows)
        }
    }

    fn verdict(&self) -> String {
        let outcome = self.outcome;
        let is_of_dropped = |problem: &Problem| {
            host_name(&problem.id).is_some_and(|host| outcome.dropped.iter().any(|name| name == host))
        };
        let (tone, words) = match (outcome.verdict, self.occasion) {
            (Verdict::Done, Occasion::DryRun) if outcome.exit_code != 0 => {
                (Tone::Change, "Dry run, nothing was changed; a run would change something, or might")
            }
            (Verdict::Done, Occasion::DryRun) => (Tone::Strong, "Dry run, nothing was changed"),
            (Verdict::Done, Occasion::Offline) => (Tone::Strong, "Offline dry run, no host was asked"),
            (Verdict::Done, Occasion::Run) => (Tone::Good, "Done"),
            (Verdict::Done, Occasion::Rehearsal) => (Tone::Good, "Rehearsed"),
            (Verdict::Done, Occasion::Rollback) => (Tone::Good, "Rolled back"),
            (Verdict::Done, Occasion::Abandon) => (Tone::Change, "Abandoned, with its changes left in place"),
            (Verdict::Done, Occasion::RollbackPreview) => {
                (Tone::Strong, "Preview of the rollback, nothing was changed")
            }
            (Verdict::Failed, Occasion::RollbackPreview) => {
                (Tone::Bad, "The rollback would stop halfway; nothing was changed")
            }
            (Verdict::Paused, Occasion::DryRun | Occasion::Offline | Occasion::RollbackPreview) => {
                (Tone::Change, "Dry run stopped, nothing was changed")
            }
            (Verdict::Paused, _) => (Tone::Change, "Paused"),
            (_, Occasion::DryRun | Occasion::Offline) => (Tone::Bad, "Dry run failed, nothing was changed"),
            (Verdict::Failed, _) if !outcome.dropped.is_empty() && outcome.problems.iter().all(is_of_dropped) => {
                (Tone::Bad, "Failed on the dropped hosts, and done on the others")
            }
            (Verdict::Failed, _) if self.undos(Mark::Undone).next().is_none() => (Tone::Bad, "Failed"),
            (Verdict::Failed, _) if outcome.kept > 0 => (Tone::Bad, "Failed, and rolled back to the last checkpoint"),
            (Verdict::Failed, _) => (Tone::Bad, "Failed, and rolled back"),
            (Verdict::Incomplete, _) => (Tone::Bad, "Failed, with changes left in place"),
        };
        let time = self.palette.paint(Tone::Faint, &format!("({})", duration(outcome.duration_ms)));
        format!("{} {time}", self.palette.paint(tone, words))
    }

    /// How the steps ended, and then what a rollback made of them.
    fn counts(&self) -> String {
        let outcome = self.outcome;
        let ended = outcome.counts.iter().map(|(&status, &steps)| (steps, Mark::from(status).words()));
        let ended = ended
            .chain([(outcome.not_run, Mark::NotRun.words())])
            .filter(|_| !matches!(self.occasion, Occasion::Rollback | Occasion::RollbackPreview));
        let fates = [Mark::Undone, Mark::NotUndone].map(|mark| (self.undos(mark).count(), mark.words()));
        let previewed: IndexSet<_> = outcome.preview.iter().map(|undo| &undo.id).collect();
        let staying = outcome.preview.iter().filter(|undo| !undo.left.is_empty() || !undo.obstacles.is_empty()).count();
        let foreseen = [(previewed.len().saturating_sub(staying), "would be undone"), (staying, "would not")];
        let fates = fates.into_iter().chain(foreseen).chain([(outcome.kept, "kept")]);
        let list = |counts: Vec<(usize, &str)>| {
            let words: Vec<String> =
                counts.iter().filter(|(steps, _)| *steps > 0).map(|(steps, what)| format!("{steps} {what}")).collect();
            (!words.is_empty()).then(|| words.join(", "))
        };
        let lists: Vec<String> = [list(ended.collect()), list(fates.collect())].into_iter().flatten().collect();
        if lists.is_empty() { "Steps: none".to_owned() } else { format!("Steps: {}", lists.join("; then ")) }
    }
}

fn level_cell(level: Level) -> (Tone, String) {
    match level {
        Level::Info => (Tone::Note, "info".to_owned()),
        Level::Warn => (Tone::Change, "warn".to_owned()),
        Level::Fail => (Tone::Bad, "fail".to_owned()),
    }
}

/// Each command stands alone on its line, ready to be copied.
pub fn next_commands(palette: Palette, commands: &[Next]) -> Vec<String> {
    let entry = |next: &Next| {
        [
            format!("  {}", palette.paint(Tone::Faint, &format!("# {}", next.purpose))),
            format!("  {}", palette.paint(Tone::Strong, &next.to_string())),
        ]
    };
    commands.first().map(|_| String::new()).into_iter().chain(commands.iter().flat_map(entry)).collect()
}
