//! Puts graphs together from the calls of their builders.

use itertools::Itertools;
use selfheal_python::ast::Stmt;
use selfheal_python::flow::{Argument, Call, EventKind, Flow, Kind, Site, Value};
use selfheal_python::{TextRange, syntax};

use super::{Graph, Router, Schema, Targets};
use crate::Context;

const STEPS: [&str; 7] = [
    "add_node",
    "add_edge",
    "add_conditional_edges",
    "add_sequence",
    "set_entry_point",
    "set_conditional_entry_point",
    "set_finish_point",
];

/// The call of `StateGraph` that made a builder, whose methods return it again.
pub fn origin<'a>(builder: Value<'a>) -> Option<&'a Call<'a>> {
    let chained =
        |call: &&'a Call<'a>| call.receiver?.call().filter(|_| STEPS.contains(&call.name));
    std::iter::successors(builder.call(), chained).find(|call| call.is("langgraph.StateGraph"))
}

/// A builder's call, without the chain of calls before it.
pub fn step_site<'a>(call: &Call<'a>) -> Site<'a> {
    let builder = call.node.and_then(|it| it.func.as_attribute_expr());
    let start = if builder.is_some_and(|it| it.value.is_call_expr()) {
        call.name_site()
    } else {
        call.site
    };
    call.site.at(TextRange::new(start.range.start(), call.site.range.end()))
}

pub fn graphs<'a>(cx: &Context<'a>) -> Vec<Graph<'a>> {
    let origins = cx.calls().filter(|call| call.is("langgraph.StateGraph"));
    origins.flat_map(|origin| graphs_of(cx, origin)).collect()
}

pub fn graphs_of<'a>(cx: &Context<'a>, start: &'a Call<'a>) -> Vec<Graph<'a>> {
    let is_builder =
        |it: Value<'a>| it.options().filter_map(origin).any(|it| std::ptr::eq(it, start));
    let is_ours = |call: &&'a Call<'a>| {
        (call.name == "compile" || STEPS.contains(&call.name))
            && call.receiver.is_some_and(is_builder)
    };
    let calls = cx.calls().filter(is_ours).collect_vec();
    let is_meddled_with = cx.events().any(|event| match event.kind {
        EventKind::Attribute { owner, name } => {
            matches!(name, "nodes" | "edges" | "branches" | "set_node_defaults")
                && is_builder(owner)
        }
        EventKind::Call(call) if call.function.is_some() => {
            call.arguments.iter().any(|it| is_builder(it.value))
        }
        _ => false,
    });
    let mut values = calls.iter().filter(|it| it.name != "compile").chain([&start]);
    let is_open = is_meddled_with
        || values.any(|call| call.is_open() || call.result().is_none_or(Value::has_escaped))
        || matches!(start.callee.kind(), Kind::Class(_));
    let compiles = calls.iter().positions(|call| call.name == "compile").map(Some).collect_vec();
    let compiles = if compiles.is_empty() { vec![None] } else { compiles };
    let build = |at: &Option<usize>| {
        let mut graph = Graph::new(cx.flow, start, at.map(|at| calls[at]));
        graph.is_open = is_open || at.is_none();
        graph.replay(cx, &calls, *at, at == &compiles[compiles.len() - 1]);
        graph
    };
    compiles.iter().map(build).collect()
}

impl<'a> Graph<'a> {
    fn new(flow: &'a Flow<'a>, origin: &'a Call<'a>, compile: Option<&'a Call<'a>>) -> Self {
        let schema = |argument: &Argument<'a>| Schema::of(flow, argument.value);
        let named = |new, old| origin.keyword(new).or(origin.keyword(old)).map(schema);
        let unknown = || Schema { is_open: true, ..Schema::default() };
        Self {
            origin,
            compile,
            state: origin.argument(0, "state_schema").map_or_else(unknown, schema),
            input: named("input_schema", "input"),
            output: named("output_schema", "output"),
            nodes: Vec::new(),
            edges: Vec::new(),
            routers: Vec::new(),
            late: Vec::new(),
            is_open: false,
        }
    }

