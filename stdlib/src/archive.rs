//! What the names in an archive come to, once it is unpacked.

use std::collections::BTreeSet;

use kflow_lang::Language;
use rhai::{Array, Dynamic, Map};

use crate::Fallible;

pub fn install(language: &mut Language) {
    let doc = "The `files` and `folders` that an archive with these names makes, without the first `strip` folders of \
               each. A name that leads outside is an error.";
    language.function("archive_paths", &["names", "strip"], doc, paths);
}

fn paths(names: Array, strip: i64) -> Fallible<Map> {
    let (mut files, mut folders) = (BTreeSet::new(), BTreeSet::new());
    for name in names.iter().map(Dynamic::to_string) {
        // tar counts a leading `.` as a folder.
        let parts: Vec<_> = name.split('/').filter(|part| !part.is_empty()).collect();
        if name.starts_with('/') || parts.contains(&"..") {
            return Err(format!("the archive would write outside its folder, at {name}").into());
        }
        if name.contains('\\') || parts.len() > 256 {
            return Err(
                format!("the archive's name {name} is too deep, or has a backslash or control character").into()
            );
        }
        let kept: Vec<_> = parts.into_iter().skip(strip.max(0) as usize).filter(|part| *part != ".").collect();
        for length in 1..=kept.len() {
            let is_file = length == kept.len() && !name.ends_with('/');
            if is_file { &mut files } else { &mut folders }.insert(kept[..length].join("/"));
        }
    }
    if let Some(link) = files.intersection(&folders).next() {
        return Err(format!("the archive could write outside its folder, through its link {link}").into());
    }
    let list = |names: BTreeSet<String>| Dynamic::from_array(names.into_iter().map(Dynamic::from).collect());
    Ok(Map::from([("files".into(), list(files)), ("folders".into(), list(folders))]))
}
