//! Whether the project uses a function at all, as far as its name shows.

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

/// Whether it is there for callers outside the project: no other file names it, and no framework
/// is given it by a decorator.
pub fn is_entry_point(cx: &Context, function: &Function) -> bool {
    let (name, file) = (function.name(), function.site.file);
    let users = || cx.flow.imports.search(|text| mentions(text, name) > 0);
    function.decorators.is_empty()
        && mentions(file.text(), &format!("self.{name}")) == 0
        && users().is_some_and(|all| all.iter().all(|it| it.path() == file.path()))
}
