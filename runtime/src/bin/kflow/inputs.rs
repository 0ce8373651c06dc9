//! Gathers parameters from `group_vars`, the environment, vars files, `--set` and the keyboard, each winning over the one before.

use std::collections::BTreeMap;
use std::env;
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use kflow::inputs::{Site, VarsFile, Vault, line_in_vars};
use kflow::lang::{Input, Param, did_you_mean};
use kflow::{Inputs, Recipe, SavedRun, Type, Value};
use sha2::{Digest, Sha256};

use crate::args::{InputArgs, ValueArgs};
use crate::context::Context;
use crate::keyboard::{self, Echo};
use crate::refusal::Refusal;
use crate::settings::{FileValues, Settings};
use crate::{output, vault};

const PREFIX: &str = "KFLOW_PARAM_";

/// What was gathered, and the vars files that held secrets.
pub struct Gathered<T> {
    pub values: T,
    pub secret_files: Vec<PathBuf>,
}

#[derive(PartialEq)]
pub enum Origin {
    Inventory,
    Environment,
    File(PathBuf),
    Flag,
}

pub type Given = IndexMap<String, (Input, Origin)>;

/// The inputs of a new plan. Only a plan that touches no host may `use_examples`.
pub fn for_recipe(
    context: &Context,
    recipe: &Recipe,
    args: &InputArgs,
    use_examples: bool,
) -> Result<Gathered<Inputs>, Refusal> {
    let names: Vec<&str> = recipe.params().iter().map(|param| param.name.as_str()).collect();
    let vault = vault::open(&args.values.vault_password_file)?;
    let read_site = |path: &PathBuf| Site::read(path, Path::new(recipe.path()).parent(), vault);
    let site = args.inventory.as_ref().map(read_site).transpose().map_err(Refusal::new)?;
    let mut given = read(&names, &args.values, vault)?;
    if let Some(site) = &site {
        site.warnings.iter().for_each(|warning| output::warn(context, warning));
        add_group_vars(context, site, recipe, &mut given)?;
    }
    let mistakes = [unknown_names(recipe, &names, &given), misfits(recipe, &given)].concat();
    if !mistakes.is_empty() {
        return Err(Refusal::new(mistakes.join("\n")));
    }
    let is_secret = |name: &str| recipe.params().iter().any(|param| param.name == name && param.kind == Type::Secret);
    let secret_files = secret_files(context, &given, is_secret);
    for file in &args.values.vars {
        for name in vars_file(file, vault)?.decrypted.iter().filter(|name| !is_secret(name)) {
            let why = "was encrypted, but its type is not `secret`, so it is shown and saved like any parameter";
            output::warn(context, &format!("{}: `{name}` {why}", file.display()));
        }
    }

    let mut inputs = Inputs::new();
    inputs.values = given.into_iter().map(|(name, (input, _))| (name, input)).collect();
    inputs.limit.clone_from(&args.limit);
    inputs.use_examples = use_examples;
    inputs.inventory = site.map(|site| site.inventory).unwrap_or_default();
    Ok(Gathered { values: inputs, secret_files })
}

fn add_group_vars(context: &Context, site: &Site, recipe: &Recipe, given: &mut Given) -> Result<(), Refusal> {
    for (name, value) in site.parameters(recipe) {
        match value {
            _ if given.contains_key(&name) => {}
            Ok(Input::Value(ref value)) if let Some(why) = value.why_unusable() => {
                return Err(Refusal::new(format!("the parameter `{name}` comes from group_vars: {why}")));
            }
            Ok(input) => drop(given.insert(name, (input, Origin::Inventory))),
            Err(why) => output::warn(context, &why),
        }
    }
    Ok(())
}

/// Each is read once, since a pipe can't be read again.
fn vars_file(path: &Path, vault: &Vault) -> Result<Arc<VarsFile>, Refusal> {
    static READ: Mutex<BTreeMap<PathBuf, Arc<VarsFile>>> = Mutex::new(BTreeMap::new());
    let mut read = READ.lock().expect("not poisoned");
    if !read.contains_key(path) {
        read.insert(path.into(), VarsFile::read(path, vault).map_err(Refusal::new)?.into());
    }
    Ok(read[path].clone())
}

