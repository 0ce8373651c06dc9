//! Ansible's filters for text: encodings, hashes, paths and comments.

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::value::Kwargs;
use minijinja::{Environment, Error, State};
use sha2::Digest;

use super::{Data, invalid};

pub fn install(environment: &mut Environment) {
    environment.add_filter("b64encode", |text: String| BASE64_STANDARD.encode(text));
    environment.add_filter("b64decode", |text: &str| {
        let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
        bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| invalid("this is not text in base64"))
    });
    environment.add_filter("hash", |text: String, kind: Option<&str>| hash(&text, kind.unwrap_or("sha1")));
    for (name, kind) in [("md5", "md5"), ("sha1", "sha1"), ("checksum", "sha1")] {
        environment.add_filter(name, move |text: String| hash(&text, kind));
    }
    environment.add_filter("password_hash", password_hash);
    environment.add_filter("quote", |text: String| {
        let is_safe = |letter: char| letter.is_ascii_alphanumeric() || "_@%+=:,./-".contains(letter);
        if !text.is_empty() && text.chars().all(is_safe) {
            text
        } else {
            format!("'{}'", text.replace('\'', r#"'"'"'"#))
        }
    });
    environment.add_filter("basename", |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned());
    environment.add_filter("dirname", |path: &str| {
        let head = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
        Some(head.trim_end_matches('/')).filter(|trimmed| !trimmed.is_empty()).unwrap_or(head).to_owned()
    });
    environment.add_filter("splitext", |path: &str| {
        let name = path.rsplit('/').next().unwrap_or_default().trim_start_matches('.');
        let (stem, extension) = path.split_at(name.rfind('.').map_or(path.len(), |dot| path.len() - name.len() + dot));
        Data::from_iter([stem, extension])
    });
    environment.add_filter("comment", comment);
}

fn hash(text: &str, kind: &str) -> Result<String, Error> {
    Ok(match kind {
        "md5" => hex::encode(md5::compute(text).0),
        "sha1" => hex::encode(sha1::Sha1::digest(text)),
        "sha256" => hex::encode(sha2::Sha256::digest(text)),
        "sha512" => hex::encode(sha2::Sha512::digest(text)),
        other => return Err(invalid(format!("kflow has the hashes md5, sha1, sha256 and sha512, and not {other}"))),
    })
}

fn password_hash(
    state: &mut State,
    password: String,
    kind: &str,
    salt: Option<String>,
    options: Kwargs,
) -> Result<String, Error> {
    let salt = salt.or(options.get("salt")?).filter(|_| kind == "sha512");
    options.assert_all_used()?;
    let salt =
        salt.ok_or_else(|| invalid("write password_hash('sha512', SALT); without a salt, each run would differ"))?;
    let hash = crate::password::hash(&password, &salt).map_err(invalid)?;
    state.lookup("kf_secret").map(|secret| secret.call(state, &[hash.as_str().into()])).transpose()?;
    Ok(hash)
}

fn comment(text: String, style: Option<&str>, options: Kwargs) -> Result<String, Error> {
    let (beginning, decoration, end) = match style.unwrap_or("plain") {
        "plain" => ("", "# ", ""),
        "erlang" => ("", "% ", ""),
        "c" => ("", "// ", ""),
        "cblock" => ("/*", " * ", " */"),
        "xml" => ("<!--", " - ", "-->"),
        other => return Err(invalid(format!("there is no style of comment `{other}`"))),
    };
    let option = |name, default| options.get::<Option<&str>>(name).map(|given| given.unwrap_or(default));
    let decoration = option("decoration", decoration)?;
    let bare = decoration.trim_end();
    let (prefix, postfix) = (option("prefix", bare)?, option("postfix", bare)?);
    let (beginning, end) = (option("beginning", beginning)?, option("end", end)?);
    options.assert_all_used()?;
    let body = format!("{decoration}{}", text.replace('\n', &format!("\n{decoration}")));
    let body = body.replace(&format!("{decoration}\n"), &format!("{bare}\n"));
    let present = |line: &&str| !line.is_empty();
    let lines = [beginning, prefix].into_iter().filter(present).chain([body.as_str(), postfix]);
    Ok(lines.chain(Some(end).filter(present)).collect::<Vec<_>>().join("\n"))
}
