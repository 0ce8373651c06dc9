//! Variables, hosts and groups: what a bare name means.

use std::collections::HashMap;

use super::test::Subject;
use super::{Checker, Phase};
use crate::eval::code::{Slot, Summary, Traits, Variable};
use crate::source::Span;
use crate::suggest::did_you_mean;
use crate::syntax::LITERAL_BRACES;
use crate::syntax::ast::Name;

pub const BUILT_IN_NAMES: [(&str, &str); 6] = [
    ("host", "The host of the current step: .name, .address, .groups, .vars and each of its variables."),
    ("changed", "Whether an earlier action of this step has changed something."),
    ("all", "Every host."),
    ("local", "This machine."),
    ("hosts", "Every host, by name."),
    ("groups", "Every group, by name. One that does not exist is empty."),
];

#[derive(Clone)]
pub enum Meaning {
    /// It lives in the printed Rhai.
    Script {
        constant: bool,
    },
    /// A step's own, by its unique name, with what it was computed from.
    Local(String, Summary),
    Planned(Variable),
}

#[derive(Clone)]
pub struct Declared {
    pub name: Name,
    pub meaning: Meaning,
    pub secret: bool,
    pub loop_variable: bool,
}

impl Declared {
    pub fn new(name: &Name, meaning: Meaning) -> Declared {
        Declared { name: name.clone(), meaning, secret: false, loop_variable: false }
    }
}

/// The variables of the enclosing blocks, innermost last.
#[derive(Default)]
pub struct Visible {
    order: Vec<String>,
    by_name: HashMap<String, Vec<Declared>>,
}

impl Visible {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn push(&mut self, declared: Declared) {
        self.order.push(declared.name.text.clone());
        self.by_name.entry(declared.name.text.clone()).or_default().push(declared);
    }

    pub fn truncate(&mut self, length: usize) {
        for name in self.order.drain(length..) {
            self.by_name.entry(name).or_default().pop();
        }
    }

    pub fn get(&self, name: &str) -> Option<&Declared> {
        self.by_name.get(name)?.last()
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Declared> {
        self.by_name.get_mut(name)?.last_mut()
    }
}

/// Where a name's value is.
pub enum Resolved {
    /// In this Rhai expression.
    Printed(String),
    Slot(Slot),
}

impl Checker<'_> {
    pub(super) fn variable(&self, name: &str) -> Option<&Declared> {
        self.visible.get(name).or_else(|| self.module().globals.get(name))
    }

    /// Whether a step or script has declared the name, in which case it hides steps and modules of that name.
    pub(super) fn is_own_variable(&self, name: &str) -> bool {
        self.visible.get(name).is_some_and(|declared| !matches!(declared.meaning, Meaning::Planned(_)))
    }

    pub(super) fn has_value(&self, name: &str) -> bool {
        self.phase == Phase::Template
            || self.variable(name).is_some()
            || self.module().hosts.contains_key(name)
            || BUILT_IN_NAMES.iter().any(|(built_in, _)| *built_in == name)
    }

    pub(super) fn declare_script_variable(&mut self, name: &Name, constant: bool) -> String {
        self.visible.push(Declared::new(name, Meaning::Script { constant }));
        format!("v_{}", name.text)
    }

    /// Declares the parameters of a function or closure, and prints their list.
    pub(super) fn declare_parameters(&mut self, names: &[Name]) -> String {
        self.refuse_repeats(names, "parameter");
        names.iter().map(|name| self.declare_script_variable(name, false)).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn declare_bound(&mut self, name: &Name, secret: bool, loop_variable: bool) -> Variable {
        self.bound_variables += 1;
        let variable = Variable::Bound(self.bound_variables);
        self.visible.push(Declared { secret, loop_variable, ..Declared::new(name, Meaning::Planned(variable)) });
        variable
    }

    pub(super) fn refuse_repeats<'n>(&mut self, names: impl IntoIterator<Item = &'n Name>, what: &str) {
        let mut seen = HashMap::new();
        for name in names {
            if let Some(first) = seen.insert(&name.text, name.span) {
                self.problems
                    .error(name.span, format!("the {what} `{}` is given twice", name.text))
                    .related("the first is at", first);
            }
        }
    }

