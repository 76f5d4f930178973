//! Results that needed an `await`, and `await` or `async for` on results that cannot take it.

use selfheal_python::Ranged;
use selfheal_python::ast::{CmpOp, Expr};
use selfheal_python::flow::{Call, Event, EventKind, Function, Kind, Site, Ty, Value};
use selfheal_python::syntax::{first_part, is_listed};

use crate::edit::can_await;
use crate::{Context, Fix, edit, libraries};

/// What coroutines and futures themselves offer.
const OWN_ATTRIBUTES: &str = "add_done_callback cancel cancelled close done exception get_loop \
    remove_done_callback result send set_exception set_result throw";

/// Functions that need a finished value.
const READERS: [&str; 5] =
    ["builtins.print", "builtins.len", "builtins.int", "json.loads", "json.dumps"];

pub fn check(cx: &Context) {
    for event in cx.events() {
        let read = |value, how: &str| missing_await(cx, event, value, how);
        match event.kind {
            EventKind::Attribute { owner, name }
                if is_unfinished(owner) && !offers(owner, name) =>
            {
                read(owner, &format!("`{name}` is read from it"))
            }
            EventKind::Item { owner, .. } | EventKind::Spread(owner) => {
                read(owner, "it is indexed")
            }
            EventKind::Format(value) => read(value, "it is formatted"),
            EventKind::Discard(value) if !is_handler(value) => read(value, "it never runs"),
            EventKind::Compare { left, op, right } if !matches!(op, CmpOp::Is | CmpOp::IsNot) => {
                [(left, right), (right, left)]
                    .into_iter()
                    .filter(|(_, other)| other.ty().is_str())
                    .for_each(|(it, _)| read(it, "it is compared"));
            }
            EventKind::Binary { left, right, .. } => {
                [left, right].into_iter().for_each(|it| read(it, "it is an operand"))
            }
            EventKind::Call(call)
                if call.callee.external().is_some_and(|it| READERS.contains(&it)) =>
            {
                call.positional()
                    .for_each(|it| read(it.value, &format!("it is passed to `{}`", call.name)));
            }
            EventKind::Return(value) => returned(cx, event, value),
            EventKind::Iterate { value, is_async } => {
                read(value, "it is iterated");
                wrong_loop(cx, event, value, is_async);
            }
            EventKind::Await(value) => needless_await(cx, event, value),
            _ => {}
        }
    }
}

/// A workflow's `run` is a plain function that gives something to await.
fn is_handler(value: Value) -> bool {
    matches!(value.kind(), Kind::Call(_))
        && value.ty().class().is_some_and(|it| it.name() == "WorkflowHandler")
}

fn unfinished(value: Value<'_>) -> Option<&Call<'_>> {
    let call = match value.kind() {
        Kind::Call(call) if is_handler(value) || call.function.as_ref()?.summary.is_coroutine => {
            call
        }
        Kind::Coroutine(call, _) if libraries::is_agent_code(call.site.file) => call,
        _ => return None,
    };
    (!value.is_probed() && !is_callback(call) && !is_for_other_heir(call)).then_some(call)
}

/// A base class may have methods for its synchronous heirs, which an asynchronous one never calls.
fn is_for_other_heir(call: &Call) -> bool {
    let own = call.trail.function().and_then(|it| it.class()?.member(call.name)?.function());
    call.receiver.is_some_and(|it| matches!(it.kind(), Kind::Instance(_, None)))
        && own.is_some_and(|it| !it.is_async())
}

/// Callback managers come in two kinds with the same methods, and are often annotated as the other.
fn is_callback(call: &Call) -> bool {
    call.name.starts_with("on_") && call.function.is_some()
}

fn is_unfinished(value: Value) -> bool {
    unfinished(value).is_some()
}

fn offers(owner: Value, name: &str) -> bool {
    name.starts_with('_')
        || name.starts_with("cr_")
        || is_listed(OWN_ATTRIBUTES, name)
        || is_handler(owner) && owner.ty().class().is_some_and(|class| class.member(name).is_some())
}

/// A coroutine in a state update, or where the annotation promises a finished value.
fn returned<'a>(cx: &Context<'a>, event: &Event<'a>, value: Value<'a>) {
    let Some(function) = event.trail.function() else { return };
    for entry in value.dict().map(|dict| dict.entries()).unwrap_or_default() {
        let is_list = entry.name() == Some("messages") && entry.value.list().is_some();
        let held = if is_list { entry.value.operands() } else { Vec::new() };
        for part in held
            .into_iter()
            .chain([entry.value])
            .filter(|it| matches!(it.kind(), Kind::Call(_)) && !is_handler(*it))
        {
            missing_await(cx, event, part, "it is returned as data");
        }
    }
    let promised =
        function.def().and_then(|def| def.returns.as_deref()).filter(|_| is_unfinished(value));
    let ty = promised.map(|it| cx.flow.annotated_type(cx.flow.annotation(function, it)));
    if matches!(ty, Some(Ty::Builtin(_) | Ty::Mapping(_))) && !hands_on_to_await(function) {
        missing_await(cx, event, value, "it is returned as the result");
    }
}

