//! Runs among other runs: which may undo what, who holds a host, and what the listing says.

use crate::support::{Fleet, Sandbox};

const VERSIONED: &str = r#"param v: string
step write {
  let old = sh(`cat version`).text
  rollback { run `echo {{ old }} >version` }
  run `echo {{ v }} >version`
  check exists("ok-{{ v }}")
}"#;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Move {
    Run,
    Fail,
    Resume,
    RollBack,
}

/// Every way in which one run's life can be woven into another's.
fn weaves(a: &[Move], b: &[Move]) -> Vec<Vec<(usize, Move)>> {
    let starting =
        |who, first: Move, rest: Vec<Vec<_>>| rest.into_iter().map(move |rest| [vec![(who, first)], rest].concat());
    let from_a = a.split_first().into_iter().flat_map(|(&first, a)| starting(0, first, weaves(a, b)));
    let from_b = b.split_first().into_iter().flat_map(|(&first, b)| starting(1, first, weaves(a, b)));
    if a.is_empty() && b.is_empty() { vec![Vec::new()] } else { from_a.chain(from_b).collect() }
}

#[test]
fn no_order_of_two_runs_lets_the_older_undo_or_overwrite_the_newer() {
    use Move::*;
    let lives: [&[Move]; 2] = [&[Run, RollBack], &[Fail, Resume, RollBack]];
    let orders = lives.iter().flat_map(|a| lives.iter().flat_map(|b| weaves(a, b))).filter(|order| order[0].0 == 0);
    for order in orders {
        let sandbox = Sandbox::new();
        sandbox.write("version", "none\n");
        sandbox.recipe(VERSIONED);
        // The runs whose work is on the host, and all of them by when they last changed it.
        let (mut ids, mut standing, mut changed) = ([String::new(), String::new()], Vec::new(), Vec::new());
        for &(who, step) in &order {
            let is_superseded = changed.iter().skip_while(|&&run| run != who).skip(1).any(|run| standing.contains(run));
            if matches!(step, Run | Resume) {
                sandbox.write(&format!("ok-{who}"), "");
            }
            let ran = match step {
                Run | Fail => sandbox.kflow(&["run", "recipe.kf", "--set", &format!("v={who}")]),
                Resume => sandbox.kflow(&["resume", &ids[who]]),
                RollBack => sandbox.kflow(&["rollback", &ids[who]]),
            };
            let expected = match step {
                Fail => 1,
                Resume if is_superseded => 2,
                RollBack if is_superseded && standing.contains(&who) => 2,
                _ => 0,
            };
            assert_eq!(ran.code, expected, "{order:?} at {who} {step:?}: {ran}");
            if matches!(step, Run | Fail) {
                ids[who] = sandbox.newest_run();
            }
            if expected != 2 && step != RollBack {
                changed.retain(|&run| run != who);
                changed.push(who);
            }
            match (step, expected) {
                (Run | Resume, 0) => standing.push(who),
                (RollBack, 0) => standing.retain(|&run| run != who),
                _ => {}
            }
            let version = standing.last().map_or("none".into(), usize::to_string);
            assert_eq!(sandbox.read("version").trim(), version, "{order:?} at {who} {step:?}");
        }
    }
}

#[test]
fn a_host_that_was_away_for_the_first_question_is_asked_again_before_its_undo() {
    let (fleet, proxy) = Fleet::behind_proxy(1);
    let steps = "param v: string\nstep a on h1 {\nrun `true`\nrollback { run `echo undone >>$LOG` }\n}
      step gate on local {\nrun `true`\nrollback { run `touch $ROOT/waiting; until test -e $ROOT/go; do sleep 0.02; done` }\n}";
    fleet.run(steps, &["--set", "v=1"]).ok();
    fleet.run(&steps.replace("step gate on local", "step gate on []"), &["--set", "v=2"]).ok();
    proxy.refuse(true);
    let mut running = fleet.spawn(&["rollback", &fleet.runs()[0]]);
    running.wait_until("the rollback begins", || fleet.exists("waiting"));
    proxy.refuse(false);
    fleet.write("go", "");
    running.wait().exits(3).says(&fleet.runs()[1]);
    assert!(fleet.log().is_empty());
}

#[test]
fn the_mode_for_a_failure_does_not_shorten_a_rollback() {
    for mode in ["checkpoint", "all", "none"] {
        let sandbox = Sandbox::new();
        sandbox.run("stage s { step a { file \"a\", content: \"\" } }", &["--rollback", mode]).ok();
        sandbox.kflow(&["rollback", &sandbox.newest_run()]).ok().says("remove ");
        assert!(!sandbox.exists("a"), "{mode}");
    }
}

