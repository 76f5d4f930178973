//! Tools that cannot be defined, or cannot be called as they are defined.

use itertools::Itertools;
use selfheal_python::ast::StmtFunctionDef;
use selfheal_python::flow::{Call, EventKind, Function, Kind, StepKind, Ty, Value};
use selfheal_python::summary::FunctionKind;
use selfheal_python::{Ranged, SourceFile, TextRange, syntax};
use selfheal_rules::Severity;

use crate::wording::listed;
use crate::{Context, Fix, edit, usage};

/// The parameters that LangChain fills, and the model does not.
const INJECTED: [&str; 5] = ["callbacks", "config", "run_manager", "runtime", "self"];

/// A call that makes a tool, and the call that holds its options.
struct Definition<'a> {
    call: &'a Call<'a>,
    options: &'a Call<'a>,
    value: Value<'a>,
    function: &'a Function<'a>,
}

pub fn check<'a>(cx: &Context<'a>) {
    for call in cx.calls() {
        let options = call.callee.call().unwrap_or(call);
        let is_decorator = options.is("langchain_core.tool");
        let is_class = ["StructuredTool", "Tool"].iter().any(|it| {
            call.owner()
                .class()
                .or(call
                    .result()
                    .and_then(|it| it.ty().class())
                    .filter(|_| call.function.is_none()))
                .is_some_and(|class| class.name() == *it && class.is("langchain_core.BaseTool"))
        });
        if !is_decorator && !(is_class && (call.name == "from_function" || call.receiver.is_none()))
            || options.is_open()
            || call.trail.expects("ValueError")
        {
            continue;
        }
        let infers = is_decorator
            || call.name == "from_function" && call.owner().is("langchain_core.StructuredTool");
        let definition = |value: Value<'a>| {
            Some(Definition { call, options, value, function: value.function()? })
        };
        // A coroutine beside a function takes that one's description and schema.
        let has_plain = call.argument(0, "func").is_some_and(|it| !it.value.is_none());
        let counts = |name: &str| is_for_function(name) && !(has_plain && name == "coroutine");
        let mut given = call.arguments.iter().filter(|it| it.name().is_none_or(counts));
        let Some(tool) = given.find_map(|it| definition(it.value)) else {
            // A loop over a registry makes a tool of each function in it.
            let each = call.arguments.first().filter(|_| infers && is_for_each(call));
            let tools = each.into_iter().flat_map(|it| it.value.options()).filter_map(definition);
            tools.for_each(|tool| description(cx, &tool));
            continue;
        };
        unhandled_error(cx, &tool);
        if infers {
            description(cx, &tool);
            schema(cx, &tool);
            artifact(cx, &tool);
        } else if call
            .result()
            .is_some_and(|it| it.ty().class().is_some_and(|it| it.name() == "Tool"))
        {
            single_input(cx, &tool);
        }
        if call.is_decoration() {
            on_method(cx, &tool);
        }
    }
}

/// Other keywords, such as `handle_tool_error`, take functions too.
fn is_for_function(keyword: &str) -> bool {
    matches!(keyword, "func" | "coroutine" | "name_or_callable" | "runnable")
}

fn is_for_each(call: &Call) -> bool {
    matches!(call.trail.steps().next().map(|it| &it.kind), Some(StepKind::Loop(Some(_))))
}

fn description(cx: &Context, tool: &Definition) {
    let is_described = ["description", "args_schema", "infer_schema"]
        .iter()
        .any(|it| tool.options.keyword(it).is_some())
        || tool.options.positional().count() > 2;
    let Some(def) =
        tool.function.def().filter(|def| !is_described && syntax::docstring(&def.body).is_none())
    else {
        return;
    };
    // A decorator in between may bring a docstring, and a method may inherit one.
    let decorators = &tool.function.decorators
        [usize::from(tool.call.is_decoration()).min(def.decorator_list.len())..];
    let sets_docstring =
        |file: &SourceFile| ["__doc__", "wraps"].iter().any(|it| file.text().contains(it));
    let is_plain =
        decorators.iter().all(|it| it.function().is_some_and(|it| !sets_docstring(it.site.file)))
            && tool.function.class().is_none_or(|it| it.bases.is_empty());
    let is_registered = !decorators.is_empty() && !sets_docstring(tool.call.site.file);
    if is_plain
        && (is_registered || !tool.value.has_escaped())
        && !tool.function.site.file.is_damaged(def.range)
    {
        let site = if tool.call.is_decoration() {
            // The function may be the wrapper that an inner decorator, defined anywhere, gave.
            if !tool.function.site.at(def).contains(tool.call.site) {
                return;
            }
            tool.function.site.at(TextRange::new(tool.call.site.start(), def.name.end()))
        } else {
            tool.call.site
        };
        cx.report(
            "tool-without-description",
            site,
            format!(
                "The tool `{}` has no docstring and no description, so it cannot be defined",
                def.name
            ),
        )
        .fix(docstring(tool.function, def));
    }
}

