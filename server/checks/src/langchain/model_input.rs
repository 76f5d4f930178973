//! What a model, or a stored history, is given in place of messages.

use selfheal_python::flow::{Argument, Call, Item, Kind, Site, Ty, Value};
use selfheal_rules::Severity;

use super::assumptions::{has_only_chat_models, severity_in};
use super::model::{Prompt, RUN_METHODS, Step, is_untyped_model};
use crate::general::{flatten, is_from_library};
use crate::{Context, Fix, edit};

const CHECK: &str = "wrong-argument-type";
const MESSAGE: &str = "langchain_core.BaseMessage";
const HISTORY: &str = "langchain_core.BaseChatMessageHistory";

pub fn check(cx: &Context) {
    for call in cx.calls() {
        let Some((receiver, input)) = call.receiver.zip(call.arguments.first()) else { continue };
        if call.is_method(HISTORY, &["add_message"]) {
            added(cx, call, input);
        } else if RUN_METHODS.contains(&call.name) && !call.trail.expects("ValueError") {
            let step = Step::first_of(receiver);
            if step.is_model() && !matches!(step, Step::TextModel) || is_untyped_model(receiver) {
                flattened(cx, input.value, step.is_model());
            }
            if step.is_model() {
                given(cx, input);
            }
        }
    }
}

/// The fix for something that holds messages, or is one, where a list of them is needed.
pub fn as_message_list(value: Value, site: Site) -> Option<Fix> {
    match () {
        () if !is_from_library(value) => None,
        () if value.is(MESSAGE) => {
            Some(Fix::safe("Wrap it in a list", [edit::wrap(site, "[", "]")]))
        }
        () => value
            .is(HISTORY)
            .then(|| Fix::safe("Read `messages`", [edit::append(site, ".messages")])),
    }
}

fn given<'a>(cx: &Context<'a>, input: &Argument<'a>) {
    let (value, site) = (input.value, input.site);
    // Only langchain-core 1 takes a lone message.
    let severity = match value.is(MESSAGE) {
        true => severity_in(cx, "langchain-core", Severity::Error, |it| it.starts_with(&[0])),
        false => Some(Severity::Error),
    };
    if value.is("langchain_core.BasePromptTemplate") && is_from_library(value) {
        let prompt = Prompt::of(value);
        let fix = (!prompt.is_open && prompt.required().is_empty())
            .then(|| Fix::guess("Format it", [edit::append(site, ".format_prompt()")]));
        cx.report(
            CHECK,
            site,
            "A model takes a string or messages, but this is a template that is not filled in",
        )
        .fix(fix);
    } else if let Some((fix, severity)) = as_message_list(value, site).zip(severity) {
        cx.report(CHECK, site, "A model takes a string or a list of messages")
            .severity(severity)
            .fix(fix);
    }
    for Item { value, site: at, .. } in value.list().map(|it| it.entries()).unwrap_or_default() {
        let (what, fix) = match value.ty() {
            _ if !is_from_library(value) || matches!(value.kind(), Kind::Element(_)) => continue,
            Ty::Many(item) if item.is(MESSAGE) => ("a whole list of them", flatten(at)),
            ty if ty.is("langchain_core.PromptValue") => {
                let mut fix = flatten(at);
                fix.iter_mut()
                    .for_each(|it| it.edits.push(edit::replace(at.after(), ".to_messages()")));
                ("a prompt value", fix)
            }
            ty if ty.is("langchain_core.BaseMessagePromptTemplate") => ("a template", None),
            _ => continue,
        };
        cx.report(
            CHECK,
            at,
            format!("Each item of a model's input must be one message, but this is {what}"),
        )
        .related(site, "it is sent here")
        .fix(fix);
    }
}

/// `model.invoke(prompt.format(...))`, where the prompt has several roles.
fn flattened<'a>(cx: &Context<'a>, text: Value<'a>, is_chat: bool) {
    let is_format =
        |it: &&Call| it.is_method("langchain_core.ChatPromptTemplate", &["format", "aformat"]);
    let Some((call, template)) =
        text.call().filter(is_format).and_then(|it| Some((it, it.receiver?)))
    else {
        return;
    };
    let prompt = Prompt::of(template);
    let has_roles = prompt.texts.iter().any(|it| !matches!(it.role, "human" | "user"))
        || prompt.variables.iter().any(|it| it.is_placeholder)
        || !prompt.messages.is_empty();
    // A lone message has no roles to tell apart.
    let is_alone = prompt.list.and_then(Value::items).is_some_and(|it| it.len() == 1)
        && prompt.texts.len() == 1
        && prompt.variables.iter().all(|it| !it.is_placeholder);
    if has_roles && !is_alone && (is_chat || has_only_chat_models(cx)) {
        let name = format!("{}_messages", call.name);
        let message = "`format` joins the messages into one string, which the model gets as a single human message";
        cx.report("chat-prompt-flattened", call.name_site(), message)
            .related(template.site(), "the prompt")
            .fix(Fix::guess(format!("Call `{name}`"), [edit::replace(call.name_site(), name)]));
    }
}

fn added<'a>(cx: &Context<'a>, call: &'a Call<'a>, message: &Argument<'a>) {
    let value = message.value;
    let is_reply = matches!(value.kind(), Kind::Attribute(_, "content" | "text"))
        || value.call().is_some_and(|it| it.name.ends_with("invoke"));
    let (what, name) = match value.ty() {
        Ty::Many(_) => ("a list", "add_messages"),
        ty if ty.is_str()
            || matches!(value.kind(), Kind::Attribute(of, "content") if of.is(MESSAGE)) =>
        {
            ("a string", if is_reply { "add_ai_message" } else { "add_user_message" })
        }
        _ => return,
    };
    let fix = message
        .keyword
        .is_none()
        .then(|| Fix::guess(format!("Call `{name}`"), [edit::replace(call.name_site(), name)]));
    cx.report(CHECK, message.site, format!("`add_message` takes one message, but this is {what}"))
        .severity(Severity::Warning)
        .fix(fix);
}
