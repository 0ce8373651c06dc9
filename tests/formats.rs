//! What an earlier release stored must open in this one. Each file in `formats/` is a paused run as that format wrote
//! it: the journal, its sources and secrets, the host's records and backups, and the files that it changed.
//! These files are never regenerated.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use indexmap::IndexMap;
use rustix::process::{getegid, geteuid};
use serde_json::Value;

use crate::support::Sandbox;

const STORED: [&str; 1] = [include_str!("formats/1.json")];

/// Puts a stored run into a new folder. Paths and owners differ there, so each line's checksum is worked out again.
fn unpack(stored: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.env("KFLOW_PARAM_KEY", "stored-key-1");
    let stored = stored.replace("$ROOT", sandbox.root().to_str().unwrap());
    let stored =
        stored.replace("$UID", &geteuid().as_raw().to_string()).replace("$GID", &getegid().as_raw().to_string());
    let checksummed = |line: &str| match line.strip_prefix("{\"crc\":\"").map(|rest| &rest[10..]) {
        Some(rest) => format!("{{\"crc\":\"{:08x}\",{rest}", crc32fast::hash(rest.trim_end().as_bytes())),
        None => line.to_owned(),
    };
    for (path, entry) in serde_json::from_str::<IndexMap<String, Value>>(&stored).unwrap() {
        let mode = match (entry["text"].as_str(), entry["link"].as_str()) {
            (Some(text), _) => {
                sandbox.write(&path, text.split_inclusive('\n').map(checksummed).collect::<String>());
                0o644
            }
            (_, Some(target)) => {
                symlink(target, sandbox.path(&path)).unwrap();
                continue;
            }
            _ => {
                fs::create_dir(sandbox.path(&path)).unwrap();
                0o700
            }
        };
        fs::set_permissions(sandbox.path(&path), fs::Permissions::from_mode(mode)).unwrap();
    }
    sandbox
}

#[test]
fn a_stored_run_resumes() {
    for sandbox in STORED.map(unpack) {
        sandbox.kflow(&["show"]).ok().says("waits for approval");
        sandbox.kflow(&["resume", "--approve", "finish"]).ok();
        assert_eq!(sandbox.read("finished"), "made-token stored-key-1");
    }
}

#[test]
fn a_stored_run_rolls_back() {
    for sandbox in STORED.map(unpack) {
        sandbox.kflow(&["rollback"]).ok();
        assert_eq!(
            (sandbox.read("conf"), sandbox.read("undone")),
            ("original\n".into(), "original\nstored-key-1".into())
        );
        assert!(!sandbox.exists("made"));
    }
}
