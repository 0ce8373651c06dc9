//! The lines that only tests have, and the names that they can read.

use std::sync::LazyLock;

use crate::signature::{Signature, Type};

/// What `expect` and the other lines of a test can read.
pub const OF_TEST: [&str; 5] = ["outcome", "commands", "machines", "shared", "differences"];
/// What the lines of a `given` can read. They can also change the first two.
pub const OF_GIVEN: [&str; 4] = ["state", "shared", "services", "packages"];
/// What an answer can read besides.
pub const OF_ANSWER: [&str; 3] = ["args", "turn", "command"];

const PATTERN: &str = "A command or a string, in which `*` is any text";

static TEST_VERBS: LazyLock<Vec<Signature>> = LazyLock::new(|| {
    let until = |signature: Signature| signature.option("until", Type::String, "As `--until`");
    let paced = |signature: Signature| {
        until(signature)
            .option("rollback", Type::String, "How far a failure is undone")
            .one_of("rollback", &["checkpoint", "all", "none"])
            .option("approve", Type::Bool, "With `false`, the run pauses at a `confirm`")
            .option(
                "jobs",
                Type::Int,
                "How many steps run at once. The default of 1 makes their order the same each time",
            )
    };
    let decided = |signature: Signature| {
        signature.option("assume_done", Type::Strings, "As `--assume-done`").option(
            "rerun",
            Type::Strings,
            "As `--rerun`",
        )
    };
    vec![
        Signature::new("recipe", "Names the recipe to test. Its `example:` values stand in for what is not given.")
            .value("path", Type::String, "The file, from the test's folder")
            .option("set", Type::Map, "Its parameters")
            .option("vars", Type::Strings, "Vars files")
            .option("inventory", Type::String, "An inventory file")
            .option("vault_password_file", Type::String, "For what Ansible Vault has encrypted in those files")
            .option("groups", Type::Map, "The names of each group's hosts, in place of an inventory")
            .option("limit", Type::String, "As `--limit`")
            .option("env", Type::Map, "What `env()` finds. Of the real environment, a test sees only HOME"),
        Signature::new("expect", "Fails the test unless the condition holds. The first one runs the recipe, unless a line above has.")
            .value("condition", Type::Any, "A bool")
            .option("else", Type::String, "What to say when it does not hold"),
        Signature::new("via", "Says which host the probes of later lines ask. At first it is the first one.").value("host", Type::Host, "That host"),
        paced(Signature::new("run", "Runs the recipe.")),
        Signature::new("dry_run", "Previews the recipe."),
        decided(paced(Signature::new("resume", "Goes on with the last run."))),
        decided(until(Signature::new("rollback", "Undoes the last run."))),
        Signature::new(
            "fail_each",
            "Runs the recipe once for each of its changes, with that change failing, and expects a clean undo that leaves \
             the hosts as they were at the last checkpoint.",
        )
        .option("except", Type::Strings, "What may differ, such as \"/var/cache/*\" or \"state.images*\"")
        .option("steps", Type::Strings, "Fails only the changes of these steps, such as \"release.*@web1\""),
    ]
});

static GIVEN_VERBS: LazyLock<Vec<Signature>> = LazyLock::new(|| {
    let at_path = |name, doc| Signature::new(name, doc).value("path", Type::String, "The path on the host");
    let owned = |signature: Signature| {
        signature.option("mode", Type::Mode, "Its permissions").option("owner", Type::String, "Its user").option(
            "group",
            Type::String,
            "Its group",
        )
    };
    vec![
        Signature::new(
            "answer",
            "Says what a command prints, and in its block what it changes. The last one that matches wins.",
        )
        .value("pattern", Type::Any, PATTERN)
        .option("stdout", Type::String, "Its output")
        .option("json", Type::Any, "A value that it prints as JSON")
        .option("from", Type::String, "A file that holds its output")
        .option("stderr", Type::String, "Its error output")
        .option("code", Type::Int, "Its exit code. The block runs only if this is 0")
        .option("when", Type::Bool, "If false, an earlier answer is tried")
        .option("times", Type::Int, "It serves only this often")
        .option("takes", Type::Duration, "How long it runs")
        .option("crash", Type::Bool, "kflow is stopped before it sees the command's end"),
        owned(at_path("file", "Puts a file there."))
            .option("content", Type::String, "Its text. By default it is empty")
            .option("source", Type::String, "A file that holds its text"),
        owned(at_path("dir", "Puts a folder there.")),
        at_path("link", "Puts a link there.").required("to", Type::String, "What it points to"),
        at_path("remove", "Removes what is there."),
        Signature::new("package", "Has packages installed. Each brings a stopped unit of its own name.")
            .value("names", Type::Strings, "The packages")
            .option("version", Type::String, "Their version")
            .option("hold", Type::Bool, "Whether they are held")
            .option("absent", Type::Bool, "Removes them instead"),
        Signature::new("service", "Has a unit. What is not given stays as it is: at first, stopped and disabled.")
            .value("name", Type::String, "The unit")
            .option("state", Type::String, "Whether it runs")
            .one_of("state", &["running", "stopped"])
            .option("enabled", Type::Bool, "Whether it starts at boot")
            .option("masked", Type::Bool, "Whether it is masked"),
        Signature::new("facts", "Changes what `facts()` gives.").value("facts", Type::Map, "Those that differ"),
        Signature::new("unreachable", "Makes the host refuse connections.").optional_value(
            "is",
            Type::Bool,
            "With `false`, it answers again",
        ),
    ]
});

/// The lines of a `test`.
pub fn test_verbs() -> &'static [Signature] {
    &TEST_VERBS
}

/// The lines of a `given`, a `fixture` and an answer's block.
pub fn given_verbs() -> &'static [Signature] {
    &GIVEN_VERBS
}
