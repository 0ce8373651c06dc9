//! Loads a recipe, runs it with a journal, and undoes it again.

use kflow::{Inputs, Kflow, Resume, Store, Verdict};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let scratch = tempfile::tempdir()?;
    let (site, store) = (scratch.path().join("site"), Store::new(scratch.path().join("state")));

    let kflow = Kflow::default();
    let recipe = kflow.load_text("hello.kf", include_str!("hello.kf"))?;
    let plan = recipe.plan(Inputs::new().set("folder", site.display().to_string()).set("port", 9090))?;
    let outcome = kflow.run(plan).store(store.clone()).await?;
    println!("{:?}: {:?}", outcome.verdict, outcome.counts);
    assert!(outcome.verdict == Verdict::Done && site.exists());

    kflow.roll_back(&store.open(&outcome.run)?, Resume::default())?.await?;
    assert!(!site.exists());
    Ok(())
}
