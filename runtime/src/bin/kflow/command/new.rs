//! `kflow new`: writes a starter recipe, or a shipped one with a commented vars file, or a cluster's description.
//! It never overwrites.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use kflow::lang::{Field, Record, Shape, did_you_mean};
use kflow::render::terminal::Tone;
use kflow::transport::SshOptions;
use kflow::{Next, Recipe, Type};

use crate::context::Context;
use crate::inputs::variable_for;
use crate::refusal::Refusal;
use crate::screen::summary::next_commands;
use crate::{output, shipped};

const STARTER: &str = include_str!("starter.kf");
/// The name of the recipe for a whole cluster, and of the parameter by which shipped recipes take its description.
const CLUSTER: &str = "cluster";
const DESCRIPTION: &str = include_str!("cluster.toml");

pub fn new(context: &Context, name: &Path) -> Result<u8, Refusal> {
    let stem = name.file_name().and_then(|name| name.to_str()).map(|name| name.strip_suffix(".kf").unwrap_or(name));
    let stem = stem.ok_or_else(|| Refusal::new(format!("{} can't name a recipe", name.display())))?;
    let path = name.with_file_name(format!("{stem}.kf"));
    let shipped = shipped::text(stem);

    let mut flags = vec![path.display().to_string()];
    let mut files = vec![(path, shipped.unwrap_or(STARTER).to_owned())];
    if name.file_name().is_some_and(|name| name == CLUSTER) {
        let vars = name.with_extension("toml");
        flags = vec![CLUSTER.to_owned(), "--vars".to_owned(), vars.display().to_string()];
        files = vec![(vars, DESCRIPTION.to_owned())];
    } else if let Some(text) = shipped {
        let recipe = context.kflow(SshOptions::default()).load_text(&format!("{stem}.kf"), text)?;
        let vars = name.with_file_name(format!("{stem}.vars.toml"));
        flags.extend(["--vars".to_owned(), vars.display().to_string()]);
        if !recipe.groups().is_empty() {
            flags.extend(["-i".to_owned(), "INVENTORY".to_owned()]);
        }
        files.push((vars, vars_file(&recipe)));
    } else if let Some(hint) = did_you_mean(stem, kflow_stdlib::recipes().iter().map(|(name, _)| name)) {
        output::warn(context, &format!("no shipped recipe is called `{stem}`, so this is the starter; {hint}"));
    }
    create_all(&files)?;

    let run = |purpose: &str, extra: &[&str]| Next {
        purpose: purpose.to_owned(),
        arguments: ["run"].iter().chain(extra).map(|word| (*word).to_owned()).chain(flags.clone()).collect(),
    };
    let preview = if shipped.is_some() {
        "fill in the vars file, then see what it would change"
    } else {
        "see what it would change"
    };
    let next = next_commands(context.stdout, &[run(preview, &["--dry-run"]), run("run it", &[])]);
    let written = files.iter().map(|(path, _)| context.stdout.paint(Tone::Plain, &format!("Wrote {}", path.display())));
    output::print(output::joined(written.chain(next))).map(|()| 0)
}

/// All of the files or none.
fn create_all(files: &[(PathBuf, String)]) -> Result<(), Refusal> {
    let mut made: Vec<&Path> = Vec::new();
    for (path, text) in files {
        let written = File::create_new(path).and_then(|mut file| {
            made.push(path);
            file.write_all(text.as_bytes())
        });
        if let Err(error) = written {
            made.iter().for_each(|path| drop(fs::remove_file(path)));
            let problem = match error.kind() {
                ErrorKind::AlreadyExists => format!("{} exists already", path.display()),
                _ => format!("can't create {}: {error}", path.display()),
            };
            return Err(Refusal::new(format!("{problem}; nothing was written")));
        }
    }
    Ok(())
}

