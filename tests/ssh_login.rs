//! Logging in with keys, an agent, certificates and passwords.

use kflow::transport::{SshOptions, Target, Transport};

use crate::support::client::{Client, Typist, assert_mentions, printed, target};
use crate::support::{Accounts, Running, Sandbox, Sshd, keygen, output_of};

const RSA: [&str; 4] = ["-t", "rsa", "-b", "2048"];

/// A client that has only the credentials that `lines` name. `KEYS` stands for the server's folder.
fn client(sshd: &Sshd, lines: &str, options: SshOptions) -> Client {
    let lines = lines.replace("KEYS", sshd.files().root().to_str().unwrap());
    let config = format!("{lines}\nPort {}\nHost h?\nHostName 127.0.1.1", sshd.port());
    Client::with(&config, SshOptions { known_hosts: Some(sshd.known_hosts()), ..options })
}

fn authorized_key(sshd: &Sshd, name: &str, extra: &[&str]) {
    let files = sshd.files();
    keygen(&files.path(name), extra);
    files.write("authorized_keys", files.read("authorized_keys") + files.read(&format!("{name}.pub")).as_str());
}

/// An agent of the test's own, at `KEYS/agent`.
fn agent_with(files: &Sandbox, keys: &[&str]) -> Running {
    let mut agent = Running::start(files.program("ssh-agent").arg("-Da").arg(files.path("agent")));
    agent.wait_for_output("Agent pid");
    output_of(files.program("ssh-add").env("SSH_AUTH_SOCK", files.path("agent")).args(keys));
    agent
}

fn with_password(password: &str) -> Target {
    Target { user: Some("ann".into()), password: Some(password.into()), ..target("h1") }
}

fn ann() -> Accounts {
    Accounts::default().user("ann", Some("open sesame"), "/bin/sh")
}

#[tokio::test]
async fn each_type_and_format_of_key_logs_in() {
    let sshd = Sshd::start();
    let pem = [&RSA[..], &["-m", "PEM"]].concat();
    let locked_pem = [&pem[..], &["-N", "phrase"]].concat();
    for (name, extra) in [
        ("rsa", &RSA[..]),
        ("ecdsa", &["-t", "ecdsa", "-b", "384"]),
        ("pem", &pem),
        ("pkcs8", &["-t", "ecdsa", "-m", "PKCS8"]),
        ("locked-pem", &locked_pem),
    ] {
        authorized_key(&sshd, name, extra);
        std::fs::remove_file(sshd.files().path(&format!("{name}.pub"))).unwrap();
        client(&sshd, &format!("IdentityFile KEYS/{name}"), Typist::new(&["phrase"]).options()).connect("h1").await;
    }
    sshd.files().write("windows", format!("\u{feff}{}", sshd.files().read("id").replace('\n', "\r\n")));
    client(&sshd, "IdentityFile KEYS/windows", SshOptions::default()).connect("h1").await;
    assert_eq!(sshd.logins(), 6);
}

#[tokio::test]
async fn a_passphrase_is_asked_once_and_only_for_a_key_that_works() {
    let sshd = Sshd::start();
    keygen(&sshd.files().path("useless"), &["-N", "never", "-a", "1"]);
    authorized_key(&sshd, "locked", &["-N", "phrase", "-a", "1"]);
    let lines = "IdentityFile KEYS/useless\nIdentityFile KEYS/locked";
    let typist = Typist::new(&["wrong", "phrase"]);
    let patient = client(&sshd, lines, typist.options());
    tokio::join!(patient.connect("h1"), patient.connect("h2"), patient.connect("h3"));
    let question = format!("Passphrase for {}", sshd.files().path("locked").display());
    assert_eq!(typist.questions(), [question.as_str(); 2]);

    assert_mentions(
        &client(&sshd, lines, SshOptions::default()).refusal(&target("h1")).await,
        "locked needs a passphrase",
    );
    let batch = client(&sshd, &format!("{lines}\nBatchMode yes"), Typist::new(&["phrase"]).options());
    assert_mentions(&batch.refusal(&target("h1")).await, "locked needs a passphrase");
}

#[tokio::test]
async fn the_agent_signs_and_a_named_key_goes_ahead_of_its_others() {
    let sshd = Sshd::with_config("MaxAuthTries 3");
    let files = sshd.files();
    ["a", "b", "c"].iter().for_each(|name| keygen(&files.path(name), &[]));
    authorized_key(&sshd, "held", &RSA);
    let _agent = agent_with(files, &["a", "b", "c", "held"]);
    std::fs::remove_file(files.path("held")).unwrap();
    let using = |lines: &str| client(&sshd, &format!("IdentityAgent KEYS/agent\n{lines}"), SshOptions::default());
    assert_mentions(&using("").refusal(&target("h1")).await, "too many failed tries");
    using("IdentityFile KEYS/held.pub").connect("h1").await;
    using("IdentityFile KEYS/id").connect("h1").await;
    assert_mentions(&using("IdentitiesOnly yes").refusal(&target("h1")).await, "no key or password to offer");
    files.write("authorized_keys", files.read("b.pub"));
    using("").connect("h1").await;
}

