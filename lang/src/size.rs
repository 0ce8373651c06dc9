//! How large a value is, or would be. What can make a value grow asks here before it allocates.

use rhai::{Array, Dynamic, EvalAltResult, FnPtr, Position};

use crate::limits::{HELD_BYTES, ITEMS, TEXT_BYTES, VALUE_DEPTH};
use crate::shell::Command;
use crate::value::{CommandResult, Value};

/// What a value holds, at all depths together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    items: usize,
    entries: usize,
    bytes: usize,
}

/// The limit that a value is past. As an evaluation's error, `try` can't catch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Excess {
    #[error("the value has more than {ITEMS} items or {} MiB of text", TEXT_BYTES >> 20)]
    Value,
    #[error("lists and maps nest more than {VALUE_DEPTH} deep")]
    Depth,
    #[error("closures hold one another more than {VALUE_DEPTH} deep")]
    Closures,
    #[error("the values up to here take more than {} MiB together", HELD_BYTES >> 20)]
    Total,
}

impl From<Excess> for String {
    fn from(excess: Excess) -> String {
        excess.to_string()
    }
}

impl From<Excess> for Box<EvalAltResult> {
    fn from(excess: Excess) -> Self {
        Box::new(EvalAltResult::ErrorDataTooLarge(excess.to_string(), Position::NONE))
    }
}

impl Size {
    pub fn of_text(bytes: usize) -> Result<Size, Excess> {
        Size::default().plus(Size { bytes, ..Size::default() })
    }

    pub fn of(value: &Value) -> Result<Size, Excess> {
        Size::default().with_value(value, 0)
    }

    /// What a closure has captured is not counted, since it is shared with the variables.
    pub fn of_dynamic(value: &Dynamic) -> Result<Size, Excess> {
        Size::default().with_dynamic(value, 0, false)
    }

    /// Closures are freed recursively, so a chain of them must stay short.
    pub(crate) fn of_closure(closure: &Dynamic) -> Result<Size, Excess> {
        Size::default().with_dynamic(closure, 0, true).map_err(|excess| match excess {
            Excess::Depth => Excess::Closures,
            other => other,
        })
    }

    /// Refuses JSON, YAML or TOML with too many values, which would take far more memory parsed than it does as text.
    pub fn check_data(text: &str) -> Result<(), Excess> {
        let (mut values, mut in_value, mut in_string, mut escaped) = (0, false, false, false);
        for byte in text.bytes() {
            match byte {
                _ if std::mem::take(&mut escaped) => {}
                b'\\' if in_string => escaped = true,
                b'"' if in_string => in_string = false,
                _ if in_string => {}
                b',' | b'\n' | b']' | b'}' => in_value = false,
                b' ' | b'\t' | b'\r' => {}
                _ => {
                    values += usize::from(!in_value);
                    (in_value, in_string) = (byte != b'[' && byte != b'{', byte == b'"');
                }
            }
        }
        if values > 2 * ITEMS + 1 { Err(Excess::Value) } else { Ok(()) }
    }

    pub fn plus(self, other: Size) -> Result<Size, Excess> {
        let sum = Size {
            items: self.items.saturating_add(other.items),
            entries: self.entries.saturating_add(other.entries),
            bytes: self.bytes.saturating_add(other.bytes),
        };
        if sum.items > ITEMS || sum.entries > ITEMS || sum.bytes > TEXT_BYTES { Err(Excess::Value) } else { Ok(sum) }
    }

    /// This list with `count` more items of that size.
    pub fn plus_items(self, item: Size, count: usize) -> Result<Size, Excess> {
        let [items, entries, bytes] = [item.items + 1, item.entries, item.bytes].map(|one| one.saturating_mul(count));
        self.plus(Size { items, entries, bytes })
    }

    /// About how many bytes of memory it takes.
    pub fn weight(self) -> usize {
        48 * self.items + 96 * self.entries + self.bytes
    }

