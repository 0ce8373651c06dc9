//! Going on or back with a corrected recipe, or with other values.

use crate::support::Sandbox;

#[test]
fn a_block_is_found_again_whatever_is_added_around_it() {
    let (wrong, right) = ("rollback { run `touch wrong` }", "rollback { run `rm a` }");
    for lines in [
        format!("{wrong}\nrun `touch a`\n{right}"),
        format!("run `touch a`\n{wrong}\n{right}"),
        format!("run `touch a`\n{right}\n{wrong}"),
        format!("{wrong}\nrun `touch a`\nrollback {{ run `rm -f a` }}"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("step s {{\nrun `touch a`\n{right}\n}}"), &[]).ok();
        sandbox.recipe(&format!("step s {{\n{lines}\n}}"));
        sandbox.kflow(&["rollback", &sandbox.newest_run(), "--recipe", "recipe.kf"]).ok().says("is new");
        assert!(!sandbox.exists("a") && !sandbox.exists("wrong"), "{lines}");
    }
}

#[test]
fn a_block_that_can_not_be_told_from_another_is_refused() {
    for blocks in ["rollback { run `rm -f a` }\nrollback { run `touch wrong` }", ""] {
        let sandbox = Sandbox::new();
        sandbox.run("step s {\nrun `touch a`\nrollback { run `rm a` }\n}", &[]).ok();
        sandbox.recipe(&format!("step s {{\nrun `touch a`\n{blocks}\n}}"));
        sandbox
            .kflow(&["rollback", &sandbox.newest_run(), "--recipe", "recipe.kf"])
            .exits(2)
            .says("can't tell which block");
        assert!(sandbox.exists("a"));
    }
}

#[test]
fn a_block_that_is_added_to_an_unfinished_step_takes_its_place_in_the_stack() {
    let sandbox = Sandbox::new();
    let recipe = |added: &str| {
        format!(
            "step s {{\nrun `true`\n{added}\nrun `: b`\nrollback {{ run `echo b >>log` }}\ncheck exists(\"go\")\n}}"
        )
    };
    sandbox.run(&recipe(""), &["--rollback", "none"]).exits(3);
    sandbox.recipe(&recipe("rollback { run `echo a >>log` }"));
    sandbox.write("go", "");
    sandbox.kflow(&["resume", "--recipe", "recipe.kf"]).ok();
    sandbox.kflow(&["rollback", &sandbox.newest_run()]).ok();
    assert_eq!(sandbox.lines_of("log"), ["b", "a"]);
}

#[test]
fn formatting_and_unrelated_edits_repeat_no_command() {
    let sandbox = Sandbox::new();
    let line = "run `echo {{n}} >> count`,env:#{A:\"1\"}";
    let recipe = |above: &str, when: &str| {
        format!("let n = 1\nstep s {{\nrollback none\n{above}\nif {when} {{ {line} }}\ncheck exists(\"go\")\n}}")
    };
    sandbox.run(&recipe("", "true"), &["--rollback", "none"]).exits(3);
    sandbox.kflow(&["fmt", "recipe.kf"]).ok();
    sandbox.kflow(&["resume", "--recipe", "recipe.kf"]).exits(3);
    for (above, when) in [(format!("if false {{ {line} }}"), "true"), (format!("if false {{ {line} }}"), "n == 1")] {
        sandbox.recipe(&recipe(&above, when));
        sandbox.kflow(&["resume", "--recipe", "recipe.kf"]).exits(3);
    }
    sandbox.write("go", "");
    sandbox.kflow(&["resume"]).ok();
    assert_eq!(sandbox.lines_of("count"), ["1"]);
}

const TWO_VALUES: &str = r#"param first: string = "1"
param second: string = "bad"
param key: secret
let shown = "<{{ first }}>"
task write(text: string) { step it { file "a", content: text } }
stage one { call write(text: shown) }
stage two { step b {
  file "b", content: second
  check second != "bad"
} }"#;

fn failed_in_the_second_stage(args: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("vars.toml", "key = \"hunter2-key\"\nfirst = \"from the file\"\n");
    let ran = sandbox.run(TWO_VALUES, &[&["--vars", "vars.toml", "--set", "first=one"], args].concat());
    assert!([1, 3].contains(&ran.code), "{ran}");
    sandbox
}

#[test]
fn resume_changes_a_parameter_unless_what_stays_has_used_it() {
    let sandbox = failed_in_the_second_stage(&[]);
    let resume =
        |args: &[&str]| sandbox.kflow(&[&["resume", &sandbox.newest_run(), "--vars", "vars.toml"], args].concat());
    resume(&["--set", "first=two"]).exits(2).says("one.write.it@local");
    resume(&["--set", "secnd=good"]).exits(2).says("`second`");
    resume(&["--set", "second=good"]).ok();
    assert_eq!([sandbox.read("a"), sandbox.read("b")], ["<one>", "good"]);
    sandbox.kflow(&["show"]).ok().says("second=good").says("first=one").says("By: ").never_says("hunter2");
}

#[test]
fn resume_takes_what_was_edited_in_a_vars_file() {
    let sandbox = failed_in_the_second_stage(&[]);
    sandbox.write("vars.toml", sandbox.read("vars.toml") + "second = \"edited\"\n");
    sandbox.kflow(&["resume", &sandbox.newest_run(), "--vars", "vars.toml"]).ok();
    assert_eq!([sandbox.read("a"), sandbox.read("b")], ["<one>", "edited"]);
}

#[test]
fn a_value_that_a_line_of_an_unfinished_step_has_used_is_not_changed() {
    let sandbox = failed_in_the_second_stage(&["--rollback", "none"]);
    sandbox.kflow(&["resume", "--vars", "vars.toml", "--set", "second=good"]).exits(2).says("two.b@local");
}

#[test]
fn a_longer_wait_can_be_given_though_a_finished_step_has_waited_with_the_old_one() {
    let sandbox = Sandbox::new();
    let steps = r#"param patience: duration = 1s
      stage first { step a { dir "a"; check exists("a"), within: patience } }
      step b { confirm "go?" }"#;
    sandbox.run(steps, &[]).exits(4);
    sandbox.kflow(&["resume", "--set", "patience=1m", "--approve", "b"]).ok();
}
