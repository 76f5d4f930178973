//! Objects that take a default from `Settings` when they are built, and keep it.

use itertools::Itertools;
use selfheal_python::flow::{Call, Event, EventKind, Run, Value};
use selfheal_python::{Ranged, syntax};

use super::calls::{builds, builds_vector_index, given, is_ours, lacks, loads_index};
use super::idle::idle_name;
use super::settings::is_settings;
use super::written::{Clue, mentions};
use crate::edit::is_visible;
use crate::edit::{hoist, siblings};
use crate::{Context, Fix, edit};

static SETTING: Clue = Clue::new(
    r"Settings\.\w+\s*(=[^=]|,.*=)|setattr\(\s*Settings(?-u:\b)|Settings as |set_global_service_context\(",
);
static INDEX: Clue = Clue::new(r"VectorStoreIndex(\.from_documents)?\(");
static INDEX_WITH_MODEL: Clue =
    Clue::new(r"VectorStoreIndex(\.from_documents)?\(([^()]|\([^()]*\))*embed_model\s*=");
static DEFAULT_EMBEDDING: Clue = Clue::new(r"OpenAIEmbedding\(\s*\)|ada-002");

/// Whether a call reads this option of `Settings`, having been given nothing in its place.
fn reads(call: &Call, option: &str) -> bool {
    match option {
        "embed_model" => {
            (builds_vector_index(call) || loads_index(call))
                && lacks(call, "embed_model")
                && call.positional().count() <= 1
        }
        "llm" => {
            let is_engine = call
                .is_method("llama_index.BaseIndex", &["as_query_engine", "as_chat_engine"])
                || builds(call, "llama_index.BaseWorkflowAgent");
            let is_silent = given(call, "response_mode").is_some_and(|it| {
                super::calls::choice(it.value).is_none_or(|mode| mode == "no_text")
            });
            is_engine
                && !is_silent
                && call.positional().count() == 0
                && ["llm", "response_synthesizer", "service_context"]
                    .iter()
                    .all(|it| lacks(call, it))
        }
        "chunk_size" | "chunk_overlap" | "node_parser" | "text_splitter" | "transformations" => {
            call.is_method("llama_index.BaseIndex", &["from_documents"])
                && lacks(call, "transformations")
        }
        _ => false,
    }
}

/// Whether an index of a class that cannot be seen may read the option.
fn may_read(call: &Call, option: &str) -> bool {
    let methods = if option == "llm" { "as_chat_engine as_query_engine" } else { "from_documents" };
    call.is_opaque() && syntax::is_listed(methods, call.name)
}

/// How many places in the project may set an option.
fn count_settings(cx: &Context, option: &str) -> Option<usize> {
    let is_option = |name: &str| mentions(name.trim_start_matches('_'), option);
    SETTING.count(cx, |code| {
        let mut targets =
            code.split("Settings.").skip(1).filter_map(|it| it.split([',', '=']).next());
        !code.starts_with("Settings.") || targets.any(is_option)
    })
}

fn assigned<'a>(event: &Event<'a>) -> Option<&'a str> {
    match event.kind {
        EventKind::SetAttribute { owner, name, .. } if is_settings(owner) => Some(name),
        _ => None,
    }
}

/// Another entry point, or a module that is imported for its effect, may set an option too.
fn is_ever_set(cx: &Context, option: &str) -> bool {
    cx.events().any(|event| assigned(event) == Some(option))
        || count_settings(cx, option) != Some(0)
}

