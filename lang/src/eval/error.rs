//! Puts Rhai's errors in the recipe's terms.

use rhai::EvalAltResult as Error;

use super::program::Program;
use crate::limits;
use crate::source::Span;
use crate::value::Value;
use crate::world::{EvalError, Fault};

/// `whole` is the expression that was evaluated. The error is placed at the innermost part of the same file, since a
/// failure inside another module is usually the caller's to mend.
pub fn translate(mut error: &Error, program: &Program, whole: Span) -> EvalError {
    let mut span = whole;
    loop {
        span = program.span_at(error.position()).filter(|inner| inner.file == whole.file).unwrap_or(span);
        match error {
            Error::ErrorInFunctionCall(_, _, inner, _) => error = inner,
            _ => return EvalError { fault: Fault::Failed(message(error)), span },
        }
    }
}

fn type_words(rhai_name: &str) -> &'static str {
    match rhai_name.trim().trim_start_matches('&') {
        "i64" | "u64" | "integer" | "number" => "an int",
        "f64" => "a float",
        "bool" => "a bool",
        "array" => "a list",
        "map" => "a map",
        "()" => "nothing",
        "Fn" => "a closure",
        "duration" => "a duration",
        "host" => "a host",
        "command" => "a command",
        "result" => "a command's result",
        name if name.starts_with("str") || name == "char" => "a string",
        name if name.starts_with("range") => "a range",
        _ => "this value",
    }
}

/// Rhai's signature is `name (type, type)`.
fn no_such_form(signature: &str) -> String {
    let (name, types) = signature.split_once(" (").unwrap_or((signature, ")"));
    if name.starts_with("anon$") {
        return "the closure has the wrong number of parameters".into();
    }
    let types: Vec<_> = types.strip_suffix(')').unwrap_or(types).split(", ").map(type_words).collect();
    let hint = if types.contains(&"a command's result") { "; for its output, add `.text`" } else { "" };
    format!("`{}` can't be used with {}{hint}", name.trim_start_matches("kf_"), types.join(" and "))
}

fn message(error: &Error) -> String {
    match error {
        Error::ErrorRuntime(thrown, _) if thrown.is_unit() => "`throw` was reached".into(),
        Error::ErrorRuntime(thrown, _) => {
            Value::from_dynamic(thrown.clone()).map_or_else(|why| why, |value| value.to_string())
        }
        Error::ErrorFunctionNotFound(signature, _) => no_such_form(signature),
        Error::ErrorPropertyNotFound(key, _) => {
            format!("the map has no key `{key}`; if it is optional, give a fallback with `??`")
        }
        Error::ErrorArrayBounds(length, index, _) => format!("there is no item {index} in a list of {length}"),
        Error::ErrorStringBounds(_, index, _) => format!("the string has no character {index}"),
        Error::ErrorIndexingType(types, _) => {
            format!("{} has no such member or item", type_words(types.split(" [").next().unwrap_or(types)))
        }
        Error::ErrorMismatchDataType(wanted, found, _) | Error::ErrorMismatchOutputType(wanted, found, _) => {
            match (type_words(wanted), type_words(found)) {
                ("an int", "a string") => "a list or string has no such member; its items are numbered from 0".into(),
                (wanted, found) => format!("expected {wanted}, found {found}"),
            }
        }
        Error::ErrorFor(_) => "`for` needs a list or a range; for a map, use .keys()".into(),
        Error::ErrorArithmetic(why, _) => why.to_lowercase(),
        Error::ErrorDataRace(..) => "a closure can't read the value that it is changing".into(),
        Error::ErrorTooManyOperations(_) => {
            format!("the expression did not end within {} operations", limits::OPERATIONS)
        }
        Error::ErrorStackOverflow(_) | Error::ErrorTerminated(..) => "functions call one another too deeply".into(),
        Error::ErrorDataTooLarge(excess, _) => excess.clone(),
        Error::ErrorSystem(_, cause) => cause.to_string(),
        _ => "this can't be evaluated".into(),
    }
}