#[test]
fn the_listing_says_what_stays_and_who_ran_it_with_what() {
    let mut sandbox = Sandbox::new();
    sandbox.env("USER", "ops");
    let recipe =
        "recipe \"site\"\nparam port: int\nstage s { step a { file \"a\", content: \"\" } }\nstep b { check false }";
    sandbox.run(recipe, &["--set", "port=81"]).exits(1);
    sandbox
        .kflow(&["runs"])
        .ok()
        .says("site")
        .says("1 step stays")
        .says("ops@")
        .says("port=81")
        .never_says("rolled back");
    let listed = &sandbox.kflow(&["runs", "--json"]).events()[0];
    assert_eq!((&listed["state"], &listed["changed_steps"]), (&"rolled_back".into(), &1.into()));
    assert_eq!(listed["origin"]["folder"], sandbox.root().to_str().unwrap());
    sandbox.kflow(&["rollback", &sandbox.newest_run()]).ok();
    sandbox.kflow(&["runs"]).says("rolled back");
}

#[test]
fn recipes_exclude_each_other_by_name_or_by_claim() {
    let steps = "stage one { step a { file \"a\", content: \"\" } }\nstep b { file \"b\", content: \"\" }";
    for (first, second, code) in [
        ("claim \"db\"", "claim \"web\"\nclaim \"db\"", 1),
        ("claim \"db\"", "claim \"web\"", 0),
        ("recipe \"site\"", "recipe \"site\"", 1),
        ("", "", 0),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("{first}\n{steps}"), &["--until", "one"]).exits(4);
        sandbox.write("other.kf", format!("{second}\nstep c {{ file \"c\", content: \"\" }}"));
        let other = || sandbox.kflow(&["run", "other.kf", "--state-dir", "elsewhere"]);
        let ran = other().exits(code);
        assert_eq!(ran.text().contains(&sandbox.newest_run()), code == 1, "{ran}");
        sandbox.kflow(&["resume"]).ok();
        other().ok();
    }
    Sandbox::new().run("step s { claim \"db\" }", &[]).exits(2).says("top level");
}

#[test]
fn a_step_with_always_stays_under_a_limit() {
    let fleet = Fleet::of(3);
    let steps = "step gate on h1 {\nalways\ncheck true\n}\nstep other on h1 { check true }
      stage roll on web {\nrolling 1\nstep backup on h2 {\nalways\ncheck true\n}\nstep work { check true }\n}";
    let ran = fleet.run(steps, &["--limit", "h3", "--json"]).ok();
    let ids: Vec<_> = ran.statuses().into_iter().map(|(id, _)| id).collect();
    assert_eq!(ids, ["gate@h1", "roll.backup@h2", "roll.work@h3"]);
    fleet.run("step gate on h1 {\nalways\ncheck true\n}", &["--limit", "h3"]).exits(2).says("no step runs");
}

#[test]
fn pruning_a_recipes_last_run_leaves_nothing_of_it_on_the_host() {
    let fleet = Fleet::of(1);
    let kept = |folder| std::fs::read_dir(fleet.sshd.files().path(&format!("host-state/{folder}"))).unwrap().count();
    fleet.run("step a on h1 { dir \"$ROOT/a\" }", &[]).ok();
    fleet.run("step a on h1 { dir \"$ROOT/b\"; check false }", &[]).exits(1);
    let runs = fleet.runs();
    fleet.kflow(&["runs", "--prune", &runs[1]]).ok();
    assert_eq!(kept("runs"), 1);
    fleet.kflow(&["runs", "--prune", &runs[0]]).ok();
    assert_eq!(["runs", "history", "owners"].map(kept), [0, 0, 0]);
}

#[test]
fn a_run_whose_secret_is_taken_apart_while_planning_is_shown_and_abandoned_without_it() {
    let sandbox = Sandbox::new();
    let steps = r#"param login: secret
      require login.contains(":")
      let parts = login.split(":")
      let password = parts[1]
      step a { confirm "go?"; file "a", content: password }"#;
    sandbox.run(steps, &["--set", "login=ann:open-sesame"]).exits(4);
    sandbox.kflow(&["show"]).ok().says("State: paused");
    sandbox.kflow(&["abandon"]).ok();
}
