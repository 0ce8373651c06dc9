//! Operators and conversions where Rhai's own would hide a mistake, or don't know kflow's types.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::time::Duration;

use rhai::{Array, Dynamic, Engine, FnPtr, ImmutableString, NativeCallContext as Call};

use super::context::{Native, hole_text};
use crate::size::Size;
use crate::syntax::duration_of;
use crate::value::{HostName, Value};

fn both(left: Dynamic, right: Dynamic) -> Result<(Value, Value), String> {
    Ok((Value::from_dynamic(left)?, Value::from_dynamic(right)?))
}

fn integer(value: &Value) -> Option<i128> {
    match value {
        Value::Int(number) => Some((*number).into()),
        Value::Unsigned(number) => Some((*number).into()),
        _ => None,
    }
}

fn float(value: &Value) -> Option<f64> {
    if let Value::Float(number) = value { Some(*number) } else { integer(value).map(|number| number as f64) }
}

fn order(left: &Value, right: &Value) -> Result<Ordering, String> {
    let order = match (left, right) {
        (Value::Text(a), Value::Text(b)) | (Value::Host(a), Value::Host(b)) => Some(a.cmp(b)),
        (Value::Duration(a), Value::Duration(b)) => Some(a.cmp(b)),
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        _ => integer(left)
            .zip(integer(right))
            .map(|(a, b)| a.cmp(&b))
            .or_else(|| float(left)?.partial_cmp(&float(right)?)),
    };
    order.ok_or_else(|| {
        let hint = match (left, right) {
            (Value::Result(_), _) | (_, Value::Result(_)) => "; use its .text or .code",
            (Value::Host(_), Value::Text(_)) | (Value::Text(_), Value::Host(_)) => "; use the host's .name",
            (Value::Text(_), other) | (other, Value::Text(_)) if float(other).is_some() => {
                "; convert the string with parse_int()"
            }
            _ => "",
        };
        format!("{} can't be compared with {}{hint}", left.type_name(), right.type_name())
    })
}

/// Values of different types are an error and not unequal, except that anything may be compared with `()`.
fn equal(left: Dynamic, right: Dynamic) -> Result<bool, String> {
    if left.is_unit() || right.is_unit() {
        return Ok(left.is_unit() && right.is_unit());
    }
    let (left, right) = both(left, right)?;
    if left.type_name() == right.type_name() { Ok(left == right) } else { Ok(order(&left, &right)?.is_eq()) }
}

fn duration(millis: f64) -> Native<Duration> {
    Ok(duration_of(millis).ok_or("a duration must be between 0s and a hundred years")?)
}

fn millis(duration: Duration) -> f64 {
    duration.as_millis() as f64
}

fn add(left: Dynamic, right: Dynamic) -> Native {
    let is_host = |value: &Dynamic| value.is::<HostName>();
    if (left.is_array() || is_host(&left)) && (right.is_array() || is_host(&right)) {
        let items = |value: Dynamic| if value.is_array() { value.cast::<Array>() } else { vec![value] };
        let mut seen = HashSet::new();
        // Lists are joined, and a host is kept once, which makes `web + db` a union.
        let is_new = |item: &Dynamic| item.read_lock::<HostName>().is_none_or(|host| seen.insert(host.0.clone()));
        return Ok(items(left).into_iter().chain(items(right)).filter(is_new).collect::<Array>().into());
    }
    let sum = match both(left, right)? {
        (Value::Int(a), Value::Int(b)) => Value::Int(a.checked_add(b).ok_or("the sum is too large")?),
        (Value::Duration(a), Value::Duration(b)) => duration(millis(a) + millis(b))?.into(),
        (Value::Map(a), Value::Map(b)) => Value::Map(a.into_iter().chain(b).collect()),
        (a, b) if a.as_text().is_some() || b.as_text().is_some() => {
            Value::Text([hole_text(&a)?, hole_text(&b)?].concat())
        }
        (a @ Value::Float(_), b) | (b, a @ Value::Float(_)) if float(&b).is_some() => {
            Value::Float([a, b].iter().filter_map(float).sum())
        }
        (Value::Unsigned(_), _) | (_, Value::Unsigned(_)) => return Err("the sum is too large".into()),
        (a, b) => return Err(format!("{} can't be added to {}", b.type_name(), a.type_name()).into()),
    };
    Ok(sum.into_dynamic())
}

fn without(items: Array, unwanted: Array) -> Native<Array> {
    let key = |item: &Dynamic| Value::from_dynamic(item.clone()).map(|value| (value.type_name(), value.to_string()));
    let unwanted = unwanted.iter().map(key).collect::<Result<HashSet<_>, _>>()?;
    let mut kept = Array::new();
    for item in items {
        if !unwanted.contains(&key(&item)?) {
            kept.push(item);
        }
    }
    Ok(kept)
}

/// A stable sort that passes on the comparison's errors. Rhai's drops them, and the standard library's may panic.
fn sort(items: &mut Array, mut compare: impl FnMut(&Dynamic, &Dynamic) -> Native<Ordering>) -> Native<()> {
    fn merge_sort(mut items: Array, compare: &mut impl FnMut(&Dynamic, &Dynamic) -> Native<Ordering>) -> Native<Array> {
        if items.len() < 2 {
            return Ok(items);
        }
        let mut second = merge_sort(items.split_off(items.len() / 2), compare)?.into_iter().peekable();
        let mut merged = Array::new();
        for item in merge_sort(items, compare)? {
            while let Some(other) = second.peek()
                && compare(&item, other)?.is_gt()
            {
                merged.extend(second.next());
            }
            merged.push(item);
        }
        merged.extend(second);
        Ok(merged)
    }
    *items = merge_sort(items.clone(), &mut compare)?;
    Ok(())
}

