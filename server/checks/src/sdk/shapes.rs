//! `request-shape`: a turn or a tool in a form that the API rejects. The SDKs send it unchecked.

use selfheal_python::flow::{EventKind, Kind, Site, Ty, Value};
use selfheal_python::library::Builtin;

use super::history::{Lineage, lacks};
use super::reply::Part;
use super::request::{Api, Request};
use super::tool_shapes::{tool_layout, tool_name};
use super::{declared, turn_shapes};
use crate::{Context, Fix, edit};

pub fn check(cx: &Context) {
    let growths: Vec<_> = cx.events().filter(|it| turn_shapes::is_spread_turn(it)).collect();
    for request in cx.calls().filter_map(Request::of) {
        if let Some(history) = request.history().map(|it| Lineage::of(it.value)) {
            let turns = history.turns.iter().flat_map(|it| it.value.options()).map(Value::identity);
            // One list often serves several providers, each in a branch of its own.
            for turn in turns.filter(|it| !it.trail().excludes(request.call.trail)) {
                unknown_role(cx, request, &history, turn);
                tool_result(cx, request, turn);
                turn_shapes::content(cx, request, turn);
                turn_shapes::addressing(cx, request, turn);
            }
            for it in &history.turns {
                turn_shapes::not_a_turn(cx, request, it);
            }
            for it in &growths {
                turn_shapes::keys_added(cx, request, &history, it);
            }
        }
        lone_turn(cx, request);
        declared::check(cx, request);
        for tool in request
            .option("tools")
            .filter(|it| it.list().is_some())
            .into_iter()
            .flat_map(Value::operands)
        {
            tool_layout(cx, request, tool);
            tool_name(cx, request, tool);
        }
        response_format(cx, request);
    }
}

/// Whether the code tests a turn's role on the way to the request, as a filter does.
fn is_sorted_out<'a>(cx: &Context<'a>, request: Request<'a>, turn: Value<'a>) -> bool {
    let mut events = cx.events().filter(|it| it.trail.root() == request.call.trail.root());
    events.any(|event| {
        matches!(event.kind, EventKind::Test(test) if event.trail.is_in_loop()
            && test.depends_on(|it| Some(it) == turn.get("role")))
    })
}

pub fn report(cx: &Context, request: Request, at: Site, message: String, fix: Option<Fix>) {
    let mut finding = cx.report("request-shape", at, message);
    if !request.call.site.contains(at) {
        finding.related(request.call.name_site(), "it is sent here");
    }
    finding.fix(fix);
}

fn lone_turn<'a>(cx: &Context<'a>, request: Request<'a>) -> Option<()> {
    let given = request.history().filter(|it| it.value.get("role").is_some())?;
    let fix = Fix::safe("Wrap it in a list", [edit::wrap(given.site, "[", "]")]);
    report(
        cx,
        request,
        given.site,
        "A request takes a list of turns, not one turn".into(),
        Some(fix),
    );
    Some(())
}

fn unknown_role<'a>(
    cx: &Context<'a>,
    request: Request<'a>,
    history: &Lineage<'a>,
    turn: Value<'a>,
) -> Option<()> {
    let role = turn.get("role")?;
    let right = match role.str()? {
        "human" => Some("user"),
        "ai" | "bot" | "model" => Some("assistant"),
        "tool" if request.api != Api::Chat => None,
        _ => return None,
    };
    (history.lists.len() == 1 || !is_sorted_out(cx, request, turn)).then_some(())?;
    let advice = match (right, request.api) {
        (Some(right), _) => format!("use `{right}`"),
        (_, Api::Messages) => "a result is a `tool_result` block in a user turn".into(),
        _ => "a result is an item of type `function_call_output`".into(),
    };
    let fix = right.and_then(|it| {
        Some(Fix::guess(format!("Use `{it}`"), [edit::rename_key(role.site(), it)?]))
    });
    report(
        cx,
        request,
        role.site(),
        format!("This API has no role `{}`; {advice}", role.str()?),
        fix,
    );
    Some(())
}

