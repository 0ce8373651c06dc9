//! OpenSSH's name patterns: `*`, `?`, and `!` to exclude.

/// Whether some pattern matches `name` and no negated one does.
pub(super) fn any_matches<'a>(patterns: impl IntoIterator<Item = &'a str>, name: &str) -> bool {
    let mut found = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(excluded) if matches(excluded, name) => return false,
            Some(_) => {}
            None => found = found || matches(pattern, name),
        }
    }
    found
}

pub(super) fn matches(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.as_bytes(), name.as_bytes());
    let (mut in_pattern, mut in_name) = (0, 0);
    let mut last_star = None;
    while in_name < name.len() {
        match (pattern.get(in_pattern), last_star) {
            (Some(b'*'), _) => {
                in_pattern += 1;
                last_star = Some((in_pattern, in_name));
            }
            (Some(&byte), _) if byte == b'?' || byte == name[in_name] => {
                in_pattern += 1;
                in_name += 1;
            }
            (_, Some((after_star, taken))) => {
                (in_pattern, in_name) = (after_star, taken + 1);
                last_star = Some((in_pattern, in_name));
            }
            (_, None) => return false,
        }
    }
    pattern[in_pattern..].iter().all(|&byte| byte == b'*')
}
