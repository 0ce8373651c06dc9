//! Calls of functions: the recipe's own, a module's, probes, helpers and Rhai's.

use super::access::Want;
use super::{Checker, Phase};
use crate::eval::code::Traits;
use crate::signature::FunctionDoc;
use crate::source::{Span, WORKING_FOLDER};
use crate::suggest::{did_you_mean, either};
use crate::syntax::ast::{Expr, ExprKind, Name};
use crate::vocabulary::{self, IN_PLACE, PROBES, TAKING};

/// What becomes of a call's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Value,
    Condition,
    /// It is dropped.
    Effect,
}

/// Of [`IN_PLACE`], those that change a variable even where their value is used, as in a closure's body.
const ADDING: [&str; 8] = ["set", "push", "append", "insert", "clear", "splice", "mixin", "fill_with"];

fn has_jinja_statement(line: &str) -> bool {
    line.split("{%").skip(1).any(|rest| {
        let word = rest.trim_start_matches(['-', '+']).split_whitespace().next().unwrap_or_default();
        ["if", "for", "set", "include", "import", "from", "extends", "block", "macro", "raw"].contains(&word)
    })
}

/// Rhai's functions that call a closure, and keep none, if it is their second argument.
const CALLING: [&str; 9] = ["map", "filter", "index_of", "find", "find_map", "some", "all", "reduce", "reduce_rev"];

fn usage_of(function: &FunctionDoc) -> String {
    format!("{}({})", function.name, function.params.join(", "))
}

