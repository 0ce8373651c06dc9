//! Values for the journal, with each secret replaced by its name.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{REDACTED, Secrets};
use crate::failure::Failure;

/// Private-use characters around a name. An empty name stands for `OPEN` itself.
const OPEN: char = '\u{e000}';
const CLOSE: char = '\u{e001}';
/// The only key of a value that is kept whole in the vault.
const IN_VAULT: &str = "\u{e000}vault";

/// JSON without secrets. It is held as text, which takes a fraction of a tree's memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Json", into = "Json")]
pub(crate) struct Sealed(String);

impl From<Json> for Sealed {
    fn from(json: Json) -> Self {
        Self(json.to_string())
    }
}

impl From<Sealed> for Json {
    fn from(sealed: Sealed) -> Self {
        serde_json::from_str(&sealed.0).unwrap_or_default()
    }
}

impl Sealed {
    pub fn is_hidden(&self) -> bool {
        self.0.starts_with(&format!("{{\"{IN_VAULT}\""))
    }
}

/// A sealed value can't be opened.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Forgotten {
    #[error("this needs a secret value that was deleted when the run ended, or that its inventory no longer has")]
    Secret,
    #[error("a saved value can't be read: {0}")]
    Shape(#[from] serde_json::Error),
}

impl From<Forgotten> for Failure {
    fn from(forgotten: Forgotten) -> Self {
        Failure::new(forgotten.to_string())
    }
}

impl Secrets {
    pub fn seal(&self, value: &impl Serialize) -> Sealed {
        let json = serde_json::to_value(value).expect("journaled types have string keys");
        map_strings(json, &mut |text| Some(self.seal_text(&text))).unwrap_or_default().into()
    }

    /// Seals a value that may hold secrets not yet known, by moving all of it to the vault.
    pub fn hide(&self, value: &impl Serialize) -> Sealed {
        let sealed = self.seal(value);
        let name = self.known().deposit(sealed.0, false);
        serde_json::json!({ IN_VAULT: name }).into()
    }

    pub fn open<T: DeserializeOwned>(&self, sealed: &Sealed) -> Result<T, Forgotten> {
        let mut json: Json = serde_json::from_str(&sealed.0)?;
        if let Some(name) = json.get(IN_VAULT).and_then(Json::as_str) {
            let hidden = self.known().by_name.get(name).cloned().ok_or(Forgotten::Secret)?;
            json = serde_json::from_str(&hidden)?;
        }
        let json = map_strings(json, &mut |text| self.open_text(&text)).ok_or(Forgotten::Secret)?;
        Ok(serde_json::from_value(json)?)
    }

    /// Opens a value with a mark in the place of each secret that is not known.
    pub fn open_partly<T: DeserializeOwned>(&self, sealed: &Sealed) -> Result<T, Forgotten> {
        let known = self.known();
        let mut open =
            |text: String| fill(&text, |name| Some(known.by_name.get(name).map_or(REDACTED, String::as_str)));
        Ok(serde_json::from_value(map_strings(serde_json::from_str(&sealed.0)?, &mut open).ok_or(Forgotten::Secret)?)?)
    }

    pub fn seal_text(&self, text: &str) -> String {
        let escape = |plain: &str| plain.replace(OPEN, &format!("{OPEN}{CLOSE}"));
        let Some(matcher) = self.matcher() else { return escape(text) };
        let mut sealed = String::new();
        let mut done = 0;
        for found in matcher.find(text) {
            if found.start() >= done {
                sealed += &escape(&text[done..found.start()]);
                sealed += &format!("{OPEN}{}{CLOSE}", matcher.names[found.pattern().as_usize()]);
                done = found.end();
            }
        }
        sealed + escape(&text[done..]).as_str()
    }

    /// Seals the secrets that have become known since the value was sealed.
    pub fn seal_again(&self, sealed: &Sealed) -> Sealed {
        map_strings(sealed.clone().into(), &mut |text| Some(self.seal_text_again(&text))).unwrap_or_default().into()
    }

    pub fn seal_text_again(&self, sealed: &str) -> String {
        let mut pieces = sealed.split(OPEN);
        let first = self.seal_text(pieces.next().unwrap_or_default());
        let rest = pieces.filter_map(|piece| piece.split_once(CLOSE));
        rest.fold(first, |text, (name, plain)| format!("{text}{OPEN}{name}{CLOSE}{}", self.seal_text(plain)))
    }

    pub fn open_text(&self, sealed: &str) -> Option<String> {
        let known = self.known();
        fill(sealed, |name| known.by_name.get(name).map(String::as_str))
    }
}

/// Whether `text` is what `sealed` was made from, for all that can be told without the secrets.
pub(crate) fn fits(sealed: &str, text: &str) -> bool {
    let pattern = fill(&regex::escape(sealed), |_| Some(".+?")).map(|pattern| format!(r"(?s)\A{pattern}\z"));
    pattern.and_then(|pattern| regex::Regex::new(&pattern).ok()).is_some_and(|pattern| pattern.is_match(text))
}

fn fill<'a>(sealed: &str, lookup: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let mut pieces = sealed.split(OPEN);
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once(CLOSE)? {
            ("", rest) => text.extend([OPEN].into_iter().chain(rest.chars())),
            (name, rest) => text.extend([lookup(name)?, rest]),
        }
    }
    Some(text)
}

fn map_strings(json: Json, change: &mut impl FnMut(String) -> Option<String>) -> Option<Json> {
    Some(match json {
        Json::String(text) => Json::String(change(text)?),
        Json::Array(items) => items.into_iter().map(|item| map_strings(item, change)).collect::<Option<_>>()?,
        Json::Object(entries) => {
            let entries = entries.into_iter().map(|(key, value)| Some((change(key)?, map_strings(value, change)?)));
            Json::Object(entries.collect::<Option<_>>()?)
        }
        other => other,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::{prop_assert, prop_assert_eq, proptest};
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, ..Config::default() })]
        #[test]
        fn sealing_loses_nothing_and_keeps_no_secret(before in "[a\u{e000}\u{e001}'\n]{0,6}", key in "[XY'\u{e000}]{2,8}Z") {
            let secrets = Secrets::default();
            secrets.learn("param:key", &key);
            let value = vec![format!("{before}{key}{before}")];
            let sealed = secrets.seal(&value);
            prop_assert!(!sealed.0.contains('Z'));
            prop_assert_eq!(secrets.open::<Vec<String>>(&sealed).unwrap(), value.clone());
            prop_assert_eq!(secrets.open::<Vec<String>>(&secrets.hide(&value)).unwrap(), value.clone());
            prop_assert!(Secrets::default().open::<Vec<String>>(&sealed).is_err());
            prop_assert!(fits(&secrets.seal_text(&value[0]), &value[0]));
        }
    }
}
