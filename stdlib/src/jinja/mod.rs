//! Jinja as Ansible sets it up, for `jinja()` and for the variables of an inventory.

mod collections;
mod data;
mod facts;
mod names;
mod patterns;
mod source;
mod text;
mod values;

use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use kflow_lang::jinja::{Engine, Scope};
use kflow_lang::size::Size;
use kflow_lang::{Value, limits};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Template, UndefinedBehavior};

use names::Names;
use source::{Escapes, Source};

type Data = minijinja::Value;

fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.into())
}

fn syntax(trim_blocks: bool, lstrip_blocks: bool) -> SyntaxConfig {
    let built = SyntaxConfig::builder().trim_blocks(trim_blocks).lstrip_blocks(lstrip_blocks).build();
    built.expect("the default delimiters are valid")
}

static ANSIBLE: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_syntax(syntax(true, false));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(limits::OPERATIONS));
    // Without it, a release build would not name the variable that is undefined.
    environment.set_debug(true);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_formatter(|out, _, value| {
        if value.is_none() || value.is_undefined() {
            return Ok(());
        }
        values::require_defined(value)?;
        Ok(write!(out, "{value}")?)
    });
    environment.remove_global("debug");
    collections::install(&mut environment);
    data::install(&mut environment);
    patterns::install(&mut environment);
    source::install(&mut environment);
    text::install(&mut environment);
    environment
});

/// The innermost error, which for an included file is the one in that file.
fn explain(mut error: &Error) -> String {
    while let Some(inner) = std::error::Error::source(error).and_then(|inner| inner.downcast_ref()) {
        error = inner;
    }
    let what = match (error.kind(), error.detail()) {
        (ErrorKind::InvalidOperation | ErrorKind::UndefinedError, Some(detail)) => detail.to_owned(),
        (ErrorKind::OutOfFuel, _) => format!("it takes more than {} operations", limits::OPERATIONS),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    match error.name().filter(|name| !name.starts_with('<')).zip(error.line()) {
        Some((file, line)) => format!("{file}:{line}: {what}"),
        None => what,
    }
}

/// Whether Ansible would take this text for a template.
pub fn is_template(text: &str) -> bool {
    ["{{", "{%"].iter().any(|opening| text.contains(opening))
}

/// The value of an inventory variable's text. Text that is one `{{ }}` and no more keeps the type of what is in it.
pub fn resolve(text: &str, host: &str, scope: Arc<dyn Scope>) -> Result<Value, String> {
    let (source, names) = (Source::of(text, Escapes::Literal)?, Names::root(IndexMap::new(), Some(host), scope, "."));
    let value = match source.only_expression() {
        Some(expression) => ANSIBLE.compile_expression(expression).and_then(|compiled| compiled.eval(names.clone())),
        None => Ok(Data::UNDEFINED),
    };
    // Rendering says which name is undefined, and gives no text for an `if` without `else`.
    let value = value.and_then(|value| match value.is_undefined() {
        true => ANSIBLE
            .template_from_str(&source.text)
            .and_then(|template| render(&template, names))
            .map(|text| source.with_line_ends(text).into()),
        false => values::to_kflow(&value),
    });
    match value.map_err(|error| explain(&error))? {
        Value::Text(text) if text.len() > limits::FILE_BYTES => {
            Err(format!("it gives more than {} MiB of text", limits::FILE_BYTES >> 20))
        }
        value => Ok(value),
    }
}

pub(crate) struct Jinja;

impl Engine for Jinja {
    fn check(&self, path: &str, text: &str) -> Result<(), String> {
        let source = Source::of(text, Escapes::Python).map_err(|why| format!("{path}:1: {why}"))?;
        ANSIBLE.template_from_named_str(path, &source.text).map(drop).map_err(|error| explain(&error))
    }

    fn render(
        &self,
        path: &str,
        vars: IndexMap<String, Value>,
        host: Option<&str>,
        scope: Arc<dyn Scope>,
    ) -> Result<String, String> {
        let text = scope.read(path).map_err(|error| format!("can't read the template {path}: {error}"))?;
        let source = Source::of(&text, Escapes::Python).map_err(|why| format!("{path}:1: {why}"))?;
        let folder = Path::new(path).parent().unwrap_or(Path::new("")).to_owned();
        let names = Names::root(vars, host, scope.clone(), &folder.to_string_lossy());
        let mut environment = ANSIBLE.clone();
        environment.set_syntax(syntax(source.trim_blocks, source.lstrip_blocks));
        environment.set_loader(move |name| match scope.read(&folder.join(name).to_string_lossy()) {
            Ok(text) => Source::of(&text, Escapes::Python).map(|source| Some(source.text)).map_err(invalid),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(invalid(format!("can't read {name}: {error}"))),
        });
        let text =
            environment.template_from_named_str(path, &source.text).and_then(|template| render(&template, names));
        Ok(source.with_line_ends(text.map_err(|error| explain(&error))?))
    }
}

/// Stops as soon as the text is too long.
fn render(template: &Template, names: Data) -> Result<String, Error> {
    let mut text = Limited(Vec::new());
    match template.render_captured_to(names, &mut text) {
        Ok(_) => Ok(String::from_utf8_lossy(&text.0).into_owned()),
        Err(error) if error.kind() == ErrorKind::WriteFailure => {
            Err(invalid(format!("the template gives more than {} MiB of text", limits::TEXT_BYTES >> 20)))
        }
        Err(error) => Err(error),
    }
}

struct Limited(Vec<u8>);

impl io::Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Size::of_text(self.0.len() + bytes.len()).map_err(io::Error::other)?;
        self.0.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
