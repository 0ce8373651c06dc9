//! The algorithms offered to a server, and ssh_config's `+`, `-` and `^` lists that change them.

use russh::keys::Algorithm;
use russh::{Preferred, cipher, kex, mac};

use super::pattern;

const KEX: &str = "mlkem768x25519-sha256,curve25519-sha256,curve25519-sha256@libssh.org,ecdh-sha2-nistp256,\
    ecdh-sha2-nistp384,ecdh-sha2-nistp521,diffie-hellman-group-exchange-sha256,diffie-hellman-group16-sha512,\
    diffie-hellman-group18-sha512,diffie-hellman-group14-sha256";
const HOST_KEYS: &str =
    "ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521,rsa-sha2-512,rsa-sha2-256";
/// AES-GCM leads because processors have instructions for it.
const CIPHERS: &str =
    "aes256-gcm@openssh.com,aes128-gcm@openssh.com,chacha20-poly1305@openssh.com,aes256-ctr,aes192-ctr,aes128-ctr";
const MACS: &str = "hmac-sha2-256-etm@openssh.com,hmac-sha2-512-etm@openssh.com,hmac-sha2-256,hmac-sha2-512";

pub(super) struct Lists<'a> {
    pub kex: Option<&'a str>,
    pub host_keys: Option<&'a str>,
    pub ciphers: Option<&'a str>,
    pub macs: Option<&'a str>,
}

pub(super) fn choose(lists: Lists) -> Result<Preferred, String> {
    let mut kex = edit("KexAlgorithms", KEX, lists.kex, |name| kex::Name::try_from(name).ok())?;
    kex.extend([kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT]);
    let host_key = |name: &str| {
        let algorithm = Algorithm::new(name).ok().filter(|algorithm| !matches!(algorithm, Algorithm::Other(_)));
        algorithm
            .or_else(|| Algorithm::new_certificate(name).ok())
            .filter(|found| Preferred::DEFAULT.key.contains(found))
    };
    Ok(Preferred {
        kex: kex.into(),
        key: edit("HostKeyAlgorithms", HOST_KEYS, lists.host_keys, host_key)?.into(),
        cipher: edit("Ciphers", CIPHERS, lists.ciphers, |name| cipher::Name::try_from(name).ok())?.into(),
        mac: edit("MACs", MACS, lists.macs, |name| mac::Name::try_from(name).ok())?.into(),
        ..Preferred::DEFAULT
    })
}

/// Names that russh lacks are left out, since lists written for OpenSSH usually hold a few.
fn edit<T: PartialEq>(
    keyword: &str,
    defaults: &str,
    list: Option<&str>,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, String> {
    let list = list.unwrap_or(defaults);
    let (wanted, removed) = match list.split_at_checked(1) {
        Some(("+", more)) => (format!("{defaults},{more}"), ""),
        Some(("^", first)) => (format!("{first},{defaults}"), ""),
        Some(("-", removed)) => (defaults.to_owned(), removed),
        _ => (list.to_owned(), ""),
    };
    let mut chosen = Vec::new();
    for wanted in wanted.split(',') {
        for name in defaults.split(',').filter(|name| pattern::matches(wanted, name)).chain([wanted]) {
            let allowed = !matches!(name, "none" | "clear") && !pattern::any_matches(removed.split(','), name);
            if let Some(algorithm) = parse(name).filter(|algorithm| allowed && !chosen.contains(algorithm)) {
                chosen.push(algorithm);
            }
        }
    }
    if chosen.is_empty() {
        return Err(format!("`{keyword} {list}` leaves none of those that kflow has: {defaults}"));
    }
    Ok(chosen)
}
