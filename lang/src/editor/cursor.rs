//! Where the cursor is. The statement around it rarely parses, so its text up to the cursor is scanned by hand.

use crate::source::Source;
use crate::syntax::ast::{Name, Routine, Statement, StatementKind};

pub struct Cursor<'a> {
    /// The statements that hold the cursor, outermost first.
    pub around: Vec<&'a Statement>,
    /// The names that those statements, and the `let`s above the cursor, have declared.
    pub variables: Vec<&'a Name>,
    /// The current statement, up to the word that is being typed.
    pub before: &'a str,
    /// The brackets, quotes and holes that are open there, and `#` in a comment.
    pub open: Vec<&'static str>,
}

pub fn is_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

impl<'a> Cursor<'a> {
    pub fn new(source: &'a Source, statements: &'a [Statement], offset: usize) -> Cursor<'a> {
        let word = source.text[..offset].trim_end_matches(is_letter).len();
        let mut cursor = Cursor { around: Vec::new(), variables: Vec::new(), before: "", open: Vec::new() };
        let mut start = 0;
        let mut level: Vec<_> = statements.iter().collect();
        loop {
            level.retain(|statement| statement.span.start as usize <= word);
            let Some(last) = level.last().copied() else { break };
            let (end, written) = (last.span.end as usize, &source.text[last.span.range()]);
            let goes_on = |between: &str| {
                between.trim().is_empty()
                    && (written.ends_with(',') || !between.contains('\n') && !written.ends_with('}'))
            };
            let inside = word < end || goes_on(&source.text[end..word]);
            for statement in &level[..level.len() - usize::from(inside)] {
                if let StatementKind::Let { name, .. } | StatementKind::LetRun { name, .. } = &statement.kind {
                    cursor.variables.push(name);
                }
            }
            if !inside {
                start = end;
                break;
            }
            match &last.kind {
                StatementKind::For { name, .. } => cursor.variables.push(name),
                StatementKind::Function { parameters, .. } => {
                    cursor.variables.extend(parameters.iter().map(|(name, _)| name))
                }
                StatementKind::Task { parameters, .. }
                | StatementKind::Action(Routine { parameters, .. })
                | StatementKind::Fixture(Routine { parameters, .. }) => {
                    cursor.variables.extend(parameters.iter().map(|parameter| &parameter.name))
                }
                _ => {}
            }
            cursor.around.push(last);
            start = last.span.start as usize;
            level = last.children().collect();
        }
        let (open, code_end) = scan(&source.text[start..word]);
        let is_header = cursor
            .around
            .last()
            .is_some_and(|statement| statement.span.start as usize == start && has_block(statement));
        let code = source.text[start..start + code_end].trim_matches([' ', '\t', '\n', ';']);
        // Between two statements, or just inside a block, a new statement starts.
        let starts_statement =
            open.last() != Some(&"#") && (code.is_empty() || is_header && open == ["{"] && code.ends_with('{'));
        if !starts_statement {
            (cursor.before, cursor.open) = (&source.text[start..word], open);
        }
        cursor
    }

    pub fn in_text(&self) -> bool {
        self.open.last().is_some_and(|open| QUOTES.contains(open) || *open == "#")
    }

    /// The `a` and `b` of `a.b.`, or of `a.b[x].`, if the cursor follows a dot.
    pub fn path(&self) -> Option<Vec<&'a str>> {
        let chain = self.before.strip_suffix('.').filter(|chain| !chain.ends_with('.'))?;
        let chain = if chain.ends_with(']') { &chain[..chain.rfind('[')?] } else { chain };
        Some(chain[chain.trim_end_matches(|letter| is_letter(letter) || letter == '.').len()..].split('.').collect())
    }
}

fn has_block(statement: &Statement) -> bool {
    use StatementKind::{
        Action, Answer, Defaults, Fixture, For, Given, If, Parallel, Rollback, Stage, Step, Task, Test, Watch,
    };
    matches!(statement.kind, Step { .. } | Stage(_) | Watch(_) | Task { .. } | Parallel(_) | Rollback(_) | Defaults(_))
        || matches!(
            statement.kind,
            For { .. } | If { .. } | Action(_) | Fixture(_) | Test { .. } | Given { .. } | Answer { .. }
        )
}

const QUOTES: [&str; 5] = ["\"\"\"", "```", "\"", "`", "'"];

fn closer(opener: &'static str) -> &'static str {
    match opener {
        "#" => "\n",
        "{{" => "}}",
        "(" => ")",
        "[" => "]",
        "{" | "#{" => "}",
        quote => quote,
    }
}

/// The text that closes all that `text` leaves open.
pub fn closers(text: &str) -> String {
    scan(text).0.into_iter().rev().map(closer).collect()
}

/// What is open at the end of the text, and where its last character outside a comment ends.
fn scan(text: &str) -> (Vec<&'static str>, usize) {
    let (mut open, mut at, mut code_end) = (Vec::new(), 0, 0);
    while let Some(letter) = text[at..].chars().next() {
        let (rest, inside) = (&text[at..], open.last().copied().unwrap_or(""));
        let in_text = QUOTES.contains(&inside);
        let closer = closer(inside);
        let openers: &[&'static str] = match inside {
            "#" | "'" => &[],
            _ if in_text => &["{{"],
            _ => &["\"\"\"", "```", "\"", "`", "'", "#{", "#", "(", "[", "{"],
        };
        let escape = ["{{{{", "\\\"", "\\\\"].into_iter().find(|escape| in_text && rest.starts_with(escape));
        at += if let Some(escape) = escape {
            escape.len()
        } else if !closer.is_empty() && rest.starts_with(closer) {
            open.pop();
            closer.len()
        } else if let Some(opener) = openers.iter().find(|opener| rest.starts_with(**opener)) {
            open.push(opener);
            opener.len()
        } else {
            letter.len_utf8()
        };
        if inside != "#" && open.last() != Some(&"#") && !letter.is_whitespace() {
            code_end = at;
        }
    }
    (open, code_end)
}
