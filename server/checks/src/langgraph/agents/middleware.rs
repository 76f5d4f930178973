//! The hooks of `create_agent`'s middleware.

use selfheal_python::flow::{Call, EventKind, Function, Kind, Value};
use selfheal_python::syntax::join;

use crate::langgraph::model::{Model, Targets};
use crate::{Context, Edit, Fix, edit};

pub const HOOKS: [&str; 7] = [
    "dynamic_prompt",
    "before_agent",
    "before_model",
    "after_model",
    "after_agent",
    "wrap_model_call",
    "wrap_tool_call",
];

#[derive(Clone, Copy)]
pub struct Hook<'a> {
    /// Without the `a` of an asynchronous one.
    pub name: &'static str,
    pub function: &'a Function<'a>,
}

impl<'a> Hook<'a> {
    pub fn of(function: &'a Function<'a>) -> Option<Self> {
        let is_method = function.class().is_some_and(|it| it.is("langchain.AgentMiddleware"));
        let is_it = |name: &&str| match is_method {
            true if *name == "dynamic_prompt" => false,
            true => function.name() == *name || function.name().strip_prefix('a') == Some(name),
            false => decorator(function, name).is_some(),
        };
        Some(Self { name: HOOKS.into_iter().find(is_it)?, function })
    }

    pub fn takes_request(&self) -> bool {
        self.name.starts_with("wrap") || self.name == "dynamic_prompt"
    }

    /// The `state_schema` that its class or its decorator gives.
    pub fn state_schema(&self) -> Option<Value<'a>> {
        match self.function.class() {
            Some(class) => class.member("state_schema"),
            None => {
                Some(decorator(self.function, self.name)?.call()?.keyword("state_schema")?.value)
            }
        }
    }

    /// It and its twin for the other way of running, if its class has one.
    pub fn twins(&self) -> Vec<&'a Function<'a>> {
        let Some(class) = self.function.class() else { return vec![self.function] };
        let names = [self.name.to_owned(), format!("a{}", self.name)];
        let methods = class.lineage().flat_map(|it| &it.methods).copied();
        methods.filter(|it| names.iter().any(|name| name == it.name())).collect()
    }
}

/// A decorator of the library's, called or not.
fn decorator<'a>(function: &Function<'a>, name: &str) -> Option<Value<'a>> {
    let wanted = join("langchain", name);
    function.decorators.iter().copied().find(|it| {
        matches!(it.call().map_or(*it, |it| it.callee).kind(), Kind::LibraryFunction(it) if it.is(&wanted))
    })
}

/// The hooks of each middleware that an agent is given. One that is not the project's has none.
pub fn middleware<'a>(agent: &Call<'a>) -> Vec<Vec<Hook<'a>>> {
    let Some(given) = agent.keyword("middleware") else { return Vec::new() };
    let Some(list) = given.value.list() else { return vec![Vec::new()] };
    let functions = |value: Value<'a>| match value.kind() {
        // Another base may bring hooks and state of its own.
        Kind::Instance(class, _)
            if class.bases.len() == 1
                && class.bases[0]
                    .owner_type()
                    .class()
                    .is_some_and(|it| it.name() == "AgentMiddleware")
                && class.lineage().count() == 1 =>
        {
            class.methods.clone()
        }
        Kind::Call(call) => {
            Vec::from_iter(call.arguments.first().and_then(|it| it.value.function()))
        }
        _ => Vec::new(),
    };
    let each = list
        .entries()
        .into_iter()
        .map(|it| functions(it.value).into_iter().filter_map(Hook::of).collect());
    each.chain(list.is_open().then(Vec::new)).collect()
}

pub fn hooks<'a>(agent: &Call<'a>) -> Vec<Hook<'a>> {
    middleware(agent).concat()
}