fn docstring(function: &Function, def: &StmtFunctionDef) -> Option<Fix> {
    use ruff_source_file::LineRanges;
    let (first, text) = (function.site.at(def.body.first()?), function.site.file.text());
    let header_end =
        text.line_end(def.returns.as_ref().map_or(def.parameters.end(), |it| it.end()));
    let mut words = def.name.trim_matches('_').replace('_', " ");
    words.get_mut(..1)?.make_ascii_uppercase();
    let line = format!("{}{}\"\"\"{words}.\"\"\"", edit::newline(first.file), edit::indent(first));
    (header_end < first.start()).then(|| {
        Fix::guess("Add a docstring", [edit::replace(first.at(TextRange::empty(header_end)), line)])
    })
}

/// The parameters that a call of the tool must fill.
pub fn required<'a>(function: &Function<'a>) -> Vec<&'a str> {
    let parameters = function.parameters().into_iter().flat_map(|it| it.iter_non_variadic_params());
    let is_injected = |it: &&selfheal_python::ast::ParameterWithDefault| {
        it.annotation().is_some_and(|it| {
            ["Injected", "Runtime", "Config"]
                .iter()
                .any(|word| function.site.at(it).text().contains(word))
        })
    };
    let own = parameters
        .filter(|it| it.default.is_none() && !is_injected(it))
        .map(|it| it.name().as_str());
    own.filter(|name| !INJECTED.contains(name) && *name != "cls").collect()
}

fn single_input(cx: &Context, tool: &Definition) {
    let takes = tool
        .function
        .parameters()
        .map_or(0, |it| it.len())
        .saturating_sub(usize::from(matches!(tool.value.kind(), Kind::Method(..))));
    let needs = required(tool.function);
    if tool.function.decorators.is_empty() && (takes == 0 || needs.len() > 1) {
        let structured = || {
            let (class, import) =
                edit::import(tool.call.site, "langchain_core.tools", "StructuredTool")?;
            let callee = edit::replace(
                tool.call.site.at(&*tool.call.node?.func),
                format!("{class}.from_function"),
            );
            tool.call
                .positional()
                .next()
                .is_none()
                .then(|| Fix::guess("Use `StructuredTool`", import.into_iter().chain([callee])))
        };
        let message = format!(
            "A `Tool` passes its function exactly one string, but `{}` takes {}",
            tool.function.name(),
            listed(&needs)
        );
        // A project may use a `Tool` as a mere record, and call its function itself.
        let is_bypassed = cx.flow.imports.search(calls_func).is_some_and(|it| !it.is_empty());
        cx.report("tool-signature-mismatch", tool.call.site, message)
            .severity(if is_bypassed { Severity::Hint } else { Severity::Error })
            .related(tool.function.site, "defined here")
            .fix(structured());
    }
}

/// `args.func(args)` is how `argparse` runs a subcommand.
fn calls_func(text: &str) -> bool {
    text.match_indices(".func(").any(|(at, _)| !text[..at].ends_with("args"))
}

fn schema(cx: &Context, tool: &Definition) {
    let Some(Ty::Project(class)) =
        tool.options.keyword("args_schema").map(|it| it.value.owner_type())
    else {
        return;
    };
    let Some(parameters) = tool
        .function
        .parameters()
        .filter(|it| it.kwarg.is_none() && tool.function.decorators.len() <= 1)
    else {
        return;
    };
    let is_known =
        class.foreign_bases().all(|it| it.external().is_some_and(|it| it.ends_with("BaseModel")))
            && !class.is_damaged();
    let extra = class
        .all_fields()
        .filter(|it| {
            it.default.is_none_or(|it| it.call().is_some())
                && !parameters.includes(it.name)
                && !it.name.starts_with('_')
                && it.name != "model_config"
        })
        .collect_vec();
    let lacking = required(tool.function)
        .into_iter()
        .filter(|name| class.field(name).is_none())
        .collect_vec();
    if !is_known || lacking.is_empty() || extra.is_empty() {
        return;
    }
    let fix = match (&extra[..], &lacking[..]) {
        ([field], [name]) => Some(Fix::guess(
            format!("Rename the field to `{name}`"),
            [edit::replace(field.site.part(0, field.name.len()), *name)],
        )),
        _ => None,
    };
    let message = format!(
        "`{}` gives the tool {}, but `{}` needs {}",
        class.name(),
        listed(extra.iter().map(|it| it.name)),
        tool.function.name(),
        listed(&lacking)
    );
    cx.report("tool-signature-mismatch", tool.options.site, message)
        .pattern("FAN")
        .related(class.site, "the schema")
        .fix(fix);
}

