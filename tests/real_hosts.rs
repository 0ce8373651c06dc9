//! Hosts as they really are: odd logins, sudo in all its moods, and disks that are full or closed.

use crate::support::{Accounts, Ran, Sandbox, Sshd, find_program};

/// A probe, a command, an inline write and a streamed one, in the folder `$DIR`.
const WORK: &str = r#"step work on h1 {
  rollback none
  check sh(`echo hello`).stdout == "hello\n"
  file "$DIR/small", content: "it's \\ ! \t\r\n"
  file "$DIR/large", source: "large"
  check read("$DIR/small") == "it's \\ ! \t\r\n"
  let who = run `id -un`
  report "ran as {{ who.text }}"
}"#;

fn work(sshd: &Sshd, options: &str, folder: &str) -> Ran {
    let sandbox = Sandbox::with_sshd(sshd);
    sandbox.write("large", (0..200_000u32).map(|n| n as u8).collect::<Vec<_>>());
    sandbox.run(&format!("host h1, {options}\n{}", WORK.replace("$DIR", folder)), &[])
}

#[test]
fn any_login_shell_will_do_however_much_it_prints() {
    let shell = |name| find_program(name).display().to_string();
    let accounts = Accounts::default()
        .user("fisher", None, &shell("fish"))
        .user("seashell", None, &shell("tcsh"))
        .user("chatty", None, &shell("bash"))
        .user("barred", None, "/usr/sbin/nologin")
        .sudoers("ALL ALL=(ALL) NOPASSWD: ALL")
        .setup(
            r#"echo 'printf "no newline"' >/home/seashell/.cshrc
               echo 'seq 100000; seq 100000 >&2; printf "\377 end 0"' >/home/chatty/.bashrc"#,
        );
    let sshd = Sshd::with_accounts("", &accounts);
    for user in ["fisher", "seashell", "chatty"] {
        work(&sshd, &format!("user: \"{user}\""), "~").ok().says(&format!("ran as {user}"));
        work(&sshd, &format!("user: \"{user}\", sudo: true"), "~").ok().says("ran as root");
    }
    assert_eq!(sshd.ssh("root@h1", "stat -c %a /var/lib/kflow /home/chatty/.local/state/kflow/host"), "700\n700\n");
    work(&sshd, "user: \"barred\"", "~").exits(1).says("not available");
}

#[test]
fn sudo_gets_its_password_only_when_it_asks() {
    let password = "pa$$ 'word";
    let accounts = ["asked", "trusted", "terminal", "stranger"]
        .into_iter()
        .fold(Accounts::default(), |accounts, name| accounts.user(name, Some(password), "/bin/sh"))
        .sudoers("asked,terminal ALL=(ALL) ALL\ntrusted ALL=(ALL) NOPASSWD: ALL")
        .sudoers("Defaults lecture=always\nDefaults:terminal requiretty,use_pty");
    let sshd = Sshd::with_accounts("", &accounts);
    let login = |user, password: &str| {
        work(
            &sshd,
            &format!("user: \"{user}\", sudo: true, sudo_password: \"{password}\""),
            &format!("/home/root/{user}"),
        )
    };
    for user in ["asked", "trusted", "terminal"] {
        login(user, password).ok().says("ran as root").never_says(password);
    }
    login("asked", "wrong").exits(1).says("refused the password");
    login("stranger", password).exits(1).says("sudoers");
    work(&sshd, "user: \"asked\", sudo: true", "~").exits(1).says("sudo_password");
}

