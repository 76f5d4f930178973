use ruff_python_parser::{InterpolatedStringErrorType, LexicalErrorType, ParseErrorType};
use ruff_source_file::LineRanges;
use selfheal_python::flow::Site;
use selfheal_python::{SourceFile, syntax};
use selfheal_rules::Severity;

use crate::{Context, is_agent_package};

/// Only the first error is reported, since later ones often follow from it.
pub fn check(cx: &Context) {
    let Some(error) = cx.file.errors.first().filter(|_| !is_template(cx.file)) else { return };
    if depends_on_python(&error.error) {
        return;
    }
    let modules = syntax::imported_modules(&cx.file.body);
    // The imports may be what does not parse, as in code pasted with no-break spaces.
    let written = cx.file.text().split(['\u{feff}', '\r', '\n', ';']).filter_map(imported_module);
    let mut modules = modules.iter().map(|module| &**module).chain(written);
    if modules.any(|module| is_agent_package(syntax::first_part(module))) {
        let site = Site::new(cx.file, error.location);
        let mut finding = cx.report("syntax-error", site, error.error.to_string());
        if cx.file.source.notebook.is_some() && is_blank_to_fill(site) {
            finding.severity(Severity::Hint);
        }
    }
}

/// Python 3.12 accepts a line break in a format specifier, and later releases do not.
fn depends_on_python(error: &ParseErrorType) -> bool {
    use LexicalErrorType::{FStringError, TStringError};
    matches!(error, ParseErrorType::Lexical(FStringError(it) | TStringError(it))
        if *it == InterpolatedStringErrorType::NewlineInFormatSpec)
}

/// Whether its line has the likes of `= <your-api-key>`, `___` or `= # TODO`.
fn is_blank_to_fill(site: Site) -> bool {
    let line = site.file.text().line_str(site.range.start()).trim_end();
    let code = line.split('#').next().unwrap_or(line).trim_end();
    let mut values = code.split('=').skip(1).map(str::trim_start);
    values.any(|it| it.starts_with('<') && it.contains('>'))
        || code.split_whitespace().any(|it| it.starts_with("___") && it.ends_with("___"))
        || code.ends_with('=') && code.len() < line.len()
}

/// Whether it is a Jinja or Cookiecutter template, which becomes Python only when it is rendered.
fn is_template(file: &SourceFile) -> bool {
    let is_tag = |line: &str| line.starts_with("{%") && line.contains("%}");
    file.path().to_string_lossy().contains("{{")
        || file.text().contains("cookiecutter.")
        || file.text().lines().any(|line| is_tag(line.trim_start()))
}

fn imported_module(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace();
    match (words.next()?, words.next()?, words.next()) {
        ("from", module, Some("import")) | ("import", module, _) => Some(module),
        _ => None,
    }
}
