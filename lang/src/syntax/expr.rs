//! Builds expressions and scripts, with Rhai's precedence.

use std::iter::Peekable;

use super::ast::{Arm, Expr, ExprKind, Name};
use super::number::parse_number;
use super::{Builder, Pair, Parts, Rule};
use crate::source::Span;
use crate::value::Value;

fn precedence(operator: &str) -> u8 {
    match operator {
        "||" | "|" | "^" => 1,
        "&&" | "&" => 2,
        "==" | "!=" => 3,
        "in" | "!in" => 4,
        "<" | "<=" | ">" | ">=" => 5,
        "??" => 6,
        ".." | "..=" => 7,
        "+" | "-" => 8,
        "*" | "/" | "%" => 9,
        "**" => 10,
        _ => 11,
    }
}

/// Joins `left` with the operands that follow, for as long as their operators bind at least as tightly as `least`.
fn climb(mut left: Expr, rest: &mut Peekable<std::vec::IntoIter<(String, Expr)>>, least: u8) -> Expr {
    while let Some((operator, right)) = rest.next_if(|(operator, _)| precedence(operator) >= least) {
        let right = climb(right, rest, precedence(&operator) + u8::from(operator != "**"));
        let span = left.span.to(right.span);
        left = Expr { span, kind: ExprKind::Binary { operator, left: left.into(), right: right.into() } };
    }
    left
}

/// Stands in for an expression that has been reported.
fn placeholder(span: Span) -> Expr {
    Expr { span, kind: ExprKind::Block(Vec::new()) }
}

