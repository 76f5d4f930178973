//! The text of a file, and its syntax tree.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use encoding_rs_io::DecodeReaderBytesBuilder;
use ruff_python_ast::{ModModule, PySourceType, Stmt};
use ruff_python_parser::{ParseError, Parsed, parse_unchecked_source};
use ruff_source_file::LineIndex;
use ruff_text_size::{TextRange, TextSize};

use crate::nesting::{MAX_NESTING, is_too_deep};
use crate::notebook::Notebook;

/// Larger files are refused. The largest in the agent libraries is under a tenth of this.
pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// A notebook also holds the pictures that its cells drew.
const MAX_NOTEBOOK_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: Arc<std::io::Error> },
    #[error("cannot read {}: it is larger than the limit of {} MiB", path.display(), limit >> 20)]
    TooLarge { path: PathBuf, limit: u64 },
    #[error("cannot read {}: an expression nests deeper than the limit of {MAX_NESTING}", path.display())]
    TooDeep { path: PathBuf },
    #[error("cannot read {}: it is not a notebook of format 4: {cause}", path.display())]
    NotANotebook { path: PathBuf, cause: Arc<serde_json::Error> },
}

/// A file's text exactly as it was saved or typed, or a notebook's code. All ranges count its bytes.
#[derive(Clone, Debug)]
pub struct SourceText {
    pub path: PathBuf,
    pub text: String,
    pub notebook: Option<Notebook>,
    lines: OnceLock<LineIndex>,
    is_too_deep: OnceLock<bool>,
}

impl SourceText {
    pub fn new(path: PathBuf, text: String) -> Self {
        Self { path, text, notebook: None, lines: OnceLock::new(), is_too_deep: OnceLock::new() }
    }

    /// A notebook as an editor has it: the number and the text of each Python cell.
    pub fn from_cells(
        path: PathBuf,
        cells: impl IntoIterator<Item = (usize, impl AsRef<str>)>,
    ) -> Self {
        Self::from_notebook(path, Notebook::join(cells))
    }

    fn from_notebook(path: PathBuf, (notebook, text): (Notebook, String)) -> Self {
        Self { notebook: Some(notebook), ..Self::new(path, text) }
    }

    pub fn read(path: &Path) -> Result<Self, ReadError> {
        Self::read_from(path, File::open(path).map_err(|cause| unreadable(path, cause))?)
    }

    /// Reads a stream, such as standard input, as if it were the file at `path`.
    pub fn read_from(path: &Path, stream: impl Read) -> Result<Self, ReadError> {
        let source = Self::decode(path, stream)?;
        if source.is_too_deep() {
            Err(ReadError::TooDeep { path: path.into() })
        } else {
            Ok(source)
        }
    }

    fn decode(path: &Path, stream: impl Read) -> Result<Self, ReadError> {
        let is_notebook = path.extension().is_some_and(|suffix| suffix == "ipynb");
        let limit = if is_notebook { MAX_NOTEBOOK_BYTES } else { MAX_FILE_BYTES };
        let mut stream = stream.take(limit + 1);
        let contents = read_text(path, &mut stream);
        if stream.limit() == 0 {
            return Err(ReadError::TooLarge { path: path.into(), limit });
        }
        let contents = contents.map_err(|cause| unreadable(path, cause))?;
        if !is_notebook {
            return Ok(Self::new(path.into(), contents));
        }
        let notebook = Notebook::from_json(contents).map_err(|cause| ReadError::NotANotebook {
            path: path.into(),
            cause: Arc::new(cause),
        })?;
        Ok(Self::from_notebook(path.into(), notebook))
    }

    /// The tree, the tokens and the syntax errors.
    pub fn parse(&self) -> Parsed<ModModule> {
        match &self.notebook {
            // Only an editor's text can be, since such a file is not read.
            _ if self.is_too_deep() => parse_unchecked_source("", PySourceType::Python),
            Some(notebook) => notebook.parse(&self.text),
            None => parse_unchecked_source(&self.text, PySourceType::Python),
        }
    }

    fn is_too_deep(&self) -> bool {
        *self.is_too_deep.get_or_init(|| is_too_deep(&self.text))
    }

    pub fn lines(&self) -> &LineIndex {
        self.lines.get_or_init(|| LineIndex::from_source_text(&self.text))
    }

    /// The line and the column in characters, both counted from 1.
    pub fn position(&self, offset: TextSize) -> (usize, usize) {
        let position = self.lines().line_column(offset, &self.text);
        (position.line.get(), position.column.get())
    }

    pub fn slice(&self, range: TextRange) -> &str {
        &self.text[range]
    }

    /// This text with ranges replaced. They must be in order and must not overlap.
    #[must_use]
    pub fn edited(&self, edits: &[(TextRange, &str)]) -> Self {
        let path = self.path.clone();
        match &self.notebook {
            Some(notebook) => Self::from_notebook(path, notebook.edited(&self.text, edits)),
            None => Self::new(path, spliced(&self.text, edits.iter().copied())),
        }
    }

    /// What the file holds when this text is saved.
    pub fn saved(&self) -> Cow<'_, str> {
        let json = self.notebook.as_ref().and_then(|notebook| notebook.to_json(&self.text));
        json.map_or(Cow::Borrowed(&self.text), Cow::Owned)
    }
}

/// Python takes only UTF-8. pip also takes the UTF-16 in which PowerShell saves `pip freeze`.
pub fn read_text(path: &Path, stream: impl Read) -> std::io::Result<String> {
    let is_for_pip = path.extension().is_some_and(|it| it == "txt" || it == "in");
    let mut decoder = DecodeReaderBytesBuilder::new();
    std::io::read_to_string(decoder.utf8_passthru(true).bom_sniffing(is_for_pip).build(stream))
}

pub(crate) fn spliced<'a>(old: &str, edits: impl Iterator<Item = (TextRange, &'a str)>) -> String {
    let (mut text, mut copied) = (String::with_capacity(old.len()), 0);
    for (range, replacement) in edits {
        text.extend([&old[copied..range.start().to_usize().max(copied)], replacement]);
        copied = range.end().to_usize().max(copied);
    }
    text + &old[copied..]
}

fn unreadable(path: &Path, cause: std::io::Error) -> ReadError {
    ReadError::Unreadable { path: path.into(), cause: Arc::new(cause) }
}

/// A parsed file. Code with syntax errors still has a tree, of the parts that could be read.
#[derive(Debug)]
pub struct SourceFile {
    pub source: Arc<SourceText>,
    pub body: Vec<Stmt>,
    pub errors: Vec<ParseError>,
    damage: OnceLock<Vec<TextRange>>,
}

impl SourceFile {
    pub fn parse(source: SourceText) -> Self {
        let parsed = source.parse();
        let errors = parsed.errors().to_vec();
        Self {
            source: Arc::new(source),
            body: parsed.into_suite().into(),
            errors,
            damage: OnceLock::new(),
        }
    }

    /// Whether a syntax error may have spoilt some of this range.
    pub fn is_damaged(&self, range: TextRange) -> bool {
        let find = || crate::damage::damaged_ranges(self.text(), &self.body, &self.errors);
        let spoils = |it: &TextRange| range.start() < it.end() && it.start() <= range.end();
        !self.errors.is_empty() && self.damage.get_or_init(find).iter().any(spoils)
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    pub fn text(&self) -> &str {
        &self.source.text
    }
}
