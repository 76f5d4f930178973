//! How nodes and routers read the state.

use selfheal_python::flow::{Kind, StepKind, Value};
use selfheal_rules::Severity;

use super::undeclared_key::is_undeclared;
use crate::langchain::assumptions::severity_in;
use crate::langgraph::edits::read_key;
use crate::langgraph::model::{Access, Action, Graph, Model, Read, Schema};
use crate::wording::{misspelling_of, nearest};
use crate::{Context, Fix, edit};

/// Whether the code allows for a key that is missing, or a state of another kind.
pub fn is_guarded<'a>(action: &Action<'a>, read: &Read<'a>) -> bool {
    let asks = |value: Value<'a>| match *value.kind() {
        Kind::Compare(key, _, owner) => key.str() == Some(read.name) && action.is_state(owner),
        _ => action.key_of(value) == Some(read.name),
    };
    action.state.is_none_or(|it| it.is_probed())
        || read.trail.steps().any(|it| matches!(it.kind, StepKind::Try(_)))
        || read.trail.has_tested_any(asks)
        || action.assignments().any(|(event, it)| {
            it.name == read.name
                && !event.site.statement().is_some_and(|it| it.is_aug_assign_stmt())
        })
        || action
            .run
            .calls()
            .any(|it| it.receiver == action.state && matches!(it.name, "setdefault" | "update"))
}

/// `state-read-mismatch`
pub fn mismatch<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for graph in &model.graphs {
        let nodes = graph.nodes.iter().filter(|it| !graph.may_be_sent(it.name.name));
        let nodes = nodes.filter_map(|it| Some((it.action.as_ref()?, it.input.as_ref(), true)));
        let routers =
            graph.routers.iter().filter_map(|it| Some((it.action.as_ref()?, None, false)));
        for (action, given, is_node) in
            nodes.chain(routers).filter(|(it, ..)| it.wrapped().is_none())
        {
            let schema = given.or(action.schema.as_ref()).unwrap_or(&graph.state);
            // A router with no schema of its own also sees what the node before it returned.
            let sees_only_schema = is_node || action.schema.is_some();
            for read in action.reads().filter(|it| !schema.is_open && !is_guarded(action, it)) {
                let problem = wrong_access(schema, &read).or_else(|| {
                    sees_only_schema.then(|| missing_key(cx, graph, action, schema, &read))?
                });
                let Some((message, fix)) = problem else { continue };
                // Earlier releases give a router the state of its node, whatever its annotation.
                let heeds_annotation = || {
                    severity_in(cx, "langgraph", Severity::Error, |it| it >= &[0, 3, 10][..])
                        .is_some()
                };
                if !is_node
                    && graph.state.key(read.name).is_some()
                    && schema.lacks(read.name)
                    && !heeds_annotation()
                {
                    continue;
                }
                let mut finding = cx.report("state-read-mismatch", read.site, message);
                finding.fix(fix);
                if let Some(class) = schema.class {
                    finding.related(class.site, "The state is declared here");
                }
            }
        }
    }
}

fn wrong_access<'a>(schema: &Schema<'a>, read: &Read<'a>) -> Option<(String, Option<Fix>)> {
    schema.key(read.name)?;
    let expression = read.site.expression()?;
    let (state, problem) = match (schema.access, read.access) {
        (Access::Item, Access::Attribute)
            if !["items", "keys", "values", "update", "copy"].contains(&read.name) =>
        {
            (&*expression.as_attribute_expr()?.value, "is a dictionary, so it has no attribute")
        }
        (Access::Attribute, Access::Item) => {
            let (owner, method) = match read.get {
                Some(call) => (&*call.node?.func.as_attribute_expr()?.value, "get"),
                None => (&*expression.as_subscript_expr()?.value, "__getitem__"),
            };
            schema.class.filter(|it| it.member(method).is_none())?;
            match read.get {
                Some(_) => (owner, "is an object and not a dictionary, so it has no `get` to read"),
                None => (owner, "is an object and not a dictionary, so it has no item"),
            }
        }
        _ => return None,
    };
    let code = read_key(read.site.at(state).text(), schema.access, read.site, read.name);
    let fix = Fix::safe(format!("Read `{code}`"), [edit::replace(read.site, code)]);
    let has_default = read.get.is_some_and(|it| it.arguments.len() > 1);
    Some((
        format!("A `{}` {problem} `{}`", schema.name, read.name),
        Some(Fix { safe: !has_default, ..fix }),
    ))
}

fn missing_key<'a>(
    cx: &Context<'a>,
    graph: &Graph<'a>,
    action: &Action<'a>,
    schema: &Schema<'a>,
    read: &Read<'a>,
) -> Option<(String, Option<Fix>)> {
    let name = read.name;
    let is_item = schema.access == Access::Item && read.access == Access::Item;
    let is_written = graph.writes().any(|(_, it)| it.name == name);
    if !is_item || !schema.lacks(name) || is_written && is_undeclared(cx, graph, name) {
        return None;
    }
    if graph.state.key(name).is_some() {
        let annotation = || {
            let Kind::Parameter(parameter, _) = action.state?.kind() else { return None };
            let site = action.function.site.at(action
                .function
                .parameters()?
                .find(parameter)?
                .annotation()?);
            let class = graph.state.class.filter(|it| {
                it.site.shares_file(site) && it.site.range.end() < site.range.start()
            })?;
            Some(Fix::guess(
                format!("Take a `{}`", class.name()),
                [edit::replace(site, class.name())],
            ))
        };
        let message = format!(
            "This function is given only the keys of `{}`, which lacks `{name}`",
            schema.name
        );
        return Some((message, action.schema.as_ref().and_then(|_| annotation())));
    }
    // `get` on a key that does not exist is often a leftover, unless it is a slip for a real one.
    let slip = misspelling_of(name, schema.names());
    if read.get.is_some() && slip.is_none() {
        return None;
    }
    let key_site = match read.get {
        Some(call) => call.arguments.first()?.site,
        None => read.site.at(&*read.site.expression()?.as_subscript_expr()?.slice),
    };
    // An id is not the thing that it names.
    let alike = schema.names().filter(|it| it.ends_with("_id") || !name.ends_with("_id"));
    let fix =
        misspelling_of(name, schema.names()).or_else(|| nearest(name, alike)).and_then(|key| {
            Some(Fix::guess(format!("Read `{key}`"), [edit::rename_key(key_site, key)?]))
        });
    Some((format!("`{}` has no key `{name}`", schema.name), fix))
}
