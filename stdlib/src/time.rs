//! Points in time, as seconds since 1970.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use kflow_lang::Language;

use crate::Fallible;

pub fn install(language: &mut Language) {
    language
        .function(
            "now",
            &[],
            "This machine's time in Unix seconds. Call it in a step: a constant is computed again on resume.",
            || Timestamp::now().as_second(),
        )
        .function("parse_time", &["text"], "Unix seconds of an RFC 3339 time, or of a date that openssl prints.", parse)
        .function("format_time", &["seconds"], "Unix seconds as an RFC 3339 time in UTC.", |seconds: i64| {
            format(seconds, "%Y-%m-%dT%H:%M:%SZ")
        })
        .function("format_time", &["seconds", "format"], "Unix seconds in a `strftime` format, in UTC.", format);
}

fn parse(text: &str) -> Fallible<i64> {
    let text = text.trim();
    let from_openssl = || Offset::UTC.to_timestamp(DateTime::strptime("%b %e %H:%M:%S %Y GMT", text)?);
    let time = text.parse::<Timestamp>().or_else(|_| from_openssl());
    Ok(time.map_err(|_| format!("\"{text}\" is not a time such as 2030-01-31T12:00:00Z"))?.as_second())
}

fn format(seconds: i64, format: &str) -> Fallible<String> {
    let text = Timestamp::from_second(seconds).and_then(|time| jiff::fmt::strtime::format(format, time));
    text.map_err(|error| error.to_string().into())
}
