//! Keywords that a callee rejects or silently drops.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use selfheal_python::flow::{Argument, Call, Kind, Site, Ty, Value};
use selfheal_python::library::Class;
use selfheal_python::summary::{Constant, Member};
use selfheal_rules::Severity;

use super::callee::Callee;
use super::fate::{Fate, Search};
use super::index_options;
use super::synonyms::synonym;
use crate::wording::{misspelling_of, nearest};
use crate::{Context, Fix, edit};

/// Options of a vector store's search, which a retriever takes only inside `search_kwargs`.
const SEARCH_OPTIONS: [&str; 6] =
    ["k", "top_k", "filter", "score_threshold", "fetch_k", "lambda_mult"];

/// How many documents a vector store gives unless it is told otherwise.
const DEFAULT_K: i64 = 4;

/// Where any keyword may be meant for a provider, shorter names are too easily one letter apart.
const MIN_TYPO_LENGTH: usize = 7;

pub fn check(cx: &Context) {
    let calls = cx.calls().filter(|call| call.arguments.iter().any(|it| it.keyword.is_some()));
    // A call in a helper is met once for each of its callers, and a search may be long.
    let mut searches = HashMap::new();
    for (call, callee) in calls.filter_map(|call| Some((call, Callee::of(call)?))) {
        for argument in &call.arguments {
            let Some((keyword, site)) = argument.keyword else { continue };
            // Options that several branches share need not suit each of them.
            let mut trails = call.trail.functions().map(|it| it.trail).chain([call.trail]);
            if !call.site.contains(site) && trails.any(|it| it.branches().next().is_some()) {
                continue;
            }
            if call.site.contains(site) && crate::sdk::own_keyword(call, keyword).is_some() {
                continue;
            }
            let (fate, ref accepted) =
                *searches.entry((callee.identity(), keyword)).or_insert_with(|| {
                    let mut search = Search::new(cx.library(), keyword);
                    (search.callee(&callee), search.accepted)
                });
            // The check for `ServiceContext` itself migrates this keyword.
            if fate == Fate::Used || keyword == "service_context" || call.trail.expects("TypeError")
            {
                continue;
            }
            let accepted = accepted.iter().map(|it| it.as_str());
            if fate == Fate::Dropped
                && is_redundant(call, argument, &accepted.clone().collect_vec())
            {
                continue;
            }
            let accepted = accepted.filter(|name| call.keyword(name).is_none()).collect_vec();
            if !index_options::check(cx, call, &callee, argument) {
                judge(cx, call, &callee, (keyword, site), fate, &accepted);
            }
        }
    }
}

/// Whether dropping it changes nothing: it is also given by its right name, or it is a key from
/// the environment, where the library looks anyway.
fn is_redundant(call: &Call, argument: &Argument, accepted: &[&str]) -> bool {
    let name = argument.name().unwrap_or_default();
    let reads_environment =
        |it: Value| matches!(it.external(), Some("os.getenv" | "os.environ" | "os.environ.get"));
    synonym(name, accepted).is_some_and(|right| call.keyword(right).is_some())
        || name.ends_with("api_key") && argument.value.depends_on(reads_environment)
}

/// The last word says what an option is, so `max_retries` is no `max_tokens`.
fn is_same_thing(given: &str, meant: &str) -> bool {
    let last =
        |name: &'_ str| name.rsplit('_').next().map(|it| it.trim_end_matches('s').to_owned());
    last(given) == last(meant) && !meant.starts_with("disable_")
        || given.starts_with(meant)
        || meant.starts_with(given)
}

/// Whether a method silently drops a keyword, and if so the name that was likely meant.
pub fn ignored_by(
    cx: &Context,
    class: &Arc<Class>,
    method: &str,
    keyword: &str,
) -> Option<Option<String>> {
    let mut search = Search::new(cx.library(), keyword);
    (search.method(class, method, 0) == Fate::Dropped).then(|| {
        let accepted = search.accepted.iter().map(|it| it.as_str()).collect_vec();
        synonym(keyword, &accepted).or_else(|| misspelling_of(keyword, accepted)).map(Into::into)
    })
}

