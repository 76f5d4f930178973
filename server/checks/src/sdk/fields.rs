//! More ways to misread a reply: a list as its first item, and JSON text as what it encodes.

use selfheal_python::ast::CmpOp;
use selfheal_python::flow::{Event, EventKind, Kind, Site, StepKind, Value};
use selfheal_python::syntax::is_listed;
use selfheal_rules::Severity;

use super::misread::{is_tolerant, spelt};
use super::place::nested;
use super::reply::{MESSAGE, Part, is_attribute};
use super::request::{Api, Request};
use super::tool_arguments::parse;
use crate::general::owner_site;
use crate::{Context, Fix, edit};

const CHECK: &str = "response-of-another-api";

const TEXTS: [&str; 3] = [".choices[].message.content", ".output_text", ".content[].text"];

pub fn check<'a>(cx: &Context<'a>) {
    for event in cx.events() {
        match event.kind {
            EventKind::Attribute { owner, name } if !is_tolerant_of(event, owner, name) => {
                first_item(cx, event, owner, name)
                    .or_else(|| not_parsed(cx, event, owner, name))
                    .or_else(|| embedding(cx, event, owner, name))
                    .or_else(|| other_shape(cx, event, owner, name))
            }
            EventKind::Item { owner, key } if key.str().is_some() => json_text(cx, event, owner),
            EventKind::Compare { left, op, right } => blocks_compared(cx, event, left, op, right),
            EventKind::Call(call)
                if matches!(call.callee.external(), Some("json.dumps" | "json.dump")) =>
            {
                let is_plain = call.keyword("default").or(call.keyword("cls")).is_none();
                call.arguments
                    .first()
                    .filter(|_| is_plain)
                    .and_then(|it| objects_saved(cx, it.value, call.site))
            }
            _ => None,
        };
    }
}

fn is_tolerant_of(event: &Event, owner: Value, name: &str) -> bool {
    let names = "text message delta function embedding embeddings parsed output_parsed text_stream get items keys total_tokens strip lower split content";
    // The last test is the costly one.
    let is_from_sdk = || name.starts_with("embedding") || Part::of(owner).is_some();
    !is_listed(names, name) || !is_from_sdk() || is_tolerant(event, owner)
}

fn first_item<'a>(cx: &Context<'a>, event: &Event<'a>, list: Value<'a>, name: &str) -> Option<()> {
    let part = Part::of(list).filter(|it| it.request.is_some())?;
    let lists = [
        (".choices", "message"),
        ("[].choices", "delta"),
        (".content", "text"),
        (".choices[].message.tool_calls", "function"),
    ];
    if matches!(name, "get" | "items" | "keys") {
        return json_text(cx, event, list);
    }
    lists.contains(&(&part.path, name)).then_some(())?;
    let fix = Fix::guess("Take the first", [edit::append(owner_site(event.site)?, "[0]")]);
    cx.report("result-misread", event.site, format!("This is a list, whose items have `{name}`"))
        .fix(fix);
    Some(())
}

/// What only another method's result has.
fn not_parsed<'a>(cx: &Context<'a>, event: &Event<'a>, owner: Value<'a>, name: &str) -> Option<()> {
    let part = Part::of(owner)?;
    let request = part.request.filter(|it| it.call.name == "create")?;
    let (method, text) = match (part.api, part.path.as_str(), name) {
        (Api::Chat, MESSAGE, "parsed") => ("parse", Some("content")),
        (Api::Responses, "", "output_parsed") => ("parse", Some("output_text")),
        (Api::Messages, "", "text_stream") => ("stream", None),
        _ => return None,
    };
    // A class in the request has a finding of its own, whose fix mends this too.
    if request.option("response_format").is_some_and(|it| it.dict().is_none())
        || !request.lacks("text_format")
    {
        return None;
    }
    let fix = text.and_then(|text| {
        let (json, import) = edit::import(event.site, "json", "")?;
        let code = format!("{json}.loads({}.{text})", owner_site(event.site)?.text());
        Some(Fix::guess(
            "Parse the text",
            import.into_iter().chain([edit::replace(event.site, code)]),
        ))
    });
    cx.report(
        CHECK,
        event.site,
        format!("Only what `{method}` gives has `{name}`, and this comes from `create`"),
    )
    .related(request.call.name_site(), "the request")
    .fix(fix);
    Some(())
}

fn embedding<'a>(cx: &Context<'a>, event: &Event<'a>, owner: Value<'a>, name: &str) -> Option<()> {
    let is_reply = |it: Value| it.call().is_some() && it.is("openai.CreateEmbeddingResponse");
    let at = spelt(event.site, name, name).filter(|_| name.starts_with("embedding"))?;
    let edit = match *owner.kind() {
        Kind::Attribute(reply, "data") if is_reply(reply) => {
            edit::append(owner_site(event.site)?, "[0]")
        }
        _ if is_reply(owner) => edit::replace(at, "data[0].embedding"),
        _ => return None,
    };
    cx.report(CHECK, at, "The vectors are in `data`, a list whose items each have an `embedding`")
        .fix((name == "embedding").then(|| Fix::guess("Take the first", [edit])));
    Some(())
}

