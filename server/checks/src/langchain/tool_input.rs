//! A tool that the project's own code runs with the wrong input, or whose result it misreads.

use itertools::Itertools;
use selfheal_python::flow::{Call, Class, Event, EventKind, Function, Kind, Value};
use selfheal_rules::Severity;

use super::model::Entry;
use super::model::tool_call::{invoked_with, part_of};
use super::tools::required;
use crate::general::{judge_read, owner_site};
use crate::wording::{listed, nearest};
use crate::{Context, Fix, edit};

const CHECK: &str = "tool-signature-mismatch";

pub fn check(cx: &Context) {
    for event in cx.events() {
        match event.kind {
            EventKind::Call(call) if matches!(call.name, "invoke" | "ainvoke") => {
                spread(cx, call);
                arguments(cx, call);
            }
            EventKind::Attribute { owner, name: "artifact" | "content" | "tool_call_id" } => {
                bare_result(cx, event, owner);
            }
            EventKind::Define(value) if let Kind::Class(class) = value.kind() => {
                subclass(cx, class);
            }
            EventKind::Iterate { value, .. } if invoked_with(value).is_some() => {
                bare_result(cx, event, value);
            }
            _ => {}
        }
    }
}

/// The function behind a `@tool`, and the call that holds the decorator's options.
fn definition<'a>(tool: Value<'a>) -> Option<(&'a Function<'a>, &'a Call<'a>)> {
    let call = tool.call()?;
    let options = Some(call.callee.call().unwrap_or(call))
        .filter(|it| it.is("langchain_core.tool") && !it.is_open())?;
    let function = call.positional().find_map(|it| it.value.function())?;
    (function.decorators.len() <= 1).then_some((function, options))
}

/// A subclass of `BaseTool` whose `_run` does not take the fields of its schema.
fn subclass<'a>(cx: &Context<'a>, class: &'a Class<'a>) -> Option<()> {
    let run = class
        .methods
        .iter()
        .find(|it| it.name() == "_run" && it.decorators.is_empty() && !it.is_stub())?;
    let Kind::Class(schema) = class.field("args_schema")?.default?.kind() else { return None };
    let parameters =
        run.parameters().filter(|it| it.kwarg.is_none() && class.is("langchain_core.BaseTool"))?;
    let is_plain =
        schema.foreign_bases().all(|it| it.external().is_some_and(|it| it.ends_with("BaseModel")))
            && !schema.is_damaged();
    let field =
        schema.all_fields().filter(|it| !parameters.includes(it.name)).exactly_one().ok()?;
    let name =
        required(run).into_iter().filter(|it| schema.field(it).is_none()).exactly_one().ok()?;
    let fix = Fix::guess(
        format!("Rename the field to `{name}`"),
        [edit::replace(field.site.part(0, field.name.len()), name)],
    );
    is_plain.then(|| {
        cx.report(
            CHECK,
            run.site,
            format!(
                "`{}` gives the tool `{}`, but `_run` needs `{name}`",
                schema.name(),
                field.name
            ),
        )
        .pattern("FAN")
        .related(field.site, "the field")
        .fix(fix);
    })
}

/// `tool.invoke(**call["args"])`
fn spread(cx: &Context, call: &Call) -> Option<()> {
    let [arguments] = call.spreads[..] else { return None };
    let [keyword] = &*call.node?.arguments.keywords else { return None };
    part_of(arguments, "args")
        .filter(|_| call.arguments.is_empty() && call.callee.function().is_none())?;
    let site = call.site.at(keyword);
    cx.report(CHECK, site, format!("`{}` takes a tool's arguments as one dictionary", call.name))
        .fix(Fix::safe("Remove `**`", [edit::replace(site, call.site.at(&keyword.value).text())]));
    Some(())
}