    /// Takes the builder's calls that lead up to the `compile` at an index.
    fn replay(
        &mut self,
        cx: &Context<'a>,
        calls: &[&'a Call<'a>],
        at: Option<usize>,
        is_last: bool,
    ) {
        let end = self.compile.unwrap_or(self.origin);
        let is_direct = |call: &Call<'a>| {
            [self.origin, end].iter().any(|it| it.trail.root() == call.trail.root())
        };
        let steps = calls.iter().copied().enumerate().filter(|(_, call)| call.name != "compile");
        let (direct, others): (Vec<_>, Vec<_>) = steps.partition(|(_, call)| is_direct(call));
        let seen = direct.iter().map(|(_, call)| call.site).collect_vec();
        let origin_root = self.origin.trail.root();
        for (index, call) in direct.into_iter().filter(|(_, it)| !it.trail.excludes(end.trail)) {
            if at.is_some_and(|at| index > at) && call.trail.root() == end.trail.root() {
                self.late.extend((is_last && origin_root == end.trail.root()).then_some(call));
                continue;
            }
            let is_certain = call.receiver.is_some_and(|it| it.options().count() == 1)
                && [self.origin, end].iter().any(|it| !call.trail.is_conditional_since(it.trail));
            self.take(cx.flow, call, is_certain);
        }
        // Another function adds to it, at a time that is not known.
        let others = others.into_iter().map(|(_, call)| call).unique_by(|call| call.site);
        for call in others.filter(|call| !seen.contains(&call.site)) {
            self.is_open = true;
            self.take(cx.flow, call, false);
        }
        for at in 0..self.routers.len() {
            if let Some(written) = self.written_routes(cx.flow, &self.routers[at]) {
                self.routers[at].returns = written;
            }
        }
        self.is_open |= self.nodes.is_empty() || self.has_skipped_steps(cx, calls);
    }

    /// What a router returns, if that is a key which the node before it always sets to known text.
    fn written_routes(&self, flow: &'a Flow<'a>, router: &Router<'a>) -> Option<Targets<'a>> {
        let action = router.action.as_ref().filter(|_| router.returns.is_open)?;
        let [outcome] = &action.outcomes[..] else { return None };
        let key = action
            .key_of(outcome.value)
            .filter(|it| outcome.value.options().count() == 1 && self.replaces(it))?;
        let mut routes = Targets::default();
        for outcome in &self.node(router.from.name)?.action.as_ref()?.outcomes {
            let write = outcome.write(key).filter(|it| it.is_certain && !outcome.is_open)?;
            routes.extend(Targets::of(flow, write.value, write.site));
        }
        Some(routes).filter(|it| !it.is_open && !it.known.is_empty())
    }

    /// Whether a known flag turned some steps off. The code of the nodes may still allow for them.
    fn has_skipped_steps(&self, cx: &Context<'a>, calls: &[&'a Call<'a>]) -> bool {
        let roots = [self.origin, self.compile.unwrap_or(self.origin)].map(|it| it.trail.root());
        let is_step =
            |call: &&Call<'a>| STEPS.contains(&call.name) && roots.contains(&call.trail.root());
        // The same code may also build another graph, with other flags.
        let is_twins = |call: &&Call<'a>| {
            call.receiver
                .and_then(origin)
                .is_some_and(|it| it.site == self.origin.site && !std::ptr::eq(it, self.origin))
        };
        let met = cx
            .calls()
            .filter(is_step)
            .filter(|it| !is_twins(it))
            .map(|call| call.site)
            .collect_vec();
        let place =
            |call: &&'a Call<'a>| (call.site.file.path(), call.trail.function().map(|it| it.site));
        calls.iter().unique_by(|call| place(call)).any(|call| {
            let def = call.trail.function().and_then(|it| it.def());
            let body = def.map_or(&call.site.file.body[..], |def| &def.body);
            let mut is_skipped = false;
            syntax::each_statement(body, |stmt| {
                if let Stmt::Expr(statement) = stmt
                    && let Some(step) = statement.value.as_call_expr()
                    && step
                        .func
                        .as_attribute_expr()
                        .is_some_and(|it| STEPS.contains(&it.attr.as_str()))
                {
                    is_skipped |= !met.contains(&call.site.at(step));
                }
                !syntax::is_definition(stmt)
            });
            is_skipped
        })
    }
}
