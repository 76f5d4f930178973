//! The fields of events.

use itertools::Itertools;
use selfheal_python::ast::Expr;
use selfheal_python::flow::{Call, Class, Event, EventKind, Field, Kind, Site, Ty, Value};
use selfheal_rules::Severity;

use super::{EventType, Step, Workflow, is_engine_type};
use crate::llamaindex::calls::attribute_site;
use crate::wording::{listed, nearest};
use crate::{Context, Fix, edit};

const CHECK: &str = "event-field-missing";

pub fn check<'a>(cx: &Context<'a>, workflow: &Workflow<'a>) {
    for step in &workflow.steps {
        let [event] = step.takes[..] else { continue };
        let reads = reads(cx, step, event);
        if event.name() == "StartEvent" {
            let is_run = |call: &&Call<'a>| {
                call.name == "run"
                    && call.callee.function().is_none()
                    && call.receiver.is_some_and(Value::is_exact)
                    && matches!(call.owner(), Ty::Project(it) if it.site == workflow.class.site)
            };
            cx.calls()
                .filter(is_run)
                .for_each(|call| start_fields(cx, workflow, call, step, &reads));
        } else if let Ty::Project(class) = event.ty {
            undeclared_fields(cx, workflow, event, class, &reads);
        }
    }
}

/// Where a step reads a field of its event that the engine's classes do not have.
fn reads<'a>(
    cx: &Context<'a>,
    step: &Step<'a>,
    event: EventType<'a>,
) -> Vec<(&'a str, &'a Event<'a>)> {
    let Some(run) = step.run(cx) else { return Vec::new() };
    let is_event = |it: &&Value<'a>| EventType::new(it.ty(), event.site) == Some(event);
    let Some(&parameter) = run.parameters.iter().find(is_event) else { return Vec::new() };
    let is_written = run.events.iter().any(|it| {
        matches!(it.kind, EventKind::SetAttribute { owner, .. } | EventKind::SetItem { owner, .. } if owner == parameter)
    });
    let is_built_in = |name: &str| {
        name.starts_with(['_'])
            || name.starts_with("model_")
            || ["dict", "json", "copy"].contains(&name)
            || event.ty.class().is_some_and(|it| it.member(name).is_some())
    };
    let read = |it: &'a Event<'a>| match it.kind {
        EventKind::Attribute { owner, name } if owner == parameter && !is_built_in(name) => {
            Some((name, it))
        }
        _ => None,
    };
    let is_sure = |(_, it): &(&str, &Event<'a>)| {
        !is_written && it.trail.branches().next().is_none() && !it.trail.expects("AttributeError")
    };
    run.events.iter().filter_map(read).filter(is_sure).collect()
}

