//! Code that runs a model's tool calls itself, and sends the results back wrongly.

use ruff_source_file::LineRanges;
use selfheal_python::ast::Expr;
use selfheal_python::flow::{Call, EventKind, Kind, Run, Site, Value};

use super::model::addition::{Addition, additions};
use super::model::tool_call::{calls_holding, invoked_with, loop_variable, part_of, reply_of};
use crate::general::{owner_site, receiver_site};
use crate::{Context, Fix, edit};

const CHECK: &str = "tool-result-mismatch";

pub fn check(cx: &Context) {
    let reads_calls = |run: &&&Run| {
        run.events
            .iter()
            .any(|it| matches!(it.kind, EventKind::Attribute { name: "tool_calls", .. }))
    };
    for run in cx.runs.iter().filter(reads_calls) {
        run.calls()
            .filter(|it| it.is("langchain_core.ToolMessage"))
            .for_each(|it| wrong_id(cx, it));
        let additions = additions(run);
        for call in run.calls().filter(|it| it.name.ends_with("invoke")) {
            sent_without_reply(cx, call, &additions);
        }
        for addition in &additions {
            bare_result(cx, addition, &additions);
            first_only(cx, run, addition, &additions);
            unasked(cx, run, addition, &additions);
        }
    }
}

/// The `reply.tool_calls` of which a message answers one.
fn answered(message: Value<'_>) -> Option<Value<'_>> {
    let by_id = || {
        let made = message.call().filter(|it| it.is("langchain_core.ToolMessage"))?;
        part_of(made.keyword("tool_call_id")?.value, "id")
    };
    calls_holding(by_id().or_else(|| invoked_with(message))?)
}

fn wrong_id<'a>(cx: &Context<'a>, message: &'a Call<'a>) {
    let Some(id) = message.keyword("tool_call_id") else { return };
    let variable = loop_variable(message);
    let what = match id.value.kind() {
        _ if part_of(id.value, "name").is_some() => "the tool's name",
        Kind::Attribute(reply, "id")
            if variable.is_some()
                && (reply.is("langchain_core.AIMessage") || invoked_with(*reply).is_some()) =>
        {
            "the id of the whole reply"
        }
        Kind::Text(_) if variable.is_some() && id.value.text().is_some() => "a constant",
        _ if variable.is_some()
            && part_of(id.value, "id").is_some_and(|it| matches!(it.kind(), Kind::Item(..))) =>
        {
            "the id of one fixed call"
        }
        _ => return,
    };
    let call = variable
        .or_else(|| Some(owner_site(id.site).filter(|_| what == "the tool's name")?.text()));
    let fix = call.map(|call| {
        Fix::guess(
            "Pass the call's id",
            [edit::replace(id.site, format!("{call}[{}]", edit::quoted(id.site, "id")))],
        )
    });
    cx.report(
        CHECK,
        id.site,
        format!("`tool_call_id` must be the id of the call that this answers, but it is {what}"),
    )
    .pattern("CPV")
    .fix(fix);
}

/// `messages.append(tool.invoke(call["args"]))`
fn bare_result<'a>(cx: &Context<'a>, addition: &Addition<'a>, all: &[Addition<'a>]) -> Option<()> {
    let is_text = |it: &&Call| it.callee.external() == Some("builtins.str");
    let wrapper = addition.value.call().filter(is_text).and_then(|it| it.arguments.first());
    let result = wrapper.map_or(addition.value, |it| it.value);
    let reply = reply_of(calls_holding(part_of(invoked_with(result)?, "args")?)?)?;
    let holds_reply =
        addition.list.list().is_some_and(|it| it.entries().iter().any(|it| it.value == reply))
            || all.iter().any(|it| it.list == addition.list && it.value == reply);
    let run = result.call().filter(|_| holds_reply && !result.is_probed())?;
    let fix = || {
        let (class, import) =
            edit::import(addition.site, "langchain_core.messages", "ToolMessage")?;
        let input = run.arguments.first()?.site;
        let call =
            owner_site(input).filter(|it| edit::is_in_same_function(*it, addition.site))?.text();
        let (open, close) = if wrapper.is_some() { ("", "") } else { ("str(", ")") };
        let after = format!("{close}, tool_call_id={call}[{}])", edit::quoted(input, "id"));
        let edit = edit::wrap(addition.site, &format!("{class}({open}"), &after);
        Some(Fix::guess("Wrap it in `ToolMessage`", import.into_iter().chain([edit])))
    };
    let message =
        "A tool that is given only the arguments returns its bare result, which answers no call";
    cx.report(CHECK, addition.site, message).pattern("CDT").fix(fix());
    Some(())
}

