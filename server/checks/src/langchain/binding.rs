//! Options that are bound to a model, and lost when it is given tools or a schema.

use selfheal_python::flow::{Call, Kind};
use selfheal_python::{Ranged, TextRange};
use selfheal_rules::Severity;

use super::RUN_METHODS;
use super::model::{Passage, Step};
use crate::general::receiver_site;
use crate::{Context, Fix, edit};

pub fn check<'a>(cx: &Context<'a>, passages: &[Passage<'a>]) {
    for call in cx.calls().filter(|it| matches!(it.name, "bind_tools" | "with_structured_output")) {
        let Some(earlier) = call.receiver.and_then(|it| it.call()).filter(|it| is_on_model(it))
        else {
            continue;
        };
        let (check, message, fix) = match earlier.name {
            "with_retry" => (
                "not-a-chat-model",
                format!("`with_retry` gives a runnable that has no `{}`: retry last", call.name),
                swap(earlier, call),
            ),
            "bind_tools"
                if call.name == "bind_tools"
                    && (call.site == earlier.site || !call.site.contains(earlier.site)) =>
            {
                continue;
            }
            // The model with tools has its own calls, and this one only shapes an answer.
            "bind_tools" if is_used_apart(cx, earlier, call) => continue,
            "bind_tools" if call.keyword("tools").is_none() => (
                "binding-lost",
                format!(
                    "`{}` starts again from the bare model, so the tools that were bound are lost",
                    call.name
                ),
                None,
            ),
            "bind" | "with_config" if binds_more(earlier, call) => (
                "binding-lost",
                format!(
                    "`{}` starts again from the bare model, so what `{}` set is lost",
                    call.name, earlier.name
                ),
                swap(earlier, call),
            ),
            _ => continue,
        };
        let mut finding = cx.report(check, call.name_site(), message);
        finding.related(earlier.name_site(), "this comes first").fix(fix);
        if earlier.name == "with_config" && only_labels(earlier) && !reads_labels(cx) {
            finding.severity(Severity::Hint);
        }
    }
    passages.iter().for_each(|passage| unanswered(cx, passage));
}

/// Whether a method is called on a chat model itself, and not on one that is made configurable.
fn is_on_model(call: &Call) -> bool {
    call.callee.function().is_none()
        && call.receiver.is_some_and(|model| match model.kind() {
            Kind::Call(maker) if maker.name == "init_chat_model" => {
                !maker.is_open()
                    && maker.keyword("configurable_fields").is_none()
                    && maker.argument(0, "model").is_some()
            }
            Kind::Parameter(..) if model.ty().is_unknown() => call.name != "with_config",
            _ => model.is("langchain_core.BaseChatModel"),
        })
}

fn is_used_apart(cx: &Context, bind: &Call, later: &Call) -> bool {
    let is_on_it = |it: &Call| it.receiver.is_some_and(|it| it.site() == bind.site);
    cx.calls().any(|it| it.site != later.site && RUN_METHODS.contains(&it.name) && is_on_it(it))
}

/// Whether a config only names the run, for traces and for filters of a stream.
fn only_labels(with_config: &Call) -> bool {
    let is_label = |name| matches!(name, Some("tags" | "run_name" | "metadata"));
    with_config.arguments.iter().all(|it| match it.value.dict().filter(|_| it.keyword.is_none()) {
        Some(config) => config.entries().iter().all(|it| is_label(it.name())),
        None => is_label(it.name()),
    })
}

fn reads_labels(cx: &Context) -> bool {
    cx.calls().any(|it| it.name.contains("stream") || it.keyword("callbacks").is_some())
}

fn binds_more(earlier: &Call, later: &Call) -> bool {
    !later.is_open()
        && earlier
            .arguments
            .iter()
            .any(|it| it.name().is_none_or(|name| later.keyword(name).is_none()))
}

/// Moves the earlier call behind the later one, or repeats it there.
fn swap(earlier: &Call, later: &Call) -> Option<Fix> {
    let tail = earlier.site.at(TextRange::new(earlier.name_site().start(), earlier.site.end()));
    let is_movable =
        receiver_site(later)? == earlier.site && later.keyword("include_raw").is_none();
    let (moved, own) =
        (tail.text(), later.site.at(TextRange::new(later.name_site().start(), later.site.end())));
    let title = format!("Call `{}` last", earlier.name);
    if is_movable {
        return Some(Fix::guess(
            title,
            [edit::replace(tail, own.text()), edit::replace(own, moved)],
        ));
    }
    let (bare, bound) = (receiver_site(earlier)?, receiver_site(later)?);
    let is_in_sight =
        edit::is_in_same_function(earlier.site, later.site) && bare.text() != bound.text();
    (is_in_sight && bare.expression()?.is_name_expr()).then(|| {
        Fix::guess(
            title,
            [edit::replace(bound, bare.text()), edit::replace(own.after(), format!(".{moved}"))],
        )
    })
}

/// A model with tools whose reply goes straight to a parser of text.
fn unanswered<'a>(cx: &Context<'a>, passage: &Passage<'a>) {
    for pair in passage.arrivals.windows(2).filter(|it| matches!(it[1].step, Step::TextParser)) {
        let Some(bind) = pair[0].value.call().filter(|it| it.name == "bind_tools") else {
            continue;
        };
        let tools = bind.argument(0, "tools").and_then(|it| it.value.items()).unwrap_or_default();
        if pair[1].joint.is_some()
            && bind.keyword("tool_choice").is_none()
            && tools.iter().any(|it| it.is("langchain_core.BaseTool"))
        {
            let message = "The model may ask for a tool, but this parser keeps only its text, so no tool is run";
            cx.report("tool-calls-never-executed", pair[1].value.site(), message)
                .related(bind.name_site(), "the tools are bound here");
        }
    }
}
