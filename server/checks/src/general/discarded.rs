//! Calls that only return something new, whose result is thrown away.

use selfheal_python::ast::Expr;
use selfheal_python::flow::{Call, EventKind, Kind, Site, StepKind, Trail};
use selfheal_python::{Ranged, syntax};

use super::receiver_site;
use crate::{Context, Fix, edit};

/// Methods that give a changed copy, which can take the original's place.
const COPIERS: &[(&str, &[&str])] = &[
    ("langchain_core.BasePromptTemplate", &["partial"]),
    (
        "langchain_core.Runnable",
        &[
            "bind",
            "bind_tools",
            "with_structured_output",
            "with_config",
            "with_retry",
            "with_fallbacks",
            "with_listeners",
            "with_types",
            "configurable_fields",
            "configurable_alternatives",
            "assign",
            "pick",
            "pipe",
        ],
    ),
    ("llama_index.BasePromptTemplate", &["partial_format"]),
    ("llama_index.LLM", &["as_structured_llm"]),
    ("langchain.ModelRequest", &["override"]),
    ("openai.BaseClient", &["with_options"]),
    ("anthropic.BaseClient", &["with_options"]),
];

/// Methods that give a changed copy of their first argument.
const TRANSFORMERS: &[(&str, &[&str])] = &[
    ("langchain_text_splitters.TextSplitter", &["split_documents"]),
    ("langchain_core.BaseDocumentTransformer", &["transform_documents"]),
    ("llama_index.NodeParser", &["get_nodes_from_documents"]),
    ("llama_index.BaseNodePostprocessor", &["postprocess_nodes"]),
];

const TRANSFORMING_FUNCTIONS: [&str; 3] = [
    "langchain_core.trim_messages",
    "langchain_core.filter_messages",
    "langchain_core.merge_message_runs",
];

/// Methods that give something of another kind.
const MAKERS: &[(&str, &[&str])] = &[
    ("langchain_core.BasePromptTemplate", &["format", "format_messages", "format_prompt"]),
    ("langchain_core.VectorStore", &["as_retriever"]),
    ("langchain_core.InMemoryVectorStore", &["load"]),
    ("langchain_community.FAISS", &["load_local"]),
    ("llama_index.BaseIndex", &["as_retriever", "as_query_engine", "as_chat_engine"]),
];

pub fn check(cx: &Context) {
    for event in cx.events() {
        let EventKind::Discard(value) = event.kind else { continue };
        if value.site() != event.site {
            continue;
        }
        let (name, replaced) = match value.kind() {
            Kind::Call(call) if let Some(replaced) = replaced_by(call) => (call.name, replaced),
            Kind::Call(call) if builds_other_store(call) => {
                let message = format!(
                    "`{}` builds a new store, which is thrown away, and adds nothing to this one",
                    call.name
                );
                cx.report("discarded-immutable-result", event.site, message).fix(add_instead(call));
                continue;
            }
            Kind::Binary(left, op, _) if left.is("langchain_core.Runnable") => (
                op.as_str(),
                event
                    .site
                    .expression()
                    .and_then(Expr::as_bin_op_expr)
                    .map(|it| event.site.at(&*it.left)),
            ),
            _ => continue,
        };
        // With no values to fill in, it only tries the template out.
        let is_trial = value.call().is_some_and(|it| {
            name.starts_with("format") && it.arguments.is_empty() && !it.is_open()
        });
        // A method may hand its call on to a namesake in the project, which does change its object.
        let is_overridden = || {
            let definition = format!("def {name}(");
            let files = cx.flow.imports.search(|it| it.contains(&definition)).unwrap_or_default();
            files.iter().map(|it| it.text().matches(&definition).count()).sum::<usize>() > 1
        };
        let is_handed_on = event.trail.function().is_some_and(|it| it.name() == name);
        if is_trial || is_handed_on && is_overridden() || is_deliberate(event.site, event.trail) {
            continue;
        }
        let fix = replaced.filter(|it| can_assign(*it)).map(|target| {
            Fix::guess(
                format!("Assign the result to `{}`", target.text()),
                [edit::replace(event.site.before(), format!("{} = ", target.text()))],
            )
        });
        let message = format!(
            "`{name}` changes nothing in place, and the new object that it returns is thrown away"
        );
        cx.report("discarded-immutable-result", event.site, message).fix(fix);
    }
}

/// For a call that only returns something new, the expression that its result could replace.
pub fn replaced_by<'a>(call: &Call<'a>) -> Option<Option<Site<'a>>> {
    let is_in =
        |table: &[(&str, &[&str])]| table.iter().any(|(class, names)| call.is_method(class, names));
    // No other library has methods of these names.
    let is_on_any_model = matches!(call.name, "bind_tools" | "with_structured_output")
        && call.receiver.is_some_and(|it| matches!(it.kind(), Kind::Parameter(..)));
    if is_on_any_model || is_in(COPIERS) {
        return Some(receiver_site(call));
    }
    if is_in(TRANSFORMERS) || TRANSFORMING_FUNCTIONS.iter().any(|it| call.is(it)) {
        return Some(call.arguments.first().map(|it| it.site));
    }
    is_in(MAKERS).then_some(None)
}

/// `store.from_texts(...)` on a store that lives only in memory.
fn builds_other_store(call: &Call) -> bool {
    let is_of = |class| call.is_method(class, &["from_texts", "from_documents"]);
    (is_of("langchain_core.InMemoryVectorStore") || is_of("langchain_community.FAISS"))
        && call.receiver.is_some_and(|it| it.ty().class().is_some())
}

fn add_instead(call: &Call) -> Option<Fix> {
    let name = call.name.replace("from", "add");
    let embedding = edit::remove_argument(call, call.argument(1, "embedding")?.site)?;
    Some(Fix::guess(format!("Call `{name}`"), [edit::replace(call.name_site(), name), embedding]))
}

/// A notebook shows a cell's last value, and a test or a `try` may only ask whether a call works.
fn is_deliberate(site: Site, trail: Trail) -> bool {
    let statements = site.statements();
    let is_shown = site.file.source.notebook.as_ref().is_some_and(|notebook| {
        let next = site.file.body.iter().find(|it| it.start() > site.end());
        statements.len() == 1
            && next.is_none_or(|next| {
                notebook.cell_at(site.start()).map(|it| it.range)
                    != notebook.cell_at(next.start()).map(|it| it.range)
            })
    });
    let is_lone_attempt = matches!(trail.steps().next().map(|it| &it.kind), Some(StepKind::Try(_)))
        && statements
            .iter()
            .rev()
            .find_map(|it| it.as_try_stmt())
            .is_some_and(|it| it.body.len() <= 2);
    is_shown || is_lone_attempt || trail.function().is_some_and(|it| it.name().starts_with("test"))
}

/// Assigning to a name of an outer scope would only hide it.
fn can_assign(target: Site) -> bool {
    let function = target.function();
    match (target.expression(), function) {
        (Some(Expr::Name(name)), Some(function)) => {
            function.parameters.includes(&name.id) || syntax::assigns(&function.body, &name.id)
        }
        (Some(expr), _) => syntax::dotted(expr).is_some(),
        _ => false,
    }
}
