//! Puts questions to a person one at a time, and remembers the passwords that worked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::Prompt;

pub(super) struct Questions {
    prompt: Arc<dyn Prompt>,
    turn: tokio::sync::Mutex<()>,
    /// By `user@host:port`. A password typed for one host is never shown to another.
    passwords: Mutex<HashMap<String, String>>,
}

impl Questions {
    pub fn new(prompt: Arc<dyn Prompt>) -> Self {
        Self { prompt, turn: tokio::sync::Mutex::default(), passwords: Mutex::default() }
    }

    pub async fn ask(&self, question: &str, echo: bool) -> Option<String> {
        let _turn = self.turn.lock().await;
        self.prompt.ask(question, echo).await
    }

    /// Logins that start while somebody is typing would only sit in the server's queue.
    pub async fn until_answered(&self) {
        drop(self.turn.lock().await);
    }

    pub fn password(&self, account: &str) -> Option<String> {
        self.passwords.lock().unwrap().get(account).cloned()
    }

    pub fn remember_password(&self, account: String, password: String) {
        self.passwords.lock().unwrap().insert(account, password);
    }
}
