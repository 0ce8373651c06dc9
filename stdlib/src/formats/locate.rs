//! Finds the line of a part of a document: each parser says where it is when a visitor fails, so one fails there.

use std::fmt;

use kflow_lang::Key;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Format, without_mark};

/// The line, from 1, on which the part at `path` starts.
pub fn line_of(format: Format, text: &str, path: &[Key]) -> Option<usize> {
    let (text, seek) = (without_mark(text), Seek(path));
    match format {
        Format::Json => Some(seek.deserialize(&mut serde_json::Deserializer::from_str(text)).err()?.line()),
        Format::Toml => {
            let start = seek.deserialize(text.parse::<toml_edit::de::Deserializer>().ok()?).err()?.span()?.start;
            Some(text.get(..start)?.matches('\n').count() + 1)
        }
        Format::Yaml => {
            let error = serde_saphyr::with_deserializer_from_str_with_options(
                text,
                super::yaml::options(super::yaml::Tags::Ignore),
                |document| seek.deserialize(document),
            )
            .err()?;
            usize::try_from(error.location()?.line()).ok()
        }
    }
}

/// Fails at the end of the path. For the entry of a map, that is at its key.
#[derive(Clone, Copy)]
struct Seek<'a>(&'a [Key]);

/// Reads a key, and says whether it is the next of the path.
struct SeekKey<'a>(&'a [Key]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list or a map")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let [Key::Index(index), rest @ ..] = self.0 else { return Err(A::Error::custom("here")) };
        for _ in 0..*index {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Seek(rest)).map(drop)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(is_next) = entries.next_key_seed(SeekKey(self.0))? {
            if is_next {
                return entries.next_value_seed(Seek(&self.0[1..]));
            }
            entries.next_value::<IgnoredAny>()?;
        }
        Err(A::Error::custom("here"))
    }
}

impl<'de> DeserializeSeed<'de> for SeekKey<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        let key: String = serde::Deserialize::deserialize(deserializer)?;
        match self.0 {
            [Key::Name(next), _, ..] => Ok(*next == key),
            [Key::Name(last)] if *last != key => Ok(false),
            _ => Err(D::Error::custom("here")),
        }
    }
}
