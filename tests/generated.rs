//! Generated recipes, failed or killed anywhere, against a model of the disk that shares no code with kflow.
//! `KFLOW_CASES` sets how many, and `KFLOW_FIRST_CASE` the seed of the first.

mod disk;
mod recipe;

use std::collections::BTreeSet;

use disk::Disk;
use recipe::{Dice, Recipe};

use crate::support::{Ran, Sandbox};

struct Case {
    sandbox: Sandbox,
    recipe: Recipe,
    dice: Dice,
    /// Holds the host's state, when that is on another file system.
    _elsewhere: Option<tempfile::TempDir>,
}

impl Case {
    fn new(seed: u64) -> Self {
        let (mut sandbox, mut dice) = (Sandbox::new(), Dice(seed));
        let elsewhere = dice.one_in(3).then(|| tempfile::tempdir_in("/dev/shm").unwrap());
        if let Some(folder) = &elsewhere {
            sandbox.env("KFLOW_HOST_STATE_DIR", folder.path());
        }
        let recipe = Recipe::generate(&mut dice, Disk::lay_out(sandbox.root(), elsewhere.is_some()));
        sandbox.recipe(&recipe.text(None));
        Self { sandbox, recipe, dice, _elsewhere: elsewhere }
    }

    /// With `clean` as the exit code the disk must be `expected`. With 3, the commands listed must be all that differs.
    fn assert_back_at(&self, expected: &Disk, ran: &Ran, clean: i32) {
        let undos = ran.outcome()["undos"].as_array().unwrap().clone();
        assert!(undos.iter().all(|undo| undo["failure"].is_null()), "an undo failed: {ran}");
        let left = undos.iter().flat_map(|undo| undo["left"].as_array().unwrap());
        let marker = |line: &str| line.strip_prefix("run mkdir ")?.split(':').next().map(|path| path.replace('\'', ""));
        let listed: BTreeSet<_> = left.map(|line| marker(line.as_str().unwrap()).expect("a command")).collect();
        assert_eq!(ran.code, if listed.is_empty() { clean } else { 3 }, "{ran}");
        assert_eq!(expected.differences(self.sandbox.root()), listed, "{ran}");
    }

    fn go_on(&mut self, id: &str) {
        let corrected: &[&str] = match self.dice.below(3) {
            0 => &[],
            1 => {
                self.sandbox.kflow(&["fmt", "recipe.kf"]).ok();
                &["--recipe", "recipe.kf"]
            }
            _ => {
                self.sandbox.recipe(&self.recipe.text(Some(self.dice.below(100))));
                &["--recipe", "recipe.kf"]
            }
        };
        let mut ran = self.sandbox.kflow(&[&["resume", id], corrected].concat());
        // A run that was killed on its way back first goes on backward.
        if [1, 3].contains(&ran.code) && ran.text().contains("\nSteps:") && !ran.text().contains("What failed") {
            ran = self.sandbox.kflow(&["resume", id]);
        }
        assert_eq!((ran.code, self.recipe.end().differences(self.sandbox.root())), (0, BTreeSet::new()), "{ran}");
    }

    fn play(&mut self) {
        let failure = self.recipe.pick_failure(&mut self.dice);
        let trap = failure.as_ref().map(|(file, _)| self.sandbox.write(file, ""));
        let fault = format!(
            "{} {}",
            ["before", "after", "torn"][self.dice.below(3)],
            3 + self.dice.below(self.recipe.records())
        );
        let args = ["run", "recipe.kf", "--json"];
        let kills = failure.is_none() || self.dice.one_in(3);
        let ran = if kills { self.sandbox.with_fault(&fault, None, &args) } else { self.sandbox.kflow(&args) };
        let run = kflow::Store::new(self.sandbox.path("state")).runs().unwrap().remove(0);
        if let Some((_, checkpoint)) = failure.as_ref().filter(|_| ran.code != -1) {
            self.assert_back_at(checkpoint, &ran, 1);
        }
        trap.iter().for_each(|trap| std::fs::remove_file(trap).unwrap());
        if run.state != kflow::RunState::Done && !self.dice.one_in(3) {
            self.go_on(&run.id);
        }
        // The preview must find nothing in the way of an undo that then works.
        let care: &[&str] = if self.dice.one_in(3) { &["--all-or-nothing"] } else { &[] };
        let ran = self.sandbox.kflow(&[&["rollback", &run.id, "--json"], care].concat());
        self.assert_back_at(self.recipe.start(), &ran, 0);
    }
}

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the recipe:\n{}", self.sandbox.read("recipe.kf"));
        }
    }
}

#[test]
fn the_disk_is_as_the_exit_code_says() {
    let setting = |name, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("KFLOW_FIRST_CASE", 1);
    let play = |seed| std::panic::catch_unwind(|| Case::new(seed).play()).is_err();
    let failed: Vec<_> = (first..first + setting("KFLOW_CASES", 200)).filter(|&seed| play(seed)).take(3).collect();
    assert!(failed.is_empty(), "the cases with these seeds failed: {failed:?}");
}
