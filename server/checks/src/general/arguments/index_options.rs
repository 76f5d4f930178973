//! Options that a LlamaIndex index accepts and drops, although they are real elsewhere.

use itertools::Itertools;
use selfheal_python::flow::{Argument, Call, Site};
use selfheal_rules::Severity;

use super::callee::Callee;
use super::fate::{Fate, Search};
use crate::{Context, Edit, Fix, edit};

const CHECK: &str = "option-ignored-at-index-build";
const FOR_ENGINES: &str = "it belongs to the retriever or the engine";
const ENGINE_MAKERS: [&str; 3] = ["as_retriever", "as_query_engine", "as_chat_engine"];

/// Judges a keyword that the callee does not name, and says whether it was reported.
pub fn check<'a>(
    cx: &Context<'a>,
    call: &'a Call<'a>,
    callee: &Callee,
    argument: &Argument<'a>,
) -> bool {
    let builds =
        callee.is_constructor || matches!(call.name, "from_documents" | "from_vector_store");
    let class = callee.class.filter(|class| builds && class.is("llama_index.BaseIndex"));
    let (Some(class), Some((keyword, site))) = (class, argument.keyword) else { return false };
    let whole = edit::whole_argument(argument);
    let is_written = call.site.contains(site);
    let (place, fix) = match keyword {
        "vector_store" if call.keyword("storage_context").is_none() => (
            "wrap the store in a `StorageContext`",
            is_written.then(|| storage_context(whole)).flatten(),
        ),
        "chunk_size" | "chunk_overlap" | "chunk_size_limit" | "node_parser" | "text_splitter" => (
            "give a splitter in `transformations`",
            is_written.then(|| splitter(call, argument, whole)).flatten(),
        ),
        "verbose" | "use_async" | "embed_model" => return false,
        // It does no harm where every engine is given it too.
        _ if engines_of(cx, call).map(|it| it.keyword(keyword).is_some()).all_equal_value()
            == Ok(true) =>
        {
            return true;
        }
        _ if Search::new(cx.library(), keyword).method(class, "as_query_engine", 0)
            == Fate::Used =>
        {
            (FOR_ENGINES, move_to_engines(cx, call, argument))
        }
        _ => return false,
    };
    let mut finding = cx.report(
        CHECK,
        site,
        format!("`{}` silently ignores `{keyword}`: {place}", callee.title(call)),
    );
    // A retriever needs no model, and an engine that is not seen may be given the option too.
    let is_idle = match keyword {
        "llm" => engines_of(cx, call).all(|it| it.name == "as_retriever"),
        _ => place == FOR_ENGINES && engines_of(cx, call).next().is_none(),
    };
    if is_idle {
        finding.severity(Severity::Hint);
    }
    finding.pattern(if keyword == "vector_store" { "CDT" } else { "MCTDS" }).fix(fix);
    true
}

fn storage_context(argument: Site) -> Option<Fix> {
    let (name, import) = edit::import(argument, "llama_index.core", "StorageContext")?;
    let wrap = edit::wrap(argument, &format!("storage_context={name}.from_defaults("), ")");
    Some(Fix::safe("Wrap the store in a `StorageContext`", import.into_iter().chain([wrap])))
}

fn splitter(call: &Call, argument: &Argument, whole: Site) -> Option<Fix> {
    if call.name != "from_documents" || call.keyword("transformations").is_some() {
        return None;
    }
    let title = "Pass a splitter in `transformations`";
    if !argument.name()?.starts_with("chunk_") {
        return Some(Fix::safe(
            title,
            [edit::replace(whole, format!("transformations=[{}]", argument.site.text()))],
        ));
    }
    let size = call.keyword("chunk_size").filter(|it| it.site == argument.site)?;
    let overlap = call.keyword("chunk_overlap");
    let (name, import) = edit::import(whole, "llama_index.core.node_parser", "SentenceSplitter")?;
    let (size, overlap_text) = (size.site.text(), overlap.map_or("0", |it| it.site.text()));
    let code = format!("transformations=[{name}(chunk_size={size}, chunk_overlap={overlap_text})]");
    let removal = overlap.and_then(|it| edit::remove_argument(call, it.site));
    Some(Fix::guess(title, import.into_iter().chain([edit::replace(whole, code)]).chain(removal)))
}

fn engines_of<'a>(cx: &Context<'a>, build: &'a Call<'a>) -> impl Iterator<Item = &'a Call<'a>> {
    cx.calls().filter(|call| {
        ENGINE_MAKERS.contains(&call.name)
            && call.receiver.and_then(|it| it.call()).is_some_and(|it| it.site == build.site)
    })
}

/// Hands the option to each engine that is made from the index, where its value can be spelt.
fn move_to_engines<'a>(
    cx: &Context<'a>,
    build: &'a Call<'a>,
    argument: &Argument<'a>,
) -> Option<Fix> {
    let keyword = argument.name()?;
    let mut edits: Vec<Edit> = edit::remove_argument(build, argument.site).into_iter().collect();
    let mut engines = engines_of(cx, build).peekable();
    engines.peek()?;
    for engine in engines.filter(|engine| engine.keyword(keyword).is_none()) {
        let value = edit::spelling(build, argument, engine.site)?;
        edits.push(edit::add_argument(engine, &format!("{keyword}={value}"))?);
    }
    Some(Fix::guess(format!("Move `{keyword}` to where the index is queried"), edits))
}
