//! `undeclared-state-key`

use itertools::Itertools;
use selfheal_python::flow::{EventKind, Kind, Ty, Value};
use selfheal_python::library::Builtin;
use selfheal_rules::Severity;

use super::needs::{
    changes_nothing, is_always_empty, is_in_vain, is_lent, is_read, is_read_after, is_scratch,
    is_spare, is_work, may_be_needed, written_with,
};
use crate::langgraph::model::{Access, Graph, Model, Node, Schema, Write};
use crate::wording::{misspelling_of, nearest};
use crate::{Context, Fix, edit};

pub fn check<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for graph in &model.graphs {
        for (node, write) in graph.writes().filter(|(_, it)| is_undeclared(cx, graph, it.name)) {
            // A function may serve several graphs, each of which keeps the keys that it wants.
            let keeps = |other: &Graph<'a>| {
                other.key(write.name).is_some()
                    && other.writes().any(|(_, it)| it.key_site == write.key_site)
            };
            if model.graphs.iter().any(keeps) || reaches_router(graph, node, write.name) {
                continue;
            }
            let (name, state) = (write.name, graph.state.name);
            let message = format!("`{state}` has no key `{name}`, so this update is dropped");
            let mut finding = cx.report("undeclared-state-key", write.key_site, message);
            if let Some(class) = graph.state.class {
                finding.related(class.site, "The state is declared here");
            }
            let is_spare = is_spare(graph, node, write);
            let rename = intended_key(cx, model, graph, node, write, is_spare);
            let is_awaited = rename.as_ref().is_some_and(|(_, is_awaited)| *is_awaited);
            let is_idle = is_scratch(node, write)
                || !is_awaited && (is_spare || !is_work(cx, model, graph, node, write));
            if is_lent(node, write)
                || is_always_empty(graph, node, name)
                || changes_nothing(cx, model, graph, write) && !is_awaited
                || is_idle && !is_read_after(cx, model, graph, node, name)
            {
                finding.severity(Severity::Hint);
            }
            match rename {
                Some((rename, _)) => finding.pattern("FAN").fix(rename),
                None => finding.fix(declare(cx, model, graph, write)),
            };
        }
    }
}

/// The same for what a caller gives to `update_state`.
pub fn in_update<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for outside in model.outside_writes().filter(|it| it.invocation.is_update()) {
        let write = &outside.write;
        let graph = model.graph_of(&outside.invocation.compiled);
        let Some(graph) = graph.filter(|it| is_undeclared(cx, it, write.name)) else { continue };
        // The config may be that of a subgraph's checkpoint, and a router sees the whole update.
        let is_of_task = |it: Value| matches!(it.kind(), Kind::Attribute(_, "tasks"));
        if outside.invocation.config().is_some_and(|it| it.value.depends_on(is_of_task))
            || graph
                .nodes
                .iter()
                .any(|it| it.subgraph().is_some() || reaches_router(graph, it, write.name))
        {
            continue;
        }
        let fitting =
            graph.state.keys.iter().filter(|it| it.may_hold(write.value)).map(|it| it.name);
        let rename = nearest(write.name, fitting)
            .filter(|_| !is_read(cx, model, graph, write.name))
            .and_then(|key| {
                Some(Fix::guess(format!("Write `{key}`"), [edit::rename_key(write.key_site, key)?]))
            });
        let message = format!(
            "`{}` has no key `{}`, so this update is dropped",
            graph.state.name, write.name
        );
        cx.report("undeclared-state-key", write.key_site, message)
            .fix(rename.or_else(|| declaration(&graph.state, write.name, write.value.ty())));
    }
}

pub fn is_undeclared<'a>(cx: &Context<'a>, graph: &Graph<'a>, name: &str) -> bool {
    // A node that cannot be seen may bring a schema of its own, which is some class of the project.
    let is_hidden = |node: &Node| match &node.action {
        Some(action) => action.wrapped().is_some(),
        None => node.value.ty().class().is_none(),
    };
    let declares = |kind| matches!(kind, EventKind::Define(it) if matches!(it.kind(), Kind::Class(class) if class.field(name).is_some()));
    !name.starts_with("__")
        && graph.schemas().all(|schema| schema.lacks(name))
        && !((graph.is_open || graph.nodes.iter().any(is_hidden))
            && cx.events().any(|event| declares(event.kind)))
}

/// A router with no schema of its own sees the whole update of the node before it.
fn reaches_router<'a>(graph: &Graph<'a>, node: &Node<'a>, name: &str) -> bool {
    let routers = graph.routers.iter().filter(|it| it.from.name == node.name.name);
    routers.filter_map(|it| it.action.as_ref()).any(|it| it.schema.is_none() && it.reads_key(name))
}

