//! Servers and routes that are not the usual sshd with a key.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kflow::transport::{Ssh, SshOptions, Target, Transport};
use russh::server::{Auth, Config, Handler, Response, run_stream};

use crate::support::client::{Client, assert_mentions, target};
use crate::support::{Accounts, Fleet, Running, Sandbox, Sshd, keygen, wait_until};

const LINK: &str = "To approve this login, visit https://login.example.com/a/1";

/// A double of the logins that OpenSSH's server can't be made to offer.
#[derive(Clone, Copy)]
enum OddServer {
    /// It takes the method `none`, and hangs up on a key.
    NoQuestions,
    /// It sends a banner with a link, and then takes its time over the key.
    Approval,
    /// One hidden prompt that never says "password".
    OtherWords,
}

impl Handler for OddServer {
    type Error = russh::Error;

    async fn authentication_banner(&mut self) -> Result<Option<String>, Self::Error> {
        Ok(matches!(self, Self::Approval).then(|| LINK.into()))
    }

    async fn auth_none(&mut self, _: &str) -> Result<Auth, Self::Error> {
        Ok(if matches!(self, Self::NoQuestions) { Auth::Accept } else { Auth::reject() })
    }

    async fn auth_publickey(&mut self, _: &str, _: russh::server::VerifiedPublicKey<'_>) -> Result<Auth, Self::Error> {
        if matches!(self, Self::NoQuestions) {
            return Err(russh::Error::Disconnect);
        }
        tokio::time::sleep(Duration::from_millis(2500)).await;
        Ok(Auth::Accept)
    }

    async fn auth_keyboard_interactive<'a>(
        &'a mut self,
        _: &str,
        _: &str,
        response: Option<Response<'a>>,
    ) -> Result<Auth, Self::Error> {
        let Some(mut answers) = response else {
            let prompts = Cow::Owned(vec![("Kennwort: ".into(), false)]);
            return Ok(Auth::Partial { name: "".into(), instructions: "".into(), prompts });
        };
        Ok(if answers.next().is_some_and(|answer| *answer == *b"open sesame") { Auth::Accept } else { Auth::reject() })
    }
}

impl OddServer {
    async fn serve(self, files: &Sandbox) -> Target {
        if !files.exists("host_key") {
            keygen(&files.path("host_key"), &[]);
        }
        let keys = vec![russh::keys::load_secret_key(files.path("host_key"), None).unwrap()];
        let config = Arc::new(Config { keys, auth_rejection_time: Duration::ZERO, ..Config::default() });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            let (stream, _) = listener.accept().await.unwrap();
            drop(run_stream(config, stream, self).await.unwrap().await);
        });
        Target { port: Some(port), host_key: Some(files.read("host_key.pub")), ..target("127.0.0.1") }
    }
}

#[tokio::test]
async fn a_login_may_wait_for_approval_at_a_link_or_need_nothing_at_all() {
    let files = Sandbox::new();
    keygen(&files.path("id"), &[]);
    let config = format!("ConnectTimeout 2\nIdentityAgent none\nIdentityFile {}", files.path("id").display());
    let shown = Arc::new(Mutex::new(Vec::new()));
    let options = SshOptions { config: Some(files.write("config", config)), ..SshOptions::default() };
    let seen = shown.clone();
    let ssh = Ssh::new(options).on_banner(move |_, banner| seen.lock().unwrap().push(banner.to_owned()));
    ssh.connect(&OddServer::Approval.serve(&files).await).await.unwrap();
    ssh.connect(&OddServer::NoQuestions.serve(&files).await).await.unwrap();
    assert_eq!(*shown.lock().unwrap(), [LINK]);
}

#[tokio::test]
async fn the_password_answers_a_single_hidden_prompt_in_other_words() {
    let files = Sandbox::new();
    let target = Target { password: Some("open sesame".into()), ..OddServer::OtherWords.serve(&files).await };
    Client::with("", SshOptions::default()).ssh.connect(&target).await.unwrap();
}

#[tokio::test]
async fn openssh_that_asks_for_nothing_lets_us_in_after_the_keys() {
    let accounts = Accounts::default().user("ann", None, "/bin/sh").setup("sed -i 's/^ann:[*]/ann:/' /etc/shadow");
    let sshd =
        Sshd::with_accounts("PasswordAuthentication yes\nPermitEmptyPasswords yes\nPubkeyAuthentication no", &accounts);
    Client::of(&sshd, "User ann").connect("h1").await;
    assert_mentions(&sshd.log(), "Accepted none for ann");
}

