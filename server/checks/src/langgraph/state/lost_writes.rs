//! Assignments to the state that LangGraph never sees.

use itertools::Itertools;
use selfheal_python::Ranged;
use selfheal_python::ast::CmpOp;
use selfheal_python::flow::{Event, EventKind, Kind, Value};
use selfheal_rules::Severity;

use super::needs::may_be_needed;
use crate::langgraph::edits::{is_within, read_key, replace_step, spell};
use crate::langgraph::model::{Access, Action, Graph, Model, Outcome, Router, START, Write};
use crate::{Context, Edit, Fix, edit};

/// `state-write-in-router`
pub fn in_router<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for (graph, router) in model.routers() {
        let Some(action) = &router.action else { continue };
        // It may be preparing a payload, or be called by a node that keeps the change.
        let is_also_node = model.actions().any(|(.., it)| {
            it.function.site == action.function.site
                || it.run.calls().any(|it| {
                    it.callee.function().is_some_and(|it| it.site == action.function.site)
                })
        });
        if is_also_node || action.run.calls().any(|it| it.is("langgraph.Send")) {
            continue;
        }
        // A helper that other code calls too may have its writes for that.
        let is_shared = |event: &Event<'a>| {
            let own = action.function.text();
            let mut helpers = event.trail.functions().filter(|it| it.site != action.function.site);
            helpers.any(|it| {
                let calls = |text: &str| text.matches(&format!("{}(", it.name())).count();
                calls(it.site.file.text()) > 1 + calls(own).max(1)
            }) || graph
                .nodes
                .iter()
                .filter_map(|it| it.action.as_ref())
                .any(|it| it.assignments().any(|(it, _)| it.site == event.site))
        };
        let writes = action.assignments().filter(|(_, it)| graph.key(it.name).is_some());
        for (event, write) in writes.filter(|(it, _)| !is_shared(it)) {
            let message = format!(
                "A router cannot change the state, so this write to `{}` is discarded",
                write.name
            );
            let mut finding = cx.report("state-write-in-router", event.site, message);
            finding
                .related(router.path.site, "It is used as a router here")
                .fix(as_node(graph, router, action));
            if is_set_anew(graph, router, action, &write)
                || is_repeat(graph, router, &write)
                || is_own_default(action, event, &write)
                || !may_be_needed(cx, model, graph, write.name)
            {
                finding.severity(Severity::Hint);
            }
        }
    }
}

/// Whether the router alone reads the key, and its node writes that each time before it does.
fn is_set_anew<'a>(
    graph: &Graph<'a>,
    router: &Router<'a>,
    own: &Action<'a>,
    write: &Write<'a>,
) -> bool {
    let mut others = graph.actions().filter(|it| it.function.site != own.function.site);
    write.value.truth() == Some(false)
        && graph.node(router.from.name).is_some_and(|it| it.always_writes(write.name))
        && !others.any(|it| it.reads_key(write.name))
}

/// Whether the router fills in a missing key with an empty value, for its own reads.
fn is_own_default<'a>(action: &Action<'a>, event: &Event<'a>, write: &Write<'a>) -> bool {
    let is_missing = |(test, holds): (Value<'a>, bool)| {
        matches!(*test.kind(), Kind::Compare(key, CmpOp::NotIn, state)
            if holds && key.str() == Some(write.name) && action.is_state(state))
    };
    matches!(write.site.text(), "{}" | "[]" | "0" | "None" | "False")
        && event.trail.branches().any(is_missing)
}

/// Whether the router's node writes the same text under the same key.
fn is_repeat<'a>(graph: &Graph<'a>, router: &Router<'a>, write: &Write<'a>) -> bool {
    let mut earlier = graph.node(router.from.name).into_iter().flat_map(|it| it.writes());
    write.value.str().is_some()
        && earlier.any(|it| it.name == write.name && it.value.str() == write.value.str())
}

/// Calls the router from a node of its own, which returns the changes along with the route.
fn as_node<'a>(graph: &Graph<'a>, router: &Router<'a>, action: &Action<'a>) -> Option<Fix> {
    let site = router.call.site;
    let name = action.function.def()?.name.trim_start_matches('_');
    let supplied = action.run.parameters.iter().skip(1).map(|it| it.site().text()).collect_vec();
    let is_plain = action.wrapper.is_none()
        && supplied.iter().all(|it| matches!(*it, "config" | "runtime" | "store"));
    let writes = action.assignments().collect_vec();
    let keys = writes.iter().map(|(_, it)| it.name).unique().collect_vec();
    if !is_plain || graph.node(name).is_some() || !keys.iter().all(|it| graph.replaces(it)) {
        return None;
    }
    let always_sets = |key: &&str| {
        writes.iter().any(|(event, it)| it.name == *key && event.trail.branches().next().is_none())
    };
    let access = graph.state.access;
    let update = if access == Access::Attribute || keys.iter().all(always_sets) {
        let entry = |key: &&str| {
            format!("{}: {}", edit::quoted(site, key), read_key("state", access, site, key))
        };
        keys.iter().map(entry).join(", ")
    } else {
        let keys = keys.iter().map(|key| edit::quoted(site, key)).join(", ");
        format!("key: state[key] for key in [{keys}] if key in state")
    };
    let (command, import) = edit::import(site, "langgraph.types", "Command")?;
    let (source, start) = match router.from.name {
        START => spell(site, START)?,
        _ => (router.from.site.text().into(), None),
    };
    let map = router.map.as_ref().and_then(|it| it.argument).filter(|it| it.value.list().is_none());
    let goto = map.map_or("choice".into(), |it| format!("{}[choice]", it.site.text()));
    let (def, wait) =
        if action.function.is_async() { ("async def", "await ") } else { ("def", "") };
    let label = edit::quoted(site, name);
    let (taken, passed): (String, String) =
        supplied.iter().map(|it| (format!(", {it}"), format!(", {it}={it}"))).unzip();
    let lines = [
        format!("{def} {name}_node(state{taken}):"),
        format!("    choice = {wait}{}(state{passed})", router.path.site.text()),
        format!("    return {command}(update={{{update}}}, goto={goto})\n\n"),
    ];
    let steps = [format!("add_node({label}, {name}_node)"), format!("add_edge({source}, {label})")];
    let define = edit::insert_statement_before(site, &lines.join("\n"))?;
    let edits = import.into_iter().chain(start).chain([define, replace_step(router.call, &steps)]);
    Some(Fix::guess("Route from a node, which can update the state", edits))
}

