//! What is known of a value's type. Only written types are followed: a record, a `?`, a typed list or map, and the
//! types in a function or a `let`. So a recipe without them is never refused for what is found here.

use super::Checker;
use super::access::Link;
use crate::shape::Shape;
use crate::signature::Type;
use crate::source::Span;
use crate::syntax::ast::{Expr, ExprKind, Name};
use crate::value::Value;

/// A member that an editor puts at the cursor, to learn the type of what stands before it.
pub const CURSOR: &str = "__cursor__";

/// The functions whose result holds items of the list that they are given.
const KEEP_ITEMS: [&str; 11] =
    ["filter", "sort", "sort_by", "sort_desc", "reverse", "dedup", "unique", "extract", "drain", "retain", "secret"];

/// What `a` and `b` have in common, where one of them is the value.
fn either(a: Option<Shape>, b: Option<Shape>) -> Option<Shape> {
    match (a, b) {
        (Some(a), Some(b)) if a.present() == b.present() => Some(if a.is_optional() { a } else { b }),
        (Some(_), Some(_)) => Some(Shape::UNKNOWN),
        (a, b) => a.or(b),
    }
}

fn last_line(expr: &Expr) -> Option<&Expr> {
    if let ExprKind::Block(lines) = &expr.kind { last_line(lines.last()?) } else { Some(expr) }
}

