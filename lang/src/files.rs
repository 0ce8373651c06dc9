//! A recipe's access to its loader. What is read is remembered, so that a run sees one version and can save it.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::limits;
use crate::source::{Loader, Snapshot};
use crate::template::Template;

pub struct Files {
    loader: Arc<dyn Loader>,
    snapshot: Mutex<Snapshot>,
    /// Environment values that were read but are kept out of the snapshot, since they may be secret.
    unsaved_env: Mutex<BTreeMap<String, String>>,
    templates: Mutex<HashMap<String, Arc<Template>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Files {
    pub fn new(loader: Arc<dyn Loader>) -> Files {
        Files { loader, snapshot: Mutex::default(), unsaved_env: Mutex::default(), templates: Mutex::default() }
    }

    pub fn snapshot(&self) -> Snapshot {
        lock(&self.snapshot).clone()
    }

    /// Reads a file, or takes `built_in` if the loader has none.
    pub fn read(&self, path: &str, built_in: Option<&str>) -> io::Result<String> {
        let text = match (self.loader.read(path), built_in) {
            (Err(error), Some(text)) if error.kind() == io::ErrorKind::NotFound => text.into(),
            (read, _) => read?,
        };
        if text.len() > limits::FILE_BYTES {
            return Err(io::Error::other(format!("it is larger than {} MiB", limits::FILE_BYTES >> 20)));
        }
        Ok(lock(&self.snapshot).files.entry(path.into()).or_insert(text).clone())
    }

    pub fn env(&self, name: &str, remember: bool) -> Option<String> {
        let mut snapshot = lock(&self.snapshot);
        let value = snapshot.env.get(name).cloned().unwrap_or_else(|| self.loader.env(name));
        if remember {
            snapshot.env.insert(name.into(), value.clone());
        } else {
            lock(&self.unsaved_env).extend(value.clone().map(|value| (name.into(), value)));
        }
        value
    }

    pub fn unsaved_env(&self) -> BTreeMap<String, String> {
        lock(&self.unsaved_env).clone()
    }

    /// Drops the environment values that have turned out to hold a secret.
    pub fn forget_env(&self, secret: &str) {
        if !secret.is_empty() {
            let holds_secret =
                |_: &String, value: &mut Option<String>| value.as_ref().is_some_and(|value| value.contains(secret));
            let dropped: Vec<_> = lock(&self.snapshot).env.extract_if(.., holds_secret).collect();
            lock(&self.unsaved_env).extend(dropped.into_iter().filter_map(|(name, value)| Some((name, value?))));
        }
    }

    /// The template at a path, which `compile` makes the first time.
    pub fn template<E>(&self, path: &str, compile: impl FnOnce() -> Result<Template, E>) -> Result<Arc<Template>, E> {
        if let Some(known) = lock(&self.templates).get(path) {
            return Ok(known.clone());
        }
        let template = Arc::new(compile()?);
        Ok(lock(&self.templates).entry(path.into()).or_insert(template).clone())
    }
}
