//! Versions as programs print them: `v1.33.4`, `1.7`, `v1.30.2+k3s1`, `1.7.24~ds1-6`, `1.34.0-rc.1`.

use std::cmp::Ordering;
use std::sync::LazyLock;

use kflow_lang::Language;
use regex::Regex;
use rhai::Array;

use crate::Fallible;

static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[vV]?([0-9]+(?:\.[0-9]+)*)(?:[-~.]?(alpha|beta|rc)\.?([0-9]*))?(?:[-+~_.]\S*)?$")
        .expect("the pattern is valid")
});

pub fn install(language: &mut Language) {
    language
        .function(
            "version_cmp",
            &["a", "b"],
            "-1, 0 or 1 as `a` is older than, equal to or newer than `b`. Of suffixes, only alpha, beta and rc count.",
            |a: &str, b: &str| compare(a, b).map(|order| order as i64),
        )
        .function(
            "version_at_least",
            &["version", "least"],
            "Whether `version` is `least` or newer.",
            |a: &str, b: &str| compare(a, b).map(Ordering::is_ge),
        )
        .function("version_parts", &["version"], "`[major, minor, patch]` as ints; an absent part is 0.", parts);
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    /// Without trailing zeros, so that 1.7 equals 1.7.0.
    numbers: Vec<i64>,
    stage: Stage,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// The words alpha, beta and rc happen to sort in release order.
    Preview(String, u64),
    Release,
}

fn parse(text: &str) -> Fallible<Version> {
    let refusal = || format!("\"{text}\" is not a version such as 1.33.4");
    let found = VERSION.captures(text.trim()).ok_or_else(refusal)?;
    let mut numbers: Vec<i64> = found[1].split('.').map(str::parse).collect::<Result<_, _>>().map_err(|_| refusal())?;
    while numbers.pop_if(|number| *number == 0).is_some() {}
    let preview = |word: regex::Match<'_>| Stage::Preview(word.as_str().into(), found[3].parse().unwrap_or(0));
    Ok(Version { numbers, stage: found.get(2).map_or(Stage::Release, preview) })
}

fn compare(first: &str, second: &str) -> Fallible<Ordering> {
    Ok(parse(first)?.cmp(&parse(second)?))
}

fn parts(text: &str) -> Fallible<Array> {
    Ok(parse(text)?.numbers.into_iter().chain([0; 3]).take(3).map(Into::into).collect())
}
