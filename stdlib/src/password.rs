//! Passwords in the form that `/etc/shadow` holds.

use kflow_lang::Language;

use crate::Fallible;

const DIGITS: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const LONGEST_SALT: usize = 16;
/// The work grows with the square of the length.
const LONGEST_PASSWORD: usize = 512;

pub fn install(language: &mut Language) {
    let doc = "The password as /etc/shadow holds it, by SHA-512, as a secret. The salt is up to 16 letters and digits.";
    language.function(
        "password_hash",
        &["password", "salt"],
        doc,
        |call: rhai::NativeCallContext, password: &str, salt: &str| -> Fallible<String> {
            let hash = hash(password, salt)?;
            kflow_lang::keep_secret(&call, &hash).map(|()| hash)
        },
    );
}

pub fn hash(password: &str, salt: &str) -> Result<String, String> {
    if !(1..=LONGEST_SALT).contains(&salt.len()) || !salt.bytes().all(|byte| DIGITS.contains(&byte)) {
        return Err(format!("a salt has 1 to {LONGEST_SALT} letters, digits, dots and slashes"));
    }
    if password.len() > LONGEST_PASSWORD {
        return Err(format!("a password has at most {LONGEST_PASSWORD} bytes"));
    }
    let sum = sha_crypt::sha512_crypt(password.as_bytes(), salt.as_bytes(), sha_crypt::Params::RECOMMENDED);
    // The crate writes this form only for a salt that it has encoded itself.
    let groups = (0..21).map(|index| {
        let mut bytes = [sum[index], sum[index + 21], sum[index + 42]];
        bytes.rotate_left(index % 3);
        (u32::from_be_bytes([0, bytes[0], bytes[1], bytes[2]]), 4)
    });
    let digits = groups
        .chain([(sum[63].into(), 2)])
        .flat_map(|(bits, count)| (0..count).map(move |place| char::from(DIGITS[(bits >> (6 * place)) as usize & 63])));
    Ok(format!("$6${salt}${}", digits.collect::<String>()))
}
