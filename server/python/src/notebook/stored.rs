//! The JSON of a notebook, kept so that saving changes only the sources that were edited.

use std::ops::Range;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Debug)]
pub struct Stored {
    json: String,
    cells: Vec<StoredCell>,
}

#[derive(Debug)]
struct StoredCell {
    number: usize,
    code: String,
    /// Where the value of its `source` lies in the JSON.
    span: Range<usize>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object with cells")]
struct File<'a> {
    #[serde(borrow)]
    cells: Vec<FileCell<'a>>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct FileCell<'a> {
    cell_type: String,
    #[serde(borrow)]
    source: Option<&'a RawValue>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a cell's source must be a string or a list of strings")]
enum Source {
    Whole(String),
    Lines(Vec<String>),
}

impl Stored {
    pub fn read(json: String) -> serde_json::Result<Self> {
        // VS Code makes a new notebook as an empty file.
        let file: File = match json.trim_start_matches('\u{feff}') {
            text if text.trim().is_empty() => File::default(),
            text => serde_json::from_str(text)?,
        };
        let mut cells = Vec::new();
        for (number, cell) in (1..).zip(&file.cells) {
            let is_code = cell.cell_type == "code" && is_python(&file.metadata, &cell.metadata);
            let Some(raw) = cell.source.filter(|_| is_code).map(RawValue::get) else { continue };
            let code = match serde_json::from_str(raw)? {
                Source::Whole(code) => code,
                Source::Lines(lines) => lines.concat(),
            };
            let start = raw.as_ptr().addr() - json.as_ptr().addr();
            cells.push(StoredCell { number, code, span: start..start + raw.len() });
        }
        Ok(Self { json, cells })
    }

    pub fn code_cells(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells.iter().map(|cell| (cell.number, cell.code.as_str()))
    }

    pub fn with_sources<'a>(&self, sources: impl Iterator<Item = &'a str>) -> String {
        let (mut json, mut copied) = (String::new(), 0);
        for (cell, code) in self.cells.iter().zip(sources).filter(|(cell, code)| cell.code != *code)
        {
            json += &self.json[copied..cell.span.start];
            json += &encode_like(&self.json[cell.span.clone()], code);
            copied = cell.span.end;
        }
        json + &self.json[copied..]
    }

    pub fn line_in_file(&self, number: usize, line: usize) -> Option<usize> {
        let span = &self.cells.iter().find(|cell| cell.number == number)?.span;
        let newlines = |range: Range<usize>| self.json[range].matches('\n').count();
        Some(1 + newlines(0..span.start) + line.min(newlines(span.clone())))
    }
}

fn is_python(notebook: &Value, cell: &Value) -> bool {
    let named = [
        &cell["vscode"]["languageId"],
        &notebook["kernelspec"]["language"],
        &notebook["language_info"]["name"],
    ];
    let language = named.into_iter().find_map(Value::as_str);
    language.is_none_or(|language| language.to_lowercase().contains("python"))
}

/// Code as JSON in the layout of the old value, whose unchanged lines keep their spelling.
fn encode_like(old: &str, code: &str) -> String {
    let escapes = old.is_ascii() && old.contains("\\u");
    let Ok(old_lines) = serde_json::from_str::<Vec<&RawValue>>(old) else {
        return quoted(code, escapes);
    };
    let encode = |line: &str| {
        let is_same = |raw: &&str| serde_json::from_str::<String>(raw).is_ok_and(|old| old == line);
        let same = old_lines.iter().map(|raw| raw.get()).find(is_same);
        same.map_or_else(|| quoted(line, escapes), String::from)
    };
    let inside = &old[1..old.len() - 1];
    let opening = &inside[..inside.len() - inside.trim_start().len()];
    let closing = &inside[inside.trim_end().len()..];
    let after_first =
        old_lines.first().and_then(|first| inside.trim_start().strip_prefix(first.get()));
    let separator = after_first.and_then(|rest| Some(rest.split_once('"')?.0.to_owned()));
    let separator = separator.unwrap_or_else(|| format!(",{opening}"));
    let lines = code.split_inclusive('\n').map(encode).join(&separator);
    format!("[{opening}{lines}{closing}]")
}

fn quoted(text: &str, escapes_non_ascii: bool) -> String {
    let json = Value::from(text).to_string();
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    if escapes_non_ascii { json.encode_utf16().map(escaped).collect() } else { json }
}
