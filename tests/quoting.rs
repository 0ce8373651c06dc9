//! A value interpolated into a command arrives unchanged in real shells, or the command is refused.

use std::io::Write;
use std::process::Stdio;

use kflow::lang::{Command, Hole, ShellError, Value, shell};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const SHELLS: [&[&str]; 4] = [&["dash"], &["bash"], &["bash", "--posix"], &["busybox", "sh"]];

/// A command and what it prints. In both, `§` stands for the value.
const CONTEXTS: [(&str, &str); 21] = [
    ("printf '[%s]' §", "[§]"),
    ("printf '[%s]' a§b§", "[a§b§]"),
    ("printf '[%s]' \"a §\"", "[a §]"),
    ("printf '[%s]' 'a § $b'", "[a § $b]"),
    ("printf '[%s]' \"it's §\" 'say \"§\"'", "[it's §][say \"§\"]"),
    ("printf '[%s]' \\\"§ \"\\\\§\" '\\§'", "[\"§][\\§][\\§]"),
    ("printf '[%s]' \"$(printf %s. §)\"", "[§.]"),
    ("printf '[%s]' \"$(printf %s. \"$(printf %s. '§')\")\"", "[§..]"),
    ("printf '[%s]' \"$(case a in b|a) printf %s. §;; esac)\" §", "[§.][§]"),
    ("v=§; printf '[%s]' \"${v}§\" \"$v§\"", "[§§][§§]"),
    ("case § in §) echo same;; *) echo other;; esac", "same\n"),
    ("case 'no such value' in §) echo same;; *) echo other;; esac", "other\n"),
    ("printf '[%s]' x # it's §\nprintf '[%s]' a#§", "[x][a#§]"),
    ("cat <<EOF\n'§' \"§\" $(printf %s. §)\nEOF", "'§' \"§\" §.\n"),
    ("cat <<'EOF'\n$HOME `x` \\§ \\\nEOF", "$HOME `x` \\§ \\\n"),
    ("cat <<-\"EOF\"\n\t§\n\tEOF\nprintf %s §", "§\n§"),
    ("cat <<A; cat <<\\B\n§\nA\n$§\nB", "§\n$§\n"),
    ("sh -c 'printf \"[%s]\" \"$1\"' _ §", "[§]"),
    ("for w in § \\\n §; do printf '[%s]' \"$w\"; done", "[§][§]"),
    ("printf '[%s]' \"${UNSET:-a (b}\" $((1 << 2)) `echo a` §", "[a (b][4][a][§]"),
    ("(f() { printf '[%s]' §; }; f 2>&1)", "[§]"),
];

fn literals(template: &str) -> Vec<String> {
    template.split('§').map(String::from).collect()
}

fn build(template: &str, value: impl Into<Value>) -> Result<Command, ShellError> {
    Command::build(&literals(template), &vec![Hole::Data(value.into()); template.matches('§').count()], true)
}

fn check(template: &str) -> Vec<ShellError> {
    shell::check(&literals(template), &vec![false; template.matches('§').count()])
}

#[track_caller]
fn assert_prints(script: &str, expected: &str) {
    let folder = tempfile::tempdir().unwrap();
    // With a file to match, a pattern that was left unquoted would show.
    std::fs::write(folder.path().join("bait"), "").unwrap();
    for shell in SHELLS {
        let mut program = std::process::Command::new(shell[0]);
        program.args(&shell[1..]).current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = program.spawn().unwrap();
        child.stdin.take().unwrap().write_all(format!("{{ {script}\n}}\n").as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "{shell:?} ran {script}");
        assert!(output.status.success(), "{shell:?} failed on {script}");
    }
}

