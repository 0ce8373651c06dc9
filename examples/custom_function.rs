//! Adds a function that recipes can call. `kflow` checks calls to it like any other.

use kflow::{Inputs, Kflow};

fn rack_of(address: &str) -> String {
    let last: u8 = address.rsplit('.').next().and_then(|last| last.parse().ok()).unwrap_or_default();
    format!("rack-{}", last / 16)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let kflow = Kflow::builder().function("rack_of", &["address"], "The rack that holds an address.", rack_of).build();

    let mistake = kflow.load_text("typo.kf", r#"step a { report rack_off("192.0.2.40") }"#).err().ok_or("no error")?;
    println!("{mistake}");

    let recipe = kflow.load_text("racks.kf", r#"step a { report rack_of("192.0.2.40") }"#)?;
    let outcome = kflow.run(recipe.plan(Inputs::new())?).await?;
    assert_eq!(outcome.findings[0].text, "rack-2");
    Ok(())
}
