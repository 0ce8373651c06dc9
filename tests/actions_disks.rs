//! Files in places that are not an ordinary disk: the kernel's settings, a share without modes, and a full disk.

use std::process::Command;

use crate::actions_files::converge_and_stay;
use crate::support::{Running, Sandbox};

#[test]
fn a_setting_of_the_kernel_is_written_in_place_and_undone() {
    for sandbox in Sandbox::each_shell() {
        let child = Running::start(Command::new("sleep").arg("180"));
        let path = format!("/proc/{}/oom_score_adj", child.id());
        let (now, step) = (
            || std::fs::read_to_string(&path).unwrap(),
            |value| format!("step it {{ file \"{path}\", content: \"{value}\" }}"),
        );
        let before = now();
        let ran = sandbox.run(&step("987"), &["--json"]).ok().says("to 987");
        assert_eq!(now(), "987\n");
        assert_eq!(sandbox.run(&step("987"), &["--json"]).ok().status("it@local"), "ok");
        let run = ran.events()[0]["run"].as_str().unwrap().to_owned();
        sandbox.kflow(&["rollback", &run, "--dry-run"]).ok().says(&format!("restore {path}"));
        sandbox.kflow(&["rollback", &run]).ok();
        assert_eq!(now(), before);
        sandbox.run(&step("high"), &[]).exits(1).says("Invalid argument");
    }
}

#[test]
fn a_change_on_a_share_that_refuses_modes_is_undone() {
    // Doubles of the utilities on such a share, which is `t`: new files are 0600, and no link leads there from outside.
    let sandbox = Sandbox::with_shell("dash");
    let double = |name: &str, there: &str| {
        let script = format!(
            "#!/bin/sh\nfor last; do :; done\ncase $last in */t/*) ;; *) exec /bin/{name} \"$@\" ;; esac\n{there}\necho '{name}: Operation not permitted' >&2; exit 1"
        );
        sandbox.write_executable(&format!("bin/{name}"), &script);
    };
    double("chmod", "");
    double("ln", "");
    double("cp", r#"[ "$1" != -a ] || /bin/cp -R "$2" "$3""#);
    sandbox.sh("mkdir t; cd t; for f in usual odd gone; do echo old >$f; done; chmod 600 usual gone; chmod 664 odd");
    converge_and_stay(
        &sandbox,
        "file \"t/usual\", content: \"new\"\nfile \"t/odd\", content: \"new\"\nremove \"t/gone\"",
    );
    assert_eq!(sandbox.sh("stat -c %a t/odd t/usual"), "664\n600\n");
}

#[test]
fn a_full_disk_is_named() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir small; head -c 300000 /dev/zero >large");
    for line in [r#"file "small/f", source: "large""#, r#"file "small/f", content: "".pad(99999, "x")"#] {
        sandbox.recipe(&format!("step it {{ {line} }}"));
        let mut command = sandbox.program("unshare");
        command.args([
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            r#"mount -t tmpfs -o size=64k tmpfs small && "$0" run recipe.kf"#,
        ]);
        let ran = Running::start(command.arg(env!("CARGO_BIN_EXE_kflow"))).wait().exits(1);
        ran.says(&format!("lacks room on the disk at {}", sandbox.path("small").display())).says("free some space");
    }
}
