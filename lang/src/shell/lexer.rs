//! Reads enough of the shell's grammar to know which quotes surround each hole, and which program receives it.

use std::collections::BTreeMap;

use super::ShellError;

pub const MAX_NESTING: usize = 64;
const ASSIGN_FIRST: &str = "assign it to a shell variable first, as in `v={{ x }}`, and use \"$v\" here";

/// Stands for a hole in [`Word::text`].
pub const HOLE: char = '\0';

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item {
    Char(char),
    Hole(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Context {
    /// Unquoted, and a whole word.
    Word,
    /// Unquoted, and part of a word.
    Glued,
    Single,
    /// In double quotes or a here-document.
    Double,
    Arithmetic,
    Comment,
}

/// A change to one literal character, which turns a quoted here-document into an unquoted one with the same text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Escape,
    Drop,
}

/// A word without its quotes. What a nested `$(...)` holds is not part of it.
#[derive(Debug, Default)]
pub struct Word {
    pub text: String,
    pub holes: Vec<usize>,
    /// The commands of its `$(...)`.
    pub commands: Vec<usize>,
    /// The shell variables that it expands.
    pub variables: Vec<String>,
}

/// A program and its arguments, without redirections.
#[derive(Debug, Default)]
pub struct Simple {
    pub words: Vec<Word>,
    /// Its here-documents and here-strings.
    pub input: Word,
    /// The files of its redirections.
    pub redirected: Word,
    /// The command that reads its output.
    pub piped_to: Option<usize>,
    /// It stands between bash's `((` and `))`.
    pub arithmetic: bool,
}

#[derive(Debug, Default)]
pub struct Layout {
    pub contexts: BTreeMap<usize, Context>,
    /// By position among the items.
    pub edits: BTreeMap<usize, Edit>,
    pub commands: Vec<Simple>,
    pub misplaced: Vec<ShellError>,
    pub unbalanced: Option<ShellError>,
}

impl Word {
    fn join(&mut self, other: Word) {
        self.text += &other.text;
        self.holes.extend(other.holes);
        self.commands.extend(other.commands);
        self.variables.extend(other.variables);
    }
}

/// What the next word of a command is.
#[derive(Clone, Copy, Default)]
enum Role {
    #[default]
    Argument,
    File,
    Input,
}

struct Heredoc {
    delimiter: String,
    /// Where the delimiter's quotes and backslashes are.
    quotes: Vec<usize>,
    strip_tabs: bool,
    command: usize,
}

struct Lexer<'a> {
    items: &'a [Item],
    at: usize,
    depth: usize,
    layout: Layout,
}

pub fn scan(items: &[Item]) -> Layout {
    let mut lexer = Lexer { items, at: 0, depth: 0, layout: Layout::default() };
    lexer.commands(false);
    lexer.layout
}

