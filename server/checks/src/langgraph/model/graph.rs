//! A `StateGraph`: its schemas, nodes, edges and routers.

use itertools::Itertools;
use selfheal_python::flow::{Argument, Call, Value};

use super::{Action, Compiled, END, Key, Reducer, START, Schema, Target, Targets, Tool, Write};

pub struct Graph<'a> {
    /// The call of `StateGraph`.
    pub origin: &'a Call<'a>,
    pub compile: Option<&'a Call<'a>>,
    pub state: Schema<'a>,
    pub input: Option<Schema<'a>>,
    pub output: Option<Schema<'a>>,
    pub nodes: Vec<Node<'a>>,
    pub edges: Vec<Edge<'a>>,
    pub routers: Vec<Router<'a>>,
    /// The builder's calls that come after its last `compile`.
    pub late: Vec<&'a Call<'a>>,
    /// Whether it may have more nodes or edges, or names that are not known. It then proves no
    /// absence.
    pub is_open: bool,
}

pub struct Node<'a> {
    pub name: Target<'a>,
    pub call: &'a Call<'a>,
    /// What it runs.
    pub value: Value<'a>,
    pub action: Option<Action<'a>>,
    /// The `input_schema` that it is given.
    pub input: Option<Schema<'a>>,
    /// Where its annotation or its `destinations` say that it may go.
    pub destinations: Targets<'a>,
    /// Whether it is added on every path to `compile`.
    pub is_certain: bool,
}

pub struct Edge<'a> {
    /// Never empty. With several, the edge waits for all of them.
    pub from: Vec<Target<'a>>,
    pub to: Target<'a>,
    pub call: &'a Call<'a>,
    pub is_certain: bool,
}

pub struct Router<'a> {
    pub from: Target<'a>,
    pub call: &'a Call<'a>,
    pub path: Argument<'a>,
    pub action: Option<Action<'a>>,
    /// What it returns, before the path map.
    pub returns: Targets<'a>,
    pub map: Option<PathMap<'a>>,
    pub is_certain: bool,
}

pub struct PathMap<'a> {
    /// Absent where the router's `Literal` annotation serves as the map.
    pub argument: Option<Argument<'a>>,
    pub paths: Vec<(&'a str, Target<'a>)>,
    pub is_open: bool,
}

impl<'a> Graph<'a> {
    pub fn is_compiled_by(&self, call: &'a Call<'a>) -> bool {
        self.compile.is_some_and(|it| std::ptr::eq(it, call))
    }

    pub fn has_saver(&self) -> bool {
        self.compile.and_then(|it| Compiled::of(it.result()?)).is_some_and(|it| it.has_saver())
    }

    pub fn node(&self, name: &str) -> Option<&Node<'a>> {
        self.nodes.iter().find(|node| node.name.name == name)
    }

    pub fn node_names(&self) -> impl Iterator<Item = &'a str> + Clone {
        self.nodes.iter().map(|node| node.name.name)
    }

    /// Its nodes and routers that are project functions.
    pub fn actions(&self) -> impl Iterator<Item = &Action<'a>> {
        let routers = self.routers.iter().filter_map(|it| it.action.as_ref());
        self.nodes.iter().filter_map(|it| it.action.as_ref()).chain(routers)
    }

    /// Every schema that contributes keys.
    pub fn schemas(&self) -> impl Iterator<Item = &Schema<'a>> {
        let given = self.nodes.iter().flat_map(|node| &node.input);
        let annotated = self.actions().flat_map(|action| &action.schema);
        [&self.state]
            .into_iter()
            .chain(&self.input)
            .chain(&self.output)
            .chain(given)
            .chain(annotated)
    }

    /// A key as the graph holds it: with a reducer if any schema gives it one.
    pub fn key(&self, name: &str) -> Option<&Key<'a>> {
        let keys = self.schemas().filter_map(|schema| schema.key(name));
        keys.find_or_first(|key| key.reducer != Reducer::None)
    }

    /// Whether each write of this key certainly replaces its value.
    pub fn replaces(&self, name: &str) -> bool {
        self.key(name).is_some_and(|key| key.reducer == Reducer::None)
            && self.schemas().all(|schema| !schema.is_open)
    }

    pub fn writes(&self) -> impl Iterator<Item = (&Node<'a>, &Write<'a>)> {
        self.nodes.iter().flat_map(|node| node.writes().map(move |write| (node, write)))
    }

    /// The ends of the plain edges that leave a node, without those that wait for several.
    pub fn edges_from(&self, name: &'a str) -> impl Iterator<Item = &Edge<'a>> {
        self.edges.iter().filter(move |edge| matches!(edge.from[..], [only] if only.name == name))
    }

    /// Whether it may be given a payload of its own by `Send`, in place of the state.
    pub fn may_be_sent(&self, name: &str) -> bool {
        let mut calls = self.actions().flat_map(|it| it.run.calls());
        self.routers.iter().any(|it| it.action.is_none() && it.returns.is_open)
            || calls.any(|call| {
                call.is("langgraph.Send")
                    && call
                        .argument(0, "node")
                        .is_none_or(|it| it.value.str().is_none_or(|it| it == name))
            })
    }

    /// Where a run may go after a node.
    pub fn successors(&self, name: &str) -> Targets<'a> {
        let mut next = self.node(name).map(Node::jumps).unwrap_or_default();
        let leaves = |edge: &&Edge<'a>| edge.from.iter().any(|it| it.name == name);
        next.known.extend(self.edges.iter().filter(leaves).map(|edge| edge.to));
        for router in self.routers.iter().filter(|it| it.from.name == name) {
            next.extend(router.targets());
        }
        next
    }

    /// Whether a node is a router that was also added as a node, which nothing ever runs.
    pub fn is_spare_router(&self, node: &Node<'a>) -> bool {
        let function = node.value.function().map(|it| it.site);
        let is_same = |it: Value<'a>| {
            it == node.value || function.is_some() && it.function().map(|it| it.site) == function
        };
        self.routers.iter().any(|it| is_same(it.path.value))
            && !self.reachable(START).has(node.name.name)
    }

    /// The nodes that a run may get to after this one, with itself only if it lies on a cycle.
    pub fn reachable(&self, name: &str) -> Targets<'a> {
        let (mut found, mut pending) = (Targets::default(), vec![name]);
        found.is_open = self.is_open;
        while let Some(name) = pending.pop() {
            let next = self.successors(name);
            found.is_open |= next.is_open;
            for target in next.known {
                if !found.has(target.name) {
                    found.known.push(target);
                    pending.push(target.name);
                }
            }
        }
        found
    }
}

