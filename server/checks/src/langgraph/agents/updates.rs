//! The updates that tools and middleware return.

use itertools::Itertools;
use selfheal_python::flow::{Call, Class, EventKind, Function, Kind, Value};
use selfheal_rules::Severity;

use super::injection::new_schema;
use super::middleware::middleware;
use crate::langgraph::model::{Action, Compiled, Model, Outcome, Read, Role, Schema, Write};
use crate::langgraph::state::needs::is_handed_out;
use crate::langgraph::state::undeclared_key::{declaration, is_undeclared};
use crate::wording::nearest;
use crate::{Context, Edit, Fix, edit};

pub const BUILT_IN_KEYS: [&str; 4] =
    ["messages", "jump_to", "structured_response", "remaining_steps"];

/// The commands that a tool returns for its own graph.
fn commands<'a>(cx: &Context<'a>, tool: &'a Function<'a>) -> Vec<Outcome<'a>> {
    let outcomes = Action::of_function(cx.flow, tool).map(|it| it.outcomes).unwrap_or_default();
    let is_own = |it: &Outcome| it.command().is_some_and(|it| it.keyword("graph").is_none());
    outcomes.into_iter().filter(is_own).collect()
}

/// Every schema of an agent, if all are known.
pub fn agent_schemas<'a>(cx: &Context<'a>, agent: &Call<'a>) -> Option<Vec<Schema<'a>>> {
    let all = middleware(agent);
    let own = agent.keyword("state_schema").map(|it| it.value);
    let given = own.into_iter().chain(all.iter().flatten().filter_map(|it| it.state_schema()));
    let schemas = given.map(|it| Schema::of(cx.flow, it)).collect_vec();
    let is_known = !agent.is_open()
        && all.iter().all(|it| !it.is_empty())
        && schemas.iter().all(|it| !it.is_open);
    is_known.then_some(schemas)
}

/// `undeclared-state-key`
pub fn undeclared_key<'a>(cx: &Context<'a>, model: &Model<'a>) {
    let (mut dropped, mut kept) = (Vec::new(), Vec::new());
    for (compiled, _) in &model.compiled {
        let graph = model.graph_of(compiled);
        let schemas = match graph {
            Some(graph) => Some(vec![graph.state.clone()]),
            None => agent_schemas(cx, compiled.call).filter(|_| compiled.is_agent()),
        };
        let tools = model.tools_of(compiled).into_iter().filter_map(|it| it.function);
        let hooks = middleware(compiled.call).concat().into_iter().filter(|it| !it.takes_request());
        let hooked = hooks
            .filter_map(|it| Action::of_function(cx.flow, it.function))
            .flat_map(|it| it.outcomes);
        for write in tools.flat_map(|it| commands(cx, it)).chain(hooked).flat_map(|it| it.writes) {
            let is_lacking = |all: &&Vec<Schema>| match graph {
                Some(graph) => is_undeclared(cx, graph, write.name),
                None => {
                    !BUILT_IN_KEYS.contains(&write.name)
                        && all.iter().all(|it| it.lacks(write.name))
                }
            };
            match schemas.as_ref().filter(is_lacking) {
                Some(schemas) => dropped.push((write, schemas.first().cloned(), compiled)),
                None => kept.push(write.key_site),
            }
        }
    }
    // A tool may serve several agents, each of which keeps the keys that it wants.
    for (write, schema, compiled) in dropped.iter().filter(|(it, ..)| !kept.contains(&it.key_site))
    {
        let (meant, declared) = match schema {
            Some(it) => (rename(it, write), declaration(it, write.name, write.value.ty())),
            None => (pass_schema(cx, compiled.call, write.name), new_schema(compiled, write.name)),
        };
        let is_needed = meant.is_some() || is_needed(cx, model, compiled, write);
        let message = format!("The state has no key `{}`, so this update is dropped", write.name);
        cx.report("undeclared-state-key", write.key_site, message)
            .related(compiled.call.name_site(), "The state is chosen here")
            .severity(if is_needed { Severity::Warning } else { Severity::Hint })
            .fix(meant.or(declared));
    }
}

/// Tools and hooks reach the state in many ways, so a read of that name from anything counts.
fn is_needed<'a>(
    cx: &Context<'a>,
    model: &Model<'a>,
    compiled: &Compiled<'a>,
    write: &Write<'a>,
) -> bool {
    let reads = cx.events().filter_map(Read::of).filter(|(_, it)| it.name == write.name);
    let mut reads = reads.filter(|(_, it)| !write.site.contains(it.site));
    let runs = model.siblings(compiled).map(|it| it.call).collect_vec();
    reads.any(|(owner, _)| owner.dict().is_none())
        || is_handed_out(
            cx,
            if runs.is_empty() { std::slice::from_ref(&compiled.call) } else { &runs },
        )
}