fn arguments<'a>(cx: &Context<'a>, call: &'a Call<'a>) -> Option<()> {
    let input = call.argument(0, "input")?;
    let dict = input.value.dict().filter(|it| it.lacks("args") && it.lacks("type"))?;
    let (function, options) = definition(call.receiver?)?;
    let parameters =
        function.parameters().filter(|it| it.kwarg.is_none() && it.vararg.is_none())?;
    let is_lenient = ["args_schema", "infer_schema"].iter().any(|it| options.keyword(it).is_some());
    let is_picked = call.receiver.is_some_and(|it| call.trail.has_tested(it));
    if is_lenient
        || is_picked
        || ["ValidationError", "ValueError"].iter().any(|it| call.trail.expects(it))
    {
        return None;
    }
    let missing = required(function).into_iter().filter(|it| dict.lacks(it)).collect_vec();
    let strays =
        Entry::all_in(dict).into_iter().filter(|it| !parameters.includes(it.name)).collect_vec();
    let unfilled =
        parameters.iter().map(|it| it.name().as_str()).filter(|it| dict.lacks(it)).collect_vec();
    let renamed = strays.iter().find_map(|stray| {
        let only = || missing.iter().copied().exactly_one().ok().filter(|_| strays.len() == 1);
        Some((stray, nearest(stray.name, unfilled.clone()).or_else(only)?))
    });
    let (site, message, severity) = match renamed {
        _ if !missing.is_empty() => (
            input.site,
            format!("The tool `{}` needs {}", function.name(), listed(&missing)),
            Severity::Error,
        ),
        Some((stray, meant)) => (
            stray.key_site,
            format!(
                "The tool `{}` silently ignores `{}`; did you mean `{meant}`?",
                function.name(),
                stray.name
            ),
            Severity::Warning,
        ),
        None => return None,
    };
    let fix = renamed.and_then(|(stray, meant)| {
        Some(Fix::guess(
            format!("Rename `{}` to `{meant}`", stray.name),
            [edit::rename_key(stray.key_site, meant)?],
        ))
    });
    cx.report(CHECK, site, message)
        .pattern("FAN")
        .severity(severity)
        .related(function.site, "defined here")
        .fix(fix);
    Some(())
}

/// A tool gives a `ToolMessage` only for a whole call. For arguments it gives the content alone.
fn bare_result<'a>(cx: &Context<'a>, event: &Event<'a>, result: Value<'a>) -> Option<()> {
    let (input, run) = invoked_with(result).zip(result.call()).filter(|_| !result.is_probed())?;
    let is_from_call = part_of(input, "args").is_some();
    (is_from_call || input.ty().is_str() || input.dict()?.lacks("type")).then_some(())?;
    let tool = definition(run.receiver?);
    let format = tool.and_then(|(_, options)| options.keyword("response_format")?.value.str());
    let has_artifact = format == Some("content_and_artifact");
    let is_misread = match event.kind {
        EventKind::Attribute { name: "content", .. } if !has_artifact => {
            let function = tool?.0;
            let ty = cx
                .flow
                .annotated_type(cx.flow.annotation(function, function.def()?.returns.as_deref()?));
            return ty.is_str().then(|| judge_read(cx, event, result, ty));
        }
        EventKind::Attribute { .. } => has_artifact || is_from_call,
        _ => {
            let target = event.site.statement()?.as_assign_stmt()?.targets.first()?;
            has_artifact && target.as_tuple_expr().is_some_and(|it| it.len() == 2)
        }
    };
    (is_misread && !event.trail.expects("AttributeError")).then_some(())?;
    let fix = || {
        let site = run
            .arguments
            .first()
            .filter(|_| matches!(event.kind, EventKind::Attribute { .. }))?
            .site;
        let edit = match tool {
            _ if is_from_call => edit::replace(site, owner_site(site)?.text()),
            tool => {
                input.dict()?;
                let head = format!(
                    r#"{{"type": "tool_call", "name": "{}", "id": "call", "args": "#,
                    tool?.0.name()
                );
                edit::wrap(site, &head, "}")
            }
        };
        Some(Fix::guess("Give the tool a whole call", [edit]))
    };
    let message = "A tool that is given only the arguments returns the content alone, with no message and no artifact";
    cx.report("result-misread", run.site, message)
        .related(event.site, "it is read here")
        .fix(fix());
    Some(())
}
