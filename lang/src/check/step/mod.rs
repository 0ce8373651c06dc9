//! The lines of a step: where each may stand, and what deserves a warning.

mod defined;

use std::collections::HashMap;
use std::mem::replace;

use super::arguments::Given;
use super::lasting::Lasting;
use super::names::{Declared, Meaning};
use super::{Checker, Phase};
use crate::body::{ActionCall, Body, Check, Kind, Retry, Statement};
use crate::eval::code::{Expr, Summary, Traits};
use crate::lower::{Effect, Form, Line as Lowered, Notes, Routine, flatten, lower};
use crate::shell;
use crate::signature::{Signature, Type};
use crate::source::Span;
use crate::syntax::ast::{self, ExprKind, Line, Name, StatementKind};
use crate::value::Value;
use crate::vocabulary;

/// The lines that describe the whole step.
const SETTINGS: [&str; 8] = ["always", "require_all", "after", "timeout", "retry", "lock", "deadman", "temporary"];

#[derive(Default)]
struct StepChecker {
    body: Body,
    notes: Notes,
    /// How many locals have had each name.
    locals: HashMap<String, usize>,
    settings: HashMap<String, Span>,
    /// The first action on the way to the current line.
    acted: Option<Span>,
    last_guard: Option<Span>,
    has_deadman: bool,
    has_broken_line: bool,
    in_rollback: bool,
    in_action: bool,
    action_summary: Option<Expr>,
    lasting: Lasting,
    depth: usize,
}

impl Checker<'_> {
    pub(super) fn step(&mut self, statements: &[ast::Statement], name: Span, fingerprint: &str) -> Body {
        let has_deadman = statements
            .iter()
            .any(|line| matches!(&line.kind, StatementKind::Line(line) if line.verb.text == "deadman"));
        let mut step = StepChecker { has_deadman, ..StepChecker::default() };
        let conditional = self.conditional;
        self.local_reads.clear();
        step.body.statements = step.block(self, statements);
        self.conditional = conditional;
        step.notes.reads = self.local_reads.drain(..).map(|(name, span)| (span, name)).collect();
        step.body.routine = lower(&step.body, step.notes, "");
        if !step.has_broken_line {
            self.warn_of_commands_without_undo(&step.body.routine, "step", name);
        }
        if has_deadman {
            self.refuse_unarmable_blocks(&step.body.routine);
        }
        if !step.body.temporary {
            step.lasting.warn(self, step.body.summary.traits.contains(Traits::SECRETS));
        }
        Body { fingerprint: fingerprint.into(), ..step.body }
    }

    fn warn_of_commands_without_undo(&mut self, routine: &Routine, what: &str, name: Span) {
        let lines = flatten(&routine.lines);
        let is_irreversible = lines.iter().any(|line| matches!(line.form, Form::Plain(Kind::Irreversible(_))));
        let lacks_undo =
            |line: &&Lowered| line.is_command() && line.as_act().is_some_and(|act| act.undone_by.is_empty());
        if let Some(Lowered { span, form: Form::Act(act), .. }) =
            lines.into_iter().find(lacks_undo).filter(|_| !is_irreversible)
        {
            let offset = self.sources.text(*span).find(&format!("{} ", act.call.verb)).unwrap_or_default() as u32;
            let verb =
                Span { start: span.start + offset, end: span.start + offset + act.call.verb.len() as u32, ..*span };
            let message = format!("the {what} {} does not say how to undo this command", self.sources.text(name));
            self.problems
                .warning(verb, message)
                .hint("add `rollback { ... }`, `rollback none` or `irreversible \"why\"`");
        }
    }

    fn refuse_unarmable_blocks(&mut self, routine: &Routine) {
        let actions = flatten(&routine.lines).into_iter().filter(|line| line.as_act().is_some());
        let mut ahead = actions.flat_map(|action| routine.blocks_ahead(action.id));
        if let Some((block, _)) = ahead.find(|(_, conditional)| *conditional) {
            let message =
                "under `deadman`, the host must hold this block before it is known whether the step reaches it";
            self.problems.error(block.span, message).hint("move the `if` or `for` with the block above the action");
        }
    }
}

impl StepChecker {
    fn block(&mut self, checker: &mut Checker, statements: &[ast::Statement]) -> Vec<Statement> {
        checker.refuse_ambiguous_commas(statements);
        self.depth += 1;
        let checked = checker.scoped(|checker| {
            let check = |statement: &ast::Statement| {
                let (span, kind) = (statement.span, self.statement(checker, statement)?);
                self.notes.tokens.insert(span, statement.tokens);
                if let Kind::Action(call) = &kind {
                    let first = checker.language.signature(&call.verb).and_then(|signature| signature.params.first());
                    let runs_command = first.is_some_and(|param| param.positional && param.kind == Type::Command);
                    if runs_command {
                        self.notes.effects.entry(span).or_insert(Effect::Command);
                    }
                }
                Some(Statement { span, kind })
            };
            statements.iter().filter_map(check).collect()
        });
        self.depth -= 1;
        checked
    }

