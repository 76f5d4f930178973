//! What a prompt needs, and what a chain takes and gives.

pub mod addition;
mod data;
mod passage;
mod prompt;
pub mod ready_made;
mod step;
pub mod template;
pub mod tool_call;
mod walker;

pub use data::{Data, Entry, Map, Slot};
pub use passage::{Arrival, Passage};
pub use prompt::{Prompt, Variable, template_format};
pub use step::{Step, is_untyped_model, keys_read};

use selfheal_python::flow::{Call, Flow, Ty};

/// The methods that run a runnable on one input.
pub const RUN_METHODS: &[&str] = &["invoke", "ainvoke", "stream", "astream", "astream_events"];

pub fn result_type<'a>(flow: &'a Flow<'a>, call: &'a Call<'a>) -> Option<Ty<'a>> {
    let maker = call.callee.call().unwrap_or(call);
    if maker.is("langchain_core.tool") && call.positional().any(|it| it.value.function().is_some())
    {
        return Some(flow.instance_of("langchain_core.tools.BaseTool"));
    }
    // Given no messages, `trim_messages` and its like make a step that will take them.
    let may_be_step =
        call.function.as_ref().is_some_and(|it| it.summary.has_decorator("_runnable_support"));
    if may_be_step && call.argument(0, "messages").is_none_or(|it| it.value.is_none()) {
        let step = flow.instance_of("langchain_core.runnables.Runnable");
        return Some(if call.is_open() { Ty::Unknown } else { step });
    }
    if call.is("langchain.init_chat_model") {
        return Some(flow.instance_of("langchain_core.language_models.BaseChatModel"));
    }
    // No other library has methods of these names, so the receiver's type need not be known.
    if matches!(call.name, "bind_tools" | "with_structured_output") && call.function.is_none() {
        return Some(flow.instance_of("langchain_core.runnables.Runnable"));
    }
    if call.is_method("langchain_core.BaseOutputParser", &["parse"])
        && let Step::Parser(ty) = Step::of(call.receiver?)
    {
        return ty;
    }
    if !call.is_method(
        "langchain_core.Runnable",
        &["invoke", "ainvoke", "stream", "astream", "batch", "abatch"],
    ) {
        return None;
    }
    let ty = Passage::output_of(flow, call.receiver?).ty();
    match call.name.trim_start_matches('a') {
        // What the library declares holds only if the annotation of the receiver does.
        _ if ty.is_unknown() => call.owner().is("langchain_core.BaseLLM").then_some(Ty::Unknown),
        "invoke" => Some(ty),
        "batch" if call.keyword("return_exceptions").is_none() => Some(flow.many(ty)),
        "stream" if ty.is_str() => Some(flow.many(ty)),
        "stream" if ty.is("langchain_core.AIMessage") => {
            Some(flow.many(flow.instance_of("langchain_core.messages.AIMessageChunk")))
        }
        _ => None,
    }
}
