//! Values that would become the code of a second shell.

use crate::support::{Ran, Sandbox};

fn run(command: &str) -> (Sandbox, Ran) {
    let sandbox = Sandbox::new();
    let command = command.replace("HOLE", "{{ v }}");
    let ran = sandbox
        .run(&format!("let v = \"true; touch ran\"\nstep s {{\nrollback none\nrun ```\n{command}\n```\n}}"), &[]);
    (sandbox, ran)
}

#[test]
fn a_value_that_reaches_a_second_shell_is_refused() {
    for command in [
        "eval \"$(echo HOLE)\"",
        "eval -- \"$(printf %s \"$(echo HOLE)\" | tr a a)\"",
        "echo HOLE | cat | sh",
        "printf '%s\\n' HOLE | tee log | sudo bash -s",
        "trap -- \"echo HOLE\" EXIT",
        "chroot / sh <<END\nHOLE\nEND",
        "cat <<END | nsenter -t 1 -m sh\n$(echo HOLE)\nEND",
        "bash <<< HOLE",
        "x=HOLE; y=\"$x\"; sh -c \"${y}\"",
        "for x in HOLE; do eval $x; done",
        "echo HOLE | . /dev/stdin",
        "echo HOLE | sh /dev/stdin",
        "echo HOLE | xargs -I{} sh -c '{}'",
        "sh -c \"$(cat <<END\nHOLE\nEND\n)\"",
        "script -c HOLE /dev/null",
    ] {
        let (sandbox, ran) = run(command);
        ran.exits(2).says("would read this value as shell code");
        assert!(!sandbox.exists("ran"));
    }
}

#[test]
fn another_value_near_a_second_shell_gets_a_warning() {
    for command in [
        "V=HOLE sh -c 'true'",
        "echo HOLE >f; eval \"$(head -c 0 f)\"",
        "test -n HOLE; { echo true; } | sh",
        "true >HOLE; sh -c true",
    ] {
        run(command).1.ok().says("can't tell that this value stays out of it");
    }
}

#[test]
fn a_plain_argument_after_the_script_is_neither_refused_nor_doubted() {
    for command in [
        "sh -c 'test -n \"$1\"' _ HOLE",
        "echo true | sh -s -- HOLE",
        "echo HOLE sh | grep sh",
        "x=HOLE; trap 'echo \"$x\"' EXIT",
    ] {
        let (sandbox, ran) = run(command);
        ran.ok().never_says("this value");
        assert!(!sandbox.exists("ran"));
    }
}
