//! `metadata-mismatch`: a key or a type of value that the documents' metadata does not have.

use itertools::Itertools;
use selfheal_python::flow::{Call, Entry, EventKind, Kind, Site, Ty, Value};
use selfheal_python::library::Builtin;
use selfheal_python::syntax::is_listed;

use super::calls::{builds, choice, given, is_ours, lacks};
use super::written::count_strings;
use crate::wording::{listed, nearest};
use crate::{Context, Fix, edit};

const CHECK: &str = "metadata-mismatch";

/// What vector stores add to each node's metadata.
const STORE_KEYS: [&str; 5] =
    ["doc_id", "document_id", "ref_doc_id", "_node_type", "_node_content"];

pub fn check(cx: &Context) {
    for call in cx.calls() {
        window_key(cx, call);
    }
    let Some(entries) = written_entries(cx).filter(|it| !it.is_empty()) else { return };
    for call in
        cx.calls().filter(|it| it.keyword("key").is_some() && it.is("llama_index.MetadataFilter"))
    {
        filter(cx, call, &entries);
    }
    for event in cx.events() {
        let (owner, key) = match event.kind {
            EventKind::Item { owner, key } => (Some(owner), key),
            EventKind::Call(call) if call.name == "get" && !call.arguments.is_empty() => {
                (call.receiver, call.arguments[0].value)
            }
            EventKind::Call(call) if call.name == "Document" => {
                let hidden = call.arguments.iter().filter(|it| it.name().is_some_and(is_exclusion));
                for it in hidden.flat_map(|it| it.value.operands()) {
                    slip(cx, it, &entries);
                }
                continue;
            }
            EventKind::SetAttribute { name, value, .. } if is_exclusion(name) => {
                for it in value.operands() {
                    slip(cx, it, &entries);
                }
                continue;
            }
            _ => continue,
        };
        let is_node =
            |it: Value| it.is("llama_index.NodeWithScore") || it.is("llama_index.BaseNode");
        if owner.is_some_and(
            |it| matches!(*it.kind(), Kind::Attribute(node, "metadata") if is_node(node)),
        ) {
            slip(cx, key, &entries);
        }
    }
}

fn is_exclusion(name: &str) -> bool {
    matches!(name, "excluded_llm_metadata_keys" | "excluded_embed_metadata_keys")
}

/// The metadata of all the documents in view, unless a reader or other code may give them more.
fn written_entries<'a>(cx: &Context<'a>) -> Option<Vec<Entry<'a>>> {
    let is_document =
        |it: &&Call| matches!(it.name, "Document" | "TextNode") && it.is("llama_index.BaseNode");
    let mut entries = Vec::new();
    for call in cx.calls().filter(is_document) {
        match given(call, "metadata").or(given(call, "extra_info")) {
            Some(metadata) => {
                entries.extend(metadata.value.dict().filter(|it| !it.is_open())?.entries())
            }
            None if call.is_open() => return None,
            None => {}
        }
    }
    let adds_keys = |call: &Call| {
        call.name.contains("load_data")
            || ["Extractor", "NodeParser", "Reader"].iter().any(|it| call.name.ends_with(it))
            || call.name == "from_defaults" && call.owner().is("llama_index.NodeParser")
    };
    let changes = |kind: EventKind<'a>| match kind {
        EventKind::SetAttribute { name, .. } => name == "metadata",
        EventKind::SetItem { owner, .. } | EventKind::Attribute { owner, name: "update" } => {
            matches!(owner.kind(), Kind::Attribute(_, "metadata"))
        }
        _ => false,
    };
    (entries.is_empty() || !cx.calls().any(adds_keys) && !cx.events().any(|it| changes(it.kind)))
        .then_some(entries)
}

/// The known keys, if this key is none of them and no other code of the project could write it.
fn others<'a>(cx: &Context<'a>, key: Value<'a>, entries: &[Entry<'a>]) -> Option<Vec<&'a str>> {
    let name = key.str().filter(|it| !STORE_KEYS.contains(it) && !it.contains('.'))?;
    let known = entries.iter().filter_map(Entry::name).unique().collect_vec();
    let is_written = |after: &str| after.starts_with(':') || after.starts_with("] =");
    (!known.contains(&name) && count_strings(cx, name, is_written) == Some(0)).then_some(known)
}

