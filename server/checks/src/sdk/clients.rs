//! One client used like another: the synchronous like the asynchronous, or one vendor's like the
//! other's.

use selfheal_python::flow::{Event, EventKind, Value};

use super::request::Request;
use crate::{Context, Fix, edit};

pub fn check(cx: &Context) {
    for event in cx.events() {
        needless_await(cx, event);
        wrong_loop(cx, event);
        other_vendor(cx, event);
    }
}

/// Holds for a reply whose client is certainly of the other kind than this use of it needs.
fn mixed_up(cx: &Context, reply: Value, uses_async: bool) -> Option<()> {
    let request = Request::of(reply.call()?).filter(|it| !it.is_helper() && !reply.is_probed())?;
    let is_certain = |client: Value| !client.is_probed() && client.options().count() == 1;
    let function = request.call.function.as_ref()?;
    request.client().is_none_or(is_certain).then_some(())?;
    let is_async = function.summary.is_coroutine;
    (is_async != uses_async && !request.client().is_some_and(|it| may_be_twin(cx, it, is_async)))
        .then_some(())
}

/// Whether only an annotation gives a client's kind, in a project that also makes the other.
fn may_be_twin(cx: &Context, client: Value, is_async: bool) -> bool {
    let names = ["OpenAI(", "Anthropic("];
    let makes_twin = |text: &str| {
        let mut places = names.iter().flat_map(|name| text.match_indices(name));
        places.any(|(at, _)| {
            let before = text[..at].trim_end_matches(char::is_alphabetic);
            text[before.len()..at].trim_end_matches("Azure") == if is_async { "" } else { "Async" }
        })
    };
    client.call().is_none() && cx.flow.imports.search(makes_twin).is_none_or(|it| !it.is_empty())
}

fn needless_await<'a>(cx: &Context<'a>, event: &Event<'a>) -> Option<()> {
    let EventKind::Await(reply) = event.kind else { return None };
    mixed_up(cx, reply, true)?;
    let whole = event.site.at(event.site.parent()?.as_await_expr()?);
    // Code that other callers reach with other clients is not itself at fault.
    let edit = whole.contains(reply.site()).then(|| edit::replace(whole, event.site.text()));
    let message =
        "This client is synchronous, so its reply cannot be awaited; its `Async` twin's can";
    cx.report("sync-async-mixup", whole, message)
        .fix(edit.map(|it| Fix::guess("Remove `await`", [it])));
    Some(())
}

fn wrong_loop<'a>(cx: &Context<'a>, event: &Event<'a>) -> Option<()> {
    let EventKind::Iterate { value, is_async: loops_async } = event.kind else { return None };
    // A stream that was not awaited has a check of its own.
    value.ty().class()?;
    Request::of(value.call()?)?.is_streamed().filter(|it| *it)?;
    mixed_up(cx, value, loops_async)?;
    let (message, fix) = if loops_async {
        let keyword =
            edit::loop_over(event.site).and_then(|it| Some(it.part(0, it.text().find("for")?)));
        let fix = keyword.map(|it| Fix::guess("Use a plain `for`", [edit::replace(it, "")]));
        ("This client is synchronous, so `async for` cannot iterate its stream", fix)
    } else {
        let fix = edit::async_for(event.site).map(|it| Fix::safe("Use `async for`", [it]));
        ("This client is asynchronous, so its stream needs `async for`", fix)
    };
    cx.report("sync-async-mixup", event.site, message).fix(fix);
    Some(())
}

fn other_vendor<'a>(cx: &Context<'a>, event: &Event<'a>) -> Option<()> {
    let EventKind::Attribute { owner, name } = event.kind else { return None };
    let (classes, right) = match name {
        "chat" | "responses" => (["anthropic.Anthropic", "anthropic.AsyncAnthropic"], "messages"),
        "messages" => (["openai.OpenAI", "openai.AsyncOpenAI"], "chat.completions"),
        _ => return None,
    };
    let class = owner.ty().class().filter(|_| owner.is_exact() && !owner.is_probed())?;
    let is_missing = class.member(name).is_none();
    if is_missing && classes.iter().any(|it| class.is(it)) && owner.call()?.name == class.name() {
        let message =
            format!("`{}` has no `{name}`; its requests are made with `{right}`", class.name());
        cx.report("response-of-another-api", event.site, message);
    }
    Some(())
}