    /// Adds an expression to what the step reads.
    fn reads(&mut self, checker: &mut Checker, expr: Expr) -> Expr {
        if self.in_rollback && self.has_deadman && expr.summary().traits.contains(Traits::PROBES) {
            let message = "under `deadman`, a rollback block can't probe: the host runs it alone";
            checker.problems.error(expr.span, message).hint("read the value with a `let` above the block");
        }
        self.body.summary.include(expr.summary());
        expr
    }

    fn arguments(&mut self, checker: &mut Checker, signature: &Signature, line: &Line, phase: Phase) -> Given {
        let given = checker.line_arguments(signature, line, phase);
        Given(given.0.into_iter().map(|(name, expr)| (name, self.reads(checker, expr))).collect())
    }

    fn declare(&mut self, checker: &mut Checker, name: &Name, value: &Summary, secret: bool) -> String {
        let count = self.locals.entry(name.text.clone()).and_modify(|count| *count += 1).or_insert(1);
        let unique = if *count == 1 { name.text.clone() } else { format!("{}#{count}", name.text) };
        checker.visible.push(Declared { secret, ..Declared::new(name, Meaning::Local(unique.clone(), value.clone())) });
        unique
    }

    fn statement(&mut self, checker: &mut Checker, statement: &ast::Statement) -> Option<Kind> {
        self.check_place(checker, statement);
        Some(match &statement.kind {
            StatementKind::Line(line) => return self.line(checker, statement, line),
            StatementKind::Let { name, value } => {
                let earlier_reads = checker.local_reads.len();
                let (value, secret) = checker.named_value(name, value, Phase::Step);
                let name = self.declare(checker, name, value.summary(), secret);
                if !self.in_rollback {
                    let probes = value.summary().traits.contains(Traits::PROBES);
                    self.lasting.declare(&name, secret, probes, &checker.local_reads[earlier_reads..]);
                }
                Kind::Let { name, value: self.reads(checker, value) }
            }
            StatementKind::LetRun { name, line } => {
                let call = self.action(checker, line);
                let is_secret = |(option, value): &(String, Expr)| {
                    option == "secret" && value.constant() != Some(&Value::Bool(false))
                };
                let secret = call.iter().flat_map(|call| &call.arguments).any(is_secret);
                let summary =
                    Summary { traits: if secret { Traits::SENSITIVE } else { Traits::empty() }, ..Summary::default() };
                let name = self.declare(checker, name, &summary, secret);
                if !self.in_rollback {
                    self.lasting.declare(&name, secret, true, &[]);
                }
                Kind::Action(ActionCall { bind: Some(name), ..call? })
            }
            StatementKind::Assign(assignment) => {
                let (name, value) = checker.assignment(assignment)?;
                Kind::Let { name, value: self.reads(checker, value) }
            }
            StatementKind::Invoke { module, line } => {
                return self.defined_action(checker, statement, Some(module), line);
            }
            StatementKind::Output { name, value } => {
                let (value, _) = checker.named_value(name, value, Phase::Step);
                Kind::Output { name: name.text.clone(), value: self.reads(checker, value) }
            }
            StatementKind::Rollback(lines) => {
                let outer = (replace(&mut self.in_rollback, true), self.acted.take());
                let earlier_reads = checker.local_reads.len();
                let lines = self.block(checker, lines);
                self.lasting.needed_by_undo.extend_from_slice(&checker.local_reads[earlier_reads..]);
                (self.in_rollback, self.acted) = outer;
                self.body.declares_undo = true;
                self.body.rollbacks.push(lines);
                Kind::Rollback(self.body.rollbacks.len() - 1)
            }
            StatementKind::If { condition, then, otherwise } => {
                let condition = checker.condition(condition, Phase::Step, false);
                let before = self.acted;
                let then = checker.conditionally(|checker| self.block(checker, then));
                let acted_then = replace(&mut self.acted, before);
                let otherwise = checker.conditionally(|checker| self.block(checker, otherwise));
                self.acted = acted_then.or(self.acted);
                Kind::If { condition: self.reads(checker, condition), then, otherwise }
            }
            StatementKind::For { name, list, body } => {
                checker.scoped(|checker| self.for_loop(checker, name, list, body))
            }
            StatementKind::Broken => {
                self.has_broken_line = true;
                return None;
            }
            // The broken line may have swallowed the step's `}`.
            _ if self.has_broken_line => return None,
            _ => {
                return checker.misplaced(
                    statement,
                    "can't be in a step",
                    "move it out, or close the step's `}` above it",
                );
            }
        })
    }

