//! The actions that change files: each previews, converges, stays, and is undone exactly.

use std::io::{Read, Write};
use std::net::TcpListener;

use sha2::{Digest, Sha256};

use crate::support::{Ran, Sandbox};

const FAIL: &str = "step boom { check `false` }";

/// Takes one step through a failed run, a dry run, a run and a second run. It works in the folder `t`.
#[track_caller]
fn converge(sandbox: &Sandbox, lines: &str) -> Ran {
    let (recipe, before) = (format!("step it {{\n{lines}\n}}\n"), sandbox.snapshot("t"));
    assert_eq!(sandbox.run(&format!("{recipe}{FAIL}"), &["--json"]).exits(1).status("it@local"), "changed");
    sandbox.snapshot("t").assert_same(&before, "after the undo");

    let preview = sandbox.run(&recipe, &["--dry-run", "--json"]).ok();
    assert_eq!(preview.status("it@local"), "would_change", "{preview}");
    sandbox.snapshot("t").assert_same(&before, "after the dry run");

    let ran = sandbox.run(&recipe, &["--json"]).ok();
    assert_eq!(preview.step("it@local")["changes"], ran.step("it@local")["changes"]);
    ran
}

#[track_caller]
pub fn converge_and_stay(sandbox: &Sandbox, lines: &str) -> Ran {
    let ran = converge(sandbox, lines);
    assert_eq!(sandbox.kflow(&["run", "recipe.kf", "--json"]).ok().status("it@local"), "ok");
    ran
}

#[track_caller]
pub fn refuses(sandbox: &Sandbox, line: &str, why: &str) {
    let before = sandbox.snapshot("t");
    sandbox.run(&format!("step it {{\n{line}\n}}"), &[]).exits(1).says(why);
    sandbox.snapshot("t").assert_same(&before, line);
}

#[test]
fn files_folders_and_links_are_made_with_their_parents() {
    for sandbox in Sandbox::each_shell() {
        sandbox.sh("mkdir -m 2775 t; ln -s . t/current; echo old >t/was-file");
        converge_and_stay(
            &sandbox,
            r#"dir "t/a/b", mode: "0750"
               file "t/a/b/c/-it's a *.conf", content: "-n 100%s \\n é\n", mode: "0600"
               file "t/empty", content: ""
               link "t/current", to: "a/b"
               file "t/current/through", content: "x"
               link "t/was-file", to: "nowhere""#,
        );
        assert_eq!(sandbox.read("t/a/b/c/-it's a *.conf"), "-n 100%s \\n é\n");
        assert_eq!(
            sandbox.sh("stat -c %a t/a/b t/a/b/c/* t/a/b/through; readlink t/was-file"),
            "750\n600\n644\nnowhere\n"
        );
    }
}

#[test]
fn a_dry_run_sees_its_own_pending_changes() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir -p t/old/deep; echo a >t/old/deep/f");
    let ran = converge(
        &sandbox,
        r#"file "t/new/deep/f", content: "a\n"
           dir "t/new"
           line "t/new/deep/f", "b"
           line "t/new/deep/f", "b"
           remove "t/old"
           file "t/old/deep/f", content: "a\n""#,
    );
    let changes = ran.step("it@local")["changes"].as_array().unwrap().clone();
    assert_eq!(changes.len(), 4);
    assert!(changes[1]["diff"].as_str().unwrap().ends_with(" a\n+b\n"));
}

