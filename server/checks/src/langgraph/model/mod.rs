//! What the analysed code builds with LangGraph, and how it runs it.

mod action;
mod builder;
mod graph;
mod invocation;
mod outcome;
mod parallel;
mod part;
mod schema;
mod step;
mod target;
mod tools;
mod update;

use itertools::Itertools;
use selfheal_python::flow::{Call, Function, Kind, Value};

pub use action::{Action, Read, carries};
pub use builder::{graphs_of, origin, step_site};
pub use graph::{Edge, Graph, Node, PathMap, Router};
pub use invocation::{Compiled, Invocation, thread_of};
pub use outcome::{Outcome, Write};
pub use part::{Part, Role, Supply};
pub use schema::{Access, Key, Reducer, Schema, is_inert_note};
pub use target::{END, START, Target, Targets};
pub use tools::{Tool, bound_tools};

use crate::Context;

pub struct Model<'a> {
    /// One for each `compile`, each time that it is met, and one for each builder that has none.
    pub graphs: Vec<Graph<'a>>,
    pub invocations: Vec<Invocation<'a>>,
    /// Each graph, agent or entrypoint that is made, with the project functions that it calls.
    pub compiled: Vec<(Compiled<'a>, Vec<Part<'a>>)>,
}

impl<'a> Model<'a> {
    pub fn of(cx: &Context<'a>) -> Self {
        let mut model = Self {
            graphs: builder::graphs(cx),
            invocations: cx.calls().filter_map(Invocation::of).collect(),
            compiled: Vec::new(),
        };
        let may_make = |call: &&Call| {
            matches!(call.name, "compile" | "create_agent" | "create_react_agent" | "")
        };
        let made = cx.calls().filter(may_make).filter_map(|it| Compiled::of(it.result()?));
        let made = made.unique_by(|it| std::ptr::from_ref(it.call));
        model.compiled =
            made.map(|it| (it.clone(), model.collect_parts(cx.flow, &it, 0))).collect();
        model
    }

    /// The project functions that a run calls, with those of its subgraphs.
    pub fn parts(&self, compiled: &Compiled<'a>) -> &[Part<'a>] {
        let found = self.compiled.iter().find(|(it, _)| std::ptr::eq(it.call, compiled.call));
        found.map_or(&[], |(_, parts)| parts)
    }

    /// Every part, with the graph or agent to which it belongs directly.
    pub fn all_parts(&self) -> impl Iterator<Item = (&Compiled<'a>, &Part<'a>)> {
        let all =
            self.compiled.iter().flat_map(|(it, parts)| parts.iter().map(move |part| (it, part)));
        all.filter(|(compiled, part)| part.is_of(compiled))
    }

    /// Every node that is a compiled graph of the project's, between its parent and that graph.
    pub fn subgraphs(&self) -> impl Iterator<Item = (&Graph<'a>, &Node<'a>, &Graph<'a>)> {
        self.graphs.iter().flat_map(move |parent| {
            let inner = move |node: &Node<'a>| self.graph_of(&node.subgraph()?);
            parent.nodes.iter().filter_map(move |node| Some((parent, node, inner(node)?)))
        })
    }

    /// The invocations of the same graph or agent, wherever its code was met.
    pub fn siblings(
        &self,
        compiled: &Compiled<'a>,
    ) -> impl Iterator<Item = &Invocation<'a>> + Clone {
        let site = compiled.call.site;
        self.invocations.iter().filter(move |it| it.compiled.call.site == site)
    }

    /// The runs that no other graph makes, and that so have only what they are given.
    pub fn outermost_runs(&self) -> impl Iterator<Item = &Invocation<'a>> {
        self.invocations
            .iter()
            .filter(|it| it.is_run() && !it.call.is_open() && !self.is_nested(it.call))
    }

    /// The graph that was compiled, unless it is a ready-made agent.
    pub fn graph_of(&self, compiled: &Compiled<'a>) -> Option<&Graph<'a>> {
        self.graphs.iter().find(|graph| graph.is_compiled_by(compiled.call))
    }

    pub fn invocations_of(&self, graph: &Graph<'a>) -> impl Iterator<Item = &Invocation<'a>> {
        // The same code is met once for any caller and again in each call.
        let origin = graph.origin.site;
        let is_ours = move |it: &Graph<'a>| it.origin.site == origin;
        self.invocations.iter().filter(move |it| self.graph_of(&it.compiled).is_some_and(is_ours))
    }

    pub fn calls_on(&self, graph: &Graph<'a>) -> Vec<&'a Call<'a>> {
        self.invocations_of(graph).map(|it| it.call).collect()
    }

    /// The tools of an agent, or of a graph's tool nodes.
    pub fn tools_of(&self, compiled: &Compiled<'a>) -> Vec<Tool<'a>> {
        match self.graph_of(compiled) {
            Some(graph) => graph.nodes.iter().filter_map(Node::tools).flatten().collect(),
            None => compiled.call.argument(1, "tools").map(Tool::all).unwrap_or_default(),
        }
    }

    /// Every node that is a project function, with its graph.
    pub fn actions(&self) -> impl Iterator<Item = (&Graph<'a>, &Node<'a>, &Action<'a>)> {
        self.graphs.iter().flat_map(|graph| {
            graph.nodes.iter().filter_map(move |node| Some((graph, node, node.action.as_ref()?)))
        })
    }

    /// Whether a call may be made by a node or a tool, and so inherits the config of another run.
    pub fn is_nested(&self, call: &Call<'a>) -> bool {
        let takes_state = |function: &Function<'a>| {
            let mut names =
                function.parameters().into_iter().flatten().map(|it| it.name().as_str());
            let is_library = |it: &Value| {
                it.call().map_or(*it, |it| it.callee).owner_type().class().is_some()
                    || matches!(
                        it.call().map_or(*it, |it| it.callee).kind(),
                        Kind::LibraryFunction(_)
                    )
            };
            names.any(|name| name.ends_with("state") || name == "runtime")
                || function.decorators.iter().any(is_library)
        };
        call.trail.functions().any(takes_state)
            || self.actions().any(|(.., action)| action.run.calls().any(|it| it.site == call.site))
    }

    pub fn routers(&self) -> impl Iterator<Item = (&Graph<'a>, &Router<'a>)> {
        self.graphs.iter().flat_map(|graph| graph.routers.iter().map(move |it| (graph, it)))
    }
}

pub fn is_agent(call: &Call) -> bool {
    call.is("langchain.create_agent") || call.is("langgraph.create_react_agent")
}
