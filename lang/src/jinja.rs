//! The seam between `jinja()` and the engine behind it, which the standard library supplies.

use std::io;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::value::Value;

/// What a Jinja template can find out, besides the values that it was given.
pub trait Scope: Send + Sync {
    /// The hosts of each group, `all` among them.
    fn groups(&self) -> IndexMap<String, Vec<String>>;
    /// A host's groups without `all`, or `None` if there is no such host.
    fn groups_of(&self, host: &str) -> Option<Vec<String>>;
    fn variable_names(&self, host: &str) -> Vec<String>;
    /// It may be [`Value::unusable`].
    fn variable(self: Arc<Self>, host: &str, name: &str) -> Option<Value>;
    /// What `facts()` gives.
    fn facts(&self, host: &str) -> Result<Value, String>;
    fn env(&self, name: &str) -> Option<String>;
    /// A file on this machine.
    fn read(&self, path: &str) -> io::Result<String>;
    /// Says that `text` must never be shown or stored.
    fn secret(&self, text: &str);
}

/// Renders Jinja templates. Errors name the file and the line.
pub trait Engine: Send + Sync {
    /// Finds the mistakes in a template that need no values.
    fn check(&self, path: &str, text: &str) -> Result<(), String>;
    /// `vars` win over the variables of `host`.
    fn render(
        &self,
        path: &str,
        vars: IndexMap<String, Value>,
        host: Option<&str>,
        scope: Arc<dyn Scope>,
    ) -> Result<String, String>;
}