fn start_fields<'a>(
    cx: &Context<'a>,
    workflow: &Workflow<'a>,
    call: &Call<'a>,
    step: &Step<'a>,
    reads: &[(&'a str, &'a Event<'a>)],
) {
    if let Some(input) = call.positional().next().filter(|it| it.value.ty().is_str()) {
        let only = reads.iter().map(|(name, _)| *name).unique().exactly_one().ok();
        let name = only.filter(|it| call.positional().count() == 1 && call.keyword(it).is_none());
        let fix = name.map(|it| {
            Fix::safe(
                format!("Pass it as `{it}`"),
                [edit::replace(input.site.before(), format!("{it}="))],
            )
        });
        cx.report(
            CHECK,
            input.site,
            "A workflow takes its input by name: the first parameter of `run` is `ctx`",
        )
        .fix(fix);
    }
    // With a context, the call may resume a run that has started already.
    let resumes = call.keyword("ctx").is_some() && call.arguments.len() == 1;
    if call.is_open()
        || resumes
        || call.keyword("start_event").is_some()
        || call.positional().next().is_some()
    {
        return;
    }
    let missing = reads.iter().filter(|(name, _)| call.keyword(name).is_none());
    let missing = missing.unique_by(|(name, _)| *name).collect_vec();
    // Every step that takes the event gets it, and each may pick the runs that are meant for it.
    let starts =
        workflow.steps.iter().filter(|it| it.takes.iter().any(|it| it.name() == "StartEvent"));
    let bodies = starts.map(|it| it.function.text()).join("\n");
    let is_read =
        |key: &str| [".", "\"", "'"].iter().any(|it| bodies.contains(&format!("{it}{key}")));
    let spare = call.arguments.iter().filter_map(|it| it.keyword);
    let spare =
        spare.filter(|(key, _)| !matches!(*key, "ctx" | "run_id") && !is_read(key)).collect_vec();
    let Some((name, read)) = missing.first() else {
        optional_field(cx, call, step, &spare);
        return;
    };
    let message = format!(
        "`run` is given no `{name}`, which the step `{}` reads from its `StartEvent`",
        step.name()
    );
    let (at, fix) = renaming(name, &spare, missing.len()).unwrap_or((call.name_site(), None));
    cx.report(CHECK, at, message).related(read.site, "It is read here").fix(fix);
}

/// `ev.get` hides a slip: it gives its default, while a keyword of `run` goes unread.
fn optional_field<'a>(
    cx: &Context<'a>,
    call: &Call<'a>,
    step: &Step<'a>,
    spare: &[(&'a str, Site<'a>)],
) -> Option<()> {
    let is_read = |it: &&Call<'a>| {
        it.name == "get" && it.owner().class().is_some_and(|it| it.name() == "StartEvent")
    };
    let reads = step.run(cx).filter(|_| !spare.is_empty())?.calls().filter(is_read).collect_vec();
    let keys =
        reads.iter().map(|it| it.arguments.first()?.value.str()).collect::<Option<Vec<_>>>()?;
    let (read, name) = reads
        .iter()
        .zip(&keys)
        .filter(|(_, key)| call.keyword(key).is_none())
        .exactly_one()
        .ok()?;
    let is_passed_on =
        read.receiver?.has_escaped() || spare.iter().any(|(key, _)| keys.contains(key));
    let (at, fix) = renaming(name, spare, 1).filter(|_| !is_passed_on)?;
    cx.report(
        CHECK,
        at,
        format!("The step `{}` reads `{name}`, and nothing reads `{}`", step.name(), at.text()),
    )
    .severity(Severity::Warning)
    .related(read.site, "This gives its default")
    .fix(fix);
    Some(())
}

/// The spare keyword that was meant to be `name`, and the fix that makes it so.
fn renaming<'a>(
    name: &str,
    spare: &[(&'a str, Site<'a>)],
    missing: usize,
) -> Option<(Site<'a>, Option<Fix>)> {
    let near = nearest(name, spare.iter().map(|(key, _)| *key));
    let only = spare.iter().exactly_one().ok().filter(|_| missing == 1);
    let (_, at) = spare.iter().find(|(key, _)| Some(*key) == near).or(only)?;
    let fix =
        edit::rename_key(*at, name).map(|it| Fix::guess(format!("Pass it as `{name}`"), [it]));
    Some((*at, fix))
}

/// An event keeps any keyword that it is built with, so a field need not be declared.
fn undeclared_fields<'a>(
    cx: &Context<'a>,
    workflow: &Workflow<'a>,
    event: EventType<'a>,
    class: &'a Class<'a>,
    reads: &[(&'a str, &'a Event<'a>)],
) {
    let givers = workflow.givers(event).collect_vec();
    let is_known =
        !workflow.is_open && !event.is_boundary() && is_plain(class) && !givers.is_empty();
    if reads.is_empty() || !is_known || !givers.iter().all(|it| it.made(cx).1) {
        return;
    }
    let emitted = workflow.steps.iter().flat_map(|it| it.emitted(cx)).map(|(value, _)| value);
    let built =
        emitted.filter(|it| EventType::new(it.ty(), event.site) == Some(event)).collect_vec();
    let Some(calls) =
        built.iter().map(|it| it.call().filter(|it| !it.is_open())).collect::<Option<Vec<_>>>()
    else {
        return;
    };
    let given = calls.iter().flat_map(|it| &it.arguments).filter_map(|it| it.name());
    let known = class.all_fields().map(|it| it.name).chain(given).unique().collect_vec();
    for (name, read) in reads {
        let is_set = cx.events().any(|it| match it.kind {
            EventKind::SetAttribute { name: set, .. } => set == *name,
            EventKind::SetItem { key, .. } => key.str() == Some(name),
            _ => false,
        });
        if known.contains(name) || class.member(name).is_some() || is_set || calls.is_empty() {
            continue;
        }
        let at = attribute_site(read.site, name);
        let meant =
            nearest(name, known.iter().copied()).or(known.iter().copied().exactly_one().ok());
        let message =
            format!("`{}` has no field `{name}`: it has {}", class.name(), listed(&known));
        cx.report(CHECK, at, message)
            .related(class.site, "The event")
            .fix(meant.map(|it| Fix::guess(format!("Read `{it}`"), [edit::replace(at, it)])));
    }
}

/// Whether its fields are all that decides what it accepts.
fn is_plain<'a>(class: &'a Class<'a>) -> bool {
    let is_own_event = |base: Value| matches!(base.kind(), Kind::LibraryClass(it) if matches!(it.name(), "Event" | "StartEvent"));
    let has_hooks = |it: &Class| {
        it.methods.iter().any(|it| it.name().starts_with("__") || !it.decorators.is_empty())
    };
    class.foreign_bases().all(is_own_event)
        && !class.lineage().any(has_hooks)
        && !class.is_damaged()
}

