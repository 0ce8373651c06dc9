//! What may be typed at the cursor. The editor narrows it down by the letters typed so far.

use super::cursor::{Cursor, is_letter};
use super::{Sort, tree};
use crate::check::{BUILT_IN_NAMES, Checker, Module, PARAM_TYPES, TASK_ONLY_TYPES};
use crate::language::Language;
use crate::shape::{Field, Shape};
use crate::signature::{FunctionDoc, Signature, Type};
use crate::source::Source;
use crate::syntax::FORMS;
use crate::syntax::ast::StatementKind;
use crate::testing::{given_verbs, test_verbs};
use crate::vocabulary::{self, WATCH_CHECK};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Completion {
    pub label: String,
    pub sort: Sort,
    /// How it is written, or its type.
    pub detail: String,
    pub doc: String,
}

fn plain(label: &str, sort: Sort) -> Completion {
    Completion { label: label.into(), sort, detail: String::new(), doc: String::new() }
}

fn of_signature(signature: &Signature, sort: Sort) -> Completion {
    Completion { label: signature.name.clone(), sort, detail: signature.usage(), doc: signature.doc.clone() }
}

fn of_function(function: &FunctionDoc) -> Completion {
    let detail = format!("{}({})", function.name, function.params.join(", "));
    Completion { label: function.name.clone(), sort: Sort::Function, detail, doc: function.doc.clone() }
}

struct Completer<'a, 'c> {
    language: &'a Language,
    checker: &'a mut Checker<'c>,
    cursor: Cursor<'a>,
    /// The type of what stands before the cursor's dot.
    subject: Option<Shape>,
}

pub fn complete(
    language: &Language,
    checker: &mut Checker,
    source: &Source,
    offset: usize,
    subject: Option<Shape>,
) -> Vec<Completion> {
    let statements = tree(source);
    let mut found =
        Completer { language, checker, cursor: Cursor::new(source, &statements, offset), subject }.candidates();
    let mut seen = std::collections::HashSet::new();
    found.retain(|completion| seen.insert(completion.label.clone()));
    found
}

impl Completer<'_, '_> {
    fn candidates(&mut self) -> Vec<Completion> {
        let before = self.cursor.before;
        let words = before.split(|letter| !is_letter(letter)).filter(|word| !word.is_empty());
        let words: Vec<_> = words.skip_while(|word| *word == "internal").collect();
        let (Some(&verb), Some(&last_word)) = (words.first(), words.last()) else {
            return if before.is_empty() { self.verbs() } else { Vec::new() };
        };
        let last = before.trim_end().chars().next_back();
        let starts_type = matches!(last, Some(':' | '<'));
        let at_arguments = self.cursor.open == if verb == "call" { &["("][..] } else { &[] };
        match (verb, self.cursor.path()) {
            _ if self.cursor.in_text() => Vec::new(),
            ("use", _) if last == Some('/') => {
                let folder = before.split_once("std/").map_or("/", |(_, folder)| folder);
                self.language
                    .module_names()
                    .filter_map(|name| Some(plain(name.strip_prefix(folder)?, Sort::Module)))
                    .collect()
            }
            ("use", _) => {
                self.language.module_names().map(|name| plain(&format!("std/{name}"), Sort::Module)).collect()
            }
            ("call", Some(path)) if words.len() == 2 => {
                self.import(path[0]).map(|module| self.tasks(module)).unwrap_or_default()
            }
            ("call", None) if words.len() == 1 => {
                self.tasks(self.checker.module()).into_iter().chain(self.modules()).collect()
            }
            (_, Some(_))
                if words.len() == 1
                    && let Some(module) = self.import(verb) =>
            {
                self.routines(module)
            }
            (_, Some(path)) => self.members(&path),
            ("after", _) => self.steps(&[]),
            ("param", _) if starts_type && !before.contains(['=', ',']) => self.types(&[]),
            ("task" | "action" | "fixture" | "fn", _) if starts_type && self.cursor.open == ["("] => {
                self.types(&TASK_ONLY_TYPES)
            }
            ("record", _) if starts_type && self.cursor.open == ["{"] => self.types(&TASK_ONLY_TYPES),
            ("let" | "output", _) if starts_type && !before.contains('=') => self.types(&TASK_ONLY_TYPES),
            ("fn", _) if before.trim_end().ends_with("->") => self.types(&TASK_ONLY_TYPES),
            ("rollback", _) => vec![plain("none", Sort::Keyword)],
            _ if (last_word == "on" || words == ["via"]) && last.is_some_and(is_letter) => {
                self.hosts().into_iter().chain(self.variables()).collect()
            }
            _ if at_arguments && matches!(last, Some(',' | '(' | ':')) => self.arguments(&words, last == Some(':')),
            _ => self.values(),
        }
    }