    fn with_text(self, bytes: usize) -> Result<Size, Excess> {
        self.plus(Size { bytes, ..Size::default() })
    }

    fn with_members(self, items: usize, entries: usize, depth: usize) -> Result<Size, Excess> {
        if depth >= VALUE_DEPTH && items + entries > 0 {
            return Err(Excess::Depth);
        }
        self.plus(Size { items, entries, bytes: 0 })
    }

    fn with_value(self, value: &Value, depth: usize) -> Result<Size, Excess> {
        match value {
            Value::Text(text) => self.with_text(text.len()),
            Value::Command(command) => self.with_text(command.script().len()),
            Value::Result(result) => self.with_result(result, depth),
            Value::List(items) => {
                let size = self.with_members(items.len(), 0, depth)?;
                items.iter().try_fold(size, |size, item| size.with_value(item, depth + 1))
            }
            Value::Map(entries) => {
                let size = self.with_members(0, entries.len(), depth)?;
                entries
                    .iter()
                    .try_fold(size, |size, (key, item)| size.with_text(key.len())?.with_value(item, depth + 1))
            }
            _ => Ok(self),
        }
    }

    /// A result by itself is as large as the host's limit on output lets it be.
    fn with_result(self, result: &CommandResult, depth: usize) -> Result<Size, Excess> {
        let bytes = result.stdout.len() + result.stderr.len();
        self.with_text(if depth == 0 { bytes.min(TEXT_BYTES) } else { bytes })
    }

    fn with_dynamic(self, value: &Dynamic, depth: usize, captures: bool) -> Result<Size, Excess> {
        if value.is_shared() {
            // One that is being changed right now can't be read.
            return value.read_lock::<Dynamic>().map_or(Ok(self), |inner| self.with_dynamic(&inner, depth, captures));
        }
        if let Ok(text) = value.as_immutable_string_ref() {
            self.with_text(text.len())
        } else if let Ok(entries) = value.as_map_ref() {
            let size = self.with_members(0, entries.len(), depth)?;
            entries
                .iter()
                .try_fold(size, |size, (key, item)| size.with_text(key.len())?.with_dynamic(item, depth + 1, captures))
        } else if let Ok(items) = value.as_array_ref() {
            let size = self.with_members(items.len(), 0, depth)?;
            items.iter().try_fold(size, |size, item| size.with_dynamic(item, depth + 1, captures))
        } else if let Some(closure) = captures.then(|| value.read_lock::<FnPtr>()).flatten() {
            let size = self.with_members(closure.curry().len(), 0, depth)?;
            closure.curry().iter().try_fold(size, |size, item| size.with_dynamic(item, depth + 1, captures))
        } else if let Some(result) = value.read_lock::<CommandResult>() {
            self.with_result(&result, depth)
        } else {
            self.with_text(value.read_lock::<Command>().map_or(0, |command| command.script().len()))
        }
    }
}

/// Collects a list for an expression, and stops as soon as it is too large.
pub fn list_of<T: Into<Dynamic>>(items: impl IntoIterator<Item = T>) -> Result<Array, Box<EvalAltResult>> {
    try_list_of(items.into_iter().map(|item| Ok(item.into())))
}

pub(crate) fn try_list_of(
    items: impl Iterator<Item = Result<Dynamic, Box<EvalAltResult>>>,
) -> Result<Array, Box<EvalAltResult>> {
    let (mut list, mut size) = (Array::new(), Size::default());
    for item in items {
        let item = item?;
        size = size.with_members(1, 0, 0)?.with_dynamic(&item, 1, false)?;
        list.push(item);
    }
    Ok(list)
}

/// Counts the values that one step, or the building of the graph, keeps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total(usize);

impl Total {
    pub fn add(&mut self, value: &Value) -> Result<(), Excess> {
        // A value that was given from outside may be larger than one that an expression can make.
        self.0 += Size::of(value).map_or(TEXT_BYTES, Size::weight);
        if self.0 > HELD_BYTES { Err(Excess::Total) } else { Ok(()) }
    }
}