/// A result that joins the messages although the reply that asked for it has not.
fn unasked<'a>(
    cx: &Context<'a>,
    run: &Run<'a>,
    answer: &Addition<'a>,
    all: &[Addition<'a>],
) -> Option<()> {
    let calls = answered(answer.value)?;
    let reply = reply_of(calls)?;
    let is_sent = |input: Value<'a>| input.identity() == answer.list;
    let variable =
        owner_site(calls.site()).filter(|it| edit::is_in_same_function(*it, answer.site))?;
    // In a loop that asks again, the variable's value is no longer known.
    let gives_reply = |call: &Call<'a>| {
        let assign = call.site.statement().and_then(|it| it.as_assign_stmt());
        edit::is_in_same_function(call.site, variable)
            && assign.is_some_and(|it| call.site.at(&it.targets[0]).text() == variable.text())
    };
    let is_request = |call: &Call<'a>| {
        call.name.ends_with("invoke")
            && call.arguments.first().is_some_and(|it| is_sent(it.value))
            && gives_reply(call)
    };
    let asked =
        run.events[..answer.time].iter().rposition(|it| it.call().is_some_and(is_request))?;
    let request = run.events[asked].call()?;
    let is_handed_on = run.events[asked + 1..answer.time]
        .iter()
        .filter_map(|it| it.call())
        .any(|it| it.is_opaque() && it.arguments.iter().any(|it| is_sent(it.value)));
    let is_sent_again =
        request.site.statements().iter().any(|it| it.is_for_stmt() || it.is_while_stmt())
            || run.events[answer.time..].iter().filter_map(|it| it.call()).any(|it| {
                it.name == request.name && it.arguments.first().is_some_and(|it| is_sent(it.value))
            });
    let others = all.iter().filter(|it| it.list == answer.list && answered(it.value).is_none());
    let mut between = others.clone().filter(|it| (asked..=answer.time).contains(&it.time));
    let name = (is_sent_again && !is_handed_on).then(|| variable.text())?;
    if let Some(turn) = between.next() {
        let is_text = |it: Value<'a>| matches!(it.kind(), Kind::Attribute(of, "content" | "text") if *of == reply);
        let made =
            turn.value.call().filter(|it| it.is("langchain_core.AIMessage") && !it.is_open());
        let text = made.map_or(Some(turn.value), |it| {
            it.arguments.last().filter(|_| it.arguments.len() == 1).map(|it| it.value)
        });
        let is_stripped = text.is_some_and(is_text) && between.all(|it| it.value != reply);
        return is_stripped.then(|| {
            cx.report(
                CHECK,
                turn.site,
                "Only the reply's text is kept, so the tool results that follow answer no call",
            )
            .related(answer.site, "a result")
            .fix(Fix::guess("Keep the whole reply", [edit::replace(turn.site, name)]));
        });
    }
    let fix = || {
        let is_loop = |it: &&selfheal_python::ast::Stmt| {
            it.as_for_stmt()
                .is_some_and(|it| answer.site.at(&*it.iter).text().ends_with("tool_calls"))
        };
        let adding = answer.call?;
        let place = adding
            .site
            .statements()
            .into_iter()
            .find(is_loop)
            .map_or(adding.site, |it| adding.site.at(it));
        let add = edit::insert_statement_before(
            place,
            &format!("{}.append({name})", receiver_site(adding)?.text()),
        )?;
        let late = others.clone().find(|it| {
            it.time > answer.time
                && it.value == reply
                && it.call.is_some_and(|it| it.trail.since(adding.trail).next().is_none())
        });
        let remove = late.and_then(|it| edit::remove_statement(it.site));
        Some(Fix::guess("Append the reply first", [add].into_iter().chain(remove)))
    };
    cx.report(
        CHECK,
        answer.site,
        "This result joins the messages before the reply that asked for it, so it answers no call",
    )
    .related(request.site, "the reply")
    .fix(fix());
    Some(())
}