/// The fix that writes another key, and whether that key is misspelt or left waiting.
fn intended_key<'a>(
    cx: &Context<'a>,
    model: &Model<'a>,
    graph: &Graph<'a>,
    node: &Node<'a>,
    write: &Write<'a>,
    is_spare: bool,
) -> Option<(Fix, bool)> {
    if is_read(cx, model, graph, write.name) {
        return None;
    }
    let beside = written_with(node, write).map(|it| it.name).collect_vec();
    let free = graph.schemas().flat_map(|it| it.names()).filter(|it| !beside.contains(it));
    // What the node appends to a key's list cannot be meant to replace that list.
    let is_added_to = |name: &str| {
        node.action.as_ref().is_some_and(|action| {
            let adding = action.run.calls().filter(|call| {
                call.name == "append" && call.arguments.iter().any(|it| it.value == write.value)
            });
            adding.filter_map(|it| action.key_of(it.receiver?)).any(|it| it == name)
        })
    };
    let fits = |name: &str| graph.key(name).is_none_or(|it| it.may_hold(write.value));
    let free = free.filter(|it| !is_added_to(it) && fits(it)).unique().collect_vec();
    let is_never_set = |name: &&str| {
        graph.writes().all(|(_, it)| it.name != *name)
            && !node.action.as_ref().is_some_and(|it| it.reads_key(name))
    };
    let given = |name: &str| {
        model.invocations_of(graph).flat_map(|it| it.given()).find(|it| it.name == name)
    };
    // A key that no node writes, but that the caller fills or an earlier node reads, is an input.
    let later = graph.reachable(node.name.name);
    let is_input = |name: &&str| {
        let reads = |it: &&Node| it.action.as_ref().is_some_and(|it| it.reads_key(name));
        let mut readers = graph.nodes.iter().filter(reads).map(|it| it.name.name);
        graph.writes().all(|(_, it)| it.name != *name)
            && (given(name).is_some_and(|it| it.value.truth() != Some(false))
                || readers.any(|it| !later.has(it) && graph.reachable(it).has(node.name.name)))
    };
    let slip = misspelling_of(write.name, free.iter().copied());
    let free = free.into_iter().filter(|it| !is_input(it)).collect_vec();
    let unset = free.iter().copied().filter(is_never_set).collect_vec();
    // With no likeness to go by, there must be one key that is lost and one that is awaited.
    let mut lost = graph.writes().map(|(_, it)| it.name).filter(|it| graph.key(it).is_none());
    let is_alone = lost.all(|it| it == write.name);
    let key = slip
        .or_else(|| nearest(write.name, unset.iter().copied()))
        .or_else(|| {
            let awaited =
                unset.iter().copied().filter(|it| is_alone && is_read(cx, model, graph, it));
            let (given, others): (Vec<_>, Vec<_>) = awaited.partition(|it| given(it).is_some());
            (if others.is_empty() { given } else { others }).into_iter().exactly_one().ok()
        })
        .or_else(|| nearest(write.name, free.iter().copied()).filter(|_| !is_spare))?;
    let fix = Fix::guess(format!("Write `{key}`"), [edit::rename_key(write.key_site, key)?]);
    let is_seen = |node: &Node<'a>| match &node.action {
        Some(action) => action.outcomes.iter().all(|it| !it.is_open),
        None => node.tool_node().is_some(),
    };
    let are_all_seen = graph.nodes.iter().all(is_seen);
    let is_awaited = slip.is_some() && may_be_needed(cx, model, graph, key)
        || unset.contains(&key) && are_all_seen && is_read(cx, model, graph, key)
        || !is_spare && is_in_vain(cx, model, graph, node);
    Some((Fix { safe: slip.is_some(), ..fix }, is_awaited))
}

fn declare<'a>(
    cx: &Context<'a>,
    model: &Model<'a>,
    graph: &Graph<'a>,
    write: &Write<'a>,
) -> Option<Fix> {
    let same_key = graph.writes().filter(|(_, it)| it.name == write.name);
    let ty = same_key.map(|(_, it)| it.value.ty()).reduce(Ty::common)?;
    Some(Fix {
        safe: is_read(cx, model, graph, write.name),
        ..declaration(&graph.state, write.name, ty)?
    })
}

/// Adds a field to a state class.
pub fn declaration(schema: &Schema, name: &str, ty: Ty) -> Option<Fix> {
    let class = schema.class?;
    let ty = match ty {
        Ty::Builtin(Builtin::Str) => "str",
        Ty::Builtin(Builtin::Int) => "int",
        Ty::Builtin(Builtin::Float) => "float",
        Ty::Builtin(Builtin::Bool) => "bool",
        Ty::Many(_) => "list",
        Ty::Mapping(_) => "dict",
        _ => "object",
    };
    let field = match schema.access {
        Access::Attribute => format!("{name}: {ty} | None = None"),
        _ => format!("{name}: {ty}"),
    };
    ruff_python_parser::parse_expression(name).ok().filter(|it| it.expr().is_name_expr())?;
    let last = class.fields.last().map(|it| it.site);
    let last = last.or_else(|| Some(class.site.at(class.node.body.last()?)))?;
    let title = format!("Declare `{name}` in `{}`", class.name());
    Some(Fix::guess(title, [edit::insert_statement_after(last, &field)?]))
}
