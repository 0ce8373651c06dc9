//! The state that a step is drawn in. Each has a symbol and words, so that colour is never the only sign.

use super::terminal::Tone;
use crate::{Status, StepHistory, UndoReport};

/// What became of a step on one host. The most pressing comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Mark {
    NotUndone,
    Failed,
    /// It began a change, and its end was not seen.
    Unfinished,
    Undone,
    Changed,
    WouldChange,
    Unknown,
    Ok,
    Skipped,
    NotRun,
    /// Only the plan is known.
    Planned,
}

impl From<Status> for Mark {
    fn from(status: Status) -> Self {
        match status {
            Status::Ok => Self::Ok,
            Status::Changed => Self::Changed,
            Status::Skipped => Self::Skipped,
            Status::Failed => Self::Failed,
            Status::WouldChange => Self::WouldChange,
            Status::Unknown => Self::Unknown,
        }
    }
}

impl Mark {
    pub(super) const ALL: [Self; 11] = [
        Self::NotUndone,
        Self::Failed,
        Self::Unfinished,
        Self::Undone,
        Self::Changed,
        Self::WouldChange,
        Self::Unknown,
        Self::Ok,
        Self::Skipped,
        Self::NotRun,
        Self::Planned,
    ];

    pub(super) fn of_history(history: &StepHistory) -> Self {
        let status = history.report.as_ref().map_or(Self::Unfinished, |report| report.status.into());
        match &history.undo {
            _ if status == Self::Failed => status,
            Some(undo) => {
                Self::of_undo(undo).filter(|&mark| mark == Self::NotUndone || !undo.temporary).unwrap_or(status)
            }
            None => status,
        }
    }

    /// None if there was nothing to undo, as after `rollback none`.
    pub fn of_undo(undo: &UndoReport) -> Option<Self> {
        // A note says what no undo can put back, so by itself it is no undo.
        let has_only_notes = undo.undone.is_empty() && !undo.notes.is_empty();
        if undo.failure.is_some() || !undo.left.is_empty() || has_only_notes {
            Some(Self::NotUndone)
        } else {
            (!undo.undone.is_empty()).then_some(Self::Undone)
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::NotUndone => "!",
            Self::Failed => "✗",
            Self::Unfinished => "…",
            Self::Undone => "↶",
            Self::Changed | Self::WouldChange => "~",
            Self::Unknown => "?",
            Self::Ok => "✓",
            Self::Skipped => "-",
            Self::NotRun => "○",
            Self::Planned => "●",
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::NotUndone => "not undone",
            Self::Failed => "failed",
            Self::Unfinished => "unfinished",
            Self::Undone => "undone",
            Self::Changed => "changed",
            Self::WouldChange => "would change",
            Self::Unknown => "unknown",
            Self::Ok => "ok",
            Self::Skipped => "skipped",
            Self::NotRun => "not run",
            Self::Planned => "planned",
        }
    }

    /// The words as one identifier, for JSON and for style classes.
    pub(super) fn key(self) -> String {
        self.words().replace(' ', "_")
    }

    pub fn tone(self) -> Tone {
        match self {
            Self::NotUndone | Self::Failed => Tone::Bad,
            Self::Unfinished | Self::Unknown => Tone::Doubt,
            Self::Undone => Tone::Note,
            Self::Changed | Self::WouldChange => Tone::Change,
            Self::Ok => Tone::Good,
            Self::Skipped | Self::NotRun => Tone::Faint,
            Self::Planned => Tone::Plain,
        }
    }

    /// Fill and outline, for the formats that are drawn on white.
    pub(super) fn colors(self) -> (&'static str, &'static str) {
        match self.tone() {
            Tone::Bad => ("#ffebe9", "#cf222e"),
            Tone::Doubt => ("#fbefff", "#8250df"),
            Tone::Note => ("#ddf4ff", "#0969da"),
            Tone::Change => ("#fff8c5", "#9a6700"),
            Tone::Good => ("#dafbe1", "#1a7f37"),
            Tone::Faint => ("#f6f8fa", "#afb8c1"),
            Tone::Plain | Tone::Strong => ("#ffffff", "#6e7781"),
        }
    }
}
