//! What `facts()` says about a host.

use kflow_lang::Value;

use super::interface::ProbeOptions;
use super::session::Session;
use crate::failure::Failure;
use crate::op::Script;
use crate::op::without_comments;
use crate::sync::locked;

impl Session {
    /// The facts are kept until the host changes.
    pub(crate) async fn facts(&self, options: ProbeOptions) -> Result<Value, Failure> {
        let time = {
            let (known, mut writes) = (locked(&self.known), locked(&self.shared.writes));
            match &known.facts {
                Some((time, facts)) if !writes.is_forgotten(*time) && !known.view.is_dropped(*time) => {
                    return Ok(facts.clone());
                }
                _ => writes.now(),
            }
        };
        let script = Script::new(without_comments(&[include_str!("sh/facts.sh")]));
        let result = self.sh(&script, options).await?;
        if result.code != 0 {
            return Err(Failure::new("can't gather the host's facts").with_output(Some(result.code), result.stderr));
        }
        let facts = parse(&result.stdout);
        locked(&self.known).facts = Some((time, facts.clone()));
        Ok(facts)
    }
}

fn parse(output: &str) -> Value {
    let all =
        |wanted: &'static str| output.lines().filter_map(move |line| line.strip_prefix(wanted)?.strip_prefix(' '));
    let field = |name| all(name).next().unwrap_or_default();
    let text = |name| (name, Value::from(field(name)));
    let number = |name| field(name).parse::<i64>().unwrap_or_default();
    let os =
        map([text("id"), ("family", family(field("id"), field("like")).into()), text("version"), text("codename")]);
    map([
        ("os", os),
        ("arch", architecture(field("arch")).into()),
        text("kernel"),
        text("hostname"),
        text("machine_id"),
        text("boot_id"),
        text("user"),
        text("home"),
        ("cpus", number("cpus").into()),
        ("memory_mb", (number("memory_kb") / 1024).into()),
        ("addresses", all("address").map(Value::from).collect::<Vec<_>>().into()),
        text("init"),
    ])
}

fn map<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Map(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

fn family<'a>(id: &'a str, like: &'a str) -> &'a str {
    let known = |name| match name {
        "debian" | "ubuntu" => Some("debian"),
        "rhel" | "fedora" | "centos" => Some("redhat"),
        "suse" | "opensuse" => Some("suse"),
        "arch" | "alpine" => Some(name),
        _ => None,
    };
    std::iter::once(id).chain(like.split_whitespace()).find_map(known).unwrap_or(id)
}

/// The names that Debian, Go and container images use.
fn architecture(machine: &str) -> &str {
    match machine {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "armv6l" | "armv7l" => "arm",
        "i386" | "i686" => "386",
        other => other,
    }
}
