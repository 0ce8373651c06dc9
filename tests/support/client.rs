//! The SSH transport by itself, for tests that need no recipe.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use kflow::transport::{Connection, LinkError, Prompt, Ssh, SshOptions, Target, Transport};
use tokio::io::AsyncReadExt;

use super::{Sandbox, Sshd};

pub struct Client {
    pub ssh: Ssh,
    _files: Sandbox,
}

impl Client {
    /// `lines` of ssh_config override those that reach `sshd`.
    pub fn of(sshd: &Sshd, lines: &str) -> Self {
        Self::with(&format!("{lines}\nMatch all\nInclude {}", sshd.config().display()), SshOptions::default())
    }

    /// Uses `config` and nothing of the developer's.
    pub fn with(config: &str, options: SshOptions) -> Self {
        let files = Sandbox::new();
        let config = format!("{config}\nMatch all\nIdentityAgent none\nIdentityFile none\nGlobalKnownHostsFile none\n");
        Self { ssh: Ssh::new(SshOptions { config: Some(files.write("config", config)), ..options }), _files: files }
    }

    pub async fn connect(&self, name: &str) -> Arc<dyn Connection> {
        self.ssh.connect(&target(name)).await.unwrap()
    }

    /// Why the connection was refused for good.
    pub async fn refusal(&self, target: &Target) -> String {
        match self.ssh.connect(target).await.err() {
            Some(LinkError::Refused(why)) => why,
            other => panic!("expected a refusal, not {other:?}"),
        }
    }

    /// Why the host can't be reached for now.
    pub async fn absence(&self, target: &Target) -> String {
        match self.ssh.connect(target).await.err() {
            Some(LinkError::Unreachable(why)) => why,
            other => panic!("expected an unreachable host, not {other:?}"),
        }
    }
}

pub fn target(name: &str) -> Target {
    Target { name: name.into(), ..Target::default() }
}

/// What `command` prints on stdout.
pub async fn printed(connection: &dyn Connection, command: &str) -> String {
    let mut text = String::new();
    connection.open(command, false).await.unwrap().stdout.read_to_string(&mut text).await.unwrap();
    text
}

#[track_caller]
pub fn assert_mentions(message: &str, expected: &str) {
    assert!(message.contains(expected), "expected {expected:?} in {message:?}");
}

/// Stands in for a person: gives these answers in order, then declines.
pub struct Typist {
    answers: Mutex<VecDeque<&'static str>>,
    questions: Mutex<Vec<String>>,
}

impl Typist {
    pub fn new(answers: &[&'static str]) -> Arc<Self> {
        Arc::new(Self { answers: Mutex::new(answers.iter().copied().collect()), questions: Mutex::default() })
    }

    pub fn options(self: &Arc<Self>) -> SshOptions {
        SshOptions { prompt: Some(self.clone()), ..SshOptions::default() }
    }

    pub fn questions(&self) -> Vec<String> {
        self.questions.lock().unwrap().clone()
    }
}

#[async_trait]
impl Prompt for Typist {
    async fn ask(&self, question: &str, _echo: bool) -> Option<String> {
        self.questions.lock().unwrap().push(question.into());
        self.answers.lock().unwrap().pop_front().map(Into::into)
    }
}
