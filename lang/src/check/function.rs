//! The functions that a file declares.

use std::sync::Arc;

use petgraph::graph::{DiGraph, NodeIndex};

use super::{Checker, Phase};
use crate::eval::code::Summary;
use crate::shape::{Field, Shape};
use crate::signature::FunctionDoc;
use crate::source::Span;
use crate::syntax::ast::{Name, Statement, StatementKind, WrittenType};

pub struct Function {
    pub span: Span,
    pub doc: FunctionDoc,
    /// Its parameters. One without a written type takes anything.
    pub fields: Vec<Arc<Field>>,
    pub result: Option<Arc<Field>>,
    /// What it reads, through the functions that it calls too.
    pub summary: Summary,
}

impl Function {
    pub fn result_shape(&self) -> Shape {
        self.result.as_ref().map_or(Shape::UNKNOWN, |result| result.shape.clone())
    }

    /// `url(site: Site, path) -> string`.
    pub fn usage(&self) -> String {
        let result = self.result.as_ref().map(|result| format!(" -> {}", result.shape));
        let fields: Vec<_> = self.fields.iter().map(|field| field.to_string()).collect();
        format!("{}({}){}", self.doc.name, fields.join(", "), result.unwrap_or_default())
    }
}

impl Checker<'_> {
    pub(super) fn declare_function(
        &mut self,
        name: &Name,
        parameters: &[(Name, Option<WrittenType>)],
        result: Option<&WrittenType>,
        doc: String,
    ) -> usize {
        let field = |(name, kind): &(Name, Option<WrittenType>)| match kind {
            Some(kind) => self.annotated(name, kind),
            None => Field::new(&name.text, Shape::UNKNOWN, name.span),
        };
        let fields = parameters.iter().map(field).map(Arc::new).collect();
        let call = Name { text: format!("{}()", name.text), span: name.span };
        let result = result.map(|kind| Arc::new(self.annotated(&call, kind)));
        let params = parameters.iter().map(|(name, _)| name.text.clone()).collect();
        let doc = FunctionDoc { name: name.text.clone(), params, doc };
        self.functions.push(Function { span: name.span, doc, fields, result, summary: Summary::default() });
        self.functions.len() - 1
    }

    /// Checks a file's functions, and then gives each the summaries of those that it calls.
    pub(super) fn check_functions(&mut self, statements: &[Statement], first: usize) {
        let mut graph = DiGraph::<(), ()>::new();
        (first..self.functions.len()).for_each(|_| _ = graph.add_node(()));
        self.phase = Phase::Function;
        let mut index = first;
        for statement in statements {
            let StatementKind::Function { parameters, body, .. } = &statement.kind else { continue };
            for field in self.functions[index].fields.clone() {
                self.note_shape(field.span, field.shape.clone());
            }
            let names: Vec<_> = parameters.iter().map(|(name, _)| name.clone()).collect();
            self.result = self.functions[index].result.clone();
            let (parameters, printed) =
                self.scoped(|checker| (checker.declare_parameters(&names), checker.print(body)));
            self.result.take().into_iter().for_each(|result| self.expect(body, &result));
            self.printer.function(&format!("f{index}"), &parameters, &printed);
            self.functions[index].summary = std::mem::take(&mut self.summary);
            for callee in self.calls.drain(..).filter(|&callee| callee >= first) {
                graph.add_edge(NodeIndex::new(index - first), NodeIndex::new(callee - first), ());
            }
            index += 1;
        }
        self.env_names.clear();
        // Components come callees first.
        for component in petgraph::algo::kosaraju_scc(&graph) {
            let mut summary = Summary::default();
            for reached in component.iter().flat_map(|&member| graph.neighbors(member).chain([member])) {
                summary.include(&self.functions[first + reached.index()].summary);
            }
            component.iter().for_each(|member| self.functions[first + member.index()].summary = summary.clone());
        }
        self.declared.own_functions = self.functions[first..].iter().map(|function| function.doc.clone()).collect();
    }
}
