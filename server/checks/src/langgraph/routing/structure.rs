//! Graphs that cannot start, cannot end, or leave a node out.

use itertools::Itertools;
use selfheal_python::flow::{Argument, StepKind};
use selfheal_python::syntax;

use crate::langgraph::agents::tool_calls::route_to_tools;
use crate::langgraph::edits::{builder_name, remove_step, spell};
use crate::langgraph::model::{Action, Graph, Model, Node, START, step_site};
use crate::wording::listed;
use crate::{Context, Fix, edit};

/// Whether each name in it is a node's. If not, `unknown-node` has told the cause.
fn is_wired(graph: &Graph) -> bool {
    let next = graph.node_names().chain([START]).flat_map(|it| graph.successors(it).known);
    let sources =
        graph.edges.iter().flat_map(|it| &it.from).chain(graph.routers.iter().map(|it| &it.from));
    !graph.is_open
        && next.chain(sources.copied()).all(|it| it.is_terminal() || graph.node(it.name).is_some())
}

/// `graph-without-entry`
pub fn no_entry<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for graph in model.graphs.iter().filter(|it| is_wired(it) && it.late.is_empty()) {
        let next = graph.successors(START);
        let is_routed = graph.routers.iter().any(|it| it.from.name == START);
        let Some(compile) = graph.compile.filter(|_| next.known.is_empty() && !is_routed) else {
            continue;
        };
        let fix = || {
            let is_entered = |node: &&Node| {
                graph.node_names().any(|it| graph.successors(it).has(node.name.name))
            };
            let first = graph.nodes.iter().find_or_first(|it| !is_entered(it))?.name.name;
            let last = graph.nodes.last()?.call;
            let ((start, import), (name, _)) = (spell(last.site, START)?, spell(last.site, first)?);
            let code = format!("{}.add_edge({start}, {name})", builder_name(last)?);
            let place = last.site.statements().into_iter().find(|it| it.is_for_stmt()).is_none();
            let add = edit::insert_statement_after(last.site, &code).filter(|_| place)?;
            Some(Fix::guess(format!("Start at `{first}`"), import.into_iter().chain([add])))
        };
        cx.report(
            "graph-without-entry",
            compile.name_site(),
            "No edge leaves `START`, so the graph does not compile",
        )
        .fix(fix());
    }
}

/// `duplicate-node`
pub fn duplicate<'a>(cx: &Context<'a>, model: &Model<'a>) {
    // A notebook's cell may be run in place of an earlier one.
    for graph in model.graphs.iter().filter(|it| it.origin.site.file.source.notebook.is_none()) {
        for (first, second) in graph.nodes.iter().filter(|it| it.is_certain).tuple_combinations() {
            // One line that is met in two runs may have had another builder in each.
            let is_met_twice = first.call.site == second.call.site
                && first.call.trail.root() != second.call.trail.root();
            if first.name.name == second.name.name
                && !is_met_twice
                && !second.call.trail.expects("ValueError")
            {
                let message = format!("The graph already has a node `{}`", first.name.name);
                let removal = remove_step(second.call)
                    .filter(|_| first.value == second.value && second.call.name == "add_node");
                cx.report("duplicate-node", second.name.site, message)
                    .related(first.name.site, "It is first added here")
                    .fix(removal.map(|it| Fix::safe("Remove the repeat", [it])));
            }
        }
    }
}