    fn within(&self, is_kind: impl Fn(&StatementKind) -> bool) -> bool {
        self.cursor.around.iter().any(|statement| is_kind(&statement.kind))
    }

    fn in_step(&self) -> bool {
        self.within(|kind| matches!(kind, StatementKind::Step { .. } | StatementKind::Action(_)))
    }

    /// The verbs of the `test`, `given` or `fixture` that the cursor is directly in.
    fn testing_verbs(&self) -> Option<&'static [Signature]> {
        if self.within(|kind| matches!(kind, StatementKind::Given { .. } | StatementKind::Fixture(_))) {
            return Some(given_verbs());
        }
        (self.within(|kind| matches!(kind, StatementKind::Test { .. })) && !self.in_step()).then(test_verbs)
    }

    /// A module's actions in a step, and its fixtures in a `given`.
    fn routines(&self, module: &Module) -> Vec<Completion> {
        let table = if self.in_step() { &module.actions } else { &module.fixtures };
        table.keys().filter(|name| module.offers(name)).map(|name| plain(name, Sort::Action)).collect()
    }

    fn verbs(&self) -> Vec<Completion> {
        let in_step = self.in_step();
        if let Some(verbs) = self.testing_verbs() {
            let keywords = ["given", "let", "if", "for", "host", "call", "step"].map(|word| plain(word, Sort::Keyword));
            let verbs = verbs.iter().map(|verb| of_signature(verb, Sort::Action));
            return verbs.chain(keywords).chain(self.routines(self.checker.module())).chain(self.modules()).collect();
        }
        let wanted: &[&str] = if self.within(|kind| matches!(kind, StatementKind::Watch(_))) {
            return vec![of_signature(&WATCH_CHECK, Sort::Keyword)];
        } else if self.within(|kind| matches!(kind, StatementKind::Defaults(_))) {
            &["retry", "timeout", "lock"]
        } else if in_step {
            &["let", "output", "if", "for"]
        } else if self.within(|kind| matches!(kind, StatementKind::Stage(_))) {
            &[
                "step", "stage", "call", "watch", "parallel", "let", "if", "for", "require", "rolling", "atomic",
                "may_lose", "after", "defaults", "host",
            ]
        } else if self.within(|kind| matches!(kind, StatementKind::Task { .. })) {
            &["step", "stage", "call", "watch", "parallel", "let", "if", "for", "require", "defaults", "host"]
        } else {
            &[
                "use", "param", "let", "host", "group", "fn", "task", "call", "step", "stage", "parallel", "if", "for",
                "require", "record", "action", "fixture", "test", "internal", "defaults",
            ]
        };
        let forms = FORMS.iter().filter(|(keyword, _)| wanted.contains(keyword));
        let mut found: Vec<_> = forms
            .map(|(keyword, form)| Completion { detail: (*form).into(), ..plain(keyword, Sort::Keyword) })
            .collect();
        let fits = |name: &str| {
            if in_step {
                !["rolling", "atomic", "may_lose", "host", "group", "param"].contains(&name)
            } else {
                wanted.contains(&name)
            }
        };
        found.extend(
            vocabulary::statements()
                .iter()
                .filter(|line| fits(&line.name))
                .map(|line| of_signature(line, Sort::Keyword)),
        );
        if in_step {
            found.push(Completion {
                detail: "rollback { ... }, or rollback none".into(),
                ..plain("rollback", Sort::Keyword)
            });
            found.extend(self.routines(self.checker.module()).into_iter().chain(self.modules()));
            found.extend(self.language.actions().map(|action| of_signature(action, Sort::Action)));
        }
        found
    }

    fn action_named(&self, first: &str, second: Option<&str>) -> Option<&(usize, crate::source::Span)> {
        second.and_then(|name| self.import(first)?.actions.get(name)).or(self.checker.module().actions.get(first))
    }

    fn signature(&self, words: &[&str]) -> Option<&Signature> {
        match words {
            ["call", first, rest @ ..] => {
                let in_module = rest.first().and_then(|task| self.import(first)?.tasks.get(*task));
                Some(&self.checker.declared.tasks[in_module.or(self.checker.module().tasks.get(*first))?.0].signature)
            }
            [verb, ..] if let Some(verbs) = self.testing_verbs() => verbs.iter().find(|known| known.name == *verb),
            [first, rest @ ..] if let Some((action, _)) = self.action_named(first, rest.first().copied()) => {
                Some(&self.checker.actions[*action].signature)
            }
            ["check", ..] if self.within(|kind| matches!(kind, StatementKind::Watch(_))) => Some(&WATCH_CHECK),
            ["let", _, "run", ..] => self.language.signature("run"),
            _ => vocabulary::statement(words.first()?).or(self.language.signature(words[0])),
        }
    }

    /// The options that have not been given yet, or, after an option's colon, its values.
    fn arguments(&mut self, words: &[&str], after_colon: bool) -> Vec<Completion> {
        let Some(signature) = self.signature(words) else { return self.values() };
        if after_colon {
            let choices =
                words.last().and_then(|option| signature.param(option)).map_or(&[][..], |param| &param.one_of);
            return if choices.is_empty() {
                self.values()
            } else {
                choices.iter().map(|choice| plain(&choice.quoted(), Sort::Value)).collect()
            };
        }
        let is_given = |name: &str| {
            self.cursor
                .before
                .split(|letter| !is_letter(letter) && letter != ':')
                .any(|word| word.strip_suffix(':') == Some(name))
        };
        let options = signature.params.iter().filter(|param| !param.positional && !is_given(&param.name));
        options
            .map(|param| Completion {
                label: format!("{}:", param.name),
                sort: Sort::Option,
                detail: param.kind.to_string(),
                doc: param.doc.clone(),
            })
            .collect()
    }

    fn import(&self, name: &str) -> Option<&Module> {
        Some(&self.checker.modules[(*self.checker.module().imports.get(name)?)?])
    }

    fn modules(&self) -> impl Iterator<Item = Completion> {
        self.checker.module().imports.keys().map(|name| plain(name, Sort::Module))
    }

    fn tasks(&self, module: &Module) -> Vec<Completion> {
        let tasks = module.tasks.iter().filter(|(name, _)| module.offers(name));
        tasks.map(|(_, (task, _))| of_signature(&self.checker.declared.tasks[*task].signature, Sort::Task)).collect()
    }

    fn functions(&self, module: &Module) -> Vec<Completion> {
        let functions = module.functions.iter().filter(|(name, _)| module.offers(name));
        let functions = functions.map(|(_, &index)| &self.checker.functions[index]);
        functions.map(|function| Completion { detail: function.usage(), ..of_function(&function.doc) }).collect()
    }

    fn records(module: &Module) -> impl Iterator<Item = Completion> {
        let records = module.records.iter().filter(|(name, _)| module.offers(name));
        records.map(|(name, record)| Completion { doc: record.doc.clone(), ..plain(name, Sort::Value) })
    }

    fn types(&self, more: &[Type]) -> Vec<Completion> {
        let built_in = PARAM_TYPES.iter().chain(more).map(|kind| plain(kind.name(), Sort::Keyword));
        built_in.chain(Self::records(self.checker.module())).collect()
    }

    /// The fields of the record before the dot, if it is one.
    fn fields(&self) -> Option<Vec<Completion>> {
        let Shape::Record(record) = self.subject.as_ref()?.present() else { return None };
        let field = |field: &Field| Completion {
            detail: field.shape.to_string(),
            doc: field.param.doc.clone(),
            ..plain(&field.param.name, Sort::Option)
        };
        Some(record.fields.iter().map(field).collect())
    }

    fn steps(&mut self, path: &[&str]) -> Vec<Completion> {
        let is_block = |kind: &StatementKind| matches!(kind, StatementKind::Stage(_) | StatementKind::Task { .. });
        let within = self.cursor.around.iter().copied().rfind(|statement| is_block(&statement.kind));
        self.checker.step_names(within, path).iter().map(|name| plain(name, Sort::Step)).collect()
    }

    fn members(&mut self, path: &[&str]) -> Vec<Completion> {
        let mut found = self.fields().unwrap_or_else(|| self.steps(path));
        if let [name] = path
            && let Some(module) = self.import(name)
        {
            let constants =
                module.globals.keys().filter(|name| module.offers(name)).map(|name| plain(name, Sort::Variable));
            found.extend(self.functions(module).into_iter().chain(constants).chain(Self::records(module)));
        }
        if !found.is_empty() {
            return found;
        }
        let of_host = ["name", "address", "groups", "vars"].map(|member| plain(member, Sort::Variable));
        let functions = self.language.functions().iter();
        if path == ["host"] || path == ["local"] {
            let probes = functions.filter(|function| vocabulary::PROBES.contains(&function.name.as_str()));
            return of_host.into_iter().chain(probes.map(of_function)).collect();
        }
        let of_result = ["ok", "code", "stdout", "stderr", "text"].map(|member| plain(member, Sort::Variable));
        let methods =
            functions.map(of_function).chain(vocabulary::rhai_functions().map(|(name, _)| plain(name, Sort::Function)));
        of_result.into_iter().chain(of_host).chain(methods).collect()
    }

    fn hosts(&self) -> Vec<Completion> {
        let declared =
            self.checker.module().hosts.iter().filter(|(_, (_, declared))| *declared).map(|(name, _)| name.as_str());
        declared
            .filter(|name| name.chars().all(is_letter))
            .chain(["all", "local"])
            .map(|name| plain(name, Sort::Host))
            .collect()
    }

    fn variables(&self) -> Vec<Completion> {
        let params = self.checker.declared.params.iter();
        let params = params.map(|param| Completion {
            detail: param.kind.to_string(),
            doc: param.doc.clone(),
            ..plain(&param.name, Sort::Variable)
        });
        let near = self.cursor.variables.iter().rev().map(|name| plain(&name.text, Sort::Variable));
        near.chain(params).chain(self.checker.module().globals.keys().map(|name| plain(name, Sort::Variable))).collect()
    }

    fn values(&mut self) -> Vec<Completion> {
        let mut found = self.variables();
        found.extend(BUILT_IN_NAMES.map(|(name, doc)| Completion { doc: doc.into(), ..plain(name, Sort::Variable) }));
        found.extend(self.hosts().into_iter().chain(self.modules()).chain(self.functions(self.checker.module())));
        found.extend(self.steps(&[]));
        found.extend(
            self.language
                .functions()
                .iter()
                .map(of_function)
                .chain(["true", "false"].map(|word| plain(word, Sort::Value))),
        );
        found
    }
}
