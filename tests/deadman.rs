//! `deadman` against a link that the step itself cuts. The QEMU lab does the same with a firewall and an address.

use crate::support::{Fleet, Proxy, wait_until};

fn behind_proxy() -> (Fleet, Proxy) {
    let (fleet, proxy) = Fleet::behind_proxy(1);
    fleet.write("rules", "open\n");
    (fleet, proxy)
}

fn steps(after: &str) -> String {
    format!(
        "step firewall on h1 {{\ndeadman {after}\nfile \"$ROOT/rules\", content: \"closed\\n\"
        run `echo load >>$LOG; until test -e $ROOT/go; do sleep 0.02; done`\nrollback {{ run `echo unload >>$LOG` }}\ncheck `true`\n}}"
    )
}

#[test]
fn a_new_connection_keeps_the_change() {
    let (fleet, proxy) = behind_proxy();
    fleet.write("go", "");
    fleet.run(&steps("10m"), &[]).ok();
    assert!(proxy.connections() > 1);
    assert_eq!((fleet.read("rules").as_str(), fleet.log().len()), ("closed\n", 1));
}

#[test]
fn the_host_undoes_a_step_that_only_the_old_connection_survives() {
    let (fleet, proxy) = behind_proxy();
    let mut running = fleet.start(&steps("5s"), &[]);
    running.wait_until("the rules load", || !fleet.log().is_empty());
    proxy.refuse(true);
    fleet.write("go", "");
    wait_until("the host undoes the step", || fleet.read("rules") == "open\n");
    proxy.refuse(false);
    running.wait().exits(1).says("dead-man switch").says("by itself");
    assert_eq!(fleet.log(), ["load", "unload"]);
}

#[test]
fn the_host_undoes_the_step_while_kflow_is_dead_and_is_the_only_one_to() {
    let (fleet, _proxy) = behind_proxy();
    let mut running = fleet.start(&steps("5s"), &[]);
    running.wait_until("the rules load", || !fleet.log().is_empty());
    running.kill();
    wait_until("the host undoes the step", || fleet.read("rules") == "open\n");
    fleet.kflow(&["resume"]).exits(1);
    assert_eq!((fleet.read("rules").as_str(), fleet.log()), ("open\n", vec!["load".to_owned(), "unload".to_owned()]));
}