fn tool_result<'a>(cx: &Context<'a>, request: Request<'a>, turn: Value<'a>) -> Option<()> {
    let kind = |it: Value<'a>, key| it.get(key).and_then(Value::str);
    let (result, id, payload) = match request.api {
        Api::Chat if kind(turn, "role")? == "tool" => (turn, "tool_call_id", "content"),
        Api::Responses if kind(turn, "type")? == "function_call_output" => {
            (turn, "call_id", "output")
        }
        Api::Messages => {
            let blocks = turn.get("content").filter(|it| it.list().is_some())?.operands();
            (
                blocks.into_iter().find(|it| kind(*it, "type") == Some("tool_result"))?,
                "tool_use_id",
                "content",
            )
        }
        _ => return None,
    };
    let dict = result.dict()?;
    if lacks(result, id) {
        let misnamed = ["id", "tool_call_id", "tool_use_id", "call_id", "tool_id"]
            .into_iter()
            .find_map(|it| dict.get(it));
        let edit = match misnamed {
            Some(entry) => edit::rename_key(entry.key_site, id),
            None => call_in_loop(result)
                .filter(|_| request.api != Api::Responses)
                .and_then(|it| edit::add_entry(result, id, &format!("{it}.id"))),
        };
        let fix = edit.map(|it| Fix::guess(format!("Give `{id}`"), [it]));
        report(
            cx,
            request,
            result.site(),
            format!("A tool's result needs `{id}`, to name the call that it answers"),
            fix,
        );
    } else if let Some(given) =
        dict.get(id).filter(|it| Part::at(it.value, Api::Responses, ".output[].id").is_some())
    {
        let edit = given
            .site
            .text()
            .strip_suffix(".id")
            .map(|it| edit::replace(given.site, format!("{it}.call_id")));
        let message = "This is the id of the output item; a result must name its `call_id`";
        report(
            cx,
            request,
            given.site,
            message.into(),
            edit.map(|it| Fix::safe("Use `call_id`", [it])),
        );
    }
    let is_data = |it: Value<'a>| match it.list() {
        Some(_) => it
            .operands()
            .iter()
            .any(|it| it.ty().is_str() || it.int().is_some() || lacks(*it, "type")),
        None => matches!(
            it.ty(),
            Ty::Mapping(_) | Ty::Builtin(Builtin::Int | Builtin::Float | Builtin::Bool)
        ),
    };
    let content =
        dict.get(payload).filter(|it| it.value.options().all(is_data) && !it.value.is_probed())?;
    let fix = edit::import(content.site, "json", "").map(|(json, import)| {
        let text = edit::wrap(content.site, &format!("{json}.dumps("), ")");
        Fix::safe("Send it as JSON text", [text].into_iter().chain(import))
    });
    report(
        cx,
        request,
        content.site,
        format!("A tool result's `{payload}` must be text or a list of parts"),
        fix,
    );
    Some(())
}

/// The variable of the loop over the tool calls in which a result is made.
pub fn call_in_loop(result: Value<'_>) -> Option<&str> {
    let site = result.site();
    let over = site.statements().into_iter().filter_map(|it| it.as_for_stmt()).next_back()?;
    let source = site.at(&*over.iter).text();
    (source.contains("calls") || source.ends_with(".content"))
        .then_some(over.target.as_name_expr()?.id.as_str())
}

fn response_format<'a>(cx: &Context<'a>, request: Request<'a>) -> Option<()> {
    let format = request.call.keyword("response_format").filter(|_| request.api == Api::Chat)?;
    if matches!(format.value.str(), Some("json" | "json_object")) {
        let edit = edit::replace(format.site, r#"{"type": "json_object"}"#);
        report(
            cx,
            request,
            format.site,
            "`response_format` must be a dictionary with a `type`".into(),
            Some(Fix::guess("Ask for a JSON object", [edit])),
        );
    } else if let Kind::Class(class) = format.value.kind()
        && class.has_foreign_base("BaseModel")
        && request.call.name == "create"
    {
        let has_parse = request.call.owner().class().is_some_and(|it| it.method("parse").is_some());
        let fix = Fix::safe("Call `parse`", [edit::replace(request.call.name_site(), "parse")]);
        let message =
            "`create` raises when `response_format` is a Pydantic class; `parse` takes one";
        report(
            cx,
            request,
            format.site,
            message.into(),
            (has_parse && request.lacks("stream")).then_some(fix),
        );
    }
    Some(())
}
