//! Whether the project uses a function at all, as far as its name shows.

use selfheal_python::SourceFile;
use selfheal_python::flow::Function;

use crate::Context;

/// How often a text has a name as a whole word.
pub fn mentions(text: &str, name: &str) -> usize {
    let is_word = |it: char| it.is_alphanumeric() || it == '_';
    let is_whole = |(at, _): &(usize, &str)| {
        !text[..*at].ends_with(is_word) && !text[at + name.len()..].starts_with(is_word)
    };
    text.match_indices(name).filter(is_whole).count()
}

/// A project that is too large to search may name it anywhere.
pub fn is_named_only_in(cx: &Context, file: &SourceFile, name: &str) -> bool {
    let users = cx.flow.imports.search(|text| mentions(text, name) > 0);
    users.is_some_and(|all| all.iter().all(|it| it.path() == file.path()))
}

/// Whether it is there for callers outside the project: it is a web route, or no other file and no
/// other method names it.
pub fn is_entry_point(cx: &Context, function: &Function) -> bool {
    let (name, file) = (function.name(), function.site.file);
    let mut decorators = function.decorators.iter().filter_map(|it| it.call());
    decorators.any(|it| matches!(it.name, "get" | "post" | "route"))
        || function.decorators.is_empty()
            && mentions(file.text(), &format!("self.{name}")) == 0
            && is_named_only_in(cx, file, name)
}