/// `model.invoke(messages + results)`, where the reply is in neither.
fn sent_without_reply<'a>(
    cx: &Context<'a>,
    call: &'a Call<'a>,
    all: &[Addition<'a>],
) -> Option<()> {
    let input = call.arguments.first().filter(|it| it.site.contains(it.value.site()))?;
    let items = input.value.list()?.entries();
    let (answer, calls) = items.iter().find_map(|it| Some((it, answered(it.value)?)))?;
    let reply = reply_of(calls).filter(|it| invoked_with(*it).is_some() && !it.has_escaped())?;
    let holds_reply = |it: Value<'a>| answered(it).is_none() && it.depends_on(|part| part == reply);
    if items.iter().any(|it| holds_reply(it.value)) || all.iter().any(|it| holds_reply(it.value)) {
        return None;
    }
    let fix = || {
        let name = owner_site(calls.site())
            .filter(|it| edit::is_in_same_function(*it, input.site))?
            .text();
        let (last, code) = match input.site.expression()? {
            Expr::BinOp(sum)
                if !sum.right.is_list_expr()
                    || input.site.at(&*sum.right).contains(answer.site) =>
            {
                (&*sum.right, format!("[{name}] + "))
            }
            Expr::List(list) => (list.elts.last()?, format!("{name}, ")),
            _ => return None,
        };
        Some(Fix::guess("Send the reply too", [edit::replace(input.site.at(last).before(), code)]))
    };
    cx.report(
        CHECK,
        input.site,
        "The tool results are sent without the reply that asked for them, so they answer no call",
    )
    .related(reply.site(), "the reply")
    .fix(fix());
    Some(())
}

/// The whole reply joins the messages, but only its first call is answered.
fn first_only<'a>(
    cx: &Context<'a>,
    run: &Run<'a>,
    answer: &Addition<'a>,
    all: &[Addition<'a>],
) -> Option<()> {
    let calls = answered(answer.value)?;
    let (reply, mut first) = (reply_of(calls)?, None);
    for event in &run.events {
        match event.kind {
            EventKind::Item { owner, key } if owner == calls && key.int() == Some(0) => {
                first = first.or(Some(event.site))
            }
            EventKind::Item { owner, .. } | EventKind::Iterate { value: owner, .. }
                if owner == calls =>
            {
                return None;
            }
            _ => {}
        }
    }
    let is_limited =
        |it: &Call| it.keyword("parallel_tool_calls").or(it.keyword("tool_choice")).is_some();
    let is_kept = all.iter().any(|it| it.list == answer.list && it.value == reply);
    let is_counted = run.events.iter().any(|it| {
        matches!(it.kind, EventKind::Compare { left, right, .. } if right.int() == Some(1)
            && left.depends_on(|it| it == calls)
            && !it.site.text().contains(">="))
    });
    // Structured output asks for exactly one call.
    let is_raw = matches!(reply.kind(), Kind::Item(_, key) if key.str() == Some("raw"));
    let first =
        first.filter(|_| is_kept && !is_raw && !is_counted && !cx.calls().any(is_limited))?;
    let message = "Only the first tool call is run, but a reply may hold several, and the API rejects a call that has no result";
    cx.report("only-first-tool-call", first, message)
        .severity(selfheal_rules::Severity::Warning)
        .fix(over_all(first, answer.site));
    Some(())
}

/// Turns `call = reply.tool_calls[0]` into a loop over the lines up to the answer.
fn over_all(first: Site, answer: Site) -> Option<Fix> {
    let assign = first.statement()?.as_assign_stmt().filter(|it| first.at(&*it.value) == first)?;
    let (head, last) = (first.at(assign), answer.at(answer.statement()?));
    let (text, indent) = (first.file.text(), edit::indent(head));
    (edit::is_in_same_function(head, last)
        && edit::indent(last) == indent
        && head.range.end() < last.range.start())
    .then_some(())?;
    let body = first
        .at(selfheal_python::TextRange::new(text.line_end(head.range.end()), last.range.end()));
    let step = if indent.contains('\t') { "\t" } else { "    " };
    let edits = [
        edit::replace(
            head,
            format!(
                "for {} in {}:",
                first.at(&assign.targets[0]).text(),
                owner_site(first)?.text()
            ),
        ),
        edit::replace(
            body,
            body.text().replace(&format!("\n{indent}"), &format!("\n{indent}{step}")),
        ),
    ];
    (!body.text().contains("\"\"\"")).then(|| Fix::guess("Loop over the calls", edits))
}
