//! Ansible's names for what `facts()` knows.

use kflow_lang::Value;
use kflow_lang::jinja::Scope;

use super::values::from_kflow;
use super::{Data, invalid};

pub const GATHERED: [&str; 16] = [
    "architecture",
    "distribution",
    "distribution_major_version",
    "distribution_release",
    "hostname",
    "kernel",
    "machine_id",
    "memtotal_mb",
    "nodename",
    "os_family",
    "processor_nproc",
    "processor_vcpus",
    "service_mgr",
    "system",
    "user_dir",
    "user_id",
];

/// Ansible always has these, so taking them for undefined would let a `default` change a file in silence.
const NOT_GATHERED: &str = "all_ipv4_addresses all_ipv6_addresses date_time default_ipv4 default_ipv6 devices \
    distribution_version dns domain env fqdn interfaces local lsb machine memfree_mb memory_mb mounts pkg_mgr processor \
    processor_cores processor_count python selinux swaptotal_mb virtualization_role virtualization_type";

pub fn fact(scope: &dyn Scope, host: &str, name: &str) -> Option<Data> {
    if NOT_GATHERED.split(' ').any(|known| known == name) {
        let why = format!("kflow does not gather ansible_{name}; give it to `jinja` as a value, from facts() or sh()");
        return Some(invalid(why).into());
    }
    let facts = GATHERED.contains(&name).then(|| scope.facts(host))?;
    Some(facts.map_or_else(|why| invalid(why).into(), |facts| translate(&facts, name)))
}

fn translate(facts: &Value, name: &str) -> Data {
    let at = |path: &str| path.split('.').try_fold(facts, |value, key| value.as_map()?.get(key));
    let text = |path| at(path).and_then(Value::as_text).unwrap_or_default();
    let before_dot = |path| text(path).split('.').next().unwrap_or_default().into();
    match name {
        "architecture" => match text("arch") {
            "amd64" => "x86_64",
            "arm64" => "aarch64",
            "386" => "i386",
            other => other,
        }
        .into(),
        "distribution" => proper_name(text("os.id")).into(),
        "distribution_major_version" => before_dot("os.version"),
        "distribution_release" => text("os.codename").into(),
        "hostname" => before_dot("hostname"),
        "memtotal_mb" => at("memory_mb").map(from_kflow).into(),
        "nodename" => text("hostname").into(),
        "os_family" => proper_name(text("os.family")).into(),
        "processor_nproc" | "processor_vcpus" => at("cpus").map(from_kflow).into(),
        "service_mgr" => text("init").into(),
        "system" => "Linux".into(),
        "user_dir" => text("home").into(),
        "user_id" => text("user").into(),
        same => text(same).into(),
    }
}

fn proper_name(id: &str) -> String {
    match id {
        "rhel" | "redhat" => "RedHat".into(),
        "centos" => "CentOS".into(),
        "almalinux" => "AlmaLinux".into(),
        "amzn" => "Amazon".into(),
        "arch" => "Archlinux".into(),
        "ol" => "OracleLinux".into(),
        "sles" => "SLES".into(),
        _ => id.split_at_checked(1).map_or_else(String::new, |(first, rest)| first.to_uppercase() + rest),
    }
}
