//! `except-never-matches`: a clause for an SDK's failure that can never be taken.

use itertools::Itertools;
use selfheal_python::ast::{Expr, Stmt};
use selfheal_python::flow::{Call, Handler, Kind, Site, Step, StepKind, Value};
use selfheal_python::syntax::{first_part, last_part};
use selfheal_rules::Severity;

use super::request::Request;
use crate::{Context, Fix, edit};

const CHECK: &str = "except-never-matches";

/// Other code's exceptions, and the SDKs' own for the same failure.
const FOREIGN: [(&str, &str); 6] = [
    ("TimeoutError", "APITimeoutError"),
    ("Timeout", "APITimeoutError"),
    ("ReadTimeout", "APITimeoutError"),
    ("TimeoutException", "APITimeoutError"),
    ("ConnectionError", "APIConnectionError"),
    ("HTTPError", "APIStatusError"),
];

pub fn check<'a>(cx: &Context<'a>) {
    let steps = cx.calls().flat_map(|it| it.trail.steps());
    for step in steps.filter(|it| matches!(it.kind, StepKind::Try(_))).unique_by(|it| it.site) {
        let StepKind::Try(handlers) = &step.kind else { continue };
        for (index, handler) in handlers.iter().enumerate() {
            for (class, site) in classes(step.site, handler) {
                not_an_exception(cx, class, site)
                    .or_else(|| shadowed(cx, &handlers[..index], handler, class, site))
                    .or_else(|| foreign(cx, step, handlers, class, site));
            }
        }
    }
}

fn classes<'a>(site: Site<'a>, handler: &Handler<'a>) -> Vec<(Value<'a>, Site<'a>)> {
    let written = match handler.node.type_.as_deref() {
        Some(Expr::Tuple(tuple)) => tuple.iter().collect(),
        other => Vec::from_iter(other),
    };
    let is_spelt = written.len() == handler.types.len();
    handler
        .types
        .iter()
        .copied()
        .zip(written.into_iter().map(|it| site.at(it)))
        .filter(|_| is_spelt)
        .collect()
}

/// The SDK that defines a class.
fn package(class: Value<'_>) -> Option<&str> {
    let Kind::LibraryClass(class) = class.kind() else { return None };
    Some(first_part(&class.module.name)).filter(|it| matches!(*it, "openai" | "anthropic"))
}

fn replacement(site: Site, package: &str, name: &str) -> Option<Fix> {
    let (code, import) = edit::import(site, package, name)?;
    Some(Fix::guess(
        format!("Catch `{name}`"),
        import.into_iter().chain([edit::replace(site, code)]),
    ))
}

fn not_an_exception<'a>(cx: &Context<'a>, class: Value<'a>, site: Site<'a>) -> Option<()> {
    let is_imported = |package: &&str| {
        let imports = site.file.body.iter().filter_map(|it| it.as_import_from_stmt());
        let mut imports =
            imports.filter(|it| it.module.as_ref().is_some_and(|it| it.as_str() == *package));
        site.text() == "Timeout"
            && imports.any(|it| {
                it.names.iter().any(|it| it.name.as_str() == "Timeout" && it.asname.is_none())
            })
            || site.text() == format!("{package}.Timeout")
    };
    let package = ["openai", "anthropic"].into_iter().find(is_imported)?;
    // Before version 1 of the OpenAI SDK there was no such class to catch in its place.
    (!cx.flow.instance_of(&format!("{package}.APITimeoutError")).is_unknown()
        && class.function().is_none())
    .then_some(())?;
    cx.report(
        CHECK,
        site,
        "`Timeout` is a setting and no exception, so any failure here becomes a `TypeError`",
    )
    .severity(Severity::Error)
    .fix(replacement(site, package, "APITimeoutError"));
    Some(())
}

fn shadowed<'a>(
    cx: &Context<'a>,
    earlier: &[Handler<'a>],
    handler: &Handler<'a>,
    class: Value<'a>,
    site: Site<'a>,
) -> Option<()> {
    let Kind::LibraryClass(narrow) = class.kind() else { return None };
    let covers = |it: &Value<'a>| match it.kind() {
        Kind::LibraryClass(wide) => {
            narrow.lineage().skip(1).any(|it| std::sync::Arc::ptr_eq(it, wide))
        }
        _ => it.external() == Some("builtins.Exception"),
    };
    let wider = earlier
        .iter()
        .find(|it| it.types.iter().any(covers))
        .filter(|_| package(class).is_some())?;
    let (first, own) = (site.at(wider.node), site.at(handler.node));
    let swap = [edit::replace(first, own.text()), edit::replace(own, first.text())];
    cx.report(
        CHECK,
        site,
        format!("An earlier clause catches `{}` too, so this one never gets it", narrow.name()),
    )
    .severity(if raises_again(&wider.node.body) && raises_again(&handler.node.body) {
        Severity::Hint
    } else {
        Severity::Warning
    })
    .pattern("MCTDS")
    .related(site.at(wider.node.type_.as_deref()?), "this catches it first")
    .fix((handler.types.len() == 1).then(|| Fix::guess("Put the narrower clause first", swap)));
    Some(())
}

/// Of an `if`, the last branch counts, which takes what the others do not name.
fn raises_again(body: &[Stmt]) -> bool {
    match body.last() {
        Some(Stmt::Raise(raise)) => raise.exc.is_none(),
        Some(Stmt::If(it)) => it
            .elif_else_clauses
            .last()
            .is_some_and(|it| it.test.is_none() && raises_again(&it.body)),
        _ => false,
    }
}

/// The SDKs wrap every failure of a request in an exception of their own.
fn foreign<'a>(
    cx: &Context<'a>,
    step: &'a Step<'a>,
    handlers: &[Handler<'a>],
    class: Value<'a>,
    site: Site<'a>,
) -> Option<()> {
    let path = class
        .external()
        .filter(|it| matches!(first_part(it), "builtins" | "requests" | "httpx" | "httpx2"))?;
    let (_, own) = FOREIGN.iter().find(|(name, _)| *name == last_part(path))?;
    let tried =
        cx.calls().filter(|it| it.trail.steps().any(|it| std::ptr::eq(it, step))).collect_vec();
    let request =
        tried.iter().find_map(|it| Request::of(it).filter(|it| it.call.function.is_some()))?;
    let is_harmless = |it: &&'a Call<'a>| match Request::of(it) {
        Some(request) => request.is_streamed() == Some(false),
        None => {
            it.callee.function().is_some() && !it.is_opaque()
                || it.receiver.is_some_and(|it| it.ty().is_str() || it.list().is_some())
                || matches!(it.name, "print" | "loads")
        }
    };
    let is_covered = handlers.iter().any(|it| {
        it.types.is_empty()
            || it.types.iter().any(|it| {
                it.external() == Some("builtins.Exception")
                    || package(*it).is_some()
                        && class.site() != it.site()
                        && !it.site().text().ends_with("RateLimitError")
            })
    });
    if is_covered
        || !tried.iter().all(is_harmless)
        || site.file.text().contains("signal")
        || step.site.text().contains("raise ") && step.site.text().matches(site.text()).count() > 1
    {
        return None;
    }
    cx.report(
        CHECK,
        site,
        format!("The request raises `{own}`, which is no `{}`", last_part(path)),
    )
    .related(request.call.name_site(), "the request")
    .fix(replacement(site, request.api.package(), own));
    Some(())
}
