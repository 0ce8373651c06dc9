//! The lines of a `given`, a fixture and an answer's block: they set a simulated host up, at once and with no undo.

use std::sync::Arc;

use kflow_lang::testing::{Line, LineKind, Pattern, Verb};
use kflow_lang::{Args, CommandResult, Expr, Value};

use super::lines::{Scope, list, map, nested, texts};
use crate::failure::Failure;
use crate::op::entry::{Account, Kind, Status};
use crate::simulation::machine::{Machine, Package};
use crate::simulation::{Answer, Asked, Reply, Simulation};

impl Scope {
    /// Runs lines for each of some hosts, or of all.
    pub fn given(&self, simulation: &Simulation, hosts: Option<&Expr>, lines: &[Line]) -> Result<(), Failure> {
        let names: Vec<String> = match hosts.map(|hosts| self.eval(simulation, hosts)).transpose()? {
            Some(hosts) => hosts.as_list().unwrap_or_default().iter().map(Value::to_string).collect(),
            None => self.plan.hosts().keys().cloned().collect(),
        };
        for name in names {
            let mut scope = self.clone();
            scope.frame.host = Some(name);
            scope.set_up(simulation, lines)?;
        }
        Ok(())
    }

    /// Gives the names that stand for the host their present values.
    fn refresh(&mut self, simulation: &Simulation) {
        let values = simulation.with(|inner| {
            let (shared, machine) = (inner.fleet.shared.clone(), inner.fleet.machine(self.host()));
            [shared, machine.state.clone(), machine.services_value().into(), machine.packages_value().into()]
        });
        ["shared", "state", "services", "packages"]
            .into_iter()
            .zip(values)
            .for_each(|(name, value)| self.set(name, value));
    }

    fn set_up(&mut self, simulation: &Simulation, lines: &[Line]) -> Result<(), Failure> {
        for line in lines {
            self.refresh(simulation);
            self.set_up_line(simulation, line).map_err(|failure| self.placed(line.span, failure))?;
        }
        Ok(())
    }

    fn set_up_line(&mut self, simulation: &Simulation, line: &Line) -> Result<(), Failure> {
        match &line.kind {
            LineKind::Let { name, value } => {
                let value = Arc::new(self.eval(simulation, value)?);
                match name.as_str() {
                    "state" => simulation.on(self.host(), |machine| machine.state = value),
                    "shared" => simulation.with(|inner| inner.fleet.shared = value),
                    _ => self.set(name, value),
                }
            }
            LineKind::If { condition, then, otherwise } => {
                self.set_up(simulation, if self.test(simulation, condition)?.holds { then } else { otherwise })?;
            }
            LineKind::For { name, list, lines } => {
                for item in self.eval(simulation, list)?.as_list().unwrap_or_default() {
                    self.set(name, item.clone());
                    self.set_up(simulation, lines)?;
                }
            }
            LineKind::Given { hosts, lines } => self.given(simulation, hosts.as_ref(), lines)?,
            LineKind::Fixture { number, arguments } => {
                let (fixture, mut inner) = (self.plan.recipe().fixture(*number), self.clone());
                for ((name, default), argument) in fixture.parameters.iter().zip(arguments) {
                    let given = argument.as_ref().map(|argument| self.eval(simulation, argument)).transpose()?;
                    let value = match (given.filter(|value| *value != Value::Unit), default) {
                        (Some(value), _) => value,
                        (None, default) => {
                            default.as_ref().map_or(Ok(Value::Unit), |default| inner.eval(simulation, default))?
                        }
                    };
                    inner.set(name, value);
                }
                nested(|| inner.set_up(simulation, &fixture.lines))?;
            }
            LineKind::Verb(verb) if verb.name == "answer" => self.add_answer(simulation, verb)?,
            LineKind::Verb(verb) => {
                let args = self.arguments(simulation, verb)?;
                let source = args.text("source").map(|path| self.read_file(line.span, path)).transpose()?;
                simulation.on(self.host(), |machine| arrange(machine, &verb.name, &args, source))?;
            }
            _ => return Err(Failure::new("a `given` can't run this line")),
        }
        Ok(())
    }

    fn add_answer(&self, simulation: &Simulation, verb: &Arc<Verb>) -> Result<(), Failure> {
        let pattern =
            Pattern::of(&self.option(simulation, verb, "pattern")?.unwrap_or(Value::Unit)).map_err(Failure::new)?;
        let times = self.option(simulation, verb, "times")?.and_then(|times| times.as_int());
        let times = times.map(usize::try_from).transpose().map_err(|_| Failure::new("`times` can't be negative"))?;
        let (scope, verb) = (self.clone(), verb.clone());
        let respond =
            Arc::new(move |simulation: &Simulation, asked: &Asked| scope.clone().reply(simulation, &verb, asked));
        simulation.on(self.host(), |machine| machine.answers.push(Answer::new(pattern, times, respond)));
        Ok(())
    }