    fn for_loop(&mut self, checker: &mut Checker, name: &Name, list: &ast::Expr, body: &[ast::Statement]) -> Kind {
        let list = checker.loop_list(name, list, Phase::Step);
        let name = self.declare(checker, name, list.summary(), false);
        let before = (self.last_guard, self.acted);
        let body = checker.conditionally(|checker| self.block(checker, body));
        if self.last_guard != before.0 && self.acted != before.1 {
            let problem =
                checker.problems.error(self.last_guard, "this guard would run after the loop's earlier actions");
            problem.related("the action is at", self.acted).hint("give the guards a loop of their own, above this one");
        }
        Kind::For { name, list: self.reads(checker, list), body }
    }

    fn check_place(&mut self, checker: &mut Checker, statement: &ast::Statement) {
        let keyword = checker.keyword(statement);
        let verb = match statement.kind {
            StatementKind::Broken => return,
            StatementKind::Assign(_) => "let",
            StatementKind::Invoke { .. } => "",
            _ => keyword.text.as_str(),
        };
        let (why, hint) = match verb {
            _ if self.in_rollback
                && self.has_deadman
                && (!["run", "let"].contains(&verb) || matches!(statement.kind, StatementKind::LetRun { .. })) =>
            {
                (
                    "can't be in a rollback block under `deadman`",
                    "the host runs that block alone, so it holds only `run` lines and plain `let`s",
                )
            }
            _ if self.in_action && (SETTINGS.contains(&verb) || verb == "output") => {
                ("can't be in an action", "it belongs to a whole step; put it in the step that uses the action")
            }
            "when" | "unless" if self.in_rollback => ("can't be in a rollback block", "use `if`"),
            "rollback" | "irreversible" | "confirm" | "output" if self.in_rollback => {
                ("can't be in a rollback block", "move it into the step itself")
            }
            _ if self.depth > 1 && SETTINGS.contains(&verb) => {
                ("applies to the whole step", "move it out of this block")
            }
            "when" | "unless" | "require" if self.acted.is_some() => {
                let message = format!("`{verb}` is a guard, and must come before the step's actions");
                let hint = if verb == "require" { "move it up, or use `check`" } else { "move it up, or use `if`" };
                checker.problems.error(keyword.span, message).related("the first action is at", self.acted).hint(hint);
                return;
            }
            "reboot" if self.has_deadman => {
                ("can't be under `deadman`", "a reboot would stop the host's timer; use a later step")
            }
            "via" if self.has_deadman => {
                ("can't be under `deadman`", "the host can only undo what was done on itself; use another step")
            }
            "confirm" if self.has_deadman && self.acted.is_some() => (
                "can't follow an action under `deadman`",
                "the timer would run out during the wait; move it above the actions",
            ),
            _ => return,
        };
        checker.misplaced::<()>(statement, why, hint);
    }

