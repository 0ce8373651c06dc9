//! The standard library of kflow: the `std` modules, the bundled recipes and the helper functions of expressions.

mod archive;
mod collections;
mod encoding;
pub mod formats;
pub mod jinja;
mod net;
mod openpgp;
mod password;
mod pattern;
mod text;
mod time;
mod version;

use kflow_lang::Language;

/// What a helper that can fail returns. A `String` converts into the error.
type Fallible<T> = Result<T, Box<rhai::EvalAltResult>>;

/// Adds every helper function and `std` module to `language`.
pub fn install(language: &mut Language) {
    archive::install(language);
    collections::install(language);
    encoding::install(language);
    net::install(language);
    openpgp::install(language);
    password::install(language);
    pattern::install(language);
    text::install(language);
    time::install(language);
    version::install(language);
    language.jinja(jinja::Jinja);
    for (name, text) in modules() {
        language.module(name, *text);
    }
    let lines = include_str!("../moved.txt").lines().filter(|line| !line.starts_with('#'));
    for (old, new) in lines.filter_map(|line| line.split_once(' ')) {
        language.moved(old, new.trim());
    }
}

/// The name and text of each `std` module, sorted by name. One in a folder is named `folder/name`.
pub fn modules() -> &'static [(&'static str, &'static str)] {
    include!(concat!(env!("OUT_DIR"), "/modules.rs"))
}

/// The name (without `.kf`) and text of each bundled recipe, sorted by name.
pub fn recipes() -> &'static [(&'static str, &'static str)] {
    include!(concat!(env!("OUT_DIR"), "/recipes.rs"))
}
