//! The vocabulary that recipes are checked against: actions, modules and functions.

use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;

use indexmap::IndexMap;
use rhai::{Engine, RhaiNativeFunc};

use crate::jinja;
use crate::signature::{FunctionDoc, Signature};

/// The actions, `std` modules and functions that recipes may use. Build it once and share it in an `Arc`.
pub struct Language {
    pub(crate) engine: Engine,
    actions: IndexMap<String, Signature>,
    modules: BTreeMap<String, Cow<'static, str>>,
    functions: Vec<FunctionDoc>,
    moved: BTreeMap<String, String>,
    jinja: Option<Box<dyn jinja::Engine>>,
}

impl Language {
    pub(crate) fn with(engine: Engine, functions: Vec<FunctionDoc>) -> Language {
        Language {
            engine,
            actions: IndexMap::new(),
            modules: BTreeMap::new(),
            functions,
            moved: BTreeMap::new(),
            jinja: None,
        }
    }

    /// Adds a verb that steps can use.
    pub fn action(&mut self, signature: Signature) -> &mut Language {
        self.actions.insert(signature.name.clone(), signature);
        self
    }

    /// Adds the module that `use std/NAME` finds.
    pub fn module(&mut self, name: &str, text: impl Into<Cow<'static, str>>) -> &mut Language {
        self.modules.insert(name.into(), text.into());
        self
    }

    /// Sets what renders the templates of `jinja()`.
    pub fn jinja(&mut self, engine: impl jinja::Engine + 'static) -> &mut Language {
        self.jinja = Some(Box::new(engine));
        self
    }

    pub(crate) fn jinja_engine(&self) -> Result<&dyn jinja::Engine, String> {
        self.jinja.as_deref().ok_or_else(|| "`jinja` needs the standard library".into())
    }

    /// Keeps an old name working, with a warning that gives the new one. Both are modules, such as `std/kube`, or
    /// both are members of modules, such as `std/kube.apply`.
    pub fn moved(&mut self, old: &str, new: &str) -> &mut Language {
        self.moved.insert(old.into(), new.into());
        self
    }

    /// What a module or a member that has moved is called now.
    pub fn moved_to(&self, old: &str) -> Option<&str> {
        self.moved.get(old).map(String::as_str)
    }

    /// Each member that has left a module, with the module that has it now and its name there.
    pub(crate) fn moved_members(&self, module: &str) -> impl Iterator<Item = (&str, &str, &str)> {
        self.moved.range(format!("{module}.")..format!("{module}/")).filter_map(|(old, new)| {
            let (module, name) = new.split_once('.')?;
            Some((old.split_once('.')?.1, module, name))
        })
    }

    /// Adds a function that expressions can call. It must only compute: it also runs while planning and in dry runs.
    /// Registering a name again adds a form for other argument types.
    pub fn function<A: 'static, const N: usize, const X: bool, R: Any + Clone + Send + Sync, const F: bool>(
        &mut self,
        name: &str,
        params: &[&str],
        doc: &str,
        function: impl RhaiNativeFunc<A, N, X, R, F> + Send + Sync + 'static,
    ) -> &mut Language {
        self.engine.register_fn(name, function);
        if !self.functions.iter().any(|known| known.name == name && known.params.len() == params.len()) {
            let params = params.iter().map(|&param| param.into()).collect();
            self.functions.push(FunctionDoc { name: name.into(), params, doc: doc.into() });
        }
        self
    }

    pub fn actions(&self) -> impl Iterator<Item = &Signature> {
        self.actions.values()
    }

    pub fn signature(&self, action: &str) -> Option<&Signature> {
        self.actions.get(action)
    }

    /// Each module's name and text.
    pub fn modules(&self) -> impl Iterator<Item = (&str, &str)> {
        self.modules.iter().map(|(name, text)| (name.as_str(), text.as_ref()))
    }

    pub fn module_names(&self) -> impl Iterator<Item = &str> {
        self.modules.keys().map(String::as_str)
    }

    pub fn functions(&self) -> &[FunctionDoc] {
        &self.functions
    }
}
