//! A model's reply object where its text was meant.

use itertools::Itertools;
use selfheal_python::flow::{Event, EventKind, Kind, Site, Value};
use selfheal_python::summary::FunctionKind;
use selfheal_rules::Severity;

use super::is_from_library;
use super::text_uses::{is_string_method, text_uses};
use crate::{Context, Edit, Fix, edit};

const MESSAGE: &str = "langchain_core.BaseMessage";

/// LlamaIndex's replies, which `str` turns into their text.
const RESPONSES: [&str; 7] = [
    "Response",
    "StreamingResponse",
    "AgentChatResponse",
    "StreamingAgentChatResponse",
    "CompletionResponse",
    "ChatResponse",
    "AgentOutput",
];

pub fn check(cx: &Context) {
    for event in cx.events() {
        for it in text_uses(event, &is_reply) {
            report_as(cx, it.value, it.site, &it.why, it.severity, true);
        }
        if let EventKind::Attribute { owner, name } = event.kind
            && let Some(reply) = reply_beside_text(owner)
            && is_string_method(name)
            && !event.trail.is_conditional_since(owner.trail())
            && !event.trail.has_tested(owner)
            && !event.trail.is_in_try()
        {
            let why = format!("it has no `{name}`, unlike the text that stands in for it");
            report_as(cx, reply, reply.site(), &why, Severity::Error, false);
        }
        if let EventKind::Return(value) = event.kind
            && is_reply(value)
            && value.is(MESSAGE)
            && !value.is("langchain_core.ToolMessage")
            && promises_text(cx, event)
            && !is_unwrapped_elsewhere(cx, value, event.site)
        {
            // Callers in other files may count on the message.
            let why = "the function promises a `str`";
            report_as(cx, value, event.site, why, Severity::Warning, false);
        }
    }
}

fn is_reply(value: Value) -> bool {
    let is_response = |class: &std::sync::Arc<selfheal_python::library::Class>| {
        RESPONSES.contains(&class.name()) && class.module.name.starts_with("llama_index")
    };
    value.ty().class().is_some_and(|class| is_response(class) || class.is(MESSAGE))
        && is_from_library(value)
}

/// The reply among the options of a value whose others are texts, such as an apology for a failure.
fn reply_beside_text(value: Value<'_>) -> Option<Value<'_>> {
    let Kind::Either { options, .. } = value.kind() else { return None };
    let reply = options.iter().copied().filter(|it| it.pieces().is_none()).exactly_one().ok()?;
    let is_assigned_here = || {
        let assignment = reply.site().statement().and_then(|it| it.as_assign_stmt());
        assignment.is_some_and(|it| reply.site().at(&*it.value) == reply.site())
            && value.site().contains(reply.site())
    };
    (reply.call().is_some() && is_reply(reply) && !value.is_probed() && is_assigned_here())
        .then_some(reply)
}

/// Reports a value, written at `site`, if it is a reply object. `why` says what goes wrong.
pub fn report<'a>(cx: &Context<'a>, value: Value<'a>, site: Site<'a>, why: &str) {
    report_as(cx, value, site, why, Severity::Error, true);
}

/// For uses that give a wrong text and do not raise.
pub fn report_message_as_string<'a>(cx: &Context<'a>, value: Value<'a>, site: Site<'a>, why: &str) {
    report_as(cx, value, site, why, Severity::Warning, true);
}

fn report_as<'a>(
    cx: &Context<'a>,
    value: Value<'a>,
    site: Site<'a>,
    why: &str,
    severity: Severity,
    safe: bool,
) {
    let Some(class) = value.ty().class().filter(|_| is_reply(value)) else { return };
    let (check, title, edit) = match value.is(MESSAGE) {
        true => ("message-used-as-string", "Read the message's text", message_text(cx, site)),
        false if class.name() == "ChatResponse" => (
            "response-used-as-string",
            "Read the message's text",
            edit::append(site, ".message.content"),
        ),
        false => {
            ("response-used-as-string", "Convert it with `str`", edit::wrap(site, "str(", ")"))
        }
    };
    let article = if class.name().starts_with('A') { "an" } else { "a" };
    let mut finding = cx.report(
        check,
        site,
        format!("This is {article} `{}`, not a string: {why}", class.name()),
    );
    if !site.contains(value.site()) {
        finding.related(value.site(), "it comes from here");
    }
    finding.severity(severity).fix(Fix { safe, ..Fix::guess(title, [edit]) });
}

/// `text` is a property only from langchain-core 1.0.
pub fn message_text(cx: &Context, message: Site) -> Edit {
    let text = cx
        .flow
        .instance_of("langchain_core.messages.BaseMessage")
        .class()
        .and_then(|it| it.method("text"));
    edit::append(
        message,
        if text.is_some_and(|it| it.summary.kind == FunctionKind::Property) {
            ".text"
        } else {
            ".content"
        },
    )
}

fn promises_text<'a>(cx: &Context<'a>, event: &Event<'a>) -> bool {
    let Some(function) = event.trail.function() else { return false };
    let annotation = function.def().and_then(|def| def.returns.as_deref());
    // A tool's result is turned into text for it.
    function.decorators.is_empty()
        && annotation
            .is_some_and(|it| cx.flow.annotated_type(cx.flow.annotation(function, it)).is_str())
}

/// Whether callers treat what is returned as a message, so that only the annotation is wrong.
fn is_unwrapped_elsewhere<'a>(cx: &Context<'a>, message: Value<'a>, returned: Site<'a>) -> bool {
    cx.events().any(|event| match event.kind {
        EventKind::Attribute { owner, name } => {
            owner.site() == message.site()
                && !edit::is_in_same_function(event.site, returned)
                && owner.ty().class().is_some_and(|class| class.member(name).is_some())
        }
        // The value may get there through a container that is not followed.
        EventKind::Call(call) if call.name == "isinstance" => {
            call.arguments.get(1).is_some_and(|it| {
                ["AIMessage", "BaseMessage"].iter().any(|class| it.site.text().contains(class))
            })
        }
        _ => false,
    })
}
