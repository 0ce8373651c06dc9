//! In the place of Rhai's functions whose result can be many times the size of their arguments.

use rhai::{Array, Dynamic, Engine, EvalAltResult, FnPtr, ImmutableString, NativeCallContext as Call};

use super::context::Native;
use crate::size::{Size, list_of, try_list_of};

fn replace(text: &mut ImmutableString, old: &str, new: &str) -> Native<()> {
    if !text.is_empty() {
        let growth = new.len().saturating_sub(old.len());
        let more = if growth > 0 { text.matches(old).count().saturating_mul(growth) } else { 0 };
        Size::of_text(text.len().saturating_add(more))?;
        *text = text.replace(old, new).into();
    }
    Ok(())
}

fn pad_text(text: &mut ImmutableString, length: i64, padding: &str) -> Native<()> {
    let missing = usize::try_from(length).unwrap_or(0).saturating_sub(text.chars().count());
    if missing > 0 {
        let rounds = missing.checked_div(padding.chars().count()).ok_or("`pad` can't fill with an empty string")?;
        Size::of_text(text.len().saturating_add(rounds.saturating_mul(padding.len())))?;
        text.make_mut().extend(padding.chars().cycle().take(missing));
    }
    Ok(())
}

fn pad_list(list: &mut Array, length: i64, item: Dynamic) -> Native<()> {
    let missing = usize::try_from(length).unwrap_or(0).saturating_sub(list.len());
    Size::default().plus_items(Size::of_dynamic(&item)?, missing)?;
    list.resize(list.len() + missing, item);
    Ok(())
}

fn split(text: &str, separator: &str, most: Option<i64>, from_end: bool) -> Native<Array> {
    let most = most.map_or(usize::MAX, |most| usize::try_from(most).unwrap_or(0).max(1));
    match from_end {
        _ if text.is_empty() => list_of([text]),
        true => list_of(text.rsplitn(most, separator)),
        false => list_of(text.splitn(most, separator)),
    }
}

/// Calls a closure with each row. It may take the row's position as well, or nothing at all.
fn each<const N: usize>(call: &Call, closure: &FnPtr, rows: impl Iterator<Item = [Dynamic; N]>) -> Native<Array> {
    let is_other_count = |error: &EvalAltResult| matches!(error, EvalAltResult::ErrorFunctionNotFound(name, _) if name.starts_with(closure.fn_name()));
    let mut known_count = None;
    try_list_of(rows.zip(0i64..).map(|(row, position)| {
        let with = |row: [Dynamic; N], count: usize| {
            let arguments: Vec<_> = row.into_iter().chain([position.into()]).take(count).collect();
            closure.call_within_context::<Dynamic>(call, arguments)
        };
        if let Some(count) = known_count {
            return with(row, count);
        }
        for count in [N, N + 1] {
            match with(row.clone(), count) {
                Err(error) if is_other_count(&error) => {}
                given => {
                    known_count = Some(count);
                    return given;
                }
            }
        }
        with(row, 0)
    }))
}

pub fn register(engine: &mut Engine) {
    // Only `chars` and an index into a string give characters, which Rhai keeps apart from strings.
    engine.register_fn("replace", replace);
    engine.register_fn("replace", |text: &mut ImmutableString, old: char, new: &str| {
        replace(text, &old.to_string(), new)
    });
    engine.register_fn("pad", pad_list);
    engine.register_fn("pad", pad_text);
    engine.register_fn("pad", |text: &mut ImmutableString, length: i64, padding: char| {
        pad_text(text, length, &padding.to_string())
    });
    for (name, from_end) in [("split", false), ("split_rev", true)] {
        engine.register_fn(name, move |text: &str, at: &str| split(text, at, None, from_end));
        engine.register_fn(name, move |text: &str, at: char| split(text, &at.to_string(), None, from_end));
        engine.register_fn(name, move |text: &str, at: &str, most: i64| split(text, at, Some(most), from_end));
        engine.register_fn(name, move |text: &str, at: char, most: i64| {
            split(text, &at.to_string(), Some(most), from_end)
        });
    }
    engine.register_fn("split", |text: &str| list_of(text.split_whitespace().chain(text.is_empty().then_some(""))));
    engine.register_fn("to_chars", |text: &str| list_of(text.chars()));
    engine.register_fn("map", |call: Call, list: Array, closure: FnPtr| {
        each(&call, &closure, list.into_iter().map(|item| [item]))
    });
    engine.register_fn("zip", |call: Call, list: Array, other: Array, closure: FnPtr| {
        each(&call, &closure, list.into_iter().zip(other).map(|(one, other)| [one, other]))
    });
}
