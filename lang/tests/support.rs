//! A small language, recipes from strings, and a world that records what it is asked.

use std::sync::{Arc, LazyLock, Mutex};

use kflow_lang::{
    Command, CommandResult, Diagnostics, EvalError, Fault, Frame, Inputs, Kind, Language, Plan, Probe, Recipe,
    Signature, Snapshot, Step, Type, Value, Work, World,
};

pub static LANGUAGE: LazyLock<Arc<Language>> = LazyLock::new(|| {
    let mut language = Language::new();
    let run = Signature::new("run", "Runs a command.").value("command", Type::Command, "The command");
    language.action(run.option("stdin", Type::String, "Its input").option("secret", Type::Bool, "Hides its output"));
    let file = Signature::new("file", "Writes a file.").value("path", Type::String, "Where");
    let file = file.option("content", Type::String, "The text").option("source", Type::String, "A local file");
    language.action(file.option("mode", Type::Mode, "Permissions").exactly_one(&["content", "source"]));
    let service = Signature::new("service", "Manages a unit.").value("name", Type::String, "The unit");
    let service = service.option("state", Type::String, "Its state").one_of("state", &["running", "stopped"]);
    language.action(service.option("restart", Type::Bool, "Restarts it"));
    language.action(Signature::new("package", "Installs packages.").value("names", Type::Strings, "Which"));
    language.action(Signature::new("reboot", "Reboots."));
    language.function("shout", &["text"], "Upper-cases text.", |text: &str| text.to_uppercase());
    language.module("net", NET);
    Arc::new(language)
});

const NET: &str = r#"# Network helpers.

let port = 443

# The URL of a host.
fn url(h) { "https://{{ h.address }}:{{ port }}" }

# Waits for a URL.
task wait(
  # What to ask.
  target: string,
  patience: duration = 30s,
) {
  step ask { check `curl -fsS {{ target }}`, within: patience }
}
"#;

pub const FLEET: &str = r#"
host a, address: "192.0.2.1", groups: ["web"], vars: #{ weight: 2 }
host b, address: "192.0.2.2", groups: ["web"], vars: #{ weight: 1 }
host c, address: "192.0.2.3", groups: ["db"]
"#;

/// Compiles `site.kf`, beside these other files. `HOME` is the only environment variable.
pub fn compile_with(text: &str, others: &[(&str, &str)]) -> Result<Recipe, Diagnostics> {
    let files = others.iter().chain(&[("site.kf", text)]).map(|&(path, text)| (path.into(), text.into())).collect();
    let env = [("HOME".to_owned(), Some("/home/ops".to_owned()))].into();
    kflow_lang::compile(&LANGUAGE, "site.kf", Arc::new(Snapshot { files, env }))
}

pub fn compile(text: &str) -> Result<Recipe, Diagnostics> {
    compile_with(text, &[])
}

#[track_caller]
pub fn plan_with(text: &str, inputs: Inputs) -> Plan {
    match compile(text).and_then(|recipe| recipe.plan(inputs)) {
        Ok(plan) => plan,
        Err(diagnostics) => panic!("{diagnostics}"),
    }
}

#[track_caller]
pub fn plan(text: &str) -> Plan {
    plan_with(text, Inputs::new())
}

/// Everything that compiling and planning say about a recipe, rendered.
pub fn said_with(text: &str, inputs: Inputs) -> String {
    let plan = compile(text).and_then(|recipe| recipe.plan(inputs));
    plan.map_or_else(|errors| errors.to_string(), |plan| plan.warnings().to_string())
}

pub fn said(text: &str) -> String {
    said_with(text, Inputs::new())
}

/// Asserts of each recipe that something said about it holds the words. All that fail are shown together.
#[track_caller]
pub fn assert_says(cases: &[(&str, &str)]) {
    let wrong =
        cases.iter().map(|(text, words)| (text, words, said(text))).filter(|(_, words, said)| !said.contains(**words));
    let wrong: Vec<_> =
        wrong.map(|(text, words, said)| format!("--- {text}\nshould say: {words}\nsaid: {said}\n")).collect();
    assert!(wrong.is_empty(), "{}", wrong.concat());
}

#[track_caller]
pub fn step<'a>(plan: &'a Plan, id: &str) -> &'a Step {
    match plan.node(id).map(|node| &plan.graph()[node].work) {
        Some(Work::Step(step)) => step,
        _ => panic!("no step {id} among {:?}", ids(plan)),
    }
}