fn rename<'a>(schema: &Schema<'a>, write: &Write<'a>) -> Option<Fix> {
    let fitting = schema.keys.iter().filter(|it| it.may_hold(write.value)).map(|it| it.name);
    let key = nearest(write.name, fitting.filter(|it| !BUILT_IN_KEYS.contains(it)))?;
    Some(Fix::guess(format!("Write `{key}`"), [edit::rename_key(write.key_site, key)?]))
}

/// Gives the agent the state class that was written for it.
pub fn pass_schema<'a>(cx: &Context<'a>, agent: &Call<'a>, key: &str) -> Option<Fix> {
    let fits = |class: &'a Class<'a>| {
        class.field(key).is_some()
            && class.field("messages").is_none()
            && class.library_bases().any(|it| it.name() == "AgentState")
            && class.site.shares_file(agent.site)
            && class.site.range.end() < agent.site.range.start()
    };
    let class = cx.events().find_map(|event| match event.kind {
        EventKind::Define(value) if let Kind::Class(class) = value.kind() => {
            Some(*class).filter(|it| fits(it))
        }
        _ => None,
    })?;
    let add = edit::add_argument(agent, &format!("state_schema={}", class.name()))?;
    Some(Fix::guess(format!("Give the agent `{}`", class.name()), [add]))
}

/// `tool-command-without-message`
pub fn no_tool_message<'a>(cx: &Context<'a>, model: &Model<'a>) {
    let tools =
        model.all_parts().filter(|(_, it)| it.role == Role::Tool).map(|(_, it)| it.function);
    for tool in tools.unique_by(|it| it.site) {
        let lacks = |it: &&Outcome| {
            // With no call to answer, the tool was run by hand.
            let is_id = |it: Value| matches!(it.kind(), Kind::Parameter("tool_call_id", _));
            !it.is_open
                && !it.trail.has_tested_any(is_id)
                && it.writes.iter().all(|it| {
                    !it.name.contains("messages")
                        && it.value.list().is_none_or(|it| {
                            it.entries().iter().all(|it| !it.value.is("langchain_core.ToolMessage"))
                        })
                })
        };
        for outcome in commands(cx, tool).iter().filter(lacks) {
            let Some(update) = outcome
                .command()
                .and_then(|it| it.keyword("update"))
                .filter(|it| it.value.dict().is_some())
            else {
                continue;
            };
            let fix = || {
                let (id, edits) = call_id(tool)?;
                let (class, import) =
                    edit::import(update.site, "langchain_core.messages", "ToolMessage")?;
                let code =
                    format!("[{class}({}, tool_call_id={id})]", edit::quoted(update.site, "Done"));
                let add = edit::add_entry(update.value, "messages", &code)
                    .filter(|_| update.site == update.value.site())?;
                Some(Fix::guess(
                    "Answer the tool call",
                    edits.into_iter().chain(import).chain([add]),
                ))
            };
            let message =
                "This update has no `ToolMessage` that answers the tool call, so the run raises";
            cx.report("tool-command-without-message", update.site, message).fix(fix());
        }
    }
}

/// The code for the id of the call that a tool answers, with the edits that this needs.
pub fn call_id(tool: &Function) -> Option<(&'static str, Vec<Edit>)> {
    let (parameters, site) = (tool.parameters()?, tool.site);
    if parameters.includes("tool_call_id") {
        return Some(("tool_call_id", Vec::new()));
    } else if parameters.includes("runtime") {
        return Some(("runtime.tool_call_id", Vec::new()));
    }
    let (annotated, first) = edit::import(site, "typing", "Annotated")?;
    let (note, second) = edit::import(site, "langchain_core.tools", "InjectedToolCallId")?;
    let code = format!("tool_call_id: {annotated}[str, {note}]");
    let add = match parameters.args.iter().rfind(|it| it.default.is_none()) {
        Some(last) => edit::replace(site.at(last).after(), format!(", {code}")),
        None => parameters
            .is_empty()
            .then(|| edit::replace(site.at(parameters), format!("({code})")))?,
    };
    Some(("tool_call_id", first.into_iter().chain(second).chain([add]).collect()))
}
