//! Tasks and their calls.

use std::mem::replace;

use super::items::Container;
use super::{Checker, Phase};
use crate::item::Item;
use crate::signature::{Param, Type};
use crate::source::Span;
use crate::suggest::did_you_mean;
use crate::syntax::ast::{self, Call, ExprKind, Label, Name, Statement};

impl Checker<'_> {
    pub(super) fn task(&mut self, name: &Name, parameters: &[ast::Parameter], body: &[Statement]) {
        let (index, span) = self.module().tasks[&name.text];
        if span != name.span {
            return;
        }
        self.refuse_repeats(parameters.iter().map(|parameter| &parameter.name), "parameter");
        let outer = replace(&mut self.block, self.outline.tasks[index]);
        self.scoped(|checker| {
            for (parameter, field) in parameters.iter().zip(checker.declared.tasks[index].fields.clone()) {
                let default = checker.parameter_default(parameter, &field, Phase::OnHost);
                let variable = checker.declare_bound(&parameter.name, field.param.kind == Type::Secret, false);
                checker.declared.tasks[index].parameters.push((variable, default));
            }
            checker.declared.tasks[index].body = checker.items(body, Container::TASK);
        });
        self.block = outer;
    }

    pub(super) fn task_call(&mut self, call: &Call, span: Span) -> Option<Item> {
        let own_name = Label {
            value: ast::Expr { span: call.task.span, kind: ExprKind::Literal(call.task.text.as_str().into()) },
            bare: false,
        };
        let header = self.header(call.label.as_ref().unwrap_or(&own_name), call.on.as_ref(), span);
        let Some(&(task, definition)) = self.module_of(call).and_then(|module| module.tasks.get(&call.task.text))
        else {
            self.unknown_task(call);
            return None;
        };
        call.module.iter().for_each(|alias| self.use_member(&alias.text, &call.task));
        let fields = self.declared.tasks[task].fields.clone();
        let mut signature = self.declared.tasks[task].signature.clone();
        self.refer(call.task.span, Some(definition), |_| {
            (format!("task {}", signature.usage()), signature.doc.clone())
        });
        // Arguments without names take the first parameters.
        let unnamed = call.arguments.iter().take_while(|argument| argument.name.is_none()).count();
        signature.params.iter_mut().take(unnamed).for_each(|param: &mut Param| param.positional = true);
        let mut given = self.arguments(&signature, &call.arguments, call.task.span, |checker, param, value| {
            let field = fields.iter().find(|field| field.param.name == param.name);
            checker.shaped(value, Phase::OnHost, field.expect("the signature was made from these fields"))
        });
        Some(Item::Call {
            header,
            task,
            when: call.when.as_ref().map(|when| self.condition(when, Phase::OnHost, false)),
            arguments: signature.params.iter().map(|param| given.take(&param.name)).collect(),
        })
    }

    fn unknown_task(&mut self, call: &Call) {
        let task = &call.task.text;
        match (self.module_of(call), &call.module) {
            (Some(module), _) if !module.doubtful.contains(task) => {
                let hint = did_you_mean(task, module.tasks.keys()).unwrap_or_else(|| match module.tasks.len() {
                    0 => "a task is defined with `task NAME() { ... }`, and a module's is called as MODULE.NAME".into(),
                    _ => format!("the tasks are {}", module.tasks.keys().cloned().collect::<Vec<_>>().join(", ")),
                });
                self.problems.error(call.task.span, format!("there is no task `{task}`")).hint(hint);
            }
            (None, Some(alias)) => _ = self.module_named(alias),
            _ => {}
        }
    }
}
