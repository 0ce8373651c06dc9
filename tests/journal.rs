//! The journal as a stored format: torn, damaged, newer, and on a full disk.

use std::fs;

use crate::support::Fleet;

const STEPS: &str = r#"step a on web { file "{{ host.dir }}/a", content: "a" }
step b on web { file "{{ host.dir }}/b", content: "b" }"#;

#[test]
fn damage_is_refused_with_its_place_and_nothing_is_overwritten() {
    let fleet = Fleet::of(1);
    fleet.crash(STEPS, "after", 1, "\"finished\"");
    let (path, id) = (fleet.journal(), fleet.runs().remove(0));
    let whole = fs::read_to_string(&path).unwrap();
    let lines: Vec<_> = whole.split_inclusive('\n').collect();
    for (damaged, cause) in [
        (whole.replacen("\"epoch\":1", "\"epoch\":2", 1), "line 2 is damaged: its checksum is wrong"),
        ([&lines[..2], &lines[3..]].concat().concat(), "line 3 is damaged: it holds record 3 in the place of 2"),
        (whole.replacen("\"format\":2", "\"format\":3", 1), "format 3"),
    ] {
        fs::write(&path, &damaged).unwrap();
        for command in ["resume", "rollback", "abandon", "show"] {
            fleet.kflow(&[command, &id]).exits(2).says(cause);
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), damaged);
    }
    fs::write(&path, whole).unwrap();
    fleet.kflow(&["resume"]).ok();
}

#[test]
fn a_full_disk_stops_new_changes_and_the_run_resumes() {
    let fleet = Fleet::of(1);
    fleet.recipe(STEPS);
    fleet
        .with_fault("full 2", Some("\"intent\""), &["run", "recipe.kf"])
        .exits(4)
        .says("No space left")
        .says("kflow resume");
    assert!(fleet.exists("hosts/h1/a") && !fleet.exists("hosts/h1/b"));
    fleet.kflow(&["resume"]).ok();
    assert!(fleet.exists("hosts/h1/b"));
}
