//! The signing key of the Kubernetes packages, judged by real apt. It has folders and a repository of its own.

use std::process::Output;

use crate::support::{Ran, Sandbox, output_of};

/// A repository that was signed in 2020, with a key that expired in 2021 (`expired.key`) and was then renewed (`renewed.key`).
const REPOSITORY: &str = r#"
set -eu
export GNUPGHOME=$PWD/gnupg
trap 'gpgconf --kill gpg-agent' EXIT
mkdir -m 700 gnupg
mkdir -p repository/v1.36/deb apt/etc/apt.conf.d apt/etc/preferences.d apt/state/lists/partial apt/cache
at() { moment=$1; shift; gpg --batch --passphrase '' --faked-system-time "${moment}T000000!" "$@"; }
at 20200101 --quick-generate-key packages ed25519 sign 2021-03-04
gpg --armor --export > expired.key
cd repository/v1.36/deb
: > Packages
apt-ftparchive release . | at 20200601 --clearsign > InRelease
at 20210101 --quick-set-expire "$(gpg --list-keys --with-colons | awk -F: '$1 == "fpr" { print $10 }')" 2099-01-01
gpg --armor --export > ../../../renewed.key
"#;
const APT_SETTINGS: &str = r#"Dir "ROOT/apt"; Dir::Etc "etc"; Dir::State "state"; Dir::State::status "/dev/null";
Dir::Cache "cache"; Dir::Log "log"; APT::Sandbox::User "root";"#;
const KEYRING: &str = "apt/etc/keyrings/kubernetes-1.36.asc";
const PUBLISHED: &str = "repository/v1.36/deb/Release.key";

fn point_apt(sandbox: &Sandbox, key: &str) -> Ran {
    let arguments = format!(r#"repository: "file://$ROOT/repository", apt_dir: "$ROOT/apt/etc", key: "{key}""#);
    sandbox.run(&format!("use std/k8s/apt\ncall apt.apt_source(version: \"1.36.2\", {arguments})\n"), &["--json"])
}

fn update(sandbox: &Sandbox) -> Output {
    let settings = sandbox.write("apt.conf", APT_SETTINGS.replace("ROOT", sandbox.root().to_str().unwrap()));
    sandbox.program("apt-get").arg("update").env("APT_CONFIG", settings).output().unwrap()
}

#[test]
fn an_expired_key_is_named_or_refreshed() {
    let sandbox = Sandbox::new();
    output_of(sandbox.program("sh").args(["-c", REPOSITORY]));
    let (expired, renewed) = (sandbox.read("expired.key"), sandbox.read("renewed.key"));

    sandbox.write(PUBLISHED, &expired);
    point_apt(&sandbox, "").exits(1).says("Release.key expired on 2021-03-04").says("kubernetes_key");
    assert!(!sandbox.exists(KEYRING));
    point_apt(&sandbox, "$ROOT/renewed.key").ok();
    point_apt(&sandbox, "").ok().says("keeps the signing key that it has");
    assert_eq!(sandbox.read(KEYRING), renewed, "a mirror that lags must not take the renewed key away");

    sandbox.write(KEYRING, &expired);
    let refused = update(&sandbox);
    let complaint = String::from_utf8_lossy(&refused.stderr).to_lowercase();
    assert!(
        !refused.status.success() && (complaint.contains("expkeysig") || complaint.contains("expired")),
        "{complaint}"
    );

    sandbox.write(PUBLISHED, &renewed);
    assert_eq!(point_apt(&sandbox, "").ok().status("apt_source.key@local"), "changed");
    let accepted = update(&sandbox);
    assert!(accepted.status.success(), "{}", String::from_utf8_lossy(&accepted.stderr));
    assert_eq!(point_apt(&sandbox, "").ok().status("apt_source.key@local"), "ok");
}
