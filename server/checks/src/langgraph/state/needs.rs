//! Whether anything needs what is written under a key. A loss that nothing notices is only a hint.

use itertools::Itertools;
use selfheal_python::ast::Expr;
use selfheal_python::flow::{Call, Event, EventKind, Kind, Value};

use crate::langgraph::model::{Action, Graph, Model, Node, Read, Write};
use crate::{Context, usage};

/// Whether a node, a router or the caller reads the key, for more than to write it again.
pub fn is_read<'a>(cx: &Context<'a>, model: &Model<'a>, graph: &Graph<'a>, name: &str) -> bool {
    let runs = model.calls_on(graph);
    graph.actions().any(|action| uses(action, name))
        || reads_by_caller(cx, &runs, name).next().is_some()
}

/// The same for what can run after a node. With a checkpointer, the next turn does.
pub fn is_read_after<'a>(
    cx: &Context<'a>,
    model: &Model<'a>,
    graph: &Graph<'a>,
    node: &Node<'a>,
    name: &str,
) -> bool {
    reads_by_caller(cx, &model.calls_on(graph), name).next().is_some()
        || actions_after(graph, node).into_iter().flatten().any(|action| uses(action, name))
}

/// The nodes and routers that can see what a node writes. One that is no function gives `None`.
pub fn actions_after<'a, 'g>(graph: &'g Graph<'a>, node: &Node<'a>) -> Vec<Option<&'g Action<'a>>> {
    let is_saved = graph.compile.is_none_or(|it| !it.arguments.is_empty() || it.is_open());
    let (own, later) = (node.name.name, graph.reachable(node.name.name));
    let runs_later = |name: &str| is_saved || later.is_open || later.has(name);
    let nodes = graph.nodes.iter().filter(|it| runs_later(it.name.name));
    let routers = graph.routers.iter().filter(|it| it.from.name == own || runs_later(it.from.name));
    nodes.map(|it| it.action.as_ref()).chain(routers.map(|it| it.action.as_ref())).collect()
}

/// Whether the value is empty, and each reader takes a missing key for that.
pub fn changes_nothing<'a>(
    cx: &Context<'a>,
    model: &Model<'a>,
    graph: &Graph<'a>,
    write: &Write<'a>,
) -> bool {
    let is_empty = |it: Value| it.options().all(|it| it.truth() == Some(false));
    let is_content = |read: Read| {
        let Some(get) = read.get else { return false };
        // `None`, `False` and `0` are alike only to a test of their truth.
        let is_compared = read.site.parent().is_some_and(Expr::is_compare_expr);
        match get.positional().nth(1) {
            Some(default) if is_compared => default.site.text() == write.site.text(),
            Some(default) => is_empty(default.value),
            None => !is_compared || write.value.is_none(),
        }
    };
    let runs = model.calls_on(graph);
    let reads = graph.actions().flat_map(|it| it.reads()).filter(|it| it.name == write.name);
    let mut reads = reads.chain(reads_by_caller(cx, &runs, write.name)).peekable();
    is_empty(write.value) && reads.peek().is_some() && reads.all(is_content)
}

/// Whether a declared key is read, or may be by a caller that takes the whole result.
pub fn may_be_needed<'a>(
    cx: &Context<'a>,
    model: &Model<'a>,
    graph: &Graph<'a>,
    name: &str,
) -> bool {
    let runs = model.calls_on(graph);
    let is_printed =
        || runs.iter().any(|it| it.trail.function().is_none()) && !is_only_picked_from(cx, &runs);
    is_read(cx, model, graph, name)
        || is_printed()
        || is_handed_out(cx, if runs.is_empty() { graph.compile.as_slice() } else { &runs })
}

pub fn reads_by_caller<'a>(
    cx: &Context<'a>,
    runs: &[&'a Call<'a>],
    name: &str,
) -> impl Iterator<Item = Read<'a>> {
    let reads = cx.events().filter_map(Read::of).filter(move |(_, read)| read.name == name);
    reads.filter(|(owner, _)| owner.depends_on(|it| is_result_of(runs, it))).map(|(_, read)| read)
}

/// Whether a read of the key does more than carry its old value into its new one.
fn uses<'a>(action: &Action<'a>, name: &str) -> bool {
    let writes = || action.outcomes.iter().flat_map(|it| &it.writes);
    let is_echo = |read: &Read| writes().any(|it| it.name == name && it.site.contains(read.site));
    // What follows the action's own assignment reads that, and not what the graph kept.
    let assigns = |event: &Event<'a>| {
        Write::of_assignment(event)
            .is_some_and(|(owner, it)| it.name == name && action.is_state(owner))
    };
    let reads = action.run.events.iter().take_while(|it| !assigns(it)).filter_map(Read::of);
    reads
        .filter(|(owner, _)| Some(*owner) == action.state)
        .any(|(_, read)| read.name == name && !is_echo(&read))
}

/// Whether one of these results goes whole to a caller that the project lacks, and which may so
/// read any key.
pub fn is_handed_out<'a>(cx: &Context<'a>, calls: &[&'a Call<'a>]) -> bool {
    let returns = cx.events().filter_map(|event| match event.kind {
        EventKind::Return(value)
            if is_result_of(calls, value) && event.trail.calls().next().is_none() =>
        {
            event.trail.function()
        }
        _ => None,
    });
    returns.unique_by(|it| it.site).any(|function| usage::is_entry_point(cx, function))
}

