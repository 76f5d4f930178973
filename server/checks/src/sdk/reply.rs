//! Which part of a model's reply a value is.
//!
//! Tool calls, content blocks and stream events are unions, which have no type here. So a part is
//! known by the path that leads to it from its request.

use selfheal_python::Ranged;
use selfheal_python::ast::Stmt;
use selfheal_python::flow::{Event, EventKind, Kind, Site, Value};

use super::request::{Api, Request};

pub const MESSAGE: &str = ".choices[].message";
pub const TOOL_CALLS: &str = ".choices[].message.tool_calls";
pub const TOOL_CALL: &str = ".choices[].message.tool_calls[]";

/// The path of what the `stream` helper gives, and its methods that give the whole reply.
const HELPER: &str = ".stream()";
const FINAL_METHODS: [&str; 3] =
    ["get_final_completion", "get_final_message", "get_final_response"];

/// No path of interest is longer, counting the lists and branches that it passes through.
const MAX_STEPS: usize = 14;

/// The parts that an annotation can name.
const CLASSES: &[(&str, Api, &str)] = &[
    ("openai.ChatCompletion", Api::Chat, ""),
    ("openai.ChatCompletionChunk", Api::Chat, "[]"),
    ("openai.ChatCompletionMessage", Api::Chat, MESSAGE),
    ("openai.ChatCompletionMessageFunctionToolCall", Api::Chat, TOOL_CALL),
    ("openai.ChatCompletionMessageToolCall", Api::Chat, TOOL_CALL),
    ("openai.types.responses.Response", Api::Responses, ""),
    ("openai.ResponseFunctionToolCall", Api::Responses, ".output[]"),
    ("anthropic.Message", Api::Messages, ""),
    ("anthropic.ToolUseBlock", Api::Messages, ".content[]"),
];

pub struct Part<'a> {
    pub api: Api,
    /// Absent if only an annotation says what the value is.
    pub request: Option<Request<'a>>,
    /// Such as `.choices[].message`, where `[]` is any item. A stream's chunk is `[]`.
    pub path: String,
}

impl<'a> Part<'a> {
    pub fn of(value: Value<'a>) -> Option<Self> {
        Self::within(value, MAX_STEPS)
    }

    /// The part, if it lies at this path.
    pub fn at(value: Value<'a>, api: Api, path: &str) -> Option<Self> {
        Self::of(value).filter(|part| part.api == api && part.path == path)
    }

    pub fn is_from(&self, request: Request<'a>) -> bool {
        self.request.is_some_and(|it| std::ptr::eq(it.call, request.call))
    }

    fn within(value: Value<'a>, steps: usize) -> Option<Self> {
        let steps = steps.checked_sub(1)?;
        let traced = match *value.kind() {
            Kind::Attribute(owner, name) => {
                Self::within(owner, steps).map(|it| it.then(".").then(name))
            }
            Kind::Item(owner, key) if !key.ty().is_str() => Self::item(owner, steps),
            Kind::Element(owner) => Self::item(owner, steps),
            Kind::Either { ref options, .. } => Self::agreed(options, steps),
            Kind::Unknown(ref held) if is_alias(value) => Self::agreed(held, steps),
            Kind::Call(call) if call.callee.external() == Some("builtins.next") => {
                Self::item(call.arguments.first()?.value, steps)
            }
            _ if let Some(call) = value.call().filter(|it| FINAL_METHODS.contains(&it.name)) => {
                let stream = Self::within(call.receiver?, steps).filter(|it| it.path == HELPER);
                stream.map(|it| Self { path: String::new(), ..it })
            }
            _ => value.call().and_then(Request::of).map(|request| Self {
                api: request.api,
                request: Some(request),
                path: if request.is_helper() { HELPER } else { "" }.into(),
            }),
        };
        traced.or_else(|| {
            let (_, api, path) = CLASSES.iter().find(|(class, ..)| value.is(class))?;
            Some(Self { api: *api, request: None, path: (*path).into() })
        })
    }

    fn item(owner: Value<'a>, steps: usize) -> Option<Self> {
        match owner.list() {
            Some(_) => Self::agreed(&owner.operands(), steps),
            None => Some(Self::within(owner, steps)?.then("[]")),
        }
    }

    /// The part that all of them are, leaving out stand-ins such as `None` and `[]`.
    fn agreed(values: &[Value<'a>], steps: usize) -> Option<Self> {
        let mut values = values.iter().filter(|it| it.truth() != Some(false));
        let first = Self::within(*values.next()?, steps)?;
        let is_same = |it: Self| it.api == first.api && it.path == first.path;
        values.all(|it| Self::within(*it, steps).is_some_and(is_same)).then_some(first)
    }

    fn then(mut self, step: &str) -> Self {
        self.path.push_str(step);
        self
    }
}

/// Whether it is a stream that `with` entered, or a variable that a loop gives a newer reply.
fn is_alias(value: Value) -> bool {
    let site = value.site();
    let is_loop = |it: &Stmt| (it.is_while_stmt() || it.is_for_stmt()) && it.range() == site.range;
    let is_stream = |it: Value| it.call().and_then(Request::of).is_some();
    match value.operands()[..] {
        [only] => {
            site.statement().is_some_and(|it| is_loop(it) || it.is_with_stmt() && is_stream(only))
        }
        _ => false,
    }
}

pub fn is_attribute(value: Value, wanted: &str) -> bool {
    matches!(value.kind(), Kind::Attribute(_, name) if *name == wanted)
}

/// The last of some events to read an attribute. Every read gives the same value.
pub fn last_read<'a>(events: &[Event<'a>], attribute: Value<'a>) -> Option<Site<'a>> {
    let Kind::Attribute(wanted, field) = *attribute.kind() else { return None };
    let reads = |event: &&Event<'a>| matches!(event.kind, EventKind::Attribute { owner, name } if owner == wanted && name == field);
    Some(events.iter().rfind(reads)?.site)
}

/// Whether a test on the way to an event read one of these attributes.
pub fn is_guarded_by(event: &Event, names: &[&str]) -> bool {
    let is_named = |value: Value| names.iter().any(|name| is_attribute(value, name));
    event.trail.has_tested_any(is_named)
}
