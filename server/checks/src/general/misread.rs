//! A library's result that is read as another kind of thing: an object as a dictionary, or a
//! string, list or dictionary as an object.

use std::sync::Arc;

use selfheal_python::ast::{Expr, Operator};
use selfheal_python::flow::{Call, Event, EventKind, Kind, Site, Ty, Value};
use selfheal_python::library::{Class, Type};
use selfheal_python::summary::Member;
use selfheal_python::{Ranged, TextRange, syntax};

use super::{is_from_library, is_string_method};
use crate::{Context, Edit, Fix, edit};

/// What people read from a message or a document. No string, list or dictionary has any of them.
const OBJECT_ATTRIBUTES: [&str; 9] = [
    "content",
    "text",
    "tool_calls",
    "page_content",
    "metadata",
    "choices",
    "message",
    "response",
    "usage_metadata",
];

const DICT_METHODS: &str =
    "clear copy fromkeys get items keys pop popitem setdefault update values";

pub fn check(cx: &Context) {
    for event in cx.events() {
        if let Some(owner) = read_from(event)
            && !owner.ty().is_unknown()
            && is_from_library(owner)
        {
            judge_read(cx, event, owner, owner.ty());
        }
    }
}

/// The value of which an event reads a key or an attribute.
pub fn read_from<'a>(event: &Event<'a>) -> Option<Value<'a>> {
    match event.kind {
        EventKind::Item { owner, .. } | EventKind::Attribute { owner, .. } => Some(owner),
        EventKind::Call(call) if call.name == "get" && call.function.is_none() => call.receiver,
        _ => None,
    }
}

/// Reports a read that a value of this type does not allow.
pub fn judge_read<'a>(cx: &Context<'a>, event: &Event<'a>, owner: Value<'a>, ty: Ty<'a>) {
    // A prompt from the hub may bring a schema, which turns the model after it into a structured one.
    let is_pull = |it: Value| it.call().is_some_and(|it| matches!(it.name, "pull" | "pull_prompt"));
    let is_pulled = || ty.is("langchain_core.AIMessage") && owner.depends_on(is_pull);
    match event.kind {
        EventKind::Item { key, .. } if key.ty().is_str() && !is_pulled() => {
            subscripted(cx, event, (owner, ty), key.str())
        }
        EventKind::Call(call) if !is_pulled() => got(cx, call, ty),
        EventKind::Attribute { name, .. } => attribute(cx, event, (owner, ty), name),
        _ => {}
    }
}

fn is_plain_object(class: &Arc<Class>) -> bool {
    let is_record = class.has_foreign_base("BaseModel") || class.summary.has_decorator("dataclass");
    is_record
        && class.has_known_ancestry()
        && ["__getitem__", "get"].iter().all(|it| class.member(it).is_none())
}

/// The name of a value's class, if that is not a mapping, and whether it has a member.
fn object<'a>(ty: Ty<'a>, member: Option<&str>) -> Option<(&'a str, bool)> {
    match ty {
        Ty::Library(class) if is_plain_object(class) => {
            Some((class.name(), member.is_some_and(|it| class.member(it).is_some())))
        }
        Ty::Project(class)
            if class.has_foreign_base("BaseModel")
                && ["__getitem__", "get"].iter().all(|it| class.member(it).is_none()) =>
        {
            Some((class.name(), member.is_some_and(|it| class.field(it).is_some())))
        }
        _ => None,
    }
}

fn subscripted<'a>(
    cx: &Context<'a>,
    event: &Event<'a>,
    (owner, ty): (Value<'a>, Ty<'a>),
    key: Option<&str>,
) {
    let is_known = ty.is_str() || object(ty, key).is_some();
    let node = Some(event.site)
        .filter(|_| is_known && !event.trail.expects("TypeError"))
        .and_then(Site::expression);
    let Some(Expr::Subscript(node)) = node else { return };
    let Some((class, has_member)) = object(ty, key) else {
        let whole =
            Fix::guess("Use the string itself", [edit::replace(tail(event.site, &node.value), "")]);
        cx.report(
            "result-misread",
            event.site,
            "This result is already a string, so it has no keys",
        )
        .related(owner.site(), "it comes from here")
        .fix(
            key.is_some_and(|it| ["text", "content", "output", "answer", "result"].contains(&it))
                .then_some(whole),
        );
        return;
    };
    if !has_member && owner.call().and_then(|it| it.receiver).is_some_and(may_bring_schema) {
        return;
    }
    let fix = has_member
        .then(|| Fix::safe("Read the attribute", as_attributes(cx, event.site, ty.class())));
    let mut finding = cx.report(
        "response-subscripted",
        event.site,
        format!("`{class}` is an object, not a dictionary: read its attributes"),
    );
    if !event.site.contains(owner.site()) {
        finding.related(owner.site(), "it comes from here");
    }
    finding.fix(fix);
}

/// What follows `owner` in a subscript or an attribute, after any bracket that closes it.
fn tail<'a>(whole: Site<'a>, owner: &Expr) -> Site<'a> {
    let rest = whole.at(TextRange::new(owner.end(), whole.end()));
    rest.part(rest.text().find(['[', '.']).unwrap_or_default(), rest.text().len())
}