fn other_shape<'a>(
    cx: &Context<'a>,
    event: &Event<'a>,
    owner: Value<'a>,
    name: &str,
) -> Option<()> {
    let part = Part::of(owner)?;
    let (request, holder) = (part.request?, owner_site(event.site)?);
    let code = holder.text();
    let (message, edit) = match (part.api, part.path.as_str(), name) {
        (Api::Messages, ".usage", "total_tokens") => (
            "Anthropic counts `input_tokens` and `output_tokens`, and gives no total",
            (!code.contains('(')).then(|| {
                edit::replace(event.site, format!("({code}.input_tokens + {code}.output_tokens)"))
            }),
        ),
        (Api::Messages, ".content[]", "strip" | "lower" | "split") => {
            ("This is a block, whose text is in `text`", Some(edit::append(holder, ".text")))
        }
        (Api::Responses, ".output[]", "content")
            if request.option("reasoning").is_some() && !event.trail.has_tested(owner) =>
        {
            let reply = code.strip_suffix(".output[0]")?;
            let whole = event
                .site
                .at(event.site.range.cover(spelt(event.site, name, "content[0].text")?.range));
            (
                "With `reasoning`, the first item of `output` is not the message",
                Some(edit::replace(whole, format!("{reply}.output_text"))),
            )
        }
        (Api::Messages, "[].delta", "text") if has_other_deltas(request, event) => {
            let statement = event.site.at(event.site.statement()?);
            let header = format!("if {code}.type == {}:", edit::quoted(statement, "text_delta"));
            let guarded = nested(statement, &header, statement.text())
                .filter(|_| edit::assignment(statement).is_none());
            (
                "With tools or thinking, a delta may hold arguments or reasoning and no `text`",
                guarded.map(|it| edit::replace(statement, it)),
            )
        }
        _ => return None,
    };
    cx.report(CHECK, event.site, message)
        .fix(edit.map(|it| Fix::guess("Read it where this API has it", [it])));
    Some(())
}

/// Whether the request allows for other deltas than text, and only the event's own type is tested.
fn has_other_deltas<'a>(request: Request<'a>, event: &Event<'a>) -> bool {
    let thinks = request
        .option("thinking")
        .and_then(|it| it.get("type")?.str())
        .is_some_and(|it| it != "disabled");
    let mut tests = event
        .trail
        .since(request.call.trail)
        .filter_map(|step| match step.kind {
            StepKind::If { test, .. } | StepKind::Guard { test, .. } => Some(test),
            _ => None,
        })
        .peekable();
    (thinks || request.option("tools").and_then(Value::truth) == Some(true))
        && tests.peek().is_some()
        && tests.all(|it| matches!(*it.kind(), Kind::Compare(left, ..) if Part::at(left, Api::Messages, "[].type").is_some()))
}

fn json_text<'a>(cx: &Context<'a>, event: &Event<'a>, text: Value<'a>) -> Option<()> {
    matches!(text.kind(), Kind::Attribute(_, "content" | "output_text" | "text")).then_some(())?;
    Part::of(text).filter(|it| {
        it.request.is_some() && TEXTS.contains(&it.path.as_str()) && !is_tolerant(event, text)
    })?;
    let fix =
        parse(owner_site(event.site)?, "").map(|it| Fix::guess("Parse it with `json.loads`", it));
    cx.report(
        "result-misread",
        event.site,
        "This is the reply's text, which has no keys until it is parsed",
    )
    .fix(fix);
    Some(())
}

fn blocks_compared<'a>(
    cx: &Context<'a>,
    event: &Event<'a>,
    left: Value<'a>,
    op: CmpOp,
    right: Value<'a>,
) -> Option<()> {
    let node = || event.site.expression()?.as_compare_expr();
    let (blocks, site) = match op {
        CmpOp::Eq | CmpOp::NotEq if right.ty().is_str() && is_attribute(left, "content") => {
            (left, event.site.at(&*node()?.left))
        }
        CmpOp::In | CmpOp::NotIn if left.ty().is_str() && is_attribute(right, "content") => {
            (right, event.site.at(node()?.comparators.first()?))
        }
        _ => return None,
    };
    Part::at(blocks, Api::Messages, ".content").filter(|_| !is_tolerant(event, blocks))?;
    super::misread::report_blocks(cx, site).severity(Severity::Warning);
    Some(())
}

/// The SDK takes its own objects back in a conversation, but `json` cannot write them.
fn objects_saved<'a>(cx: &Context<'a>, data: Value<'a>, dump: Site<'a>) -> Option<()> {
    let is_whole = |it: &Part| it.request.is_some_and(Request::gives_whole);
    let (site, edit) = data.list()?.entries().into_iter().find_map(|item| {
        if Part::at(item.value, Api::Chat, MESSAGE).filter(is_whole).is_some() {
            return Some((item.site, edit::append(item.site, ".model_dump(exclude_none=True)")));
        }
        let content = item.value.dict()?.get("content")?;
        Part::at(content.value, Api::Messages, ".content").filter(is_whole)?;
        Some((
            content.site,
            edit::wrap(content.site, "[block.model_dump(exclude_none=True) for block in ", "]"),
        ))
    })?;
    cx.report(
        CHECK,
        site,
        "This puts the SDK's own objects in a list that `json` then cannot write",
    )
    .related(dump, "it is written here")
    .fix(Fix::safe("Keep plain data", [edit]));
    Some(())
}
