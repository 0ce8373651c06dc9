//! What an earlier release stored must open in this one. Each file in `formats/` is a run as that format wrote it: the
//! journal, its sources and secrets, the host's records and backups, and the files that it changed. These files are never
//! regenerated.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use indexmap::IndexMap;
use rustix::process::{getegid, geteuid};
use serde_json::Value;

use crate::support::Sandbox;

const PAUSED: &str = include_str!("formats/1.json");
const DROPPED: &str = include_str!("formats/2-dropped.json");
/// One recipe in each state, with the exit codes of the `resume` commands that take it to its end.
const STORED: [(&str, &[i32]); 6] = [
    (include_str!("formats/1-killed.json"), &[0]),
    (include_str!("formats/1-failed.json"), &[0]),
    (include_str!("formats/1-undone.json"), &[0]),
    (include_str!("formats/1-killed-going-back.json"), &[1, 0]),
    (include_str!("formats/1-finished.json"), &[2]),
    (include_str!("formats/2-failed.json"), &[0]),
];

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

fn run_id(sandbox: &Sandbox) -> String {
    sandbox.kflow(&["runs", "--json"]).ok().events()[0]["id"].as_str().unwrap().into()
}

#[test]
fn a_paused_run_resumes_and_rolls_back() {
    let sandbox = unpack(PAUSED);
    sandbox.kflow(&["show"]).ok().says("waits for approval");
    sandbox.kflow(&["resume", "--approve", "finish"]).ok();
    assert_eq!(sandbox.read("finished"), "made-token stored-key-1");

    let sandbox = unpack(PAUSED);
    sandbox.kflow(&["rollback"]).ok();
    assert_eq!((sandbox.read("conf"), sandbox.read("undone")), ("original\n".into(), "original\nstored-key-1".into()));
    assert!(!sandbox.exists("made"));
}

#[test]
fn a_run_that_has_dropped_a_host_takes_it_back_or_rolls_back() {
    let sandbox = unpack(DROPPED);
    sandbox.write("go", "");
    sandbox.kflow(&["resume", "--approve", "wait"]).ok();
    assert!(sandbox.exists("made-a") && sandbox.exists("made-b"));

    let sandbox = unpack(DROPPED);
    sandbox.kflow(&["rollback"]).ok();
    assert!(!sandbox.exists("made-a"));
}

fn roll_back(sandbox: &Sandbox) {
    sandbox.kflow(&["rollback", &run_id(sandbox), "--all-or-nothing"]).ok();
    assert_eq!(sandbox.read("conf"), "original\n");
    let left = ["made-1", "made-2", "copy-a", "copy-b", "drained-a", "drained-b"].map(|name| sandbox.exists(name));
    assert_eq!(left, [false; 6]);
}

#[test]
fn a_run_in_any_state_rolls_back() {
    STORED.iter().for_each(|(stored, _)| roll_back(&unpack(stored)));
}

/// The recipe's commands are `mkdir`s, so one that is repeated fails.
#[test]
fn a_run_in_any_state_resumes_with_its_own_recipe_or_a_corrected_one() {
    for ((stored, codes), corrected) in STORED.into_iter().flat_map(|stored| [(stored, false), (stored, true)]) {
        let sandbox = unpack(stored);
        sandbox.write("go", "");
        sandbox.recipe(&sandbox.read("recipe.kf").replace("  let old", "  rollback { run `true` }\n  let  old"));
        for &code in codes {
            let recipe: &[&str] = if corrected { &["--recipe", "recipe.kf"] } else { &[] };
            sandbox.kflow(&[&["resume", &run_id(&sandbox)], recipe].concat()).exits(code);
        }
        assert!(sandbox.exists("made-2") && sandbox.exists("copy-a"));
        sandbox.kflow(&["show"]).ok().says("State: done");
        roll_back(&sandbox);
        assert_eq!(sandbox.read("undone"), "original\nadded\nstored-key-1");
    }
}

#[test]
fn the_stored_runs_hold_every_kind_of_record() {
    let kinds_in = |format: &str| {
        let mut kinds = BTreeSet::new();
        let all = STORED.iter().map(|(stored, _)| *stored).chain([DROPPED]);
        for stored in all.filter(|stored| stored.contains(&format!(r#"\"r\":{{\"format\":{format}"#))) {
            let files: IndexMap<String, Value> = serde_json::from_str(stored).unwrap();
            let (_, journal) = files.iter().find(|(path, _)| path.ends_with("journal.jsonl")).unwrap();
            for line in journal["text"].as_str().unwrap().lines().skip(1) {
                let record = &serde_json::from_str::<Value>(line).unwrap()["r"];
                kinds.insert(
                    record
                        .as_str()
                        .or_else(|| record.as_object()?.keys().next().map(String::as_str))
                        .unwrap()
                        .to_owned(),
                );
            }
        }
        kinds
    };
    // The reader's own complaint about an unknown kind lists those that there are.
    let sandbox = unpack(&PAUSED.replacen(r#"{\"claimed\":"#, r#"{\"unheard_of\":"#, 1));
    let complaint = sandbox.kflow(&["show", &run_id(&sandbox)]).exits(2).stderr;
    let known = complaint.split_once("expected one of").unwrap().1.split('`').skip(1).step_by(2);
    let known: BTreeSet<_> = known.map(String::from).collect();
    assert_eq!(kinds_in("2"), known);
    assert_eq!(known.difference(&kinds_in("1")).collect::<Vec<_>>(), ["dropped", "linked", "rejoined", "repeated"]);
}
