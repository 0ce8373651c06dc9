//! The statements and functions that the language itself defines.

use std::sync::LazyLock;

use crate::signature::{Signature, Type};

static STATEMENTS: LazyLock<Vec<Signature>> = LazyLock::new(|| {
    let guard = |name, doc| {
        Signature::new(name, doc).value("condition", Type::Any, "A bool, a block, or a command that exits 0")
    };
    let why = "What to say when it does not hold";
    vec![
        Signature::new("after", "Waits for these steps, calls or stages.").value("steps", Type::Any, "Their names"),
        Signature::new("via", "Sends probes and actions to another host, to the end of the block.").value(
            "host",
            Type::Host,
            "That host",
        ),
        Signature::new("timeout", "Ends the step, and its processes, when it has run this long.").value(
            "limit",
            Type::Duration,
            "How long",
        ),
        Signature::new("retry", "Repeats a line that fails.")
            .value("times", Type::Int, "How many more tries")
            .option("delay", Type::Duration, "The wait before each")
            .option("matching", Type::String, "Repeat only a command whose output matches this regular expression"),
        Signature::new("lock", "Steps that name the same lock run one at a time.").value(
            "name",
            Type::String,
            "The lock",
        ),
        guard("when", "Skips the step unless the condition holds."),
        guard("unless", "If the condition holds the work is already done, and the step's actions are passed over."),
        guard("require", "Fails, before anything is touched, unless the condition holds.").option(
            "else",
            Type::String,
            why,
        ),
        guard("check", "Fails the step unless the condition holds.")
            .option("within", Type::Duration, "Keep trying for this long")
            .option("every", Type::Duration, "The wait between tries")
            .option("holds", Type::Duration, "It must stay true for this long")
            .option("else", Type::String, why),
        Signature::new("report", "Adds a finding to the closing summary.")
            .value("text", Type::String, "The finding")
            .option("level", Type::String, "`fail` makes the run end in failure")
            .one_of("level", &["info", "warn", "fail"])
            .option("fields", Type::Map, "Columns; findings with fields are shown as one table"),
        Signature::new("irreversible", "Says that what follows can't be undone.").value(
            "why",
            Type::String,
            "The reason",
        ),
        Signature::new(
            "temporary",
            "Undoes the step when its stage or batch ends, on success too. With a condition, only if that holds.",
        ),
        Signature::new(
            "require_all",
            "Goes on past a failed `require` to those that follow, and fails with all of their messages.",
        ),
        Signature::new(
            "always",
            "Keeps the step on all of its hosts under `--limit` and `--only`, and its failure stops the run. It suits gates and backups.",
        ),
        Signature::new("recipe", "Names the recipe, in place of its file's name. Runs of one name exclude each other.")
            .value("name", Type::String, "The name, written out")
            .option("exclusive", Type::Bool, "With `false` they don't, so a killed run holds up no later one"),
        Signature::new("claim", "Keeps other recipes with the same claim off each host that this run changes.").value(
            "name",
            Type::String,
            "The claim, written out",
        ),
        Signature::new("confirm", "Waits for a person's approval.").value("question", Type::String, "What to ask"),
        Signature::new(
            "deadman",
            "The host undoes the step by itself unless a fresh connection passes its checks in time.",
        )
        .value("limit", Type::Duration, "How long the host waits"),
        Signature::new("rolling", "Takes a few hosts at a time through the whole stage.")
            .value("size", Type::Int, "Hosts in each batch")
            .option("by", Type::Any, "Sorts the remaining hosts before each batch"),
        Signature::new("atomic", "Removes the checkpoints inside the stage, so that a failure undoes all of it."),
        Signature::new("may_lose", "Lets the stage go on without hosts that fail, each of which is undone alone.")
            .value("hosts", Type::Int, "How many of its hosts it can do without, with or without `--keep-going`"),
        Signature::new("host", "Declares a host. What is left out comes from the ssh configuration.")
            .option("address", Type::Strings, "A name or address, or a list to try in order")
            .option("port", Type::Int, "The SSH port")
            .option("user", Type::String, "The user to log in as")
            .option("identity", Type::String, "A private key file")
            .option("jump", Type::Any, "A host, or user@host:port, to connect through")
            .option("sudo", Type::Bool, "Run everything as root through sudo")
            .option("sudo_password", Type::Secret, "The password that sudo asks for")
            .option("sudo_with", Type::String, "What `sudo:` uses: `sudo`, `doas` or `su`")
            .option("password", Type::Secret, "The SSH password")
            .option("host_key", Type::Strings, "The public keys to expect, in place of known_hosts")
            .option("ssh_options", Type::Strings, "Lines of ssh_config, as `ssh -o` takes them")
            .option("env", Type::Map, "Environment variables for every command")
            .option("groups", Type::Strings, "The groups that it joins")
            .option("vars", Type::Map, "Values that become its members")
            .option("local", Type::Bool, "It is this machine, reached without SSH"),
        Signature::new("group", "Declares a group that the inventory fills.")
            .option("doc", Type::String, "What its hosts are")
            .option("example", Type::Strings, "Addresses that stand in when nothing connects"),
        Signature::new("param", "Declares an input.")
            .option("doc", Type::String, "What it means")
            .option("example", Type::Any, "A value that stands in when nothing connects")
            .option("one_of", Type::List, "The values allowed")
            .option(
                "unless",
                Type::String,
                "For an optional type: it must be given, unless the parameter of this name is",
            ),
    ]
});

