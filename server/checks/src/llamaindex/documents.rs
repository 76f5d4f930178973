//! Things that are not documents where an index or a parser needs them.

use selfheal_python::flow::{Argument, Call, Ty, Value};

use super::calls::is_ours;
use crate::{Context, Fix, edit};

const CHECK: &str = "not-a-list-of-documents";

pub fn check(cx: &Context) {
    for call in cx.calls().filter(|call| is_ours(call)) {
        let takes_many = call.is_method(
            "llama_index.BaseIndex",
            &["from_documents", "insert_nodes", "refresh_ref_docs"],
        ) || call
            .is_method("llama_index.NodeParser", &["get_nodes_from_documents"])
            || call.is("llama_index.VectorStoreIndex")
            || call.is("llama_index.SummaryIndex");
        if takes_many && let Some(given) = call.argument(0, "documents").or(call.keyword("nodes")) {
            many(cx, call, given);
        } else if call.is_method("llama_index.IngestionPipeline", &["run", "arun"])
            && let Some(given) = call.keyword("documents")
        {
            many(cx, call, given);
        } else if call.is_method("llama_index.BaseIndex", &["insert", "ainsert"])
            && let Some(given) = call.argument(0, "document")
        {
            one(cx, call, given);
        }
    }
}

fn is_collection(value: Value) -> bool {
    value.list().is_some() || value.call().is_some_and(is_ours) && matches!(value.ty(), Ty::Many(_))
}

fn many<'a>(cx: &Context<'a>, call: &Call<'a>, given: &Argument<'a>) {
    let Argument { value, site, .. } = *given;
    let items = value.list().map(|list| list.entries()).unwrap_or_default();
    let are_all = |test: &dyn Fn(Ty) -> bool| match value.list() {
        Some(_) => !items.is_empty() && items.iter().all(|it| test(it.value.ty())),
        None => test(value.ty().item()),
    };
    let converted = |each: &str, name: &str| {
        let (document, import) = edit::import(site, "llama_index.core", "Document")?;
        let wrap = edit::wrap(site, &format!("[{document}{each} for {name} in "), "]");
        Some(Fix::safe("Make a `Document` of each", import.into_iter().chain([wrap])))
    };
    let is_reader =
        value.is("llama_index.BaseReader") || value.is("llama_index.SimpleDirectoryReader");
    // An annotation often names the reader for what it has read.
    let (what, fix) = if is_reader && value.call().is_some() {
        let load = Fix::safe("Call `load_data`", [edit::append(site, ".load_data()")]);
        ("the reader itself", value.is("llama_index.SimpleDirectoryReader").then_some(load))
    } else if are_all(&|ty| ty.is_str()) {
        ("strings", converted("(text=text)", "text"))
    } else if are_all(&|ty| ty.is("langchain_core.Document")) {
        let is_taken =
            site.file.text().lines().any(|it| it.contains("langchain") && it.contains("Document"));
        (
            "LangChain's documents",
            converted(".from_langchain_format(each)", "each").filter(|_| !is_taken),
        )
    } else if !items.is_empty() && items.iter().all(|it| is_collection(it.value)) {
        let flat = edit::wrap(site, "[each for batch in ", " for each in batch]");
        ("lists of them", Some(Fix::safe("Flatten the lists", [flat])))
    } else {
        return;
    };
    cx.report(CHECK, site, format!("`{}` takes documents or nodes, not {what}", call.name))
        .fix(fix);
}

fn one<'a>(cx: &Context<'a>, call: &Call<'a>, given: &Argument<'a>) {
    let Argument { value, site, .. } = *given;
    let (what, fix) = if value.ty().is_str() {
        let fix = edit::import(site, "llama_index.core", "Document").map(|(document, import)| {
            let wrap = edit::wrap(site, &format!("{document}(text="), ")");
            Fix::safe("Make a `Document` of it", import.into_iter().chain([wrap]))
        });
        ("a string", fix)
    } else if is_collection(value) {
        let is_alone = call.site.statement().is_some_and(|it| call.site.at(it) == call.site);
        let (line, indent) = (edit::newline(site.file), edit::indent(call.site));
        let step = edit::indent_step(site.file);
        let header = format!("for document in {}:{line}{indent}{step}", site.text());
        let edits = [edit::replace(call.site.before(), header), edit::replace(site, "document")];
        ("a list", is_alone.then(|| Fix::guess("Insert each", edits)))
    } else {
        return;
    };
    cx.report(CHECK, site, format!("`{}` takes one `Document`, not {what}", call.name)).fix(fix);
}