/// `unreachable-node`
pub fn unreachable<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for graph in model.graphs.iter().filter(|it| is_wired(it) && it.late.is_empty()) {
        let reached = graph.reachable(START);
        if reached.is_open || reached.known.is_empty() {
            continue;
        }
        let is_lost = |node: &&Node<'a>| node.is_certain && !reached.has(node.name.name);
        let lost = graph.nodes.iter().filter(is_lost).collect_vec();
        // A tool node is `tool-calls-never-executed`, and what follows a lost node is lost with it.
        let is_first = |node: &&&Node<'a>| {
            node.tool_node().is_none()
                && !lost.iter().any(|it| graph.successors(it.name.name).has(node.name.name))
        };
        // The caller, or a router whose map lacks it, may name it.
        let is_named = |node: &&&Node<'a>| {
            let is_it = |it: &Argument| it.value.str() == Some(node.name.name);
            // The branch that leads there may be off for the settings that were seen.
            let spells_it = |it: &Action| {
                let text = it.function.text();
                ['"', '\'']
                    .iter()
                    .any(|quote| text.contains(&format!("{quote}{}{quote}", node.name.name)))
            };
            graph.is_spare_router(node)
                || graph.routers.iter().filter_map(|it| it.action.as_ref()).any(spells_it)
                || graph
                    .actions()
                    .filter(|it| it.outcomes.iter().any(|it| it.command().is_some()))
                    .any(spells_it)
                || graph.routers.iter().any(|it| it.returns.has(node.name.name))
                || graph.nodes.iter().any(|it| it.destinations.has(node.name.name))
                || cx
                    .calls()
                    .any(|it| it.keyword("as_node").or(it.keyword("goto")).is_some_and(is_it))
        };
        for node in lost.iter().filter(is_first).filter(|it| !is_named(it)) {
            let message = format!(
                "No edge, router or command leads to `{}`, so it never runs",
                node.name.name
            );
            cx.report("unreachable-node", node.name.site, message).fix(link(graph, node));
        }
    }
}

/// Leads to a node from the only one that leads nowhere.
fn link<'a>(graph: &Graph<'a>, lost: &Node<'a>) -> Option<Fix> {
    let reached = graph.reachable(START).known;
    let is_dead_end =
        |name: &&str| graph.node(name).is_some() && graph.successors(name).known.is_empty();
    let from = reached.iter().map(|it| it.name).filter(is_dead_end).exactly_one().ok()?;
    let last = graph.edges.last()?.call;
    remove_step(last)?;
    let names = [from, lost.name.name].map(|it| edit::quoted(last.site, it)).join(", ");
    let add = edit::insert_statement_after(
        last.site,
        &format!("{}.add_edge({names})", builder_name(last)?),
    )?;
    Some(Fix::guess(format!("Run it after `{from}`"), [add]))
}

/// `endless-graph-loop`
pub fn endless<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for graph in model.graphs.iter().filter(|it| {
        it.compile.is_some_and(|it| {
            it.arguments.iter().all(|it| !it.name().is_some_and(|it| it.starts_with("interrupt")))
        })
    }) {
        let reached = graph.reachable(START);
        let is_looped =
            |name: &&'a str| reached.has(name) && graph.certainly_after(name).contains(name);
        let cycle = graph.node_names().filter(is_looped).collect_vec();
        let may_stop = |name: &&'a str| {
            graph
                .node(name)
                .is_none_or(|it| it.action.as_ref().map_or(it.tool_node().is_none(), stops))
        };
        // An edge beside a router or a command has a check of its own, and a stream can be left.
        let has_choice = |name: &&'a str| {
            graph.routers.iter().any(|it| it.from.name == *name)
                || graph.node(name).is_some_and(|it| !it.jumps().known.is_empty())
        };
        let is_streamed = model.invocations_of(graph).any(|it| {
            it.call.name.contains("stream")
                || it.call.trail.steps().any(|it| matches!(it.kind, StepKind::Try(_)))
        });
        let Some(first) = cycle.first().filter(|_| !is_streamed && !cycle.iter().any(has_choice))
        else {
            continue;
        };
        if graph.certainly_after(first).iter().any(may_stop) {
            continue;
        }
        let inner = graph
            .edges
            .iter()
            .filter(|it| cycle.contains(&it.to.name) && cycle.contains(&it.from[0].name));
        let inner = inner.collect_vec();
        let to_tools = inner
            .iter()
            .find(|it| graph.node(it.to.name).is_some_and(|it| it.tool_node().is_some()));
        let Some(edge) = to_tools.or(inner.last()) else { continue };
        let message = format!(
            "Only plain edges join {}, so the run goes round until it hits the recursion limit",
            listed(&cycle)
        );
        let fix = to_tools.and_then(|edge| route_to_tools(graph, edge.from[0].name, None));
        cx.report("endless-graph-loop", step_site(edge.call), message).fix(fix);
    }
}

/// Whether it may pause the run or end it by an exception.
fn stops(action: &Action) -> bool {
    let mut raises = false;
    syntax::each_statement(action.function.def().map_or(&[], |it| &it.body), |it| {
        raises |= it.is_raise_stmt();
        true
    });
    raises
        || action
            .run
            .calls()
            .any(|it| it.is("langgraph.interrupt") || matches!(it.name, "exit" | "input"))
}
