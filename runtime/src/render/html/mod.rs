//! The graph as one web page that loads nothing. The script builds it from JSON, and only ever as text nodes.

mod page;
mod stage;
mod step;

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use self::page::Page;
use super::json::Lazy;
use super::markup::escaped;
use super::terminal::printable;
use super::{Diagram, collected, layout};

macro_rules! joined {
    ($($file:literal),*) => { concat!($(include_str!(concat!("../page/", $file)), "\n"),*) };
}

const STYLE: &str = joined!("page.css", "graph.css", "panels.css", "timeline.css");
const SCRIPT: &str = joined!(
    "model.js",
    "parts.js",
    "cards.js",
    "edges.js",
    "view.js",
    "gestures.js",
    "panel.js",
    "step.js",
    "stage.js",
    "host.js",
    "overview.js",
    "search.js",
    "timeline.js",
    "keys.js",
    "start.js"
);

#[derive(Serialize)]
struct Data<Items> {
    layout: Value,
    hosts: Value,
    marks: Value,
    run: Value,
    items: Items,
}

impl Diagram<'_> {
    /// A self-contained page with search, each step's source, results and way back, and a run's timeline.
    pub fn html(&self) -> String {
        collected(|out| self.write_html(out))
    }

    /// Like [`Self::html`], holding only one step at a time in memory.
    pub fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        let page = Page::of(self);
        let items = self.folded.items.iter().map(|item| match item.is_stage() {
            true => stage::describe(&page, item),
            false => step::describe(&page, item),
        });
        let data = Data {
            layout: json!(layout::arrange(&self.folded)),
            hosts: spelt_out(page.hosts()),
            marks: page::marks(),
            run: spelt_out(page.run()),
            items: Lazy(items.map(spelt_out)),
        };
        write!(
            out,
            include_str!("../page/page.html"),
            title = escaped(&self.title),
            size = self.size(),
            style = STYLE
        )?;
        write!(out, "<script id=\"data\" type=\"application/json\">")?;
        serde_json::to_writer(WithoutTags(&mut *out), &data)?;
        write!(out, "</script>\n<script>\n{SCRIPT}</script>\n</body>\n</html>\n")
    }
}

/// Writes JSON in which no text can end the script element, since that takes a `<`.
struct WithoutTags<'a>(&'a mut dyn Write);

impl Write for WithoutTags<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for (index, part) in bytes.split(|&byte| byte == b'<').enumerate() {
            if index > 0 {
                self.0.write_all(b"\\u003c")?;
            }
            self.0.write_all(part)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Spells out control characters, and drops the fields that say nothing.
fn spelt_out(mut value: Value) -> Value {
    fn visit(value: &mut Value) {
        match value {
            Value::String(text) => *text = text.split('\n').map(printable).collect::<Vec<_>>().join("\n"),
            Value::Array(items) => items.iter_mut().for_each(visit),
            Value::Object(fields) => {
                fields.retain(|_, field| !matches!(field, Value::Null | Value::Bool(false)));
                fields.values_mut().for_each(visit);
            }
            _ => {}
        }
    }
    visit(&mut value);
    value
}
