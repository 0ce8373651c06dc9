//! Types with an inside: records, optional values, and lists and maps that name their items' type.

use std::fmt;
use std::sync::Arc;

use crate::signature::{Param, Type};
use crate::source::Span;

/// The whole type of a parameter or field. [`Param::kind`] is only its outside: a record's is `map`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Shape {
    Plain(Type),
    List(Arc<Shape>),
    Map(Arc<Shape>),
    Optional(Arc<Shape>),
    Record(Arc<Record>),
}

/// A map with fixed keys.
#[derive(Debug)]
pub struct Record {
    pub name: String,
    pub doc: String,
    pub fields: Vec<Field>,
    pub(crate) span: Span,
    /// Worked out once, since records that each hold the next one twice would take a walk forever.
    holds_secret: bool,
}

/// Something that takes a value: a record's field, or a parameter with its whole type.
#[derive(Clone, Debug)]
pub struct Field {
    pub param: Param,
    pub shape: Shape,
    pub(crate) span: Span,
    /// For a record's field: the number of its default among the recipe's.
    pub(crate) default: Option<usize>,
}

impl Shape {
    /// What the checker has for a value of which it knows nothing.
    pub(crate) const UNKNOWN: Shape = Shape::Plain(Type::Any);

    /// The outside of the type, for a value that is there.
    pub fn kind(&self) -> Type {
        match self {
            Shape::Plain(kind) => *kind,
            Shape::List(_) => Type::List,
            Shape::Map(_) | Shape::Record(_) => Type::Map,
            Shape::Optional(inner) => inner.kind(),
        }
    }

    /// The type without its `?`.
    pub fn present(&self) -> &Shape {
        if let Shape::Optional(inner) = self { inner } else { self }
    }

    /// The record that this is, or that its lists and maps hold.
    pub fn record(&self) -> Option<&Arc<Record>> {
        match self {
            Shape::Plain(_) => None,
            Shape::List(inner) | Shape::Map(inner) | Shape::Optional(inner) => inner.record(),
            Shape::Record(record) => Some(record),
        }
    }

    pub fn is_plain(&self) -> bool {
        matches!(self, Shape::Plain(_))
    }

    pub(crate) fn is_unknown(&self) -> bool {
        matches!(self, Shape::Plain(Type::Any))
    }

    pub(crate) fn is_optional(&self) -> bool {
        matches!(self, Shape::Optional(_))
    }

    pub(crate) fn optional(self) -> Shape {
        if self.is_optional() { self } else { Shape::Optional(self.into()) }
    }

    /// A list of these.
    pub(crate) fn list(self) -> Shape {
        if self.is_unknown() { self } else { Shape::List(self.into()) }
    }

    /// The type of a list's items.
    pub(crate) fn item(&self) -> Shape {
        if let Shape::List(item) = self.present() { Shape::clone(item) } else { Shape::UNKNOWN }
    }

    pub(crate) fn holds_secret(&self) -> bool {
        match self {
            Shape::Plain(kind) => *kind == Type::Secret,
            Shape::List(inner) | Shape::Map(inner) | Shape::Optional(inner) => inner.holds_secret(),
            Shape::Record(record) => record.holds_secret,
        }
    }

    /// Whether some value of this type is taken where `wanted` is. What only its value can tell is left to the run.
    pub(crate) fn may_fit(&self, wanted: &Shape) -> bool {
        match (self.present(), wanted.present()) {
            (Shape::List(found), Shape::List(wanted)) | (Shape::Map(found), Shape::Map(wanted)) => {
                found.may_fit(wanted)
            }
            (Shape::Record(found), Shape::Record(wanted)) => {
                let is_needed = |field: &&Field| field.param.required;
                found.fields.iter().all(|field| wanted.field(&field.param.name).is_some())
                    && wanted.fields.iter().filter(is_needed).all(|field| found.field(&field.param.name).is_some())
            }
            (found, wanted) => {
                let is_text = |kind| matches!(kind, Type::String | Type::Secret | Type::Ip | Type::Cidr | Type::Mode);
                let is_list = |kind| matches!(kind, Type::List | Type::Strings | Type::Hosts);
                match (found.kind(), wanted.kind()) {
                    (Type::Any, _) | (_, Type::Any) | (Type::Host, Type::Hosts) => true,
                    (found, Type::Strings) if is_text(found) => true,
                    (Type::List | Type::Hosts, Type::Host) => true,
                    (found, wanted) => {
                        found == wanted || is_text(found) && is_text(wanted) || is_list(found) && is_list(wanted)
                    }
                }
            }
        }
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Shape) -> bool {
        match (self, other) {
            (Shape::Plain(a), Shape::Plain(b)) => a == b,
            (Shape::List(a), Shape::List(b)) | (Shape::Map(a), Shape::Map(b)) => a == b,
            (Shape::Optional(a), Shape::Optional(b)) => a == b,
            (Shape::Record(a), Shape::Record(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl fmt::Display for Shape {
    /// As a recipe writes it.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Shape::Plain(kind) => write!(out, "{kind}"),
            Shape::List(item) => write!(out, "list<{item}>"),
            Shape::Map(item) => write!(out, "map<{item}>"),
            Shape::Optional(inner) => write!(out, "{inner}?"),
            Shape::Record(record) => out.write_str(&record.name),
        }
    }
}

impl Record {
    pub(crate) fn new(name: &str, doc: String, span: Span, fields: Vec<Field>) -> Record {
        let holds_secret = fields.iter().any(|field| field.shape.holds_secret());
        Record { name: name.into(), doc, fields, span, holds_secret }
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.param.name == name)
    }

    /// The hint for a name that is not one of its fields.
    pub(crate) fn hint_for(&self, name: &str) -> String {
        let names: Vec<_> = self.fields.iter().map(|field| field.param.name.as_str()).collect();
        crate::suggest::did_you_mean(name, &names).unwrap_or_else(|| format!("{} has {}", self.name, names.join(", ")))
    }

    /// The required fields that are not among `keys`, leaving out those for which an unknown key is a likely slip.
    pub(crate) fn missing<'a>(&'a self, keys: &'a [&str]) -> impl Iterator<Item = &'a Field> {
        let is_meant = |field: &Field| {
            let mut unknown = keys.iter().filter(|key| self.field(key).is_none());
            keys.contains(&field.param.name.as_str())
                || unknown.any(|key| crate::suggest::did_you_mean(key, [&field.param.name]).is_some())
        };
        self.fields.iter().filter(move |field| field.param.required && !is_meant(field))
    }
}

impl Field {
    pub(crate) fn new(name: &str, shape: Shape, span: Span) -> Field {
        let param = Param { required: !shape.is_optional(), ..Param::new(name, shape.kind(), "") };
        Field { param, shape, span, default: None }
    }

    /// The parameter of an action or statement.
    pub fn plain(param: &Param) -> Field {
        Field { param: param.clone(), shape: Shape::Plain(param.kind), span: Span::default(), default: None }
    }
}

impl fmt::Display for Field {
    /// `name: TYPE`, or only the name if it takes anything.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.shape.is_unknown() {
            out.write_str(&self.param.name)
        } else {
            write!(out, "{}: {}", self.param.name, self.shape)
        }
    }
}
