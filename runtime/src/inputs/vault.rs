//! Decrypts what Ansible Vault has encrypted.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use ctr::cipher::{KeyIvInit, StreamCipher};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::{InputError, read_bytes};
use crate::sync::locked;

const HEADER: &str = "$ANSIBLE_VAULT";
const ROUNDS: u32 = 10_000;

/// Passwords for Ansible Vault. Each is tried on everything, whatever its label.
#[derive(Clone, Default)]
pub struct Vault {
    passwords: Vec<Vec<u8>>,
    /// Deriving a key is slow, and a group's value is met once for each of its hosts.
    opened: Arc<Mutex<HashMap<String, Result<String, String>>>>,
}

pub(super) fn is_encrypted(text: &str) -> bool {
    text.trim_start().starts_with(HEADER)
}

impl Vault {
    pub fn with_password(mut self, password: impl Into<Vec<u8>>) -> Vault {
        self.passwords.push(password.into());
        Vault { opened: Arc::default(), ..self }
    }

    /// Adds the password in a file. As in Ansible, a script is run, and prints the password.
    pub fn with_password_file(self, path: &Path) -> Result<Vault, InputError> {
        let mut content = read_bytes(path)?;
        let is_executable = path.metadata().is_ok_and(|found| found.permissions().mode() & 0o111 != 0);
        if is_executable && (content.starts_with(b"#!") || content.starts_with(b"\x7fELF")) {
            let mut script = Command::new(Path::new(".").join(path));
            let ran = script.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output();
            let ran = ran.map_err(|error| InputError::new(path, error))?;
            if !ran.status.success() {
                return Err(InputError::new(path, format!("this vault password script failed ({})", ran.status)));
            }
            content = ran.stdout;
        }
        match content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content).trim_ascii() {
            [] => Err(InputError::new(path, "this vault password is empty")),
            password => Ok(self.with_password(password)),
        }
    }

    pub(super) fn has_password(&self) -> bool {
        !self.passwords.is_empty()
    }

    /// The error goes on from "this file" or a variable's name.
    pub(super) fn open(&self, text: &str) -> Result<String, String> {
        locked(&self.opened).entry(text.into()).or_insert_with(|| self.decrypt(text)).clone()
    }

    fn decrypt(&self, text: &str) -> Result<String, String> {
        if !self.has_password() {
            return Err("is encrypted with Ansible Vault; give --vault-password-file".into());
        }
        let damaged = || "is encrypted with Ansible Vault, and damaged".to_owned();
        let (header, body) = text.trim().split_once(char::is_whitespace).ok_or_else(damaged)?;
        if !matches!(header.split(';').collect::<Vec<_>>()[..], [HEADER, "1.1" | "1.2", "AES256", ..]) {
            return Err("is in a format of Ansible Vault other than 1.1 or 1.2 with AES256".into());
        }
        let body = hex::decode(body.split_whitespace().collect::<String>()).map_err(|_| damaged())?;
        let parts = body.split(|&byte| byte == b'\n').map(hex::decode).collect::<Result<Vec<_>, _>>();
        let [salt, signature, mut data] = parts.ok().and_then(|parts| parts.try_into().ok()).ok_or_else(damaged)?;

        let signs = |keys: &[u8; 80]| {
            let signer = Hmac::<Sha256>::new_from_slice(&keys[32..64]).expect("HMAC takes any key");
            signer.chain_update(&data).verify_slice(&signature).is_ok()
        };
        let mut keys =
            self.passwords.iter().map(|password| pbkdf2::pbkdf2_hmac_array::<Sha256, 80>(password, &salt, ROUNDS));
        let keys = keys.find(signs).ok_or("can't be decrypted: the vault password is wrong")?;
        let mut cipher =
            ctr::Ctr128BE::<aes::Aes256>::new_from_slices(&keys[..32], &keys[64..]).expect("the sizes fit");
        cipher.apply_keystream(&mut data);
        let padding = data.last().map_or(0, |&count| count.into());
        data.truncate(data.len().checked_sub(padding).ok_or_else(damaged)?);
        String::from_utf8(data).map_err(|_| "holds binary data in its vault, not text".into())
    }
}