impl<'a> Node<'a> {
    pub fn writes(&self) -> impl Iterator<Item = &Write<'a>> {
        self.action.iter().flat_map(|it| &it.outcomes).flat_map(|it| &it.writes)
    }

    /// Whether it certainly writes this key, whichever way it returns.
    pub fn always_writes(&self, key: &str) -> bool {
        self.action.as_ref().is_some_and(|action| {
            action.outcomes.iter().all(|it| it.write(key).is_some_and(|it| it.is_certain))
        })
    }

    /// Whether it waits until the rest of the graph has finished.
    pub fn is_deferred(&self) -> bool {
        self.call.keyword("defer").is_some_and(|it| it.value.truth() != Some(false))
    }

    /// The compiled graph or the agent that it is.
    pub fn subgraph(&self) -> Option<Compiled<'a>> {
        Compiled::of(self.value)
    }

    /// The tools of its `ToolNode`.
    pub fn tools(&self) -> Option<Vec<Tool<'a>>> {
        Some(Tool::all(self.tool_node()?.argument(0, "tools")?))
    }

    /// Its `ToolNode`, perhaps under `with_fallbacks` or the like.
    pub fn tool_node(&self) -> Option<&'a Call<'a>> {
        let mut calls = std::iter::successors(self.value.call(), |call| call.receiver?.call());
        calls.find(|call| call.is("langgraph.ToolNode"))
    }

    /// Where its commands may go. A tool or a subgraph may return one too.
    pub fn jumps(&self) -> Targets<'a> {
        let mut jumps = Targets { known: Vec::new(), is_open: self.action.is_none() };
        if let Some(tools) = self.tools() {
            jumps.is_open = tools
                .iter()
                .any(|it| it.function.is_none_or(|it| it.site.file.text().contains("goto")));
        }
        for outcome in self.action.iter().flat_map(|it| &it.outcomes) {
            jumps.extend(outcome.goto.clone());
        }
        if jumps.is_open {
            jumps.known.extend(&self.destinations.known);
        }
        jumps
    }
}

impl<'a> Router<'a> {
    /// The nodes to which it may lead.
    pub fn targets(&self) -> Targets<'a> {
        let Some(map) = &self.map else { return self.returns.clone() };
        let sent = self.returns.known.iter().filter(|it| it.send.is_some()).copied();
        let known = sent.chain(map.paths.iter().map(|(_, target)| *target)).collect();
        Targets { known, is_open: map.is_open }
    }
}

impl<'a> PathMap<'a> {
    pub fn get(&self, key: &str) -> Option<Target<'a>> {
        self.paths.iter().find(|(known, _)| *known == key).map(|(_, target)| *target)
    }
}

impl Target<'_> {
    pub fn is_terminal(&self) -> bool {
        self.name == START || self.name == END
    }
}
