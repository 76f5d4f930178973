//! `tool-results-out-of-step`: the turn that calls tools must come once, and then every result.

use selfheal_python::ast::Stmt;
use selfheal_python::flow::{Call, EventKind, Kind, Run, Site, Step, StepKind, Trail, Value};
use selfheal_python::{Ranged, TextRange, TextSize};

use super::first_call::{from_here, may_call_several};
use super::history::{Addition, Lineage, answered_id, role};
use super::reply::{MESSAGE, Part, TOOL_CALL, is_attribute};
use super::request::{Api, Request};
use crate::{Context, Edit, Fix, edit};

pub const CHECK: &str = "tool-results-out-of-step";

pub fn check<'a>(cx: &Context<'a>) {
    for run in cx.runs.iter().filter(|run| run.calls().any(|it| it.keyword("tools").is_some())) {
        let additions = Addition::all(run);
        for turn in &additions {
            let Some(request) = whole_turn(turn).filter(|it| !it.lacks("tools")) else { continue };
            let history = Lineage::of(turn.list);
            let is_sender =
                |it: &Request<'a>| it.history().is_some_and(|it| history.meets(it.value));
            let senders: Vec<_> = run.calls().filter_map(Request::of).filter(is_sender).collect();
            let is_its = |it: &&Addition<'a>| {
                answered_id(it.turn).and_then(Part::of).is_some_and(|it| it.is_from(request))
            };
            if !senders.is_empty() {
                super::skipped::check(cx, &additions, request);
            }
            match additions.iter().find(is_its) {
                _ if senders.is_empty() => None,
                Some(result) if may_call_several(request) => repeated(cx, turn, request)
                    .or_else(|| asked_early(cx, request, turn, result, &senders))
                    .or_else(|| only_last(cx, result))
                    .or_else(|| cut_short(cx, request, result)),
                Some(_) => None,
                None => unanswered(cx, run, &additions, turn, request, &senders),
            };
        }
    }
}

/// The request whose whole reply, with all its calls, an addition records.
fn whole_turn<'a>(addition: &Addition<'a>) -> Option<Request<'a>> {
    let turn = addition.turn;
    let dumped = turn
        .call()
        .filter(|it| matches!(it.name, "model_dump" | "to_dict"))
        .and_then(|it| it.receiver);
    let held = dumped.or(turn.get("tool_calls")).or(turn.get("content")).unwrap_or(turn);
    let part = Part::of(held)?;
    let paths = [MESSAGE, super::reply::TOOL_CALLS, ".content", ".output"];
    part.request.filter(|_| paths.contains(&part.path.as_str()))
}

/// The `for` over a reply's calls that lies round a place, if it does not stop at the first.
pub fn call_loop<'a>(trail: Trail<'a>, request: Request<'a>) -> Option<&'a Step<'a>> {
    let is_over_calls = |over: Value<'a>| {
        let part = match over.list() {
            Some(_) => over.operands().first().and_then(|it| Part::of(*it)),
            None => Part::of(over),
        };
        part.is_some_and(|it| it.is_from(request) && !it.path.ends_with("choices"))
    };
    trail.since(request.call.trail).find(|step| {
        matches!(step.kind, StepKind::Loop(Some(over)) if is_over_calls(over))
            && step
                .site
                .statement()
                .is_some_and(|it| it.is_for_stmt() && it.range() == step.site.range)
    })
}

fn repeated<'a>(cx: &Context<'a>, turn: &Addition<'a>, request: Request<'a>) -> Option<()> {
    let looped = call_loop(turn.trail, request)?;
    let mut inner = turn.trail.steps().take_while(|it| !std::ptr::eq(*it, looped));
    let is_once = inner.any(|step| match step.kind {
        StepKind::If { test, .. } | StepKind::Guard { test, .. } => {
            !test.depends_on(|it| is_attribute(it, "type") || is_attribute(it, "name"))
        }
        _ => false,
    });
    let is_fresh = turn.list.trail().steps().any(|it| std::ptr::eq(it, looped));
    if is_once || is_fresh || !looped.site.contains(turn.site) {
        return None;
    }
    // The other APIs loop over a reply's text too, which then would be added twice.
    let has_calls =
        request.api == Api::Chat || turn.trail.has_tested_any(|it| is_attribute(it, "stop_reason"));
    let edits =
        edit::hoist(turn.site.at(turn.site.statement()?), looped.site).filter(|_| has_calls);
    cx.report(CHECK, turn.site, "The whole turn is added for each of its calls, which the API rejects when there are several")
        .related(request.call.name_site(), "this request allows parallel calls")
        .fix(edits.map(|it| Fix::guess("Add it once, before the loop", it)));
    Some(())
}

