//! Proves on resume that a secret is the one that the run began with, without storing it.

use serde::{Deserialize, Serialize};
use sha2::Sha256;

/// Salted and slow, because a password may be short enough to guess.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    salt: String,
    rounds: u32,
    pbkdf2_sha256: String,
}

const ROUNDS: u32 = 50_000;

impl Fingerprint {
    pub fn of(secret: &str) -> Self {
        let salt = crate::journal::random_hex::<16>();
        Self { pbkdf2_sha256: derive(secret, &salt, ROUNDS), salt, rounds: ROUNDS }
    }

    pub fn matches(&self, secret: &str) -> bool {
        derive(secret, &self.salt, self.rounds) == self.pbkdf2_sha256
    }
}

/// A name by which a secret is recognised when its inventory is read again, and that no other text gets. An inventory
/// may have thousands, so each costs only as much to guess as it does in Ansible Vault.
pub(super) fn inventory_name(secret: &str, run: &str) -> String {
    format!("inventory:{}", derive(secret, run, 10_000))
}

fn derive(secret: &str, salt: &str, rounds: u32) -> String {
    hex::encode(pbkdf2::pbkdf2_hmac_array::<Sha256, 16>(secret.as_bytes(), salt.as_bytes(), rounds))
}
