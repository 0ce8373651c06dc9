//! `kflow exec` and `kflow eval`: one command or expression on many hosts, with equal answers shown once.

use indexmap::IndexMap;
use kflow::lang::InventoryHost;
use kflow::render::terminal::{Palette, Tone, count, indent, name_list};
use kflow::{Answer, Error, Inquiry, Kflow, Value};
use serde_json::json;

use crate::args::{AskArgs, EvalArgs, ExecArgs};
use crate::context::Context;
use crate::refusal::Refusal;
use crate::screen::Mode;
use crate::screen::summary::Occasion;
use crate::session::Session;
use crate::{inputs, output};

/// The name of this machine in a recipe.
const LOCAL: &str = "local";

pub fn exec(context: &Context, args: &ExecArgs) -> Result<u8, Refusal> {
    if args.ask.inputs.inventory.is_none() && args.ask.on.is_empty() {
        return Err(Refusal::new("name the hosts with -i FILE or --on HOST"));
    }
    // One word is a script. Several have been split by the user's own shell, and each stays one word.
    let command = match &args.command[..] {
        [script] => script.clone(),
        words => shlex::try_join(words.iter().map(String::as_str)).map_err(|error| Refusal::new(error.to_string()))?,
    };
    ask(context, &args.ask, Occasion::Run, |kflow| kflow.command(&command))
}

pub fn eval(context: &Context, args: &EvalArgs) -> Result<u8, Refusal> {
    ask(context, &args.ask, Occasion::DryRun, |kflow| kflow.expression(&args.expression))
}

fn ask(
    context: &Context,
    args: &AskArgs,
    occasion: Occasion,
    make: impl FnOnce(&Kflow) -> Result<Inquiry, Error>,
) -> Result<u8, Refusal> {
    Session::open(context, Mode::Aside, async |session| {
        let mut inquiry = make(&session.kflow(&args.ssh, occasion))?.timeout(args.timeout);
        if let Some(jobs) = args.jobs {
            inquiry = inquiry.jobs(jobs.get());
        }
        let mut inputs = inputs::for_recipe(context, inquiry.recipe(), &args.inputs, false)?.values;
        let is_here = args.inputs.inventory.is_none() && args.on.is_empty();
        for name in args.on.iter().map(String::as_str).chain(is_here.then_some(LOCAL)) {
            let (user, host) = name.rsplit_once('@').map_or((None, name), |(user, host)| (Some(user), host));
            let options = user.map(|user| ("user".to_owned(), user.into())).into_iter().collect();
            inputs.inventory.hosts.insert(host.into(), InventoryHost { options, ..InventoryHost::default() });
        }
        for host in inputs.inventory.hosts.values_mut().filter(|_| args.sudo) {
            host.options.insert("sudo".into(), true.into());
        }
        let plan = inquiry.recipe().plan(inputs)?;
        let answers = inquiry.ask(plan).await?;
        if answers.is_empty() {
            return Err(Refusal::new("the inventory has no hosts"));
        }
        output::print(match args.json {
            true => answers.iter().map(|answer| output::json_line(&as_json(answer))).collect(),
            false if is_here => output::joined(lines(context.stdout, &answers[0])),
            false => output::joined(grouped(context, &answers, occasion)),
        })?;
        Ok(u8::from(!answers.iter().all(|answer| is_good(answer, occasion))))
    })
}

/// An expression has its answer whatever the exit code of a probe in it.
fn is_good(answer: &Answer, occasion: Occasion) -> bool {
    match &answer.value {
        Ok(Value::Result(result)) => result.code == 0 || occasion.is_preview(),
        other => other.is_ok(),
    }
}

fn as_json(Answer { host, value, .. }: &Answer) -> serde_json::Value {
    match value {
        Ok(Value::Result(result)) => json!({
            "host": host, "code": result.code, "stdout": result.stdout, "stderr": result.stderr, "truncated": result.truncated,
        }),
        Ok(value) => json!({ "host": host, "value": value.to_json().unwrap_or_else(|_| value.to_string().into()) }),
        Err(failure) => json!({ "host": host, "failure": failure }),
    }
}

fn lines(palette: Palette, answer: &Answer) -> Vec<String> {
    match &answer.value {
        Ok(Value::Result(result)) => {
            let code = if result.code == 0 { String::new() } else { format!("exit code {}", result.code) };
            let parts = [(Tone::Plain, &result.stdout), (Tone::Change, &result.stderr), (Tone::Bad, &code)];
            parts.into_iter().flat_map(|(tone, text)| palette.lines(tone, text)).collect()
        }
        Ok(Value::Text(text)) => palette.lines(Tone::Plain, text),
        Ok(value) => palette.lines(Tone::Plain, &value.quoted()),
        Err(failure) => palette.failure(failure),
    }
}

/// The most common answer comes first, so that the odd ones are where the eye is at the end.
fn grouped(context: &Context, answers: &[Answer], occasion: Occasion) -> Vec<String> {
    let palette = context.stdout;
    let mut groups: IndexMap<_, Vec<&str>> = IndexMap::new();
    for answer in answers {
        groups.entry((is_good(answer, occasion), lines(palette, answer))).or_default().push(&answer.host);
    }
    groups.sort_by(|(a_good, _), a, (b_good, _), b| (b_good, b.len()).cmp(&(a_good, a.len())));
    let group = |((is_good, lines), hosts): ((bool, Vec<String>), Vec<&str>)| {
        let names = name_list(&hosts, if context.verbose { usize::MAX } else { 100 });
        let title = format!("{names} ({})", count(hosts.len(), "host"));
        [palette.paint(if is_good { Tone::Good } else { Tone::Bad }, &title)].into_iter().chain(indent(lines))
    };
    groups.into_iter().flat_map(group).collect()
}
