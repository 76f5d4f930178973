//! `missing-reducer`

use itertools::Itertools;
use selfheal_python::ast::Expr;
use selfheal_python::flow::{Call, Kind};

use super::reducers::misplaced;
use crate::Context;
use crate::langgraph::edits::add_reducer;
use crate::langgraph::model::{
    Action, Graph, Invocation, Key, Model, Node, Reducer, Role, Schema, Write,
};
use crate::langgraph::threads::clues::{fresh_source, is_turn};
use crate::testing::is_test_file;

type Writes<'a, 'g> = [(&'g Node<'a>, &'g Write<'a>)];

pub fn check<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for graph in &model.graphs {
        for key in graph
            .state
            .keys
            .iter()
            .filter(|it| (it.is_list() || it.is_dict()) && graph.replaces(it.name))
        {
            let writes = graph.writes().filter(|(_, it)| it.name == key.name).collect_vec();
            let is_history = key.holds_messages()
                || key
                    .name
                    .split('_')
                    .any(|it| ["history", "transcript", "conversation", "log"].contains(&it));
            let reason =
                (is_history && key.is_list()).then(|| lost_history(model, graph, key, &writes));
            let reason = reason
                .flatten()
                .or_else(|| lost_items(graph, key, &writes))
                .or_else(|| lost_turns(model, graph, key, &writes))
                .or_else(|| lost_entries(graph, key, &writes));
            let Some((reason, field)) = reason.zip(key.field) else { continue };
            if misplaced(cx, field).is_some() || has_twin(model, graph, key) {
                continue;
            }
            let message = format!("`{}` has no reducer, so {reason}", key.name);
            let mut finding = cx.report("missing-reducer", field.site, message);
            if let Some((_, write)) = writes.first() {
                finding.related(write.site, "This replaces the value");
            }
            if field.annotation.depends_on(|it| it.pieces().is_some()) {
                finding.pattern("CDT");
            }
            finding.fix(add_reducer(key));
        }
    }
}

/// Whether the same nodes also run on a state that has the reducer, so that the two are compared.
fn has_twin<'a>(model: &Model<'a>, graph: &Graph<'a>, key: &Key<'a>) -> bool {
    let functions = |it: &Graph<'a>| it.actions().map(|it| it.function.site).collect_vec();
    model.graphs.iter().any(|other| {
        other.key(key.name).is_some_and(|it| it.reducer != Reducer::None)
            && functions(other) == functions(graph)
    })
}

/// Whether a write is a list of new items alone.
fn is_fresh<'a>(node: &Node<'a>, write: &Write<'a>) -> bool {
    let Some(action) = &node.action else { return false };
    let is_old = |value| {
        action.key_of(value) == Some(write.name)
            || matches!(*value.kind(), Kind::Item(of, _) if action.key_of(of) == Some(write.name))
    };
    let lists = write
        .value
        .options()
        .map(|it| it.list().filter(|it| !it.is_open()))
        .collect::<Option<Vec<_>>>();
    let items = lists.into_iter().flatten().flat_map(|it| it.entries()).collect_vec();
    !items.is_empty()
        && !items.iter().any(|it| is_old(it.value))
        && !action.carries(write.value, write.name)
}

fn lost_history<'a>(
    model: &Model<'a>,
    graph: &Graph<'a>,
    key: &Key<'a>,
    writes: &Writes<'a, '_>,
) -> Option<String> {
    let is_looped = |node: &Node<'a>| graph.reachable(node.name.name).has(node.name.name);
    let answers_here = |node: &&Node<'a>| {
        let named = |call: &Call<'a>| {
            call.keyword("messages_key").map_or(Some("messages"), |it| it.value.str())
        };
        node.tool_node().and_then(named) == Some(key.name)
    };
    if graph.nodes.iter().filter(answers_here).any(is_looped) {
        return Some("the tool results replace the whole history".into());
    }
    // A test's own graph has a saver to pause with, and no conversation to keep.
    let is_saved = graph.has_saver() && !key.field.is_some_and(|it| is_test_file(it.site.file));
    let are_fresh = !writes.is_empty() && writes.iter().all(|(node, write)| is_fresh(node, write));
    let is_restarted = || {
        let reads_back = model.invocations_of(graph).any(|it| !it.is_run() || it.is_resume());
        key.name == "messages"
            && !writes.is_empty()
            && !reads_back
            && model.invocations_of(graph).any(|it| it.sends_one_message())
    };
    if is_saved && (are_fresh || is_restarted()) {
        return Some("each turn replaces the history that the checkpointer kept".into());
    }
    let (node, _) = writes.iter().find(|(node, _)| are_fresh && is_looped(node))?;
    Some(format!("`{}` replaces the history in each round", node.name.name))
}

