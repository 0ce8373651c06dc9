//! Lists the `.kf` files in `modules` and `recipes`, without their tests, so that adding a file is all it takes.
//!
//! `recipes` is a link to the workspace's folder. `cargo package` follows it, so a published crate holds the files.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The names of the files in `folder`, each after `prefix`. With `deep`, also those in the folders inside it.
fn list(folder: &Path, prefix: &str, deep: bool) -> Result<Vec<String>, Box<dyn Error>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).map_err(|error| format!("cannot list {}: {error}", folder.display()))? {
        let entry = entry?;
        let file = entry.file_name();
        match file.to_str().filter(|file| !file.starts_with('.') && !file.ends_with("_test.kf")) {
            Some(file) if deep && entry.path().is_dir() && file != "testing" => {
                names.extend(list(&entry.path(), &format!("{prefix}{file}/"), deep)?);
            }
            file => names.extend(file.and_then(|file| file.strip_suffix(".kf")).map(|name| format!("{prefix}{name}"))),
        }
    }
    Ok(names)
}

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for folder in ["modules", "recipes"] {
        println!("cargo::rerun-if-changed={folder}");
        let mut names = list(&root.join(folder), "", folder == "modules")?;
        names.sort();
        let mut table = String::new();
        for name in names {
            let path = format!("/{folder}/{name}.kf");
            writeln!(table, "({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))),")?;
        }
        fs::write(out.join(format!("{folder}.rs")), format!("&[\n{table}]"))?;
    }
    Ok(())
}