    pub(super) fn read_declared(&mut self, declared: Declared, span: Span) -> Resolved {
        self.refer_to(span, declared.name.span);
        self.note_shape(span, self.shape_at(declared.name.span));
        self.secret_reads += usize::from(declared.secret);
        match declared.meaning {
            Meaning::Script { .. } => {
                self.script_reads += 1;
                Resolved::Printed(format!("v_{}", declared.name.text))
            }
            Meaning::Local(unique, origin) => {
                self.needs(Traits::LOCALS, span, &format!("`{}`, a `let` of this step,", declared.name.text));
                self.summary.include_value_of(&origin);
                self.local_reads.push((unique.clone(), span));
                Resolved::Slot(Slot::Local(unique))
            }
            Meaning::Planned(variable) => {
                self.summary.variables.insert(variable);
                Resolved::Slot(Slot::Variable(variable, declared.name.text))
            }
        }
    }

    pub(super) fn resolve(&mut self, name: &str, span: Span) -> Resolved {
        if let Some(declared) = self.variable(name) {
            return self.read_declared(declared.clone(), span);
        }
        if self.phase == Phase::Template {
            self.module_mut().template_names.insert(name.into());
            return Resolved::Slot(Slot::Local(name.into()));
        }
        if let Some((_, doc)) = BUILT_IN_NAMES.iter().find(|(built_in, _)| *built_in == name) {
            self.refer(span, None, |_| (name.into(), (*doc).into()));
            return Resolved::Slot(self.built_in(name, span));
        }
        if let Some(&(definition, declared)) = self.module().hosts.get(name) {
            if declared {
                self.refer_to(span, definition);
            }
            self.module_mut().hosts_read.insert(name.into());
            self.summary.traits |= Traits::FLEET;
            return Resolved::Slot(Slot::Named(name.into()));
        }
        if let Some(&function) = self.module().functions.get(name) {
            return Resolved::Printed(self.function_as_closure(function, span));
        }
        if self.subject == Some(Subject::Recipe) {
            return Resolved::Slot(Slot::Named(name.into()));
        }
        self.unknown_name(name, span);
        Resolved::Printed("()".into())
    }

    fn built_in(&mut self, name: &str, span: Span) -> Slot {
        if ["hosts", "groups", "all"].contains(&name) {
            self.summary.traits |= Traits::FLEET;
        }
        match name {
            "host" => {
                self.needs(Traits::HOST, span, "`host`");
                Slot::Host
            }
            "changed" => {
                self.needs(Traits::CHANGED, span, "`changed`");
                Slot::Changed
            }
            "hosts" => Slot::Hosts,
            "groups" => Slot::Groups,
            _ => {
                self.declared.mentions_local |= name == "local";
                Slot::Named(name.into())
            }
        }
    }

    /// Whether to keep quiet about a name: a statement that did not parse may have declared it.
    pub(super) fn excused(&self, name: &str) -> bool {
        self.module().doubtful.contains(name) || self.problems.is_full()
    }

    pub(super) fn nearest_value(&self, name: &str) -> Option<String> {
        let module = self.module();
        let hosts = module.hosts.iter().filter(|(_, (_, declared))| *declared).map(|(name, _)| name);
        let known = self.visible.order.iter().chain(module.globals.keys()).chain(hosts).chain(module.imports.keys());
        did_you_mean(name, known.map(String::as_str).chain(BUILT_IN_NAMES.map(|(name, _)| name)))
    }

    fn unknown_name(&mut self, name: &str, span: Span) {
        if self.excused(name) {
            return;
        }
        let hint = if self.sources.file(span.file).text[..span.start as usize].ends_with("{{") {
            // Without a space after the braces, this is more likely a Go template than a slip.
            self.nearest_value(name).unwrap_or_else(|| LITERAL_BRACES.into())
        } else if self.module().imports.contains_key(name) {
            format!("`{name}` is a module; name one of its functions or constants")
        } else if self.outline.has_step_named(name) {
            format!("a step is not a value; read one of its outputs, as in {name}.NAME")
        } else if let Some(hint) = self.standard_module_hint(name) {
            hint
        } else {
            let declare = "text needs quotes; a value is declared with `let` or `param`, and a group from an inventory with `group`";
            self.nearest_value(name).unwrap_or_else(|| declare.into())
        };
        self.problems.error(span, format!("`{name}` is not defined")).hint(hint);
    }
}