/// Asks for what is missing, if someone is there. Planning lists whatever is missing still.
pub async fn ask_for_missing(recipe: &Recipe, inputs: &mut Inputs) {
    let missing: Vec<Param> = recipe.missing(inputs).into_iter().cloned().collect();
    for param in missing {
        let echo = if param.kind == Type::Secret { Echo::Off } else { Echo::On };
        let Some(answer) = ask_until_answered(&question(&param), echo).await else { return };
        inputs.values.insert(param.name, Input::Text(answer));
    }
}

fn question(param: &Param) -> String {
    let doc = param.doc.lines().map(|line| format!("{line}\n")).collect::<String>();
    let example =
        param.example.as_ref().filter(|_| param.kind != Type::Secret).map(|example| format!(", such as {example}"));
    format!("{doc}{} ({}{}): ", param.name, param.kind, example.unwrap_or_default())
}

async fn ask_until_answered(question: &str, echo: Echo) -> Option<String> {
    loop {
        let answer = keyboard::ask(question, echo).await?;
        if !answer.is_empty() {
            return Some(answer);
        }
    }
}

/// How much a saved run's secrets are needed. To free a host or prune it, only those for logging in are.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Required,
    Asked,
    IfGiven,
}

fn value_hash(value: &Value) -> String {
    hex::encode(&Sha256::digest(value.quoted())[..8])
}

/// For [`Settings::file_values`]. A pipe can't be read a second time, and is not named again either.
pub fn file_values(recipe: &Recipe, args: &ValueArgs) -> FileValues {
    let is_plain =
        |name: &String| recipe.params().iter().any(|param| param.name == *name && param.kind != Type::Secret);
    let of_file = |file: &PathBuf| {
        let read = vars_file(file, vault::open(&args.vault_password_file).ok()?).ok()?;
        let values = read.values.clone().into_iter().filter(|(name, _)| is_plain(name));
        Some((vault::lasting_path(file)?, values.map(|(name, value)| (name, value_hash(&value))).collect()))
    };
    args.vars.iter().filter_map(of_file).collect()
}

/// What `--set` gives a saved run, secrets aside, and with `from_files` what is new in the vars files.
pub fn new_values(saved: &SavedRun, settings: &Settings, given: &Given, from_files: bool) -> IndexMap<String, Input> {
    let secrets = saved.secret_params();
    let is_new = |name: &String, input: &Input, origin: &Origin| match (origin, input) {
        (Origin::File(file), Input::Value(value)) => {
            let file = path::absolute(file).unwrap_or_default();
            from_files
                && match settings.file_values.get(&file) {
                    Some(before) => before.get(name) != Some(&value_hash(value)),
                    // An older kflow noted only the files with secrets, which its printed commands name.
                    None => !settings.secret_files.contains(&file),
                }
        }
        _ => *origin == Origin::Flag,
    };
    let new = given.iter().filter(|(name, (input, origin))| !secrets.contains(name) && is_new(name, input, origin));
    new.map(|(name, (input, _))| (name.clone(), input.clone())).collect()
}

/// All that is given to a saved run now, and the run with the secrets of its inventory.
pub fn given_again(
    context: &Context,
    saved: SavedRun,
    args: &ValueArgs,
    inventory: Option<&Path>,
) -> Result<(SavedRun, Given), Refusal> {
    let sources = Settings::of(&saved)?.secret_sources;
    let vault = &sources.vault(context, &args.vault_password_file)?;
    let inventory = sources.inventory(context, inventory, vault)?;
    let mut given: Given =
        sources.parameters(&inventory).map(|(name, input)| (name, (input, Origin::Inventory))).collect();
    given.extend(read(&saved.secret_params().iter().map(String::as_str).collect::<Vec<_>>(), args, vault)?);
    Ok((saved.with_inventory(inventory), given))
}

/// The secret parameters of a saved run.
pub async fn secrets_for(
    context: &Context,
    saved: &SavedRun,
    given: &Given,
    need: Need,
) -> Result<Gathered<IndexMap<String, String>>, Refusal> {
    let names = saved.secret_params();
    let mut values = IndexMap::new();
    let mut missing = Vec::new();
    for name in &names {
        let value = match given.get(name) {
            Some((Input::Text(text), _)) => Some(text.clone()),
            Some((Input::Value(value), _)) => Some(value.as_text().map_or_else(|| value.to_string(), str::to_owned)),
            None if need == Need::Asked => {
                let answer =
                    keyboard::ask(&format!("{name} (secret; needed only if it logs in to a host): "), Echo::Off).await;
                answer.filter(|answer| !answer.is_empty())
            }
            None if need == Need::Required && missing.is_empty() => {
                ask_until_answered(&format!("{name} (secret): "), Echo::Off).await
            }
            None => None,
        };
        match value {
            Some(value) => drop(values.insert(name.clone(), value)),
            None => missing
                .push(format!("the secret `{name}` is needed again: set {}, or give --vars FILE", variable_for(name))),
        }
    }
    if need == Need::Required && !missing.is_empty() {
        return Err(Refusal::new(missing.join("\n")));
    }
    Ok(Gathered {
        values,
        secret_files: secret_files(context, given, |name| names.iter().any(|secret| secret == name)),
    })
}