/// Whether a plain function shows that its caller is to do the awaiting, whatever it is annotated as.
fn hands_on_to_await<'a>(function: &Function<'a>) -> bool {
    let text = function.text();
    let twin = function.name().strip_prefix('a').zip(function.class());
    !function.is_async()
        && (["await", "coroutine", "get_running_loop", "super()."]
            .iter()
            .any(|it| text.contains(it))
            || twin.is_some_and(|(name, class)| class.member(name).is_some()))
}

fn missing_await<'a>(cx: &Context<'a>, used: &Event<'a>, value: Value<'a>, how: &str) {
    let Some(call) = unfinished(value).filter(|call| call.node.is_some()) else { return };
    let is_needed_raw = cx.events().any(|event| match event.kind {
        EventKind::Await(awaited) => awaited.site() == value.site(),
        EventKind::Attribute { owner, name } => owner == value && offers(owner, name),
        _ => false,
    });
    let operand = match used.site.expression() {
        Some(Expr::Attribute(it)) if matches!(used.kind, EventKind::Attribute { .. }) => {
            Some(used.site.at(&*it.value))
        }
        Some(Expr::Subscript(it)) if matches!(used.kind, EventKind::Item { .. }) => {
            Some(used.site.at(&*it.value))
        }
        _ => matches!(used.kind, EventKind::Format(_) | EventKind::Iterate { .. })
            .then_some(used.site),
    };
    let is_here = !is_needed_raw && (can_await(call.site) || !can_await(used.site));
    let fix = match if is_here { Some(call.site) } else { operand } {
        Some(site) if can_await(site) => Some(await_fix(call, site)),
        Some(_) if is_here => run_synchronously(call, value),
        _ => None,
    };
    let site = if is_here { call.site } else { used.site };
    let mut finding = cx.report(
        "missing-await",
        site,
        format!("The result of `{}` is not awaited, and {how}", call.name),
    );
    if !site.contains(used.site) || !is_here {
        finding.related(
            if is_here { used.site } else { call.site },
            if is_here { "it is used here" } else { "it is made here" },
        );
    }
    finding.fix(fix);
}

/// In `await ask().text` the `await` is there, but binds to the wrong part.
fn await_fix(call: &Call, site: Site) -> Fix {
    let mut around = site.expressions().into_iter().filter_map(Expr::as_await_expr);
    let misplaced = around.find(|it| it.value.start() == site.range.start());
    // A method of the project's own object may well need the outer `await`.
    match misplaced.filter(|it| !it.value.is_call_expr() || call.function.is_some()) {
        Some(outer) => Fix {
            safe: !outer.value.is_call_expr(),
            ..Fix::guess(
                "Await it first",
                [edit::replace(site.at(outer).before(), "("), edit::replace(site.after(), ")")],
            )
        },
        None => Fix::safe("Await it", [edit::await_(site)]),
    }
}