#[tokio::test]
async fn a_user_certificate_works_from_a_file_and_from_the_agent() {
    let authority = Sandbox::new();
    keygen(&authority.path("ca"), &[]);
    let sshd = Sshd::with_config(&format!("TrustedUserCAKeys {}", authority.path("ca.pub").display()));
    let files = sshd.files();
    let me = output_of(files.program("id").arg("-un"));
    for (name, extra) in [("plain", &[][..]), ("rsa", &RSA)] {
        keygen(&files.path(name), extra);
        output_of(files.program("ssh-keygen").arg("-s").arg(authority.path("ca")).args([
            "-I",
            "t",
            "-n",
            me.trim(),
            name,
        ]));
        client(&sshd, &format!("IdentityFile KEYS/{name}"), SshOptions::default()).connect("h1").await;
    }
    std::fs::rename(files.path("plain-cert.pub"), files.path("moved")).unwrap();
    let _agent = agent_with(files, &["plain", "rsa"]);
    for lines in ["", "IdentitiesOnly yes\nIdentityFile KEYS/plain.pub\nCertificateFile KEYS/moved"] {
        client(&sshd, &format!("IdentityAgent KEYS/agent\n{lines}"), SshOptions::default()).connect("h1").await;
    }
    assert_eq!(
        sshd.log().lines().filter(|line| line.starts_with("Accepted publickey") && line.contains("-CERT")).count(),
        4
    );
}

#[tokio::test]
async fn a_refusal_says_what_was_tried() {
    let sshd = Sshd::start();
    keygen(&sshd.files().path("other"), &[]);
    sshd.files().write("junk", "not a key");
    let lines = "IdentityFile KEYS/other\nIdentityFile KEYS/junk\nIdentityFile KEYS/absent\nIdentityAgent KEYS/gone";
    let why = client(&sshd, lines, SshOptions::default()).refusal(&target("h1")).await;
    for part in [
        "permission denied (publickey)",
        "/other",
        "junk is not a private key",
        "absent does not exist",
        "gone did not answer",
    ] {
        assert_mentions(&why, part);
    }
}

#[tokio::test]
async fn a_password_works_by_either_method() {
    for config in ["PasswordAuthentication yes", "UsePAM yes\nKbdInteractiveAuthentication yes"] {
        let sshd = Sshd::with_accounts(config, &ann());
        let unattended = client(&sshd, "", SshOptions::default());
        let connection = unattended.ssh.connect(&with_password("open sesame")).await.unwrap();
        assert_eq!(printed(&*connection, "id -un").await, "ann\n");
        let why = unattended.refusal(&with_password("wrong one")).await;
        assert!(why.contains("tried a password") && !why.contains("wrong one"), "{why}");

        let typist = Typist::new(&["mistyped", "open sesame"]);
        let attended = client(&sshd, "User ann", typist.options());
        attended.connect("h1").await;
        attended.connect("h1").await;
        assert_eq!(typist.questions(), ["Password for ann@127.0.1.1"; 2]);
        assert_mentions(&attended.refusal(&target("127.0.1.2")).await, "permission denied");
    }
}

#[tokio::test]
async fn a_server_may_want_two_methods_in_either_order() {
    for order in ["publickey,password", "password,publickey"] {
        let sshd = Sshd::with_accounts(&format!("PasswordAuthentication yes\nAuthenticationMethods {order}"), &ann());
        let client = Client::of(&sshd, "User ann");
        client.ssh.connect(&with_password("open sesame")).await.unwrap();
        assert_mentions(&client.refusal(&target("h1")).await, "permission denied (password)");
    }
}

#[tokio::test]
async fn a_system_that_is_still_booting_is_unreachable_and_not_a_refusal() {
    let booting =
        "echo 'System is booting up.' >/run/nologin\nsed -i '1i account required pam_nologin.so' /etc/pam.d/sshd";
    let sshd = Sshd::with_accounts("UsePAM yes", &ann().setup(booting));
    let client = Client::of(&sshd, "User ann");
    assert_mentions(&client.absence(&target("h1")).await, "System is booting up.");
    sshd.ssh("root@h1", "rm /run/nologin");
    client.connect("h1").await;
}