fn natural(left: &Dynamic, right: &Dynamic) -> Native<Ordering> {
    let (left, right) = both(left.clone(), right.clone())?;
    Ok(order(&left, &right)?)
}

pub fn register(engine: &mut Engine) {
    engine.register_fn("kf_equal", |a: Dynamic, b: Dynamic| -> Native<bool> { Ok(equal(a, b)?) });
    engine.register_fn("kf_order", |a: Dynamic, b: Dynamic| natural(&a, &b).map(|order| order as i64));
    engine.register_fn("kf_add", |left: Dynamic, right: Dynamic| -> Native {
        // Maps may share keys, so their sum is measured once it is made.
        if !left.is_map() {
            Size::of_dynamic(&left)?.plus(Size::of_dynamic(&right)?)?;
        }
        add(left, right)
    });
    engine.register_fn("kf_addend", |value: Dynamic| -> Native {
        if value.is_unit() { Err("there is nothing here to add; give a fallback with `??`".into()) } else { Ok(value) }
    });
    engine.register_fn("-", without);
    engine.register_fn("-", |hosts: Array, host: HostName| without(hosts, vec![Dynamic::from(host)]));
    // `contains` and `index_of` compare with these.
    let by_name = || -> Native<bool> { Err("a host can't be compared with a string; use the host's .name".into()) };
    engine.register_fn("==", |a: HostName, b: HostName| a == b);
    engine.register_fn("==", move |_: HostName, _: ImmutableString| by_name());
    engine.register_fn("==", move |_: ImmutableString, _: HostName| by_name());
    engine.register_fn("==", |a: Duration, b: Duration| a == b);
    register_durations(engine);
    register_conversions(engine);

    engine.register_fn("sort", |items: &mut Array| sort(items, natural));
    engine.register_fn("sort_desc", |items: &mut Array| sort(items, |a, b| natural(b, a)));
    for name in ["sort", "sort_by"] {
        engine.register_fn(name, |call: Call, items: &mut Array, closure: FnPtr| {
            sort(items, |a, b| {
                let verdict: Dynamic = closure.call_within_context(&call, (a.clone(), b.clone()))?;
                let by_bool = verdict.as_bool().map(|first| if first { Ordering::Less } else { Ordering::Greater });
                Ok(verdict
                    .as_int()
                    .map(|sign| sign.cmp(&0))
                    .or(by_bool)
                    .map_err(|_| "a sort's closure must give an int or a bool")?)
            })
        });
    }
}

fn register_durations(engine: &mut Engine) {
    engine.register_fn("+", |a: Duration, b: Duration| duration(millis(a) + millis(b)));
    engine.register_fn("-", |a: Duration, b: Duration| duration(millis(a) - millis(b)));
    engine.register_fn("*", |a: Duration, b: i64| duration(millis(a) * b as f64));
    engine.register_fn("*", |a: i64, b: Duration| duration(a as f64 * millis(b)));
    engine.register_fn("*", |a: Duration, b: f64| duration(millis(a) * b));
    engine.register_fn("*", |a: f64, b: Duration| duration(a * millis(b)));
    engine.register_fn("/", |a: Duration, b: i64| duration(millis(a) / b as f64));
    engine.register_fn("/", |a: Duration, b: Duration| -> Native<i64> {
        Ok(a.as_millis().checked_div(b.as_millis()).ok_or("division by zero")? as i64)
    });
    engine.register_fn("min", |a: Duration, b: Duration| a.min(b));
    engine.register_fn("max", |a: Duration, b: Duration| a.max(b));
    engine.register_fn("seconds", |duration: Duration| duration.as_secs() as i64);
    engine.register_fn("millis", |duration: Duration| duration.as_millis() as i64);
}

fn register_conversions(engine: &mut Engine) {
    engine.register_fn("to_string", |duration: Duration| Value::Duration(duration).to_string());
    engine.register_fn("to_string", |host: HostName| host.0);
    engine.register_fn("to_string", |()| -> Native<String> { Ok(hole_text(&Value::Unit)?) });
    for name in ["parse_int", "to_int"] {
        engine.register_fn(name, |text: &str| -> Native {
            let number = text.trim().parse().map(Value::Int).or_else(|_| text.trim().parse().map(Value::Unsigned));
            Ok(number.map_err(|_| format!("\"{text}\" is not a whole number"))?.into_dynamic())
        });
    }
    engine.register_fn("to_list", |range: Dynamic| -> Native {
        match Value::from_dynamic(range)? {
            list @ Value::List(_) => Ok(list.into_dynamic()),
            other => Err(format!("`to_list` takes a range, not {}", other.type_name()).into()),
        }
    });
    // Rhai's stepped range is an iterator, which a `for` statement could not hold.
    engine.register_fn("range", |from: i64, to: i64, step: i64| -> Native {
        if step == 0 {
            return Err("the step of a range can't be 0".into());
        }
        let numbers = std::iter::successors(Some(from), |number| number.checked_add(step));
        Ok(Value::numbers(numbers.take_while(|&number| if step > 0 { number < to } else { number > to }))?
            .into_dynamic())
    });
}
