//! Subclasses of a library's Pydantic models that treat them as ordinary classes.

use selfheal_python::ast::{Expr, Stmt};
use selfheal_python::flow::{Class, EventKind, Kind, Site, Ty, Value};
use selfheal_python::library::Builtin;
use selfheal_python::summary::{Extra, Member};
use selfheal_rules::Severity;

use crate::langchain::assumptions::severity_in;
use crate::{Context, Fix, edit};

const CHECK: &str = "undeclared-model-field";

pub fn check(cx: &Context) {
    for event in cx.events() {
        match event.kind {
            EventKind::Define(value)
                if let Kind::Class(class) = value.kind()
                    && is_model(class) =>
            {
                unannotated(cx, class)
            }
            EventKind::SetAttribute { owner, name, .. }
                if let Kind::Instance(class, _) = owner.kind()
                    && is_model(class)
                    && !event.trail.expects("ValueError") =>
            {
                undeclared(cx, class, name, event.site);
            }
            _ => {}
        }
    }
}

fn is_model<'a>(class: &'a Class<'a>) -> bool {
    let is_known = |base: Value| matches!(base.kind(), Kind::LibraryClass(it) if it.has_known_ancestry() && it.has_foreign_base("BaseModel"));
    class.library_bases().next().is_some()
        && class.foreign_bases().all(is_known)
        && !class.is_damaged()
}

/// Pydantic 2 refuses a class that overrides a field with no annotation.
fn unannotated<'a>(cx: &Context<'a>, class: &'a Class<'a>) {
    let is_pydantic_2 = class
        .library_bases()
        .all(|base| base.foreign_bases.iter().any(|it| it == "pydantic.BaseModel"));
    // Older releases fall back on `pydantic.v1` where Pydantic 2 is installed.
    let (distribution, since) =
        match class.library_bases().any(|it| it.module.name.starts_with("llama_index")) {
            true => ("llama-index-core", [0, 11]),
            false => ("langchain-core", [0, 3]),
        };
    let Some(severity) = severity_in(cx, distribution, Severity::Error, |it| it >= &since[..])
    else {
        return;
    };
    for assign in class.node.body.iter().filter_map(Stmt::as_assign_stmt).filter(|_| is_pydantic_2)
    {
        let [Expr::Name(name)] = &assign.targets[..] else { continue };
        let Some(Member::Field(field)) =
            class.library_bases().find_map(|it| it.member(&name.id)).map(|it| it.member)
        else {
            continue;
        };
        if field.annotation.contains("ClassVar") || name.id.starts_with('_') {
            continue;
        }
        let value = class.member(&name.id);
        // Pydantic takes a function for a method, and leaves it alone.
        if value.is_some_and(|it| it.function().is_some()) {
            continue;
        }
        let annotation = match (value.map(Value::ty), value.map(Value::kind)) {
            (Some(Ty::Builtin(Builtin::Str)), _) => Some("str"),
            (Some(Ty::Builtin(Builtin::Bool)), _) => Some("bool"),
            (_, Some(Kind::Class(_))) => Some("type"),
            _ => ["str", "int", "float"].into_iter().find(|it| field.annotation == *it),
        };
        let site = class.site.at(name);
        let fix = annotation.map(|it| {
            Fix::safe(
                format!("Annotate it as `{it}`"),
                [edit::replace(site.after(), format!(": {it}"))],
            )
        });
        cx.report(
            CHECK,
            site,
            format!(
                "`{}` is a field of the base class, so overriding it needs an annotation",
                name.id
            ),
        )
        .severity(severity)
        .fix(fix);
    }
}

fn undeclared<'a>(cx: &Context<'a>, class: &'a Class<'a>, name: &str, site: Site<'a>) {
    let is_configured = class.lineage().any(|it| !it.node.keywords().is_empty())
        || ["model_config", "Config", "__setattr__"].iter().any(|it| class.member(it).is_some());
    let is_open = class.library_bases().flat_map(|it| it.lineage()).any(|it| {
        // `BaseTool.__setattr__` passes every name on to Pydantic.
        it.summary.extra == Some(Extra::Allow)
            || it.summary.members.contains_key("__setattr__") && it.name() != "BaseTool"
    });
    let is_declared = class.field(name).is_some()
        || class.member(name).is_some()
        || class.library_bases().any(|it| it.member(name).is_some());
    if name.starts_with('_')
        || is_declared
        || is_configured
        || is_open
        || !class.site.at(class.node).contains(site)
    {
        return;
    }
    let declare = || {
        let first = class.node.body.iter().find(|it| it.is_function_def_stmt())?;
        let (any, import) = edit::import(class.site, "typing", "Any")?;
        let field = edit::insert_statement_before(
            class.site.at(first),
            &format!("{name}: {any} = None\n\n"),
        )?;
        Some(Fix::guess(format!("Declare `{name}` as a field"), import.into_iter().chain([field])))
    };
    cx.report(
        CHECK,
        site,
        format!(
            "`{}` is a Pydantic model with no field `{name}`, so this assignment raises",
            class.name()
        ),
    )
    .pattern("ANA")
    .fix(declare());
}
