//! Any text is formatted, checked and planned without a panic, and formatted text stays as it is.
#![no_main]

use std::sync::{Arc, LazyLock};

use kflow::lang::{Snapshot, compile, format};
use kflow::{Inputs, Kflow};

const PATH: &str = "recipe.kf";
static KFLOW: LazyLock<Kflow> = LazyLock::new(Kflow::default);

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(formatted) = format(PATH, text) {
        assert_eq!(format(PATH, &formatted).ok(), Some(formatted));
    }
    // A snapshot keeps the recipe from this machine's files and environment.
    let only_file = Snapshot { files: [(PATH.into(), text.into())].into(), ..Snapshot::default() };
    let planned =
        compile(KFLOW.language(), PATH, Arc::new(only_file)).and_then(|recipe| recipe.plan(Inputs::default()));
    drop(planned.map_err(|problems| problems.to_string()));
});
