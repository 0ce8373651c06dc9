//! Follows a run's events, answers its question, stops it, and resumes it.

use kflow::{Event, Inputs, Kflow, Operator, Resume, Store, Verdict, async_trait};

const RECIPE: &str = r#"
step first { confirm "Begin?" }
step second { confirm "Go on?" }"#;

struct OnlyBegins;

#[async_trait]
impl Operator for OnlyBegins {
    async fn confirm(&self, step: &str, question: &str) -> bool {
        println!("{step} asks: {question}");
        question == "Begin?"
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let scratch = tempfile::tempdir()?;
    let (kflow, store) = (Kflow::default(), Store::new(scratch.path()));
    let run = kflow.run(kflow.load_text("questions.kf", RECIPE)?.plan(Inputs::new())?);

    let control = run.control();
    let run = run.store(store.clone()).operator(OnlyBegins).observer(move |event| {
        if let Event::StepFinished(step) = event {
            println!("{}: {:?}, stopping here", step.id, step.status);
            control.stop();
        }
    });
    let paused = run.await?;
    assert_eq!((paused.verdict, paused.not_run), (Verdict::Paused, 1));

    let resumed = kflow.resume(&store.open(&paused.run)?, Resume::default())?.approve("second");
    assert_eq!(resumed.await?.verdict, Verdict::Done);
    Ok(())
}
