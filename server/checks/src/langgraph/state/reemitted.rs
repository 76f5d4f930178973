//! `reducer-reemits-state`

use itertools::Itertools;
use selfheal_python::ast::Expr;
use selfheal_python::flow::{Kind, Value};
use selfheal_rules::Severity;

use super::needs::{actions_after, is_only_picked_from, reads_by_caller};
use super::only_new::{appends, only_changes, only_new};
use super::resets::{is_trimmed, overwrite};
use crate::langgraph::edits::{is_within, read_key};
use crate::langgraph::model::{
    Action, Compiled, Graph, Key, Model, Node, Read, Reducer, Write, carries,
};
use crate::{Context, Fix, edit};

pub fn check<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for (graph, node, action) in
        model.actions().filter(|(graph, node, _)| !graph.may_be_sent(node.name.name))
    {
        let seen = node.input.as_ref().or(action.schema.as_ref()).unwrap_or(&graph.state);
        let added =
            seen.names().filter_map(|name| graph.key(name)).filter(|it| it.reducer == Reducer::Add);
        for key in added.filter(|it| {
            may_be_filled(model, graph, node, it.name) || !appends(action, it.name).is_empty()
        }) {
            for outcome in &action.outcomes {
                let (site, what, fix) = match outcome.write(key.name) {
                    Some(write)
                        if is_trimmed(write.value, &|it| action.key_of(it) == Some(key.name)) =>
                    {
                        (write.site, "This holds old items", overwrite(cx, write.site))
                    }
                    Some(write) if action.carries(write.value, key.name) => {
                        let is_reordered = write.site.text().contains("set(")
                            || write.value.site().text().contains("set(");
                        let fix = only_new(action, write).filter(|_| !is_reordered);
                        (
                            write.site,
                            "This holds the old value",
                            fix.or_else(|| {
                                overwrite(cx, write.site).filter(|_| {
                                    write.value.options().count() == 1
                                        && action.key_of(write.value).is_none()
                                })
                            })
                            .or_else(|| unchanged(action, write)),
                        )
                    }
                    Some(write)
                        if write.value.call().is_some_and(|it| {
                            it.callee.external() == Some("builtins.sorted")
                                && it
                                    .arguments
                                    .first()
                                    .is_some_and(|it| action.carries(it.value, key.name))
                        }) =>
                    {
                        (write.site, "This holds the old value", overwrite(cx, write.site))
                    }
                    Some(write) if is_passed_through(model, action, write) => (
                        write.site,
                        "The result holds the old value",
                        after_old(graph, action, write),
                    ),
                    None if outcome.whole.is_some() && !outcome.is_open => (
                        outcome.site,
                        "This returns the old value",
                        only_changes(graph, action, outcome),
                    ),
                    _ => continue,
                };
                let message =
                    format!("{what} of `{}`, which its reducer adds a second time", key.name);
                let mut finding = cx.report("reducer-reemits-state", site, message);
                if let Some(field) = key.field {
                    finding.related(field.site, "The reducer is declared here");
                }
                if !is_filled_by_run(model, graph, node, key.name)
                    && appends(action, key.name).is_empty()
                    && is_run_once(model, graph)
                    || is_never_filled(model, graph, key.name)
                    || is_unseen(cx, model, graph, node, key.name)
                {
                    finding.severity(Severity::Hint);
                }
                finding.fix(fix);
            }
        }
    }
}

/// Whether no node and no caller that is seen puts anything under a key.
fn is_never_filled<'a>(model: &Model<'a>, graph: &Graph<'a>, name: &str) -> bool {
    let mut given = model.invocations_of(graph).flat_map(|it| it.given());
    name != "messages"
        && graph.nodes.iter().all(|it| it.subgraph().is_none())
        && !graph.writes().any(|(_, it)| it.name == name)
        && !graph.actions().any(|it| it.reads_key(name))
        && !given.any(|it| it.name == name && it.value.truth() != Some(false))
}

/// Whether no later node, and no caller, can notice the repeats.
fn is_unseen<'a>(
    cx: &Context<'a>,
    model: &Model<'a>,
    graph: &Graph<'a>,
    node: &Node<'a>,
    name: &str,
) -> bool {
    let notices = |action: Option<&Action<'a>>| {
        action.is_none_or(|it| {
            it.shares_state() || it.reads().any(|it| it.name == name && !ignores_repeats(&it))
        })
    };
    let runs = model.calls_on(graph);
    !graph.is_open
        && !actions_after(graph, node).into_iter().any(notices)
        && is_only_picked_from(cx, &runs)
        && reads_by_caller(cx, &runs, name).all(|it| ignores_repeats(&it))
}

/// Whether a read only adds to the list, takes its last item, or makes a set of it.
fn ignores_repeats(read: &Read) -> bool {
    match read.site.parent() {
        Some(Expr::Attribute(it)) => matches!(it.attr.as_str(), "append" | "extend"),
        Some(Expr::Subscript(it)) => read.site.at(&*it.slice).text() == "-1",
        Some(Expr::Call(it)) => it.func.as_name_expr().is_some_and(|it| it.id == "set"),
        _ => false,
    }
}

