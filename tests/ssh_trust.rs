//! Host keys: which servers kflow believes.

use std::path::Path;
use std::process::Command;

use kflow::transport::{SshOptions, Target, Transport};

use crate::support::client::{Client, assert_mentions, target};
use crate::support::{Sandbox, Sshd, keygen, output_of};

fn name_of(sshd: &Sshd) -> String {
    format!("[127.0.1.1]:{}", sshd.port())
}

fn new_key(sandbox: &Sandbox, name: &str, extra: &[&str]) -> String {
    keygen(&sandbox.path(name), extra);
    sandbox.read(&format!("{name}.pub")).trim().to_owned()
}

fn accepting(sshd: &Sshd, known_hosts: &Path, record_new: bool, lines: &str) -> Client {
    let options =
        SshOptions { known_hosts: Some(known_hosts.into()), accept_new: true, record_new, ..Default::default() };
    Client::with(&format!("{lines}\nInclude {}", sshd.config().display()), options)
}

#[tokio::test]
async fn a_host_is_found_in_every_form_of_line() {
    let sshd = Sshd::start();
    let (name, key, other) = (name_of(&sshd), sshd.host_key(), new_key(sshd.files(), "other", &[]));
    let client = Client::of(&sshd, "");
    for text in [
        format!("elsewhere,{name} {key} a comment"),
        format!("\u{feff}# caf\u{e9}\r\n\r\n\t{name}\t{key}\r\n"),
        format!("not a key line\n{name} {other}\n{name} {key}\n"),
        format!("[127.0.1.?]:*,![127.0.1.2]:* {key}"),
        format!("127.0.1.1 {key}"),
    ] {
        sshd.files().write("known_hosts", &text);
        assert_eq!(client.ssh.connect(&target("h1")).await.err().map(|error| error.to_string()), None, "{text}");
        assert_mentions(&client.refusal(&target("h2")).await, "--accept-new");
    }
    sshd.files().write("known_hosts", format!("{name} {key}\n"));
    output_of(Command::new("ssh-keygen").arg("-Hf").arg(sshd.known_hosts()));
    assert!(sshd.files().read("known_hosts").starts_with("|1|"));
    let fingerprint = client.connect("h1").await.identity().host_key;
    assert_mentions(&output_of(Command::new("ssh-keygen").arg("-lf").arg(sshd.files().path("host_key"))), &fingerprint);

    sshd.files().write("known_hosts", format!("Shared {key}\n"));
    Client::of(&sshd, "HostKeyAlias shared").connect("h2").await;
    Client::of(&sshd, &format!("KnownHostsCommand echo '%H' {key}")).connect("h2").await;
}

#[tokio::test]
async fn one_known_type_of_key_is_enough() {
    let keys = Sandbox::new();
    let known = [new_key(&keys, "ecdsa", &["-t", "ecdsa"]), new_key(&keys, "rsa", &["-t", "rsa", "-b", "2048"])];
    let sshd = Sshd::with_config(&format!("HostKey {0}/ecdsa\nHostKey {0}/rsa", keys.root().display()));
    for key in known {
        sshd.files().write("known_hosts", format!("{} {key}\n", name_of(&sshd)));
        Client::of(&sshd, "").connect("h1").await;
        Client::of(&sshd, "").ssh.connect(&Target { host_key: Some(key), ..target("h2") }).await.unwrap();
    }
}

#[tokio::test]
async fn a_changed_revoked_or_damaged_key_stops_even_with_accept_new() {
    let sshd = Sshd::start();
    let (name, key) = (name_of(&sshd), sshd.host_key());
    let (other, other_type) = (new_key(sshd.files(), "other", &[]), new_key(sshd.files(), "ecdsa", &["-t", "ecdsa"]));
    for (text, message) in [
        (format!("\n{name} {other}\n"), "known_hosts:2 has SHA256:"),
        (format!("{name} {other_type}\n"), "its host key has changed"),
        (format!("{name} {key}\n@revoked * {key}\n"), "is revoked by"),
        (format!("{name} {}\n", &key[..40]), "known_hosts:1 holds a damaged key"),
    ] {
        let file = sshd.files().write("known_hosts", &text);
        let client = accepting(&sshd, &file, true, "StrictHostKeyChecking no");
        assert_mentions(&client.refusal(&target("h1")).await, message);
        assert_eq!(sshd.files().read("known_hosts"), text);
    }
    let pinned = |key: &str| Target { host_key: Some(key.into()), ..target("h1") };
    assert_mentions(&Client::of(&sshd, "").refusal(&pinned(&other)).await, "but host_key is SHA256:");
    assert_mentions(&Client::of(&sshd, "").refusal(&pinned("SHA256:abc")).await, "is not a public key");
    assert_eq!(sshd.logins(), 0);
}

#[tokio::test]
async fn a_new_key_is_recorded_once_in_a_form_that_openssh_reads() {
    let sshd = Sshd::start();
    for hashed in ["no", "yes"] {
        let file = sshd.files().write("known_hosts", "# no final newline");
        let client = accepting(&sshd, &file, true, &format!("HashKnownHosts {hashed}"));
        tokio::join!(client.connect("h1"), client.connect("h1"));
        let text = sshd.files().read("known_hosts");
        assert_eq!((text.lines().count(), text.contains("127.0.1.1")), (2, hashed == "no"), "{text}");
        assert_eq!(sshd.ssh("h1", "echo in"), "in\n");
    }
}

#[tokio::test]
async fn an_unrecorded_key_is_still_held_to() {
    let (first, second) = (Sshd::start(), Sshd::start());
    let client = accepting(&first, &first.files().path("new/known"), false, "HostKeyAlias same");
    client.connect("h1").await;
    assert!(!first.files().exists("new"));
    assert_mentions(&client.refusal(&Target { port: Some(second.port()), ..target("h1") }).await, "has changed");
}

#[tokio::test]
async fn a_host_certificate_must_be_ours_current_and_for_this_host() {
    let keys = Sandbox::new();
    let (authority, stranger) = (new_key(&keys, "ca", &[]), new_key(&keys, "stranger", &[]));
    new_key(&keys, "host", &["-t", "ecdsa"]);
    let trusting = format!("@cert-authority 127.0.1.* {authority}\n");
    for (signing, known_hosts, refusal) in [
        ("-n 127.0.1.1", trusting.clone(), None),
        ("-n 127.0.1.2", trusting.clone(), Some("not for 127.0.1.1")),
        ("-n 127.0.1.1 -V 20200101:20200102", trusting.clone(), Some("has expired")),
        ("-n 127.0.1.1", format!("@cert-authority * {stranger}"), Some("--accept-new")),
        ("-n 127.0.1.1", format!("@cert-authority *.example.org {authority}"), Some("--accept-new")),
        ("-n 127.0.1.1", format!("{trusting}@revoked * {authority}"), Some("is revoked")),
    ] {
        output_of(
            keys.program("ssh-keygen").args(["-s", "ca", "-h", "-I", "test"]).args(signing.split(' ')).arg("host.pub"),
        );
        let sshd =
            Sshd::with_config(&format!("HostKey {0}/host\nHostCertificate {0}/host-cert.pub", keys.root().display()));
        sshd.files().write("known_hosts", known_hosts);
        let client = Client::of(&sshd, "");
        match refusal {
            None => drop(client.connect("h1").await),
            Some(message) => assert_mentions(&client.refusal(&target("h1")).await, message),
        }
    }
}