impl Lexer<'_> {
    fn peek(&self) -> Option<Item> {
        self.items.get(self.at).copied()
    }

    fn next(&mut self) -> Option<Item> {
        self.peek().inspect(|_| self.at += 1)
    }

    fn eat(&mut self, wanted: char) -> bool {
        let found = self.peek() == Some(Item::Char(wanted));
        self.at += usize::from(found);
        found
    }

    fn never_closed(&mut self, what: &str) {
        self.give_up(format!("{what} in this command is never closed"), "close it, or escape it with a backslash");
    }

    fn give_up(&mut self, message: String, hint: &str) {
        self.layout.unbalanced.get_or_insert_with(|| ShellError::new(None, message, hint));
        self.at = self.items.len();
    }

    fn refuse(&mut self, hole: usize, place: &str, hint: &str) {
        let message = format!("a value cannot be passed unchanged {place}");
        self.layout.misplaced.push(ShellError::new(Some(hole), message, hint));
    }

    fn place(&mut self, hole: usize, context: Context, word: &mut Word) {
        self.layout.contexts.insert(hole, context);
        word.text.push(HOLE);
        word.holes.push(hole);
    }

    fn begin_command(&mut self, arithmetic: bool) -> usize {
        self.layout.commands.push(Simple { arithmetic, ..Simple::default() });
        self.layout.commands.len() - 1
    }

    /// A list of commands, up to the end or, if `nested`, to the `)` that closes a `$(`.
    fn commands(&mut self, nested: bool) {
        let mut current = self.begin_command(false);
        let mut heredocs = Vec::new();
        // For each open parenthesis, whether it is the second of `((`.
        let mut parentheses: Vec<bool> = Vec::new();
        let mut open_cases = 0_usize;
        let mut role = Role::Argument;
        while let Some(item) = self.peek() {
            let Item::Char(c @ (' ' | '\t' | '\n' | '#' | ';' | '&' | '|' | '(' | ')' | '<' | '>')) = item else {
                if self.items[self.at..].starts_with(&[Item::Char('\\'), Item::Char('\n')]) {
                    self.at += 2;
                    continue;
                }
                let word = self.word();
                let command = &mut self.layout.commands[current];
                match (std::mem::take(&mut role), command.words.is_empty()) {
                    (Role::File, _) => command.redirected.join(word),
                    (Role::Input, _) => command.input.join(word),
                    (Role::Argument, true) if is_leading_keyword(&word.text) => {}
                    (Role::Argument, is_first) => {
                        open_cases += usize::from(is_first && word.text == "case");
                        open_cases = open_cases.saturating_sub(usize::from(is_first && word.text == "esac"));
                        command.words.push(word);
                    }
                }
                continue;
            };
            self.at += 1;
            let mut piped = false;
            match c {
                ' ' | '\t' => continue,
                '#' => {
                    self.comment();
                    continue;
                }
                '<' if self.eat('<') => {
                    if self.eat('<') {
                        role = Role::Input;
                    } else {
                        heredocs.push(self.heredoc_start(current));
                    }
                    continue;
                }
                '<' | '>' => {
                    let _ = self.eat('&') || self.eat('|');
                    role = Role::File;
                    continue;
                }
                '\n' => {
                    for heredoc in std::mem::take(&mut heredocs) {
                        self.heredoc_body(&heredoc);
                    }
                    // A pipeline goes on after a line that ends in `|`.
                    if self.layout.commands[current].words.is_empty() {
                        continue;
                    }
                }
                '|' => piped = !self.eat('|'),
                '(' => parentheses.push(self.at >= 2 && self.items[self.at - 2] == Item::Char('(')),
                ')' if parentheses.pop().is_some() => {}
                ')' if open_cases > 0 => {
                    // What came before was a pattern, in which `|` is no pipe.
                    let patterns = self.layout.commands[..current].iter_mut().rev();
                    patterns.map_while(|pattern| pattern.piped_to.take()).for_each(drop);
                }
                ')' if nested => return,
                ')' => self.give_up("a `)` in this command closes nothing".into(), "quote it if it is text"),
                _ => {}
            }
            let following = self.begin_command(parentheses.last() == Some(&true));
            self.layout.commands[current].piped_to = piped.then_some(following);
            (current, role) = (following, Role::Argument);
        }
        if let Some(heredoc) = heredocs.first() {
            self.heredoc_body(heredoc);
        }
        if nested || !parentheses.is_empty() {
            self.never_closed("a `(`");
        }
    }

    fn comment(&mut self) {
        while self.peek().is_some_and(|item| item != Item::Char('\n')) {
            if let Some(Item::Hole(hole)) = self.next() {
                self.layout.contexts.insert(hole, Context::Comment);
            }
        }
    }

    fn word(&mut self) -> Word {
        let start = self.at;
        let mut word = Word::default();
        while let Some(item) = self.peek() {
            if matches!(item, Item::Char(' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>')) {
                break;
            }
            self.at += 1;
            match item {
                Item::Hole(hole) => self.place(hole, Context::Glued, &mut word),
                Item::Char('\'') => self.single_quotes(&mut word),
                Item::Char('"') => self.expanding_text(Some('"'), &mut word),
                Item::Char(c) => self.character(c, false, &mut word),
            }
        }
        if let [Item::Hole(hole)] = self.items[start..self.at] {
            self.layout.contexts.insert(hole, Context::Word);
        }
        word
    }

    fn single_quotes(&mut self, word: &mut Word) {
        loop {
            match self.next() {
                None => return self.never_closed("a `'`"),
                Some(Item::Char('\'')) => return,
                Some(Item::Char(c)) => word.text.push(c),
                Some(Item::Hole(hole)) => self.place(hole, Context::Single, word),
            }
        }
    }

    /// The inside of double quotes or, with no `closer`, of an unquoted here-document.
    fn expanding_text(&mut self, closer: Option<char>, word: &mut Word) {
        loop {
            match self.next() {
                None if closer.is_some() => return self.never_closed("a `\"`"),
                None => return,
                Some(Item::Char(c)) if Some(c) == closer => return,
                Some(Item::Char(c)) => self.character(c, true, word),
                Some(Item::Hole(hole)) => self.place(hole, Context::Double, word),
            }
        }
    }

    /// Takes in `c`, which was just read, and the escape or expansion that it may open.
    fn character(&mut self, c: char, quoted: bool, word: &mut Word) {
        match c {
            '\\' => match self.next() {
                Some(Item::Hole(hole)) => self.refuse(hole, "right after a backslash", r"write `\\` for a backslash"),
                Some(Item::Char(escaped)) if escaped != '\n' => word.text.push(escaped),
                _ => {}
            },
            '`' => self.opaque('`', "inside backticks", "write `$(...)` instead"),
            '$' if self.depth >= MAX_NESTING => {
                self.give_up(format!("this command nests more than {MAX_NESTING} expansions"), "split it up");
            }
            '$' => {
                word.text.push('$');
                self.depth += 1;
                self.expansion(quoted, word);
                self.depth -= 1;
            }
            _ => word.text.push(c),
        }
    }

    fn expansion(&mut self, quoted: bool, word: &mut Word) {
        let name =
            self.items[self.at..].iter().skip_while(|&&item| item == Item::Char('{')).map_while(|item| match item {
                Item::Char(c) if c.is_ascii_alphanumeric() || *c == '_' => Some(*c),
                _ => None,
            });
        word.variables.push(name.collect());
        if let Some(Item::Hole(hole)) = self.peek() {
            self.at += 1;
            self.refuse(hole, "right after `$`", r"remove the `$`, or write `\$` for a dollar sign");
        } else if self.eat('(') {
            let first = self.layout.commands.len();
            if self.eat('(') {
                self.arithmetic()
            } else {
                self.commands(true)
            }
            word.commands.extend(first..self.layout.commands.len());
        } else if self.eat('{') {
            self.parameter(quoted);
        } else if !quoted && self.eat('\'') {
            self.opaque('\'', "inside `$'...'`", "close the quotes before it");
        } else {
            self.eat('$');
        }
    }

    /// Quoted text with backslash escapes, in which no hole may stand.
    fn opaque(&mut self, closer: char, place: &str, hint: &str) {
        loop {
            match self.next() {
                None => return self.never_closed(if closer == '`' { "a backtick" } else { "a `$'`" }),
                Some(Item::Char(c)) if c == closer => return,
                Some(Item::Char('\\')) if matches!(self.peek(), Some(Item::Char(_))) => self.at += 1,
                Some(Item::Char(_)) => {}
                Some(Item::Hole(hole)) => self.refuse(hole, place, hint),
            }
        }
    }

    fn parameter(&mut self, quoted: bool) {
        let mut inside = Word::default();
        loop {
            match self.next() {
                None => break self.never_closed("a `${`"),
                Some(Item::Char('}')) => break,
                Some(Item::Char('\'')) if !quoted => self.single_quotes(&mut inside),
                Some(Item::Char('"')) => self.expanding_text(Some('"'), &mut inside),
                Some(Item::Char(c)) => self.character(c, quoted, &mut inside),
                Some(Item::Hole(hole)) => inside.holes.push(hole),
            }
        }
        for hole in inside.holes {
            self.refuse(hole, "inside `${...}`", ASSIGN_FIRST);
        }
    }

    fn arithmetic(&mut self) {
        let mut inside = Word::default();
        let mut open = 2;
        while open > 0 {
            match self.next() {
                None => return self.never_closed("a `$((`"),
                Some(Item::Char('(')) => open += 1,
                Some(Item::Char(')')) => open -= 1,
                Some(Item::Char(c)) => self.character(c, true, &mut inside),
                Some(Item::Hole(hole)) => self.place(hole, Context::Arithmetic, &mut inside),
            }
        }
    }

    fn heredoc_start(&mut self, command: usize) -> Heredoc {
        let strip_tabs = self.eat('-');
        while self.eat(' ') || self.eat('\t') {}
        let start = self.at;
        let word = self.word();
        for hole in word.holes {
            self.refuse(hole, "in the delimiter of a here-document", "use a fixed word such as EOF");
        }
        let quotes = (start..self.at).filter(|&at| matches!(self.items[at], Item::Char('\'' | '"' | '\\'))).collect();
        Heredoc { delimiter: word.text, quotes, strip_tabs, command }
    }

    fn heredoc_body(&mut self, heredoc: &Heredoc) {
        let all = self.items;
        let delimiter: Vec<_> = heredoc.delimiter.chars().map(Item::Char).collect();
        let mut end = self.at;
        let closing_line = all[self.at..].split(|&item| item == Item::Char('\n')).find(|line| {
            let tabs = line.iter().take_while(|&&item| heredoc.strip_tabs && item == Item::Char('\t')).count();
            let closes = line[tabs..] == delimiter[..];
            end += if closes { 0 } else { line.len() + 1 };
            closes
        });
        let Some(closing_line) = closing_line else {
            let hint = format!("end it with a line that holds only `{}`, not indented", heredoc.delimiter);
            return self.give_up("a here-document in this command is never closed".into(), &hint);
        };
        let mut body = Word::default();
        self.items = &all[..end];
        if heredoc.quotes.is_empty() {
            self.expanding_text(None, &mut body);
        } else if self.items[self.at..].iter().any(|item| matches!(item, Item::Hole(_))) {
            self.unquote_heredoc(heredoc, &mut body);
        }
        self.items = all;
        self.at = all.len().min(end + closing_line.len() + 1);
        self.layout.commands[heredoc.command].input.join(body);
    }

    /// Nothing expands in a quoted here-document, so one with holes loses its quotes and has its text escaped.
    fn unquote_heredoc(&mut self, heredoc: &Heredoc, body: &mut Word) {
        let plain = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        let needs_quotes = !heredoc.delimiter.chars().all(plain) || !heredoc.delimiter.starts_with(|c| c != '-');
        self.layout.edits.extend(heredoc.quotes.iter().map(|&at| (at, Edit::Drop)));
        while let Some(item) = self.next() {
            match item {
                Item::Hole(hole) if needs_quotes => {
                    self.refuse(hole, "in a here-document with this delimiter", "use a plain word such as 'EOF'");
                }
                Item::Hole(hole) => self.place(hole, Context::Double, body),
                Item::Char('$' | '`' | '\\') => {
                    self.layout.edits.insert(self.at - 1, Edit::Escape);
                }
                Item::Char(_) => {}
            }
        }
    }
}

fn is_leading_keyword(word: &str) -> bool {
    matches!(word, "if" | "then" | "elif" | "else" | "while" | "until" | "do" | "{" | "!")
}
