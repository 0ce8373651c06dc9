//! Assignment to a local of a step, a test or a fixture.

use super::names::{Declared, Meaning};
use super::{Checker, Phase};
use crate::eval::code::Expr;
use crate::syntax::ast::{self, ExprKind, Name};

impl Checker<'_> {
    /// `x += 1` and `x.key = 1` become `let x = { let x = x; ...; x }`. Gives the local that is bound again, and that value.
    pub(super) fn assignment(&mut self, assignment: &ast::Expr) -> Option<(String, Expr)> {
        let ExprKind::Assign { target, operator, value: assigned } = &assignment.kind else { return None };
        let root = target.root();
        let name = Name { text: self.sources.text(root.span).into(), span: root.span };
        let Some(Meaning::Local(unique, _)) = self.visible.get(&name.text).map(|declared| declared.meaning.clone())
        else {
            if !self.excused(&name.text) {
                let hint =
                    format!("write `let {} = ...` first; options are written `name: value`, after a comma", name.text);
                self.problems
                    .error(name.span, format!("`{}` is not a `let` of this step, so it can't be changed", name.text))
                    .hint(hint);
            }
            return None;
        };
        let copy = ast::Expr {
            span: root.span,
            kind: ExprKind::Let { name: name.clone(), value: Some(root.clone().into()), constant: false },
        };
        let block =
            ast::Expr { span: assignment.span, kind: ExprKind::Block(vec![copy, assignment.clone(), root.clone()]) };
        let (value, secret) =
            self.let_value(if operator == "=" && target.as_name().is_some() { assigned } else { &block }, Phase::Step);
        self.note_assignment(target, operator, assigned);
        if let Some(Declared { meaning: Meaning::Local(_, origin), secret: was_secret, .. }) =
            self.visible.get_mut(&name.text)
        {
            origin.include_value_of(value.summary());
            *was_secret |= secret;
        }
        Some((unique, value))
    }
}
