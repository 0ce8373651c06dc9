//! Ansible's filters and tests that take a regular expression or a version.

use std::cmp::Ordering;
use std::sync::LazyLock;

use minijinja::value::{Kwargs, Rest};
use minijinja::{Environment, Error};
use regex::{Captures, Match, Regex, RegexBuilder};

use super::{Data, invalid};

/// A group in Python's spelling, or another escape.
static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\\(?:(\d\d?)|g<(\w+)>|(.))").expect("the pattern is valid"));

pub fn install(environment: &mut Environment) {
    environment.add_filter("regex_replace", replace);
    environment.add_filter("regex_search", search);
    environment.add_filter("regex_findall", find_all);
    environment.add_filter("regex_escape", |text: String| {
        let is_special = |letter: char| letter.is_ascii_whitespace() || r"()[]{}?*+-|^$\.&~#".contains(letter);
        text.chars()
            .flat_map(|letter| is_special(letter).then_some('\\').into_iter().chain([letter]))
            .collect::<String>()
    });
    for (name, start) in [("match", r"\A"), ("search", ""), ("regex", "")] {
        environment.add_test(name, move |text: String, pattern: &str, options: Kwargs| {
            compile(&format!("{start}(?:{pattern})"), &options).map(|pattern| pattern.is_match(&text))
        });
    }
    environment.add_test("version", version);
}

fn compile(pattern: &str, options: &Kwargs) -> Result<Regex, Error> {
    let flag = |name| options.get::<Option<bool>>(name).map(Option::unwrap_or_default);
    let built = RegexBuilder::new(pattern).case_insensitive(flag("ignorecase")?).multi_line(flag("multiline")?).build();
    options.assert_all_used()?;
    built.map_err(|error| invalid(error.to_string()))
}

/// The group that an [`ESCAPE`] names, if it names one.
fn group<'a>(escape: &Captures, found: &Captures<'a>) -> Option<Option<Match<'a>>> {
    let name = escape.get(1).or(escape.get(2))?.as_str();
    Some(name.parse().map_or_else(|_| found.name(name), |number| found.get(number)))
}

fn text_of<'a>(group: Option<Match<'a>>) -> &'a str {
    group.map_or("", |group| group.as_str())
}

fn replace(text: String, pattern: &str, with: Option<&str>, options: Kwargs) -> Result<String, Error> {
    let expand = |found: &Captures| {
        let filled = ESCAPE.replace_all(with.unwrap_or_default(), |escape: &Captures| match group(escape, found) {
            Some(group) => text_of(group).to_owned(),
            None => match &escape[3] {
                "n" => "\n",
                "t" => "\t",
                "r" => "\r",
                "\\" => "\\",
                _ => &escape[0],
            }
            .to_owned(),
        });
        filled.into_owned()
    };
    Ok(compile(pattern, &options)?.replace_all(&text, expand).into_owned())
}

fn search(text: String, pattern: &str, groups: Rest<String>, options: Kwargs) -> Result<Data, Error> {
    let Some(found) = compile(pattern, &options)?.captures(&text) else { return Ok(().into()) };
    if groups.is_empty() {
        return Ok(found[0].into());
    }
    let pick = |name: &String| {
        let group = ESCAPE.captures(name).and_then(|escape| group(&escape, &found));
        group.map(|group| Data::from(group.map(|group| group.as_str()))).ok_or_else(|| invalid("a group is `\\\\1`"))
    };
    groups.iter().map(pick).collect()
}

fn find_all(text: String, pattern: &str, options: Kwargs) -> Result<Data, Error> {
    let one = |found: Captures| match found.len() {
        ..=2 => Data::from(text_of(found.get(found.len() - 1))),
        _ => found.iter().skip(1).map(text_of).collect(),
    };
    Ok(compile(pattern, &options)?.captures_iter(&text).map(one).collect())
}

fn version(a: String, b: String, operator: Option<&str>, options: Kwargs) -> Result<bool, Error> {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\d+|[a-z]+|[^.\da-z]+").expect("the pattern is valid"));
    let parts = |text: &str| -> Vec<Result<u64, String>> {
        PART.find_iter(text).map(|part| part.as_str().parse().map_err(|_| part.as_str().to_owned())).collect()
    };
    let operator = operator.or(options.get("operator")?).unwrap_or("eq");
    options.assert_all_used()?;
    let holds = match operator {
        "==" | "=" | "eq" => Ordering::is_eq,
        "!=" | "<>" | "ne" => Ordering::is_ne,
        "<" | "lt" => Ordering::is_lt,
        "<=" | "le" => Ordering::is_le,
        ">" | "gt" => Ordering::is_gt,
        ">=" | "ge" => Ordering::is_ge,
        other => return Err(invalid(format!("`{other}` does not compare versions"))),
    };
    Ok(holds(parts(&a).cmp(&parts(&b))))
}
