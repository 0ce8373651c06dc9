//! Wording for hints: the nearest known name, and lists of choices.

/// "did you mean `x`?", when one of `known` is a likely slip for `name`.
pub fn did_you_mean<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    let name = name.to_lowercase();
    let allowed = if name.len() <= 4 { 1 } else { 2 };
    let near = known.into_iter().filter(|other| other.as_ref().len().abs_diff(name.len()) <= allowed);
    let scored = near.map(|other| (strsim::osa_distance(&name, &other.as_ref().to_lowercase()), other));
    let nearest = scored.min_by(|(a, first), (b, second)| (a, first.as_ref()).cmp(&(b, second.as_ref())));
    let (_, nearest) = nearest.filter(|(distance, _)| *distance <= allowed && *distance < name.len())?;
    Some(format!("did you mean `{}`?", nearest.as_ref()))
}

/// "a, b or c".
pub(crate) fn either(choices: impl IntoIterator<Item = String>) -> String {
    let mut choices: Vec<String> = choices.into_iter().collect();
    match choices.pop() {
        Some(last) if !choices.is_empty() => format!("{} or {last}", choices.join(", ")),
        last => last.unwrap_or_default(),
    }
}