fn asked_early<'a>(
    cx: &Context<'a>,
    request: Request<'a>,
    turn: &Addition<'a>,
    result: &Addition<'a>,
    senders: &[Request<'a>],
) -> Option<()> {
    let looped = call_loop(result.trail, request).filter(|it| !it.site.contains(turn.site))?;
    let is_within = |it: &&Request<'a>| {
        it.call.trail.steps().any(|it| std::ptr::eq(it, looped))
            && !it.call.trail.excludes(result.trail)
    };
    let next = senders.iter().find(is_within)?.call;
    let at = std::iter::once(next)
        .chain(next.trail.calls())
        .find(|it| looped.site.contains(it.site))?
        .site;
    cx.report(CHECK, at, "The model is asked again after the first result, and the API rejects the calls that have none yet")
        .related(request.call.name_site(), "this request allows parallel calls")
        .fix(after_loop(at, looped.site, result.site).map(|it| Fix::guess("Ask after the loop", [it])));
    Some(())
}

/// Moves the end of a loop's body, from the statement round a place, out of the loop.
fn after_loop(at: Site, looped: Site, result: Site) -> Option<Edit> {
    let header = looped.statement()?.as_for_stmt()?;
    let tail = from_here(at)
        .filter(|it| it.last().map(|it| it.range()) == header.body.last().map(Ranged::range))?;
    let whole = at.at(tail[0].range().cover(header.range));
    let moved = at.at(tail[0].range().cover(tail.last()?.range()));
    let needs_call = tail
        .iter()
        .any(|it| edit::names(at.at(*it), false).contains(&at.at(&*header.target).text()));
    let is_plain =
        tail.len() < header.body.len() && header.orelse.is_empty() && whole.contains(moved);
    if needs_call || !is_plain || moved.contains(result) {
        return None;
    }
    reindented(moved, edit::indent(looped))
}

fn reindented(statements: Site, indent: &str) -> Option<Edit> {
    let (old, newline) = (edit::indent(statements), edit::newline(statements.file));
    let start = statements.start() - TextSize::of(old);
    let whole = statements.at(TextRange::new(start, statements.end()));
    let line =
        |line: &str| line.strip_prefix(old).map_or(line.to_owned(), |it| format!("{indent}{it}"));
    let lines: Vec<_> = whole.text().lines().map(line).collect();
    (!whole.text().contains("\"\"\"")).then(|| edit::replace(whole, lines.join(newline)))
}

fn cut_short<'a>(cx: &Context<'a>, request: Request<'a>, result: &Addition<'a>) -> Option<()> {
    let looped = call_loop(result.trail, request)?.site;
    let around = result.site.statements();
    around
        .iter()
        .rfind(|it| it.is_for_stmt() || it.is_while_stmt())
        .filter(|it| looped.at(**it) == looped)?;
    let is_any_call = result.trail.branches().take(1).all(|(test, _)| {
        !looped.contains(test.site()) || test.depends_on(|it| is_attribute(it, "type"))
    });
    let stop = result
        .site
        .at(*from_here(result.site)?.last().filter(|it| it.is_break_stmt() && is_any_call)?);
    cx.report(
        CHECK,
        stop,
        "The loop ends after the first result, and the API rejects the calls that have none",
    )
    .related(request.call.name_site(), "this request allows parallel calls")
    .fix(edit::remove_statement(stop).map(|it| Fix::guess("Go on to the other calls", [it])));
    Some(())
}

