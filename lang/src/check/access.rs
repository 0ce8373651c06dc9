//! Chains such as `a.b[c]`, which may start with a variable, a module or a step.

use std::sync::Arc;

use super::names::Resolved;
use super::outline::Entry;
use super::{Checker, Phase};
use crate::eval::code::{OutputHost, OutputRead, Slot, StepPath, Traits};
use crate::eval::program::{Site, quoted};
use crate::source::Span;
use crate::suggest::did_you_mean;
use crate::syntax::ast::{Expr, ExprKind, Name};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Want {
    Value,
    /// What is missing is `()`.
    Optional,
    Length,
    Place,
}

#[derive(Clone, Copy)]
pub enum Link<'a> {
    Member(&'a Name),
    Index(&'a Expr),
}

/// The start of a chain, its links, and whether one of them is `?.`.
pub fn flatten(mut expr: &Expr) -> (&Expr, Vec<Link<'_>>, bool) {
    let (mut links, mut lenient) = (Vec::new(), false);
    loop {
        expr = match &expr.kind {
            ExprKind::Member { object, name, optional } => {
                links.push(Link::Member(name));
                lenient |= optional;
                object
            }
            ExprKind::Index { object, index } => {
                links.push(Link::Index(index));
                object
            }
            _ => {
                links.reverse();
                return (expr, links, lenient);
            }
        };
    }
}

impl Checker<'_> {
    pub(super) fn access(&mut self, expr: &Expr, want: Want) -> String {
        let (root, links, lenient) = flatten(expr);
        let lenient = lenient || want == Want::Optional;
        let (head, used) = self.head(root, &links, expr.span);
        let start = match used.checked_sub(1).map(|last| links[last]) {
            Some(Link::Member(member)) => member.span,
            _ => root.span,
        };
        let (links, mark) = (&links[used..], self.printer.mark(expr.span));
        let shape = self.follow(self.shape_at(start), links);
        self.note_shape(expr.span, if lenient && !shape.is_unknown() { shape.optional() } else { shape });
        let keys: Vec<_> = links.iter().map(|link| self.key(*link)).collect();
        let mut printed = match head {
            Resolved::Printed(printed) => printed,
            Resolved::Slot(slot) => {
                if let (Slot::Host, false, Some(Link::Member(member))) = (&slot, lenient, links.first()) {
                    self.summary.host_members.insert(member.text.clone(), member.span);
                }
                let function = if want == Want::Length {
                    "kf_length"
                } else if lenient {
                    "kf_pick_optional"
                } else {
                    "kf_pick"
                };
                return format!("{mark}{function}({}, [{}])", self.printer.site(Site::Slot(slot)), keys.join(", "));
            }
        };
        // Rhai's own indexing reads a variable without copying it, and can write to it.
        let mut in_variable = printed.starts_with("v_") && !lenient;
        for (link, key) in links.iter().zip(keys) {
            in_variable &= want == Want::Place
                || !matches!(link, Link::Member(name) if name.text == "len" || name.text == "is_empty");
            printed = match link {
                Link::Member(_) if in_variable => format!("{printed}[{mark}{key}]"),
                Link::Index(_) if in_variable => format!("{printed}[{mark}kf_keep({key})]"),
                _ if lenient => format!("{mark}kf_member_optional({printed}, {key})"),
                _ => format!("{mark}kf_member({printed}, {key})"),
            };
        }
        if want == Want::Length { format!("{mark}len({printed})") } else { printed }
    }

    fn key(&mut self, link: Link) -> String {
        match link {
            Link::Member(name) => {
                if name.text == "address" {
                    self.summary.traits |= Traits::ADDRESS;
                }
                quoted(&name.text)
            }
            Link::Index(index) => self.print(index),
        }
    }

    /// What a chain starts with, and how many links that takes. `a.b` is a module's constant or a step's output only if
    /// `a` declares `b`; otherwise `a` is a value.
    fn head(&mut self, root: &Expr, links: &[Link], whole: Span) -> (Resolved, usize) {
        let Some(name) = root.as_name() else { return (Resolved::Printed(self.print(root)), 0) };
        let special = if links.is_empty() || self.is_own_variable(name) {
            None
        } else {
            self.output(name, root.span, links, whole).or_else(|| Some((self.module_member(name, links[0])?, 1)))
        };
        special.unwrap_or_else(|| (self.resolve(name, root.span), 0))
    }

    fn module_member(&mut self, name: &str, link: Link) -> Option<Resolved> {
        let Link::Member(member) = link else { return None };
        let nothing = Resolved::Printed("()".into());
        let Some(index) = *self.module().imports.get(name)? else { return (!self.has_value(name)).then_some(nothing) };
        let module = &self.modules[index];
        if let Some(constant) = module.globals.get(&member.text).cloned() {
            self.use_member(name, member);
            return Some(self.read_declared(constant, member.span));
        }
        if self.has_value(name) {
            return None;
        }
        if let Some(&function) = module.functions.get(&member.text) {
            self.use_member(name, member);
            return Some(Resolved::Printed(self.function_as_closure(function, member.span)));
        }
        if !module.doubtful.contains(&member.text) {
            let hint = did_you_mean(&member.text, module.globals.keys().chain(module.functions.keys()));
            self.problems
                .error(member.span, format!("the module `{name}` has no constant `{}`", member.text))
                .suggest(hint);
        }
        Some(nothing)
    }

    /// Follows links for as long as they name steps inside stages and calls.
    pub(super) fn descend(&self, step: &mut StepPath, entries: &mut Vec<Entry>, links: &[Link]) -> usize {
        let mut used = 0;
        while let Some(Link::Member(member)) = links.get(used) {
            let inner = self.outline.inside(entries, &member.text);
            if inner.is_empty() {
                break;
            }
            step.path = format!("{}.{}", step.path, member.text);
            *entries = inner;
            used += 1;
        }
        used
    }

    fn output(&mut self, name: &str, root: Span, links: &[Link], whole: Span) -> Option<(Resolved, usize)> {
        let is_value = self.has_value(name);
        if is_value && matches!(self.phase, Phase::Function | Phase::Planning | Phase::Template) {
            return None;
        }
        let (mut step, mut entries) = self.find_step(name, whole)?;
        let definition = entries[0].span;
        let used = self.descend(&mut step, &mut entries, links);
        let (host, member) = match &links[used..] {
            [Link::Member(member), ..] => (None, Some(*member)),
            [Link::Index(host), Link::Member(member), ..] => (Some(*host), Some(*member)),
            _ => (None, None),
        };
        let declared = member.and_then(|member| {
            entries.iter().flat_map(|entry| &entry.outputs).find(|output| output.text == member.text)
        });
        let (Some(member), Some(declared)) = (member, declared) else {
            if used == 0 && (is_value || self.module().imports.contains_key(name)) {
                return None;
            }
            self.no_such_output(&step, &entries, member);
            return Some((Resolved::Printed("()".into()), links.len()));
        };
        self.refer_to(root, definition);
        self.refer_to(member.span, declared.span);
        self.note_shape(member.span, self.shape_at(declared.span));
        self.needs(Traits::OUTPUTS, whole, "an output");
        let (printed, output_host) = host.map_or((String::new(), OutputHost::Only), |host| self.output_host(host));
        let read = Arc::new(OutputRead {
            step,
            name: member.text.clone(),
            host: output_host,
            conditional: self.conditional > 0,
        });
        self.summary.outputs.push(read.clone());
        let call =
            format!("{}kf_output({}, [{printed}])", self.printer.mark(whole), self.printer.site(Site::Output(read)));
        Some((Resolved::Printed(call), used + 1 + usize::from(host.is_some())))
    }

    fn output_host(&mut self, host: &Expr) -> (String, OutputHost) {
        let before = (self.script_reads, self.summary.outputs.len());
        let printed = self.print(host);
        if before != (self.script_reads, self.summary.outputs.len()) {
            return (printed, OutputHost::Unknown);
        }
        (printed, OutputHost::Known(self.expression(host, self.phase, None)))
    }

    fn no_such_output(&mut self, step: &StepPath, entries: &[Entry], member: Option<&Name>) {
        if entries.iter().any(|entry| entry.opaque) || member.is_some_and(|member| self.excused(&member.text)) {
            return;
        }
        let (path, members) = (&step.path, self.outline.members(entries).map(String::as_str).collect::<Vec<_>>());
        let hint = match members.as_slice() {
            [] => "a step declares one with `output NAME = value`".into(),
            members => format!("it has {}", members.join(", ")),
        };
        let kind = if entries[0].inner.is_some() { "step" } else { "output" };
        match member {
            Some(member) => {
                let problem = self.problems.error(member.span, format!("`{path}` has no {kind} `{}`", member.text));
                problem.hint(hint).suggest(did_you_mean(&member.text, members))
            }
            None => {
                self.problems.error(step.span, format!("`{path}` is not a value; name one of its {kind}s")).hint(hint)
            }
        };
    }
}
