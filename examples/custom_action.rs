//! Adds the verb `git_config`. The action only looks and plans; kflow previews, journals, applies and undoes it.

use kflow::action::{Action, Change, Diff, Inspector, Op, Script};
use kflow::lang::shell::quote;
use kflow::{Args, Failure, Inputs, Kflow, Signature, Status, Type, Verdict, async_trait};

struct GitConfig(Signature);

#[async_trait]
impl Action for GitConfig {
    fn signature(&self) -> &Signature {
        &self.0
    }

    async fn plan(&self, host: &Inspector<'_>, args: &Args) -> Result<Vec<Change>, Failure> {
        let [key, wanted, file] = ["key", "to", "file"].map(|name| args.text(name).unwrap_or_default());
        let git = |words: &[&str]| {
            words
                .iter()
                .fold(format!("git config --file {}", quote(file)), |line, word| format!("{line} {}", quote(word)))
        };
        let found = host.sh(&git(&["--get", key])).await?;
        let now = match found.code {
            0 => Some(found.stdout.trim_end()),
            1 => None,
            code => return Err(Failure::new(format!("can't read {key}")).with_output(Some(code), found.stderr)),
        };
        if now == Some(wanted) {
            return Ok(Vec::new());
        }
        // An undo is journaled before its change is made, so it must also work if the change never happened.
        let undo = match now {
            Some(old) => Script::new(git(&[key, old])),
            None => Script { ok_codes: vec![0, 5], ..Script::new(git(&["--unset", key])) },
        };
        let line = |value: &str| format!("{key} = {value}\n");
        let diff = Diff { path: file.into(), before: now.map(line).unwrap_or_default(), after: line(wanted) };
        let change = Change::new(format!("set {key}"), Op::script(Script::new(git(&[key, wanted]))));
        Ok(vec![Change { diff: Some(diff), ..change.with_undo(Op::script(undo)) }])
    }
}

const RECIPE: &str = r#"
param file: string
step branch {
  git_config "init.defaultBranch", to: "main", file: file
  check false, else: "a failure, to show the undo"
}"#;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let signature = Signature::new("git_config", "Sets one key of a git configuration file.")
        .value("key", Type::String, "The key, such as `user.name`.")
        .required("to", Type::String, "Its value.")
        .required("file", Type::String, "The file.");
    let kflow = Kflow::builder().action(GitConfig(signature)).build();

    let (scratch, original) = (tempfile::tempdir()?, "[init]\n\tdefaultBranch = trunk\n");
    let file = scratch.path().join("gitconfig");
    std::fs::write(&file, original)?;
    let plan = kflow.load_text("branch.kf", RECIPE)?.plan(Inputs::new().set("file", file.display().to_string()))?;

    let preview = kflow.dry_run(plan.clone()).observer(|event| {
        if let kflow::Event::StepFinished(step) = event {
            print!("{}", step.changes[0].diff.as_deref().unwrap_or_default());
        }
    });
    assert_eq!(preview.await?.counts[&Status::Failed], 1);

    let outcome = kflow.run(plan).await?;
    println!("undone: {:?}", outcome.undos[0].undone);
    assert_eq!((outcome.verdict, std::fs::read_to_string(&file)?.as_str()), (Verdict::Failed, original));
    Ok(())
}