fn artifact<'a>(cx: &Context<'a>, tool: &Definition<'a>) {
    let format = tool.options.keyword("response_format").and_then(|it| it.value.str());
    let run = (format == Some("content_and_artifact")).then(|| cx.flow.run(tool.value)).flatten();
    for event in run.iter().flat_map(|run| &run.events) {
        let EventKind::Return(value) = event.kind else { continue };
        let is_single = value.ty().is_str() || value.dict().is_some();
        if is_single && event.trail.calls().next().is_none() {
            let fix = Fix::guess(
                "Return no artifact with it",
                [edit::replace(event.site.after(), ", None")],
            );
            let message = "A tool with `content_and_artifact` must return a pair of the two";
            cx.report("tool-signature-mismatch", event.site, message).fix(fix);
        }
    }
}

/// `handle_tool_error` covers `ToolException` alone.
fn unhandled_error(cx: &Context, tool: &Definition) -> Option<()> {
    let option =
        tool.options.keyword("handle_tool_error").filter(|it| it.value.truth() == Some(true))?;
    let def = tool
        .function
        .def()
        .filter(|it| !tool.function.site.at(*it).text().contains("ToolException"))?;
    syntax::each_statement(&def.body, |stmt| {
        let raised = stmt.as_raise_stmt().and_then(|it| it.exc.as_ref()?.as_call_expr());
        let class = raised.map(|it| tool.function.site.at(&*it.func));
        if let Some(class) = class.filter(|it| {
            matches!(
                it.text(),
                "ValueError" | "KeyError" | "LookupError" | "RuntimeError" | "Exception"
            )
        }) {
            let fix = edit::import(class, "langchain_core.tools", "ToolException").map(
                |(name, import)| {
                    Fix::guess(
                        "Raise `ToolException`",
                        import.into_iter().chain([edit::replace(class, name)]),
                    )
                },
            );
            let message = format!(
                "`handle_tool_error` covers only `ToolException`, so this `{}` ends the run",
                class.text()
            );
            cx.report("tool-error-not-handled", class, message)
                .related(option.site, "it is set here")
                .fix(fix);
        }
        !stmt.is_try_stmt() && !syntax::is_definition(stmt)
    });
    Some(())
}

fn on_method<'a>(cx: &Context<'a>, tool: &Definition<'a>) {
    let has_self = tool
        .function
        .parameters()
        .and_then(|it| it.args.first())
        .is_some_and(|it| it.name().as_str() == "self");
    let Some(class) =
        tool.function.class().filter(|_| has_self && tool.function.kind == FunctionKind::Plain)
    else {
        return;
    };
    let (decorator, name) = (tool.call.site, tool.function.name());
    let uses = cx.events().filter(|event| match event.kind {
        EventKind::Attribute { owner, name: read } => read == name && matches!(owner.ty(), Ty::Project(it) if it.lineage().any(|it| it.site == class.site)),
        _ => false,
    });
    let uses = uses.map(|event| event.site).unique().collect_vec();
    let maker = decorator.text().trim_start_matches('@');
    let is_local = !uses.is_empty() && uses.iter().all(|it| it.shares_file(decorator));
    let lines =
        ruff_source_file::LineRanges::full_lines_range(decorator.file.text(), decorator.range);
    let edits = uses
        .iter()
        .map(|site| edit::wrap(*site, &format!("{maker}("), ")"))
        .chain([edit::replace(decorator.at(lines), "")]);
    let is_unused = uses.is_empty() && usage::mentions(decorator.file.text(), name) == 1;
    let mut finding = cx.report(
        "tool-decorator-on-method",
        decorator.at(decorator.range.cover(tool.function.site.range)),
        format!(
            "`self` becomes a required argument of the tool `{name}`, so every call of it fails"
        ),
    );
    finding.fix(is_local.then(|| Fix::guess("Make the tool from the bound method", edits)));
    if is_unused {
        finding.severity(Severity::Hint);
    }
}
