//! The words that give a recipe its shape. They have no signature from which to describe them.

use super::article::Article;

/// How each is written, starting with the word itself, and what it means.
const KEYWORDS: &[(&str, &str)] = &[
    ("step NAME on HOSTS { ... }", "Guards, actions and checks that run from top to bottom on each host."),
    (
        "stage NAME on HOSTS { ... }",
        "Steps that all end before the next begin. Its end is a checkpoint: a later failure does not undo it. \
         See also `rolling`, `atomic` and `watch`.",
    ),
    (
        "watch NAME on HOSTS { check CONDITION, every: 1s, tolerate: N }",
        "Samples a condition all through its stage. More than N failed samples on a host fail the stage.",
    ),
    (
        "rollback { ... }",
        "Says how to undo a `run`; `rollback none` says that there is nothing to undo. A step is undone from its \
         last line to its first, so a block above a `file` runs after that file is restored.",
    ),
    ("parallel { ... }", "Lets its children run without waiting for each other."),
    ("task NAME(name: TYPE = DEFAULT) { ... }", "Steps, stages and calls for reuse with `call`."),
    (
        "call TASK(name: VALUE) on HOSTS as NAME when CONDITION",
        "Expands a task here. Its steps are `NAME.step`. With `when`, they are skipped where the condition is false.",
    ),
    (
        "record NAME { field: TYPE = DEFAULT }",
        "A map with fixed keys, which are checked. `TYPE?` may be absent; `list<TYPE>` and `map<TYPE>` name their items.",
    ),
    (
        "defaults { retry 3; timeout 2m }",
        "Gives `retry`, `timeout` and `lock` to each step below it that has none of its own.",
    ),
    (
        "internal fn NAME() { ... }",
        "Keeps a `fn`, `let`, `task`, `record` or `action` out of the reference. Using it from another folder draws a warning.",
    ),
    (
        "use std/NAME",
        "Brings in a module. One of your own is `use \"./file.kf\" as NAME`, and `use NAME/path` looks in the folders of `--path` and KFLOW_PATH.",
    ),
    ("output NAME = VALUE", "Keeps a value for later steps, which read it as `STEP.NAME` or `STEP[host].NAME`."),
    ("let NAME = VALUE", "Names a value. At the top level it is computed before anything connects."),
    (
        "fn NAME(a, b: TYPE) -> TYPE { ... }",
        "A function. It sees parameters and constants, and may probe. The types may be left out.",
    ),
    ("for NAME in LIST { ... }", "Repeats lines. Outside a step it is expanded before anything connects."),
    ("if CONDITION { ... } else { ... }", "Chooses lines. Outside a step it is decided before anything connects."),
    ("test \"NAME\" { ... }", "A test for `kflow test`, on simulated hosts. `kflow doc tests` lists its lines."),
    ("given HOSTS { ... }", "In a test: sets simulated hosts up, and says how they answer commands."),
    ("fixture NAME(name: TYPE = DEFAULT) { ... }", "Lines of a `given`, for reuse."),
    (
        "action NAME(name: TYPE, option: TYPE = DEFAULT) { ... }",
        "Lines of a step for reuse, which count as one change. A line `summary TEXT` says how that is shown.",
    ),
    ("changed", "True once an earlier action of the step has changed something, as in `restart: changed`."),
];

pub fn keywords() -> Vec<Article> {
    let article = |&(usage, doc): &(&str, &str)| Article {
        usage: Some(usage.to_owned()),
        ..Article::chapter(usage.split(' ').next().unwrap_or(usage), doc, Vec::new())
    };
    KEYWORDS.iter().map(article).collect()
}