/// New items are written, and replaced by others before anything has looked at them.
fn lost_items<'a>(graph: &Graph<'a>, key: &Key<'a>, writes: &Writes<'a, '_>) -> Option<String> {
    if !writes.iter().all(|(node, write)| is_fresh(node, write)) {
        return None;
    }
    let are_single = writes.iter().all(|(_, it)| it.value.items().is_some_and(|it| it.len() == 1));
    let consumes = |action: &Action<'a>| {
        let is_counted = |parent: &Expr| {
            let callee = parent.as_call_expr().and_then(|it| it.func.as_name_expr());
            callee.is_some_and(|it| it.id == "len")
        };
        let mut reads = action.reads().filter(|it| it.name == key.name);
        action.shares_state() || reads.any(|it| !it.site.parent().is_some_and(is_counted))
    };
    for first in writes.iter().map(|(node, _)| node.name.name).unique() {
        let (mut pending, mut seen) = (vec![first], Vec::new());
        while let Some(name) = pending.pop() {
            let mut routers = graph.routers.iter().filter(|it| it.from.name == name);
            if routers.any(|it| it.action.as_ref().is_none_or(consumes)) {
                continue;
            }
            // Whole results, unlike single entries, are often meant to be replaced on a retry.
            let next = if are_single {
                graph.successors(name).known
            } else {
                graph.certain_successors(name)
            };
            for node in next.iter().filter_map(|it| graph.node(it.name)) {
                let name = node.name.name;
                if seen.contains(&name)
                    || node.action.as_ref().is_none_or(|it| name != first && consumes(it))
                {
                    continue;
                }
                if node.always_writes(key.name) && (are_single || name != first) {
                    let earlier = if name == first {
                        "its earlier ones".into()
                    } else {
                        format!("those of `{first}`")
                    };
                    return Some(format!("the items of `{name}` replace {earlier}"));
                }
                seen.push(name);
                pending.push(name);
            }
        }
    }
    None
}

/// One item is written in each turn of a thread, in place of those of earlier turns.
fn lost_turns<'a>(
    model: &Model<'a>,
    graph: &Graph<'a>,
    key: &Key<'a>,
    writes: &Writes<'a, '_>,
) -> Option<String> {
    let [(node, write)] = writes else { return None };
    let is_single = is_fresh(node, write)
        && write.value.items()?.len() == 1
        && write.value.site() == write.site;
    let is_lasting = |it: &Invocation<'a>| {
        is_turn(it.call) && it.thread().is_some_and(|it| fresh_source(it.value).is_none())
    };
    let mut runs = model.invocations_of(graph).filter(|it| it.is_run());
    let is_given = model
        .invocations_of(graph)
        .any(|it| it.is_resume() || it.given().iter().any(|it| it.name == key.name));
    let is_steady = graph.are_writes_known() && node.action.as_ref()?.outcomes.len() == 1;
    (is_single && is_steady && graph.has_saver() && !is_given && runs.any(is_lasting))
        .then(|| "each turn replaces the items that the checkpointer kept".into())
}

/// Nodes that run one after the other each write entries of their own, and read none.
fn lost_entries<'a>(graph: &Graph<'a>, key: &Key<'a>, writes: &Writes<'a, '_>) -> Option<String> {
    let names = |write: &Write<'a>| {
        let dict = write.value.dict().filter(|it| !it.is_open() && write.is_certain)?;
        dict.entries()
            .iter()
            .map(|it| it.name())
            .collect::<Option<Vec<_>>>()
            .filter(|it| !it.is_empty())
    };
    let all = writes.iter().map(|(_, it)| names(it)).collect::<Option<Vec<_>>>()?;
    let reads = |name: &str| {
        graph.node(name).is_some_and(|it| {
            it.action.as_ref().is_none_or(|it| it.reads_key(key.name) || it.shares_state())
        })
    };
    let routed =
        graph.routers.iter().any(|it| it.action.as_ref().is_none_or(|it| it.reads_key(key.name)));
    let follows = |(first, next): &(&(&Node<'a>, _), &(&Node<'a>, _))| {
        graph.certain_successors(first.0.name.name).iter().map(|it| it.name).eq([next.0.name.name])
            && !reads(next.0.name.name)
    };
    let (first, next) = writes.iter().cartesian_product(writes).find(follows)?;
    (!routed && all.iter().flatten().all_unique()).then(|| {
        format!("the entries of `{}` replace those of `{}`", next.0.name.name, first.0.name.name)
    })
}

/// A tool writes its one item, in place of those of its earlier calls.
pub fn in_tools<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for (compiled, part) in model
        .all_parts()
        .filter(|(_, it)| it.role == Role::Tool && it.run.calls().any(|it| it.name == "Command"))
    {
        let own = || Some(Schema::of(cx.flow, compiled.call.keyword("state_schema")?.value));
        let Some(schema) = model.graph_of(compiled).map(|it| it.state.clone()).or_else(own) else {
            continue;
        };
        let outcomes =
            Action::of_function(cx.flow, part.function).map(|it| it.outcomes).unwrap_or_default();
        for write in outcomes.iter().filter(|it| it.command().is_some()).flat_map(|it| &it.writes) {
            let key = schema
                .key(write.name)
                .filter(|it| it.is_list() && it.reducer == Reducer::None && !it.holds_messages());
            let is_single = write.value.items().is_some_and(|it| it.len() == 1)
                && write.value.site() == write.site;
            if let Some((key, field)) = key.zip(key.and_then(|it| it.field)).filter(|_| is_single) {
                let message = format!(
                    "`{}` has no reducer, so each call of `{}` replaces the earlier items",
                    key.name,
                    part.function.name()
                );
                cx.report("missing-reducer", field.site, message)
                    .related(write.site, "This replaces the value")
                    .fix(add_reducer(key));
            }
        }
    }
}