pub fn variable_for(name: &str) -> String {
    format!("{PREFIX}{}", name.to_uppercase())
}

fn read(names: &[&str], args: &ValueArgs, vault: &Vault) -> Result<Given, Refusal> {
    let mut given = Given::new();
    for &name in names {
        let variable = variable_for(name);
        if let Some(value) = env::var_os(&variable).or_else(|| env::var_os(format!("{PREFIX}{name}"))) {
            let text = value.into_string().map_err(|_| Refusal::new(format!("{variable} is not UTF-8 text")))?;
            given.insert(name.to_owned(), (Input::Text(text), Origin::Environment));
        }
    }
    for file in &args.vars {
        let values = vars_file(file, vault)?.values.clone();
        given.extend(values.into_iter().map(|(name, value)| (name, (Input::Value(value), Origin::File(file.clone())))));
    }
    given.extend(args.set.iter().map(|(name, text)| (name.clone(), (Input::Text(text.clone()), Origin::Flag))));
    Ok(given)
}

/// Also warns of secrets on the command line.
fn secret_files(context: &Context, given: &Given, is_secret: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let mut files = indexmap::IndexSet::new();
    for (name, (_, origin)) in given.iter().filter(|(name, _)| is_secret(name)) {
        match origin {
            Origin::File(file) => files.extend(vault::lasting_path(file)),
            Origin::Flag => output::warn(
                context,
                &format!("other users can see --set {name} in `ps`; prefer {}", variable_for(name)),
            ),
            _ => {}
        }
    }
    files.into_iter().collect()
}

/// The parts of records, lists and maps that don't fit, each with where it was given. Planning would find them too, but
/// knows no files. Plain values are left to it, unless it will not be reached.
fn misfits(recipe: &Recipe, given: &Given) -> Vec<String> {
    let (mut mistakes, mut has_inside) = (Vec::new(), false);
    for field in recipe.fields() {
        let Some((input, origin)) = given.get(&field.param.name) else { continue };
        for misfit in field.misfits(input) {
            has_inside |= !field.shape.is_plain();
            let place = match origin {
                Origin::Inventory => "group_vars".to_owned(),
                Origin::Environment => variable_for(&field.param.name),
                Origin::File(file) => match line_in_vars(file, &misfit.path) {
                    Some(line) => format!("{}:{line}", file.display()),
                    None => file.display().to_string(),
                },
                Origin::Flag => "--set".to_owned(),
            };
            mistakes.push(format!("{place}: {misfit}"));
        }
    }
    if has_inside { mistakes } else { Vec::new() }
}

fn unknown_names(recipe: &Recipe, names: &[&str], given: &Given) -> Vec<String> {
    let mut mistakes = Vec::new();
    for (name, (_, origin)) in given.iter().filter(|(name, _)| !names.contains(&name.as_str())) {
        let place = match origin {
            Origin::File(file) => file.display().to_string(),
            _ => "--set".to_owned(),
        };
        let hint = match did_you_mean(name, names) {
            Some(hint) => hint,
            None if names.is_empty() => "it takes none".to_owned(),
            None => format!("it takes {}", names.join(", ")),
        };
        mistakes.push(format!("{place}: {} has no parameter `{name}`; {hint}", recipe.name()));
    }
    // A variable may be meant for another recipe, so it is a mistake only when it resembles a parameter left unset.
    for (variable, _) in env::vars_os() {
        let variable = variable.to_string_lossy();
        let Some(name) = variable.strip_prefix(PREFIX) else { continue };
        let unset = names.iter().copied().filter(|name| !given.contains_key(*name));
        if let Some(hint) =
            did_you_mean(name, unset).filter(|_| !given.keys().any(|known| known.eq_ignore_ascii_case(name)))
        {
            mistakes.push(format!("{variable} names no parameter of {}; {hint}", recipe.name()));
        }
    }
    mistakes
}
