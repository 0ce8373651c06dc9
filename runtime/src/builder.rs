//! The interpreter and its seams: transports, actions and functions.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use kflow_lang::{Diagnostics, Language, Loader, Recipe, SEARCH_PATH, WORKING_FOLDER};
use rhai::RhaiNativeFunc;

use crate::action::{self, Action};
use crate::host::{Backend, Pool};
use crate::transport::{Connection, LinkError, Local, Ssh, SshOptions, SshOverrides, Target, Transport};

/// Loads and runs recipes. Clones are cheap, and any number of runs can share one.
#[derive(Clone)]
pub struct Kflow {
    pub(crate) language: Arc<Language>,
    pub(crate) actions: Arc<HashMap<String, Arc<dyn Action>>>,
    pub(crate) backend: Backend,
    pub(crate) files: Files,
    /// In a test: the recipe of the runs that are taken up again, which may not be a file of its own.
    pub(crate) planned: Option<Recipe>,
}

/// Actions and functions are registered before a recipe is loaded, so that checking knows them.
pub struct Builder {
    language: Language,
    actions: HashMap<String, Arc<dyn Action>>,
    transport: Option<Arc<dyn Transport>>,
    spare_descriptors: usize,
    files: Files,
}

impl Kflow {
    pub fn builder() -> Builder {
        let mut language = Language::new();
        kflow_stdlib::install(&mut language);
        let empty = Builder {
            language,
            actions: HashMap::new(),
            transport: None,
            spare_descriptors: 128,
            files: Files::default(),
        };
        action::built_in().into_iter().fold(empty, Builder::shared_action)
    }

    /// The actions, functions and modules that recipes can use.
    pub fn language(&self) -> &Arc<Language> {
        &self.language
    }

    /// This machine's files and environment, as recipes see them.
    pub fn loader(&self) -> Arc<dyn Loader> {
        Arc::new(self.files.clone())
    }

    /// Reads and checks a recipe and the modules that it uses. The error holds every mistake found.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Recipe, Diagnostics> {
        kflow_lang::compile(&self.language, &path.as_ref().to_string_lossy(), self.loader())
    }

    /// Like [`Self::load`], with `text` in the place of the file `name`.
    pub fn load_text(&self, name: &str, text: &str) -> Result<Recipe, Diagnostics> {
        let files = Files { given: Some((name.into(), text.into())), ..self.files.clone() };
        kflow_lang::compile(&self.language, name, Arc::new(files))
    }
}

impl Default for Kflow {
    fn default() -> Self {
        Self::builder().build()
    }
}

impl Builder {
    /// How hosts are reached; by default SSH, set up as the user's `ssh` is. Local hosts never go through it.
    pub fn transport(self, transport: impl Transport + 'static) -> Self {
        Self { transport: Some(Arc::new(transport)), ..self }
    }

    /// How many of the process's file descriptors a run leaves to all but its connections and transfers; 128 by default.
    /// The journal and the files that a recipe reads come out of these too.
    pub fn spare_descriptors(self, count: usize) -> Self {
        Self { spare_descriptors: count, ..self }
    }

    /// Adds a verb, which is checked, previewed, journaled and undone like the built-in ones.
    pub fn action(self, action: impl Action + 'static) -> Self {
        self.shared_action(Arc::new(action))
    }

    fn shared_action(mut self, action: Arc<dyn Action>) -> Self {
        self.language.action(action.signature().clone());
        self.actions.insert(action.signature().name.clone(), action);
        self
    }

    /// Adds a function for expressions. It must be pure: a dry run and a resume call it too.
    pub fn function<A: 'static, const N: usize, const X: bool, R: Clone + Send + Sync + 'static, const F: bool>(
        mut self,
        name: &str,
        params: &[&str],
        doc: &str,
        function: impl RhaiNativeFunc<A, N, X, R, F> + Send + Sync + 'static,
    ) -> Self {
        self.language.function(name, params, doc, function);
        self
    }

    /// Reads `std` modules from this folder, for working on the library itself.
    pub fn std_dir(mut self, folder: PathBuf) -> Self {
        self.files.std_dir = Some(folder);
        self
    }

    /// Adds a folder in which `use NAME/path` looks for its module, before those of `KFLOW_PATH`.
    pub fn search_folder(mut self, folder: PathBuf) -> Self {
        self.files.search_path.push(folder);
        self
    }

    pub fn build(self) -> Kflow {
        let remote = self.transport.unwrap_or_else(|| Arc::new(Ssh::new(SshOptions::default())));
        let routed = Arc::new(Routed { remote, local: Local::default() });
        Kflow {
            language: Arc::new(self.language),
            actions: Arc::new(self.actions),
            backend: Arc::new(move |caller| Arc::new(Pool::new(routed.clone(), self.spare_descriptors, caller))),
            files: self.files,
            planned: None,
        }
    }
}

struct Routed {
    remote: Arc<dyn Transport>,
    local: Local,
}

#[async_trait]
impl Transport for Routed {
    async fn connect(&self, target: &Target) -> Result<Arc<dyn Connection>, LinkError> {
        self.connect_with(target, &SshOverrides::new()).await
    }

    async fn connect_with(&self, target: &Target, overrides: &SshOverrides) -> Result<Arc<dyn Connection>, LinkError> {
        if target.local { self.local.connect(target).await } else { self.remote.connect_with(target, overrides).await }
    }

    async fn vet(&self, target: &Target, overrides: &SshOverrides) -> Result<(), LinkError> {
        if target.local { Ok(()) } else { self.remote.vet(target, overrides).await }
    }

    fn login_descriptors(&self, target: &Target, overrides: &SshOverrides) -> usize {
        let transport: &dyn Transport = if target.local { &self.local } else { &*self.remote };
        transport.login_descriptors(target, overrides)
    }
}

/// This machine's files and environment.
#[derive(Clone, Default)]
pub(crate) struct Files {
    std_dir: Option<PathBuf>,
    search_path: Vec<PathBuf>,
    given: Option<(String, String)>,
}

/// Well past the language's own limit, which gives the better message. This one stops an endless file.
const MOST_BYTES: u64 = 64 << 20;

impl Loader for Files {
    fn read(&self, path: &str) -> io::Result<String> {
        let path = match (&self.given, path.strip_prefix("std/"), &self.std_dir) {
            (Some((name, text)), ..) if name == path => return Ok(text.clone()),
            (_, Some(module), Some(folder)) if !module.contains('.') => folder.join(module).with_extension("kf"),
            (_, Some(module), None) if !module.contains('.') => return Err(io::ErrorKind::NotFound.into()),
            _ => path.into(),
        };
        io::read_to_string(io::Read::take(std::fs::File::open(path)?, MOST_BYTES))
    }

    fn env(&self, name: &str) -> Option<String> {
        let value = std::env::var(name).ok();
        match name {
            WORKING_FOLDER => Some(std::env::current_dir().ok()?.to_string_lossy().into_owned()),
            SEARCH_PATH if !self.search_path.is_empty() => {
                let given = self.search_path.iter().map(|folder| folder.to_string_lossy().into_owned());
                Some(given.chain(value).collect::<Vec<_>>().join(":"))
            }
            _ => value,
        }
    }
}
