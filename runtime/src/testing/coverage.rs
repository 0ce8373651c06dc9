//! Which lines of a file no test has run.

use std::collections::HashSet;

use kflow_lang::testing::{Mark, runnable_lines};

/// Counts the lines of one file's steps and actions. Lines are numbered from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    pub lines: usize,
    pub rollback_blocks: usize,
    pub lines_not_run: Vec<usize>,
    pub rollback_blocks_not_run: Vec<usize>,
}

impl Coverage {
    pub(super) fn of(text: &str, reached: &HashSet<Mark>) -> Coverage {
        let mut coverage = Coverage::default();
        for runnable in runnable_lines(text) {
            let (count, not_run) = match runnable.is_rollback_block {
                true => (&mut coverage.rollback_blocks, &mut coverage.rollback_blocks_not_run),
                false => (&mut coverage.lines, &mut coverage.lines_not_run),
            };
            *count += 1;
            not_run.extend((!runnable.marks.iter().any(|mark| reached.contains(mark))).then_some(runnable.line));
        }
        coverage
    }
}
