//! `index-not-in-storage`: an index is loaded from a place where it was not saved.

use itertools::Itertools;
use selfheal_python::flow::{Call, EventKind, Value};
use selfheal_rules::Severity;

use super::calls::{builds, given, lacks, loads_index};
use super::written::Clue;
use crate::{Context, Fix, edit};

const CHECK: &str = "index-not-in-storage";

static SAVING: Clue = Clue::new(r"\.persist\(");

pub fn check<'a>(cx: &Context<'a>) {
    for load in cx.calls().filter(|it| it.name == "load_index_from_storage" && loads_index(it)) {
        let storage = load.argument(0, "storage_context").and_then(|it| it.value.call());
        let Some(storage) = storage.filter(|it| is_storage(it) && !it.is_open()) else { continue };
        if !load.trail.expects("ValueError") {
            never_filled(cx, load, storage);
        }
        other_folder(cx, storage);
        several_indexes(cx, load);
    }
    for save in cx.calls().filter(|it| it.is_method("llama_index.StorageContext", &["persist"])) {
        empty_save(cx, save);
    }
}

fn is_storage(call: &Call) -> bool {
    call.name == "from_defaults" && builds(call, "llama_index.StorageContext")
}

fn has_no_index_store(storage: &Call) -> bool {
    storage.positional().next().is_none()
        && lacks(storage, "persist_dir")
        && lacks(storage, "index_store")
}

/// The calls that are handed a storage context.
fn users<'a>(cx: &Context<'a>, storage: &'a Call<'a>) -> impl Iterator<Item = &'a Call<'a>> {
    let is_it = move |it: Value<'a>| it.options().any(|it| it.site() == storage.site);
    cx.calls().filter(move |call| call.arguments.iter().any(|it| is_it(it.value)))
}

fn saves<'a>(cx: &Context<'a>) -> Vec<&'a Call<'a>> {
    let all = cx.calls().filter(|it| it.name == "persist" && it.callee.function().is_none());
    all.unique_by(|it| it.site).collect()
}

fn never_filled<'a>(cx: &Context<'a>, load: &Call<'a>, storage: &'a Call<'a>) -> Option<()> {
    let is_fresh = storage.trail.root() == load.trail.root() && !storage.result()?.has_escaped();
    if !is_fresh || !has_no_index_store(storage) || !users(cx, storage).all(loads_index) {
        return None;
    }
    let folders = saves(cx).into_iter().filter_map(|it| it.argument(0, "persist_dir"));
    let folder = folders.map(|it| it.site).find(|it| edit::is_visible(*it, storage.site));
    let addition =
        folder.and_then(|it| edit::add_argument(storage, &format!("persist_dir={}", it.text())));
    let message = "This storage context is given no `persist_dir`, so it holds no index to load";
    cx.report(CHECK, storage.site, message)
        .related(load.site, "The index is loaded here")
        .fix(addition.map(|it| Fix::guess("Load from the folder that is saved to", [it])));
    Some(())
}

/// The project's only save goes to the default folder, or to one with another fixed name.
fn other_folder<'a>(cx: &Context<'a>, storage: &Call<'a>) -> Option<()> {
    let from = given(storage, "persist_dir")?;
    let save = saves(cx).into_iter().exactly_one().ok().filter(|it| !it.is_open())?;
    save.owner().is("llama_index.StorageContext").then_some(())?;
    let folder =
        |it: Value<'a>| Some(it.text()?.trim_start_matches("./").trim_end_matches('/').to_owned());
    let to = save.argument(0, "persist_dir");
    let meetings = |site| cx.calls().filter(move |it| it.site == site);
    let differs = match to {
        Some(to) => {
            // One call may name another folder in each round, or for each caller.
            let is_steady = |call: &Call<'a>| {
                meetings(call.site)
                    .map(|it| folder(it.argument(0, "persist_dir")?.value))
                    .all_equal()
            };
            folder(to.value)? != folder(from.value)?
                && to.value.site() == to.site
                && is_steady(save)
                && is_steady(storage)
        }
        None => !meetings(storage.site).filter_map(|it| given(it, "persist_dir")).any(|it| {
            it.value.depends_on(|it| folder(it).is_some_and(|it| it.ends_with("storage")))
        }),
    };
    let loads = cx.calls().filter(|it| loads_index(it)).unique_by(|it| it.site);
    if !differs || loads.count() > 1 || SAVING.count(cx, |_| true) != Some(1) {
        return None;
    }
    let code = from.site.text();
    let edit = match to {
        Some(to) => Some(edit::replace(to.site, code)),
        None => edit::add_argument(save, &format!("persist_dir={code}")),
    };
    let place = to.map_or("./storage", |it| it.site.text());
    cx.report(
        CHECK,
        save.site,
        format!("The index is saved to `{place}`, but loaded from `{code}`"),
    )
    .severity(Severity::Warning)
    .related(from.site, "It is loaded from here")
    .fix(
        edit.filter(|_| edit::is_visible(from.site, save.site))
            .map(|it| Fix::guess("Save it where it is loaded from", [it])),
    );
    Some(())
}

fn several_indexes<'a>(cx: &Context<'a>, load: &Call<'a>) -> Option<()> {
    (lacks(load, "index_id") && load.positional().count() <= 1).then_some(())?;
    let save = saves(cx).into_iter().exactly_one().ok()?;
    let storage = save.receiver?.call().filter(|it| is_storage(it))?;
    let built = users(cx, storage).filter(|it| builds(it, "llama_index.BaseIndex"));
    let built = built.filter(|it| it.trail == save.trail).unique_by(|it| it.site).collect_vec();
    (built.len() > 1 && SAVING.count(cx, |_| true) == Some(1)).then(|| {
        let message =
            "The saved storage context holds several indexes, so loading one needs its `index_id`";
        cx.report(CHECK, load.site, message)
            .related(built[1].site, "A second index is put in it here");
    })
}

/// A new storage context is saved, but the index that was built beside it has its own.
fn empty_save<'a>(cx: &Context<'a>, save: &Call<'a>) -> Option<()> {
    let receiver = save.receiver.filter(|it| !it.has_escaped())?;
    let storage = receiver.call().filter(|it| is_storage(it) && it.arguments.is_empty())?;
    let is_touched = cx.events().any(|it| {
        matches!(it.kind, EventKind::Attribute { owner, name } if owner == receiver && name != "persist")
    });
    let mut built =
        cx.calls().filter(|it| it.trail == save.trail && builds(it, "llama_index.BaseIndex"));
    let index = built.find(|it| lacks(it, "storage_context"))?;
    if is_touched || storage.trail != save.trail || users(cx, storage).next().is_some() {
        return None;
    }
    let owner = save.site.at(&*save.node?.func.as_attribute_expr()?.value);
    let name = edit::assignment(index.site).filter(|(_, value)| *value == index.site);
    let edit =
        name.map(|(name, _)| edit::replace(owner, format!("{}.storage_context", name.text())));
    cx.report(
        CHECK,
        save.site,
        "This storage context was never given to an index, so nothing is saved",
    )
    .severity(Severity::Warning)
    .related(index.site, "This index has a storage context of its own")
    .fix(edit.map(|it| Fix::guess("Save the index's own storage context", [it])));
    Some(())
}
