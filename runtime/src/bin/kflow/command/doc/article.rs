//! One entry of the reference, as text for a terminal and as Markdown for the manual.

use std::collections::VecDeque;

use kflow::lang::{Field, FunctionDoc, Member, MemberKind, Param, Record};
use kflow::render::terminal::{Palette, Tone, indent};
use kflow::{Recipe, Signature};

use crate::screen::table::{plain, table};

#[derive(Clone, Default)]
pub struct Article {
    pub name: String,
    /// How it is written in a recipe.
    pub usage: Option<String>,
    pub doc: String,
    pub params: Vec<Field>,
    /// Functions are short, and share one table.
    pub is_function: bool,
    pub parts: Vec<Article>,
}

impl Article {
    pub fn chapter(title: &str, doc: &str, parts: Vec<Self>) -> Self {
        Self { name: title.to_owned(), doc: doc.to_owned(), parts, ..Self::default() }
    }

    pub fn action(signature: &Signature) -> Self {
        let how_many = if signature.stand_ins().is_empty() { "exactly" } else { "at most" };
        let choices =
            signature.alternatives.iter().map(|names| format!(" Give {how_many} one of `{}`.", names.join("`, `")));
        Self {
            name: signature.name.clone(),
            usage: Some(signature.usage()),
            doc: signature.doc.clone() + choices.collect::<String>().as_str(),
            params: signature.params.iter().map(Field::plain).collect(),
            ..Self::default()
        }
    }

    pub fn function(prefix: &str, function: &FunctionDoc) -> Self {
        let name = format!("{prefix}{}", function.name);
        let usage = Some(format!("{name}({})", function.params.join(", ")));
        Self { name, usage, doc: function.doc.clone(), is_function: true, ..Self::default() }
    }

    fn member(prefix: &str, member: &Member) -> Self {
        let (name, fields) = (format!("{prefix}{}", member.name), &member.fields);
        let mut required: Vec<_> = fields.iter().filter(|field| field.param.required).map(Field::to_string).collect();
        required.extend((required.len() < fields.len()).then(|| "...".to_owned()));
        let usage = match member.kind {
            MemberKind::Task => format!("call {name}({})", required.join(", ")),
            MemberKind::Action | MemberKind::Fixture => {
                let value =
                    fields.first().filter(|first| first.param.required).map(|first| first.param.name.to_uppercase());
                required.splice(..usize::from(value.is_some()), value);
                format!("{name} {}", required.join(", "))
            }
            MemberKind::Record => format!("record {name}"),
            MemberKind::Function => {
                let result = member.result.as_ref().map(|result| format!(" -> {result}")).unwrap_or_default();
                format!("{name}({}){result}", fields.iter().map(Field::to_string).collect::<Vec<_>>().join(", "))
            }
            _ => name.clone(),
        };
        let is_function = matches!(member.kind, MemberKind::Function | MemberKind::Constant);
        let params = if is_function { Vec::new() } else { fields.clone() };
        Self { name, usage: Some(usage), doc: member.doc.clone(), params, is_function, parts: Vec::new() }
    }

    /// The records that these parameters take, and those inside them.
    pub fn records<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Vec<Self> {
        let mut records: Vec<&Record> = Vec::new();
        let mut pending: VecDeque<&Field> = fields.into_iter().collect();
        while let Some(field) = pending.pop_front() {
            if let Some(record) =
                field.shape.record().filter(|new| !records.iter().any(|known| std::ptr::eq(*known, &***new)))
            {
                records.push(record);
                pending.extend(&record.fields);
            }
        }
        let article = |record: &&Record| Self {
            usage: Some(format!("record {}", record.name)),
            params: record.fields.clone(),
            ..Self::chapter(&record.name, &record.doc, Vec::new())
        };
        records.iter().map(article).collect()
    }

    /// A recipe or a module. Its members are named with `prefix`.
    pub fn file(name: &str, recipe: &Recipe, prefix: &str) -> Self {
        // A constant that says nothing of itself is the file's own business.
        let is_shown = |member: &&Member| member.kind != MemberKind::Constant || !member.doc.is_empty();
        let mut members: Vec<&Member> = recipe.members().iter().filter(is_shown).collect();
        members.sort_by_key(|member| member.kind);
        let mut parts: Vec<Self> = members.into_iter().map(|member| Self::member(prefix, member)).collect();
        let is_foreign = |record: &Self| !recipe.members().iter().any(|member| member.name == record.name);
        parts.extend(Self::records(recipe.fields()).into_iter().filter(is_foreign));
        let groups = recipe
            .groups()
            .iter()
            .map(|group| format!("\n\nThe inventory's group `{}`: {}", group.name, group.doc))
            .collect::<String>();
        Self {
            name: name.to_owned(),
            doc: recipe.doc().trim_end().to_owned() + groups.as_str(),
            params: recipe.fields().cloned().collect(),
            parts,
            ..Self::default()
        }
    }