impl Checker<'_> {
    /// The type of an expression that has been checked.
    pub(super) fn shape_of(&self, expr: &Expr) -> Shape {
        self.shape_at(expr.span)
    }

    pub fn shape_at(&self, span: Span) -> Shape {
        self.shapes.get(&span).cloned().unwrap_or(Shape::UNKNOWN)
    }

    pub(super) fn note_shape(&mut self, span: Span, shape: Shape) {
        if shape.is_unknown() {
            self.shapes.remove(&span);
        } else {
            self.shapes.insert(span, shape);
        }
    }

    /// A parameter of a plain type is left unknown, as it was before types had an inside.
    pub(super) fn note_parameter(&mut self, name: &Name, shape: &Shape) {
        if !shape.is_plain() {
            self.note_shape(name.span, shape.clone());
        }
    }

    /// Gives a variable or output the type of its value.
    pub(super) fn note_named(&mut self, name: &Name, value: &Expr) {
        self.note_shape(name.span, self.shape_of(value));
    }

    /// Gives a loop's variable the type of its list's items.
    pub(super) fn note_item(&mut self, name: &Name, list: &Expr) {
        self.note_shape(name.span, self.shape_of(list).item());
    }

    /// After `NAME = VALUE`, a variable keeps its type unless the value plainly has another. A field's must fit.
    pub(super) fn note_assignment(&mut self, target: &Expr, operator: &str, value: &Expr) {
        let variable = target.as_name().and_then(|name| self.variable(name)).map(|declared| declared.name.span);
        match variable {
            _ if operator != "=" => {}
            Some(span) if !self.shape_of(value).may_fit(&self.shape_at(span)) => self.note_shape(span, Shape::UNKNOWN),
            Some(_) => {}
            None => {
                let path = self.sources.text(target.span).to_owned();
                self.expect_at(value, &path, &self.shape_of(target), &[]);
            }
        }
    }

    /// Works out the type of an expression from those of its parts. Names, members and calls have done so themselves.
    pub(super) fn infer(&mut self, expr: &Expr) {
        if self.shapes.is_empty() {
            return;
        }
        let shape = match &expr.kind {
            ExprKind::List(items) => self.common(items.iter().map(Some)).list(),
            ExprKind::Block(_) => self.common([last_line(expr)]),
            ExprKind::If { then, otherwise, .. } => self.common([Some(&**then), otherwise.as_deref()]),
            ExprKind::Switch { arms, .. } => self.common(arms.iter().map(|arm| Some(&arm.value))),
            ExprKind::Binary { operator, left, right } => self.of_operator(operator, left, right),
            _ => return,
        };
        self.note_shape(expr.span, shape);
    }

    /// The type of a value that is one of these. `None` is a branch that is not there, and so gives `()`.
    fn common<'e>(&self, choices: impl IntoIterator<Item = Option<&'e Expr>>) -> Shape {
        let (mut common, mut may_be_absent) = (None, false);
        for choice in choices {
            match choice.and_then(last_line) {
                None | Some(Expr { kind: ExprKind::Literal(Value::Unit), .. }) => may_be_absent = true,
                Some(Expr { kind: ExprKind::Jump { .. }, .. }) => {}
                Some(Expr { kind: ExprKind::List(items), .. }) if items.is_empty() => {}
                Some(value) => common = either(common, Some(self.shape_of(value))),
            }
        }
        let known = common.filter(|shape| !shape.is_unknown());
        known.map_or(Shape::UNKNOWN, |shape| if may_be_absent { shape.optional() } else { shape })
    }

    fn of_operator(&self, operator: &str, left: &Expr, right: &Expr) -> Shape {
        let (first, second) = (self.shape_of(left), self.shape_of(right));
        match (operator, first.present(), &right.kind) {
            ("??", ..) if second.is_optional() => self.common([Some(left), Some(right)]),
            ("??", Shape::Plain(_), _) => Shape::UNKNOWN,
            ("??", shape, _) if second.may_fit(shape) => shape.clone(),
            ("+", Shape::Record(record), ExprKind::Map(entries))
                if entries.iter().all(|(key, _)| key.as_text().is_some_and(|key| record.field(key).is_some())) =>
            {
                first.present().clone()
            }
            ("+", Shape::List(_), _) => self.common([Some(left), Some(right)]),
            ("-", Shape::List(_), _) => first,
            _ => Shape::UNKNOWN,
        }
    }

    /// Follows a chain's links from the type of its start, and refuses a member that a record does not have.
    pub(super) fn follow(&mut self, mut shape: Shape, links: &[Link]) -> Shape {
        for link in links {
            let (name, span) = match link {
                Link::Member(name) => (Some(name.text.as_str()), name.span),
                Link::Index(index) => (index.as_text(), index.span),
            };
            shape = match (shape.present(), name) {
                (_, Some(CURSOR)) => {
                    self.at_cursor = Some(shape);
                    return Shape::UNKNOWN;
                }
                (Shape::Record(record), Some(name)) => match record.field(name) {
                    Some(field) => {
                        self.refer_to(span, field.span);
                        self.secret_reads += usize::from(field.param.kind == Type::Secret);
                        field.shape.clone()
                    }
                    None => {
                        let problem = self.problems.error(span, format!("{} has no field `{name}`", record.name));
                        problem.hint(record.hint_for(name));
                        Shape::UNKNOWN
                    }
                },
                (Shape::Map(item), _) | (Shape::List(item), None) => Shape::clone(item),
                (list @ Shape::List(_), Some(name)) if name != "len" && name != "is_empty" => {
                    let hint = format!("pick an item first, as in list[0].{name}");
                    self.problems.error(span, format!("a {list} has no member `{name}`")).hint(hint);
                    Shape::UNKNOWN
                }
                _ => return Shape::UNKNOWN,
            };
        }
        shape
    }

    /// Before a closure is checked: gives its parameters the type of the items that `function` will pass it.
    pub(super) fn note_closure(&mut self, function: &str, list: &Expr, argument: &Expr) {
        let ExprKind::Closure { parameters, .. } = &argument.kind else { return };
        let items = match function {
            "sort" | "sort_by" => 0..2,
            "reduce" | "reduce_rev" => 1..2,
            _ => 0..1,
        };
        for (_, name) in parameters.iter().enumerate().filter(|(index, _)| items.contains(index)) {
            self.note_item(name, list);
        }
    }

    /// The type that a built-in function gives.
    pub(super) fn of_built_in(&mut self, function: &str, arguments: &[Expr]) -> Shape {
        let Some(first) = arguments.first() else { return Shape::UNKNOWN };
        let subject = self.shape_of(first);
        match (function, subject.present(), &arguments[1..]) {
            ("map", _, [Expr { kind: ExprKind::Closure { body, .. }, .. }]) => self.shape_of(body).list(),
            ("map", _, [named]) => self.results.get(&named.span).cloned().map_or(Shape::UNKNOWN, Shape::list),
            ("find" | "pop" | "shift", Shape::List(item), [] | [Expr { kind: ExprKind::Closure { .. }, .. }]) => {
                Shape::clone(item).optional()
            }
            ("values", Shape::Map(item), []) => Shape::List(item.clone()),
            ("flatten", Shape::List(lists), []) => lists.item().list(),
            ("get", Shape::Record(_), [key, ..]) => {
                self.follow(subject.clone(), &[Link::Index(key)]);
                Shape::UNKNOWN
            }
            ("push", Shape::List(item), [added]) if item.record().is_some() => {
                let path = format!("{}[..]", self.sources.text(first.span));
                self.expect_at(added, &path, item, &[]);
                Shape::UNKNOWN
            }
            _ if KEEP_ITEMS.contains(&function) => subject,
            _ => Shape::UNKNOWN,
        }
    }
}