/// Turns `["a"][0]["b"]` into `.a[0].b`, as far as the types show objects.
fn as_attributes(cx: &Context, first: Site, class: Option<&Arc<Class>>) -> Vec<Edit> {
    let mut ty = class.cloned().map_or(Type::Unknown, Type::Instance);
    let (mut edits, mut inner) = (Vec::new(), None);
    for node in first.expressions().into_iter().rev().map_while(Expr::as_subscript_expr) {
        if inner.replace(node.range()).is_some_and(|inner| inner != node.value.range()) {
            break;
        }
        let key = syntax::string_literal(&node.slice);
        if key.is_none() && first.at(node) == first {
            let [owner, key] = [&*node.value, &*node.slice].map(|it| first.at(it).text());
            return vec![edit::replace(first, format!("getattr({owner}, {key})"))];
        }
        let member = key
            .zip(ty.class().filter(|it| is_plain_object(it)))
            .and_then(|(key, class)| class.member(key));
        let next = match (&ty, &member) {
            (Type::Many(item), _) if key.is_none() => Type::clone(item),
            (_, Some(found)) if let Member::Field(field) = found.member => {
                cx.library().annotation(&found.owner.module, &field.annotation)
            }
            _ if member.is_some() || edits.is_empty() => Type::Unknown,
            _ => break,
        };
        edits.extend(
            key.map(|key| edit::replace(tail(first.at(node), &node.value), format!(".{key}"))),
        );
        ty = next;
    }
    edits
}

fn got<'a>(cx: &Context<'a>, call: &'a Call<'a>, ty: Ty<'a>) {
    let Some(key) = call.arguments.first() else { return };
    let Some((class, has_member)) =
        object(ty, key.value.str()).filter(|_| !call.trail.expects("AttributeError"))
    else {
        return;
    };
    let fix = || {
        let rest = tail(call.site, &call.node?.func.as_attribute_expr()?.value);
        (has_member && key.site.contains(key.value.site())).then_some(Fix::guess(
            "Read the attribute",
            [edit::replace(rest, format!(".{}", key.value.str()?))],
        ))
    };
    cx.report(
        "response-subscripted",
        call.site,
        format!("`{class}` is an object, not a dictionary: it has no `get`"),
    )
    .fix(fix());
}

fn attribute<'a>(
    cx: &Context<'a>,
    event: &Event<'a>,
    (owner, ty): (Value<'a>, Ty<'a>),
    name: &str,
) {
    let is_of_object = OBJECT_ATTRIBUTES.contains(&name);
    let is_typed_dict = match ty {
        Ty::Library(class) => class.has_foreign_base("TypedDict"),
        Ty::Project(class) => class.has_foreign_base("TypedDict"),
        _ => false,
    };
    let is_dict = is_typed_dict || matches!(ty, Ty::Mapping(_));
    let (what, replacement) = match ty {
        ty if ty.is_str() && is_of_object => {
            ("already a string", ["content", "text"].contains(&name).then(String::new))
        }
        Ty::Many(_) if is_of_object => ("a sequence of results", None),
        Ty::Many(_) if is_string_method(name) && name != "count" => ("a sequence of results", None),
        _ if is_dict && !name.starts_with('_') && DICT_METHODS.split(' ').all(|it| it != name) => (
            "a dictionary",
            (is_typed_dict || !is_of_object)
                .then(|| format!("[{}]", edit::quoted(event.site, name))),
        ),
        Ty::Project(class)
            if name == "content"
                && object(ty, None).is_some()
                && class.field(name).is_none()
                && class.member(name).is_none()
                && class.library_bases().next().is_none() =>
        {
            ("already the parsed object", None)
        }
        _ => return,
    };
    let Some(Expr::Attribute(node)) =
        event.site.expression().filter(|_| !event.trail.expects("AttributeError"))
    else {
        return;
    };
    let is_called = event
        .site
        .parent()
        .and_then(Expr::as_call_expr)
        .is_some_and(|it| it.func.range() == node.range());
    let is_in_f_string = event.site.expressions().iter().any(|it| it.is_f_string_expr());
    let fix =
        replacement.filter(|it| !is_called && (it.is_empty() || !is_in_f_string)).map(|code| {
            let title =
                if code.is_empty() { format!("Remove `.{name}`") } else { "Read it by key".into() };
            Fix::safe(title, [edit::replace(tail(event.site, &node.value), code)])
        });
    cx.report(
        "result-misread",
        event.site,
        format!("This result is {what}, so it has no attribute `{name}`"),
    )
    .related(owner.site(), "it comes from here")
    .fix(fix);
}

/// A `StructuredPrompt`, as the hub often gives, makes the model after it answer with a dictionary.
fn may_bring_schema(chain: Value) -> bool {
    let Kind::Binary(prompt, Operator::BitOr, _) = *chain.kind() else { return false };
    let is_known = prompt.is_exact() || prompt.ty().class().is_some();
    !is_known || prompt.is("langchain_core.StructuredPrompt")
}