#[tokio::test]
async fn a_server_that_knows_only_sha1_signatures_is_named_and_can_be_allowed() {
    let sshd = Sshd::with_config("PubkeyAcceptedAlgorithms ssh-rsa");
    keygen(&sshd.files().path("rsa"), &["-t", "rsa", "-b", "2048"]);
    sshd.files().write("authorized_keys", sshd.files().read("rsa.pub"));
    let key = format!("IdentityFile {}", sshd.files().path("rsa").display());
    // Since 9.6 sshd says which signatures it takes, and then the key works as it is.
    if let Err(refusal) = Client::of(&sshd, &key).ssh.connect(&target("h1")).await {
        assert_mentions(&refusal.to_string(), "PubkeyAcceptedAlgorithms +ssh-rsa");
    }
    Client::of(&sshd, &format!("{key}\nPubkeyAcceptedAlgorithms +ssh-rsa")).connect("h1").await;
}

#[tokio::test]
async fn a_password_gets_its_turn_when_keys_use_up_the_tries() {
    let accounts = Accounts::default().user("ann", Some("open sesame"), "/bin/sh");
    let sshd = Sshd::with_accounts("PasswordAuthentication yes\nMaxAuthTries 3\nAuthorizedKeysFile none", &accounts);
    let key = |number| {
        let path = sshd.files().path(&format!("key{number}"));
        keygen(&path, &[]);
        format!("IdentityFile {}\n", path.display())
    };
    let client = Client::of(&sshd, &(1..=4).map(key).collect::<String>());
    let ann = Target { user: Some("ann".into()), password: Some("open sesame".into()), ..target("h1") };
    client.ssh.connect(&ann).await.unwrap();
    client.ssh.connect(&ann).await.unwrap();
    assert_eq!(sshd.log().matches("Disconnecting authenticating user").count(), 1, "the lesson is remembered");
}

#[test]
fn an_inventorys_ssh_arguments_work_as_in_ssh_config() {
    let fleet = Fleet::of(0);
    let proxy = format!("ssh -F {} -W %h:%p h2", fleet.sshd.config().display());
    fleet
        .write("inventory", format!("h1 ansible_ssh_common_args='-o ProxyCommand=\"{proxy}\" -o ConnectTimeout=60'\n"));
    fleet.kflow(&["exec", "-i", "inventory", "--", "true"]).ok();
    assert_eq!(fleet.sshd.logins(), 2);
    let ran = fleet.run("host h1, ssh_options: [\"Prot 2222\"]\nstep s on h1 { report \"x\" }", &["--offline"]);
    ran.exits(1).says("did you mean Port");
}

#[test]
fn a_bastion_is_reached_through_an_open_control_master() {
    let (fleet, bastion) = (Fleet::of(1), Sshd::start());
    let (socket, config) = (fleet.path("master"), bastion.config());
    let _master = Running::start(fleet.program("ssh").arg("-F").arg(&config).arg("-MNS").arg(&socket).arg("h1"));
    wait_until("the master listens", || socket.exists());
    // From here on, nobody can log in to the bastion.
    bastion.files().write("authorized_keys", "");
    let proxy = format!("ProxyCommand ssh -F {} -S {} -W %h:%p h1", config.display(), socket.display());
    fleet.write("home/.ssh/config", format!("{proxy}\nInclude {}\n", fleet.sshd.config().display()));
    fleet.run("step s on h1 { check `true` }", &[]).ok();
    assert_eq!(bastion.logins(), 1);
}

#[test]
fn offline_finds_a_mistake_in_ssh_config_and_runs_nothing_from_it() {
    let sandbox = Sandbox::new();
    let steps = "host web1\nstep s on web1 { report \"x\" }";
    sandbox.write("home/.ssh/config", "Match exec \"touch ran\"\n  User ops\nHost web1\n  Port ssh\n");
    sandbox.run(steps, &["--offline"]).exits(1).says("config:4: \"ssh\" is not a value for Port");
    assert!(!sandbox.exists("ran"));
}