impl Builder<'_> {
    pub(super) fn expr(&mut self, pair: Pair) -> Expr {
        let span = self.span(&pair);
        // Each operator, member and index adds a level to the tree.
        let levels = match pair.as_rule() {
            Rule::expr => pair.clone().into_inner().len() / 2,
            Rule::operand => pair.clone().into_inner().len() - 1,
            Rule::switch => pair.clone().into_inner().filter(|part| part.as_rule() == Rule::arm).count(),
            _ => 1,
        };
        self.deeper(levels, span, |builder| builder.build(pair, span)).unwrap_or_else(|| placeholder(span))
    }

    fn boxed(&mut self, pair: Pair) -> Box<Expr> {
        Box::new(self.expr(pair))
    }

    fn exprs(&mut self, pair: Pair) -> Vec<Expr> {
        Parts::of(pair).all(Rule::expr).into_iter().map(|item| self.expr(item)).collect()
    }

    pub(super) fn names(&self, parts: &mut Parts) -> Vec<Name> {
        parts.all(Rule::name).iter().map(|name| self.name(name)).collect()
    }

    fn build(&mut self, pair: Pair, span: Span) -> Expr {
        let kind = match pair.as_rule() {
            Rule::expr => return self.operators(pair),
            Rule::operand => return self.operand(pair),
            Rule::text | Rule::long_text | Rule::raw_text | Rule::command | Rule::long_command => {
                return self.text(pair);
            }
            Rule::number => match parse_number(pair.as_str()) {
                Ok(value) => ExprKind::Literal(value),
                Err((message, hint)) => {
                    self.problems.error(span, message).hint(hint);
                    return placeholder(span);
                }
            },
            Rule::boolean => ExprKind::Literal(Value::Bool(pair.as_str() == "true")),
            Rule::key => ExprKind::Literal(pair.as_str().into()),
            Rule::list => ExprKind::List(self.exprs(pair)),
            Rule::parenthesised => self.exprs(pair).pop().map_or(ExprKind::Literal(Value::Unit), |inner| inner.kind),
            Rule::script => {
                let is_mark =
                    |rule| matches!(rule, Rule::open_brace | Rule::close_brace | Rule::semicolon | Rule::statement_end);
                ExprKind::Block(
                    pair.into_inner().filter(|part| !is_mark(part.as_rule())).map(|part| self.expr(part)).collect(),
                )
            }
            rule => self.compound(rule, Parts::of(pair)),
        };
        Expr { span, kind }
    }

    fn compound(&mut self, rule: Rule, mut parts: Parts) -> ExprKind {
        match rule {
            Rule::named => {
                let name = self.name(&parts.one(Rule::name));
                match parts.take(Rule::call_arguments) {
                    Some(arguments) => ExprKind::Call { name, arguments: self.exprs(arguments), method: false },
                    None => ExprKind::Name(name.text),
                }
            }
            Rule::map => {
                let build = |mut entry: Parts| {
                    let key = entry.0.remove(0);
                    (self.expr(key.clone()), self.keyed_value(&key, &mut entry))
                };
                ExprKind::Map(parts.all(Rule::entry).into_iter().map(Parts::of).map(build).collect())
            }
            Rule::closure => {
                ExprKind::Closure { parameters: self.names(&mut parts), body: self.boxed(parts.one(Rule::effect)) }
            }
            Rule::if_else => ExprKind::If {
                condition: self.boxed(parts.one(Rule::expr)),
                then: self.boxed(parts.one(Rule::script)),
                otherwise: parts.take(Rule::script).or_else(|| parts.take(Rule::if_else)).map(|part| self.boxed(part)),
            },
            Rule::switch => ExprKind::Switch {
                subject: self.boxed(parts.one(Rule::expr)),
                arms: parts.all(Rule::arm).into_iter().map(|arm| self.arm(Parts::of(arm))).collect(),
            },
            Rule::variable => {
                let name = self.name(&parts.one(Rule::name));
                let value = parts.take(Rule::equals).map(|_| self.named_value(&name, &mut parts).into());
                ExprKind::Let { name, value, constant: parts.take(Rule::kw_const).is_some() }
            }
            Rule::effect | Rule::assignment => {
                let target = self.expr(parts.one(Rule::expr));
                let Some(operator) = parts.take(Rule::assign) else { return target.kind };
                let value = self.boxed(parts.one(Rule::expr));
                ExprKind::Assign { target: target.into(), operator: operator.as_str().into(), value }
            }
            Rule::jump => ExprKind::Jump {
                keyword: parts.one(Rule::kw_jump).as_str().into(),
                value: parts.take(Rule::expr).map(|value| self.boxed(value)),
            },
            Rule::for_loop => ExprKind::For {
                names: self.names(&mut parts),
                list: self.boxed(parts.one(Rule::expr)),
                body: self.boxed(parts.one(Rule::script)),
            },
            Rule::while_loop => ExprKind::While {
                condition: parts.take(Rule::expr).map(|condition| self.boxed(condition)),
                body: self.boxed(parts.one(Rule::script)),
            },
            Rule::try_catch => ExprKind::Try {
                body: self.boxed(parts.one(Rule::script)),
                name: self.names(&mut parts).pop(),
                handler: self.boxed(parts.one(Rule::script)),
            },
            other => unreachable!("{other:?} is not an expression"),
        }
    }

    fn arm(&mut self, mut parts: Parts) -> Arm {
        let value = parts.0.pop().expect("an arm ends with its value");
        let pattern = self.expr(parts.one(Rule::expr));
        Arm { pattern, guard: parts.take(Rule::expr).map(|guard| self.expr(guard)), value: self.expr(value) }
    }

    fn operators(&mut self, pair: Pair) -> Expr {
        let mut parts = Parts::of(pair);
        let first = self.expr(parts.one(Rule::operand));
        let rest = parts.all(Rule::infix).into_iter().zip(parts.all(Rule::operand));
        let rest: Vec<_> = rest.map(|(operator, operand)| (operator.as_str().into(), self.expr(operand))).collect();
        climb(first, &mut rest.into_iter().peekable(), 0)
    }

    fn operand(&mut self, pair: Pair) -> Expr {
        let mut parts = Parts::of(pair);
        let prefixes = parts.all(Rule::prefix);
        let mut expr = self.expr(parts.0.remove(0));
        for postfix in parts.0 {
            expr = Expr { span: expr.span.to(self.span(&postfix)), kind: self.postfix(expr, Parts::of(postfix)) };
        }
        for prefix in prefixes.iter().rev() {
            let span = self.span(prefix).to(expr.span);
            let kind = match (prefix.as_str(), &expr.kind) {
                ("-", ExprKind::Literal(Value::Int(number))) if *number >= 0 => ExprKind::Literal(Value::Int(-number)),
                ("-", ExprKind::Literal(Value::Float(number))) => ExprKind::Literal(Value::Float(-number)),
                (operator, _) => ExprKind::Unary { operator: operator.into(), operand: expr.into() },
            };
            expr = Expr { span, kind };
        }
        expr
    }

    fn postfix(&mut self, object: Expr, mut parts: Parts) -> ExprKind {
        let Some(key) = parts.take(Rule::key) else {
            return ExprKind::Index { object: object.into(), index: self.boxed(parts.one(Rule::expr)) };
        };
        let (name, optional) = (self.name(&key), parts.take(Rule::optional_dot).is_some());
        let Some(arguments) = parts.take(Rule::call_arguments) else {
            return ExprKind::Member { object: object.into(), name, optional };
        };
        if optional {
            self.problems
                .error(name.span, "`?.` reads members and can't call")
                .hint("give a fallback first: (value ?? \"\").len()");
        }
        ExprKind::Call { name, arguments: std::iter::once(object).chain(self.exprs(arguments)).collect(), method: true }
    }
}
