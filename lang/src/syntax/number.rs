//! Numbers and durations.

use std::time::Duration;

use crate::value::Value;

/// What is wrong with a number, and the remedy.
pub type Mistake = (String, String);

pub fn parse_number(written: &str) -> Result<Value, Mistake> {
    let digits = written.replace('_', "");
    let too_large =
        |_| (format!("{written} is too large"), "numbers have 64 bits; put it in quotes to keep it as text".into());
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        if let Some(rest) =
            digits.strip_prefix(prefix).filter(|rest| !rest.is_empty() && rest.chars().all(|c| c.is_digit(radix)))
        {
            return u64::from_str_radix(rest, radix).map(Value::from).map_err(too_large);
        }
    }
    if digits.bytes().all(|digit| digit.is_ascii_digit()) {
        if digits.len() > 1 && digits.starts_with('0') {
            return Err(("a number can't start with 0".into(), format!("a file mode is a string: \"{written}\"")));
        }
        return digits.parse::<u64>().map(Value::from).map_err(too_large);
    }
    if let Some(number) = digits.parse().ok().filter(|number: &f64| number.is_finite()) {
        return Ok(Value::Float(number));
    }
    parse_duration(&digits).map(Value::Duration).ok_or_else(|| {
        let hint = if written.matches('.').count() > 1 {
            format!("addresses and versions are strings: \"{written}\"")
        } else {
            "durations use ms, s, m and h, as in 500ms or 1h30m; other text needs quotes".into()
        };
        (format!("`{written}` is not a number or a duration"), hint)
    })
}

/// Reads `500ms`, `1.5s` or `1h30m`.
pub fn parse_duration(mut text: &str) -> Option<Duration> {
    let is_digit = |letter: char| letter.is_ascii_digit() || letter == '.';
    let mut millis = 0.0;
    loop {
        let (amount, rest) = text.split_at(text.find(|letter| !is_digit(letter))?);
        let (unit, rest) = rest.split_at(rest.find(is_digit).unwrap_or(rest.len()));
        let (_, size) =
            [("ms", 1.0), ("s", 1e3), ("m", 6e4), ("h", 3.6e6)].into_iter().find(|(name, _)| *name == unit)?;
        millis += amount.parse::<f64>().ok()? * size;
        text = rest;
        if text.is_empty() {
            return duration_of(millis);
        }
    }
}

/// A duration of whole milliseconds, up to a century: adding it to the clock never overflows.
pub fn duration_of(millis: f64) -> Option<Duration> {
    (0.0..3.2e12).contains(&millis).then(|| Duration::from_millis(millis.round() as u64))
}