/// The result is written after the loop, from the variables of its last round.
fn only_last<'a>(cx: &Context<'a>, result: &Addition<'a>) -> Option<()> {
    let id = answered_id(result.turn)?;
    let Kind::Attribute(call, _) = *id.kind() else { return None };
    let call = call.options().find(|it| matches!(it.kind(), Kind::Element(_)))?;
    let looped = call_loop(call.trail(), Part::of(id)?.request?)?.site;
    let is_after =
        |it: Site<'a>| edit::is_in_same_function(it, looped) && it.start() > looped.end();
    let holder = result.turn.get("content").and_then(Value::list).map(|it| it.entries());
    // The first loop may only pick out the calls, for a second one to answer.
    let is_looped = |site: Site<'a>| {
        looped.contains(site)
            || site.statements().iter().any(|it| it.is_for_stmt() && is_after(site.at(*it)))
    };
    let is_gathered = is_looped(result.site)
        || holder.is_some_and(|it| it.iter().any(|it| !it.is_certain || is_looped(it.site)));
    let is_single = result.site.text().contains(".append(");
    if !is_after(result.site)
        || !is_single
        || is_gathered
        || !is_after(result.turn.site()) && Part::of(id)?.api == Api::Messages
    {
        return None;
    }
    let body = &looped.statement()?.as_for_stmt()?.body;
    let follows = from_here(looped)?.get(1).is_some_and(|it| looped.at(*it).contains(result.site));
    let is_flat = Part::of(call)?.path == TOOL_CALL
        && result.site.statement().is_some_and(Stmt::is_expr_stmt);
    let edit = reindented(result.site, edit::indent(looped.at(body.first()?)))
        .filter(|_| follows && is_flat && edit::indent(result.site) == edit::indent(looped));
    cx.report(CHECK, result.site, "Only one call gets a result, since this lies after the loop, and the API rejects the others")
        .related(call.site(), "the loop over the calls")
        .fix(edit.map(|it| Fix::guess("Add a result for each call", [it])));
    Some(())
}

/// The calls are run, but their results are dropped or come back as ordinary turns.
fn unanswered<'a>(
    cx: &Context<'a>,
    run: &Run<'a>,
    additions: &[Addition<'a>],
    turn: &Addition<'a>,
    request: Request<'a>,
    senders: &[Request<'a>],
) -> Option<()> {
    let history = Lineage::of(turn.list);
    let used = run.events.iter().find(|it| {
        matches!(it.kind, EventKind::Attribute { owner, name: "arguments" | "input" }
            if Part::of(owner).is_some_and(|it| it.is_from(request)) && !it.trail.excludes(turn.trail))
    })?;
    let is_later = |it: &Request<'a>| {
        let time = run
            .events
            .iter()
            .position(|event| event.call().is_some_and(|call| std::ptr::eq(call, it.call)));
        time > Some(turn.time) && !it.call.trail.excludes(used.trail)
            || it.call.trail.is_conditional_since(turn.list.trail()) && it.call.trail.is_in_loop()
    };
    let others: Vec<_> =
        additions.iter().filter(|it| it.time > turn.time && history.meets(it.list)).collect();
    let is_plain = |it: &&Addition<'a>| {
        let is_text = it.turn.get("content").is_some_and(|it| it.ty().is_str());
        role(it.turn).is_some_and(|it| it != "tool")
            && answered_id(it.turn).is_none()
            && (is_text || request.api != Api::Messages)
    };
    let may_answer = |call: &'a Call<'a>| {
        let is_relevant = |it: Value<'a>| {
            history.lists.contains(&it.identity())
                || Part::of(it).is_some_and(|it| it.path.ends_with("id") || it.path.ends_with("[]"))
        };
        Request::of(call).is_none() && call.arguments.iter().any(|it| is_relevant(it.value))
    };
    let knows_results = ["tool_call_id", "tool_use_id", "function_call_output"]
        .iter()
        .any(|it| turn.site.file.text().contains(it));
    if knows_results
        || !senders.iter().any(is_later)
        || !others.iter().all(is_plain)
        || run.calls().any(may_answer)
    {
        return None;
    }
    let stand_in = others.iter().find(|it| call_loop(it.trail, request).is_some());
    let fix = stand_in.filter(|_| request.api == Api::Chat).and_then(|it| {
        let header = call_loop(it.trail, request)?.site;
        let call = header.at(&*header.statement()?.as_for_stmt()?.target).text();
        let role = edit::rename_key(it.turn.get("role")?.site(), "tool")?;
        Some(Fix::guess(
            "Send it as the call's result",
            [role, edit::add_entry(it.turn, "tool_call_id", &format!("{call}.id"))?],
        ))
    });
    cx.report(CHECK, stand_in.map_or(turn.site, |it| it.site), "The turn with the tool calls is sent back with no result that names them, which the API rejects")
        .pattern("AOO")
        .related(used.site, "a call is read here")
        .fix(fix);
    Some(())
}
