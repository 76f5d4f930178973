//! `concurrent-write-without-reducer`

use itertools::Itertools;
use selfheal_python::flow::StepKind;

use super::only_new::only_changes;
use super::subgraphs::{call_from_node, echoed};
use crate::langgraph::edits::add_reducer;
use crate::langgraph::model::{Graph, Key, Model, Node, Outcome};
use crate::{Context, edit};

const CHECK: &str = "concurrent-write-without-reducer";

pub fn check<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for graph in model.graphs.iter().filter(|it| !is_shown_failing(model, it)) {
        let steps = graph.forks(cx.flow).into_iter().flat_map(|fork| graph.steps_from(fork));
        for step in steps.filter(|step| step.len() > 1) {
            let nodes = step.iter().filter_map(|it| graph.node(it.name)).collect_vec();
            echoing_subgraphs(cx, model, graph, &nodes);
            let whole = nodes.iter().filter(|it| !graph.may_be_sent(it.name.name));
            let whole = whole.filter(|node| always(node, |it| it.whole.is_some())).collect_vec();
            if whole.len() > 1 && graph.state.names().any(|name| is_set(model, graph, name)) {
                whole.iter().for_each(|node| report_whole(cx, graph, node));
                continue;
            }
            for key in graph.state.keys.iter().filter(|it| graph.replaces(it.name)) {
                let writes = |it: &Outcome| it.write(key.name).is_some_and(|it| it.is_certain);
                let writers =
                    nodes.iter().copied().filter(|node| always(node, writes)).collect_vec();
                if writers.len() > 1 {
                    report_key(cx, key, &writers);
                }
            }
        }
    }
}

/// Whether the code catches this very error round a run of the graph, as a lesson does.
fn is_shown_failing<'a>(model: &Model<'a>, graph: &Graph<'a>) -> bool {
    model.invocations_of(graph).any(|it| it.call.trail.expects("InvalidUpdateError"))
}

/// A subgraph hands back every key that it was given, which counts as a write.
fn echoing_subgraphs<'a>(
    cx: &Context<'a>,
    model: &Model<'a>,
    graph: &Graph<'a>,
    nodes: &[&Node<'a>],
) {
    let plain = nodes.iter().filter(|it| it.input.is_none() && !graph.may_be_sent(it.name.name));
    let inner =
        plain.filter_map(|node| Some((*node, model.graph_of(&node.subgraph()?)?))).collect_vec();
    for (node, subgraph) in inner.iter().filter(|_| inner.len() > 1) {
        let is_shared = |key: &Key| {
            let echoes = |other| echoed(graph, other).iter().any(|it| it.name == key.name);
            inner.iter().filter(|(_, other)| echoes(other)).count() > 1
                && (is_set(model, graph, key.name)
                    || graph.replaces(key.name)
                        && subgraph.actions().any(|it| {
                            it.reads().any(|it| it.name == key.name && it.is_subscript())
                        }))
        };
        let Some(key) = echoed(graph, subgraph).into_iter().find(is_shared) else { continue };
        let site = node.call.arguments.last().map_or(node.call.site, |it| it.site);
        let written =
            subgraph.writes().map(|(_, it)| it.name).filter(|it| graph.key(it).is_some()).unique();
        let keys = written.map(|it| edit::quoted(site, it)).join(", ");
        let update = format!("{{key: result[key] for key in [{keys}] if key in result}}");
        let can_narrow =
            subgraph.are_writes_known() && subgraph.writes().all(|(_, it)| it.name != key.name);
        let message = format!(
            "This subgraph hands back `{}` while a parallel one does too, so the step raises `InvalidUpdateError`",
            key.name
        );
        cx.report(CHECK, site, message).pattern("ROO").fix(call_from_node(
            model,
            node,
            can_narrow.then_some(update),
        ));
    }
}

/// Whether it holds of all that a node returns when nothing goes wrong.
fn always<'a>(node: &Node<'a>, test: impl Fn(&Outcome<'a>) -> bool) -> bool {
    let is_usual = |it: &&Outcome| !it.trail.steps().any(|it| matches!(it.kind, StepKind::Except));
    let mut usual = node.action.iter().flat_map(|it| &it.outcomes).filter(is_usual).peekable();
    usual.peek().is_some() && usual.all(test)
}

/// Whether a key with no reducer gets a value, which a node that returns the state writes again.
fn is_set<'a>(model: &Model<'a>, graph: &Graph<'a>, name: &str) -> bool {
    let mut given = model.invocations_of(graph).flat_map(|it| it.given());
    graph.replaces(name)
        && (given.any(|it| it.name == name) || graph.actions().any(|it| it.reads_key(name)))
}

fn report_whole<'a>(cx: &Context<'a>, graph: &Graph<'a>, node: &Node<'a>) {
    let Some(action) = &node.action else { return };
    for outcome in action.outcomes.iter().filter(|it| it.whole.is_some()) {
        let message = format!(
            "`{}` returns the whole state while a parallel node does too, so the step raises `InvalidUpdateError`",
            node.name.name
        );
        cx.report(CHECK, outcome.site, message)
            .pattern("ROO")
            .fix(only_changes(graph, action, outcome));
    }
}

fn report_key<'a>(cx: &Context<'a>, key: &Key<'a>, writers: &[&Node<'a>]) {
    let who = match writers.iter().map(|it| it.name.name).unique().collect_vec()[..] {
        [only] => format!("Several tasks of `{only}`"),
        ref several => crate::wording::listed(several),
    };
    let writes = writers.iter().flat_map(|it| it.writes()).filter(|it| it.name == key.name);
    let sites = writes.map(|it| it.key_site).unique().collect_vec();
    let message = format!(
        "{who} write `{}` in one step and it has no reducer, so the step raises `InvalidUpdateError`",
        key.name
    );
    let mut finding = cx.report(CHECK, key.field.map_or(sites[0], |it| it.site), message);
    for site in sites {
        finding.related(site, "It is written here");
    }
    finding.fix(add_reducer(key));
}