fn run_synchronously(call: &Call, value: Value) -> Option<Fix> {
    if let Some(twin) = call.name.strip_prefix('a').filter(|twin| has_method(call, twin)) {
        return Some(Fix::guess(format!("Call `{twin}`"), [edit::replace(call.name_site(), twin)]));
    }
    // A handler needs a running loop already when it is made.
    let (run, import) = edit::import(call.site, "asyncio", "").filter(|_| !is_handler(value))?;
    let wrap = edit::wrap(call.site, &format!("{run}.run("), ")");
    Some(Fix::guess("Run it with `asyncio.run`", import.into_iter().chain([wrap])))
}

fn has_method(call: &Call, name: &str) -> bool {
    call.owner().class().is_some_and(|class| class.method(name).is_some())
}

/// A plain library function's call, and its annotation. The SDKs' two clients have their own check.
fn plain_call<'a>(value: Value<'a>) -> Option<(&'a Call<'a>, &'a str)> {
    let Kind::Call(call) = value.kind() else { return None };
    let function =
        call.function.as_ref().filter(|it| !it.summary.is_coroutine && !value.is_probed())?;
    let is_sdk = matches!(first_part(&function.module.name), "openai" | "anthropic");
    (!is_sdk && !is_callback(call)).then_some((call, function.summary.returns.as_deref()?))
}

fn needless_await<'a>(cx: &Context<'a>, event: &Event<'a>, value: Value<'a>) {
    let Some((call, returns)) = plain_call(value) else { return };
    let is_finished = match value.ty() {
        Ty::Builtin(_) | Ty::Many(_) | Ty::Mapping(_) => true,
        Ty::Library(class) => class.member("__await__").is_none() && class.has_known_ancestry(),
        _ => call.is_method("langchain_core.Runnable", &["invoke"]),
    };
    let Some(Expr::Await(node)) = event.site.parent().filter(|_| is_finished && !is_handler(value))
    else {
        return;
    };
    let twin = format!("a{}", call.name);
    let fix =
        if has_method(call, &twin) && !returns.contains("Iterator") && !returns.contains("Gen") {
            Some(Fix::safe(format!("Call `{twin}`"), [edit::replace(call.name_site(), twin)]))
        } else {
            let keyword = event.site.at(node).part(0, (event.site.start() - node.start()).into());
            (keyword.text().trim() == "await" && !returns.contains("Async"))
                .then(|| Fix::safe("Remove `await`", [edit::replace(keyword, "")]))
        };
    let cure = if returns.contains("Async") {
        "iterate it with `async for`"
    } else {
        "it is not a coroutine"
    };
    cx.report(
        "sync-async-mixup",
        event.site.at(node),
        format!("The result of `{}` cannot be awaited: {cure}", call.name),
    )
    .fix(fix);
}

fn wrong_loop<'a>(cx: &Context<'a>, event: &Event<'a>, value: Value<'a>, is_async: bool) {
    let Some((call, returns)) = plain_call(value) else { return };
    let gives = |kinds: [&str; 2]| {
        !returns.contains('|') && kinds.iter().any(|it| returns.starts_with(it))
            || kinds
                .iter()
                .any(|it| returns.starts_with(&format!("{it}[")) && returns.ends_with(']'))
    };
    let (twin, message) = match is_async {
        true if gives(["Iterator", "Generator"]) => {
            (format!("a{}", call.name), "is not asynchronous, so `async for` cannot iterate it")
        }
        false if gives(["AsyncIterator", "AsyncGenerator"]) => (
            call.name.strip_prefix('a').unwrap_or_default().to_owned(),
            "is asynchronous, so it needs `async for`",
        ),
        _ => return,
    };
    let fix = match edit::async_for(event.site).filter(|_| !is_async) {
        Some(edit) => Some(Fix::safe("Use `async for`", [edit])),
        None => has_method(call, &twin).then(|| {
            Fix::guess(format!("Call `{twin}`"), [edit::replace(call.name_site(), &twin)])
        }),
    };
    cx.report("sync-async-mixup", event.site, format!("The result of `{}` {message}", call.name))
        .fix(fix);
}