#[test]
fn a_decorated_prompt_is_answered_and_the_state_folder_survives_sudo() {
    let accounts = Accounts::default().user("ops", Some("secret"), "/bin/bash").sudoers("ops ALL=(ALL) ALL").setup(
        r#"mkdir /home/bin
           printf '%s\n' '#!/bin/sh' 'prompt=$3; shift 3; exec /usr/bin/sudo -S -p "[sudo: $prompt] Password: " "$@"' >/home/bin/sudo
           chmod +x /home/bin/sudo
           echo 'export PATH=/home/bin:$PATH KFLOW_HOST_STATE_DIR="/home/root/my state"' >/home/ops/.bashrc"#,
    );
    let sshd = Sshd::with_accounts("", &accounts);
    work(&sshd, r#"user: "ops", sudo: true, sudo_password: "secret""#, "~").ok().says("ran as root");
    assert_eq!(sshd.ssh("root@h1", "cat 'my state/format'; test ! -e /var/lib/kflow"), "1\n");
}

#[test]
fn a_full_noexec_tmp_and_a_read_only_home_are_worked_around() {
    let accounts = Accounts::default().user("ops", None, "/bin/bash").setup(
        "mkdir /home/tmp; mount -t tmpfs -o size=4k,noexec,mode=1777 none /home/tmp; head -c 4096 /dev/zero >/home/tmp/full
         echo 'export TMPDIR=/home/tmp' >/home/ops/.bashrc
         mount --bind -o ro /home/ops /home/ops; install -d -o ops /home/data",
    );
    let sshd = Sshd::with_accounts("", &accounts);
    work(&sshd, "user: \"ops\"", "/home/data").ok();
    assert_eq!(sshd.ssh("root@h1", "stat -c '%a %U' /var/tmp/kflow-2001; ls /home/tmp"), "700 ops\nfull\n");
    let guard =
        "host h1, user: \"ops\"\nstep it on h1 {\nunless exists(\"/var/lib/closed/x\")\ndir \"/home/data/x\"\n}";
    sshd.ssh("root@h1", "mkdir -m 700 /var/lib/closed");
    Sandbox::with_sshd(&sshd).run(guard, &[]).exits(1).says("no permission to enter /var/lib/closed");
}

#[test]
fn a_full_disk_on_either_side_of_a_backup_loses_nothing() {
    let accounts = Accounts::default().setup(
        "mkdir /home/small /var/lib/kflow; mount -t tmpfs -o size=64k none /home/small; echo old >/home/small/large
         mount -t tmpfs -o size=256k none /var/lib/kflow; head -c 1000000 /dev/urandom >/home/root/large",
    );
    let sshd = Sshd::with_accounts("", &accounts);
    let state =
        || sshd.ssh("root@h1", "ls -A /home/small /home/root; cat /home/small/large /home/root/large | sha256sum");
    let before = state();
    work(&sshd, "user: \"root\"", "/home/small").exits(1).says("No space left");
    work(&sshd, "user: \"root\"", "/home/root").exits(1).says("can't keep a backup");
    Sandbox::with_sshd(&sshd)
        .run("host h1, user: \"root\"\nstep it on h1 { remove \"large\" }", &[])
        .exits(1)
        .says("can't move");
    assert_eq!(state(), before);
}

#[test]
fn owners_mounts_and_other_file_systems_are_changed_and_restored() {
    let accounts = Accounts::default().user("app", None, "/usr/sbin/nologin").user("ops", None, "/bin/sh").setup(
        "mkdir -p /home/t/tree/sub /home/t/holder/mount; cd /home/t; mount -t tmpfs none holder/mount
         for f in theirs given outside mounted tree/sub/f; do echo old >$f; done; mount --bind outside mounted
         chown app:ops theirs tree/sub; chmod 2664 theirs; ln -s sub tree/link; chown -h app tree/link",
    );
    let sshd = Sshd::with_accounts("", &accounts);
    let sandbox = Sandbox::with_sshd(&sshd);
    let state =
        || sshd.ssh("root@h1", "cd /home/t; find . -printf '%p %m %u:%g %l\\n' -type f -exec cat {} \\; | sort");
    let run = |user: &str, lines: &str| {
        sandbox.run(&format!("host h1, user: \"{user}\"\nstep it on h1 {{\n{lines}\n}}"), &[])
    };
    let before = state();
    let lines = r#"file "/home/t/theirs", content: "new\n"
        file "/home/t/given", content: "old\n", owner: "app", group: "2002"
        file "/home/t/mounted", content: "new\n"
        dir "/home/t/made", owner: "app", mode: "0700"
        remove "/home/t/tree"
        check sh(`cd /home/t; stat -c '%a %U:%G' theirs given made; cat outside`).text == "2664 app:ops\n644 app:ops\n700 app:root\nnew"
        rollback none
        let who = run `id -un`, user: "app"
        check who.text == "app""#;
    run("root", &format!("{lines}\ncheck `false`, else: \"as planned\"")).exits(1).says("as planned");
    assert_eq!(state(), before);
    run("ops", "line \"/home/t/theirs\", \"more\"\ncheck `false`, else: \"as planned\"").exits(1).says("as planned");
    run("root", "remove \"/home/t/holder\"").exits(1).says("mount point");
    assert_eq!(state(), before);
}

#[test]
fn an_undo_restores_a_group_that_the_user_cant_give_or_fails() {
    let accounts = Accounts::default().user("app", None, "/usr/sbin/nologin").user("ops", None, "/bin/sh").setup(
        "cd /home/ops; install -d -o ops -g app -m 2755 shared; echo old | tee shared/conf >theirs
         chown ops:app shared/conf theirs; chmod 640 shared/conf",
    );
    let sshd = Sshd::with_accounts("", &accounts);
    let sandbox = Sandbox::with_sshd(&sshd);
    let fail_after = |lines: &str| {
        sandbox.run(&format!("host h1, user: \"ops\"\nstep it on h1 {{\n{lines}\ncheck `false`\n}}"), &[])
    };
    fail_after("line \"shared/conf\", \"one\"\nline \"shared/conf\", \"two\"").exits(1);
    assert_eq!(sshd.ssh("ops@h1", "stat -c '%a %U:%G' shared/conf; cat shared/conf"), "640 ops:app\nold\n");
    fail_after("link \"theirs\", to: \"shared/conf\"").exits(3).says("not permitted");
}

#[test]
fn doas_and_su_make_the_login_root() {
    let root = "sed -i \"s|^root:[*]|root:$(openssl passwd -6 supreme)|\" /etc/shadow";
    let rules = "printf 'permit nopass trusted\\npermit asked\\n' >/etc/doas.conf";
    let accounts = Accounts::default().user("trusted", None, "/bin/sh").user("asked", Some("secret"), "/bin/bash");
    let sshd = Sshd::with_accounts("", &accounts.setup(root).setup(rules));
    let login = |user: &str, with: &str, password: &str| {
        let password = if password.is_empty() { String::new() } else { format!(", sudo_password: \"{password}\"") };
        work(&sshd, &format!("user: \"{user}\", sudo: true, sudo_with: \"{with}\"{password}"), "~")
    };
    for (user, with, password) in [("trusted", "doas", ""), ("asked", "doas", "secret"), ("asked", "su", "supreme")] {
        login(user, with, password).ok().says("ran as root");
    }
    for with in ["doas", "su"] {
        login("asked", with, "mistaken").exits(1).says(&format!("{with} on h1 refused the password"));
        login("asked", with, "").exits(1).says(&format!("{with} wants a password"));
    }
    login("asked", "pbrun", "").exits(2).says("`sudo`, `doas` or `su`");
}

#[test]
fn a_hosts_env_reaches_every_command_through_sudo() {
    let accounts = Accounts::default().user("ops", None, "/bin/sh").sudoers("ops ALL=(ALL) NOPASSWD: ALL");
    let sshd = Sshd::with_accounts("", &accounts.sudoers("Defaults secure_path=/usr/sbin:/usr/bin"));
    let steps = r#"host h1, user: "ops", sudo: true, env: #{ https_proxy: "it's $here" }
      step s on h1 {
        rollback none
        let seen = run `printenv https_proxy`, user: "ops"
        check seen.text == "it's $here" && sh(`printenv https_proxy`).text == seen.text
      }"#;
    Sandbox::with_sshd(&sshd).run(steps, &[]).ok();
}
