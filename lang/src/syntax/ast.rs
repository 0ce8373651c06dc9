//! The syntax tree: a file as it was written, before any name has a meaning.

use crate::source::Span;
use crate::value::Value;

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Debug)]
pub struct Statement {
    pub span: Span,
    pub kind: StatementKind,
    /// It is marked `internal`.
    pub internal: bool,
    /// For what can be a line of a step: a hash of its tokens, without the blocks of an `if` or `for`.
    pub tokens: u64,
}

#[derive(Debug)]
pub enum StatementKind {
    /// A path without quotes is `by_name`: one of `std`, or of a folder on the search path.
    Use {
        path: Name,
        by_name: bool,
        alias: Option<Name>,
    },
    Param {
        parameter: Parameter,
        options: Vec<Argument>,
    },
    Let {
        name: Name,
        value: Expr,
    },
    LetRun {
        name: Name,
        line: Line,
    },
    /// Holds an [`ExprKind::Assign`].
    Assign(Expr),
    Output {
        name: Name,
        value: Expr,
    },
    Host {
        label: Label,
        options: Vec<Argument>,
    },
    Group {
        label: Label,
        options: Vec<Argument>,
    },
    Function {
        name: Name,
        parameters: Vec<(Name, Option<WrittenType>)>,
        result: Option<WrittenType>,
        body: Expr,
    },
    Record {
        name: Name,
        /// Each with its `one_of:`.
        fields: Vec<(Parameter, Option<Expr>)>,
    },
    Defaults(Vec<Statement>),
    Task {
        name: Name,
        parameters: Vec<Parameter>,
        body: Vec<Statement>,
    },
    Action(Routine),
    Fixture(Routine),
    Test {
        name: Expr,
        body: Vec<Statement>,
    },
    Given {
        hosts: Option<Expr>,
        body: Vec<Statement>,
    },
    /// An `answer` that has a block.
    Answer {
        line: Line,
        body: Vec<Statement>,
    },
    /// `module.verb value, name: value`.
    Invoke {
        module: Name,
        line: Line,
    },
    Call(Box<Call>),
    Step {
        section: Section,
        fingerprint: String,
    },
    Stage(Section),
    Watch(Section),
    Parallel(Vec<Statement>),
    Rollback(Vec<Statement>),
    For {
        name: Name,
        list: Expr,
        body: Vec<Statement>,
    },
    If {
        condition: Expr,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    Line(Line),
    /// It did not parse, and has been reported.
    Broken,
}

impl Statement {
    /// The blocks of a `for`, `if` or `parallel`: those that add nothing to the names of the steps in them.
    pub fn nested(&self) -> impl Iterator<Item = &Statement> {
        let (first, second): (&[Statement], &[Statement]) = match &self.kind {
            StatementKind::For { body, .. } | StatementKind::Parallel(body) => (body, &[]),
            StatementKind::If { then, otherwise, .. } => (then, otherwise),
            _ => (&[], &[]),
        };
        first.iter().chain(second)
    }

