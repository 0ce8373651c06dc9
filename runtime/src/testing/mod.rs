//! Runs the tests of `*_test.kf` files on simulated hosts. This is all that `kflow test` does, but for printing.

mod coverage;
mod fail_each;
mod given;
mod lines;
mod outcome;
mod runs;
mod script;
mod subject;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kflow_lang::testing::Mark;
use kflow_lang::{Diagnostics, Location, Recipe};

use crate::builder::Kflow;
use crate::failure::Failure;
use crate::simulation::Heard;
use crate::sync::locked;
pub use coverage::Coverage;

/// Each thread that runs a test may start as many again for its `fail_each`.
const MOST_THREADS: usize = 8;

/// Runs tests, and remembers which lines they have reached. Its methods block, and must not be called from a task.
pub struct Tester {
    kflow: Kflow,
    /// By their path and the environment that they were given.
    recipes: Mutex<HashMap<String, Result<Recipe, Diagnostics>>>,
    reached: Arc<Mutex<HashSet<Mark>>>,
}

/// How one test ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tested {
    pub name: String,
    pub location: Location,
    /// It has passed if there are none.
    pub problems: Vec<Problem>,
    /// How often `fail_each` made a change fail.
    pub sabotaged: usize,
    /// Those of them that could not be undone, as an `irreversible` line had said.
    pub irreversible: usize,
    pub duration: Duration,
}

/// One reason why a test has not passed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Problem {
    /// The test itself is wrong, and says nothing about its recipe.
    pub is_mistake: bool,
    pub message: String,
    pub location: Option<Location>,
    /// Values, differences and the failures of steps.
    pub details: Vec<String>,
    /// The commands of the run that it is about.
    pub heard: Vec<Heard>,
    pub hint: Option<String>,
}

impl Problem {
    fn new(message: impl Into<String>) -> Problem {
        Problem { message: message.into(), ..Problem::default() }
    }

    fn mistake(failure: Failure) -> Problem {
        let location = failure.location.map(|location| *location);
        Problem { is_mistake: true, location, hint: failure.hint, ..Problem::new(failure.message) }
    }
}

impl Tester {
    pub fn new(kflow: &Kflow) -> Tester {
        Tester { kflow: kflow.clone(), recipes: Mutex::default(), reached: Arc::default() }
    }

    /// Runs tests side by side. Each is a file's recipe and the place of a test among its [`Recipe::tests`].
    /// `finished` hears of each as it ends.
    pub fn run(&self, tests: &[(Recipe, usize)], finished: impl Fn(&Tested) + Sync) -> Vec<Tested> {
        side_by_side(tests, |(file, index)| {
            let (began, test) = (Instant::now(), &file.tests()[*index]);
            let mut tested = Tested {
                name: test.name.clone(),
                location: file.locate(test.span),
                problems: Vec::new(),
                sabotaged: 0,
                irreversible: 0,
                duration: Duration::ZERO,
            };
            script::run(self, file, *index, &mut tested);
            tested.duration = began.elapsed();
            finished(&tested);
            tested
        })
    }

    /// What the tests so far have left out of the file with this text.
    pub fn coverage(&self, text: &str) -> Coverage {
        Coverage::of(text, &locked(&self.reached))
    }
}

/// The results are in the order of the items.
fn side_by_side<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(items.len());
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let take = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && let Some(item) = items.get(index)
        {
            let result = work(item);
            locked(&results).push((index, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            // An answer is evaluated on top of the interpreter's own frames.
            std::thread::Builder::new()
                .stack_size(16 << 20)
                .spawn_scoped(scope, take)
                .expect("a thread can be started");
        }
    });
    let mut results = std::mem::take(&mut *locked(&results));
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
