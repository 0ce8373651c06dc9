//! Helpers for lists and maps.

use std::collections::HashSet;

use kflow_lang::size::Size;
use kflow_lang::{Language, Value};
use rhai::{Array, Dynamic, Map};

use crate::Fallible;

pub fn install(language: &mut Language) {
    language
        .function("get", &["map", "key", "default"], "The value at `key`, or `default` if it is absent or null.", get)
        .function(
            "dig",
            &["value", "path", "default"],
            "Follows a list of keys and list positions; `default` if any of them is absent or null.",
            dig,
        )
        .function(
            "merge",
            &["base", "other"],
            "Both maps in one, at every depth. `other` wins; lists are replaced.",
            merge,
        )
        .function("unique", &["list"], "The list without repeats, in order of first appearance.", unique)
        .function("flatten", &["lists"], "The items of each list, one after another.", flatten)
        .function("join", &["list", "separator"], "The items as one string, with `separator` between them.", join);
}

// Taking the collection by `&mut` is how a Rhai function avoids a copy of it.
fn get(map: &mut Map, key: &str, default: Dynamic) -> Dynamic {
    map.get(key).filter(|value| !value.is_unit()).cloned().unwrap_or(default)
}

fn dig(value: &mut Dynamic, path: Array, default: Dynamic) -> Fallible<Dynamic> {
    if !(value.is_map() || value.is_array() || value.is_unit()) {
        return Err(
            format!("dig() needs a map or a list, not {}", Value::from_dynamic(value.clone())?.type_name()).into()
        );
    }
    if !path.iter().all(|key| key.is_string() || key.is_int()) {
        return Err("the path of dig() holds strings and ints only".into());
    }
    Ok(follow(value, &path).unwrap_or(default))
}

fn follow(value: &Dynamic, path: &[Dynamic]) -> Option<Dynamic> {
    let Some((key, rest)) = path.split_first() else {
        return (!value.is_unit()).then(|| value.clone());
    };
    match key.as_int() {
        Ok(position) => follow(value.as_array_ref().ok()?.get(usize::try_from(position).ok()?)?, rest),
        Err(_) => follow(value.as_map_ref().ok()?.get(key.as_immutable_string_ref().ok()?.as_str())?, rest),
    }
}

fn merge(mut base: Map, other: Map) -> Map {
    for (key, value) in other {
        let merged = match base.remove(&key) {
            Some(old) if old.is_map() && value.is_map() => merge(old.cast(), value.cast()).into(),
            _ => value,
        };
        base.insert(key, merged);
    }
    base
}

fn unique(list: Array) -> Fallible<Array> {
    let mut seen = HashSet::new();
    let mut kept = Array::new();
    for item in list {
        // Values hold floats and so have no hash; their debug form tells any two apart.
        if seen.insert(format!("{:?}", Value::from_dynamic(item.clone())?)) {
            kept.push(item);
        }
    }
    Ok(kept)
}

fn flatten(lists: Array) -> Array {
    lists.into_iter().flat_map(|item| if item.is_array() { item.cast() } else { vec![item] }).collect()
}

fn join(list: Array, separator: &str) -> Fallible<String> {
    let separators = Size::of_text(list.len().saturating_sub(1).saturating_mul(separator.len()))?;
    list.iter().try_fold(separators, |size, item| size.plus(Size::of_dynamic(item)?))?;
    let texts = list.into_iter().map(|item| {
        let value = Value::from_dynamic(item)?;
        value.to_text().ok_or_else(|| format!("join() can't write {} as text", value.type_name()))
    });
    Ok(texts.collect::<Result<Vec<_>, String>>()?.join(separator))
}
