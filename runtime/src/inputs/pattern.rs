//! Expands a host as an inventory writes it: `web[01:20].example.com:2222`.

use std::net::Ipv6Addr;

pub const MAX_HOSTS: usize = 100_000;
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

pub fn too_many() -> String {
    format!("this inventory is over the limit of {MAX_HOSTS} hosts")
}

/// The names that `pattern` stands for, and its port.
pub fn expand(pattern: &str) -> Result<(Vec<String>, Option<u16>), String> {
    if pattern.parse::<Ipv6Addr>().is_ok() {
        return Ok((vec![pattern.into()], None));
    }
    let (mut rest, port) = match pattern.rsplit_once(':').filter(|(_, port)| !port.contains(']')) {
        Some((host, port)) => (host, Some(port.parse().map_err(|_| format!("`{pattern}` does not end in a port"))?)),
        None => (pattern, None),
    };
    if let Some(address) = rest.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'))
        && address.parse::<Ipv6Addr>().is_ok()
    {
        return Ok((vec![address.into()], port));
    }
    let mut names = vec![String::new()];
    while let Some((head, tail)) = rest.split_once('[') {
        let (range, tail) = tail.split_once(']').ok_or_else(|| format!("the `[` in `{pattern}` is never closed"))?;
        let items = range_items(range)
            .ok_or_else(|| format!("`[{range}]` is not a range such as [01:20], [a:f] or [0:8:2]"))?;
        if names.len() * items.len() > MAX_HOSTS {
            return Err(too_many());
        }
        names = names.iter().flat_map(|name| items.iter().map(move |item| format!("{name}{head}{item}"))).collect();
        rest = tail;
    }
    names.iter_mut().for_each(|name| name.push_str(rest));
    let allowed = |c: char| c.is_alphanumeric() || "-_.@%+/".contains(c);
    if names.iter().any(|name| name.is_empty() || name.starts_with('-') || !name.chars().all(allowed)) {
        return Err(format!("`{pattern}` is not a host name"));
    }
    Ok((names, port))
}

/// Stops just past the limit, so that a huge range is refused without being made.
fn range_items(range: &str) -> Option<Vec<String>> {
    let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse().ok().filter(|&step| step > 0)?),
        _ => return None,
    };
    let first = if first.is_empty() { "0" } else { first };
    let items: Vec<_> = if let (Ok(from), Ok(to)) = (first.parse::<u64>(), last.parse::<u64>()) {
        let width = if first.starts_with('0') { first.len() } else { 1 };
        if width > 1 && last.len() != width {
            return None;
        }
        (from..=to).step_by(step).take(MAX_HOSTS + 1).map(|number| format!("{number:0width$}")).collect()
    } else {
        let position = |letter: &str| LETTERS.find(letter.parse::<char>().ok()?);
        LETTERS.get(position(first)?..=position(last)?)?.chars().step_by(step).map(String::from).collect()
    };
    (!items.is_empty()).then_some(items)
}