/// Every line is commented out, so that no example address is ever taken for a real one.
fn vars_file(recipe: &Recipe) -> String {
    let mut text = format!("## Parameters of {}.kf. Remove the `# ` before each one that you set.\n", recipe.name());
    if recipe.fields().any(|field| field.param.name == CLUSTER) {
        text.push_str("## A further --vars gives it a cluster's description, which `kflow new cluster` starts.\n");
    }
    let own = recipe.fields().filter(|field| field.param.name != CLUSTER);
    // In TOML, whatever follows a table's heading is in that table.
    let (tables, plain): (Vec<&Field>, Vec<&Field>) = own.partition(|field| table_of(field).is_some());
    let (required, optional): (Vec<&Field>, Vec<&Field>) = plain.into_iter().partition(|field| field.param.required);
    let headings = ["These must be set. The values shown are only examples.", "These have defaults, which are shown."];
    for (heading, fields) in headings.into_iter().zip([required, optional]).filter(|(_, fields)| !fields.is_empty()) {
        text.push_str(&format!("\n## ---- {heading} ----\n"));
        text.extend(fields.into_iter().map(entry));
    }
    text + tables.into_iter().filter_map(|field| table("", field)).collect::<String>().as_str()
}

/// The record of a parameter that TOML writes under a heading, and the text around its name there.
fn table_of(field: &Field) -> Option<(&Record, &'static str, &'static str)> {
    let (inner, before, after) = match field.shape.present() {
        Shape::List(item) => (&**item, "[[", "]]"),
        Shape::Map(item) => (&**item, "[", ".NAME]"),
        shape => (shape, "[", "]"),
    };
    if let Shape::Record(record) = inner { Some((record, before, after)) } else { None }
}

fn table(prefix: &str, field: &Field) -> Option<String> {
    let ((record, before, after), param) = (table_of(field)?, &field.param);
    let need = if param.required { "This must be set." } else { "This may be left out." };
    let notes: String = param.doc.lines().chain([need]).map(|line| format!("## {line}\n")).collect();
    let inner = format!("{prefix}{}{}.", param.name, after.trim_end_matches(']'));
    let entries = record.fields.iter().filter(|field| table_of(field).is_none()).map(entry);
    let parts: String = entries.chain(record.fields.iter().filter_map(|field| table(&inner, field))).collect();
    Some(format!("\n{notes}# {before}{prefix}{}{after}\n{parts}", param.name))
}

fn entry(Field { param, shape, .. }: &Field) -> String {
    let mut notes: Vec<String> = param.doc.lines().map(str::to_owned).collect();
    if !param.one_of.is_empty() {
        notes.push(format!("One of: {}", param.one_of.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")));
    }
    let source = param.default.as_ref().or(param.example.as_ref());
    let value = source.filter(|_| param.kind != Type::Secret).and_then(|source| as_toml(param.kind, source));
    if value.is_none() {
        notes.push(match (param.kind, source) {
            (Type::Secret, _) => {
                format!("`{}` is a secret: set {}, or type it when asked.", param.name, variable_for(&param.name))
            }
            (_, Some(source)) => format!("`{}` ({shape}), in the recipe's notation: {source}", param.name),
            (_, None) if param.required => format!("`{}` ({shape}) must be set", param.name),
            (_, None) => format!("`{}` ({shape})", param.name),
        });
    }
    let notes: String = notes.join("\n").lines().map(|line| format!("## {line}\n")).collect();
    format!("\n{notes}{}", value.map(|value| format!("# {} = {value}\n", param.name)).unwrap_or_default())
}

/// None for a value that is computed, or that TOML spells in another way.
fn as_toml(kind: Type, source: &str) -> Option<String> {
    let text = match source {
        "#{}" => "{}".to_owned(),
        _ if kind == Type::Duration && humantime::parse_duration(source).is_ok() => format!("\"{source}\""),
        _ => source.to_owned(),
    };
    (!text.contains("{{") && !text.contains('\n') && text.parse::<toml_edit::Value>().is_ok()).then_some(text)
}