fn is_required(field: &Field) -> bool {
    let is_special = field.name.starts_with('_')
        || ["ClassVar", "Field("].iter().any(|it| field.annotation_site.text().contains(it));
    field.default.is_none() && !is_special
}

/// An event keeps a keyword that it does not declare, and leaves the field that was meant unset.
fn stray_field(cx: &Context, key: &str, at: Site, meant: &str) {
    let is_read = |it: &Event| match it.kind {
        EventKind::Attribute { owner, name } => name == key && is_engine_type(owner.ty(), "Event"),
        EventKind::Call(call) => {
            call.name == "get"
                && call.arguments.first().is_some_and(|it| it.value.str() == Some(key))
        }
        _ => false,
    };
    if !cx.events().any(is_read) {
        cx.report(
            CHECK,
            at,
            format!("Nothing reads `{key}`, and the event's `{meant}` keeps its default"),
        )
        .severity(Severity::Warning)
        .fix(
            edit::rename_key(at, meant).map(|it| Fix::guess(format!("Pass it as `{meant}`"), [it])),
        );
    }
}

/// Events that are built without a field that they require.
pub fn construction(cx: &Context) {
    for call in cx.calls().filter(|call| !call.is_open() && !call.trail.expects("ValidationError"))
    {
        if call.name == "StopEvent"
            && matches!(call.callee.kind(), Kind::LibraryClass(_))
            && let [only] = &call.arguments[..]
            && let Some((key, at)) = only.keyword.filter(|(key, _)| *key != "result")
            && !cx.calls().any(|it| it.name == "stream_events")
        {
            stray_field(cx, key, at, "result");
        }
        let Kind::Class(class) = *call.callee.kind() else { continue };
        if !is_engine_type(Ty::Project(class), "Event") || !is_plain(class) {
            continue;
        }
        let fields =
            class.all_fields().filter_map(|it| class.field(it.name)).unique_by(|it| it.name);
        let absent = fields.filter(|it| call.keyword(it.name).is_none()).collect_vec();
        if let Some(first) = call.positional().next() {
            let named = call.positional().zip(&absent);
            let edits = named
                .map(|(it, field)| edit::replace(it.site.before(), format!("{}=", field.name)));
            let is_spelt =
                call.node.is_some_and(|it| !it.arguments.args.iter().any(Expr::is_starred_expr));
            let fits = is_spelt && call.positional().count() <= absent.len();
            cx.report(
                CHECK,
                first.site,
                format!("`{}` takes its fields by name only", class.name()),
            )
            .fix(fits.then(|| Fix::safe("Name the fields", edits)));
            continue;
        }
        let missing = absent
            .iter()
            .filter(|it| is_required(it) && class.member(it.name).is_none())
            .collect_vec();
        let spare = call.arguments.iter().filter_map(|it| it.keyword);
        let spare = spare.filter(|(key, _)| class.field(key).is_none()).collect_vec();
        let Some(field) = missing.first() else {
            let unset = || absent.iter().map(|it| it.name);
            let slips =
                spare.iter().filter_map(|(key, at)| Some((*key, *at, nearest(key, unset())?)));
            slips.for_each(|(key, at, meant)| stray_field(cx, key, at, meant));
            continue;
        };
        let (at, fix) =
            renaming(field.name, &spare, missing.len()).unwrap_or((call.name_site(), None));
        let message =
            format!("`{}` requires {}", class.name(), listed(missing.iter().map(|it| it.name)));
        cx.report(CHECK, at, message).related(field.site, "The field").fix(fix);
    }
}
