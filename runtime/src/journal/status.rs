//! The states of a line, a step and a run. Each has one function that changes it, and refuses what can't happen.

use super::record::{End, Extent, Unwinding};
use crate::failure::Failure;
use crate::secret::Sealed;

/// Where the latest attempt at a line stands.
#[derive(Clone, Debug)]
pub(crate) enum LineStatus {
    /// Its intent is journaled, and only the host can say more.
    Sent,
    /// With the command's result, if a `let` binds it and it is known.
    Applied(Option<Sealed>),
    NeverRan,
    /// It may have done part of its work, and may be tried again.
    Failed(Box<Failure>),
    /// It is not running, and nobody knows how much of its work is there.
    Lost,
}

pub(super) enum LineEvent {
    SentAgain,
    Ended(End),
    /// A rollback block has run that may or may not undo it.
    PerhapsUndone,
}

impl LineStatus {
    pub(super) fn next(&self, event: LineEvent) -> Result<Self, &'static str> {
        Ok(match (self, event) {
            (Self::Sent, LineEvent::SentAgain) => return Err("began again before its last attempt ended"),
            (_, LineEvent::SentAgain) => Self::Sent,
            (Self::Sent | Self::Lost, LineEvent::Ended(end)) => match end {
                End::Applied(result) => Self::Applied(result),
                End::NeverRan => Self::NeverRan,
                End::Failed(failure) => Self::Failed(failure),
                End::Lost => Self::Lost,
            },
            (_, LineEvent::Ended(_)) => return Err("ended twice"),
            (Self::Applied(_), LineEvent::PerhapsUndone) => Self::Lost,
            (status, LineEvent::PerhapsUndone) => status.clone(),
        })
    }
}

/// Where a step stands, or a stage's start or end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum StepStatus {
    /// It has not begun, or has been undone as if it never had.
    #[default]
    Pending,
    /// It has begun a change, and its end was not seen.
    Underway,
    Failed,
    Done,
    /// Its undo has begun and not ended.
    Undoing {
        was_done: bool,
    },
    /// Its undo has gone as far as it can, and has left something.
    PartlyUndone,
}

#[derive(Clone, Copy)]
pub(super) enum StepEvent {
    Changes,
    Finishes {
        failed: bool,
    },
    Undoes,
    IsUnwound(Unwinding),
    /// A `temporary` step is to run again, for the way back.
    Repeats,
}

impl StepStatus {
    pub(super) fn next(self, event: StepEvent) -> Result<Self, &'static str> {
        Ok(match (self, event) {
            (Self::Done, StepEvent::Finishes { .. }) => return Err("finished twice"),
            (_, StepEvent::Finishes { failed: true }) => Self::Failed,
            (_, StepEvent::Finishes { failed: false }) => Self::Done,
            (Self::Done, StepEvent::Changes) => return Err("made a change after it had finished"),
            (_, StepEvent::Changes) => Self::Underway,
            (status, StepEvent::Undoes) => Self::Undoing { was_done: status.is_done() },
            (status, StepEvent::IsUnwound(how)) => match how {
                Unwinding::Stuck => status,
                Unwinding::Expired if status.is_done() => Self::Done,
                Unwinding::Whole | Unwinding::Expired => Self::Pending,
                // Nothing of it was undone.
                Unwinding::Partial if status == Self::Done => Self::Done,
                Unwinding::Partial => Self::PartlyUndone,
            },
            (Self::Done | Self::Pending, StepEvent::Repeats) => Self::Pending,
            (_, StepEvent::Repeats) => return Err("was repeated while it was under way"),
        })
    }

    /// Going forward has nothing more to do here. A `temporary` step whose end was cut short is still done.
    pub fn is_done(self) -> bool {
        matches!(self, Self::Done | Self::Undoing { was_done: true })
    }
}

/// Which way the run goes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Direction {
    #[default]
    Forward,
    Backward(Retreat),
    /// The rollback has gone as far as it may. The run faces forward again once that has been reported.
    Returned(Retreat),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Retreat {
    pub extent: Extent,
    /// A person asked for it. Otherwise a failure caused it.
    pub asked: bool,
}

pub(super) enum RunEvent {
    GoesBack(Retreat),
    Returns,
    IsReported,
}

impl Direction {
    pub(super) fn next(&self, event: RunEvent) -> Result<Self, &'static str> {
        Ok(match (self, event) {
            (_, RunEvent::GoesBack(retreat)) => Self::Backward(retreat),
            (Self::Forward, RunEvent::Returns) => return Err("a rollback ended that had not begun"),
            (Self::Backward(retreat) | Self::Returned(retreat), RunEvent::Returns) => Self::Returned(retreat.clone()),
            (Self::Returned(_), RunEvent::IsReported) => Self::Forward,
            (direction, RunEvent::IsReported) => direction.clone(),
        })
    }

    pub fn retreat(&self) -> Option<&Retreat> {
        match self {
            Self::Forward => None,
            Self::Backward(retreat) | Self::Returned(retreat) => Some(retreat),
        }
    }
}