fn judge<'a>(
    cx: &Context<'a>,
    call: &Call<'a>,
    callee: &Callee,
    (keyword, site): (&str, Site<'a>),
    fate: Fate,
    accepted: &[&str],
) {
    let title = callee.title(call);
    let is_for_retriever = call.is_method("langchain_core.VectorStore", &["as_retriever"]);
    if is_for_retriever && fate == Fate::Dropped && SEARCH_OPTIONS.contains(&keyword) {
        let message =
            format!("`{title}` silently ignores `{keyword}`: it belongs in `search_kwargs`");
        let mut finding = cx.report("swallowed-kwarg", site, message);
        finding.fix(into_search_kwargs(call));
        if matches!(keyword, "k" | "top_k")
            && call.keyword(keyword).and_then(|it| it.value.int()) == Some(DEFAULT_K)
        {
            finding.severity(Severity::Hint);
        }
        return;
    }
    let is_for_engine = call
        .is_method("llama_index.BaseIndex", &["as_retriever", "as_query_engine", "as_chat_engine"]);
    // What is left over goes on to every transformation, none of which minds a stray keyword.
    let builds_index = call.is_method("llama_index.BaseIndex", &["from_documents"])
        || call.is("llama_index.BaseIndex");
    let is_lenient = is_for_engine || builds_index || accepted.contains(&"model_kwargs");
    if fate == Fate::Unknown && !is_lenient {
        return;
    }
    let typo =
        misspelling_of(keyword, accepted.iter().copied()).filter(|_| !keyword.starts_with("top_"));
    let synonym = synonym(keyword, accepted);
    let meant = match fate {
        Fate::Dropped | Fate::Rejected if callee.is_certain => synonym.or(typo).or_else(|| {
            nearest(keyword, accepted.iter().copied()).filter(|it| is_same_thing(keyword, it))
        }),
        _ if is_for_engine && matches!(keyword, "top_k" | "k") => Some("similarity_top_k"),
        _ if is_for_engine && synonym.or(typo).is_some() && keyword.len() > "limit".len() => {
            synonym.or(typo)
        }
        Fate::Unknown
            if (builds_index || callee.is_constructor && accepted.contains(&"model_kwargs"))
                && typo.is_some()
                && keyword.len() >= MIN_TYPO_LENGTH =>
        {
            typo
        }
        _ => return,
    };
    let (check, fault) = match fate {
        Fate::Rejected => ("unknown-argument", "takes no argument"),
        Fate::Unknown if callee.is_constructor => ("swallowed-kwarg", "has no option"),
        _ => ("swallowed-kwarg", "silently ignores"),
    };
    let hint = meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
    let rename = meant.and_then(|meant| {
        let (title, edit) =
            (format!("Rename `{keyword}` to `{meant}`"), edit::rename_key(site, meant)?);
        let is_plain = typo == Some(meant) && call.site.contains(site);
        Some(if is_plain { Fix::safe(title, [edit]) } else { Fix::guess(title, [edit]) })
    });
    let remove =
        || Some(Fix::guess(format!("Remove `{keyword}`"), [edit::remove_argument(call, site)?]));
    let mut finding = cx.report(check, site, format!("`{title}` {fault} `{keyword}`{hint}"));
    if fate != Fate::Rejected && is_harmless(cx, call, callee, keyword, meant) {
        finding.severity(Severity::Hint);
    }
    if meant.is_none() {
        finding.pattern("RA");
    }
    if !call.site.contains(site) {
        finding.related(call.name_site(), "it is passed here");
    }
    let moved = crate::llamaindex::relocation(cx, call, keyword);
    finding.fix(moved.or(rename).or_else(|| remove().filter(|_| fate == Fate::Rejected)));
}

