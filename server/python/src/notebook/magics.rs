//! What IPython does to a whole cell before Python sees it. The parser knows `%` and `!` lines.

/// The cell magics whose body runs as Python in the notebook's own namespace.
const PYTHON_BODIES: [&str; 6] = ["capture", "debug", "ipytest", "prun", "time", "timeit"];

/// The line magics that people write without their `%`.
const AUTOMAGICS: [&str; 16] = [
    "cat",
    "cd",
    "conda",
    "cp",
    "env",
    "load_ext",
    "ls",
    "mamba",
    "matplotlib",
    "mkdir",
    "mv",
    "pip",
    "rm",
    "run",
    "time",
    "uv",
];

/// Text of the same length that the parser reads as IPython reads the cell.
pub fn as_python(cell: &str) -> String {
    let code = cell.trim_start();
    if is_foreign(code) {
        return " ".repeat(cell.len());
    }
    // IPython takes the first line's indent off every line. A form feed does that in place.
    let indent = cell[..cell.len() - code.len()].rsplit(['\n', '\r']).next().unwrap_or_default();
    let dedent = |line: &str| match line.strip_prefix(indent) {
        Some(rest) => "\x0c".repeat(indent.len()) + rest,
        None => line.into(),
    };
    cell.split_inclusive('\n').map(dedent).collect()
}

fn is_foreign(code: &str) -> bool {
    // Colab lets comments stand before a cell magic.
    let line = code.lines().find(|it| !it.trim().is_empty() && !it.starts_with('#'));
    let mut words = line.unwrap_or_default().split_whitespace();
    let first = words.next().unwrap_or_default();
    match first.strip_prefix("%%") {
        // Its body is run as a cell, and so may start with another cell magic.
        Some(magic) if PYTHON_BODIES.contains(&magic) => {
            let lines =
                code.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
            let mut magics = lines.map_while(|it| it.strip_prefix("%%")?.split_whitespace().next());
            magics.any(|it| !PYTHON_BODIES.contains(&it))
        }
        Some(_) => true,
        None => AUTOMAGICS.contains(&first) && words.next().is_some_and(is_shell_word),
    }
}

fn is_shell_word(word: &str) -> bool {
    word.contains(|letter: char| letter.is_alphanumeric() || letter == '.')
        && !word.starts_with(['=', '('])
}
