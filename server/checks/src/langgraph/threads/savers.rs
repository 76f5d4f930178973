//! Checkpointers that are missing, or are not savers.

use selfheal_python::flow::{Call, Kind, StepKind, Trail, Value};
use selfheal_rules::Severity;

use super::clues::{fresh_source, is_test, is_turn};
use super::lifetime::is_per_call;
use crate::langchain::assumptions::severity_in;
use crate::langgraph::edits::replace_with;
use crate::langgraph::model::{Compiled, Invocation, Model, Reducer, Write, thread_of};
use crate::{Context, Fix, edit};

/// `needs-checkpointer`
pub fn missing<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for invocation in &model.invocations {
        let (call, compiled) = (invocation.call, &invocation.compiled);
        let is_omitted =
            compiled.call.keyword("checkpointer").is_none() && compiled.checkpointer().is_none();
        if !is_omitted
            || compiled.is_changed()
            || model.is_nested(call)
            || has_config_of_other_run(model, invocation)
            || call.trail.expects("ValueError")
        {
            continue;
        }
        let (problem, severity) = if invocation.is_resume()
            || invocation.input().is_some_and(|it| it.value.is_none() && it.site.text() == "None")
                && compiled.entrypoint.is_none()
        {
            ("resuming it raises".into(), Severity::Error)
        } else if !invocation.is_run() {
            (format!("`{}` raises", call.name), Severity::Error)
        } else if expects_history(model, invocation) {
            // A store, or an inner agent's saver, may be all the memory that is meant.
            let mut inner = model.invocations.iter().filter(|it| model.is_nested(it.call));
            let has_other_memory = compiled.call.keyword("store").is_some()
                || inner.any(|it| {
                    it.compiled.has_saver()
                        && it.thread().is_none_or(|it| fresh_source(it.value).is_none())
                });
            (
                "the thread keeps no history".to_owned(),
                if has_other_memory { Severity::Hint } else { Severity::Warning },
            )
        } else {
            continue;
        };
        let site = compiled.call.name_site();
        cx.report(
            "needs-checkpointer",
            site,
            format!("The graph has no checkpointer, so {problem}"),
        )
        .severity(severity)
        .related(call.site, "It is needed here")
        .fix(add_saver(compiled));
    }
}

/// Passes the saver that the enclosing function is given, or else a new one.
pub fn add_saver(compiled: &Compiled) -> Option<Fix> {
    let site = compiled.call.site;
    let parameters = site.function().into_iter().flat_map(|it| it.parameters.iter());
    let given =
        parameters.map(|it| it.name().as_str()).find(|it| matches!(*it, "checkpointer" | "saver"));
    let (code, import) = match given {
        Some(name) => (name.to_owned(), None),
        None => {
            let (class, import) =
                edit::import(site, "langgraph.checkpoint.memory", "InMemorySaver")?;
            (format!("{class}()"), import)
        }
    };
    let add = edit::add_argument(compiled.call, &format!("checkpointer={code}"))?;
    Some(Fix::guess("Give the graph a checkpointer", import.into_iter().chain([add])))
}

/// A config that is handed in, and that no run of this graph is given, may hold a parent's saver.
fn has_config_of_other_run<'a>(model: &Model<'a>, invocation: &Invocation<'a>) -> bool {
    let config = invocation.config().map(|it| it.value.kind());
    let mut runs = model.siblings(&invocation.compiled).filter(|it| it.is_run());
    runs.all(|it| it.config().is_none())
        && matches!(config, Some(Kind::Parameter(_, function))
        if invocation.compiled.call.trail.functions().any(|it| it.site == function.site))
}

/// A thread's id may be there only for tracing, so this asks for signs of a conversation too.
fn expects_history<'a>(model: &Model<'a>, invocation: &Invocation<'a>) -> bool {
    let call = invocation.call;
    let Some(thread) = invocation.thread().filter(|_| invocation.sends_one_message()) else {
        return false;
    };
    let is_next_turn = |other: &Invocation<'a>| {
        !std::ptr::eq(other.call, call)
            && std::ptr::eq(other.compiled.call, invocation.compiled.call)
            && other.call.trail.root() == call.trail.root()
            && other
                .config()
                .and_then(|it| thread_of(it.value))
                .is_some_and(|it| it.value == thread.value)
    };
    let is_brief = fresh_source(thread.value).is_some_and(|it| is_per_call(it, call));
    // A toolkit, such as a browser's, may keep its own sessions by the thread.
    let tools = invocation.compiled.call.argument(1, "tools").map(|it| it.value);
    let has_toolkit = invocation.compiled.is_agent() && tools.is_some_and(|it| it.list().is_none());
    !is_test(call)
        && (is_turn(call) && !is_brief && !has_toolkit
            || model.invocations.iter().any(is_next_turn))
}