fn report_key<'a>(
    cx: &Context<'a>,
    key: Value<'a>,
    known: &[&str],
    meant: Option<&str>,
    written: Site<'a>,
) {
    let name = key.str().unwrap_or_default();
    let message = format!("The documents have no metadata `{name}`: they have {}", listed(known));
    let rename = meant.and_then(|it| {
        key.site().expression()?;
        Some(Fix::guess(format!("Use `{it}`"), [edit::rename_key(key.site(), it)?]))
    });
    cx.report(CHECK, key.site(), message)
        .related(written, "The metadata is written here")
        .fix(rename);
}

fn slip<'a>(cx: &Context<'a>, key: Value<'a>, entries: &[Entry<'a>]) -> Option<()> {
    let meant = nearest(key.str()?, entries.iter().filter_map(Entry::name))?;
    report_key(cx, key, &others(cx, key, entries)?, Some(meant), entries[0].key_site);
    Some(())
}

fn filter<'a>(cx: &Context<'a>, call: &Call<'a>, entries: &[Entry<'a>]) -> Option<()> {
    let (key, value) = (call.keyword("key")?.value, call.keyword("value")?);
    let name = key.str()?;
    let operator = given(call, "operator").map_or(Some("eq".into()), |it| choice(it.value));
    // This asks for the documents that lack the key.
    (operator.as_deref() != Some("is_empty")).then_some(())?;
    if let Some(known) = others(cx, key, entries) {
        let by_value = entries.iter().find(|it| it.site.text().ends_with(value.site.text()));
        let is_short_form = |it: &&str| it.starts_with(name) || name.starts_with(it);
        let meant = nearest(name, known.iter().copied())
            .or_else(|| known.iter().copied().find(is_short_form))
            .or_else(|| by_value?.name())
            .or_else(|| known.iter().copied().exactly_one().ok());
        report_key(cx, key, &known, meant, entries[0].key_site);
        return Some(());
    }
    let builtin = |value: Value| match value.ty() {
        Ty::Builtin(Builtin::Str) => Some("str"),
        Ty::Builtin(Builtin::Int) => Some("int"),
        Ty::Builtin(Builtin::Float) => Some("float"),
        _ => None,
    };
    // A function is also met with its arguments unknown, which contradicts nothing.
    let own = entries.iter().filter(|it| it.name() == Some(name)).collect_vec();
    let typed = own.iter().filter(|it| builtin(it.value).is_some()).collect_vec();
    let is_typed = |entry: &&Entry| typed.iter().any(|it| it.site == entry.site);
    let stored = typed.iter().filter_map(|it| builtin(it.value)).dedup().exactly_one().ok()?;
    let asked = builtin(value.value).filter(|it| (*it == "str") != (stored == "str"))?;
    let comparisons = "eq ne gt gte lt lte == != > >= < <=";
    if !own.iter().all(is_typed) || !is_listed(comparisons, &operator?) {
        return None;
    }
    let code = value.site.text();
    let converted = match code.strip_prefix(asked).and_then(|it| it.strip_prefix('(')) {
        Some(rest) if value.site.expression()?.is_call_expr() => format!("{stored}({rest}"),
        _ => format!("{stored}({code})"),
    };
    let message =
        format!("The documents hold `{name}` as `{stored}`, which never matches this `{asked}`");
    cx.report(CHECK, value.site, message)
        .pattern("CDT")
        .related(typed[0].site, "It is stored here")
        .fix(Fix::guess(
            format!("Convert it to `{stored}`"),
            [edit::replace(value.site, converted)],
        ));
    Some(())
}

/// The postprocessor leaves a node as it is when the key is absent.
fn window_key<'a>(cx: &Context<'a>, call: &Call<'a>) -> Option<()> {
    (call.name == "MetadataReplacementPostProcessor" && is_ours(call)).then_some(())?;
    let key = call.argument(0, "target_metadata_key")?.value;
    let parsers = cx.calls().filter(|it| builds(it, "llama_index.SentenceWindowNodeParser"));
    let parser = parsers.unique_by(|it| it.site).exactly_one().ok()?;
    let option = |name, default| match lacks(parser, name) && parser.positional().count() <= 2 {
        true => Some(default),
        false => given(parser, name)?.value.str(),
    };
    let known = [
        option("window_metadata_key", "window")?,
        option("original_text_metadata_key", "original_text")?,
    ];
    let is_written = |after: &str| after.starts_with(':') || after.starts_with("] =");
    let name = key.str().filter(|it| !known.contains(it))?;
    (count_strings(cx, name, is_written) == Some(0))
        .then(|| report_key(cx, key, &known, Some(known[0]), parser.site))
}