/// Whether a script's one run is all that a graph gets, so that its thread starts empty.
fn is_run_once<'a>(model: &Model<'a>, graph: &Graph<'a>) -> bool {
    let run = model.invocations_of(graph).filter(|it| it.is_run()).exactly_one().ok();
    run.is_some_and(|it| it.call.trail.root().function().is_none() && !it.call.trail.is_in_loop())
}

/// The same for a caller that sends back what it read from the thread.
pub fn by_caller<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for outside in
        model.outside_writes().filter(|it| it.key.is_some_and(|it| it.reducer == Reducer::Add))
    {
        let (invocation, write) = (outside.invocation, &outside.write);
        let (compiled, config) =
            (&invocation.compiled, invocation.config().map(|it| it.value.identity()));
        let is_on_thread = |value: Value<'a>| {
            model
                .invocation_of(value)
                .is_some_and(|it| it.config().map(|it| it.value.identity()) == config)
        };
        let is_old = |it: Value<'a>| {
            model.saved_key(compiled, it) == Some(write.name) && it.depends_on(is_on_thread)
        };
        if !compiled.has_saver() || !carries(write.value, &is_old) {
            continue;
        }
        let message = format!(
            "This holds the old value of `{}`, which its reducer adds a second time",
            write.name
        );
        let sum = write
            .site
            .expression()
            .and_then(Expr::as_bin_op_expr)
            .filter(|it| it.right.is_list_expr() && !is_trimmed(write.value, &is_old));
        let only_new = sum.map(|it| {
            Fix::guess(
                "Send only what is new",
                [edit::replace(write.site, write.site.at(&*it.right).text())],
            )
        });
        cx.report("reducer-reemits-state", write.site, message)
            .fix(only_new.or_else(|| overwrite(cx, write.site)));
    }
}

/// Whether a write is the same key of the result of a graph that was given the old items.
fn is_passed_through<'a>(model: &Model<'a>, action: &Action<'a>, write: &Write<'a>) -> bool {
    let Kind::Item(result, key) = *write.value.kind() else { return false };
    let Some((inner, name)) = model.invocation_of(result).zip(key.str()) else { return false };
    let is_given = inner.input().is_some_and(|it| action.is_state(it.value) && name == write.name)
        || inner
            .given()
            .iter()
            .any(|it| it.name == name && action.key_of(it.value) == Some(write.name));
    let grows = |it: Key| matches!(it.reducer, Reducer::Add | Reducer::Messages);
    is_given
        && model.graph_of(&inner.compiled).is_none_or(|it| it.input_schema().key(name).is_some())
        && model.key_of(&inner.compiled, name).is_some_and(grows)
}

/// Drops an entry that only repeats the state's.
fn unchanged<'a>(action: &Action<'a>, write: &Write<'a>) -> Option<Fix> {
    let display = write.key_site.parent().filter(|it| {
        it.is_dict_expr()
            && action.assignments().next().is_none()
            && write.value.options().all(|it| action.key_of(it).is_some())
    })?;
    Some(Fix::guess(
        "Leave it out",
        [edit::remove_part(write.key_site.at(display), write.key_site)?],
    ))
}

fn after_old<'a>(graph: &Graph<'a>, action: &Action<'a>, write: &Write<'a>) -> Option<Fix> {
    graph.key(write.name).filter(|it| it.is_list() && is_within(action, write.site))?;
    let old = read_key(action.state?.site().text(), graph.state.access, write.site, write.name);
    Some(Fix::guess(
        "Return only what is new",
        [edit::append(write.site, &format!("[len({old}) :]"))],
    ))
}

pub fn may_be_filled<'a>(
    model: &Model<'a>,
    graph: &Graph<'a>,
    node: &Node<'a>,
    name: &str,
) -> bool {
    let compiled = graph.compile.and_then(|it| Compiled::of(it.result()?));
    compiled.is_some_and(|it| it.checkpointer().is_some())
        || is_filled_by_run(model, graph, node, name)
}

/// Whether the input, or a node before this one, may have given a key items.
pub fn is_filled_by_run<'a>(
    model: &Model<'a>,
    graph: &Graph<'a>,
    node: &Node<'a>,
    name: &str,
) -> bool {
    let writers = graph.writes().filter(|(_, it)| it.name == name).map(|(it, _)| it);
    let subgraphs = model.subgraphs().filter(|(parent, _, inner)| {
        std::ptr::eq(*parent, graph) && inner.writes().any(|(_, it)| it.name == name)
    });
    let mut writers = writers.chain(subgraphs.map(|(_, it, _)| it));
    let mut given = model.invocations_of(graph).flat_map(|it| it.given());
    name == "messages"
        || writers.any(|it| graph.reachable(it.name.name).has(node.name.name))
        || given.any(|it| it.name == name && it.value.truth() != Some(false))
}