#[test]
fn a_replaced_file_keeps_its_mode_and_all_its_names() {
    for sandbox in Sandbox::each_shell() {
        sandbox.sh("mkdir t; cd t; for f in real shared tool mode; do echo old >$f; done
                    chmod 640 real; ln -s real hop; ln -s hop soft; ln shared twin; chmod 4755 tool; ln -s later dangling");
        converge_and_stay(
            &sandbox,
            r#"for name in ["soft", "shared", "tool", "dangling"] { file "t/{{ name }}", content: "new\n" }
               file "t/mode", content: "old\n", mode: "0400""#,
        );
        assert_eq!(
            sandbox.sh("cd t; cat real twin later; stat -c %a real tool mode; readlink soft"),
            "new\nnew\nnew\n640\n4755\n400\nhop\n"
        );
    }
}

#[test]
fn an_access_list_survives_a_change_and_its_undo() {
    let sandbox = Sandbox::new();
    let list = sandbox.sh("mkdir t; echo old >t/f; setfacl -m u:12345:r t/f; getfacl t/f");
    converge_and_stay(&sandbox, r#"file "t/f", content: "new\n""#);
    assert_eq!(sandbox.sh("getfacl t/f"), list);
}

#[test]
fn a_new_file_gets_its_mode_under_a_default_access_list() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir t; setfacl -d -m u::rw,g::rw,o::rw t");
    converge_and_stay(&sandbox, "file \"t/private\", content: \"x\", mode: \"0640\"\nfile \"t/usual\", content: \"x\"");
    assert_eq!(sandbox.sh("stat -c %a t/private t/usual"), "640\n644\n");
}

#[test]
fn another_writers_change_of_the_same_size_is_kept() {
    for sandbox in Sandbox::each_shell() {
        sandbox.sh("mkdir t; echo old >t/f");
        sandbox.run(r#"step it { line "t/f", "ours", validate: `sed s/old/new/ t/f >copy; cat copy >t/f` }"#, &[]).ok();
        assert_eq!(sandbox.read("t/f"), "new\nours\n");
    }
}

#[test]
fn validation_sees_the_candidate_and_only_in_a_real_run() {
    for sandbox in Sandbox::each_shell() {
        sandbox.sh("mkdir \"t\" \"t/it's\"; echo old >\"t/it's/f\"");
        let line = |content| {
            format!(
                r#"file "t/it's/f", content: "{content}", validate: `touch asked; grep -q good "$1" || {{ echo not good >&2; exit 3; }}`"#
            )
        };
        sandbox.run(&format!("step it {{ {} }}", line("bad")), &["--dry-run"]).ok();
        assert!(!sandbox.exists("asked") && !sandbox.exists("host-state"));
        refuses(&sandbox, &line("bad"), "not good");
        converge_and_stay(&sandbox, &line("good"));
    }
}

#[test]
fn line_keeps_the_rest_of_a_file_as_it_was_saved() {
    let sandbox = Sandbox::new();
    let cases: [(&[u8], &str, &[u8]); 14] = [
        (b"name=Ren\xe9\n", r#""name=X", match: '^name=.*$'"#, b"name=X\n"),
        (
            b"a\nMatch x\n Port 1\n",
            r#""Port 2", match: '^\s*Port', before: '^Match'"#,
            b"a\nPort 2\nMatch x\n Port 1\n",
        ),
        (b"alias a\r\nalias b\r\nc", r#""alias z", after: '^alias'"#, b"alias a\r\nalias b\r\nalias z\r\nc"),
        (
            b"[a]\nk=1\n[b]\nk=1\n[c]\nk=1",
            r#""k=2", match: '^k=', after: '^\[b', before: '^\['"#,
            b"[a]\nk=1\n[b]\nk=2\n[c]\nk=1",
        ),
        (b"\xef\xbb\xbfb\n", r#""a", before: 'b'"#, b"\xef\xbb\xbfa\nb\n"),
        (b"a", r#""b", after: 'nowhere'"#, b"a\nb\n"),
        (b"a\r\nb\r\n", r#""c""#, b"a\r\nb\r\nc\r\n"),
        (b"a\r\nb", r#""c""#, b"a\r\nb\r\nc\r\n"),
        (b"\xef\xbb\xbfport 1\r\nb\r\n", r#""port 2", match: '^port \d$'"#, b"\xef\xbb\xbfport 2\r\nb\r\n"),
        (b"caf\xe9\nport 1", r#""port $1", match: '^port'"#, b"caf\xe9\nport $1"),
        (b"port 1\na\nport 2\n", r#""port 2", match: '^port'"#, b"port 2\na\n"),
        (b"a\n", r#""b", match: '^port'"#, b"a\nb\n"),
        (b"a\nb\r\na\n", r#""a", absent: true"#, b"b\r\n"),
        (b"# x\nb\n# y\n", r#"match: '^#', absent: true"#, b"b\n"),
    ];
    let mut lines = String::from("line \"t/missing\", \"a\", absent: true\n");
    for (index, (before, arguments, _)) in cases.iter().enumerate() {
        sandbox.write(&format!("t/{index}"), before);
        lines += &format!("line \"t/{index}\", {arguments}\n");
    }
    converge_and_stay(&sandbox, &lines);
    for (index, (_, arguments, after)) in cases.iter().enumerate() {
        assert_eq!(std::fs::read(sandbox.path(&format!("t/{index}"))).unwrap(), *after, "{arguments}");
    }
    assert!(!sandbox.exists("t/missing"));
}

#[test]
fn a_block_stays_between_its_markers() {
    let sandbox = Sandbox::new();
    sandbox.write("t/new", "a\r\nMatch x");
    sandbox.write("t/old", "# BEGIN ANSIBLE MANAGED BLOCK\nold\n# END ANSIBLE MANAGED BLOCK\nz\n");
    sandbox.write("t/gone", "a\n# BEGIN kflow\nold\n# END kflow\nz\n");
    sandbox.write("t/torn", "# BEGIN kflow\nsomebody's work\n");
    converge_and_stay(
        &sandbox,
        r##"block "t/new", content: "Match y\n  b\n", marker: "two", before: '^Match'
           block "t/old", content: "new", marker: "# {mark} ANSIBLE MANAGED BLOCK"
           block "t/gone", absent: true
           block "t/missing", absent: true"##,
    );
    assert_eq!(sandbox.read("t/new"), "a\r\n# BEGIN two\r\nMatch y\r\n  b\r\n# END two\r\nMatch x");
    assert_eq!(sandbox.read("t/old"), "# BEGIN ANSIBLE MANAGED BLOCK\nnew\n# END ANSIBLE MANAGED BLOCK\nz\n");
    assert_eq!((sandbox.read("t/gone").as_str(), sandbox.exists("t/missing")), ("a\nz\n", false));
    refuses(&sandbox, r#"block "t/torn", content: "a""#, "don't come in pairs");
    refuses(&sandbox, r##"block "t/gone", content: "# END kflow""##, "own marker");
}

#[test]
fn a_file_with_only_a_mode_keeps_its_content() {
    let sandbox = Sandbox::new();
    sandbox.write("t/f", "kept");
    converge_and_stay(&sandbox, r#"file "t/f", mode: "0400""#);
    assert_eq!(sandbox.sh("stat -c %a t/f; cat t/f"), "400\nkept");
    refuses(&sandbox, r#"file "t/missing", mode: "0400""#, "does not exist");
    sandbox.run(r#"step it { file "t/f" }"#, &[]).exits(2).says("`content:` or `source:`");
}

#[test]
fn fetch_and_a_probe_of_this_machine_start_from_the_same_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("original", "new");
    sandbox.write("copy", "another file of that name");
    let lines = r#"fetch "original", to: "copy"; check local.read("copy") == local.read("original")"#;
    sandbox.write("site/recipe.kf", format!("step it {{ {lines} }}"));
    sandbox.kflow(&["run", "site/recipe.kf"]).ok();
}

#[test]
fn edit_changes_only_the_keys_that_it_names() {
    let sandbox = Sandbox::new();
    sandbox.write("t/a.toml", "\u{feff}# why\r\n[server]\r\nport = 1\r\nold = true\r\n");
    converge_and_stay(
        &sandbox,
        r#"edit "t/a.toml", set: #{ server: #{ port: 2 } }, unset: [["server", "old"]]
           edit "t/new", format: "json", set: #{ a: [1] }
           edit "t/missing.yaml", unset: [["a"]]"#,
    );
    assert_eq!(sandbox.read("t/a.toml"), "\u{feff}# why\r\n[server]\r\nport = 2\r\n");
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&sandbox.read("t/new")).unwrap(),
        serde_json::json!({"a": [1]})
    );
    assert!(!sandbox.exists("t/missing.yaml"));
}

#[test]
fn remove_takes_a_tree_and_never_follows_a_link() {
    for sandbox in Sandbox::each_shell() {
        sandbox.sh("mkdir -p t/tree/sub t/kept; cd t; echo x >kept/f; ln kept/f tree/sub/twin; mkfifo tree/pipe
                    ln -s ../kept tree/inner; ln -s kept soft; chmod 500 tree/sub");
        converge_and_stay(&sandbox, "remove \"t/tree\"\nremove \"t/soft\"\nremove \"t/kept/f/below\"");
        assert_eq!(sandbox.sh("chmod -R u+w host-state; find t"), "t\nt/kept\nt/kept/f\n");
    }
}

#[test]
fn bad_targets_are_refused_with_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.sh(r"mkdir -p t/d; cd t; echo x >f; ln -s loop loop; mkfifo pipe; printf '\377\376a\0' >wide; echo 'a: [' >bad.yaml");
    for (line, why) in [
        (r#"file "t/d", content: "x""#, "is a folder, not a file"),
        (r#"file "t/pipe", content: "x""#, "pipe or socket"),
        (r#"file "t/f/x", content: "x""#, "is not a folder"),
        (r#"file "t/loop", content: "x""#, "form a circle"),
        (r#"file "t/x", source: "missing""#, "can't read the source"),
        (r#"file "t/new/x", content: "x", owner: "no-such-user""#, "no-such-user"),
        (r#"dir "t/f""#, "is a file, not a folder"),
        (r#"link "t/d", to: "f""#, "is a folder, not a link"),
        (r#"line "t/wide", "a""#, "UTF-16"),
        (r#"line "t/f", "a\nb""#, "takes one line"),
        (r#"edit "t/bad.yaml", set: #{ a: 1 }"#, "can't edit"),
        (r#"remove "t/d/{{ "" }}""#, "refusing to remove"),
        (r#"remove "host-state""#, "holds kflow's state folder"),
    ] {
        refuses(&sandbox, line, why);
    }
}

#[test]
fn an_undo_never_destroys_what_others_wrote_since() {
    for (action, intrusion, kept) in [
        (r#"file "t/f", content: "ours""#, "echo theirs >t/f", "t/f"),
        (r#"dir "t/d""#, "echo theirs >t/d/data", "t/d/data"),
        (r#"remove "t/f""#, "echo theirs >t/f", "t/f"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("t/f", "old");
        sandbox.run(&format!("step it {{ {action} }}\nstep other {{ check `{intrusion}; false` }}"), &[]).exits(3);
        assert_eq!(sandbox.read(kept), "theirs\n");
    }
}

#[test]
fn any_bytes_go_to_a_host_and_come_back() {
    for sandbox in Sandbox::each_shell() {
        let bytes = |count: u32| (0..count).map(|n| (n ^ (n >> 8) ^ (n >> 16)) as u8).collect::<Vec<_>>();
        for (name, count) in [("small", 5_000), ("medium", 300_000), ("large", 9_000_000)] {
            sandbox.write(name, bytes(count));
        }
        sandbox.write("t/large", vec![7; 9_000_000]);
        converge_and_stay(
            &sandbox,
            r#"for name in ["small", "medium", "large"] {
                 file "t/{{ name }}", source: name
               }"#,
        );
        converge_and_stay(&sandbox, r#"fetch "t/large", to: "t/back/large""#);
        assert_eq!(
            sandbox.sh(
                "for f in small medium large; do cmp $f t/$f; done; cmp large t/back/large; stat -c %a t/back/large"
            ),
            "600\n"
        );
    }
}

#[test]
fn a_write_error_that_only_the_first_sync_reports_stops_a_large_upload() {
    // The kernel reports a failed write to one sync, and to none after it.
    let sync = r#"#!/bin/sh
case $1 in */.kflow-*) ! mkdir "$HOME/reported" || exit 1 ;; esac 2>/dev/null
exec /bin/sync "$@"
"#;
    for sandbox in ["dash", "bash"].map(Sandbox::with_shell) {
        sandbox.write_executable("bin/sync", sync);
        sandbox.write("large", vec![1; 9_000_000]);
        sandbox.write("t/large", "old\n");
        refuses(&sandbox, r#"file "t/large", source: "large""#, "durable");
    }
}

#[test]
fn a_download_appears_only_whole_and_right() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten().take(50) {
            let mut request = [0; 2048];
            let length = client.read(&mut request).unwrap_or(0);
            let status = if request[..length].starts_with(b"GET /tool ") {
                "200 OK"
            } else if request[..length].starts_with(b"GET /moved ") {
                "302 Found"
            } else {
                "404 Not Found"
            };
            let _ = write!(client, "HTTP/1.1 {status}\r\nContent-Length: 4\r\nConnection: close\r\n\r\ntool");
        }
    });
    let sum = hex::encode(Sha256::digest("tool"));
    for sandbox in ["dash", "busybox"].map(Sandbox::with_shell) {
        sandbox.write("t/tool", "old");
        refuses(&sandbox, &format!(r#"download "{url}/tool", to: "t/tool", sha256: "{}""#, "0".repeat(64)), &sum);
        refuses(&sandbox, &format!(r#"download "{url}/gone", to: "t/new/tool""#), "404");
        refuses(&sandbox, &format!(r#"download "{url}/moved", to: "t/new/tool""#), "can't download");
        converge_and_stay(
            &sandbox,
            &format!(r#"download "{url}/tool", to: "t/tool", sha256: "{}", mode: "0755""#, sum.to_uppercase()),
        );
        assert_eq!(sandbox.sh("cat t/tool; stat -c %a t/tool"), "tool755\n");
    }
}
