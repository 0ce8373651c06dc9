//! Written types, and the records that a file declares.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Checker, Phase};
use crate::limits;
use crate::shape::{Field, Record, Shape};
use crate::signature::Type;
use crate::suggest::did_you_mean;
use crate::syntax::ast::{Expr, ExprKind, Name, Parameter, Statement, StatementKind, WrittenType};
use crate::value::Value;

pub const PARAM_TYPES: [Type; 9] =
    [Type::String, Type::Int, Type::Bool, Type::Duration, Type::Ip, Type::Cidr, Type::List, Type::Map, Type::Secret];
pub const TASK_ONLY_TYPES: [Type; 6] = [Type::Host, Type::Hosts, Type::Command, Type::Mode, Type::Strings, Type::Any];

type WrittenFields<'a> = &'a [(Parameter, Option<Expr>)];

/// The records of one file that have not been built, and those being built, outermost first.
struct Pending<'a> {
    written: HashMap<&'a str, (&'a Statement, &'a Name, WrittenFields<'a>)>,
    open: Vec<&'a str>,
}

fn innermost(kind: &WrittenType) -> &WrittenType {
    kind.item.as_deref().map_or(kind, innermost)
}

impl Checker<'_> {
    /// A recipe's `param` takes fewer types than anything else, since its value comes from outside.
    fn resolve_type(&mut self, written: &WrittenType, of_recipe: bool) -> Shape {
        let types = || PARAM_TYPES.iter().chain(TASK_ONLY_TYPES.iter().filter(|_| !of_recipe)).copied();
        let plain = types().find(|kind| kind.name() == written.name.text && written.module.is_none());
        let shape = match (plain, written.item.as_deref()) {
            (Some(Type::List), Some(item)) => Shape::List(self.resolve_type(item, of_recipe).into()),
            (Some(Type::Map), Some(item)) => Shape::Map(self.resolve_type(item, of_recipe).into()),
            (_, Some(_)) => {
                self.problems
                    .error(written.name.span, format!("`{}` has no items to name", written.name.text))
                    .hint("write list<TYPE> or map<TYPE>");
                Shape::UNKNOWN
            }
            (Some(kind), None) => Shape::Plain(kind),
            (None, None) => {
                self.find_record(written, types().map(Type::name).collect()).map_or(Shape::UNKNOWN, Shape::Record)
            }
        };
        if written.optional { shape.optional() } else { shape }
    }

    fn find_record(&mut self, written: &WrittenType, built_in: Vec<&str>) -> Option<Arc<Record>> {
        let WrittenType { module: alias, name, .. } = written;
        let module = match alias {
            Some(alias) => self.module_named(alias)?,
            None => self.modules.len() - 1,
        };
        let module = &self.modules[module];
        if let Some(record) = module.records.get(&name.text).cloned() {
            alias.iter().for_each(|alias| self.use_member(&alias.text, name));
            self.refer_to(name.span, record.span);
            return Some(record);
        }
        if !module.doubtful.contains(&name.text) {
            let built_in = built_in.into_iter().filter(|_| alias.is_none());
            let known: Vec<_> = built_in.chain(module.records.keys().map(String::as_str)).collect();
            let has_it =
                |index: &Option<usize>| index.is_some_and(|index| self.modules[index].records.contains_key(&name.text));
            let elsewhere = self.module().imports.iter().find(|(_, index)| has_it(index));
            let hint = (elsewhere.map(|(alias, _)| format!("write {alias}.{}", name.text)))
                .or_else(|| did_you_mean(&name.text, &known))
                .or_else(|| (!known.is_empty()).then(|| format!("the types here are {}", known.join(", "))));
            self.problems.error(name.span, format!("there is no type `{}` here", name.text)).suggest(hint);
        }
        None
    }

    /// What takes the value of `NAME: TYPE`.
    pub(super) fn annotated(&mut self, name: &Name, kind: &WrittenType) -> Field {
        Field::new(&name.text, self.resolve_type(kind, false), name.span)
    }

    pub(super) fn parameter(&mut self, Parameter { name, kind, default }: &Parameter, of_recipe: bool) -> Field {
        let mut field = Field::new(&name.text, self.resolve_type(kind, of_recipe), name.span);
        if of_recipe && field.shape.holds_secret() && field.param.kind != Type::Secret {
            self.problems
                .error(kind.name.span, format!("the parameter `{}` can't hold a secret inside it", name.text))
                .hint("a run saves its parameters; give the secret a `param` of its own, of type `secret`");
        }
        field.param.doc = self.sources.file(name.span.file).doc_above(name.span.start as usize);
        field.param.default = default.as_ref().map(|default| self.sources.text(default.span).to_owned());
        field.param.required &= default.is_none();
        field
    }

    /// Builds a file's records, each after those that it holds.
    pub(super) fn declare_records(&mut self, statements: &[Statement]) {
        let records = statements.iter().filter_map(|statement| match &statement.kind {
            StatementKind::Record { name, fields } => Some((statement, name, fields.as_slice())),
            _ => None,
        });
        self.refuse_repeats(records.clone().map(|(_, name, _)| name), "record");
        let written = records.clone().map(|record| (record.1.text.as_str(), record)).collect();
        let mut pending = Pending { written, open: Vec::new() };
        records.for_each(|(_, name, _)| self.build_record(name, &mut pending));
    }

    fn build_record(&mut self, wanted: &Name, pending: &mut Pending) {
        if let Some(at) = pending.open.iter().position(|open| *open == wanted.text) {
            let message =
                format!("a record can't contain itself: {} -> {}", pending.open[at..].join(" -> "), wanted.text);
            self.problems.error(wanted.span, message).hint("refer to the other by a name, or use `map`");
            self.module_mut().doubtful.insert(wanted.text.clone());
        }
        let Some((statement, name, written)) = pending.written.remove(wanted.text.as_str()) else { return };
        if pending.open.len() >= limits::VALUE_DEPTH {
            self.problems.error(wanted.span, format!("records nest more than {} deep", limits::VALUE_DEPTH));
            self.module_mut().doubtful.insert(wanted.text.clone());
            return;
        }
        if !name.text.starts_with(|letter: char| letter.is_ascii_uppercase()) {
            self.problems.error(name.span, "a record's name starts with a capital letter").hint("as in `record Site`");
        }
        pending.open.push(&name.text);
        for inner in written.iter().map(|(field, _)| innermost(&field.kind)).filter(|inner| inner.module.is_none()) {
            self.build_record(&inner.name, pending);
        }
        pending.open.pop();
        self.refuse_repeats(written.iter().map(|(field, _)| &field.name), "field");
        let fields = written.iter().map(|(field, one_of)| self.record_field(field, one_of.as_ref())).collect();
        let doc = self.sources.file(name.span.file).doc_above(statement.span.start as usize);
        self.module_mut().records.insert(name.text.clone(), Arc::new(Record::new(&name.text, doc, name.span, fields)));
    }

    fn record_field(&mut self, written: &Parameter, one_of: Option<&Expr>) -> Field {
        let mut field = self.parameter(written, false);
        field.default = written.default.as_ref().map(|_| {
            self.field_defaults += 1;
            self.field_defaults
        });
        let Some(one_of) = one_of else { return field };
        let literal = |item: &Expr| if let ExprKind::Literal(value) = &item.kind { Some(value.clone()) } else { None };
        let choices: Option<Vec<Value>> =
            if let ExprKind::List(items) = &one_of.kind { items.iter().map(literal).collect() } else { None };
        if let Some(why) = choices.iter().flatten().find_map(|choice| field.param.coerce(choice.clone()).err()) {
            self.problems.error(one_of.span, format!("in `one_of:`, {why}"));
        } else if choices.is_none() {
            self.problems.error(one_of.span, "`one_of:` can't be computed").hint("write the list out");
        }
        field.param.one_of = choices.unwrap_or_default();
        field
    }

    /// Defaults are checked in the record's place among the constants, which they may read.
    pub(super) fn check_field_defaults(&mut self, name: &Name, written: WrittenFields) {
        let record = self.module().records.get(&name.text).filter(|record| record.span == name.span).cloned();
        for (field, (parameter, _)) in record.iter().flat_map(|record| &record.fields).zip(written) {
            if let (Some(number), Some(default)) = (field.default, &parameter.default) {
                let default = self.shaped(default, Phase::Planning, field);
                self.declared.field_defaults.insert(number, default);
            }
        }
    }
}