pub fn settings_after_build(cx: &Context) {
    for run in &cx.runs {
        for (index, event) in run.events.iter().enumerate() {
            let Some(option) = assigned(event) else { continue };
            let (before, after) = run.events.split_at(index);
            let is_reader = |call: &&Call| reads(call, option);
            let imported = imported_runs(cx, run, event).into_iter().flat_map(|it| &it.events);
            let mut earlier =
                before.iter().chain(imported).filter_map(Event::call).filter(is_reader);
            let Some(build) = earlier.find(|call| !call.trail.excludes(event.trail)) else {
                continue;
            };
            // The option may be changed on purpose, for what is built or asked next.
            let is_for_later = after.iter().any(|it| match it.kind {
                EventKind::Call(call) => reads(call, option) || may_read(call, option),
                EventKind::Attribute { owner, name } => is_settings(owner) && name == option,
                _ => false,
            });
            let others =
                cx.events().filter(|it| assigned(it) == Some(option) && it.site != event.site);
            if is_for_later
                || others.count() > 0
                || count_settings(cx, option).is_none_or(|it| it > 1)
            {
                continue;
            }
            let pair = siblings((event.site, event.trail), (build.site, build.trail));
            let edits = pair
                .filter(|(late, early)| early.start() < late.start())
                .and_then(|(late, early)| hoist(late, early));
            let message = format!(
                "`Settings.{option}` is set too late: `{}` has taken the default already",
                build.name
            );
            cx.report("settings-after-build", event.site, message)
                .related(build.site, "The default is taken here")
                .fix(edits.map(|edits| Fix::guess("Set it first", edits)));
        }
    }
}

/// The top levels of other modules, if all of them have run before an event of the analysed file.
fn imported_runs<'a>(cx: &Context<'a>, run: &Run<'a>, event: &Event<'a>) -> Vec<&'a Run<'a>> {
    let is_home = |run: &Run| run.trail.steps().all(|it| std::ptr::eq(it.site.file, cx.file));
    let mut is_last = is_home(run) && std::ptr::eq(event.site.file, cx.file);
    syntax::each_statement(&cx.file.body, |stmt| {
        is_last &= !(stmt.is_import_stmt() || stmt.is_import_from_stmt())
            || stmt.end() < event.site.start();
        is_last
    });
    cx.runs.iter().copied().filter(|it| is_last && it.function.is_none() && !is_home(it)).collect()
}

/// The class of a model that is built in view, and the name that it is given.
fn identity(model: Value<'_>) -> Option<(&str, Option<String>)> {
    let call = model.call().filter(|call| model.is_exact() && !call.is_open())?;
    let name =
        ["model_name", "model"].iter().find_map(|it| call.keyword(it)).or(call.positional().next());
    Some((call.name, name.map_or(Some(None), |it| it.value.text().map(|it| Some(it.into())))?))
}

fn is_default_embedding(model: Value) -> bool {
    model.is("llama_index.OpenAIEmbedding")
        && identity(model).is_none_or(|(_, name)| name.is_none_or(|it| it.contains("ada-002")))
}

pub fn embed_model_mismatch<'a>(cx: &Context<'a>) {
    let is_load = |call: &&Call| {
        loads_index(call) || builds_vector_index(call) && call.name == "from_vector_store"
    };
    let (loads, others): (Vec<_>, Vec<_>) = cx.calls().partition(is_load);
    let built = others.iter().filter(|call| builds_vector_index(call)).collect_vec();
    let is_overridden = others.iter().any(|it| {
        (it.name.starts_with("as_") || it.name.ends_with("Retriever")) && !lacks(it, "embed_model")
    });
    let models = built.iter().map(|it| given(it, "embed_model")).collect::<Option<Vec<_>>>();
    let Some(models) = models.filter(|_| !is_overridden) else { return };
    for load in loads {
        if let Some(used) = given(load, "embed_model") {
            let Ok(stored) = models.iter().unique_by(|it| it.site).exactly_one() else { continue };
            let differ = identity(stored.value)
                .zip(identity(used.value))
                .is_some_and(|(a, b)| a.1.is_some() && b.1.is_some() && a.0 == b.0 && a.1 != b.1);
            if differ && shares_folder(cx, load) {
                cx.report(
                    "embed-model-mismatch",
                    used.site,
                    "The index is loaded with another embedding model than it was built with",
                )
                .related(stored.site, "It is built with this one")
                .fix(is_visible(stored.site, load.site).then(|| {
                    Fix::guess("Use the same model", [edit::replace(used.site, stored.site.text())])
                }));
            }
            continue;
        }
        // A model that is handed on is `None` only for the callers that give none.
        let is_handed_on = load.keyword("embed_model").is_some_and(|it| it.site != it.value.site());
        // An id may pick an index that needs no embeddings.
        let is_other_kind =
            |it: &&Call| builds(it, "llama_index.BaseIndex") && !builds_vector_index(it);
        if is_handed_on
            || !lacks(load, "index_id") && others.iter().any(is_other_kind)
            || !reads(load, "embed_model")
            || models.iter().any(|it| is_default_embedding(it.value))
        {
            continue;
        }
        let is_built_elsewhere = || {
            let all = INDEX.count(cx, |_| true);
            all > Some(0)
                && all == INDEX_WITH_MODEL.count(cx, |_| true)
                && !DEFAULT_EMBEDDING.is_written(cx)
        };
        if models.is_empty() && !is_built_elsewhere() || is_ever_set(cx, "embed_model") {
            continue;
        }
        let written =
            built.iter().zip(&models).find_map(|(call, it)| edit::spelling(call, it, load.site));
        let code =
            written.or_else(|| Some(parameter_of(cx, load, "llama_index.BaseEmbedding")?.into()));
        let addition =
            code.and_then(|code| edit::add_argument(load, &format!("embed_model={code}")));
        let message =
            "The index was built with its own `embed_model`, but is loaded with the default one";
        let mut finding = cx.report("embed-model-mismatch", load.site, message);
        finding.fix(
            addition
                .filter(|_| load.keyword("embed_model").is_none())
                .map(|it| Fix::guess("Pass the same model", [it])),
        );
        if let Some(model) = models.first() {
            finding.related(model.site, "It is built with this model");
        }
    }
}