/// `checkpointer-not-an-instance`
pub fn not_a_saver<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for (compiled, _) in &model.compiled {
        let Some(saver) = compiled.checkpointer() else { continue };
        let is_manager = |call: &Call| {
            call.name == "from_conn_string"
                && call.function.as_ref().is_some_and(|it| {
                    it.summary.decorators.iter().any(|it| it.ends_with("contextmanager"))
                })
        };
        let (problem, fix) = match saver.value.kind() {
            Kind::LibraryClass(class) if class.is("langgraph.BaseCheckpointSaver") => {
                let call = Fix::safe("Call the class", [edit::append(saver.site, "()")]);
                ("a class", class.is("langgraph.InMemorySaver").then_some(call))
            }
            Kind::Call(call) if is_manager(call) => {
                ("a context manager that must be entered by `with`", None)
            }
            // `True` stands for the parent's saver.
            Kind::Bool(true)
                if model.outermost_runs().any(|it| {
                    std::ptr::eq(it.compiled.call, compiled.call) && it.thread().is_some()
                }) =>
            {
                let edits = replace_with(
                    saver.site,
                    "langgraph.checkpoint.memory",
                    "InMemorySaver",
                    |it| format!("{it}()"),
                );
                ("only for subgraphs", edits.map(|it| Fix::guess("Keep threads in memory", it)))
            }
            _ => continue,
        };
        let message = format!("This is {problem}, and the graph needs a saver");
        let mut finding = cx.report("checkpointer-not-an-instance", saver.site, message);
        // Before 0.2, `from_conn_string` gave the saver itself.
        let is_sure = || {
            severity_in(cx, "langgraph", Severity::Error, |it| it >= &[0, 2][..])
                == Some(Severity::Error)
        };
        if saver.value.call().is_some() && !is_sure() {
            finding.severity(Severity::Hint);
        }
        finding.fix(fix);
    }
}

/// `history-resent-to-checkpointer`
pub fn resent<'a>(cx: &Context<'a>, model: &Model<'a>) {
    for invocation in model.invocations.iter().filter(|it| it.compiled.has_saver()) {
        let call = invocation.call;
        let key = model.key_of(&invocation.compiled, "messages");
        let merges = key.is_some_and(|it| matches!(it.reducer, Reducer::Messages | Reducer::Add));
        let given =
            invocation.given().into_iter().find(|it| it.name == "messages").filter(|_| merges);
        let Some((given, thread)) = given.zip(invocation.thread()) else { continue };
        if key.is_some_and(|it| it.reducer == Reducer::Messages) {
            repeated_prompt(cx, invocation, &given, &thread);
        }
        let history = given.value.identity();
        let is_same_thread = thread.value.text().is_some() || outlives(thread.value.trail(), call);
        // A message object is given an id when it is first sent, by which it is merged later.
        let adds_plain = |it: &&Call<'a>| {
            it.name == "append"
                && it.receiver.is_some_and(|it| it == history)
                && it.trail.root() == call.trail.root()
                && !outlives(it.trail, call)
                && it.arguments.first().is_some_and(|it| {
                    it.value.dict().is_some_and(|it| it.lacks("id")) || it.value.list().is_some()
                })
        };
        let is_emptied =
            cx.calls().any(|it| matches!(it.name, "clear" | "pop") && it.receiver == Some(history));
        if history.list().is_none()
            || !outlives(history.trail(), call)
            || !is_same_thread
            || is_emptied
            || !cx.calls().any(|it| adds_plain(&it))
        {
            continue;
        }
        let message = "The checkpointer already holds the earlier messages, so sending them again repeats them";
        cx.report("history-resent-to-checkpointer", given.site, message)
            .fix(Fix::guess("Send only the new message", [edit::append(given.site, "[-1:]")]));
    }
}

/// A system message with no id is added again with each turn.
fn repeated_prompt<'a>(
    cx: &Context<'a>,
    invocation: &Invocation<'a>,
    given: &Write<'a>,
    thread: &Write<'a>,
) -> Option<()> {
    let (call, saver) = (invocation.call, invocation.compiled.checkpointer()?.value);
    let [first, _] = given.value.list().filter(|it| !it.is_open())?.entries()[..] else {
        return None;
    };
    let made = first.value.call().filter(|it| {
        it.is("langchain_core.SystemMessage")
            && it.keyword("id").is_none()
            && !outlives(it.trail, call)
    });
    let role = first
        .value
        .get("role")
        .filter(|_| first.value.get("id").is_none())
        .or_else(|| first.value.items()?.first().copied());
    let is_lasting = fresh_source(thread.value).is_none_or(|it| !is_per_call(it, call))
        && (outlives(saver.trail(), call) || saver.call().is_none());
    if made.is_none() && role.and_then(Value::str) != Some("system")
        || !first.is_certain
        || !is_lasting
        || !is_turn(call)
        || call.trail.branches().any(|(it, _)| it.truth().is_none() && !call.trail.is_in_loop())
        || given.value.site() != given.site
    {
        return None;
    }
    let id = edit::quoted(first.site, "system");
    let edit = match (made, first.value.list()) {
        (Some(made), _) => edit::add_argument(made, &format!("id={id}")),
        (_, Some(pair)) => {
            pair.entries().get(1).filter(|it| first.site.contains(it.site)).map(|text| {
                let [role, content, key] =
                    ["role", "content", "id"].map(|it| edit::quoted(first.site, it));
                edit::replace(
                    first.site,
                    format!("{{{role}: {id}, {content}: {}, {key}: {id}}}", text.site.text()),
                )
            })
        }
        _ => edit::add_entry(first.value, "id", &id),
    };
    cx.report(
        "history-resent-to-checkpointer",
        first.site,
        "The checkpointer keeps this system message, so each turn adds another copy",
    )
    .fix(edit.map(|it| Fix::guess("Give it an id, by which it is replaced", [it])));
    Some(())
}

/// Whether something was done once, for many times that a call is made.
fn outlives<'a>(made: Trail<'a>, call: &Call<'a>) -> bool {
    made.root() != call.trail.root() && call.trail.function().is_some()
        || call.trail.since(made).any(|it| matches!(it.kind, StepKind::Loop(_)))
}
