//! The recipes that are built in, by their names.

use std::path::Path;

use kflow::lang::did_you_mean;
use kflow::{Kflow, Recipe};

use crate::refusal::Refusal;

pub fn text(name: &str) -> Option<&'static str> {
    kflow_stdlib::recipes().iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}

/// The recipe in `file`, or if there is none, the shipped one of that name. A folder of that name is no obstacle.
pub fn load(kflow: &Kflow, file: &Path) -> Result<Recipe, Refusal> {
    let is_name = |name: &&str| !name.contains(['/', '.']) && (file.is_dir() || !file.exists());
    let Some(name) = file.to_str().filter(is_name) else { return Ok(kflow.load(file)?) };
    let Some(text) = text(name) else {
        let names = || kflow_stdlib::recipes().iter().map(|(name, _)| *name);
        let all = || format!("the shipped ones are {}", names().collect::<Vec<_>>().join(", "));
        let hint = did_you_mean(name, names()).unwrap_or_else(all);
        return Err(Refusal::new(format!("there is no file or shipped recipe `{name}`; {hint}")));
    };
    Ok(kflow.load_text(&format!("{name}.kf"), text)?)
}
