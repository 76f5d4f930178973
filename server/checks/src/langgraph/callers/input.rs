//! `graph-input-mismatch`

use itertools::Itertools;
use selfheal_python::flow::{Argument, Kind, Value};
use selfheal_rules::Severity;

use crate::langgraph::model::{Graph, Model, START, Write};
use crate::langgraph::state::needs::changes_nothing;
use crate::langgraph::state::unset_keys::sure_reads;
use crate::wording::{misspelling_of, nearest};
use crate::{Context, Fix, edit};

const CHECK: &str = "graph-input-mismatch";

pub fn check<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for invocation in &model.invocations {
        let Some(input) = invocation.input() else { continue };
        // Code that asks what it has been given may keep this input for another kind of runnable.
        if invocation
            .call
            .receiver
            .is_some_and(|it| it.is_probed() && invocation.call.trail.has_tested(it))
        {
            continue;
        }
        let graph = model.graph_of(&invocation.compiled);
        let schema = graph.map(|it| it.input.as_ref().unwrap_or(&it.state));
        if schema.is_some_and(|it| it.is_open) || graph.is_none() && !invocation.compiled.is_agent()
        {
            continue;
        }
        let first_key = || {
            let needed =
                sure_reads(graph?).into_iter().map(|(_, it)| it.name).unique().exactly_one().ok();
            schema?.key(input.site.text()).map(|it| it.name).or(needed)
        };
        let has_messages = schema.is_none_or(|it| it.key("messages").is_some());
        not_a_mapping(cx, input, &|| if has_messages { Some("messages") } else { first_key() });
        let (given, is_open) = Write::of_mapping(input.value);
        match graph {
            _ if input.value.dict().is_none() => {}
            Some(graph) => given.iter().for_each(|it| dropped_key(cx, model, graph, it, &given)),
            // With a checkpointer the messages may be there already, and own state takes any key.
            None if !is_open && given.iter().all(|it| it.name != "messages") => {
                let agent = invocation.compiled.call;
                let has_own_state =
                    ["state_schema", "middleware"].iter().any(|it| agent.keyword(it).is_some());
                if let Some(first) = given.first().filter(|_| !has_own_state && !agent.is_open()) {
                    let message = format!(
                        "An agent reads only `messages`, so `{}` never reaches the model",
                        first.name
                    );
                    let rename =
                        edit::rename_key(first.key_site, "messages").filter(|_| given.len() == 1);
                    cx.report(CHECK, first.key_site, message)
                        .fix(rename.map(|it| Fix::guess("Pass it as `messages`", [it])));
                }
            }
            None => {}
        }
    }
}

fn not_a_mapping<'a>(cx: &Context<'a>, input: &Argument<'a>, key: &dyn Fn() -> Option<&'a str>) {
    let value = input.value;
    let is_message = |it: Value| {
        it.is("langchain_core.BaseMessage")
            || it.ty().is_str()
            || it.list().is_some()
            || it.get("role").is_some()
    };
    let kind = match value.kind() {
        Kind::List(list) if list.entries().iter().any(|it| is_message(it.value)) => "a list",
        _ if value.ty().is_str() => "a string",
        _ if value.is("langchain_core.BaseMessage") => "a message",
        _ => return,
    };
    let fix = key().map(|key| {
        let (open, close) =
            if kind == "a list" || key != "messages" { ("", "") } else { ("[", "]") };
        let start = format!("{{{}: {open}", edit::quoted(input.site, key));
        Fix::guess(
            format!("Pass it as `{key}`"),
            [edit::wrap(input.site, &start, &format!("{close}}}"))],
        )
    });
    cx.report(
        CHECK,
        input.site,
        format!("A graph takes a dictionary of state keys, and this is {kind}"),
    )
    .pattern("CDT")
    .severity(Severity::Error)
    .fix(fix);
}

fn dropped_key<'a>(
    cx: &Context<'a>,
    model: &Model<'a>,
    graph: &Graph<'a>,
    entry: &Write<'a>,
    given: &[Write<'a>],
) {
    let (schema, name) = (graph.input.as_ref().unwrap_or(&graph.state), entry.name);
    let mut first_routers = graph.routers.iter().filter(|it| it.from.name == START);
    if !schema.lacks(name)
        || first_routers.any(|it| it.action.as_ref().is_none_or(|it| it.reads_key(name)))
    {
        return;
    }
    // A spare key is harmless, unless something waits for it or for the key that it was meant to be.
    let is_set = |key: &str| graph.writes().any(|(_, it)| it.name == key);
    let is_read = |key: &str| graph.actions().any(|it| it.reads_key(key));
    let free = schema.names().filter(|key| given.iter().all(|it| it.name != *key)).collect_vec();
    let is_needed = |key: &&str| {
        let mut reads = graph.actions().flat_map(|it| it.reads());
        !is_set(key)
            && reads.any(|it| it.name == *key && it.get.is_none())
            && graph.nodes.iter().all(|it| {
                it.action.as_ref().is_some_and(|it| it.outcomes.iter().all(|it| !it.is_open))
            })
    };
    let needed = free.iter().copied().filter(is_needed).collect_vec();
    let is_only_input = given.len() == 1 && free.contains(&"messages");
    let meant = misspelling_of(name, free.iter().copied())
        .or_else(|| nearest(name, needed.iter().copied()))
        .or_else(|| needed.iter().copied().exactly_one().ok().filter(|_| !is_read(name)))
        .or((is_only_input && !is_read(name) && !graph.has_saver()).then_some("messages"));
    let is_awaited = is_read(name)
        && !is_set(name)
        && !changes_nothing(cx, model, graph, entry)
        && graph.nodes.iter().all(|it| !graph.may_be_sent(it.name.name));
    if meant.is_none() && !is_awaited {
        return;
    }
    let fix = meant.and_then(|key| {
        Some(Fix::guess(format!("Pass it as `{key}`"), [edit::rename_key(entry.key_site, key)?]))
    });
    let mut finding = cx.report(
        CHECK,
        entry.key_site,
        format!("`{}` has no key `{name}`, so this input is dropped", schema.name),
    );
    finding.fix(fix);
    if let Some(class) = schema.class {
        finding.related(class.site, "The input is declared here");
    }
}