/// Whether little or nothing is lost with an option: it is about logs, or asks for what happens anyway.
fn is_harmless<'a>(
    cx: &Context<'a>,
    call: &Call<'a>,
    callee: &Callee,
    keyword: &str,
    meant: Option<&str>,
) -> bool {
    let Some(given) = call.keyword(keyword) else { return false };
    let (value, others) = (given.value, call.arguments.iter().filter(|it| it.site != given.site));
    let is_default = |default: &Constant| match default {
        Constant::Int(int) => value.int() == Some(*int),
        Constant::Text(text) => value.str() == Some(text),
        Constant::Bool(truth) => matches!(value.kind(), Kind::Bool(it) if it == truth),
        _ => false,
    };
    // A model streams whenever its `stream` is called.
    let is_about_output = matches!(keyword, "verbose" | "show_progress")
        || keyword == "streaming"
            && callee.class.is_some_and(|it| it.is("langchain_core.BaseLanguageModel"));
    let is_given_twice = || {
        others.filter(|it| it.value.dict().is_some()).any(|it| it.value.operands().contains(&value))
    };
    // An object that also goes to another call has its effect there.
    let is_used_too = || {
        let is_it = |it: &Argument<'a>| {
            it.site != given.site && it.value.depends_on(|it| it.identity() == value.identity())
        };
        let mut calls = cx.calls().filter(|it| it.trail.root() == call.trail.root());
        given.site.expression().is_some_and(|it| it.is_name_expr())
            && !matches!(value.ty(), Ty::Builtin(_))
            && calls.any(|it| {
                it.callee.external().is_none()
                    && it
                        .arguments
                        .iter()
                        .any(|it| is_it(it) && !it.value.depends_on(|it| Some(it) == call.result()))
            })
    };
    // A tool keeps its options in the wrapper that does its work.
    let is_wrappers_default = || {
        let wrapper = callee.type_of(cx.library(), "api_wrapper");
        let mut members = wrapper.class().into_iter().flat_map(|it| &it.summary.members);
        members.any(|(name, member)| {
            matches!(member, Member::Field(it) if is_same_thing(keyword, name)
                && it.default.as_ref().is_some_and(is_default))
        })
    };
    // An engine with a retriever of its own gets as many nodes as that and its reranker leave.
    let is_reranked = keyword == "similarity_top_k"
        && call.keyword("node_postprocessors").is_some()
        && call.keyword("retriever").is_some();
    is_about_output
        || is_reranked
        || is_wrappers_default()
        || value.is_none()
        || match meant {
            Some(meant) => callee.default_of(meant).is_some_and(is_default),
            None => {
                value.truth() == Some(false)
                    || value.str() == Some("default")
                    || is_given_twice()
                    || is_used_too()
            }
        }
}

/// Moves all the search options of a call at once, since they share one dictionary.
fn into_search_kwargs(call: &Call) -> Option<Fix> {
    let is_option = |it: &&Argument| it.name().is_some_and(|name| SEARCH_OPTIONS.contains(&name));
    let options = call.arguments.iter().filter(is_option).collect_vec();
    let entry = |it: &&Argument| {
        let name = it.name()?.trim_start_matches("top_");
        call.site
            .contains(it.site)
            .then(|| format!("{}: {}", edit::quoted(call.site, name), it.site.text()))
    };
    let entries = options.iter().map(entry).collect::<Option<Vec<_>>>()?.join(", ");
    let title = "Move it into `search_kwargs`";
    if let Some(given) = call.keyword("search_kwargs") {
        let (option, key) = (options[0], options[0].name()?.trim_start_matches("top_"));
        given
            .value
            .dict()
            .filter(|dict| dict.lacks(key) && call.site.contains(given.value.site()))?;
        let edits = [
            edit::add_entry(given.value, key, option.site.text())?,
            edit::remove_argument(call, option.site)?,
        ];
        return Some(Fix::safe(title, edits));
    }
    let (first, last) = (options[0].keyword?.1, options[options.len() - 1].site);
    let span = first.at(first.range.cover(last.range));
    let are_adjacent =
        call.arguments.iter().filter(|it| span.contains(it.site)).count() == options.len();
    let edit = edit::replace(span, format!("search_kwargs={{{entries}}}"));
    (are_adjacent && !span.text().contains('#')).then(|| Fix::safe(title, [edit]))
}