pub(crate) static WATCH_CHECK: LazyLock<Signature> = LazyLock::new(|| {
    Signature::new("check", "Sampled all through the stage.")
        .value("condition", Type::Any, "A bool, a block, or a command that exits 0")
        .option("every", Type::Duration, "The wait between samples")
        .option("tolerate", Type::Int, "How many samples may fail on a host")
        .option("else", Type::String, "What to say when it does not hold")
});

pub(crate) static SUMMARY: LazyLock<Signature> = LazyLock::new(|| {
    Signature::new("summary", "In an action: what a run or a preview shows in place of its changes.").value(
        "text",
        Type::String,
        "One line",
    )
});

/// The signatures of the statements that are not actions, such as `check`, `retry` and `host`.
pub fn statements() -> &'static [Signature] {
    &STATEMENTS
}

pub(crate) fn statement(verb: &str) -> Option<&'static Signature> {
    STATEMENTS.iter().find(|signature| signature.name == verb)
}

/// The functions that read from a host. Each takes a host as an extra first argument too.
pub(crate) const PROBES: [&str; 5] = ["sh", "facts", "read", "exists", "sha256"];

/// Name, parameters and description of each function that the evaluator supplies.
pub(crate) const FUNCTIONS: [(&str, &[&str], &str); 20] = [
    ("sh", &["command"], "Runs a command that only reads, and gives its result. `HOST.sh(command)` asks another host."),
    ("sh", &["command", "options"], "The same, with `#{ stdin: text, env: #{ ... }, user: name }`."),
    (
        "facts",
        &[],
        "The host's os, arch, kernel, hostname, machine_id, boot_id, user, home, cpus, memory_mb, addresses and init.",
    ),
    ("read", &["path"], "The text of a file on the host."),
    ("exists", &["path"], "Whether a path exists on the host."),
    ("sha256", &["path"], "The SHA-256 of a file on the host, in hex."),
    ("env", &["name"], "An environment variable of kflow's own process. It is an error if it is not set."),
    ("env", &["name", "default"], "The same, or the default if it is not set."),
    ("template", &["path", "vars"], "A local file with its `{{ }}` filled in from the map `vars`."),
    ("jinja", &["path"], "A local Jinja template, rendered as Ansible would. In a step it sees the host's variables."),
    ("jinja", &["path", "vars"], "The same, with the map `vars` on top of those."),
    (
        "lasting_password",
        &["path"],
        "The secret in a local file. If there is no file, a run makes it, with 32 random letters and digits.",
    ),
    ("lasting_password", &["path", "length"], "The same, with this length for a new one."),
    (
        "local_path",
        &["path"],
        "The absolute form of a path on this machine. It starts from the file that names it, or from the home folder with `~/`.",
    ),
    ("secret", &["value"], "Gives the value back, and keeps it out of all output and records."),
    ("raw", &["text"], "In a command's `{{ }}`, inserts the text as shell syntax and not as data."),
    ("json", &["result"], "The output of a command that succeeded, parsed as JSON."),
    ("seconds", &["duration"], "A duration in whole seconds."),
    ("millis", &["duration"], "A duration in milliseconds."),
    ("to_list", &["range"], "The numbers of a range such as `1..=3`."),
];

/// Rhai's own functions that recipes may call, each with its numbers of arguments, the receiver included.
pub(crate) const RHAI_FUNCTIONS: &str = "\
    len:1 is_empty:1 get:2 set:3 push:2 append:2 insert:3 pad:3 pop:12 shift:1 remove:2 clear:1 truncate:2 chop:2 reverse:1 \
    splice:34 extract:23 split:123 split_rev:23 map:2 filter:2 contains:2 index_of:23 find:23 find_map:23 some:2 all:2 dedup:1 \
    reduce:23 reduce_rev:23 zip:3 sort:12 sort_by:2 sort_desc:1 drain:23 retain:23 keys:1 values:1 mixin:2 fill_with:2 \
    bytes:1 trim:1 to_upper:1 to_lower:1 starts_with:2 ends_with:2 sub_string:23 crop:23 replace:3 chars:123 to_chars:1 \
    lines:1 to_string:1 to_hex:1 to_octal:1 to_binary:1 to_int:1 to_float:1 parse_int:12 parse_float:1 type_of:1 range:23 \
    min:2 max:2 abs:1 sign:1 is_zero:1 is_odd:1 is_even:1 floor:1 ceiling:1 round:1 sqrt:1 exp:1 ln:1 log:12 call:123456";

pub(crate) fn rhai_functions() -> impl Iterator<Item = (&'static str, impl Iterator<Item = usize>)> {
    let entries = RHAI_FUNCTIONS.split(' ').filter_map(|entry| entry.split_once(':'));
    entries.map(|(name, counts)| (name, counts.bytes().map(|digit| usize::from(digit - b'0'))))
}

/// Rhai's functions that change their first argument and give nothing. Where a value is wanted, they work on a copy.
pub(crate) const IN_PLACE: [&str; 19] = [
    "set",
    "push",
    "append",
    "insert",
    "pad",
    "clear",
    "truncate",
    "chop",
    "reverse",
    "splice",
    "dedup",
    "sort",
    "sort_by",
    "sort_desc",
    "mixin",
    "fill_with",
    "trim",
    "crop",
    "replace",
];

/// Rhai's functions that change their first argument and give what they took out.
pub(crate) const TAKING: [&str; 5] = ["pop", "shift", "remove", "drain", "retain"];