    fn line(&mut self, checker: &mut Checker, statement: &ast::Statement, line: &Line) -> Option<Kind> {
        let verb = line.verb.text.as_str();
        let signature = match (verb, vocabulary::statement(verb)) {
            ("rollback", _) => {
                self.body.declares_undo = true;
                if !matches!(line.arguments.as_slice(), [only] if only.name.is_none() && only.value.as_name() == Some("none"))
                {
                    return checker.misplaced(
                        statement,
                        "takes a block, or the word `none`",
                        "it is written as: rollback { run `...` }",
                    );
                }
                return Some(Kind::RollbackNone);
            }
            ("after", _) => {
                self.body.after.extend(checker.after(line));
                return None;
            }
            // These were free for an embedder's actions before they were words of the language.
            ("always" | "require_all" | "recipe" | "claim" | "may_lose", _)
                if checker.language.signature(verb).is_some() =>
            {
                return self.action(checker, line).map(Kind::Action);
            }
            ("rolling" | "atomic" | "may_lose", _) => {
                return checker.misplaced(statement, "can't be in a step", "move it to the top of the stage");
            }
            ("recipe" | "claim", _) => {
                return checker.misplaced(statement, "can't be in a step", "move it to the top level of the recipe");
            }
            ("temporary", _) if matches!(&line.arguments[..], [only] if only.name.is_none()) => {
                self.setting(checker, &line.verb, Given(Vec::new()));
                let condition = checker.condition(&line.arguments[0].value, Phase::Planning, false);
                (self.body.temporary, self.body.temporary_if) = (false, Some(self.reads(checker, condition)));
                return None;
            }
            ("summary", _) if self.in_action => {
                let text = self.arguments(checker, &vocabulary::SUMMARY, line, Phase::Step).take("text");
                if self.depth > 1 || std::mem::replace(&mut self.action_summary, text).is_some() {
                    checker.misplaced::<()>(
                        statement,
                        "describes the whole action",
                        "have one, outside `if` and `for`",
                    );
                }
                return None;
            }
            (_, Some(signature)) => signature,
            _ if checker.module().actions.contains_key(verb) => {
                return self.defined_action(checker, statement, None, line);
            }
            (_, None) => return self.action(checker, line).map(Kind::Action),
        };
        if SETTINGS.contains(&verb) {
            let given = self.arguments(checker, signature, line, Phase::OnHost);
            self.setting(checker, &line.verb, given);
            return None;
        }
        let mut given = self.arguments(checker, signature, line, Phase::Step);
        checker.conditional += usize::from(verb == "when" || verb == "unless");
        if ["when", "unless", "require"].contains(&verb) && !self.in_rollback {
            self.last_guard = Some(line.verb.span);
        }
        self.body.declares_undo |= verb == "irreversible";
        self.body.has_check |= verb == "check" && !self.in_rollback;
        let first = given.take(&signature.params.first()?.name)?;
        Some(match verb {
            "via" => {
                self.body.vias.push(first.clone());
                Kind::Via(first)
            }
            "when" => Kind::When(first),
            "unless" => Kind::Unless(first),
            "require" => Kind::Require { condition: first, message: given.take("else") },
            "report" => Kind::Report { text: first, level: given.take("level"), fields: given.take("fields") },
            "irreversible" => Kind::Irreversible(first),
            "confirm" => Kind::Confirm(first),
            _ => {
                let [within, every, holds, message] = ["within", "every", "holds", "else"].map(|name| given.take(name));
                Kind::Check(Check { condition: first, within, every, holds, message })
            }
        })
    }

    fn setting(&mut self, checker: &mut Checker, verb: &Name, mut given: Given) {
        if let Some(first) = self.settings.insert(verb.text.clone(), verb.span).filter(|_| verb.text != "lock") {
            checker
                .problems
                .error(verb.span, format!("this step already has `{}`", verb.text))
                .related("the first is at", first)
                .hint("keep one");
        }
        match verb.text.as_str() {
            "timeout" => self.body.timeout = given.take("limit"),
            "deadman" => self.body.deadman = given.take("limit"),
            "lock" => self.body.locks.extend(given.take("name")),
            "retry" => {
                self.body.retry = given.take("times").map(|times| Retry {
                    times,
                    delay: given.take("delay"),
                    matching: given.take("matching"),
                })
            }
            "require_all" => self.body.require_all = true,
            "always" => self.body.always = true,
            _ => self.body.temporary = true,
        }
    }

    fn action(&mut self, checker: &mut Checker, line: &Line) -> Option<ActionCall> {
        let verb = &line.verb;
        let Some(signature) = checker.language.signature(&verb.text) else { return checker.unknown_verb(verb) };
        let arguments = self.arguments(checker, signature, line, Phase::Step).0;
        self.acted.get_or_insert(verb.span);
        let is_restart = |(option, value): &(String, Expr)| {
            ["restart", "reload"].contains(&option.as_str()) && value.constant() != Some(&Value::Bool(false))
        };
        let restarts_service = verb.text == "service" && arguments.iter().any(is_restart);
        let mut restarts = restarts_service || verb.text == "reboot";
        if let Some(ast::Expr { kind: ExprKind::Command(command), span }) =
            line.arguments.first().map(|first| &first.value).filter(|_| verb.text == "run")
        {
            restarts |= command.literals.iter().any(|literal| literal.contains("systemctl restart"));
            for warning in shell::warnings(&command.literals) {
                checker.problems.warning(*span, warning.message).suggest(warning.hint);
            }
        }
        if !self.in_rollback {
            self.body.restart = self.body.restart.or(restarts.then_some(verb.span));
            let is_bare = restarts_service && self.body.file_change.is_none();
            self.body.bare_restart = self.body.bare_restart.or(is_bare.then_some(verb.span));
            let changes_file = ["file", "line", "block", "edit", "link"].contains(&verb.text.as_str());
            self.body.file_change = self.body.file_change.or(changes_file.then_some(verb.span));
        }
        Some(ActionCall { verb: verb.text.clone(), arguments, bind: None })
    }
}
