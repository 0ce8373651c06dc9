//! When an OpenPGP public key expires (RFC 9580). It reads dates and verifies nothing: that is for apt to do.

use base64::prelude::{BASE64_STANDARD, Engine};
use kflow_lang::Language;
use rhai::Dynamic;

use crate::Fallible;

const SIGNATURE: u8 = 2;
const PUBLIC_KEY: u8 = 6;
const SIGNATURE_MADE: u8 = 2;
const KEY_LIFETIME: u8 = 9;
/// Only a signature that the key made on itself has these.
const KEY_FLAGS: u8 = 27;

pub fn install(language: &mut Language) {
    language.function(
        "key_expiry",
        &["text"],
        "When the last of the ASCII-armoured OpenPGP public keys in the text expires, in Unix seconds; `()` if one never does.",
        key_expiry,
    );
}

struct Key {
    made: i64,
    /// When the newest self-signature was made, and the lifetime that it gives; 0 is for ever.
    terms: (i64, i64),
}

fn key_expiry(text: &str) -> Fallible<Dynamic> {
    let keys = dearmor(text).and_then(|bytes| keys(&bytes)).filter(|keys| !keys.is_empty());
    let keys = keys.ok_or("this is not an ASCII-armoured OpenPGP public key")?;
    let ends: Option<Vec<_>> = keys.iter().map(|key| (key.terms.1 != 0).then_some(key.made + key.terms.1)).collect();
    Ok(ends.and_then(|ends| ends.into_iter().max()).map_or(Dynamic::UNIT, Dynamic::from))
}

fn dearmor(text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for block in text.split("-----BEGIN PGP PUBLIC KEY BLOCK-----").skip(1) {
        let lines = block.split_once("-----END")?.0.lines().map(str::trim);
        let body: String =
            lines.filter(|line| !(line.contains(':') || (line.starts_with('=') && line.len() == 5))).collect();
        bytes.extend(BASE64_STANDARD.decode(body).ok()?);
    }
    Some(bytes)
}

fn keys(mut bytes: &[u8]) -> Option<Vec<Key>> {
    let mut keys: Vec<Key> = Vec::new();
    while !bytes.is_empty() {
        match packet(&mut bytes)? {
            (PUBLIC_KEY, body) => keys.push(Key { made: number(&mut body.get(1..)?, 4)?, terms: (0, 0) }),
            // The types of signature that speak for a primary key.
            (SIGNATURE, [version @ (4 | 6), 0x10..=0x13 | 0x1f, _, _, rest @ ..]) => {
                let (key, mut rest) = (keys.last_mut()?, rest);
                let size = number(&mut rest, if *version == 4 { 2 } else { 4 })?;
                key.terms = key.terms.max(terms(take(&mut rest, size)?)?);
            }
            _ => {}
        }
    }
    Some(keys)
}

fn packet<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let head = *bytes.split_off_first()?;
    let (tag, size) = match head >> 6 {
        3 => (head & 0x3f, length(bytes)?),
        2 => (head >> 2 & 0x0f, number(bytes, 1 << (head & 3))?),
        _ => return None,
    };
    Some((tag, take(bytes, size)?))
}

fn terms(mut subpackets: &[u8]) -> Option<(i64, i64)> {
    let (mut made, mut lifetime, mut is_own) = (0, 0, false);
    while !subpackets.is_empty() {
        let size = length(&mut subpackets)?;
        let (kind, mut body) = take(&mut subpackets, size)?.split_first()?;
        match kind & 0x7f {
            SIGNATURE_MADE => made = number(&mut body, 4)?,
            KEY_LIFETIME => lifetime = number(&mut body, 4)?,
            KEY_FLAGS => is_own = true,
            _ => {}
        }
    }
    Some(if is_own || lifetime != 0 { (made, lifetime) } else { (0, 0) })
}

fn length(bytes: &mut &[u8]) -> Option<i64> {
    match number(bytes, 1)? {
        first @ ..192 => Some(first),
        255 => number(bytes, 4),
        first => Some(((first - 192) << 8) + number(bytes, 1)? + 192),
    }
}

fn number(bytes: &mut &[u8], width: i64) -> Option<i64> {
    Some(take(bytes, width)?.iter().fold(0, |sum, byte| sum << 8 | i64::from(*byte)))
}

fn take<'a>(bytes: &mut &'a [u8], count: i64) -> Option<&'a [u8]> {
    bytes.split_off(..usize::try_from(count).ok()?)
}