/// `state-mutated-not-returned`
pub fn not_returned<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for (graph, _, action) in model.actions().filter(|(.., action)| !action.shares_state()) {
        for (event, write) in action.assignments().filter(|(_, it)| graph.key(it.name).is_some()) {
            let is_later = |it: &&Outcome<'a>| {
                let is_before =
                    it.site != action.function.site && it.site.end() <= event.site.start();
                !(it.trail.excludes(event.trail) || is_before && is_within(action, event.site))
            };
            let later = action.outcomes.iter().filter(is_later).collect_vec();
            let keeps =
                |it: &&Outcome| it.is_open || it.whole.is_some() || it.write(write.name).is_some();
            let builds_on_old = write.value.depends_on(|it| action.key_of(it) == Some(write.name));
            let is_scratch = !builds_on_old
                && action
                    .reads()
                    .any(|it| it.name == write.name && it.site.start() > event.site.end());
            let changes_old = action.key_of(write.value) == Some(write.name)
                || graph.key(write.name).is_some_and(|it| it.is_list())
                    && event.site.statement().is_some_and(|it| it.is_aug_assign_stmt());
            let is_parent_update =
                later.iter().any(|it| it.command().is_some_and(|it| it.keyword("graph").is_some()));
            // Another node's function may be called for this node's own use.
            let is_anothers = graph.writes().any(|(_, it)| {
                it.name == write.name
                    && !is_within(action, event.site)
                    && edit::is_in_same_function(it.site, event.site)
            });
            if later.is_empty()
                || is_anothers
                || later.iter().any(keeps)
                || is_scratch
                || changes_old
                || is_parent_update
            {
                continue;
            }
            let edits = later
                .iter()
                .map(|it| with_key(graph, action, it, &write))
                .collect::<Option<Vec<_>>>();
            let is_always_set = later.iter().all(|it| !event.trail.is_conditional_since(it.trail));
            let edits = edits.filter(|_| {
                graph.replaces(write.name)
                    && (is_always_set || builds_on_old || graph.state.access == Access::Attribute)
            });
            let message = format!(
                "`{}` is changed but not returned, so the graph keeps its old value",
                write.name
            );
            let mut finding = cx.report("state-mutated-not-returned", event.site, message);
            finding.fix(edits.map(|edits| Fix::guess(format!("Return `{}`", write.name), edits)));
            if is_cache(action, event, &write) {
                finding.severity(Severity::Hint);
            }
        }
    }
}

/// Whether a helper stores what it works out only if the key is empty, and returns it either way.
fn is_cache<'a>(action: &Action<'a>, event: &Event<'a>, write: &Write<'a>) -> bool {
    let gives_it = |it: &Event<'a>| matches!(it.kind, EventKind::Return(value) if value.options().any(|it| it == write.value));
    event.trail.has_tested_any(|it| action.key_of(it) == Some(write.name))
        && action.run.events.iter().any(gives_it)
}

fn with_key<'a>(
    graph: &Graph<'a>,
    action: &Action<'a>,
    outcome: &Outcome<'a>,
    write: &Write<'a>,
) -> Option<Edit> {
    let Kind::Parameter(state, _) = action.state?.kind() else { return None };
    let read = |name| read_key(state, graph.state.access, write.key_site, name);
    let update =
        outcome.command().and_then(|it| it.keyword("update")).map_or(outcome.value, |it| it.value);
    if update.dict().is_some() {
        return is_within(action, update.site())
            .then(|| edit::add_entry(update, write.name, &read(write.name)))?;
    }
    // Where nothing is returned, all the changes go into one new `return`.
    let is_sure = |(event, it): &(&Event<'a>, Write<'a>)| {
        graph.replaces(it.name)
            && (it.name == write.name || !event.trail.is_conditional_since(outcome.trail))
    };
    let names = action.assignments().filter(is_sure).map(|(_, it)| it.name).unique();
    let entries =
        names.map(|it| format!("{}: {}", edit::quoted(write.key_site, it), read(it))).join(", ");
    let code = format!("return {{{entries}}}");
    if outcome.site == action.function.site {
        let last = outcome.site.at(action.function.def()?.body.last()?);
        return Some(edit::replace(
            last.after(),
            format!("{}{}{code}", edit::newline(last.file), edit::indent(last)),
        ));
    }
    update
        .is_none()
        .then(|| Some(edit::replace(outcome.site.at(outcome.site.statement()?), code)))?
}