/// Whether the folder that an index is loaded from is one that the code in view writes to.
fn shares_folder<'a>(cx: &Context<'a>, load: &Call<'a>) -> bool {
    let storage = load.argument(0, "storage_context").and_then(|it| it.value.call());
    let Some(from) = storage.and_then(|it| it.keyword("persist_dir")) else { return false };
    let mut written =
        cx.calls().filter(|it| it.name == "persist").filter_map(|it| it.argument(0, "persist_dir"));
    written.any(|to| to.value == from.value || to.site.text() == from.site.text())
}

/// The name of a parameter of this class, in the function round a call.
fn parameter_of<'a>(cx: &Context<'a>, call: &Call<'a>, class: &str) -> Option<&'a str> {
    let run = cx.flow.run_method(call.trail.function()?)?;
    Some(run.parameters.iter().find(|it| it.is(class))?.site().text())
}

/// A model is built, but never reaches the index or engine, which falls back on OpenAI's.
pub fn default_model<'a>(cx: &Context<'a>) {
    for (option, class) in
        [("llm", "llama_index.LLM"), ("embed_model", "llama_index.BaseEmbedding")]
    {
        let is_model = |call: &&Call| call.result().is_some_and(|it| it.is_exact() && it.is(class));
        let is_reader = |call: &&Call| {
            reads(call, option) && !loads_index(call) && lacks(call, "service_context")
        };
        for reader in cx.calls().filter(is_reader) {
            let misplaced = reader.receiver.and_then(Value::call).and_then(|it| given(it, option));
            let misplaced = misplaced.filter(|_| reader.owner().is("llama_index.VectorStoreIndex"));
            let idle = || {
                let models = cx.calls().filter(is_model).filter(|it| is_ours(it));
                models.filter_map(|it| idle_name(cx, it)).find(|it| is_visible(*it, reader.site))
            };
            let Some(model) = misplaced.map(|it| it.site).or_else(idle) else { continue };
            if is_ever_set(cx, option) {
                continue;
            }
            let code = format!("{option}={}", model.text());
            let addition = edit::add_argument(reader, &code)
                .filter(|_| is_visible(model, reader.site) && reader.keyword(option).is_none());
            let message = format!(
                "`{}` gets no `{option}`, so it uses OpenAI's default model and not `{}`",
                reader.name,
                model.text()
            );
            cx.report("default-openai-model", reader.name_site(), message)
                .related(model, "This model does not reach it")
                .fix(addition.map(|it| Fix::guess(format!("Pass `{code}`"), [it])));
        }
    }
}