/// `middleware-jump-not-declared`
pub fn undeclared_jump<'a>(cx: &Context<'a>, _: &Model<'a>) {
    let defined = cx.events().filter_map(|event| match event.kind {
        EventKind::Define(value) => Hook::of(value.function()?),
        _ => None,
    });
    // The edge that follows the model reads `jump_to` whatever was declared.
    for hook in
        defined.filter(|it| matches!(it.name, "before_agent" | "before_model" | "after_agent"))
    {
        let declarations = hook
            .twins()
            .into_iter()
            .flat_map(|it| [decorator(it, hook.name), decorator(it, "hook_config")]);
        let calls: Vec<_> = declarations.flatten().filter_map(Value::call).collect();
        let list = calls.iter().find_map(|it| it.keyword("can_jump_to"));
        let declared = list.map(|it| Targets::of(cx.flow, it.value, it.site)).unwrap_or_default();
        let is_otherwise_decorated = hook
            .function
            .decorators
            .iter()
            .any(|it| it.call().map_or(*it, |it| it.callee).function().is_some());
        let is_configured_later = || {
            cx.calls().any(|call| {
                let is_hook =
                    |it: Value| it.function().is_some_and(|it| it.site == hook.function.site);
                call.node.is_some()
                    && call.callee.call().is_some_and(|it| it.name == "hook_config")
                    && call.arguments.iter().any(|it| is_hook(it.value))
            })
        };
        let run = cx
            .flow
            .run_method(hook.function)
            .filter(|_| !declared.is_open && !is_otherwise_decorated);
        for entry in run
            .into_iter()
            .flat_map(|it| it.result.options())
            .filter_map(|it| it.dict()?.get("jump_to"))
        {
            let is_next_anyway =
                |to: &&str| *to == if hook.name == "after_agent" { "end" } else { "model" };
            let Some(to) = entry.value.str().filter(|it| !declared.has(it) && !is_next_anyway(it))
            else {
                continue;
            };
            if is_configured_later() {
                break;
            }
            if !["end", "model", "tools"].contains(&to) {
                let meant = match to.trim_matches('_').to_lowercase().as_str() {
                    "end" => Some("end"),
                    "agent" => Some("model"),
                    _ => None,
                };
                let edit =
                    meant.map(|it| edit::replace(entry.site, edit::quoted(entry.key_site, it)));
                let message =
                    format!("A hook can jump only to `end`, `model` or `tools`, and not to `{to}`");
                cx.report("middleware-jump-not-declared", entry.key_site, message).fix(
                    edit.filter(|_| entry.value.options().count() == 1)
                        .map(|it| Fix::safe("Use the hook's name for it", [it])),
                );
                continue;
            }
            let code = edit::quoted(entry.site, to);
            let edits = match list {
                Some(list) => edit::add_item(list.value, &code).map(|it| vec![it]),
                None => declare(&hook, &format!("can_jump_to=[{code}]")),
            };
            let message = format!(
                "The hook does not declare `{to}` in `can_jump_to`, so this jump does not happen"
            );
            cx.report("middleware-jump-not-declared", entry.key_site, message)
                .related(hook.function.site, "The hook is defined here")
                .fix(edits.map(|it| Fix::safe(format!("Declare the jump to `{to}`"), it)));
        }
    }
}

fn declare(hook: &Hook, argument: &str) -> Option<Vec<Edit>> {
    let (function, def) = (hook.function, hook.function.def()?);
    let Some(value) = decorator(function, hook.name).or_else(|| decorator(function, "hook_config"))
    else {
        let site = function.site.at(def);
        let (name, import) = edit::import(site, "langchain.agents.middleware", "hook_config")?;
        let line = format!("@{name}({argument}){}{}", edit::newline(site.file), edit::indent(site));
        return Some(import.into_iter().chain([edit::replace(site.before(), line)]).collect());
    };
    let written = &def.decorator_list[function.decorators.iter().position(|it| *it == value)?];
    Some(vec![match value.call() {
        Some(call) => edit::add_argument(call, argument)?,
        None => {
            edit::replace(function.site.at(&written.expression).after(), format!("({argument})"))
        }
    }])
}