fn awkward_text() -> impl Strategy<Value = String> {
    let syntax = "'|\"|\\|\n|\r|\t| |$|$(echo no)|`echo no`|${_k1}|$HOME|*|?|[a-z]|~|#|;|&|(|)|<|>|!|%s|-n|{a,b}|\nEOF\n|\u{1}|\u{7f}|\u{81}|語";
    let piece = prop_oneof![
        4 => prop::sample::select(syntax.split('|').chain(["|"]).map(String::from).collect::<Vec<_>>()),
        1 => any::<char>().prop_filter("no shell holds NUL", |&c| c != '\0').prop_map(String::from),
    ];
    prop::collection::vec(piece, 0..10).prop_map(|pieces| pieces.concat())
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, max_shrink_iters: 200, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_text_arrives_unchanged_in_every_context(text in awkward_text()) {
        let template = CONTEXTS.map(|(command, _)| command).join("\n");
        let expected = CONTEXTS.map(|(_, printed)| printed.replace('§', &text)).concat();
        prop_assert_eq!(check(&template), []);
        assert_prints(build(&template, text.as_str()).unwrap().script(), &expected);
    }

    #[test]
    fn a_list_is_one_word_for_each_item(items in prop::collection::vec(awkward_text(), 0..4)) {
        let list: Vec<Value> = items.iter().map(|item| item.as_str().into()).collect();
        let expected: String = items.iter().map(|item| format!("[{item}]")).collect();
        let quoted: Vec<_> = items.iter().map(|item| shell::quote(item)).collect();
        let command = build("printf '[%s]' a § z", list).unwrap();
        let script = format!("{}; printf '[%s]' a {} z", command.script(), quoted.join(" "));
        assert_prints(&script, &format!("[a]{expected}[z]").repeat(2));
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn what_check_accepts_can_be_built(pieces in prop::collection::vec(prop::sample::select(
        "§ § ' \" ` \\ $ $( $(( ${ $' ( ) )) } << <<- E \nE\n 'E' \n # | ; case esac sh -c ssh -o rm / \t".split(' ').collect::<Vec<_>>()
    ), 0..14)) {
        let template = pieces.concat();
        shell::warnings(&literals(&template));
        prop_assert_eq!(check(&template).is_empty(), build(&template, 1).is_ok(), "{}", template);
    }
}

#[test]
fn places_that_cannot_keep_a_value_are_refused() {
    for (template, message) in [
        ("echo `cat §`", "inside backticks"),
        ("echo $'a§'", "inside `$'...'`"),
        ("echo \"${x##§}\"", "inside `${...}`"),
        ("echo ${x:-\"§\"}", "inside `${...}`"),
        ("cat <<§\nx\n", "delimiter"),
        ("cat <<'E O F'\n§\nE O F", "delimiter"),
        ("echo \\§", "after a backslash"),
        ("echo \"$§\"", "after `$`"),
        ("echo 'a", "never closed"),
        ("echo $(date", "never closed"),
        ("cat <<EOF\n§\n EOF", "never closed"),
        ("sh -c 'echo §'", "`sh` would read"),
        ("sudo -u app /bin/bash -o errexit -lc \"echo §\"", "`bash` would read"),
        ("kubectl exec pod -- sh -c §", "`sh` would read"),
        ("su - app -c 'echo §'", "`su` would read"),
        ("flock /run/lock -c §", "`flock` would read"),
        ("if true; then eval echo §; fi", "`eval` would read"),
        ("trap 'rm §' EXIT", "`trap` would read"),
        ("timeout 5 ssh -p 22 db cat §", "`ssh` would read"),
        ("bash <<'EOF'\necho §\nEOF", "`bash` would read"),
        ("cat <<EOF | sudo sh\necho §\nEOF", "`sh` would read"),
        ("echo § |\n sh", "`sh` would read"),
        ("ssh db <<EOF\necho §\nEOF", "`ssh` would read"),
    ] {
        let errors = check(template);
        assert!(errors.first().is_some_and(|error| error.message.contains(message)), "{template}: {errors:?}");
        assert!(build(template, "x").is_err(), "{template}");
    }
}

#[test]
fn lookalikes_of_those_places_are_accepted() {
    for template in [
        "ssh -p § -i§ § uptime",
        "systemctl restart ssh § §",
        "sh § §",
        "flock /run/lock tar -c §",
        "runuser -u app -- wc -c §",
        "eval \"$(tool env §)\"",
        "curl -fsS § | sh",
        "sh ./load <<EOF\n§\nEOF",
        "echo $$§ \\$§ '$§'",
        "cat <<'EOF'\nit's (\nEOF",
    ] {
        assert_eq!(check(template), [], "{template}");
    }
}

#[test]
fn values_with_no_safe_form_are_refused() {
    let list = || Value::List(vec!["a".into(), "b".into()]);
    for (template, value, message) in [
        ("echo §", "a\0b".into(), "NUL"),
        ("echo §", Value::Unit, "`()`"),
        ("echo §", Value::Map(Default::default()), "a map"),
        ("echo §", Value::List(vec![list()]), "cannot hold lists"),
        ("echo /srv/§", list(), "must stand alone"),
        ("echo \"§\"", list(), "must stand alone"),
        ("echo $((§ + 1))", "a[$(id)]".into(), "needs an int"),
        ("[[ -n a && § -eq 1 ]]", "a[$(id)]".into(), "needs an int"),
        ("((n = §))", "a[$(id)]".into(), "needs an int"),
        ("let n=§", "a[$(id)]".into(), "needs an int"),
        ("sudo rm -rf /srv/§", "".into(), "is empty"),
        ("rm -rf \"§/cache\"", "".into(), "is empty"),
        ("rm -f §*", "".into(), "is empty"),
    ] {
        let error = build(template, value).unwrap_err();
        assert!(error.message.contains(message) && error.hole == Some(0), "{template}: {error:?}");
    }
}

#[test]
fn arithmetic_takes_negative_ints() {
    assert_prints(build("echo $((1-§))", -5).unwrap().script(), "6\n");
}

#[test]
fn a_large_value_does_not_enter_the_environment() {
    let command = build("printf %s § | env wc -c", "x".repeat(300_000)).unwrap();
    assert_prints(command.script(), "300000\n");
}

#[test]
fn raw_text_is_syntax_and_is_lexed_with_the_rest() {
    let with_raw = |raw: &str| {
        let holes = [Hole::Raw(raw.into()), Hole::Data("a  b".into())];
        Command::build(&literals("§§'"), &holes, false)
    };
    assert_eq!(shell::check(&literals("§§'"), &[true, false]), []);
    assert_prints(with_raw("echo one; echo '").unwrap().script(), "one\na  b\n");
    assert_eq!(with_raw("sh -c '").unwrap_err().hole, Some(1));
}

#[test]
fn people_see_values_in_place_and_unescaped() {
    assert_eq!(build("login § \"§\"\n", "it's on").unwrap().display(), "login 'it's on' \"it's on\"");
}

#[test]
fn a_pipeline_that_hides_a_failure_gets_one_warning() {
    let warnings = |template| shell::warnings(&literals(template));
    let found = warnings("sudo -u postgres pg_dump § | gzip | tee out");
    assert_eq!(found.len(), 1);
    assert_eq!(found[0].message, "this pipeline succeeds even if `pg_dump` fails");
    for quiet in ["echo § | tee f", "ss -l | grep -q 80", "a || b", "echo 'a | b'", "case $1 in a|b) c;; esac"] {
        assert_eq!(warnings(quiet), [], "{quiet}");
    }
}
