//! Errors and warnings as data, and their rendering for a terminal.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::Serialize;

use crate::limits;
use crate::source::{Location, Sources, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

/// One mistake or doubt.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub hint: Option<String>,
    /// Absent when the cause is not in a file, as with a parameter that does not exist.
    pub location: Option<Location>,
    /// How many characters of the source line are meant.
    pub length: usize,
    /// Another place that explains this one, and what it is.
    pub related: Option<(String, Location)>,
}

impl Diagnostic {
    /// `file:line:column: message`.
    pub fn headline(&self) -> String {
        match &self.location {
            Some(Location { file, line, column, .. }) => format!("{file}:{line}:{column}: {}", self.message),
            None => self.message.clone(),
        }
    }

    fn render(&self, renderer: &Renderer) -> String {
        let level = if self.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
        let mut group = Group::with_title(level.primary_title(printable(&self.message)));
        if let Some(Location { file, line, column, source_line }) = &self.location {
            let byte = |chars: usize| source_line.char_indices().nth(chars).map_or(source_line.len(), |(at, _)| at);
            let marked = AnnotationKind::Primary.span(byte(column - 1)..byte(column - 1 + self.length));
            group =
                group.element(Snippet::source(source_line).line_start(*line).path(printable(file)).annotation(marked));
        }
        if let Some((what, Location { file, line, column, .. })) = &self.related {
            group = group.element(Level::NOTE.message(printable(&format!("{what} {file}:{line}:{column}"))));
        }
        if let Some(hint) = &self.hint {
            group = group.element(Level::HELP.with_name("hint").message(printable(hint)));
        }
        renderer.render(&[group])
    }
}

/// Messages quote users' text, which must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}")
}

/// Everything found wrong with a recipe, in the order of its text.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn iter(&self) -> std::slice::Iter<'_, Diagnostic> {
        self.0.iter()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_errors(&self) -> bool {
        self.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }

    /// Each with its source line and hint, separated by blank lines.
    pub fn render(&self, color: bool) -> String {
        let renderer = if color { Renderer::styled() } else { Renderer::plain() };
        self.iter().map(|diagnostic| diagnostic.render(&renderer)).collect::<Vec<_>>().join("\n\n")
    }

    pub(crate) fn followed_by(mut self, more: Diagnostics) -> Diagnostics {
        self.0.extend(more.0);
        self
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostics {}

/// A diagnostic whose place is still a span.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Problem {
    span: Option<Span>,
    severity: Severity,
    message: String,
    hint: Option<String>,
    related: Option<(&'static str, Span)>,
}

impl Problem {
    pub fn hint(&mut self, hint: impl Into<String>) -> &mut Problem {
        self.hint = Some(hint.into());
        self
    }

    /// Replaces the hint, if there is a better one.
    pub fn suggest(&mut self, hint: Option<String>) -> &mut Problem {
        self.hint = hint.or(self.hint.take());
        self
    }

    pub fn related(&mut self, what: &'static str, span: impl Into<Option<Span>>) -> &mut Problem {
        self.related = span.into().map(|span| (what, span));
        self
    }
}

/// Collects problems, so that a pass can go on and report all of them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Problems {
    found: Vec<Problem>,
    errors: usize,
}

impl Problems {
    pub fn error(&mut self, span: impl Into<Option<Span>>, message: impl Into<String>) -> &mut Problem {
        self.errors += 1;
        self.add(Severity::Error, span.into(), message.into())
    }

    pub fn warning(&mut self, span: Span, message: impl Into<String>) -> &mut Problem {
        self.add(Severity::Warning, Some(span), message.into())
    }

    fn add(&mut self, severity: Severity, span: Option<Span>, message: String) -> &mut Problem {
        self.found.push_mut(Problem { span, severity, message, hint: None, related: None })
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    /// There are more errors than anyone will read, so a pass may stop, or skip costly hints.
    pub fn is_full(&self) -> bool {
        self.errors > limits::DIAGNOSTICS
    }

    /// Hides values that must not be shown.
    pub fn redact(&mut self, secrets: &[String]) {
        for problem in &mut self.found {
            for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
                problem.message = problem.message.replace(secret, "***");
            }
        }
    }

    pub fn finish(mut self, sources: &Sources) -> Diagnostics {
        // A recipe's author can't mend a `std` module's style.
        let is_standard = |problem: &Problem| problem.span.is_some_and(|span| sources.file(span.file).standard);
        self.found.retain(|problem| problem.severity == Severity::Error || !is_standard(problem));
        self.found.sort();
        self.found.dedup_by(|a, b| (a.span, &a.message) == (b.span, &b.message));
        let left_out = self.found.len().saturating_sub(limits::DIAGNOSTICS);
        if left_out > 0 {
            self.found.sort_by_key(|problem| problem.severity);
            self.found.truncate(limits::DIAGNOSTICS);
            self.add(Severity::Warning, None, format!("{left_out} more are not shown"));
        }
        let place = |problem: Problem| Diagnostic {
            severity: problem.severity,
            message: problem.message,
            hint: problem.hint,
            location: problem.span.map(|span| sources.locate(span)),
            length: problem.span.map_or(0, |span| sources.text(span).chars().take_while(|&c| c != '\n').count()),
            related: problem.related.map(|(what, span)| (what.into(), sources.locate(span))),
        };
        Diagnostics(self.found.into_iter().map(place).collect())
    }
}