    /// Every statement directly inside this one.
    pub fn children(&self) -> impl Iterator<Item = &Statement> {
        let own: &[Statement] = match &self.kind {
            StatementKind::Task { body, .. } | StatementKind::Rollback(body) | StatementKind::Defaults(body) => body,
            StatementKind::Step { section, .. } | StatementKind::Stage(section) | StatementKind::Watch(section) => {
                &section.body
            }
            StatementKind::Action(routine) | StatementKind::Fixture(routine) => &routine.body,
            StatementKind::Test { body, .. }
            | StatementKind::Given { body, .. }
            | StatementKind::Answer { body, .. } => body,
            _ => &[],
        };
        own.iter().chain(self.nested())
    }
}

/// Lines that other lines use by a name: an action or a fixture.
#[derive(Debug)]
pub struct Routine {
    pub name: Name,
    pub parameters: Vec<Parameter>,
    pub body: Vec<Statement>,
}

/// `verb value, name: value`.
#[derive(Debug)]
pub struct Line {
    pub verb: Name,
    pub arguments: Vec<Argument>,
}

#[derive(Debug)]
pub struct Argument {
    pub name: Option<Name>,
    pub value: Expr,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: Name,
    pub kind: WrittenType,
    pub default: Option<Expr>,
}

/// `int`, `k8s.Site?` or `list<Disk>`.
#[derive(Clone, Debug)]
pub struct WrittenType {
    pub module: Option<Name>,
    pub name: Name,
    pub item: Option<Box<WrittenType>>,
    pub optional: bool,
}

#[derive(Debug)]
pub struct Call {
    pub module: Option<Name>,
    pub task: Name,
    pub arguments: Vec<Argument>,
    pub on: Option<Expr>,
    pub label: Option<Label>,
    pub when: Option<Expr>,
}

#[derive(Debug)]
pub struct Section {
    pub label: Label,
    pub on: Option<Expr>,
    pub body: Vec<Statement>,
}

/// The name of a host, step, stage or call: a bare word or a string.
#[derive(Debug)]
pub struct Label {
    pub value: Expr,
    pub bare: bool,
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub span: Span,
    pub kind: ExprKind,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Literal(Value),
    Name(String),
    /// A string with at least one hole.
    Text(Template),
    Command(Template),
    List(Vec<Expr>),
    Map(Vec<(Expr, Expr)>),
    Member {
        object: Box<Expr>,
        name: Name,
        optional: bool,
    },
    Index {
        object: Box<Expr>,
        index: Box<Expr>,
    },
    /// In `a.f(b)`, `method` is set and `a` is the first argument.
    Call {
        name: Name,
        arguments: Vec<Expr>,
        method: bool,
    },
    Unary {
        operator: String,
        operand: Box<Expr>,
    },
    Binary {
        operator: String,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    Closure {
        parameters: Vec<Name>,
        body: Box<Expr>,
    },
    Block(Vec<Expr>),
    If {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Option<Box<Expr>>,
    },
    Switch {
        subject: Box<Expr>,
        arms: Vec<Arm>,
    },
    /// The value of `let NAME: TYPE = VALUE`, or of such an `output`.
    Typed {
        name: Name,
        kind: WrittenType,
        value: Box<Expr>,
    },
    // The rest stand only as statements of a script.
    Let {
        name: Name,
        value: Option<Box<Expr>>,
        constant: bool,
    },
    Assign {
        target: Box<Expr>,
        operator: String,
        value: Box<Expr>,
    },
    For {
        names: Vec<Name>,
        list: Box<Expr>,
        body: Box<Expr>,
    },
    While {
        condition: Option<Box<Expr>>,
        body: Box<Expr>,
    },
    Try {
        body: Box<Expr>,
        name: Option<Name>,
        handler: Box<Expr>,
    },
    Jump {
        keyword: String,
        value: Option<Box<Expr>>,
    },
}

#[derive(Clone, Debug)]
pub struct Arm {
    pub pattern: Expr,
    pub guard: Option<Expr>,
    pub value: Expr,
}

/// A string or command: one more literal than it has holes.
#[derive(Clone, Debug)]
pub struct Template {
    pub literals: Vec<String>,
    pub holes: Vec<Expr>,
    pub multiline: bool,
}

impl Expr {
    pub fn as_name(&self) -> Option<&str> {
        if let ExprKind::Name(name) = &self.kind { Some(name) } else { None }
    }

    /// The text, if this is a string without holes.
    pub fn as_text(&self) -> Option<&str> {
        if let ExprKind::Literal(value) = &self.kind { value.as_text() } else { None }
    }

    /// The `a` of `a.b[c].d`.
    pub fn root(&self) -> &Expr {
        match &self.kind {
            ExprKind::Member { object, .. } | ExprKind::Index { object, .. } => object.root(),
            _ => self,
        }
    }
}
