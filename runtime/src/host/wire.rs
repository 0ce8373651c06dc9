//! Requests and replies. A request is a call of a shell function; a reply is a list of frames.
//!
//! A frame is any bytes, then a line with the shell's random mark and a tag. No command on the host knows the mark.

use std::fmt::Write;
use std::time::Duration;

use kflow_lang::CommandResult;
use kflow_lang::shell::quote;

use crate::failure::Failure;

/// A call of one function of the host's program.
#[derive(Clone)]
pub(super) struct Call {
    pub text: String,
    /// The function is in the part of the program that is sent on demand.
    pub changing: bool,
    /// It may be sent again when the link turns out to be dead.
    pub is_repeatable: bool,
}

impl Call {
    pub fn reading(function: &str) -> Call {
        Call { text: function.into(), changing: false, is_repeatable: true }
    }

    pub fn changing(function: &str) -> Call {
        Call { text: function.into(), changing: true, is_repeatable: true }
    }

    pub fn once(self) -> Call {
        Call { is_repeatable: false, ..self }
    }

    /// Makes what the function prints on stderr the reply's complaint.
    pub fn query(self) -> Call {
        Call { text: format!("k_query {}", self.text), ..self }
    }

    pub fn arg(mut self, value: impl AsRef<str>) -> Call {
        self.text.push(' ');
        self.text.push_str(&quote(value.as_ref()));
        self
    }

    pub fn args(self, values: impl IntoIterator<Item = impl AsRef<str>>) -> Call {
        values.into_iter().fold(self, Call::arg)
    }

    /// Adds the words of another call as arguments.
    pub fn around(self, inner: &Call) -> Call {
        Call { text: format!("{} {}", self.text, inner.text), ..self }
    }

    /// Makes the next call too, if this one succeeds.
    pub fn and(mut self, next: Call) -> Call {
        self.text.extend([" && ", &next.text]);
        self
    }

    /// Adds a time in the host's unit, hundredths of a second. No time is an empty word.
    pub fn time(self, time: Option<Duration>) -> Call {
        const A_YEAR: u128 = 365 * 24 * 3600 * 100;
        self.arg(time.map(|time| time.as_millis().div_ceil(10).min(A_YEAR).to_string()).unwrap_or_default())
    }
}

/// A `printf` format that prints exactly these bytes.
pub(super) fn printf_format(bytes: &[u8]) -> String {
    let mut format = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b'%' => format.push_str("%%"),
            b'\\' | b'\'' | 0..=8 | 11..=31 | 127.. => write!(format, "\\{byte:03o}").expect("a String takes any text"),
            _ => format.push(byte.into()),
        }
    }
    format
}

pub(super) struct Frame {
    pub tag: String,
    pub bytes: Vec<u8>,
}

impl Frame {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}

#[derive(Default)]
pub(super) struct Reply {
    pub frames: Vec<Frame>,
    pub succeeded: bool,
    pub complaint: String,
}

/// How a command or a change ended, in the host's words.
pub(super) struct Ending {
    pub verdict: String,
    pub result: CommandResult,
}

impl Reply {
    pub fn has(&self, tag: &str) -> bool {
        self.frames.iter().any(|frame| frame.tag == tag)
    }

    pub fn text(&self, tag: &str) -> Option<String> {
        self.frames.iter().find(|frame| frame.tag == tag).map(Frame::text)
    }

    pub fn take(&mut self, tag: &str) -> Option<Vec<u8>> {
        let position = self.frames.iter().position(|frame| frame.tag == tag)?;
        Some(self.frames.remove(position).bytes)
    }

    /// The replies to those parts of a request that were carried out.
    pub fn into_parts(self) -> Vec<Reply> {
        let (mut parts, mut frames) = (Vec::new(), Vec::new());
        for frame in self.frames {
            match frame.tag.strip_prefix("part ") {
                Some(code) => parts.push(Reply::ended_by(&frame, code, std::mem::take(&mut frames))),
                None => frames.push(frame),
            }
        }
        parts
    }

    pub fn ended_by(last: &Frame, code: &str, frames: Vec<Frame>) -> Reply {
        Reply { frames, succeeded: code == "0", complaint: last.text() }
    }

    /// Fails with the host's complaint unless the function succeeded.
    pub fn checked(self, doing: &str) -> Result<Reply, Failure> {
        if self.succeeded { Ok(self) } else { Err(self.failure(doing)) }
    }

    pub fn failure(&self, doing: &str) -> Failure {
        Failure::new(format!("can't {doing}: {}", last_line(&self.complaint).unwrap_or("the host gave no reason")))
    }

    pub fn ending(&mut self) -> Option<Ending> {
        let exit = self.text("exit")?;
        let (code, verdict) = exit.split_once(' ')?;
        let truncated = self.has("head out") || self.has("head err") || self.has("erased");
        let (stdout, stderr) = (self.stream("out"), self.stream("err"));
        Some(Ending {
            verdict: verdict.into(),
            result: CommandResult { code: code.parse().ok()?, stdout, stderr, truncated },
        })
    }

    fn stream(&mut self, name: &str) -> String {
        let mut text = |tag: &str| self.take(tag).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let last = text(name).unwrap_or_default();
        let Some(first) = text(&format!("head {name}")) else { return last };
        // Only whole lines are kept, because half a secret would escape redaction.
        let first = first.rsplit_once('\n').map_or("", |(whole, _)| whole);
        let last = last.split_once('\n').map_or("", |(_, whole)| whole);
        format!("{first}\n[output left out]\n{last}")
    }
}

pub(super) fn last_line(text: &str) -> Option<&str> {
    text.lines().map(str::trim).rfind(|line| !line.is_empty())
}

/// Both streams, for a failure's report.
pub(super) fn printed(result: &CommandResult) -> String {
    let separator = if result.stdout.is_empty() || result.stdout.ends_with('\n') { "" } else { "\n" };
    [&result.stdout, separator, &result.stderr].concat()
}
