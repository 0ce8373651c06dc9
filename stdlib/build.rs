//! Lists `modules/*.kf` and `recipes/*.kf` for embedding, so that adding a file is all it takes.
//!
//! `recipes` is a link to the workspace's folder. `cargo package` follows it, so a published crate holds the files.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for folder in ["modules", "recipes"] {
        println!("cargo::rerun-if-changed={folder}");
        let mut names = Vec::new();
        for entry in fs::read_dir(root.join(folder)).map_err(|error| format!("cannot list {folder}: {error}"))? {
            let file = entry?.file_name();
            let name = file.to_str().and_then(|file| file.strip_suffix(".kf"));
            names.extend(name.filter(|name| !name.starts_with('.')).map(String::from));
        }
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