    fn reply(mut self, simulation: &Simulation, verb: &Verb, asked: &Asked) -> Result<Option<Reply>, Failure> {
        let (script, optional) = (&asked.script, |text: &Option<String>| text.clone().map_or(Value::Unit, Value::Text));
        let command = map([
            ("text", asked.command.text.clone().into()),
            ("values", list(asked.command.values.clone())),
            ("stdin", optional(&script.stdin)),
            ("user", optional(&script.user)),
            ("env", map(script.env.iter().map(|(name, value)| (name.as_str(), value.clone().into())))),
        ]);
        self.set("command", command);
        self.set("args", list(asked.args.clone()));
        self.set("turn", Value::from(asked.turn as u64));
        self.refresh(simulation);
        let option = |name| self.option(simulation, verb, name);
        if option("when")? == Some(Value::Bool(false)) {
            return Ok(None);
        }
        let stdout = match (option("json")?, option("from")?.zip(verb.argument("from"))) {
            (Some(value), _) => value.to_json().map_err(Failure::new)?.to_string(),
            (_, Some((path, written))) => self.read_file(written.span, &path.to_string())?,
            _ => option("stdout")?.map(|text| text.to_string()).unwrap_or_default(),
        };
        let code = option("code")?.and_then(|code| code.as_int()).unwrap_or(0);
        let code =
            u8::try_from(code).map_err(|_| Failure::new(format!("an exit code is from 0 to 255, not {code}")))?;
        let stderr = option("stderr")?.map(|text| text.to_string()).unwrap_or_default();
        let reply = Reply {
            result: CommandResult { code: code.into(), stdout, stderr, truncated: false },
            takes: option("takes")?.and_then(|takes| takes.as_duration()).unwrap_or_default(),
            crash: option("crash")? == Some(Value::Bool(true)),
            has_effect: code == 0 && !verb.block.is_empty(),
        };
        if reply.has_effect {
            self.set_up(simulation, &verb.block)?;
        }
        Ok(Some(reply))
    }
}

/// Carries out a line other than `answer`. `source` is the text of the file that it names.
fn arrange(machine: &mut Machine, verb: &str, args: &Args, source: Option<String>) -> Result<(), Failure> {
    let path = args.text("path").map(|path| machine.login.absolute(path)).transpose()?.unwrap_or_default();
    match verb {
        "file" => {
            let content = source.as_deref().or(args.text("content")).unwrap_or_default();
            set_attributes(machine.disk.put_file(&path, content.as_bytes())?, args);
        }
        "dir" => set_attributes(machine.disk.put(&path, Kind::Folder)?, args),
        "link" => machine.disk.put(&path, Kind::Link)?.target = args.text("to").unwrap_or_default().into(),
        "remove" => drop(machine.disk.take(&machine.disk.sight(&path)?.path)),
        "package" if args.flag("absent") == Some(true) => {
            texts(args, "names").for_each(|name| drop(machine.packages.remove(name)))
        }
        "package" => {
            let package =
                Package { version: args.text("version").unwrap_or("1").into(), held: args.flag("hold") == Some(true) };
            machine.packages.extend(texts(args, "names").map(|name| (name.to_owned(), package.clone())));
        }
        "service" => {
            let unit = machine.unit(args.text("name").unwrap_or_default());
            unit.given = true;
            unit.running = args.text("state").map_or(unit.running, |state| state == "running");
            unit.enabled = args.flag("enabled").unwrap_or(unit.enabled);
            unit.masked = args.flag("masked").unwrap_or(unit.masked);
        }
        "facts" => change_facts("facts", &mut machine.facts, args.get("facts").unwrap_or(&Value::Unit))?,
        _ => machine.unreachable = args.flag("is").unwrap_or(true),
    }
    Ok(())
}

fn set_attributes(status: &mut Status, args: &Args) {
    status.set_mode(args.text("mode").and_then(|digits| u32::from_str_radix(digits, 8).ok()).unwrap_or(status.mode()));
    status.user = args.text("owner").map_or(status.user.clone(), Account::called);
    status.group = args.text("group").map_or(status.group.clone(), Account::called);
}

fn change_facts(name: &str, facts: &mut Value, changes: &Value) -> Result<(), Failure> {
    match (facts, changes) {
        (Value::Map(facts), Value::Map(changes)) => changes.iter().try_for_each(|(key, change)| {
            let hint = kflow_lang::did_you_mean(key, facts.keys());
            let fact =
                facts.get_mut(key).ok_or_else(|| Failure { hint, ..Failure::new(format!("{name} has no `{key}`")) })?;
            change_facts(&format!("{name}.{key}"), fact, change)
        }),
        (fact, change) if fact.type_name() == change.type_name() => {
            fact.clone_from(change);
            Ok(())
        }
        (fact, change) => Err(Failure::new(format!("{name} is {}, not {}", fact.type_name(), change.type_name()))),
    }
}