impl Checker<'_> {
    /// `whole` is the span of the call, which takes the type of its result.
    pub(super) fn call(&mut self, whole: Span, name: &Name, arguments: &[Expr], method: bool, usage: Usage) -> String {
        if method && let Some(printed) = self.module_call(whole, name, arguments) {
            return printed;
        }
        if self.subject.is_some() && name.text == "ran" && (1..=2).contains(&arguments.len()) {
            return format!("{}kf_ran([{}])", self.printer.mark(name.span), self.print_all(arguments));
        }
        let counts = self.built_in_counts(&name.text);
        let is_built_in = counts.contains(&arguments.len());
        if let Some(&own) = self.module().functions.get(&name.text)
            && (!is_built_in || !method && self.functions[own].doc.params.len() == arguments.len())
        {
            return self.own_call(whole, own, name, arguments);
        }
        if is_built_in {
            let printed = self.built_in_call(name, arguments, usage);
            let shape = self.of_built_in(&name.text, arguments);
            self.note_shape(whole, shape);
            return printed;
        }
        let printed = self.print_all(arguments);
        if counts.is_empty() && !method && self.is_own_variable(&name.text) {
            let closure = self.print(&Expr { span: name.span, kind: ExprKind::Name(name.text.clone()) });
            return format!("{}call({closure}, {printed})", self.printer.mark(name.span));
        }
        match counts.as_slice() {
            [] => self.unknown_function(name),
            counts => {
                let docs = self.language.functions().iter().filter(|function| function.name == name.text);
                self.wrong_count(name, counts, arguments.len(), usize::from(method), docs.map(usage_of).collect());
            }
        }
        "()".into()
    }

    fn built_in_counts(&self, name: &str) -> Vec<usize> {
        let helpers = self.language.functions().iter().filter(|function| function.name == name);
        let mut counts: Vec<_> = helpers.map(|function| function.params.len()).collect();
        if PROBES.contains(&name) {
            counts.extend(counts.last().map(|most| most + 1));
        }
        counts.extend(vocabulary::rhai_functions().filter(|(known, _)| *known == name).flat_map(|(_, counts)| counts));
        counts.sort_unstable();
        counts.dedup();
        counts
    }

    fn wrong_count(&mut self, name: &Name, counts: &[usize], given: usize, receivers: usize, usages: Vec<String>) {
        let counts =
            either(counts.iter().filter_map(|count| count.checked_sub(receivers)).map(|count| count.to_string()));
        let takes = if counts == "1" {
            "1 argument".into()
        } else if counts.is_empty() {
            "nothing before its dot".into()
        } else {
            format!("{counts} arguments")
        };
        let hint = (!usages.is_empty()).then(|| format!("it is called as {}", either(usages)));
        self.problems
            .error(name.span, format!("`{}` takes {takes}, not {}", name.text, given - receivers))
            .suggest(hint);
    }

    fn unknown_function(&mut self, name: &Name) {
        if self.excused(&name.text) {
            return;
        }
        let text = name.text.as_str();
        let hint = match text {
            _ if self.module().tasks.contains_key(text) => {
                Some(format!("it is a task; write `call {text}(...)` outside a step"))
            }
            _ if self.language.signature(text).is_some() => {
                Some(format!("it is an action; write `{text} ...` on a line of a step"))
            }
            "ok" | "code" | "stdout" | "stderr" | "text" => {
                Some(format!("it is a member; write .{text} without brackets"))
            }
            "print" | "debug" => Some("a step shows text with `report`".into()),
            _ => {
                let helpers = self.language.functions().iter().map(|function| function.name.as_str());
                let own = self.module().functions.keys().map(String::as_str);
                did_you_mean(text, helpers.chain(own).chain(vocabulary::rhai_functions().map(|(name, _)| name)))
            }
        };
        self.problems
            .error(name.span, format!("there is no function `{text}`"))
            .hint("`kflow doc` lists the functions")
            .suggest(hint);
    }

    /// `a.f()`, if `a` is a module and is not meant as a value.
    fn module_call(&mut self, whole: Span, name: &Name, arguments: &[Expr]) -> Option<String> {
        let alias = arguments[0].as_name()?;
        let module = self.module().imports.get(alias)?.map(|index| &self.modules[index]);
        if let Some(&function) = module.and_then(|module| module.functions.get(&name.text)) {
            self.use_member(alias, name);
            return Some(self.own_call(whole, function, name, &arguments[1..]));
        }
        if self.has_value(alias) {
            return None;
        }
        if let Some(module) = module.filter(|module| !module.doubtful.contains(&name.text)) {
            let task = module
                .tasks
                .contains_key(&name.text)
                .then(|| format!("it is a task; write `call {alias}.{}(...)`", name.text));
            let hint = task.or_else(|| did_you_mean(&name.text, module.functions.keys()));
            self.problems
                .error(name.span, format!("the module `{alias}` has no function `{}`", name.text))
                .suggest(hint);
        }
        Some(self.print_all(&arguments[1..]))
    }

    fn use_function(&mut self, index: usize, span: Span) {
        let (summary, doc) = (self.functions[index].summary.clone(), self.functions[index].doc.clone());
        self.refer(span, Some(self.functions[index].span), |checker| {
            (format!("fn {}", checker.functions[index].usage()), doc.doc.clone())
        });
        if summary.traits.contains(Traits::PROBES) {
            self.needs(Traits::PROBES, span, &format!("`{}`, which probes a host,", doc.name));
        }
        self.summary.include(&summary);
        if self.phase == Phase::Function {
            self.calls.push(index);
        }
    }

    fn own_call(&mut self, whole: Span, index: usize, name: &Name, arguments: &[Expr]) -> String {
        self.use_function(index, name.span);
        let doc = &self.functions[index].doc;
        if doc.params.len() != arguments.len() {
            self.wrong_count(name, &[doc.params.len()], arguments.len(), 0, vec![usage_of(doc)]);
        }
        let fields = self.functions[index].fields.clone();
        let print = |(position, argument): (usize, &Expr)| {
            let printed = self.print(argument);
            let Some(field) = fields.get(position).filter(|field| !field.shape.is_unknown()) else { return printed };
            self.expect(argument, field);
            self.conformed(&printed, field, argument.span)
        };
        let printed: Vec<_> = arguments.iter().enumerate().map(print).collect();
        self.note_shape(whole, self.functions[index].result_shape());
        self.print_call(index, &printed, name.span)
    }

    /// Types are applied where a function is called, so that a value which doesn't fit is shown there.
    fn print_call(&mut self, index: usize, arguments: &[String], span: Span) -> String {
        let call = format!("{}f{index}({})", self.printer.mark(span), arguments.join(", "));
        match self.functions[index].result.clone() {
            Some(result) => self.conformed(&call, &result, span),
            None => call,
        }
    }

    /// A function's name where a closure is wanted, as in `nodes.map(address_of)`.
    pub(super) fn function_as_closure(&mut self, index: usize, span: Span) -> String {
        self.use_function(index, span);
        self.results.insert(span, self.functions[index].result_shape());
        let fields = self.functions[index].fields.clone();
        let parameters: Vec<_> = (0..fields.len()).map(|number| format!("a{number}")).collect();
        let arguments: Vec<_> =
            parameters.iter().zip(&fields).map(|(name, field)| self.conformed(name, field, span)).collect();
        format!("(|{} | {})", parameters.join(", "), self.print_call(index, &arguments, span))
    }

    fn built_in_call(&mut self, name: &Name, arguments: &[Expr], usage: Usage) -> String {
        let (text, mark) = (name.text.as_str(), self.printer.mark(name.span));
        let docs = self.language.functions().iter().filter(|function| function.name == text);
        let may_grow = docs.clone().next().is_some() || text == "to_string";
        if let Some(doc) = docs.clone().next() {
            self.refer(name.span, None, |_| (docs.map(usage_of).collect::<Vec<_>>().join("\n"), doc.doc.clone()));
        }
        match (text, arguments) {
            _ if PROBES.contains(&text) => return self.probe(name, arguments),
            _ if IN_PLACE.contains(&text) || TAKING.contains(&text) => return self.mutation(name, arguments, usage),
            ("len", [value]) => return self.access(value, Want::Length),
            ("is_empty", [value]) if value.as_name().is_some_and(|name| !self.is_own_variable(name)) => {
                return format!("({} == 0)", self.access(value, Want::Length));
            }
            ("contains", [whole, part]) if whole.as_name().is_some() => {
                let noting = self.noting;
                self.noting &= usage == Usage::Condition;
                let printed = self.contains(whole, part, name.span);
                self.noting = noting;
                return printed;
            }
            ("raw", _) => {
                self.problems
                    .error(name.span, "`raw` has a meaning only in a command")
                    .hint("it must fill a whole hole: `ls {{ raw(flags) }}`");
            }
            ("secret", _) => {
                self.declared
                    .secret_literals
                    .extend(arguments.iter().filter_map(|text| text.as_text()).map(String::from));
                self.summary.traits |= Traits::SECRETS | Traits::SENSITIVE;
                self.secret_reads += 1;
            }
            ("env", [variable, ..]) => self.env_names.extend(variable.as_text().map(String::from)),
            ("local_path", _) => self.save_local_folders(),
            ("lasting_password", _) => {
                self.needs(Traits::PROBES, name.span, "`lasting_password`");
                self.save_local_folders();
                // No host supplies it, so what the step reads from hosts can still be kept for its undo.
                self.summary.traits |= Traits::SENSITIVE;
                self.secret_reads += 1;
            }
            ("jinja", [path, vars @ ..]) => return self.jinja(name, path, vars.first()),
            ("template", [path, vars]) => self.template(path, vars),
            _ => {}
        }
        let mut printed = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let is_range = matches!(&argument.kind, ExprKind::Binary { operator, .. } if operator.starts_with(".."));
            self.note_closure(text, &arguments[0], argument);
            printed.push(match usage {
                _ if index == 0 && is_range && text != "contains" => format!("to_list({})", self.print(argument)),
                // It is gone when the call ends, so no other closure can come to hold it.
                _ if matches!(argument.kind, ExprKind::Closure { .. }) && index == 1 && CALLING.contains(&text) => {
                    self.print(argument).replacen("kf_closure", "", 1)
                }
                Usage::Condition => self.operand(argument),
                _ => self.print(argument),
            });
        }
        let call = format!("{mark}{text}({})", printed.join(", "));
        if may_grow { format!("{mark}kf_keep({call})") } else { call }
    }

    /// Relative paths must mean the same when the run is taken up in another folder.
    fn save_local_folders(&mut self) {
        [WORKING_FOLDER, "HOME"].into_iter().for_each(|name| drop(self.files.env(name, true)));
    }

    fn probe(&mut self, name: &Name, arguments: &[Expr]) -> String {
        self.needs(Traits::PROBES, name.span, &format!("`{}`, which probes a host,", name.text));
        let own_arguments = match name.text.as_str() {
            "facts" => 0,
            "sh" if arguments.len() == 3 || arguments.len() == 2 && matches!(arguments[1].kind, ExprKind::Map(_)) => 2,
            _ => 1,
        };
        let (host, rest) = arguments.split_at(arguments.len() - own_arguments);
        if host.iter().any(|host| !matches!(host.as_name(), Some("host" | "local"))) {
            self.summary.traits |= Traits::REMOTE;
        }
        if host.iter().any(|host| host.as_name() == Some("local")) {
            self.save_local_folders();
        }
        if name.text == "sh" && (rest[0].as_text().is_some() || matches!(rest[0].kind, ExprKind::Text(_))) {
            self.problems
                .error(rest[0].span, "`sh` takes a command, not a string")
                .hint("put it in backticks; a string is never run as a command");
        }
        let print = |argument: &Expr| match &argument.kind {
            ExprKind::Command(template) => self.print_form(template, argument.span, true),
            _ => self.print(argument),
        };
        let printed = arguments.iter().map(print).collect::<Vec<_>>().join(", ");
        format!("{}kf_{}([{printed}])", self.printer.mark(name.span), name.text)
    }

    /// Rhai's `trim`, `sort` and the like change their subject and give `()`. Where the value is used, it is a changed copy.
    fn mutation(&mut self, name: &Name, arguments: &[Expr], usage: Usage) -> String {
        let (text, subject) = (name.text.as_str(), &arguments[0]);
        let in_place =
            usage == Usage::Effect || self.is_place(subject) && (ADDING.contains(&text) || TAKING.contains(&text));
        let subject = if in_place { self.place(subject) } else { self.print(subject) };
        arguments[1..].iter().for_each(|argument| self.note_closure(text, &arguments[0], argument));
        let rest: Vec<_> = arguments[1..].iter().map(|argument| format!("kf_keep({})", self.print(argument))).collect();
        let call = format!("{}{text}({})", self.printer.mark(name.span), rest.join(", "));
        if in_place { format!("{subject}.{call}") } else { format!("({{ let t = {subject}; t.{call} ?? t }})") }
    }

    /// Like [`Self::template`]. The template sees the host wherever `host` could be written.
    fn jinja(&mut self, name: &Name, path: &Expr, vars: Option<&Expr>) -> String {
        let sees_host = self.phase.allows().contains(Traits::HOST);
        self.summary.traits |= if sees_host { Traits::HOST | Traits::FLEET } else { Traits::FLEET };
        if let Some(file) = path.as_text().map(|text| self.sources.resolve_path(path.span, text)) {
            let text = self.files.read(&file, None).map_err(|error| format!("can't read the template {file}: {error}"));
            if let Err(why) = text.and_then(|text| self.language.jinja_engine()?.check(&file, &text)) {
                self.problems.error(path.span, why);
            }
        }
        let (mark, path) = (self.printer.mark(name.span), self.print(path));
        let vars = vars.map_or_else(|| "#{}".into(), |vars| self.print(vars));
        format!("{mark}kf_jinja({path}, {vars}, {sees_host})")
    }

    /// Reads a template with a fixed path now, so that its mistakes show with the others and the run saves it.
    fn template(&mut self, path: &Expr, vars: &Expr) {
        if self.phase == Phase::Template {
            self.problems
                .error(path.span, "a template can't use `template`")
                .hint("fill in the other one first, and pass it through `vars`");
            return;
        }
        let Some(text) = path.as_text() else { return };
        let saved = self.files.read(&self.sources.resolve_path(path.span, text), None).unwrap_or_default();
        if let Some(line) = saved.lines().position(has_jinja_statement) {
            let message = format!("{text}:{} has a Jinja statement, which `template` writes out as it is", line + 1);
            self.problems.warning(path.span, message).hint("for a Jinja template, use jinja(path, vars)");
        }
        match (
            super::template::load(self.language, self.files, &self.sources.resolve_path(path.span, text)),
            &vars.kind,
        ) {
            (Ok(template), ExprKind::Map(entries)) if entries.iter().all(|(key, _)| key.as_text().is_some()) => {
                for name in
                    template.names.iter().filter(|name| !entries.iter().any(|(key, _)| key.as_text() == Some(name)))
                {
                    let message = format!("the template reads `{name}`, which this map does not have");
                    self.problems
                        .error(vars.span, message)
                        .hint(format!("a template sees only its map; add `{name}: {name}`"));
                }
            }
            (Ok(_), _) => {}
            (Err(diagnostics), _) => {
                for diagnostic in diagnostics.iter() {
                    self.problems.error(path.span, diagnostic.headline()).suggest(diagnostic.hint.clone());
                }
            }
        }
    }
}
