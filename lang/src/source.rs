//! Source files and places in them.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What a [`Loader`] is asked for, through `env`, to learn the folders in which `use NAME/path` looks. They are
/// separated as in `PATH`. Like all of the environment it is saved with a run, so that resume finds the same files.
pub const SEARCH_PATH: &str = "KFLOW_PATH";
/// The same for the folder from which relative paths start.
pub const WORKING_FOLDER: &str = "KFLOW_WORKING_FOLDER";

/// Removes `.` and `..`, so that one file has one path.
pub(crate) fn normalise(path: &str) -> String {
    let mut plain = PathBuf::new();
    for part in Path::new(path).components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir && plain.file_name().is_some() {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain.to_string_lossy().into_owned()
}

/// Gives the compiler its files and environment, so that this crate does no IO of its own.
pub trait Loader: Send + Sync {
    /// The text of a recipe, module or template.
    fn read(&self, path: &str) -> io::Result<String>;
    /// An environment variable, for `env(name)`.
    fn env(&self, name: &str) -> Option<String>;
}

/// Every file and environment value that a recipe has read. As a [`Loader`] it gives the same recipe again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub files: BTreeMap<String, String>,
    pub env: BTreeMap<String, Option<String>>,
}

impl Loader for Snapshot {
    fn read(&self, path: &str) -> io::Result<String> {
        self.files.get(path).cloned().ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "no such file"))
    }

    fn env(&self, name: &str) -> Option<String> {
        self.env.get(name).cloned().flatten()
    }
}

/// One of a recipe's files. The default is the recipe itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub(crate) u32);

impl FileId {
    /// The only file of a template's own [`Sources`]. Its id tells its spans from the recipe's.
    pub(crate) const TEMPLATE: FileId = FileId(u32::MAX);
}

/// A range of bytes in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub(crate) file: FileId,
    pub(crate) start: u32,
    pub(crate) end: u32,
}

/// A place in a recipe, as people count: lines and columns start at 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub source_line: String,
}

impl Span {
    pub(crate) fn new(file: FileId, range: Range<usize>) -> Span {
        // Files are far smaller than 4 GiB: see `limits::FILE_BYTES`.
        Span { file, start: range.start as u32, end: range.end as u32 }
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// From the start of this span to the end of `last`.
    pub(crate) fn to(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }
}

/// A file's text, without a byte-order mark and with `\n` for every line end.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub path: String,
    pub text: String,
    /// It is one of the `std` modules.
    pub standard: bool,
    /// The same for two copies of one text, within one process.
    pub digest: u64,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(path: &str, saved: &str, standard: bool) -> Source {
        let text = saved.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(&text);
        Source { path: path.into(), text, standard, digest, line_starts }
    }

    /// The line that holds a byte, counted from 0.
    pub fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset) - 1
    }

    /// The bytes of a line without its end. Past the last line, the range is empty.
    pub fn line_range(&self, line: usize) -> Range<usize> {
        let start = self.line_starts.get(line).copied().unwrap_or(self.text.len());
        start..self.line_starts.get(line + 1).map_or(self.text.len(), |next| next - 1)
    }

    fn comment(&self, line: usize) -> Option<&str> {
        let text = self.text[self.line_range(line)].trim().strip_prefix('#').filter(|text| !text.starts_with('{'))?;
        Some(text.strip_prefix(' ').unwrap_or(text))
    }

    /// The comment lines directly above something that starts its line, or else the comment that ends that line.
    pub fn doc_above(&self, offset: usize) -> String {
        let line = self.line_of(offset);
        if !self.text[self.line_starts[line]..offset].trim().is_empty() {
            return String::new();
        }
        let mut lines: Vec<_> = (0..line).rev().map_while(|above| self.comment(above)).collect();
        lines.reverse();
        if lines.is_empty() { self.comment_after(line).into() } else { lines.join("\n") }
    }

    fn comment_after(&self, line: usize) -> &str {
        let text = &self.text[self.line_range(line)];
        let is_outside_quotes =
            |at: usize| ['"', '\'', '`'].iter().all(|&quote| text[..at].matches(quote).count() % 2 == 0);
        text.match_indices(" # ").find(|(at, _)| is_outside_quotes(*at)).map_or("", |(at, _)| text[at + 3..].trim())
    }

    /// The comment that opens the file, without a `#!` line.
    pub fn opening_comment(&self) -> String {
        let first = usize::from(self.text.starts_with("#!"));
        (first..self.line_starts.len()).map_while(|line| self.comment(line)).collect::<Vec<_>>().join("\n")
    }
}

/// The files of one recipe, the recipe itself first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sources(Vec<Arc<Source>>);

impl Sources {
    pub fn add(&mut self, source: Source) -> FileId {
        self.0.push(Arc::new(source));
        FileId(self.0.len() as u32 - 1)
    }

    pub fn file(&self, file: FileId) -> &Arc<Source> {
        &self.0[if file == FileId::TEMPLATE { 0 } else { file.0 as usize }]
    }

    pub fn find(&self, path: &str) -> Option<FileId> {
        self.0.iter().position(|source| source.path == path).map(|index| FileId(index as u32))
    }

    pub fn text(&self, span: Span) -> &str {
        &self.file(span.file).text[span.range()]
    }

    pub fn locate(&self, span: Span) -> Location {
        let source = self.file(span.file);
        let line = source.line_of(span.start as usize);
        let range = source.line_range(line);
        let column = source.text[range.start..span.start as usize].chars().count() + 1;
        Location { file: source.path.clone(), line: line + 1, column, source_line: source.text[range].into() }
    }

    /// A path on this machine, relative to the file that names it. `std` modules count from the recipe.
    pub fn resolve_path(&self, span: Span, path: &str) -> String {
        if path.starts_with("~/") {
            return path.into();
        }
        let holder = self.file(span.file);
        let holder = if holder.standard { self.file(FileId::default()) } else { holder };
        let folder = Path::new(&holder.path).parent().unwrap_or(Path::new(""));
        folder.join(path.strip_prefix("./").unwrap_or(path)).to_string_lossy().into_owned()
    }
}