/// Whether there are runs, and their results are never used whole.
pub fn is_only_picked_from<'a>(cx: &Context<'a>, runs: &[&'a Call<'a>]) -> bool {
    let is_whole = |value: Value<'a>| {
        is_result_of(runs, value)
            || value.dict().is_some()
                && value.operands().into_iter().any(|it| is_result_of(runs, it))
    };
    let uses_whole = |kind| match kind {
        EventKind::Return(it)
        | EventKind::Yield(it)
        | EventKind::Format(it)
        | EventKind::Spread(it) => is_whole(it),
        EventKind::Iterate { value, .. }
        | EventKind::SetAttribute { value, .. }
        | EventKind::SetItem { value, .. } => is_whole(value),
        EventKind::Call(call) => {
            call.arguments.iter().any(|it| is_whole(it.value))
                || call.name != "get" && call.receiver.is_some_and(is_whole)
        }
        _ => false,
    };
    let is_picked = |(owner, _): (Value<'a>, _)| is_result_of(runs, owner);
    cx.events().filter_map(Read::of).any(is_picked) && !cx.events().any(|it| uses_whole(it.kind))
}

fn is_result_of<'a>(calls: &[&'a Call<'a>], value: Value<'a>) -> bool {
    value.call().is_some_and(|call| calls.iter().any(|it| std::ptr::eq(*it, call)))
}

/// Whether a write is more than a note on the side: all that its node is there for, or part of
/// what an unknown caller gets.
pub fn is_work<'a>(
    cx: &Context<'a>,
    model: &Model<'a>,
    graph: &Graph<'a>,
    node: &Node<'a>,
    write: &Write<'a>,
) -> bool {
    let is_run = |it: Value| it.call().is_some_and(|it| matches!(it.name, "invoke" | "ainvoke"));
    let is_count =
        write.value.call().is_some_and(|it| it.callee.external() == Some("builtins.len"));
    let is_answer = !is_count && write.value.depends_on(is_run);
    let runs = model.calls_on(graph);
    is_answer && is_in_vain(cx, model, graph, node)
        || is_handed_out(cx, &runs)
        || is_answer && runs.is_empty() && is_handed_out(cx, graph.compile.as_slice())
}

/// Whether nothing that a node writes is kept or read, so that any of it may be its purpose.
pub fn is_in_vain<'a>(
    cx: &Context<'a>,
    model: &Model<'a>,
    graph: &Graph<'a>,
    node: &Node<'a>,
) -> bool {
    node.writes().all(|it| graph.key(it.name).is_none() && !is_read(cx, model, graph, it.name))
}

/// Whether the node itself reads the key back from its update, and so has had its use of it.
pub fn is_scratch<'a>(node: &Node<'a>, write: &Write<'a>) -> bool {
    let mut reads = node.action.iter().flat_map(|it| &it.run.events).filter_map(Read::of);
    reads.any(|(owner, read)| {
        let holds = |it: Value<'a>| it.dict().is_some_and(|it| it.get(write.name).is_some());
        read.name == write.name && owner.options().any(holds)
    })
}

/// Whether the key is added to a copy of the state for a function that the node calls.
pub fn is_lent<'a>(node: &Node<'a>, write: &Write<'a>) -> bool {
    let calls = node
        .action
        .iter()
        .flat_map(|it| it.run.calls())
        .filter(|it| it.callee.function().is_some());
    let mut copies = calls
        .flat_map(|it| &it.arguments)
        .filter_map(|it| it.value.dict())
        .filter(|it| !it.spreads().is_empty());
    copies.any(|copy| copy.get(write.name).is_some_and(|it| it.key_site == write.key_site))
}

/// Whether all that the graph ever writes under a key is `[]` or `{}`, and no other node counts on it.
pub fn is_always_empty(graph: &Graph, node: &Node, name: &str) -> bool {
    let mut others = graph
        .nodes
        .iter()
        .filter(|it| it.name.name != node.name.name)
        .filter_map(|it| it.action.as_ref());
    let mut writes = graph.writes().filter(|(_, it)| it.name == name);
    writes.all(|(_, it)| matches!(it.site.text(), "[]" | "{}"))
        && !others.any(|it| it.reads().any(|it| it.name == name && it.is_subscript()))
}

/// Whether nothing is lost with a value: it is fixed, empty, an echo, or kept under another key.
pub fn is_spare<'a>(graph: &Graph<'a>, node: &Node<'a>, write: &Write<'a>) -> bool {
    let is_blank = |it: Value<'a>| {
        it.str().is_some()
            || matches!(it.kind(), Kind::Bool(_))
            || it.truth() == Some(false)
            || node.action.as_ref().is_some_and(|action| action.key_of(it).is_some())
    };
    let keeps = |other: &Write<'a>| {
        graph.key(other.name).is_some() && other.value.depends_on(|it| it == write.value)
    };
    write.value.options().all(is_blank) || written_with(node, write).any(keeps)
}

/// The writes of each update that holds this one.
pub fn written_with<'a, 'n>(
    node: &'n Node<'a>,
    write: &Write<'a>,
) -> impl Iterator<Item = &'n Write<'a>> {
    let site = write.key_site;
    let outcomes = node.action.iter().flat_map(|it| &it.outcomes);
    outcomes
        .filter(move |it| it.writes.iter().any(|it| it.key_site == site))
        .flat_map(|it| &it.writes)
}
