//! A callback handler's methods that LangChain never calls, or cannot call.

use selfheal_python::Ranged;
use selfheal_python::flow::{Class, EventKind, Function, Kind};
use selfheal_python::syntax::is_listed;

use crate::wording::misspelling_of;
use crate::{Context, Fix, edit};

const CHECK: &str = "callback-never-runs";
const HANDLER: &str = "langchain_core.BaseCallbackHandler";

/// Each hook, and what people call it.
const HOOKS: [(&str, &str); 10] = [
    (
        "on_llm_new_token",
        "on_new_token on_token on_llm_token on_llm_stream on_chat_model_stream on_chat_model_new_token",
    ),
    ("on_llm_end", "on_chat_model_end on_llm_finish on_llm_complete on_model_end on_chat_end"),
    ("on_llm_error", "on_chat_model_error on_model_error"),
    ("on_chat_model_start", "on_chat_start on_model_start"),
    ("on_tool_start", "on_tool_call on_tool_begin"),
    ("on_tool_end", "on_tool_finish on_tool_result on_tool_complete"),
    ("on_chain_end", "on_chain_finish on_chain_complete"),
    ("on_agent_finish", "on_agent_end"),
    ("on_retriever_start", "on_retrieval_start"),
    ("on_retriever_end", "on_retrieval_end on_retriever_finish"),
];

pub fn check(cx: &Context) {
    for event in cx.events() {
        if let EventKind::Define(value) = event.kind
            && let Kind::Class(class) = value.kind()
            && class.is(HANDLER)
            && class.foreign_bases().count() == class.library_bases().count()
            && !class.is_damaged()
        {
            for method in class
                .methods
                .iter()
                .filter(|it| it.name().starts_with("on_") && it.decorators.is_empty())
            {
                let hook = class.library_bases().find_map(|it| it.method(method.name()));
                match hook.map(|it| it.summary.parameters.iter().any(|it| it.name == "run_id")) {
                    Some(true) => keywords(cx, method),
                    Some(false) => {}
                    None => misnamed(cx, class, method),
                }
            }
        }
    }
}

fn misnamed<'a>(cx: &Context<'a>, class: &'a Class<'a>, method: &Function<'a>) {
    let name = method.name();
    let known = HOOKS.iter().find(|(_, others)| is_listed(others, name)).map(|it| it.0);
    let meant = known.or_else(|| misspelling_of(name, HOOKS.map(|it| it.0)));
    let is_called = method.site.file.text().contains(&format!(".{name}"));
    if let Some(meant) = meant.filter(|it| class.member(it).is_none() && !is_called) {
        cx.report(
            CHECK,
            method.site,
            format!(
                "LangChain has no hook `{name}`, so this is never called; did you mean `{meant}`?"
            ),
        )
        .fix(Fix::guess(format!("Call it `{meant}`"), [edit::replace(method.site, meant)]));
    }
}

fn keywords(cx: &Context, method: &Function) {
    let Some(parameters) =
        method.parameters().filter(|it| it.kwarg.is_none() && !it.includes("parent_run_id"))
    else {
        return;
    };
    let Some(last) = parameters.iter().last() else { return };
    let end = parameters.find(last.name()).map_or(last.range(), Ranged::range);
    let message = format!(
        "`{}` is called with keywords such as `run_id`, so it fails and LangChain only logs that",
        method.name()
    );
    cx.report(CHECK, method.site, message).pattern("ANA").fix(Fix::safe(
        "Accept `**kwargs`",
        [edit::replace(method.site.at(end).after(), ", **kwargs")],
    ));
}
