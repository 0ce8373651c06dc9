//! The values of an INI inventory, which Ansible reads as Python literals where it can and as text otherwise.

use kflow_lang::Value;

const MAX_DEPTH: usize = 32;

pub fn value(text: &str) -> Value {
    let mut reader = Reader { rest: text };
    let literal = reader.literal(0);
    let rest = reader.rest.trim_start();
    literal.filter(|_| rest.is_empty() || rest.starts_with('#')).unwrap_or_else(|| text.into())
}

struct Reader<'a> {
    rest: &'a str,
}

impl Reader<'_> {
    fn eat(&mut self, c: char) -> bool {
        self.rest.trim_start().strip_prefix(c).inspect(|rest| self.rest = rest).is_some()
    }

    fn literal(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH {
            None
        } else if self.eat('[') {
            self.items(']', |reader| reader.literal(depth + 1)).map(Value::List)
        } else if self.eat('(') {
            self.items(')', |reader| reader.literal(depth + 1)).map(Value::List)
        } else if self.eat('{') {
            let entries = self.items('}', |reader| {
                let key = reader.literal(depth + 1)?.to_text().filter(|_| reader.eat(':'))?;
                Some((key, reader.literal(depth + 1)?))
            });
            Some(Value::Map(entries?.into_iter().collect()))
        } else if let Some(quote) = ['\'', '"'].into_iter().find(|&quote| self.eat(quote)) {
            self.string(quote).map(Value::Text)
        } else {
            self.word()
        }
    }

    fn items<T>(&mut self, closer: char, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(closer) {
            items.push(item(self)?);
            if !self.eat(',') {
                return self.eat(closer).then_some(items);
            }
        }
        Some(items)
    }

    fn string(&mut self, quote: char) -> Option<String> {
        let mut text = String::new();
        let mut chars = self.rest.chars();
        loop {
            match chars.next()? {
                c if c == quote => break,
                '\\' => match chars.next()? {
                    'n' => text.push('\n'),
                    'r' => text.push('\r'),
                    't' => text.push('\t'),
                    c @ ('\\' | '\'' | '"') => text.push(c),
                    c @ ('x' | 'u') => {
                        let digits: String = chars.by_ref().take(if c == 'x' { 2 } else { 4 }).collect();
                        text.push(char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?);
                    }
                    c => text.extend(['\\', c]),
                },
                c => text.push(c),
            }
        }
        self.rest = chars.as_str();
        Some(text)
    }

    fn word(&mut self) -> Option<Value> {
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(text.find([',', ':', ']', ')', '}', ' ', '\t']).unwrap_or(text.len()));
        self.rest = rest;
        let number = || {
            let whole = word.parse().map(Value::Int).or_else(|_| word.parse().map(Value::Unsigned));
            whole
                .or_else(|_| word.parse().map(Value::Float))
                .ok()
                .filter(|_| word.ends_with(|c: char| c.is_ascii_digit()))
        };
        match word {
            "True" => Some(true.into()),
            "False" => Some(false.into()),
            "None" => Some(Value::Unit),
            // A number that would be written back otherwise, such as the version 1.30, stays text.
            _ => number().map(|number| if number.to_string() == word { number } else { word.into() }),
        }
    }
}