    /// Only a file's opening comment, for an index that need not compile the whole library.
    pub fn blurb(name: &str, text: &str) -> Self {
        let comment: Vec<&str> = text.lines().map_while(|line| line.strip_prefix("# ")).collect();
        Self::chapter(name, &comment.join("\n"), Vec::new())
    }

    pub fn first_sentence(&self) -> String {
        let text = one_line(self.doc.split("\n\n").next().unwrap_or_default());
        text.split_inclusive(". ").next().unwrap_or_default().trim_end().to_owned()
    }

    /// It begins with an empty line.
    pub fn text(&self, palette: Palette) -> Vec<String> {
        let mut lines = vec![String::new(), palette.paint(Tone::Strong, self.usage.as_ref().unwrap_or(&self.name))];
        lines.extend(indent(table(palette, &[], [vec![plain(&self.doc)]])));
        if !self.params.is_empty() {
            let row = |Field { param, shape, .. }: &Field| {
                vec![
                    (Tone::Note, param.name.clone()),
                    (Tone::Faint, shape.to_string()),
                    plain(default(param, "")),
                    plain(meaning(param, "")),
                ]
            };
            lines.push(String::new());
            lines.extend(indent(table(palette, &[], self.params.iter().map(row))));
        }
        lines.extend(self.parts.iter().flat_map(|part| part.text(palette)));
        lines
    }

    /// It begins with an empty line.
    pub fn markdown(&self, level: usize) -> Vec<String> {
        let mut blocks = vec![format!("{} {}", "#".repeat(level), self.name)];
        blocks.extend(self.usage.iter().map(|usage| format!("`{usage}`")));
        blocks.extend(self.doc.split("\n\n").filter(|paragraph| !paragraph.is_empty()).map(paragraph));
        let row = |Field { param, shape, .. }: &Field| {
            [
                format!("`{}`", param.name),
                shape.to_string().replace('<', "\\<"),
                default(param, "`"),
                meaning(param, "`"),
            ]
        };
        blocks.extend(markdown_table(["name", "type", "default", "meaning"], self.params.iter().map(row)));
        let (functions, others): (Vec<&Self>, Vec<&Self>) = self.parts.iter().partition(|part| part.is_function);
        let row = |function: &&Self| {
            [format!("`{}`", function.usage.as_ref().unwrap_or(&function.name)), function.doc.clone()]
        };
        blocks.extend(markdown_table(["function", "gives"], functions.iter().map(row)));
        let own = blocks.into_iter().flat_map(|block| [String::new(), block]);
        own.chain(others.into_iter().flat_map(|part| part.markdown(level + 1))).collect()
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// An indented paragraph of a comment is an example.
fn paragraph(text: &str) -> String {
    if text.starts_with("  ") { format!("```text\n{text}\n```") } else { text.to_owned() }
}

/// `quote` goes around code.
fn default(param: &Param, quote: &str) -> String {
    match &param.default {
        Some(default) => format!("{quote}{}{quote}", one_line(default)),
        None if param.required => "required".to_owned(),
        None => String::new(),
    }
}

fn meaning(param: &Param, quote: &str) -> String {
    let choices: Vec<String> = param.one_of.iter().map(|choice| format!("{quote}{choice}{quote}")).collect();
    let sentences = [
        Some(one_line(&param.doc).trim_end_matches('.').to_owned()).filter(|doc| !doc.is_empty()),
        (!choices.is_empty()).then(|| format!("One of {}", choices.join(", "))),
        param.example.as_ref().map(|example| format!("Example: {quote}{}{quote}", one_line(example))),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(". ")
}

fn markdown_table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Option<String> {
    let line =
        |cells: [String; N]| format!("| {} |", cells.map(|cell| one_line(&cell).replace('|', "\\|")).join(" | "));
    let rows: Vec<String> = rows.map(line).collect();
    (!rows.is_empty())
        .then(|| format!("{}\n|{}\n{}", line(headings.map(str::to_owned)), "---|".repeat(N), rows.join("\n")))
}