pub fn ids(plan: &Plan) -> Vec<&str> {
    plan.graph().node_weights().map(|node| node.id.as_str()).filter(|id| id.contains('@')).collect()
}

/// Whether `later` waits for `earlier`, however indirectly.
#[track_caller]
pub fn waits(plan: &Plan, later: &str, earlier: &str) -> bool {
    let node = |id| plan.node(id).unwrap_or_else(|| panic!("no node {id} among {:?}", ids(plan)));
    petgraph::algo::has_path_connecting(plan.graph(), node(earlier), node(later), None)
}

pub fn frame(step: &Step) -> Frame {
    Frame { env: step.env.clone(), host: Some(step.host.clone()), ..Frame::default() }
}

/// A double for the hosts. `echo` prints its words, `false` fails, `cut` loses the link, and an output is its own id.
#[derive(Default)]
pub struct Recorder {
    pub asked: Mutex<Vec<String>>,
    pub secrets: Mutex<Vec<String>>,
}

impl World for Recorder {
    fn probe(&self, host: Option<&str>, probe: Probe) -> Result<Value, Fault> {
        let Probe::Sh { command, .. } = probe else { return Ok(format!("{probe:?} on {host:?}").into()) };
        self.asked.lock().unwrap().push(format!("{}: {}", host.unwrap_or("here"), command.display()));
        match command.display().split_once(' ').unwrap_or((command.display(), "")) {
            ("echo", words) => Ok(CommandResult { stdout: format!("{words}\n"), ..CommandResult::default() }.into()),
            ("true", "") => Ok(CommandResult::default().into()),
            ("false", "") => Ok(CommandResult { code: 1, stderr: "no\n".into(), ..CommandResult::default() }.into()),
            ("cut", "") => Err(Fault::Failed("the link was lost".into())),
            other => panic!("the double has no command {other:?}"),
        }
    }

    fn holds(&self, command: &Command) -> Result<bool, Fault> {
        let result = self.probe(None, Probe::Sh { command: command.clone(), stdin: None, env: Vec::new() })?;
        Ok(matches!(result, Value::Result(CommandResult { code: 0, .. })))
    }

    fn output(&self, node: &str, name: &str) -> Result<Value, Fault> {
        Ok(format!("{node}/{name}").into())
    }

    fn secret(&self, text: &str) {
        self.secrets.lock().unwrap().push(text.into());
    }
}

/// Runs the `let` lines of a step, and gives the value of its first `output`.
pub fn first_output(plan: &Plan, id: &str, world: &Arc<Recorder>) -> Result<Value, EvalError> {
    let step = step(plan, id);
    let mut frame = frame(step);
    for statement in &step.body.statements {
        match &statement.kind {
            Kind::Let { name, value } => {
                let value = plan.eval(value, &frame, world.clone())?;
                frame.locals.insert(name.clone(), Arc::new(value));
            }
            Kind::Output { value, .. } => return plan.eval(value, &frame, world.clone()),
            _ => {}
        }
    }
    panic!("{id} has no output");
}

/// The value of an expression in a step on host `a` of [`FLEET`], or the message with which it fails.
pub fn value_after(declarations: &str, expr: &str) -> String {
    let text = format!("{FLEET}\n{declarations}\nstep it on a {{\n  output it = {expr}\n}}");
    match compile(&text).and_then(|recipe| recipe.plan(Inputs::new())) {
        Ok(plan) => first_output(&plan, "it@a", &Arc::default())
            .map_or_else(|error| format!("error: {error}"), |value| value.quoted()),
        Err(diagnostics) => format!("refused: {diagnostics}"),
    }
}

/// Asserts each expression's value. One that starts with `error: ` need only be the start of the message.
#[track_caller]
pub fn assert_values(declarations: &str, cases: &[(&str, &str)]) {
    let is_right =
        |wanted: &str, found: &str| found == wanted || wanted.starts_with("error: ") && found.starts_with(wanted);
    let results = cases.iter().map(|(expr, wanted)| (expr, wanted, value_after(declarations, expr)));
    let wrong = results.filter(|(_, wanted, found)| !is_right(wanted, found));
    let wrong: Vec<_> =
        wrong.map(|(expr, wanted, found)| format!("--- {expr}\nwanted: {wanted}\n found: {found}\n")).collect();
    assert!(wrong.is_empty(), "{}", wrong.concat());
}
